//! Passes, pipelines and their options.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Result, anyhow};

use crate::statistic::Counting;
use crate::{Module, Operation, Statistic};

const OPS_BEFORE: Statistic = Statistic::new("ops-in", "Ops in the module before the pass");
const OPS_AFTER: Statistic = Statistic::new("ops-out", "Ops in the module after it");

/// A named step of compilation. `ge-opt` offers each registered one as `--NAME`.
#[derive(Clone, Copy)]
pub struct Pass {
    name: &'static str,
    summary: &'static str,
    options: &'static [PassOption],
    steps: &'static [Pass],
    run: Option<fn(&mut Module, &Options) -> Result<()>>,
}

/// An option of a pass: `--PASS="NAME=VALUE"` in `ge-opt`.
#[derive(Clone, Copy)]
pub struct PassOption {
    pub(crate) name: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) is_flag: bool,
}

impl PassOption {
    /// Takes a text, which the pass reads with [`Options::text`] or [`Options::parse`].
    pub const fn value(name: &'static str, summary: &'static str) -> Self {
        Self { name, summary, is_flag: false }
    }

    /// Off unless it is given.
    pub const fn flag(name: &'static str, summary: &'static str) -> Self {
        Self { name, summary, is_flag: true }
    }
}

impl Pass {
    /// `name` is its flag without the dashes, and `summary` its line in `--help`.
    ///
    /// `run` must leave valid IR if it succeeds.
    pub const fn new(
        name: &'static str,
        summary: &'static str,
        run: fn(&mut Module, &Options) -> Result<()>,
    ) -> Self {
        Self { name, summary, options: &[], steps: &[], run: Some(run) }
    }

    /// Runs `steps` in order. It takes all their options, and hands them on.
    pub const fn pipeline(name: &'static str, summary: &'static str, steps: &'static [Pass]) -> Self {
        Self { name, summary, options: &[], steps, run: None }
    }

    /// Declares the options that its function reads. Under `ge-opt` it gets no others.
    #[must_use]
    pub const fn with_options(self, options: &'static [PassOption]) -> Self {
        Self { options, ..self }
    }

    /// Declares the passes that its function may give to [`Module::run`], to take their options.
    #[must_use]
    pub const fn with_steps(self, steps: &'static [Pass]) -> Self {
        Self { steps, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// What a pipeline runs, or what [`Pass::with_steps`] declared.
    pub fn steps(&self) -> &'static [Pass] {
        self.steps
    }

    /// Whether it only runs its steps, and has no function of its own.
    pub fn is_pipeline(&self) -> bool {
        self.run.is_none()
    }

    /// Itself, or for a pipeline the passes that it runs, with inner pipelines expanded.
    pub fn flatten(&self) -> Vec<Pass> {
        if self.is_pipeline() { self.steps.iter().flat_map(Self::flatten).collect() } else { vec![*self] }
    }

    /// Its own options and those of its steps, each once.
    pub(crate) fn all_options(&self) -> Vec<PassOption> {
        let mut options = self.options.to_vec();
        for option in self.steps.iter().flat_map(Self::all_options) {
            if options.iter().all(|known| known.name != option.name) {
                options.push(option);
            }
        }
        options
    }

    pub(crate) fn execute(&self, module: &mut Module, options: &Options) -> Result<()> {
        let _counting = Counting::start(self.name);
        let Some(run) = self.run else {
            return self.steps.iter().try_for_each(|step| module.run(step, options));
        };
        let count_ops = |module: &Module| module.operation().descendants::<Operation>().len();
        OPS_BEFORE.add_with(|| count_ops(module));
        run(module, options).inspect(|()| OPS_AFTER.add_with(|| count_ops(module)))
    }
}

/// The values of pass options, by name. One set serves a whole pipeline.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    values: BTreeMap<String, String>,
}

impl Options {
    /// With no option given.
    pub fn new() -> Self {
        Self::default()
    }

    /// A flag is set with `true` or `false`. An empty value counts as not given.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.set(name, value);
        self
    }

    /// [`Options::with`], in place.
    pub fn set(&mut self, name: &str, value: impl Display) {
        self.values.insert(name.to_owned(), value.to_string());
    }

    /// `None` if it is not given.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// False if it is not given.
    pub fn flag(&self, name: &str) -> bool {
        self.text(name) == Some("true")
    }

    /// `None` if it is not given. The error names the option and its value.
    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| text.parse().map_err(|error| anyhow!("option {name}={text}: {error}"));
        self.text(name).map(parse).transpose()
    }
}
