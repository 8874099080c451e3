//! Recognises softmax, the norms, the sigmoid and GELU where an exporter spelled them out.
//!
//! The axes and the epsilon are read from the graph. Any other constant must be the formula's own,
//! to within the rounding of its type.

mod activations;
mod norms;
mod parts;
mod softmax;

use ge_ir::Pass;

use super::rules;

pub const PASS: Pass =
    Pass::new("raise-named-ops", "Recognises spelled-out softmax, norms and GELU", |module, _| {
        rules::apply(module, &[softmax::RULES, norms::RULES, activations::RULES])
    });
