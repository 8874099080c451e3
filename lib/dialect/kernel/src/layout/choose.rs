//! Chooses each value's layout over the whole graph.
//!
//! Convolutions and pools read and write NC1HWC0, and the ops between them carry it along. A
//! `graph.relayout` appears only where a value is wanted in two layouts, or comes from outside.

use std::collections::HashSet;

use anyhow::Result;
use ge_graph::{FOLD_GROWTH_LIMIT, GraphBuilder, GraphValue, Primitive};
use ge_ir::{Builder, Location, Module, Operation, Options, Value};
use ge_ops::Op;
use ge_tensor::{BLOCK_BYTES, Dim, Layout};
use indexmap::IndexMap;
use itertools::Itertools;

use super::candidates::{is_cube_type, on_npu, unfused_ops};
use crate::Fused;

/// How far a value is followed, to see what it is for.
const MOST_FOLLOWERS: usize = 32;

/// An operand that must be in a certain layout.
struct Need<'ir> {
    user: Operation<'ir>,
    index: usize,
    layout: Layout,
}

#[derive(Default)]
struct Survey<'ir> {
    /// The values that are best kept in NC1HWC0.
    feature_maps: HashSet<Value<'ir>>,
    /// The values whose producers can write either layout.
    flexible: HashSet<Value<'ir>>,
    needs: IndexMap<Value<'ir>, Vec<Need<'ir>>>,
}

pub fn run(module: &mut Module, _: &Options) -> Result<()> {
    let mut survey = Survey::default();
    for op in unfused_ops(module).into_iter().filter(|op| !op.is::<Fused>()) {
        survey.visit(op);
    }
    for (&value, needs) in &survey.needs {
        if survey.is_best_in_blocks(value, needs) {
            value.set_tensor_type(&value.tensor().with_layout(Layout::Nc1hwc0));
        }
        let own = value.layout();
        for layout in needs.iter().map(|need| need.layout).unique().filter(|&layout| layout != own) {
            let converted = convert(value, layout)?;
            for need in needs.iter().filter(|need| need.layout == layout) {
                need.user.set_operand(need.index, converted);
            }
        }
    }
    module.operation().erase_dead_ops();
    Ok(())
}

impl<'ir> Survey<'ir> {
    /// Producers must be visited before their users.
    fn visit(&mut self, op: Operation<'ir>) {
        let primitive = on_npu(op);
        let wanted = match &primitive {
            Some(primitive) => wanted_layouts(primitive, &self.feature_maps),
            None => vec![Some(Layout::RowMajor); op.operand_count()],
        };
        let operands = op.operands().into_iter().enumerate();
        for (index, operand) in operands.filter(|(_, operand)| operand.tensor_type().is_ok()) {
            let need = wanted[index].map(|layout| Need { user: op, index, layout });
            self.needs.entry(operand).or_default().extend(need);
            // Its producer can write it in blocks, so its later users should read it so.
            if wanted[index] == Some(Layout::Nc1hwc0) && self.flexible.contains(&operand) {
                self.feature_maps.insert(operand);
            }
        }
        if wanted.contains(&Some(Layout::Nc1hwc0)) {
            self.feature_maps.insert(op.result(0));
        }
        let is_flexible =
            |primitive: Primitive| carries_blocks(&primitive) || matches!(primitive.op, Op::Reduce { .. });
        if primitive.is_some_and(is_flexible) {
            self.flexible.insert(op.result(0));
        }
    }

    fn is_best_in_blocks(&self, value: Value<'ir>, needs: &[Need]) -> bool {
        let is_needed = |layout: Layout| needs.iter().any(|need| need.layout == layout);
        match (is_needed(Layout::Nc1hwc0), is_needed(Layout::RowMajor)) {
            (true, false) => self.feature_maps.contains(&value) || self.flexible.contains(&value),
            (false, true) => false,
            _ => self.feature_maps.contains(&value),
        }
    }
}

/// The layout that an op needs for each operand, where it matters.
fn wanted_layouts(primitive: &Primitive, feature_maps: &HashSet<Value>) -> Vec<Option<Layout>> {
    let inputs = &primitive.inputs;
    let fits_cube = || is_cube_type(inputs[0].dtype());
    match primitive.op {
        Op::Conv { .. } if fits_cube() => vec![Some(Layout::Nc1hwc0), Some(Layout::FractalZ)],
        Op::Pool { .. } if primitive.ty.dtype.bytes() < 8 => vec![Some(Layout::Nc1hwc0)],
        Op::MatMul { transpose_b, .. }
            if fits_cube() && inputs[1].tensor().rank() == 2 && is_packable(inputs[1]) =>
        {
            vec![Some(Layout::RowMajor), Some(if transpose_b { Layout::FractalZ } else { Layout::FractalZn })]
        }
        Op::Gather { axis: 2.. } if is_resampling_for_windows(primitive) => {
            vec![Some(Layout::Nc1hwc0), Some(Layout::RowMajor)]
        }
        Op::Relayout { .. } => vec![None],
        Op::Reduce { op, .. } if op != ge_ops::ReduceOp::Product => vec![None],
        _ => {
            // A value for each channel, or one for all channels, is read as it lies.
            let is_map = |input: Value| {
                let (shape, result) = (input.shape(), &primitive.ty.shape);
                let has_pixels =
                    shape[2..].iter().any(|size| size.as_fixed() != Some(1)) || feature_maps.contains(&input);
                input.splat().is_none() && (primitive.op.is_movement() || shape[1] == result[1] && has_pixels)
            };
            if carries_blocks(primitive)
                && inputs.iter().any(|&input| feature_maps.contains(&input) && is_map(input))
            {
                inputs.iter().map(|&input| is_map(input).then_some(Layout::Nc1hwc0)).collect()
            } else {
                vec![Some(Layout::RowMajor); inputs.len()]
            }
        }
    }
}

/// Whether it picks rows or columns of whole blocks of channels, which a convolution or a pool soon reads.
fn is_resampling_for_windows(gather: &Primitive) -> bool {
    let (ty, mut pending, mut seen) = (&gather.ty, vec![gather.result()], HashSet::new());
    let fills_blocks =
        ty.shape[1].as_fixed().is_some_and(|channels| channels * ty.dtype.bytes() >= BLOCK_BYTES);
    let fits = fills_blocks && gather.inputs[1].rank() == 1 && matches!(ty.dtype.bytes(), 2 | 4);
    while let Some(value) = pending.pop().filter(|_| fits && seen.len() < MOST_FOLLOWERS) {
        for user in value.users().into_iter().filter_map(on_npu).filter(|user| seen.insert(user.operation)) {
            match user.op {
                Op::Conv { .. } | Op::Pool { .. } if user.inputs[0] == value => return true,
                Op::Gather { axis: 2.. } => pending.push(user.result()),
                _ => pending.extend(carries_blocks(&user).then(|| user.result())),
            }
        }
    }
    false
}

/// Whether the op leaves every block of channels whole, and so works on NC1HWC0 as it is.
fn carries_blocks(primitive: &Primitive) -> bool {
    let (inputs, ty) = (&primitive.inputs, &primitive.ty);
    let types = || inputs.iter().map(|input| input.tensor()).chain([ty.clone()]);
    if inputs.is_empty() || types().any(|ty| ty.rank() < 3 || ty.dtype.bytes() == 8) {
        return false;
    }
    let is_aligned = |channel: &Dim| {
        channel.as_fixed().is_some_and(|channel| (channel * ty.dtype.bytes()).is_multiple_of(BLOCK_BYTES))
    };
    match &primitive.op {
        Op::Softmax { .. } | Op::LayerNorm { .. } | Op::RmsNorm { .. } => true,
        Op::Concat { axis } => {
            *axis != 1 || inputs[..inputs.len() - 1].iter().all(|input| is_aligned(&input.shape()[1]))
        }
        Op::Slice { starts, steps, .. } => {
            steps[1] == 1 && is_aligned(&starts[1]) && steps.iter().all(|&step| step > 0)
        }
        Op::Transpose { perm } => perm[1] == 1,
        Op::Reshape { .. } => inputs[0].shape()[..2] == ty.shape[..2],
        Op::Broadcast { .. } | Op::Pad { .. } => inputs[0].shape()[1] == ty.shape[1],
        op => op.is_elementwise(),
    }
}

/// Whether it is a constant that can be laid out at compile time.
fn is_packable(value: Value) -> bool {
    let is_small = value.tensor().bytes().is_some_and(|bytes| bytes <= FOLD_GROWTH_LIMIT);
    value.is_constant() && (value.splat().is_none() || is_small)
}

fn convert(value: Value<'_>, layout: Layout) -> Result<Value<'_>> {
    let b = value.defining_op().map_or_else(|| Builder::at_start(value.block()), Builder::after);
    match is_packable(value).then(|| value.constant()).flatten() {
        Some(tensor) => Ok(b.located(value.location()).dense(&tensor.to_layout(layout))),
        None => b.located(Location::unknown(b.context())).push(Op::Relayout { layout }, &[value]),
    }
}
