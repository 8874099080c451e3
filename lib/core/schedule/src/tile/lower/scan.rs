//! Running totals, by doubling: each pass joins every element to the one twice as far back as before.

use ge_isa::{BLOCK_BYTES, VScalarOp};
use ge_ops::BinaryOp;
use ge_tensor::DType;

use super::Lowering;
use super::shuffle::{BLOCK_WORDS, WORD_BYTES, gather, ramp};
use super::sweep::Sweep;
use super::sweeps::with_scalar;
use super::vector::frame_like;
use crate::nest::Axis;
use crate::program::Builder;
use crate::tile::{Op, combiner, identity};
use crate::view::{Dim, Frame, Shape, View};

impl Lowering<'_> {
    pub(super) fn scan(&self, b: &mut Builder, op: &Op, join: BinaryOp, dimension: usize) {
        let ((inputs, dst), shape, axis) = (self.operands(op), op.shape(), Axis(dimension));
        let (frame, length) = (frame_like(op, &dst), shape.extent(axis).unwrap_or(1));
        let (mut totals, mut reach) = (inputs[0].clone(), 1);
        if axis == frame.lane && length > 1 {
            (totals, reach) = (within_blocks(b, &frame, &shape, join, &totals), BLOCK_WORDS);
        }
        let release = |b: &mut Builder, view: &View| {
            if *view != inputs[0] {
                b.release(&view.address);
            }
        };
        while reach < length {
            let next = frame.temporary(b, &shape, dst.dtype);
            b.batch(|b| {
                let (joined, later) = (next.shifted(axis, reach), totals.shifted(axis, reach));
                frame.over(&shape.with(axis, reach)).copy(b, &next, &totals);
                frame.over(&shape.with(axis, length - reach)).binary(
                    b,
                    combiner(join),
                    &joined,
                    &totals,
                    &later,
                );
            });
            release(b, &totals);
            (totals, reach) = (next, 2 * reach);
        }
        frame.over(&shape).copy(b, &dst, &totals);
        release(b, &totals);
    }
}

/// Joins each lane to those less than a block before it, in a temporary. Only a gather shifts by so little.
/// Each row gets a block of the identity before it, for its first lanes to read.
fn within_blocks(b: &mut Builder, frame: &Frame, shape: &Shape, join: BinaryOp, src: &View) -> View {
    let (lane, dtype) = (frame.lane, src.dtype);
    let wider = shape.with(lane, shape.extent(lane).unwrap_or(0) + BLOCK_WORDS);
    let [rows, shifted] = [(); 2].map(|()| frame.temporary(b, &wider, dtype));
    let [totals, earlier] = [&rows, &shifted].map(|view| view.shifted(lane, BLOCK_WORDS));
    b.batch(|b| {
        frame.over(&shape.with(lane, BLOCK_WORDS)).fill_lanes(b, &rows, 0, identity(join, dtype));
        frame.over(shape).copy(b, &totals, src);
    });
    let entries = wider.points() - BLOCK_WORDS;
    let (bytes, words) =
        (entries * WORD_BYTES, vec![Dim { count: entries, strides: vec![1, WORD_BYTES as i64] }]);
    let places = b.table(bytes, |b, table| ramp(b, table, entries, words, &BLOCK_BYTES.into()));
    let offsets = b.temporary(bytes);
    for reach in (0..BLOCK_WORDS.ilog2()).map(|pass| (WORD_BYTES as u32) << pass) {
        let sweep = Sweep::flat(bytes, vec![offsets.clone(), places.clone()], DType::I32);
        with_scalar(b, &sweep, VScalarOp::Add, DType::I32, &reach.wrapping_neg().into());
        gather(b, &earlier.address, &rows.address, &offsets, entries, dtype);
        frame.over(shape).binary(b, combiner(join), &totals, &earlier, &totals);
    }
    b.release(&offsets);
    b.release(&shifted.address);
    totals
}
