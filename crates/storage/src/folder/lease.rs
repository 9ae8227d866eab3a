//! Shows that a writer to an object store is alive.
//!
//! The writer renews an object in its staging folder. It also locks a local file, so that the next writer on the same
//! machine need not wait for the lease to lapse. A wrong guess about either fails a write, and never harms the table.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bucketry_store::{Meta, Pending, wait};
use bytes::Bytes;

use super::prefix::object;
use super::transaction::OWNER;
use crate::{Doing, Result};

const TERM: Duration = Duration::from_secs(60);

pub struct Lease {
    _renewal: Pending<()>,
    _lock: Option<File>,
    name: String,
}

fn lock_path(name: &str) -> PathBuf {
    std::env::temp_dir().join(format!("bucketry-{}.lease", name.replace('/', "")))
}

impl Lease {
    pub fn take(staging: &Path, name: &str) -> Result<Self> {
        let lock = File::create_new(lock_path(name)).ok().filter(|file| file.lock().is_ok());
        let owner = object(&staging.join(OWNER))?;
        let renew = move || owner.clone().write(Bytes::from_static(b"alive"));
        let first = wait(renew()).doing("write", staging);
        let renewal = Pending::start(async move {
            loop {
                tokio::time::sleep(TERM / 4).await;
                let _ = renew().await;
            }
        });
        let lease = Self { _renewal: renewal, _lock: lock, name: name.to_owned() };
        first.map(|()| lease)
    }

    /// `owner` is the object that the writer renews.
    pub fn has_lapsed(name: &str, owner: Option<&Meta>) -> bool {
        let is_old = |owner: &Meta| owner.modified.elapsed().is_ok_and(|age| age > TERM);
        owner.is_none_or(is_old) || File::open(lock_path(name)).is_ok_and(|file| file.try_lock_shared().is_ok())
    }

    pub fn forget(name: &str) {
        let _ = std::fs::remove_file(lock_path(name));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        Self::forget(&self.name);
    }
}
