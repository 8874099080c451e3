//! What an NPU instruction must satisfy before it may execute. Breaking a rule is a trap.

use ge_isa::{BLOCK_BYTES, Footprint, Instr, MAX_BURSTS};
use ge_target::Target;

use crate::fault::{Outcome, trap};

const BLOCK: u64 = BLOCK_BYTES as u64;

/// Checks the operands that are not addresses.
#[inline]
pub(crate) fn check_operands(instr: &Instr, target: &Target) -> Outcome {
    match *instr {
        Instr::SetFlag { id, .. } | Instr::WaitFlag { id, .. } if id >= target.flags as u64 => {
            trap!("{} has {} flags for each pair of pipes", target.name, target.flags)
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
    if address + extent > capacity as u64 {
        trap!("{extent} bytes at {space}:{address:#x} are out of bounds: {space} has {capacity} bytes");
    }
    Ok(())
}
