//! Lets each kernel of a super kernel read later kernels' weights into L2, for as long as DRAM would idle.
//!
//! A weight is read in parts that each take some lines of every group. What is left of it is then spread evenly
//! over its own kernel's time, where computing can hide it.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use ge_target::Target;

use super::{Code, Facts, Launch};
use crate::program::{Home, Marker, Program, Task, View, Work};

pub const LINE_BYTES: u64 = 512;
pub const LINES_A_GROUP: u64 = 16;
/// Reading a smaller weight ahead saves less than it costs to issue.
const LEAST_BYTES: u64 = 32 << 10;
const MOST_PARTS: usize = 4;
/// The share of L2 that may be touched between reading a weight and using it.
const L2_SHARE: f64 = 0.5;
/// The share of a kernel's time in which DRAM can serve it without holding it up.
const HIDDEN_SHARE: f64 = 0.7;

/// The same `lines` of each of a weight's `groups`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    pub groups: u64,
    pub lines: Range<u64>,
}

impl Part {
    pub fn line_count(&self) -> u64 {
        self.groups * (self.lines.end - self.lines.start)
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
    /// What all tasks have touched by its end.
    touched: u64,
    may_read_ahead: bool,
}

impl Reader {
    fn missing_bytes(&self) -> u64 {
        let rest = |(view, done): &(View, u64)| view.bytes() - view.bytes() * done / LINES_A_GROUP;
        self.other_bytes + self.weights.iter().map(rest).sum::<u64>()
    }
}

pub fn plan(program: &mut Program, target: &Target, code: &mut dyn Code) -> Result<()> {
    let (mut readers, rate) = (readers(program, target, code), target.dram_rate);
    let window = (L2_SHARE * target.l2_bytes() as f64) as u64;
    for index in 0..readers.len() {
        let (reader, later) = readers[index..].split_first_mut().expect("the index is in range");
        let task = &mut program.tasks[reader.task];
        let (Work::Launch(launch), true) = (&mut task.work, reader.may_read_ahead) else { continue };
        let idle = (reader.facts.spare_cycles * rate).saturating_sub(reader.missing_bytes());
        let mut lines = (idle / LINE_BYTES).min(reader.facts.spare_lines * launch.cores as u64);
        let count = later.partition_point(|later| later.touched - reader.touched <= window);
        let (mut weights, mut parts) = (Vec::<View>::new(), Vec::<Part>::new());
        // What a kernel could not hide itself comes first.
        for hidden_share in [HIDDEN_SHARE, 0.0] {
            for user in &mut later[..count] {
                let hidden = (hidden_share * (user.facts.cycles_in_l2 * rate) as f64) as u64;
                let mut wanted = user.missing_bytes().saturating_sub(hidden) / LINE_BYTES;
                for (weight, done) in &mut user.weights {
                    let groups = weight.bytes() / (LINES_A_GROUP * LINE_BYTES);
                    let more = (lines / groups).min(wanted.div_ceil(groups)).min(LINES_A_GROUP - *done);
                    match weights.iter().position(|known| known == weight) {
                        Some(known) => parts[known].lines.end += more,
                        None if more == 0 || parts.len() == MOST_PARTS => continue,
                        None => {
                            weights.push(weight.clone());
                            parts.push(Part { groups, lines: *done..*done + more });
                        }
                    }
                    (*done, lines, wanted) =
                        (*done + more, lines - more * groups, wanted.saturating_sub(more * groups));
                }
            }
        }
        if !parts.is_empty() {
            let own = Launch {
                symbol: &launch.call.kernel,
                takes: launch.takes,
                cores: launch.cores,
                inputs: task.inputs.len(),
            };
            launch.call.kernel = code.reading_ahead(own, &parts)?;
            task.inputs.extend(weights);
        }
    }
    Ok(())
}

fn readers(program: &Program, target: &Target, code: &dyn Code) -> Vec<Reader> {
    let (mut readers, mut seen, mut touched, mut depth) = (Vec::new(), HashSet::new(), 0, 0);
    let mut arena_end = 0;
    for (index, task) in program.tasks.iter().enumerate() {
        depth += i32::from(task.marker() == Some(Marker::While))
            - i32::from(task.marker() == Some(Marker::EndWhile));
        let home = |view: &View| program.buffers[view.buffer].home;
        let fresh: Vec<_> = task
            .inputs
            .iter()
            .filter(|view| home(view).area().is_none() && seen.insert(view.buffer))
            .collect();
        let Work::Launch(launch) = &task.work else { continue };
        // A kernel has no time to read most rows of a table.
        let most_read = launch.cycles.unwrap_or(0).saturating_mul(target.dram_rate) + LEAST_BYTES;
        let is_read_whole = |view: &&View| view.bytes() <= most_read;
        let (weights, others): (Vec<_>, Vec<_>) = fresh
            .into_iter()
            .filter(is_read_whole)
            .partition(|view| matches!(home(view), Home::Weight(_)) && view.bytes() >= LEAST_BYTES);
        let grown = written_end(program, task).saturating_sub(arena_end);
        arena_end += grown;
        touched += task
            .views()
            .filter(|view| program.area(view).is_some() || is_read_whole(view))
            .map(View::bytes)
            .sum::<u64>();
        readers.push(Reader {
            task: index,
            facts: code.facts(&launch.call.kernel, launch.takes).unwrap_or_default(),
            weights: weights.into_iter().map(|weight| (weight.clone(), 0)).collect(),
            other_bytes: others.into_iter().map(View::bytes).sum::<u64>()
                + grown.min(task.written().map(View::bytes).sum()),
            touched,
            may_read_ahead: depth == 0 && task.super_kernel.is_some(),
        });
    }
    readers
}

/// How far into its area a task writes. The first write of a line misses in L2 too.
fn written_end(program: &Program, task: &Task) -> u64 {
    task.written().map(|view| program.buffers[view.buffer].offset + view.range().end).max().unwrap_or(0)
}
