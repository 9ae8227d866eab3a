//! Rewrites groups of files, and proves that the new files hold the same rows before anything is committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::Fields;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::dataset::{Dataset, Member, Members};
use crate::digest::Checksum;
use crate::encode::PAGE_ROWS;
use crate::facts::Facts;
use crate::folder::{Staged, Stager, Ticket};
use crate::parquet_file::{ParquetFile, Statistics};
use crate::source::{Morsel, Morsels, ParquetSource};
use crate::write::{self, Copies, Place, Plan, Run, WrittenFile};
use crate::{Error, Resources, Result, Source};

/// Files whose rows are written anew together.
#[derive(Clone, Serialize, Deserialize)]
pub struct Group {
    pub place: Place,
    /// Tells apart the groups of one place whose rows hash to different buckets.
    pub unit: Option<u32>,
    pub members: Members,
}

impl Group {
    pub fn bytes(&self) -> u64 {
        self.members.0.iter().map(|member| member.file.size).sum()
    }

    /// Whether its rows are hashed to their buckets, rather than known to share one.
    pub fn is_rehashed(&self, plan: &Plan) -> bool {
        plan.layout.buckets.is_some() && self.place.bucket.is_none()
    }

    /// Whether the files of both would get the same names in one write.
    pub fn collides_with(&self, other: &Self) -> bool {
        self.place == other.place && self.unit == other.unit
    }
}

/// The files that a part of a write has staged.
#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub files: Vec<WrittenFile>,
    pub staged: Staged,
    pub row_groups_copied: u64,
}

/// The rows and the stored bytes that a run aims at. Small runs stay in the processor's cache, and reuse their memory.
const RUN: (u64, u64) = (1 << 17, 16 << 20);

/// The rows of each group as a task, summed as they pass. A batch has the rows of one of our pages, so that it is
/// summed while it is in the processor's cache.
struct Tallied {
    fields: Fields,
    groups: Vec<ParquetSource>,
    /// Of the latest reading. `None` if none is wanted.
    checksum: Option<Mutex<Checksum>>,
}

impl Tallied {
    fn new(fields: &Fields, groups: impl IntoIterator<Item = Vec<Member>>, sums: bool) -> Self {
        let groups = groups
            .into_iter()
            .map(|members| Dataset::of_members(fields.clone(), members).into())
            .map(|dataset| ParquetSource { batch_rows: PAGE_ROWS, ..ParquetSource::new(dataset) })
            .collect();
        Self { fields: fields.clone(), groups, checksum: sums.then(Mutex::default) }
    }
}

fn total<'a>(sources: impl IntoIterator<Item = &'a Tallied>) -> Checksum {
    let mut total = Checksum::default();
    sources.into_iter().flat_map(|source| &source.checksum).for_each(|own| total.add(*own.lock()));
    total
}

impl Source for Tallied {
    fn fields(&self) -> Fields {
        self.fields.clone()
    }

    fn morsels(&self, columns: &[usize]) -> Result<Morsels<'_>> {
        self.checksum.iter().for_each(|sum| *sum.lock() = Checksum::default());
        let groups = self.groups.iter().map(|group| group.morsels(columns)).collect::<Result<Vec<_>>>()?;
        Ok(Box::new(groups.into_iter().zip(0..).flat_map(move |(morsels, task)| {
            morsels.map(move |morsel| {
                Ok(Morsel { task, ..morsel? }.map(|batch| {
                    if let Some(sum) = &self.checksum {
                        let checksum = Checksum::of(&batch)?;
                        sum.lock().add(checksum);
                    }
                    Ok(batch)
                }))
            })
        })))
    }

    fn weight(&self) -> Option<u64> {
        self.groups.iter().map(Source::weight).sum()
    }
}

/// Takes the row groups that can be copied as they are out of a group's members.
fn take_copies(plan: &Plan, group: &mut Group, resources: &Resources) -> Result<Copies> {
    let layout = &plan.layout;
    if group.is_rehashed(plan) || layout.is_ordered() || layout.max_records_per_file.is_some() {
        return Ok(Copies::new());
    }
    let members = &mut group.members.0;
    // A file can end only between row groups, so where there will be several files, a large group would miss the target.
    let (target, total) = (plan.file_size(), members.iter().map(|member| member.file.size).sum::<u64>());
    let sizes = (layout.target() / 32).min(8 << 20)..=if total <= target { target } else { target / 6 };
    let large: Vec<_> = members.iter_mut().filter(|member| member.file.size >= *sizes.start()).collect();
    if large.is_empty() {
        return Ok(Copies::new());
    }
    let encoder = plan.encoder()?;
    let copies = resources.map(large, |member| {
        let file = ParquetFile::open_footer(&member.file, Statistics::Skipped)?;
        let (copied, encoded): (Vec<_>, Vec<_>) = (0..file.metadata().num_row_groups()).partition(|&at| {
            sizes.contains(&(file.metadata().row_group(at).compressed_size() as u64)) && encoder.can_copy(&file, at)
        });
        member.row_groups = Some(encoded.into());
        Ok((member.file.clone(), copied))
    })?;
    Ok(copies.into_iter().filter(|(_, row_groups)| !row_groups.is_empty()).collect())
}

/// Cuts a group into runs of whole files. `None` if its rows must be moved or ordered, or a file is too large to hold.
fn runs(plan: &Plan, group: &Group, resources: &Resources) -> Option<Vec<Vec<Member>>> {
    if group.is_rehashed(plan) || plan.layout.is_ordered() {
        return None;
    }
    let bytes = RUN.1.min((resources.memory / resources.threads / 32) as u64);
    let (mut runs, mut held) = (Vec::<Vec<Member>>::new(), RUN);
    for member in &group.members.0 {
        match member.row_groups.as_deref().map(<[_]>::len) {
            _ if member.facts.rows == 0 => continue,
            Some(0) => continue,
            Some(count) if count < member.facts.row_groups as usize => return None,
            _ if member.file.size > bytes || member.facts.rows > 2 * RUN.0 => return None,
            _ => {}
        }
        if held.0 >= RUN.0 || held.1 >= bytes {
            runs.push(Vec::new());
            held = (0, 0);
        }
        held = (held.0 + member.facts.rows, held.1 + member.file.size);
        runs.last_mut()?.push(member.clone());
    }
    Some(runs)
}

/// Returns the files, each with the row groups that it copied, and the checksum of the rows that were decoded.
fn write(
    plan: &Plan,
    groups: Vec<Group>,
    copies: Vec<Copies>,
    stager: &Stager,
    sums: bool,
    resources: &Resources,
) -> Result<(Vec<(WrittenFile, usize)>, Checksum)> {
    let fields = plan.stored_fields();
    let Some(places) = groups.iter().map(|group| runs(plan, group, resources)).collect::<Option<Vec<_>>>() else {
        let source = Tallied::new(&fields, groups.into_iter().map(|group| group.members.0), sums);
        return Ok((write::write_after_copies(&source, plan, copies, stager, resources)?, total([&source])));
    };
    let tallied =
        |runs: Vec<Vec<Member>>| runs.into_iter().map(|members| Tallied::new(&fields, [members], sums)).collect();
    let places: Vec<Vec<_>> = places.into_iter().map(tallied).collect();
    fn run(source: &Tallied) -> Run<'_> {
        Run { rows: source.groups[0].dataset.rows() as usize, bytes: source.groups[0].dataset.bytes(), source }
    }
    let runs = places.iter().map(|sources| sources.iter().map(run).collect()).zip(copies).collect();
    Ok((write::write_runs(runs, plan, stager, resources)?, total(places.iter().flatten())))
}

/// `plan` has the table's columns and layout. With `checks`, the new files are read again and compared.
pub fn compact(
    plan: &Plan,
    mut groups: Vec<Group>,
    ticket: &Ticket,
    checks: bool,
    resources: &Resources,
) -> Result<Outcome> {
    let expected: u64 = groups.iter().flat_map(|group| &group.members.0).map(|member| member.facts.rows).sum();
    let plan = Plan {
        places: groups.iter().map(|group| group.place.clone()).collect(),
        id: uuid::Uuid::new_v4().to_string(),
        ..plan.clone()
    };
    let copies = groups.iter_mut().map(|group| take_copies(&plan, group, resources)).collect::<Result<Vec<_>>>()?;
    let stager = ticket.stager(checks, resources)?;
    let (written, read) = write(&plan, groups, copies, &stager, checks, resources)?;
    let copied: BTreeMap<_, _> = written.iter().map(|(file, copied)| (file.path.as_str(), *copied)).collect();
    if checks {
        let (rows, checksum) = read_back(&stager, &copied, &plan.stored_fields(), resources)?;
        if (rows, checksum) != (expected, read) {
            return Err(Error::Mismatch { read: expected, written: rows });
        }
    }
    let row_groups_copied = copied.values().sum::<usize>() as u64;
    Ok(Outcome {
        files: written.into_iter().map(|(file, _)| file).collect(),
        staged: stager.finish()?,
        row_groups_copied,
    })
}

/// The rows that the footers count, and the checksum of the row groups that follow the copied ones.
fn read_back(
    stager: &Stager,
    copied: &BTreeMap<&str, usize>,
    fields: &Fields,
    resources: &Resources,
) -> Result<(u64, Checksum)> {
    let members = resources.map(stager.read_back()?, |file| {
        let facts = Facts::read(&file)?;
        let encoded: Arc<[usize]> =
            (copied.get(file.path.as_str()).map_or(0, |&count| count)..facts.row_groups as usize).collect();
        Ok(Member { file, facts, partition: 0, row_groups: Some(encoded) })
    })?;
    let rows = members.iter().map(|member| member.facts.rows).sum();
    let source = Tallied::new(fields, [members], true);
    resources.observer.stage("checking", source.weight());
    resources.fold(source.morsels(&(0..fields.len()).collect::<Vec<_>>())?, |(): &mut (), _, mut morsel| {
        morsel.batches.try_for_each(|batch| batch.map(drop))?;
        resources.observer.advance(morsel.weight);
        Ok(())
    })?;
    Ok((rows, total([&source])))
}
