//! The `bucketry` command: arguments in, calls to the library, results out.

mod arguments;
mod commands;
mod demo;
mod output;
mod shell;
mod summary;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// Prints the failure and gives the exit status.
    fn report(&self) -> ExitCode {
        match self {
            // The reader of a pipe, such as `head`, has all it wants.
            Self::Output(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
            Self::Output(cause) => eprintln!("error: {cause}"),
            Self::Library(cause) => eprintln!("error: {cause}"),
        }
        ExitCode::FAILURE
    }
}

fn main() -> ExitCode {
    let arguments = arguments::Arguments::parse();
    // Merging a bucket's files keeps them all open.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: files.maximum.map(|most| most.min(1 << 16)).max(files.current), ..files },
    );
    // The library turns a panic of the Parquet decoder into an error that names the damaged file.
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !bucketry::is_decoding() {
            default_hook(panic);
        }
    }));
    let worker = std::thread::Builder::new()
        .stack_size(bucketry::STACK_SIZE)
        .spawn(|| commands::run(arguments).unwrap_or_else(|failure| failure.report()));
    worker.ok().and_then(|worker| worker.join().ok()).unwrap_or(ExitCode::FAILURE)
}
