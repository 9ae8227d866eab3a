//! Decompresses a page.

use std::cell::RefCell;
use std::io::Read;

use bytes::{Bytes, BytesMut};
use parquet::basic::CompressionCodec;
use parquet::errors::Result;

use super::bits::varint;
use super::damaged;

/// Pages of up to 4 MB leave their buffer for the next.
const REUSED_SIZES: usize = 22;

pub fn is_known(codec: CompressionCodec) -> bool {
    use CompressionCodec::*;
    matches!(codec, UNCOMPRESSED | SNAPPY | ZSTD | GZIP)
}

thread_local! {
    /// Making one takes longer than a small page does.
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
    /// For each power of two, the buffer of the latest page up to that size.
    static BUFFERS: RefCell<[Bytes; REUSED_SIZES + 1]> = RefCell::default();
}

/// Snappy needs a buffer that is initialised, and one that nothing points into any more need not be cleared again.
fn from_snappy(stored: &[u8], size: usize) -> Result<Bytes> {
    BUFFERS.with_borrow_mut(|buffers| {
        let mut latest = buffers.get_mut(size.next_power_of_two().ilog2() as usize);
        let free = latest.as_mut().and_then(|latest| std::mem::take(*latest).try_into_mut().ok());
        let mut buffer = free.filter(|free| free.len() >= size).unwrap_or_else(|| BytesMut::zeroed(size));
        snap::raw::Decoder::new().decompress(stored, &mut buffer[..size])?;
        let buffer = buffer.freeze();
        let page = buffer.slice(..size);
        if let Some(latest) = latest {
            *latest = buffer;
        }
        Ok(page)
    })
}

/// Whether a Snappy block ends in its `size` bytes as they are. Pages of packed ids mostly do.
fn is_one_literal(mut block: &[u8], size: usize) -> bool {
    varint(&mut block);
    let last = match block.len().checked_sub(size).map(|header| &block[..header]) {
        Some(&[tag]) if tag & 3 == 0 && tag >> 2 < 60 => usize::from(tag >> 2),
        Some([tag, length @ ..])
            if (1..=4).contains(&length.len()) && usize::from(*tag) == (59 + length.len()) << 2 =>
        {
            length.iter().rfold(0, |last, &byte| last << 8 | usize::from(byte))
        }
        _ => return false,
    };
    last + 1 == size
}

pub fn decompress(codec: CompressionCodec, stored: Bytes, size: usize) -> Result<Bytes> {
    let page = match codec {
        CompressionCodec::UNCOMPRESSED => return Ok(stored),
        _ if size == 0 => return Ok(Bytes::new()),
        CompressionCodec::SNAPPY if snap::raw::decompress_len(&stored)? != size => Bytes::new(),
        CompressionCodec::SNAPPY if is_one_literal(&stored, size) => stored.slice(stored.len() - size..),
        CompressionCodec::SNAPPY => from_snappy(&stored, size)?,
        CompressionCodec::ZSTD => ZSTD.with_borrow_mut(|zstd| zstd.decompress(&stored, size))?.into(),
        _ => {
            let mut page = Vec::with_capacity(size);
            flate2::bufread::MultiGzDecoder::new(&stored[..]).take(size as u64 + 1).read_to_end(&mut page)?;
            page.into()
        }
    };
    if page.len() == size { Ok(page) } else { Err(damaged("a page has another size than its header says")) }
}
