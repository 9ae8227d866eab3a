//! The node that stands for one stage in the plan that Ballista sees.
//!
//! Ballista numbers each task's partitions from 0, so the first input is a table that holds each task's own number.
//! The others are the stages that this one reads.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, InputDistributionRequirements, Partitioning,
    PlanProperties,
};

use super::stages::Stages;
use super::wire;
use super::worker::Worker;
use crate::exec::{self, Batches, Expression, Plan};

/// Which stage of which job.
#[derive(Clone)]
pub struct Order {
    pub job: Arc<[u8]>,
    pub fingerprint: u64,
    pub stage: usize,
}

#[derive(Clone)]
pub struct Fragment {
    pub order: Order,
    pub inputs: Vec<Plan>,
    pub metrics: ExecutionPlanMetricsSet,
    properties: Arc<PlanProperties>,
    /// Present on an executor.
    worker: Option<Arc<Worker>>,
}

/// The name under which a stage counts something.
pub fn metric(what: &str, stage: usize) -> String {
    format!("stage_{stage}_{what}")
}

impl Fragment {
    pub fn plan(order: Order, inputs: Vec<Plan>, schema: SchemaRef, worker: Option<Arc<Worker>>) -> Plan {
        let properties = exec::properties(schema, inputs.first().map_or(0, exec::partitions));
        Arc::new(Self { order, inputs, metrics: ExecutionPlanMetricsSet::new(), properties, worker })
    }

    /// The plan for the scheduler of one stage and all that it reads.
    pub fn tree(stages: &Stages, order: Order) -> Result<Plan> {
        let stage = &stages.all[order.stage];
        let number = |task| {
            Ok(vec![RecordBatch::try_from_iter([("task", Arc::new(UInt32Array::from(vec![task as u32])) as _)])?])
        };
        let numbers = (0..stage.tasks).map(number).collect::<Result<Vec<_>>>()?;
        let mut inputs: Vec<Plan> = vec![MemorySourceConfig::try_new_exec(&numbers, numbers[0][0].schema(), None)?];
        for &earlier in &stage.inputs {
            let rows = Self::tree(stages, Order { stage: earlier, ..order.clone() })?;
            let by_token = col(wire::TOKEN, &rows.schema()).map(|token| Partitioning::Hash(vec![token], stage.tasks));
            inputs.push(match stages.all[earlier].outlet {
                Some(_) => Arc::new(RepartitionExec::try_new(rows, by_token?)?),
                None => Arc::new(CoalescePartitionsExec::new(rows)),
            });
        }
        let last = if stage.outlet.is_some() { wire::TOKEN } else { wire::WHOLE };
        Ok(Self::plan(order, inputs, wire::schema(&stage.plan.schema(), last), None))
    }
}

impl fmt::Debug for Fragment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bucketry stage {}", self.order.stage + 1)
    }
}

impl DisplayAs for Fragment {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ExecutionPlan for Fragment {
    fn name(&self) -> &str {
        "Fragment"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    /// The scheduler runs DataFusion's rules again, and they must leave the inputs as they are.
    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let required = |input: &Plan| match input.schema().index_of(wire::WHOLE).is_ok() {
            true => Distribution::SinglePartition,
            false => Distribution::UnspecifiedDistribution,
        };
        InputDistributionRequirements::new(self.inputs.iter().map(required).collect())
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(self.order.clone(), inputs, self.schema(), self.worker.clone()))
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Expression) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        match &self.worker {
            Some(worker) => Ok(worker.run(self.clone(), partition, context)),
            None => internal_err!("a stage is run outside an executor"),
        }
    }
}
