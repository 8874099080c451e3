//! What an NPU instruction must satisfy before it may execute. Breaking a rule is a trap.

use ge_isa::{BLOCK_BYTES, COUNTERS, CoreKind, Footprint, Instr, MAX_BURSTS, MERGED_LISTS, PAIR_BYTES};
use ge_target::Target;

use crate::fault::{Fault, Outcome, trap, trap_with};

const BLOCK: u64 = BLOCK_BYTES as u64;

/// The trap for an instruction that `core` does not have.
#[cold]
pub(crate) fn missing(instr: &Instr, target: &Target, core: Option<CoreKind>) -> Box<Fault> {
    match core {
        Some(kind) if target.runs(instr) => {
            trap_with(format_args!("it is for the other kind of core, and this is a {kind} core"))
        }
        Some(_) => trap_with(format_args!(
            "{} has no such path: its Cube and Vector cores share only GM",
            target.name
        )),
        None => trap_with(format_args!("only a split chip has it, and {} is coupled", target.name)),
    }
}

/// Checks the operands that are not addresses.
#[inline]
pub(crate) fn check_operands(instr: &Instr, target: &Target) -> Outcome {
    match *instr {
        Instr::SetFlag { id, .. } | Instr::WaitFlag { id, .. } if id >= target.flags as u64 => {
            trap!("{} has {} flags for each pair of pipes", target.name, target.flags)
        }
        Instr::CrossSet { id, .. } | Instr::CrossWait { id } if id >= COUNTERS as u64 => {
            trap!("there are {COUNTERS} counters in each direction")
        }
        Instr::FixPipe { to, dst, rows, columns, src_stride, row_stride, group, group_stride, .. }
        | Instr::FixPipeScaled {
            to, dst, rows, columns, src_stride, row_stride, group, group_stride, ..
        } if rows * columns > 0 => {
            let size = to.bytes() as u64;
            if group == 0 || (group < columns && !(group * size).is_multiple_of(BLOCK)) {
                trap!("a group must be a whole number of blocks, or hold all the columns");
            }
            if !(dst | row_stride | group_stride).is_multiple_of(size) {
                trap!("the destination is out of alignment for {to}");
            }
            if columns > 16 && src_stride < rows * 64 {
                trap!("the columns of fractals overlap in L0C");
            }
            let width = group.min(columns) * size;
            if (rows > 1 && row_stride < width) || (group < columns && group_stride < width) {
                trap!("a stride is shorter than a burst");
            }
            Ok(())
        }
        Instr::CopyOut { atomic: Some(dtype), dst, bytes, dst_stride, .. }
            if !(dst | bytes | dst_stride).is_multiple_of(dtype.bytes() as u64) =>
        {
            trap!("the sums are out of alignment for {dtype}")
        }
        Instr::CopyIn { bursts, bytes, dst_stride, src_stride, .. }
        | Instr::CopyOut { bursts, bytes, dst_stride, src_stride, .. }
        | Instr::CopyToL1 { bursts, bytes, dst_stride, src_stride, .. }
        | Instr::CopyToUb { bursts, bytes, dst_stride, src_stride, .. } => {
            check_bursts(bursts, bytes, dst_stride.min(src_stride))
        }
        Instr::LoadImage {
            bursts, bytes, dst_stride, src_stride, first, channels, height, width, ..
        } => {
            if channels * height * width == 0 || !(first | bytes | src_stride).is_multiple_of(4) {
                trap!("the image is empty, or a burst is out of alignment for f32");
            }
            check_bursts(bursts, bytes, dst_stride.min(src_stride))
        }
        Instr::LoadNz { rows, bytes, dst_stride, src_stride, .. } => {
            if bytes > BLOCK && dst_stride < rows * BLOCK {
                trap!("the columns of blocks overlap in L1");
            }
            check_bursts(rows, bytes, src_stride)
        }
        Instr::Img2Col { out_width, kernel_h, kernel_w, rows, k_blocks, .. }
            if rows * k_blocks > 0 && out_width * kernel_h * kernel_w == 0 =>
        {
            trap!("the kernel and the output must not be empty")
        }
        Instr::Drain { to, group, .. }
            if group == 0 || !(group * to.bytes() as u64).is_multiple_of(BLOCK) =>
        {
            trap!("a group must be a whole number of blocks")
        }
        Instr::VCompressStride { first, step, .. } if !matches!(step, 2 | 4) || first >= step => {
            trap!("the step must be 2 or 4, and the first lane less than that")
        }
        Instr::VMerge { lists, length, last_length, .. }
            if !(1..=MERGED_LISTS as u64).contains(&lists)
                || !((length | last_length) * PAIR_BYTES as u64).is_multiple_of(BLOCK) =>
        {
            trap!("it merges 1 to {MERGED_LISTS} lists, each of whole blocks")
        }
        _ => Ok(()),
    }
}

fn check_bursts(count: u64, bytes: u64, least_stride: u64) -> Outcome {
    if count > MAX_BURSTS as u64 {
        trap!("a move has at most {MAX_BURSTS} bursts");
    }
    if count > 1 && least_stride < bytes {
        trap!("a stride is shorter than a burst");
    }
    Ok(())
}

/// Checks the bounds and alignment of an access to an on-chip buffer.
#[inline]
pub(crate) fn check_on_chip(address: u64, footprint: &Footprint, target: &Target) -> Outcome {
    let space = footprint.space;
    let alignment = space.alignment() as u64;
    if address & (alignment - 1) != 0 {
        trap!("{space}:{address:#x} is out of alignment: it must be a multiple of {alignment}");
    }
    if !(footprint.offset | footprint.inner.stride | footprint.outer.stride).is_multiple_of(BLOCK) {
        trap!("a stride in {space} is out of alignment: it must be a multiple of {BLOCK}");
    }
    let (extent, capacity) = (footprint.extent(), target.capacity(space));
    if address.saturating_add(extent) > capacity as u64 {
        trap!("{extent} bytes at {space}:{address:#x} are out of bounds: {space} has {capacity} bytes");
    }
    Ok(())
}
