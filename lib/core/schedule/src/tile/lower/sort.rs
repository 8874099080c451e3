//! Sorts short runs of each row, and merges those four at a time. A merge reads only the pairs that may yet be kept.

use ge_isa::{Instr, MAX_REPEATS, MERGED_LISTS, PAIR_BYTES, SORTED_PAIRS};
use itertools::izip;

use super::Lowering;
use super::shuffle::{WORD_BYTES, shuffle};
use super::sweep::in_pieces;
use crate::nest::Axis;
use crate::program::{Address, Builder};
use crate::tile::Op;
use crate::view::{Shape, View};

const ROW: Axis = Axis(0);
const LANE: Axis = Axis(1);

/// Rows of pairs, in which each `span` of pairs starts with its best, in order.
#[derive(Clone, Copy)]
struct Lists {
    rows: usize,
    length: usize,
    span: usize,
    kept: usize,
}

impl Lowering<'_> {
    pub(super) fn sort(&self, b: &mut Builder, op: &Op) {
        let [keys, labels] = [0, 1].map(|input| self.storage.operand(&op.inputs[input], 2));
        let (rows, length) = (op.shape().extent(ROW).unwrap_or(1), op.columns());
        let mut lists = Lists { rows, length, span: SORTED_PAIRS, kept: op.outputs[0].dims[1].count() };
        let (row_bytes, bytes) = (length * PAIR_BYTES, rows * length * PAIR_BYTES);
        let mut pairs = b.temporary(bytes);
        let is_dense =
            [&keys, &labels].iter().all(|view| view.offset(ROW, 1) as usize == length * WORD_BYTES);
        let (stretches, each) = if is_dense { (1, rows * length) } else { (rows, length) };
        b.batch(|b| {
            b.repeat(stretches, |b, row| {
                in_pieces(b, each / SORTED_PAIRS, MAX_REPEATS, |first, repeats| {
                    let first = first * SORTED_PAIRS;
                    let from =
                        |view: &View| view.address.plus(row * view.offset(ROW, 1) + &first * WORD_BYTES);
                    let dst = pairs.plus(row * row_bytes + &first * PAIR_BYTES);
                    Instr::VSort { dst, scores: from(&keys), indices: from(&labels), repeats }
                });
            });
        });
        while lists.span < length {
            let merged = b.temporary(bytes);
            lists.merge(b, &merged, &pairs);
            b.release(&pairs);
            (pairs, lists.span) = (merged, lists.span * MERGED_LISTS);
        }

        let shape = Shape(vec![(ROW, rows), (LANE, lists.kept)]);
        for (output, start) in izip!(&op.outputs, [WORD_BYTES, 0]) {
            let (dst, strides) =
                (self.storage.operand(output, 2), vec![(ROW, row_bytes as i64), (LANE, PAIR_BYTES as i64)]);
            let src = View { address: pairs.plus(start), dtype: dst.dtype, strides, grouping: None };
            shuffle(b, &shape, (&dst, self.storage.tile(output).bytes()), (&src, bytes - WORD_BYTES));
        }
        b.release(&pairs);
    }
}

impl Lists {
    fn merge(self, b: &mut Builder, dst: &Address, src: &Address) {
        let (count, length) = (self.length.div_ceil(self.span), self.span.min(self.kept));
        let (whole, last_length) =
            ((count - 1) / MERGED_LISTS, (self.length - (count - 1) * self.span).min(self.kept));
        let (rows, group_bytes) =
            ((self.rows, self.length * PAIR_BYTES), MERGED_LISTS * self.span * PAIR_BYTES);
        b.require_at_most(length, u16::MAX.into());
        let parts = [(0, whole, MERGED_LISTS, length), (whole, 1, count - whole * MERGED_LISTS, last_length)];
        b.batch(|b| {
            for (first_group, groups, lists, last_length) in parts.into_iter().filter(|part| part.1 > 0) {
                let groups = (groups, group_bytes);
                let (looped, repeated) = if rows.0 < groups.0 { (rows, groups) } else { (groups, rows) };
                b.repeat(looped.0, |b, index| {
                    in_pieces(b, repeated.0, MAX_REPEATS, |first, repeats| {
                        let offset = index * looped.1 + first * repeated.1 + first_group * group_bytes;
                        Instr::VMerge {
                            dst: dst.plus(&offset),
                            src: src.plus(offset),
                            repeats,
                            lists: lists.into(),
                            length: length.into(),
                            last_length: last_length.into(),
                            list_stride: (self.span * PAIR_BYTES).into(),
                            dst_stride: repeated.1.into(),
                            src_stride: repeated.1.into(),
                        }
                    });
                });
            }
        });
    }
}
