//! How types, numbers and users' names are written in Python.

use ge_tensor::{DType, Scalar};
use itertools::Itertools;

/// Leaves room in a line for a suffix and the arguments.
const LONGEST_NAME: usize = 40;
/// Before the indentation of the function.
const LONGEST_LINE: usize = 112;

/// The type's name in `triton.language`, which is also its name in `torch` except for a bool.
pub fn type_name(dtype: DType) -> String {
    match dtype {
        DType::Bool => "int1".into(),
        DType::Bf16 => "bfloat16".into(),
        _ if dtype.is_float() => format!("float{}", dtype.bits()),
        _ if dtype.is_signed() => format!("int{}", dtype.bits()),
        _ => format!("uint{}", dtype.bits()),
    }
}

/// What a kernel's pointer to such elements points at.
pub fn stored_type(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::I8 } else { dtype }
}

pub fn number(value: Scalar, dtype: DType) -> String {
    let float = value.as_f64();
    match dtype {
        DType::U64 => (value.as_i64() as u64).to_string(),
        _ if !dtype.is_float() => value.as_i64().to_string(),
        _ if !float.is_finite() => format!("float(\"{}\")", float.to_string().to_lowercase()),
        DType::F64 => format!("{float:?}"),
        // The shortest spelling of f32's ends lies beyond them, and Triton would take it for an f64.
        _ if [f32::MIN_POSITIVE, f32::MAX].contains(&(float.abs() as f32)) => format!("{float:?}"),
        _ => format!("{:?}", float as f32),
    }
}

/// Text as it must be written between double quotes, or in a docstring. It stays on one line.
pub fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if character == ' ' || character.is_ascii_graphic() || character.is_alphanumeric() => {
            character.into()
        }
        _ => format!("\\U{:08x}", u32::from(character)),
    };
    text.chars().map(escape).collect()
}

pub fn string(text: &str) -> String {
    format!("\"{}\"", escaped(text))
}

/// The last words of `text`, as a part of an identifier.
pub fn words(text: &str) -> String {
    let joined =
        text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).join("_");
    joined[joined.len().saturating_sub(LONGEST_NAME)..].trim_start_matches('_').to_lowercase()
}

/// Joins `pieces`, and starts a new line with `indent` spaces where one would grow too long.
pub fn fill(pieces: impl IntoIterator<Item = impl AsRef<str>>, indent: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for piece in pieces {
        match (lines.last_mut(), piece.as_ref()) {
            (Some(line), piece) if line.len() + piece.len() <= LONGEST_LINE => *line += piece,
            (Some(line), piece) => {
                line.truncate(line.trim_end().len());
                lines.push(format!("{:indent$}{piece}", ""));
            }
            (None, piece) => lines.push(piece.into()),
        }
    }
    lines
}

/// Breaks a long statement after a call's commas and `&`. It must hold none of a user's text.
pub fn wrapped(statement: &str) -> Vec<String> {
    let indent = statement.len() - statement.trim_start().len() + 4;
    let (mut pieces, mut start, mut subscripts, mut brackets) = (Vec::new(), 0, 0, 0);
    for (at, character) in statement.char_indices() {
        subscripts += i32::from(character == '[') - i32::from(character == ']');
        brackets += i32::from(character == '(') - i32::from(character == ')');
        if character == ' ' && brackets > 0 && subscripts == 0 && statement[..at].ends_with([',', '&']) {
            pieces.push(&statement[start..=at]);
            start = at + 1;
        }
    }
    fill(pieces.into_iter().chain([&statement[start..]]), indent)
}

pub fn list<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    format!("[{}]", items.into_iter().format(", "))
}
