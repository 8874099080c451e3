//! Evaluates one kernel's ops with the reference.

use anyhow::{Context, Result};
use ge_ir::Operation;
use ge_kernel::Fused;
use ge_ops::{Computation, Op, UnaryOp};
use ge_reference::{Difference, evaluate_open_op};
use ge_tensor::{Bindings, DType, Tensor};

use super::is_within;

/// If no more than this share of the elements differ, rounding may have tipped them over a step.
const MOST_TIPPED: f64 = 0.01;

#[derive(Clone, Copy, PartialEq)]
pub enum Floats {
    AsTyped,
    /// f16 and bf16 are computed as f32, as if mixed precision had not been.
    Widened,
}

pub struct Region<'ir> {
    pub kernel: Fused<'ir>,
    pub computation: Computation,
}

impl<'ir> Region<'ir> {
    pub fn of(op: Operation<'ir>) -> Result<Self> {
        let kernel: Fused =
            op.view().with_context(|| format!("the reference evaluator cannot run {}", op.name()))?;
        Ok(Self { kernel, computation: kernel.computation()? })
    }

    /// The operands, and then the result of each op.
    pub fn values(&self, operands: &[Tensor], sizes: &mut Bindings, floats: Floats) -> Result<Vec<Tensor>> {
        let widened =
            |dtype: DType| if floats == Floats::Widened && dtype.is_half() { DType::F32 } else { dtype };
        let region = &self.computation;
        let typed = operands.iter().zip(&region.inputs).map(|(operand, ty)| operand.cast(widened(ty.dtype)));
        let mut values: Vec<_> = typed.collect();
        for node in &region.nodes {
            let mut inputs: Vec<_> = node.inputs.iter().map(|input| values[input.0].clone()).collect();
            let mut op = node.op.clone();
            match &mut op {
                Op::Cast(result) | Op::MatMul { result, .. } | Op::Conv { result, .. } => {
                    *result = widened(*result)
                }
                Op::Bitcast(_) => inputs[0] = inputs[0].cast(region.ty(node.inputs[0]).dtype),
                _ => {}
            }
            let ty = node.ty.with_dtype(widened(node.ty.dtype));
            values.push(evaluate_open_op(&op, &inputs, &ty, sizes)?.cast(ty.dtype));
        }
        Ok(values)
    }

    pub fn results(&self, values: &[Tensor]) -> Vec<Tensor> {
        self.computation.outputs.iter().map(|output| values[output.0].clone()).collect()
    }

    pub fn finds_a_size(&self) -> bool {
        self.computation.nodes.iter().any(|node| node.op.defined_symbol().is_some())
    }

    /// Whether two versions of a result differ by no more than rounding can explain.
    pub fn agrees(&self, result: &Tensor, expected: &Tensor, tolerance: f64) -> bool {
        let Difference { max_error, overflows, .. } = Difference::between(result, expected);
        if is_within(max_error, tolerance) {
            return true;
        }
        if overflows > 0 || result.shape() != expected.shape() || !self.has_steps() {
            return false;
        }
        let allowed = tolerance * expected.finite_magnitude();
        let differing =
            result.to_f64().into_iter().zip(expected.to_f64()).filter(|(a, b)| (a - b).abs() > allowed);
        differing.count() as f64 <= MOST_TIPPED * result.len() as f64
    }

    /// Whether the least change of a float can make a result jump.
    fn has_steps(&self) -> bool {
        use UnaryOp::{Ceil, Floor, Round};
        let takes_floats = |input: Option<&ge_ops::ValueId>| {
            input.is_some_and(|&id| self.computation.ty(id).dtype.is_float())
        };
        self.computation.nodes.iter().any(|node| {
            matches!(node.op, Op::Unary(Floor | Ceil | Round))
                || (takes_floats(node.inputs.first()) && !node.ty.dtype.is_float())
        })
    }
}
