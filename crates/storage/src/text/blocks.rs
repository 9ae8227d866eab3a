//! A text file as blocks of whole records, which threads then parse independently.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bucketry_layout::{refuse, size};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::folder::DataFile;
use crate::{Doing, Error, Result};

const BLOCK: usize = 6 << 20;
/// The longest record, in bytes.
const MAX_RECORD: usize = 64 << 20;

pub struct Block {
    pub path: Arc<Path>,
    /// UTF-8, once [`Block::check_encoding`] has passed.
    pub text: Vec<u8>,
    /// How far `text` has been parsed.
    pub position: usize,
    pub first_line: u64,
    /// The bytes of the file that it came from.
    pub weight: u64,
    pub is_last: bool,
}

fn line_breaks(text: &[u8]) -> u64 {
    match memchr::memchr_iter(b'\n', text).count() {
        0 => memchr::memchr_iter(b'\r', text).count() as u64,
        count => count as u64,
    }
}

impl Block {
    /// The file and line of an offset, for a message.
    pub fn place(&self, offset: usize) -> String {
        format!(
            "{}, line {}",
            self.path.display(),
            self.first_line + line_breaks(&self.text[..offset.min(self.text.len())])
        )
    }

    pub fn fault(&self, offset: usize, message: impl std::fmt::Display) -> Error {
        bucketry_layout::Error(format!("{}: {message}", self.place(offset))).into()
    }

    pub fn check_encoding(&self) -> Result<()> {
        let valid = encoding_rs::Encoding::utf8_valid_up_to(&self.text);
        match memchr::memchr(0, &self.text[..valid.min(1024)]).filter(|_| self.first_line == 1).unwrap_or(valid) {
            end if end == self.text.len() => Ok(()),
            end => Err(self.fault(
                end,
                "the text is not UTF-8. Name its encoding with --encoding, such as windows-1252 or utf-16le.",
            )),
        }
    }
}

pub struct Blocks {
    /// What has been read and not yet handed out.
    pub pending: Block,
    reader: Box<dyn Read + Send>,
    /// How much of the file the reader has taken.
    position: Arc<AtomicU64>,
    counted: u64,
    started: bool,
}

impl Blocks {
    pub fn open(source: &DataFile, encoding: Option<&str>) -> Result<Self> {
        let (position, path): (Arc<AtomicU64>, Arc<Path>) = (Arc::default(), source.location().into());
        let raw = source.open()?.in_order(source.size, position.clone());
        let bytes: Box<dyn Read + Send> = match source.name().to_ascii_lowercase().rsplit('.').next() {
            Some("gz" | "gzip") => Box::new(flate2::read::MultiGzDecoder::new(raw)),
            Some("zst" | "zstd") => Box::new(zstd::Decoder::new(raw).doing("open", &path)?),
            _ => Box::new(raw),
        };
        let encoding = match encoding.map(|label| (label, encoding_rs::Encoding::for_label(label.as_bytes()))) {
            Some((label, None)) => {
                refuse!("'{label}' is not an encoding. Try utf-8, windows-1252, utf-16le or shift_jis.")
            }
            Some((_, known)) => known.filter(|known| *known != encoding_rs::UTF_8),
            None => None,
        };
        let reader = Box::new(
            DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(bytes),
        );
        let pending = Block { path, text: Vec::new(), position: 0, first_line: 1, weight: 0, is_last: false };
        let mut blocks = Self { pending, reader, position, counted: 0, started: false };
        blocks.fill(BLOCK.min(source.size as usize * 20 + 1024))?;
        Ok(blocks)
    }

    fn fill(&mut self, more: usize) -> Result<()> {
        let Block { text, path, is_last, .. } = &mut self.pending;
        let mut filled = text.len();
        let mut longer = vec![0; filled + more];
        longer[..filled].copy_from_slice(text);
        while filled < longer.len() && !*is_last {
            let read = self.reader.read(&mut longer[filled..]).doing("read", path)?;
            (filled, *is_last) = (filled + read, read == 0);
        }
        longer.truncate(filled);
        *text = longer;
        Ok(())
    }

    /// Reads on until `boundary` finds the end of a whole record, and returns that. At the end of the file it is the end.
    pub fn whole_records(&mut self, boundary: impl Fn(&[u8]) -> Option<usize>) -> Result<usize> {
        loop {
            let length = self.pending.text.len();
            if let Some(end) = if self.pending.is_last { Some(length) } else { boundary(&self.pending.text) } {
                return Ok(end);
            }
            if length >= MAX_RECORD {
                let limit = size::format(MAX_RECORD as u64);
                return Err(self
                    .pending
                    .fault(0, format_args!("a record is longer than the limit of {limit}. Is a quote left open?")));
            }
            self.fill(length.max(BLOCK).min(MAX_RECORD - length))?;
        }
    }

    /// Drops the first `bytes` of what is pending.
    pub fn skip(&mut self, bytes: usize) {
        self.pending.first_line += line_breaks(&self.pending.text[..bytes]);
        self.pending.text.drain(..bytes);
    }

    pub fn skip_lines(&mut self, lines: usize) -> Result<()> {
        let (mut left, text) = (lines, &self.pending.text);
        let ending = if left > 0 && !text.contains(&b'\n') && text.contains(&b'\r') { b'\r' } else { b'\n' };
        while left > 0 {
            let end = self.whole_records(|text| Some(memchr::memrchr(ending, text)? + 1))?;
            let skipped: Vec<_> =
                self.pending.text[..end].split_inclusive(|&byte| byte == ending).take(left).map(<[u8]>::len).collect();
            self.skip(skipped.iter().sum());
            left = if end == 0 { 0 } else { left - skipped.len() };
        }
        Ok(())
    }

    /// The next block. A file gives at least one, even if it is empty.
    pub fn next(&mut self, boundary: impl Fn(&[u8]) -> Option<usize>) -> Result<Option<Block>> {
        if self.started {
            if self.pending.is_last {
                return Ok(None);
            }
            self.fill(BLOCK)?;
        }
        self.started = true;
        let end = self.whole_records(boundary)?;
        let read = self.position.load(Ordering::Relaxed);
        let rest = Block {
            path: self.pending.path.clone(),
            text: self.pending.text.split_off(end),
            first_line: self.pending.first_line + line_breaks(&self.pending.text),
            ..self.pending
        };
        let weight = read - std::mem::replace(&mut self.counted, read);
        Ok(Some(Block { weight, ..std::mem::replace(&mut self.pending, rest) }))
    }
}
