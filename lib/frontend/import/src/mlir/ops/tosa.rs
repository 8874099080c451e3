//! The one op of TOSA that is imported as it is.

use anyhow::{Result, ensure};
use ge_tensor::DType;

use crate::draft::Expr;
use crate::mlir::node::Node;
use crate::mlir::table::Importer;

pub const IMPORTERS: &[Importer] = &[Importer::new("tosa.apply_scale", apply_scale)];

const LOW_HALF: i64 = 0xffff;

/// `(x * multiplier + rounding) >> shift`, exactly. The product has 64 bits, and is put together from halves
/// of 16 bits, so that every step on `x` is one of the Vector unit's.
fn apply_scale(n: Node<'_>) -> Result<Expr<'_>> {
    let [x, multiplier, shift] = n.operands()?;
    ensure!(x.dtype() == DType::I32, "it scales {}, and only i32 is supported", x.dtype());
    let (multiplier, shift) = (multiplier.cast(DType::I32), shift.cast(DType::I32));
    let ([x_high, x_low], [m_high, m_low]) = (halves(x), halves(multiplier));
    let half = n.draft().scalar(DType::I64, 1).shift_left(shift.cast(DType::I64) - 1);
    let [half_middle, half_low] = halves(half.cast(DType::I32));

    // No sum here passes 32 bits: the first as an unsigned number, and the others as signed ones.
    let lowest = x_low * m_low + half_low;
    let [first_carry, first] = halves(x_high * m_low + (lowest.shift_right(16) & LOW_HALF));
    let [second_carry, second] = halves(x_low * m_high + first);
    let mut middle = second + (half_middle & LOW_HALF);
    if n.keyword("rounding_mode")?.as_deref() == Some("DOUBLE_ROUND") {
        // A further 2³⁰, away from zero.
        middle = middle + (x.shift_right(31) | 1) * (shift.gt(31).cast(DType::I32) * (1 << 14));
    }
    let carries = first_carry + second_carry + middle.shift_right(16);
    let high = x_high * m_high + carries + half.shift_right(32).cast(DType::I32);

    let from_high = shift_right(high, (shift - 32).max(0))?;
    if shift.ge(32).constant_value()?.is_some_and(|all| all.as_i64() != 0) {
        return Ok(from_high);
    }
    let (low, spare) = (middle.shift_left(16) | (lowest & LOW_HALF), (-shift + 32).max(0));
    let factor = x.alike(1).shift_left(spare);
    Ok((from_high * factor) | (shift_right(low, shift.min(31))? & (factor - 1)))
}

fn halves(x: Expr<'_>) -> [Expr<'_>; 2] {
    [x.shift_right(16), x & LOW_HALF]
}

/// The Vector unit shifts all lanes alike, so constant amounts that differ are taken bit by bit.
fn shift_right<'d>(x: Expr<'d>, amounts: Expr<'d>) -> Result<Expr<'d>> {
    let Some(known) = amounts.constant_tensor()?.map(|amounts| amounts.to_i64()) else {
        return Ok(x.shift_right(amounts));
    };
    let least = known.iter().copied().min().unwrap_or(0);
    let bits =
        (0..7).map(|bit| 1 << bit).filter(|bit| known.iter().any(|amount| (amount - least) & bit != 0));
    Ok(bits.fold(x.shift_right(least), |x, bit: i64| {
        ((amounts - least) & bit).ne(0).select(x.shift_right(bit), x)
    }))
}
