//! Prints a plan in the words that Spark users search for: `Exchange`, `Broadcast` and `Gather`.

use std::sync::LazyLock;
use std::time::Duration;

use bucketry_layout::size;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode, SortMergeJoinExec};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{Partitioning, displayable};
use regex::Regex;

use super::reason;
use crate::Lake;
use crate::exec::few_groups::FewGroups;
use crate::exec::{self, Expression, Node, Plan, as_operator, listed, unwrapped};

const MAX_LINE: usize = 400;

struct Printer {
    text: String,
    bucketing: bool,
    analyzed: bool,
}

/// With `outcome`, the plan has run and gave so many rows in that time.
pub fn explain(plan: &Plan, lake: &Lake, outcome: Option<(usize, Duration)>) -> String {
    let mut printer =
        Printer { text: String::new(), bucketing: lake.settings().read().bucketing, analyzed: outcome.is_some() };
    printer.print(plan, 0, None);
    let summary =
        outcome.map(|(rows, time)| format!("{} in {:.3} s", size::counted(rows as u64, "row"), time.as_secs_f64()));
    (printer.text + &summary.unwrap_or_default()).trim_end().to_owned()
}

/// Drops the engine's column positions and internal prefixes.
fn tidy(line: &str) -> String {
    static NOISE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"@\d+|\b(?:Int32|Int64|Utf8View)\((-?\w*)\)").ok());
    let line = NOISE.as_ref().map_or(line.into(), |noise| noise.replace_all(line, "$1"));
    let cut = line.char_indices().nth(MAX_LINE).filter(|_| !line.contains("Filters: ")).map(|(at, _)| at);
    cut.map_or_else(|| line.to_string(), |at| format!("{}...", &line[..at]))
}

fn join_keys(plan: &Plan) -> Option<&[(Expression, Expression)]> {
    plan.downcast_ref::<HashJoinExec>()
        .map(HashJoinExec::on)
        .or_else(|| plan.downcast_ref::<SortMergeJoinExec>().map(SortMergeJoinExec::on))
}

/// Whether moving the rows of `input` by `keys` is far less work than a shuffle of the table under it.
fn is_few_partial_results(input: &Plan, keys: &[Expression]) -> bool {
    let is_partial =
        input.downcast_ref::<AggregateExec>().is_some_and(|aggregate| *aggregate.mode() == AggregateMode::Partial);
    as_operator::<FewGroups>(unwrapped(input)).is_some() || (is_partial && !reason::has_many_values(input, keys))
}

pub fn gathers_partial_results(plan: &Plan) -> bool {
    plan.downcast_ref::<RepartitionExec>().is_some_and(|repartition| match repartition.partitioning() {
        Partitioning::Hash(keys, _) => is_few_partial_results(repartition.input(), keys),
        _ => false,
    })
}

impl Printer {
    fn lines(&mut self, lines: &[String], depth: usize) {
        for (at, line) in lines.iter().enumerate() {
            self.text.push_str(&format!("{}{}{}\n", "  ".repeat(depth), if at == 0 { "" } else { "  · " }, tidy(line)));
        }
    }

    /// `join` is the nearest join above, and which of its inputs this plan is in.
    fn print(&mut self, plan: &Plan, depth: usize, join: Option<(&Plan, usize)>) {
        let plan = unwrapped(plan);
        let inputs = exec::inputs(plan);
        let lines = match (plan.downcast_ref::<Node>(), plan.downcast_ref::<RepartitionExec>(), plan.name()) {
            (Some(node), ..) => node.describe(self.analyzed),
            (_, Some(repartition), _) => self.repartition(repartition, join),
            (.., "CoalescePartitionsExec") => {
                vec![format!("Gather{}", plan.fetch().map(|rows| format!(", fetch={rows}")).unwrap_or_default())]
            }
            _ => {
                let line = displayable(plan.as_ref()).one_line().to_string();
                vec![
                    line.trim_end()
                        .replacen("SortPreservingMergeExec:", "Gather in order:", 1)
                        .replacen("Exec", "", 1)
                        .replacen("mode=CollectLeft, ", "", 1),
                ]
            }
        };
        if lines.is_empty() {
            return self.print(inputs[0], depth, join);
        }
        self.lines(&lines, depth);
        let is_shared = plan
            .downcast_ref::<HashJoinExec>()
            .map_or(matches!(plan.name(), "CrossJoinExec" | "NestedLoopJoinExec"), |join| {
                join.mode == PartitionMode::CollectLeft
            });
        for (at, mut input) in inputs.into_iter().enumerate() {
            let is_broadcast = is_shared && at == 0;
            if is_broadcast {
                self.lines(&["Broadcast".to_owned()], depth + 1);
                input = if input.name() == "CoalescePartitionsExec" && input.fetch().is_none() {
                    input.children()[0]
                } else {
                    input
                };
            }
            let join = if join_keys(plan).is_some() {
                Some((plan, at))
            } else {
                join.filter(|_| matches!(plan.name(), "SortExec" | "ProjectionExec"))
            };
            self.print(input, depth + 1 + usize::from(is_broadcast), join);
        }
    }

    fn repartition(&self, plan: &RepartitionExec, join: Option<(&Plan, usize)>) -> Vec<String> {
        use datafusion::physical_plan::ExecutionPlan;
        let (Partitioning::Hash(keys, count), input) = (plan.partitioning(), plan.input()) else {
            return vec![format!("Spread over {}", plan.partitioning())];
        };
        if is_few_partial_results(input, keys) {
            return vec![format!("Gather partial results by {}", listed(keys))];
        }
        let why = match join.and_then(|(join, at)| Some((join_keys(join)?, join.children(), at))) {
            Some((on, inputs, at)) => reason::for_join(on, [inputs[0], inputs[1]], at, self.bucketing),
            None => reason::for_keys(input, keys, self.bucketing),
        };
        let rows = plan.metrics().and_then(|metrics| metrics.output_rows()).filter(|_| self.analyzed);
        let shuffled = rows.map(|rows| format!(", rows shuffled: {}", size::count(rows as u64)));
        vec![
            format!("Exchange hashpartitioning({}, {count}){}", listed(keys), shuffled.unwrap_or_default()),
            format!("why: {why}"),
        ]
    }
}
