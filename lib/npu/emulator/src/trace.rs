//! Optional records of when a core's pipes worked, bounded in size.

use std::ops::Range;

use ge_isa::Instr;

use crate::run::CoreRun;
use crate::timing::Slot;

const MOST_SPANS: usize = 128;
const MOST_EVENTS: usize = 20_000;

/// How much a launch records about each core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trace {
    #[default]
    Off,
    /// When each pipe was busy.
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
    /// When it held its pipe, after any wait.
    pub busy: Range<u64>,
    /// When its latency had passed.
    pub visible: u64,
}

pub(crate) struct Recorder {
    level: Trace,
    /// For each pipe, the longest gap that does not start a new span.
    joined_gap: [u64; crate::PIPES],
    pub run: CoreRun,
}

impl Recorder {
    pub fn new(level: Trace) -> Self {
        Self { level, joined_gap: [0; crate::PIPES], run: CoreRun::default() }
    }

    #[inline]
    pub fn record(&mut self, address: u64, instr: &Instr, slot: Slot) {
        if self.level == Trace::Off {
            return;
        }
        if !matches!(
            instr,
            Instr::SyncAll {} | Instr::SetFlag { .. } | Instr::WaitFlag { .. } | Instr::Barrier { .. }
        ) {
            self.add_span(instr.pipe() as usize, slot.start..slot.end);
        }
        if self.level < Trace::Instructions {
            return;
        }
        if self.run.events.len() < MOST_EVENTS {
            let Slot { issued, start, end, visible } = slot;
            self.run.events.push(Event { address, instr: *instr, issued, busy: start..end, visible });
        } else {
            self.run.events_left_out += 1;
        }
    }

    fn add_span(&mut self, pipe: usize, span: Range<u64>) {
        let (spans, gap) = (&mut self.run.spans[pipe], &mut self.joined_gap[pipe]);
        match spans.last_mut() {
            Some(last) if span.start <= last.end + *gap => last.end = span.end,
            _ => spans.push(span),
        }
        while spans.len() > MOST_SPANS {
            *gap = *gap * 2 + 1;
            spans.dedup_by(|next, kept| {
                let joins = next.start <= kept.end + *gap;
                if joins {
                    kept.end = next.end;
                }
                joins
            });
        }
    }
}
