//! Rearranges a tile within UB, where the strides of vector instructions cannot.

use std::sync::Arc;

use ge_isa::{BLOCK_BYTES, Instr, MAX_REPEATS, REPEAT_BYTES, Strided, VScalarOp, first_lanes};
use ge_ops::{Computation, ValueId};
use ge_tensor::{DType, TensorType};
use num_integer::lcm;

use super::sweep::{REPEAT_BLOCKS, Sweep, in_pieces};
use super::sweeps::with_scalar;
use crate::program::{Address, Builder, Expr, Statement};
use crate::view::{Dim, Shape, View, dims, merged, offset_at};

pub const WORD_BYTES: usize = 4;
pub const BLOCK_WORDS: usize = BLOCK_BYTES / WORD_BYTES;
/// Of what one `vtranspose` turns.
pub const TILE_SIDE: usize = 16;
/// The most repeats of an instruction after which dense 16-bit operands are still aligned.
pub const ALIGNED_REPEATS: usize = MAX_REPEATS / 16 * 16;

/// Copies `shape` from `src` to `dst`, which fills a buffer of `bytes`. `src` may have any strides,
/// but all of its buffer up to `last_offset` must have been written.
pub fn shuffle(
    b: &mut Builder,
    shape: &Shape,
    (dst, bytes): (&View, usize),
    (src, last_offset): (&View, usize),
) {
    let dtype = dst.dtype;
    let mut loops = dims(shape, &[dst, src], None);
    let has_no_padding = loops.iter().map(|dim| dim.count).product::<usize>() * dtype.bytes() == bytes;
    // The shape may be rounded up past the source's end, which only a table of offsets can avoid.
    let reach: i64 = loops.iter().map(|dim| (dim.count as i64 - 1) * dim.strides[1]).sum();
    let is_aligned_and_inside =
        |first: i64| first % BLOCK_BYTES as i64 == 0 && first + reach <= last_offset as i64;
    if has_no_padding
        && src.address.offset.as_const().is_some_and(is_aligned_and_inside)
        && let Some(tiles) = as_transposed_tiles(&loops, dtype.bytes() as i64)
    {
        return transpose(b, tiles, dst, src);
    }
    loops.iter_mut().for_each(|dim| dim.strides[0] /= dtype.bytes() as i64);
    let entries = bytes / dtype.bytes();
    let first = src.address.offset.clone();
    let runs_backwards = loops.iter().any(|dim| dim.strides[1] < 0);
    let fill = |b: &mut Builder, table: &Address| {
        ramp(b, table, entries, loops, &first);
        // The entries for padding must stay inside the source.
        let sweep = Sweep::flat(entries * WORD_BYTES, vec![table.clone(), table.clone()], DType::I32);
        with_scalar(b, &sweep, VScalarOp::Min, DType::I32, &last_offset.into());
        if runs_backwards {
            with_scalar(b, &sweep, VScalarOp::Max, DType::I32, &0.into());
        }
    };
    let offsets = if first.as_const().is_some() {
        b.table(entries * WORD_BYTES, fill)
    } else {
        let table = b.temporary(entries * WORD_BYTES);
        fill(b, &table);
        table
    };

    gather(b, &dst.address, &src.address.base.into(), &offsets, entries, dtype);
    if first.as_const().is_none() {
        b.release(&offsets);
    }
}

/// Fills `dst` with so many `entries`, each from its one of the `offsets` past `base`.
pub fn gather(
    b: &mut Builder,
    dst: &Address,
    base: &Address,
    offsets: &Address,
    entries: usize,
    dtype: DType,
) {
    let lanes = REPEAT_BYTES / dtype.bytes();
    let gather = |first: Expr, repeats, mask| Instr::VGather {
        dtype,
        dst: Strided::dense(dst.plus(&first * REPEAT_BYTES)),
        base: base.clone(),
        offsets: offsets.plus(first * (lanes * WORD_BYTES)),
        repeats,
        mask,
    };
    b.batch(|b| {
        in_pieces(b, entries / lanes, MAX_REPEATS, |first, repeats| {
            gather(first, repeats, ge_isa::FULL_MASK)
        });
        if !entries.is_multiple_of(lanes) {
            b.issue(gather((entries / lanes).into(), 1.into(), first_lanes(entries % lanes)));
        }
    });
}

/// The loops of a copy as `[across, along, tiles...]`, if it transposes whole tiles. The destination's
/// elements lie next to each other `along`, and the source's `across`.
fn as_transposed_tiles(loops: &[Dim], size: i64) -> Option<Vec<Dim>> {
    let mut loops = merged(loops.to_vec());
    let mut side = |operand: usize| {
        let is_side = |dim: &Dim| dim.strides[operand] == size && dim.count.is_multiple_of(TILE_SIDE);
        let dim = loops.remove(loops.iter().position(is_side)?);
        let strides = dim.strides.iter().map(|stride| stride * TILE_SIDE as i64).collect();
        loops.push(Dim { count: dim.count / TILE_SIDE, strides });
        Some(dim)
    };
    let (across, along) = (side(1)?, side(0)?);
    let mut tiles = merged(loops);
    tiles.sort_by_key(|dim| dim.count);
    let steps = tiles.iter().flat_map(|dim| &dim.strides).chain([&across.strides[0], &along.strides[1]]);
    let are_blocks = steps.copied().all(|stride| stride > 0 && stride % BLOCK_BYTES as i64 == 0);
    are_blocks.then(|| [vec![across, along], tiles].concat())
}

fn transpose(b: &mut Builder, mut loops: Vec<Dim>, dst: &View, src: &View) {
    let mut outer = loops.split_off(2);
    let inner = outer.pop().unwrap_or(Dim { count: 1, strides: vec![0; 2] });
    let counts: Vec<Expr> = outer.iter().map(|dim| dim.count.into()).collect();
    b.batch(|b| {
        b.repeat_each(&counts, |b, at| {
            in_pieces(b, inner.count, MAX_REPEATS, |first, tiles| Instr::VTranspose {
                dtype: dst.dtype,
                dst: dst.address.plus(offset_at(&outer, at, 0) + &first * inner.strides[0]),
                src: src.address.plus(offset_at(&outer, at, 1) + first * inner.strides[1]),
                dst_row_stride: loops[0].strides[0].into(),
                src_row_stride: loops[1].strides[1].into(),
                dst_tile_stride: inner.strides[0].into(),
                src_tile_stride: inner.strides[1].into(),
                tiles,
            });
        });
    });
}

/// Fills `entries` words with an affine function. Each of `loops` moves by its first stride in the
/// table and adds its second to the value. The scalar unit writes a few words, which are then doubled.
pub fn ramp(b: &mut Builder, table: &Address, entries: usize, loops: Vec<Dim>, first: &Expr) {
    let mut loops = merged(loops);
    loops.sort_by_key(|dim| dim.strides[0]);
    if loops.first().is_none_or(|dim| dim.strides[0] > 1) {
        loops.insert(0, Dim { count: 1, strides: vec![1, 0] });
    }
    let place = |dim: usize| loops.get(dim).map_or(entries, |dim| dim.strides[0] as usize);
    let seeded = (0..loops.len()).rfind(|&dim| !place(dim).is_multiple_of(BLOCK_WORDS)).unwrap_or(0);
    let period = lcm(place(seeded), BLOCK_WORDS);
    let mut done = period.min(place(seeded + 1));
    b.batch(|b| {
        b.repeat(done, |b, entry| {
            let term = |dim: usize| {
                let steps = if dim < seeded { entry % place(dim + 1) } else { entry.clone() } / place(dim);
                steps * loops[dim].strides[1]
            };
            let value = (0..=seeded).fold(first.clone(), |value, dim| value + term(dim));
            b.push(Statement::StoreWord { address: table.plus(entry * WORD_BYTES), value });
        });
    });
    for (dim, Dim { strides, .. }) in loops.iter().enumerate().skip(seeded) {
        while done < place(dim + 1) {
            let more = done.min(place(dim + 1) - done);
            let sweep = Sweep::flat(
                more * WORD_BYTES,
                vec![table.plus(done * WORD_BYTES), table.clone()],
                DType::I32,
            );
            let step = (done / place(dim)) as i64 * strides[1];
            with_scalar(b, &sweep, VScalarOp::Add, DType::I32, &(step as u32).into());
            done += more;
        }
    }
}

/// Gives each of the packed values at `src` a block of its own, in a whole column.
pub fn spread(b: &mut Builder, shape: &Shape, src: &Address, dst: &View) {
    let (repeats, dtype) = (shape.points().div_ceil(REPEAT_BLOCKS), dst.dtype);
    in_pieces(b, repeats, ALIGNED_REPEATS, |first, repeats| Instr::VBroadcast {
        dtype,
        dst: Strided::dense(dst.address.plus(&first * REPEAT_BYTES)),
        src: src.plus(first * (REPEAT_BLOCKS * dtype.bytes())),
        repeats,
    });
}

pub fn copying(dtype: DType) -> Arc<Computation> {
    Arc::new(Computation {
        inputs: vec![TensorType::scalar(dtype)],
        nodes: Vec::new(),
        outputs: vec![ValueId(0)],
    })
}

/// Evaluates `formula` on the scalar unit, at each point of `shape`.
pub fn for_each_element(
    b: &mut Builder,
    shape: &Shape,
    formula: &Arc<Computation>,
    inputs: &[&View],
    dst: &View,
) {
    let counts: Vec<Expr> = shape.0.iter().map(|dim| dim.1.into()).collect();
    b.batch(|b| {
        b.repeat_each(&counts, |b, indices| {
            let inputs = inputs.iter().map(|input| input.element(shape, indices)).collect();
            b.push(Statement::Element {
                formula: formula.clone(),
                inputs,
                output: dst.element(shape, indices),
            });
        });
    });
}
