//! Finds the delimiter and the header of a CSV file from its first records.

use bucketry_layout::{names, types};

use super::blocks::Blocks;
use super::csv::{Dialect, Stops, Table};
use super::{TextOptions, evidence};
use crate::Result;

const RECORDS: usize = 100;

/// A record that is not blank.
struct Record {
    start: usize,
    end: usize,
    cells: Vec<Vec<u8>>,
}

impl Record {
    /// The number of cells up to the last that holds something.
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |last| last + 1)
    }
}

/// The first records under a dialect, up to one that it cannot read.
fn records(text: &[u8], dialect: Dialect) -> Vec<Record> {
    let end = memchr::memchr_iter(b'\n', text).nth(10 * RECORDS).map_or(text.len(), |at| at + 1);
    let end = if end == text.len() { end } else { dialect.boundary(&text[..end]).unwrap_or(text.len()) };
    let (mut text, mut stops, mut records, mut start) = (text[..end].to_vec(), Stops::new(dialect), Vec::new(), 0);
    while start < text.len() && records.len() < RECORDS {
        let mut cells = Vec::new();
        let Ok(end) = dialect.record(&mut text, start, &mut stops, &mut cells) else { break };
        let record = Record {
            start,
            end,
            cells: cells.iter().map(|&(start, end)| text[start as usize..end as usize].to_vec()).collect(),
        };
        records.extend(Some(record).filter(|record| record.width() > 0));
        start = end;
    }
    records
}

/// The most common number of cells, and how many records have it. A tie goes to the wider.
fn usual_length(records: &[Record]) -> (usize, usize) {
    let count = |length: usize| records.iter().filter(|record| record.cells.len() == length).count();
    records
        .iter()
        .map(|record| (count(record.cells.len()), record.cells.len()))
        .max()
        .map_or((0, 0), |(count, length)| (length, count))
}

fn delimiter(blocks: &mut Blocks, options: &TextOptions, dialect: impl Fn(u8) -> Dialect) -> u8 {
    // Excel names the delimiter in a first line of its own.
    if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = blocks.pending.text[..] {
        blocks.skip(5);
        return options.delimiter.unwrap_or(named);
    }
    let score = |&delimiter: &u8| {
        let records = records(&blocks.pending.text, dialect(delimiter));
        let (length, count) = usual_length(&records);
        (length > 1).then_some((count, length))
    };
    // Of equal scores the last wins. A comma is the likeliest to stand inside a value, and a tab the least.
    let best = || {
        b",|;\t".iter().filter(|delimiter| score(delimiter).is_some()).max_by_key(|delimiter| score(delimiter)).copied()
    };
    options.delimiter.or_else(best).unwrap_or(b',')
}

/// Reads past the header, and whatever stands above it.
pub fn table(blocks: &mut Blocks, options: &TextOptions) -> Result<Table> {
    blocks.skip_lines(options.skip_rows.unwrap_or(0))?;
    let plain = |delimiter| Dialect { delimiter, escape: options.escape.unwrap_or(b'"'), padded: false };
    blocks.whole_records(|text| memchr::memrchr2(b'\n', b'\r', text))?;
    let mut dialect = plain(delimiter(blocks, options, plain));
    let mut records = self::records(&blocks.pending.text, dialect);
    // Spaces are layout only if they stand after every delimiter of most records. A quoted delimiter can hide that.
    let is_padded = |record: &&Record| {
        record.cells.len() > 1 && record.cells[1..record.width()].iter().all(|cell| cell.starts_with(b" "))
    };
    if records.iter().filter(is_padded).count() * 2 > records.len().max(2) {
        dialect.padded = true;
        records = self::records(&blocks.pending.text, dialect);
    }

    let widest =
        records.iter().map(Record::width).filter(|&width| width <= usual_length(&records).0).max().unwrap_or(0);
    let is_title = |record: &Record| {
        let filled = record.cells.iter().filter(|cell| !cell.trim_ascii().is_empty()).count();
        widest > 1
            && (2 * record.width() <= widest
                || (filled == 1 && widest > 2)
                || record.cells[0].starts_with(b"# ") && record.width() != widest)
    };
    let titles = if options.skip_rows.is_some() || options.header == Some(false) {
        0
    } else {
        records.iter().take_while(|record| is_title(record)).count()
    };
    let Some((first, below)) = records[titles..].split_first() else {
        return Ok(Table { dialect, names: Vec::new(), header: Vec::new() });
    };
    // A gap, or names above numbers or dates, shows that the lines above are a title and not the header of ragged rows.
    let has_gap = titles > 0 && records[titles - 1].end < first.start;
    let has_typed_rows = below.iter().any(|record| record.cells.iter().any(|cell| evidence::is_typed(cell)));
    if titles > 0 && !has_gap && !has_typed_rows {
        let advice = "this line has fewer cells than those below. If it is a title, pass --skip-rows; if it is the header, pass --delimiter.";
        return Err(blocks.pending.fault(records[0].start, advice));
    }
    if first.cells.len() > types::MAX_COLUMNS {
        return Err(blocks.pending.fault(
            first.start,
            format_args!("there are {} columns, and the limit is {}", first.cells.len(), types::MAX_COLUMNS),
        ));
    }
    let text = |cell: &Vec<u8>| String::from_utf8_lossy(cell).trim().to_owned();
    let named_by_schema = first.cells.iter().any(|cell| types::position(&options.schema, &text(cell)).is_some());
    let has_header = match options.header {
        Some(said) => said,
        None if named_by_schema || !looks_like_data(first, below) => true,
        None if options.schema.len() == first.cells.len() && titles == 0 => false,
        None => {
            let advice = "this line looks like data, not column names. Pass --header no (with names from --schema), --header yes or --skip-rows.";
            return Err(blocks.pending.fault(first.start, advice));
        }
    };
    if !has_header {
        let named = |at: usize| {
            options
                .schema
                .get(at)
                .filter(|_| options.schema.len() == first.cells.len())
                .map(|field| field.name().clone())
        };
        let names = (0..first.cells.len()).map(|at| named(at).unwrap_or_else(|| format!("_c{at}"))).collect();
        return Ok(Table { dialect, names, header: Vec::new() });
    }

    if first.cells.iter().any(|cell| std::str::from_utf8(cell).is_err() || cell.contains(&0)) {
        blocks.pending.check_encoding()?;
    }
    let header = first.cells[..first.width()].to_vec();
    let name = |(at, cell)| Some(text(cell)).filter(|name| !name.is_empty()).unwrap_or_else(|| format!("_c{at}"));
    // An empty cell at the end of the header is a column only if some row fills it.
    let width = below.iter().map(Record::width).fold(header.len(), usize::max).min(first.cells.len());
    let names: Vec<String> = first.cells[..width].iter().enumerate().map(name).collect();
    if let Some(twice) = (0..names.len()).find(|&at| names[..at].iter().any(|earlier| names::same(earlier, &names[at])))
    {
        return Err(blocks
            .pending
            .fault(first.start, format_args!("two columns are named '{}'. Rename one of them.", names[twice])));
    }
    blocks.skip(first.end);
    Ok(Table { dialect, names, header })
}

/// Whether each column of numbers or dates has one in its first cell too.
fn looks_like_data(first: &Record, below: &[Record]) -> bool {
    let typed = (0..first.cells.len()).filter(|&at| {
        let mut cells = below
            .iter()
            .filter_map(|record| record.cells.get(at))
            .chain(below.is_empty().then(|| &first.cells[at]))
            .filter(|cell| !cell.is_empty())
            .peekable();
        cells.peek().is_some() && cells.all(|cell| evidence::is_typed(cell))
    });
    let heads: Vec<_> = typed.map(|at| &first.cells[at]).filter(|cell| !cell.is_empty()).collect();
    !heads.is_empty() && heads.iter().all(|cell| evidence::is_typed(cell))
}
