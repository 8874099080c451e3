//! Computes at compile time what depends on no input.

use ge_ir::{Operation, Pass};

use crate::Primitive;

pub const PASS: Pass =
    Pass::new("fold-constants", "Evaluates ops whose operands are constants", |module, _| {
        module.rewrite(|op: Operation, b| {
            Ok(Primitive::of(op).map(|node| node.folded(b)).transpose()?.flatten().into())
        })
    });
