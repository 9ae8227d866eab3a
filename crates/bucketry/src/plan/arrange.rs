//! The in-memory partitions that a user asks for, and the operators above them that must keep them.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arrow::compute::SortOptions;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchemaRef, Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{self, Expr, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

use super::Planner;
use super::build::with_inputs;
use crate::exec::exchange::{Exchange, Routing};
use crate::exec::lanes::{Coalesce, Numbered, is_partition_id};
use crate::exec::{self, Batches, Expression, Node, Operator, Plan, as_operator};

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd)]
pub enum Arrangement {
    /// By Spark's hash of the keys, or evenly if there are none.
    Repartition(usize),
    Ranges(usize, Vec<SortOptions>),
    Coalesce(usize),
    SortWithin(Vec<SortOptions>),
}

impl Arrangement {
    pub fn over(self, input: LogicalPlan, keys: Vec<Expr>) -> LogicalPlan {
        LogicalPlan::Extension(logical_expr::Extension { node: Arc::new(Arranged { arrangement: self, keys, input }) })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Arranged {
    arrangement: Arrangement,
    keys: Vec<Expr>,
    input: LogicalPlan,
}

impl PartialOrd for Arranged {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.arrangement, &self.keys, &self.input).partial_cmp(&(&other.arrangement, &other.keys, &other.input))
    }
}

impl UserDefinedLogicalNodeCore for Arranged {
    fn name(&self) -> &str {
        "Arranged"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        self.keys.clone()
    }

    fn prevent_predicate_push_down_columns(&self) -> std::collections::HashSet<String> {
        Default::default()
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![wanted.to_vec()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.arrangement)
    }

    fn with_exprs_and_inputs(&self, keys: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { arrangement: self.arrangement.clone(), keys, input: inputs.swap_remove(0) })
    }
}

/// Stands in the physical plan until [`Planner::arranged`] replaces it.
struct Pending(Arrangement, Vec<Expression>);

impl Operator for Pending {
    fn describe(&self, _node: &Node, _analyzed: bool) -> Vec<String> {
        vec![format!("{:?}", self.0)]
    }

    fn execute(&self, _node: &Node, _partition: usize, _context: Arc<TaskContext>) -> Result<Batches> {
        internal_err!("{:?} was not planned", self.0)
    }
}

pub struct Extension;

#[async_trait]
impl ExtensionPlanner for Extension {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        logical: &[&LogicalPlan],
        inputs: &[Plan],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Plan>> {
        let Some(Arranged { arrangement, keys, .. }) = node.as_any().downcast_ref() else { return Ok(None) };
        let keys = keys
            .iter()
            .map(|key| planner.create_physical_expr(key, logical[0].schema(), session, context))
            .collect::<Result<_>>()?;
        let node = Node::new(Pending(arrangement.clone(), keys), inputs.to_vec(), inputs[0].schema(), 2);
        Ok(Some(node.with_statistics(exec::statistics(&inputs[0])?).plan()))
    }
}

/// Whether a finished plan's partitions are the ones that a user asked for.
pub fn is_arranged(plan: &Plan) -> bool {
    as_operator::<Coalesce>(exec::unwrapped(plan)).is_some()
}

fn numbers_partitions(plan: &Plan) -> Option<&ProjectionExec> {
    let uses_id = |column: &datafusion::physical_plan::projection::ProjectionExpr| {
        column.expr.exists(|part| Ok(is_partition_id(part))).unwrap_or(false)
    };
    plan.downcast_ref::<ProjectionExec>().filter(|projection| projection.expr().iter().any(uses_id))
}

impl Planner {
    /// The plan with its partitions fixed, if it is an arrangement, or filters and projections over one.
    pub(super) fn arranged(&self, plan: &Plan) -> Result<Option<Plan>> {
        let sealed = |inner: Plan| match as_operator::<Coalesce>(&inner) {
            Some(_) => inner,
            None => Node::new(Coalesce, vec![inner.clone()], inner.schema(), exec::partitions(&inner)).plan(),
        };
        Ok(self.keeping_partitions(plan)?.map(sealed))
    }

    fn keeping_partitions(&self, plan: &Plan) -> Result<Option<Plan>> {
        if let Some((node, Pending(arrangement, keys))) = as_operator(plan) {
            let input =
                self.keeping_partitions(&node.inputs[0])?.map_or_else(|| self.plan(node.inputs[0].clone()), Ok)?;
            return self.arrange(input, arrangement, keys).map(Some);
        }
        if !plan.is::<ProjectionExec>() && !plan.is::<FilterExec>() {
            return Ok(None);
        }
        let input = self.keeping_partitions(plan.children()[0])?;
        let Some(projection) = numbers_partitions(plan) else {
            return input.map(|input| with_inputs(plan, vec![input])).transpose();
        };
        let input = input.map_or_else(|| self.plan(projection.input().clone()), Ok)?;
        let columns = projection.expr().iter().map(|column| (column.expr.clone(), column.alias.clone())).collect();
        Ok(Some(Node::new(Numbered(columns), vec![input.clone()], plan.schema(), exec::partitions(&input)).plan()))
    }

    fn arrange(&self, input: Plan, arrangement: &Arrangement, keys: &[Expression]) -> Result<Plan> {
        let order = |options: &[SortOptions]| {
            keys.iter()
                .zip(options)
                .map(|(key, options)| PhysicalSortExpr::new(key.clone(), *options))
                .collect::<Vec<_>>()
        };
        let (routing, count) = match arrangement {
            Arrangement::Repartition(count) if keys.is_empty() => (Routing::Even, count),
            Arrangement::Repartition(count) => (Routing::Hash(keys.to_vec()), count),
            Arrangement::Ranges(count, options) => (Routing::Ranges(order(options)), count),
            Arrangement::Coalesce(count) => {
                return Ok(Node::new(
                    Coalesce,
                    vec![input.clone()],
                    input.schema(),
                    exec::partitions(&input).min(*count),
                )
                .plan());
            }
            Arrangement::SortWithin(options) => {
                let sorted = LexOrdering::new(order(options))
                    .map(|order| SortExec::new(order, input.clone()).with_preserve_partitioning(true));
                return Ok(sorted.map_or(input, |sorted| Arc::new(sorted)));
            }
        };
        let reason =
            "the query asks for these partitions. A bucketed write needs no repartition, and coalesce moves no rows.";
        Ok(Exchange::plan(input, routing, *count, reason.to_owned()))
    }
}
