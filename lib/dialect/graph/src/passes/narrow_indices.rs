//! Computes i64 arithmetic in i32 where its range is known to fit, since only the scalar unit has 64 bits.

use std::collections::HashMap;

use anyhow::Result;
use ge_ir::{Builder, Module, Operation, Options, Pass, Value};
use ge_ops::{BinaryOp, Op, ReduceOp, UnaryOp};
use ge_tensor::DType::{I32, I64};
use ge_tensor::{Dim, TensorType};
use itertools::{Itertools, iproduct};

use super::rules::{graph_functions, only_selects};
use crate::{GraphBuilder, GraphValue, Primitive};

pub const PASS: Pass =
    Pass::new("narrow-indices", "Computes i64 values in i32 where their range allows", run);

/// Shapes and counters have no more elements than this, and gain nothing.
const FEW_ELEMENTS: usize = 16;

/// The least and the greatest value.
type Range = [i128; 2];

const ALL_OF_I64: Range = [i64::MIN as i128, i64::MAX as i128];

fn fits(range: Range) -> bool {
    range.iter().all(|&end| i32::try_from(end).is_ok())
}

fn run(module: &mut Module, _: &Options) -> Result<()> {
    for function in graph_functions(module) {
        let mut narrower = Narrower::default();
        for node in function.descendants::<Operation>().into_iter().filter_map(Primitive::of) {
            narrower.visit(&node)?;
        }
        if !narrower.twins.is_empty() {
            function.erase_dead_ops();
        }
    }
    Ok(())
}

#[derive(Default)]
struct Narrower<'ir> {
    ranges: HashMap<Value<'ir>, Range>,
    /// Each holds its i64 value, saturated to i32.
    twins: HashMap<Value<'ir>, Value<'ir>>,
}

impl<'ir> Narrower<'ir> {
    fn visit(&mut self, node: &Primitive<'ir>) -> Result<()> {
        let b = Builder::before(node.operation).located(node.operation.location());
        let (result, is_wide) = (node.result(), node.ty.dtype == I64);
        if is_wide && !result.is_constant() {
            let range =
                self.result_range(node).filter(|range| range.iter().all(|&end| i64::try_from(end).is_ok()));
            self.ranges.insert(result, range.unwrap_or(ALL_OF_I64));
        }
        if node.ty.elements().as_fixed().is_some_and(|count| count <= FEW_ELEMENTS) || result.is_constant() {
            return Ok(());
        }
        if let Op::Gather { .. } | Op::GatherElements { .. } | Op::Scatter { .. } = node.op
            && let Some(indices) = self.exact(&b, node.inputs[1])?.filter(|_| self.is_worth(node.inputs[1]))
        {
            node.operation.set_operand(1, indices);
        }
        if is_wide {
            let Some(twin) = self.twin(&b, node)? else { return Ok(()) };
            self.twins.insert(result, twin);
            if fits(self.range(result)) && !matches!(node.op, Op::Cast(_) | Op::Iota { .. }) {
                let wide = b.push(Op::Cast(I64), &[twin])?;
                result.replace_all_uses_with(wide);
                self.twins.insert(wide, twin);
                self.ranges.insert(wide, self.ranges[&result]);
            }
        } else if matches!(node.op, Op::Compare(_) | Op::Cast(_))
            && node.inputs.iter().any(|input| self.twins.contains_key(input))
            && let Some(inputs) = self.all_exact(&b, &node.inputs)?
        {
            result.replace_all_uses_with(b.fold(node.op.clone(), &inputs)?);
        }
        Ok(())
    }

    /// Whether its i32 form is at hand, with no conversion at run time.
    fn is_worth(&self, indices: Value<'ir>) -> bool {
        indices.dtype() == I64 && (indices.is_constant() || self.twins.contains_key(&indices))
    }

    fn twin(&mut self, b: &Builder<'ir>, node: &Primitive<'ir>) -> Result<Option<Value<'ir>>> {
        let fits_result = fits(self.range(node.result()));
        let inputs = match node.op {
            Op::Iota { .. } if fits_result => {
                return b.push_typed(node.op.clone(), &[], &TensorType::new(I32, &node.ty.shape)).map(Some);
            }
            // A float saturates.
            Op::Cast(_) if fits_result || node.inputs[0].dtype().is_float() => {
                return b.cast(node.inputs[0], I32).map(Some);
            }
            // Saturating keeps the order.
            Op::Binary(BinaryOp::Min | BinaryOp::Max) | Op::Unary(UnaryOp::Relu) => {
                let saturated = |&input: &Value<'ir>| match self.twins.get(&input) {
                    Some(&twin) => Ok(Some(twin)),
                    None => self.exact(b, input),
                };
                node.inputs.iter().map(saturated).collect::<Result<_>>()?
            }
            _ if !fits_result => None,
            Op::Gather { .. } | Op::GatherElements { .. } if self.is_worth(node.inputs[0]) => {
                self.exact(b, node.inputs[0])?.map(|table| vec![table, node.operation.operand(1)])
            }
            // What only moves a value that has no twin is left for a kernel's loads.
            _ if only_selects(&node.op)
                && !node.inputs.iter().any(|input| self.twins.contains_key(input)) =>
            {
                None
            }
            Op::Gather { .. } | Op::GatherElements { .. } | Op::ArgSort { .. } | Op::DimValue(_) => None,
            _ => self.all_exact(b, &node.inputs)?,
        };
        inputs.map(|inputs| b.fold(node.op.clone(), &inputs)).transpose()
    }

    fn all_exact(&mut self, b: &Builder<'ir>, values: &[Value<'ir>]) -> Result<Option<Vec<Value<'ir>>>> {
        if values.iter().any(|&value| value.dtype() == I64 && !fits(self.range(value))) {
            return Ok(None);
        }
        values.iter().map(|&value| self.exact(b, value)).collect()
    }

    /// The same numbers as i32. A value of another type than i64 stays as it is.
    fn exact(&mut self, b: &Builder<'ir>, value: Value<'ir>) -> Result<Option<Value<'ir>>> {
        match self.twins.get(&value).copied() {
            _ if value.dtype() != I64 => Ok(Some(value)),
            _ if !fits(self.range(value)) => Ok(None),
            Some(twin) => Ok(Some(twin)),
            None => b.cast(value, I32).map(Some),
        }
    }

    fn range(&mut self, value: Value<'ir>) -> Range {
        let of_data = || {
            let numbers = value
                .splat()
                .map(|number| vec![number.as_i64()])
                .or_else(|| Some(value.constant()?.to_i64()));
            let (low, high) = numbers?.into_iter().minmax().into_option()?;
            Some([low.into(), high.into()])
        };
        *self.ranges.entry(value).or_insert_with(|| of_data().unwrap_or(ALL_OF_I64))
    }

    fn result_range(&mut self, node: &Primitive<'ir>) -> Option<Range> {
        let below = |size: &Dim| [0, i128::from(size.bounds().1) - 1];
        let data = match node.op {
            Op::Gather { .. } | Op::GatherElements { .. } => &node.inputs[..1],
            _ => &node.inputs,
        };
        let ranges =
            data.iter().filter(|input| input.dtype() == I64).map(|&input| self.range(input)).collect_vec();
        let hull = |ends: &mut dyn Iterator<Item = i128>| ends.minmax().into_option().map(Range::from);
        let corners = |apply: fn(i128, i128) -> i128| {
            hull(&mut iproduct!(ranges[0], ranges[1]).map(|(a, b)| apply(a, b)))
        };
        let total = |axes: &[usize]| {
            let count: Dim = axes.iter().map(|&axis| node.inputs[0].shape()[axis].clone()).product();
            let count = i128::from(count.bounds().1);
            Some([ranges[0][0].min(0) * count, ranges[0][1].max(0) * count])
        };
        match &node.op {
            Op::Iota { axis } | Op::ArgSort { axis, .. } => Some(below(&node.ty.shape[*axis])),
            Op::DimValue(size) => Some(<[i64; 2]>::from(size.bounds()).map(i128::from)),
            Op::Cast(_) => {
                let from =
                    Some(node.inputs[0].dtype()).filter(|from| !from.is_float() && from.bytes() < 8)?;
                Some([ReduceOp::Max, ReduceOp::Min].map(|op| op.identity(from).as_i64().into()))
            }
            Op::Unary(UnaryOp::Neg) => Some([-ranges[0][1], -ranges[0][0]]),
            Op::Unary(UnaryOp::Relu) => Some(ranges[0].map(|end| end.max(0))),
            Op::Unary(UnaryOp::Abs) => Some([0, ranges[0][1].max(-ranges[0][0])]),
            Op::Binary(BinaryOp::Add) => corners(|a, b| a + b),
            Op::Binary(BinaryOp::Sub) => corners(|a, b| a - b),
            Op::Binary(BinaryOp::Mul) => corners(|a, b| a * b),
            Op::Binary(BinaryOp::Min) => corners(i128::min),
            Op::Binary(BinaryOp::Max) => corners(i128::max),
            Op::Binary(BinaryOp::Div) if ranges[1][0] > 0 => corners(|a, b| a / b),
            Op::Binary(BinaryOp::Rem) if ranges[1][0] > 0 => {
                Some([ranges[0][0].clamp(1 - ranges[1][1], 0), ranges[0][1].clamp(0, ranges[1][1] - 1)])
            }
            Op::Reduce { op: ReduceOp::Sum, axes } => total(axes),
            Op::Cumulative { op: ReduceOp::Sum, axis } => total(&[*axis]),
            Op::Pad { value, .. } => hull(&mut ranges[0].into_iter().chain([value.as_i64().into()])),
            Op::Select | Op::Gather { .. } | Op::GatherElements { .. } => {
                hull(&mut ranges.concat().into_iter())
            }
            op if op.is_movement() => hull(&mut ranges.concat().into_iter()),
            _ => None,
        }
    }
}
