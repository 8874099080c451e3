//! Gives each task of a super kernel its cores, and puts a `sync_all` before each that must wait for other cores.
//!
//! Tasks keep their order. Between two `sync_all`s, those that share no bytes run side by side or one after
//! the other, and a chain of tasks of one core stays on that core.

use std::ops::Range;

use ge_target::{Takes, Target, VECTOR_CORES_A_GROUP};
use itertools::Itertools;

use super::code::Code;
use super::orders::{Duty, Member, Order};
use crate::program::{Area, Marker, Program, Task, View, Work};

/// A core copies at least this much.
const COPY_BYTES_A_CORE: usize = 32 << 10;
/// About what a task that is all latency takes.
const LEAST_CYCLES: u64 = 400;
/// A task is compared with each since the last `sync_all`, so those must be few.
const LONGEST_PHASE: usize = 64;

pub fn orders(
    program: &Program,
    tasks: &[Task],
    sizes: &[&ge_tensor::Dim],
    target: &Target,
    code: &dyn Code,
) -> Vec<Order> {
    let loads = vec![0; target.all_cores()];
    let mut planner =
        Planner { program, sizes, target, code, phase: Vec::new(), loads, members: 0, buffers: 0 };
    planner.block(&mut tasks.iter())
}

struct Planner<'a> {
    program: &'a Program,
    sizes: &'a [&'a ge_tensor::Dim],
    target: &'a Target,
    code: &'a dyn Code,
    /// The tasks since the last `sync_all`.
    phase: Vec<Placed>,
    /// Each core's cycles of those.
    loads: Vec<u64>,
    members: usize,
    buffers: usize,
}

struct Placed {
    touched: Vec<Touch>,
    cores: Vec<usize>,
}

struct Touch {
    area: Area,
    bytes: Range<u64>,
    writes: bool,
}

impl Touch {
    fn conflicts_with(&self, other: &Self) -> bool {
        let overlaps = self.bytes.start.max(other.bytes.start) < self.bytes.end.min(other.bytes.end);
        self.area == other.area && overlaps && (self.writes || other.writes)
    }
}

impl Planner<'_> {
    /// Takes the tasks up to the end of the current loop.
    fn block<'t>(&mut self, tasks: &mut impl Iterator<Item = &'t Task>) -> Vec<Order> {
        let mut orders = Vec::new();
        while let Some(task) = tasks.next() {
            match task.marker() {
                None => self.member(task, &mut orders),
                Some(Marker::While) => {
                    self.meet(&mut orders);
                    let mut body = self.block(tasks);
                    self.meet(&mut body);
                    orders.push(Order::Repeat { trips: task.trips.unwrap_or(0), body });
                }
                Some(_) => break,
            }
        }
        orders
    }

    fn meet(&mut self, orders: &mut Vec<Order>) {
        orders.extend((!self.phase.is_empty()).then_some(Order::SyncAll));
        self.phase.clear();
        self.loads.fill(0);
    }

    fn member(&mut self, task: &Task, orders: &mut Vec<Order>) {
        let (touched, (duty, takes, count, cycles)) = (self.touched(task), self.duty(task));
        let is_awaited = |earlier: &&Placed| {
            earlier
                .touched
                .iter()
                .cartesian_product(&touched)
                .any(|(theirs, ours)| ours.conflicts_with(theirs))
        };
        let awaited = self
            .phase
            .iter()
            .filter(is_awaited)
            .flat_map(|earlier| earlier.cores.clone())
            .unique()
            .collect_vec();
        let starts = 0..=self.target.available(takes) - count;
        let follows = starts
            .clone()
            .find(|&first| awaited.len() == 1 && self.cores(takes, first..first + count) == awaited);
        if (follows.is_none() && !awaited.is_empty()) || self.phase.len() >= LONGEST_PHASE {
            self.meet(orders);
        }
        // The first cores have the most tiles, so of equal places the last are least in the way.
        let load = |&first: &usize| {
            self.cores(takes, first..first + count).iter().map(|&core| self.loads[core]).max()
        };
        let first = follows.or_else(|| starts.rev().min_by_key(load)).unwrap_or(0);
        let cores = self.cores(takes, first..first + count);
        cores.iter().for_each(|&core| self.loads[core] += cycles.max(LEAST_CYCLES));
        self.phase.push(Placed { touched, cores });

        let buffers = self.buffers..self.buffers + task.views().count();
        (self.members, self.buffers) = (self.members + 1, buffers.end);
        orders.push(Order::Run(Member {
            number: self.members - 1,
            buffers,
            takes,
            cores: first..first + count,
            duty,
        }));
    }

    /// With the cores that it takes, and its cycles.
    fn duty(&self, task: &Task) -> (Duty, Takes, usize, u64) {
        let bytes = task.inputs.first().map_or(0, |source| source.bytes() as usize);
        let duty = match &task.work {
            Work::Launch(launch) => {
                let symbol = launch.call.kernel.clone();
                let weights =
                    task.inputs.iter().positions(|view| self.program.area(view).is_none()).collect();
                let sync_alls = self.code.facts(&symbol, launch.takes).map_or(0, |facts| facts.sync_alls);
                let sizes = launch
                    .sizes
                    .iter()
                    .filter_map(|size| self.sizes.iter().position(|&own| own == size))
                    .collect();
                return (
                    Duty::Call { symbol, sync_alls, weights, sizes },
                    launch.takes,
                    launch.cores,
                    launch.cycles.unwrap_or(0),
                );
            }
            Work::CopyRow => {
                let rows = task.outputs[0].ty.shape[0].as_fixed().unwrap_or(0);
                Duty::CopyRow { bytes, rows, index: task.inputs[1].ty.dtype }
            }
            _ => Duty::Copy { bytes },
        };
        let cores = (bytes / COPY_BYTES_A_CORE).clamp(1, self.target.vector_cores());
        (duty, Takes::Vector, cores, 2 * (bytes / cores) as u64 / self.target.gm_read_rate)
    }

    /// The numbers that these cores or groups have in a launch of the whole chip.
    fn cores(&self, takes: Takes, own: Range<usize>) -> Vec<usize> {
        let first_vector = self.target.all_cores() - self.target.vector_cores();
        let vectors = |each: usize| first_vector + own.start * each..first_vector + own.end * each;
        match takes {
            Takes::Vector => vectors(1).collect(),
            Takes::Groups if self.target.is_split() => {
                own.clone().chain(vectors(VECTOR_CORES_A_GROUP)).collect()
            }
            _ => own.collect(),
        }
    }

    /// Nothing writes an input or a weight.
    fn touched(&self, task: &Task) -> Vec<Touch> {
        let touch = |view: &View, writes| {
            let start = self.program.buffers[view.buffer].offset + view.offset;
            Some(Touch { area: self.program.area(view)?, bytes: start..start + view.bytes(), writes })
        };
        let reads = task.inputs.iter().filter_map(|view| touch(view, false));
        reads.chain(task.written().filter_map(|view| touch(view, true))).collect()
    }
}
