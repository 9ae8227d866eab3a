//! A function of arrays with a known result type, as an expression of the engine.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

/// The call that the planner replaces with the number of the in-memory partition.
pub const PARTITION_ID: &str = "spark_partition_id";

/// Returns early with an error for the user.
macro_rules! fail {
    ($($message:tt)*) => { return Err($crate::Error::Invalid(format!($($message)*)).into()) };
}
pub(super) use fail;

type Evaluate = dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync;

/// Two kernels are equal if their names and types are, so a name must hold whatever its closure captures.
pub struct Kernel {
    name: String,
    data_type: DataType,
    signature: Signature,
    /// Whether a constant argument may come as an array of one value.
    takes_constants: bool,
    evaluate: Box<Evaluate>,
}

impl Kernel {
    pub fn new(
        name: impl Into<String>,
        data_type: DataType,
        evaluate: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let signature = Signature::user_defined(Volatility::Immutable);
        Self { name: name.into(), data_type, signature, takes_constants: false, evaluate: Box::new(evaluate) }
    }

    /// A name that planning must replace.
    pub fn placeholder(name: &str, data_type: DataType) -> Self {
        let shown = name.to_owned();
        let kernel = Self::new(name, data_type, move |_| fail!("{shown}() is not supported in this place"));
        Self { signature: Signature::user_defined(Volatility::Volatile), ..kernel }
    }

    pub fn taking_constants(self) -> Self {
        Self { takes_constants: true, ..self }
    }

    pub fn of(self, arguments: Vec<Expr>) -> Expr {
        ScalarUDF::from(self).call(arguments)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.data_type == other.data_type
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    /// The engine tells expressions apart by this name, and prints 1 and 1L alike.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let shown: Vec<_> = arguments.iter().map(|argument| argument.schema_name().to_string()).collect();
        Ok(format!("{}({})", self.name, shown.join(", ")))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(given.to_vec())
    }

    fn return_type(&self, _given: &[DataType]) -> Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_constant = call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let array = |argument: ColumnarValue| match argument {
            ColumnarValue::Scalar(value) if is_constant || self.takes_constants => value.to_array(),
            other => other.into_array(call.number_rows),
        };
        if call.number_rows == 0 && !is_constant {
            return Ok(ColumnarValue::Array(arrow::array::new_empty_array(&self.data_type)));
        }
        let result = (self.evaluate)(&call.args.into_iter().map(array).collect::<Result<Vec<_>>>()?)?;
        let result = if result.data_type() == &self.data_type {
            result
        } else {
            arrow::compute::cast(&result, &self.data_type)?
        };
        Ok(if is_constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
        } else {
            ColumnarValue::Array(result)
        })
    }
}

/// Applies `operation` to each pair of values. Either array may hold one value for all rows.
/// It fails, with `fault` of the pair, only where neither is null.
#[inline]
pub fn zip<A: ArrowPrimitiveType, B: ArrowPrimitiveType, R: ArrowPrimitiveType>(
    arrays: &[ArrayRef],
    data_type: &DataType,
    operation: impl Fn(A::Native, B::Native) -> Option<R::Native>,
    fault: impl Fn(A::Native, B::Native) -> String,
) -> Result<ArrayRef> {
    let (left, right) = (arrays[0].as_primitive::<A>(), arrays[1].as_primitive::<B>());
    let rows = left.len().max(right.len());
    if left.null_count() == left.len() || right.null_count() == right.len() {
        return Ok(arrow::array::new_null_array(data_type, rows));
    }
    let mut failed = false;
    let mut apply = |left, right| {
        let result = operation(left, right);
        failed |= result.is_none();
        result.unwrap_or_default()
    };
    let values: Vec<_> = match (&left.values()[..], &right.values()[..]) {
        (&[left], right) => right.iter().map(|&right| apply(left, right)).collect(),
        (left, &[right]) => left.iter().map(|&left| apply(left, right)).collect(),
        (left, right) => left.iter().zip(right).map(|(&left, &right)| apply(left, right)).collect(),
    };
    let nulls = NullBuffer::union(
        left.nulls().filter(|nulls| nulls.len() == rows),
        right.nulls().filter(|nulls| nulls.len() == rows),
    );
    for row in (0..if failed { rows } else { 0 }).filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)))
    {
        let (left, right) = (left.value(row.min(left.len() - 1)), right.value(row.min(right.len() - 1)));
        if operation(left, right).is_none() {
            fail!("{}", fault(left, right));
        }
    }
    Ok(Arc::new(PrimitiveArray::<R>::new(values.into(), nulls).with_data_type(data_type.clone())))
}

/// The value of a literal whole number.
pub fn integer(expr: &Expr) -> Option<i64> {
    match expr.as_literal().filter(|value| value.data_type().is_integer())?.cast_to(&DataType::Int64) {
        Ok(ScalarValue::Int64(value)) => value,
        _ => None,
    }
}

/// The value of a literal string that a function needs while it is planned.
pub fn constant_text<'a>(expr: &'a Expr, what: &str) -> Result<&'a str> {
    match expr.as_literal().and_then(ScalarValue::try_as_str) {
        Some(Some(text)) => Ok(text),
        _ => fail!("{what} that is not a string literal is not supported"),
    }
}
