//! Element-wise ops.

use anyhow::{Result, bail, ensure};
use ge_ops::{Op, Predicate};
use ge_tensor::{DType, Scalar};

use crate::draft::Expr;
use crate::mlir::node::Node;
use crate::mlir::ops::arith::select;
use crate::mlir::ops::formula;
use crate::mlir::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("stablehlo.constant", |n| n.constant("value")),
    Importer::new("stablehlo.add", formula!(|a, b| if a.dtype() == DType::Bool { a | b } else { a + b })),
    Importer::new(
        "stablehlo.multiply",
        formula!(|a, b| if a.dtype() == DType::Bool { a & b } else { a * b }),
    ),
    Importer::new("stablehlo.subtract", formula!(|a, b| a - b)),
    Importer::new("stablehlo.divide", formula!(|a, b| a / b)),
    Importer::new("stablehlo.remainder", formula!(|a, b| a % b)),
    Importer::new("stablehlo.power", formula!(|a, b| a.pow(b))),
    Importer::new("stablehlo.maximum", formula!(|a, b| a.max(b))),
    Importer::new("stablehlo.minimum", formula!(|a, b| a.min(b))),
    Importer::new("stablehlo.clamp", formula!(|low, x, high| x.clamp(low, high))),
    Importer::new("stablehlo.atan2", formula!(|y, x| y.atan2(x))),
    Importer::new("stablehlo.and", formula!(|a, b| a & b)),
    Importer::new("stablehlo.or", formula!(|a, b| a | b)),
    Importer::new("stablehlo.xor", formula!(|a, b| a ^ b)),
    Importer::new("stablehlo.not", formula!(|x| !x)),
    Importer::new("stablehlo.shift_left", formula!(|a, b| a.shift_left(b))),
    Importer::new(
        "stablehlo.shift_right_arithmetic",
        formula!(|a, b| a.as_signed().shift_right(b.as_signed()).reinterpret(a.dtype())),
    ),
    Importer::new(
        "stablehlo.shift_right_logical",
        formula!(|a, b| a.as_unsigned().shift_right(b.as_unsigned()).reinterpret(a.dtype())),
    ),
    Importer::new("stablehlo.popcnt", formula!(|x| x.count_ones())),
    Importer::new("stablehlo.count_leading_zeros", formula!(|x| x.leading_zeros())),
    Importer::new("stablehlo.abs", formula!(|x| x.abs())),
    Importer::new("stablehlo.negate", formula!(|x| -x)),
    Importer::new("stablehlo.sign", formula!(|x| x.sign())),
    Importer::new("stablehlo.floor", formula!(|x| x.floor())),
    Importer::new("stablehlo.ceil", formula!(|x| x.ceil())),
    Importer::new("stablehlo.round_nearest_even", formula!(|x| x.round())),
    Importer::new("stablehlo.round_nearest_afz", formula!(|x| x.round_away())),
    Importer::new("stablehlo.sqrt", formula!(|x| x.sqrt())),
    Importer::new("stablehlo.rsqrt", formula!(|x| x.rsqrt())),
    Importer::new("stablehlo.cbrt", formula!(|x| x.cbrt())),
    Importer::new("stablehlo.exponential", formula!(|x| x.exp())),
    Importer::new("stablehlo.exponential_minus_one", formula!(|x| x.expm1())),
    Importer::new("stablehlo.log", formula!(|x| x.log())),
    Importer::new("stablehlo.log_plus_one", formula!(|x| x.log1p())),
    Importer::new("stablehlo.logistic", formula!(|x| x.sigmoid())),
    Importer::new("stablehlo.sine", formula!(|x| x.sin())),
    Importer::new("stablehlo.cosine", formula!(|x| x.cos())),
    Importer::new("stablehlo.tan", formula!(|x| x.tan())),
    Importer::new("stablehlo.tanh", formula!(|x| x.tanh())),
    Importer::new("stablehlo.is_finite", formula!(|x| x.abs().lt(f64::INFINITY))),
    Importer::new("stablehlo.compare", compare),
    Importer::new("stablehlo.select", |n| n.operands().and_then(|[condition, a, b]| select(condition, a, b))),
    Importer::new("stablehlo.convert", |n| Ok(n.input(0)?.cast(n.dtype()?))),
    Importer::new("stablehlo.bitcast_convert", bitcast).note("between types of one width"),
    Importer::new("stablehlo.reduce_precision", reduce_precision).note("to that of f16, bf16 or f32"),
    Importer::new("chlo.constant", |n| n.constant("value")),
    Importer::new("chlo.constant_like", |n| {
        n.draft().full(n.dtype()?, &n.input(0)?.shape(), n.attr::<Scalar>("value")?)
    }),
    Importer::new("chlo.square", formula!(|x| x.square())),
    Importer::new("chlo.acos", formula!(|x| x.acos())),
    Importer::new("chlo.acosh", formula!(|x| x.acosh())),
    Importer::new("chlo.asin", formula!(|x| x.asin())),
    Importer::new("chlo.asinh", formula!(|x| x.asinh())),
    Importer::new("chlo.atan", formula!(|x| x.atan())),
    Importer::new("chlo.atanh", formula!(|x| x.atanh())),
    Importer::new("chlo.cosh", formula!(|x| x.cosh())),
    Importer::new("chlo.sinh", formula!(|x| x.sinh())),
    Importer::new("chlo.tan", formula!(|x| x.tan())),
    Importer::new("chlo.erf", formula!(|x| x.erf())),
    Importer::new("chlo.erfc", formula!(|x| x.erfc())),
    Importer::new("chlo.erf_inv", formula!(|x| x.inverse_erf())),
    Importer::new("chlo.is_inf", formula!(|x| x.is_infinite())),
];

fn compare(n: Node<'_>) -> Result<Expr<'_>> {
    let direction = n.keyword("comparison_direction")?.unwrap_or_default();
    let Ok(predicate) = direction.to_lowercase().parse::<Predicate>() else {
        bail!("`comparison_direction` is {direction:?}, and not EQ, NE, LT, LE, GT or GE");
    };
    let mut operands = n.operands::<2>()?;
    if n.keyword("compare_type")?.as_deref() == Some("TOTALORDER") && operands[0].dtype().is_float() {
        // The bits of floats are ordered as they are, once those of negative ones are turned around.
        operands = operands
            .map(Expr::as_signed)
            .map(|bits| bits.lt(0).select(bits ^ Scalar::highest(bits.dtype()), bits));
    }
    Ok(operands[0].elementwise(Op::Compare(predicate), &operands))
}

fn bitcast(n: Node<'_>) -> Result<Expr<'_>> {
    let ([x], to) = (n.operands()?, n.dtype()?);
    ensure!(
        x.dtype().bits() == to.bits(),
        "{} and {to} differ in width\n  help: split or join the bits with shifts",
        x.dtype()
    );
    Ok(x.reinterpret(to))
}

fn reduce_precision(n: Node<'_>) -> Result<Expr<'_>> {
    let [x] = n.operands()?;
    let narrow = match (n.attr::<i64>("exponent_bits")?, n.attr::<i64>("mantissa_bits")?) {
        (5, 10) => DType::F16,
        (8, 7) => DType::Bf16,
        (8, 23) => DType::F32,
        (11, 52) => DType::F64,
        (exponent, mantissa) => bail!("no supported type has {exponent} and {mantissa} bits"),
    };
    Ok(x.cast(narrow).cast(x.dtype()))
}
