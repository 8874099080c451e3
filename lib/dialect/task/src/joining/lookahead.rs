//! Lets each kernel of a super kernel read later kernels' weights into L2, for as long as DRAM would idle.
//!
//! A weight is read in parts that each take some lines of every group. What is left of it is then spread evenly
//! over its own kernel's time, where computing can hide it.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use ge_target::Target;
use indexmap::IndexMap;

use super::code::{Code, Facts, Launch, Pace, Part};
use crate::program::{Home, Marker, Program, Task, View, Work};

pub const LINE_BYTES: u64 = 512;
const LINES_A_GROUP: u64 = 16;
/// A smaller weight is read whole or not at all. Its kernel would lose only the latency of a miss.
const LARGE_BYTES: u64 = 64 << 10;
const MOST_PARTS: usize = 4;
/// In kernels.
const FARTHEST: usize = 128;
/// The share of its own time in which a kernel can hide DRAM. Reading that part ahead too would only delay others.
const HIDDEN_SHARE: f64 = 0.8;
/// The share of L2 that may be touched between reading a weight ahead and using it.
const L2_SHARE: f64 = 0.8;
/// DRAM also idles from a kernel's end to the next one's first load.
const HANDOVER_CYCLES: u64 = 500;

impl Part {
    /// A whole weight is one run of lines.
    fn of(weight: &View, lines: Range<u64>) -> Self {
        if lines == (0..LINES_A_GROUP) {
            return Self { groups: weight.bytes().div_ceil(LINE_BYTES), period: 1, lines: 0..1 };
        }
        Self { groups: weight.bytes() / (LINES_A_GROUP * LINE_BYTES), period: LINES_A_GROUP, lines }
    }
}

/// A launch, with what it would have to fetch.
struct Reader {
    task: usize,
    facts: Facts,
    /// The weights that it is the first to read, each with the lines of a group that have been read ahead.
    weights: Vec<(View, u64)>,
    /// What else it is the first to touch.
    other_bytes: u64,
    /// What all tasks have read of weights and inputs by its end.
    streamed: u64,
    /// Of its other operands.
    activation_bytes: u64,
    /// Its time if nothing is read ahead for it.
    cycles: u64,
    may_read_ahead: bool,
}

impl Reader {
    /// When it can read ahead, and the bytes for which DRAM then idles.
    fn idle(&self, rate: u64) -> (Pace, u64) {
        let all = self.other_bytes + self.weights.iter().map(|weight| weight.0.bytes()).sum::<u64>();
        let tail = self.cycles.saturating_mul(rate).saturating_sub(all);
        match self.facts.spare_cycles.saturating_mul(rate).checked_sub(self.missing_bytes()) {
            Some(spare) if spare > tail || all < self.facts.cycles_in_l2.saturating_mul(rate) => {
                (Pace::Spread, spare)
            }
            _ => {
                (Pace::AtEnd, tail.min(self.facts.spare_cycles.saturating_mul(rate)) + HANDOVER_CYCLES * rate)
            }
        }
    }

    fn missing_bytes(&self) -> u64 {
        let rest = |(view, done): &(View, u64)| view.bytes() - view.bytes() * done / LINES_A_GROUP;
        self.other_bytes + self.weights.iter().map(rest).sum::<u64>()
    }
}

pub fn plan(program: &mut Program, target: &Target, code: &mut dyn Code) -> Result<()> {
    let mut readers = readers(program, target, code);
    for index in 0..readers.len() {
        let (reader, later) = readers[index..].split_first_mut().expect("the index is in range");
        let task = &mut program.tasks[reader.task];
        let (Work::Launch(launch), true) = (&mut task.work, reader.may_read_ahead) else { continue };
        let (pace, idle) = reader.idle(target.dram_rate);
        let lines = (idle.max(LARGE_BYTES) / LINE_BYTES).min(reader.facts.spare_lines * launch.cores as u64);
        let mut choice = Choice { lines, parts: IndexMap::new() };
        choice.fill(reader.streamed, later, target);
        if !choice.parts.is_empty() {
            let (takes, cores, inputs) = (launch.takes, launch.cores, task.inputs.len());
            let parts: Vec<_> =
                choice.parts.iter().map(|(weight, lines)| Part::of(weight, lines.clone())).collect();
            launch.call.kernel = code.reading_ahead(
                Launch { symbol: &launch.call.kernel, takes, cores, inputs },
                pace,
                &parts,
            )?;
            task.inputs.extend(choice.parts.into_keys());
        }
    }
    Ok(())
}

/// What one kernel reads ahead, and the `lines` that it still has time for.
struct Choice {
    lines: u64,
    parts: IndexMap<View, Range<u64>>,
}

impl Choice {
    fn fill(&mut self, streamed: u64, later: &mut [Reader], target: &Target) {
        for (weight, done) in later.iter_mut().take(1).flat_map(|next| &mut next.weights) {
            if weight.bytes() < LARGE_BYTES {
                self.take(weight, done, u64::MAX);
            }
        }
        let mut activation_bytes = 0;
        for user in later.iter_mut().take(FARTHEST) {
            // Activations take each other's places.
            activation_bytes = user.activation_bytes.max(activation_bytes);
            let touched = user.streamed.saturating_sub(user.missing_bytes() / 2) + activation_bytes;
            if touched.saturating_sub(streamed) as f64 > L2_SHARE * target.l2_bytes() as f64 {
                break;
            }
            let hidden = (HIDDEN_SHARE * (user.facts.cycles_in_l2 * target.dram_rate) as f64) as u64;
            let mut wanted = user.missing_bytes().saturating_sub(hidden) / LINE_BYTES;
            for (weight, done) in user.weights.iter_mut().filter(|weight| weight.0.bytes() >= LARGE_BYTES) {
                wanted = wanted.saturating_sub(self.take(weight, done, wanted));
            }
        }
    }

    /// Adds about `wanted` lines of a weight, of whose groups so many lines are `done`. Returns how many it added.
    fn take(&mut self, weight: &View, done: &mut u64, wanted: u64) -> u64 {
        let groups = weight.bytes().div_ceil(LINES_A_GROUP * LINE_BYTES);
        let more = (self.lines / groups).min(wanted.div_ceil(groups)).min(LINES_A_GROUP - *done);
        let is_crumb = weight.bytes() < LARGE_BYTES && more < LINES_A_GROUP;
        if more == 0 || is_crumb || (self.parts.len() == MOST_PARTS && !self.parts.contains_key(weight)) {
            return 0;
        }
        self.parts.entry(weight.clone()).or_insert(*done..*done).end += more;
        (*done, self.lines) = (*done + more, self.lines - more * groups);
        more * groups
    }
}

fn readers(program: &Program, target: &Target, code: &dyn Code) -> Vec<Reader> {
    let (mut readers, mut seen, mut streamed, mut depth) = (Vec::new(), HashSet::new(), 0, 0);
    let mut arena_end = 0;
    for (index, task) in program.tasks.iter().enumerate() {
        depth += i32::from(task.marker() == Some(Marker::While))
            - i32::from(task.marker() == Some(Marker::EndWhile));
        let home = |view: &View| program.buffers[view.buffer].home;
        let fresh: Vec<_> = task
            .inputs
            .iter()
            .filter(|view| home(view).area().is_none() && view.ty.is_fixed() && seen.insert(view.buffer))
            .collect();
        let Work::Launch(launch) = &task.work else { continue };
        // A kernel has no time to read most rows of a table.
        let most_read = launch.cycles.unwrap_or(0).saturating_mul(target.dram_rate) + LARGE_BYTES;
        let is_read_whole = |view: &&View| view.bytes() <= most_read;
        let (weights, others): (Vec<_>, Vec<_>) = fresh
            .into_iter()
            .filter(is_read_whole)
            .partition(|view| matches!(home(view), Home::Weight(_)) && view.bytes() > 0);
        let grown = written_end(program, task).saturating_sub(arena_end);
        arena_end += grown;
        let (given, made): (Vec<_>, Vec<_>) = task.views().partition(|view| program.area(view).is_none());
        streamed += given.into_iter().filter(is_read_whole).map(View::bytes).sum::<u64>();
        readers.push(Reader {
            task: index,
            facts: code.facts(&launch.call.kernel, launch.takes).unwrap_or_default(),
            weights: weights.into_iter().map(|weight| (weight.clone(), 0)).collect(),
            other_bytes: others.into_iter().map(View::bytes).sum::<u64>()
                + grown.min(task.written().map(View::bytes).sum()),
            streamed,
            activation_bytes: made.into_iter().map(View::bytes).sum(),
            cycles: launch.cycles.unwrap_or(0),
            may_read_ahead: depth == 0 && task.super_kernel.is_some(),
        });
    }
    readers
}

/// How far into its area a task writes. The first write of a line misses in L2 too.
fn written_end(program: &Program, task: &Task) -> u64 {
    task.written().map(|view| program.buffers[view.buffer].offset + view.range().end).max().unwrap_or(0)
}
