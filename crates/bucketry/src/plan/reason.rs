//! Says why a shuffle could not be avoided, and which layout would avoid it.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bucketry_layout::hash::HashKind;
use bucketry_layout::{names, types};
use bucketry_storage::parquet_file::{ParquetFile, Statistics, is_small_dictionary};
use datafusion::common::JoinSide;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::locality::{common_units, join_columns};
use crate::exec::few_groups::FewGroups;
use crate::exec::merge_join::MergeJoin;
use crate::exec::scan::{Scan, Selection};
use crate::exec::{self, Expression, Plan, as_operator, listed};

const SWITCHED_OFF: &str =
    "bucket planning is off. SET spark.sql.sources.bucketing.enabled = true to use the tables' buckets.";

/// The column of a table that a key is.
struct Origin {
    selection: Arc<Selection>,
    name: String,
    data_type: DataType,
}

fn origin(plan: &Plan, key: &Expression) -> Option<Origin> {
    match key.downcast_ref::<CastExpr>() {
        Some(cast) => origin(plan, cast.expr()),
        None => origin_of_column(plan, key.downcast_ref::<Column>()?.index()),
    }
}

fn origin_of_column(plan: &Plan, at: usize) -> Option<Origin> {
    let inputs = exec::inputs(plan);
    if let Some((_, scan)) = as_operator::<Scan>(plan) {
        let field = scan.selection.fields.get(at)?;
        return Some(Origin {
            selection: scan.selection.clone(),
            name: field.name().clone(),
            data_type: field.data_type().clone(),
        });
    }
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        return origin(inputs[0], &projection.expr().get(at)?.expr);
    }
    if let Some((_, FewGroups(grouping))) = as_operator(plan) {
        return origin(inputs[0], grouping.keys.get(at)?);
    }
    if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        return origin(inputs[0], &aggregate.group_expr().expr().get(at)?.0);
    }
    let columns = plan
        .downcast_ref::<HashJoinExec>()
        .map(join_columns)
        .or_else(|| Some(as_operator::<MergeJoin>(plan)?.1.columns.clone()));
    match columns {
        Some(columns) => {
            origin_of_column(inputs[usize::from(columns.get(at)?.side == JoinSide::Right)], columns[at].index)
        }
        None => inputs.iter().find_map(|input| {
            origin_of_column(input, input.schema().index_of(plan.schema().fields().get(at)?.name()).ok()?)
        }),
    }
}

/// The keys as columns of the one table that they all come from.
fn of_one_table(plan: &Plan, keys: &[Expression]) -> Option<Vec<Origin>> {
    let origins = keys.iter().map(|key| origin(plan, key)).collect::<Option<Vec<_>>>()?;
    origins.iter().all(|other| Arc::ptr_eq(&other.selection, &origins[0].selection)).then_some(origins)
}

/// The columns as a shell takes them after `--bucket-by`.
fn flag_value<'a>(origins: impl Iterator<Item = &'a Origin>) -> String {
    let columns: Vec<&str> = origins.map(|origin| origin.name.as_str()).collect();
    names::shell_word(&names::comma_list(&columns))
}

/// `None` if the table's buckets suit the keys.
fn table_fault(origins: &[Origin], like: &str) -> Option<String> {
    let (source, keys) = (&origins[0].selection.source, flag_value(origins.iter()));
    let (table, layout) = (&source.table.target, &source.table.definition.layout);
    let is_key = |column: &String| origins.iter().any(|origin| names::same(&origin.name, column));
    let advice = format!("Bucket it with --bucket-by {keys}{like}.");
    Some(match (&layout.buckets, &source.trust.buckets) {
        _ if layout.partition_by.iter().any(is_key)
            && layout.buckets.as_ref().is_none_or(|spec| !spec.columns().iter().all(is_key)) =>
        {
            format!(
                "{table} is partitioned by a key, and folders do not spare a shuffle. Bucket it by {keys} instead of partitioning."
            )
        }
        (None, _) => format!("{table} is not bucketed. {advice}"),
        (Some(spec), _) if !spec.columns().iter().all(is_key) => {
            format!("{table} has {spec}, and the keys here are {keys}. {advice}")
        }
        (_, Err(fault)) => format!("the buckets of {table} cannot be used: {fault}. Run: bucketry compact {table}"),
        _ => return None,
    })
}

fn computed(keys: &[Expression]) -> String {
    format!(
        "the keys ({}) are not plain columns of one table. Store them as columns, and bucket by those.",
        listed(keys)
    )
}

const MOVED_EARLIER: &str = "the rows left their buckets earlier, in a full join, a limit, a union or another shuffle. Write that result to a table bucketed by these keys.";

/// For an aggregation or a window.
pub fn for_keys(input: &Plan, keys: &[Expression], bucketing: bool) -> String {
    match of_one_table(input, keys) {
        _ if !bucketing => SWITCHED_OFF.to_owned(),
        Some(origins) => table_fault(&origins, "").unwrap_or_else(|| MOVED_EARLIER.to_owned()),
        None => computed(keys),
    }
}

/// For input `at` of a join.
pub fn for_join(on: &[(Expression, Expression)], inputs: [&Plan; 2], at: usize, bucketing: bool) -> String {
    let keys =
        |side: usize| on.iter().map(|pair| if side == 0 { &pair.0 } else { &pair.1 }.clone()).collect::<Vec<_>>();
    let (Some(own), Some(other), true) =
        (of_one_table(inputs[at], &keys(at)), of_one_table(inputs[1 - at], &keys(1 - at)), bucketing)
    else {
        return for_keys(inputs[at], &keys(at), bucketing);
    };
    let [table, partner] = [&own, &other].map(|origins| &origins[0].selection.source.table);
    let like = if table_fault(&other, "").is_none() { format!(" --like {}", partner.target) } else { String::new() };
    if let Some((own, other)) =
        own.iter().zip(&other).find(|(own, other)| HashKind::of(&own.data_type) != HashKind::of(&other.data_type))
    {
        let [ours, theirs] = [own, other].map(|origin| types::sql_name(&origin.data_type).to_uppercase());
        return format!(
            "type mismatch: {}.{} is {ours} and {}.{} is {theirs}, which hash differently. Store both as one type, bucketed alike.",
            table.target, own.name, partner.target, other.name
        );
    }
    table_fault(&own, &like).unwrap_or_else(|| {
        match (&table.definition.layout.buckets, &partner.definition.layout.buckets) {
            (Some(ours), Some(theirs)) if !like.is_empty() => {
                let (pairs, columns) = (
                    |origins: &[Origin], columns: &[String]| {
                        columns
                            .iter()
                            .map(|name| origins.iter().position(|origin| origin.name == *name))
                            .collect::<Vec<_>>()
                    },
                    theirs.columns(),
                );
                let fault = match common_units(ours.count() as usize, theirs.count() as usize) {
                    _ if pairs(&own, ours.columns()) != pairs(&other, columns) => {
                        "their keys differ, or stand in another order"
                    }
                    None => "the counts have no common divisor",
                    Some(_) => return MOVED_EARLIER.to_owned(),
                };
                let wanted = flag_value(pairs(&other, columns).into_iter().flatten().map(|at| &own[at]));
                format!(
                    "{} has {ours} and {} has {theirs}: {fault}. Bucket it with --bucket-by {wanted}{like}.",
                    table.target, partner.target
                )
            }
            _ => MOVED_EARLIER.to_owned(),
        }
    })
}

/// Whether partial results by these keys are about as many as the rows, so that moving them is a shuffle of the table.
/// So it is for a bucket key, and for a column that its file could not keep in a small dictionary.
pub fn has_many_values(input: &Plan, keys: &[Expression]) -> bool {
    keys.iter().filter_map(|key| origin(input, key)).any(|Origin { selection, name, data_type }| {
        let is_varied = || {
            let member = selection.member(*selection.members.first()?);
            let file = ParquetFile::open_footer(&member.file, Statistics::Skipped)
                .ok()
                .filter(|_| member.facts.rows >= 10_000 && data_type != DataType::Boolean)?;
            Some(!file.chunks_of(&name).into_iter().take(1).all(is_small_dictionary))
        };
        selection.source.table.definition.layout.bucket_columns().contains(&name) || is_varied() == Some(true)
    })
}
