//! The commands of the command line, as methods.

use std::io::IsTerminal;
use std::sync::Arc;

use arrow::array::RecordBatchReader;
use arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use bucketry::{Input, Statement};
use bucketry_cli::arguments::{Global, Task, TextArguments};
use clap::{Args, Command, Subcommand};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::frame::{Frame, STREAM};
use crate::host::Host;
use crate::options::{Options, decode, parse};
use crate::{InvalidError, raise};

#[pyclass(frozen, get_all, module = "bucketry._native")]
pub struct Report {
    text: String,
    json: String,
    html: Option<String>,
}

#[pyclass(frozen, module = "bucketry._native")]
pub struct Lake {
    lake: bucketry::Lake,
    host: Arc<Host>,
}

/// Names, a frame, or anything that gives an Arrow stream.
fn input(source: &Bound<'_, PyAny>) -> PyResult<Input> {
    if let Ok(frame) = source.cast::<Frame>() {
        return Ok(frame.get().input());
    }
    if !source.hasattr("__arrow_c_stream__")? {
        return Ok(Input::Sources(source.extract()?));
    }
    let capsule = source.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(STREAM))?.cast::<FFI_ArrowArrayStream>();
    // SAFETY: a capsule of this name holds an ArrowArrayStream, which its consumer may move out and mark as released.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr()) };
    // The producer may need the interpreter on another thread.
    let reader = source.py().detach(|| RecordBatchStreamReader::try_new(stream));
    let reader = reader.map_err(|cause| InvalidError::new_err(format!("cannot read the Arrow stream: {cause}")))?;
    Ok((Box::new(reader) as Box<dyn RecordBatchReader + Send>).into())
}

impl Lake {
    fn report(
        &self,
        py: Python<'_>,
        verb: &str,
        operands: &[String],
        options: Options,
        rows: Option<Input>,
    ) -> PyResult<Report> {
        let task: Task = parse(Task::augment_subcommands(Command::new("bucketry")), &[verb], &options, operands)?;
        self.host.call(py, || {
            let summary = bucketry_cli::report(task, &self.lake, rows)?;
            Ok(Report {
                text: summary.text,
                json: summary.fields.to_string(),
                html: summary.checkup.map(|checkup| checkup.to_html()),
            })
        })
    }
}

fn with(options: &str, name: &str, value: &str) -> PyResult<Options> {
    let mut options = decode(options)?;
    options.insert(name.to_owned(), value.into());
    Ok(options)
}

#[pymethods]
impl Lake {
    #[new]
    fn new(py: Python<'_>, options: &str) -> PyResult<Self> {
        let mut options = decode(options)?;
        let progress = options.remove("progress").and_then(|progress| progress.as_bool());
        let is_notebook = py.import("sys")?.getattr("modules")?.contains("ipykernel")?;
        let host = Host::new(progress.unwrap_or_else(|| is_notebook || std::io::stderr().is_terminal()));
        let mut global: Global = parse(Global::augment_args(Command::new("bucketry")), &[], &options, &[])?;
        // No flag says "false", which must still win over the environment.
        global.trust_layout &= options.get("trust_layout") != Some(&false.into());
        Ok(Self { lake: bucketry::Lake::open(bucketry_cli::config(global, host.clone())).map_err(raise)?, host })
    }

    fn sql(&self, py: Python<'_>, text: &str) -> PyResult<Option<Frame>> {
        let (lake, host) = (&self.lake, &self.host);
        host.call(py, || {
            let mut last = None;
            for statement in bucketry::parse(text)? {
                last = match statement {
                    Statement::Query(query) => Some(Frame::planned(lake.plan(query)?, lake, host)),
                    other => lake.execute(other)?.map(|rows| Frame::held(rows, lake.time_zone(), host)).transpose()?,
                };
            }
            Ok(last)
        })
    }

    fn register(&self, py: Python<'_>, name: &str, source: &Bound<'_, PyAny>, options: &str) -> PyResult<()> {
        let text: TextArguments =
            parse(TextArguments::augment_args(Command::new("bucketry")), &[], &decode(options)?, &[])?;
        let rows = input(source)?;
        self.host.call(py, || self.lake.hold(name, rows, &text.into()))
    }

    fn write(&self, py: Python<'_>, source: &Bound<'_, PyAny>, target: &str, options: &str) -> PyResult<Report> {
        self.report(py, "write", &["rows".into()], with(options, "to", target)?, Some(input(source)?))
    }

    fn describe(&self, py: Python<'_>, target: String, options: &str) -> PyResult<Report> {
        self.report(py, "describe", &[target], decode(options)?, None)
    }

    fn adopt(&self, py: Python<'_>, path: String, name: &str, options: &str) -> PyResult<Report> {
        self.report(py, "adopt", &[path], with(options, "as", name)?, None)
    }

    fn doctor(&self, py: Python<'_>, target: String, options: &str) -> PyResult<Report> {
        self.report(py, "doctor", &[target], decode(options)?, None)
    }

    fn compact(&self, py: Python<'_>, target: String, options: &str) -> PyResult<Report> {
        self.report(py, "compact", &[target], decode(options)?, None)
    }

    fn rewrite(&self, py: Python<'_>, target: String, options: &str) -> PyResult<Report> {
        self.report(py, "rewrite", &[target], decode(options)?, None)
    }

    fn vacuum(&self, py: Python<'_>, target: String, options: &str) -> PyResult<Report> {
        self.report(py, "vacuum", &[target], decode(options)?, None)
    }

    fn advise(&self, py: Python<'_>, sources: Vec<String>, options: &str) -> PyResult<Report> {
        self.report(py, "advise", &sources, decode(options)?, None)
    }
}
