//! What a schedule makes of one nest. A kernel runs its stages one after another.

use ge_target::Target;
use itertools::Itertools;

use crate::config::{Config, Key, Setting};
use crate::nest::{Axis, Nest, Workspace};
use crate::{Unsupported, tile};

/// So much of the busiest pipe's work counts against a config. Where DRAM decides the time, the one that
/// leaves the cores a margin then wins, and stays good if the operands are in L2 after all.
pub const MARGIN_DIVISOR: u64 = 8;

/// What a search must keep to.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub target: &'a Target,
    pub cores: usize,
    /// Whether all of the `cores` must be used.
    pub needs_all_cores: bool,
    pub stages: usize,
    /// What DRAM needs for the operands that are not in L2.
    pub dram_cycles: u64,
    /// About how many configs to offer.
    pub breadth: usize,
    /// They take the place of what the search offers, so it only has to steer by them.
    pub fixed: &'a Config,
}

/// Estimates a config's cost, if it fits on chip. Less is better.
pub type TryOut<'a> = &'a mut dyn FnMut(Config) -> Option<u64>;

/// The axis that `split_k` would cut.
pub struct Seam {
    pub axis: Axis,
    /// What the length of a part must be a multiple of.
    pub granule: usize,
    /// The axis of the partial results that lies contiguously in the workspace.
    pub lanes: Option<Axis>,
    /// Roughly how many cores the stage keeps busy as it is.
    pub busy_cores: usize,
    /// Roughly the most parts that are long enough to pay for their wait.
    pub useful_parts: usize,
}

pub trait Stage {
    fn nest(&self) -> &Nest;

    /// Whether it needs L1, and so on a split chip a Cube core.
    fn needs_cube(&self) -> bool {
        true
    }

    /// The names of its settings.
    fn keys(&self) -> Vec<Key>;

    fn search(&self, terms: Terms, try_out: TryOut) -> Result<(), Unsupported>;

    /// Adds the stage to a kernel that runs on up to `cores`. `config` has all keys, with any values.
    fn generate(
        &self,
        b: &mut tile::Builder,
        target: &Target,
        config: &Config,
        cores: usize,
    ) -> Result<(), Unsupported>;

    /// The operand bytes that L2 will have lost by the time they are read again.
    fn refetched_bytes(&self, _target: &Target, _config: &Config) -> u64 {
        0
    }

    fn seam(&self) -> Result<Seam, Unsupported>;

    /// The nests that do its work with the seam in parts of this `length`.
    fn split(&self, seam: &Seam, length: usize, workspace: &mut Workspace) -> Result<Vec<Nest>, Unsupported> {
        self.nest().split(seam.axis, length, seam.lanes, workspace)
    }

    /// Version 1 of the formats has a list of numbers for a config. This takes the stage's own off it.
    fn read_tiling(&self, numbers: &mut &[usize]) -> Option<Config>;

    fn write_tiling(&self, config: &Config) -> Option<Vec<usize>>;
}

/// Whether each of `extents` lies within its axis.
pub fn are_within(nest: &Nest, extents: &[usize]) -> bool {
    extents.iter().zip(&nest.sizes).all(|(extent, &size)| (1..=size).contains(extent))
}

/// A setting that a complete config has.
pub fn given<T>(key: &str, setting: Result<Option<T>, Unsupported>) -> Result<T, Unsupported> {
    setting?.ok_or_else(|| Unsupported::new(format!("{key} is not given")))
}

/// A box within nested axes of these `sizes`. A number stands for that many rows in a run, so for whole
/// inner axes and a part of the next. Any other box is spelled out, as `2x1x8`.
/// So is any box of a `nest` with ranged sizes, where whole axes are of no one length.
pub fn rows_setting(nest: &Nest, extents: &[usize], sizes: &[usize]) -> Setting {
    let rows = extents.iter().product();
    if (sizes.len() < 2 || nest.ranged().is_empty()) && run_of(rows, sizes).as_deref() == Some(extents) {
        rows.into()
    } else {
        Setting::Word(extents.iter().join("x"))
    }
}

/// The box that the setting `key` gives, as [`rows_setting`] spells it.
pub fn rows_of(config: &Config, key: &str, sizes: &[usize]) -> Result<Option<Vec<usize>>, Unsupported> {
    let is_within = |extents: &Vec<usize>| {
        extents.len() == sizes.len()
            && extents.iter().zip(sizes).all(|(extent, &size)| (1..=size).contains(extent))
    };
    let extents = match config.get(key) {
        None => return Ok(None),
        Some(Setting::Word(word)) if sizes.len() > 1 => {
            word.split('x').map(|part| part.parse().ok()).collect()
        }
        Some(_) => config.number(key, 1..=sizes.iter().product())?.and_then(|rows| run_of(rows, sizes)),
    };
    let rule = || {
        format!(
            "must be whole inner axes and a part of the next, of rows that are {}",
            sizes.iter().join("x")
        )
    };
    extents.filter(is_within).map(Some).ok_or_else(|| config.refuse(key, rule()))
}

fn run_of(mut rows: usize, sizes: &[usize]) -> Option<Vec<usize>> {
    let mut extents = vec![1; sizes.len()];
    for (extent, &size) in extents.iter_mut().zip(sizes).rev() {
        *extent = rows.min(size);
        rows = rows.is_multiple_of(*extent).then(|| rows / *extent)?;
    }
    (rows == 1).then_some(extents)
}
