//! Finds out ahead of a run how the kernels of a model with open shapes will fare.

use anyhow::Result;
use ge_ir::Module;
use ge_model::{Body, Model, Work};
use ge_ops::{Computation, Op};
use ge_runtime::{Report, Specialiser};
use ge_schedule::Config;
use ge_tensor::Bindings;

use crate::Compiler;
use crate::specialise::OnFirstUse;
use crate::tune::bank::open_kernels;

/// Each kernel is tried with all its symbols at the first of these sizes that suits it.
const SAMPLE_SIZES: [i64; 5] = [64, 1, 960, 2, 3];

impl Compiler {
    /// As [`Report::of_model`], but also with the reason for each kernel of open shapes that will be scalar.
    /// Fails if a part that every run needs, and whose sizes are known, cannot be compiled.
    pub fn foresee(&self, model: &Model) -> Result<Report> {
        let mut report = Report::of_model(model);
        let Body::Open(script) = &model.body else { return Ok(report) };
        let mut specialiser = OnFirstUse::new(self, model.target.clone(), None);
        for stage in &script.main.stages {
            if let Work::Segment(index) = stage.work
                && script.segments[index].symbols.is_empty()
            {
                specialiser.specialise(script, &script.segments[index], &Bindings::new())?;
            }
        }
        for segment in &script.segments {
            let module = Module::parse(self.registry(), &segment.ir, "the model's embedded IR")?;
            // A fused kernel that no schedule takes is grouped anew instead.
            for (kernel, region) in
                open_kernels(&module).into_iter().filter(|(kernel, _)| kernel.rule().is_none())
            {
                let (target, free) = (&model.target, Config::default());
                let refusal = sample(&region)
                    .and_then(|region| ge_schedule::configure(&region, target, target.cores, &free).err());
                let task = report.tasks.iter_mut().find(|task| task.name == kernel.kernel_name());
                if let (Some(task), Some(refusal)) = (task, refusal) {
                    task.schedule = Some(ge_kernel::ScheduleKind::Scalar.to_string());
                    task.reason = Some(refusal.reason.to_string());
                }
            }
        }
        Ok(report)
    }
}

fn sample(region: &Computation) -> Option<Computation> {
    let of_nodes = region.nodes.iter().flat_map(|node| &node.op.symbols() | &node.ty.symbols());
    let symbols: Vec<_> = region.inputs.iter().flat_map(|ty| ty.symbols()).chain(of_nodes).collect();
    let at = |size: i64| {
        let sizes =
            symbols.iter().map(|symbol| (symbol.name.to_string(), size.min(symbol.max).max(symbol.min)));
        let mut region = region.substitute(&sizes.collect());
        // As `specialize` leaves it.
        for node in &mut region.nodes {
            if let Op::DimValue(size) = &node.op {
                node.op = Op::Splat(size.as_int().unwrap_or_default().into());
            }
        }
        region
    };
    let does_work = |region: &Computation| region.output_types().all(|ty| ty.bytes() > Some(0));
    SAMPLE_SIZES.into_iter().map(at).find(|region| region.verify().is_ok() && does_work(region))
}
