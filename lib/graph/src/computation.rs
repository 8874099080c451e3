//! Reads ops of the IR as a [`Computation`].

use std::collections::HashMap;

use anyhow::{Context, Result};
use ge_ir::{Block, Operation, Value};
use ge_ops::{Computation, ComputationBuilder, Node};

use crate::Primitive;

pub struct Extracted<'ir> {
    /// Node `i` is op `i`.
    pub computation: Computation,
    /// The value behind each of the computation's inputs.
    pub inputs: Vec<Value<'ir>>,
}

/// `ops` are primitives, each after its producers. The values that they read from elsewhere become
/// the inputs, in the order of their first use.
pub fn extract<'ir>(ops: &[Operation<'ir>], outputs: &[Value<'ir>]) -> Result<Extracted<'ir>> {
    read(&[], ops, outputs)
}

/// A block of primitives, whose arguments are the inputs and whose terminator gives the outputs.
pub fn block_computation(block: Block) -> Result<Computation> {
    let ops = block.ops();
    let (terminator, body) = ops.split_last().context("the block is empty")?;
    Ok(read(&block.arguments(), body, &terminator.operands())?.computation)
}

fn read<'ir>(
    first_inputs: &[Value<'ir>],
    ops: &[Operation<'ir>],
    outputs: &[Value<'ir>],
) -> Result<Extracted<'ir>> {
    let mut reader = Reader::default();
    reader.ids_of(first_inputs)?;
    for &operation in ops {
        let primitive =
            Primitive::of(operation).with_context(|| format!("{} is not a primitive", operation.name()))?;
        let node = Node { op: primitive.op, inputs: reader.ids_of(&primitive.inputs)?, ty: primitive.ty };
        reader.ids.insert(operation.result(0), reader.builder.append(node));
    }
    let outputs = reader.ids_of(outputs)?;
    Ok(Extracted { computation: reader.builder.finish(&outputs), inputs: reader.inputs })
}

#[derive(Default)]
struct Reader<'ir> {
    builder: ComputationBuilder,
    ids: HashMap<Value<'ir>, ge_ops::ValueId>,
    inputs: Vec<Value<'ir>>,
}

impl<'ir> Reader<'ir> {
    /// A value that has not been seen becomes an input.
    fn ids_of(&mut self, values: &[Value<'ir>]) -> Result<Vec<ge_ops::ValueId>> {
        for &value in values {
            if !self.ids.contains_key(&value) {
                self.ids.insert(value, self.builder.input(value.tensor_type()?));
                self.inputs.push(value);
            }
        }
        Ok(values.iter().map(|value| self.ids[value]).collect())
    }
}
