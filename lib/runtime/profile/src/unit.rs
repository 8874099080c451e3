//! Pipes as the views show them: on a split chip, apart for each kind of core.

use std::cmp::Reverse;

use ge_emulator::CoreRun;
use ge_isa::{CoreKind, Pipe};
use ge_runtime::TaskRun;
use ge_target::Target;

use crate::task::pipe_name;

/// One pipe of all of a task's cores of one kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Unit {
    pub kind: Option<CoreKind>,
    pub pipe: Pipe,
}

/// The chip's kinds of core.
pub fn kinds(target: &Target) -> &'static [Option<CoreKind>] {
    if target.is_split() { &[Some(CoreKind::Cube), Some(CoreKind::Vector)] } else { &[None] }
}

pub fn cores_of(ran: &TaskRun, kind: Option<CoreKind>) -> impl Iterator<Item = &CoreRun> + Clone {
    ran.cores.iter().filter(move |core| core.kind == kind)
}

/// The core of a kind that ended last, and its number. Of several, the first.
pub fn slowest_core(ran: &TaskRun, kind: Option<CoreKind>) -> Option<(usize, &CoreRun)> {
    let cores = ran.cores.iter().enumerate().filter(|(_, core)| core.kind == kind);
    cores.min_by_key(|(_, core)| Reverse(core.cycles))
}

/// Such as `core 3` or `cube core 3`.
pub fn core_name(kind: Option<CoreKind>, number: usize) -> String {
    kind.map_or_else(|| format!("core {number}"), |kind| format!("{kind} core {number}"))
}

impl Unit {
    pub fn all(target: &Target) -> impl Iterator<Item = Self> + use<> {
        kinds(target).iter().flat_map(|&kind| Pipe::of(kind).iter().map(move |&pipe| Self { kind, pipe }))
    }

    /// With msprof's name for the kind of core, if both kinds have the pipe.
    pub fn name(self) -> String {
        let is_shared = CoreKind::ALL.iter().all(|kind| kind.pipes().contains(&self.pipe));
        match self.kind.filter(|_| is_shared) {
            Some(CoreKind::Cube) => format!("AIC {}", pipe_name(self.pipe)),
            Some(CoreKind::Vector) => format!("AIV {}", pipe_name(self.pipe)),
            None => pipe_name(self.pipe),
        }
    }

    /// The mean over its cores of a count of cycles. 0 if the task has no such core.
    pub fn mean(self, ran: &TaskRun, cycles: impl Fn(&CoreRun) -> u64) -> f64 {
        let cores = cores_of(ran, self.kind);
        cores.clone().map(cycles).sum::<u64>() as f64 / cores.count().max(1) as f64
    }

    pub fn busy_cycles(self, ran: &TaskRun) -> f64 {
        self.mean(ran, |core| core.busy[self.pipe as usize])
    }

    /// The share of the slowest core's time in which it was busy.
    pub fn busy_share(self, ran: &TaskRun) -> f64 {
        self.busy_cycles(ran) / ran.cycles().max(1) as f64
    }
}
