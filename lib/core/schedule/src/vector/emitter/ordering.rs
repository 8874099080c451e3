//! The steps that take the elements of an axis in order: running totals and sorts.

use ge_isa::{SORTED_PAIRS, Space, block_lanes};
use ge_ops::{BinaryOp, Scalar};
use ge_tensor::DType::I32;
use itertools::Itertools;

use super::Emitter;
use crate::nest::{Axis, AxisSet, Ranking};
use crate::tile::{self, Builder, Expr, Extent, Kind, Op, combiner};
use crate::vector::select::LAST_KEY;
use crate::vector::steps::StepId;
use crate::view::{Frame, Shape, View, packed};

impl Emitter<'_> {
    /// Where the axis has several tiles, each starts from the last totals of the one before.
    pub(super) fn scan(
        &mut self,
        b: &mut Builder,
        id: StepId,
        op: BinaryOp,
        axis: Axis,
        input: &View,
    ) -> View {
        let (frame, step) = (self.frame, &self.steps[id]);
        let (shape, span) = (frame.shape(b, step.axes), b.span(axis).clone());
        let (area, totals) = (frame.area(&shape), frame.alloc(b, "totals", &shape, step.dtype));
        match area.0.iter().position(|dim| dim.0 == axis) {
            Some(dimension) => area.push(b, Kind::Scan { combiner: op, dimension }, &[input], &totals),
            None => area.copy(b, &totals, input),
        }
        if !b.is_whole(axis) {
            let rest = shape.without(axis);
            let alloc = |b: &mut Builder| frame.alloc(b, "carried", &rest, step.dtype);
            let carried =
                self.carried.entry(id).or_insert_with(|| b.hoisted(b.home(AxisSet::EMPTY), alloc)).clone();
            b.when(span.origin, |b| area.update(b, combiner(op), &totals, &carried));
            frame.area(&rest).copy(b, &carried, &totals.shifted(axis, span.extent - 1));
        }
        totals
    }

    /// The keys are computed with their axis along the lanes. Each chunk after the first is sorted together
    /// with the best so far, which lie in front of it.
    pub(super) fn sort(&self, b: &mut Builder, id: StepId, ranking: &Ranking) -> View {
        let (input, lane, chunks) = (self.steps[id].inputs[0], ranking.over, self.loops_of(id));
        let rows = self.frame.rows.iter().copied().chain([self.frame.lane]).filter(|&axis| axis != lane);
        let frame = Frame { lane, rows: rows.collect(), padding: SORTED_PAIRS, grouped: false };
        let lines = frame.shape(b, self.steps[input].axes - lane);
        let wanted = ranking.rank.range(|axis| b.size(axis)).1 as usize + 1;
        let (length, kept) = match chunks[..] {
            [(_, chunk)] => (chunk, wanted.next_multiple_of(SORTED_PAIRS)),
            _ => (b.size(lane), wanted.next_multiple_of(block_lanes(I32))),
        };
        if length < wanted {
            b.refuse("a chunk of its sort is shorter than the result");
        }
        let front = if chunks.is_empty() { 0 } else { kept };
        let width = front + length.next_multiple_of(SORTED_PAIRS);
        let mut alloc = |name, width| b.alloc(name, Space::Ub, I32, vec![lines.points(), width]);
        let candidates = [alloc("keys", width), alloc("places", width)];
        let names = if chunks.is_empty() { &["best"][..] } else { &["best", "best_keys"] };
        let best = names.iter().map(|name| alloc(name, kept)).collect_vec();
        let by_axes = |tile: &tile::View| {
            let shape = Shape([&lines.0[..], &[(lane, tile.dims[1].count())]].concat());
            packed(tile.base.into(), &shape, I32)
        };

        let mut emitter = Emitter::new(self.steps, &frame, self.chunked, &[input]);
        b.for_each_chunk(&chunks, &mut |b| {
            emitter.evaluate(b, &[input]);
            let (given, span) = (emitter.view(b, input), b.span(lane).clone());
            let area = frame.area(&frame.shape(b, self.steps[input].axes));
            let [keys, places] = candidates.each_ref().map(|tile| by_axes(tile).shifted(lane, front));
            area.copy(b, &keys, &given);
            area.fill(b, &keys, span.extent, Scalar::Int(LAST_KEY));
            let steps = area.0.iter().map(|dim| i64::from(dim.0 == lane)).collect();
            b.push(area.op(b, Kind::Iota(steps), &[], &places).at([&span.origin]));

            let end = front + span.extent.next_multiple_of(SORTED_PAIRS);
            let sort_from = |b: &mut Builder, start: usize| {
                let inputs = candidates.iter().map(|tile| columns(tile, start, end)).collect_vec();
                let sort = Op::new(Kind::Sort, inputs, best[0].clone()).over([lines.points(), end - start]);
                b.push(Op { outputs: best.clone(), ..sort });
            };
            b.when(Expr::from(1) - &span.origin, |b| sort_from(b, front));
            b.when(span.origin, |b| {
                for (from, to) in best.iter().rev().zip(&candidates) {
                    let copy =
                        Op::new(Kind::Copy { is_transposed: false }, [from.clone()], columns(to, 0, front));
                    b.push(copy.over(from.sizes()));
                }
                sort_from(b, 0);
            });
        });

        let mut ranked = by_axes(&best[0]).shifted(lane, ranking.rank.constant as usize);
        ranked.strides.retain(|dim| dim.0 != lane);
        ranked.strides.extend(ranking.rank.terms().map(|(axis, step)| (axis, step * I32.bytes() as i64)));
        self.rearranged(b, id, &ranked)
    }
}

fn columns(tile: &tile::View, start: usize, end: usize) -> tile::View {
    tile::View {
        base: tile.base,
        offset: start.into(),
        dims: vec![tile.dims[0].clone(), Extent::new(end - start, 1)],
    }
}
