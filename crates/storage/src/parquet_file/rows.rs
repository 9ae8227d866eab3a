//! Reads some columns of a file in batches, each column by our own decoder or else by the parquet crate's.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use bucketry_layout::{names, types};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
};

use super::{Handle, ParquetFile, guarded, retyped};
use crate::Result;
use crate::decode::{self, Part};
use crate::source::{Batch, Batches};

/// A batch ends with its row group, and so has one dictionary, unless that leaves it fewer rows than this.
const LEAST_ROWS: usize = 512;

/// Says of some values of a column which can be in a row that is wanted. `None` if it cannot tell.
pub type Test = Arc<dyn Fn(&ArrayRef) -> Option<BooleanArray> + Send + Sync>;

/// The rows and columns to read.
#[derive(Clone)]
pub struct Request {
    /// Matched by name. A column that the file lacks is null.
    pub fields: Fields,
    pub row_groups: Option<Vec<usize>>,
    pub selection: Option<RowSelection>,
    /// By column. Rows that fail one may be left out, where that is cheap.
    pub tests: Vec<(String, Test)>,
    pub batch_rows: usize,
    /// Lets strings come as dictionaries and decimals as 64 bits, where the file has them so.
    pub narrow: bool,
}

impl Request {
    pub fn new(fields: Fields, batch_rows: usize) -> Self {
        Self { fields, row_groups: None, selection: None, tests: Vec::new(), batch_rows, narrow: false }
    }
}

enum Origin {
    Missing,
    /// A position among the crate's columns.
    Crate(usize),
    Own(Box<Own>),
}

struct Own {
    reader: decode::Reader,
    keeps_dictionary: bool,
    test: Option<Test>,
    /// The latest dictionary as it is stored and as it is wanted, and which of its entries pass the test.
    dictionary: Option<(ArrayRef, ArrayRef, Vec<bool>)>,
}

struct Rows {
    file: ParquetFile,
    narrow: bool,
    batch_rows: usize,
    columns: Vec<(FieldRef, Origin)>,
    others: Option<ParquetRecordBatchReader>,
    /// The rows left in each row group, the current one last.
    left: Vec<usize>,
}

impl ParquetFile {
    pub fn read(&self, request: Request) -> Result<Batches<'static>> {
        let Request { fields, row_groups, selection, tests, batch_rows, narrow } = request;
        let row_groups = row_groups.unwrap_or_else(|| (0..self.metadata.num_row_groups()).collect());
        let positions: Vec<_> = fields.iter().map(|field| types::position(&self.stored, field.name())).collect();
        let schema = self.metadata.file_metadata().schema_descr();
        let handle = Arc::new(self.expecting(
            &ProjectionMask::roots(schema, positions.iter().flatten().copied()),
            &row_groups,
            selection.clone(),
        ));
        let (mut columns, mut others) = (Vec::new(), Vec::new());
        for (field, at) in fields.iter().zip(positions) {
            let origin = at.map(|at| {
                let chunks = self.chunks(at, &row_groups);
                let data_type = super::decoded_type(self.stored[at].data_type(), field.data_type(), narrow, &chunks);
                if selection.is_some() || !decode::supports(&chunks, &data_type) {
                    others.push((at, data_type));
                    return Ok(Origin::Crate(at));
                }
                let reader = guarded(&self.path, || {
                    decode::Reader::new(
                        handle.clone(),
                        self.metadata.clone(),
                        self.leaf(at),
                        row_groups.clone(),
                        &data_type,
                    )
                })?;
                let test = tests.iter().find(|(name, _)| names::same(name, field.name())).map(|(_, test)| test.clone());
                let keeps_dictionary = matches!(data_type, DataType::Dictionary(..));
                Ok::<_, crate::Error>(Origin::Own(Own { reader, keeps_dictionary, test, dictionary: None }.into()))
            });
            columns.push((field.clone(), origin.transpose()?.unwrap_or(Origin::Missing)));
        }
        others.sort_by_key(|other| other.0);
        others.dedup_by_key(|other| other.0);
        for (_, origin) in &mut columns {
            if let Origin::Crate(at) = origin {
                *at = others.partition_point(|other| other.0 < *at);
            }
        }
        let left = row_groups.iter().rev().map(|&at| self.metadata.row_group(at).num_rows().max(0) as usize).collect();
        let others = (!others.is_empty() || selection.is_some())
            .then(|| self.crate_reader(&handle, others, row_groups, selection, batch_rows));
        let mut rows = Rows { file: self.clone(), narrow, batch_rows, columns, others: others.transpose()?, left };
        Ok(Box::new(std::iter::from_fn(move || rows.next().transpose())))
    }

    /// `columns` are positions among the file's, in order, each with the type to decode it to.
    fn crate_reader(
        &self,
        handle: &Handle,
        columns: Vec<(usize, DataType)>,
        row_groups: Vec<usize>,
        selection: Option<RowSelection>,
        batch_rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        let mut decoded = self.stored.to_vec();
        columns.iter().for_each(|(at, data_type)| decoded[*at] = retyped(&decoded[*at], data_type.clone()));
        guarded(&self.path, || {
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(decoded)));
            let metadata = ArrowReaderMetadata::try_new(self.metadata.clone(), options)?;
            let projection = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().map(|column| column.0));
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(handle.clone(), metadata)
                .with_projection(projection)
                .with_row_groups(row_groups)
                .with_batch_size(batch_rows);
            selection.into_iter().fold(builder, ParquetRecordBatchReaderBuilder::with_row_selection).build()
        })
    }

    /// Gives decoded values the type of `field`, and today's calendar.
    fn converted(&self, array: ArrayRef, field: &FieldRef, narrow: bool) -> Result<ArrayRef> {
        if narrow && matches!(array.data_type(), DataType::Dictionary(..) | DataType::Decimal64(..)) {
            return Ok(array);
        }
        let convert = || {
            let array = types::conform(&array, field.data_type())?;
            self.legacy.map_or_else(|| Ok(array.clone()), |legacy| legacy.rebase(&array))
        };
        convert().map_err(|error| error.within(format_args!("column '{}' of {}", field.name(), self.path.display())))
    }
}

impl Rows {
    /// The size of the next batch, where the crate's reader does not set it.
    fn next_rows(&mut self) -> usize {
        let mut rows = 0;
        while rows < LEAST_ROWS.min(self.batch_rows)
            && let Some(left) = self.left.pop()
        {
            let taken = left.min(self.batch_rows - rows);
            self.left.extend((taken < left).then_some(left - taken));
            rows += taken;
        }
        rows
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        let others = self
            .others
            .as_mut()
            .map(|reader| guarded(&self.file.path, || Ok(reader.next().transpose()?)))
            .transpose()?;
        let rows = others
            .as_ref()
            .map(|batch| batch.as_ref().map_or(0, |batch| batch.num_rows()))
            .unwrap_or_else(|| self.next_rows());
        if rows == 0 {
            return Ok(None);
        }
        let (file, narrow, others) = (&self.file, self.narrow, others.flatten());
        let (mut parts, mut kept) = (Vec::<Option<Part>>::new(), None);
        for (field, origin) in &mut self.columns {
            let Origin::Own(own) = origin else {
                parts.push(None);
                continue;
            };
            let part = guarded(&file.path, || own.reader.next(rows))?;
            if part.is_coded && !own.dictionary.as_ref().is_some_and(|known| Arc::ptr_eq(&known.0, &part.values)) {
                let values = file.converted(guarded(&file.path, || own.reader.typed(&part.values))?, field, narrow)?;
                let passes =
                    own.test.as_ref().and_then(|test| test(&values)).filter(|outcome| outcome.len() == values.len());
                own.dictionary =
                    Some((part.values.clone(), values, passes.as_ref().map(decode::passes).unwrap_or_default()));
            }
            if let Some((.., passes)) =
                own.dictionary.as_ref().filter(|known| part.is_coded && known.2.contains(&false))
            {
                part.sift(passes, kept.get_or_insert_with(|| vec![true; rows]));
            }
            parts.push(Some(part));
        }
        let kept: Option<UInt32Array> = kept.as_deref().and_then(decode::survivors);
        let rows = kept.as_ref().map_or(rows, Array::len);
        let column = |((field, origin), part): (&(FieldRef, Origin), Option<Part>)| match (origin, part, &others) {
            (Origin::Own(own), Some(part), _) => match own.dictionary.as_ref().filter(|_| part.is_coded) {
                Some((_, values, _)) => {
                    match part.as_dictionary(values).filter(|_| own.keeps_dictionary && kept.is_none()) {
                        Some(coded) => Ok(coded),
                        None => guarded(&file.path, || part.pick(values, kept.as_ref())),
                    }
                }
                None => file.converted(
                    guarded(&file.path, || own.reader.typed(&part.pick(&part.values, kept.as_ref())?))?,
                    field,
                    narrow,
                ),
            },
            (Origin::Crate(at), _, Some(batch)) => {
                let array = batch.column(*at);
                file.converted(
                    kept.as_ref().map_or_else(|| Ok(array.clone()), |kept| take(array, kept, None))?,
                    field,
                    narrow,
                )
            }
            _ => Ok(new_null_array(field.data_type(), rows)),
        };
        Ok(Some(Batch { columns: self.columns.iter().zip(parts).map(column).collect::<Result<_>>()?, rows }))
    }
}
