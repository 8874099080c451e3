//! The passes of the graph level, and their order.

mod aipp;
mod canonicalize;
mod causal;
mod convolutions;
mod cse;
mod dead_code;
pub(crate) mod digits;
mod early_convolutions;
mod fold;
mod fold_scales;
mod host;
mod index_by_sizes;
mod int8;
mod linalg;
mod narrow_indices;
mod narrow_weights;
mod precision;
mod raise;
mod rules;
mod settle;
mod simplify;
mod size_checks;
mod specialize;
mod state;
mod transposes;

pub use aipp::{INSERT_AIPP, aipp_role};
pub use canonicalize::canonicalize;
pub use causal::MARK_CAUSAL;
use ge_ir::Pass;
pub use host::{absorb_between_host_ops, host_reason, set_host_reason};
pub use index_by_sizes::{INDEX_BY_SIZES, takes_sizes};
pub use precision::is_narrowed;
pub use specialize::{specialize, substitute_symbols};
pub use state::{APPEND_IN_PLACE, is_state, set_state};

/// Everything between import and fusion.
pub const SIMPLIFY: Pass = Pass::pipeline(
    "simplify-graph",
    "Prepares an imported graph for fusion",
    &[
        // First, so that its transpose and cast can cancel with the model's own.
        INSERT_AIPP,
        // Before any op is merged away or removed.
        size_checks::PASS,
        // Later passes look for one spelling of each pattern, and compare values by identity.
        simplify::PASS,
        dead_code::PASS,
        cse::PASS,
        // A batch norm folds only once no transpose lies between it and its convolution.
        transposes::PASS,
        simplify::PASS,
        // Quantised weights that no i8 product takes stay narrow in a matmul, and are folded into floats elsewhere.
        int8::PASS,
        narrow_weights::PASS,
        fold::PASS,
        int8::REQUANTIZE,
        // Before any scale of a formula can move into weights.
        raise::PASS,
        fold_scales::PASS,
        convolutions::PASS,
        // Once a batch norm is in the weights, as it could not fold into a sum of convolutions.
        early_convolutions::PASS,
        // Weights are rounded once, after all that folds into them.
        precision::PASS,
        narrow_indices::PASS,
        // Cancels casts, and tidies up after the passes above.
        simplify::PASS,
        cse::PASS,
        dead_code::PASS,
        // After the last merging, so that each attention has a mask of its own to fuse.
        MARK_CAUSAL,
        // Last, since a rewrite would lose its marks.
        host::PASS,
    ],
);

/// The passes to register. Those inside a pipeline come with it.
pub const PASSES: &[Pass] = &[SIMPLIFY, specialize::PASS, INDEX_BY_SIZES, APPEND_IN_PLACE, linalg::PASS];
