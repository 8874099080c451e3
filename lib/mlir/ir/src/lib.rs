//! Safe MLIR for passes: views, a builder, rewriting and the pass registry.
//!
//! A [`Module`] owns the IR. Every handle ([`Operation`], [`Value`], [`Type`] and so on) is `Copy`
//! and borrows the module for `'ir`. An erased op is only unlinked; it is freed when the module is
//! next borrowed mutably, so no handle can dangle.
//!
//! | To | Start at |
//! |---|---|
//! | Define a pass, and offer it in a tool | [`Pass::new`], [`Registry`], [`tool::opt_main`] |
//! | Change ops by a pattern | [`Module::rewrite`], [`Rewrite`] |
//! | Find ops | [`Operation::descendants`], [`Block::ops_of`], [`Value::producer`], [`Value::users`] |
//! | Build ops | [`Builder`], and the `build` function of each [`View`] |
//! | Store Rust values in the IR | [`Operation::attribute`], [`ToAttribute`], [`FromAttribute`] |
//! | Keep the names of the user's nodes | [`Location`], [`Builder::also_named_for`] |
//! | Report an error, a remark or a count | [`Operation::error`], [`Place`], [`Operation::remark`], [`Statistic`] |
//! | Define a dialect | [`include_dialect!`] |
//!
//! Bad input gives an error. A mistake in a pass, such as an index out of range, panics, and
//! [`Module::run`] turns that into an `internal fault` error. A handle belongs to its own module:
//! never give one to the ops of another.
//!
//! This is the only crate that uses melior, the C API and the C++ bridge.

#![allow(unsafe_code, reason = "this crate is the boundary to MLIR")]

// Generated code names this crate as its users do.
extern crate self as ge_ir;

#[macro_use]
mod ffi;
#[macro_use]
mod safe;

mod attribute;
mod block;
mod bridge;
mod builder;
mod diagnostic;
mod elements;
#[doc(hidden)]
pub mod generated;
mod location;
mod module;
mod nesting;
mod operation;
mod pass;
mod place;
mod registry;
mod remark;
mod rewrite;
mod statistic;
pub mod tool;
mod types;
mod upstream;
mod value;

pub use attribute::{Attribute, FromAttribute, Keyword, Symbol, ToAttribute};
pub use block::{Block, Region};
pub use builder::{Builder, Mapping, OpBuilder};
pub use diagnostic::catch_panic;
pub use ge_tensor;
pub use location::{Location, Source};
pub use module::{BYTECODE_MAGIC, Context, FORMAT_VERSION, Module, Weights};
pub use operation::{Effects, Operation, View};
pub use pass::{Options, Pass, PassOption};
pub use place::Place;
pub use registry::{Dialect, OpaqueDialect, Registry};
pub use remark::Remark;
pub use rewrite::Rewrite;
pub use statistic::Statistic;
pub use types::Type;
pub use upstream::{affine, arith, func, llvm, math, memref, scf};
pub use value::{Use, Value};
