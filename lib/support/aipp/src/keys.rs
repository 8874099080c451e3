//! The keys of an `aipp_op` block, and the values that each may take.

use anyhow::{Context, Result, bail};
use strum::VariantNames;

use crate::Format;

#[derive(Clone, Copy)]
pub enum Kind {
    Switch,
    Integer(i64, i64),
    Float,
    Text,
    OneOf(&'static [&'static str]),
    /// CANN reserves it. It is accepted only as 0 or false.
    Unused,
}

const SIZE: Kind = Kind::Integer(0, 4096);

/// A `*` stands for a digit below the given count.
const KEYS: &[(&str, u32, Kind)] = &[
    ("aipp_mode", 0, Kind::OneOf(&["static", "dynamic"])),
    ("related_input_rank", 0, Kind::Integer(0, i32::MAX as i64)),
    ("related_input_name", 0, Kind::Text),
    ("input_format", 0, Kind::OneOf(Format::VARIANTS)),
    ("max_src_image_size", 0, Kind::Integer(0, i32::MAX as i64)),
    ("src_image_size_w", 0, SIZE),
    ("src_image_size_h", 0, SIZE),
    ("rbuv_swap_switch", 0, Kind::Switch),
    ("ax_swap_switch", 0, Kind::Switch),
    ("crop", 0, Kind::Switch),
    ("load_start_pos_w", 0, SIZE),
    ("load_start_pos_h", 0, SIZE),
    ("crop_size_w", 0, SIZE),
    ("crop_size_h", 0, SIZE),
    ("csc_switch", 0, Kind::Switch),
    ("matrix_r0c*", 3, Kind::Integer(-32768, 32767)),
    ("matrix_r1c*", 3, Kind::Integer(-32768, 32767)),
    ("matrix_r2c*", 3, Kind::Integer(-32768, 32767)),
    ("input_bias_*", 3, Kind::Integer(0, 255)),
    ("output_bias_*", 3, Kind::Integer(0, 255)),
    ("mean_chn_*", 4, Kind::Integer(-32768, 32767)),
    ("min_chn_*", 4, Kind::Float),
    ("var_reci_chn_*", 4, Kind::Float),
    ("padding", 0, Kind::Switch),
    ("left_padding_size", 0, SIZE),
    ("right_padding_size", 0, SIZE),
    ("top_padding_size", 0, SIZE),
    ("bottom_padding_size", 0, SIZE),
    ("padding_value", 0, Kind::Float),
    ("resize", 0, Kind::Unused),
    // Sizes count only if their switch is on, and `resize` never is.
    ("resize_output_w", 0, SIZE),
    ("resize_output_h", 0, SIZE),
    ("support_rotation", 0, Kind::Unused),
    ("single_line_mode", 0, Kind::Unused),
    ("cpadding_value", 0, Kind::Unused),
    ("rotation_angle", 0, Kind::Unused),
    // It counts only for raw formats, which `input_format` never is.
    ("raw_rgbir_to_f16_n", 0, Kind::Integer(0, 31)),
    ("input_edge_idx", 0, Kind::Integer(0, i32::MAX as i64)),
];

pub fn known_keys() -> impl Iterator<Item = (String, Kind)> {
    let spell = |pattern: &str, digit: u32| pattern.replace('*', &digit.to_string());
    KEYS.iter().flat_map(move |&(pattern, count, kind)| {
        (0..count.max(1)).map(move |digit| (spell(pattern, digit), kind))
    })
}

/// Checks a value, and gives a switch or a number as a number. Text gives 0.
pub fn number(kind: Kind, value: &str) -> Result<f64> {
    let value = value.to_lowercase();
    let switch = match value.as_str() {
        "true" | "t" | "1" => Some(1.0),
        "false" | "f" | "0" => Some(0.0),
        _ => None,
    };
    let float = value
        .strip_suffix('f')
        .unwrap_or(&value)
        .parse()
        .ok()
        .filter(|&float: &f64| (float as f32).is_finite());
    match kind {
        Kind::Switch => switch.context("it must be true or false"),
        Kind::Float => float.context("it must be a number"),
        Kind::Integer(least, most) => float
            .filter(|float| float.fract() == 0.0 && (least as f64..=most as f64).contains(float))
            .with_context(|| format!("it must be a whole number from {least} to {most}")),
        Kind::Unused => {
            switch.or(float).filter(|&number| number == 0.0).context("this is not supported, so remove it")
        }
        Kind::OneOf(names) if !names.iter().any(|name| name.eq_ignore_ascii_case(&value)) => {
            bail!("it must be one of {}", names.join(", "))
        }
        Kind::OneOf(_) | Kind::Text => Ok(0.0),
    }
}
