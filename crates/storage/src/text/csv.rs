//! Cuts CSV into cells. A quote counts only at the start of a cell, and any of LF, CRLF and CR ends a record.

use std::borrow::Cow;

use super::blocks::Block;
use super::grid::{GRID_CELLS, GRID_ROWS, Grid};
use crate::Result;

#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub escape: u8,
    /// Whether spaces around cells are layout rather than data.
    pub padded: bool,
}

/// A file's dialect and columns.
pub struct Table {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// The cells of the header, which files that were joined end to end repeat.
    pub header: Vec<Vec<u8>>,
}

/// Finds delimiters and line breaks, 64 bytes at a time.
pub struct Stops {
    delimiter: u8,
    base: usize,
    mask: u64,
}

impl Stops {
    pub fn new(dialect: Dialect) -> Self {
        Self { delimiter: dialect.delimiter, base: usize::MAX / 2, mask: 0 }
    }

    /// The first stop at or after `from`, or the end of the text.
    #[inline]
    fn next(&mut self, text: &[u8], mut from: usize) -> usize {
        loop {
            let ahead = self.mask.unbounded_shr(from.wrapping_sub(self.base).min(64) as u32);
            if ahead != 0 {
                return from + ahead.trailing_zeros() as usize;
            }
            if from.wrapping_sub(self.base) < 64 {
                from = self.base + 64;
            }
            let is_stop = |byte: u8| (byte == self.delimiter) | (byte == b'\n') | (byte == b'\r');
            let Some(chunk) = text.get(from..).and_then(<[u8]>::first_chunk::<64>) else {
                return (from..text.len()).find(|&at| is_stop(text[at])).unwrap_or(text.len());
            };
            // The comparison compiles to vector code, and the product gathers eight flags into one byte.
            let flags = chunk.map(|byte| u8::from(is_stop(byte)));
            let bytes = flags
                .as_chunks::<8>()
                .0
                .iter()
                .map(|eight| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56);
            (self.base, self.mask) = (from, bytes.rfold(0, |mask, byte| mask << 8 | byte));
        }
    }
}

fn is_break(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

impl Dialect {
    /// The position of the quote that closes a cell whose text starts at `from`.
    fn closing_quote(self, text: &[u8], mut from: usize) -> Option<usize> {
        loop {
            let at = from + memchr::memchr2(b'"', self.escape, text.get(from..)?)?;
            let escapes =
                text[at] == self.escape && text.get(at + 1).is_some_and(|&next| next == b'"' || next == self.escape);
            if text[at] == b'"' && !escapes {
                return Some(at);
            }
            from = at + 1 + usize::from(escapes);
        }
    }

    /// The end of the last whole record.
    pub fn boundary(self, text: &[u8]) -> Option<usize> {
        let (mut from, mut quoted) = (0, Vec::new());
        while let Some(at) = memchr::memchr(b'"', &text[from..]).map(|at| from + at) {
            let before = text[..at].iter().rfind(|&&byte| !(self.padded && byte == b' '));
            from = at + 1;
            if before.is_none_or(|&byte| byte == self.delimiter || is_break(byte)) {
                from = self.closing_quote(text, from).map_or(text.len(), |close| close + 1);
                // Only a quoted line break can be mistaken for the end of a record.
                quoted.extend(memchr::memchr2(b'\n', b'\r', &text[at..from]).map(|_| at..from));
            }
        }
        let is_quoted = |at: usize| {
            quoted.get(quoted.partition_point(|cell| cell.end <= at)).is_some_and(|cell| cell.contains(&at))
        };
        memchr::memrchr2_iter(b'\n', b'\r', text).find(|&at| !is_quoted(at)).map(|at| at + 1)
    }

    /// Appends the cells of the record at `from`, and returns where the next starts. Escapes are undone in place.
    #[inline]
    pub fn record(
        self,
        text: &mut [u8],
        mut from: usize,
        stops: &mut Stops,
        cells: &mut Vec<(u32, u32)>,
    ) -> Result<usize, &'static str> {
        loop {
            while self.padded && text.get(from) == Some(&b' ') {
                from += 1;
            }
            let stop = if text.get(from) == Some(&b'"') {
                let close = self.closing_quote(text, from + 1).ok_or("a quote is opened and never closed")?;
                let stop = stops.next(text, close + 1);
                if text[close + 1..stop].iter().any(|&byte| byte != b' ') {
                    return Err(if self.escape == b'"' {
                        "text follows a closing quote. If quotes in this file are written \\\", pass --escape '\\'."
                    } else {
                        "text follows a closing quote. If quotes in this file are doubled, set the escape to '\"'."
                    });
                }
                cells.push((from as u32 + 1, (from + 1 + self.unescape(&mut text[from + 1..close])) as u32));
                stop
            } else {
                let stop = stops.next(text, from);
                let end = if self.padded { from + text[from..stop].trim_ascii_end().len() } else { stop };
                cells.push((from as u32, end as u32));
                stop
            };
            from = stop + 1;
            match text.get(stop) {
                Some(&byte) if byte == self.delimiter => {}
                Some(b'\r') if text.get(from) == Some(&b'\n') => return Ok(from + 1),
                _ => return Ok(from.min(text.len())),
            }
        }
    }

    /// Undoes escapes, turns CRLF into LF, and returns the new length.
    fn unescape(self, cell: &mut [u8]) -> usize {
        let Some(first) = memchr::memchr2(self.escape, b'\r', cell) else { return cell.len() };
        let (mut read, mut kept) = (first, first);
        while read < cell.len() {
            let next = cell.get(read + 1).copied();
            let escapes = cell[read] == self.escape && (next == Some(b'"') || next == Some(self.escape));
            read += usize::from(escapes || (cell[read] == b'\r' && next == Some(b'\n')));
            cell[kept] = cell[read];
            (read, kept) = (read + 1, kept + 1);
        }
        cell[kept..].fill(b' ');
        kept
    }
}

impl Table {
    pub fn grid<'a>(&'a self, block: &'a mut Block) -> Result<Option<Grid<'a>>> {
        if block.position == 0 {
            block.check_encoding()?;
        }
        let (width, mut stops) = (self.names.len(), Stops::new(self.dialect));
        let rows = (GRID_CELLS / width.max(1)).clamp(1, GRID_ROWS);
        let (mut cells, mut starts) = (Vec::with_capacity((rows * width).min(block.text.len())), Vec::new());
        let mut left_out = None;
        while block.position < block.text.len() && starts.len() < rows {
            let (start, first) = (block.position, cells.len());
            block.position = self
                .dialect
                .record(&mut block.text, start, &mut stops, &mut cells)
                .map_err(|fault| block.fault(start, fault))?;
            let record = &cells[first..];
            let text = |&(start, end): &(u32, u32)| &block.text[start as usize..end as usize];
            let is_blank = |cell: &(u32, u32)| text(cell).trim_ascii().is_empty();
            let is_header = width > 1
                && record.len() >= self.header.len()
                && !self.header.is_empty()
                && record.iter().zip(&self.header).all(|(cell, name)| text(cell) == name);
            let is_quoted_alone = width == 1 && block.text[start] == b'"';
            if (record.iter().all(is_blank) && !is_quoted_alone) || is_header {
                left_out = left_out.or((record.len() > 1).then_some(start));
                cells.truncate(first);
            } else if record.get(width..).is_some_and(|extra| extra.iter().all(is_blank)) {
                cells.truncate(first + width);
                starts.push(start as u32);
            } else {
                let (found, delimiter) =
                    (bucketry_layout::size::counted(record.len() as u64, "cell"), char::from(self.dialect.delimiter));
                return Err(block.fault(
                    start,
                    format_args!(
                        "found {found}, but there are {width} columns separated by {delimiter:?}. Mend the line or, \
                     if the file was misread, use --delimiter or --skip-rows."
                    ),
                ));
            }
        }
        let (text, delimiter) = (Cow::Borrowed(block.text.as_slice()), self.dialect.delimiter);
        Ok((!starts.is_empty()).then(|| Grid {
            block,
            names: Cow::Borrowed(&self.names),
            text,
            cells,
            forms: Vec::new(),
            starts,
            delimiter,
            left_out,
        }))
    }
}
