//! Runs the tasks of one executor.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::UInt32Type;
use bucketry_storage::Observer;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricBuilder;
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;

use super::client::{REPEATED, sealed};
use super::fragment::{Fragment, metric};
use super::job::Job;
use super::stages::Stages;
use super::wire::{self, Delivery};
use crate::exec::{self, Batches};
use crate::{Config, Error, Lake};

pub struct Worker {
    /// It owns the threads, whose stacks are large enough for any plan.
    lake: Lake,
    runtime: Handle,
}

/// Stops a task's blocking work once Ballista has dropped the task.
#[derive(Default)]
struct Watch(AtomicBool);

impl Observer for Watch {
    fn warn(&self, message: &str) {
        eprintln!("warning: {message}");
    }

    fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

struct StopOnDrop(Arc<Watch>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}

struct Task {
    fragment: Fragment,
    /// As Ballista numbers it.
    partition: usize,
    ballista: Arc<TaskContext>,
    /// One thread, and its share of the executor's memory.
    config: Config,
    /// The first failure to fetch an input. Ballista must get it unchanged to know what to run again.
    lost: Arc<Mutex<Option<DataFusionError>>>,
}

impl Worker {
    pub fn new(threads: Option<usize>, memory: Option<u64>, temp_dir: PathBuf) -> crate::Result<Self> {
        let lake = Lake::open(Config { threads, memory, temp_dir: Some(temp_dir), ..Config::default() })?;
        let worker = Self { runtime: lake.runtime()?.handle().clone(), lake };
        Lake::open(worker.task_config()).map_err(|cause| Error::Invalid(format!("for each thread, {cause}")))?;
        Ok(worker)
    }

    /// The tasks that it runs at once.
    pub fn slots(&self) -> usize {
        self.lake.resources().threads
    }

    /// The bytes that Ballista may hold while it writes shuffles. Tasks get the rest.
    pub fn shuffle_memory(&self) -> u64 {
        self.lake.resources().memory as u64 / 4
    }

    fn task_config(&self) -> Config {
        let memory = Some((self.lake.resources().memory as u64 - self.shuffle_memory()) / self.slots() as u64);
        Config { threads: Some(1), memory, ..self.lake.config().clone() }
    }

    pub(super) fn run(&self, fragment: Fragment, partition: usize, ballista: Arc<TaskContext>) -> Batches {
        let mut builder = RecordBatchReceiverStream::builder(fragment.schema(), 2);
        let (sender, stop) = (builder.tx(), StopOnDrop(Arc::default()));
        let config = Config { observer: stop.0.clone(), ..self.task_config() };
        let task = Task { fragment, partition, ballista, config, lost: Arc::default() };
        let work = async move {
            let _stop = stop;
            let outcome = task.run(&sender).await;
            outcome.map_err(|error| {
                task.lost.lock().take().unwrap_or_else(|| DataFusionError::Execution(sealed(&error.into())))
            })
        };
        builder.spawn_on(work, &self.runtime);
        builder.build()
    }
}

impl Task {
    async fn number(&self) -> Result<usize> {
        let batch = self.fragment.inputs[0].execute(self.partition, self.ballista.clone())?.try_next().await?;
        let number = batch.and_then(|batch| batch.column(0).as_primitive::<UInt32Type>().values().first().copied());
        Ok(number.ok_or_else(|| internal_datafusion_err!("a task has no number"))? as usize)
    }

    async fn stages(&self) -> crate::Result<Stages> {
        let (job, observer) = (self.fragment.order.job.clone(), self.config.observer.clone());
        let planning = tokio::task::spawn_blocking(move || {
            let (plan, lake) = Job::from_bytes(&job)?.plan(observer)?;
            Stages::of(&plan, &lake)
        });
        let stages = planning.await.map_err(|cause| Error::Io(format!("planning failed: {cause}")))??;
        if stages.fingerprint() != self.fragment.order.fingerprint {
            let hint = "Run one version of Bucketry everywhere, and let every executor reach the tables' files.";
            return Err(Error::Io(format!("an executor ({}) planned the job differently. {hint}", crate::VERSION)));
        }
        Ok(stages)
    }

    fn context(&self, task: usize) -> Result<Arc<TaskContext>> {
        let (inputs, ballista, lost, partition) =
            (self.fragment.inputs.clone(), self.ballista.clone(), self.lost.clone(), self.partition);
        let open = move |position: usize| -> Result<Batches> {
            let (input, lost) = (&inputs[1 + position], lost.clone());
            let batches =
                input.execute(partition.min(exec::partitions(input) - 1), ballista.clone())?.map_err(move |error| {
                    let shown = DataFusionError::Execution(error.to_string());
                    lost.lock().get_or_insert(error);
                    shown
                });
            Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), batches)))
        };
        let mut state = crate::plan::state(&Lake::open(self.config.clone())?, chrono::Utc::now())?;
        state.config_mut().set_extension(Arc::new(Delivery { task, open: Box::new(open) }));
        Ok(state.task_ctx())
    }

    /// Whether Ballista has started this stage over because rows that it reads were lost. It then keeps what the
    /// finished tasks of the earlier attempt put out, and adds the same rows again.
    fn is_repeated(&self) -> bool {
        // A task is named `TID job/stage.attempt/task.attempt`.
        let name = self.ballista.task_id().unwrap_or_default();
        self.fragment.inputs.len() > 1 && !name.rsplit('/').nth(1).is_some_and(|stage| stage.ends_with(".0"))
    }

    async fn run(&self, sender: &Sender<Result<RecordBatch>>) -> Result<()> {
        if self.is_repeated() {
            return Err(Error::Io(REPEATED.to_owned()).into());
        }
        let (task, stages, at) = (self.number().await?, self.stages().await?, self.fragment.order.stage);
        let (stage, context, schema) = (&stages.all[at], self.context(task)?, self.fragment.schema());
        let [rows, bytes] = ["rows", "bytes"]
            .map(|what| MetricBuilder::new(&self.fragment.metrics).counter(metric(what, at), self.partition));
        let tokens = stage.outlet.as_ref().map(wire::Outlet::tokens).transpose()?.unwrap_or(vec![0]);
        for partition in (0..exec::partitions(&stage.plan)).filter(|&partition| stage.owner(partition) == task) {
            let mut batches = stage.plan.execute(partition, context.clone())?;
            while let Some(batch) = batches.try_next().await? {
                let targets =
                    stage.outlet.as_ref().map(|outlet| outlet.targets(&batch, partition, rows.value())).transpose()?;
                let targets = targets.unwrap_or_else(|| vec![0; batch.num_rows()]);
                let (_, mut columns, count) = batch.into_parts();
                columns.push(Arc::new(UInt32Array::from_iter_values(
                    targets.into_iter().map(|target| tokens[target as usize]),
                )));
                let batch = wire::convert(&columns, count, &schema)?;
                rows.add(count);
                bytes.add(
                    batch.columns().iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0)).sum(),
                );
                if sender.send(Ok(batch)).await.is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
