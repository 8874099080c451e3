//! `allocate-buffers`: where each on-chip buffer lies.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use anyhow::{Error, Result};
use ge_ir::{Module, Operation, Options, Pass, func, scf};
use ge_isa::Space;
use ge_plan::{Buffer, Packing, pack_within, peak};
use itertools::Itertools;

use crate::kernel::{SYNCHRONIZED, kernels};
use crate::{Alloc, Earlier};

pub const ALLOCATE: Pass = Pass::new("allocate-buffers", "Gives each on-chip buffer its address", allocate);

/// The attribute of an alloc that messages call it by.
pub const NAME: &str = "name";
/// How many buffers a refusal lists.
const MOST_LISTED: usize = 12;

impl Alloc<'_> {
    /// For a message: `buffer "weights"`, or `the buffer at ops.mlir:3:8`.
    pub fn title(self) -> String {
        match self.attribute::<String>(NAME) {
            Ok(Some(name)) => format!("buffer {name:?}"),
            _ => format!("the buffer at {}", self.describe()),
        }
    }
}

/// Which buffers may have the same address. Sharing makes pipes wait for each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Never,
    BetweenLoopNests,
    BetweenLifetimes,
}

fn allocate(module: &mut Module, _: &Options) -> Result<()> {
    let target = ge_kernel::target_of(module)?;
    for kernel in kernels(module)? {
        let positions = Positions::new(kernel);
        for (space, allocs) in by_space(kernel) {
            // Addresses that the kernel's author chose stay, and the rest go above them.
            let end = |alloc: &Alloc| Some(alloc.address()? + alloc.total_bytes());
            let (placed, allocs): (Vec<_>, Vec<_>) =
                allocs.into_iter().partition(|alloc| end(alloc).is_some());
            let start = placed.iter().filter_map(end).max().unwrap_or(0);
            let capacity = target.capacity(space) as usize;
            let room = capacity.saturating_sub(start) as u64;

            let mut sharing = Sharing::Never;
            let mut packing = positions.pack(&allocs, sharing, room);
            // Flags that are already there know nothing of sharing.
            for more in [Sharing::BetweenLoopNests, Sharing::BetweenLifetimes] {
                if packing.bytes > room && !kernel.has_attribute(SYNCHRONIZED) {
                    sharing = more;
                    packing = positions.pack(&allocs, sharing, room);
                }
            }
            let needed = start + packing.bytes as usize;
            if needed > capacity {
                let culprits = [placed, positions.live_at_peak(&allocs, sharing)].concat();
                return Err(refusal(kernel, space, [needed, capacity], culprits));
            }
            for (alloc, offset) in allocs.into_iter().zip(packing.offsets) {
                alloc.set_address(start + offset as usize);
            }
        }
    }
    Ok(())
}

fn refusal(
    kernel: func::Func,
    space: Space,
    [needed, capacity]: [usize; 2],
    mut culprits: Vec<Alloc>,
) -> Error {
    culprits.sort_by_key(|alloc| Reverse(alloc.total_bytes()));
    let line = |alloc: &Alloc| {
        let slots = alloc.slots().map(|slots| format!("{slots} slots of ")).unwrap_or_default();
        let address = alloc.address().map(|address| format!(" at {address}")).unwrap_or_default();
        format!("{}: {slots}{} bytes{address}", alloc.title(), alloc.slot_bytes())
    };
    let unlisted = culprits.len().saturating_sub(MOST_LISTED);
    let rest = (unlisted > 0).then(|| format!("and {unlisted} more"));
    kernel.error(format!(
        "kernel @{} needs {needed} bytes of {space}, and the target has {capacity}\n  {}\n  \
         help: use smaller tiles{}",
        kernel.sym_name(),
        culprits.iter().take(MOST_LISTED).map(line).chain(rest).join("\n  "),
        if culprits.iter().any(|alloc| alloc.slot_count() > 1) { " or fewer slots" } else { "" }
    ))
}

pub fn by_space(kernel: func::Func<'_>) -> BTreeMap<Space, Vec<Alloc<'_>>> {
    kernel.descendants::<Alloc>().into_iter().into_group_map_by(|alloc| alloc.space()).into_iter().collect()
}

/// Each op's number in the kernel's text.
pub struct Positions<'ir>(HashMap<Operation<'ir>, usize>);

impl<'ir> Positions<'ir> {
    pub fn new(kernel: func::Func<'ir>) -> Self {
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
        let outlives_an_iteration = || alloc.buffer().users().iter().any(|user| user.is::<Earlier>());
        match (sharing, loops.last()) {
            (Sharing::Never, _) => 0..=0,
            (Sharing::BetweenLoopNests, Some(outermost)) => self.extent(*outermost),
            (_, Some(outermost)) if outlives_an_iteration() => self.extent(*outermost),
            _ => {
                let users = users_of(alloc).filter_map(|user| user.ancestor_in(alloc.block()));
                let ends = users.flat_map(|user| <[usize; 2]>::from(self.extent(user).into_inner()));
                ends.minmax().into_option().map_or(self.extent(*alloc), |(first, last)| first..=last)
            }
        }
    }

    fn buffer(&self, alloc: Alloc<'ir>, sharing: Sharing) -> Buffer {
        let (first, last) = self.lifetime(alloc, sharing).into_inner();
        Buffer { bytes: alloc.total_bytes() as u64, first, last }
    }

    /// The result is larger than `capacity` if they do not fit.
    pub fn pack(&self, allocs: &[Alloc<'ir>], sharing: Sharing, capacity: u64) -> Packing {
        if sharing == Sharing::Never {
            return side_by_side(allocs);
        }
        let buffers = allocs.iter().map(|&alloc| self.buffer(alloc, sharing)).collect_vec();
        let alignment = allocs.first().map_or(1, |alloc| alloc.space().alignment());
        pack_within(&buffers, alignment as u64, capacity)
    }

    fn live_at_peak(&self, allocs: &[Alloc<'ir>], sharing: Sharing) -> Vec<Alloc<'ir>> {
        let buffers = allocs.iter().map(|&alloc| self.buffer(alloc, sharing)).collect_vec();
        let step = peak(&buffers).step;
        let live =
            allocs.iter().zip(buffers).filter(|(_, buffer)| (buffer.first..=buffer.last).contains(&step));
        live.map(|(&alloc, _)| alloc).collect()
    }
}

/// The ops that take any of its slots.
fn users_of(alloc: Alloc<'_>) -> impl Iterator<Item = Operation<'_>> {
    alloc.buffer().users().into_iter().flat_map(|user| match user.view::<Earlier>() {
        Some(earlier) => earlier.buffer().users(),
        None => vec![user],
    })
}

/// The largest first, as the packer would have it, but without looking at each pair.
fn side_by_side(allocs: &[Alloc]) -> Packing {
    let mut packing = Packing { offsets: vec![0; allocs.len()], bytes: 0 };
    let sizes = allocs.iter().map(|alloc| alloc.total_bytes() as u64);
    for (index, bytes) in sizes.enumerate().sorted_by_key(|&(_, bytes)| Reverse(bytes)) {
        packing.offsets[index] = packing.bytes;
        packing.bytes += bytes;
    }
    packing
}
