//! ATC's flags, and its way of spelling them.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use itertools::Itertools;

use crate::console::table;
use crate::process::Usage;

#[derive(Clone, Copy)]
pub enum Treatment {
    /// The value goes to the compile option of this name.
    Option(&'static str),
    /// Honoured by the translation, as described.
    Translated(&'static str),
    /// Accepted with a notice, for this reason.
    Ignored(&'static str),
    /// Accepted while it is `false` or `0`, or a list of those. Otherwise refused, for this reason.
    OnlyOff(&'static str),
    Refused(&'static str),
}

use Treatment::{Ignored, OnlyOff, Option as Same, Refused, Translated};

const ONE_IMPLEMENTATION: &str = "each op has one implementation; see --keep_dtype for precision";
const REPEATABLE: &str = "results are always the same from run to run";
const NO_HOST_CODE: &str = "a .gom holds no host code";
const WHOLE_CHIP: &str = "a model gets the whole chip; for fewer cores, give `ge compile` a target file";
const DENSE_WEIGHTS: &str = "the Cube reads dense weights";
const OPEN_SHAPES: &str = "each open shape is compiled when it is first run";
const PLAIN_LAYOUT: &str = "a model's inputs and outputs keep their own layout";
const OTHER_BANKS: &str = "CANN's banks do not apply; see `ge tune`";

pub const FLAGS: &[(&str, Treatment)] = &[
    ("model", Translated("the .onnx or .pb file")),
    ("framework", Translated("5 for ONNX, 3 for frozen TensorFlow")),
    ("output", Translated("writes OUTPUT.gom")),
    ("soc_version", Translated("--target, or the nearest one")),
    ("mode", Translated("0 compiles, 3 only checks, 6 describes --om")),
    ("om", Translated("the .gom for --mode=6")),
    ("log", Translated("debug, info, warning, error or null")),
    ("precision_mode", Translated("--precision; the default is fp16")),
    ("precision_mode_v2", Translated("--precision")),
    ("input_shape_range", Translated("--input-shape")),
    ("disable_reuse_memory", Translated("--no-memory-reuse")),
    ("enable_single_stream", Translated("--streams 1")),
    ("op_debug_level", Translated("from 1 to 4, --dump-ir DEBUG_DIR/kernel_meta")),
    ("debug_dir", Translated("the folder for --op_debug_level; the default is the working one")),
    ("op_compiler_cache_mode", Translated("enable gives --cache-dir OP_COMPILER_CACHE_DIR/kernel_cache")),
    ("op_compiler_cache_dir", Translated("the folder for --op_compiler_cache_mode")),
    ("input_shape", Same("input-shape")),
    ("input_format", Same("input-format")),
    ("dynamic_batch_size", Same("dynamic-batch-size")),
    ("dynamic_image_size", Same("dynamic-image-size")),
    ("dynamic_dims", Same("dynamic-dims")),
    ("out_nodes", Same("out-nodes")),
    ("output_type", Same("output-type")),
    ("input_fp16_nodes", Same("input-fp16-nodes")),
    ("insert_op_conf", Same("aipp")),
    ("keep_dtype", Same("keep-dtype")),
    ("modify_mixlist", Same("mixlist")),
    ("fusion_switch_file", Same("fusion-switch-file")),
    ("enable_small_channel", Ignored("thin first layers are always reshaped for the Cube")),
    ("op_select_implmode", Ignored(ONE_IMPLEMENTATION)),
    ("optypelist_for_implmode", Ignored(ONE_IMPLEMENTATION)),
    ("op_precision_mode", Ignored(ONE_IMPLEMENTATION)),
    ("customize_dtypes", Ignored("use --keep_dtype or --modify_mixlist")),
    ("save_original_model", Ignored("`ge-translate` writes the imported graph")),
    ("buffer_optimize", Ignored("tiles are always chosen for L1 and L2")),
    ("auto_tune_mode", Ignored("`ge tune` tunes a model")),
    ("op_bank_path", Ignored(OTHER_BANKS)),
    ("mdl_bank_path", Ignored(OTHER_BANKS)),
    ("check_report", Ignored("`ge check --format json` writes such a report")),
    ("external_weight", Ignored("the weights are always inside the .gom")),
    ("host_env_os", Ignored(NO_HOST_CODE)),
    ("host_env_cpu", Ignored(NO_HOST_CODE)),
    ("op_debug_config", Ignored("`ge run --check` checks the kernels' accesses")),
    ("status_check", Ignored("`ge compare` counts overflows")),
    ("deterministic", Ignored(REPEATABLE)),
    ("deterministic_level", Ignored(REPEATABLE)),
    ("allow_hf32", Ignored("f32 products are always computed in f32")),
    ("atomic_clean_policy", Ignored("no buffer needs clearing")),
    ("jit_compile", Ignored("there are no prebuilt kernels")),
    ("oo_level", Ignored("`ge compile --disable-pass` leaves out an optimisation")),
    ("optimization_switch", Ignored("use --fusion_switch_file")),
    ("enable_scope_fusion_passes", Ignored("named ops are always recognised")),
    ("display_model_info", Ignored("`ge inspect` describes the .gom")),
    ("quant_dumpable", Ignored("`ge run --no-fuse --dump` keeps each node's result")),
    ("is_weight_clip", Ignored("`ge compare` counts overflows")),
    ("aicore_num", Ignored(WHOLE_CHIP)),
    ("virtual_type", Ignored(WHOLE_CHIP)),
    ("core_type", Ignored("each kernel uses the units that it needs")),
    ("device_id", Ignored("compiling needs no device")),
    ("sparsity", Ignored(DENSE_WEIGHTS)),
    ("enable_compress_weight", Ignored(DENSE_WEIGHTS)),
    ("compress_weight_conf", Ignored(DENSE_WEIGHTS)),
    ("enable_attr_compression", Ignored("a .gom is mapped, so it is not compressed")),
    ("input_hint_shape", Ignored(OPEN_SHAPES)),
    ("shape_generalized_build_mode", Ignored(OPEN_SHAPES)),
    ("tiling_schedule_optimize", Ignored(OPEN_SHAPES)),
    ("ac_parallel_enable", Ignored("independent tasks always may run side by side")),
    ("is_input_adjust_hw_layout", OnlyOff(PLAIN_LAYOUT)),
    ("is_output_adjust_hw_layout", OnlyOff(PLAIN_LAYOUT)),
    ("compression_optimize_conf", Refused("GE does not quantise; give it a model that AMCT has quantised")),
    ("op_name_map", Refused("give custom ops with `ge compile --custom-ops`")),
    ("cluster_config", Refused("give the devices with `ge compile --rank-table`")),
    ("json", Refused("`ge-translate` writes a model as text, and `ge inspect` describes a .gom")),
    ("weight", Refused("Caffe models are not read; convert the model to ONNX")),
    ("singleop", Refused("single-op JSON is not read; write the op as an ONNX model of one node")),
];

pub fn help() -> String {
    let row = |&(name, treatment): &(&str, Treatment)| {
        let meaning = match treatment {
            Same(option) => format!("--{option}"),
            Translated(meaning) => meaning.into(),
            Ignored(reason) => format!("no effect: {reason}"),
            OnlyOff(reason) => format!("refused unless false: {reason}"),
            Refused(reason) => format!("refused: {reason}"),
        };
        [format!("--{name}"), meaning]
    };
    let example = "ge atc --model=net.onnx --framework=5 --output=net --soc_version=Ascend310P3";
    format!("{}\nExample:\n  {example}", table(["ATC's flag", "in GE"], FLAGS.iter().map(row)))
}

/// The values given, by the flags' full names.
pub struct Flags(BTreeMap<&'static str, String>);

impl Flags {
    /// The last of a repeated flag wins, as in ATC.
    pub fn parse(words: &[String]) -> Result<Self> {
        let mut given = BTreeMap::new();
        let mut words = words.iter().map(|word| word.trim()).filter(|word| !word.is_empty()).peekable();
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix('-').map(|rest| rest.trim_start_matches('-')) else {
                bail!(Usage(format!(
                    "\"{word}\" is not a flag\n  help: write --name=value, and quote a value with spaces or ;"
                )));
            };
            let (spelled, value) =
                flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
            let (name, treatment) = find(spelled)?;
            match (treatment, value.or_else(|| words.next_if(|next| !next.starts_with("--")))) {
                (Refused(reason), _) => bail!("--{name}: {reason}"),
                (OnlyOff(reason), Some(value)) if !value.split(',').all(is_off) => {
                    bail!("--{name}={value}: {reason}")
                }
                (_, Some(value)) => given.insert(name, value.trim().to_owned()),
                (_, None) => bail!(Usage(format!("--{name} needs a value"))),
            };
        }
        Ok(Self(given))
    }

    /// An empty value counts as not given.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.get(name)
            .ok_or_else(|| Usage(format!("--{name} is required\n  help: see `ge atc --help`")).into())
    }

    /// Looks the flag's value up among `choices`, in any letter case.
    pub fn choose<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        match choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(value)) {
            Some(&(_, meaning)) => Ok(Some(meaning)),
            None => {
                let known = choices.iter().map(|(choice, _)| choice).join(", ");
                bail!(Usage(format!("--{name}={value} is not known\n  help: use one of {known}")))
            }
        }
    }
}

fn is_off(value: &str) -> bool {
    matches!(value.trim().to_lowercase().as_str(), "" | "0" | "false")
}

fn find(spelled: &str) -> Result<(&'static str, Treatment)> {
    let wanted = spelled.to_lowercase().replace('-', "_");
    let starting: Vec<_> = FLAGS.iter().filter(|(name, _)| name.starts_with(&wanted)).collect();
    match (starting.iter().find(|(name, _)| *name == wanted), &starting[..]) {
        (Some(&&flag), _) | (None, &[&flag]) => Ok(flag),
        (None, []) => {
            let help = ge_files::did_you_mean(&wanted, FLAGS.iter().map(|(name, _)| name));
            let help = if help.is_empty() {
                "\n  help: `ge atc --help` lists the flags that GE takes"
            } else {
                &help
            };
            bail!(Usage(format!("--{spelled} is not a flag of `ge atc`{help}")))
        }
        (None, several) => {
            let names = several.iter().map(|(name, _)| format!("--{name}")).join(", ");
            bail!(Usage(format!("--{spelled} may mean any of {names}")))
        }
    }
}
