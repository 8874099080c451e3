//! The report: what the compiler made and, after a run, what the emulator counted.

use ge_model::{
    Action, Body, Buffer, Config, Engine, Executable, Kernel, MemoryPlan, Model, NotFused, SourceNode, Task,
};
use ge_target::{CoreKind, Target};
use ge_tensor::Dim;
use itertools::Itertools;
use serde::Serialize;

use crate::{Communication, Run, TaskRun};

/// What `--report` writes. `docs/tools.md` explains each field.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub target: String,
    pub source_nodes: usize,
    /// In issue order. After a run, those that ran.
    pub tasks: Vec<TaskReport>,
    pub not_fused: Vec<NotFused>,
    pub memory: MemoryReport,
    /// For a model with ranged sizes: the inputs that each variant of its code takes, as `--input-shape` spells them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub communication: Option<Communication>,
    /// From comparing with the reference evaluator.
    pub layers: Vec<LayerError>,
    pub first_mismatch: Option<String>,
}

/// One task, without its operands.
#[derive(Clone, Debug, Default, Serialize)]
pub struct TaskReport {
    pub name: String,
    pub engine: Engine,
    pub schedule: Option<String>,
    pub stream: usize,
    pub nodes: Vec<String>,
    pub rule: Option<String>,
    pub reason: Option<String>,
    pub bytes: u64,
    pub algorithm: Option<String>,
    pub config: Option<Config>,
    /// Of all kinds.
    pub cores: Option<usize>,
    /// This and the next only on a split chip.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cube_cores: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vector_cores: Option<usize>,
    pub estimated_cycles: Option<u64>,
    /// The number of the super kernel that it is a part of.
    pub super_kernel: Option<usize>,
    #[serde(flatten)]
    pub counted: Option<Counted>,
}

/// What the emulator counted for one task. Times are modelled.
#[derive(Clone, Debug, Serialize)]
pub struct Counted {
    pub start_us: f64,
    pub end_us: f64,
    /// The part of that before its first instruction. Only a kernel on a split chip has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_us: Option<f64>,
    /// Of the slowest core.
    pub cycles: u64,
    /// What the busiest pipe of any core, or else DRAM, would take alone.
    pub roofline_us: f64,
    pub gm_bytes: u64,
    pub dram_bytes: u64,
    pub cube_macs: u64,
}

/// The use of GM, apart from the model's inputs and outputs.
#[derive(Clone, Debug, Serialize)]
pub struct MemoryReport {
    pub weights_bytes: u64,
    /// Of one copy, if the model has state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_bytes: Option<u64>,
    pub arena_bytes: u64,
    pub lower_bound_bytes: u64,
    pub bytes_without_reuse: u64,
    pub peak_task: Option<usize>,
    pub buffers: Vec<Buffer>,
}

/// Totals for one inference. Times in µs are modelled, and those in ms are the host's.
#[derive(Clone, Debug, Serialize)]
pub struct RunReport {
    pub cycles: u64,
    pub time_us: f64,
    pub gm_bytes: u64,
    pub dram_bytes: u64,
    pub cube_macs: u64,
    pub wall_ms: f64,
    pub specialised: usize,
    pub specialise_ms: f64,
    /// An index into [`Report::variants`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<usize>,
}

/// How far a kernel's result lies from the reference's value for a source node.
#[derive(Clone, Debug, Serialize)]
pub struct LayerError {
    pub node: String,
    pub cosine: f64,
    /// The largest difference over the tensor's largest value.
    pub max_error: f64,
    /// Elements that are not finite, where the reference's are.
    pub overflows: usize,
}

impl Report {
    /// With gears or variants, this describes the one that needs the largest arena.
    pub fn of_model(model: &Model) -> Self {
        let lists = model.executables().iter().map(|executable| &executable.tasks);
        match (&model.body, lists.max_by_key(|list| list.memory.arena_bytes)) {
            (Body::Open(script), _) => {
                Self::new(model, script.kernels.iter().map(TaskReport::of_kernel), &MemoryPlan::default())
            }
            (_, Some(list)) => Self::new(
                model,
                list.tasks_and_super_kernels()
                    .into_iter()
                    .map(|(task, number)| TaskReport::of(&model.target, task, number)),
                &list.memory,
            ),
            (_, None) => Self::new(model, std::iter::empty(), &MemoryPlan::default()),
        }
    }

    /// Lists the tasks that ran, with their times.
    pub fn of_run(model: &Model, run: &Run) -> Self {
        let total = |count: fn(&TaskRun) -> u64| run.tasks.iter().map(count).sum();
        let counted = RunReport {
            cycles: model.target.cycles(run.time_us),
            time_us: run.time_us,
            gm_bytes: total(|task| task.gm_bytes),
            dram_bytes: total(|task| task.dram_bytes),
            cube_macs: total(|task| task.cube_macs),
            wall_ms: run.wall_ms,
            specialised: run.specialised,
            specialise_ms: run.specialise_ms,
            variant: run.variant,
        };
        let tasks = run.tasks.iter().map(|ran| TaskReport::of_run(model, ran));
        Self {
            run: Some(counted),
            communication: run.communication.clone(),
            ..Self::new(model, tasks, &run.memory)
        }
    }

    fn new(model: &Model, tasks: impl Iterator<Item = TaskReport>, memory: &MemoryPlan) -> Self {
        Self {
            target: model.target.name.clone(),
            source_nodes: model.source_nodes,
            tasks: tasks.collect(),
            not_fused: model.not_fused.clone(),
            memory: MemoryReport {
                weights_bytes: model.weights_bytes(),
                state_bytes: model
                    .state()
                    .iter()
                    .filter_map(|state| Some(state.input.ty.room_bytes()? as u64))
                    .reduce(|a, b| a + b),
                arena_bytes: memory.arena_bytes,
                lower_bound_bytes: memory.lower_bound_bytes,
                bytes_without_reuse: memory.bytes_without_reuse,
                peak_task: memory.peak_task,
                buffers: memory.buffers.clone(),
            },
            variants: if let Body::Ranged(ranged) = &model.body {
                ranged.variants.iter().map(|variant| input_ranges(model, variant)).collect()
            } else {
                Vec::new()
            },
            run: None,
            communication: None,
            layers: Vec::new(),
            first_mismatch: None,
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report has only string keys") + "\n"
    }
}

fn input_ranges(model: &Model, variant: &Executable) -> String {
    let range = |size: &Dim| match size.bounds() {
        (low, high) if low == high => low.to_string(),
        (low, high) => format!("{low}~{high}"),
    };
    let inputs = model.inputs.iter().zip(&variant.tasks.inputs).filter(|(port, _)| !port.ty.is_fixed());
    inputs.map(|(port, ty)| format!("{}:{}", port.name, ty.shape.iter().map(range).join(","))).join(";")
}

fn names(nodes: &[SourceNode]) -> Vec<String> {
    nodes.iter().map(|node| node.name.clone()).collect()
}

impl TaskReport {
    fn of(target: &Target, task: &Task, super_kernel: Option<usize>) -> Self {
        let launch = task.launch();
        let [cube_cores, vector_cores] = CoreKind::ALL.map(|kind| {
            launch.filter(|_| target.is_split()).map(|launch| launch.takes.cores_of(kind, launch.cores))
        });
        Self {
            name: task.name.clone(),
            engine: task.engine(),
            schedule: launch.map(|launch| launch.schedule.clone()),
            stream: task.stream,
            nodes: names(&task.nodes),
            rule: task.rule.clone(),
            reason: task.reason.clone(),
            bytes: task.payload_bytes(),
            algorithm: match &task.action {
                Action::AllReduce { algorithm, .. } => Some(algorithm.to_string()),
                _ => None,
            },
            config: launch.map(|launch| launch.config.clone()).filter(|config| !config.is_empty()),
            cores: launch.map(|launch| target.core_count(launch.takes, launch.cores)),
            cube_cores,
            vector_cores,
            estimated_cycles: launch.and_then(|launch| launch.estimated_cycles),
            super_kernel,
            counted: None,
        }
    }

    fn of_kernel(kernel: &Kernel) -> Self {
        Self {
            name: kernel.name.clone(),
            engine: if kernel.on_host { Engine::Host } else { Engine::Npu },
            nodes: names(&kernel.nodes),
            rule: kernel.rule.clone(),
            reason: kernel.reason.clone(),
            ..Self::default()
        }
    }

    fn of_run(model: &Model, ran: &TaskRun) -> Self {
        let &TaskRun { start_us, end_us, gm_bytes, dram_bytes, cube_macs, .. } = ran;
        let (cycles, roofline_us) =
            (ran.cycles(), model.target.microseconds(ran.bottleneck(&model.target).1));
        let startup_us = Some(ran.startup_us(&model.target)).filter(|&time| time > 0.0);
        let counted =
            Counted { start_us, end_us, startup_us, cycles, roofline_us, gm_bytes, dram_bytes, cube_macs };
        Self { counted: Some(counted), ..Self::of(&model.target, &ran.task, ran.super_kernel) }
    }
}
