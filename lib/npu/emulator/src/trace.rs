//! Optional records of when a core's pipes worked, bounded in size.

use std::ops::Range;

use ge_isa::Instr;

pub(crate) const MOST_EVENTS: usize = 20_000;

/// How much a launch records about each core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trace {
    #[default]
    Off,
    /// When each pipe was busy, and why it was not in between.
    Spans,
    /// Those spans, and each NPU instruction.
    Instructions,
}

/// An NPU instruction that was executed. Times are cycles from the task's start.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Where it lies in the code.
    pub address: u64,
    pub instr: Instr,
    /// When the scalar unit handed it to its pipe.
    pub issued: u64,
    /// When it held its pipe, after any wait. A read that waits for DRAM holds it longer.
    pub busy: Range<u64>,
    /// When its latency had passed.
    pub visible: u64,
}
