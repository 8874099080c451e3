//! Applies the ops' meanings to tensors. Each op rounds once, to its result's type.

use anyhow::{Context, Result, ensure};
use ge_tensor::{DType, Layout, Tensor, TensorType};

use crate::decompose::Expander;
use crate::definition::{Kind, Named};
use crate::{Emit, Op};

impl Op {
    /// The result, in the layout of `ty`. The op may have no symbol but the one that it defines.
    pub fn evaluate(&self, inputs: &[Tensor], ty: &TensorType) -> Result<Tensor> {
        let result = if self.kind() == Kind::Source {
            self.check(&[], ty)?;
            self.apply_meaning(&[], &ty.with_layout(Layout::RowMajor))?
        } else {
            apply(self, inputs)?
        };
        Ok(result.to_layout(ty.layout))
    }
}

fn apply(op: &Op, inputs: &[Tensor]) -> Result<Tensor> {
    let types: Vec<_> = inputs.iter().map(Tensor::ty).collect();
    let ty = op.infer(&types.iter().collect::<Vec<_>>())?;
    let inputs: &[Tensor] = &inputs.iter().map(|input| input.to_layout(Layout::RowMajor)).collect::<Vec<_>>();
    if op.found_size().is_some() {
        types.iter().try_for_each(check_memory)?;
        return op.apply_meaning(inputs, &ty);
    }
    let shape = fixed_shape(&ty)?;
    if shape.contains(&0) {
        return Ok(Tensor::from_scalars(ty.dtype, &shape, []));
    }
    let one_value = inputs.iter().all(|input| input.as_splat().is_some());
    if one_value && op.is_elementwise() {
        let ones = vec![1; shape.len()];
        let elements: Vec<_> = inputs.iter().map(|input| input.select(&ones, |_, _| 0)).collect();
        return Ok(op.apply_meaning(&elements, &TensorType::new(ty.dtype, &ones))?.broadcast(&shape));
    }
    let stays_splat = one_value && op.is_movement() && !matches!(op, Op::Concat { .. } | Op::Pad { .. });
    if !stays_splat {
        types.iter().chain([&ty]).try_for_each(check_memory)?;
    }
    op.apply_meaning(inputs, &ty)
}

pub(crate) fn fixed_shape(ty: &TensorType) -> Result<Vec<usize>> {
    ty.fixed_shape().with_context(|| format!("the shape of {ty} is not known"))
}

/// Turns an allocation that would abort the process into an error.
pub(crate) fn check_memory(ty: &TensorType) -> Result<()> {
    let fits = Vec::<u8>::new().try_reserve_exact(ty.bytes().unwrap_or(0)).is_ok();
    ensure!(fits, "{ty} does not fit in this machine's memory");
    Ok(())
}

/// Runs a named op's decomposition, in f32 if it is narrower, so that it rounds only once.
pub(crate) fn decomposed(op: &impl Named, inputs: &[Tensor], result: DType) -> Result<Tensor> {
    let widen = |input: &Tensor| if input.dtype().is_half() { input.cast(DType::F32) } else { input.clone() };
    let mut values = Eager(inputs.iter().map(widen).collect());
    let last = op.expand(&mut Expander(&mut values), &(0..inputs.len()).collect::<Vec<_>>())?;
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
        Ok(self.push(op.evaluate(&[], &ty)?))
    }
}
