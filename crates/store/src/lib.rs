//! Object stores behind blocking calls: locations, credentials and requests.
//!
//! A location is a [`std::path::Path`] that holds a local path or a URL. Requests run on a runtime of this crate's
//! own, so any thread may start many and wait for them.

mod aws;
mod client;
mod error;
mod list;
pub mod location;
mod object;

use std::sync::LazyLock;

pub use error::{Error, Result};
use futures::future::{RemoteHandle, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt};
pub use object::{Meta, Object};
use tokio::runtime::Runtime;

/// The most requests that one job keeps under way.
pub const CONCURRENCY: usize = 128;

/// Work that has begun. Dropping its last clone cancels it.
#[derive(Clone)]
pub struct Pending<T: 'static>(Shared<RemoteHandle<Result<T>>>);

impl<T: Clone + Send + 'static> Pending<T> {
    pub fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
            let threads = std::thread::available_parallelism().map_or(1, usize::from).min(16);
            tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()
        });
        static OWNER: LazyLock<u32> = LazyLock::new(std::process::id);
        let runtime = match &*RUNTIME {
            _ if *OWNER != std::process::id() => {
                Err(Error::other("a forked process has lost the threads that reach the store. Spawn it instead"))
            }
            runtime => runtime.as_ref().map_err(Error::other),
        };
        let fault = runtime.clone().err();
        let (task, handle) = async { if let Some(fault) = fault { Err(fault) } else { work.await } }.remote_handle();
        match runtime {
            Ok(runtime) => drop(runtime.spawn(task)),
            Err(_) => pollster::block_on(task),
        }
        Self(handle.shared())
    }

    pub async fn outcome(self) -> Result<T> {
        self.0.await
    }

    pub fn wait(&self) -> Result<T> {
        pollster::block_on(self.0.clone())
    }
}

/// Runs requests and waits for their end.
pub fn wait<T: Clone + Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    Pending::start(work).wait()
}

/// Runs many requests at once, and gives their results in order.
pub fn wait_for_all<T: Clone + Send + 'static>(
    requests: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    let requests: Vec<_> = requests.into_iter().map(FutureExt::boxed).collect();
    wait(futures::stream::iter(requests).buffered(CONCURRENCY).try_collect().boxed())
}
