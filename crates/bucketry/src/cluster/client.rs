//! Submits a job to the scheduler, waits for it, and fetches its rows from the executors.

use std::collections::HashMap;
use std::time::Duration;

use arrow::array::RecordBatch;
use ballista_core::client::BallistaClient;
use ballista_core::config::{
    BALLISTA_ADAPTIVE_PLANNER_ENABLED, BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE,
    BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK,
};
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, ExecuteQueryParams, GetJobMetricsParams, KeyValuePair, PartitionLocation, RemoveSessionParams,
    execute_query_params, job_status, operator_metric,
};
use bucketry_layout::{refuse, size};
use datafusion::common::DataFusionError;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::{StreamExt, TryStreamExt, stream};
use tonic::transport::{Channel, Endpoint};

use super::codec::Codec;
use super::fragment::{Fragment, Order};
use super::job::{Job, Work};
use super::stages::Stages;
use super::wire;
use crate::exec::{Batches, blocking};
use crate::lake::MAX_THREADS;
use crate::{Error, Lake, Result};

/// The most bytes in one message between a cluster's processes.
pub const MAX_MESSAGE: usize = 1 << 30;
/// Our scheduler adds these to every reply: how many tasks its executors run at once, and its version.
pub const SLOTS_HEADER: &str = "bucketry-slots";
pub const VERSION_HEADER: &str = "bucketry-version";
/// What plans take a task to have, unless `--memory` says.
const SLOT_MEMORY: u64 = 2 * size::GB;
const PATIENCE: Duration = Duration::from_secs(10);
const SEAL: &str = "bucketry-error:";
/// What a task says if its rows might count twice. The whole job is then run again, up to so many times in all.
pub(super) const REPEATED: &str = "a stage was started over";
const RUNS: usize = 4;

/// The host and the port of `HOST:PORT`.
pub fn endpoint(address: &str) -> Result<(&str, u16)> {
    let is_plain =
        |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:[]".contains(c));
    match address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?))) {
        Some((host, port)) if is_plain(host) => Ok((host, port)),
        // The text may hold a password.
        _ => refuse!("a scheduler's address is HOST:PORT, such as localhost:50050"),
    }
}

/// An error as text that survives whatever Ballista wraps it in.
pub fn sealed(error: &Error) -> String {
    let digits: String =
        serde_json::to_vec(error).unwrap_or_default().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{error} {SEAL}{digits}")
}

fn unsealed(text: &str) -> Option<Error> {
    let digits = text.rsplit_once(SEAL)?.1.as_bytes().chunks(2);
    let bytes: Vec<_> = digits.map_while(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect();
    serde_json::from_slice(&bytes).ok()
}

#[derive(Clone)]
pub struct Cluster {
    lake: Lake,
    address: String,
    scheduler: SchedulerGrpcClient<Channel>,
    slots: usize,
}

/// A job whose rows wait on the executors.
pub struct Finished {
    pub stages: Stages,
    cluster: Cluster,
    id: String,
    locations: Vec<PartitionLocation>,
}

fn failure(address: &str, cause: impl std::fmt::Display) -> Error {
    Error::Io(format!("cannot use the cluster at {address}: {cause}"))
}

impl Lake {
    pub(crate) fn cluster(&self) -> Result<Option<Cluster>> {
        self.config().cluster.as_deref().map(|address| self.connect(address)).transpose()
    }

    /// The tasks that can run at once: on the cluster if there is one, and else here.
    pub(crate) fn slots(&self) -> Result<usize> {
        Ok(self.cluster()?.map_or(self.resources().threads, |cluster| cluster.slots))
    }

    pub(crate) fn connect(&self, address: &str) -> Result<Cluster> {
        let endpoint = Endpoint::from_shared(format!("http://{address}")).map_err(|cause| failure(address, cause))?;
        let endpoint =
            endpoint.connect_timeout(PATIENCE).http2_keep_alive_interval(PATIENCE).keep_alive_timeout(3 * PATIENCE);
        let (scheduler, reply) = self.runtime()?.block_on(async {
            let channel = endpoint.connect().await.map_err(|_| failure(address, "no scheduler answers there"))?;
            let mut scheduler = SchedulerGrpcClient::new(channel)
                .max_encoding_message_size(MAX_MESSAGE)
                .max_decoding_message_size(MAX_MESSAGE);
            // The cheapest call that there is.
            let reply = tokio::time::timeout(PATIENCE, scheduler.remove_session(RemoveSessionParams::default())).await;
            Ok::<_, Error>((scheduler, reply.ok().and_then(Result::ok)))
        })?;
        let header = |name| reply.as_ref()?.metadata().get(name)?.to_str().ok();
        match (header(VERSION_HEADER), header(SLOTS_HEADER).and_then(|slots| slots.parse::<usize>().ok())) {
            (Some(crate::VERSION), Some(slots @ 1..)) => Ok(Cluster {
                lake: self.clone(),
                address: address.to_owned(),
                scheduler,
                slots: slots.min(MAX_THREADS),
            }),
            (Some(crate::VERSION), _) => Err(failure(
                address,
                format!("it has no executors. Start one with: bucketry-cluster executor --scheduler {address}"),
            )),
            (Some(other), _) => {
                Err(failure(address, format!("it runs Bucketry {other}, and this is {}", crate::VERSION)))
            }
            (None, _) => Err(failure(address, "that is not a bucketry-cluster scheduler")),
        }
    }
}

impl Cluster {
    /// The tasks that can run at once.
    pub(crate) fn slots(&self) -> usize {
        self.slots
    }

    pub(super) fn failure(&self, cause: impl std::fmt::Display) -> Error {
        failure(&self.address, cause)
    }

    pub(super) fn run(&self, work: Work) -> Result<Finished> {
        let (lake, slot_memory) = (&self.lake, self.lake.config().memory.unwrap_or(SLOT_MEMORY));
        let job = Job { slots: self.slots, slot_memory, work }.to_bytes()?;
        let (plan, session) = Job::from_bytes(&job)?.plan(std::sync::Arc::new(bucketry_storage::Unobserved))?;
        let stages = Stages::of(&plan, &session)?;
        let order = Order { job: job.into(), fingerprint: stages.fingerprint(), stage: stages.all.len() - 1 };
        let mut message = Vec::new();
        PhysicalPlanNode::try_from_physical_plan(Fragment::tree(&stages, order)?, &Codec::default())?
            .try_encode(&mut message)?;
        lake.resources().observer.stage("running on the cluster", None);
        for _ in 0..RUNS {
            let mut id = String::new();
            if let Some(locations) = lake.runtime()?.block_on(self.run_once(message.clone(), &mut id))? {
                return Ok(Finished { stages, cluster: self.clone(), id, locations });
            }
        }
        Err(self.failure(format!("an executor was lost in each of {RUNS} runs of the job. See the executors' logs.")))
    }

    async fn run_once(&self, plan: Vec<u8>, id: &mut String) -> Result<Option<Vec<PartitionLocation>>> {
        let outcome = tokio::select! {
            outcome = self.submit(plan, id) => outcome,
            stopped = self.until_cancelled() => Err(stopped),
        };
        if outcome.is_err() {
            let mut scheduler = self.scheduler.clone();
            let _ = tokio::time::timeout(PATIENCE, scheduler.cancel_job(CancelJobParams { job_id: id.clone() })).await;
        }
        outcome
    }

    async fn until_cancelled(&self) -> Error {
        let observer = &self.lake.resources().observer;
        while !observer.is_cancelled() {
            tokio::time::sleep(Duration::from_millis(50)).await;
            observer.advance(0);
        }
        Error::Cancelled
    }

    /// Sets `id` as soon as the job has one. `None` if the job must be run again.
    async fn submit(&self, plan: Vec<u8>, id: &mut String) -> Result<Option<Vec<PartitionLocation>>> {
        let settings = [
            (BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1.to_string()),
            (BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE, MAX_MESSAGE.to_string()),
            // The adaptive planner cannot run a stage again whose output was lost with its executor.
            (BALLISTA_ADAPTIVE_PLANNER_ENABLED, false.to_string()),
        ];
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(execute_query_params::Query::PhysicalPlan(plan)),
            settings: settings.map(|(key, value)| KeyValuePair { key: key.into(), value: Some(value) }).into(),
            session_id: uuid::Uuid::new_v4().to_string(),
            operation_id: uuid::Uuid::new_v4().to_string(),
        });
        ballista_core::version::insert_version_header(request.metadata_mut());
        let lost = |status: tonic::Status| self.failure(format!("the scheduler was lost ({})", status.message()));
        let mut updates = self.scheduler.clone().execute_query_push(request).await.map_err(lost)?.into_inner();
        while let Some(update) = updates.message().await.map_err(lost)? {
            let Some(job) = update.status else { continue };
            *id = job.job_id;
            match job.status {
                Some(job_status::Status::Successful(mut done)) => {
                    let task = |location: &PartitionLocation| location.partition_id.as_ref().map(|id| id.partition_id);
                    done.partition_location.sort_by_key(task);
                    // Ballista lists a task of a lost executor beside the one that replaced it.
                    let is_repeated = done.partition_location.windows(2).any(|pair| task(&pair[0]) == task(&pair[1]));
                    return Ok((!is_repeated).then_some(done.partition_location));
                }
                Some(job_status::Status::Failed(failed)) => {
                    return Err(match unsealed(&failed.error) {
                        Some(Error::Io(cause)) if cause == REPEATED => return Ok(None),
                        Some(Error::Io(cause)) => Error::Io(format!("on an executor: {cause}")),
                        Some(error) => error,
                        None => self.failure(failed.error),
                    });
                }
                _ => {}
            }
        }
        Err(self.failure("the scheduler was lost"))
    }
}

async fn fetch(location: PartitionLocation) -> Result<Batches, String> {
    let layout = location.layout();
    let (executor, partition) = location.executor_meta.zip(location.partition_id).ok_or("a result has no location")?;
    let client =
        BallistaClient::try_new(&executor.host, executor.port as u16, MAX_MESSAGE, false, None, 3, 200, 0, 0).await;
    let mut client = client.map_err(|cause| cause.to_string())?;
    client
        .fetch_partition(&executor.id, &partition.into(), location.file_id, layout, true)
        .await
        .map_err(|cause| cause.to_string())
}

impl Finished {
    /// The last stage's rows, with its own columns.
    pub fn batches(self) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let Self { stages, cluster, locations, .. } = self;
        let (schema, runtime) =
            (stages.all[stages.all.len() - 1].plan.schema(), cluster.lake.runtime()?.handle().clone());
        let batches = stream::iter(locations).then(fetch).map_err(DataFusionError::Execution).try_flatten();
        let batches = RecordBatchStreamAdapter::new(wire::schema(&schema, wire::WHOLE), batches);
        Ok(blocking(runtime, move || Ok(Box::pin(batches))).map(move |batch| {
            let batch = batch
                .map_err(|cause| cluster.failure(format!("an executor that holds the result was lost ({cause})")))?;
            Ok(wire::convert(batch.columns(), batch.num_rows(), &schema)?)
        }))
    }

    /// What the tasks counted, by name.
    pub fn totals(&self) -> Result<HashMap<String, u64>> {
        let (cluster, mut totals) = (&self.cluster, HashMap::new());
        let mut scheduler = cluster.scheduler.clone();
        let reply = cluster
            .lake
            .runtime()?
            .block_on(scheduler.get_job_metrics(GetJobMetricsParams { job_id: self.id.clone() }));
        let stages = reply.map_err(|status| cluster.failure(status.message()))?.into_inner().stages;
        for metric in stages.into_iter().flat_map(|stage| stage.operators).flat_map(|operator| operator.metrics) {
            if let Some(operator_metric::Metric::Count(count)) = metric.metric {
                *totals.entry(count.name).or_default() += count.value;
            }
        }
        Ok(totals)
    }
}
