//! The scripts of a copy within global memory, which has no code.

use std::ops::Range;

use ge_isa::{Access, Instr, Pipe, Space};
use ge_target::{L2_LINE_BYTES, Takes, Target};

use crate::core_run::CoreRun;
use crate::gm_move::Move;
use crate::roster::Roster;
use crate::run::KernelRun;
use crate::script::Scribe;

/// A copy takes one more core for each piece of this size.
const BYTES_A_CORE: u64 = 32 << 10;
/// Keeps a move's busy time within what a script holds.
const LARGEST_MOVE: u64 = 1 << 30;

/// One of the ranges that a copy moves.
#[derive(Clone, Copy, Debug)]
pub struct Copied {
    pub from: u64,
    pub to: u64,
    pub bytes: u64,
}

impl KernelRun {
    /// A copy that is yet to be timed. Each core reads its share, and then writes it. If the
    /// place depends on an `index`, each first loads that.
    pub fn of_copy(target: &Target, ranges: &[Copied], index: Option<Range<u64>>) -> Self {
        let total: u64 = ranges.iter().map(|range| range.bytes).sum();
        let cores = total.div_ceil(BYTES_A_CORE).clamp(1, target.vector_cores() as u64);
        let pieces = ranges.iter().flat_map(|&Copied { from, to, bytes }| {
            let share = bytes.div_ceil(cores).next_multiple_of(L2_LINE_BYTES).clamp(1, LARGEST_MOVE);
            let piece = move |at| Copied { from: from + at, to: to + at, bytes: share.min(bytes - at) };
            (0..bytes).step_by(share as usize).map(piece)
        });
        let roster = Roster::new(target, Takes::Vector, cores as usize);
        let mut run = Self { gm_bytes: 2 * total, roster, ..Self::default() };
        for core in 0..cores as usize {
            let own: Vec<_> = pieces.clone().skip(core).step_by(cores as usize).collect();
            let mut scribe = Scribe::new(target);
            if let Some(Range { start, end }) = index {
                scribe.scalar_move(
                    Move::single(start, end - start),
                    Access::Read,
                    target.costs.scalar_gm_cycles,
                );
            }
            write_script(&mut scribe, &own);
            run.cores.push(CoreRun { busy: scribe.busy(), ..CoreRun::default() });
            run.scripts.push(scribe.finish());
        }
        run
    }
}

fn write_script(scribe: &mut Scribe, pieces: &[Copied]) {
    let mut issue = |instr, moved: Option<(Move, Access)>| {
        scribe.issue(&instr).expect("the flag is balanced, and each move is short enough");
        moved.into_iter().for_each(|(moved, access)| scribe.add_move(moved, access));
    };
    let (bursts, dst_stride, src_stride) = (1, 0, 0);
    for &Copied { from: src, bytes, .. } in pieces {
        let read = Instr::CopyIn { to: Space::Ub, dst: 0, src, bursts, bytes, dst_stride, src_stride };
        issue(read, Some((Move::single(src, bytes), Access::Read)));
    }
    issue(Instr::SetFlag { from: Pipe::Mte2, to: Pipe::Mte3, id: 0 }, None);
    issue(Instr::WaitFlag { from: Pipe::Mte2, to: Pipe::Mte3, id: 0 }, None);
    for &Copied { to: dst, bytes, .. } in pieces {
        let write = Instr::CopyOut { atomic: None, dst, src: 0, bursts, bytes, dst_stride, src_stride };
        issue(write, Some((Move::single(dst, bytes), Access::Write)));
    }
}
