//! Makes a write's files, here or on a cluster, without committing them.

use std::sync::Arc;

use bucketry_layout::{BucketSpec, Layout, size};
use bucketry_storage::compact::{Group, Outcome, compact};
use bucketry_storage::folder::Ticket;
use bucketry_storage::shuffle::Shuffled;
use bucketry_storage::source::Conformed;
use bucketry_storage::write::{self, Forecast, Plan, Survey};
use bucketry_storage::{Resources, Result, Source};

use super::prepare::Prepared;
use crate::Lake;

/// Reads a source, and writes its rows for a transaction.
pub(crate) fn stage(source: &dyn Source, plan: &Plan, ticket: &Ticket, resources: &Resources) -> Result<Outcome> {
    let stager = ticket.stager(false, resources)?;
    let files = write::write(source, plan, &stager, resources)?;
    Ok(Outcome { files, staged: stager.finish()?, row_groups_copied: 0 })
}

/// Cuts groups into runs of about `bytes`. Files are named by their place, so a run holds no place twice.
fn runs(groups: Vec<Group>, bytes: u64, least_groups: usize) -> Vec<Vec<Group>> {
    let (mut runs, mut held) = (Vec::<Vec<Group>>::new(), 0);
    for group in groups {
        let size = group.bytes();
        match runs.last_mut() {
            Some(run)
                if (held + size / 2 < bytes || run.len() < least_groups)
                    && !run[run.len() - 1].collides_with(&group) =>
            {
                run.push(group);
                held += size;
            }
            _ => {
                runs.push(vec![group]);
                held = size;
            }
        }
    }
    runs
}

impl Lake {
    /// Reads a source once, so that its rows can be read again. Beyond a quarter of the memory, they spill.
    pub(crate) fn keep(&self, source: &dyn Source) -> Result<Shuffled> {
        Shuffled::keep(source, &Resources { memory: self.resources().memory / 4, ..self.resources().clone() })
    }

    /// Writes each group's rows anew in its own place. With `checks`, the new files are read again and compared.
    pub(crate) fn regroup(
        &self,
        plan: &Plan,
        groups: Vec<Group>,
        ticket: &Ticket,
        checks: bool,
    ) -> Result<Vec<Outcome>> {
        let resources = self.resources();
        match self.cluster()? {
            Some(cluster) => {
                let each = groups.iter().map(Group::bytes).sum::<u64>().div_ceil(cluster.slots() as u64);
                Ok(cluster.compact(plan, runs(groups, each, 1), ticket, checks)?)
            }
            // Unpacked, a run is several times its stored size, and should not need to spill.
            None => runs(groups, resources.memory as u64 / 16, resources.threads)
                .into_iter()
                .map(|run| compact(plan, run, ticket, checks, resources))
                .collect(),
        }
    }
}

impl Prepared<'_> {
    fn conformed(&self) -> Conformed {
        Conformed::new(vec![self.opened.source.clone()], self.plan.fields.clone())
    }

    fn survey(&mut self, plan: &Plan, lake: &Lake) -> Result<Survey> {
        if !self.opened.source.is_repeatable() {
            self.opened.source = Arc::new(lake.keep(self.opened.source.as_ref())?);
            if self.opened.feed.take().is_some() && lake.config().cluster.is_some() {
                lake.warn("a query's rows are measured and written here, not on the cluster, unless the number of buckets is given");
            }
        }
        Survey::take(&self.conformed(), plan, lake.resources())
    }

    /// Settles `--buckets auto`.
    pub fn count_buckets(&mut self, lake: &Lake) -> Result<()> {
        // A small input gets one bucket, however well or badly it compresses.
        let target = self.plan.layout.target_size.unwrap_or(size::DEFAULT_TARGET);
        if !self.counts_buckets || self.opened.stored_bytes.is_some_and(|bytes| bytes < target / 16) {
            return Ok(());
        }
        let layout = Layout { buckets: None, ..self.plan.layout.clone() };
        let survey = self.survey(&Plan { layout, follows_tasks: false, ..self.plan.clone() }, lake)?;
        let layout = &mut self.plan.layout;
        layout.buckets = Some(BucketSpec::new(layout.bucket_columns().to_vec(), survey.auto_buckets(layout))?);
        Ok(())
    }

    pub fn forecast(&mut self, lake: &Lake) -> Result<Vec<Forecast>> {
        Ok(self.survey(&self.plan.clone(), lake)?.folders(&self.plan.layout))
    }

    /// `groups`, if there are any, hold the same rows as the source, and spare the shuffle.
    pub fn stage(&self, lake: &Lake, groups: Option<Vec<Group>>, ticket: &Ticket) -> Result<Vec<Outcome>> {
        let (plan, resources) = (&self.plan, lake.resources());
        let mut outcomes = match (groups, &self.opened.feed, &lake.config().cluster) {
            (Some(groups), ..) => lake.regroup(plan, groups, ticket, false)?,
            (None, Some(feed), Some(address)) => {
                let outcomes = lake.connect(address)?.write(feed, self.opened.stored_bytes, plan, ticket);
                outcomes.map_err(|error| match error {
                    crate::Error::Invalid(message) if feed.has_text() => bucketry_storage::Error::Misfit(message),
                    other => other.into(),
                })?
            }
            _ => vec![stage(&self.conformed(), plan, ticket, resources)?],
        };
        if outcomes.iter().all(|outcome| outcome.files.is_empty()) && self.needs_schema_file() {
            let stager = ticket.stager(false, resources)?;
            let files = write::write_empty(plan, &stager, resources)?;
            outcomes.push(Outcome { files, staged: stager.finish()?, row_groups_copied: 0 });
        }
        Ok(outcomes)
    }
}
