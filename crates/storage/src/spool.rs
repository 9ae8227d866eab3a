//! Rows grouped into numbered cells, in memory up to a budget and in unnamed spill files beyond it.
//!
//! Each thread fills its own [`Filler`], so scattering takes no lock. Within a cell, rows keep their input order.

mod gatherer;
mod piece;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
pub use gatherer::Gatherer;
use hashbrown::HashMap;
use piece::Header;
pub use piece::Unpacker;

use crate::column::Column;
use crate::error::Doing;
use crate::{Result, order};

/// What a piece costs in memory beyond its bytes.
const PIECE_OVERHEAD: usize = 2 * size_of::<Extent>();

struct SpillFile {
    file: File,
    folder: PathBuf,
}

#[derive(Clone)]
enum Place {
    Memory(Bytes),
    Disk { file: Arc<SpillFile>, offset: u64 },
}

/// One or more pieces of a cell that lie together.
#[derive(Clone)]
pub struct Extent {
    place: Place,
    length: usize,
    /// As [`Header::weight`].
    bytes: usize,
    rows: usize,
}

impl Extent {
    fn of(header: Header, place: Place) -> Self {
        Self { place, length: header.length as usize, bytes: header.weight(), rows: header.rows as usize }
    }

    pub fn load(&self) -> Result<Bytes> {
        self.read(0, self.length)
    }

    fn read(&self, start: usize, length: usize) -> Result<Bytes> {
        match &self.place {
            Place::Memory(bytes) => Ok(bytes.slice(start..start + length)),
            Place::Disk { file, offset } => {
                let read = crate::read_at(&file.file, offset + start as u64, length);
                read.doing("read a spill file in", &file.folder)
            }
        }
    }
}

/// The rows that share a cell number.
#[derive(Clone, Default)]
pub struct Cell {
    pub extents: Vec<Extent>,
}

impl Cell {
    pub fn joined(cells: impl IntoIterator<Item = Self>) -> Self {
        Self { extents: cells.into_iter().flat_map(|cell| cell.extents).collect() }
    }

    pub fn rows(&self) -> usize {
        self.extents.iter().map(|extent| extent.rows).sum()
    }

    pub fn bytes(&self) -> usize {
        self.extents.iter().map(|extent| extent.bytes).sum()
    }

    pub fn load(&self) -> Result<Vec<Bytes>> {
        self.extents.iter().map(Extent::load).collect()
    }

    /// Cuts the cell into runs of pieces in input order, each as long as `fits(bytes, rows)` allows.
    pub fn split(self, fits: impl Fn(usize, usize) -> bool) -> Result<Vec<Cell>> {
        if fits(self.bytes(), self.rows()) {
            return Ok(vec![self]);
        }
        let mut pieces = Vec::new();
        for extent in &self.extents {
            let mut start = 0;
            while start < extent.length {
                let header = Header::read(&extent.read(start, Header::SIZE)?);
                let place = match &extent.place {
                    Place::Disk { file, offset } => Place::Disk { file: file.clone(), offset: offset + start as u64 },
                    whole => whole.clone(),
                };
                pieces.push((header.sequence, Extent::of(header, place)));
                start += header.length as usize;
            }
        }
        pieces.sort_by_key(|(sequence, _)| *sequence);
        let (mut runs, mut bytes, mut rows) = (Vec::<Cell>::new(), 0, 0);
        for (_, piece) in pieces {
            (bytes, rows) = (bytes + piece.bytes, rows + piece.rows);
            match runs.last_mut() {
                Some(run) if fits(bytes, rows) => run.extents.push(piece),
                _ => {
                    (bytes, rows) = (piece.bytes, piece.rows);
                    runs.push(Cell { extents: vec![piece] });
                }
            }
        }
        Ok(runs)
    }
}

/// The memory that one filler may hold, and where it spills.
#[derive(Clone)]
pub struct Budget {
    pub bytes: usize,
    pub temp_dir: PathBuf,
}

/// One thread's share of a spool.
#[derive(Default)]
pub struct Filler {
    held: HashMap<u64, Vec<Extent>>,
    held_bytes: usize,
    spilled: Vec<(u64, Extent)>,
    file: Option<Arc<SpillFile>>,
    file_size: u64,
}

impl Filler {
    /// Adds rows, each to the cell that `cells` gives it. `sequence` is their place in the input.
    pub fn scatter(
        &mut self,
        columns: impl ExactSizeIterator<Item = Result<Column>>,
        cells: &[u64],
        sequence: u64,
        budget: &Budget,
    ) -> Result<()> {
        let mut rows: Vec<u32> = (0..cells.len() as u32).collect();
        order::sort_by_number(&mut rows, |row| cells[row]);
        let runs = rows.chunk_by(|&a, &b| cells[a as usize] == cells[b as usize]);
        let starts = runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())));
        let limits = starts.chain([rows.len()]).collect();
        for (piece, &start) in piece::pack(columns, &rows, &limits, sequence)?.into_iter().zip(&*limits) {
            self.held_bytes += piece.len() + PIECE_OVERHEAD;
            self.held
                .entry(cells[rows[start] as usize])
                .or_default()
                .push(Extent::of(Header::read(&piece), Place::Memory(piece)));
        }
        if self.held_bytes > budget.bytes { self.spill(budget) } else { Ok(()) }
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// The bytes and rows of the cell with the most bytes, held or spilled.
    pub fn largest_cell(&self) -> (usize, usize) {
        let mut sizes = HashMap::<u64, (usize, usize)>::new();
        let held = self.held.iter().flat_map(|(cell, pieces)| pieces.iter().map(move |piece| (cell, piece)));
        for (&cell, extent) in held.chain(self.spilled.iter().map(|(cell, extent)| (cell, extent))) {
            let size = sizes.entry(cell).or_default();
            *size = (size.0 + extent.bytes, size.1 + extent.rows);
        }
        sizes.into_values().max().unwrap_or_default()
    }

    /// The number of cells that have rows in memory.
    pub fn held_cells(&self) -> usize {
        self.held.len()
    }

    /// Moves every piece to disk, as one extent for each cell.
    pub fn spill(&mut self, budget: &Budget) -> Result<()> {
        let mut write = || -> std::io::Result<()> {
            let file = match self.file.take() {
                Some(file) => file,
                None => Arc::new(SpillFile {
                    file: tempfile::tempfile_in(&budget.temp_dir)?,
                    folder: budget.temp_dir.clone(),
                }),
            };
            let mut cells: Vec<_> = self.held.drain().collect();
            cells.sort_unstable_by_key(|(cell, _)| *cell);
            let mut out = BufWriter::with_capacity(1 << 18, &file.file);
            for (cell, pieces) in cells {
                let place = Place::Disk { file: file.clone(), offset: self.file_size };
                let mut all = Extent { place, length: 0, bytes: 0, rows: 0 };
                for Extent { place, length, bytes, rows } in pieces {
                    if let Place::Memory(piece) = place {
                        out.write_all(&piece)?;
                    }
                    (all.length, all.bytes, all.rows) = (all.length + length, all.bytes + bytes, all.rows + rows);
                }
                self.file_size += all.length as u64;
                self.spilled.push((cell, all));
            }
            out.flush()?;
            drop(out);
            (self.file, self.held_bytes) = (Some(file), 0);
            Ok(())
        };
        write().doing("spill (see --temp-dir) to", &budget.temp_dir)
    }

    /// Joins the fillers of all threads into cells.
    pub fn finish(fillers: impl IntoIterator<Item = Self>) -> BTreeMap<u64, Cell> {
        let mut cells = BTreeMap::<u64, Cell>::new();
        for filler in fillers {
            for (cell, extent) in filler.spilled {
                cells.entry(cell).or_default().extents.push(extent);
            }
            for (cell, pieces) in filler.held {
                cells.entry(cell).or_default().extents.extend(pieces);
            }
        }
        cells
    }
}
