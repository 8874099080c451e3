//! Takes a large batch through a run of kernels in slices, so that what lies between them stays in L2.

mod samples;

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use ge_graph::{GraphBuilder, GraphValue};
use ge_ir::{Builder, Location, Mapping, Module, Operation, Options, Pass, Statistic, Value};
use ge_ops::Op;
use ge_target::Target;
use ge_tensor::{Dim, TensorType};
use itertools::Itertools;

use self::samples::{batch_of, with_batch};
use crate::{Engine, Fused, Yield, target_of};

pub const SLICE_BATCHES: Pass =
    Pass::new("slice-batches", "Runs large batches in slices that stay in L2 from kernel to kernel", run);

const SLICED: Statistic = Statistic::new("sliced", "Kernels that now run once for each slice");

/// The share of L2 that a kernel's activations may take and still be found by the next, and the share that
/// they and a run's weights may take for the next slice to find those.
const ACTIVATION_SHARE: f64 = 0.6;
const WEIGHT_SHARE: f64 = 0.85;
/// The longest run that is weighed.
const MOST_OPS: usize = 96;
/// A kernel loses about this many launches' time to filling and draining its pipes.
const LAUNCHES_A_KERNEL: f64 = 2.5;
/// About this share of DRAM's time would have been hidden behind computing.
const HIDDEN_SHARE: f64 = 0.3;

fn run(module: &mut Module, _: &Options) -> Result<()> {
    let target = target_of(module)?;
    let Ok(main) = module.main() else { return Ok(()) };
    let ops =
        main.entry().ops().into_iter().filter(|op| !op.results().iter().any(|result| result.is_constant()));
    let ops = ops.collect_vec();
    if ops.iter().all(|&op| activation_bytes(op) <= ACTIVATION_SHARE * target.l2_bytes() as f64) {
        return Ok(());
    }
    let batches = ops.iter().map(|&op| (op, batch_of(op))).collect_vec();
    for stretch in batches.chunk_by(|a, b| a.1 == b.1) {
        let (ops, Some(batch)) = (stretch.iter().map(|own| own.0).collect_vec(), &stretch[0].1) else {
            continue;
        };
        for (run, slices) in best_runs(&ops, batch, &target) {
            slice(&ops[run], batch, most(batch).div_ceil(slices))?;
        }
    }
    Ok(())
}

fn most(batch: &Dim) -> usize {
    batch.bounds().1 as usize
}

fn bytes(value: Value) -> f64 {
    let counts = |ty: &TensorType| ty.is_fixed() || ge_graph::takes_sizes(value.block().parent());
    value.tensor_type().ok().filter(counts).and_then(|ty| ty.room_bytes()).unwrap_or(0) as f64
}

fn activation_bytes(op: Operation) -> f64 {
    let values = op.operands().into_iter().chain(op.results()).filter(|value| !value.is_constant());
    if op.is::<Fused>() { values.map(bytes).sum() } else { 0.0 }
}

/// What a run reads from outside, beside constants, and what it leaves for later ops.
fn border<'ir>(run: &[Operation<'ir>]) -> [Vec<Value<'ir>>; 2] {
    let inside: HashSet<_> = run.iter().copied().collect();
    let is_outer =
        |value: &Value| !value.is_constant() && value.defining_op().is_none_or(|op| !inside.contains(&op));
    let escapes = |value: &Value| value.users().iter().any(|user| !inside.contains(user));
    [
        run.iter().flat_map(|op| op.operands()).filter(is_outer).unique().collect(),
        run.iter().flat_map(|op| op.results()).filter(escapes).collect(),
    ]
}

/// The runs to slice, each with its number of slices. They make DRAM's time and the launches' together least.
fn best_runs(ops: &[Operation], batch: &Dim, target: &Target) -> Vec<(Range<usize>, usize)> {
    let (l2, bytes_a_us) = (target.l2_bytes() as f64, (target.dram_rate * target.clock_mhz) as f64);
    let launch = LAUNCHES_A_KERNEL * target.costs.launch_us * bytes_a_us / (1.0 - HIDDEN_SHARE);
    let sizes = ops.iter().map(|&op| activation_bytes(op)).collect_vec();
    let weights = |op: &Operation| {
        op.operands().into_iter().filter(|value| value.is_constant()).map(bytes).sum::<f64>()
    };
    let weights = ops.iter().map(weights).collect_vec();
    // For the ops before each: the least cost, in bytes from DRAM, and where the last run starts with its slices.
    let mut best = vec![(0.0, 0, 1)];
    for end in 1..=ops.len() {
        // The further a kernel's operands exceed their share of L2, the more of them miss.
        let missed = sizes[end - 1] * (sizes[end - 1] / l2 - ACTIVATION_SHARE).clamp(0.0, ACTIVATION_SHARE)
            / ACTIVATION_SHARE;
        let sliced = (end.saturating_sub(MOST_OPS)..end - 1).filter_map(|start| {
            let largest = sizes[start..end].iter().copied().fold(0.0, f64::max);
            // Equal slices share their code. Those of a ranged batch differ in any case.
            let fits = |&slices: &usize| {
                let share = most(batch).div_ceil(slices) as f64 / most(batch) as f64;
                batch.as_fixed().is_none_or(|batch| batch.is_multiple_of(slices))
                    && largest * share <= ACTIVATION_SHARE * l2
            };
            let slices = (1..=most(batch)).find(fits).filter(|&slices| slices > 1)?;
            let (own, kernels) = (
                weights[start..end].iter().sum::<f64>(),
                sizes[start..end].iter().filter(|&&size| size > 0.0).count(),
            );
            let again = if own + largest / slices as f64 <= WEIGHT_SHARE * l2 { 0.0 } else { own };
            let crossing: f64 = border(&ops[start..end]).concat().into_iter().map(bytes).sum();
            let cost = best[start].0 + crossing + (slices - 1) as f64 * (again + kernels as f64 * launch);
            Some((cost, start, slices))
        });
        let choice =
            sliced.fold((best[end - 1].0 + missed, end - 1, 1), |a, b| if b.0 < a.0 { b } else { a });
        best.push(choice);
    }
    let ends = std::iter::successors(Some(ops.len()), |&end| Some(best[end].1).filter(|&start| start > 0));
    ends.filter(|&end| best[end].2 > 1).map(|end| (best[end].1..end, best[end].2)).collect()
}

/// The slices and the concats are contiguous, so the memory planner makes views of them. The last slices of a
/// ranged batch may be empty, and a run then leaves out their tasks.
fn slice(run: &[Operation], batch: &Dim, step: usize) -> Result<()> {
    let [inputs, outputs] = border(run);
    let b = Builder::before(run[run.len() - 1].next().expect("a block ends in a terminator"));
    let mut parts = vec![Vec::new(); outputs.len()];
    for (index, start) in (0..most(batch)).step_by(step).enumerate() {
        let samples = &(batch - Dim::from(start)).min(step).max(0);
        let mut mapping = Mapping::new();
        for &input in &inputs {
            let ty = with_batch(&input.tensor(), samples);
            let mut starts = vec![Dim::ZERO; ty.rank()];
            starts[0] = start.into();
            mapping.insert(input, window(&b, input, starts, &ty)?);
        }
        for &op in run {
            let copy = b.clone_op(op, &mut mapping);
            samples::shrink(copy, batch, samples);
            if let Some(kernel) = copy.view::<Fused>() {
                kernel.set_kernel_name(&format!("{} [{}]", kernel.kernel_name(), index + 1));
            }
        }
        parts.iter_mut().zip(&outputs).for_each(|(parts, output)| parts.push(mapping[output]));
    }
    for (output, parts) in outputs.into_iter().zip(parts) {
        let (ty, sum) = (output.tensor(), parts.iter().map(|part| part.shape().swap_remove(0)).sum());
        let joined = moving(&b, "concat", Op::Concat { axis: 0 }, &parts, &with_batch(&ty, &sum))?;
        // The sum of ranged slices equals the batch, but is another formula.
        let whole = if sum == *batch { joined } else { window(&b, joined, vec![Dim::ZERO; ty.rank()], &ty)? };
        output.replace_all_uses_with(whole);
    }
    SLICED.add_with(|| run.iter().filter(|op| op.is::<Fused>()).count());
    run.iter().rev().for_each(|op| op.erase());
    Ok(())
}

fn window<'ir>(b: &Builder<'ir>, whole: Value<'ir>, starts: Vec<Dim>, ty: &TensorType) -> Result<Value<'ir>> {
    moving(b, "slice", Op::Slice { starts, steps: vec![1; ty.rank()], sizes: ty.shape.clone() }, &[whole], ty)
}

/// A kernel of one op.
fn moving<'ir>(
    b: &Builder<'ir>,
    name: &str,
    op: Op,
    inputs: &[Value<'ir>],
    ty: &TensorType,
) -> Result<Value<'ir>> {
    let b = b.located(Location::unknown(b.context()));
    let kernel = Fused::build(&b, &[b.tensor_type(ty)], inputs, name, Engine::Npu);
    let body = kernel.body().add_block(&inputs.iter().map(|input| input.ty()).collect_vec());
    Yield::build(&b.inside(body), &[b.inside(body).push_typed(op, &body.arguments(), ty)?]);
    Ok(kernel.outputs()[0])
}
