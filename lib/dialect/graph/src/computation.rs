//! Reads a block of the IR as a [`Computation`].

use std::collections::HashMap;

use anyhow::{Context, Result};
use ge_ir::{Block, Value};
use ge_ops::{Computation, ComputationBuilder, Node, ValueId};

use crate::Primitive;

/// The block holds only primitives. Its arguments are the inputs, and its terminator gives the outputs.
pub fn block_computation(block: Block) -> Result<Computation> {
    let (mut builder, mut ids) = (ComputationBuilder::new(), HashMap::new());
    for argument in block.arguments() {
        ids.insert(argument, builder.input(argument.tensor_type()?));
    }
    let mut ops = block.ops();
    let terminator = ops.pop().context("the block is empty")?;
    for op in ops {
        let node = Primitive::of(op).with_context(|| format!("{} is not a primitive", op.name()))?;
        let inputs = look_up(&ids, &node.inputs)?;
        ids.insert(op.result(0), builder.append(Node { op: node.op, inputs, ty: node.ty }));
    }
    Ok(builder.finish(&look_up(&ids, &terminator.operands())?))
}

fn look_up<'ir>(ids: &HashMap<Value<'ir>, ValueId>, values: &[Value<'ir>]) -> Result<Vec<ValueId>> {
    values
        .iter()
        .map(|value| ids.get(value).copied().context("the block reads a value from outside"))
        .collect()
}
