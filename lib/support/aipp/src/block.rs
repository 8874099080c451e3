//! An `aipp_op` block, checked by itself.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use strum::VariantNames;

use crate::Format;
use crate::keys::{self, Kind, known_keys};
use crate::syntax::{self, Entry};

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
            let number = keys::number(kind, &value)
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

    /// A name wins over a position. Without either, it is the first input.
    pub fn related(&self) -> Related<'_> {
        let name = self.text("related_input_name").filter(|name| !name.is_empty());
        name.map_or(Related::Position(self.size("related_input_rank")), Related::Name)
    }

    /// `input_edge_idx` picks one of the nodes that read the input. The others would get the raw bytes.
    pub fn ensure_covers(&self, readers: usize) -> Result<()> {
        let Some(edge) = self.number("input_edge_idx") else { return Ok(()) };
        let why = format!(
            "selects only reader {edge} of the input, which has {readers}\n  \
             help: AIPP serves all readers of an input, so remove this key"
        );
        ensure!(edge == 0.0 && readers <= 1, self.error("input_edge_idx", why));
        Ok(())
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
