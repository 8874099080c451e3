//! Evaluates one kernel's ops with the reference, and says how far rounding could move its results.

use anyhow::{Context, Result};
use ge_ir::Operation;
use ge_kernel::Fused;
use ge_ops::{Computation, Node, Op, UnaryOp};
use ge_reference::{Difference, evaluate_open_op};
use ge_tensor::{Bindings, DType, Tensor};
use itertools::izip;

use super::tolerance::is_within;

/// Several tipped elements may move one result further than any nudge does.
const LEEWAY: f64 = 4.0;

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

    /// Adds the sizes that it finds.
    pub fn evaluate(
        &self,
        operands: &[Tensor],
        sizes: &mut Bindings,
        floats: Floats,
    ) -> Result<Evaluation<'_, 'ir>> {
        let values = self.values(operands, sizes, floats, 0.0)?;
        Ok(Evaluation { region: self, values, sizes: sizes.clone(), floats, nudged_operands: Vec::new() })
    }

    /// The operand of each step is first moved by the fraction `nudge`.
    fn values(
        &self,
        operands: &[Tensor],
        sizes: &mut Bindings,
        floats: Floats,
        nudge: f64,
    ) -> Result<Vec<Tensor>> {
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
            if nudge != 0.0 && self.is_step(node) {
                inputs[0] = nudged(&inputs[0], nudge);
            }
            let ty = node.ty.with_dtype(widened(node.ty.dtype));
            values.push(evaluate_open_op(&op, &inputs, &ty, sizes)?.cast(ty.dtype));
        }
        Ok(values)
    }

    pub fn finds_a_size(&self) -> bool {
        self.computation.nodes.iter().any(|node| node.op.defined_symbol().is_some())
    }

    pub fn has_steps(&self) -> bool {
        self.computation.nodes.iter().any(|node| self.is_step(node))
    }

    /// Whether the least change of its first operand can make its result jump.
    fn is_step(&self, node: &Node) -> bool {
        let Some(&input) = node.inputs.first() else { return false };
        match node.op {
            Op::Unary(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round) => true,
            // A rounded value is whole, and would always be tipped.
            Op::Cast(_) if self.follows_a_step(input) => false,
            Op::Cast(_) | Op::Compare(_) | Op::Quantize => {
                self.computation.ty(input).dtype.is_float() && !node.ty.dtype.is_float()
            }
            _ => false,
        }
    }

    fn follows_a_step(&self, value: ge_ops::ValueId) -> bool {
        let chain = std::iter::successors(self.computation.node(value), |node| {
            self.computation.node(*node.inputs.first()?)
        });
        chain
            .take_while(|node| node.op.is_elementwise())
            .any(|node| matches!(node.op, Op::Unary(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round)))
    }
}

/// An error of rounding grows with the element, and with those that were summed into it.
fn nudged(tensor: &Tensor, fraction: f64) -> Tensor {
    let values = tensor.to_f64();
    let total: f64 = values.iter().filter(|value| value.is_finite()).map(|value| value.abs()).sum();
    let mean = total / values.len().max(1) as f64;
    let moved =
        |&value: &f64| if value.is_finite() { value + fraction * (value.abs() + mean) } else { value };
    Tensor::from_vec(tensor.shape(), values.iter().map(moved).collect()).cast(tensor.dtype())
}

/// A value with the operands of the steps before it nudged up, and with them nudged down.
pub type Nudged = [Tensor; 2];

pub struct Evaluation<'a, 'ir> {
    pub region: &'a Region<'ir>,
    /// The operands, and then the result of each op.
    pub values: Vec<Tensor>,
    sizes: Bindings,
    floats: Floats,
    /// For the operands that may be tipped already. The list may be shorter than they are.
    pub nudged_operands: Vec<Option<Nudged>>,
}

impl Evaluation<'_, '_> {
    pub fn result(&self, index: usize) -> &Tensor {
        &self.values[self.region.computation.outputs[index].0]
    }

    pub fn results(&self) -> Vec<Tensor> {
        (0..self.region.computation.outputs.len()).map(|index| self.result(index).clone()).collect()
    }

    /// Whether `other` differs from a result by no more than rounding can explain.
    pub fn agrees(&self, index: usize, other: &Tensor, tolerance: f64) -> bool {
        is_within(Difference::between(other, self.result(index)).max_error, tolerance)
            || self.is_tipped(index, other, tolerance)
    }

    /// Whether `other` is out of tolerance, but only as rounding tipped values over a step: nudging
    /// them all changes as many elements, about as far.
    pub fn is_tipped(&self, index: usize, other: &Tensor, tolerance: f64) -> bool {
        let result = self.result(index);
        let spread = |other: &Tensor| {
            let allowed = tolerance * result.finite_magnitude();
            let differing = izip!(other.to_f64(), result.to_f64()).filter(|(a, b)| (a - b).abs() > allowed);
            (Difference::between(other, result).max_error, differing.count())
        };
        let (error, count) = spread(other);
        if is_within(error, tolerance) || error.is_infinite() {
            return false;
        }
        let Some(nudged) = self.nudged_results(tolerance) else { return false };
        let [up, down] = nudged[index].each_ref().map(spread);
        let (reach, most) = (up.0.max(down.0), up.1 + down.1);
        error <= LEEWAY * reach && count <= most
    }

    /// Nothing if no step can move them.
    pub fn nudged_results(&self, tolerance: f64) -> Option<Vec<Nudged>> {
        let region = self.region;
        if !region.has_steps() && self.nudged_operands.iter().all(Option::is_none) {
            return None;
        }
        let [up, down] = [(0, tolerance), (1, -tolerance)].map(|(side, nudge)| {
            let mut operands = self.values[..region.computation.inputs.len()].to_vec();
            for (operand, nudged) in izip!(&mut operands, &self.nudged_operands) {
                if let Some(nudged) = nudged.as_ref().filter(|nudged| nudged[side].len() == operand.len()) {
                    *operand = nudged[side].reshape(operand.shape());
                }
            }
            region.values(&operands, &mut self.sizes.clone(), self.floats, nudge).ok()
        });
        let (up, down) = (up?, down?);
        Some(region.computation.outputs.iter().map(|id| [up[id.0].clone(), down[id.0].clone()]).collect())
    }
}

#[cfg(test)]
mod tests {
    use ge_ir::{Module, Options};

    use super::*;

    #[test]
    fn only_a_value_at_a_step_may_tip() {
        let text = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
          %y = graph.floor %x : tensor<4xf32> -> tensor<4xf32>
          return %y : tensor<4xf32>
        }";
        let mut module = Module::parse(&crate::registry(), text, "the test's model").unwrap();
        module.run(&ge_kernel::FUSE, &Options::new()).unwrap();
        let region = Region::of(*module.operation().descendants::<Fused>()[0]).unwrap();
        let vector = |values: [f32; 4]| Tensor::from_vec(&[4], values.to_vec());
        let evaluation =
            region.evaluate(&[vector([0.5, 2.000001, 3.5, 8.5])], &mut Bindings::new(), Floats::AsTyped);
        let agrees = |other| evaluation.as_ref().unwrap().agrees(0, &vector(other), 1e-4);
        assert!(agrees([0.0, 2.0, 3.0, 8.0]) && agrees([0.0, 1.0, 3.0, 8.0]));
        assert!(!agrees([0.0, 1.0, 2.0, 8.0]) && !agrees([0.0, 9.0, 3.0, 8.0]));
    }
}
