//! Emits the loops that write each stage of a scalar plan to GM.

use std::ops::Range;

use ge_ops::{Node, Op, Predicate, ReduceOp, ValueId};
use ge_schedule::scalar::{Home, ScalarPlan, Stage, sequential_axis};
use ge_tensor::{DType, Layout, Scalar};
use itertools::Itertools;

use super::evaluate::Evaluator;
use super::index::{Stored, broadcast, replaced, unflatten};
use super::{Element, checked_index};
use crate::emit::{Address, Emitter, Num};

/// `numbers` are the core's and the sizes, and `arguments` the inputs, the outputs and the workspace.
pub fn emit<'e>(
    emitter: &'e Emitter<'e>,
    plan: &'e ScalarPlan,
    numbers: &[Num<'e>],
    arguments: &[Address<'e>],
) {
    let (region, core, sizes) = (&plan.region, numbers[0], numbers[1..].to_vec());
    let stored_at = |address, value: ValueId, layout| {
        Stored::new(address, region.ty(value).dtype, &plan.shapes[value.0], layout)
    };
    let input = |(index, ty): (usize, &ge_tensor::TensorType)| {
        (ValueId(index), stored_at(arguments[index], ValueId(index), ty.layout))
    };
    let stored = region.inputs.iter().enumerate().map(input).collect();
    let mut writer = Writer { evaluator: Evaluator { emitter, plan, sizes, stored }, core };
    for stages in plan.stages.chunk_by(|a, b| a.value == b.value) {
        let value = stages[0].value;
        let mut written = None;
        for stage in stages {
            let (address, layout) = match stage.home {
                Home::Output(index) => (arguments[region.inputs.len() + index], region.ty(value).layout),
                Home::Workspace(offset) => {
                    (arguments[arguments.len() - 1].plus(core.like(offset)), Layout::RowMajor)
                }
            };
            let home = stored_at(address, value, layout);
            writer.write(stage, &home);
            writer.zero_padding(value, layout, &home);
            written = Some(home);
        }
        // A value with no operands is cheaper to compute again than to read.
        if region.node(value).is_some_and(|node| !node.inputs.is_empty()) {
            writer.evaluator.stored.extend(written.map(|home| (value, home)));
        }
    }
}

struct Writer<'e> {
    evaluator: Evaluator<'e>,
    core: Num<'e>,
}

type Body<'a, 'e> = dyn Fn(&[Num<'e>]) + 'a;

impl<'e> Writer<'e> {
    fn write(&self, stage: &Stage, home: &Stored<'e>) {
        let mut ranges =
            self.evaluator.shape(stage.value).into_iter().map(|size| size.like(0)..size).collect_vec();
        let node = self.evaluator.plan.region.node(stage.value);
        let Some((node, axis)) = node.and_then(|node| Some((node, sequential_axis(&node.op)?))) else {
            let write_element =
                |index: &[Num<'e>]| home.store(index, self.evaluator.element(stage.value, index));
            return self.share_out(&ranges, &stage.split_axes, &write_element);
        };
        let length = std::mem::replace(&mut ranges[axis], self.core.like(0)..self.core.like(1)).end;
        self.share_out(&ranges, &stage.split_axes, &|first| {
            let line = Line { evaluator: &self.evaluator, node, home, first, axis, length };
            match node.op {
                Op::Cumulative { op, .. } => line.accumulate(op),
                Op::ArgSort { descending, .. } => {
                    line.sort(descending, self.evaluator.plan.shapes[stage.value.0][axis])
                }
                Op::Put { .. } => line.put(),
                Op::Scatter { combine } => line.scatter(combine),
                _ => unreachable!("no other op is sequential"),
            }
        });
    }

    fn zero_padding(&self, value: ValueId, layout: Layout, home: &Stored<'e>) {
        let (shape, dtype) = (self.evaluator.shape(value), self.evaluator.plan.region.ty(value).dtype);
        let units = layout.padded_shape(&vec![1; shape.len()], dtype.bytes());
        let padded =
            shape.iter().zip(&units).map(|(&size, &unit)| (size + (unit - 1)).div_unsigned(unit) * unit);
        let zero = Element::constant(self.evaluator.emitter, Scalar::ZERO, dtype);
        let all_axes = (0..shape.len()).collect_vec();
        let mut ranges = padded.map(|size| size.like(0)..size).collect_vec();
        for (axis, &size) in shape.iter().enumerate().filter(|(axis, _)| units[*axis] > 1) {
            ranges[axis].start = size;
            self.share_out(&ranges, &all_axes, &|index| home.store(index, zero));
            ranges[axis] = size.like(0)..size;
        }
    }

    /// Runs `body` at this core's share of the points in `ranges`.
    fn share_out(&self, ranges: &[Range<Num<'e>>], split_axes: &[usize], body: &Body<'_, 'e>) {
        if ranges.iter().any(|range| (range.end - range.start).as_known() == Some(0)) {
            return;
        }
        let sizes = split_axes.iter().map(|&axis| ranges[axis].end - ranges[axis].start).collect_vec();
        let (points, cores) =
            (sizes.iter().fold(self.core.like(1), |points, &size| points * size), self.evaluator.plan.cores);
        let share = (points + (cores - 1)).div_unsigned(cores);
        let start = self.core * share;
        (points - start).min(share).repeat(|step| {
            let mut index = vec![None; ranges.len()];
            for (&axis, at) in split_axes.iter().zip(unflatten(start + step, &sizes)) {
                index[axis] = Some(at + ranges[axis].start);
            }
            self.loop_over_rest(ranges, &mut index, body);
        });
    }

    fn loop_over_rest(&self, ranges: &[Range<Num<'e>>], index: &mut [Option<Num<'e>>], body: &Body<'_, 'e>) {
        let Some(axis) = index.iter().position(Option::is_none) else {
            return body(&index.iter().flatten().copied().collect_vec());
        };
        (ranges[axis].end - ranges[axis].start).repeat(|at| {
            index[axis] = Some(at + ranges[axis].start);
            self.loop_over_rest(ranges, index, body);
        });
    }
}

/// The elements of a sequential op's result that differ only along its axis.
struct Line<'a, 'e> {
    evaluator: &'a Evaluator<'e>,
    node: &'a Node,
    home: &'a Stored<'e>,
    first: &'a [Num<'e>],
    axis: usize,
    length: Num<'e>,
}

impl<'e> Line<'_, 'e> {
    fn operand(&self, operand: usize, at: Num<'e>) -> Element<'e> {
        self.evaluator.element(self.node.inputs[operand], &replaced(self.first, self.axis, at))
    }

    fn get(&self, at: Num<'e>) -> Element<'e> {
        self.home.load(&replaced(self.first, self.axis, at))
    }

    fn set(&self, at: Num<'e>, element: Element<'e>) {
        self.home.store(&replaced(self.first, self.axis, at), element);
    }

    fn accumulate(&self, op: ReduceOp) {
        let dtype = self.node.ty.dtype;
        let wide = dtype.accumulator();
        let start = Element::constant(self.evaluator.emitter, op.identity(wide), wide);
        self.length.fold([start.num], |at, [so_far]| {
            let total = start.with(so_far).binary(op.combiner(), self.operand(0, at).cast(wide));
            self.set(at, total.cast(dtype));
            [total.num]
        });
    }

    fn scatter(&self, combine: Option<ReduceOp>) {
        self.length.repeat(|at| self.set(at, self.operand(0, at)));
        let indices = self.node.inputs[1];
        self.evaluator.shape(indices)[0].repeat(|step| {
            let row = checked_index(self.evaluator.element(indices, &[step]).num, self.length);
            let update = self.operand(2, step);
            self.set(row, combine.map_or(update, |op| self.get(row).binary(op.combiner(), update)));
        });
    }

    /// The result already holds the table.
    fn put(&self) {
        let indices = self.node.inputs[1];
        self.evaluator.shape(indices)[self.axis].repeat(|step| {
            let at =
                broadcast(&replaced(self.first, self.axis, step), &self.evaluator.plan.shapes[indices.0]);
            self.set(
                checked_index(self.evaluator.element(indices, &at).num, self.length),
                self.operand(2, step),
            );
        });
    }

    /// Heapsort, in place, of at `most` so many entries. It is stable because positions break ties.
    fn sort(&self, descending: bool, most: usize) {
        self.length.repeat(|at| self.set_position(at, at));
        if most < 2 {
            return;
        }
        // The first steps build the heap, and each later one moves its top to the end.
        let building = self.length.div_unsigned(2);
        (building + self.length - 1).repeat(|step| {
            let root = (building - 1 - step).max(0);
            let end = (building + self.length - 1 - step).min(self.length);
            step.ge(building).when(|| self.swap(root, end));
            self.sift_down(root, end, descending, most.ilog2() as usize);
        });
    }

    fn sift_down(&self, root: Num<'e>, end: Num<'e>, descending: bool, levels: usize) {
        let later_of = |a: Num<'e>, b: Num<'e>| self.goes_before(a, b, descending).select(b, a);
        root.like(levels).fold([root], |_, [parent]| {
            let left = parent * 2 + 1;
            let descend = || {
                let latest = later_of(parent, later_of(left, (left + 1).min(end - 1)));
                self.swap(parent, latest);
                latest.eq(parent).select(end, latest)
            };
            [left.lt(end).choose(descend, || end)]
        });
    }

    /// Whether the entry now at `a` belongs before the one at `b`.
    fn goes_before(&self, a: Num<'e>, b: Num<'e>, descending: bool) -> Num<'e> {
        let (a, b) = (self.get(a).num, self.get(b).num);
        let (mut low, mut high) = (self.operand(0, a), self.operand(0, b));
        if descending {
            (low, high) = (high, low);
        }
        let is_nan = |x: Element<'e>| x.compare(Predicate::Ne, x);
        let is_less = |x: Element<'e>, y: Element<'e>| x.compare(Predicate::Lt, y) | (is_nan(y) & !is_nan(x));
        is_less(low, high) | (!is_less(high, low) & a.lt(b))
    }

    fn swap(&self, a: Num<'e>, b: Num<'e>) {
        let (at_a, at_b) = (self.get(a), self.get(b));
        self.set(a, at_b);
        self.set(b, at_a);
    }

    fn set_position(&self, at: Num<'e>, position: Num<'e>) {
        self.set(at, Element { num: position, dtype: DType::I64 });
    }
}
