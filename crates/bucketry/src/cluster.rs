//! Runs queries, writes, compactions and checks on Ballista's scheduler and executors.
//!
//! Our expressions are closures, so no plan is sent. The client and every task make the same plan from a `Job`, and
//! cut it into the same stages. Ballista sees one opaque node for each stage, joined by its own shuffles.
//!
//! What is public here is for `bucketry-cluster` alone.

mod client;
mod codec;
mod fragment;
mod job;
mod stages;
mod wire;
mod worker;

use std::time::Instant;

use arrow::array::{AsArray, RecordBatch};
use bucketry_layout::size;
use bucketry_storage::compact::{Group, Outcome};
use bucketry_storage::dataset::{Member, Members};
use bucketry_storage::facts::Check;
use bucketry_storage::folder::Ticket;
use bucketry_storage::verify::Claim;
use bucketry_storage::write::Plan;
pub(crate) use client::Cluster;
pub use client::{MAX_MESSAGE, SLOTS_HEADER, VERSION_HEADER, endpoint};
pub use codec::Codec;
pub(crate) use job::Feed;
use job::Work;
use serde::de::DeserializeOwned;
pub use worker::Worker;

use crate::frame::Recipe;
use crate::{Error, Result};

/// How often a job runs whose executor is lost between finishing it and handing over its reports.
const ATTEMPTS: usize = 3;

impl Cluster {
    /// The rows have the engine's types.
    pub(crate) fn query(&self, recipe: &Recipe) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        self.run(Work::Query(recipe.clone().into()))?.batches()
    }

    /// The plan, and what each of its stages put out.
    pub(crate) fn analyze(&self, recipe: &Recipe) -> Result<String> {
        let started = Instant::now();
        let finished = self.run(Work::Query(recipe.clone().into()))?;
        let (totals, mut lines) = (finished.totals()?, vec![finished.stages.explained.clone()]);
        let total = |name: &str, stage: usize| totals.get(&fragment::metric(name, stage)).copied().unwrap_or(0);
        for (at, stage) in finished.stages.all.iter().enumerate() {
            let plural = |number: u64| if number == 1 { "" } else { "s" };
            let (tasks, rows, bytes) = (stage.tasks as u64, total("rows", at), total("bytes", at));
            let (number, fate) = (at + 1, stage.fate);
            lines.push(format!(
                "Stage {number}: {tasks} task{}, {rows} row{} ({bytes} bytes) {fate}",
                plural(tasks),
                plural(rows)
            ));
        }
        let rows = size::counted(total("rows", finished.stages.all.len() - 1), "row");
        Ok(format!("{}\n{rows} in {:.3} s", lines.join("\n"), started.elapsed().as_secs_f64()))
    }

    /// `bytes` is the size of the files that the rows come from.
    pub(crate) fn write(&self, feed: &Feed, bytes: Option<u64>, plan: &Plan, ticket: &Ticket) -> Result<Vec<Outcome>> {
        self.reports(Work::Write { feed: feed.clone(), bytes, plan: plan.clone(), ticket: ticket.clone() })
    }

    pub(crate) fn compact(
        &self,
        plan: &Plan,
        runs: Vec<Vec<Group>>,
        ticket: &Ticket,
        checks: bool,
    ) -> Result<Vec<Outcome>> {
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        self.reports(Work::Compact { plan: plan.clone(), runs, ticket: ticket.clone(), checks })
    }

    pub(crate) fn check(&self, claim: Claim, members: Vec<Member>) -> Result<Vec<Check>> {
        let shares = members.chunks(members.len().div_ceil(self.slots())).map(|share| Members(share.to_vec()));
        Ok(self.reports::<Vec<Check>>(Work::Check { claim, shares: shares.collect() })?.concat())
    }

    /// What each partition of the work reported, in order. Of several attempts at one, Ballista keeps one.
    fn reports<T: DeserializeOwned>(&self, work: Work) -> Result<Vec<T>> {
        let mut attempt = 1;
        let batches = loop {
            let finished = self.run(work.clone())?;
            match finished.batches()?.collect::<Result<Vec<_>>>() {
                Err(Error::Io(_)) if attempt < ATTEMPTS => attempt += 1,
                batches => break batches?,
            }
        };
        let texts = batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>().iter().flatten());
        texts.map(|text| serde_json::from_str(text).map_err(|cause| self.failure(cause))).collect()
    }
}
