//! The scalar unit's floating-point instructions.

use std::num::FpCategory;

use ge_isa::Rounding;
use ge_isa::scalar::{Scalar, ScalarOp};
use ge_tensor::DType;

use super::{Bus, Registers, word};
use crate::fault::{Outcome, trap};
use crate::rounding::{narrow, redirect, widen};

/// A value narrower than its register has ones in all the bits above it.
const ABOVE_SINGLE: u64 = !0 << 32;
const ABOVE_HALF: u64 = !0 << 16;
const SIGN: u64 = 1 << 63;

/// The `rm` that defers to `fcsr`, and the one that rounds ties away from zero.
const DYNAMIC: u8 = 7;
const TIES_AWAY: u8 = 4;

fn single_bits(register: u64) -> u32 {
    if register >= ABOVE_SINGLE { register as u32 } else { f32::NAN.to_bits() }
}

fn half_value(register: u64) -> f32 {
    if register >= ABOVE_HALF { widen(register, DType::F16) } else { f32::NAN }
}

/// An arithmetic result, in which every NaN is the canonical one.
fn single(value: f32) -> u64 {
    ABOVE_SINGLE | u64::from(if value.is_nan() { f32::NAN } else { value }.to_bits())
}

fn double(value: f64) -> u64 {
    if value.is_nan() { f64::NAN } else { value }.to_bits()
}

/// RISC-V's minimum ignores one NaN, and puts -0 below 0.
fn minimum(a: f64, b: f64) -> f64 {
    if b.is_nan() || a < b || (a == b && a.is_sign_negative()) { a } else { b }
}

fn maximum(a: f64, b: f64) -> f64 {
    -minimum(-a, -b)
}

fn class(category: FpCategory, negative: bool, quiet: bool) -> u64 {
    let distance_from_zero = match category {
        FpCategory::Nan => return 1 << (8 + u32::from(quiet)),
        FpCategory::Zero => 0,
        FpCategory::Subnormal => 1,
        FpCategory::Normal => 2,
        FpCategory::Infinite => 3,
    };
    1 << if negative { 3 - distance_from_zero } else { 4 + distance_from_zero }
}

impl Registers {
    #[inline(always)]
    pub(super) fn execute_float(&mut self, scalar: &Scalar, bus: &mut impl Bus) -> Outcome {
        use ScalarOp::*;
        let [a, b, c] =
            [scalar.rs1, scalar.rs2, scalar.rs3].map(|register| self.f[usize::from(register % 32)]);
        let (s, d) = (|register| f32::from_bits(single_bits(register)), f64::from_bits);
        let (pc, integer) = (self.pc, self.integer(scalar.rs1));
        let address = integer.wrapping_add(scalar.immediate as u64);
        let result = match scalar.op {
            Flh => ABOVE_HALF | u64::from(u16::from_le_bytes(bus.load(pc, address)?)),
            Flw => ABOVE_SINGLE | u64::from(u32::from_le_bytes(bus.load(pc, address)?)),
            Fld => u64::from_le_bytes(bus.load(pc, address)?),
            Fsh => return self.store(bus, address, (b as u16).to_le_bytes()),
            Fsw => return self.store(bus, address, (b as u32).to_le_bytes()),
            Fsd => return self.store(bus, address, b.to_le_bytes()),
            FmvHX => ABOVE_HALF | integer,
            FmvWX => ABOVE_SINGLE | integer,
            FmvDX => integer,

            FaddS => self.nearest(scalar, single(s(a) + s(b)))?,
            FsubS => self.nearest(scalar, single(s(a) - s(b)))?,
            FmulS => self.nearest(scalar, single(s(a) * s(b)))?,
            FdivS => self.nearest(scalar, single(s(a) / s(b)))?,
            FsqrtS => self.nearest(scalar, single(s(a).sqrt()))?,
            FmaddS => self.nearest(scalar, single(s(a).mul_add(s(b), s(c))))?,
            FmsubS => self.nearest(scalar, single(s(a).mul_add(s(b), -s(c))))?,
            FnmsubS => self.nearest(scalar, single((-s(a)).mul_add(s(b), s(c))))?,
            FnmaddS => self.nearest(scalar, single((-s(a)).mul_add(s(b), -s(c))))?,
            FminS => single(minimum(s(a).into(), s(b).into()) as f32),
            FmaxS => single(maximum(s(a).into(), s(b).into()) as f32),
            FsgnjS => ABOVE_SINGLE | u64::from(s(a).copysign(s(b)).to_bits()),
            FsgnjnS => ABOVE_SINGLE | u64::from(s(a).copysign(-s(b)).to_bits()),
            FsgnjxS => ABOVE_SINGLE | u64::from(single_bits(a) ^ single_bits(b) & 1 << 31),

            FaddD => self.nearest(scalar, double(d(a) + d(b)))?,
            FsubD => self.nearest(scalar, double(d(a) - d(b)))?,
            FmulD => self.nearest(scalar, double(d(a) * d(b)))?,
            FdivD => self.nearest(scalar, double(d(a) / d(b)))?,
            FsqrtD => self.nearest(scalar, double(d(a).sqrt()))?,
            FmaddD => self.nearest(scalar, double(d(a).mul_add(d(b), d(c))))?,
            FmsubD => self.nearest(scalar, double(d(a).mul_add(d(b), -d(c))))?,
            FnmsubD => self.nearest(scalar, double((-d(a)).mul_add(d(b), d(c))))?,
            FnmaddD => self.nearest(scalar, double((-d(a)).mul_add(d(b), -d(c))))?,
            FminD => double(minimum(d(a), d(b))),
            FmaxD => double(maximum(d(a), d(b))),
            FsgnjD => a & !SIGN | b & SIGN,
            FsgnjnD => a & !SIGN | !b & SIGN,
            FsgnjxD => a ^ b & SIGN,

            FcvtSH => single(half_value(a)),
            FcvtDH => double(half_value(a).into()),
            FcvtDS => double(s(a).into()),
            FcvtSD => ABOVE_SINGLE | narrow(d(a), DType::F32, self.rounding(scalar)?),
            FcvtHS => ABOVE_HALF | narrow(s(a).into(), DType::F16, self.rounding(scalar)?),
            FcvtHD => ABOVE_HALF | narrow(d(a), DType::F16, self.rounding(scalar)?),
            FcvtSW => self.integer_to_single(scalar, (integer as i32).into())?,
            FcvtSWu => self.integer_to_single(scalar, (integer as u32).into())?,
            FcvtSL => self.integer_to_single(scalar, (integer as i64).into())?,
            FcvtSLu => self.integer_to_single(scalar, integer.into())?,
            FcvtDW => double((integer as i32).into()),
            FcvtDWu => double((integer as u32).into()),
            FcvtDL => self.integer_to_double(scalar, (integer as i64).into())?,
            FcvtDLu => self.integer_to_double(scalar, integer.into())?,
            _ => {
                let result = self.float_to_integer(scalar, a, b)?;
                self.set_integer(scalar.rd, result);
                self.pc += 4;
                return Ok(());
            }
        };
        self.f[usize::from(scalar.rd % 32)] = result;
        self.pc += 4;
        Ok(())
    }

    /// The instructions that read float registers and write an integer one.
    fn float_to_integer(&self, scalar: &Scalar, a: u64, b: u64) -> Outcome<u64> {
        use ScalarOp::*;
        let (s, d) = (|register| f32::from_bits(single_bits(register)), f64::from_bits);
        let whole = || match scalar.op {
            FcvtWS | FcvtWuS | FcvtLS | FcvtLuS => self.round_to_whole(scalar, s(a).into()),
            _ => self.round_to_whole(scalar, d(a)),
        };
        Ok(match scalar.op {
            FmvXH => a as i16 as u64,
            FmvXW => word(a as u32),
            FmvXD => a,
            FeqS => u64::from(s(a) == s(b)),
            FltS => u64::from(s(a) < s(b)),
            FleS => u64::from(s(a) <= s(b)),
            FeqD => u64::from(d(a) == d(b)),
            FltD => u64::from(d(a) < d(b)),
            FleD => u64::from(d(a) <= d(b)),
            FclassS => class(s(a).classify(), s(a).is_sign_negative(), single_bits(a) >> 22 & 1 == 1),
            FclassD => class(d(a).classify(), d(a).is_sign_negative(), a >> 51 & 1 == 1),
            FcvtWS | FcvtWD => whole()? as i32 as u64,
            FcvtWuS | FcvtWuD => word(whole()? as u32),
            FcvtLS | FcvtLD => whole()? as i64 as u64,
            FcvtLuS | FcvtLuD => whole()? as u64,
            _ => trap!("unknown instruction"),
        })
    }

    #[inline]
    fn mode(&self, scalar: &Scalar) -> u8 {
        if scalar.rounding == DYNAMIC { (self.fcsr >> 5) as u8 } else { scalar.rounding }
    }

    /// Lets through an arithmetic result, which the host has rounded to the nearest.
    #[inline]
    fn nearest(&self, scalar: &Scalar, result: u64) -> Outcome<u64> {
        if self.mode(scalar) != 0 {
            trap!("scalar arithmetic only rounds to the nearest");
        }
        Ok(result)
    }

    /// The mode of a conversion to a float. Ties always go to even here: compilers ask for another
    /// way only when converting back a number that they have just made whole, which is exact.
    fn rounding(&self, scalar: &Scalar) -> Outcome<Rounding> {
        Ok(match self.mode(scalar) {
            0 | TIES_AWAY => Rounding::Nearest,
            1 => Rounding::Truncate,
            2 => Rounding::Floor,
            3 => Rounding::Ceil,
            other => trap!("unknown rounding mode {other}"),
        })
    }

    /// A NaN converts to the largest integer, as infinity does.
    fn round_to_whole(&self, scalar: &Scalar, value: f64) -> Outcome<f64> {
        Ok(match self.rounding(scalar)? {
            _ if value.is_nan() => f64::INFINITY,
            Rounding::Nearest if self.mode(scalar) == TIES_AWAY => value.round(),
            Rounding::Nearest => value.round_ties_even(),
            Rounding::Floor => value.floor(),
            Rounding::Ceil => value.ceil(),
            Rounding::Truncate => value.trunc(),
        })
    }

    fn integer_to_single(&self, scalar: &Scalar, value: i128) -> Outcome<u64> {
        let nearest = value as f32;
        let error = (nearest as i128).partial_cmp(&value);
        Ok(ABOVE_SINGLE | redirect(nearest.to_bits().into(), error, value < 0, self.rounding(scalar)?))
    }

    fn integer_to_double(&self, scalar: &Scalar, value: i128) -> Outcome<u64> {
        let nearest = value as f64;
        Ok(redirect(
            nearest.to_bits(),
            (nearest as i128).partial_cmp(&value),
            value < 0,
            self.rounding(scalar)?,
        ))
    }
}
