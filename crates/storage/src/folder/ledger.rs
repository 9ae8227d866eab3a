//! Commits in an object store, which has conditional writes but neither locks nor renames.
//!
//! Whoever creates the record `N.json` has the table's turn, and completes its uploads. It then creates `N.outcome`,
//! which is the commit point. A writer that finds the record of a dead one creates that object itself, to say that the
//! commit failed. Whichever came first stands, so both carry out the same end, and `N.done` says that one has.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bucketry_store::{Meta, Object, location, wait, wait_for_all};
use bytes::Bytes;
use hashbrown::HashSet;

use super::journal::{Added, Record};
use super::lease::Lease;
use super::prefix::object;
use super::transaction::OWNER;
use super::{ApplyNote, Cleanup, Folder, SUCCESS, Snapshot, uploads};
use crate::{Doing, Error, Resources, Result};

const COMMITTED: Bytes = Bytes::from_static(b"committed");
const FAILED: Bytes = Bytes::from_static(b"failed");
/// How often a reader lists a table that keeps changing.
const LISTINGS: u32 = 30;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Recorded,
    Decided,
    #[default]
    Done,
}

impl Step {
    const ALL: [Self; 3] = [Self::Recorded, Self::Decided, Self::Done];

    fn extension(self) -> &'static str {
        ["json", "outcome", "done"][self as usize]
    }
}

type Head = (u64, Step);

pub struct Ledger<'a>(pub &'a Folder);

fn added(record: &Record) -> impl Iterator<Item = &Added> {
    record.parts.iter().flat_map(|part| &part.add)
}

impl Ledger<'_> {
    fn location(&self, (number, step): Head) -> PathBuf {
        self.0.state.join(format!("commits/{number:020}.{}", step.extension()))
    }

    fn in_table(&self, path: &str) -> Result<Object> {
        object(&location::join(&self.0.root, path))
    }

    fn list(&self, location: &std::path::Path) -> Result<Vec<Meta>> {
        wait(object(location)?.list()).doing("list", location)
    }

    fn entries(&self) -> Result<Vec<Head>> {
        let parse = |meta: &Meta| {
            let (number, extension) = meta.path.split_once('.')?;
            Some((number.parse().ok()?, Step::ALL.into_iter().find(|step| step.extension() == extension)?))
        };
        Ok(self.list(&self.0.state.join("commits"))?.iter().filter_map(parse).collect())
    }

    fn head(&self) -> Result<Head> {
        Ok(self.entries()?.into_iter().max().unwrap_or_default())
    }

    fn read(&self, entry: Head) -> Result<Option<Bytes>> {
        let location = self.location(entry);
        wait(object(&location)?.read()).doing("read", &location)
    }

    /// Returns whether the entry holds these bytes.
    fn create(&self, entry: Head, bytes: Bytes) -> Result<bool> {
        let location = self.location(entry);
        Ok(wait(object(&location)?.create(bytes.clone())).doing("write", &location)? == Some(bytes))
    }

    /// `None` if a later commit has cleared it.
    fn record(&self, number: u64) -> Result<Option<Record>> {
        let entry = (number, Step::Recorded);
        self.read(entry)?.map(|bytes| Record::parse(&bytes, &self.location(entry))).transpose()
    }

    fn delete(&self, objects: impl Iterator<Item = Result<Object>>) -> Result<()> {
        wait(Object::delete_all(objects.collect::<Result<_>>()?)).doing("delete files of", &self.0.root)
    }

    pub fn snapshot(&self, resources: &Resources) -> Result<Snapshot> {
        // A reader may have no access to what lies beside the table.
        let head = || match self.head() {
            Err(Error::Io { cause, .. }) if cause.kind() == std::io::ErrorKind::PermissionDenied => Ok(Head::default()),
            other => other,
        };
        let mut before = head()?;
        for _ in 0..LISTINGS {
            let mut snapshot = Snapshot { listing: self.0.list(resources)?, is_unfinished: false, note: None };
            if let (number, step @ (Step::Recorded | Step::Decided)) = before
                && let Some(record) = self.record(number)?
            {
                let is_committed = step == Step::Decided && self.read(before)? == Some(COMMITTED);
                let hidden: HashSet<&str> = match is_committed {
                    true => record.parts.iter().flat_map(|part| &part.remove).map(|file| file.path.as_str()).collect(),
                    false => added(&record).map(|file| file.path.as_str()).collect(),
                };
                let listing = &mut snapshot.listing;
                let had_files = !listing.files.is_empty();
                listing.files.retain(|file| !hidden.contains(file.recorded()));
                listing.exists &= is_committed || !had_files || !listing.files.is_empty();
                snapshot.is_unfinished = self.has_lapsed(&record.staging)?;
                snapshot.note = record.note.clone().filter(|_| is_committed);
            }
            let after = head()?;
            if std::mem::replace(&mut before, after) == after {
                return Ok(snapshot);
            }
        }
        Err(Error::Conflict(format!("{} changed each time that it was listed. Retry.", self.0.root.display())))
    }

    fn has_lapsed(&self, name: &str) -> Result<bool> {
        let owner = self.0.staging().join(name).join(OWNER);
        Ok(Lease::has_lapsed(name, wait(object(&owner)?.head()).doing("read", &owner)?.as_ref()))
    }

    /// Waits for the commit that is under way, or ends it if its writer is dead. Returns the number of the newest
    /// commit, and whether one had to be ended.
    pub fn settle(&self, apply_note: ApplyNote, resources: &Resources) -> Result<(u64, bool)> {
        let mut ended = false;
        loop {
            let (number, step) = self.head()?;
            if step == Step::Done {
                return Ok((number, ended));
            }
            match self.record(number)? {
                Some(record) if self.has_lapsed(&record.staging)? => {
                    self.create((number, Step::Decided), FAILED)?;
                    // Had a later commit cleared the real outcome, ours would be no answer.
                    if self.head()? == (number, Step::Decided) {
                        self.end(&record, self.read((number, Step::Decided))? == Some(COMMITTED), apply_note)?;
                        ended = true;
                    }
                }
                _ => std::thread::sleep(Duration::from_millis(fastrand::u64(20..200))),
            }
            resources.check_cancelled()?;
        }
    }

    /// Takes the table's turn for a record. Returns false if another writer was first.
    pub fn claim(&self, record: &Record) -> Result<bool> {
        let entry = (record.number, Step::Recorded);
        // Old records are deleted, so a slow writer can create a number that was used. A newer entry then shows it.
        Ok(self.create(entry, record.to_bytes()?.into())? && self.head()? == entry)
    }

    /// Carries out a record that has the turn. `committed` turns true once it may have reached the commit point.
    pub fn publish(&self, record: &Record, apply_note: ApplyNote, committed: &mut bool) -> Result<()> {
        let uploads = added(record).filter_map(|file| Some((file, file.upload.clone()?)));
        let uploads =
            uploads.map(|(file, upload)| Ok(self.in_table(&file.path)?.complete_upload(upload.id, upload.parts)));
        let completed = wait_for_all(uploads.collect::<Result<Vec<_>>>()?).doing("write to", &self.0.root);
        let outcome = (record.number, Step::Decided);
        let decided = self.create(outcome, if completed.is_ok() { COMMITTED } else { FAILED });
        let unknown = |cause| Error::Unknown { root: self.0.root.clone(), cause: Box::new(cause) };
        let is_ours = decided.map_err(|cause| if completed.is_ok() { unknown(cause) } else { cause })?;
        if completed.is_ok() && is_ours {
            let is_newest = self.head().map_err(unknown)?.0 == record.number;
            if !is_newest {
                self.check_ended_well(record).map_err(unknown)?;
            }
            *committed = true;
            return if is_newest { self.end(record, true, apply_note) } else { Ok(()) };
        }
        self.end(record, false, apply_note)?;
        completed?;
        Err(Error::Conflict(format!("another writer took over {}. Nothing was changed; retry.", self.0.root.display())))
    }

    /// For a record that another writer has ended, and whose real outcome may long since have been cleared. Had it
    /// failed, none of its files would be left. But later commits may also have replaced them all.
    fn check_ended_well(&self, record: &Record) -> Result<()> {
        let (own, listing): (HashSet<_>, _) =
            (added(record).map(|file| file.path.as_str()).collect(), self.0.list(&Resources::new(1, 0))?);
        match own.is_empty() || listing.files.iter().any(|file| own.contains(file.recorded())) {
            true => Ok(()),
            false => Err(Error::Conflict("another writer took over while this one was stalled".to_owned())),
        }
    }

    fn end(&self, record: &Record, is_committed: bool, apply_note: ApplyNote) -> Result<()> {
        if is_committed {
            let removed: Vec<_> = record.parts.iter().flat_map(|part| &part.remove).collect();
            if !removed.is_empty() {
                // Another tool may since have put a file of its own under an old name.
                let listing = self.0.list(&Resources::new(1, 0))?;
                let present: HashSet<_> = listing.files.iter().map(|file| (file.recorded(), file.modified)).collect();
                let intact = removed.into_iter().filter(|file| present.contains(&(file.path.as_str(), file.modified)));
                self.delete(intact.map(|file| self.in_table(&file.path)))?;
            }
            self.0.seal()?;
            // A writer that stalled must not put its definition over that of a later commit.
            if let Some(note) = &record.note
                && self.head()? == (record.number, Step::Decided)
            {
                apply_note(note)?;
            }
        } else {
            self.abort(added(record).filter_map(|file| Some((file.path.clone(), file.upload.clone()?.id))))?;
            self.delete(added(record).map(|file| self.in_table(&file.path)))?;
        }
        let done = self.location((record.number, Step::Done));
        wait(object(&done)?.write(Bytes::from_static(b"done"))).doing("write", &done)?;
        let older = self.entries()?.into_iter().filter(|entry| entry.0 < record.number);
        self.delete(older.map(|entry| object(&self.location(entry))))?;
        self.clear(&record.staging, &added(record).map(|file| file.staged.as_str()).collect()).map(drop)
    }

    fn abort(&self, uploads: impl Iterator<Item = (String, String)>) -> Result<()> {
        let requests = uploads.map(|(path, id)| Ok(self.in_table(&path)?.abort_upload(id)));
        wait_for_all(requests.collect::<Result<Vec<_>>>()?).doing("abort uploads to", &self.0.root).map(drop)
    }

    /// Aborts the uploads that a staging folder notes, but for those that are `ended`, and deletes it.
    /// Returns how many there were.
    pub fn clear(&self, name: &str, ended: &HashSet<&str>) -> Result<u64> {
        let staging = self.0.staging().join(name);
        let entries = self.list(&staging)?;
        let open = entries.iter().filter(|meta| meta.path != OWNER && !ended.contains(meta.path.as_str()));
        let reads = open.map(|meta| Ok(object(&staging.join(&meta.path))?.read())).collect::<Result<Vec<_>>>()?;
        let notes = wait_for_all(reads).doing("read", &staging)?;
        let parsed = notes.iter().flatten().filter_map(|bytes| serde_json::from_slice::<uploads::Note>(bytes).ok());
        self.abort(parsed.map(|note| (note.path, note.upload)))?;
        self.delete(entries.iter().map(|meta| object(&staging.join(&meta.path))))?;
        Ok(notes.len() as u64)
    }

    /// The names of the staging folders whose writers are gone.
    pub fn abandoned(&self) -> Result<Vec<String>> {
        let (entries, mut owners) = (self.list(&self.0.staging())?, BTreeMap::new());
        for (meta, (name, file)) in entries.iter().filter_map(|meta| Some((meta, meta.path.split_once('/')?))) {
            let owner = owners.entry(name).or_insert(None);
            *owner = owner.or((file == OWNER).then_some(meta));
        }
        Ok(owners
            .into_iter()
            .filter(|(name, owner)| Lease::has_lapsed(name, *owner))
            .map(|(name, _)| name.into())
            .collect())
    }

    pub fn vacuum(&self, apply_note: ApplyNote, resources: &Resources) -> Result<Cleanup> {
        // A dead writer makes no new record, so any of its own is ended before its uploads go.
        let abandoned = self.abandoned()?;
        let mut cleanup = Cleanup { finished_commit: self.settle(apply_note, resources)?.1, ..Cleanup::default() };
        for name in abandoned {
            cleanup.deleted_files += self.clear(&name, &HashSet::new())?;
            Lease::forget(&name);
        }
        Ok(cleanup)
    }

    pub fn seal(&self) -> Result<()> {
        wait(self.in_table(SUCCESS)?.write(Bytes::new())).doing("write to", &self.0.root)
    }
}
