//! Remembers the facts of a folder's files: beside the table if it has a state folder, and else in the user's cache.
//!
//! An entry counts only while the file has the same size and time. The cache can be deleted at any moment.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bucketry_layout::names;
use bucketry_store::{CONCURRENCY, wait};
use hashbrown::HashMap;

use super::{Facts, Shape, Stored, intern};
use crate::folder::{DataFile, Folder, flat_name, object, read_if_present};
use crate::{Resources, Result};

pub const FILE: &str = "facts.json";
/// Fewer local footers than this are read again faster than a cache is written.
const WORTH_CACHING: usize = 64;

type Known = HashMap<String, (u64, i64, Facts)>;

#[derive(Default)]
pub struct Cache {
    folder: Option<Folder>,
    /// Local files, of which the newest counts.
    places: Vec<PathBuf>,
    /// Whether to leave what is learnt in the object store, as only a table's writers do.
    shares: bool,
}

fn load(location: &Path) -> Option<Known> {
    serde_json::from_slice::<Stored>(&read_if_present(location).ok()??).ok()?.unpack()
}

impl Cache {
    pub fn of(folder: &Folder) -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let home = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        let local = home.map(|home| home.join("bucketry").join(flat_name(folder.root()) + ".json"));
        let beside = folder.has_state().then(|| folder.state().join(FILE));
        Self { folder: Some(folder.clone()), places: beside.into_iter().chain(local).collect(), shares: false }
    }

    /// Leaves the facts of a table in an object store beside it, so that no reader needs a request for each footer.
    pub fn share(folder: &Folder, resources: &Resources) -> Result<()> {
        if folder.is_remote() {
            Self { shares: true, ..Self::of(folder) }.facts(&mut folder.list(resources)?.files, resources)?;
        }
        Ok(())
    }

    fn shared_place(&self) -> Option<PathBuf> {
        Some(self.folder.as_ref().filter(|folder| folder.is_remote())?.state().join(FILE))
    }

    fn load_local(&self) -> Known {
        let newest = self.places.iter().filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).max();
        newest.and_then(|(_, path)| load(path)).unwrap_or_default()
    }

    /// Remembers facts in the first place that takes them. Failing to is no error.
    pub fn save<'a>(&self, known: impl Iterator<Item = (&'a DataFile, &'a Facts)>) {
        let mut unlisted = if self.shared_place().is_some() { self.load_local() } else { Known::new() };
        unlisted.retain(|path, _| self.folder.as_ref().is_some_and(|folder| !folder.covers(names::split(path).0)));
        let mut all: Vec<_> =
            known.map(|(file, facts)| (file.path.as_str(), file.size, file.modified, facts)).collect();
        all.extend(unlisted.iter().map(|(path, (size, modified, facts))| (path.as_str(), *size, *modified, facts)));
        let Ok(bytes) = serde_json::to_vec(&Stored::new(all.into_iter())) else { return };
        let write = |path: &PathBuf| -> std::io::Result<()> {
            let folder = path.parent().ok_or(std::io::ErrorKind::NotFound)?;
            std::fs::create_dir_all(folder)?;
            let mut draft = tempfile::Builder::new()
                .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666))
                .tempfile_in(folder)?;
            draft.write_all(&bytes)?;
            Ok(draft.persist(path).map(drop)?)
        };
        let _ = self.places.iter().any(|path| write(path).is_ok());
        if let Some(Ok(shared)) = self.shared_place().filter(|_| self.shares).map(|place| object(&place)) {
            let _ = wait(shared.write(bytes.into()));
        }
    }

    /// The facts of each file, or why its footer cannot be read. Remote files keep the bytes that were fetched for
    /// it, as far as a tenth of the memory goes: for a small file those are all that it has.
    pub fn facts(&self, files: &mut [DataFile], resources: &Resources) -> Result<Vec<Result<Facts>>> {
        if files.is_empty() && !self.shares {
            return Ok(Vec::new());
        }
        let mut all: Vec<Option<Result<Facts>>> = files.iter().map(|_| None).collect();
        let mut look_up = |cached: Known| {
            for (file, slot) in files.iter().zip(&mut all).filter(|(_, slot)| slot.is_none()) {
                let known = cached.get(&file.path).filter(|known| (known.0, known.1) == (file.size, file.modified));
                *slot = known.map(|known| Ok(known.2.clone()));
            }
            all.iter().filter(|slot| slot.is_none()).count()
        };
        let missed = look_up(self.load_local());
        let shared = self.shared_place().filter(|_| missed > 1).and_then(|place| load(&place));
        let count = shared.map_or(missed, look_up);

        let is_remote = files.iter().any(DataFile::is_remote);
        let mut room = resources.memory as u64 / 10;
        let mut keeps = |file: &DataFile| room.checked_sub(file.remote_tail()).map(|left| room = left).is_some();
        let unknown = files.iter_mut().zip(&mut all).filter(|(_, facts)| facts.is_none());
        let mut unknown: Vec<_> = unknown.map(|(file, slot)| (is_remote && keeps(file), file, slot)).collect();
        if count > WORTH_CACHING {
            resources.observer.stage("reading footers", Some(count as u64));
        }
        // A thread that reads from a store mostly waits.
        let (threads, step) = if is_remote { (CONCURRENCY, 1) } else { (resources.threads, 16) };
        let readers = Resources { threads, ..resources.clone() };
        readers.fold(unknown.chunks_mut(step).map(Ok), |shapes: &mut Vec<Arc<Shape>>, _, chunk| {
            for (keeps, file, slot) in &mut *chunk {
                if *keeps {
                    file.fetch_tail();
                }
                **slot = Some(Facts::read(file).map(|facts| {
                    let at = intern(shapes, &facts.shape);
                    Facts { shape: shapes[at].clone(), ..facts }
                }));
            }
            resources.observer.advance(chunk.len() as u64);
            Ok(())
        })?;
        let all: Vec<_> = all.into_iter().flatten().collect();
        // A footer takes as long as its columns are many.
        let width = all.iter().flatten().next().map_or(1, |facts| facts.shape.fields.len().div_ceil(32));
        if self.shares || missed * width > if is_remote { 0 } else { WORTH_CACHING.max(files.len() / 100) } {
            self.save(files.iter().zip(&all).filter_map(|(file, facts)| Some((file, facts.as_ref().ok()?))));
        }
        Ok(all)
    }
}
