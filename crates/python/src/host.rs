//! Runs the library's blocking calls as a good guest of the interpreter: without its lock, and stopping on Ctrl-C.

use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use bucketry::Observer;
use bucketry_cli::Terminal;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::{BucketryError, BucketryWarning, raise};

/// How often a waiting call looks for signals.
const PULSE: Duration = Duration::from_millis(50);

pub struct Host {
    terminal: Arc<Terminal>,
    warnings: Mutex<Vec<String>>,
    /// The calls that were interrupted and have not yet ended. They stop all the work of their lake.
    interrupted: AtomicUsize,
}

impl Host {
    pub fn new(shows_progress: bool) -> Arc<Self> {
        Arc::new(Self { terminal: Terminal::new(shows_progress), warnings: Mutex::default(), interrupted: 0.into() })
    }

    /// Signals reach only Python's own thread, so that one waits while another works.
    pub fn call<T: Send>(&self, py: Python<'_>, work: impl FnOnce() -> bucketry::Result<T> + Send) -> PyResult<T> {
        let mut signal = None;
        let outcome = py.detach(|| {
            std::thread::scope(|scope| {
                let (sender, receiver) = channel();
                let worker = std::thread::Builder::new()
                    .stack_size(bucketry::STACK_SIZE)
                    .spawn_scoped(scope, move || sender.send(work()).is_ok())?;
                loop {
                    match receiver.recv_timeout(PULSE) {
                        Ok(outcome) => return PyResult::Ok(outcome),
                        Err(RecvTimeoutError::Disconnected) => {
                            let _ = worker.join();
                            return Err(BucketryError::new_err("Bucketry met a bug of its own. Please report it."));
                        }
                        Err(RecvTimeoutError::Timeout) if signal.is_none() => {
                            signal = Python::attach(|py| py.check_signals().err());
                            self.interrupted.fetch_add(signal.is_some().into(), Ordering::Relaxed);
                        }
                        Err(RecvTimeoutError::Timeout) => {}
                    }
                }
            })
        });
        self.terminal.clear();
        let warnings = std::mem::take(&mut *self.warnings.lock());
        if let Some(signal) = signal {
            self.interrupted.fetch_sub(1, Ordering::Relaxed);
            return Err(signal);
        }
        for warning in warnings {
            PyErr::warn(py, &py.get_type::<BucketryWarning>(), &CString::new(warning.replace('\0', " "))?, 2)?;
        }
        outcome?.map_err(raise)
    }
}

impl Observer for Host {
    fn stage(&self, name: &str, total: Option<u64>) {
        self.terminal.stage(name, total);
    }

    fn advance(&self, amount: u64) {
        self.terminal.advance(amount);
    }

    fn warn(&self, message: &str) {
        let mut warnings = self.warnings.lock();
        if !warnings.iter().any(|known| known == message) {
            warnings.push(message.to_owned());
        }
    }

    fn is_cancelled(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed) > 0
    }
}
