//! Spark's `sum` and `avg`: an overflow is an error, and a decimal average rounds half up.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, PrimitiveArray};
use arrow::datatypes::*;
use bucketry_layout::types;
use datafusion::common::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

use super::arithmetic::{divide_rounding, power};
use super::kernel::fail;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Total {
    averages: bool,
    signature: Signature,
}

impl Total {
    pub fn new(averages: bool) -> Self {
        Self { averages, signature: Signature::user_defined(Volatility::Immutable) }
    }
}

fn sum_type(input: &DataType) -> DataType {
    match input {
        DataType::Decimal128(precision, scale) => DataType::Decimal128((precision + 10).min(38), *scale),
        other => other.clone(),
    }
}

macro_rules! by_type {
    ($total:expr, $call:expr, $build:expr) => {{
        let (sum_type, result_type) = (sum_type($call.expr_fields[0].data_type()), $call.return_type().clone());
        match sum_type {
            DataType::Int64 => Ok(Box::new($build(Sums::<Int64Type>::new($total.averages, sum_type, result_type)))),
            DataType::Float64 => Ok(Box::new($build(Sums::<Float64Type>::new($total.averages, sum_type, result_type)))),
            _ => Ok(Box::new($build(Sums::<Decimal128Type>::new($total.averages, sum_type, result_type)))),
        }
    }};
}

impl AggregateUDFImpl for Total {
    /// The engine rewrites aggregates named `sum` by its own type rules.
    fn name(&self) -> &str {
        if self.averages { "average" } else { "total" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(vec![match &given[0] {
            decimal @ DataType::Decimal128(..) => decimal.clone(),
            whole if whole.is_integer() && !self.averages => DataType::Int64,
            _ => DataType::Float64,
        }])
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(match self.coerce_types(given)?.remove(0) {
            DataType::Decimal128(precision, scale) if self.averages => {
                DataType::Decimal128((precision + 4).min(38), (scale + 4).min(38))
            }
            other => sum_type(&other),
        })
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let (sum_type, name) =
            (sum_type(call.input_fields[0].data_type()), |part: &str| format!("{}[{part}]", call.name));
        Ok(match call.is_distinct {
            true => vec![types::field(name("values"), DataType::new_list(sum_type, true))],
            false => vec![types::field(name("sum"), sum_type), types::field(name("count"), DataType::Int64)],
        })
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        by_type!(self, call, |sums| One {
            sums,
            listed: call.is_distinct.then(VecDeque::new),
            is_distinct: call.is_distinct
        })
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        by_type!(self, call, |sums| One { sums, listed: Some(VecDeque::new()), is_distinct: call.is_distinct })
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        by_type!(self, call, |sums| sums)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

trait Summable: ArrowPrimitiveType + Debug + Send + Sync {
    /// The sum, and whether it overflowed.
    fn add(left: Self::Native, right: Self::Native) -> (Self::Native, bool);

    /// The result for `count` values, which is a sum if `count` is `None`. `None` if it does not fit.
    fn finish(
        sum: Self::Native,
        count: Option<i64>,
        sum_type: &DataType,
        result_type: &DataType,
    ) -> Option<Self::Native>;
}

impl Summable for Int64Type {
    fn add(left: i64, right: i64) -> (i64, bool) {
        left.overflowing_add(right)
    }

    fn finish(sum: i64, _count: Option<i64>, _: &DataType, _: &DataType) -> Option<i64> {
        Some(sum)
    }
}

impl Summable for Float64Type {
    fn add(left: f64, right: f64) -> (f64, bool) {
        (left + right, false)
    }

    fn finish(sum: f64, count: Option<i64>, _: &DataType, _: &DataType) -> Option<f64> {
        Some(if sum.is_nan() { f64::NAN } else { sum / count.unwrap_or(1) as f64 })
    }
}

impl Summable for Decimal128Type {
    fn add(left: i128, right: i128) -> (i128, bool) {
        left.overflowing_add(right)
    }

    #[inline]
    fn finish(sum: i128, count: Option<i64>, sum_type: &DataType, result_type: &DataType) -> Option<i128> {
        let (&DataType::Decimal128(_, own), &DataType::Decimal128(precision, scale)) = (sum_type, result_type) else {
            return None;
        };
        let average = |count: i64| {
            let scaled = i256::from_i128(sum).checked_mul(i256::from_i128(power((scale - own).into())))?;
            divide_rounding(scaled, i256::from_i128(count.into()))?.to_i128()
        };
        count.map_or(Some(sum), average).filter(|&result| Self::is_valid_decimal_precision(result, precision))
    }
}

#[derive(Debug)]
struct Sums<T: Summable> {
    averages: bool,
    sum_type: DataType,
    result_type: DataType,
    sums: Vec<T::Native>,
    counts: Vec<i64>,
}

impl<T: Summable> Sums<T> {
    fn new(averages: bool, sum_type: DataType, result_type: DataType) -> Self {
        Self { averages, sum_type, result_type, sums: Vec::new(), counts: Vec::new() }
    }

    /// Adds (group, sum, count) triples.
    #[inline]
    fn add(&mut self, groups: usize, triples: impl Iterator<Item = (usize, T::Native, i64)>) -> Result<()> {
        self.sums.resize(groups, T::Native::default());
        self.counts.resize(groups, 0);
        let (sums, counts, mut overflowed) = (&mut self.sums[..groups], &mut self.counts[..groups], false);
        for (group, value, count) in triples {
            let (sum, overflows) = T::add(sums[group], value);
            (sums[group], overflowed) = (sum, overflowed | overflows);
            counts[group] += count;
        }
        if overflowed { self.overflow() } else { Ok(()) }
    }

    fn overflow<R>(&self) -> Result<R> {
        fail!(
            "arithmetic overflow: a sum does not fit {}. Cast its values to a wider type.",
            types::sql_name(&self.result_type)
        )
    }

    fn results(&self, mut sums: Vec<T::Native>, counts: &[i64]) -> Result<ArrayRef> {
        for (sum, &count) in sums.iter_mut().zip(counts).filter(|(_, count)| **count > 0) {
            let Some(result) = T::finish(*sum, self.averages.then_some(count), &self.sum_type, &self.result_type)
            else {
                return self.overflow();
            };
            *sum = result;
        }
        let nulls = counts.contains(&0).then(|| counts.iter().map(|&count| count > 0).collect());
        Ok(Arc::new(PrimitiveArray::<T>::new(sums.into(), nulls).with_data_type(self.result_type.clone())))
    }

    fn states(&self, sums: Vec<T::Native>, counts: Vec<i64>) -> Vec<ArrayRef> {
        vec![
            Arc::new(PrimitiveArray::<T>::new(sums.into(), None).with_data_type(self.sum_type.clone())),
            Arc::new(Int64Array::from(counts)),
        ]
    }
}

/// Each value and 1, or zeros where it is null or filtered out.
fn counted<'a, T: Summable>(
    values: &'a PrimitiveArray<T>,
    filter: Option<&'a BooleanArray>,
) -> impl Iterator<Item = (T::Native, i64)> + 'a {
    let passes = move |row: usize| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
    values
        .iter()
        .enumerate()
        .map(move |(row, value)| value.filter(|_| passes(row)).map_or((T::Native::default(), 0), |value| (value, 1)))
}

impl<T: Summable> GroupsAccumulator for Sums<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        let values = values[0].as_primitive::<T>();
        if values.null_count() == 0 && filter.is_none() {
            return self.add(total, groups.iter().zip(values.values()).map(|(&group, &value)| (group, value, 1)));
        }
        self.add(
            total,
            groups.iter().zip(counted(values, filter)).map(|(&group, (value, count))| (group, value, count)),
        )
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        let pairs = states[0].as_primitive::<T>().values().iter().zip(states[1].as_primitive::<Int64Type>().values());
        self.add(total, groups.iter().zip(pairs).map(|(&group, (&sum, &count))| (group, sum, count)))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let (sums, counts) = (emit.take_needed(&mut self.sums), emit.take_needed(&mut self.counts));
        self.results(sums, &counts)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let (sums, counts) = (emit.take_needed(&mut self.sums), emit.take_needed(&mut self.counts));
        Ok(self.states(sums, counts))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (sums, counts) = counted(values[0].as_primitive::<T>(), filter).unzip();
        Ok(self.states(sums, counts))
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<T::Native>() + self.counts.capacity() * 8
    }
}

/// One group. A sliding window or a DISTINCT lists its values and sums them anew, as Spark does: subtracting a
/// float again would not undo adding it.
#[derive(Debug)]
struct One<T: Summable> {
    sums: Sums<T>,
    listed: Option<VecDeque<T::Native>>,
    is_distinct: bool,
}

impl<T: Summable> One<T> {
    fn distinct(values: &mut Vec<T::Native>) {
        values.iter_mut().for_each(|value| *value = T::add(*value, T::Native::default()).0);
        values.sort_unstable_by(|a, b| a.compare(*b));
        values.dedup_by(|a, b| a.is_eq(*b));
    }
}

impl<T: Summable> Accumulator for One<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = values[0].as_primitive::<T>();
        match &mut self.listed {
            Some(listed) => listed.extend(values.iter().flatten()),
            None if values.null_count() == 0 => self.sums.add(1, values.values().iter().map(|&value| (0, value, 1)))?,
            None => self.sums.add(1, values.iter().flatten().map(|value| (0, value, 1)))?,
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        self.listed.is_some()
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.listed.iter_mut().for_each(|listed| drop(listed.drain(..values[0].len() - values[0].null_count())));
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if let Some(listed) = &self.listed {
            let mut values = Vec::from(listed.clone());
            if self.is_distinct {
                Self::distinct(&mut values);
            }
            self.sums.add(0, std::iter::empty())?;
            self.sums.add(1, values.into_iter().map(|value| (0, value, 1)))?;
        }
        self.sums.add(1, std::iter::empty())?;
        ScalarValue::try_from_array(&self.sums.results(self.sums.sums.clone(), &self.sums.counts)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        if let Some(listed) = self.listed.as_mut().map(std::mem::take) {
            let mut values = Vec::from(listed);
            Self::distinct(&mut values);
            let values = self.sums.states(values, Vec::new()).swap_remove(0);
            return Ok(vec![datafusion::common::utils::SingleRowListArrayBuilder::new(values).build_list_scalar()]);
        }
        self.sums.add(1, std::iter::empty())?;
        GroupsAccumulator::state(&mut self.sums, EmitTo::All)?
            .iter()
            .map(|state| ScalarValue::try_from_array(state, 0))
            .collect()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        if self.is_distinct {
            return states[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.update_batch(&[values]));
        }
        self.sums.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.listed.as_ref().map_or(0, |listed| listed.capacity() * size_of::<T::Native>())
    }
}
