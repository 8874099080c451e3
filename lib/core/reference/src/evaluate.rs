//! Runs one op, or a whole computation.

use anyhow::{Context, Result, ensure};
use ge_ops::{Computation, Op};
use ge_tensor::{Bindings, Dim, Layout, Tensor, TensorType};

/// The outputs, each in the layout of its type. Symbols take their values from the inputs' shapes.
pub fn evaluate(computation: &Computation, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    evaluate_with(computation, inputs, &mut Bindings::new())
}

/// As [`evaluate`], starting from known symbols, and adding those that it learns.
pub fn evaluate_with(
    computation: &Computation,
    inputs: &[Tensor],
    bindings: &mut Bindings,
) -> Result<Vec<Tensor>> {
    bind_inputs(&computation.inputs, inputs, bindings)?;

    let mut reads_left: Vec<_> = computation.users().iter().map(Vec::len).collect();
    for output in &computation.outputs {
        reads_left[output.0] += 1;
    }
    let mut values: Vec<_> = inputs.iter().cloned().map(Some).collect();
    let mut read = |values: &mut [Option<Tensor>], index: usize| {
        reads_left[index] -= 1;
        let value = if reads_left[index] == 0 { values[index].take() } else { values[index].clone() };
        value.expect("a value lives until its last read")
    };
    for node in &computation.nodes {
        let operands: Vec<_> = node.inputs.iter().map(|input| read(&mut values, input.0)).collect();
        values.push(Some(evaluate_open_op(&node.op, &operands, &node.ty, bindings)?));
    }
    Ok(computation
        .outputs
        .iter()
        .map(|&id| read(&mut values, id.0).to_layout(computation.ty(id).layout))
        .collect())
}

/// Checks the inputs against their types, and learns the symbols in those.
pub fn bind_inputs(types: &[TensorType], inputs: &[Tensor], bindings: &mut Bindings) -> Result<()> {
    ensure!(inputs.len() == types.len(), "there are {} inputs, not {}", inputs.len(), types.len());
    for (index, (ty, input)) in types.iter().zip(inputs).enumerate() {
        let context = || format!("input {index} is {}, and should be {ty}", input.ty());
        ensure!(ty.dtype == input.dtype(), context());
        bindings.match_shape(&ty.shape, input.shape()).with_context(context)?;
    }
    Ok(())
}

/// The row-major result of an op whose symbols are in `bindings`. Adds the symbol that it defines.
pub fn evaluate_open_op(
    op: &Op,
    inputs: &[Tensor],
    ty: &TensorType,
    bindings: &mut Bindings,
) -> Result<Tensor> {
    let bound = ty.substitute(bindings).with_layout(Layout::RowMajor);
    let result = evaluate_op(&op.substitute(bindings), inputs, &bound)?;
    if let Some(symbol) = op.defined_symbol() {
        let axis = ty.shape.iter().position(|dim| dim.as_symbol() == Some(symbol));
        bindings.insert(&symbol.name, result.shape()[axis.unwrap_or(0)] as i64);
    }
    Ok(result)
}

/// One op's result, in the layout of `ty`. The op may have no symbol but the one that it defines.
pub fn evaluate_op(op: &Op, inputs: &[Tensor], ty: &TensorType) -> Result<Tensor> {
    op.evaluate(inputs, ty)
}

/// An output whose rank depends on the run, without the leading axes of size 1 that it was padded with.
pub fn with_rank(output: &Tensor, rank: &Dim, bindings: &Bindings) -> Result<Tensor> {
    let extra = rank.substitute(bindings).as_fixed().and_then(|rank| output.rank().checked_sub(rank));
    let split = extra.map(|extra| output.shape().split_at(extra));
    let (_, shape) = split
        .filter(|(dropped, _)| dropped.iter().all(|&size| size == 1))
        .with_context(|| format!("{} cannot have the rank {rank}", output.ty()))?;
    Ok(output.to_layout(Layout::RowMajor).reshape(shape))
}
