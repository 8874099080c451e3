//! Text as editors really save it.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use crate::Inputs;

/// Opens a user's file, and adds it to the command's [`Inputs`]. The error names it.
pub fn open(path: &Path) -> Result<File> {
    ensure!(!path.is_dir(), "{}: this is a folder, and a file is needed", path.display());
    Inputs::current().add(path);
    File::open(path).with_context(|| format!("{}: cannot read it", path.display()))
}

/// Reads a user's text file as [`decode_text`] does. The error names it.
pub fn read_text(path: &Path) -> Result<String> {
    decode_text(&crate::map(path)?).with_context(|| path.display().to_string())
}

/// Decodes UTF-8, or UTF-16 with a byte order mark. The mark is dropped and lines end in `\n`.
pub fn decode_text(bytes: &[u8]) -> Result<String> {
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => decode_utf16(rest, u16::from_le_bytes)?,
        [0xFE, 0xFF, rest @ ..] => decode_utf16(rest, u16::from_be_bytes)?,
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => decode_utf8(rest)?,
    };
    ensure!(!text.contains('\0'), "this is not a text file: it holds zero bytes\n  help: save it as UTF-8");
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

fn decode_utf8(bytes: &[u8]) -> Result<String> {
    std::str::from_utf8(bytes).map(String::from).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        anyhow!("line {line} is not UTF-8 text\n  help: save the file as UTF-8")
    })
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
    text.ok()
        .filter(|_| rest.is_empty())
        .context("this starts as UTF-16 text but is damaged\n  help: save the file as UTF-8")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodings_and_line_ends_give_the_same_text() {
        let utf16: Vec<u8> = "\u{FEFF}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in ["é\nb".as_bytes(), "\u{FEFF}é\r\nb".as_bytes(), "é\rb".as_bytes(), &utf16] {
            assert_eq!(decode_text(saved).unwrap(), "é\nb");
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        assert!(decode_text(b"a\n\xE9").unwrap_err().to_string().starts_with("line 2 is not UTF-8"));
    }
}
