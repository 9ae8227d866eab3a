//! Lets threads that have no morsel left take turns at the batches of another's, so that one large row group does
//! not leave them idle.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Batch, Batches, Morsel};
use crate::Result;

/// Batches are read one at a time, so more threads than this would only wait.
const MOST_THREADS: usize = 3;

struct Open<'a> {
    batches: Mutex<std::iter::Enumerate<Batches<'a>>>,
    has_ended: AtomicBool,
}

/// One thread's hold on a morsel.
pub struct Share<'a> {
    /// The morsel's place in the input.
    pub at: usize,
    pub task: u32,
    /// The first thread's share has all of it.
    pub weight: u64,
    open: Arc<Open<'a>>,
}

impl Share<'_> {
    /// With its number in the morsel. There is none after an error.
    pub fn next_batch(&self) -> Result<Option<(usize, Batch)>> {
        let mut batches = self.open.batches.lock();
        let next = if self.open.has_ended.load(Ordering::Relaxed) { None } else { batches.next() };
        self.open.has_ended.store(!matches!(next, Some((_, Ok(_)))), Ordering::Relaxed);
        next.map(|(number, batch)| Ok((number, batch?))).transpose()
    }
}

/// A share of each numbered morsel, and then further shares of those that are still being read.
pub fn shared<'a>(
    morsels: impl Iterator<Item = (usize, Result<Morsel<'a>>)>,
) -> impl Iterator<Item = Result<Share<'a>>> {
    let (mut morsels, mut begun) = (morsels.fuse(), Vec::<(usize, u32, Weak<Open>)>::new());
    std::iter::from_fn(move || {
        begun.retain(|(.., open)| open.upgrade().is_some_and(|open| !open.has_ended.load(Ordering::Relaxed)));
        if let Some((at, morsel)) = morsels.next() {
            return Some(morsel.map(|Morsel { task, weight, batches }| {
                let open = Arc::new(Open { batches: batches.enumerate().into(), has_ended: false.into() });
                begun.push((at, task, Arc::downgrade(&open)));
                Share { at, task, weight, open }
            }));
        }
        begun.sort_by_cached_key(|(.., open)| open.strong_count());
        let mut free = begun.iter().filter(|(.., open)| open.strong_count() < MOST_THREADS);
        free.find_map(|(at, task, open)| Some(Ok(Share { at: *at, task: *task, weight: 0, open: open.upgrade()? })))
    })
}
