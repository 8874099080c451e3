//! Sizes and lifetimes of a program's buffers.

use std::cmp::Reverse;

use anyhow::{Result, bail};
use ge_files::format_bytes;
use ge_model::MemoryPlan;
use ge_plan::Usage;
use ge_target::{L2_LINE_BYTES, Target};

use super::{Area, Buffer, BufferId, Home, Program, Task, Work};

/// Buffers start on a line of L2, so that none shares a line with another.
pub const ALIGNMENT: u64 = L2_LINE_BYTES;
/// How many tensors a refusal lists.
const TENSORS_SHOWN: usize = 5;

impl Buffer {
    /// Its size, in whole lines.
    pub fn footprint(&self) -> u64 {
        self.bytes().div_ceil(ALIGNMENT).saturating_mul(ALIGNMENT)
    }
}

impl Program {
    /// Whether each buffer is still viewed. Those that moved into another are not.
    pub fn buffers_in_use(&self) -> Vec<bool> {
        let mut in_use = vec![false; self.buffers.len()];
        for view in self.tasks.iter().flat_map(Task::views).chain(&self.outputs) {
            in_use[view.buffer] = true;
        }
        in_use
    }

    pub fn used_buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.buffers.iter().zip(self.buffers_in_use()).filter_map(|(buffer, used)| used.then_some(buffer))
    }

    /// The buffers of an area that tasks touch, and their footprints and tasks.
    pub fn usages(&self, area: Area) -> (Vec<BufferId>, Vec<Usage>) {
        let touched = self.users().into_iter().enumerate().filter(|(_, tasks)| !tasks.is_empty());
        touched
            .filter(|&(buffer, _)| self.buffers[buffer].home == Home::Planned(area))
            .map(|(buffer, tasks)| (buffer, Usage { bytes: self.buffers[buffer].footprint(), tasks }))
            .unzip()
    }

    /// The first and last task of each buffer that tasks touch. Markers are not counted.
    pub fn lifetimes(&self) -> Vec<Option<(usize, usize)>> {
        let mut tasks_before = vec![0];
        for (index, task) in self.tasks.iter().enumerate() {
            tasks_before.push(tasks_before[index] + usize::from(task.marker().is_none()));
        }
        let lifetime = |users: Vec<usize>| {
            let first = tasks_before[*users.first()?];
            Some((first, tasks_before[users.last()? + 1].max(first + 1) - 1))
        };
        self.users().into_iter().map(lifetime).collect()
    }

    /// The memory figures of a placed program.
    pub fn memory_plan(&self) -> MemoryPlan {
        let end_of = |area| {
            let buffers = self.used_buffers().filter(|buffer| buffer.home == Home::Planned(area));
            buffers.map(|buffer| buffer.offset.saturating_add(buffer.footprint())).max().unwrap_or(0)
        };
        let listed = |(buffer, lifetime): (&Buffer, Option<(usize, usize)>)| {
            let (first, last) = lifetime.filter(|_| buffer.home == Home::Planned(Area::Arena))?;
            Some(ge_model::Buffer {
                name: buffer.name.clone(),
                offset: buffer.offset,
                bytes: buffer.footprint(),
                first,
                last,
            })
        };
        let buffers: Vec<_> = self.buffers.iter().zip(self.lifetimes()).filter_map(listed).collect();
        let live = |buffer: &ge_model::Buffer| ge_plan::Buffer {
            bytes: buffer.bytes,
            first: buffer.first,
            last: buffer.last,
        };
        let peak = ge_plan::peak(&buffers.iter().map(live).collect::<Vec<_>>());
        MemoryPlan {
            arena_bytes: end_of(Area::Arena),
            output_bytes: end_of(Area::Output),
            host_bytes: end_of(Area::Host),
            bytes_without_reuse: buffers.iter().map(|buffer| buffer.bytes).sum::<u64>()
                + self.bytes_overwritten(),
            lower_bound_bytes: peak.bytes,
            peak_task: (peak.bytes > 0).then_some(peak.step),
            buffers,
        }
    }

    /// What kernels that work in place would need otherwise.
    fn bytes_overwritten(&self) -> u64 {
        let launches = self.tasks.iter().filter(|task| matches!(task.work, Work::Launch(_)));
        let overwritten = launches.flat_map(|task| {
            task.outputs.iter().filter(|output| task.inputs.iter().any(|input| input.overlaps(output)))
        });
        overwritten.map(|view| view.bytes().next_multiple_of(ALIGNMENT)).sum()
    }

    /// Refuses a tensor that is by itself larger than GM. After this, sums of sizes cannot overflow.
    pub fn check_each_buffer_fits(&self, target: &Target) -> Result<()> {
        let gm = gm_bytes(target);
        let too_large: Vec<_> = self.buffers.iter().filter(|buffer| buffer.bytes() > gm).collect();
        match too_large.iter().map(|buffer| buffer.bytes()).max() {
            Some(needed) => {
                refuse(&format!("at least {}", format_bytes(needed)), too_large, target, "use smaller shapes")
            }
            None => Ok(()),
        }
    }

    /// Refuses a placed program that needs more GM than the target has.
    pub fn check_fits(&self, target: &Target) -> Result<()> {
        let (plan, in_use) = (self.memory_plan(), self.buffers_in_use());
        let total = |wanted: fn(Home) -> bool| {
            self.used_buffers().filter(|buffer| wanted(buffer.home)).map(Buffer::footprint).sum::<u64>()
        };
        let weights = total(|home| matches!(home, Home::Weight(_)));
        let edges = total(|home| matches!(home, Home::Input(_) | Home::State(_))) + plan.output_bytes;
        let needed = weights + edges + plan.arena_bytes;
        if needed <= gm_bytes(target) {
            return Ok(());
        }

        let at_peak = |(first, last)| plan.peak_task.is_some_and(|peak| (first..=last).contains(&peak));
        let lifetimes = self.lifetimes();
        let is_live = |&id: &BufferId| match self.buffers[id].home {
            Home::Planned(Area::Arena) => lifetimes[id].is_some_and(at_peak),
            Home::Planned(Area::Host) => false,
            _ => in_use[id],
        };
        let live = (0..self.buffers.len()).filter(is_live).map(|id| &self.buffers[id]).collect();
        let [all, weights, edges, arena] = [needed, weights, edges, plan.arena_bytes].map(format_bytes);
        let needed = format!("{all} (weights {weights}, inputs and outputs {edges}, arena {arena})");
        let streams_cost =
            self.tasks.iter().any(|task| task.stream > 0) && plan.arena_bytes > plan.lower_bound_bytes;
        let help = if streams_cost { "try --streams 1, or use smaller shapes" } else { "use smaller shapes" };
        refuse(&needed, live, target, help)
    }
}

fn gm_bytes(target: &Target) -> u64 {
    target.capacity(ge_isa::Space::Gm) as u64
}

fn refuse(needed: &str, mut live: Vec<&Buffer>, target: &Target, help: &str) -> Result<()> {
    live.sort_by_key(|buffer| Reverse(buffer.bytes()));
    let line = |buffer: &&Buffer| {
        format!("\n    {:?}  {}  {}", buffer.name, buffer.ty, format_bytes(buffer.bytes()))
    };
    let lines: String = live.iter().take(TENSORS_SHOWN).map(line).collect();
    bail!(
        "the model needs {needed} of global memory, and {} has {}\n  the largest live tensors:{lines}\n  \
         help: {help}, --precision fp16, or a target with more memory",
        target.name,
        format_bytes(gm_bytes(target)),
    )
}
