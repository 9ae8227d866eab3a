//! `bucketry._native`. `python/bucketry/_native.pyi` says what each call does.

mod frame;
mod host;
mod lake;
mod options;

use pyo3::create_exception;
use pyo3::exceptions::{PyException, PyKeyboardInterrupt, PyUserWarning};
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

create_exception!(bucketry, BucketryError, PyException, "Any failure of Bucketry.");
create_exception!(bucketry, InvalidError, BucketryError, "The request, its SQL or its data is wrong.");
create_exception!(bucketry, NotFoundError, BucketryError, "A table, a database or a file does not exist.");
create_exception!(bucketry, ConflictError, BucketryError, "Another writer was first. Trying again is safe.");
create_exception!(bucketry, StorageError, BucketryError, "A file, a store, a metastore or a cluster failed.");
create_exception!(bucketry, BucketryWarning, PyUserWarning, "What the command prints as a warning.");

fn raise(error: bucketry::Error) -> PyErr {
    match error {
        bucketry::Error::NotFound(message) => NotFoundError::new_err(message),
        bucketry::Error::Conflict(message) => ConflictError::new_err(message),
        bucketry::Error::Io(message) => StorageError::new_err(message),
        bucketry::Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        other => InvalidError::new_err(other.to_string()),
    }
}

#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| bucketry_cli::main(arguments))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    bucketry_cli::prepare_process();
    module.add("__version__", bucketry::VERSION)?;
    module.add("BucketryError", py.get_type::<BucketryError>())?;
    module.add("InvalidError", py.get_type::<InvalidError>())?;
    module.add("NotFoundError", py.get_type::<NotFoundError>())?;
    module.add("ConflictError", py.get_type::<ConflictError>())?;
    module.add("StorageError", py.get_type::<StorageError>())?;
    module.add("BucketryWarning", py.get_type::<BucketryWarning>())?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_class::<lake::Lake>()?;
    module.add_class::<lake::Report>()?;
    module.add_class::<frame::Frame>()
}
