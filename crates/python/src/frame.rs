//! The rows of a statement.

use std::ffi::CStr;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use bucketry::text::{Tz, strings};
use bucketry::{Error, Input, Rows, types};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::host::Host;

/// The name that Arrow gives to a capsule with a stream.
pub const STREAM: &CStr = c"arrow_array_stream";

enum Content {
    Planned(Box<bucketry::Frame>),
    Held(SchemaRef, Vec<RecordBatch>),
}

#[pyclass(frozen, module = "bucketry._native")]
pub struct Frame {
    content: Content,
    zone: Tz,
    host: Arc<Host>,
}

fn replay(schema: &SchemaRef, batches: &[RecordBatch]) -> Rows {
    Rows::new(schema.clone(), Vec::from(batches).into_iter().map(Ok))
}

impl Frame {
    pub fn planned(frame: bucketry::Frame, lake: &bucketry::Lake, host: &Arc<Host>) -> Self {
        Self { content: Content::Planned(frame.into()), zone: lake.time_zone(), host: host.clone() }
    }

    pub fn held(rows: Rows, zone: Tz, host: &Arc<Host>) -> bucketry::Result<Self> {
        Ok(Self { content: Content::Held(rows.schema(), rows.collect::<Result<_, _>>()?), zone, host: host.clone() })
    }

    pub fn input(&self) -> Input {
        match &self.content {
            Content::Planned(frame) => Input::Query(bucketry::Frame::clone(frame)),
            Content::Held(schema, batches) => Input::Rows(replay(schema, batches)),
        }
    }

    fn rows(&self) -> bucketry::Result<Rows> {
        match &self.content {
            Content::Planned(frame) => frame.rows(),
            Content::Held(schema, batches) => Ok(replay(schema, batches)),
        }
    }
}

#[pymethods]
impl Frame {
    /// The stream always has the frame's own types, which Arrow's protocol allows.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let (mut rows, host, owner) =
            (self.host.call(py, || self.rows())?, self.host.clone(), std::thread::current().id());
        let (schema, is_held) = (rows.schema(), matches!(self.content, Content::Held(..)));
        let batches = std::iter::from_fn(move || {
            // Another thread must not wait for the interpreter, which its library may hold meanwhile.
            let next = match is_held || std::thread::current().id() != owner {
                true => rows.next().transpose(),
                false => Python::attach(|py| {
                    host.call(py, || Ok(rows.next()))
                        .map_or_else(|signal| Err(Error::Invalid(signal.to_string())), Option::transpose)
                }),
            };
            next.map_err(|error| ArrowError::ExternalError(error.into())).transpose()
        });
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema))),
            STREAM,
        )
    }

    fn collect(&self, py: Python<'_>) -> PyResult<Self> {
        self.host.call(py, || Self::held(self.rows()?, self.zone, &self.host))
    }

    fn schema_json(&self, py: Python<'_>) -> PyResult<String> {
        let schema = match &self.content {
            Content::Planned(frame) => self.host.call(py, || frame.schema())?,
            Content::Held(schema, _) => schema.clone(),
        };
        Ok(types::schema_to_json(schema.fields()).to_string())
    }

    fn strings(&self, py: Python<'_>, limit: usize) -> PyResult<Vec<Vec<Option<String>>>> {
        self.host.call(py, || {
            let (mut batches, mut rows) = (self.rows()?, Vec::new());
            while rows.len() < limit
                && let Some(batch) = batches.next().transpose()?
            {
                let batch = batch.slice(0, batch.num_rows().min(limit - rows.len()));
                let columns =
                    batch.columns().iter().map(|column| strings(column, self.zone)).collect::<Result<Vec<_>, _>>()?;
                rows.extend(
                    (0..batch.num_rows()).map(|row| columns.iter().map(|column| column[row].clone()).collect()),
                );
            }
            Ok(rows)
        })
    }

    fn explain(&self, py: Python<'_>, analyze: bool) -> PyResult<String> {
        self.host.call(py, || match &self.content {
            Content::Planned(frame) if analyze => frame.explain_analyze(),
            Content::Planned(frame) => frame.explain(),
            Content::Held(..) => Err(Error::Invalid("only a query has a plan".into())),
        })
    }

    fn partitions(&self, py: Python<'_>) -> PyResult<usize> {
        match &self.content {
            Content::Planned(frame) => self.host.call(py, || frame.partitions()),
            Content::Held(..) => Ok(1),
        }
    }
}
