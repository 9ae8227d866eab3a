//! Ballista's scheduler, whose replies also tell the client how large the cluster is.

use std::sync::Arc;

use axum::response::Response;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::{BallistaCluster, ClusterState};
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::create_scheduler;
use bucketry::cluster::{Codec, MAX_MESSAGE, SLOTS_HEADER, VERSION_HEADER};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};

use crate::Result;
use crate::slots::Recounted;

#[derive(clap::Args)]
pub struct Options {
    /// Where to listen. Port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
    bind: String,
    /// The address that executors reach it by [default: that of --bind]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// How long an executor may be silent before its tasks run elsewhere
    #[arg(long, value_name = "SECONDS", default_value_t = 15, value_parser = clap::value_parser!(u64).range(3..))]
    executor_timeout: u64,
}

async fn slots(state: &dyn ClusterState) -> usize {
    let alive = state.executor_heartbeats();
    let executors =
        state.registered_executor_metadata().await.into_iter().filter(|executor| alive.contains_key(&executor.id));
    executors.map(|executor| executor.specification.vcores as usize).sum()
}

pub async fn serve(options: Options) -> Result<()> {
    let listener = tokio::net::TcpListener::bind(&options.bind).await;
    let listener = listener
        .map_err(|cause| format!("cannot listen on {}: {cause}. Give --bind a free HOST:PORT.", options.bind))?;
    let address = listener.local_addr()?;
    let config = SchedulerConfig {
        external_host: crate::executor::advertised(address.ip(), options.advertise)?,
        bind_host: address.ip().to_string(),
        bind_port: address.port(),
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: options.executor_timeout,
        expire_dead_executor_interval_seconds: 1,
        no_executors_grace_period_seconds: options.executor_timeout.max(60),
        grpc_client_max_message_size: MAX_MESSAGE as u32,
        override_physical_codec: Some(Arc::new(Codec::default())),
        ..SchedulerConfig::default()
    };
    let stock = BallistaCluster::new_from_config(&config).await?;
    let state = Arc::new(Recounted::new(stock.cluster_state()));
    let cluster = BallistaCluster::new(state.clone(), stock.job_state());
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
    let service = SchedulerGrpcServer::new(scheduler)
        .max_encoding_message_size(MAX_MESSAGE)
        .max_decoding_message_size(MAX_MESSAGE);
    let describe = move |mut reply: Response| {
        let state = state.clone();
        async move {
            reply.headers_mut().insert(SLOTS_HEADER, slots(state.as_ref()).await.into());
            reply.headers_mut().insert(VERSION_HEADER, axum::http::HeaderValue::from_static(bucketry::VERSION));
            reply
        }
    };
    let routes =
        tonic::service::Routes::new(service).into_axum_router().layer(axum::middleware::map_response(describe));
    println!("scheduler ready on {address}");
    let incoming = tonic::transport::server::TcpIncoming::from(listener).with_nodelay(Some(true));
    Ok(tonic::transport::Server::builder().add_routes(routes.into()).serve_with_incoming(incoming).await?)
}
