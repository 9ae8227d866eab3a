//! The threads, memory and scratch space of a job, and the one way that this crate runs work in parallel.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::{Error, Result};

/// Hears how a long job is going, and may stop it.
pub trait Observer: Send + Sync {
    /// A stage begins. Its `total` is in the units of [`Observer::advance`].
    fn stage(&self, _name: &str, _total: Option<u64>) {}
    fn advance(&self, _amount: u64) {}
    fn warn(&self, _message: &str) {}
    /// Asked between units of work. Once true, the job cleans up and fails with [`Error::Cancelled`].
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// The observer that ignores everything.
pub struct Unobserved;

impl Observer for Unobserved {}

#[derive(Clone)]
pub struct Resources {
    pub threads: usize,
    pub memory: usize,
    pub temp_dir: PathBuf,
    pub observer: Arc<dyn Observer>,
}

impl Resources {
    pub fn new(threads: usize, memory: usize) -> Self {
        Self { threads, memory, temp_dir: std::env::temp_dir(), observer: Arc::new(Unobserved) }
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.observer.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Runs `work` on each item, with the item's position and a state that belongs to the thread. Items start in
    /// order, and none starts after a failure. Returns the states.
    pub fn fold<T: Send, S: Default + Send>(
        &self,
        items: impl Iterator<Item = Result<T>> + Send,
        work: impl Fn(&mut S, usize, T) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let threads = self.threads.min(items.size_hint().1.unwrap_or(usize::MAX));
        let (items, failed) = (Mutex::new(items.fuse().enumerate()), AtomicBool::new(false));
        let failure = Mutex::new(None::<(usize, Error)>);
        let run = || {
            let mut state = S::default();
            while !failed.load(Ordering::Relaxed) {
                let Some((at, item)) = items.lock().next() else { break };
                if let Err(error) =
                    item.and_then(|item| work(&mut state, at, item)).and_then(|()| self.check_cancelled())
                {
                    failed.store(true, Ordering::Relaxed);
                    // The earliest item's error is the one that a single thread would have met.
                    let mut first = failure.lock();
                    if first.as_ref().is_none_or(|(earlier, _)| at < *earlier) {
                        *first = Some((at, error));
                    }
                }
            }
            state
        };
        let states = std::thread::scope(|scope| {
            let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(run)).collect();
            let own = run();
            let joined =
                helpers.into_iter().map(|helper| helper.join().unwrap_or_else(|p| std::panic::resume_unwind(p)));
            joined.chain([own]).collect()
        });
        failure.into_inner().map_or(Ok(states), |(_, error)| Err(error))
    }

    /// Runs `work` on each item in parallel, and returns the results in the items' order.
    pub fn map<T: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = T, IntoIter: Send>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        if self.threads == 1 {
            return items
                .into_iter()
                .map(|item| work(item).and_then(|result| self.check_cancelled().map(|()| result)))
                .collect();
        }
        let lists = self.fold(items.into_iter().map(Ok), |results: &mut Vec<_>, at, item| {
            results.push((at, work(item)?));
            Ok(())
        })?;
        let mut results: Vec<_> = lists.into_iter().flatten().collect();
        results.sort_by_key(|(at, _)| *at);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}
