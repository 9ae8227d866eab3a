//! Plans a query with Spark's meaning.
//!
//! `bucketry_sql::lower` turns a query into calls of primitives. DataFusion's planner then resolves names, while the
//! hooks here give each primitive Spark's types and values. Columns are planned in lower case.

mod arithmetic;
mod cast;
mod collections;
mod dates;
mod functions;
mod guards;
mod kernel;
mod numbers;
mod regex;
mod relations;
mod scope;
mod strings;
mod totals;
mod typing;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Fields, TimeUnit};
use bucketry_layout::text::Tz;
use bucketry_layout::{refuse, types};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::scalar::ScalarValue;
pub use kernel::PARTITION_ID;
pub use scope::{Known, Planned, check_view, plan};

use crate::{Error, Result};

/// Spark's day-time interval. One of whole days is `Interval(DayTime)`, because adding that to a date gives a date.
pub const DAY_TIME: DataType = DataType::Duration(TimeUnit::Microsecond);

/// The engine's type for a Spark type. Strings are views, which a dictionary page decodes to without copying.
pub fn engine_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8 => DataType::Utf8View,
        other => other.clone(),
    }
}

/// Columns as the engine sees them: in lower case, and with its types.
pub fn engine_schema(fields: &Fields) -> arrow::datatypes::SchemaRef {
    let fields =
        fields.iter().map(|field| types::field(field.name().to_ascii_lowercase(), engine_type(field.data_type())));
    arrow::datatypes::Schema::new(fields.collect::<Fields>()).into()
}

/// Gives a result's columns the names and the Spark types of `schema`.
pub fn to_output(batch: &RecordBatch, schema: &arrow::datatypes::SchemaRef) -> Result<RecordBatch> {
    let column = |(array, field): (&ArrayRef, &arrow::datatypes::FieldRef)| match array.data_type() {
        DataType::Interval(arrow::datatypes::IntervalUnit::DayTime) => {
            Ok(cast::cast_array(array, field.data_type(), Tz::UTC, false)?)
        }
        _ => Ok(types::conform(array, field.data_type())?),
    };
    let columns = batch.columns().iter().zip(schema.fields()).map(column).collect::<Result<_>>()?;
    Ok(crate::exec::batch(schema, columns, batch.num_rows())?)
}

/// Where a table's column gets its values in an INSERT.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub enum Assigned {
    Column(usize),
    Constant(Option<String>),
}

/// Projects a query onto a table's columns. As in Spark, a number may narrow, but a string does not become a number.
pub fn assign(plan: LogicalPlan, fields: &Fields, assigned: Vec<Assigned>, zone: Tz) -> Result<LogicalPlan> {
    let (schema, columns) = (plan.schema().clone(), plan.schema().columns());
    let scope = typing::Scope { schema: &schema, zone };
    let value = |(field, assigned): (&arrow::datatypes::FieldRef, Assigned)| {
        let (name, to) = (field.name(), field.data_type());
        let value = match assigned {
            Assigned::Constant(text) => lit(text.map_or(ScalarValue::Null, |text| ScalarValue::Utf8(Some(text)))),
            Assigned::Column(at) => {
                let column = Expr::Column(columns[at].clone());
                let from = column.get_type(&schema)?;
                if !cast::can_assign(&from, to) {
                    refuse!(
                        "cannot store {} in column '{name}', which is {}. Add a CAST.",
                        types::sql_name(&from),
                        types::sql_name(to)
                    );
                }
                column
            }
        };
        Ok::<_, Error>(scope.cast(value, to)?.alias(format!("{} ", name.to_ascii_lowercase())))
    };
    let values = fields.iter().zip(assigned).map(value).collect::<Result<Vec<_>>>()?;
    Ok(LogicalPlanBuilder::from(plan).project(values)?.build()?)
}
