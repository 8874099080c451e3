//! Gives buffers offsets so that those which are live together do not overlap.
//!
//! A greedy pass comes first. If it misses the lower bound, a search goes on from there. The
//! search is limited by steps and not by time, so every machine finds the same packing.

mod conflicts;
mod greedy;
mod problem;
mod search;

use conflicts::Conflicts;
pub use problem::Packing;
use problem::Problem;

use crate::buffer::{Buffer, Usage, peak};
use crate::streams::HappensBefore;

/// Steps of search for a compilation: about a tenth of a second at worst.
const COMPILE_STEPS: u64 = 30_000_000;
/// Further steps, so that a long list gets as many tries as a short one.
const STEPS_PER_BUFFER: u64 = 10_000;

/// Packs as tightly as it can. Sizes are rounded up to `alignment`, and so are offsets.
pub fn pack(buffers: &[Buffer], alignment: u64) -> Packing {
    pack_within(buffers, alignment, 0)
}

/// As [`pack`], but any packing within `capacity` will do. The result is larger if none is found.
pub fn pack_within(buffers: &[Buffer], alignment: u64, capacity: u64) -> Packing {
    let buffers: Vec<Buffer> = buffers
        .iter()
        .map(|buffer| Buffer { bytes: buffer.bytes.next_multiple_of(alignment), ..*buffer })
        .collect();
    pack_each_aligned(&buffers, &vec![1; buffers.len()], capacity, COMPILE_STEPS)
}

/// Gives each buffer an offset that is a multiple of its own alignment. Sizes stay as they are.
pub(crate) fn pack_each_aligned(
    buffers: &[Buffer],
    alignments: &[u64],
    capacity: u64,
    steps: u64,
) -> Packing {
    match Conflicts::among(buffers, |_, _| true) {
        Some(conflicts) => Problem { buffers, alignments, conflicts: &conflicts }.solve(capacity, steps),
        None => greedy::in_time_order(buffers, alignments),
    }
}

/// Packs the buffers of tasks that run side by side. Two share bytes only if every task of one
/// happens before every task of the other. Each buffer must have a task.
pub fn pack_across_streams(usages: &[Usage], order: &HappensBefore, alignment: u64) -> Packing {
    let lifetime = |usage: &Usage| Buffer {
        bytes: usage.bytes.next_multiple_of(alignment),
        first: usage.tasks[0],
        last: usage.tasks[usage.tasks.len() - 1],
    };
    let buffers: Vec<Buffer> = usages.iter().map(lifetime).collect();
    let spans: Vec<_> = usages.iter().map(|usage| order.span(&usage.tasks)).collect();
    // In list order, a buffer is at risk until the last task that may run beside one of its own.
    let at_risk: Vec<Buffer> = (buffers.iter().zip(&spans))
        .map(|(buffer, span)| Buffer { last: order.last_task_not_after(span), ..*buffer })
        .collect();
    let alignments = vec![1; buffers.len()];
    match Conflicts::among(&at_risk, |earlier, later| !spans[earlier].precedes(&spans[later])) {
        Some(conflicts) => Problem { buffers: &buffers, alignments: &alignments, conflicts: &conflicts }
            .solve(0, COMPILE_STEPS),
        None => greedy::in_time_order(&at_risk, &alignments),
    }
}

impl Problem<'_> {
    fn solve(self, capacity: u64, steps: u64) -> Packing {
        let greedy = greedy::largest_first(self);
        let goal = capacity.max(peak(self.buffers).bytes);
        if greedy.bytes <= goal {
            return greedy;
        }
        search::improve(self, greedy, goal, steps + STEPS_PER_BUFFER * self.buffers.len() as u64)
    }
}
