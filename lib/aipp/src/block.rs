//! The keys of an `aipp_op` block, and the values that each may take.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use strum::VariantNames;

use crate::syntax::{self, Entry};

/// How an image's bytes are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, VariantNames)]
#[strum(ascii_case_insensitive)]
pub enum Format {
    #[strum(serialize = "RGB888_U8")]
    Rgb,
    #[strum(serialize = "XRGB8888_U8")]
    Xrgb,
    #[strum(serialize = "YUV400_U8")]
    Grey,
    /// Rows of Y, and then half as many rows of U, V pairs.
    #[strum(serialize = "YUV420SP_U8")]
    Nv12,
}

impl Format {
    /// The last axis of an array of such images.
    pub fn pixel_bytes(self) -> usize {
        match self {
            Self::Rgb => 3,
            Self::Xrgb => 4,
            Self::Grey | Self::Nv12 => 1,
        }
    }

    /// The rows of such an array, for every two rows of an image.
    pub fn rows_for_two(self) -> usize {
        if self == Self::Nv12 { 3 } else { 2 }
    }

    pub fn image_bytes(self, [height, width]: [usize; 2]) -> usize {
        height * self.rows_for_two() / 2 * width * self.pixel_bytes()
    }
}

#[derive(Clone, Copy)]
enum Kind {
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
    ("raw_rgbir_to_f16_n", 0, Kind::Unused),
    ("input_edge_idx", 0, Kind::Unused),
];

fn known_keys() -> impl Iterator<Item = (String, Kind)> {
    let spell = |pattern: &str, digit: u32| pattern.replace('*', &digit.to_string());
    KEYS.iter().flat_map(move |&(pattern, count, kind)| {
        (0..count.max(1)).map(move |digit| (spell(pattern, digit), kind))
    })
}

/// A switch or a number as a number. Text has none.
fn number(kind: Kind, value: &str) -> Result<f64> {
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

/// Which input a block is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Related<'a> {
    Name(&'a str),
    Position(usize),
}

/// One `aipp_op` block. Each of its values is valid on its own.
#[derive(Clone, Debug)]
pub struct Block {
    line: usize,
    entries: HashMap<String, (Entry, f64)>,
}

/// Reads a config file. Errors name it.
pub fn read(path: &Path) -> Result<Vec<Block>> {
    parse(&ge_files::read_text(path)?).with_context(|| path.display().to_string())
}

/// Parses the text of a config file. Errors name the line and the key.
pub fn parse(text: &str) -> Result<Vec<Block>> {
    let known: HashMap<_, _> = known_keys().collect();
    syntax::blocks(text)?.into_iter().map(|(line, entries)| Block::new(line, entries, &known)).collect()
}

impl Block {
    fn new(line: usize, entries: Vec<Entry>, known: &HashMap<String, Kind>) -> Result<Self> {
        let mut block = Self { line, entries: HashMap::new() };
        for entry in entries {
            let Entry { key, value, line } = entry.clone();
            let Some(&kind) = known.get(&key) else {
                bail!(
                    "line {line}: unknown key {key:?}{}",
                    ge_files::did_you_mean(&key, known_keys().map(|key| key.0))
                );
            };
            let number = number(kind, &value)
                .map_err(|why| anyhow!("line {line}: {key} is {value:?}\n  help: {why}"))?;
            if let Some((first, _)) = block.entries.insert(key.clone(), (entry, number)) {
                bail!("line {line}: {key} is already given in line {}", first.line);
            }
        }
        ensure!(
            block.text("aipp_mode").is_some(),
            block.error("aipp_mode", "is missing\n  help: it is static or dynamic")
        );
        match block.dynamic_bytes() {
            Some(0) => {
                Err(block
                    .error("max_src_image_size", "must give the bytes of a whole batch, for dynamic AIPP"))
            }
            Some(_) => Ok(block),
            None => block.format().map(|_| block),
        }
    }

    pub fn related(&self) -> Related<'_> {
        self.text("related_input_name")
            .map_or(Related::Position(self.size("related_input_rank")), Related::Name)
    }

    /// For dynamic AIPP, the most bytes that a batch of images may have.
    pub fn dynamic_bytes(&self) -> Option<usize> {
        self.text("aipp_mode")?.eq_ignore_ascii_case("dynamic").then(|| self.size("max_src_image_size"))
    }

    /// An error that names `key` and its line, or the block's line if the key is not given.
    pub fn error(&self, key: &str, message: impl std::fmt::Display) -> Error {
        anyhow!("line {}: {key} {message}", self.entries.get(key).map_or(self.line, |(entry, _)| entry.line))
    }

    pub(crate) fn format(&self) -> Result<Format> {
        let missing = || {
            self.error(
                "input_format",
                format!("is missing\n  help: it is one of {}", Format::VARIANTS.join(", ")),
            )
        };
        self.text("input_format").and_then(|name| name.parse().ok()).ok_or_else(missing)
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.entries.get(key).map(|(entry, _)| entry.value.as_str())
    }

    pub(crate) fn number(&self, key: &str) -> Option<f64> {
        self.entries.get(key).map(|&(_, number)| number)
    }

    pub(crate) fn size(&self, key: &str) -> usize {
        self.number(key).unwrap_or(0.0) as usize
    }

    pub(crate) fn is_on(&self, key: &str) -> bool {
        self.size(key) != 0
    }
}
