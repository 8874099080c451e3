//! Records when a core's pipes worked, in a bounded size.

use crate::PIPES;
use crate::core_run::{CoreRun, STALLS, Stall};
use crate::trace::Trace;

const MOST_SPANS: usize = 128;

/// The times at which an instruction passed each stage.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub issued: f64,
    pub start: f64,
    pub end: f64,
    pub visible: f64,
}

/// Adds times to a core's run while it is played.
pub(crate) struct Recorder {
    pub level: Trace,
    task_start: f64,
    /// For each pipe, the longest gap that does not start a new span.
    joined_gap: [u64; PIPES],
    /// Each pipe's stalls up to its last span.
    stalls: [[f64; STALLS]; PIPES],
    pub run: CoreRun,
}

impl Recorder {
    pub fn new(level: Trace, run: CoreRun, task_start: f64) -> Self {
        let run = CoreRun { spans: Default::default(), gaps: Default::default(), ..run };
        Self { level, task_start, joined_gap: [0; PIPES], stalls: Default::default(), run }
    }

    fn cycle(&self, time: f64) -> u64 {
        (time - self.task_start).round() as u64
    }

    pub fn time_event(&mut self, event: usize, slot: Slot) {
        let [issued, start, end, visible] =
            [slot.issued, slot.start, slot.end, slot.visible].map(|time| self.cycle(time));
        if let Some(event) = self.run.events.get_mut(event) {
            (event.issued, event.busy, event.visible) = (issued, start..end, visible);
        }
    }

    /// `stalls` are all that the pipe has had before this span.
    pub fn add_span(&mut self, pipe: usize, slot: Slot, stalls: &[f64; STALLS]) {
        let span = self.cycle(slot.start)..self.cycle(slot.end);
        let before = std::mem::replace(&mut self.stalls[pipe], *stalls);
        let (spans, reasons, gap) =
            (&mut self.run.spans[pipe], &mut self.run.gaps[pipe], &mut self.joined_gap[pipe]);
        match spans.last_mut() {
            Some(last) if span.start <= last.end + *gap => last.end = span.end,
            _ => {
                // A gap with no stall holds flags and barriers alone.
                let longer = |a: Stall, b: Stall| {
                    let [of_a, of_b] = [a, b].map(|stall| stalls[stall as usize] - before[stall as usize]);
                    if of_b > of_a { b } else { a }
                };
                reasons.push(Stall::ALL.into_iter().fold(Stall::Flag, longer));
                spans.push(span);
            }
        }
        while spans.len() > MOST_SPANS {
            *gap = *gap * 2 + 1;
            let mut all: Vec<_> = spans.drain(..).zip(reasons.drain(..)).collect();
            all.dedup_by(|(next, _), (kept, _)| {
                let joins = next.start <= kept.end + *gap;
                if joins {
                    kept.end = next.end;
                }
                joins
            });
            (*spans, *reasons) = all.into_iter().unzip();
        }
    }
}
