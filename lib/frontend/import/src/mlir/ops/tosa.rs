//! TOSA goes through upstream's conversion to linalg, but for the ops where that loses something.

use anyhow::{Result, ensure};
use ge_ir::{Attribute, Builder, Module, Operation};
use ge_tensor::DType;

use crate::draft::Expr;
use crate::mlir::node::Node;
use crate::mlir::table::Importer;

/// Upstream would write it in 64 bits, which the Vector unit lacks.
pub const ON_ELEMENTS: &[Importer] = &[Importer::new("tosa.apply_scale", apply_scale)];

pub const IMPORTERS: &[Importer] = &[
    // Upstream would double its rank.
    Importer::new("tosa.tile", |n| n.input(0)?.tile(&n.input(1)?.to_sizes("the multiples")?)),
    // Upstream would write loops over single rows.
    Importer::new("tosa.scatter", |n| {
        let [table, rows, updates] = n.operands()?;
        table.scatter_at(&[rows.positions(0)?, rows], updates, None)
    }),
];

const SHAPES: &str = "func.func(tosa-optional-decompositions,tosa-infer-shapes,tosa-make-broadcastable)";
const TO_LINALG: &str =
    "func.func(tosa-to-scf,tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor)";

/// Upstream's passes fail on any TOSA op that they leave, so one that we keep goes through them as a cast
/// with its name in this attribute.
const KEPT_OP: &str = "ge.kept_op";

pub fn lower_to_linalg(module: &mut Module) -> Result<()> {
    module.run_upstream(SHAPES)?;
    for op in module.operation().descendants::<Operation>() {
        if IMPORTERS.iter().any(|importer| importer.op_type == op.name()) {
            keep(op)?;
        }
    }
    module.run_upstream(TO_LINALG)
}

fn keep(op: Operation) -> Result<()> {
    let (b, mut operands) = (Builder::before(op), op.operands());
    for operand in &mut operands {
        if let Some(shape) = operand.defining_op().filter(|shape| shape.name() == "tosa.const_shape")
            && let Some(sizes) = shape.required_attribute::<Attribute>("values")?.indices()
        {
            let constant = b.op("arith.constant").results(&[b.tensor_type(&sizes.ty())]);
            *operand = constant.attribute("value", &sizes).insert().result(0);
        }
    }
    let cast = b.op("builtin.unrealized_conversion_cast").operands(&operands).results(&[op.result(0).ty()]);
    op.replace_with(&cast.attribute(KEPT_OP, op.name()).insert().results());
    Ok(())
}

/// The name that an op had before [`lower_to_linalg`] kept it.
pub fn kept_name(op: Operation<'_>) -> Option<&str> {
    op.attribute(KEPT_OP).ok()?
}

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
