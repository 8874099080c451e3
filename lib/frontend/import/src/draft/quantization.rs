//! Affine quantisation.

use anyhow::{Result, ensure};
use ge_ops::{BinaryOp, Op};
use ge_tensor::DType;

use super::{Definition, Expr};

/// Both parts broadcast against the quantised tensor.
#[derive(Clone, Copy)]
pub struct Quantization<'d> {
    pub scale: Expr<'d>,
    pub zero_point: Expr<'d>,
}

impl<'d> Quantization<'d> {
    /// The u8 quantisation whose range just holds `x` and zero.
    pub fn fitted_to(x: Expr<'d>) -> Result<Self> {
        let extreme = |op| x.reduce(op, &x.all_axes())?.reshape(&[]);
        let (low, high) =
            (extreme(ge_ops::ReduceOp::Min)?.min(0.0), extreme(ge_ops::ReduceOp::Max)?.max(0.0));
        let scale = high.eq(low).select(1.0, (high - low) / 255.0);
        Ok(Self { scale, zero_point: (-low / scale).round().cast(DType::U8) })
    }
}

impl<'d> Expr<'d> {
    pub fn quantize(self, Quantization { scale, zero_point }: Quantization<'d>) -> Self {
        self.elementwise(Op::Quantize, &[self.cast(scale.dtype()), scale, zero_point])
    }

    pub fn dequantize(self, Quantization { scale, zero_point }: Quantization<'d>) -> Self {
        self.elementwise(Op::Dequantize, &[self, scale, zero_point])
    }

    /// Quantises this value to its own range, and multiplies it by quantised weights. Gives f32.
    pub fn quantized_matmul(self, levels: Self, of_columns: Quantization<'d>) -> Result<Self> {
        let fitted = Quantization::fitted_to(self)?;
        let own = self.quantize(fitted).centred(Some(fitted.zero_point));
        let sums = own.matmul(levels.centred(Some(of_columns.zero_point)))?;
        Ok(sums.cast(DType::F32) * (fitted.scale * of_columns.scale))
    }

    /// The u8 values of `bits` bits that the bytes of the last axis hold, the lowest first.
    pub fn unpack(self, bits: usize) -> Result<Self> {
        ensure!(self.dtype() == DType::U8, "packed values must be u8, not {}", self.dtype());
        ensure!(matches!(bits, 2 | 4 | 8), "bits must be 2, 4 or 8, not {bits}");
        if bits == 8 {
            return Ok(self);
        }
        let field = |shift: usize| self.binary(BinaryOp::ShiftRight, shift as i64) & ((1_i64 << bits) - 1);
        let fields: Vec<_> = (0..8).step_by(bits).map(field).collect();
        Self::stack(&fields, self.rank())?.merge_axes(self.axis(-1)?..self.rank() + 1)
    }

    /// One value for each block of `block` entries of an axis of `model`, as one for each entry.
    pub fn spread_over_blocks(self, block: usize, axis: usize, model: Self) -> Result<Self> {
        self.repeat_each(axis, block)?.narrow(axis, 0, model.dim(axis))
    }

    /// The zero point of the quantisation that made this value, looking through ops that only move it.
    pub fn producers_zero_point(self) -> Option<Self> {
        let values = self.draft().values();
        let mut id = self.id();
        loop {
            match &values[id.0].definition {
                Definition::Op(Op::Quantize, operands) => return Some(self.draft().expr(operands[2])),
                Definition::Op(op, operands) if op.is_movement() && operands.len() == 1 => id = operands[0],
                _ => return None,
            }
        }
    }

    /// Whether this value is a convolution's result, perhaps reshaped or with a bias added.
    pub fn comes_from_conv(self) -> bool {
        let values = self.draft().values();
        let mut pending = vec![self.id()];
        // A bias and its reshapes put a few ops in between.
        for _ in 0..8 {
            let mut next = Vec::new();
            for id in pending {
                match &values[id.0].definition {
                    Definition::Op(Op::Conv { .. }, _) => return true,
                    Definition::Op(op, operands)
                        if values[id.0].ty.dtype == DType::I32 && !op.is_contraction() =>
                    {
                        next.extend(operands.iter().take(2));
                    }
                    _ => {}
                }
            }
            pending = next;
        }
        false
    }

    /// The levels less their zero point, in i32. The int8 rewrites take products of these to the Cube.
    pub fn centred(self, zero_point: Option<Self>) -> Self {
        let levels = self.cast(DType::I32);
        zero_point.map_or(levels, |zero_point| levels - zero_point.cast(DType::I32))
    }
}
