//! The kinds of files, how to tell them apart, and how to check each.

use std::path::Path;

use anyhow::{Context, Result, bail};
use ge_compiler::{CompileOptions, Compiler, Precision};
use ge_ir::Module;
use ge_model::{Engine, Model};
use ge_runtime::RunOptions;
use itertools::Itertools;

/// ONNX's deprecated ops, and what replaces each.
const DEPRECATED_OPS: &[(&str, &str)] = &[("Upsample", "Resize"), ("Scatter", "ScatterElements")];

/// Files that only a compilation reads are tried on this.
const SMALLEST_MODEL: &str = "func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {
  %y = graph.relu %x : tensor<1xf32> -> tensor<1xf32>
  return %y : tensor<1xf32>
}";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Model,
    #[strum(serialize = "compiled model")]
    Compiled,
    #[strum(serialize = "custom ops")]
    CustomOps,
    #[strum(serialize = "fusion rules")]
    Rules,
    #[strum(serialize = "fusion switches")]
    Switches,
    #[strum(serialize = "keep-dtype list")]
    KeepDtype,
    Mixlist,
    #[strum(serialize = "AIPP config")]
    Aipp,
    #[strum(serialize = "rank table")]
    RankTable,
    #[strum(serialize = "tuning bank")]
    Bank,
    Target,
    Config,
    Buffers,
}

/// The first of these words that a text holds, in any letter case, tells its kind.
const TELLTALES: &[(&str, Kind)] = &[
    ("fusion_pattern", Kind::Rules),
    ("match_rules", Kind::Rules),
    ("\"switch\"", Kind::Switches),
    ("server_list", Kind::RankTable),
    ("group_list", Kind::RankTable),
    ("\"black-list\"", Kind::Mixlist),
    ("\"white-list\"", Kind::Mixlist),
    ("\"gray-list\"", Kind::Mixlist),
    ("target_key", Kind::Bank),
    ("clock_mhz", Kind::Target),
    ("aipp_op", Kind::Aipp),
    ("aipp_mode", Kind::Aipp),
];

impl Kind {
    pub fn of(path: &Path) -> Result<Self> {
        match ge_files::extension(path).as_str() {
            "onnx" | "pb" | "mlirbc" => Ok(Self::Model),
            "gom" => Ok(Self::Compiled),
            _ if path.is_dir() => Ok(Self::Model),
            extension => Self::of_text(extension, &ge_files::read_text(path)?.to_lowercase()),
        }
    }

    fn of_text(extension: &str, text: &str) -> Result<Self> {
        let is_switch =
            |line: &str| line.rsplit_once(':').is_some_and(|(_, word)| matches!(word.trim(), "on" | "off"));
        let told = TELLTALES.iter().find(|(word, _)| text.contains(word));
        Ok(match (extension, told) {
            ("mlir", _) if text.contains("@main") => Self::Model,
            ("mlir", _) => Self::CustomOps,
            ("csv", _) => Self::Buffers,
            (_, Some(&(_, kind))) => kind,
            ("yaml" | "yml", _) => Self::Rules,
            ("toml", _) if text.lines().any(|line| line.split('=').next().map(str::trim) == Some("base")) => {
                Self::Target
            }
            ("toml" | "json", _) => Self::Config,
            _ if text.lines().any(is_switch) => Self::Switches,
            ("cfg" | "txt" | "conf" | "config", _) => Self::KeepDtype,
            _ => bail!("neither its extension nor its contents say what kind of file this is"),
        })
    }

    /// Warnings go to the log.
    pub fn check(self, path: &Path, compiler: &Compiler, options: &CompileOptions) -> Result<()> {
        let file = Some(path.to_owned());
        let plain = CompileOptions { target: options.target.clone(), ..CompileOptions::default() };
        let trial = match self {
            Self::Model => return advise(compiler.compile(path, options)?, compiler),
            Self::Compiled => return advise(Model::load(path)?, compiler),
            Self::RankTable => return ge_collective::Topology::from_rank_table(path).map(drop),
            Self::Buffers => return ge_plan::CsvProblem::parse(&ge_files::read_text(path)?).map(drop),
            Self::Target => return ge_target::Target::from_toml(&ge_files::read_text(path)?).map(drop),
            Self::Aipp => return ge_aipp::parse(&ge_files::read_text(path)?).map(drop),
            Self::Config => return check_config(path, compiler),
            Self::CustomOps => CompileOptions { custom_ops: file, ..plain },
            Self::Rules => CompileOptions { fusion_rules: file, ..plain },
            Self::Switches => CompileOptions { fusion_switch_file: file, ..plain },
            Self::Bank => CompileOptions { tuning: file, ..plain },
            Self::KeepDtype => CompileOptions { keep_dtype: file, ..plain },
            Self::Mixlist => CompileOptions { mixlist: file, ..plain },
        };
        try_options(compiler, trial)
    }
}

fn try_options(compiler: &Compiler, options: CompileOptions) -> Result<()> {
    // The lists of mixed precision are still read, but not held against the probe's one node.
    let options = CompileOptions { precision: Some(Precision::Origin), ..options };
    let probe = Module::parse(compiler.registry(), SMALLEST_MODEL, "the probe")?;
    compiler.compile_module(probe, &options).map(drop)
}

/// What depends on a model's inputs and outputs cannot be checked without it.
fn check_config(path: &Path, compiler: &Compiler) -> Result<()> {
    let config = CompileOptions::from_file(path)?;
    config.input_files().try_for_each(|file| ge_files::open(file).map(drop))?;
    if let Some(shapes) = &config.input_shape {
        shapes.parse::<ge_import::InputShapes>().context("input-shape")?;
    }
    let CompileOptions { target, keep_dtype, mixlist, custom_ops, passes, disable_pass, .. } = config;
    let CompileOptions { fusion_rules, fusion_switch_file, tuning, .. } = config;
    let for_any_model = CompileOptions {
        target,
        keep_dtype,
        mixlist,
        custom_ops,
        fusion_rules,
        fusion_switch_file,
        tuning,
        passes,
        disable_pass,
        ..CompileOptions::default()
    };
    try_options(compiler, for_any_model)
}

/// Warns of what is deprecated, and of what works but slowly.
fn advise(model: Model, compiler: &Compiler) -> Result<()> {
    for node in model.node_groups().into_iter().flatten().unique_by(|node| &node.op_type) {
        if let Some((old, new)) = DEPRECATED_OPS.iter().find(|(old, _)| *old == node.op_type) {
            tracing::warn!("node \"{}\": ONNX has deprecated {old} in favour of {new}", node.name);
        }
    }
    for task in compiler.foresee(&model)?.tasks.iter().unique_by(|task| &task.reason) {
        if let Some(reason) = &task.reason {
            let place =
                if task.engine == Engine::Host { "on the host" } else { "on the slow scalar schedule" };
            tracing::warn!("task \"{}\" runs {place}: {reason}", task.name);
        }
    }
    compiler.session(model.into(), RunOptions::default(), None).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contents_tell_the_kind() {
        let kind = |extension, text| Kind::of_text(extension, text).unwrap();
        assert_eq!(kind("json", r#"{"fusion_pattern": "mine"}"#), Kind::Rules);
        assert_eq!(kind("json", r#"{"precision": "fp16"}"#), Kind::Config);
        assert_eq!(kind("cfg", "automaticubfusion : off"), Kind::Switches);
        assert_eq!(kind("cfg", "optype::softmax"), Kind::KeepDtype);
    }
}
