//! Element-wise ops. Narrow types are computed in 32 bits, and floats stay that wide until they are stored.

use ge_ops::{BinaryOp, Op, Predicate, UnaryOp};
use ge_tensor::{DType, Scalar};
use itertools::Itertools;

use super::Emitter;
use super::value::{Value, computed_in, triton_type};
use crate::loops::Node;

/// Tiles that a transcendental function takes besides its operand and its result.
const BUILT_IN_TEMPORARIES: usize = 2;
/// The same for one of `functions.py`.
const FUNCTION_TEMPORARIES: usize = 5;

impl Emitter<'_> {
    pub(super) fn map(&mut self, op: &Op, node: &Node) -> Value {
        let operands = node.inputs.iter().map(|&input| self.value(input)).collect_vec();
        match *op {
            Op::Cast(to) => return self.cast(&operands[0], to),
            Op::Bitcast(to) => return self.bitcast(&operands[0], self.loops.node(node.inputs[0]).dtype, to),
            _ => {}
        }
        let mut wide =
            operands.iter().map(|value| self.convert(value, computed_in(value.dtype))).collect_vec();
        if wide.iter().all(|value| value.constant.is_some()) {
            wide[0] = self.variable(&wide[0]);
        }
        let result = match (op, &wide[..]) {
            (Op::Unary(op), [x]) => self.unary(*op, x),
            (Op::Binary(op), [a, b]) => self.binary(*op, a, b),
            (Op::Compare(predicate), [a, b]) => self.compare(*predicate, a, b),
            (Op::Select, [condition, a, b]) => self.select(condition, a, b),
            _ => unreachable!("{} is a named op, and those were decomposed", op.name()),
        };
        if node.dtype.is_float() { result } else { self.convert(&result, node.dtype) }
    }

    pub(super) fn call<const N: usize>(&mut self, function: &'static str, operands: [&Value; N]) -> Value {
        self.code.functions.insert(function);
        let operands = operands.map(|operand| self.variable(operand));
        let dtype = operands[0].dtype;
        let result =
            self.combine(operands.each_ref(), dtype, |texts| format!("{function}({})", texts.join(", ")));
        self.needs_temporaries(FUNCTION_TEMPORARIES, &result);
        result
    }

    pub(super) fn unary(&mut self, op: UnaryOp, x: &Value) -> Value {
        let (before, after, temporaries) = match op {
            UnaryOp::Relu => return self.binary(BinaryOp::Max, x, &Value::constant(Scalar::ZERO, x.dtype)),
            UnaryOp::Tanh => return self.call("tanh", [x]),
            UnaryOp::Atan => return self.call("atan", [x]),
            UnaryOp::Round => return self.call("round_to_even", [x]),
            UnaryOp::Neg => ("-", "", 0),
            UnaryOp::Not if x.dtype == DType::Bool => ("", " == 0", 2),
            UnaryOp::Not => ("~", "", 1),
            UnaryOp::Abs => ("tl.abs(", ")", 1),
            UnaryOp::Reciprocal => ("1.0 / ", "", 1),
            UnaryOp::Sqrt => ("tl.sqrt(", ")", 0),
            UnaryOp::Rsqrt => ("tl.rsqrt(", ")", 1),
            UnaryOp::Exp => ("tl.exp(", ")", 0),
            UnaryOp::Log => ("tl.log(", ")", 0),
            UnaryOp::Floor => ("tl.floor(", ")", 0),
            UnaryOp::Ceil => ("tl.ceil(", ")", 0),
            UnaryOp::Sigmoid => ("1.0 / (1.0 + tl.exp(-", "))", 1),
            UnaryOp::Erf => ("tl.erf(", ")", BUILT_IN_TEMPORARIES),
            UnaryOp::Sin => ("tl.sin(", ")", FUNCTION_TEMPORARIES),
            UnaryOp::Cos => ("tl.cos(", ")", FUNCTION_TEMPORARIES),
        };
        let result = self.combine([x], x.dtype, |[x]| format!("{before}{x}{after}"));
        self.needs_temporaries(temporaries, &result);
        result
    }

    pub(super) fn binary(&mut self, op: BinaryOp, a: &Value, b: &Value) -> Value {
        let (dtype, known) = (a.dtype, b.constant.map(Scalar::as_i64));
        let is_plain_shift = known.is_some_and(|shift| (0..dtype.bits().into()).contains(&shift));
        let is_plain_divisor = known.is_some_and(|divisor| divisor != 0);
        let longest_shift = Value::constant(Scalar::Int(i64::from(dtype.bits()) - 1), dtype);
        let symbol = match op {
            BinaryOp::Add => "+",
            BinaryOp::Sub => "-",
            BinaryOp::Mul => "*",
            BinaryOp::Div if dtype.is_float() => "/",
            BinaryOp::Div if is_plain_divisor => "//",
            BinaryOp::Div => return self.call("quotient", [a, b]),
            BinaryOp::Rem if dtype.is_float() => return self.call("float_remainder", [a, b]),
            BinaryOp::Rem => return self.call("remainder", [a, b]),
            BinaryOp::Pow if dtype.is_float() => return self.call("float_power", [a, b]),
            BinaryOp::Pow => return self.call("power", [a, b]),
            BinaryOp::Min if dtype == DType::Bool => "&",
            BinaryOp::Max if dtype == DType::Bool => "|",
            BinaryOp::Min => return self.extreme("minimum", a, b),
            BinaryOp::Max => return self.extreme("maximum", a, b),
            BinaryOp::And => "&",
            BinaryOp::Or => "|",
            BinaryOp::Xor => "^",
            BinaryOp::ShiftLeft if is_plain_shift => "<<",
            BinaryOp::ShiftLeft => return self.call("shift_left", [a, b, &longest_shift]),
            BinaryOp::ShiftRight if is_plain_shift => ">>",
            BinaryOp::ShiftRight => return self.call("shift_right", [a, b, &longest_shift]),
        };
        let a = if dtype.is_float() || op == BinaryOp::Sub { a.clone() } else { self.variable(a) };
        let result = self.combine([&a, b], dtype, |[a, b]| format!("{a} {symbol} {b}"));
        let is_composed = !dtype.is_float() && matches!(op, BinaryOp::Div | BinaryOp::Xor);
        self.needs_temporaries(if is_composed { 3 } else { usize::from(op == BinaryOp::Div) }, &result);
        result
    }

    fn extreme(&mut self, function: &str, a: &Value, b: &Value) -> Value {
        let nan = if a.dtype.is_float() { ", tl.PropagateNan.ALL" } else { "" };
        self.combine([a, b], a.dtype, |[a, b]| format!("tl.{function}({a}, {b}{nan})"))
    }

    fn compare(&mut self, predicate: Predicate, a: &Value, b: &Value) -> Value {
        let symbol = match predicate {
            Predicate::Eq => "==",
            Predicate::Ne => "!=",
            Predicate::Lt => "<",
            Predicate::Le => "<=",
            Predicate::Gt => ">",
            Predicate::Ge => ">=",
        };
        let [a, b] =
            [a, b].map(|x| if x.dtype == DType::Bool { self.convert(x, DType::I32) } else { x.clone() });
        let result = self.combine([&a, &b], DType::Bool, |[a, b]| format!("{a} {symbol} {b}"));
        // Integers are compared in 64 bits.
        self.needs_temporaries(if a.dtype.is_float() { 2 } else { 8 }, &result);
        result
    }

    fn select(&mut self, condition: &Value, a: &Value, b: &Value) -> Value {
        let result =
            self.combine([condition, a, b], a.dtype, |texts| format!("tl.where({})", texts.join(", ")));
        self.needs_temporaries(1, &result);
        result
    }

    /// A float saturates into an integer, and NaN becomes 0.
    fn cast(&mut self, x: &Value, to: DType) -> Value {
        let range =
            to.integer_range().filter(|_| x.dtype.is_float() && to != DType::Bool && x.constant.is_none());
        let Some((lowest, highest)) = range else { return self.convert(x, to) };
        let x = self.convert(x, x.dtype.accumulator());
        let float = |number: f64| Value::constant(Scalar::Float(number), x.dtype);
        let is_number = self.compare(Predicate::Eq, &x, &x);
        let number = self.select(&is_number, &x, &float(0.0));
        let number = self.binary(BinaryOp::Max, &number, &float(lowest as f64));
        // The highest value itself may be no float, but the power of two after it is.
        let fits = self.compare(Predicate::Lt, &number, &float((highest + 1) as f64));
        let safe = self.select(&fits, &number, &float(0.0));
        let whole = self.convert(&safe, computed_in(to));
        let saturated =
            self.select(&fits, &whole, &Value::constant(Scalar::Int(highest as i64), whole.dtype));
        self.convert(&saturated, to)
    }

    fn bitcast(&mut self, x: &Value, from: DType, to: DType) -> Value {
        let x = self.convert(x, crate::python::stored_type(from));
        let x = self.variable(&x);
        self.combine([&x], to, |[x]| format!("{x}.to({}, bitcast=True)", triton_type(to)))
    }
}
