//! A backtracking search for a packing within a capacity.
//!
//! Memory fills from the bottom up. Each unplaced buffer has a *floor*, the lowest offset that is
//! still open to it. The search takes the buffer with the lowest floor and either places it there
//! or decides that it must rest on a neighbour. A *section* is a set of buffers that are live
//! together: a branch is dead once a section's unplaced bytes no longer fit above its lowest floor.
//!
//! Early mistakes are costly to undo by backtracking, so the search restarts often. Sections that
//! overflowed gain weight, and their buffers go first the next time.

use std::collections::BTreeSet;
use std::ops::Range;

use super::conflicts::Conflicts;
use super::problem::{Packing, Problem};
use crate::buffer::Buffer;

/// How many capacities share the steps.
const ROUNDS: u64 = 8;
/// Dead ends before a restart, beyond one for each buffer.
const PATIENCE: usize = 30;
/// Restarts at one capacity for each buffer, so that tiny problems give up long before the limit.
const RESTARTS_PER_BUFFER: usize = 8;
/// What it costs to move a buffer in the queue, where looking at one costs a step.
const STEPS_PER_FLOOR: u64 = 40;
/// The floor of a buffer that has its offset.
const PLACED: u64 = u64::MAX;

/// Tries for `goal`, and failing that bisects between it and the best packing so far.
pub fn improve(problem: Problem, mut best: Packing, goal: u64, steps: u64) -> Packing {
    let mut search = Search::new(problem);
    let (mut capacity, mut missed) = (goal, goal);
    for round in 1..=ROUNDS {
        match search.fit(capacity, steps / ROUNDS * round) {
            Some(packing) => best = packing,
            None => missed = capacity,
        }
        if best.bytes <= goal {
            break;
        }
        if best.bytes <= missed + 1 {
            missed = goal;
        }
        capacity = missed.midpoint(best.bytes);
    }
    best
}

struct Section {
    buffers: Vec<u32>,
    unplaced_bytes: u64,
    weight: f64,
    /// A buffer whose floor was low enough when last checked, and so is likely to be again.
    witness: usize,
}

struct Decision {
    buffer: usize,
    /// Whether the buffer was placed at its floor. If not, its floor was raised.
    placed: bool,
    trail_length: usize,
}

struct Search<'a> {
    buffers: &'a [Buffer],
    alignments: &'a [u64],
    conflicts: &'a Conflicts,
    sections: Vec<Section>,
    /// The sections of each buffer.
    spans: Vec<Range<usize>>,
    floors: Vec<u64>,
    offsets: Vec<u64>,
    ranks: Vec<usize>,
    /// Unplaced buffers as (floor, rank, buffer).
    queue: BTreeSet<(u64, usize, usize)>,
    /// Earlier floors, as (buffer, floor).
    trail: Vec<(usize, u64)>,
    decisions: Vec<Decision>,
    steps: u64,
    random: u64,
}

impl<'a> Search<'a> {
    fn new(Problem { buffers, alignments, conflicts }: Problem<'a>) -> Self {
        let steps = crowded_steps(buffers);
        let span = |buffer: &Buffer| match buffer.bytes {
            0 => 0..0,
            _ => {
                steps.partition_point(|&step| step < buffer.first)
                    ..steps.partition_point(|&step| step <= buffer.last)
            }
        };
        let spans: Vec<_> = buffers.iter().map(span).collect();
        let empty = |_| Section { buffers: Vec::new(), unplaced_bytes: 0, weight: 0.0, witness: 0 };
        let mut sections: Vec<Section> = steps.iter().map(empty).collect();
        for (index, span) in spans.iter().enumerate() {
            for section in &mut sections[span.clone()] {
                section.buffers.push(index as u32);
                section.unplaced_bytes += buffers[index].bytes;
                section.witness = index;
            }
        }
        Self {
            buffers,
            alignments,
            conflicts,
            sections,
            spans,
            floors: vec![0; buffers.len()],
            offsets: vec![0; buffers.len()],
            ranks: vec![0; buffers.len()],
            queue: BTreeSet::new(),
            trail: Vec::new(),
            decisions: Vec::new(),
            steps: 0,
            random: 1,
        }
    }

    fn fit(&mut self, capacity: u64, step_limit: u64) -> Option<Packing> {
        for _ in 0..RESTARTS_PER_BUFFER * self.buffers.len() {
            if self.steps >= step_limit {
                break;
            }
            self.restart(capacity);
            if self.descend(capacity, step_limit) {
                return Some(Packing::new(self.offsets.clone(), self.buffers));
            }
        }
        None
    }

    /// Takes back every decision, and ranks the buffers afresh.
    fn restart(&mut self, capacity: u64) {
        while self.undo().is_some() {}
        let (length_power, size_power) = (2.0 * self.uniform(), self.uniform());
        let mut urgency = Vec::with_capacity(self.buffers.len());
        for index in 0..self.buffers.len() {
            let sections = &self.sections[self.spans[index].clone()];
            let pressure =
                |section: &Section| section.unplaced_bytes as f64 / capacity as f64 + section.weight;
            let mean = sections.iter().map(pressure).sum::<f64>() / sections.len().max(1) as f64;
            let length = sections.len() as f64;
            self.steps += sections.len() as u64;
            let size = self.buffers[index].bytes as f64;
            urgency.push(
                mean * length.powf(length_power) * size.powf(size_power) * (1.0 + 0.3 * self.uniform()),
            );
        }
        let mut order: Vec<usize> = (0..self.buffers.len()).collect();
        order.sort_by(|&a, &b| urgency[b].total_cmp(&urgency[a]));
        for (rank, &index) in order.iter().enumerate() {
            self.ranks[index] = rank;
        }
        self.queue = order.iter().enumerate().map(|(rank, &index)| (0, rank, index)).collect();
        for section in &mut self.sections {
            section.weight *= 0.9;
        }
    }

    /// Searches until all is placed, or patience or steps run out.
    fn descend(&mut self, capacity: u64, step_limit: u64) -> bool {
        let mut patience = PATIENCE + self.buffers.len();
        while let Some(&(_, _, buffer)) = self.queue.first() {
            let mut outcome = self.place(buffer, capacity);
            while let Err(section) = outcome {
                patience -= 1;
                let culprit = self.back_out_of(section);
                match culprit {
                    Some(culprit) if patience > 0 && self.steps < step_limit => {
                        outcome = self.defer(culprit, capacity)
                    }
                    _ => {
                        self.sections[section].weight += 1.0;
                        return false;
                    }
                }
            }
        }
        true
    }

    /// Undoes decisions up to the last placement that bears on `section`, and returns its buffer.
    fn back_out_of(&mut self, section: usize) -> Option<usize> {
        loop {
            let decision = self.decisions.last()?;
            let changed = &self.trail[decision.trail_length..];
            let bears =
                decision.placed && changed.iter().any(|&(buffer, _)| self.spans[buffer].contains(&section));
            let buffer = self.undo()?;
            if bears {
                return Some(buffer);
            }
        }
    }

    /// Places `buffer` at its floor. Fails with a section that then overflows.
    fn place(&mut self, buffer: usize, capacity: u64) -> Result<(), usize> {
        self.decisions.push(Decision { buffer, placed: true, trail_length: self.trail.len() });
        self.offsets[buffer] = self.floors[buffer];
        let top = self.floors[buffer] + self.buffers[buffer].bytes;
        self.raise(buffer, PLACED);
        let mut affected = self.spans[buffer].clone();
        for section in &mut self.sections[affected.clone()] {
            section.unplaced_bytes -= self.buffers[buffer].bytes;
        }
        self.steps += self.conflicts.of(buffer).len() as u64;
        for other in self.conflicts.of(buffer) {
            if self.floors[other] < top {
                self.raise(other, top.next_multiple_of(self.alignments[other]));
                affected =
                    affected.start.min(self.spans[other].start)..affected.end.max(self.spans[other].end);
            }
        }
        self.check(affected, capacity)
    }

    /// Decides that `buffer` rests on one of its unplaced neighbours.
    fn defer(&mut self, buffer: usize, capacity: u64) -> Result<(), usize> {
        self.decisions.push(Decision { buffer, placed: false, trail_length: self.trail.len() });
        let unplaced = self.conflicts.of(buffer).filter(|&other| self.floors[other] != PLACED);
        let lowest_top = unplaced.map(|other| self.floors[other] + self.buffers[other].bytes).min();
        self.steps += self.conflicts.of(buffer).len() as u64;
        let floor = lowest_top.ok_or(self.spans[buffer].start)?;
        self.raise(buffer, floor.next_multiple_of(self.alignments[buffer]));
        self.check(self.spans[buffer].clone(), capacity)
    }

    /// Fails with the first of these sections whose unplaced bytes no longer fit.
    fn check(&mut self, sections: Range<usize>, capacity: u64) -> Result<(), usize> {
        self.steps += sections.len() as u64;
        for index in sections {
            let section = &mut self.sections[index];
            let highest_floor = capacity - section.unplaced_bytes;
            if section.unplaced_bytes == 0 || self.floors[section.witness] <= highest_floor {
                continue;
            }
            self.steps += section.buffers.len() as u64;
            let mut members = section.buffers.iter().map(|&buffer| buffer as usize);
            section.witness = members.find(|&buffer| self.floors[buffer] <= highest_floor).ok_or(index)?;
        }
        Ok(())
    }

    /// Takes back the last decision, and returns its buffer.
    fn undo(&mut self) -> Option<usize> {
        let decision = self.decisions.pop()?;
        while self.trail.len() > decision.trail_length {
            let (buffer, floor) = self.trail.pop()?;
            self.set_floor(buffer, floor);
        }
        if decision.placed {
            for section in &mut self.sections[self.spans[decision.buffer].clone()] {
                section.unplaced_bytes += self.buffers[decision.buffer].bytes;
            }
        }
        Some(decision.buffer)
    }

    fn raise(&mut self, buffer: usize, floor: u64) {
        self.trail.push((buffer, self.floors[buffer]));
        self.set_floor(buffer, floor);
    }

    fn set_floor(&mut self, buffer: usize, floor: u64) {
        self.steps += STEPS_PER_FLOOR;
        self.queue.remove(&(self.floors[buffer], self.ranks[buffer], buffer));
        self.floors[buffer] = floor;
        if floor != PLACED {
            self.queue.insert((floor, self.ranks[buffer], buffer));
        }
    }

    /// The next number in 0..1 of a fixed xorshift sequence.
    fn uniform(&mut self) -> f64 {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        (self.random >> 11) as f64 / (1u64 << 53) as f64
    }
}

/// The steps whose sets of live buffers are not contained in another step's.
fn crowded_steps(buffers: &[Buffer]) -> Vec<usize> {
    let occupied = buffers.iter().filter(|buffer| buffer.bytes > 0);
    let mut changes: Vec<(usize, bool)> =
        occupied.flat_map(|buffer| [(buffer.first, false), (buffer.last, true)]).collect();
    changes.sort_unstable();
    changes.windows(2).filter(|pair| !pair[0].1 && pair[1].1).map(|pair| pair[0].0).collect()
}
