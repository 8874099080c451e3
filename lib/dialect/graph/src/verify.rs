//! The dialect's rules:
//!
//! - Every operand and result has a type that `ge-tensor` can express.
//! - A primitive obeys its shape rule.
//! - A condition is one bool.
//! - Each region of `if` and `while` ends in a `yield` of the op's result types.
//! - A `while` carries the same types in, around and out.
//! - Any size may stand for a symbol that the `if` or `while` defines.
//! - A `require` has as many sizes on one side as on the other.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use ge_ir::{Block, Value, View};
use ge_tensor::{DType, Dim, Symbol, TensorType};

use crate::symbols::defined_by_control_flow;
use crate::{AnyOp, Primitive, Yield};

pub fn verify(view: AnyOp) -> Result<()> {
    let inputs = types(view.operation().operands())?;
    if let Some(primitive) = Primitive::read(view)? {
        return primitive.op.check(&inputs.iter().collect::<Vec<_>>(), &primitive.ty);
    }
    let results = types(view.operation().results())?;
    let defined = &defined_by_control_flow(view.operation());
    match view {
        AnyOp::If(op) => {
            check_condition(inputs.first())?;
            op.blocks().into_iter().try_for_each(|block| check_region(block, &[], &results, defined))
        }
        AnyOp::While(op) => {
            check_condition(inputs.first())?;
            check_agree("the initial values", &inputs, &results, defined)?;
            check_region(op.body().block(), &results, &results, defined)
        }
        AnyOp::Require(op) => {
            let (left, right) = (op.left().len(), op.right().len());
            ensure!(left == right, "has {left} sizes on the left and {right} on the right");
            Ok(())
        }
        _ => Ok(()),
    }
}

fn types(values: Vec<Value>) -> Result<Vec<TensorType>> {
    values.into_iter().map(Value::tensor_type).collect()
}

fn check_condition(ty: Option<&TensorType>) -> Result<()> {
    let ty = ty.context("needs a condition as its first operand")?;
    ensure!(ty.dtype == DType::Bool && ty.elements().is_one(), "the condition is {ty}, not one bool");
    Ok(())
}

fn check_region(
    block: Block,
    arguments: &[TensorType],
    results: &[TensorType],
    defined: &BTreeSet<Symbol>,
) -> Result<()> {
    let end = block.last_op().and_then(Yield::cast).context("each region must end in graph.yield")?;
    check_agree("the region's arguments", &types(block.arguments())?, arguments, &BTreeSet::new())?;
    check_agree("the yielded values", &types(end.values())?, results, defined)
}

fn check_agree(
    what: &str,
    actual: &[TensorType],
    expected: &[TensorType],
    defined: &BTreeSet<Symbol>,
) -> Result<()> {
    let is_defined = |size: &Dim| size.as_symbol().is_some_and(|symbol| defined.contains(symbol));
    let agree = |(a, b): (&TensorType, &TensorType)| {
        a.dtype == b.dtype
            && a.rank() == b.rank()
            && a.shape.iter().zip(&b.shape).all(|(a, b)| a.may_equal(b) || is_defined(b))
    };
    let list = |types: &[TensorType]| types.iter().map(TensorType::to_string).collect::<Vec<_>>().join(", ");
    let all_agree = actual.len() == expected.len() && actual.iter().zip(expected).all(agree);
    ensure!(all_agree, "{what} are ({}), and should be ({})", list(actual), list(expected));
    Ok(())
}
