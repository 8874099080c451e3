//! Checks a plan without trusting the order or the packing that the planners worked out.
//!
//! The planners reason forwards, with clocks and a graph of conflicts. The checks work out
//! backwards what each task leads to, and then replay the tasks over the bytes that they touch.
//! Which accesses conflict is found by the same walk as for planning; the tests hold that against brute force.

use rangemap::RangeMap;

use crate::dependence::{in_order, with_nearest_writers};
use crate::{Access, Slot, Usage};

/// Two tasks that touch the same bytes, one of them writing, with nothing to order them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Race {
    pub earlier: usize,
    pub later: usize,
    pub buffer: usize,
}

/// Two buffers that share bytes, though a task of the first may not have ended when a task of the
/// second starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overlap {
    /// The one that is touched first, then the other.
    pub buffers: [usize; 2],
    /// A task of each.
    pub tasks: [usize; 2],
}

/// Checks that streams and events order every pair of conflicting accesses.
pub fn streams(slots: &[Slot], tasks: &[Vec<Access>]) -> Result<(), Race> {
    let paths = Paths::new(slots);
    let mut races = Vec::new();
    let mut check = |task: usize, access: &Access, writer: usize| {
        let (earlier, later) = (task.min(writer), task.max(writer));
        if !paths.leads(earlier, later) {
            races.push(Race { earlier, later, buffer: access.buffer });
        }
    };
    with_nearest_writers(in_order(tasks), &mut check);
    with_nearest_writers(in_order(tasks).rev(), &mut check);
    races.into_iter().min_by_key(|race| (race.later, race.earlier)).map_or(Ok(()), Err)
}

/// Checks that buffers share bytes only if one is done with before the other is first touched.
pub fn packing(slots: &[Slot], buffers: &[Usage], offsets: &[u64]) -> Result<(), Overlap> {
    let paths = Paths::new(slots);
    // A buffer's first and last task on each stream stand for all of them.
    let one_per_stream = |tasks: &mut dyn Iterator<Item = &usize>| {
        let mut chosen: Vec<usize> = Vec::new();
        for &task in tasks {
            if chosen.iter().all(|&other| slots[other].stream != slots[task].stream) {
                chosen.push(task);
            }
        }
        chosen
    };
    let last_tasks: Vec<_> =
        buffers.iter().map(|usage| one_per_stream(&mut usage.tasks.iter().rev())).collect();
    let mut by_start: Vec<usize> =
        (0..buffers.len()).filter(|&buffer| !buffers[buffer].tasks.is_empty()).collect();
    by_start.sort_by_key(|&buffer| buffers[buffer].tasks[0]);

    let mut owners: RangeMap<u64, usize> = RangeMap::new();
    for buffer in by_start {
        let first_tasks = one_per_stream(&mut buffers[buffer].tasks.iter());
        let bytes = offsets[buffer]..offsets[buffer].saturating_add(buffers[buffer].bytes);
        if bytes.is_empty() {
            continue;
        }
        for (_, &previous) in owners.overlapping(&bytes) {
            for &last in &last_tasks[previous] {
                if let Some(&first) = first_tasks.iter().find(|&&first| !paths.leads(last, first)) {
                    return Err(Overlap { buffers: [previous, buffer], tasks: [last, first] });
                }
            }
        }
        owners.insert(bytes, buffer);
    }
    Ok(())
}

/// For each task and stream, the first task on that stream that has to wait for it.
struct Paths<'a> {
    slots: &'a [Slot],
    first_reached: Vec<Vec<usize>>,
}

impl<'a> Paths<'a> {
    fn new(slots: &'a [Slot]) -> Self {
        let stream_count = slots.iter().map(|slot| slot.stream + 1).max().unwrap_or(0);
        let mut last_on_stream = vec![None; stream_count];
        let previous: Vec<Option<usize>> =
            slots.iter().enumerate().map(|(task, slot)| last_on_stream[slot.stream].replace(task)).collect();
        let mut first_reached = vec![vec![usize::MAX; stream_count]; slots.len()];
        for (task, slot) in slots.iter().enumerate().rev() {
            let mut reached = first_reached[task].clone();
            reached[slot.stream] = task;
            for &earlier in slot.waits.iter().chain(&previous[task]) {
                for (first, &through_task) in first_reached[earlier].iter_mut().zip(&reached) {
                    *first = through_task.min(*first);
                }
            }
        }
        Self { slots, first_reached }
    }

    fn leads(&self, from: usize, to: usize) -> bool {
        self.first_reached[from][self.slots[to].stream] <= to
    }
}
