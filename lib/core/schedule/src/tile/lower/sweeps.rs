//! Single vector operations on whole tiles.

use ge_isa::{Comparison, Instr, Rounding, VBinaryOp, VScalarOp, VUnaryOp, block_lanes};
use ge_ops::Scalar;
use ge_tensor::DType;

use super::sweep::Sweep;
use crate::program::{Builder, Expr};
use crate::view::{Dim, Frame, Shape, View, dims};

/// The box that operations run over.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub frame: &'a Frame,
    pub shape: &'a Shape,
}

/// A right-hand operand that may be the same number everywhere.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Tile(&'a View),
    Number(Scalar),
}

pub fn bits(value: Scalar, dtype: DType) -> Expr {
    Expr::Const(value.to_bits(dtype) as i64)
}

pub fn fill(b: &mut Builder, sweep: &Sweep, dtype: DType, value: Scalar) {
    sweep.emit(b, |s| Instr::VFill {
        dtype,
        dst: s.operand(0),
        value: bits(value, dtype),
        repeats: s.repeats,
        mask: s.mask,
    });
}

/// Applies `op` from a sweep's second operand to its first.
pub fn with_scalar(b: &mut Builder, sweep: &Sweep, op: VScalarOp, dtype: DType, scalar: &Expr) {
    sweep.emit(b, |s| {
        let (dst, src, scalar) = (s.operand(0), s.operand(1), scalar.clone());
        Instr::VScalar { op, dtype, dst, src, scalar, repeats: s.repeats, mask: s.mask }
    });
}

impl Frame {
    pub fn temporary(&self, b: &mut Builder, shape: &Shape, dtype: DType) -> View {
        self.dense(b.temporary(self.bytes(shape, dtype)), shape, dtype)
    }

    pub fn over<'a>(&'a self, shape: &'a Shape) -> Tile<'a> {
        Tile { frame: self, shape }
    }
}

impl Tile<'_> {
    pub fn sweep(self, views: &[&View]) -> Sweep {
        Sweep::new(self.frame, self.shape, views)
    }

    /// Sets the lanes from number `first` on.
    pub fn fill_lanes(self, b: &mut Builder, dst: &View, first: usize, value: Scalar) {
        let (lane, unit) = (self.frame.lane, block_lanes(dst.dtype));
        if first == 0 {
            return self.fill_blocks(b, dst, 0, value);
        }
        let rows = self.shape.without(lane);
        let blocks = first / unit..self.shape.extent(lane).unwrap_or(0).div_ceil(unit);
        let fill_all = |b: &mut Builder| {
            for block in blocks {
                let (dst, skipped) = (dst.shifted(lane, block * unit), first.saturating_sub(block * unit));
                self.frame.over(&rows).fill_blocks(b, &dst, skipped, value);
            }
        };
        if dst.dtype.bytes() == 1 { fill_all(b) } else { b.batch(fill_all) }
    }

    /// Sets all but the first `skipped` lanes of each block.
    fn fill_blocks(self, b: &mut Builder, dst: &View, skipped: usize, value: Scalar) {
        if dst.dtype.bytes() > 1 {
            return fill(b, &self.sweep(&[dst]).skipping(skipped), dst.dtype, value);
        }
        // Bytes are set in pairs, and the second of a pair alone by masks.
        let byte = value.to_bits(dst.dtype) as i64 & 0xff;
        let pairs = |operands| {
            Sweep::over(
                self.block_dims(&vec![dst; operands]),
                vec![dst.address.clone(); operands],
                DType::U16,
            )
        };
        if skipped % 2 == 1 {
            let sweep = pairs(2).skipping(skipped / 2);
            with_scalar(b, &sweep, VScalarOp::And, DType::U16, &0xff.into());
            if byte != 0 {
                with_scalar(b, &sweep, VScalarOp::Or, DType::U16, &(byte << 8).into());
            }
        }
        if skipped + 1 < block_lanes(dst.dtype) {
            fill(b, &pairs(1).skipping(skipped.div_ceil(2)), DType::U16, Scalar::Int(byte * 0x0101));
        }
    }

    pub fn copy(self, b: &mut Builder, dst: &View, src: &View) {
        if dst.dtype.bytes() == 1 {
            // Whole blocks move, so their type does not matter.
            let sweep = Sweep::over(
                self.block_dims(&[dst, src]),
                vec![dst.address.clone(), src.address.clone()],
                DType::U16,
            );
            return unary(b, &sweep, VUnaryOp::Copy, DType::U16);
        }
        self.unary(b, VUnaryOp::Copy, dst, src);
    }

    pub fn block_dims(self, views: &[&View]) -> Vec<Dim> {
        dims(self.shape, views, Some((self.frame.lane, block_lanes(views[0].dtype))))
    }

    pub fn unary(self, b: &mut Builder, op: VUnaryOp, dst: &View, src: &View) {
        unary(b, &self.sweep(&[dst, src]), op, dst.dtype);
    }

    pub fn binary(self, b: &mut Builder, op: VBinaryOp, dst: &View, left: &View, right: &View) {
        self.sweep(&[dst, left, right]).emit(b, |s| {
            let (dtype, dst, a, b) = (dst.dtype, s.operand(0), s.operand(1), s.operand(2));
            Instr::VBinary { op, dtype, dst, a, b, repeats: s.repeats, mask: s.mask }
        });
    }

    pub fn convert(self, b: &mut Builder, rounding: Rounding, dst: &View, src: &View) {
        let (from, to) = (src.dtype, dst.dtype);
        self.sweep(&[dst, src]).emit(b, |s| Instr::VConvert {
            from,
            to,
            rounding,
            dst: s.operand(0),
            src: s.operand(1),
            repeats: s.repeats,
            mask: s.mask,
        });
    }

    /// `dst = if left ? right { then } else { otherwise }`, on operands of one width.
    pub fn select(
        self,
        b: &mut Builder,
        predicate: Comparison,
        dst: &View,
        (left, right): (&View, Operand),
        (then, otherwise): (&View, Operand),
    ) {
        fn view<'a>(operand: Operand<'a>, stand_in: &'a View) -> &'a View {
            if let Operand::Tile(view) = operand { view } else { stand_in }
        }
        let sweep = self.sweep(&[dst, left, view(right, left), then, view(otherwise, then)]);
        let outcomes = b.temporary(sweep.bits_bytes());
        sweep.emit(b, |s| {
            let (dtype, at, a, b) = (left.dtype, outcomes.plus(&s.bits_offset), s.operand(1), s.operand(2));
            let (repeats, mask) = (s.repeats, s.mask);
            match right {
                Operand::Tile(_) => Instr::VCompare { predicate, dtype, bits: at, a, b, repeats, mask },
                Operand::Number(number) => Instr::VCompareScalar {
                    predicate,
                    dtype,
                    bits: at,
                    src: a,
                    scalar: bits(number, dtype),
                    repeats,
                    mask,
                },
            }
        });
        sweep.emit(b, |s| {
            let (dtype, at, dst, a, b) =
                (dst.dtype, outcomes.plus(&s.bits_offset), s.operand(0), s.operand(3), s.operand(4));
            let (repeats, mask) = (s.repeats, s.mask);
            match otherwise {
                Operand::Tile(_) => Instr::VSelect { dtype, dst, bits: at, a, b, repeats, mask },
                Operand::Number(number) => Instr::VSelectScalar {
                    dtype,
                    dst,
                    bits: at,
                    src: a,
                    scalar: bits(number, dtype),
                    repeats,
                    mask,
                },
            }
        });
        b.release(&outcomes);
    }
}

fn unary(b: &mut Builder, sweep: &Sweep, op: VUnaryOp, dtype: DType) {
    sweep.emit(b, |s| Instr::VUnary {
        op,
        dtype,
        dst: s.operand(0),
        src: s.operand(1),
        repeats: s.repeats,
        mask: s.mask,
    });
}
