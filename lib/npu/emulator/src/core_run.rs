//! What a launch reports of one core.

use std::ops::Range;

use ge_target::CoreKind;

use crate::PIPES;
use crate::trace::Event;

/// What one core did in a task. Times are cycles from its first instruction, after any start-up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CoreRun {
    /// `None` on a coupled chip.
    pub kind: Option<CoreKind>,
    /// When its last result became visible.
    pub cycles: u64,
    /// How long each pipe was busy. Waiting does not count.
    pub busy: [u64; PIPES],
    /// How long each pipe stood still for each reason, before its last instruction ended.
    pub stalls: [[u64; STALLS]; PIPES],
    /// The instructions that it executed, of all kinds.
    pub instructions: u64,
    /// With [`crate::Trace::Spans`], when each pipe but the scalar one was busy. Where there are
    /// very many spans, those that lie closest are joined.
    pub spans: [Vec<Range<u64>>; PIPES],
    /// For each of those spans, the main reason for the gap before it.
    pub gaps: [Vec<Stall>; PIPES],
    /// With [`crate::Trace::Instructions`], its first NPU instructions.
    pub events: Vec<Event>,
    /// The NPU instructions that `events` had no room for.
    pub events_left_out: u64,
}

/// Why a pipe stands still.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// It waits for lines that missed L2, or for a flag from a pipe that does.
    Dram,
    /// It waits for another pipe's flag, or the scalar unit does.
    Flag,
    /// The scalar unit is held by a full queue, and so issues nothing.
    Queue,
    /// The scalar unit is still computing its next instruction.
    Scalar,
    /// A `barrier` or a `set_flag` waits for the pipe's own results.
    Latency,
    /// The core is at a `sync_all` or a `cross_wait`.
    Cores,
}

impl Stall {
    /// In the order of `self as usize`.
    pub const ALL: [Self; 6] =
        [Self::Dram, Self::Flag, Self::Queue, Self::Scalar, Self::Latency, Self::Cores];
}

/// The number of reasons. Arrays of this length are indexed by `Stall as usize`.
pub const STALLS: usize = Stall::ALL.len();
