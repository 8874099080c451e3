//! The copies of an on-chip buffer, and `double-buffer`, which turns `wants` into `slots`.

use anyhow::Result;
use ge_ir::{Module, Options, Pass, func, scf};
use ge_target::Target;

use crate::Alloc;
use crate::buffers::{Positions, Sharing, by_space};
use crate::kernel::{SYNCHRONIZED, kernels};

pub const DOUBLE_BUFFER: Pass = Pass::new(
    "double-buffer",
    "Gives on-chip buffers in loops as many of the slots they want as fit",
    double_buffer,
);

pub const MAX_SLOTS: usize = 32;

impl Alloc<'_> {
    pub fn slot_count(self) -> usize {
        self.slots().unwrap_or(1)
    }

    /// The distance between two slots.
    pub fn slot_bytes(self) -> usize {
        self.bytes().next_multiple_of(self.space().alignment())
    }

    pub fn total_bytes(self) -> usize {
        self.slot_count() * self.slot_bytes()
    }

    fn set_slot_count(self, count: usize) {
        if count > 1 {
            self.set_slots(count);
        } else {
            self.remove_attribute("slots");
        }
    }
}

fn double_buffer(module: &mut Module, _: &Options) -> Result<()> {
    let target = ge_kernel::target_of(module)?;
    kernels(module)?.into_iter().for_each(|kernel| grant_slots(kernel, &target));
    Ok(())
}

fn grant_slots(kernel: func::Func, target: &Target) {
    let positions = Positions::new(kernel);
    for (space, allocs) in by_space(kernel) {
        let mut granted = Vec::new();
        for &alloc in &allocs {
            let Some(wanted) = alloc.wants() else { continue };
            alloc.remove_attribute("wants");
            // Outside a loop, only the first slot would ever be used.
            if alloc.ancestor::<scf::For>().is_none() {
                continue;
            }
            if kernel.has_attribute(SYNCHRONIZED) {
                warn_of_fewer(alloc, wanted, "its kernel already has its flags");
            } else if alloc.address().is_some() {
                warn_of_fewer(alloc, wanted, "it already has its address");
            } else {
                granted.push((alloc, alloc.slot_count().min(wanted)..=wanted));
                alloc.set_slots(wanted);
            }
        }

        let capacity = target.capacity(space) as u64;
        let largest_that_can_shrink = || {
            let shrinkable = granted.iter().filter(|(alloc, counts)| alloc.slot_count() > *counts.start());
            shrinkable.map(|(alloc, _)| *alloc).max_by_key(|alloc| alloc.total_bytes())
        };
        while let Some(largest) = largest_that_can_shrink()
            && positions.pack(&allocs, Sharing::BetweenLoopNests, capacity).bytes > capacity
        {
            largest.set_slot_count(largest.slot_count() - 1);
        }
        let reason = format!("no more fit in the {capacity} bytes of {space}");
        for (alloc, counts) in granted {
            warn_of_fewer(alloc, *counts.end(), &reason);
        }
    }
}

fn warn_of_fewer(alloc: Alloc, wanted: usize, reason: &str) {
    let (title, bytes, count) = (alloc.title(), alloc.slot_bytes(), alloc.slot_count());
    if count < wanted {
        tracing::warn!(
            "{title} wants {wanted} slots of {bytes} bytes and gets {count}, since {reason}\n  \
             help: write `slots N` to get exactly N, or an error"
        );
    }
}
