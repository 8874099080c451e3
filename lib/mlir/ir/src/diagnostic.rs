//! Carries errors across the boundary, in both directions.

use std::ffi::{CString, c_void};
use std::panic::{self, AssertUnwindSafe};

use anyhow::{Error, Result, anyhow};
use mlir_sys::*;

use crate::{Context, Location, Place, ffi};

/// Turns a panic into an `internal fault` error. Unwinding into C++ would abort the process.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Err(anyhow!("internal fault: {}", text.unwrap_or("a panic")))
    })
}

pub fn emit(location: Location<'_>, message: &str) {
    let message = CString::new(message.replace('\0', "\\0")).expect("no null is left");
    // SAFETY: the message ends in a null, and is copied.
    unsafe { mlirEmitError(location.raw, message.as_ptr()) };
}

/// Runs a call into MLIR that returns `None` on failure, and makes its diagnostics the error.
pub fn capture<T>(context: Context<'_>, work: impl FnOnce() -> Option<T>) -> Result<T> {
    let mut errors: Vec<Error> = Vec::new();
    let data = (&raw mut errors).cast();
    // SAFETY: `errors` outlives the handler, which is detached below even after a panic.
    let handler = unsafe { mlirContextAttachDiagnosticHandler(context.raw, Some(record), data, None) };
    let outcome = catch_panic(|| Ok(work()));
    // SAFETY: it was attached above, and is detached once.
    unsafe { mlirContextDetachDiagnosticHandler(context.raw, handler) };
    let unexplained = || anyhow!("internal fault: MLIR failed without a message");
    outcome?.ok_or_else(|| errors.into_iter().next().unwrap_or_else(unexplained))
}

unsafe extern "C" fn record(diagnostic: MlirDiagnostic, errors: *mut c_void) -> MlirLogicalResult {
    // SAFETY: MLIR keeps the diagnostic until this returns.
    let (severity, location) =
        unsafe { (mlirDiagnosticGetSeverity(diagnostic), mlirDiagnosticGetLocation(diagnostic)) };
    if severity == MlirDiagnosticSeverity_MlirDiagnosticError {
        // SAFETY: as above, and `collect_text` gives a callback with its own data.
        let message = ffi::collect_text(|sink, data| unsafe { mlirDiagnosticPrint(diagnostic, sink, data) });
        let location = Location::wrap(location);
        let error = match location.describe() {
            Some(description) => Place::new(location, description).error(message),
            None => anyhow!(message),
        };
        // SAFETY: `capture` passes its vector, and detaches this handler before it reads it.
        unsafe { (*errors.cast::<Vec<Error>>()).push(error) };
    }
    MlirLogicalResult { value: 1 }
}
