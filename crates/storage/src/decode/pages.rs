//! The pages of a column chunk, decompressed. Each takes one read, and a small chunk one in all.

use bytes::{Buf, Bytes};
use parquet::basic::CompressionCodec;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;

use super::bits::cut_off;
use super::codecs::decompress;
use super::damaged;
use crate::parquet_file::{Handle, Numbers, Thrift};

const SMALL_CHUNK: usize = 32 << 10;
/// A read takes this much more than a page, which holds most headers.
const NEXT_HEADER: usize = 256;

const PLAIN: usize = 0;
const PLAIN_DICTIONARY: usize = 2;
const RLE: usize = 3;
const DELTA_BINARY_PACKED: usize = 5;
const RLE_DICTIONARY: usize = 8;

pub enum Content {
    Dictionary,
    Plain,
    Ids,
    Differences,
    /// Of booleans.
    Runs,
}

pub struct Page {
    pub content: Content,
    /// Of entries or slots.
    pub count: usize,
    pub repetitions: Bytes,
    pub definitions: Bytes,
    pub body: Bytes,
}

pub struct Pages {
    codec: CompressionCodec,
    is_repeated: bool,
    is_optional: bool,
    /// Where the rest of the chunk starts, its length, and what has been read of it.
    next: u64,
    left: usize,
    window: Bytes,
}

impl Pages {
    pub fn new(chunk: &ColumnChunkMetaData) -> Result<Self> {
        Ok(Self {
            codec: chunk.compression_codec(),
            is_repeated: chunk.column_descr().max_rep_level() > 0,
            is_optional: chunk.column_descr().max_def_level() > 0,
            next: chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()).try_into()?,
            left: chunk.compressed_size().try_into()?,
            window: Bytes::new(),
        })
    }

    fn fill(&mut self, file: &Handle, least: usize) -> Result<()> {
        if least > self.left {
            return Err(cut_off());
        } else if least > self.window.len() {
            let length = if self.left <= SMALL_CHUNK { self.left } else { self.left.min(least + NEXT_HEADER) };
            self.window = file.get_bytes(self.next, length)?;
        }
        Ok(())
    }

    fn pass(&mut self, length: usize) {
        self.window.advance(length);
        (self.next, self.left) = (self.next + length as u64, self.left - length);
    }

    /// The fields of a `PageHeader`, and those of the header of its kind of page.
    fn header(&mut self, file: &Handle) -> Result<(Numbers, Numbers)> {
        loop {
            let (mut rest, mut inner) = (Thrift(&self.window), Numbers::default());
            if let Some(outer) = rest.numbers(Some(&mut inner)) {
                self.pass(self.window.len() - rest.0.len());
                return Ok((outer, inner));
            } else if self.window.len() == self.left {
                return Err(damaged(if self.left == 0 { "a column has too few rows" } else { "a page has no header" }));
            }
            self.fill(file, self.left.min(8 * self.window.len() + 1))?;
        }
    }

    pub fn next(&mut self, file: &Handle) -> Result<Page> {
        let number = |field: Option<i32>| {
            field.and_then(|number| usize::try_from(number).ok()).ok_or_else(|| damaged("a page has a wrong header"))
        };
        let ([_, kind, size, stored, ..], inner) = self.header(file)?;
        let (kind, size, stored) = (number(kind)?, number(size)?, number(stored)?);
        self.fill(file, stored)?;
        let mut body = self.window.slice(..stored);
        self.pass(stored);
        let (content, repetitions, definitions) = match kind {
            0 => {
                body = decompress(self.codec, body, size)?;
                let mut counted = |is_stored: bool, encoding: Option<i32>| match (is_stored, number(encoding)?) {
                    (false, _) => Ok(Bytes::new()),
                    (true, RLE) => {
                        let length = u32::from_le_bytes(*body.first_chunk().ok_or_else(cut_off)?);
                        levels(&mut body, 4, length as usize)
                    }
                    _ => Err(damaged("its nulls are in an encoding that is not supported")),
                };
                let repetitions = counted(self.is_repeated, inner[4])?;
                (content(number(inner[2])?)?, repetitions, counted(self.is_optional, inner[3])?)
            }
            2 if matches!(number(inner[2])?, PLAIN | PLAIN_DICTIONARY) => {
                body = decompress(self.codec, body, size)?;
                (Content::Dictionary, Bytes::new(), Bytes::new())
            }
            // In a page of version 2 the levels are not compressed, and the values may not be.
            3 => {
                let repetitions = levels(&mut body, 0, number(inner[6])?)?;
                let definitions = levels(&mut body, 0, number(inner[5])?)?;
                if inner[7] != Some(0) {
                    let size = size.checked_sub(stored - body.len()).ok_or_else(cut_off)?;
                    body = decompress(self.codec, body, size)?;
                }
                (content(number(inner[4])?)?, repetitions, definitions)
            }
            _ => return Err(damaged("a page is of an unknown kind")),
        };
        Ok(Page { content, count: number(inner[1])?, repetitions, definitions, body })
    }
}

fn content(encoding: usize) -> Result<Content> {
    match encoding {
        PLAIN => Ok(Content::Plain),
        PLAIN_DICTIONARY | RLE_DICTIONARY => Ok(Content::Ids),
        DELTA_BINARY_PACKED => Ok(Content::Differences),
        RLE => Ok(Content::Runs),
        _ => Err(damaged("a page is in an encoding that its column does not name")),
    }
}

/// Takes the `length` bytes from `start` off the front of a page.
fn levels(page: &mut Bytes, start: usize, length: usize) -> Result<Bytes> {
    let end = start.checked_add(length).filter(|&end| end <= page.len()).ok_or_else(cut_off)?;
    let mut levels = page.split_to(end);
    levels.advance(start);
    Ok(levels)
}
