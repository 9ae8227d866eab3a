//! Compresses pages into a column chunk, and keeps its statistics and page index.

use std::io::Write;

use bucketry_layout::Compression;
use bytes::Bytes;
use parquet::basic::{BoundaryOrder, Encoding, GzipLevel, PageType, Type, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::levels::Counts;
use crate::column::Kind;

/// Statistics keep this many bytes of a string.
const STATISTIC_BYTES: usize = 64;
/// The most room that a chunk takes on the evidence of its first page.
const RESERVED_BYTES: usize = 4 << 20;

/// A least or greatest value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Bound<'a> {
    Int(i64),
    Float(f64),
    Decimal(i128),
    Bytes(&'a [u8]),
}

impl Bound<'_> {
    pub fn number(value: i64, kind: Kind) -> Self {
        kind.float(value).map_or(Self::Int(value), Self::Float)
    }
}

pub fn parquet_codec(compression: Compression) -> parquet::basic::Compression {
    match compression {
        Compression::Snappy => parquet::basic::Compression::SNAPPY,
        Compression::Zstd => parquet::basic::Compression::ZSTD(ZstdLevel::default()),
        Compression::Gzip => parquet::basic::Compression::GZIP(GzipLevel::default()),
        Compression::None => parquet::basic::Compression::UNCOMPRESSED,
    }
}

/// A codec with the tables that it reuses from page to page.
pub enum Compressor {
    Snappy(Box<snap::raw::Encoder>, Vec<u8>),
    Zstd(zstd::bulk::Compressor<'static>),
    Gzip,
    None,
}

impl Compressor {
    pub fn new(compression: Compression) -> Result<Self> {
        Ok(match compression {
            Compression::Snappy => Self::Snappy(Box::new(snap::raw::Encoder::new()), Vec::new()),
            Compression::Zstd => Self::Zstd(zstd::bulk::Compressor::new(ZstdLevel::default().compression_level())?),
            Compression::Gzip => Self::Gzip,
            Compression::None => Self::None,
        })
    }

    /// `is_packed` says that the page is small already, so that it must shrink by more to be worth decompressing.
    fn compress(&mut self, page: &[u8], is_packed: bool) -> Result<Bytes> {
        Ok(match self {
            Self::Snappy(encoder, scratch) => {
                scratch.resize(scratch.len().max(snap::raw::max_compress_len(page.len())), 0);
                let length = encoder.compress(page, scratch)?;
                let is_worth_it = length * 8 < page.len() * if is_packed { 5 } else { 7 } || page.is_empty();
                if is_worth_it { Bytes::copy_from_slice(&scratch[..length]) } else { snappy_literal(page) }
            }
            Self::Zstd(encoder) => encoder.compress(page)?.into(),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(page)?;
                encoder.finish()?.into()
            }
            Self::None => Bytes::copy_from_slice(page),
        })
    }
}

/// A page that hardly shrinks is stored as one literal, which readers decode at the speed of a copy.
fn snappy_literal(page: &[u8]) -> Bytes {
    let mut literal = Vec::with_capacity(page.len() + 10);
    super::bits::varint(page.len() as u64, &mut literal);
    literal.push(63 << 2);
    literal.extend((page.len() as u32 - 1).to_le_bytes());
    literal.extend_from_slice(page);
    literal.into()
}

/// A data page before compression.
pub struct DataPage<'a, 'b> {
    pub body: &'b [u8],
    pub encoding: Encoding,
    pub counts: Counts,
    /// `None` if every value is null, or if one is NaN: Spark orders NaN last, so bounds without it would hide rows.
    pub bounds: Option<(Bound<'a>, Bound<'a>)>,
}

/// The pages of one column chunk so far.
pub struct Pages<'a> {
    column: ColumnDescPtr,
    compressor: &'a mut Compressor,
    sink: TrackedWrite<Vec<u8>>,
    plain_size: usize,
    /// The size of the dictionary page.
    dictionary: Option<usize>,
    encoding: Encoding,
    slots: usize,
    rows: usize,
    nulls: usize,
    /// The bounds of each page that has values, unless one page has none to give.
    bounds: Option<Vec<(Bound<'a>, Bound<'a>)>>,
    /// The data pages so far, and all that there will be.
    count: i32,
    expected: usize,
    /// Whether Snappy failed to shrink the latest page, although it was not tiny.
    is_dense: bool,
    column_index: ColumnIndexBuilder,
    offset_index: OffsetIndexBuilder,
}

impl<'a> Pages<'a> {
    pub fn new(column: ColumnDescPtr, compressor: &'a mut Compressor) -> Self {
        Self {
            column_index: ColumnIndexBuilder::new(column.physical_type()),
            offset_index: OffsetIndexBuilder::new(),
            column,
            compressor,
            sink: TrackedWrite::new(Vec::new()),
            plain_size: 0,
            dictionary: None,
            encoding: Encoding::PLAIN,
            slots: 0,
            rows: 0,
            nulls: 0,
            bounds: Some(Vec::new()),
            count: 0,
            expected: 0,
            is_dense: false,
        }
    }

    /// Of each value, where the column's are bytes of one length.
    pub fn fixed_length(&self) -> usize {
        self.column.type_length() as usize
    }

    pub fn expect(&mut self, data_pages: usize) {
        self.expected = data_pages;
    }

    pub fn dictionary(&mut self, body: &[u8], entries: usize) -> Result<()> {
        let buf = self.compressor.compress(body, false)?;
        let page =
            Page::DictionaryPage { buf, num_values: entries as u32, encoding: Encoding::PLAIN, is_sorted: false };
        let written = SerializedPageWriter::new(&mut self.sink).write_page(CompressedPage::new(page, body.len()))?;
        self.plain_size += written.uncompressed_size;
        self.dictionary = Some(written.compressed_size);
        Ok(())
    }

    pub fn data(&mut self, DataPage { body, encoding, counts, bounds }: DataPage<'a, '_>) -> Result<()> {
        let (Counts { slots, rows, .. }, nulls) = (&counts, counts.slots - counts.values);
        // Pages that follow one that did not shrink seldom do, so Snappy tries only some of them.
        let is_skipped = self.is_dense && self.count % 8 != 0;
        let buf = if is_skipped {
            snappy_literal(body)
        } else {
            self.compressor.compress(body, encoding != Encoding::PLAIN)?
        };
        self.is_dense = matches!(self.compressor, Compressor::Snappy(..)) && buf.len() > body.len().max(1 << 10);
        let page = Page::DataPage {
            buf,
            num_values: *slots as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let written = SerializedPageWriter::new(&mut self.sink).write_page(CompressedPage::new(page, body.len()))?;
        if self.count == 0 && self.expected > 1 {
            self.sink.inner_mut().reserve((written.compressed_size * self.expected).min(RESERVED_BYTES));
        }
        self.plain_size += written.uncompressed_size;
        (self.encoding, self.count) = (encoding, self.count + 1);
        (self.slots, self.rows, self.nulls) = (self.slots + slots, self.rows + rows, self.nulls + nulls);
        self.offset_index.append_row_count(*rows as i64);
        self.offset_index.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
        match bounds {
            Some((low, high)) => {
                self.column_index.append(false, self.stored(low, false), self.stored(high, true), nulls as i64, None);
                self.bounds.iter_mut().for_each(|all| all.push((low, high)));
            }
            None if counts.values == 0 => self.column_index.append(true, Vec::new(), Vec::new(), nulls as i64, None),
            None => self.bounds = None,
        }
        Ok(())
    }

    /// A bound in PLAIN form. A long string is cut, and a cut upper bound is raised so that it still is one.
    fn stored(&self, bound: Bound, upper: bool) -> Vec<u8> {
        match (bound, self.column.physical_type()) {
            (Bound::Int(value), Type::BOOLEAN) => vec![value as u8],
            (Bound::Int(value), Type::INT32) => (value as i32).to_le_bytes().into(),
            (Bound::Int(value), _) => value.to_le_bytes().into(),
            (Bound::Decimal(value), _) => value.to_be_bytes()[16 - self.fixed_length()..].into(),
            (Bound::Float(value), physical) => {
                let value = if value != 0.0 {
                    value
                } else if upper {
                    0.0
                } else {
                    -0.0
                };
                if physical == Type::FLOAT { (value as f32).to_le_bytes().into() } else { value.to_le_bytes().into() }
            }
            (Bound::Bytes(value), _) if value.len() <= STATISTIC_BYTES => value.into(),
            (Bound::Bytes(value), _) => {
                // Cutting after an ASCII byte keeps text valid, and that byte can be raised by one.
                let Some(last) = value[..STATISTIC_BYTES].iter().rposition(|&byte| byte < 0x7f) else {
                    return shorten_text(value, upper);
                };
                [&value[..last], &[value[last] + u8::from(upper)]].concat()
            }
        }
    }

    fn statistics(&self) -> Statistics {
        let pick = |upper: bool| {
            let bounds = self.bounds.iter().flatten().map(|&(low, high)| if upper { high } else { low });
            let extreme = bounds.reduce(|best, bound| if (bound > best) == upper { bound } else { best })?;
            Some((self.stored(extreme, upper), !matches!(extreme, Bound::Bytes(all) if all.len() > STATISTIC_BYTES)))
        };
        let (low, high) = (pick(false), pick(true));
        macro_rules! typed {
            ($variant:ident, $parse:expr) => {{
                let parse =
                    |bound: &Option<(Vec<u8>, bool)>| bound.as_ref().and_then(|bound| $parse(bound.0.as_slice()));
                let exact = |bound: &Option<(Vec<u8>, bool)>| bound.as_ref().is_some_and(|bound| bound.1);
                let values = ValueStatistics::new(parse(&low), parse(&high), None, Some(self.nulls as u64), false);
                Statistics::$variant(values.with_min_is_exact(exact(&low)).with_max_is_exact(exact(&high)))
            }};
        }
        match self.column.physical_type() {
            Type::BOOLEAN => typed!(Boolean, |bytes: &[u8]| Some(bytes == [1])),
            Type::INT32 => typed!(Int32, |bytes: &[u8]| bytes.try_into().ok().map(i32::from_le_bytes)),
            Type::INT64 => typed!(Int64, |bytes: &[u8]| bytes.try_into().ok().map(i64::from_le_bytes)),
            Type::FLOAT => typed!(Float, |bytes: &[u8]| bytes.try_into().ok().map(f32::from_le_bytes)),
            Type::DOUBLE => typed!(Double, |bytes: &[u8]| bytes.try_into().ok().map(f64::from_le_bytes)),
            Type::FIXED_LEN_BYTE_ARRAY => typed!(FixedLenByteArray, |bytes: &[u8]| Some(bytes.to_vec().into())),
            _ => typed!(ByteArray, |bytes: &[u8]| Some(ByteArray::from(bytes.to_vec()))),
        }
    }

    pub fn finish(mut self, compression: Compression) -> Result<(Bytes, ColumnCloseResult)> {
        let mut kinds =
            vec![PageEncodingStats { page_type: PageType::DATA_PAGE, encoding: self.encoding, count: self.count }];
        if self.dictionary.is_some() {
            kinds.insert(
                0,
                PageEncodingStats { page_type: PageType::DICTIONARY_PAGE, encoding: Encoding::PLAIN, count: 1 },
            );
        }
        let size = self.sink.bytes_written();
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(parquet_codec(compression))
            .set_encodings(kinds.iter().map(|kind| kind.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(kinds)
            .set_total_compressed_size(size as i64)
            .set_total_uncompressed_size(self.plain_size as i64)
            .set_num_values(self.slots as i64)
            .set_dictionary_page_offset(self.dictionary.map(|_| 0))
            .set_data_page_offset(self.dictionary.map_or(0, |size| size as i64))
            .set_statistics(self.statistics())
            .build()?;
        let mut column_index = None;
        if let Some(bounds) = &self.bounds {
            let cut = |bound: Bound| matches!(bound, Bound::Bytes(all) if all.len() > STATISTIC_BYTES);
            if bounds.is_sorted_by(|a, b| a.0 <= b.0 && a.1 <= b.1)
                && !bounds.iter().any(|page| cut(page.0) || cut(page.1))
            {
                self.column_index.set_boundary_order(BoundaryOrder::ASCENDING);
            }
            column_index = Some(self.column_index.build()?);
        }
        let close = ColumnCloseResult {
            bytes_written: size as u64,
            rows_written: self.rows as u64,
            metadata,
            bloom_filter: None,
            column_index,
            offset_index: Some(self.offset_index.build()),
        };
        Ok((self.sink.into_inner()?.into(), close))
    }
}

/// Cuts a bound that starts with no ASCII. One that is not text, or cannot be raised, stays whole.
fn shorten_text(value: &[u8], upper: bool) -> Vec<u8> {
    let head = value[..STATISTIC_BYTES].utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let mut characters = head.chars();
    match characters.next_back().and_then(|last| char::from_u32(u32::from(last) + u32::from(upper))) {
        Some(last) => format!("{}{last}", characters.as_str()).into_bytes(),
        None => value.into(),
    }
}
