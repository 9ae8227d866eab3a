//! A disk that fails at each step in turn leaves the old table or the new one, whole.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use bucketry_layout::Layout;
use bucketry_storage::folder::{Change, DataFile, Disk, Fault, Folder};
use bucketry_storage::{Error, Resources, Result};

use crate::{bucketed, commit, names, read, write_new};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mode {
    Append,
    Overwrite,
    /// The new rows lie in partitions 1 and 2, and the old in 0 and 1.
    OverwritePartitions,
}

const OLD: std::ops::Range<i64> = 0..8;
const NEW: std::ops::Range<i64> = 100..108;

fn rows(ids: std::ops::Range<i64>) -> RecordBatch {
    let partitions = Int64Array::from_iter_values(ids.clone().map(|id| id % 2 + id / 100));
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef),
        ("p", Arc::new(partitions)),
    ])
    .unwrap()
}

fn layout() -> Layout {
    Layout { partition_by: names(&["p"]), ..bucketed("id", 2, &[]) }
}

fn resources() -> Resources {
    Resources::new(1, 1 << 28)
}

fn folder(root: &Path, fault: Option<Fault>) -> Folder {
    Folder::new(root, None, fault.map_or_else(Disk::default, Disk::with_fault)).unwrap()
}

fn ids(files: &[DataFile]) -> Vec<i64> {
    let mut ids: Vec<_> = files
        .iter()
        .flat_map(|file| {
            read(std::fs::File::open(file.staged.as_deref().unwrap_or(&file.location())).unwrap())
                .column(0)
                .as_primitive::<Int64Type>()
                .values()
                .to_vec()
        })
        .collect();
    ids.sort_unstable();
    ids
}

fn as_we_read(root: &Path) -> Vec<i64> {
    ids(&folder(root, None).snapshot(&resources()).unwrap().listing.files)
}

fn as_others_read(root: &Path) -> Vec<i64> {
    ids(&folder(root, None).list(&resources()).unwrap().files)
}

impl Mode {
    fn run(self, folder: &Folder) -> Result<()> {
        let change = |mut remove: Vec<DataFile>| {
            remove.retain(|file| {
                self == Self::Overwrite || (self == Self::OverwritePartitions && file.folder() == "p=1")
            });
            let scopes = match self {
                Self::Append => Vec::new(),
                Self::Overwrite => names(&[""]),
                Self::OverwritePartitions => names(&["p=1", "p=2"]),
            };
            Change { remove, scopes, note: None }
        };
        commit(folder, &rows(NEW), &layout(), &resources(), change).map(drop)
    }

    fn result(self) -> Vec<i64> {
        OLD.filter(|id| self == Self::Append || (self == Self::OverwritePartitions && id % 2 == 0)).chain(NEW).collect()
    }
}

/// Fails step `at` alone, like a full disk, or with `dies` every step from there on, like a kill.
fn failing(at: usize, dies: bool, can_exchange: bool, steps: Arc<AtomicUsize>) -> Fault {
    Arc::new(move |name| match steps.fetch_add(1, Ordering::SeqCst) {
        step if step == at || (dies && step > at) => Err(std::io::ErrorKind::StorageFull.into()),
        _ if name == "exchange" && !can_exchange => Err(std::io::ErrorKind::Unsupported.into()),
        _ => Ok(()),
    })
}

fn old_table() -> (tempfile::TempDir, std::path::PathBuf) {
    let place = tempfile::tempdir().unwrap();
    let root = place.path().join("t");
    write_new(&root, &rows(OLD), &layout(), &resources());
    (place, root)
}

#[test]
fn a_failure_at_any_step_leaves_the_old_table_or_the_new() {
    for mode in [Mode::Append, Mode::Overwrite, Mode::OverwritePartitions] {
        for (dies, can_exchange) in [(false, true), (true, true), (true, false)] {
            for at in 0.. {
                let ((place, root), steps) = (old_table(), Arc::new(AtomicUsize::new(0)));
                let outcome = mode.run(&folder(&root, Some(failing(at, dies, can_exchange, steps.clone()))));
                let is_committed = matches!(outcome, Ok(()) | Err(Error::Unfinished { .. }));
                let (expected, case) = (
                    if is_committed { mode.result() } else { OLD.collect() },
                    format!("{mode:?}, step {at}, {outcome:?}"),
                );
                assert_eq!(as_we_read(&root), expected, "{case}");
                if mode == Mode::Overwrite && can_exchange {
                    assert!([OLD.collect(), mode.result()].contains(&as_others_read(&root)), "{case}");
                }

                // The recovery is cut off too, a step later each time, until it gets through.
                let recovery = |at| {
                    folder(&root, Some(failing(at, true, can_exchange, Arc::default())))
                        .vacuum(&|_| Ok(()), &resources())
                };
                for _ in (0..).step_by(7).take_while(|&at| recovery(at).is_err()) {
                    assert_eq!(as_we_read(&root), expected, "{case}");
                }
                assert_eq!(as_others_read(&root), expected, "{case}");
                assert_eq!(place.path().join("_bucketry/t/staging").read_dir().unwrap().count(), 0, "{case}");
                if steps.load(Ordering::SeqCst) <= at {
                    assert!(at > 20 && outcome.is_ok(), "{case}");
                    break;
                }
            }
        }
    }
}

/// A disk that runs `act` just before the first step of this name.
fn before(step: &'static str, act: impl Fn() -> std::io::Result<()> + Send + Sync + 'static) -> Option<Fault> {
    let seen = AtomicUsize::new(0);
    Some(Arc::new(move |name| if name == step && seen.fetch_add(1, Ordering::SeqCst) == 0 { act() } else { Ok(()) }))
}

fn foreign_file(place: &Path) -> std::path::PathBuf {
    let other = place.join("other");
    other.join(&write_new(&other, &rows(501..502), &layout(), &resources())[0].path)
}

#[test]
fn a_file_that_arrives_during_a_swap_is_kept() {
    let (place, root) = old_table();
    let (from, to) = (foreign_file(place.path()), root.join("p=1/late.parquet"));
    Mode::Overwrite.run(&folder(&root, before("exchange", move || std::fs::rename(&from, &to)))).unwrap();
    assert_eq!(as_others_read(&root), NEW.chain([501]).collect::<Vec<_>>());
}

#[test]
fn another_tools_overwrite_after_a_crash_stands() {
    let (place, root) = old_table();
    let crash = before("exchange", || Err(std::io::ErrorKind::StorageFull.into()));
    std::assert_matches!(Mode::Overwrite.run(&folder(&root, crash)), Err(Error::Unfinished { .. }));
    std::fs::remove_dir_all(&root).unwrap();
    std::fs::create_dir_all(root.join("p=1")).unwrap();
    std::fs::rename(foreign_file(place.path()), root.join("p=1/theirs.parquet")).unwrap();
    assert_eq!(as_we_read(&root), [501]);
    folder(&root, None).vacuum(&|_| Ok(()), &resources()).unwrap();
    assert_eq!(as_others_read(&root), [501]);
}

#[test]
fn a_live_writers_staged_files_survive_a_vacuum() {
    let (_place, root) = old_table();
    let same = root.clone();
    let vacuum = before("write", move || {
        folder(&same, None).vacuum(&|_| Ok(()), &resources()).map(drop).map_err(std::io::Error::other)
    });
    Mode::Append.run(&folder(&root, vacuum)).unwrap();
    assert_eq!(as_others_read(&root), Mode::Append.result());
}
