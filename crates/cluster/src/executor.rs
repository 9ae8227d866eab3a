//! Ballista's executor, with a worker for Bucketry's stages.

use std::net::{IpAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use bucketry::cluster::{Codec, MAX_MESSAGE, Worker, endpoint};

use crate::Result;

/// Shuffle files that no scheduler has asked to delete are kept this long.
const SHUFFLE_SECONDS: u64 = 2 * 24 * 3600;

#[derive(clap::Args)]
pub struct Options {
    /// The scheduler to work for
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
    scheduler: String,
    /// The address to listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The address that the scheduler, other executors and clients reach it by [default: that of --bind]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// The port for rows [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// The port for tasks [default: a free one]
    #[arg(long, value_name = "PORT")]
    task_port: Option<u16>,
    /// The tasks that run at once [default: the cores of the machine or its cgroup]
    #[arg(long, value_name = "N", env = "BUCKETRY_THREADS")]
    threads: Option<usize>,
    /// The memory that they share [default: 60% of the machine's or its cgroup's]
    #[arg(long, value_name = "SIZE", env = "BUCKETRY_MEMORY", value_parser = bucketry::size::parse)]
    memory: Option<u64>,
    /// Where shuffles and spills go
    #[arg(long, value_name = "PATH", env = "BUCKETRY_TEMP_DIR")]
    temp_dir: Option<PathBuf>,
}

/// An address as it stands before a port.
fn host(address: IpAddr) -> String {
    if address.is_ipv6() { format!("[{address}]") } else { address.to_string() }
}

pub fn advertised(bound: IpAddr, given: Option<String>) -> Result<String> {
    let own = (!bound.is_unspecified()).then(|| host(bound));
    Ok(given.or(own).ok_or(format!("nobody can connect to {bound}. Add --advertise with this machine's name."))?)
}

pub async fn serve(options: Options) -> Result<()> {
    let (scheduler_host, scheduler_port) = endpoint(&options.scheduler)?;
    let parent = options.temp_dir.unwrap_or_else(std::env::temp_dir);
    let folder = tempfile::tempdir_in(&parent)
        .map_err(|cause| format!("cannot use --temp-dir {}: {cause}", parent.display()))?;
    let worker = Worker::new(options.threads, options.memory, parent)?;
    // Ballista binds its ports itself, and announces the numbers that it was given.
    let probes = [options.port, options.task_port].map(|port| TcpListener::bind((options.bind, port.unwrap_or(0))));
    let [port, grpc_port] = probes.map(|probe| {
        probe
            .and_then(|probe| Ok(probe.local_addr()?.port()))
            .map_err(|cause| format!("cannot listen on {}: {cause}", options.bind))
    });
    let config = ExecutorProcessConfig {
        bind_host: host(options.bind),
        external_host: Some(advertised(options.bind, options.advertise)?),
        port: port?,
        grpc_port: grpc_port?,
        scheduler_host: scheduler_host.to_owned(),
        scheduler_port,
        vcores: worker.slots(),
        work_dir: Some(folder.path().to_string_lossy().into_owned()),
        job_data_ttl_seconds: SHUFFLE_SECONDS,
        job_data_clean_up_interval_seconds: 3600,
        grpc_max_decoding_message_size: MAX_MESSAGE as u32,
        grpc_max_encoding_message_size: MAX_MESSAGE as u32,
        executor_heartbeat_interval_seconds: 1,
        memory_pool_size: Some(worker.shuffle_memory()),
        override_physical_codec: Some(Arc::new(Codec::new(worker))),
        ..ExecutorProcessConfig::default()
    };
    let (health, address) = (config.health.clone(), format!("{}:{}", config.bind_host, config.port));
    tokio::spawn(async move {
        while !health.is_ready() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        println!("executor ready on {address}");
    });
    Ok(start_executor_process(Arc::new(config))
        .await
        .map_err(|cause| format!("cannot work for the scheduler at {}: {cause}. Start it first.", options.scheduler))?)
}
