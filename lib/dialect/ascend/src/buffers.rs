//! `double-buffer` and `allocate-buffers`: how many copies each on-chip buffer gets, and where.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use anyhow::Result;
use ge_ir::{Module, Operation, Options, Pass, func, scf};
use ge_isa::Space;
use ge_plan::{Buffer, Packing, pack_within};
use itertools::Itertools;

use crate::Alloc;
use crate::kernel::{SYNCHRONIZED, kernels};

pub const DOUBLE_BUFFER: Pass = Pass::new(
    "double-buffer",
    "Gives on-chip buffers in loops the slots they want, where those fit",
    double_buffer,
);
pub const ALLOCATE: Pass = Pass::new("allocate-buffers", "Gives each on-chip buffer its address", allocate);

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
}

/// Which buffers may have the same address. Sharing makes pipes wait for each other.
#[derive(Clone, Copy)]
enum Sharing {
    Never,
    BetweenLoopNests,
    BetweenLifetimes,
}

fn double_buffer(module: &mut Module, _: &Options) -> Result<()> {
    let target = ge_kernel::target_of(module)?;
    for kernel in kernels(module)?.into_iter().filter(|kernel| !kernel.has_attribute(SYNCHRONIZED)) {
        let positions = Positions::new(kernel);
        for (space, allocs) in by_space(kernel) {
            let can_rotate =
                |alloc: &Alloc| alloc.address().is_none() && alloc.ancestor::<scf::For>().is_some();
            let mut granted = Vec::new();
            for &alloc in &allocs {
                if let Some(slots) = alloc.wants().filter(|_| can_rotate(&alloc)) {
                    granted.push(alloc.set_slots(slots));
                }
                alloc.remove_attribute("wants");
            }
            granted.sort_by_key(|alloc| alloc.total_bytes());
            let capacity = target.capacity(space) as u64;
            while let Some(largest) = granted.pop()
                && positions.pack(&allocs, Sharing::BetweenLoopNests, capacity).bytes > capacity
            {
                largest.remove_attribute("slots");
            }
        }
    }
    Ok(())
}

fn allocate(module: &mut Module, _: &Options) -> Result<()> {
    let target = ge_kernel::target_of(module)?;
    for kernel in kernels(module)? {
        let positions = Positions::new(kernel);
        for (space, allocs) in by_space(kernel) {
            // Addresses that the kernel's author chose stay, and the rest go above them.
            let end = |alloc: &Alloc| Some(alloc.address()? + alloc.total_bytes());
            let start = allocs.iter().filter_map(end).max().unwrap_or(0);
            let allocs = allocs.into_iter().filter(|alloc| alloc.address().is_none()).collect_vec();
            let capacity = target.capacity(space) as usize;
            let room = capacity.saturating_sub(start) as u64;

            let mut packing = positions.pack(&allocs, Sharing::Never, room);
            // Flags that are already there know nothing of sharing.
            for sharing in [Sharing::BetweenLoopNests, Sharing::BetweenLifetimes] {
                if packing.bytes > room && !kernel.has_attribute(SYNCHRONIZED) {
                    packing = positions.pack(&allocs, sharing, room);
                }
            }
            let needed = start + packing.bytes as usize;
            if needed > capacity {
                return Err(kernel.error(format!(
                    "kernel @{} needs {needed} bytes of {space}, and the target has {capacity}\n  \
                     help: use smaller tiles",
                    kernel.sym_name()
                )));
            }
            for (alloc, offset) in allocs.into_iter().zip(packing.offsets) {
                alloc.set_address(start + offset as usize);
            }
        }
    }
    Ok(())
}

fn by_space(kernel: func::Func<'_>) -> BTreeMap<Space, Vec<Alloc<'_>>> {
    kernel.descendants::<Alloc>().into_iter().into_group_map_by(|alloc| alloc.space()).into_iter().collect()
}

/// Each op's number in the kernel's text.
struct Positions<'ir>(HashMap<Operation<'ir>, usize>);

impl<'ir> Positions<'ir> {
    fn new(kernel: func::Func<'ir>) -> Self {
        Self(kernel.descendants().into_iter().zip(0..).collect())
    }

    /// The numbers of an op and of all that it holds.
    fn extent(&self, op: Operation<'ir>) -> RangeInclusive<usize> {
        let last_inside =
            |op: &Operation<'ir>| op.blocks().into_iter().rev().find_map(|block| block.last_op());
        let last = std::iter::successors(Some(op), last_inside).last().unwrap_or(op);
        self.0[&op]..=self.0[&last]
    }

    fn lifetime(&self, alloc: Alloc<'ir>, sharing: Sharing) -> RangeInclusive<usize> {
        let loops = std::iter::successors(alloc.ancestor::<scf::For>(), |inner| inner.ancestor());
        match (sharing, loops.last()) {
            (Sharing::Never, _) => 0..=0,
            (Sharing::BetweenLoopNests, Some(outermost)) => self.extent(*outermost),
            _ => {
                let users =
                    alloc.buffer().users().into_iter().filter_map(|user| user.ancestor_in(alloc.block()));
                let ends = users.flat_map(|user| <[usize; 2]>::from(self.extent(user).into_inner()));
                ends.minmax().into_option().map_or(self.extent(*alloc), |(first, last)| first..=last)
            }
        }
    }

    fn pack(&self, allocs: &[Alloc<'ir>], sharing: Sharing, capacity: u64) -> Packing {
        let buffer = |&alloc: &Alloc<'ir>| {
            let (first, last) = self.lifetime(alloc, sharing).into_inner();
            Buffer { bytes: alloc.total_bytes() as u64, first, last }
        };
        let alignment = allocs.first().map_or(1, |alloc| alloc.space().alignment());
        pack_within(&allocs.iter().map(buffer).collect_vec(), alignment as u64, capacity)
    }
}
