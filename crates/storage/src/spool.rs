//! Rows grouped into numbered cells, in memory up to a budget and in unnamed spill files beyond it.
//!
//! Each thread fills its own [`Filler`], so scattering takes no lock. Within a cell, rows keep their input order.

mod piece;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashMap;
use piece::Header;
pub use piece::Unpacker;

use crate::column::{Codec, Column};
use crate::error::Doing;
use crate::{Result, order};
use arrow::array::ArrayRef;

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
    held: HashMap<u64, Vec<Bytes>>,
    held_bytes: usize,
    spilled: Vec<(u64, Extent)>,
    file: Option<Arc<SpillFile>>,
    file_size: u64,
}

impl Filler {
    /// Adds rows, each to the cell that `cells` gives it. `sequence` is their place in the input.
    pub fn scatter(&mut self, columns: &[Column], cells: &[u64], sequence: u64, budget: &Budget) -> Result<()> {
        let mut rows: Vec<u32> = (0..cells.len() as u32).collect();
        order::sort_by_number(&mut rows, |row| cells[row]);
        let (mut limits, mut end) = (vec![0], 0);
        while let Some(&first) = rows.get(end) {
            end += rows[end..].partition_point(|&row| cells[row as usize] == cells[first as usize]);
            limits.push(end);
        }
        for (piece, &start) in piece::pack(columns, &rows, &limits, sequence).into_iter().zip(&limits) {
            self.held_bytes += piece.len() + PIECE_OVERHEAD;
            self.held.entry(cells[rows[start] as usize]).or_default().push(piece);
        }
        if self.held_bytes > budget.bytes { self.spill(budget) } else { Ok(()) }
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// The bytes and rows of the cell with the most bytes, held or spilled.
    pub fn largest_cell(&self) -> (usize, usize) {
        let mut sizes = HashMap::<u64, (usize, usize)>::new();
        let held = self.held.iter().flat_map(|(cell, pieces)| {
            pieces.iter().map(|piece| Header::read(piece)).map(|header| (*cell, header.weight(), header.rows as usize))
        });
        for (cell, bytes, rows) in
            held.chain(self.spilled.iter().map(|(cell, extent)| (*cell, extent.bytes, extent.rows)))
        {
            let size = sizes.entry(cell).or_default();
            *size = (size.0 + bytes, size.1 + rows);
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
                pieces.iter().try_for_each(|piece| out.write_all(piece))?;
                let place = Place::Disk { file: file.clone(), offset: self.file_size };
                let mut all = Extent { place, length: 0, bytes: 0, rows: 0 };
                for header in pieces.iter().map(|piece| Header::read(piece)) {
                    all.length += header.length as usize;
                    (all.bytes, all.rows) = (all.bytes + header.weight(), all.rows + header.rows as usize);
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
                let extent = |piece: Bytes| Extent::of(Header::read(&piece), Place::Memory(piece));
                cells.entry(cell).or_default().extents.extend(pieces.into_iter().map(extent));
            }
        }
        cells
    }
}

/// Joins the small batches of one morsel before they are scattered, so that pieces are not tiny.
pub struct Gatherer<'a> {
    codecs: &'a [Codec],
    parts: Vec<Vec<Column>>,
    cells: Vec<u64>,
    bytes: usize,
    sequence: u64,
    refine: Refine<'a>,
}

/// Changes the cells of some rows by their values.
type Refine<'a> = &'a dyn Fn(&[Column], &mut [u64]);

impl<'a> Gatherer<'a> {
    const ROWS: usize = 1 << 15;
    const BYTES: usize = 6 << 20;

    /// `morsel` is the morsel's place in the input.
    pub fn new(codecs: &'a [Codec], morsel: usize) -> Self {
        Self {
            codecs,
            parts: vec![Vec::new(); codecs.len()],
            cells: Vec::new(),
            bytes: 0,
            sequence: (morsel as u64) << 28,
            refine: &|_, _| (),
        }
    }

    pub fn refining(self, refine: Refine<'a>) -> Self {
        Self { refine, ..self }
    }

    /// Adds rows and their cells. Arrays beyond the last codec are left out.
    pub fn push(&mut self, arrays: &[ArrayRef], cells: Vec<u64>, filler: &mut Filler, budget: &Budget) -> Result<()> {
        if cells.is_empty() {
            return Ok(());
        }
        for ((parts, codec), array) in self.parts.iter_mut().zip(self.codecs).zip(arrays) {
            let column = codec.import(array)?;
            self.bytes += column.memory();
            parts.push(column);
        }
        self.cells.extend(cells);
        if self.cells.len() >= Self::ROWS || self.bytes >= Self::BYTES { self.flush(filler, budget) } else { Ok(()) }
    }

    pub fn flush(&mut self, filler: &mut Filler, budget: &Budget) -> Result<()> {
        if self.cells.is_empty() {
            return Ok(());
        }
        let joined = self.parts.iter_mut().zip(self.codecs).map(|(parts, codec)| codec.concat(std::mem::take(parts)));
        let columns: Vec<_> = joined.collect();
        (self.sequence, self.bytes) = (self.sequence + 1, 0);
        (self.refine)(&columns, &mut self.cells);
        filler.scatter(&columns, &std::mem::take(&mut self.cells), self.sequence, budget)
    }
}
