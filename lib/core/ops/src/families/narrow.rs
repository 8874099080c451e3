//! Weights that stay in 4 or 8 bits until a matmul's kernel widens them.

use anyhow::{Context, Result, ensure};
use ge_tensor::{DType, Dim, FRACTAL_ROWS, TensorType, dims, fixed_dims, format_shape};
use num_integer::lcm;

use crate::decompose::Expander;
use crate::definition::Named;
use crate::op::DequantizeBlocks;
use crate::requirement::Checks;
use crate::shape::common_dtype;
use crate::{BinaryOp, Emit, Op};

/// How the levels of a matrix `[K, N]` are stored: in planes of 16 columns, as the Cube takes a transposed operand.
///
/// The levels are signed. They are i8 `[planes, padded_depth, row_bytes]`, with the even column in the low half of
/// a byte. The scales are `[planes, blocks, 16]`, and so are the zero points unless there is only one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NarrowLayout {
    pub bits: usize,
    pub block: usize,
    pub depth: usize,
    pub columns: usize,
}

impl NarrowLayout {
    pub const PLANE_COLUMNS: usize = FRACTAL_ROWS;

    pub fn planes(self) -> usize {
        self.columns.div_ceil(Self::PLANE_COLUMNS)
    }

    pub fn is_per_channel(self) -> bool {
        self.block >= self.depth
    }

    /// A part of K that starts at a multiple of this starts a block and a fractal.
    pub fn granule(self) -> usize {
        if self.is_per_channel() { FRACTAL_ROWS } else { lcm(self.block, FRACTAL_ROWS) }
    }

    pub fn padded_depth(self) -> usize {
        self.depth.next_multiple_of(self.granule())
    }

    pub fn blocks(self) -> usize {
        if self.is_per_channel() { 1 } else { self.padded_depth() / self.block }
    }

    pub fn row_bytes(self) -> usize {
        Self::PLANE_COLUMNS * self.bits / 8
    }

    pub fn levels_shape(self) -> [usize; 3] {
        [self.planes(), self.padded_depth(), self.row_bytes()]
    }

    pub fn scales_shape(self) -> [usize; 3] {
        [self.planes(), self.blocks(), Self::PLANE_COLUMNS]
    }
}

impl Op {
    /// Of a valid [`Op::DequantizeBlocks`].
    pub fn narrow_layout(&self) -> Option<NarrowLayout> {
        let Self::DequantizeBlocks { bits, block, shape } = self else { return None };
        DequantizeBlocks { bits, block, shape }.layout().ok()
    }
}

impl DequantizeBlocks<'_> {
    fn layout(&self) -> Result<NarrowLayout> {
        let (bits, block) = (*self.bits, *self.block);
        ensure!(matches!(bits, 4 | 8), "its levels have 4 or 8 bits, not {bits}");
        let sizes = fixed_dims(self.shape).and_then(|sizes| <[usize; 2]>::try_from(sizes).ok());
        let is_sane = |sizes: &[usize; 2]| sizes.iter().all(|size| (1..=i32::MAX as usize).contains(size));
        let [depth, columns] = sizes.filter(is_sane).context("its result must be a matrix of fixed sizes")?;
        ensure!((1..=depth).contains(&block), "a block has from 1 to {depth} rows, not {block}");
        Ok(NarrowLayout { bits, block, depth, columns })
    }
}

impl Named for DequantizeBlocks<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (layout, dtype) = (self.layout()?, common_dtype(&inputs[1..])?);
        let [levels, scales] = [layout.levels_shape(), layout.scales_shape()].map(dims);
        let expected = TensorType::new(DType::I8, &levels);
        ensure!(*inputs[0] == expected, "the levels should be {expected}");
        let fits =
            inputs[1].shape == scales && (inputs[2].shape == scales || inputs[2].shape == dims([1; 3]));
        ensure!(
            fits && dtype.is_float(),
            "the scales and zero points should be floats of the shape {}",
            format_shape(&scales)
        );
        Ok(TensorType::new(dtype, self.shape))
    }

    fn expand<E: Emit>(&self, e: &mut Expander<E>, inputs: &[E::Value]) -> Result<E::Value> {
        let (layout, dtype) = (self.layout()?, e.dtype(inputs[1]));
        let ([planes, blocks, lanes], depth) = (layout.scales_shape(), layout.padded_depth());
        let reshaped =
            |e: &mut Expander<E>, x, shape: &[usize]| e.0.emit(Op::Reshape { shape: dims(shape) }, &[x]);
        let mut levels = e.cast(inputs[0], DType::I32)?;
        if layout.bits == 4 {
            let bytes = reshaped(e, levels, &[planes, depth, lanes / 2, 1])?;
            let raised = e.with_number(BinaryOp::ShiftLeft, bytes, 28.0)?;
            let low = e.with_number(BinaryOp::ShiftRight, raised, 28.0)?;
            let high = e.with_number(BinaryOp::ShiftRight, bytes, 4.0)?;
            levels = e.0.emit(Op::Concat { axis: 3 }, &[low, high])?;
        }
        let levels = e.cast(levels, dtype)?;
        let mut real = reshaped(e, levels, &[planes, blocks, depth / blocks, lanes])?;
        for (op, operand) in [(BinaryOp::Sub, inputs[2]), (BinaryOp::Mul, inputs[1])] {
            let mut shape = e.0.type_of(operand).shape;
            shape.insert(2, Dim::ONE);
            let each = e.0.emit(Op::Reshape { shape }, &[operand])?;
            real = e.binary(op, real, each)?;
        }
        let by_row = e.0.emit(Op::Transpose { perm: vec![1, 2, 0, 3] }, &[real])?;
        let padded = reshaped(e, by_row, &[depth, planes * lanes])?;
        e.0.emit(
            Op::Slice { starts: vec![Dim::ZERO; 2], steps: vec![1; 2], sizes: self.shape.clone() },
            &[padded],
        )
    }
}
