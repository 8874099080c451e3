//! From ATC's flags to our options.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use ge_compiler::{CompileOptions, Entries, Precision};

use super::flags::{FLAGS, Flags, Treatment};
use crate::process::Usage;

pub const LOG_LEVELS: &[(&str, &str)] =
    &[("debug", "debug"), ("info", "info"), ("warning", "warn"), ("error", "warn"), ("null", "warn")];
const SWITCH: &[(&str, bool)] = &[("1", true), ("true", true), ("0", false), ("false", false)];

/// `None` is a mode that we lack, for which the model's own types are kept.
const PRECISION_MODES: &[(&str, Option<Precision>)] = &[
    ("force_fp16", Some(Precision::Fp16)),
    ("allow_fp32_to_fp16", Some(Precision::Fp16)),
    ("allow_mix_precision", Some(Precision::Fp16)),
    ("allow_mix_precision_fp16", Some(Precision::Fp16)),
    ("allow_mix_precision_bf16", Some(Precision::Bf16)),
    ("must_keep_origin_dtype", Some(Precision::Origin)),
    ("force_fp32", None),
    ("cube_fp16in_fp32out", None),
    ("allow_fp32_to_bf16", None),
];
const PRECISION_MODES_V2: &[(&str, Option<Precision>)] = &[
    ("fp16", Some(Precision::Fp16)),
    ("mixed_float16", Some(Precision::Fp16)),
    ("mixed_bfloat16", Some(Precision::Bf16)),
    ("origin", Some(Precision::Origin)),
    ("cube_fp16in_fp32out", None),
];

/// The start of a `soc_version`, its target, and the versions that the target really describes. The first
/// row that matches counts. A split chip takes the target with as many cores.
const CHIPS: &[(&str, &str, &[&str])] = &[
    ("ascend310p", "ascend310p", &["ascend310p3"]),
    ("ascend710", "ascend310p", &[]),
    ("ascend310", "ascend310", &["ascend310"]),
    ("ascend910b1", "ascend910b1", &["ascend910b1"]),
    ("ascend910b2", "ascend910b1", &[]),
    ("ascend910b3", "ascend910b4", &[]),
    ("ascend910b4", "ascend910b4", &["ascend910b4", "ascend910b4-1"]),
    ("ascend910_936", "ascend910b4", &[]),
    ("ascend910_937", "ascend910b4", &[]),
    ("ascend910_", "ascend910b1", &[]),
    ("ascend910", "ascend910", &["ascend910a"]),
];

pub struct Translation {
    pub model: PathBuf,
    pub options: CompileOptions,
    pub notices: Vec<String>,
}

pub fn translate(flags: &Flags) -> Result<Translation> {
    let (mut entries, mut notices) = (Entries::new(), Vec::new());
    for &(name, treatment) in FLAGS {
        match (treatment, flags.get(name)) {
            (Treatment::Option(option), Some(value)) => drop(entries.insert(option.into(), value.into())),
            (Treatment::Ignored(reason), Some(_)) => {
                notices.push(format!("--{name} has no effect: {reason}"))
            }
            _ => {}
        }
    }
    if let Some(ranges) = flags.get("input_shape_range") {
        exclusive(flags, "input_shape", "input_shape_range")?;
        let shapes = ranges.replace(":[", ":").replace("];", ";");
        entries.insert("input-shape".into(), shapes.trim_end_matches(']').into());
    }
    let model = model(flags)?;
    let options = CompileOptions {
        target: target(flags, &mut notices)?,
        precision: Some(precision(flags, &mut notices)?),
        no_memory_reuse: flags.choose("disable_reuse_memory", SWITCH)? == Some(true),
        streams: (flags.choose("enable_single_stream", SWITCH)? == Some(true)).then_some(1),
        dump_ir: debug_folder(flags, &mut notices)?,
        cache_dir: cache_folder(flags, &mut notices)?,
        ..CompileOptions::from_entries(&entries).map_err(|error| Usage(error.to_string()))?
    };
    Ok(Translation { model, options, notices })
}

fn debug_folder(flags: &Flags, notices: &mut Vec<String>) -> Result<Option<PathBuf>> {
    let levels = [("0", false), ("1", true), ("2", true), ("3", true), ("4", true)];
    let (is_on, folder) = (flags.choose("op_debug_level", &levels)? == Some(true), flags.get("debug_dir"));
    if !is_on && folder.is_some() {
        notices.push("--debug_dir has no effect: --op_debug_level is 0".into());
    }
    Ok(is_on.then(|| Path::new(folder.unwrap_or("")).join("kernel_meta")))
}

fn cache_folder(flags: &Flags, notices: &mut Vec<String>) -> Result<Option<PathBuf>> {
    let modes = [("enable", true), ("force", false), ("disable", false)];
    let is_on = flags.choose("op_compiler_cache_mode", &modes)? == Some(true);
    let folder = flags.get("op_compiler_cache_dir");
    match (is_on, folder) {
        (true, None) => notices.push("nothing is cached without --op_compiler_cache_dir".into()),
        (false, Some(_)) => notices.push("nothing is cached without --op_compiler_cache_mode=enable".into()),
        _ => {}
    }
    Ok(folder.filter(|_| is_on).map(|folder| Path::new(folder).join("kernel_cache")))
}

fn exclusive(flags: &Flags, one: &str, other: &str) -> Result<()> {
    ensure!(
        flags.get(one).is_none() || flags.get(other).is_none(),
        Usage(format!("give --{one} or --{other}, not both"))
    );
    Ok(())
}

fn model(flags: &Flags) -> Result<PathBuf> {
    let (framework, model) = (flags.required("framework")?, PathBuf::from(flags.required("model")?));
    let expected = match framework {
        "5" => "onnx",
        "3" => "pb",
        "0" => bail!("--framework=0: Caffe models are not read\n  help: convert the model to ONNX"),
        "1" => bail!("--framework=1: .air files are not read\n  help: export ONNX from MindSpore instead"),
        other => bail!(Usage(format!(
            "--framework={other} is not known\n  help: use 5 for ONNX, or 3 for TensorFlow"
        ))),
    };
    ensure!(
        ge_files::extension(&model) == expected,
        "{}: --framework={framework} takes a .{expected} file\n  help: 5 is ONNX, and 3 is frozen TensorFlow",
        model.display()
    );
    Ok(model)
}

fn target(flags: &Flags, notices: &mut Vec<String>) -> Result<Option<String>> {
    let given = if flags.get("mode") == Some("3") {
        flags.get("soc_version")
    } else {
        Some(flags.required("soc_version")?)
    };
    let Some(given) = given else { return Ok(None) };
    let version = given.to_lowercase();
    let Some(&(_, target, described)) = CHIPS.iter().find(|(start, ..)| version.starts_with(start)) else {
        bail!(Usage(format!(
            "--soc_version={given} is not known\n  help: use Ascend310, Ascend310P3, Ascend910A, Ascend910B1 or Ascend910B4"
        )));
    };
    if !described.contains(&version.as_str()) {
        notices.push(format!("--soc_version={given} is not modelled, and the nearest target is {target}"));
    }
    Ok(Some(target.into()))
}

fn precision(flags: &Flags, notices: &mut Vec<String>) -> Result<Precision> {
    exclusive(flags, "precision_mode", "precision_mode_v2")?;
    let chosen = flags
        .choose("precision_mode", PRECISION_MODES)?
        .or(flags.choose("precision_mode_v2", PRECISION_MODES_V2)?);
    if chosen == Some(None) {
        notices.push("GE has no such precision mode, so the model's own types are kept".into());
    }
    Ok(chosen.map_or(Precision::Fp16, Option::unwrap_or_default))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn outcome(line: &str) -> String {
        let words: Vec<_> =
            format!("--model n.onnx --framework=5 {line}").split(' ').map(String::from).collect();
        match Flags::parse(&words).and_then(|flags| translate(&flags)) {
            Ok(done) => {
                done.options.to_flags().unwrap().join(" ")
                    + &done.notices.iter().map(|n| format!("\n  note: {n}")).join("")
            }
            Err(error) => format!("error: {error}"),
        }
    }

    #[test]
    fn command_lines() {
        let lines = [
            "--soc Ascend310P3 --input-shape x:0:-1,3 --dynamic_batch=1,4",
            "--soc_version=ascend910B2 --input_shape_range=a:[1~8,3];b:[2] --precision_mode=force_fp32",
            "--soc_version=Ascend310 --enable_small_channel=1 --enable_single_stream=true --precision_mode_v2=origin",
            "--soc_version=Ascend310 --precision_mode=force_fp16 --precision_mode_v2=fp16",
            "--soc_version=Ascend310 --dynamic_dims=1;2 --dynamic_batch_size=1,2",
            "--soc_version=Ascend310 --op_debug_level=3 --debug_dir=debug --host_env_os=linux",
            "--soc_version=Ascend310 --debug_dir=debug --op_compiler_cache_mode=enable --op_compiler_cache_dir=kept",
            "--soc_version=Ascend310 --op_debug_level=5",
            "--soc_version=Ascend310 --is_input_adjust_hw_layout=false,false --sparsity=1",
            "--soc_version=Ascend310 --is_output_adjust_hw_layout=false,true",
            "--soc_version=Ascend910B4-1",
            "--soc_version=Ascend910_9372",
            "--soc_version=Ascend910B",
            "--soc_version=Kirin990",
            "--input=x",
            "--out_nodse=a",
            "--singleop=op.json",
            "--framework=3",
        ];
        insta::assert_snapshot!(lines.iter().map(|line| format!("$ {line}\n{}\n", outcome(line))).join("\n"));
    }
}
