//! Loads matrices from L1 into L0A and L0B. Elements widen on the way, so that the Cube need not.

use std::array::from_fn;

use bytemuck::cast;
use ge_isa::{BLOCK_BYTES, FRACTAL_ROWS as ROWS, Instr};
use ge_tensor::DType;

use super::{Block, Parts, Units, fractals_at};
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
    #[inline(always)]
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
    element_bytes: usize,
    matrix: Matrix<'a>,
    transposed: bool,
    is_b: bool,
    row_tiles: usize,
    depth_tiles: usize,
}

impl Units<'_> {
    /// `origin` has the matrix and its stride, if it is not to be read from L1.
    pub(super) fn load_fractals(&mut self, instr: &Instr, origin: Option<(&[u8], u64)>) {
        let (Instr::LoadA { dtype, transposed, dst, src, rows, depth, src_stride }
        | Instr::LoadB { dtype, transposed, dst, src, rows, depth, src_stride }) = *instr
        else {
            unreachable!("{} loads no matrix", instr.mnemonic())
        };
        let Parts { l1, l0a, l0b, .. } = self.buffers.parts();
        let (rows, depth, is_b) = (rows as usize, depth as usize, matches!(instr, Instr::LoadB { .. }));
        let (lines, across) = if transposed { (depth, rows) } else { (rows, depth) };
        let (bytes, stride) = origin.unwrap_or_else(|| (&l1[src as usize..], src_stride));
        let (blocks, stride) = (bytes.as_chunks().0, stride as usize / BLOCK_BYTES);
        let matrix = Matrix { blocks, stride, lines, bytes: across * dtype.bytes() };
        let (row_tiles, depth_tiles) = (rows.div_ceil(ROWS), (depth * dtype.bytes()).div_ceil(BLOCK_BYTES));
        let load = Load { element_bytes: dtype.bytes(), matrix, transposed, is_b, row_tiles, depth_tiles };
        load_matrix(self.host, fractals_at(if is_b { l0b } else { l0a }, dst), dtype, &load);
    }
}

#[inline(always)]
pub(super) fn widen_bf16(block: &Block) -> [Lanes; 2] {
    let halves: [u16; 16] = cast(*block);
    cast(from_fn::<u32, 16, _>(|lane| u32::from(halves[lane]) << 16))
}

#[inline(always)]
pub(super) fn widen_i8(block: &Block) -> [Lanes; 2] {
    cast(from_fn::<i16, 32, _>(|lane| i16::from(block[lane] as i8)))
}

/// Evaluates `$body` with `$widen` as the function that widens a block of `$dtype` into one or two
/// vectors. It is a macro so as to use its caller's `simd`.
macro_rules! with_widening {
    ($dtype:expr, |$widen:ident| $body:expr) => {
        match $dtype {
            DType::F16 => {
                let $widen = |block: &Block| {
                    let [low, high] = bytemuck::cast(*block);
                    [simd::widen_f16(low), simd::widen_f16(high)]
                };
                $body
            }
            DType::Bf16 => {
                let $widen = super::fractals::widen_bf16;
                $body
            }
            DType::I8 => {
                let $widen = super::fractals::widen_i8;
                $body
            }
            _ => {
                let $widen = |block: &Block| [bytemuck::cast::<Block, Lanes>(*block)];
                $body
            }
        }
    };
}

pub(super) use with_widening;

impl Load<'_> {
    /// Whether the lines of a [`Self::tile`] run along the rows rather than the depth.
    fn runs_along_rows(&self) -> bool {
        self.transposed && self.element_bytes > 1
    }

    /// One fractal's elements.
    #[inline(always)]
    fn tile<'a>(&'a self, row_tile: usize, depth_tile: usize, spare: &'a mut Tile) -> &'a Tile {
        let matrix = &self.matrix;
        match (self.transposed, self.element_bytes) {
            (false, _) => matrix.tile(row_tile * ROWS, depth_tile, spare),
            (true, 2) => matrix.tile(depth_tile * ROWS, row_tile, spare),
            (true, 4) => {
                for (index, block) in spare.iter_mut().enumerate() {
                    *block = matrix.block(depth_tile * 8 + index / 2, row_tile * 2 + index % 2);
                }
                spare
            }
            // A word holds two int8 that are neighbours in depth, so these turn before they widen.
            (true, _) => {
                for k in 0..BLOCK_BYTES {
                    let line = matrix.block(depth_tile * BLOCK_BYTES + k, row_tile / 2);
                    for (row, &byte) in spare.iter_mut().zip(&line[row_tile % 2 * ROWS..]) {
                        row[k] = byte;
                    }
                }
                spare
            }
        }
    }

    #[inline(always)]
    fn fill(&self, dst: &mut [Fractal], put: impl Fn(&mut Fractal, &Tile)) {
        let mut spare = [ZEROS; ROWS];
        let (row_step, depth_step) = if self.is_b { (1, self.row_tiles) } else { (self.depth_tiles, 1) };
        for depth_tile in 0..self.depth_tiles {
            for row_tile in 0..self.row_tiles {
                let fractal = &mut dst[row_tile * row_step + depth_tile * depth_step];
                put(fractal, self.tile(row_tile, depth_tile, &mut spare));
            }
        }
    }
}

simd_fn!(
    /// Each way has a loop of its own, in which all offsets are constants.
    fn load_matrix(dst: &mut [Fractal], dtype: DType, load: &Load) {
        with_widening!(dtype, |widen| {
            // A call, so that it is a constant within each closure.
            let width = || widen(&ZEROS).len();
            // Transposes a matrix of squares of 8 by 8 words, whose vectors are numbered by rows.
            macro_rules! turned {
                ($down:expr, $across:expr) => {
                    |fractal: &mut Fractal, tile: &Tile| {
                        let vector = |index: usize| widen(&tile[index / width()])[index % width()];
                        for y in 0..$down {
                            for x in 0..$across {
                                simd::transpose(
                                    |line| vector((y * 8 + line) * $across + x),
                                    |line, lanes| fractal[(x * 8 + line) * $down + y] = lanes,
                                );
                            }
                        }
                    }
                };
            }
            match (load.runs_along_rows(), load.is_b) {
                (true, false) => load.fill(dst, turned!(width(), 2)),
                (false, true) => load.fill(dst, turned!(2, width())),
                _ => load.fill(dst, |fractal, tile| {
                    let lines = fractal.as_chunks_mut().0.iter_mut();
                    lines.zip(tile).for_each(|(line, block)| *line = widen(block));
                }),
            }
        });
    }
);
