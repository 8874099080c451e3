//! Plans the scalar schedule: plain loops that run any region, one element at a time.
//!
//! An element is computed where it is needed, from its operands' elements. Values for which that
//! would repeat much work are *stages*: they are written to GM first, and read from there.

use anyhow::{Context, Result, bail};
use ge_ops::{Computation, Node, Op, ValueId};
use ge_target::SCALAR_GM_CYCLES;

use crate::Sizes;

/// Roughly what a node costs, beside its accesses to GM.
const NODE_CYCLES: u64 = 4;
/// Every element type is aligned at a multiple of this.
const WORKSPACE_ALIGNMENT: usize = 8;

/// Which values of a region are written to GM, and how the cores share them.
#[derive(Clone, Debug)]
pub struct ScalarPlan {
    /// The region in primitives.
    pub region: Computation,
    pub sizes: Sizes,
    /// Of the room of each value of `region`.
    pub shapes: Vec<Vec<usize>>,
    /// In the order in which they run.
    pub stages: Vec<Stage>,
    pub cores: usize,
    pub workspace_bytes: usize,
    /// A rough estimate.
    pub cycles: u64,
}

/// The loops that write one value to one place.
#[derive(Clone, Debug)]
pub struct Stage {
    pub value: ValueId,
    pub home: Home,
    /// The cores share out the points of these axes. Cores cannot wait for each other, so if any
    /// stage reads another, all have the same axes here and read only their own points.
    pub split_axes: Vec<usize>,
}

/// Where in GM a stage writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// A position among the region's outputs.
    Output(usize),
    /// An offset in bytes.
    Workspace(usize),
}

/// Fails only if a size has no upper end, or depends on data.
pub fn plan(region: &Computation, max_cores: usize) -> Result<ScalarPlan> {
    let (sizes, region) = (Sizes::of(region), region.decompose(|_| false));
    if let Some(node) = region.nodes.iter().find(|node| gives_open_shape(&node.op)) {
        bail!("the shape of `{}` depends on data", node.op.name());
    }
    let shape = |id| region.ty(ValueId(id)).room_shape().context("a shape is not fixed");
    let shapes = (0..region.value_count()).map(shape).collect::<Result<_>>()?;
    let mut plan =
        ScalarPlan { region, sizes, shapes, stages: Vec::new(), cores: 1, workspace_bytes: 0, cycles: 0 };

    let (stored, total_cycles) = plan.choose_stored();
    plan.add_stages(&stored);
    plan.keep_cores_apart(&stored);
    let points =
        |stage: &Stage| product(stage.split_axes.iter().map(|&axis| plan.shapes[stage.value.0][axis]));
    plan.cores = plan.stages.iter().map(points).max().unwrap_or(1).clamp(1, max_cores.max(1) as u64) as usize;
    plan.cycles = total_cycles / plan.cores as u64;
    Ok(plan)
}

fn gives_open_shape(op: &Op) -> bool {
    matches!(op, Op::NonZero { .. } | Op::NonMaxSuppression { .. } | Op::Arange { .. })
}

/// The axis along which an op must run in order, writing its result as it goes.
pub fn sequential_axis(op: &Op) -> Option<usize> {
    match *op {
        Op::Cumulative { axis, .. } | Op::ArgSort { axis, .. } | Op::Put { axis } => Some(axis),
        Op::Scatter { .. } => Some(0),
        _ => None,
    }
}

fn product(sizes: impl IntoIterator<Item = usize>) -> u64 {
    sizes.into_iter().fold(1, |product, size| product.saturating_mul(size as u64))
}

/// One place in the code where a value's element is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Use {
    /// The node that chose the index, and for which operand. Element-wise ops pass it on.
    origin: (ValueId, Option<usize>),
    times: u64,
}

impl ScalarPlan {
    fn elements(&self, value: ValueId) -> u64 {
        product(self.shapes[value.0].iter().copied())
    }

    /// Which nodes are read from GM by their users, and the cycles of all cores together.
    fn choose_stored(&self) -> (Vec<bool>, u64) {
        let mut uses: Vec<Vec<Use>> = vec![Vec::new(); self.region.value_count()];
        let mut stored = vec![false; uses.len()];
        let mut cycles = 0u64;
        let mut spend = |times: u64, each: u64| cycles = cycles.saturating_add(times.saturating_mul(each));
        for (id, node) in self.region.iter().rev().filter(|(_, node)| !node.inputs.is_empty()) {
            let is_output = self.region.outputs.contains(&id);
            let own = match uses[id.0][..] {
                [] if !is_output => continue,
                [only] if !is_output && self.is_cheap_in_place(id, node, only.times) => only,
                _ => {
                    stored[id.0] = true;
                    uses[id.0].iter().for_each(|read| spend(read.times, SCALAR_GM_CYCLES));
                    spend(self.elements(id), SCALAR_GM_CYCLES);
                    Use { origin: (id, None), times: self.elements(id) }
                }
            };
            spend(own.times, NODE_CYCLES);
            for (operand, &input) in node.inputs.iter().enumerate() {
                let same_index = node.op.is_elementwise() && self.region.ty(input).shape == node.ty.shape;
                let times = own.times.saturating_mul(self.reads_per_element(node));
                let read = if same_index { own } else { Use { origin: (id, Some(operand)), times } };
                if !uses[input.0].contains(&read) {
                    uses[input.0].push(read);
                }
            }
        }
        uses[..self.region.inputs.len()]
            .iter()
            .flatten()
            .for_each(|read| spend(read.times, SCALAR_GM_CYCLES));
        (stored, cycles)
    }

    fn is_cheap_in_place(&self, id: ValueId, node: &Node, times: u64) -> bool {
        let repeats_a_loop = self.reads_per_element(node) > 1 && times > self.elements(id);
        sequential_axis(&node.op).is_none() && !repeats_a_loop
    }

    fn reads_per_element(&self, node: &Node) -> u64 {
        let shape = |operand: usize| &self.shapes[node.inputs[operand].0];
        match &node.op {
            Op::Reduce { axes, .. } => product(axes.iter().map(|&axis| shape(0)[axis])),
            Op::MatMul { .. } => product(shape(0).last().copied()),
            Op::Conv { .. } => product(shape(1)[1..].iter().copied()),
            Op::Pool { window, .. } => product(window.size.iter().copied()),
            Op::ArgSort { axis, .. } => 3 * u64::from(shape(0)[*axis].max(2).ilog2()),
            _ => 1,
        }
    }

    fn add_stages(&mut self, stored: &[bool]) {
        for value in (0..stored.len()).map(ValueId) {
            let outputs = self.region.outputs.iter().enumerate().filter(|(_, output)| **output == value);
            let mut homes: Vec<_> = outputs.map(|(index, _)| Home::Output(index)).collect();
            if stored[value.0] && homes.is_empty() {
                homes.push(Home::Workspace(self.workspace_bytes));
                let bytes = self.elements(value) as usize * self.region.ty(value).dtype.bytes();
                self.workspace_bytes += bytes.next_multiple_of(WORKSPACE_ALIGNMENT);
            }
            let in_order = self.region.node(value).and_then(|node| sequential_axis(&node.op));
            let split_axes: Vec<_> =
                (0..self.shapes[value.0].len()).filter(|&axis| Some(axis) != in_order).collect();
            self.stages.extend(homes.into_iter().map(|home| Stage {
                value,
                home,
                split_axes: split_axes.clone(),
            }));
        }
    }

    /// If a stage reads another, splits only the axes along which each point needs no other.
    fn keep_cores_apart(&mut self, stored: &[bool]) {
        let Some(first) = self.stages.first() else { return };
        let sizes = &self.region.ty(first.value).shape;
        let mut axes = first.split_axes.clone();
        for stage in &self.stages {
            axes.retain(|&axis| {
                stage.split_axes.contains(&axis) && self.region.ty(stage.value).shape[axis] == sizes[axis]
            });
        }

        let mut follows_stage = stored.to_vec();
        let mut any_read = false;
        for (id, node) in self.region.iter() {
            for &input in &node.inputs {
                if follows_stage[input.0] {
                    (follows_stage[id.0], any_read) = (true, true);
                    let (from, to) = (&self.region.ty(input).shape, &node.ty.shape);
                    axes.retain(|&axis| keeps_index(&node.op, axis) && from.get(axis) == to.get(axis));
                }
            }
        }
        if any_read {
            self.stages.iter_mut().for_each(|stage| stage.split_axes.clone_from(&axes));
        }
    }
}

/// Whether an element needs only those that share its index on `axis`, given equal sizes there.
fn keeps_index(op: &Op, axis: usize) -> bool {
    match op {
        Op::Broadcast { .. } | Op::Relayout { .. } => true,
        Op::Reduce { axes, .. } => !axes.contains(&axis),
        Op::Cumulative { axis: along, .. } | Op::ArgSort { axis: along, .. } => *along != axis,
        _ => op.is_elementwise(),
    }
}

#[cfg(test)]
mod tests {
    use ge_ops::ComputationBuilder;
    use ge_tensor::{DType, TensorType};

    use super::*;

    fn plan_of(op: Op) -> ScalarPlan {
        let mut builder = ComputationBuilder::new();
        let x = builder.input(TensorType::new(DType::F32, [3, 5, 2]));
        let y = builder.push(op, &[x]).unwrap();
        plan(&builder.finish(&[y]), 8).unwrap()
    }

    #[test]
    fn a_softmax_stores_its_statistics_and_splits_the_other_axes() {
        let plan = plan_of(Op::Softmax { axes: vec![1] });
        assert!(plan.stages.iter().all(|stage| stage.split_axes == [0, 2]));
        assert_eq!((plan.cores, plan.workspace_bytes), (6, 4 * (6 + 30 + 6)));
    }

    #[test]
    fn element_wise_ops_need_no_workspace() {
        let plan = plan_of(Op::Gelu { tanh: true });
        assert_eq!((plan.stages.len(), plan.cores, plan.workspace_bytes), (1, 8, 0));
    }
}
