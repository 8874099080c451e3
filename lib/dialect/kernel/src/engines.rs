//! Moves a sort, a scan or a scatter to the host, where that is quicker despite the copies.

use anyhow::Result;
use ge_fusion::CostModel;
use ge_graph::{GraphValue, Primitive, absorb_between_host_ops, collects_row, set_host_reason};
use ge_ir::{Module, Options, Pass, PassOption};
use ge_ops::{Computation, ComputationBuilder, Op, ValueId};
use ge_target::Target;
use ge_tensor::{Bindings, Symbol, TensorType};

use crate::estimate::Estimator;
use crate::layout::{on_npu, unfused_ops};
use crate::target_of;

pub const WEIGH_HOST: Pass = Pass::new("weigh-host", "Moves ops to the host where that is quicker", run)
    .with_options(&[
        PassOption::flag("no-host-fallback", "Fail if an op needs the host"),
        PassOption::flag("prefer-npu", "Leave an op on the NPU even if the host is quicker"),
    ]);

/// What an open size is taken to be. One with a range counts as its largest, as the scalar unit can lose
/// far more time than the host.
const OPEN_SIZE: i64 = 16;

fn run(module: &mut Module, options: &Options) -> Result<()> {
    if options.flag("no-host-fallback") || options.flag("prefer-npu") {
        return Ok(());
    }
    let (target, mut has_moved) = (target_of(module)?, false);
    for node in unfused_ops(module).into_iter().filter_map(on_npu) {
        let work = match node.op {
            Op::ArgSort { .. } => "sort",
            Op::Cumulative { .. } => "scan",
            Op::Scatter { .. } if !collects_row(node.operation) => "scatter",
            _ => continue,
        };
        let region = likely(&region_of(&node));
        let (here, there) = (on_device(&region, &target), on_host(&region, &target));
        if let Some((unit, microseconds)) = here.filter(|here| here.1 > there) {
            let reason =
                format!("the NPU would {work} {unit} in {microseconds:.0} µs, and the host takes {there:.0}");
            set_host_reason(node.operation, &reason);
            has_moved = true;
        }
    }
    if has_moved {
        module.functions().into_iter().for_each(absorb_between_host_ops);
    }
    Ok(())
}

/// The op, and the slice that is all that is wanted of it.
fn region_of(node: &Primitive) -> Computation {
    let mut region = ComputationBuilder::new();
    let inputs = node.inputs.iter().map(|input| region.input(input.tensor())).collect();
    let mut result = region.append(ge_ops::Node { op: node.op.clone(), inputs, ty: node.ty.clone() });
    let user = node.result().only_user().and_then(Primitive::of);
    if let Some(Primitive { op: op @ Op::Slice { .. }, ty, .. }) = user {
        result = region.append(ge_ops::Node { op, inputs: vec![result], ty });
    }
    region.finish(&[result])
}

fn likely(region: &Computation) -> Computation {
    let of_types = (0..region.value_count()).flat_map(|id| region.ty(ValueId(id)).symbols());
    let symbols: Vec<Symbol> =
        of_types.chain(region.nodes.iter().flat_map(|node| node.op.symbols())).collect();
    let size = |symbol: &Symbol| {
        if symbol.max < Symbol::DEFAULT_MAX { symbol.max } else { symbol.min.max(OPEN_SIZE) }
    };
    region.substitute(&symbols.iter().map(|symbol| (&*symbol.name, size(symbol))).collect::<Bindings>())
}

/// Where on the NPU it would run, and for how many microseconds.
fn on_device(region: &Computation, target: &Target) -> Option<(&'static str, f64)> {
    if let Ok(microseconds) = Estimator(target).microseconds(region) {
        return Some(("in tiles", microseconds));
    }
    let plan = ge_schedule::scalar::plan(region, target.vector_cores()).ok()?;
    Some(("on its scalar unit", target.costs.launch_us + target.microseconds(plan.cycles)))
}

/// With a copy of each operand, and the dispatch that starts the NPU again.
fn on_host(region: &Computation, target: &Target) -> f64 {
    let costs = &target.costs;
    let sizes = || {
        region
            .inputs
            .iter()
            .chain([&region.nodes[0].ty])
            .filter_map(TensorType::bytes)
            .map(|bytes| bytes as u64)
    };
    let copies: f64 = sizes().map(|bytes| costs.launch_us + costs.host_copy().microseconds(bytes)).sum();
    copies + costs.host_operator().microseconds(sizes().fold(0, u64::saturating_add)) + costs.dispatch_us
}
