//! Progress, warnings and Ctrl-C. Progress shows only on a terminal, and only once work has taken a while.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bucketry::Observer;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

const PATIENCE: Duration = Duration::from_millis(400);

pub struct Terminal {
    interrupted: Arc<AtomicBool>,
    is_visible: bool,
    warned: Mutex<std::collections::HashSet<String>>,
    /// The bar of the current stage, and when the first stage began.
    progress: Mutex<Option<(ProgressBar, Instant)>>,
}

impl Terminal {
    pub fn new() -> Arc<Self> {
        let is_visible = std::io::stderr().is_terminal();
        Arc::new(Self { interrupted: Arc::default(), is_visible, warned: Mutex::default(), progress: Mutex::default() })
    }

    /// From now on a first Ctrl-C asks the work to clean up and stop, and a second ends the process.
    pub fn catch_interrupts(&self) -> std::io::Result<()> {
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, self.interrupted.clone())?;
            flag::register(signal, self.interrupted.clone())?;
        }
        Ok(())
    }

    pub fn clear(&self) {
        self.progress.lock().take().into_iter().for_each(|(bar, _)| bar.finish_and_clear());
    }

    /// Lets work run again after a Ctrl-C.
    pub fn resume(&self) {
        self.interrupted.store(false, Ordering::Relaxed);
    }
}

impl Observer for Terminal {
    fn stage(&self, name: &str, total: Option<u64>) {
        if !self.is_visible {
            return;
        }
        let template =
            if total.is_some() { "{msg} [{bar:40}] {percent}%, {eta} left" } else { "{msg} {spinner} {elapsed}" };
        let style = ProgressStyle::with_template(template)
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("=> ");
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden())
            .with_style(style)
            .with_message(name.to_owned());
        let mut progress = self.progress.lock();
        let earlier = progress.take().inspect(|(bar, _)| bar.finish_and_clear());
        *progress = Some((bar, earlier.map_or_else(Instant::now, |(_, started)| started)));
        drop(progress);
        self.advance(0);
    }

    fn advance(&self, amount: u64) {
        if let Some((bar, started)) = self.progress.lock().as_ref() {
            if bar.is_hidden() && started.elapsed() > PATIENCE {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(Duration::from_millis(200));
            }
            bar.inc(amount);
        }
    }

    fn warn(&self, message: &str) {
        self.clear();
        if self.warned.lock().insert(message.to_owned()) {
            eprintln!("warning: {message}");
        }
    }

    fn is_cancelled(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }
}
