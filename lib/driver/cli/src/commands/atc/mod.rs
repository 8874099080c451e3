//! `ge atc`: the command line of Huawei's Ascend Tensor Compiler.

mod flags;
mod translate;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ge_compiler::Compiler;
use ge_files::Outputs;
use ge_model::Model;
use ge_runtime::Report;
use itertools::Itertools;
use serde_json::{Value, json};

use self::flags::Flags;
use super::{ensure_distinct, inspect, resolve};
use crate::console;
use crate::process::Usage;
use crate::summary::summary;

const NOT_AN_OM: &str = "note: a .gom runs on GE's emulator and is not an .om. Success here does not prove that \
                         Huawei's ATC accepts the model.";

/// Compile with the command line of Huawei's ATC
#[derive(clap::Args)]
#[command(after_help = flags::help())]
pub struct Arguments {
    /// --name=value or --name value. - may stand for _, and a unique prefix for a name
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<String>,
}

impl Arguments {
    pub fn log_level(&self) -> Option<&'static str> {
        let flags = Flags::parse(&self.flags).ok()?;
        flags.choose("log", translate::LOG_LEVELS).ok()?
    }

    pub fn execute(self, compiler: &Compiler) -> Result<()> {
        if self.flags.iter().any(|flag| flag == "--help" || flag == "-h") {
            return console::print(&(flags::help() + "\n"));
        }
        let flags = Flags::parse(&self.flags)?;
        flags.choose("log", translate::LOG_LEVELS)?;
        match flags.get("mode").unwrap_or("0") {
            "0" => compile(compiler, &flags, Some(gom_path(flags.required("output")?))),
            "3" => compile(compiler, &flags, None),
            "6" => {
                let model = flags.required("om")?.into();
                inspect::Arguments { model, disassemble: false, node: None }.execute()
            }
            other => bail!(Usage(format!(
                "--mode={other} is not supported\n  help: use 0 to compile, 3 to check, or 6 to describe --om"
            ))),
        }
    }
}

fn gom_path(stem: &str) -> PathBuf {
    if ge_files::extension(stem.as_ref()) == "gom" { stem.into() } else { format!("{stem}.gom").into() }
}

/// Without an `output`, this only checks.
fn compile(compiler: &Compiler, flags: &Flags, output: Option<PathBuf>) -> Result<()> {
    let translation = translate::translate(flags)?;
    let source = &translation.model;
    let mut options = translation.options.clone();
    ensure_distinct(resolve(&mut options)?.iter().chain([source]), &output)?;
    translation.notices.iter().for_each(|notice| console::complain(&format!("note: {notice}")));
    let model = compiler.compile(source, &options)?;
    let report = Report::of_model(&model);
    let mut text = summary(source, &model, &report);
    let Some(output) = output else { return console::print(&(text + "  check   passed\n")) };

    let mut outputs = Outputs::new();
    outputs.folder(output.parent().unwrap_or(Path::new("")))?;
    outputs.write_with(&output, |file| model.write_to(file))?;
    outputs.write("fusion_result.json".as_ref(), format!("{:#}\n", fusion_result(&model)))?;
    outputs.commit()?;

    let files = [source.display().to_string(), "-o".into(), output.display().to_string()];
    let words = files.into_iter().chain(translation.options.to_flags()?).map(|word| quoted(&word)).join(" ");
    text += &format!("  wrote   {} and fusion_result.json\n  same as ge compile {words}\n", output.display());
    console::complain(NOT_AN_OM);
    console::print(&text)
}

/// For a POSIX shell.
fn quoted(word: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "-_=/.,:+@".contains(character);
    if word.chars().all(is_plain) { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Our rules all form kernels, as CANN's UB fusion does. Folding BatchNorm is a graph fusion.
fn fusion_result(model: &Model) -> Value {
    let counts = |matched: usize, applied: usize| json!({"match_times": matched.to_string(), "effect_times": applied.to_string()});
    let rules = model.rule_counts.iter();
    let ub_fusion: BTreeMap<_, _> =
        rules.map(|count| (&count.rule, counts(count.matches, count.kernels))).collect();
    let has =
        |nodes: &[ge_model::SourceNode], part: &str| nodes.iter().any(|node| node.op_type.contains(part));
    let folded =
        model.node_groups().into_iter().filter(|nodes| has(nodes, "Conv") && has(nodes, "BatchNorm")).count();
    let graph_fusion: BTreeMap<_, _> =
        (folded > 0).then(|| ("ConvBatchnormFusionPass", counts(folded, folded))).into_iter().collect();
    json!({"session_and_graph_id_0_0": {"graph_fusion": graph_fusion, "ub_fusion": ub_fusion}})
}
