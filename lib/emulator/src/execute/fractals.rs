//! Loads from L1 into L0A and L0B. They widen their elements, so that the Cube need not.

use std::array::from_fn;

use bytemuck::cast;
use ge_isa::{BLOCK_BYTES, FRACTAL_ROWS as ROWS, Instr};
use ge_tensor::DType;

use super::{Block, Buffers, Units, fractals_at};
use crate::host::{Fractal, Lanes, simd_fn};

/// The 512 bytes of a fractal, as the emulated chip holds them.
type Tile = [Block; ROWS];

const ZEROS: Block = [0; BLOCK_BYTES];

/// A matrix in L1, in columns of blocks that lie `stride` blocks apart.
#[derive(Clone, Copy)]
struct Matrix<'a> {
    blocks: &'a [Block],
    stride: usize,
    lines: usize,
    /// The length of a line, in bytes.
    bytes: usize,
}

impl<'a> Matrix<'a> {
    /// One block, with zeros in place of whatever lies outside the matrix.
    #[inline]
    fn block(&self, line: usize, column: usize) -> Block {
        let inside = self.bytes.saturating_sub(column * BLOCK_BYTES);
        if line >= self.lines || inside == 0 {
            return ZEROS;
        }
        let mut block = self.blocks[column * self.stride + line];
        if inside < BLOCK_BYTES {
            block[inside..].fill(0);
        }
        block
    }

    /// Sixteen lines of one column. They are put together in `spare` if they cross the matrix's edge.
    #[inline]
    fn tile(&self, first_line: usize, column: usize, spare: &'a mut Tile) -> &'a Tile {
        if first_line + ROWS <= self.lines && (column + 1) * BLOCK_BYTES <= self.bytes {
            return self.blocks[column * self.stride + first_line..]
                .first_chunk()
                .expect("it lies in bounds");
        }
        for (line, block) in (first_line..).zip(spare.iter_mut()) {
            *block = self.block(line, column);
        }
        spare
    }
}

/// What `load_a` and `load_b` share.
#[derive(Clone, Copy)]
struct Load<'a> {
    dtype: DType,
    matrix: Matrix<'a>,
    transposed: bool,
    is_b: bool,
    row_tiles: usize,
    depth_tiles: usize,
}

/// The operands of `img2col` along one axis.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    pad: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
}

#[derive(Clone, Copy)]
struct Patch<'a> {
    dtype: DType,
    blocks: &'a [Block],
    plane_stride: usize,
    y: Axis,
    x: Axis,
    out_width: usize,
    rows: usize,
    k_start: usize,
    k_blocks: usize,
    padding: Block,
}

impl Units<'_> {
    pub(super) fn load_fractals(&mut self, instr: &Instr) {
        let Buffers { l1, l0a, l0b, .. } = self.buffers;
        let blocks_at = |address: u64| l1.get(address as usize..).unwrap_or_default().as_chunks().0;
        match *instr {
            Instr::LoadA { dtype, transposed, dst, src, rows, depth, src_stride }
            | Instr::LoadB { dtype, transposed, dst, src, rows, depth, src_stride } => {
                let (rows, depth, is_b) =
                    (rows as usize, depth as usize, matches!(instr, Instr::LoadB { .. }));
                let (lines, across) = if transposed { (depth, rows) } else { (rows, depth) };
                let stride = src_stride as usize / BLOCK_BYTES;
                let matrix = Matrix { blocks: blocks_at(src), stride, lines, bytes: across * dtype.bytes() };
                let (row_tiles, depth_tiles) =
                    (rows.div_ceil(ROWS), (depth * dtype.bytes()).div_ceil(BLOCK_BYTES));
                let load = Load { dtype, matrix, transposed, is_b, row_tiles, depth_tiles };
                load_matrix(self.host, fractals_at(if is_b { l0b } else { l0a }, dst), load);
            }
            Instr::Img2Col {
                dtype,
                dst,
                src,
                height,
                width,
                plane_stride,
                pad_top,
                pad_left,
                out_width,
                kernel_h,
                kernel_w,
                stride_h,
                stride_w,
                dilation_h,
                dilation_w,
                rows,
                k_start,
                k_blocks,
                pad_value,
            } => {
                let axis = |operands: [u64; 5]| {
                    let [size, pad, kernel, stride, dilation] = operands.map(|operand| operand as usize);
                    Axis { size, pad, kernel, stride, dilation }
                };
                let patch = Patch {
                    dtype,
                    blocks: blocks_at(src),
                    plane_stride: plane_stride as usize / BLOCK_BYTES,
                    y: axis([height, pad_top, kernel_h, stride_h, dilation_h]),
                    x: axis([width, pad_left, kernel_w, stride_w, dilation_w]),
                    out_width: out_width as usize,
                    rows: rows as usize,
                    k_start: k_start as usize,
                    k_blocks: k_blocks as usize,
                    padding: super::shuffle::filled_block(pad_value as u32, dtype),
                };
                unfold(self.host, fractals_at(l0a, dst), &patch);
            }
            _ => unreachable!("{} loads no fractals", instr.mnemonic()),
        }
    }
}

#[inline(always)]
fn widen_bf16(block: &Block) -> [Lanes; 2] {
    let halves: [u16; 16] = cast(*block);
    cast(from_fn::<u32, 16, _>(|lane| u32::from(halves[lane]) << 16))
}

#[inline(always)]
fn widen_i8(block: &Block) -> [Lanes; 2] {
    cast(from_fn::<i16, 32, _>(|lane| i16::from(block[lane] as i8)))
}

/// Widens 16 blocks of `$dtype` into a fractal. It is a macro so as to use its caller's `simd`.
macro_rules! widen {
    ($fractal:expr, $dtype:expr, $block:expr) => {{
        let fractal: &mut Fractal = $fractal;
        let pairs = &mut fractal.as_chunks_mut::<2>().0[..ROWS];
        match $dtype {
            DType::F16 => {
                for (row, pair) in pairs.iter_mut().enumerate() {
                    let [low, high]: [[u16; 8]; 2] = cast::<Block, _>(*$block(row));
                    *pair = [simd::widen_f16(low), simd::widen_f16(high)];
                }
            }
            DType::Bf16 => (0..ROWS).for_each(|row| pairs[row] = widen_bf16($block(row))),
            DType::I8 => (0..ROWS).for_each(|row| pairs[row] = widen_i8($block(row))),
            _ => (0..ROWS).for_each(|row| fractal[row] = cast::<Block, _>(*$block(row))),
        }
    }};
}

impl Load<'_> {
    /// One fractal's elements, and whether their lines run along the rows rather than the depth.
    #[inline]
    fn tile<'a>(&'a self, row_tile: usize, depth_tile: usize, spare: &'a mut Tile) -> (&'a Tile, bool) {
        let matrix = &self.matrix;
        match (self.transposed, self.dtype.bytes()) {
            (false, _) => (matrix.tile(row_tile * ROWS, depth_tile, spare), false),
            (true, 2) => (matrix.tile(depth_tile * ROWS, row_tile, spare), true),
            (true, 4) => {
                for (index, block) in spare.iter_mut().enumerate() {
                    *block = matrix.block(depth_tile * 8 + index / 2, row_tile * 2 + index % 2);
                }
                (spare, true)
            }
            // A word holds two int8 that are neighbours in depth, so these turn before they widen.
            (true, _) => {
                for k in 0..BLOCK_BYTES {
                    let line = matrix.block(depth_tile * BLOCK_BYTES + k, row_tile / 2);
                    (0..ROWS).for_each(|row| spare[row][k] = line[row_tile % 2 * ROWS + row]);
                }
                (spare, false)
            }
        }
    }
}

simd_fn!(
    fn load_matrix(dst: &mut [Fractal], load: Load) {
        let (mut spare, mut widened) = ([ZEROS; ROWS], [[0; 8]; 34]);
        let depth_vectors = if load.dtype == DType::F32 { 1 } else { 2 };
        for depth_tile in 0..load.depth_tiles {
            for row_tile in 0..load.row_tiles {
                let fractal = match load.is_b {
                    true => &mut dst[depth_tile * load.row_tiles + row_tile],
                    false => &mut dst[row_tile * load.depth_tiles + depth_tile],
                };
                let (tile, along_rows) = load.tile(row_tile, depth_tile, &mut spare);
                let must_turn = along_rows != load.is_b;
                widen!(if must_turn { &mut widened } else { &mut *fractal }, load.dtype, |row: usize| &tile
                    [row]);
                if !must_turn {
                    continue;
                }
                // In squares of 8 by 8 words.
                let (down, across) = if along_rows { (depth_vectors, 2) } else { (2, depth_vectors) };
                for y in 0..down {
                    for x in 0..across {
                        let square = simd::transpose(from_fn(|line| widened[(y * 8 + line) * across + x]));
                        (0..8).for_each(|line| fractal[(x * 8 + line) * down + y] = square[line]);
                    }
                }
            }
        }
    }
);

impl Patch<'_> {
    /// For each row of a fractal, the pixel that one tap of the kernel reads, if it is in the patch.
    fn pixels(&self, first_row: usize, tap: usize) -> [Option<u32>; ROWS] {
        let position = |axis: &Axis, output: usize, tap: usize| {
            (output * axis.stride + tap * axis.dilation).checked_sub(axis.pad).filter(|&at| at < axis.size)
        };
        let (ky, kx) = (tap / self.x.kernel, tap % self.x.kernel);
        let (mut oy, mut ox) = (first_row / self.out_width, first_row % self.out_width);
        from_fn(|row| {
            let pixel = position(&self.y, oy, ky).zip(position(&self.x, ox, kx));
            ox += 1;
            if ox == self.out_width {
                (oy, ox) = (oy + 1, 0);
            }
            pixel.filter(|_| first_row + row < self.rows).map(|(y, x)| (y * self.x.size + x) as u32)
        })
    }
}

simd_fn!(
    fn unfold(dst: &mut [Fractal], patch: &Patch) {
        let taps = patch.y.kernel * patch.x.kernel;
        let vectors_a_row = if patch.dtype == DType::F32 { 1 } else { 2 };
        for (first_row, fractals) in (0..patch.rows).step_by(ROWS).zip(dst.chunks_exact_mut(patch.k_blocks)) {
            // A tap reads the same pixels of every plane.
            for first in 0..taps.min(patch.k_blocks) {
                let pixels = patch.pixels(first_row, (patch.k_start + first) % taps);
                let planes = (patch.k_start + first) / taps..;
                for (plane, fractal) in planes.zip(fractals[first..].iter_mut().step_by(taps)) {
                    let plane = patch.blocks.get(plane * patch.plane_stride..).unwrap_or_default();
                    let block =
                        |row: usize| pixels[row].map_or(&patch.padding, |pixel| &plane[pixel as usize]);
                    widen!(&mut *fractal, patch.dtype, block);
                    if patch.rows - first_row < ROWS {
                        fractal[(patch.rows - first_row) * vectors_a_row..ROWS * vectors_a_row].fill([0; 8]);
                    }
                }
            }
        }
    }
);
