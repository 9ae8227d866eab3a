//! The `bucketry` command: arguments in, calls to the library, results out.
//!
//! It is a library so that the Python package takes the same options, and gives the same reports.

pub mod arguments;
mod commands;
mod demo;
mod output;
mod shell;
mod summary;
mod terminal;

use std::ffi::OsString;

use clap::Parser;
pub use commands::{config, report};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use summary::Summary;

const FAILED: u8 = 1;
const FOUND_FAULTS: u8 = 3;

/// Why a command ends early.
enum Failure {
    Library(bucketry::Error),
    Output(std::io::Error),
}

impl From<bucketry::Error> for Failure {
    fn from(error: bucketry::Error) -> Self {
        Self::Library(error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Output(error)
    }
}

type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    /// The reader of a closed pipe, such as `head`, has all it wants.
    fn unless_pipe_closed(self) -> Result<()> {
        match self {
            Self::Output(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            other => Err(other),
        }
    }

    /// Prints the failure and gives the exit status.
    fn report(self) -> u8 {
        match self.unless_pipe_closed() {
            Ok(()) => return 0,
            Err(Self::Output(cause)) => eprintln!("error: {cause}"),
            Err(Self::Library(cause)) => eprintln!("error: {cause}"),
        }
        FAILED
    }
}

/// Makes the process fit for the library's work.
pub fn prepare_process() {
    // Merging a bucket's files keeps them all open.
    let files = getrlimit(Resource::Nofile);
    // `None` is no limit.
    let wanted = files.maximum.unwrap_or(u64::MAX).min(1 << 16);
    if files.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..files });
    }
    // The library turns a panic of the Parquet decoder into an error that names the damaged file.
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !bucketry::is_decoding() {
            default_hook(panic);
        }
    }));
}

/// Runs a command line, whose first word is the program's name, and returns its exit status.
pub fn main(words: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let arguments = match arguments::Arguments::try_parse_from(words) {
        Ok(arguments) => arguments,
        Err(usage) => {
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    prepare_process();
    let worker = std::thread::Builder::new()
        .stack_size(bucketry::STACK_SIZE)
        .spawn(|| commands::run(arguments).unwrap_or_else(|failure| failure.report()));
    worker.ok().and_then(|worker| worker.join().ok()).unwrap_or(FAILED)
}
