//! Keeps GE's work from blocking or ending the interpreter.

use anyhow::Result;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(ge_npu, Error, PyException, "A model could not be compiled, loaded or run.");

/// Runs `work` without the GIL. Any failure becomes a `ge_npu.Error`, a panic included.
pub fn guarded<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    py.detach(|| ge_cli::start_logging(None).and_then(|()| ge_cli::on_large_stack(work))).map_err(|error| {
        let raised = Error::new_err(format!("{error:#}"));
        // An exception in a user's function keeps its traceback.
        let cause = error.chain().find_map(|cause| cause.downcast_ref::<PyErr>());
        raised.set_cause(py, cause.map(|cause| cause.clone_ref(py)));
        raised
    })
}
