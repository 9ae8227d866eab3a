//! Ballista's record of the cluster, with free slots worked out from the tasks that run.
//!
//! Ballista frees a slot when its task reports, but not if the task's stage has been started over meanwhile. A lost
//! executor would thus take the other executors' busy slots with it, and the cluster would stop.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::error::Result;
use ballista_core::serde::protobuf::ExecutorHeartbeat;
use ballista_core::serde::scheduler::{ExecutorData, ExecutorMetadata};
use ballista_scheduler::cluster::{BoundTask, ClusterState, ClusterStateEventStream, ExecutorSlot};
use ballista_scheduler::config::TaskDistributionPolicy;
use ballista_scheduler::state::task_manager::JobInfoCache;
use tokio::sync::Mutex;

pub struct Recounted {
    inner: Arc<dyn ClusterState>,
    /// For each executor, the slots that `inner` holds to be busy.
    taken: Mutex<HashMap<String, u32>>,
}

impl Recounted {
    pub fn new(inner: Arc<dyn ClusterState>) -> Self {
        Self { inner, taken: Mutex::default() }
    }
}

async fn busy(jobs: &HashMap<JobId, JobInfoCache>) -> HashMap<String, u32> {
    let mut busy = HashMap::new();
    for job in jobs.values() {
        let graph = job.execution_graph.read().await;
        for task in graph.running_tasks() {
            *busy.entry(task.executor_id).or_default() += graph.task_vcores(task.stage_id, task.task_id).unwrap_or(0);
        }
    }
    busy
}

#[tonic::async_trait]
impl ClusterState for Recounted {
    async fn bind_schedulable_tasks(
        &self,
        distribution: TaskDistributionPolicy,
        jobs: Arc<HashMap<JobId, JobInfoCache>>,
        executors: Option<HashSet<String>>,
    ) -> Result<Vec<BoundTask>> {
        let (mut taken, busy) = (self.taken.lock().await, busy(&jobs).await);
        let freed = taken.iter_mut().map(|(executor, taken)| {
            let freed = taken.saturating_sub(busy.get(executor).copied().unwrap_or(0));
            *taken -= freed;
            (executor.clone(), freed)
        });
        self.inner.unbind_tasks(freed.collect()).await?;
        let bound = self.inner.bind_schedulable_tasks(distribution, jobs, executors).await?;
        bound.iter().for_each(|(executor, task)| *taken.entry(executor.clone()).or_default() += task.vcores_consumed);
        Ok(bound)
    }

    /// They are freed when tasks are next bound.
    async fn unbind_tasks(&self, _slots: Vec<ExecutorSlot>) -> Result<()> {
        Ok(())
    }

    async fn remove_executor(&self, id: &str) -> Result<()> {
        let mut taken = self.taken.lock().await;
        taken.remove(id);
        self.inner.remove_executor(id).await
    }

    async fn init(&self) -> Result<()> {
        self.inner.init().await
    }

    async fn register_executor(&self, metadata: ExecutorMetadata, spec: ExecutorData) -> Result<()> {
        self.inner.register_executor(metadata, spec).await
    }

    async fn save_executor_metadata(&self, metadata: ExecutorMetadata) -> Result<()> {
        self.inner.save_executor_metadata(metadata).await
    }

    async fn get_executor_metadata(&self, id: &str) -> Result<ExecutorMetadata> {
        self.inner.get_executor_metadata(id).await
    }

    async fn registered_executor_metadata(&self) -> Vec<ExecutorMetadata> {
        self.inner.registered_executor_metadata().await
    }

    async fn save_executor_heartbeat(&self, heartbeat: ExecutorHeartbeat) -> Result<()> {
        self.inner.save_executor_heartbeat(heartbeat).await
    }

    fn executor_heartbeats(&self) -> HashMap<String, ExecutorHeartbeat> {
        self.inner.executor_heartbeats()
    }

    fn get_executor_heartbeat(&self, id: &str) -> Option<ExecutorHeartbeat> {
        self.inner.get_executor_heartbeat(id)
    }

    async fn cluster_state_events(&self) -> Result<ClusterStateEventStream> {
        self.inner.cluster_state_events().await
    }
}
