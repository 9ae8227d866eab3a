//! Runs the library's blocking calls as a good guest of the interpreter: without its lock, and stopping on Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use bucketry::Observer;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::{BucketryError, raise};

/// How often a waiting call looks for signals, and how long it waits before it shows progress.
const PULSE: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Host {
    shows_progress: bool,
    /// The name and the total of the current stage.
    stage: Mutex<Option<(String, Option<u64>)>>,
    done: AtomicU64,
    warnings: Mutex<Vec<String>>,
    /// The calls that were interrupted and have not yet ended. They stop all the work of their lake.
    interrupted: AtomicUsize,
}

/// Replaces the last line of `sys.stderr`, which a notebook shows too. Progress is not worth an error.
fn redraw(py: Python<'_>, shown: &mut String, line: String) {
    if *shown != line {
        let text = format!("\r{line:0$}\r", shown.len());
        let stream = py.import("sys").and_then(|sys| sys.getattr("stderr"));
        let _ =
            stream.and_then(|stream| stream.call_method1("write", (text,)).and_then(|_| stream.call_method0("flush")));
        *shown = line;
    }
}

impl Host {
    pub fn new(shows_progress: bool) -> Arc<Self> {
        Arc::new(Self { shows_progress, ..Self::default() })
    }

    fn progress(&self, elapsed: Duration) -> String {
        match self.stage.lock().as_ref().filter(|_| self.shows_progress && elapsed > PATIENCE) {
            Some((name, Some(total @ 1..))) => {
                let percent = (self.done.load(Ordering::Relaxed).saturating_mul(100) / total).min(100);
                format!("{name} [{:40}] {percent}%", "=".repeat(percent as usize * 2 / 5))
            }
            Some((name, _)) => format!("{name} {} s", elapsed.as_secs()),
            None => String::new(),
        }
    }

    /// Signals reach only Python's own thread, so that one waits while another works.
    pub fn call<T: Send>(&self, py: Python<'_>, work: impl FnOnce() -> bucketry::Result<T> + Send) -> PyResult<T> {
        let (started, mut signal, mut shown) = (Instant::now(), None, String::new());
        let outcome = py.detach(|| {
            std::thread::scope(|scope| {
                let (sender, receiver) = channel();
                let builder = std::thread::Builder::new().stack_size(bucketry::STACK_SIZE);
                let worker = builder.spawn_scoped(scope, move || sender.send(work()).is_ok())?;
                loop {
                    match receiver.recv_timeout(PULSE) {
                        Ok(outcome) => return PyResult::Ok(outcome),
                        Err(RecvTimeoutError::Disconnected) => {
                            let _ = worker.join();
                            return Err(BucketryError::new_err("Bucketry met a bug of its own. Please report it."));
                        }
                        Err(RecvTimeoutError::Timeout) if signal.is_none() => Python::attach(|py| {
                            signal = py.check_signals().err();
                            self.interrupted.fetch_add(signal.is_some().into(), Ordering::Relaxed);
                            redraw(py, &mut shown, self.progress(started.elapsed()));
                        }),
                        Err(RecvTimeoutError::Timeout) => {}
                    }
                }
            })
        });
        *self.stage.lock() = None;
        redraw(py, &mut shown, String::new());
        let warnings = std::mem::take(&mut *self.warnings.lock());
        if let Some(signal) = signal {
            self.interrupted.fetch_sub(1, Ordering::Relaxed);
            return Err(signal);
        }
        for warning in warnings {
            py.import("bucketry._warnings")?.call_method1("warn", (warning,))?;
        }
        outcome?.map_err(raise)
    }
}

impl Observer for Host {
    fn stage(&self, name: &str, total: Option<u64>) {
        *self.stage.lock() = Some((name.to_owned(), total));
        self.done.store(0, Ordering::Relaxed);
    }

    fn advance(&self, amount: u64) {
        self.done.fetch_add(amount, Ordering::Relaxed);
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
