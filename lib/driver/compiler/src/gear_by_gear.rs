//! Imports a model once for each gear, where the sizes decide more than shapes: a rank, or a branch.

use std::cell::OnceCell;
use std::path::Path;

use anyhow::{Context, Result, bail};
use ge_graph::{If, Require};
use ge_ir::Module;
use ge_model::{Body, Executable, Model, Port};
use ge_tensor::{Bindings, Dim, TensorType};
use itertools::{Itertools, izip};

use crate::compilation::Compilation;
use crate::specialise::compiling_for;
use crate::weights::SharedWeights;
use crate::{CompileOptions, Compiler, gears, source, stages};

/// `open` is what came of importing the model with its sizes open.
pub fn is_needed(path: &Path, options: &CompileOptions, open: &Result<Module>) -> bool {
    let has_decisions = |module: &Module| {
        let all = module.operation();
        !all.descendants::<If>().is_empty() || stages::size_finders(all).next().is_some()
    };
    options.has_gears() && !source::is_ir(path) && open.as_ref().ok().is_none_or(has_decisions)
}

/// The model at the sizes of one gear, and the sizes of all gears.
pub fn read(
    compiler: &Compiler,
    path: &Path,
    options: &CompileOptions,
    gear: usize,
) -> Result<(Module, Vec<Bindings>)> {
    let all = OnceCell::new();
    let choose = |inputs: &[(&str, TensorType)]| {
        let ports = inputs.iter().map(|(name, ty)| Port::new(*name, ty.clone())).collect_vec();
        let gears = gears::gears(options, &ports)?;
        all.get_or_init(|| gears).get(gear).cloned().context("internal error: a gear is missing")
    };
    let module = source::read_choosing_sizes(compiler, path, options, None, Some(&choose));
    let all = all.into_inner().unwrap_or_default();
    match (module, all.get(gear)) {
        (Err(error), Some(sizes)) => Err(error.context(compiling_for(sizes))),
        (module, _) => Ok((module?, all)),
    }
}

impl Compilation<'_> {
    pub fn run_gear_by_gear(mut self, path: &Path) -> Result<Model> {
        self.options.warn_of_idle();
        let (mut models, mut executables) = (Vec::new(), Vec::new());
        let mut weights = SharedWeights::default();
        for gear in 0.. {
            let (module, all) = read(self.compiler, path, &self.options, gear)?;
            self.dumps.prefix = format!("gear{gear}-");
            let compiled = self.compile_gear(module).with_context(|| compiling_for(&all[gear]));
            let (model, mut executable) = compiled.with_context(|| path.display().to_string())?;
            executable.weights.iter_mut().for_each(|weight| weights.share(weight));
            models.push(model);
            executables.push(executable);
            if gear + 1 == all.len() {
                break;
            }
        }
        self.dumps.commit()?;
        let mut model = models.remove(0);
        for other in models {
            open_differing_sizes(&mut model.inputs, &other.inputs);
            open_differing_sizes(&mut model.outputs, &other.outputs);
            model.narrowed |= other.narrowed;
        }
        Ok(Model { body: Body::Gears(executables), ..model })
    }

    fn compile_gear(&mut self, mut module: Module) -> Result<(Model, Executable)> {
        self.choose_target(&module)?;
        let model = self.fuse(&mut module)?;
        gears::ensure_no_size_from_data(module.main()?)?;
        if let Some(misfit) = module.operation().descendants::<Require>().first() {
            let help = "a gear must suit both sides of a branch that data decides; leave the gears out and keep the -1";
            bail!(misfit.error(format!("{}\n  help: {help}", misfit.complaint())));
        }
        Ok((model, self.finish(module)?))
    }
}

/// A port whose rank differs keeps its first shape.
fn open_differing_sizes(ports: &mut [Port], others: &[Port]) {
    for (port, other) in izip!(ports, others).filter(|(port, other)| port.ty.rank() == other.ty.rank()) {
        for (axis, size, other) in izip!(0.., &mut port.ty.shape, &other.ty.shape) {
            if size != other {
                *size = Dim::symbol(&format!("{}.{axis}", port.name));
            }
        }
    }
}
