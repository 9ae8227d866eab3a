//! The partition folders that can hold rows which pass a query's filters.

use std::collections::BTreeSet;

use arrow::array::{AsArray, BooleanArray, StringArray};
use arrow::datatypes::Fields;
use bucketry_catalog::Entry;
use bucketry_layout::{names, partition, types};
use bucketry_storage::dataset::Partitions;
use chrono::{DateTime, Utc};
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, Result};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::Source;
use crate::Lake;
use crate::dialect::engine_schema;
use crate::error::engine;
use crate::exec::{batch, evaluate};
use crate::table::Table;
use crate::target::{Located, Target};

/// Beyond this many folders, one listing of all takes fewer requests, unless the filters leave under half.
const MANY_FOLDERS: usize = 64;

/// Whether the values of these columns alone decide a filter.
pub fn decide(columns: &Fields, filter: &Expr) -> bool {
    let used = filter.column_refs();
    !used.is_empty() && used.iter().all(|column| types::position(columns, &column.name).is_some())
}

/// Whether each partition passes all filters.
pub fn passing(partitions: &Partitions, filters: &[&Expr], session: &dyn Session) -> Result<Vec<bool>> {
    let (mut passing, schema) =
        (BooleanArray::from(vec![true; partitions.folders.len()]), engine_schema(&partitions.fields));
    let values = partitions
        .values
        .iter()
        .zip(schema.fields())
        .map(|(values, field)| types::conform(values, field.data_type()).map_err(engine));
    let folders = batch(&schema, values.collect::<Result<_>>()?, passing.len())?;
    for &filter in filters {
        let filter = session.create_physical_expr(filter.clone(), &DFSchema::try_from(folders.schema())?)?;
        passing = arrow::compute::and(&passing, evaluate(&filter, &folders)?.as_boolean())?;
    }
    Ok(passing.iter().map(|passes| passes == Some(true)).collect())
}

/// Opens a table of an object store, listing only the partitions that some scan of `plan` can need.
pub fn open_filtered(
    lake: &Lake,
    target: &Target,
    located: Located,
    plan: &LogicalPlan,
    now: DateTime<Utc>,
) -> crate::Result<Table> {
    let (state, mut scans) = (crate::plan::state(lake, now)?, Vec::new());
    state.optimize(plan)?.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && source_as_provider(&scan.source)?
                .downcast_ref::<Source>()
                .is_some_and(|source| source.table.target == *target)
        {
            scans.push(unnormalize_cols(scan.filters.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let walk = || wanted(lake, &located, &scans, &state);
    if let Some(folders) = walk()? {
        let folder = located.folder.clone().only(folders.clone());
        let version = lake.version_from(target, Located { folder, ..located.clone() })?;
        // A commit that came between the two listings would be seen in part.
        if walk()? == Some(folders) {
            return version.open_whole(lake, target);
        }
    }
    lake.version_from(target, located)?.open_whole(lake, target)
}

/// Walks down the levels that filters are about. `None` if it is as well to list everything.
fn wanted(
    lake: &Lake,
    located: &Located,
    scans: &[Vec<Expr>],
    session: &dyn Session,
) -> crate::Result<Option<Vec<String>>> {
    let Some(Entry::Table(table)) = &located.entry else { return Ok(None) };
    let columns = &table.fields[table.fields.len() - table.layout.partition_by.len()..];
    let decided = |filters: &'_ [Expr], depth: usize| -> Vec<Expr> {
        filters.iter().filter(|filter| decide(&columns[..depth].into(), filter)).cloned().collect()
    };
    let count = |depth: usize| scans.iter().map(|filters| decided(filters, depth).len()).sum::<usize>();
    if scans.iter().any(|filters| decided(filters, columns.len()).is_empty()) {
        return Ok(None);
    }
    let mut folders = vec![String::new()];
    for depth in (1..=columns.len()).take_while(|&depth| count(depth - 1) < count(columns.len())) {
        let mounted = located.registered.iter().flatten().filter(|(_, own)| own.is_some());
        let mounted = mounted.map(|(folder, _)| folder.split('/').take(depth).collect::<Vec<_>>().join("/"));
        let found: BTreeSet<_> = located.folder.subfolders(&folders)?.into_iter().chain(mounted).collect();
        let Some(partitions) = partitions_of(found, columns[..depth].into(), lake) else { return Ok(None) };
        let mut kept = vec![false; partitions.folders.len()];
        for filters in scans {
            let passes = passing(&partitions, &decided(filters, depth).iter().collect::<Vec<_>>(), session)?;
            kept.iter_mut().zip(passes).for_each(|(kept, passes)| *kept |= passes);
        }
        let all = kept.len();
        let left: Vec<_> =
            partitions.folders.into_iter().zip(kept).filter_map(|(folder, kept)| kept.then_some(folder)).collect();
        if left.len() > MANY_FOLDERS && 2 * left.len() > all && count(depth) == count(columns.len()) {
            return Ok((depth > 1).then_some(folders));
        }
        folders = left;
    }
    Ok(Some(if scans.is_empty() { Vec::new() } else { folders }))
}

/// The folders that are partitions by `fields`. `None` if a value does not fit its type.
fn partitions_of(folders: BTreeSet<String>, fields: Fields, lake: &Lake) -> Option<Partitions> {
    let fits = |pairs: &[(String, _)]| {
        pairs.len() == fields.len() && pairs.iter().zip(&fields).all(|(pair, field)| names::same(&pair.0, field.name()))
    };
    let (pairs, folders): (Vec<_>, _) =
        folders.into_iter().map(|folder| (partition::parse(&folder), folder)).filter(|(pairs, _)| fits(pairs)).unzip();
    let values = |at: usize| {
        let texts: StringArray = pairs.iter().map(|pairs| pairs[at].1.as_deref()).collect();
        partition::values(&texts, fields[at].data_type(), lake.time_zone()).ok()
    };
    Some(Partitions { values: (0..fields.len()).map(values).collect::<Option<_>>()?, fields, folders })
}
