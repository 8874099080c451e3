//! Where LLVM and MLIR are installed.
//!
//! This crate has no dependencies, so that its build script runs before those of the bindings,
//! whose messages do not say what is missing.

/// The folder that holds their `bin`, `include` and `lib`.
pub const LLVM_PREFIX: &str = env!("GE_LLVM_PREFIX");
