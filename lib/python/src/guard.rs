//! Keeps GE's work from blocking or ending the interpreter.

use anyhow::{Result, anyhow};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(ge_npu, Error, PyException, "A model could not be compiled, loaded or run.");

/// Runs `work` without the GIL. Any failure becomes a `ge_npu.Error`, a panic included.
pub fn guarded<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let on_large_stack = || {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(ge_cli::STACK_BYTES);
            let running = thread.spawn_scoped(scope, || ge_ir::catch_panic(work))?;
            running.join().unwrap_or_else(|_| Err(anyhow!("internal fault while ending")))
        })
    };
    py.detach(|| ge_cli::start_logging(None).and_then(|()| on_large_stack())).map_err(|error| {
        let raised = Error::new_err(format!("{error:#}"));
        // An exception in a user's function keeps its traceback.
        let cause = error.chain().find_map(|cause| cause.downcast_ref::<PyErr>());
        raised.set_cause(py, cause.map(|cause| cause.clone_ref(py)));
        raised
    })
}
