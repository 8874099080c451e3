//! The order of the passes, and where in it a module stands.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use ge_ir::{Module, Operation, Pass, Registry};
use itertools::Itertools;

use crate::{CompileOptions, Compiler};

/// A dump names the step that it follows, so that compiling it goes on from there.
const LAST_STEP: &str = "ge.last_step";

/// Each phase is a pipeline, and takes the IR one level down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Simplify,
    Fuse,
    /// From here on, all shapes are fixed.
    PlanMemory,
    Tile,
    Lower,
}

const PHASES: [(Phase, Pass); 5] = [
    (Phase::Simplify, ge_graph::SIMPLIFY),
    (Phase::Fuse, ge_kernel::FUSE),
    (Phase::PlanMemory, ge_task::PLAN_TASKS),
    (Phase::Tile, ge_ascend::TILE),
    (Phase::Lower, ge_codegen::LOWER),
];

/// A pass of the caller's, and its place among ours.
#[derive(Clone)]
pub struct Addition {
    pub pass: Pass,
    pub side: Side,
    /// A step's label, or the name of a pipeline.
    pub anchor: String,
}

#[derive(Clone, Copy)]
pub enum Side {
    Before,
    After,
}

impl Addition {
    /// It joins the phase of the step beside it.
    fn insert(&self, order: &mut Vec<(Phase, Pass)>, registry: &Registry) -> Result<()> {
        for pass in self.pass.flatten() {
            let is_own = registry.pass(pass.name()).is_some_and(|known| known.summary() == pass.summary());
            ensure!(is_own, "another pass is called {}\n  help: rename yours", pass.name());
        }
        let labels = labels(order);
        let span = span_of(&self.anchor, &labels, registry).with_context(|| {
            format!(
                "{} is not a step of the pipeline\n  help: its steps are {}",
                self.anchor,
                labels.join(", ")
            )
        })?;
        let (beside, at) = match self.side {
            Side::Before => (*span.start(), *span.start()),
            Side::After => (*span.end(), span.end() + 1),
        };
        let phase = order[beside].0;
        order.splice(at..at, self.pass.flatten().into_iter().map(|pass| (phase, pass)));
        Ok(())
    }
}

/// The steps that `anchor` stands for.
fn span_of(anchor: &str, labels: &[String], registry: &Registry) -> Option<RangeInclusive<usize>> {
    fn leaves(pass: &Pass) -> Vec<&'static str> {
        if pass.steps().is_empty() {
            vec![pass.name()]
        } else {
            pass.steps().iter().flat_map(leaves).collect()
        }
    }
    if let Some(index) = labels.iter().position(|label| label == anchor) {
        return Some(index..=index);
    }
    let mut steps = labels.iter().map(|label| label.split('.').next()).enumerate();
    let find = |name| Some(steps.find(|&(_, step)| step == Some(name))?.0);
    // A pipeline of `ge-opt` may hold a pass that is no step here.
    let mut names = leaves(registry.pass(anchor)?);
    names.retain(|name| labels.iter().any(|label| label == name));
    let found: Vec<_> = names.into_iter().map(find).collect::<Option<_>>()?;
    Some(*found.first()?..=*found.last()?)
}

/// Each pass's name, and from its second time on a count: `cse.2`.
fn labels(order: &[(Phase, Pass)]) -> Vec<String> {
    let label = |(index, (_, pass)): (usize, &(Phase, Pass))| match order[..index]
        .iter()
        .filter(|(_, other)| other.name() == pass.name())
        .count()
    {
        0 => pass.name().to_owned(),
        earlier => format!("{}.{}", pass.name(), earlier + 1),
    };
    order.iter().enumerate().map(label).collect()
}

#[derive(Clone)]
pub struct Step {
    pub phase: Phase,
    pub pass: Pass,
    pub label: String,
    /// Whether it is an [`Addition`].
    pub is_added: bool,
    is_skipped: bool,
}

impl Step {
    /// The module as text that says that this step has run.
    pub fn dump(&self, module: &Module, print: impl FnOnce(&Module) -> String) -> String {
        module.operation().set_attribute(LAST_STEP, self.label.as_str());
        let text = print(module);
        module.operation().remove_attribute(LAST_STEP);
        text
    }
}

#[derive(Clone)]
pub struct Pipeline {
    steps: Vec<Step>,
}

impl Pipeline {
    /// The lowerings turn other dialects into `graph`, so they come first.
    pub fn new(compiler: &Compiler, options: &CompileOptions) -> Result<Self> {
        let Compiler { registry, lowerings, additions, .. } = compiler;
        let phases = lowerings.iter().map(|&pass| (Phase::Simplify, pass)).chain(PHASES);
        let usual =
            phases.flat_map(|(phase, passes)| passes.flatten().into_iter().map(move |pass| (phase, pass)));
        let mut usual = usual.collect_vec();
        for addition in additions {
            addition
                .insert(&mut usual, registry)
                .with_context(|| format!("adding {}", addition.pass.name()))?;
        }
        let added = additions.iter().flat_map(|addition| addition.pass.flatten()).collect_vec();
        let order = reordered(usual, named_passes(registry, &options.passes).context("--passes")?);
        let disabled = named_passes(registry, &options.disable_pass).context("--disable-pass")?;
        let names: Vec<_> = order.iter().map(|(_, pass)| pass.name()).collect();
        if let Some(stray) = disabled.iter().find(|pass| !names.contains(&pass.name())) {
            let steps = names.iter().unique().join(", ");
            bail!(
                "--disable-pass: {} is not a step of the pipeline\n  help: its steps are {steps}",
                stray.name()
            );
        }
        let step = |(label, (phase, pass)): (String, (Phase, Pass))| Step {
            phase,
            pass,
            label,
            is_added: added.iter().any(|other| other.name() == pass.name()),
            is_skipped: disabled.iter().any(|other| other.name() == pass.name()),
        };
        Ok(Self { steps: labels(&order).into_iter().zip(order).map(step).collect() })
    }

    /// All steps, as `--passes` takes them.
    pub fn names(&self) -> Vec<String> {
        self.steps.iter().map(|step| step.pass.name().to_owned()).collect()
    }

    /// Says whether the pass would have run.
    pub fn skip(&mut self, pass: &str) -> bool {
        let steps = self.steps.iter_mut().filter(|step| step.pass.name() == pass);
        steps.fold(false, |would_run, step| !std::mem::replace(&mut step.is_skipped, true) | would_run)
    }

    /// Skips the steps that `module` has been through.
    pub fn resume(&mut self, module: &Module) -> Result<()> {
        let last = module.operation().attribute::<&str>(LAST_STEP)?;
        let last = self.steps.iter().position(|step| Some(step.label.as_str()) == last);
        module.operation().remove_attribute(LAST_STEP);
        let start = first_missing_phase(module, last.map(|last| self.steps[last].phase));
        for (index, step) in self.steps.iter_mut().enumerate() {
            step.is_skipped |= step.phase < start || Some(index) <= last;
        }
        Ok(())
    }

    /// Whether the IR is still a graph of whole tensors, which no pass has touched.
    pub fn is_at_start(&self, module: &Module) -> bool {
        !module.operation().has_attribute(LAST_STEP) && first_missing_phase(module, None) == Phase::Simplify
    }

    /// The steps to run in these phases, each with its number among all.
    pub fn steps(&self, phases: RangeInclusive<Phase>) -> impl Iterator<Item = (usize, &Step)> {
        (1..).zip(&self.steps).filter(move |(_, step)| phases.contains(&step.phase) && !step.is_skipped)
    }
}

/// Passes from planning on leave alone what they have done before, so they can always run.
fn first_missing_phase(module: &Module, dumped_in: Option<Phase>) -> Phase {
    let has_kernels = || {
        let inside = module.main().map(|main| main.descendants::<Operation>()).unwrap_or_default();
        inside.into_iter().any(|op| op.is::<ge_kernel::Fused>())
    };
    match dumped_in {
        _ if ge_task::has_tasks(module) => Phase::PlanMemory,
        Some(Phase::Fuse) => Phase::Fuse,
        _ if has_kernels() => Phase::PlanMemory,
        _ => Phase::Simplify,
    }
}

fn named_passes(registry: &Registry, names: &[String]) -> Result<Vec<Pass>> {
    let find = |name: &String| {
        let wanted = name.trim().trim_start_matches('-').to_lowercase().replace('_', "-");
        registry.pass(&wanted).map(Pass::flatten).with_context(|| {
            match ge_files::did_you_mean(&wanted, registry.passes().iter().map(Pass::name)).as_str() {
                "" => format!("there is no pass \"{name}\"\n  help: `ge-opt --help` lists them"),
                help => format!("there is no pass \"{name}\"{help}"),
            }
        })
    };
    names.iter().map(find).flatten_ok().collect()
}

/// The chosen passes, and then the usual ones of the phases that they do not reach.
fn reordered(usual: Vec<(Phase, Pass)>, chosen: Vec<Pass>) -> Vec<(Phase, Pass)> {
    let mut reached = None;
    let mut order = Vec::new();
    for pass in chosen {
        let home = usual.iter().find(|(_, other)| other.name() == pass.name()).map(|&(phase, _)| phase);
        let phase = reached.max(home).unwrap_or(Phase::Simplify);
        reached = Some(phase);
        order.push((phase, pass));
    }
    order.extend(usual.into_iter().filter(|&(phase, _)| Some(phase) > reached));
    order
}
