//! Compiles a model whose open sizes all have ranges, so that no run compiles anything.
//!
//! The graph is simplified once. Each variant then narrows the ranges, and is fused, planned and tiled for them.

mod variants;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use ge_graph::{Custom, Require};
use ge_ir::func::Func;
use ge_ir::{Module, Operation};
use ge_model::{Body, Executable, Model, Ranged, Script, SizeCheck, State};
use ge_tensor::Symbol;
use itertools::Itertools;

use crate::compilation::Compilation;
use crate::equal_sizes::equal_sizes;
use crate::weights::SharedWeights;
use crate::{ports, stages};

/// Why the model's code cannot be generated ahead of its runs, though its inputs have ranges.
fn obstacle(main: Func) -> Result<Option<String>> {
    let has_sizes = |op: Operation| {
        op.operands()
            .into_iter()
            .chain(op.results())
            .any(|value| value.tensor_type().is_ok_and(|ty| !ty.is_fixed()))
    };
    let found = stages::size_finders(*main).next().map(|(op, _)| (op, "its data decides a size"));
    let conditional =
        main.descendants::<Require>().into_iter().find(|require| require.block() != main.entry());
    let custom = main.descendants::<Custom>().into_iter().find(|custom| has_sizes(**custom));
    let culprit = found
        .or(conditional.map(|require| (*require, "it asks something of the sizes inside a branch or a loop")))
        .or(custom.map(|custom| (*custom, "a custom op is compiled for one shape")));
    Ok(match culprit {
        Some((op, why)) => Some(format!("{}: {why}", op.describe())),
        None => {
            (!ge_graph::result_ranks(main)?.is_empty()).then(|| "a run decides the rank of an output".into())
        }
    })
}

impl Compilation<'_> {
    /// Whether `module` is a graph that has a range for each open size, and is to be compiled for them all.
    pub fn is_ranged(&self, module: &Module) -> Result<bool> {
        let symbols =
            ports::inputs(module.main()?)?.into_iter().flat_map(|port| port.ty.symbols()).collect_vec();
        // A bank has configs for single shapes, and the others need fixed shapes and say so.
        let is_for_shapes = self.bank.is_some()
            || self.options.data_parallel.is_some()
            || self.options.rank_table.is_some()
            || self.compiler.regions.is_some();
        let takes_ranges = self.pipeline.is_at_start(module) && !is_for_shapes && !self.options.has_gears();
        if self.options.state.is_some() && self.pipeline.is_at_start(module) {
            ensure!(
                takes_ranges,
                "--state goes with no gears, tuning bank, export or second device\n  help: leave one out"
            );
            return Ok(true);
        }
        Ok(takes_ranges && !symbols.is_empty() && symbols.iter().all(Symbol::is_bounded))
    }

    /// A model without state that cannot be compiled for its ranges is left open, with a warning.
    pub fn compile_ranged(&mut self, mut module: Module) -> Result<Model> {
        let source_nodes = crate::source::count_nodes(&module)?;
        let state = crate::state::prepare(&module, &self.options)?;
        // Only a variant knows whether it has enough queries for that to pay.
        let marks_causal = self.pipeline.skip(ge_graph::MARK_CAUSAL.name());
        self.simplify(&mut module)?;
        let (model, has_state) = (self.describe(&module, source_nodes)?, !state.is_empty());
        let compiled = self.compile_variants(&module, &model, state, marks_causal);
        (self.activity, self.dumps.prefix) = Default::default();
        match compiled {
            Err(error) if !has_state && !format!("{error:#}").contains("internal") => {
                tracing::warn!(
                    "the model will be compiled on the first run with each shape, and not ahead for its ranges: {error:#}"
                );
                if marks_causal {
                    module.run(&ge_graph::MARK_CAUSAL, &self.pass_options)?;
                }
                self.form_kernels(&mut module)?;
                let model = self.describe(&module, source_nodes)?;
                Ok(Model { body: Body::Open(self.leave_open(&module, &model.inputs)?), ..model })
            }
            Err(error) if has_state => Err(error.context("--state needs all code ahead of the runs")),
            compiled => compiled,
        }
    }

    /// `module` is simplified, and its last arguments and results are the `state`.
    fn compile_variants(
        &mut self,
        module: &Module,
        model: &Model,
        state: Vec<State>,
        marks_causal: bool,
    ) -> Result<Model> {
        let main = module.main()?;
        if let Some(obstacle) = obstacle(main)? {
            bail!("{obstacle}");
        }
        let check = |require: Require| SizeCheck {
            place: require.place().to_string(),
            requirement: require.requirement(),
        };
        let checks = main.entry().ops_of::<Require>().into_iter().map(check).collect();

        let whole = stages::whole(module)?;
        let mut shared = self.embedded(&whole, &whole.segments[0])?;
        let lengths =
            state.iter().filter_map(|state| state.input.ty.shape[state.growing_axis?].as_symbol().cloned());
        let equal = equal_sizes(shared.main()?, &lengths.collect())?;
        ge_graph::substitute_symbols(&shared, &|symbol| equal.get(symbol).cloned())?;
        if !state.is_empty() {
            mark_state(shared.main()?, state.len());
            shared.run(&ge_graph::APPEND_IN_PLACE, &self.pass_options)?;
        }

        // A state has one room in all variants.
        let inputs = ports::inputs(shared.main()?)?;
        let (own, kept) = inputs.split_at(inputs.len() - state.len());
        let [own, kept] =
            [own, kept].map(|ports| ports.iter().flat_map(|port| port.ty.symbols()).collect::<BTreeSet<_>>());
        let (script, all) =
            (stages::whole(&shared)?, variants::divide(&(&own - &kept).into_iter().collect_vec()));
        let (mut variants, mut weights, mut fused) = (Vec::new(), SharedWeights::default(), None);
        for (index, ranges) in all.iter().enumerate().rev() {
            (self.activity, self.dumps.prefix) =
                (format!("variant {} of {}: ", all.len() - index, all.len()), format!("variant{index}-"));
            let spelled =
                ranges.iter().map(|own| format!("{} = {}~{}", own.name, own.min, own.max)).join(", ");
            let compile =
                |this: &mut Self| match this.compile_variant(&script, ranges, state.len(), marks_causal) {
                    Err(error) if !ranges.is_empty() => {
                        Err(error.context(format!("compiling for {spelled}")))
                    }
                    compiled => compiled,
                };
            let Some((mut executable, model)) = compile(self)? else { continue };
            // Streams trade memory for time, but no variant should need more memory than the largest.
            let arena = |executable: &Executable| executable.tasks.memory.arena_bytes;
            let has_streams =
                executable.tasks.tasks().iter().any(|task| task.stream > 0 && task.launch().is_some());
            if has_streams && variants.first().is_some_and(|largest| arena(&executable) > arena(largest)) {
                let usual = self.pass_options.clone();
                self.pass_options.set("streams", 1);
                let serial = compile(self);
                self.pass_options = usual;
                executable = serial?.map_or(executable, |serial| serial.0);
            }
            executable.weights.iter_mut().for_each(|weight| weights.share(weight));
            variants.push(executable);
            fused.get_or_insert(model);
        }
        variants.reverse();
        let Model { not_fused, rule_counts, .. } =
            fused.context("no size within the ranges suits the model")?;
        let [inputs, outputs] =
            [&model.inputs, &model.outputs].map(|ports| ports[..ports.len() - state.len()].to_vec());
        Ok(Model {
            inputs,
            outputs,
            not_fused,
            rule_counts,
            body: Body::Ranged(Ranged { variants, checks, state }),
            ..model.clone()
        })
    }

    /// Nothing if a size check refuses all of the `ranges`.
    fn compile_variant(
        &mut self,
        script: &Script,
        ranges: &[Symbol],
        states: usize,
        marks_causal: bool,
    ) -> Result<Option<(Executable, Model)>> {
        let mut module = self.embedded(script, &script.segments[0])?;
        let narrowed = |symbol: &Symbol| {
            let range = ranges.iter().find(|range| range.name == symbol.name)?;
            Some(if range.min == range.max { range.min.into() } else { range.clone().into() })
        };
        for require in module.main()?.entry().ops_of::<Require>() {
            let mut rest = require.requirement();
            rest.pairs.iter_mut().for_each(|(left, right)| {
                [*left, *right] = [&*left, &*right].map(|size| size.substitute_with(&narrowed))
            });
            if !rest.may_hold() {
                return Ok(None);
            }
            require.erase();
        }
        ge_graph::substitute_symbols(&module, &narrowed)?;
        mark_state(module.main()?, states);
        if marks_causal {
            module.run(&ge_graph::MARK_CAUSAL, &self.pass_options)?;
        }
        module.run(&ge_graph::INDEX_BY_SIZES, &self.pass_options)?;
        self.form_kernels(&mut module)?;
        let model = self.describe(&module, 0)?;
        Ok(Some((self.finish(module)?, model)))
    }
}

fn mark_state(main: Func, count: usize) {
    let (inputs, outputs) = (main.entry().argument_count(), main.returned().len());
    (1..=count).for_each(|back| ge_graph::set_state(main, inputs - back, outputs - back));
}
