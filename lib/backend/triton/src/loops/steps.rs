//! A fused region as launches: one if it has a normal form, and else one or more for each op.

use anyhow::{Context, Result};
use ge_ops::{Computation, Node, Op, ReduceOp, ValueId};
use ge_tensor::{DType, Layout, TensorType};
use itertools::Itertools;

use super::Loops;
use super::direct::{self, Tensor};
use super::nests::normal_form;

/// How many elements one round of a running reduction joins.
const SCAN_RADIX: usize = 16;

pub struct Steps {
    /// The region's inputs, its outputs, and then those that need scratch memory.
    pub tensors: Vec<TensorType>,
    /// The nests of one launch do not depend on each other.
    pub launches: Vec<Vec<Loops>>,
}

/// `overwritten` pairs each input that an output lies on with that output.
pub fn steps(region: &Computation, overwritten: &[(usize, usize)]) -> Result<Steps> {
    let tensors = region.inputs.iter().chain(region.output_types()).cloned().collect_vec();
    let mut numbers = (0..tensors.len()).collect_vec();
    let mut steps = Steps { tensors, launches: Vec::new() };
    let is_fused = normal_form(region, &numbers).is_some();
    for &(input, output) in overwritten {
        // The plan allows it as each element keeps its place, which may not be so in another order.
        let (from, to) = (&region.inputs[input], region.ty(region.outputs[output]));
        let keeps_places =
            from.layout == to.layout && (from.layout == Layout::RowMajor || from.shape == to.shape);
        if !(is_fused && keeps_places) {
            numbers[input] = steps.copy_to_scratch(&steps.tensor(input), from.clone()).number;
        }
    }
    match normal_form(region, &numbers) {
        Some(nests) => steps.launches.push(nests),
        None => steps.op_by_op(&region.decompose(|_| false), &numbers)?,
    }
    for nests in &mut steps.launches {
        nests.retain(|loops| loops.parallel().iter().all(|axis| loops.size(axis) > 0));
    }
    steps.launches.retain(|nests| !nests.is_empty());
    Ok(steps)
}

impl Steps {
    fn tensor(&self, number: usize) -> Tensor {
        Tensor { number, ty: self.tensors[number].clone() }
    }

    fn scratch(&mut self, ty: TensorType) -> Tensor {
        self.tensors.push(ty);
        self.tensor(self.tensors.len() - 1)
    }

    fn launch(&mut self, loops: Loops) {
        self.launches.push(vec![loops]);
    }

    fn copy_to_scratch(&mut self, tensor: &Tensor, ty: TensorType) -> Tensor {
        let copy = self.scratch(ty);
        self.launch(direct::copy(tensor, &copy));
        copy
    }

    fn op_by_op(&mut self, region: &Computation, numbers: &[usize]) -> Result<()> {
        let (inputs, outputs) = numbers.split_at(region.inputs.len());
        let mut homes = inputs.iter().map(|&number| self.tensor(number)).collect_vec();
        for (id, node) in region.iter() {
            let home = match region.outputs.iter().position(|&output| output == id) {
                Some(output) => self.tensor(outputs[output]),
                None => self.scratch(node.ty.clone()),
            };
            self.op(node, &node.inputs.iter().map(|input| homes[input.0].clone()).collect_vec(), &home)?;
            homes.push(home);
        }
        for (value, &output) in region.outputs.iter().zip(outputs) {
            if homes[value.0].number != output {
                self.launch(direct::copy(&homes[value.0], &self.tensor(output)));
            }
        }
        Ok(())
    }

    fn op(&mut self, node: &Node, inputs: &[Tensor], output: &Tensor) -> Result<()> {
        match (&node.op, inputs) {
            (Op::Relayout { .. }, [input]) => self.launch(direct::copy(input, output)),
            (Op::Conv { window, group_width, pad_value, .. }, [input, weights]) => {
                self.launch(direct::convolution([input, weights], output, window, *group_width, *pad_value));
            }
            (Op::Pool { op, window }, [input]) => self.launch(direct::pool(input, output, *op, window)),
            (Op::Scatter { combine }, [table, indices, updates]) => {
                self.launch(direct::scatter([table, indices, updates], output, *combine));
            }
            (Op::Put { .. }, _) => anyhow::bail!("a put is not exported\n  help: write it as a scatter"),
            (&Op::Cumulative { op, axis }, [input]) => self.scan(input, output, op, axis),
            (&Op::ArgSort { axis, descending }, [input]) => {
                let ranks = self.scratch(input.ty.with_dtype(DType::I32));
                self.launch(direct::ranks(input, &ranks, axis, descending));
                self.launch(direct::invert(&ranks, output, axis));
            }
            _ => self.on_rows(node, inputs, output)?,
        }
        Ok(())
    }

    /// Each round makes the stretch that an element has taken in [`SCAN_RADIX`] times as long.
    fn scan(&mut self, input: &Tensor, output: &Tensor, op: ReduceOp, axis: usize) {
        let (length, mut partial, mut gap) = (input.shape()[axis], input.clone(), 1);
        while gap * SCAN_RADIX < length {
            let next = self.scratch(input.ty.with_dtype(input.ty.dtype.accumulator()));
            self.launch(direct::scan_round(&partial, &next, op, axis, SCAN_RADIX, gap));
            (partial, gap) = (next, gap * SCAN_RADIX);
        }
        self.launch(direct::scan_round(&partial, output, op, axis, length.div_ceil(gap), gap));
    }

    /// Any other op has a normal form once it stands alone between row-major tensors.
    fn on_rows(&mut self, node: &Node, inputs: &[Tensor], output: &Tensor) -> Result<()> {
        let in_rows = |tensor: &Tensor| tensor.ty.with_layout(Layout::RowMajor);
        let mut operands = Vec::new();
        for input in inputs {
            let is_ready = input.ty == in_rows(input);
            operands.push(if is_ready { input.clone() } else { self.copy_to_scratch(input, in_rows(input)) });
        }
        let result =
            if output.ty == in_rows(output) { output.clone() } else { self.scratch(in_rows(output)) };
        let alone = Computation {
            inputs: inputs.iter().map(in_rows).collect(),
            nodes: vec![Node {
                op: node.op.clone(),
                inputs: (0..inputs.len()).map(ValueId).collect(),
                ty: result.ty.clone(),
            }],
            outputs: vec![ValueId(inputs.len())],
        };
        let numbers = operands.iter().chain([&result]).map(|tensor| tensor.number).collect_vec();
        let nests = normal_form(&alone, &numbers).with_context(|| {
            format!("there is no Triton kernel for {} of {}", node.op.name(), alone.inputs.iter().join(", "))
        })?;
        self.launches.push(nests);
        if result.number != output.number {
            self.launch(direct::copy(&result, output));
        }
        Ok(())
    }
}
