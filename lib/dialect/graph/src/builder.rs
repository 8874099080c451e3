//! Builds `graph` ops, inferring their types and folding what is already known.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use ge_ir::{Builder, Location, Value};
use ge_ops::{BinaryOp, Computation, Emit, Op, UnaryOp};
use ge_tensor::{DType, Dim, Layout, Scalar, Tensor, TensorType};

use crate::primitive::insert;
use crate::{Constant, GraphValue, Primitive};

/// Folding leaves an op alone if its result would be this many bytes larger than its operands.
pub const FOLD_GROWTH_LIMIT: usize = 64 << 20;
/// Joining constants adds no bytes, but could double them again and again. It stops at this size.
const LARGEST_JOINED_CONSTANT: usize = 1 << 30;
/// A product or a pooling of more steps than this is left to the NPU.
const MOST_FOLDED_STEPS: usize = 1 << 32;

/// `push` and `push_typed` build exactly the op that they are given. All other ways to build an op
/// go through `fold`, so they may return a constant or an operand.
pub trait GraphBuilder<'ir> {
    /// Infers the result's type, or fails if the op's shape rule refuses the inputs.
    fn push(&self, op: Op, inputs: &[Value<'ir>]) -> Result<Value<'ir>>;

    /// For an `Iota`, or a result with a layout.
    fn push_typed(&self, op: Op, inputs: &[Value<'ir>], ty: &TensorType) -> Result<Value<'ir>>;

    /// Builds the op, unless it changes nothing or its operands are constants.
    fn fold(&self, op: Op, inputs: &[Value<'ir>]) -> Result<Value<'ir>>;

    /// A `graph.constant`, whatever the tensor holds.
    fn dense(&self, tensor: &Tensor) -> Value<'ir>;

    /// A `graph.splat`. It is named for no node, since any number of them may come to share it.
    fn splat(&self, value: impl Into<Scalar>, ty: &TensorType) -> Value<'ir>;

    /// Builds a named op as primitives.
    fn expand(&self, op: &Op, inputs: &[Value<'ir>]) -> Result<Value<'ir>>;

    /// A splat if all elements are equal, and otherwise a dense constant.
    fn constant(&self, tensor: &Tensor) -> Value<'ir> {
        match tensor.uniform_value() {
            Some(value) => self.splat(value, &tensor.ty()),
            None => self.dense(tensor),
        }
    }

    /// One number that broadcasts against `like`, and has its element type.
    fn number(&self, value: impl Into<Scalar>, like: Value<'ir>) -> Value<'ir> {
        let like = like.tensor();
        self.splat(value, &TensorType::new(like.dtype, vec![1; like.rank()]))
    }

    /// The same for a size.
    fn size(&self, size: &Dim, like: Value<'ir>) -> Result<Value<'ir>> {
        if let Some(number) = size.as_int() {
            return Ok(self.number(number, like));
        }
        // A reshape of it is copied into each kernel, as it is itself.
        let value =
            self.reshape(self.push(Op::DimValue(size.clone()), &[])?, &vec![Dim::ONE; like.rank()])?;
        self.cast(value, like.dtype())
    }

    /// Builds each node as it is, and returns the outputs.
    fn push_computation(&self, computation: &Computation, inputs: &[Value<'ir>]) -> Result<Vec<Value<'ir>>> {
        let expected = computation.inputs.len();
        ensure!(inputs.len() == expected, "the computation takes {expected} inputs, not {}", inputs.len());
        let mut values = inputs.to_vec();
        for node in &computation.nodes {
            let operands: Vec<_> = node.inputs.iter().map(|input| values[input.0]).collect();
            values.push(self.push_typed(node.op.clone(), &operands, &node.ty)?);
        }
        Ok(computation.outputs.iter().map(|output| values[output.0]).collect())
    }

    fn unary(&self, op: UnaryOp, x: Value<'ir>) -> Result<Value<'ir>> {
        self.fold(Op::Unary(op), &[x])
    }

    fn binary(&self, op: BinaryOp, left: Value<'ir>, right: Value<'ir>) -> Result<Value<'ir>> {
        self.fold(Op::Binary(op), &[left, right])
    }

    fn add(&self, left: Value<'ir>, right: Value<'ir>) -> Result<Value<'ir>> {
        self.binary(BinaryOp::Add, left, right)
    }

    fn sub(&self, left: Value<'ir>, right: Value<'ir>) -> Result<Value<'ir>> {
        self.binary(BinaryOp::Sub, left, right)
    }

    fn mul(&self, left: Value<'ir>, right: Value<'ir>) -> Result<Value<'ir>> {
        self.binary(BinaryOp::Mul, left, right)
    }

    fn cast(&self, x: Value<'ir>, dtype: DType) -> Result<Value<'ir>> {
        self.fold(Op::Cast(dtype), &[x])
    }

    fn reshape(&self, x: Value<'ir>, shape: &[Dim]) -> Result<Value<'ir>> {
        self.fold(Op::Reshape { shape: shape.to_vec() }, &[x])
    }

    fn broadcast(&self, x: Value<'ir>, shape: &[Dim]) -> Result<Value<'ir>> {
        self.fold(Op::Broadcast { shape: shape.to_vec() }, &[x])
    }

    fn transpose(&self, x: Value<'ir>, perm: &[usize]) -> Result<Value<'ir>> {
        self.fold(Op::Transpose { perm: perm.to_vec() }, &[x])
    }

    fn concat(&self, inputs: &[Value<'ir>], axis: usize) -> Result<Value<'ir>> {
        self.fold(Op::Concat { axis }, inputs)
    }

    /// `size` neighbouring elements of one axis.
    fn slice(
        &self,
        x: Value<'ir>,
        axis: usize,
        start: impl Into<Dim>,
        size: impl Into<Dim>,
    ) -> Result<Value<'ir>> {
        let mut sizes = x.shape();
        let mut starts = vec![Dim::ZERO; sizes.len()];
        (starts[axis], sizes[axis]) = (start.into(), size.into());
        self.fold(Op::Slice { starts, steps: vec![1; sizes.len()], sizes }, &[x])
    }
}

impl<'ir> GraphBuilder<'ir> for Builder<'ir> {
    fn push(&self, op: Op, inputs: &[Value<'ir>]) -> Result<Value<'ir>> {
        let types = types_of(inputs)?;
        let ty = op.infer(&types.iter().collect::<Vec<_>>())?;
        Ok(insert(self, &op.with_scalars_as(types.first().unwrap_or(&ty).dtype), inputs, &ty))
    }

    fn push_typed(&self, op: Op, inputs: &[Value<'ir>], ty: &TensorType) -> Result<Value<'ir>> {
        let types = types_of(inputs)?;
        op.check(&types.iter().collect::<Vec<_>>(), ty)?;
        Ok(insert(self, &op.with_scalars_as(types.first().unwrap_or(ty).dtype), inputs, ty))
    }

    fn fold(&self, op: Op, inputs: &[Value<'ir>]) -> Result<Value<'ir>> {
        let types = types_of(inputs)?;
        let ty = op.infer(&types.iter().collect::<Vec<_>>())?;
        let op = op.with_scalars_as(types.first().unwrap_or(&ty).dtype);
        Ok(known_result(self, &op, inputs, &ty)?.unwrap_or_else(|| insert(self, &op, inputs, &ty)))
    }

    fn dense(&self, tensor: &Tensor) -> Value<'ir> {
        let ty = self.tensor_type(&tensor.ty());
        self.op(Constant::NAME).results(&[ty]).attribute("value", tensor).insert().result(0)
    }

    fn splat(&self, value: impl Into<Scalar>, ty: &TensorType) -> Value<'ir> {
        insert(
            &self.located(Location::unknown(self.context())),
            &Op::Splat(value.into().cast(ty.dtype)),
            &[],
            ty,
        )
    }

    fn expand(&self, op: &Op, inputs: &[Value<'ir>]) -> Result<Value<'ir>> {
        op.expand(&mut Folding(self), inputs)
    }
}

fn types_of(values: &[Value]) -> Result<Vec<TensorType>> {
    values.iter().map(|value| value.tensor_type()).collect()
}

struct Folding<'a, 'ir>(&'a Builder<'ir>);

impl<'ir> Emit for Folding<'_, 'ir> {
    type Value = Value<'ir>;

    fn type_of(&self, value: Value<'ir>) -> TensorType {
        value.tensor()
    }

    fn emit(&mut self, op: Op, inputs: &[Value<'ir>]) -> Result<Value<'ir>> {
        self.0.fold(op, inputs)
    }

    fn emit_source(&mut self, op: Op, ty: TensorType) -> Result<Value<'ir>> {
        self.0.push_typed(op, &[], &ty)
    }
}

impl<'ir> Primitive<'ir> {
    /// An operand or a new constant that equals the result.
    pub fn folded(&self, builder: &Builder<'ir>) -> Result<Option<Value<'ir>>> {
        known_result(builder, &self.op, &self.inputs, &self.ty)
    }
}

fn known_result<'ir>(
    b: &Builder<'ir>,
    op: &Op,
    inputs: &[Value<'ir>],
    ty: &TensorType,
) -> Result<Option<Value<'ir>>> {
    if inputs.len() == 1 && changes_nothing(op) && inputs[0].tensor() == *ty {
        return Ok(Some(inputs[0]));
    }
    // Quantised weights stay as they are until a pass has decided how to multiply by them.
    if matches!(op, Op::Splat(_) | Op::Dequantize | Op::DequantizeBlocks { .. })
        || op.defined_symbol().is_some()
    {
        return Ok(None);
    }
    if ty.layout == Layout::RowMajor {
        if ty.elements().is_zero() {
            return Ok(Some(b.splat(0, ty)));
        }
        if let Some(value) = splat_result(op, inputs)? {
            return Ok(Some(b.splat(value, ty)));
        }
    }
    if !inputs.iter().all(|input| input.is_constant()) || !op.symbols().is_empty() {
        return Ok(None);
    }
    let operands: Option<Vec<_>> = inputs.iter().map(|input| input.constant()).collect();
    let Some(operands) = operands else { return Ok(None) };
    if grows_too_much(op, inputs, &operands, ty) || steps(op, &operands, ty) > MOST_FOLDED_STEPS {
        return Ok(None);
    }
    let names = inputs.iter().map(|input| input.location()).chain([b.location()]);
    let result = ge_reference::evaluate_op(op, &operands, ty)?;
    Ok(Some(b.located(Location::fused(b.context(), names)).constant(&result)))
}

/// Evaluating spells a splat operand out, so that counts as growth too.
fn grows_too_much(op: &Op, inputs: &[Value], operands: &[Tensor], result: &TensorType) -> bool {
    let distinct: HashMap<_, _> = inputs.iter().zip(operands).collect();
    let stored = || distinct.values().map(|operand| operand.stored_bytes().len());
    let at_hand = stored().sum::<usize>().min(stored().fold(LARGEST_JOINED_CONSTANT, usize::max));
    let largest =
        operands.iter().map(Tensor::byte_len).fold(result.bytes().unwrap_or(usize::MAX), usize::max);
    // Quantised weights of any size become floats once, and not in each run.
    let allowed = if matches!(op, Op::Cast(_)) { at_hand * DType::F32.bytes() } else { at_hand };
    largest.saturating_sub(allowed) > FOLD_GROWTH_LIMIT
}

/// About how many elements evaluating the op reads.
fn steps(op: &Op, operands: &[Tensor], result: &TensorType) -> usize {
    let results = result.elements().as_fixed().unwrap_or(usize::MAX);
    let for_each_result = match op {
        Op::MatMul { .. } => operands[0].shape()[operands[0].rank() - 1],
        Op::Conv { .. } => operands[1].len() / operands[1].shape()[0].max(1),
        Op::Pool { window, .. } => {
            let sides = window.size.iter().zip(&operands[0].shape()[2..]);
            sides.map(|(&side, &length)| side.min(length)).product()
        }
        _ => 1,
    };
    results.saturating_mul(for_each_result)
}

/// Whether the op is the identity wherever it keeps its operand's type.
fn changes_nothing(op: &Op) -> bool {
    match op {
        Op::Transpose { perm } => perm.is_sorted(),
        Op::Slice { starts, steps, .. } => {
            starts.iter().all(Dim::is_zero) && steps.iter().all(|&step| step == 1)
        }
        Op::Pool { window, .. } => {
            window.size.iter().chain(&window.strides).all(|&size| size == 1) && !window.is_padded()
        }
        Op::Cast(_) | Op::Bitcast(_) | Op::Reduce { .. } => true,
        _ => op.is_movement(),
    }
}

/// Works on any shape, however large or symbolic.
fn splat_result(op: &Op, inputs: &[Value]) -> Result<Option<Scalar>> {
    let Some(values) = inputs.iter().map(|input| input.splat()).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    if op.is_elementwise() {
        let elements: Vec<_> =
            inputs.iter().zip(values).map(|(input, value)| Tensor::scalar(input.dtype(), value)).collect();
        let types: Vec<_> = elements.iter().map(Tensor::ty).collect();
        let ty = op.infer(&types.iter().collect::<Vec<_>>())?;
        return Ok(Some(ge_reference::evaluate_op(op, &elements, &ty)?.get(0)));
    }
    Ok(match op {
        Op::Pad { value, .. } => values.first().copied().filter(|inner| inner == value),
        _ if op.is_movement() => {
            values.first().copied().filter(|first| values.iter().all(|other| other == first))
        }
        _ => None,
    })
}
