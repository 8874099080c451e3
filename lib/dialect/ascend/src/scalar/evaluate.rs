//! Emits the code that computes one element of a value from the elements of its operands.

use std::collections::HashMap;

use anyhow::{Context, Result};
use ge_ops::{BinaryOp, Computation, Node, Op, ReduceOp, ValueId, Window};
use ge_schedule::scalar::ScalarPlan;
use ge_tensor::{DType, Dim, Scalar};
use itertools::{Itertools, izip};

use super::index::{Stored, broadcast, flatten, replaced, unflatten};
use super::{Element, checked_index};
use crate::emit::{Emitter, Num};

/// The first output of an element-wise computation on single elements.
pub fn formula<'e>(
    emitter: &'e Emitter<'e>,
    formula: &Computation,
    inputs: Vec<Element<'e>>,
) -> Result<Element<'e>> {
    let formula = formula.decompose(|_| false);
    let mut values = inputs;
    for node in &formula.nodes {
        let operands = node.inputs.iter().map(|input| values[input.0]).collect_vec();
        values.push(match &node.op {
            Op::Splat(value) => Element::constant(emitter, *value, node.ty.dtype),
            op => Element::apply(op, &operands)
                .with_context(|| format!("`{}` is not element-wise", op.name()))?,
        });
    }
    Ok(values[formula.outputs[0].0])
}

pub struct Evaluator<'e> {
    pub emitter: &'e Emitter<'e>,
    pub plan: &'e ScalarPlan,
    /// The values of the plan's sizes.
    pub sizes: Vec<Num<'e>>,
    /// The inputs, and the stages that have run.
    pub stored: HashMap<ValueId, Stored<'e>>,
}

/// The elements already computed at one index, so that a web of element-wise ops emits each once.
type Known<'e> = HashMap<ValueId, Element<'e>>;

impl<'e> Evaluator<'e> {
    fn room(&self, value: ValueId) -> &'e [usize] {
        &self.plan.shapes[value.0]
    }

    fn size(&self, size: &Dim) -> Num<'e> {
        let given =
            || self.plan.sizes.dims().iter().position(|own| own == size).expect("the plan has each size");
        size.as_int().map_or_else(|| self.sizes[given()], |number| self.emitter.int(number))
    }

    pub fn shape(&self, value: ValueId) -> Vec<Num<'e>> {
        self.plan.region.ty(value).shape.iter().map(|size| self.size(size)).collect()
    }

    pub fn element(&self, value: ValueId, index: &[Num<'e>]) -> Element<'e> {
        self.element_among(value, index, &mut Known::new())
    }

    fn element_among(&self, value: ValueId, index: &[Num<'e>], known: &mut Known<'e>) -> Element<'e> {
        if let Some(&element) = known.get(&value) {
            return element;
        }
        let element = match (self.stored.get(&value), self.plan.region.node(value)) {
            (Some(stored), _) => stored.load(index),
            (None, Some(node)) if node.op.is_elementwise() => {
                let mut operand = |&input: &ValueId| match self.room(input) {
                    shape if shape == self.room(value) => self.element_among(input, index, known),
                    shape => self.element(input, &broadcast(index, shape)),
                };
                let operands = node.inputs.iter().map(&mut operand).collect_vec();
                Element::apply(&node.op, &operands).expect("named ops have been decomposed")
            }
            (None, Some(node)) => self.structured(node, &self.shape(value), index),
            (None, None) => unreachable!("inputs are stored"),
        };
        known.insert(value, element);
        element
    }

    fn constant(&self, value: Scalar, dtype: DType) -> Element<'e> {
        Element::constant(self.emitter, value, dtype)
    }

    fn structured(&self, node: &Node, shape: &[Num<'e>], index: &[Num<'e>]) -> Element<'e> {
        let dtype = node.ty.dtype;
        let first = || node.inputs[0];
        match &node.op {
            Op::Splat(value) => self.constant(*value, dtype),
            Op::Iota { axis } => Element { num: index[*axis], dtype: DType::I64 }.cast(dtype),
            Op::DimValue(dim) => Element { num: self.size(dim), dtype },
            Op::Relayout { .. } | Op::Broadcast { .. } => {
                self.element(first(), &broadcast(index, self.room(first())))
            }
            Op::Reshape { .. } => {
                self.element(first(), &unflatten(flatten(self.emitter, index, shape), &self.shape(first())))
            }
            Op::Transpose { perm } => {
                let source = perm.iter().zip(index).sorted_by_key(|(axis, _)| **axis).map(|(_, &at)| at);
                self.element(first(), &source.collect_vec())
            }
            Op::Slice { starts, steps, .. } => {
                let source =
                    izip!(index, starts, steps).map(|(&at, start, &step)| at * step + self.size(start));
                self.element(first(), &source.collect_vec())
            }
            Op::Concat { axis } => self.concatenated(&node.inputs, *axis, index),
            Op::Pad { before, value, .. } => {
                let source =
                    index.iter().zip(before).map(|(&at, before)| at - self.size(before)).collect_vec();
                self.element_or(first(), &source, self.constant(*value, dtype))
            }
            Op::Gather { axis } => self.gathered(first(), node.inputs[1], *axis, index),
            Op::Reduce { op, axes } => self.reduced(first(), *op, axes, index).cast(dtype),
            Op::MatMul { transpose_b, .. } => {
                self.product(first(), node.inputs[1], *transpose_b, index).cast(dtype)
            }
            Op::Conv { window, group_width, pad_value, .. } => {
                self.convolved(&node.inputs, window, *group_width, *pad_value, index).cast(dtype)
            }
            Op::Pool { op, window } => {
                let padding = self.constant(op.identity(dtype), dtype);
                let tap = |tap: &[Num<'e>]| self.element_or(first(), &slid(window, index, tap), padding);
                self.accumulate(
                    *op,
                    dtype.accumulator(),
                    &window.size.iter().map(|&size| self.size(&size.into())).collect_vec(),
                    &tap,
                )
                .cast(dtype)
            }
            other => unreachable!("`{}` is planned as a stage", other.name()),
        }
    }

    /// The element at `index`, or `padding` if that lies outside the value.
    fn element_or(&self, value: ValueId, index: &[Num<'e>], padding: Element<'e>) -> Element<'e> {
        let inside = index.iter().zip(self.shape(value)).map(|(at, size)| at.is_index_below(size));
        match inside.reduce(|a, b| a & b) {
            Some(inside) => padding.with(inside.choose(|| self.element(value, index).num, || padding.num)),
            None => self.element(value, index),
        }
    }

    /// Finds the part by halving, so that neither the nesting nor the time grows with their number.
    fn concatenated(&self, parts: &[ValueId], axis: usize, index: &[Num<'e>]) -> Element<'e> {
        if let [only] = parts {
            return self.element(*only, index);
        }
        let (low, high) = parts.split_at(parts.len() / 2);
        let border = low.iter().fold(self.emitter.int(0), |border, &part| border + self.shape(part)[axis]);
        let num = index[axis].lt(border).choose(
            || self.concatenated(low, axis, index).num,
            || self.concatenated(high, axis, &replaced(index, axis, index[axis] - border)).num,
        );
        Element { num, dtype: self.plan.region.ty(parts[0]).dtype }
    }

    fn gathered(&self, table: ValueId, indices: ValueId, axis: usize, index: &[Num<'e>]) -> Element<'e> {
        let (before, rest) = index.split_at(axis);
        let (within, after) = rest.split_at(self.room(indices).len());
        let row = checked_index(self.element(indices, within).num, self.shape(table)[axis]);
        self.element(table, &[before, &[row], after].concat())
    }

    fn reduced(&self, input: ValueId, op: ReduceOp, axes: &[usize], index: &[Num<'e>]) -> Element<'e> {
        let sizes = axes.iter().map(|&axis| self.shape(input)[axis]).collect_vec();
        let dtype = self.plan.region.ty(input).dtype;
        // One long chain of f32 additions would lose what a sum in pairs keeps.
        let wide = if dtype.is_float() { DType::F64 } else { dtype.accumulator() };
        let total = self.accumulate(op, wide, &sizes, &|point| {
            let index =
                axes.iter().zip(point).fold(index.to_vec(), |index, (&axis, &at)| replaced(&index, axis, at));
            self.element(input, &index)
        });
        let count = || Element {
            num: sizes.iter().fold(self.emitter.int(1), |count, &size| count * size),
            dtype: DType::I64,
        };
        if op == ReduceOp::Mean { total.binary(BinaryOp::Div, count().cast(wide)) } else { total }
    }

    fn product(&self, a: ValueId, b: ValueId, transpose_b: bool, index: &[Num<'e>]) -> Element<'e> {
        let last = index.len() - 1;
        let depth = self.shape(a)[last];
        let wide = self.plan.region.ty(a).dtype.accumulator();
        self.accumulate(ReduceOp::Sum, wide, &[depth], &|point| {
            let a_index = replaced(index, last, point[0]);
            let mut b_index = replaced(index, last - 1, point[0]);
            if transpose_b {
                b_index.swap(last - 1, last);
            }
            let b_index = &b_index[index.len() - self.room(b).len()..];
            let left = self.element(a, &broadcast(&a_index, self.room(a))).cast(wide);
            left.binary(BinaryOp::Mul, self.element(b, &broadcast(b_index, self.room(b))).cast(wide))
        })
    }

    fn convolved(
        &self,
        inputs: &[ValueId],
        window: &Window,
        group_width: Option<usize>,
        pad_value: Scalar,
        index: &[Num<'e>],
    ) -> Element<'e> {
        let (x, weights) = (inputs[0], inputs[1]);
        let dtype = self.plan.region.ty(x).dtype;
        let (wide, taps) = (dtype.accumulator(), &self.shape(weights)[1..]);
        let first_channel =
            group_width.map_or(self.emitter.int(0), |width| index[1].div_unsigned(width) * taps[0]);
        self.accumulate(ReduceOp::Sum, wide, taps, &|tap| {
            let channel = first_channel + tap[0];
            let padding = self.constant(pad_value, dtype);
            let padding = padding.with(channel.lt(self.shape(x)[1]).select(padding.num, 0));
            let pixel = self.element_or(x, &replaced(&slid(window, index, &tap[1..]), 1, channel), padding);
            let weight = self.element(weights, &[&index[1..2], tap].concat());
            pixel.cast(wide).binary(BinaryOp::Mul, weight.cast(wide))
        })
    }

    /// Combines `term` over all points of `sizes`, in the type `wide`.
    fn accumulate(&self, op: ReduceOp, wide: DType, sizes: &[Num<'e>], term: &Term<'_, 'e>) -> Element<'e> {
        accumulate_from(self.constant(op.identity(wide), wide), op.combiner(), sizes, &[], term)
    }
}

type Term<'a, 'e> = dyn Fn(&[Num<'e>]) -> Element<'e> + 'a;

fn accumulate_from<'e>(
    total: Element<'e>,
    op: BinaryOp,
    sizes: &[Num<'e>],
    point: &[Num<'e>],
    term: &Term<'_, 'e>,
) -> Element<'e> {
    let Some((&size, inner)) = sizes.split_first() else {
        return total.binary(op, term(point).cast(total.dtype));
    };
    let [num] = size.fold([total.num], |at, [so_far]| {
        [accumulate_from(total.with(so_far), op, inner, &[point, &[at]].concat(), term).num]
    });
    total.with(num)
}

/// The input index that one tap of a window reads for the result at `index`.
fn slid<'e>(window: &Window, index: &[Num<'e>], tap: &[Num<'e>]) -> Vec<Num<'e>> {
    let mut source = index.to_vec();
    for (axis, at) in source[2..].iter_mut().enumerate() {
        *at = *at * window.strides[axis] + tap[axis] * window.dilations[axis] - window.before[axis];
    }
    source
}
