//! Makes a kernel read other kernels' weights into L2, after its own loads.
//!
//! One byte fetches a line. It lands in a block of spare memory that nothing reads.

use std::collections::HashMap;

use anyhow::{Context, Result};
use ge_ir::func::Func;
use ge_ir::{Builder, Mapping, Operation, Value, scf};
use ge_isa::{BLOCK_BYTES, Instr, MAX_BURSTS, Pipe, Space};
use ge_target::{CoreKind, Target};
use ge_task::joining::{LINE_BYTES, Launch, Pace, Part};
use itertools::Itertools;

use crate::bounds::Analysis;
use crate::emit::{Emitter, Num};
use crate::instruction::{self, space_of};
use crate::{Alloc, Barrier, Batch, SetFlag, Turn, WaitFlag, kernel};

/// With more steps than this, each would be too small.
const MOST_STEPS: u64 = 64;
/// Room for each part's share to be rounded up.
const SPARE_SHARE: u64 = 2;

/// The load from GM that reading ahead follows, and the memory that is free beside the kernel's buffers.
pub struct Site<'ir> {
    /// The load, or the batch or the branch within a loop that holds it.
    place: Operation<'ir>,
    executions: u64,
    space: Space,
    free: std::ops::Range<usize>,
}

impl<'ir> Site<'ir> {
    pub fn find(kernel: Func<'ir>, target: &Target, cores: usize, pace: Pace) -> Option<Self> {
        let mut bounds = Analysis::new(kernel, cores);
        let mut site = |op: Operation<'ir>| {
            let (loaded, whole) = (loaded_space(op)?, op.ancestor::<Batch>().map_or(op, |batch| *batch));
            let place = loops_around(whole)
                .next()
                .map_or(Some(whole), |inner| whole.ancestor_in(inner.region().block()))?;
            let trips = loops_around(place).map(|each| bounds.of(each.upper_bound()).high.max(1) as u64);
            Some((place, trips.fold(1, u64::saturating_mul), loaded))
        };
        let sites = kernel.descendants().into_iter().filter_map(&mut site);
        let (place, executions, loaded) =
            sites.max_by_key(|site| if pace == Pace::Spread { site.1 } else { 0 })?;
        let mut ends = HashMap::new();
        for alloc in kernel.descendants::<Alloc>() {
            let end = ends.entry(alloc.space()).or_insert(0);
            *end = (alloc.address()? + alloc.total_bytes()).max(*end);
        }
        let free = |space: Space| ends.get(&space).copied().unwrap_or(0)..target.capacity(space);
        let reachable =
            [Space::Ub, Space::L1].into_iter().filter(|&space| space == loaded || !target.is_split());
        let space = reachable.max_by_key(|&space| free(space).len())?;
        Some(Self { place, executions, space, free: free(space) })
    }

    /// The first op after the load that gives another pipe work. The load's flag is set before that.
    fn end(&self) -> Option<Operation<'ir>> {
        let gives_work = |op: Operation| {
            let is_flag = op.is::<SetFlag>() || op.is::<WaitFlag>() || op.is::<Barrier>();
            !is_flag && instruction::pipe_of(op).is_ok_and(|pipe| pipe.is_some_and(|pipe| pipe != Pipe::Mte2))
        };
        let later = std::iter::successors(self.place.next(), |op| op.next());
        later.find_or_last(|&op| gives_work(op) || op.descendants().into_iter().any(gives_work))
    }

    pub fn spare_lines(&self) -> u64 {
        (self.free.len() / BLOCK_BYTES) as u64 / SPARE_SHARE
    }
}

/// The innermost first.
fn loops_around(op: Operation<'_>) -> impl Iterator<Item = scf::For<'_>> {
    std::iter::successors(op.ancestor::<scf::For>(), |inner| inner.ancestor())
}

/// Where an op brings bytes of GM to, if it does.
fn loaded_space(op: Operation) -> Option<Space> {
    let instr = instruction::read(op).ok()?.filter(|instr| instr.pipe() == Pipe::Mte2)?;
    let mut spaces = Vec::new();
    instr.map(|pointer, _, _| spaces.extend(space_of(pointer.buffer)), |_| ());
    spaces.contains(&Space::Gm).then(|| spaces.into_iter().find(|&space| space != Space::Gm))?
}

pub fn copy_of<'ir>(
    original: Func<'ir>,
    symbol: &str,
    launch: Launch,
    (pace, parts): (Pace, &[Part]),
    target: &Target,
) -> Result<Func<'ir>> {
    let old = original.entry().arguments();
    let [buffers, sizes] = kernel::buffers_and_sizes(original);
    let copy = kernel::create(
        &Builder::before(original).located(original.location()),
        symbol,
        buffers.len() + parts.len(),
        sizes.len(),
    )
    .set_private();
    for flag in [kernel::SYNCHRONIZED, kernel::HAS_RINGS, kernel::CHECK_OPERANDS] {
        copy.set_flag(flag, original.has_attribute(flag));
    }
    let mut arguments = copy.entry().arguments();
    let weights: Vec<_> = arguments.drain(1 + launch.inputs..1 + launch.inputs + parts.len()).collect();
    let mut mapping: Mapping = old.into_iter().zip(arguments.iter().copied()).collect();
    for op in original.entry().ops() {
        Builder::at_end(copy.entry()).clone_op(op, &mut mapping);
    }

    let all = target.core_count(launch.takes, launch.cores);
    let site = Site::find(copy, target, all, pace).context("a kernel that reads ahead has no load")?;
    let end = site.end().context("a block has no terminator")?;
    let emitter = Emitter::new(copy.entry(), Builder::before(end).located(copy.location()));
    let cubes = if target.is_split() { launch.takes.cores_of(CoreKind::Cube, launch.cores) } else { 0 };
    let (first, cores) =
        if target.is_split() && site.space == Space::L1 { (0, cubes) } else { (cubes, all - cubes) };
    read_ahead(
        &emitter,
        (&site, pace),
        (emitter.existing(arguments[0]) - first, cores as u64),
        parts.iter().zip(weights),
    )?;
    Ok(copy)
}

/// Each of the `cores` takes a share of each part's groups, in one step or in several.
fn read_ahead<'e, 'p>(
    emitter: &'e Emitter<'e>,
    (site, pace): (&Site<'e>, Pace),
    (core, cores): (Num<'e>, u64),
    parts: impl Iterator<Item = (&'p Part, Value<'e>)>,
) -> Result<()> {
    let int = |number: u64| emitter.int(number as i64);
    let (is_due, step, steps) = if pace == Pace::Spread && site.executions > 1 {
        let pause = site.executions.div_ceil(MOST_STEPS);
        // The count never wraps, since no block may be written twice.
        let turn = emitter.existing(Turn::build(&emitter.builder(), 1 << 40).turn());
        (turn.rem_unsigned(int(pause)).lt(1), turn.div_unsigned(int(pause)), site.executions / pause)
    } else {
        let left = |each: scf::For<'e>| {
            let [counter, step, end] = [each.region().block().argument(0), each.step(), each.upper_bound()];
            (emitter.existing(end) - emitter.existing(counter) - emitter.existing(step)).max(0)
        };
        (loops_around(site.place).map(left).fold(int(0), |all, own| all + own).lt(1), int(0), 1)
    };
    let mut outcome = Ok(());
    is_due.when(|| {
        let landing =
            Alloc::build(&emitter.builder(), site.space, site.free.len()).set_address(site.free.start);
        let mut used = 0;
        for (part, weight) in parts {
            let (lines, share) = (part.lines.end - part.lines.start, part.groups.div_ceil(cores));
            let start = used;
            used += share * lines;
            if used as usize * BLOCK_BYTES > site.free.len() {
                break;
            }
            let own = (int(part.groups) - core * int(share)).min(int(share)).max(0);
            let [first_group, last_group] =
                [step, step + 1].map(|step| (step * int(share)).div_unsigned(int(steps)).min(own));
            let bursts = (last_group - first_group).min(MAX_BURSTS);
            bursts.gt(0).when(|| {
                int(lines).repeat(|line| {
                    let group = core * int(share) + first_group;
                    let issued = emitter.issue(&Instr::CopyIn {
                        to: site.space,
                        dst: emitter
                            .start_of(landing.buffer())
                            .plus((line * int(share) + first_group + int(start)) * BLOCK_BYTES),
                        src: emitter.start_of(weight).plus(
                            (group * int(part.period) + line + int(part.lines.start)) * int(LINE_BYTES),
                        ),
                        bursts,
                        bytes: int(1),
                        dst_stride: int(BLOCK_BYTES as u64),
                        src_stride: int(part.period * LINE_BYTES),
                    });
                    outcome = std::mem::replace(&mut outcome, Ok(())).and(issued);
                });
            });
        }
    });
    outcome
}
