//! Cuts a plan into stages wherever rows must leave their task.
//!
//! Every partition of every operator has one owner among its stage's tasks. A shuffle sends each row to the owner of
//! the partition that it belongs to, so operators above it run as they do in one process.

use std::sync::Arc;

use bucketry_layout::{names, refuse};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning, displayable};

use super::wire::{Inlet, Outlet, Route};
use crate::exec::exchange::{Exchange, Routing};
use crate::exec::lanes::{Buckets, Coalesce};
use crate::exec::{self, Node, Plan, as_operator, partitions};
use crate::plan::{can_broadcast, with_inputs};
use crate::{Lake, Result};

pub struct Stage {
    pub plan: Plan,
    pub tasks: usize,
    /// The stages that its inlets read, by position.
    pub inputs: Vec<usize>,
    /// `None` if its rows are wanted whole: by every task of a join, or by the client.
    pub outlet: Option<Outlet>,
    /// What becomes of its rows, in a word.
    pub fate: &'static str,
}

impl Stage {
    pub fn owner(&self, partition: usize) -> usize {
        partition * self.tasks / partitions(&self.plan)
    }
}

pub struct Stages {
    /// Each after those that it reads.
    pub all: Vec<Stage>,
    pub explained: String,
    slots: usize,
}

/// The stage that is being cut.
struct Open {
    tasks: usize,
    inputs: Vec<usize>,
}

impl Stages {
    pub fn of(plan: &Plan, lake: &Lake) -> Result<Self> {
        let mut stages = Self {
            all: Vec::new(),
            explained: crate::plan::explain(plan, lake, None),
            slots: lake.resources().threads,
        };
        stages.add(plan, None, "returned")?;
        Ok(stages)
    }

    /// Differs between two processes that planned a job differently.
    pub fn fingerprint(&self) -> u64 {
        let mut text = format!("{} {}", crate::VERSION, self.explained);
        for stage in &self.all {
            text += &stage.tasks.to_string();
            spell_out(&stage.plan, &mut text);
        }
        names::fingerprint(text.as_bytes())
    }

    fn add(&mut self, plan: &Plan, outlet: Option<Outlet>, fate: &'static str) -> Result<usize> {
        let tasks = if needs_one_task(plan) { 1 } else { partitions(plan).clamp(1, self.slots.max(2)) };
        let mut stage = Stage { plan: plan.clone(), tasks, inputs: Vec::new(), outlet, fate };
        let owners: Vec<_> = (0..partitions(plan)).map(|partition| stage.owner(partition)).collect();
        let mut open = Open { tasks, inputs: Vec::new() };
        stage.plan = self.within(plan, &owners, &mut open)?;
        self.all.push(Stage { inputs: open.inputs, ..stage });
        Ok(self.all.len() - 1)
    }

    /// The part of `plan` that stays in the open stage, where task `owners[p]` runs partition `p`.
    fn within(&mut self, plan: &Plan, owners: &[usize], open: &mut Open) -> Result<Plan> {
        let inputs = exec::inputs(plan);
        if let Some(route) = route_of(plan) {
            return self.receive(plan, inputs[0], route, owners, open);
        }
        if inputs.is_empty() {
            return Ok(plan.clone());
        }
        let only_owner = owners.first().copied().filter(|first| owners.iter().all(|owner| owner == first));
        if needs_one_task(plan) && only_owner.is_none() {
            return self.receive(plan, plan, Route::Same, owners, open);
        }
        let (mut kept, mut offset) = (Vec::new(), 0);
        for (at, input) in inputs.into_iter().enumerate() {
            let count = partitions(input);
            if at == 0 && shared_side(plan).is_some() {
                kept.push(self.broadcast(input, open)?);
                continue;
            }
            let theirs: Vec<_> = match only_owner {
                Some(owner) => vec![owner; count],
                None if as_operator::<Buckets>(plan).is_some() => {
                    (0..count).map(|unit| owners[unit % owners.len()]).collect()
                }
                None if as_operator::<Coalesce>(plan).is_some() => {
                    let parts = |partition: usize| {
                        Coalesce::parts(partition, owners.len(), count).map(move |_| owners[partition])
                    };
                    (0..owners.len()).flat_map(parts).collect()
                }
                None if plan.is::<UnionExec>() => owners[offset..offset + count].to_vec(),
                None if count == owners.len() => owners.to_vec(),
                None => refuse!("a plan with {} cannot run on a cluster. Leave out --cluster.", plan.name()),
            };
            offset += count;
            kept.push(match needs_one_task(plan) && count > 1 && route_of(input).is_none() {
                true => self.receive(input, input, Route::Same, &theirs, open)?,
                false => self.within(input, &theirs, open)?,
            });
        }
        match plan.downcast_ref::<Node>() {
            Some(node) => Ok(node.with_inputs(kept)),
            None => Ok(with_inputs(plan, kept)?),
        }
    }

    /// Stands for `plan`, whose rows are those of `source` in a stage of its own.
    fn receive(&mut self, plan: &Plan, source: &Plan, route: Route, owners: &[usize], open: &mut Open) -> Result<Plan> {
        let fate = if matches!(route, Route::Gather) || crate::plan::gathers_partial_results(plan) {
            "gathered"
        } else {
            "shuffled"
        };
        let outlet = Outlet { route, owners: owners.into(), tasks: open.tasks };
        let mut rows = Inlet::shuffled(open.inputs.len(), plan.schema(), &outlet);
        open.inputs.push(self.add(source, Some(outlet), fate)?);
        // Ballista's shuffle keeps no order.
        if let Some(order) = plan.output_ordering() {
            rows =
                Arc::new(SortExec::new(order.clone(), rows).with_preserve_partitioning(true).with_fetch(plan.fetch()));
        } else if let Some(limit) = plan.fetch() {
            rows = Arc::new(LocalLimitExec::new(rows, limit));
        }
        Ok(Node::standing_for(plan, Coalesce, vec![rows]).plan())
    }

    fn broadcast(&mut self, plan: &Plan, open: &mut Open) -> Result<Plan> {
        let source =
            if plan.is::<CoalescePartitionsExec>() && plan.fetch().is_none() { plan.children()[0] } else { plan };
        let rows = Inlet::whole(open.inputs.len(), plan.schema());
        open.inputs.push(self.add(source, None, "broadcast")?);
        Ok(rows)
    }
}

/// Adds what an explanation leaves out: each operator's columns, which travel by position, and its whole line.
fn spell_out(plan: &Plan, text: &mut String) {
    text.extend(plan.schema().fields().iter().map(|field| format!("{} {},", field.name(), field.data_type())));
    if !plan.is::<Node>() {
        *text += &displayable(plan.as_ref()).one_line().to_string();
    }
    exec::inputs(plan).into_iter().for_each(|input| spell_out(input, text));
}

fn route_of(plan: &Plan) -> Option<Route> {
    if let Some((_, exchange)) = as_operator::<Exchange>(plan) {
        return (!matches!(exchange.routing, Routing::Ranges(_))).then(|| Route::By(exchange.routing.clone()));
    }
    if plan.is::<CoalescePartitionsExec>() || plan.is::<SortPreservingMergeExec>() {
        return (partitions(plan.children()[0]) > 1).then_some(Route::Gather);
    }
    Some(match plan.downcast_ref::<RepartitionExec>()?.partitioning() {
        Partitioning::Hash(keys, _) => Route::Engine(keys.clone()),
        _ => Route::By(Routing::Even),
    })
}

/// For a join whose every partition reads all of its left side, whether they can do so apart.
fn shared_side(plan: &Plan) -> Option<bool> {
    let hash = plan.downcast_ref::<HashJoinExec>().filter(|join| join.mode == PartitionMode::CollectLeft);
    let hash = hash.map(|join| can_broadcast(join.join_type) && !join.null_aware);
    let nested = plan.downcast_ref::<NestedLoopJoinExec>().map(|join| can_broadcast(*join.join_type()));
    hash.or(nested).or(plan.is::<CrossJoinExec>().then_some(true))
}

/// Whether its partitions share something in memory: which left rows matched, or the bounds of ranges.
fn needs_one_task(plan: &Plan) -> bool {
    let has_ranges =
        as_operator::<Exchange>(plan).is_some_and(|(_, exchange)| matches!(exchange.routing, Routing::Ranges(_)));
    has_ranges || shared_side(plan) == Some(false)
}
