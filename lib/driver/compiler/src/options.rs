//! The compile options. The command line, config files and Python all use this one definition.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use clap::error::ErrorKind;
use clap::{Args, Command, FromArgMatches, ValueEnum};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value};

/// Options by the names of their flags, without the dashes in front.
pub type Entries = Map<String, Value>;

// Passes receive each of these under its flag's name. More will come, so build it with
// `..Default::default()`. A doc comment here would replace the commands' help.
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct CompileOptions {
    /// ascend310, ascend310p (the default), ascend910, ascend910b1, ascend910b4, or a TOML file
    #[arg(long, value_name = "NAME|FILE", help_heading = MODEL)]
    pub target: Option<String>,
    /// Input shapes, such as "a:1,3,224,224;b:-1,1~512". -1 is any size
    #[arg(long, value_name = "SHAPES", help_heading = MODEL)]
    pub input_shape: Option<String>,
    /// Names the inputs' axes for AIPP and image gears. Nothing is transposed
    #[arg(long, value_enum, value_name = "FORMAT", ignore_case = true, help_heading = MODEL)]
    pub input_format: Option<InputFormat>,
    /// Gears for the -1 on axis 0, such as 1,4,8
    #[arg(long, value_name = "SIZES", group = "gears", help_heading = MODEL)]
    pub dynamic_batch_size: Option<String>,
    /// Gears for the -1 at height and width, such as "224,224;448,448"
    #[arg(long, value_name = "SIZES", group = "gears", help_heading = MODEL)]
    pub dynamic_image_size: Option<String>,
    /// Gears that each fill every -1 of --input-shape in order, such as "1,32;4,64"
    #[arg(long, value_name = "SIZES", group = "gears", help_heading = MODEL)]
    pub dynamic_dims: Option<String>,
    /// Make these the outputs, such as "node:0;tensor", and drop what follows them
    #[arg(long, value_name = "NAMES", help_heading = MODEL)]
    pub out_nodes: Option<String>,
    /// Keep these outputs on the device as the next run's inputs, such as "past.*=present.*;h=h_next"
    #[arg(long, value_name = "INPUT=OUTPUT", help_heading = MODEL)]
    pub state: Option<String>,
    /// The most entries that a state may grow to. It also bounds the other inputs' open axes
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..i32::MAX as i64), help_heading = MODEL)]
    pub state_length: Option<u32>,
    /// Preprocess images on the NPU, as an AIPP config says
    #[arg(long, value_name = "FILE", help_heading = MODEL)]
    pub aipp: Option<PathBuf>,
    /// MLIR functions that implement the op types that they are named after
    #[arg(long, value_name = "FILE", help_heading = MODEL)]
    pub custom_ops: Option<PathBuf>,

    /// Keep the model's types (the default), or use mixed precision
    #[arg(long, value_enum, ignore_case = true, help_heading = PRECISION)]
    pub precision: Option<Precision>,
    /// Nodes that keep the model's precision: a name or OpType::Type on each line
    #[arg(long, value_name = "FILE", help_heading = PRECISION)]
    pub keep_dtype: Option<PathBuf>,
    /// More lines for --keep-dtype, as text
    #[arg(long, value_name = "LINES", help_heading = PRECISION)]
    pub keep_nodes: Option<String>,
    /// Changes to the lists of op types that stay wide or are lowered, in CANN's JSON
    #[arg(long, value_name = "FILE", help_heading = PRECISION)]
    pub mixlist: Option<PathBuf>,
    /// Inputs that arrive as f16, such as "a;b"
    #[arg(long, value_name = "NAMES", help_heading = PRECISION)]
    pub input_fp16_nodes: Option<String>,
    /// The type of all outputs, such as FP16, or of some: "node:0:FP16;tensor:UINT8"
    #[arg(long, value_name = "TYPES", help_heading = PRECISION)]
    pub output_type: Option<String>,

    /// Your own rules, in JSON or YAML, tried before the built-in ones
    #[arg(long, value_name = "FILE", help_heading = FUSION)]
    pub fusion_rules: Option<PathBuf>,
    /// Turn rules on and off, in CANN's format
    #[arg(long, value_name = "FILE", help_heading = FUSION)]
    pub fusion_switch_file: Option<PathBuf>,
    /// One kernel for each op [env: GE_DISABLE_FUSION=1]
    #[arg(long, help_heading = FUSION)]
    pub no_fuse: bool,
    /// One kernel for each op of the nodes that match
    #[arg(long, value_name = "GLOB", help_heading = FUSION)]
    pub no_fuse_nodes: Option<String>,
    /// Fix settings of the kernels that hold a matching node, such as "dense:tile_m=64,stages=3". May be repeated
    #[arg(long, value_name = "GLOB:SETTINGS", value_parser = checked_kernel_config, help_heading = FUSION)]
    pub kernel_config: Vec<String>,
    /// Use what `ge tune` found
    #[arg(long, value_name = "BANK", help_heading = FUSION)]
    pub tuning: Option<PathBuf>,

    /// Give every buffer its own bytes
    #[arg(long, help_heading = TASKS)]
    pub no_memory_reuse: bool,
    /// Dispatch each task from the host on its own
    #[arg(long, help_heading = TASKS)]
    pub no_sink: bool,
    /// Join each run of NPU tasks into one launch, with sync_all between them
    #[arg(long, help_heading = TASKS)]
    pub super_kernel: bool,
    /// Do not read weights into L2 ahead of their kernels, on a split chip or in a super kernel
    #[arg(long, help_heading = TASKS)]
    pub no_prefetch: bool,
    /// Use at most this many streams
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = TASKS)]
    pub streams: Option<u32>,
    /// Fail instead of running anything on the host
    #[arg(long, help_heading = TASKS)]
    pub no_host_fallback: bool,
    /// Run these op types on the host
    #[arg(long, value_name = "TYPE,TYPE", help_heading = TASKS)]
    pub host_ops: Option<String>,

    /// Run on this many devices, in servers of eight
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = PARALLEL)]
    pub data_parallel: Option<u32>,
    /// Run on the devices of an HCCL rank table
    #[arg(long, value_name = "FILE", help_heading = PARALLEL)]
    pub rank_table: Option<PathBuf>,
    /// Average the outputs that match over all devices
    #[arg(long, value_name = "GLOB", help_heading = PARALLEL)]
    pub gradients: Option<String>,
    /// Inputs that hold a batch for each device along axis 0
    #[arg(long, value_name = "NAME,NAME", help_heading = PARALLEL)]
    pub shard: Option<String>,
    /// Pack and split gradients to this size. 0 gives one AllReduce each
    #[arg(long, value_name = "N", help_heading = PARALLEL)]
    pub bucket_bytes: Option<u64>,
    /// Communicate on the compute stream
    #[arg(long, help_heading = PARALLEL)]
    pub no_overlap: bool,

    /// Read options from a TOML or JSON file. Flags win over it
    #[arg(long, value_name = "FILE", help_heading = COMPILER)]
    pub config: Option<PathBuf>,
    /// Run these passes and pipelines in this order, and then the usual ones of later levels
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',', help_heading = COMPILER)]
    pub passes: Vec<String>,
    /// Leave a pass out. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = COMPILER)]
    pub disable_pass: Vec<String>,
    /// Keep compiled models and kernels here between runs
    #[arg(long, value_name = "DIR", help_heading = COMPILER)]
    pub cache_dir: Option<PathBuf>,
    /// Write NN-pass.mlir after each pass, then kernels.ll and kernels.elf
    #[arg(long, value_name = "DIR", help_heading = COMPILER)]
    pub dump_ir: Option<PathBuf>,
}

const MODEL: &str = "Target, inputs and outputs";
const PRECISION: &str = "Precision";
const FUSION: &str = "Fusion and kernels";
const TASKS: &str = "Memory, streams and the host";
const PARALLEL: &str = "Data-parallel training";
const COMPILER: &str = "The compiler itself";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    Origin,
    Fp16,
    Bf16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "UPPERCASE")]
#[value(rename_all = "UPPER")]
pub enum InputFormat {
    Nchw,
    Nhwc,
    Nd,
    Ncdhw,
    Ndhwc,
}

impl CompileOptions {
    pub(crate) fn command() -> Command {
        Self::augment_args(Command::new("ge").no_binary_name(true).disable_help_flag(true))
    }

    /// The options that are set.
    pub fn entries(&self) -> Result<Entries> {
        let Value::Object(mut entries) = serde_json::to_value(self)? else {
            unreachable!("this is a struct")
        };
        let is_unset = |value: &Value| matches!(value, Value::Null | Value::Bool(false));
        entries.retain(|_, value| !is_unset(value) && value.as_array().is_none_or(|list| !list.is_empty()));
        Ok(entries)
    }

    /// Checks the entries as the command line would. Names may have `_` for `-`, in any letter case.
    pub fn from_entries(entries: &Entries) -> Result<Self> {
        let command = Self::command();
        let checked = |(name, value): (&String, &Value)| {
            let flag = as_flag(&command, name, value)?;
            Self::from_flags(flag.as_slice()).map(|_| flag)
        };
        let (flags, mistakes): (Vec<_>, Vec<_>) = entries.iter().map(checked).partition_result();
        ensure!(mistakes.is_empty(), "{}", mistakes.iter().join("\n"));
        Self::from_flags(&flags.into_iter().flatten().collect_vec())
    }

    fn from_flags(flags: &[String]) -> Result<Self> {
        let matches = Self::command().try_get_matches_from(flags).map_err(|error| {
            let text = error.render().to_string();
            let is_cause = |line: &&str| !line.is_empty() && !line.starts_with("Usage");
            let lines = if error.kind() == ErrorKind::InvalidValue { 2 } else { 1 };
            anyhow!("{}", text.lines().filter(is_cause).take(lines).join("\n").trim_start_matches("error: "))
        })?;
        Ok(Self::from_arg_matches(&matches)?)
    }

    /// The same options as words of a command line.
    pub fn to_flags(&self) -> Result<Vec<String>> {
        let command = Self::command();
        self.entries()?
            .iter()
            .filter_map(|(name, value)| as_flag(&command, name, value).transpose())
            .collect()
    }

    pub(crate) fn for_passes(&self) -> Result<ge_ir::Options> {
        let entries = self.entries()?;
        let options =
            entries.iter().fold(ge_ir::Options::new(), |all, (name, value)| all.with(name, text(value)));
        Ok(options.with("kernel-config", self.kernel_config.join(separator("kernel-config"))))
    }

    /// Refuses the options that would silently do nothing to IR that is past the graph level.
    pub(crate) fn ensure_none_for_graphs(&self) -> Result<()> {
        const FOR_GRAPHS: [&str; 8] = [
            "precision",
            "keep-dtype",
            "mixlist",
            "aipp",
            "input-fp16-nodes",
            "output-type",
            "host-ops",
            "state",
        ];
        let entries = self.entries()?;
        match FOR_GRAPHS.iter().find(|&&name| entries.contains_key(name)) {
            Some(name) => bail!(
                "this IR is past the point where --{name} applies\n  help: start from the imported model"
            ),
            None => Ok(()),
        }
    }

    /// Warns of options that do nothing without another.
    pub(crate) fn warn_of_idle(&self) {
        let lists = [
            ("--keep-dtype", self.keep_dtype.is_some()),
            ("--keep-nodes", self.keep_nodes.is_some()),
            ("--mixlist", self.mixlist.is_some()),
        ];
        for (flag, _) in lists.into_iter().filter(|&(_, is_given)| is_given && self.precision.is_none()) {
            tracing::warn!("{flag} does nothing without --precision fp16 or bf16");
        }
        if self.state_length.is_some() && self.state.is_none() {
            tracing::warn!("--state-length does nothing without --state");
        }
    }

    /// The files whose contents decide what is compiled.
    pub fn input_files(&self) -> impl Iterator<Item = &PathBuf> {
        let Self { aipp, custom_ops, keep_dtype, mixlist, fusion_rules, fusion_switch_file, .. } = self;
        [
            aipp,
            custom_ops,
            keep_dtype,
            mixlist,
            fusion_rules,
            fusion_switch_file,
            &self.tuning,
            &self.rank_table,
        ]
        .into_iter()
        .flatten()
    }
}

fn checked_kernel_config(text: &str) -> Result<String> {
    text.parse::<ge_kernel::KernelConfigs>().map(|_| text.to_owned())
}

/// The items of a list that `;` separates.
pub(crate) fn list(text: Option<&str>) -> impl Iterator<Item = &str> {
    text.unwrap_or("").split(';').map(str::trim).filter(|item| !item.is_empty())
}

pub(crate) fn flag_name(name: &str) -> String {
    name.trim().to_lowercase().replace('_', "-")
}

pub(crate) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).join(","),
        // A whole float prints without its point.
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

fn as_flag(command: &Command, name: &str, value: &Value) -> Result<Option<String>> {
    let flag = flag_name(name);
    let Some(argument) = command.get_arguments().find(|argument| argument.get_long() == Some(&flag)) else {
        let known = command.get_arguments().filter_map(|argument| argument.get_long());
        bail!("there is no option \"{name}\"{}", ge_files::did_you_mean(&flag, known));
    };
    match (value, argument.get_action().takes_values()) {
        (Value::Null, _) | (Value::Bool(false), false) => Ok(None),
        (Value::Bool(true), false) => Ok(Some(format!("--{flag}"))),
        (_, false) => bail!("option \"{name}\" is true or false, not {value}"),
        (Value::Bool(_) | Value::Object(_), true) => {
            bail!("option \"{name}\" takes text or a number, not {value}")
        }
        (Value::Array(items), true) if items.is_empty() => Ok(None),
        (Value::Array(items), true) => {
            Ok(Some(format!("--{flag}={}", items.iter().map(text).join(separator(&flag)))))
        }
        (_, true) => Ok(Some(format!("--{flag}={}", text(value)))),
    }
}

/// What stands between the items of an option's list on the command line.
fn separator(flag: &str) -> &'static str {
    match flag {
        "dynamic-dims" | "dynamic-image-size" | "input-fp16-nodes" | "input-shape" | "kernel-config"
        | "out-nodes" | "output-type" | "state" => ";",
        "keep-nodes" => "\n",
        _ => ",",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(entries: Value) -> Result<CompileOptions> {
        CompileOptions::from_entries(entries.as_object().unwrap())
    }

    #[test]
    fn entries_and_flags_mean_the_same() {
        let entries = json!({"Precision": "FP16", "no_fuse": true, "no-sink": false, "shard": ["x", "y"]});
        let options = parse(entries).unwrap();
        assert_eq!(options.to_flags().unwrap(), ["--precision=fp16", "--no-fuse", "--shard=x,y"]);
        assert_eq!(CompileOptions::from_entries(&options.entries().unwrap()).unwrap(), options);
    }

    #[test]
    fn a_list_is_joined_as_its_flag_is_split() {
        let lists =
            json!({"dynamic-dims": [[1, 32], [4, 64]], "out-nodes": ["a:0", "b"], "keep-nodes": ["a", "b"]});
        let flags = parse(lists).unwrap().to_flags().unwrap();
        assert_eq!(flags, ["--dynamic-dims=1,32;4,64", "--out-nodes=a:0;b", "--keep-nodes=a\nb"]);
    }

    #[test]
    fn mistakes_are_named() {
        let mistakes = json!({"presicion": "fp16", "precision": "fp8", "streams": 0, "no_fuse": 1});
        insta::assert_snapshot!(parse(mistakes).unwrap_err());
    }
}
