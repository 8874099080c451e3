//! Puts quantised products on the Cube, as i8 times i8 with sums in i32.

mod levels;
mod product;
mod requantize;

use ge_ir::Pass;

use super::{fold, rules};

pub const PASS: Pass =
    Pass::new("quantize-contractions", "Turns quantised products into i8 ones", |module, _| {
        rules::apply(module, &[fold::RULES, levels::RULES, product::RULES])
    });

pub const REQUANTIZE: Pass =
    Pass::new("merge-requantize", "Merges the scales and offsets between quantised tensors", |module, _| {
        rules::apply(module, &[requantize::RULES])
    });
