//! What the code from `ge-dialect-build` calls. Nothing else should.

use std::ops::Range;

pub use anyhow::Result;
pub use mlir_sys::{MlirDialectHandle as RawDialect, MlirOperation as RawOperation};

use crate::{Dialect, FromAttribute, Operation, diagnostic};

/// Includes the views, `AnyOp` and `DIALECT` that the crate's build script generated.
///
/// `verify` is a `fn(AnyOp) -> anyhow::Result<()>`. It runs on each op once the constraints of the
/// TableGen file hold and the ops in its regions have been verified.
#[macro_export]
macro_rules! include_dialect {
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
    result.map_err(|error| diagnostic::emit(op.location(), &format!("'{}' op {error:#}", op.name()))).is_ok()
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
