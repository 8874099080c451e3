//! Compiled models, and their runs.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use ge_compiler::{CompileOptions, Compiler};
use ge_files::Inputs;
use ge_model::Port;
use ge_runtime::{Arrays, DeviceState, Report, Run, RunOptions, Session};
use pyo3::prelude::*;

use crate::arrays::{self, Incoming, Outgoing};
use crate::guard::guarded;
use crate::host::{Host, Spec, to_spec};

/// `options` is a JSON object, keyed as a config file is.
pub fn parse_options(options: &str) -> Result<CompileOptions> {
    CompileOptions::from_entries(&serde_json::from_str(options)?)
}

#[pyfunction]
pub fn compile(py: Python, path: PathBuf, options: &str, host: Py<PyAny>) -> PyResult<Model> {
    let host = Arc::new(Host(host));
    guarded(py, || {
        let options = parse_options(options)?;
        let compile = || Compiler::new().with_host_ops(host.clone()).compile(&path, &options);
        Model::compiled(compile, host.clone(), &options)
    })
}

#[pyfunction]
pub fn compile_aten(
    py: Python,
    graph: &str,
    constants: Vec<(String, Incoming)>,
    options: &str,
    host: Py<PyAny>,
) -> PyResult<Model> {
    guarded(py, || {
        let options = parse_options(options)?;
        let constants = constants.into_iter().map(|(name, array)| Ok((name, arrays::to_tensor(array)?)));
        let compile = || Compiler::new().compile_aten(graph, &constants.collect::<Result<_>>()?, &options);
        Model::compiled(compile, Arc::new(Host(host)), &options)
    })
}

#[pyfunction]
pub fn compile_foreign(
    py: Python,
    text: &str,
    name: &str,
    input_names: Vec<String>,
    options: &str,
    host: Py<PyAny>,
) -> PyResult<Model> {
    let host = Arc::new(Host(host));
    guarded(py, || {
        let (options, compiler) = (parse_options(options)?, Compiler::new().with_host_ops(host.clone()));
        Model::compiled(
            || compiler.compile_foreign(text, name, &input_names, &options),
            host.clone(),
            &options,
        )
    })
}

#[pyfunction]
pub fn load(py: Python, path: PathBuf, cache_dir: Option<PathBuf>, host: Py<PyAny>) -> PyResult<Model> {
    guarded(py, || Ok(Model::new(ge_model::Model::load(&path)?, Arc::new(Host(host)), cache_dir)))
}

/// The run options that a session is made with.
#[derive(Clone, Copy, PartialEq)]
struct Mode {
    check: bool,
    threads: Option<usize>,
    profiles: bool,
}

#[pyclass(frozen, module = "ge_npu._native")]
pub struct Model {
    model: Arc<ge_model::Model>,
    host: Arc<Host>,
    cache_dir: Option<PathBuf>,
    /// The files that it was compiled from, which it never writes over.
    sources: Inputs,
    /// Sessions that no thread is using. Each keeps what it compiled for open shapes.
    idle: Mutex<Vec<(Mode, Session)>>,
}

impl Model {
    pub fn new(model: ge_model::Model, host: Arc<Host>, cache_dir: Option<PathBuf>) -> Self {
        Self { model: Arc::new(model), host, cache_dir, sources: Inputs::default(), idle: Mutex::default() }
    }

    fn compiled(
        compile: impl FnOnce() -> Result<ge_model::Model>,
        host: Arc<Host>,
        options: &CompileOptions,
    ) -> Result<Self> {
        let sources = Inputs::default();
        let model = sources.protect(compile)?;
        Ok(Self { sources, ..Self::new(model, host, options.cache_dir.clone()) })
    }

    /// No lock is held during a run, so threads can share a model and a host op can call it.
    fn run_in(&self, mode: Mode, inputs: &Arrays, state: &mut DeviceState) -> Result<Record> {
        let idle = || self.idle.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let reused = idle().extract_if(.., |(other, _)| *other == mode).next();
        let mut session = match reused {
            Some((_, session)) => session,
            None => {
                let options = RunOptions {
                    check: mode.check,
                    threads: mode.threads,
                    pipe_spans: mode.profiles,
                    host_ops: Some(self.host.clone()),
                    ..RunOptions::default()
                };
                Compiler::new().session(self.model.clone(), options, self.cache_dir.as_deref())?
            }
        };
        session.swap_state(state);
        let run = session.run(inputs);
        session.swap_state(state);
        let warning = run.as_ref().ok().and_then(|run| session.overflow_warning(inputs, run));
        idle().push((mode, session));
        Ok(Record { model: self.model.clone(), run: run?, warning })
    }
}

fn described(ports: &[Port]) -> Vec<(String, Spec)> {
    ports
        .iter()
        .filter(|port| !ge_runtime::is_seed(port))
        .map(|port| (port.name.clone(), to_spec(&port.ty)))
        .collect()
}

#[pymethods]
impl Model {
    fn inputs(&self) -> Vec<(String, Spec)> {
        described(&self.model.inputs)
    }

    fn is_random(&self) -> bool {
        self.model.inputs.iter().any(ge_runtime::is_seed)
    }

    fn outputs(&self) -> Vec<(String, Spec)> {
        described(&self.model.outputs)
    }

    fn report(&self, py: Python) -> PyResult<String> {
        guarded(py, || Ok(Report::of_model(&self.model).to_json()))
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        guarded(py, || self.sources.protect(|| self.model.save(&path)))
    }

    /// For a file that Python read.
    fn add_source(&self, path: PathBuf) {
        self.sources.add(&path);
    }

    #[expect(clippy::too_many_arguments, reason = "they are those of `Model.run` in Python")]
    fn run<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<(String, Incoming)>,
        check: bool,
        threads: Option<usize>,
        profile: Option<PathBuf>,
        seed: u64,
        state: Option<&Bound<'py, State>>,
    ) -> PyResult<(Vec<(String, Outgoing<'py>)>, Record)> {
        let state = state.map(Bound::get);
        let mut record = guarded(py, || {
            let held = state
                .map(|state| state.0.try_lock().ok().context("the session is in the middle of another run"));
            let mut held = held.transpose()?;
            let convert = |(name, array): (String, Incoming)| {
                arrays::to_tensor(array)
                    .with_context(|| format!("input \"{name}\""))
                    .map(|tensor| (name, tensor))
            };
            let mut inputs = inputs.into_iter().map(convert).collect::<Result<_>>()?;
            ge_runtime::set_seed(&mut inputs, &self.model, seed);
            let record = self.run_in(
                Mode { check, threads, profiles: profile.is_some() },
                &inputs,
                held.as_deref_mut().unwrap_or(&mut DeviceState::default()),
            )?;
            if let Some(folder) = &profile {
                let mut files = ge_files::Outputs::new();
                files.folder(folder)?;
                for (name, contents) in ge_profile::files(&self.model, &record.run) {
                    files.write(&folder.join(name), contents)?;
                }
                self.sources.protect(|| files.commit())?;
            }
            Ok(record)
        })?;
        let outputs = std::mem::take(&mut record.run.outputs).into_iter();
        let outputs = outputs.map(|(name, tensor)| (name, arrays::from_tensor(py, &tensor))).collect();
        Ok((outputs, record))
    }
}

/// One copy of a model's state.
#[pyclass(frozen, module = "ge_npu._native")]
#[derive(Default)]
pub struct State(Mutex<DeviceState>);

#[pymethods]
impl State {
    #[new]
    fn new() -> Self {
        Self::default()
    }
}

/// A finished run. Its report is written only if someone asks.
#[pyclass(frozen, module = "ge_npu._native")]
pub struct Record {
    model: Arc<ge_model::Model>,
    run: Run,
    #[pyo3(get)]
    warning: Option<String>,
}

#[pymethods]
impl Record {
    fn report(&self, py: Python) -> PyResult<String> {
        guarded(py, || Ok(Report::of_run(&self.model, &self.run).to_json()))
    }
}
