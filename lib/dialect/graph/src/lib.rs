//! The `graph` dialect: primitive ops on whole tensors, and the passes that simplify them.
//!
//! The dialect mirrors [`ge_ops::Op`]. [`Primitive`] reads an op of the IR as that plain data, and
//! [`GraphBuilder`] goes the other way.

mod builder;
mod computation;
mod interpret;
mod model;
mod passes;
mod primitive;
mod require;
mod rows;
mod symbols;
mod verify;

pub use builder::{FOLD_GROWTH_LIMIT, GraphBuilder};
pub use computation::block_computation;
pub use interpret::{Interpreter, evaluate};
pub use model::model_of;
pub use passes::{
    APPEND_IN_PLACE, INDEX_BY_SIZES, INSERT_AIPP, MARK_CAUSAL, PASSES, SIMPLIFY, absorb_between_host_ops,
    aipp_role, host_reason, is_narrowed, is_state, set_host_reason, set_state, specialize,
    substitute_symbols, takes_sizes,
};
pub use primitive::{GraphValue, Primitive};
pub use require::attribute_symbols;
pub use rows::{collects_row, replaces_one_row};
pub use symbols::{defined_symbols, result_ranks, set_result_ranks};

ge_ir::include_dialect!("graph", verify = verify::verify, canonicalize = passes::canonicalize);

#[cfg(test)]
mod tests;
