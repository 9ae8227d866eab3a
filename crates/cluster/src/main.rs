//! `bucketry-cluster`: Ballista's scheduler and executor, able to run Bucketry's stages.

mod executor;
mod scheduler;
mod slots;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The servers of a cluster. They take work from whoever can reach them, so keep them on a private network.
#[derive(Parser)]
#[command(name = "bucketry-cluster", version, after_help = "Example:\n  bucketry-cluster scheduler")]
enum Role {
    /// Take jobs from clients, and hand their tasks to executors
    #[command(after_help = "Example:\n  bucketry-cluster scheduler --bind 10.0.0.1:50050")]
    Scheduler(scheduler::Options),
    /// Run tasks for a scheduler
    #[command(after_help = "Example:\n  bucketry-cluster executor --scheduler 10.0.0.1:50050 --bind 10.0.0.2")]
    Executor(executor::Options),
}

/// Prints Ballista's warnings. Libraries below it may log requests, and so credentials.
struct Log;

impl log::Log for Log {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("ballista")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            eprintln!("{}: {}", record.level().as_str().to_lowercase(), record.args());
        }
    }

    fn flush(&self) {}
}

fn run(role: Role) -> Result<()> {
    bucketry_cli::prepare_process();
    log::set_logger(&Log).map_err(|cause| cause.to_string())?;
    log::set_max_level(log::LevelFilter::Warn);
    let runtime = tokio::runtime::Runtime::new()?;
    match role {
        Role::Scheduler(options) => runtime.block_on(scheduler::serve(options)),
        Role::Executor(options) => runtime.block_on(executor::serve(options)),
    }
}

fn main() -> ExitCode {
    run(Role::parse())
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
