//! Local rewrites that make a graph smaller, and give later passes one spelling to look for.

mod arithmetic;
mod contraction;
mod movement;
mod reduction;

use ge_ir::Pass;
pub use movement::only_moves_unit_axes;

use super::rules::Rule;
use super::{fold, rules};

pub const RULES: &[&[Rule]] =
    &[fold::RULES, arithmetic::RULES, reduction::RULES, movement::RULES, contraction::RULES];

pub const PASS: Pass =
    Pass::new("simplify-ops", "Simplifies arithmetic and movement, op by op", |module, _| {
        rules::apply(module, RULES)
    });
