//! Columns to Parquet column chunks.
//!
//! Flat types have an encoder of their own, which takes dictionary codes as they come. The parquet crate encodes
//! nested types and long decimals, and writes the structure of every file.

mod bits;
mod copy;
mod flat;
mod pages;
mod sink;

use std::io::Write;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields, Schema};
use bucketry_layout::{Compression, types};
use bytes::Bytes;
pub use pages::Compressor;
use pages::Pages;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::SortingColumn;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
pub use sink::Sink;

use crate::Result;
use crate::column::{Codec, Column, Kind, Values};
use crate::parquet_file::{CREATED_BY, Handle};

/// One encoded leaf column of a row group.
pub enum Chunk {
    Flat(Bytes, ColumnCloseResult),
    Nested(ArrowColumnChunk),
    /// It lies in another file.
    Copied(Handle, ColumnCloseResult),
}

#[derive(Default)]
pub struct RowGroup {
    pub rows: usize,
    pub chunks: Vec<Chunk>,
}

impl RowGroup {
    /// The size of the pages.
    pub fn bytes(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.close().bytes_written).sum()
    }

    /// About what the row group adds to the footer and the page index.
    pub fn footer_bytes(&self) -> u64 {
        let chunk = |chunk: &Chunk| {
            let ColumnCloseResult { metadata, offset_index, .. } = chunk.close();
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
        for chunk in &mut self.chunks {
            let close = match chunk {
                Chunk::Flat(_, close) | Chunk::Copied(_, close) => close,
                Chunk::Nested(chunk) => chunk.close_mut(),
            };
            (close.column_index, close.offset_index) = (None, None);
        }
    }

    pub fn append_to<W: Write + Send>(self, file: &mut SerializedFileWriter<W>) -> parquet::errors::Result<()> {
        let mut group = file.next_row_group()?;
        for chunk in self.chunks {
            match chunk {
                Chunk::Flat(bytes, close) => group.append_column(&bytes, close)?,
                Chunk::Copied(file, close) => group.append_column(&file, close)?,
                Chunk::Nested(chunk) => chunk.append_to_row_group(&mut group)?,
            }
        }
        group.close().map(drop)
    }
}

impl Chunk {
    fn close(&self) -> &ColumnCloseResult {
        match self {
            Self::Flat(_, close) | Self::Copied(_, close) => close,
            Self::Nested(chunk) => chunk.close(),
        }
    }
}

/// The Parquet form of a table's stored columns.
pub struct Encoder {
    pub fields: Fields,
    pub codecs: Vec<Codec>,
    pub compression: Compression,
    schema: SchemaDescriptor,
    properties: WriterPropertiesPtr,
    /// For each column, its first leaf, and the parquet crate's encoder if it needs that.
    leaves: Vec<(usize, Option<ArrowRowGroupWriterFactory>)>,
}

impl Encoder {
    pub fn new(fields: Fields, sort_by: &[usize], compression: Compression) -> Result<Self> {
        let codecs = fields.iter().map(|field| Codec::new(field.data_type())).collect::<Result<Vec<_>>>()?;
        let builder = WriterProperties::builder()
            .set_compression(pages::parquet_codec(compression))
            .set_created_by(CREATED_BY.into());
        let (mut columns, mut leaves, mut next_leaf) = (Vec::new(), Vec::new(), 0);
        for (field, codec) in fields.iter().zip(&codecs) {
            let alone = Arc::new(Schema::new([types::field(field.name(), stored_type(field.data_type()))]));
            let root = ArrowSchemaConverter::new().convert(&alone)?;
            let mut column = root.root_schema().get_fields()[0].clone();
            let mut factory = None;
            if codec.kind == Kind::Other {
                let file =
                    SerializedFileWriter::new(std::io::sink(), root.root_schema_ptr(), builder.clone().build().into())?;
                factory = Some(ArrowRowGroupWriterFactory::try_new(&file, alone)?);
            } else if let DataType::Decimal128(precision, scale) = field.data_type() {
                column = short_decimal(field.name(), codec.kind, *precision, *scale)?;
            }
            columns.push(column);
            leaves.push((next_leaf, factory));
            next_leaf += root.num_columns();
        }
        // Readers would take floats and nested values to be in Parquet's order, which is not Spark's.
        let declared =
            sort_by.iter().take_while(|&&at| !matches!(codecs[at].kind, Kind::Float | Kind::Double | Kind::Other));
        let sorting: Vec<_> = declared
            .map(|&at| SortingColumn { column_idx: leaves[at].0 as i32, descending: false, nulls_first: true })
            .collect();
        let properties =
            builder.set_sorting_columns(Some(sorting).filter(|sorting| !sorting.is_empty())).build().into();
        let schema =
            SchemaDescriptor::new(Type::group_type_builder("spark_schema").with_fields(columns).build()?.into());
        Ok(Self { fields, codecs, compression, schema, properties, leaves })
    }

    pub fn start_file<W: Write + Send>(&self, out: W) -> parquet::errors::Result<SerializedFileWriter<Sink<W>>> {
        SerializedFileWriter::new(Sink::new(out), self.schema.root_schema_ptr(), self.properties.clone())
    }

    /// Encodes the column at `index` and adds it to a row group.
    pub fn encode(
        &self,
        index: usize,
        column: Column,
        compressor: &mut Compressor,
        group: &mut RowGroup,
    ) -> Result<()> {
        let (codec, (leaf, _)) = (&self.codecs[index], &self.leaves[index]);
        if codec.kind == Kind::Other {
            return self.encode_arrays(index, &[codec.export(&column)?], group);
        }
        let (count, Column { mut values, valid }) = (column.len(), column);
        if let Some(valid) = &valid {
            match &mut values {
                Values::Ints(values) | Values::Codes(values) => drop_nulls(values, valid),
                Values::Bytes(bytes) => drop_nulls(&mut bytes.spans, valid),
            }
        }
        let (rows, dictionary) = (flat::Rows { count, valid: valid.as_deref() }, codec.dictionary());
        let mut pages = Pages::new(self.schema.column(*leaf), compressor);
        match &values {
            Values::Ints(values) => flat::numbers(&mut pages, rows, values, codec.kind)?,
            Values::Codes(codes) => flat::codes(&mut pages, rows, codes, &dictionary)?,
            Values::Bytes(bytes) => flat::bytes(&mut pages, rows, bytes)?,
        }
        let (bytes, close) = pages.finish(self.compression)?;
        group.chunks.push(Chunk::Flat(bytes, close));
        Ok(())
    }

    /// Likewise for a column of [`Kind::Other`] that is still in Arrow's form.
    pub fn encode_arrays(&self, index: usize, arrays: &[ArrayRef], group: &mut RowGroup) -> Result<()> {
        let stored = types::field(self.fields[index].name(), stored_type(self.fields[index].data_type()));
        let mut writers = self.leaves[index]
            .1
            .as_ref()
            .map(|factory| factory.create_column_writers(0))
            .transpose()?
            .unwrap_or_default();
        for array in arrays {
            let leaves = compute_leaves(&stored, &types::conform(array, stored.data_type())?)?;
            writers.iter_mut().zip(leaves).try_for_each(|(writer, leaf)| writer.write(&leaf))?;
        }
        writers
            .into_iter()
            .try_for_each(|writer| writer.close().map(|chunk| group.chunks.push(Chunk::Nested(chunk))))
            .map_err(Into::into)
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

fn short_decimal(name: &str, kind: Kind, precision: u8, scale: i8) -> parquet::errors::Result<TypePtr> {
    let builder =
        Type::primitive_type_builder(name, if kind == Kind::Int32 { Physical::INT32 } else { Physical::INT64 })
            .with_repetition(Repetition::OPTIONAL)
            .with_logical_type(Some(LogicalType::decimal(scale.into(), precision.into())))
            .with_precision(precision.into())
            .with_scale(scale.into());
    builder.build().map(Arc::new)
}
