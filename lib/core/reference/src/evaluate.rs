//! Runs one op, or a whole computation.

use anyhow::{Context, Result, ensure};
use ge_ops::{Computation, Emit, Op};
use ge_tensor::{Bindings, DType, Layout, Tensor, TensorType};

use crate::{contraction, elementwise, indexing, movement, reduction, selection};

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
    let result = match op {
        Op::Splat(value) => Tensor::splat(ty.dtype, &fixed_shape(ty)?, *value),
        Op::Iota { axis } => {
            op.check(&[], ty)?;
            check_memory(ty)?;
            movement::iota(ty.dtype, &fixed_shape(ty)?, *axis)
        }
        _ => apply(op, inputs)?,
    };
    Ok(result.to_layout(ty.layout))
}

fn apply(op: &Op, inputs: &[Tensor]) -> Result<Tensor> {
    let types: Vec<_> = inputs.iter().map(Tensor::ty).collect();
    let ty = op.infer(&types.iter().collect::<Vec<_>>())?;
    let inputs: &[Tensor] = &inputs.iter().map(|input| input.to_layout(Layout::RowMajor)).collect::<Vec<_>>();
    if matches!(op, Op::NonZero { .. } | Op::NonMaxSuppression { .. }) {
        types.iter().try_for_each(check_memory)?;
    }
    match op {
        Op::DimValue(dim) => {
            let value = dim.as_int().with_context(|| format!("the size {dim} is not known"))?;
            return Ok(Tensor::scalar(DType::I64, value));
        }
        Op::NonZero { .. } => return Ok(selection::non_zero(&inputs[0])),
        Op::NonMaxSuppression { centered, .. } => return Ok(selection::suppress(inputs, *centered)),
        Op::Arange { .. } => {
            let length = inputs[0].get(0).as_i64();
            ensure!(length >= 0, "a size is {length}, which is negative");
            return evaluate_op(&Op::Iota { axis: 0 }, &[], &TensorType::new(DType::I64, [length]));
        }
        _ => {}
    }

    let (x, shape) = (&inputs[0], &fixed_shape(&ty)?);
    let one_value = inputs.iter().all(|input| input.as_splat().is_some());
    let stays_splat =
        op.is_elementwise() || (op.is_movement() && !matches!(op, Op::Concat { .. } | Op::Pad { .. }));
    if shape.contains(&0) {
        return Ok(Tensor::from_scalars(ty.dtype, shape, []));
    } else if !(one_value && stays_splat) {
        types.iter().chain([&ty]).try_for_each(check_memory)?;
    }
    Ok(match op {
        _ if op.is_named() => expand(op, inputs, ty.dtype)?,
        _ if op.is_elementwise() => elementwise::apply(op, inputs, shape),
        _ if op.is_movement() => movement::apply(op, inputs, shape),
        Op::Reduce { op, axes } => reduction::reduce(*op, x, axes, shape),
        Op::Cumulative { op, axis } => reduction::cumulative(*op, x, *axis),
        Op::Pool { op, window } => reduction::pool(*op, x, window, shape),
        Op::ArgSort { axis, descending } => indexing::arg_sort(x, *axis, *descending),
        Op::Gather { axis } => indexing::gather(x, &inputs[1], *axis, shape)?,
        Op::Scatter { combine } => indexing::scatter(x, &inputs[1], &inputs[2], *combine)?,
        Op::MatMul { transpose_b, result } => {
            contraction::matmul(x, &inputs[1], *transpose_b, shape).cast(*result)
        }
        Op::Conv { window, group_width, pad_value, result } => {
            let group_width = group_width.unwrap_or(shape[1]);
            contraction::conv(x, &inputs[1], window, group_width, *pad_value, shape).cast(*result)
        }
        _ => unreachable!("{} is handled above", op.name()),
    })
}

fn fixed_shape(ty: &TensorType) -> Result<Vec<usize>> {
    ty.fixed_shape().with_context(|| format!("the shape of {ty} is not known"))
}

/// Turns an allocation that would abort the process into an error.
fn check_memory(ty: &TensorType) -> Result<()> {
    let fits = Vec::<u8>::new().try_reserve_exact(ty.bytes().unwrap_or(0)).is_ok();
    ensure!(fits, "{ty} does not fit in this machine's memory");
    Ok(())
}

/// Runs a named op's decomposition, in f32 if it is narrower, so that it rounds only once.
fn expand(op: &Op, inputs: &[Tensor], result: DType) -> Result<Tensor> {
    let widen = |input: &Tensor| if input.dtype().is_half() { input.cast(DType::F32) } else { input.clone() };
    let mut values = Eager(inputs.iter().map(widen).collect());
    let last = op.expand(&mut values, &(0..inputs.len()).collect::<Vec<_>>())?;
    Ok(values.0[last].cast(result))
}

struct Eager(Vec<Tensor>);

impl Eager {
    fn push(&mut self, value: Tensor) -> usize {
        self.0.push(value);
        self.0.len() - 1
    }
}

impl Emit for Eager {
    type Value = usize;

    fn type_of(&self, value: usize) -> TensorType {
        self.0[value].ty()
    }

    fn emit(&mut self, op: Op, inputs: &[usize]) -> Result<usize> {
        let inputs: Vec<_> = inputs.iter().map(|&input| self.0[input].clone()).collect();
        Ok(self.push(apply(&op, &inputs)?))
    }

    fn emit_source(&mut self, op: Op, ty: TensorType) -> Result<usize> {
        Ok(self.push(evaluate_op(&op, &[], &ty)?))
    }
}
