//! Carries out a commit record. Any step may be cut off, and the whole can then be run again.
//!
//! A part with a scope builds the folder's next version from hard links and swaps it in, so that tools that only
//! list the folder see the old files or the new. Where that cannot be done, new files appear before old ones go.

use std::collections::BTreeSet;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use bucketry_layout::names;
use hashbrown::HashSet;

use super::journal::{Part, Record, Removed};
use super::{ApplyNote, Disk, Folder, Listing, disk, file};
use crate::{Doing, Resources, Result};

#[derive(PartialEq, Eq)]
enum Progress {
    ToDo,
    /// The folders were swapped, and the old one is in staging.
    Swapped,
    /// Every new file is in the table.
    Added,
    /// Another tool has since replaced files that this part was to replace. Its result stands.
    Superseded,
}

struct Publisher<'a> {
    disk: &'a Disk,
    root: &'a Path,
    staging: PathBuf,
    part: &'a Part,
    /// The next version of the scope, and after the swap its old version.
    spare: PathBuf,
}

fn publishers<'a>(folder: &'a Folder, record: &'a Record) -> impl Iterator<Item = Publisher<'a>> {
    let staging = folder.staging().join(&record.staging);
    record.parts.iter().enumerate().map(move |(at, part)| Publisher {
        disk: &folder.disk,
        root: &folder.root,
        spare: staging.join(format!("swap-{at}")),
        staging: staging.clone(),
        part,
    })
}

/// Makes `listing` what it will be once the record is carried out.
pub fn preview(folder: &Folder, record: &Record, listing: &mut Listing) -> Result<()> {
    let (mut gone, mut new) = (HashSet::new(), Vec::new());
    for publisher in publishers(folder, record) {
        let (progress, part) = (publisher.progress(), publisher.part);
        if matches!(progress, Progress::ToDo | Progress::Added) {
            gone.extend(part.remove.iter().filter(|file| publisher.is_intact(file)).map(|file| file.path.as_str()));
        }
        if matches!(progress, Progress::ToDo | Progress::Superseded) {
            gone.extend(part.add.iter().map(|file| file.path.as_str()));
        }
        if progress == Progress::ToDo {
            for (added, path) in part.add.iter().filter_map(|added| Some((added, folder.path_in_table(&added.path)?))) {
                new.push(folder.staged_file(&publisher.staging, added, &path)?);
            }
        }
    }
    listing.exists = true;
    listing.files.retain(|file| !gone.contains(file.recorded()));
    listing.files.extend(new);
    listing.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(())
}

pub fn finish(folder: &Folder, record: &Record, apply_note: ApplyNote) -> Result<()> {
    let disk = &folder.disk;
    disk.create_folders(&folder.root)?;
    publishers(folder, record).try_for_each(|publisher| publisher.run())?;
    folder.seal()?;
    let paths = record
        .parts
        .iter()
        .flat_map(|part| part.add.iter().map(|file| &file.path).chain(part.remove.iter().map(|file| &file.path)));
    let changed: BTreeSet<&Path> =
        paths.flat_map(|path| folders_above(Path::new(path), &folder.root)).chain([Path::new("")]).collect();
    let changed = changed.into_iter().map(|path| folder.root.join(path));
    sync_folders(disk, changed.chain(folder.root.parent().map(Path::to_owned)).collect())?;
    record.note.iter().try_for_each(apply_note)?;
    folder.journal().mark_done(record)?;
    let staging = folder.staging().join(&record.staging);
    // A deletion that fails is tried again with the folder.
    at_once(&walk(&staging).unwrap_or_default(), |(path, _)| std::fs::remove_file(staging.join(path)).or(Ok(())))?;
    disk.remove_tree(&staging)
}

/// Runs steps that each wait for the disk, many at a time.
fn at_once<T: Sync>(items: &[T], step: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let threads = Resources::new((items.len() / 16).clamp(1, 16), 0);
    threads.map(items.chunks(16), |items| items.iter().try_for_each(&step)).map(drop)
}

fn sync_folders(disk: &Disk, folders: Vec<PathBuf>) -> Result<()> {
    at_once(&folders, |folder| crate::error::if_present(disk.sync(folder)).map(drop))
}

/// The folders whose entries lead to a recorded path, short of those that lead to the table too.
fn folders_above<'p>(path: &'p Path, root: &Path) -> impl Iterator<Item = &'p Path> {
    path.ancestors().skip(1).filter(move |folder| folder.is_relative() || !root.starts_with(folder))
}

/// The checksum that Hadoop keeps beside a file.
pub(super) fn checksum_of(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.crc", path.file_name().unwrap_or_default().to_string_lossy()))
}

/// Every file and link under a folder, and every folder that Spark skips, relative to it. Each with whether it is a
/// file. A folder's entries come in the order of their inodes, in which they are quickest to delete.
fn walk(root: &Path) -> Result<Vec<(PathBuf, bool)>> {
    let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        let mut entries = disk::listed(&root.join(&folder))?;
        entries.sort_by_key(DirEntryExt::ino);
        for entry in entries {
            let name = entry.file_name();
            match entry.file_type() {
                Ok(kind) if kind.is_dir() && !names::is_skipped(&name.to_string_lossy()) => {
                    folders.push(folder.join(name));
                }
                kind => found.push((folder.join(name), kind.is_ok_and(|kind| kind.is_file()))),
            }
        }
    }
    Ok(found)
}

impl Publisher<'_> {
    fn scope(&self) -> &Path {
        Path::new(self.part.scope.as_deref().unwrap_or_default())
    }

    fn within_scope<'p>(&self, path: &'p str) -> &'p Path {
        Path::new(path).strip_prefix(self.scope()).unwrap_or(Path::new(path))
    }

    fn is_intact(&self, file: &Removed) -> bool {
        self.root
            .join(&file.path)
            .metadata()
            .is_ok_and(|now| now.len() == file.size && file::modified(&now) == file.modified)
    }

    fn progress(&self) -> Progress {
        let Some(first) = self.part.add.first() else { return Progress::Added };
        if self.spare.exists() && !self.spare.join(self.within_scope(&first.path)).exists() {
            Progress::Swapped
        } else if self.part.add.iter().all(|file| self.root.join(&file.path).exists()) {
            Progress::Added
        } else if self.part.remove.iter().all(|file| self.is_intact(file)) {
            Progress::ToDo
        } else {
            Progress::Superseded
        }
    }

    fn run(&self) -> Result<()> {
        match self.progress() {
            Progress::Swapped => self.rescue(),
            Progress::ToDo if self.swap()? => self.rescue(),
            Progress::ToDo => {
                self.link_all(
                    self.root,
                    self.part.add.iter().map(|file| (self.staging.join(&file.staged), Path::new(&file.path))),
                )?;
                self.remove_old()
            }
            Progress::Added => self.remove_old(),
            Progress::Superseded => {
                self.part.add.iter().try_for_each(|file| self.disk.remove_file(&self.root.join(&file.path)))
            }
        }
    }

    /// Links each file to its path under `base`, and makes the new names durable.
    fn link_all<'p>(&self, base: &Path, files: impl Iterator<Item = (PathBuf, &'p Path)>) -> Result<()> {
        let mut folders = BTreeSet::new();
        for (from, path) in files {
            if let Some(folder) = path.parent().filter(|folder| !folders.contains(folder)) {
                self.disk.create_folders(&base.join(folder))?;
                folders.extend(folders_above(path, self.root));
            }
            self.disk.link(&from, &base.join(path))?;
        }
        sync_folders(self.disk, folders.into_iter().map(|folder| base.join(folder)).collect())
    }

    fn remove_old(&self) -> Result<()> {
        for file in self.part.remove.iter().filter(|file| self.is_intact(file)) {
            let path = self.root.join(&file.path);
            self.disk.remove_file(&checksum_of(&path))?;
            self.disk.remove_file(&path)?;
            // Only an empty folder can be removed, so this stops at the first that holds anything.
            let _ = path
                .ancestors()
                .skip(1)
                .take_while(|folder| folder.starts_with(self.root) && *folder != self.root)
                .try_for_each(std::fs::remove_dir);
        }
        Ok(())
    }

    /// The paths in the scope that the commit removes.
    fn doomed(&self) -> HashSet<PathBuf> {
        let paths = self.part.remove.iter().map(|file| self.within_scope(&file.path));
        paths.flat_map(|path| [checksum_of(path), path.to_owned()]).collect()
    }

    /// Builds the scope's next version and swaps it in. Returns false where that is not possible or not safe.
    fn swap(&self) -> Result<bool> {
        if self.part.scope.is_none() {
            return Ok(false);
        }
        let live: PathBuf = self.root.join(self.scope()).components().collect();
        self.disk.create_folders(&live)?;
        let (own, staging) =
            (live.symlink_metadata().doing("read", &live)?, self.staging.metadata().doing("read", &self.staging)?);
        let ((present, are_files), doomed): ((Vec<_>, Vec<_>), _) = (walk(&live)?.into_iter().unzip(), self.doomed());
        // A folder such as Spark's _temporary must stay where it is, and so must whatever a link leads to.
        let is_plain = !are_files.contains(&false);
        let is_ours = own.uid() == staging.uid() && own.gid() == staging.gid() && own.dev() == staging.dev();
        let is_in_use = std::env::current_dir().is_ok_and(|folder| folder.starts_with(&live));
        if !own.is_dir() || !is_ours || is_in_use || !is_plain {
            return Ok(false);
        }
        let draft = self.staging.join("draft");
        self.disk.remove_tree(&draft)?;
        if self.spare.exists() {
            self.disk.rename(&self.spare, &draft)?;
            self.disk.remove_tree(&draft)?;
        }
        // A rescue must not bring back a file that was carried over and has since been deleted on purpose.
        let seen: Vec<_> = present.iter().map(|path| path.as_os_str().as_encoded_bytes()).collect();
        self.disk.write_synced(&self.spare.with_extension("seen"), &seen.join(&0))?;
        let kept = present.iter().filter(|path| !doomed.contains(*path)).map(|path| (live.join(path), path.as_path()));
        let new = self.part.add.iter().map(|file| (self.staging.join(&file.staged), self.within_scope(&file.path)));
        self.link_all(&draft, kept.chain(new))?;
        std::fs::set_permissions(&draft, own.permissions()).doing("set the permissions of", &draft)?;
        self.disk.rename(&draft, &self.spare)?;
        self.disk.exchange(&self.spare, &live)
    }

    /// Moves back whatever another tool put in the old folder just before the swap.
    fn rescue(&self) -> Result<()> {
        let list = self.spare.with_extension("seen");
        let seen = std::fs::read(&list).doing("read", &list)?;
        let seen: HashSet<&[u8]> = seen.split(|&byte| byte == 0).collect();
        for (path, _) in
            walk(&self.spare)?.into_iter().filter(|(path, _)| !seen.contains(path.as_os_str().as_encoded_bytes()))
        {
            let (old, new) = (self.spare.join(&path), self.root.join(self.scope()).join(&path));
            if !new.exists() {
                new.parent().into_iter().try_for_each(|folder| self.disk.create_folders(folder))?;
                self.disk.rename(&old, &new)?;
            }
        }
        Ok(())
    }
}
