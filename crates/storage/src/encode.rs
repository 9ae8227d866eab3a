//! Columns to Parquet column chunks.
//!
//! The encoder takes dictionary codes as they come. The parquet crate writes the structure of every file.

mod bits;
mod copy;
mod leaf;
mod levels;
mod pages;
mod sink;

use std::io::Write;

use arrow::datatypes::{DataType, Fields, Schema};
use bucketry_layout::{Compression, refuse, types};
use bytes::Bytes;
pub use leaf::PAGE_ROWS;
use levels::Levels;
pub use pages::Compressor;
use pages::Pages;
use parquet::arrow::ArrowSchemaConverter;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::SortingColumn;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
pub use sink::Sink;

use crate::Result;
use crate::column::{Codec, Column, Kind, Nested, Spans, Values, child_fields};
use crate::parquet_file::{CREATED_BY, Handle, first_leaf};

/// One encoded leaf column of a row group.
pub struct Chunk {
    pages: Stored,
    close: ColumnCloseResult,
}

enum Stored {
    Here(Bytes),
    /// In another file.
    Elsewhere(Handle),
}

#[derive(Default)]
pub struct RowGroup {
    pub rows: usize,
    pub chunks: Vec<Chunk>,
}

impl RowGroup {
    /// The size of the pages.
    pub fn bytes(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.close.bytes_written).sum()
    }

    /// About what the row group adds to the footer and the page index.
    pub fn footer_bytes(&self) -> u64 {
        let chunk = |chunk: &Chunk| {
            let ColumnCloseResult { metadata, offset_index, .. } = &chunk.close;
            let bounds = metadata
                .statistics()
                .iter()
                .flat_map(|all| [all.min_bytes_opt(), all.max_bytes_opt()])
                .flatten()
                .map(<[u8]>::len)
                .sum::<usize>();
            let pages = offset_index.as_ref().map_or(0, |index| index.page_locations().len());
            let name = metadata.column_path().parts().iter().map(String::len).sum::<usize>();
            (92 + name + bounds + pages * (13 + bounds)) as u64
        };
        self.chunks.iter().map(chunk).sum()
    }

    /// Leaves the page index out. The parquet crate needs one for every chunk of a file, or for none.
    pub fn drop_page_index(&mut self) {
        for Chunk { close, .. } in &mut self.chunks {
            (close.column_index, close.offset_index) = (None, None);
        }
    }

    pub fn append_to<W: Write + Send>(self, file: &mut SerializedFileWriter<W>) -> parquet::errors::Result<()> {
        let mut group = file.next_row_group()?;
        for Chunk { pages, close } in self.chunks {
            match pages {
                Stored::Here(bytes) => group.append_column(&bytes, close)?,
                Stored::Elsewhere(file) => group.append_column(&file, close)?,
            }
        }
        group.close().map(drop)
    }
}

/// The Parquet form of a table's stored columns.
pub struct Encoder {
    pub fields: Fields,
    pub codecs: Vec<Codec>,
    pub compression: Compression,
    schema: SchemaDescriptor,
    properties: WriterPropertiesPtr,
}

impl Encoder {
    pub fn new(fields: Fields, sort_by: &[usize], compression: Compression) -> Result<Self> {
        let codecs = fields.iter().map(|field| Codec::new(field.data_type())).collect::<Result<Vec<_>>>()?;
        let stored = fields.iter().map(|field| types::field(field.name(), stored_type(field.data_type())));
        let stored = Schema::new(stored.collect::<Fields>());
        let schema = ArrowSchemaConverter::new().schema_root("spark_schema").convert(&stored)?;
        // Readers would take floats and nested values to be in Parquet's order, which is not Spark's.
        let declared =
            sort_by.iter().take_while(|&&at| !matches!(codecs[at].kind, Kind::Float | Kind::Double | Kind::Nested));
        let sorting: Vec<_> = declared
            .map(|&at| SortingColumn {
                column_idx: first_leaf(&schema, at) as i32,
                descending: false,
                nulls_first: true,
            })
            .collect();
        let properties = WriterProperties::builder()
            .set_compression(pages::parquet_codec(compression))
            .set_created_by(CREATED_BY.into())
            .set_sorting_columns(Some(sorting).filter(|sorting| !sorting.is_empty()));
        Ok(Self { fields, codecs, compression, schema, properties: properties.build().into() })
    }

    pub fn start_file<W: Write + Send>(&self, out: W) -> parquet::errors::Result<SerializedFileWriter<Sink<W>>> {
        SerializedFileWriter::new(Sink::new(out), self.schema.root_schema_ptr(), self.properties.clone())
    }

    /// Encodes the column at `index` and adds it to a row group, which has the columns before it.
    pub fn encode(
        &self,
        index: usize,
        column: Column,
        compressor: &mut Compressor,
        group: &mut RowGroup,
    ) -> Result<()> {
        let levels = Levels::of_rows(column.len());
        self.encode_field(&self.codecs[index], true, column, levels, compressor, group)
            .map_err(|cause| cause.within(format_args!("column '{}'", self.fields[index].name())))
    }

    /// `column` has a row for each slot of `levels` that reaches it.
    fn encode_field(
        &self,
        codec: &Codec,
        is_optional: bool,
        Column { mut values, valid }: Column,
        mut levels: Levels,
        compressor: &mut Compressor,
        group: &mut RowGroup,
    ) -> Result<()> {
        let valid = valid.filter(|valid| valid.contains(&false));
        if let Some(valid) = &valid {
            match &mut values {
                _ if !is_optional => refuse!("the key of a map is null"),
                Values::Ints(values) | Values::Codes(values) => drop_nulls(values, valid),
                Values::Bytes(Spans { spans, .. }) | Values::Nested(Nested { spans, .. }) => drop_nulls(spans, valid),
            }
        }
        if is_optional {
            levels.enter_optional(valid);
        }
        if let Values::Nested(nested) = values {
            if !matches!(codec.data_type, DataType::Struct(_)) {
                levels.enter_lists(&nested.spans);
            }
            let (fields, levels) = (child_fields(&codec.data_type), std::iter::repeat_n(levels, codec.children.len()));
            let children = nested.into_children().into_iter().zip(levels);
            return fields.iter().zip(&codec.children).zip(children).try_for_each(
                |((field, codec), (child, levels))| {
                    self.encode_field(codec, field.is_nullable(), child, levels, compressor, group)
                },
            );
        }
        let dictionary = codec.dictionary();
        let mut pages = Pages::new(self.schema.column(group.chunks.len()), compressor);
        match (&values, codec.kind) {
            (Values::Ints(values), kind) => leaf::numbers(&mut pages, &levels, values, kind)?,
            (Values::Codes(codes), _) => leaf::codes(&mut pages, &levels, codes, &dictionary)?,
            (Values::Bytes(bytes), Kind::Text) => leaf::bytes(&mut pages, &levels, bytes)?,
            (Values::Bytes(bytes), Kind::LongDecimal) => leaf::decimals(&mut pages, &levels, bytes)?,
            _ => refuse!("Spark has no type that stores {}", codec.data_type),
        }
        let (bytes, close) = pages.finish(self.compression)?;
        group.chunks.push(Chunk { pages: Stored::Here(bytes), close });
        Ok(())
    }

    /// Whether Spark needs its own schema in the footer to tell some column's type.
    pub fn needs_spark_schema(&self) -> bool {
        self.fields.iter().any(|field| stored_type(field.data_type()) != *field.data_type())
    }
}

fn drop_nulls<T: Copy>(values: &mut Vec<T>, valid: &[bool]) {
    let mut kept = 0;
    for (row, &valid) in valid.iter().enumerate() {
        values[kept] = values[row];
        kept += usize::from(valid);
    }
    values.truncate(kept);
}

/// Spark stores its intervals as plain numbers.
pub fn stored_type(data_type: &DataType) -> DataType {
    types::map_leaves(data_type, &mut |leaf| match leaf {
        DataType::Interval(_) => DataType::Int32,
        DataType::Duration(_) => DataType::Int64,
        other => other.clone(),
    })
}
