//! Building arrays, maps and structs, and reaching into them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array, make_comparator};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, interleave, is_null, nullif, take};
use arrow::datatypes::{DataType, Int32Type};
use bucketry_layout::types;
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, lit};
use datafusion::scalar::ScalarValue;

use super::kernel::{Kernel, constant_text, fail};
use super::typing::Scope;
use super::{cast, engine_type};

pub fn array(scope: Scope, elements: Vec<Expr>) -> Result<Expr> {
    let element = types::field("element", scope.common_type(&elements)?);
    if elements.is_empty() {
        return Ok(lit(ScalarValue::List(Arc::new(ListArray::new(
            element,
            OffsetBuffer::new_zeroed(1),
            arrow::array::new_empty_array(&DataType::Null),
            None,
        )))));
    }
    let data_type = DataType::List(element.clone());
    let evaluate = move |arrays: &[ArrayRef]| {
        let (rows, columns) = (arrays[0].len(), arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        let picks: Vec<_> = (0..rows).flat_map(|row| (0..columns.len()).map(move |column| (column, row))).collect();
        let values = arrow::compute::cast(&interleave(&columns, &picks)?, element.data_type())?;
        Ok(Arc::new(ListArray::try_new(
            element.clone(),
            OffsetBuffer::from_repeated_length(columns.len(), rows),
            values,
            None,
        )?) as _)
    };
    Ok(Kernel::new("array", data_type, evaluate).of(scope.unify(elements)?))
}

/// `map(key, value, ...)`.
pub fn map(scope: Scope, pairs: Vec<Expr>) -> Result<Expr> {
    if pairs.is_empty() || !pairs.len().is_multiple_of(2) {
        fail!("map takes pairs of a key and a value; {} arguments are not supported", pairs.len());
    }
    let side = |start: usize| array(scope, pairs.iter().skip(start).step_by(2).cloned().collect());
    Ok(datafusion_spark::function::map::map_from_arrays().call(vec![side(0)?, side(1)?]))
}

/// `container[key]` and `container.member`.
pub fn subscript(scope: Scope, container: Expr, key: Expr) -> Result<Expr> {
    let DataType::Struct(members) = scope.type_of(&container)? else { return element(scope, container, key, 0, false) };
    let at = types::find(&members, constant_text(&key, "a member's name")?).map_err(crate::error::engine)?;
    let evaluate = move |arrays: &[ArrayRef]| Ok(nullif(arrays[0].as_struct().column(at), &is_null(&arrays[0])?)?);
    Ok(Kernel::new(format!("member_{}", members[at].name()), engine_type(members[at].data_type()), evaluate)
        .of(vec![container]))
}

/// A map's value, or an array's element counted from `first`. With `or_null`, an index out of range gives null.
pub fn element(scope: Scope, container: Expr, key: Expr, first: i32, or_null: bool) -> Result<Expr> {
    let own = scope.type_of(&container)?;
    let container = scope.cast(container, &own)?;
    match &own {
        DataType::List(element) if element.data_type().is_nested() && scope.type_of(&key)? == DataType::Utf8 => {
            fail!("a member of each element of an array is not supported")
        }
        DataType::List(element) => {
            let pick = move |(ends, index): (Option<&[i32]>, Option<i32>)| {
                let (Some(ends), Some(index)) = (ends, index) else { return Ok(None) };
                let at = if first == 1 && index < 0 {
                    i64::from(ends[1]) + i64::from(index)
                } else {
                    i64::from(ends[0]) + i64::from(index) - i64::from(first)
                };
                match (i64::from(ends[0])..ends[1].into()).contains(&at) {
                    true => Ok(Some(at as u32)),
                    false if or_null && (first, index) != (1, 0) => Ok(None),
                    false => fail!(
                        "the index {index} is outside an array of {} elements. Use get or try_element_at to get NULL instead.",
                        ends[1] - ends[0]
                    ),
                }
            };
            let evaluate = move |arrays: &[ArrayRef]| {
                let lists = arrays[0].as_list::<i32>();
                let ends =
                    lists.offsets().windows(2).enumerate().map(|(row, ends)| lists.is_valid(row).then_some(ends));
                Ok(take(
                    lists.values(),
                    &ends.zip(arrays[1].as_primitive::<Int32Type>()).map(pick).collect::<Result<UInt32Array>>()?,
                    None,
                )?)
            };
            let name = format!("element[{first}, {or_null}]");
            Ok(Kernel::new(name, engine_type(element.data_type()), evaluate)
                .of(vec![container, scope.cast(key, &DataType::Int32)?]))
        }
        DataType::Map(entry, _) => {
            let ((key_type, value_type), zone) = (types::map_parts(entry), scope.zone);
            let evaluate = move |arrays: &[ArrayRef]| {
                let maps = arrays[0].as_map();
                let compare = make_comparator(
                    maps.keys(),
                    &cast::cast_array(&arrays[1], maps.key_type(), zone, true)?,
                    SortOptions::default(),
                )?;
                let find = |(row, ends): (usize, &[i32])| {
                    (ends[0] as u32..ends[1] as u32).find(|&at| maps.is_valid(row) && compare(at as usize, row).is_eq())
                };
                Ok(take(
                    maps.values(),
                    &maps.offsets().windows(2).enumerate().map(find).collect::<UInt32Array>(),
                    None,
                )?)
            };
            Ok(Kernel::new("map_value", engine_type(value_type), evaluate)
                .of(vec![container, scope.cast(key, key_type)?]))
        }
        other => fail!("reaching into a value of type {} is not supported", types::sql_name(other)),
    }
}

/// `concat` of strings, of binaries or of arrays. A null makes the result null.
pub fn concat(scope: Scope, parts: Vec<Expr>) -> Result<Expr> {
    let kinds = parts.iter().map(|part| scope.type_of(part)).collect::<Result<Vec<_>>>()?;
    if kinds.iter().any(DataType::is_nested) {
        let (parts, any_null) =
            (scope.unify(parts.clone())?, parts.into_iter().map(Expr::is_null).reduce(Expr::or).unwrap_or(lit(false)));
        return datafusion::logical_expr::when(
            !any_null,
            datafusion::functions_nested::concat::array_concat_udf().call(parts),
        )
        .end();
    }
    let kind = if !kinds.is_empty() && kinds.iter().all(|kind| *kind == DataType::Binary) {
        DataType::Binary
    } else {
        DataType::Utf8
    };
    let parts = parts.into_iter().map(|part| scope.cast(part, &kind)).collect::<Result<Vec<_>>>()?;
    Ok(parts
        .into_iter()
        .reduce(|left, right| {
            datafusion::logical_expr::binary_expr(left, datafusion::logical_expr::Operator::StringConcat, right)
        })
        .unwrap_or(lit("")))
}
