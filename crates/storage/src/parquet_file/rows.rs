//! Reads some columns of files in batches, each column by our own decoder or else by the parquet crate's.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use bucketry_layout::{names, types};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
};

use super::{Handle, ParquetFile, guarded, retyped};
use crate::decode::{self, Part, RowGroup, Tree};
use crate::source::{Batch, Batches};
use crate::{Resources, Result};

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
    /// Each takes some of a batch's columns.
    pub threads: usize,
}

impl Request {
    pub fn new(fields: Fields, batch_rows: usize) -> Self {
        Self { fields, row_groups: None, selection: None, tests: Vec::new(), batch_rows, narrow: false, threads: 1 }
    }
}

enum Origin {
    Missing,
    /// A position among the crate's columns.
    Crate(usize),
    Own(Box<Own>),
    /// With whether its arrays are a narrow form of the column already.
    Tree(Tree, bool),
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
    threads: Resources,
    batch_rows: usize,
    columns: Vec<(FieldRef, Origin)>,
    /// The crate's reader for each file that has rows left, the current one last. `None` if it has no columns.
    others: Option<Vec<ParquetRecordBatchReader>>,
    /// The rows left in each row group, the current one last.
    left: Vec<usize>,
    /// A batch goes on into the next row group, or the crate's next file, while it has fewer rows.
    least_rows: usize,
}

/// Reads files that are alike, each with its row groups, in batches that may span them. The request has no selection.
pub fn read_together(files: Vec<(ParquetFile, Vec<usize>)>, request: Request) -> Result<Batches<'static>> {
    let mut rows = Rows::new(&files, &request)?;
    // An error names the first file, so each is read alone to find the one at fault.
    let blame = move |error| {
        let fault = |(file, row_groups): &(ParquetFile, Vec<usize>)| {
            let alone = file.read(Request { row_groups: Some(row_groups.clone()), ..request.clone() });
            alone.and_then(|mut batches| batches.try_for_each(|batch| batch.map(drop))).err()
        };
        files.iter().filter(|_| files.len() > 1).find_map(fault).unwrap_or(error)
    };
    Ok(Box::new(std::iter::from_fn(move || rows.next().map_err(&blame).transpose())))
}

impl ParquetFile {
    pub fn read(&self, mut request: Request) -> Result<Batches<'static>> {
        let row_groups = request.row_groups.take().unwrap_or_else(|| (0..self.metadata.num_row_groups()).collect());
        read_together(vec![(self.clone(), row_groups)], request)
    }

    /// `columns` are positions among the file's, in order, each with the type to decode it to.
    fn crate_reader(
        &self,
        handle: &Handle,
        columns: &[(usize, DataType)],
        row_groups: Vec<usize>,
        selection: Option<RowSelection>,
        batch_rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        let mut decoded = self.columns.stored.to_vec();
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

    /// Our decoder for a nested column, if it takes every leaf.
    fn tree(&self, groups: &Arc<[RowGroup]>, column: usize, wanted: &FieldRef, narrow: bool) -> Option<Origin> {
        let (stored, mut leaf) = (&self.columns.stored[column], self.leaf(column));
        let is_kept = |own: &DataType| types::to_spark(own).is_ok_and(|spark| spark == *own);
        let narrow = narrow
            && self.legacy.is_none()
            && !types::has_leaf(stored.data_type(), |own| !is_kept(own))
            && types::to_spark(stored.data_type()).is_ok_and(|spark| spark == *wanted.data_type());
        let decoded = types::map_leaves(stored.data_type(), &mut |own| {
            leaf += 1;
            super::decoded_type(own, own, narrow, &decode::chunks(groups, leaf - 1))
        });
        Some(Origin::Tree(Tree::new(groups, self.leaf(column), retyped(stored, decoded))?, narrow))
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
    /// There is at least one file.
    fn new(files: &[(ParquetFile, Vec<usize>)], request: &Request) -> Result<Self> {
        let (Request { fields, selection, tests, .. }, &Request { batch_rows, narrow, .. }) = (request, request);
        let (first, stored) = (&files[0].0, &files[0].0.columns.stored);
        // Most requests are for all columns, in the file's order.
        let position = |(at, field): (usize, &FieldRef)| match stored.get(at) {
            Some(own) if own.name() == field.name() => Some(at),
            _ => types::position(stored, field.name()),
        };
        let positions: Vec<_> = fields.iter().enumerate().map(position).collect();
        let schema = first.metadata.file_metadata().schema_descr();
        let wanted = ProjectionMask::roots(schema, positions.iter().flatten().copied());
        let handles: Vec<_> =
            files.iter().map(|(file, row_groups)| file.expecting(&wanted, row_groups, selection.clone())).collect();
        let groups = files.iter().zip(&handles).flat_map(|((file, row_groups), handle)| {
            row_groups.iter().map(|&at| RowGroup { file: handle.clone(), metadata: file.metadata.clone(), at })
        });
        let groups: Arc<[RowGroup]> = groups.collect();
        let (mut columns, mut others) = (Vec::new(), Vec::new());
        for (field, at) in fields.iter().zip(positions) {
            let origin = at.map_or(Origin::Missing, |at| {
                let leaf = first.leaf(at);
                if stored[at].data_type().is_nested()
                    && selection.is_none()
                    && let Some(tree) = first.tree(&groups, at, field, narrow)
                {
                    return tree;
                }
                let chunks = decode::chunks(&groups, leaf);
                let data_type = super::decoded_type(stored[at].data_type(), field.data_type(), narrow, &chunks);
                let Some(form) = decode::form(&chunks, &data_type).filter(|_| selection.is_none()) else {
                    others.push((at, data_type));
                    return Origin::Crate(at);
                };
                let reader = decode::Reader::new(groups.clone(), leaf, form);
                let test = tests.iter().find(|(name, _)| names::same(name, field.name())).map(|(_, test)| test.clone());
                let keeps_dictionary = matches!(data_type, DataType::Dictionary(..));
                Origin::Own(Own { reader, keeps_dictionary, test, dictionary: None }.into())
            });
            columns.push((field.clone(), origin));
        }
        others.sort_by_key(|other| other.0);
        others.dedup_by_key(|other| other.0);
        for (_, origin) in &mut columns {
            if let Origin::Crate(at) = origin {
                *at = others.partition_point(|other| other.0 < *at);
            }
        }
        let readers = files.iter().zip(&handles).rev().map(|((file, row_groups), handle)| {
            file.crate_reader(handle, &others, row_groups.clone(), selection.clone(), batch_rows)
        });
        Ok(Self {
            others: (!others.is_empty() || selection.is_some()).then(|| readers.collect()).transpose()?,
            left: groups.iter().rev().map(|group| group.metadata().num_rows().max(0) as usize).collect(),
            least_rows: if files.len() > 1 { batch_rows } else { LEAST_ROWS.min(batch_rows) },
            file: first.clone(),
            narrow,
            threads: Resources::new(request.threads, 0),
            batch_rows,
            columns,
        })
    }

    /// The size of the next batch, where the crate's reader does not set it.
    fn next_rows(&mut self) -> usize {
        let mut rows = 0;
        while rows < self.least_rows
            && let Some(left) = self.left.pop()
        {
            let taken = left.min(self.batch_rows - rows);
            self.left.extend((taken < left).then_some(left - taken));
            rows += taken;
        }
        rows
    }

    /// The next rows of the crate's columns.
    fn next_others(&mut self) -> parquet::errors::Result<Option<RecordBatch>> {
        let (mut batches, mut rows) = (Vec::new(), 0);
        while let Some(readers) = self.others.as_mut().filter(|_| 2 * rows < self.least_rows)
            && let Some(reader) = readers.last_mut()
        {
            match reader.next().transpose()? {
                Some(batch) => {
                    rows += batch.num_rows();
                    batches.push(batch);
                }
                None => drop(readers.pop()),
            }
        }
        Ok(if batches.len() > 1 { Some(concat_batches(&batches[0].schema(), &batches)?) } else { batches.pop() })
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        let others = guarded(&self.file.path.clone(), || self.next_others())?;
        let rows =
            if self.others.is_some() { others.as_ref().map_or(0, RecordBatch::num_rows) } else { self.next_rows() };
        if rows == 0 {
            return Ok(None);
        }
        let (file, narrow) = (&self.file, self.narrow);
        let decode = |(field, origin): &mut (FieldRef, Origin)| match origin {
            Origin::Own(own) => own.next(file, field, narrow, rows).map(Some),
            _ => Ok(None),
        };
        let (parts, mut kept) = (self.threads.map(&mut self.columns, decode)?, None);
        for ((_, origin), part) in self.columns.iter().zip(&parts) {
            if let (Origin::Own(own), Some(part @ Part { is_coded: true, .. })) = (origin, part)
                && let Some((.., passes)) = own.dictionary.as_ref().filter(|known| known.2.contains(&false))
            {
                part.sift(passes, kept.get_or_insert_with(|| vec![true; rows]));
            }
        }
        let kept: Option<UInt32Array> = kept.as_deref().and_then(decode::survivors);
        let kept_rows = kept.as_ref().map_or(rows, Array::len);
        let picked = |array: &ArrayRef| kept.as_ref().map_or_else(|| Ok(array.clone()), |kept| take(array, kept, None));
        let column = |((field, origin), part): (&mut (FieldRef, Origin), Option<Part>)| match (origin, part, &others) {
            (Origin::Own(own), Some(part), _) => own.array(file, field, narrow, &part, kept.as_ref()),
            (Origin::Crate(at), _, Some(batch)) => file.converted(picked(batch.column(*at))?, field, narrow),
            (Origin::Tree(tree, is_narrow), ..) => {
                let array = picked(&guarded(&file.path, || tree.next(rows))?)?;
                if *is_narrow { Ok(array) } else { file.converted(array, field, narrow) }
            }
            _ => Ok(new_null_array(field.data_type(), kept_rows)),
        };
        let columns = self.threads.map(self.columns.iter_mut().zip(parts), column)?;
        Ok(Some(Batch { columns, rows: kept_rows }))
    }
}

impl Own {
    /// The next rows. A new dictionary gets the type of `field`, and is tested.
    fn next(&mut self, file: &ParquetFile, field: &FieldRef, narrow: bool, rows: usize) -> Result<Part> {
        let part = guarded(&file.path, || self.reader.next(rows))?;
        if part.is_coded && !self.dictionary.as_ref().is_some_and(|known| Arc::ptr_eq(&known.0, &part.values)) {
            let values = file.converted(guarded(&file.path, || self.reader.typed(&part.values))?, field, narrow)?;
            let passes =
                self.test.as_ref().and_then(|test| test(&values)).filter(|outcome| outcome.len() == values.len());
            self.dictionary =
                Some((part.values.clone(), values, passes.as_ref().map(decode::passes).unwrap_or_default()));
        }
        Ok(part)
    }

    /// The rows of the latest part, or those that are `kept`.
    fn array(
        &self,
        file: &ParquetFile,
        field: &FieldRef,
        narrow: bool,
        part: &Part,
        kept: Option<&UInt32Array>,
    ) -> Result<ArrayRef> {
        let Some((_, values, _)) = self.dictionary.as_ref().filter(|_| part.is_coded) else {
            let array = guarded(&file.path, || self.reader.typed(&part.pick(&part.values, kept)?))?;
            return file.converted(array, field, narrow);
        };
        match part.as_dictionary(values).filter(|_| self.keeps_dictionary && kept.is_none()) {
            Some(coded) => Ok(coded),
            None => guarded(&file.path, || part.pick(values, kept)),
        }
    }
}
