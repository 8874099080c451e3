//! Keeps a matmul's quantised weights in 4 or 8 bits, where their dequantisation would be folded into floats.
//!
//! The widths and the blocks are found in the data, so it does not matter how a framework spelled them.

use anyhow::Result;
use ge_ir::{Builder, Pass, Value};
use ge_ops::{NarrowLayout, Op};
use ge_tensor::{DType, Tensor, TensorType, dims};
use itertools::{Itertools, iproduct};

use super::rules::{self, Replacement};
use crate::{GraphBuilder, GraphValue, Primitive};

pub const PASS: Pass = Pass::new(
    "keep-weights-narrow",
    "Leaves quantised weights in 4 or 8 bits for the matmul to widen",
    |module, _| rules::apply(module, &[&[narrow]]),
);

/// With shorter blocks, the scales take back what the levels save.
const SHORTEST_BLOCK: usize = 8;
/// A kernel loads whole blocks and fractals of K.
const LONGEST_GRANULE: usize = 512;
/// A smaller matrix is all latency, and widening would add to that.
const FEWEST_WEIGHTS: usize = 1 << 12;

fn narrow<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::MatMul { transpose_b, result } = node.op else { return Ok(None) };
    let weights = node.inputs[1];
    let Some([rows, columns]) =
        weights.tensor().fixed_shape().and_then(|shape| <[usize; 2]>::try_from(shape).ok())
    else {
        return Ok(None);
    };
    if rows * columns < FEWEST_WEIGHTS
        || rows.min(columns) < 2
        || !matches!(weights.dtype(), DType::F16 | DType::Bf16 | DType::F32)
    {
        return Ok(None);
    }
    let Some(parts) = quantised(weights)? else { return Ok(None) };
    let by_column = parts.map(|part| if transpose_b { part } else { part.transpose(&[1, 0]) });
    let Some((layout, [levels, scales, zero_points])) = pack(&by_column) else { return Ok(None) };

    let (scales, zero_points) = (scales.cast(weights.dtype()), zero_points.cast(weights.dtype()));
    let zero_points = match zero_points.uniform_value() {
        Some(number) => b.splat(number, &TensorType::new(weights.dtype(), [1; 3])),
        None => b.dense(&zero_points),
    };
    let op = Op::DequantizeBlocks {
        bits: layout.bits,
        block: layout.block,
        shape: dims([layout.depth, layout.columns]),
    };
    let weights = b.push(op, &[b.dense(&levels), b.dense(&scales), zero_points])?;
    b.push(Op::MatMul { transpose_b: false, result }, &[node.inputs[0], weights]).map(Some)
}

/// The levels, scales and zero points of each element, if `value` is a rearranged dequantisation of constants.
fn quantised(value: Value) -> Result<Option<[Tensor; 3]>> {
    let Some(node) = value.primitive() else { return Ok(None) };
    match node.op {
        Op::Dequantize if matches!(node.inputs[0].dtype(), DType::I8 | DType::U8) => {
            let (parts, shape) = (
                node.inputs.iter().map(|input| input.constant()).collect::<Option<Vec<_>>>(),
                node.ty.fixed_shape(),
            );
            Ok(parts
                .zip(shape)
                .and_then(|(parts, shape)| parts.iter().map(|part| part.broadcast(&shape)).collect_array()))
        }
        Op::Cast(to) if to.is_float() => quantised(node.inputs[0]),
        Op::Reshape { .. } | Op::Transpose { .. } | Op::Slice { .. }
            if node.ty.is_fixed() && node.op.symbols().is_empty() =>
        {
            let Some(parts) = quantised(node.inputs[0])? else { return Ok(None) };
            let moved = parts
                .into_iter()
                .map(|part| node.op.evaluate(std::slice::from_ref(&part), &node.ty.with_dtype(part.dtype())));
            Ok(moved.collect::<Result<Vec<_>>>()?.into_iter().collect_array())
        }
        _ => Ok(None),
    }
}

/// The operands of a `dequantize_blocks`, from the parts of each element as `[N, K]`.
fn pack([levels, scales, zero_points]: &[Tensor; 3]) -> Option<(NarrowLayout, [Tensor; 3])> {
    let [columns, depth] = levels.shape().try_into().ok()?;
    let block = num_integer::gcd(block_of(scales), block_of(zero_points));
    // This makes both kinds of byte signed.
    let flip = if levels.dtype() == DType::U8 { 0x80 } else { 0 };
    let (bytes, signed) = (levels.bytes(), |byte: u8| i32::from((byte ^ flip) as i8));
    let (low, high) = bytes
        .iter()
        .fold((i32::MAX, i32::MIN), |(low, high), &byte| (low.min(signed(byte)), high.max(signed(byte))));
    let bits = if high - low < 16 { 4 } else { 8 };
    let layout = NarrowLayout { bits, block: if block == 0 { depth } else { block }, depth, columns };
    if !layout.is_per_channel() && (layout.block < SHORTEST_BLOCK || layout.granule() > LONGEST_GRANULE) {
        return None;
    }
    // A single zero point within reach becomes 0, and saves the kernel a subtraction.
    let zero_of = |at: usize| zero_points.get(at).as_i64() as i32 - i32::from(flip);
    let shift = if bits == 4 { zero_of(0).clamp(high - 7, low + 8) } else { 0 };

    let (width, row_bytes) = (NarrowLayout::PLANE_COLUMNS, layout.row_bytes());
    let mut packed = vec![0_u8; layout.levels_shape().iter().product()];
    for (column, line) in bytes.chunks(depth).enumerate() {
        let (start, bit) = (column / width * layout.padded_depth() * row_bytes, column % width * bits);
        for (row, &byte) in packed[start + bit / 8..].iter_mut().step_by(row_bytes).zip(line) {
            *row |= ((signed(byte) - shift) as u8 & (u8::MAX >> (8 - bits))) << (bit % 8);
        }
    }
    // Padding repeats the last block and column, which keeps a single zero point single.
    let places = iproduct!(0..layout.planes(), 0..layout.blocks(), 0..width).map(|(plane, block, lane)| {
        (plane * width + lane).min(columns - 1) * depth + (block * layout.block).min(depth - 1)
    });
    let (own_scales, zeros) =
        places.map(|at| (scales.get(at).as_f64() as f32, (zero_of(at) - shift) as f32)).unzip();
    let levels = Tensor::from_bytes(DType::I8, &layout.levels_shape(), packed).ok()?;
    let [scales, zeros] =
        [own_scales, zeros].map(|values: Vec<f32>| Tensor::from_vec(&layout.scales_shape(), values));
    Some((layout, [levels, scales, zeros]))
}

/// The longest blocks along the rows of a matrix within which it is constant. 0 if it is so throughout each row.
fn block_of(matrix: &Tensor) -> usize {
    if matrix.as_splat().is_some() {
        return 0;
    }
    let (bytes, size, mut block) = (matrix.bytes(), matrix.dtype().bytes(), 0);
    for row in bytes.chunks(matrix.shape()[1] * size) {
        let is_steady = |part: &[u8]| part[size..] == part[..part.len() - size];
        if !row.chunks(if block == 0 { row.len() } else { block * size }).all(is_steady) {
            let changes = row.chunks(size).tuple_windows().positions(|(before, at)| before != at);
            block = changes.fold(block, |block, before| num_integer::gcd(block, before + 1));
        }
    }
    block
}
