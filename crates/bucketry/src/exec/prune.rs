//! Skips the row groups and pages of a file whose statistics rule a filter out, and the rows that a dictionary does.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::datatypes::SchemaRef;
use bucketry_layout::types;
use bucketry_storage::parquet_file::{ParquetFile, Request, Statistics, Test};
use datafusion::common::Column;
use datafusion::common::pruning::PruningStatistics;
use datafusion::physical_expr::conjunction;
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::scalar::ScalarValue;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{RowSelection, RowSelector};

use super::scan::one_nan;
use super::{Expression, batch, evaluate};

/// With fewer rows, reading the page index costs more than it can save.
const PAGED_ROWS: i64 = 20_000;

pub struct Pruner {
    schema: SchemaRef,
    /// Each with its column, if it has just one.
    predicates: Vec<(Arc<PruningPredicate>, Option<String>)>,
    tests: Vec<(String, Test)>,
}

/// The row groups of a file, or the pages of one column in some row groups.
struct Containers<'a> {
    schema: &'a SchemaRef,
    file: &'a ParquetFile,
    row_groups: &'a [usize],
    of_pages: bool,
    rows: UInt64Array,
}

impl Containers<'_> {
    fn bounds(&self, column: &Column, upper: bool) -> Option<ArrayRef> {
        let (converter, metadata) = (converter(self.file, &column.name)?, self.file.metadata());
        let groups = self.row_groups.iter().map(|&at| metadata.row_group(at));
        let bounds = match (self.of_pages, upper) {
            (false, false) => converter.row_group_mins(groups),
            (false, true) => converter.row_group_maxes(groups),
            (true, false) => converter.data_page_mins(metadata.page_index()?.as_ref(), self.row_groups),
            (true, true) => converter.data_page_maxes(metadata.page_index()?.as_ref(), self.row_groups),
        };
        // Bounds order like the table's values only if the file's type is, or widens to, the table's.
        let (bounds, wanted) = (bounds.ok()?, self.schema.field_with_name(&column.name).ok()?.data_type());
        types::widens(&types::to_spark(bounds.data_type()).ok()?, &types::to_spark(wanted).ok()?)
            .then(|| types::conform(&bounds, wanted).ok())?
            .filter(|bounds| bounds.len() == self.rows.len())
    }
}

fn converter<'a>(file: &'a ParquetFile, name: &str) -> Option<StatisticsConverter<'a>> {
    let (leaf, field) = file.prunable(name)?;
    let converter = StatisticsConverter::from_column_index(leaf, field, file.metadata().file_metadata().schema_descr());
    Some(converter.ok()?.with_missing_null_counts_as_zero(false))
}

impl PruningStatistics for Containers<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, false)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, true)
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let (converter, metadata) = (converter(self.file, &column.name)?, self.file.metadata());
        let counts = match self.of_pages {
            true => converter.data_page_null_counts(metadata.page_index()?.as_ref(), self.row_groups),
            false => converter.row_group_null_counts(self.row_groups.iter().map(|&at| metadata.row_group(at))),
        };
        Some(Arc::new(counts.ok().filter(|counts| counts.len() == self.rows.len())?))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.rows.clone()))
    }

    fn contained(&self, _column: &Column, _values: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

/// For each column, all the filters that are about it alone. One that fails on some value rules nothing out.
fn tests(filters: &[Expression], schema: &SchemaRef) -> Vec<(String, Test)> {
    let mut by_column = std::collections::BTreeMap::<usize, Vec<Expression>>::new();
    for filter in filters {
        if let [column] = &collect_columns(filter).into_iter().collect::<Vec<_>>()[..] {
            by_column.entry(column.index()).or_default().push(filter.clone());
        }
    }
    let test = |(at, filters)| {
        let alone = Arc::new(schema.project(&[at]).ok()?);
        let (name, condition) =
            (schema.field(at).name().clone(), reassign_expr_columns(conjunction(filters), &alone).ok()?);
        let test = move |values: &ArrayRef| {
            let values = batch(&alone, vec![one_nan(values.clone())], values.len()).ok()?;
            evaluate(&condition, &values).ok()?.as_boolean_opt().cloned()
        };
        Some((name, Arc::new(test) as Test))
    };
    by_column.into_iter().filter_map(test).collect()
}

impl Pruner {
    /// A row must pass every one of `filters`, which are over `schema`.
    pub fn new(filters: Vec<Expression>, schema: SchemaRef) -> Self {
        let predicate = |filter: Expression| {
            let columns = collect_columns(&filter);
            let only = columns.iter().next().filter(|_| columns.len() == 1).map(|column| column.name().to_owned());
            let builder = PruningPredicateBuilder::new().with_file_schema(schema.clone()).with_max_in_list_size(200);
            Some((builder.build(filter)?, only))
        };
        Self {
            tests: tests(&filters, &schema),
            predicates: filters.into_iter().filter_map(predicate).collect(),
            schema,
        }
    }

    /// What [`Self::narrow`] needs of a footer.
    pub fn statistics(&self) -> Statistics {
        if self.predicates.is_empty() { Statistics::Skipped } else { Statistics::Kept }
    }

    /// Narrows a request to what may hold matching rows. A predicate that cannot be evaluated rules nothing out.
    pub fn narrow(
        &self,
        file: &mut ParquetFile,
        mut row_groups: Vec<usize>,
        request: &mut Request,
    ) -> bucketry_storage::Result<()> {
        for (predicate, _) in &self.predicates {
            let rows = row_groups.iter().map(|&at| file.metadata().row_group(at).num_rows() as u64).collect();
            if let Ok(kept) = predicate.prune(&Containers {
                schema: &self.schema,
                file,
                row_groups: &row_groups,
                of_pages: false,
                rows,
            }) {
                row_groups = row_groups.into_iter().zip(kept).filter_map(|(at, kept)| kept.then_some(at)).collect();
            }
        }
        let rows: i64 = row_groups.iter().map(|&at| file.metadata().row_group(at).num_rows()).sum();
        let single = self.predicates.iter().filter_map(|(predicate, column)| Some((predicate, column.as_ref()?)));
        if rows >= PAGED_ROWS && single.clone().any(|(_, column)| file.prunable(column).is_some()) {
            file.load_page_index()?;
            let selections = single.filter_map(|(predicate, column)| self.pages(file, &row_groups, predicate, column));
            request.selection = selections.reduce(|left, right| left.intersection(&right));
        }
        request.row_groups = Some(row_groups);
        request.tests.clone_from(&self.tests);
        Ok(())
    }

    fn pages(
        &self,
        file: &ParquetFile,
        row_groups: &[usize],
        predicate: &PruningPredicate,
        column: &str,
    ) -> Option<RowSelection> {
        let metadata = file.metadata();
        let rows = converter(file, column)?
            .data_page_row_counts(metadata.page_index()?.as_ref(), metadata.row_groups(), row_groups)
            .ok()??;
        let kept = predicate
            .prune(&Containers { schema: &self.schema, file, row_groups, of_pages: true, rows: rows.clone() })
            .ok()?;
        let selector = |(&rows, &kept): (&u64, &bool)| {
            if kept { RowSelector::select(rows as usize) } else { RowSelector::skip(rows as usize) }
        };
        kept.contains(&false).then(|| rows.values().iter().zip(&kept).map(selector).collect())
    }
}
