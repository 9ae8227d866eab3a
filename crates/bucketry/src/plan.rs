//! From a logical plan to operators that keep rows inside their buckets wherever the layout allows.
//!
//! DataFusion plans as usual up to its choice of join sides. Then the largest subtrees that are local to a bucket are
//! rebuilt with one partition for each unit of whole buckets, and sealed. DataFusion adds shuffles to what remains.
//! A case that this misses is therefore slow, and never wrong.

mod arrange;
mod build;
mod distributed;
mod explain;
mod held;
mod joins;
pub mod lineage;
mod locality;
mod range;
mod reason;
mod source;

use std::sync::Arc;

pub use arrange::{Arrangement, is_arranged};
use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use bucketry_storage::Resources;
pub use build::with_inputs;
use chrono::{DateTime, Utc};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::optimizer::{ConfigOnlyContext, PhysicalOptimizer, PhysicalOptimizerRule};
use datafusion::physical_optimizer::sanity_checker::check_plan_tree_sanity;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
pub use distributed::needs_one_process;
use distributed::{with_plain_keys, without_shared_state};
pub use explain::{explain, gathers_partial_results};
pub use held::Held;
pub use locality::can_broadcast;
pub use range::RangeTable;
pub use source::{Source, open_filtered};

use crate::Lake;
use crate::exec::Plan;

pub const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: true };

/// Spark's order of a file, in some of a schema's columns.
pub fn ascending(schema: &Schema, columns: &[usize]) -> Vec<PhysicalSortExpr> {
    columns
        .iter()
        .map(|&at| PhysicalSortExpr::new(Arc::new(Column::new(schema.field(at).name(), at)), ASCENDING))
        .collect()
}

type Rules = Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>;

/// The engine's one physical rule, which runs the stock ones around its own.
struct Planner {
    options: Arc<ConfigOptions>,
    resources: Resources,
    /// `spark.sql.sources.bucketing.enabled`.
    bucketing: bool,
    /// Whether partitions will run in processes of their own.
    is_distributed: bool,
    /// DataFusion's rules before it adds shuffles, and from there on.
    early: Rules,
    late: Rules,
}

impl std::fmt::Debug for Planner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl PhysicalOptimizerRule for Planner {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        self.plan(plan)
    }

    fn name(&self) -> &str {
        "Planner"
    }

    fn schema_check(&self) -> bool {
        false
    }
}

fn apply(rules: &Rules, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let context = ConfigOnlyContext::new(options);
    rules.iter().try_fold(plan, |plan, rule| rule.optimize_with_context(plan, &context))
}

impl Planner {
    fn plan(&self, plan: Plan) -> Result<Plan> {
        let ordered = joins::optimize(&plan, self.options.optimizer.hash_join_single_partition_threshold)?;
        let mut options = ConfigOptions::clone(&self.options);
        options.optimizer.join_reordering = ordered.is_none();
        let plan = apply(&self.early, ordered.unwrap_or(plan), &options)?;
        self.finish(&if self.is_distributed { plan.transform_up(without_shared_state)?.data } else { plan })
    }

    /// Makes a plan that has been through the early rules ready to run.
    fn finish(&self, plan: &Plan) -> Result<Plan> {
        self.late(self.rewrite(plan)?)
    }

    fn late(&self, plan: Plan) -> Result<Plan> {
        // The engine's own check does not see into a sealed plan.
        let plan = apply(&self.late, plan, &self.options)?;
        check_plan_tree_sanity(&plan, &self.options.optimizer).map(|()| plan)
    }
}

fn session_config(lake: &Lake) -> SessionConfig {
    let (settings, resources) = (lake.settings().read(), lake.resources());
    // With one partition DataFusion would plan every join as a broadcast.
    let mut config = SessionConfig::new()
        .with_target_partitions(resources.threads.max(2))
        .with_create_default_catalog_and_schema(false)
        .with_extension(Arc::new(resources.clone()));
    let options = config.options_mut();
    options.execution.enable_ansi_mode = true;
    options.execution.time_zone = "UTC".parse().ok();
    options.execution.sort_spill_reservation_bytes = (resources.memory / 16 / resources.threads).min(10 << 20);
    // Whole-number keys within this range index an array, however few they are.
    options.execution.perfect_hash_join_small_build_threshold = 1 << 20;
    // Scans make their own partitions, and those that a user asked for must stay as they are.
    options.optimizer.enable_round_robin_repartition = false;
    // A dynamic filter waits for every partition of a join, and lanes run only some at a time.
    options.optimizer.enable_dynamic_filter_pushdown = false;
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    options.optimizer.hash_join_single_partition_threshold = settings.broadcast_threshold as usize;
    options.optimizer.hash_join_single_partition_threshold_rows = settings.broadcast_threshold as usize / 64;
    config
}

/// The engine's state for one run of a query.
pub fn state(lake: &Lake, now: DateTime<Utc>) -> Result<SessionState> {
    state_with(lake, now, session_config(lake), Vec::new())
}

fn state_with(lake: &Lake, now: DateTime<Utc>, config: SessionConfig, rules: Rules) -> Result<SessionState> {
    // Batches in flight and the pages being decoded are not counted by the pool.
    let pool = Arc::new(FairSpillPool::new(lake.resources().memory / 5 * 3));
    let mut disk = DiskManagerBuilder::default().with_max_temp_directory_size(u64::MAX);
    if let Some(folder) = &lake.config().temp_dir {
        disk = disk.with_mode(DiskManagerMode::Directories(vec![folder.clone()]));
    }
    let environment = RuntimeEnvBuilder::new().with_memory_pool(pool).with_disk_manager_builder(disk).build_arc()?;
    let builder = SessionStateBuilder::new().with_config(config).with_runtime_env(environment);
    let mut state = builder.with_physical_optimizer_rules(rules).build();
    state.mark_start_execution();
    state.execution_props_mut().query_execution_start_time = Some(now);
    Ok(state)
}

/// A plan, and the context to run it in.
pub fn physical(
    lake: &Lake,
    logical: &LogicalPlan,
    now: DateTime<Utc>,
    is_distributed: bool,
) -> Result<(Plan, Arc<TaskContext>)> {
    let mut config = session_config(lake);
    // Both work through memory that all partitions share.
    config.options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = !is_distributed;
    config.options_mut().execution.enable_nlj_coordinated_fallback = !is_distributed;
    let mut early = PhysicalOptimizer::new().rules;
    let late = early.split_off(early.iter().position(|rule| rule.name() == "EnsureRequirements").unwrap_or(0));
    let (resources, bucketing) = (lake.resources().clone(), lake.settings().read().bucketing);
    let planner = Planner { options: config.options().clone(), resources, bucketing, is_distributed, early, late };
    let state = state_with(lake, now, config, vec![Arc::new(planner)])?;
    let logical = state.optimize(logical)?;
    let logical = if is_distributed { logical.transform_up(with_plain_keys)?.data } else { logical };
    let stock = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(arrange::Extension)]);
    let plan = pollster::block_on(tokio::task::unconstrained(stock.create_physical_plan(&logical, &state)))?;
    Ok((plan, state.task_ctx()))
}

/// About what a row takes in memory.
fn row_bytes(schema: &Schema) -> usize {
    const STRING_BYTES: usize = 32;
    schema.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(STRING_BYTES)).sum()
}
