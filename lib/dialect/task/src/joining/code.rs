//! What the planning of super kernels asks of the level that has the kernels' code.

use std::ops::Range;

use anyhow::Result;
use ge_target::Takes;

/// What joining needs of the kernels' code.
pub trait Code {
    /// `None` for a kernel that cannot be called from another.
    fn facts(&self, symbol: &str, takes: Takes) -> Option<Facts>;

    /// The symbol of a copy of a launch's kernel that also reads `parts` into L2. It takes their weights
    /// after its own inputs.
    fn reading_ahead(&mut self, launch: Launch, pace: Pace, parts: &[Part]) -> Result<String>;
}

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub symbol: &'a str,
    pub takes: Takes,
    pub cores: usize,
    pub inputs: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// How many each of its cores executes.
    pub sync_alls: usize,
    /// Its time if all its operands are in L2, and for how much of that it loads nothing.
    pub cycles_in_l2: u64,
    pub spare_cycles: u64,
    /// How many lines each core has the room to read ahead.
    pub spare_lines: u64,
}

/// When a kernel reads ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pace {
    /// A little with each of its own loads.
    Spread,
    /// After the last of those, since they keep DRAM busy.
    AtEnd,
}

/// The same `lines` of each of a weight's `groups`, which have `period` lines.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    pub groups: u64,
    pub period: u64,
    pub lines: Range<u64>,
}
