//! A core in a super kernel: what it does from one mark to the next is counted apart.

use super::{Core, Pause, Tally};
use crate::core_run::CoreRun;
use crate::script::Stretch;
use crate::task::Task;

impl<'a> Core<'a> {
    /// If it stands at a mark: the kernel's number, and whether it takes part.
    pub fn mark(&self) -> Option<(usize, bool)> {
        match self.pause? {
            Pause::Mark { kernel, takes_part } => Some((kernel, takes_part)),
            _ => None,
        }
    }

    /// Turns to the kernel of the mark at which it stands.
    pub(super) fn enter(&mut self, task: &'a Task<'a>) {
        self.end_stretch();
        self.task = task;
        self.checker.iter_mut().for_each(|checker| checker.enter(task));
        self.tally = Some(Tally {
            takes_part: matches!(self.mark(), Some((_, true))),
            busy: self.scribe.busy(),
            instructions: self.instructions,
            gm_bytes: self.finished.gm_bytes,
            cube_macs: self.finished.cube_macs,
        });
    }

    pub(super) fn end_stretch(&mut self) {
        let Some(before) = self.tally.take() else { return };
        let (busy, run) = (self.scribe.busy(), std::mem::take(&mut self.finished.run));
        let (kind, events) = (self.kind, run.events.len());
        let run = CoreRun {
            kind,
            busy: std::array::from_fn(|pipe| busy[pipe] - before.busy[pipe]),
            instructions: self.instructions - before.instructions,
            ..run
        };
        self.scribe.add_stretch(Stretch {
            run: before.takes_part.then(|| Box::new(run)),
            events,
            gm_bytes: self.finished.gm_bytes - before.gm_bytes,
            cube_macs: self.finished.cube_macs - before.cube_macs,
            ..Stretch::default()
        });
    }
}
