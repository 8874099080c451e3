//! Launches a super kernel, and keeps a record for each task that it carries out.

use anyhow::{Context, Result, anyhow};
use ge_emulator::{Call, Chip, Member, Progress};
use ge_model::SuperKernel;
use ge_target::Takes;
use itertools::Itertools;

use super::Device;
use crate::engine::{Placed, explain};
use crate::log::Issued;

impl Device<'_> {
    pub(super) fn super_kernel(&mut self, chip: &mut Chip, joined: &SuperKernel) -> Result<()> {
        let SuperKernel { symbol, stream, tasks } = joined;
        let code =
            self.loaded.code.as_ref().with_context(|| format!("internal error: {symbol} has no code"))?;
        let placed: Vec<_> = tasks.iter().map(|task| Placed::new(task, &self.regions)).try_collect()?;
        let members = tasks.iter().zip(&placed).map(|(task, placed)| Member {
            name: &task.name,
            symbol: task.launch().map(|launch| launch.symbol.as_str()),
            operands: &placed.operands,
            trace: self.trace_of(task),
        });
        let mut arguments = placed.iter().flat_map(|own| &own.arguments).copied().collect_vec();
        for size in tasks.iter().filter_map(|task| task.launch()).flat_map(|launch| &launch.sizes).unique() {
            arguments.push(self.regions.size(size)? as u64);
        }
        let operands =
            placed.iter().flat_map(|own| &own.operands[..own.arguments.len()]).cloned().collect_vec();
        let cores = self.model.target.cores;
        let call = Call { symbol, cores, takes: Takes::Groups, arguments: &arguments, operands: &operands };

        let (mut current, mut records) = (None, Vec::new());
        let mut observe = |progress| match progress {
            Progress::Starts(member) => {
                current = Some(&tasks[member]);
                records.extend(self.begin(&tasks[member]).err().map(Err));
            }
            Progress::HasEnded(member) => records.push(self.end(&tasks[member])),
        };
        let ran = chip.call_super_kernel(code, call, &members.collect_vec(), &self.regions.gm, &mut observe);
        let ran = ran.map_err(|fault| match current {
            Some(task) => explain(task, fault),
            None => anyhow!("{fault}"),
        })?;
        let tasks = records.into_iter().try_collect()?;
        self.log.job(Issued { name: symbol.clone(), stream: *stream, tasks }, ran.into())
    }
}
