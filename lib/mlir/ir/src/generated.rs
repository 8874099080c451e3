//! What the code from `ge-dialect-build` calls. Nothing else should.

use std::ffi::c_int;
use std::ops::Range;

pub use anyhow::Result;
pub use mlir_sys::{MlirDialectHandle as RawDialect, MlirOperation as RawOperation, MlirValue as RawValue};

use crate::{Builder, Dialect, FromAttribute, Operation, Place, Rewrite, diagnostic, place};

/// Includes the views, `AnyOp` and `DIALECT` that the crate's build script generated.
///
/// `verify` is a `fn(AnyOp) -> anyhow::Result<()>`. It runs on each op once the constraints of the
/// TableGen file hold and the ops in its regions have been verified.
///
/// A `GE_CanonicalizedDialect` also gives `canonicalize`, a pattern as for [`crate::Module::rewrite`] that
/// takes an [`Operation`]. Upstream's `--canonicalize` runs it. It must erase nothing, and an error leaves
/// the op as it is.
#[macro_export]
macro_rules! include_dialect {
    ($name:literal, verify = $verify:expr, canonicalize = $pattern:expr) => {
        $crate::include_dialect!($name, verify = $verify);

        #[allow(unsafe_code)]
        #[unsafe(export_name = concat!("geCanonicalize_", $name))]
        unsafe extern "C" fn canonicalize_for_mlir(
            op: $crate::generated::RawOperation,
            replacements: *mut $crate::generated::RawValue,
        ) -> ::std::ffi::c_int {
            let pattern: $crate::generated::Pattern = $pattern;
            // SAFETY: only the dialect's `RustPattern` calls this.
            unsafe { $crate::generated::run_pattern(op, replacements, pattern) }
        }
    };
    ($name:literal, verify = $verify:expr) => {
        #[allow(unsafe_code, dead_code, missing_docs, clippy::all, clippy::undocumented_unsafe_blocks)]
        mod generated {
            use super::VERIFY;
            include!(concat!(env!("OUT_DIR"), "/", $name, ".rs"));
        }
        pub use generated::*;
        const VERIFY: fn(AnyOp<'_>) -> $crate::generated::Result<()> = $verify;
    };
}

/// # Safety
/// `handle` must come from `MLIR_DEFINE_CAPI_DIALECT_REGISTRATION`.
pub const unsafe fn dialect(
    name: &'static str,
    reference: &'static str,
    handle: unsafe extern "C" fn() -> RawDialect,
) -> Dialect {
    Dialect { name, reference, handle }
}

/// # Safety
/// `raw` must be the op that MLIR is verifying.
pub unsafe fn run_verifier(raw: RawOperation, verify: fn(Operation<'_>) -> Result<()>) -> bool {
    let op = Operation::wrap(raw);
    let result = diagnostic::catch_panic(|| verify(op));
    match &result {
        Ok(()) => {}
        // The verifier of one op has found the fault in another.
        Err(error) if error.chain().next().is_some_and(|outermost| outermost.is::<Place>()) => {
            place::report(error, op)
        }
        Err(error) => diagnostic::emit(op.location(), &format!("'{}' op {error:#}", op.name())),
    }
    result.is_ok()
}

pub type Pattern = for<'ir> fn(Operation<'ir>, &Builder<'ir>) -> Result<Rewrite<'ir>>;

/// Returns a `RustPattern::Outcome` of `Dialect.cpp.in`.
///
/// # Safety
/// `raw` must be the op that MLIR is rewriting, and `replacements` must have room for each of its results.
pub unsafe fn run_pattern(raw: RawOperation, replacements: *mut RawValue, pattern: Pattern) -> c_int {
    const KEEP: c_int = 0;
    const REPLACE: c_int = 1;
    const UPDATED: c_int = 2;
    let op = Operation::wrap(raw);
    let outcome = diagnostic::catch_panic(|| {
        let values = match pattern(op, &Builder::before(op)) {
            Ok(Rewrite::Keep) | Err(_) => return Ok(KEEP),
            Ok(Rewrite::Updated) => return Ok(UPDATED),
            Ok(Rewrite::Replace(value)) => vec![value],
            Ok(Rewrite::ReplaceAll(values)) => values,
        };
        assert_eq!(values.len(), op.result_count(), "the results of {}", op.name());
        for (index, value) in values.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { replacements.add(index).write(value.raw) };
        }
        Ok(REPLACE)
    });
    outcome.map_err(|fault| diagnostic::emit(op.location(), &fault.to_string())).unwrap_or(KEEP)
}

#[track_caller]
pub fn required<'ir, T: FromAttribute<'ir>>(op: Operation<'ir>, name: &str) -> T {
    op.required_attribute(name).expect("the op is valid")
}

#[track_caller]
pub fn optional<'ir, T: FromAttribute<'ir>>(op: Operation<'ir>, name: &str) -> Option<T> {
    op.attribute(name).expect("the op is valid")
}

/// The operands in one group of an op with `AttrSizedOperandSegments`.
pub fn segment(op: Operation<'_>, group: usize) -> Range<usize> {
    let sizes: Vec<usize> = required(op, crate::builder::SEGMENT_SIZES);
    let start = sizes[..group].iter().sum();
    start..start + sizes[group]
}
