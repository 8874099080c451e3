//! Carries errors across the boundary, in both directions.

use std::ffi::{CString, c_void};
use std::panic::{self, AssertUnwindSafe};

use anyhow::{Result, anyhow};
use mlir_sys::*;

use crate::{Context, Location, ffi};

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
    mlir!(mlirEmitError(location.raw, message.as_ptr()));
}

/// Runs a call into MLIR that returns `None` on failure, and makes its diagnostics the error.
pub fn capture<T>(context: Context<'_>, work: impl FnOnce() -> Option<T>) -> Result<T> {
    let mut errors: Vec<String> = Vec::new();
    let data = (&raw mut errors).cast();
    let handler = mlir!(mlirContextAttachDiagnosticHandler(context.raw, Some(record), data, None));
    let outcome = catch_panic(|| Ok(work()));
    mlir!(mlirContextDetachDiagnosticHandler(context.raw, handler));
    outcome?.ok_or_else(|| match errors.first() {
        Some(first) => anyhow!("{first}"),
        None => anyhow!("internal fault: MLIR failed without a message"),
    })
}

unsafe extern "C" fn record(diagnostic: MlirDiagnostic, errors: *mut c_void) -> MlirLogicalResult {
    if mlir!(mlirDiagnosticGetSeverity(diagnostic)) == MlirDiagnosticSeverity_MlirDiagnosticError {
        let message = ffi::collect_text(|sink, data| mlir!(mlirDiagnosticPrint(diagnostic, sink, data)));
        let message = match Location::wrap(mlir!(mlirDiagnosticGetLocation(diagnostic))).describe() {
            Some(place) => format!("{place}: {message}"),
            None => message,
        };
        // SAFETY: `capture` passes its vector, and detaches this handler before it reads it.
        unsafe { (*errors.cast::<Vec<String>>()).push(message) };
    }
    MlirLogicalResult { value: 1 }
}
