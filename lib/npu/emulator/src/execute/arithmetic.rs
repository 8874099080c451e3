//! Lane-wise arithmetic on widened operands, in loops that the host's compiler vectorises.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use ge_isa::{Comparison, VBinaryOp, VReduceOp, VUnaryOp};

use super::math;
use super::walk::Groups;
use crate::host::{Lanes, simd_fn};

#[inline(always)]
pub(super) fn map1<T: Pod, U: Pod>(out: &mut [Lanes], a: &[Lanes], op: impl Fn(T) -> U) {
    for (out, &a) in cast_slice_mut(out).iter_mut().zip(cast_slice(a)) {
        *out = op(a);
    }
}

/// `op` also gets the lane of `out` that it replaces.
#[inline(always)]
fn update<T: Pod, U: Pod>(out: &mut [Lanes], a: &[Lanes], b: &[Lanes], op: impl Fn(U, T, T) -> U) {
    for ((out, &a), &b) in cast_slice_mut(out).iter_mut().zip(cast_slice(a)).zip(cast_slice(b)) {
        *out = op(*out, a, b);
    }
}

#[inline(always)]
fn map2<T: Pod, U: Pod>(out: &mut [Lanes], a: &[Lanes], b: &[Lanes], op: impl Fn(T, T) -> U) {
    update(out, a, b, |_, a, b| op(a, b));
}

/// Hosts disagree on the bits of a NaN, so every computed one becomes the same.
#[inline(always)]
pub(super) fn canonical(value: f32) -> f32 {
    if value.is_nan() { f32::NAN } else { value }
}

#[inline(always)]
pub(super) fn relu(value: f32) -> f32 {
    if value <= 0.0 { 0.0 } else { value }
}

#[inline(always)]
pub(super) fn minimum(a: f32, b: f32) -> f32 {
    if a.is_nan() | b.is_nan() {
        f32::NAN
    } else if a < b {
        a
    } else {
        b
    }
}

#[inline(always)]
pub(super) fn maximum(a: f32, b: f32) -> f32 {
    if a.is_nan() | b.is_nan() {
        f32::NAN
    } else if a > b {
        a
    } else {
        b
    }
}

simd_fn!(
    pub(super) fn unary(out: &mut [Lanes], a: &[Lanes], op: VUnaryOp, is_float: bool) {
        match op {
            VUnaryOp::Copy => out.copy_from_slice(a),
            VUnaryOp::Not => map1(out, a, |a: u32| !a),
            VUnaryOp::Abs if is_float => map1(out, a, |a: f32| canonical(a.abs())),
            VUnaryOp::Abs => map1(out, a, i32::wrapping_abs),
            VUnaryOp::Relu if is_float => map1(out, a, |a| canonical(relu(a))),
            VUnaryOp::Relu => map1(out, a, |a: i32| a.max(0)),
            VUnaryOp::Reciprocal => map1(out, a, |a: f32| canonical(1.0 / a)),
            VUnaryOp::Sqrt => map1(out, a, |a: f32| canonical(a.sqrt())),
            VUnaryOp::Rsqrt => map1(out, a, |a: f32| canonical(1.0 / a.sqrt())),
            VUnaryOp::Exp => map1(out, a, |a| canonical(math::exp(a))),
            VUnaryOp::Ln => map1(out, a, |a| canonical(math::ln(a))),
        }
    }
);

simd_fn!(
    /// For `MulAdd`, `out` holds the addends.
    pub(super) fn binary(out: &mut [Lanes], a: &[Lanes], b: &[Lanes], op: VBinaryOp, is_float: bool) {
        match (op, is_float) {
            (VBinaryOp::And, _) => map2(out, a, b, |a: u32, b| a & b),
            (VBinaryOp::Or, _) => map2(out, a, b, |a: u32, b| a | b),
            (VBinaryOp::Add, true) => map2(out, a, b, |a: f32, b| canonical(a + b)),
            (VBinaryOp::Sub, true) => map2(out, a, b, |a: f32, b| canonical(a - b)),
            (VBinaryOp::Mul, true) => map2(out, a, b, |a: f32, b| canonical(a * b)),
            (VBinaryOp::Div, true) => map2(out, a, b, |a: f32, b| canonical(a / b)),
            (VBinaryOp::Min, true) => map2(out, a, b, minimum),
            (VBinaryOp::Max, true) => map2(out, a, b, maximum),
            (VBinaryOp::MulAdd, true) => update(out, a, b, |sum, a: f32, b| canonical(a.mul_add(b, sum))),
            (VBinaryOp::Add, false) => map2(out, a, b, i32::wrapping_add),
            (VBinaryOp::Sub, false) => map2(out, a, b, i32::wrapping_sub),
            (VBinaryOp::Mul, false) => map2(out, a, b, i32::wrapping_mul),
            (VBinaryOp::Div, false) => {
                map2(out, a, b, |a: i32, b| if b == 0 { 0 } else { a.wrapping_div(b) })
            }
            (VBinaryOp::Min, false) => map2(out, a, b, i32::min),
            (VBinaryOp::Max, false) => map2(out, a, b, i32::max),
            (VBinaryOp::MulAdd, false) => {
                update(out, a, b, |sum: i32, a: i32, b| sum.wrapping_add(a.wrapping_mul(b)))
            }
        }
    }
);

simd_fn!(
    /// A shift by the whole width or more leaves only zeros, or the sign.
    pub(super) fn shift(out: &mut [Lanes], a: &[Lanes], amount: u32, left: bool, signed: bool) {
        match (left, signed) {
            (true, _) => map1(out, a, |a: u32| a.unbounded_shl(amount)),
            (false, true) => map1(out, a, |a: i32| a >> amount.min(31)),
            (false, false) => map1(out, a, |a: u32| a.unbounded_shr(amount)),
        }
    }
);

#[inline(always)]
fn compare_as<T: Pod + PartialOrd>(out: &mut [Lanes], a: &[Lanes], b: &[Lanes], predicate: Comparison) {
    let (a, b) = if matches!(predicate, Comparison::Gt | Comparison::Ge) { (b, a) } else { (a, b) };
    match predicate {
        Comparison::Eq => map2(out, a, b, |a: T, b| -i32::from(a == b)),
        Comparison::Ne => map2(out, a, b, |a: T, b| -i32::from(a != b)),
        Comparison::Lt | Comparison::Gt => map2(out, a, b, |a: T, b| -i32::from(a < b)),
        Comparison::Le | Comparison::Ge => map2(out, a, b, |a: T, b| -i32::from(a <= b)),
    }
}

simd_fn!(
    /// Gives all ones where the predicate holds.
    pub(super) fn compare(
        out: &mut [Lanes],
        a: &[Lanes],
        b: &[Lanes],
        predicate: Comparison,
        is_float: bool,
    ) {
        if is_float {
            compare_as::<f32>(out, a, b, predicate)
        } else {
            compare_as::<i32>(out, a, b, predicate)
        }
    }
);

simd_fn!(
    /// Packs the results of [`compare`] into a bit for each lane of each repeat.
    pub(super) fn pack_bits(bits: &mut [u8], results: &[Lanes], groups: &Groups) {
        for (bits, results) in
            bits.chunks_exact_mut(groups.per_repeat).zip(results.chunks_exact(groups.count))
        {
            for (group, &lanes) in results.iter().enumerate() {
                bits[usize::from(groups.indices[group])] = simd::top_bits(lanes) & groups.masks[group];
            }
        }
    }
);

#[inline(always)]
fn choose(bits: u8, set: Lanes, clear: Lanes) -> Lanes {
    std::array::from_fn(|lane| {
        let chosen = u32::from(u32::from(bits) & 1 << lane != 0).wrapping_neg();
        set[lane] & chosen | clear[lane] & !chosen
    })
}

simd_fn!(
    pub(super) fn select(out: &mut [Lanes], bits: &[u8], a: &[Lanes], b: &[Lanes], groups: &Groups) {
        for (repeat, out) in out.chunks_exact_mut(groups.count).enumerate() {
            for (group, out) in out.iter_mut().enumerate() {
                let bits = bits[repeat * groups.per_repeat + usize::from(groups.indices[group])];
                *out = choose(bits, a[repeat * groups.count + group], b[repeat * groups.count + group]);
            }
        }
    }
);

/// Combines a repeat's groups in order, and then the eight lanes by halves.
#[inline(always)]
fn reduce_with<T: Pod>(
    out: &mut [u32],
    values: &[Lanes],
    groups: &Groups,
    identity: T,
    op: impl Fn(T, T) -> T,
) {
    for (out, repeat) in out.iter_mut().zip(values.chunks_exact(groups.count)) {
        let mut totals = [identity; 8];
        for (&lanes, &mask) in repeat.iter().zip(&groups.masks) {
            let lanes = if groups.whole { lanes } else { choose(mask, lanes, bytemuck::cast([identity; 8])) };
            let lanes: [T; 8] = bytemuck::cast(lanes);
            totals = std::array::from_fn(|lane| op(totals[lane], lanes[lane]));
        }
        let four: [T; 4] = std::array::from_fn(|lane| op(totals[lane], totals[lane + 4]));
        *out = bytemuck::cast(op(op(four[0], four[2]), op(four[1], four[3])));
    }
}

simd_fn!(
    /// Gives one value for each repeat.
    pub(super) fn reduce(out: &mut [u32], values: &[Lanes], groups: &Groups, op: VReduceOp, is_float: bool) {
        match (op, is_float) {
            (VReduceOp::Sum, true) => reduce_with(out, values, groups, -0.0, |a: f32, b| a + b),
            (VReduceOp::Max, true) => reduce_with(out, values, groups, f32::NEG_INFINITY, maximum),
            (VReduceOp::Min, true) => reduce_with(out, values, groups, f32::INFINITY, minimum),
            (VReduceOp::Sum, false) => reduce_with(out, values, groups, 0, i32::wrapping_add),
            (VReduceOp::Max, false) => reduce_with(out, values, groups, i32::MIN, i32::max),
            (VReduceOp::Min, false) => reduce_with(out, values, groups, i32::MAX, i32::min),
        }
        if is_float {
            out.iter_mut().for_each(|total| *total = canonical(f32::from_bits(*total)).to_bits());
        }
    }
);
