use anyhow::Result;
use ge_emulator::{Call, Chip, Code, KernelRun, Memory};
use ge_graph::GraphBuilder;
use ge_ir::{Builder, Module, Options, Registry, func};
use ge_kernel::{Engine, Fused, ScheduleKind, Yield};
use ge_ops::{Computation, ComputationBuilder, Op, ValueId};
use ge_schedule::Plan;
use ge_target::{Takes, Target};
use ge_tensor::{Tensor, TensorType};
use itertools::Itertools;

pub const KERNEL: &str = "kernel";

pub fn registry() -> Registry {
    Registry::new()
        .with(ge_graph::DIALECT, &[])
        .with(ge_kernel::DIALECT, &[])
        .with(ge_tile::DIALECT, &[])
        .with(ge_ascend::DIALECT, &[])
}

pub fn compile(mut module: Module, options: &Options) -> Result<Vec<u8>> {
    module.run(&ge_ascend::TILE, options)?;
    module.run(&ge_codegen::LOWER, options)?;
    ge_codegen::link(&[&ge_codegen::compile(&module, false)?.objects[KERNEL]])
}

/// A chip on which a miss costs about what a hit does, so that times show only how the pipes overlap.
pub fn without_dram() -> Target {
    Target::from_toml("base = 'ascend310p'\ndram_rate = 4096\ngm_miss_latency = 150").unwrap()
}

/// The last of `outputs` may be a workspace. All start as garbage.
pub fn launch(
    target: &Target,
    elf: &[u8],
    cores: usize,
    inputs: &[Tensor],
    outputs: &[TensorType],
) -> Result<(Vec<Tensor>, KernelRun)> {
    launch_on(target, elf, (Takes::default(), cores), inputs, outputs)
}

fn launch_on(
    target: &Target,
    elf: &[u8],
    (takes, cores): (Takes, usize),
    inputs: &[Tensor],
    outputs: &[TensorType],
) -> Result<(Vec<Tensor>, KernelRun)> {
    let mut memory = Memory::new();
    let mut arguments = inputs.iter().map(|input| memory.add_constant(input.clone())).collect_vec();
    let bytes = |ty: &TensorType| ty.bytes().unwrap();
    for ty in outputs {
        let address = memory.add_zeroed(bytes(ty))?;
        memory.write(address, &vec![0x5b; bytes(ty)])?;
        memory.forget(address, bytes(ty));
        arguments.push(address);
    }
    let options = ge_emulator::Options { check: true, threads: 1, ..Default::default() };
    let call = Call { symbol: KERNEL, cores, takes, arguments: &arguments, operands: &[] };
    let run = Chip::new(target, options).call_alone(&Code::load(elf)?, call, &mut memory)?;
    let read = |(&address, ty): (&u64, &TensorType)| {
        let data = memory.read(address, bytes(ty))?.to_vec();
        Tensor::from_packed(ty.dtype, &ty.fixed_shape().unwrap(), ty.layout, data)
    };
    Ok((arguments[inputs.len()..].iter().zip(outputs).map(read).try_collect()?, run))
}

/// A kernel as `--plan-memory` leaves it. `schedule` sets its attributes.
pub fn definition(region: &Computation, schedule: impl FnOnce(Fused)) -> Result<Module> {
    let module = Module::new(&registry());
    let top = Builder::at_end(module.body());
    let input_types = region.inputs.iter().map(|ty| top.tensor_type(ty)).collect_vec();
    let output_types = region.output_types().map(|ty| top.tensor_type(ty)).collect_vec();
    let function = func::Func::create(&top, KERNEL, &input_types);
    let arguments = function.entry().arguments();
    let fused = Fused::build(&top.inside(function.entry()), &output_types, &arguments, KERNEL, Engine::Npu);
    schedule(fused);
    let body = top.inside(fused.body().add_block(&input_types));
    Yield::build(&body, &body.push_computation(region, &body.block().arguments())?);
    function.finish(&fused.outputs());
    Ok(module)
}

/// Runs a region with the scalar schedule.
pub fn run_scalar(region: &Computation, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let plan = ge_schedule::scalar::plan(region, 3)?;
    let module = definition(region, |fused| {
        fused
            .set_schedule(ScheduleKind::Scalar)
            .set_cores(plan.cores)
            .set_workspace_bytes(plan.workspace_bytes);
    })?;
    let workspace = TensorType::new(ge_tensor::DType::U8, [plan.workspace_bytes]);
    let outputs = region.output_types().cloned().chain([workspace]).collect_vec();
    let (mut results, _) =
        launch(&Target::default(), &compile(module, &Options::new())?, plan.cores, inputs, &outputs)?;
    results.pop();
    Ok(results)
}

/// Runs a region as `plan` says.
pub fn run_tiled(
    region: &Computation,
    inputs: &[Tensor],
    target: &Target,
    plan: &Plan,
) -> Result<(Vec<Tensor>, KernelRun)> {
    let schedule: ScheduleKind = plan.schedule.to_string().parse()?;
    let module = definition(region, |fused| {
        fused.set_schedule(schedule).set_workspace_bytes(plan.workspace_bytes).set_takes(plan.takes);
        ge_kernel::write_config(*fused, &plan.config);
    })?;
    ge_kernel::set_target(&module, target);
    let workspace =
        (plan.workspace_bytes > 0).then(|| TensorType::new(ge_tensor::DType::U8, [plan.workspace_bytes]));
    let outputs = region.output_types().cloned().chain(workspace).collect_vec();
    let (mut results, run) =
        launch_on(target, &compile(module, &Options::new())?, (plan.takes, plan.cores), inputs, &outputs)?;
    results.truncate(region.outputs.len());
    Ok((results, run))
}

pub fn region(
    inputs: &[Tensor],
    body: impl FnOnce(&mut ComputationBuilder, &[ValueId]) -> Result<Vec<ValueId>>,
) -> Computation {
    let mut builder = ComputationBuilder::new();
    let values = inputs.iter().map(|input| builder.input(input.ty())).collect_vec();
    let outputs = body(&mut builder, &values).unwrap();
    builder.finish(&outputs)
}

/// A region that applies each op to all the inputs.
pub fn each_of(ops: impl IntoIterator<Item = Op>, inputs: &[Tensor]) -> Computation {
    region(inputs, |builder, values| ops.into_iter().map(|op| builder.push(op, values)).collect())
}

/// Integers must match the reference exactly. A float may differ by `tolerance` times its own
/// size, plus `slack`.
#[track_caller]
pub fn assert_agrees(region: &Computation, inputs: &[Tensor], tolerance: f64, slack: f64) {
    let expected = ge_reference::evaluate(region, inputs).unwrap();
    let actual = run_scalar(region, inputs).unwrap();
    for ((actual, expected), &output) in actual.iter().zip(&expected).zip(&region.outputs) {
        let op = region.node(output).map(|node| &node.op);
        if !actual.dtype().is_float() {
            assert_eq!(
                actual.scalars().collect_vec(),
                expected.scalars().collect_vec(),
                "{op:?} in {}",
                actual.ty()
            );
            continue;
        }
        for (at, (got, wanted)) in actual.to_f64().into_iter().zip(expected.to_f64()).enumerate() {
            let is_close = wanted.is_finite() && (got - wanted).abs() <= tolerance * wanted.abs() + slack;
            let agrees = got == wanted || is_close || (got.is_nan() && wanted.is_nan());
            assert!(agrees, "{op:?} in {} gives {got:e} for {wanted:e} at {at}", actual.ty());
        }
    }
}
