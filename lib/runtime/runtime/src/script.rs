//! Runs a model with open shapes: stage by stage, compiling each segment for the sizes at hand.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use ge_model::{
    Action, Block, Definition, Executable, Model, Operand, Script, Segment, Slot, Source, Stage, Task, Work,
};
use ge_tensor::{Bindings, Tensor};
use indexmap::IndexMap;
use itertools::Itertools;

use crate::device::Engines;
use crate::device::{Loaded, ensure_loop_ends};
use crate::{Run, TaskRun, engine};

/// Compiles a segment of an open model, once its sizes are known.
pub trait Specialiser: Send {
    fn specialise(&mut self, script: &Script, segment: &Segment, sizes: &Bindings) -> Result<Executable>;
}

/// How many specialised segments a session keeps. The least recently used one goes first.
const MOST_SPECIALISATIONS: usize = 64;
/// A loop whose tensors grow has each round compiled, so it must be stopped long before one that repeats.
const MOST_COMPILED_IN_A_RUN: usize = 20_000;
const BROKEN: &str = "internal error: the model's stages do not fit together";

pub struct Specialisations {
    specialiser: Box<dyn Specialiser>,
    /// By segment and sizes, the most recently used last.
    kept: IndexMap<(usize, Bindings), Loaded>,
}

impl Specialisations {
    pub fn new(specialiser: Box<dyn Specialiser>) -> Self {
        Self { specialiser, kept: IndexMap::new() }
    }

    fn get(&mut self, script: &Script, index: usize, known: &Bindings, run: &mut Run) -> Result<&Loaded> {
        let segment = &script.segments[index];
        let size = |name: &String| {
            let value = known.get(name).with_context(|| format!("no input gives the size \"{name}\""));
            value.map(|value| (name.clone(), value))
        };
        let key = (index, segment.symbols.iter().map(size).try_collect()?);
        let loaded = match self.kept.shift_remove(&key) {
            Some(loaded) => loaded,
            None => {
                ensure!(
                    run.specialised < MOST_COMPILED_IN_A_RUN,
                    "a loop has not ended after {MOST_COMPILED_IN_A_RUN} compilations for new sizes\n  \
                     help: check its trip count and its condition, or carry a buffer of the final size"
                );
                let started = Instant::now();
                let loaded = Loaded::new(self.specialiser.specialise(script, segment, &key.1)?)?;
                run.specialised += 1;
                run.specialise_ms += started.elapsed().as_secs_f64() * 1e3;
                loaded
            }
        };
        // One run may need every segment, so a model with many must not push out its own.
        if self.kept.len() >= MOST_SPECIALISATIONS.max(2 * script.segments.len()) {
            self.kept.shift_remove_index(0);
        }
        Ok(self.kept.entry(key).or_insert(loaded))
    }
}

pub struct Interpreter<'a> {
    model: &'a Model,
    script: &'a Script,
    engines: &'a mut Engines,
    specialisations: &'a mut Specialisations,
    sizes: Bindings,
    slots: HashMap<Slot, Tensor>,
    run: Run,
}

impl<'a> Interpreter<'a> {
    pub fn new(
        model: &'a Model,
        script: &'a Script,
        engines: &'a mut Engines,
        specialisations: &'a mut Specialisations,
        sizes: Bindings,
    ) -> Self {
        Self { model, script, engines, specialisations, sizes, slots: HashMap::new(), run: Run::default() }
    }

    pub fn run(mut self, inputs: Vec<Tensor>) -> Result<(Vec<Tensor>, Run)> {
        let mut outputs = self.block(&self.script.main, inputs)?;
        for (output, rank) in outputs.iter_mut().zip(&self.script.ranks) {
            *output = ge_reference::with_rank(output, rank, &self.sizes).context(BROKEN)?;
        }
        Ok((outputs, self.run))
    }

    fn block(&mut self, block: &Block, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.define(&block.inputs, inputs)?;
        for stage in &block.stages {
            let results = self.stage(stage)?;
            self.define(&stage.outputs, results)?;
        }
        self.fetch(&block.outputs)
    }

    fn define(&mut self, definitions: &[Definition], values: Vec<Tensor>) -> Result<()> {
        ensure!(definitions.len() == values.len(), BROKEN);
        for (definition, value) in definitions.iter().zip(values) {
            for (axis, symbol) in &definition.symbols {
                self.sizes.insert(symbol, *value.shape().get(*axis).context(BROKEN)? as i64);
            }
            self.slots.insert(definition.slot, value);
        }
        Ok(())
    }

    fn fetch(&self, sources: &[Source]) -> Result<Vec<Tensor>> {
        let value = |source: &Source| match source {
            Source::Slot(slot) => self.slots.get(slot),
            Source::Weight(index) => self.script.weights.get(*index),
        };
        sources.iter().map(|source| value(source).cloned().context(BROKEN)).collect()
    }

    fn stage(&mut self, stage: &Stage) -> Result<Vec<Tensor>> {
        let mut values = self.fetch(&stage.inputs)?;
        match &stage.work {
            Work::Segment(index) => self.segment(*index, &values),
            Work::Host(task) => self.host(task, stage, &values),
            Work::Branch { then, otherwise } => {
                let taken = if self.decide(&values)? { then } else { otherwise };
                self.block(taken, Vec::new())
            }
            Work::While { body } => {
                let mut rounds = 0;
                while self.decide(&values)? {
                    rounds += 1;
                    ensure_loop_ends(self.run.tasks.len().max(rounds))?;
                    values = self.block(body, values)?;
                }
                Ok(values)
            }
        }
    }

    /// The host reads the first value as a condition.
    fn decide(&mut self, values: &[Tensor]) -> Result<bool> {
        self.run.time_us += self.model.target.costs.condition_us();
        Ok(values.first().and_then(|condition| condition.scalars().next()).context(BROKEN)?.as_i64() != 0)
    }

    fn segment(&mut self, index: usize, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let loaded = self.specialisations.get(self.script, index, &self.sizes, &mut self.run)?;
        let types = &loaded.executable.tasks.inputs;
        ensure!(types.len() == inputs.len(), BROKEN);
        if let Some((ty, input)) = types.iter().zip(inputs).find(|(ty, input)| **ty != input.ty()) {
            bail!("with these inputs, a tensor that must be {ty} is {}", input.ty());
        }
        let (outputs, run) = self.engines.execute(self.model, loaded, inputs)?;
        self.run.append(run);
        Ok(outputs)
    }

    /// Nothing can be issued until this task has found its size, so it runs alone, between two copies.
    fn host(&mut self, task: &Task, stage: &Stage, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let nodes = if let Action::Host(computation) = &task.action { &computation.nodes[..] } else { &[] };
        // A size found in an earlier round of a loop no longer holds.
        let found = nodes.iter().filter_map(|node| node.op.defined_symbol());
        let found: Vec<_> = found.map(|symbol| &*symbol.name).collect();
        let mut known = self.sizes.iter().filter(|(name, _)| !found.contains(name)).collect();
        let (results, busy_us) =
            engine::evaluate(task, &self.model.target, &self.engines.options, inputs, &mut known)?;
        self.sizes = known;

        let retyped = |operands: &[Operand], values: &[Tensor]| {
            let typed = |(operand, value): (&Operand, &Tensor)| Operand { ty: value.ty(), ..operand.clone() };
            operands.iter().zip(values).map(typed).collect_vec()
        };
        let (read, written) = (retyped(&task.inputs, inputs), retyped(&task.outputs, &results));
        let in_gm = read.iter().zip(&stage.inputs).filter(|(_, source)| matches!(source, Source::Slot(_)));
        self.log_copy(format!("{}/to_host", task.name), in_gm.map(|(operand, _)| operand.clone()).collect());
        let kept = if self.engines.options.keep_results { results.clone() } else { Vec::new() };
        self.log_alone(Task { inputs: read, outputs: written.clone(), ..task.clone() }, busy_us, kept);
        self.log_copy(format!("{}/to_device", task.name), written);
        Ok(results)
    }

    fn log_copy(&mut self, name: String, operands: Vec<Operand>) {
        if operands.is_empty() {
            return;
        }
        let (inputs, outputs) = (operands.clone(), operands);
        let action = Action::Copy;
        let copy =
            Task { name, stream: 0, nodes: Vec::new(), rule: None, reason: None, inputs, outputs, action };
        let busy_us = self.model.target.costs.host_copy().microseconds(copy.payload_bytes());
        self.log_alone(copy, busy_us, Vec::new());
    }

    fn log_alone(&mut self, task: Task, busy_us: f64, results: Vec<Tensor>) {
        let start_us = self.run.time_us + self.model.target.costs.launch_us;
        self.run.time_us = start_us + busy_us;
        self.run.tasks.push(TaskRun {
            start_us,
            end_us: self.run.time_us,
            results,
            ..TaskRun::new(&Arc::new(task))
        });
    }
}
