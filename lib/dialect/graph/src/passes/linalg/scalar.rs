//! The arithmetic on single elements inside a `linalg.generic`.

use ge_ir::{Attribute, Builder, Type, Value};
use ge_ops::{BinaryOp, Op, Predicate, ReduceOp, UnaryOp};
use ge_tensor::{DType, Scalar};

pub fn signless(dtype: DType) -> DType {
    let signed = DType::ALL
        .iter()
        .find(|other| other.is_integer() && other.is_signed() && other.bytes() == dtype.bytes());
    signed.copied().filter(|_| dtype.is_integer()).unwrap_or(dtype)
}

/// A signless value, and the type that says how to read it.
#[derive(Clone, Copy)]
pub struct Element<'ir> {
    pub value: Value<'ir>,
    pub dtype: DType,
}

pub struct Scalars<'ir> {
    pub b: Builder<'ir>,
}

impl<'ir> Scalars<'ir> {
    pub fn ty(&self, dtype: DType) -> Type<'ir> {
        Type::element(self.b.context(), signless(dtype))
    }

    fn apply(&self, name: &str, operands: &[Element<'ir>], dtype: DType) -> Element<'ir> {
        let operands: Vec<_> = operands.iter().map(|operand| operand.value).collect();
        Element {
            value: self.b.op(name).operands(&operands).results(&[self.ty(dtype)]).insert().result(0),
            dtype,
        }
    }

    pub fn number(&self, number: impl Into<Scalar>, dtype: DType) -> Element<'ir> {
        let (number, ty) = (number.into().cast(dtype), self.ty(dtype));
        let attribute = match number {
            Scalar::Float(number) => Attribute::float(ty, number),
            Scalar::Int(number) => Attribute::integer(ty, number),
        };
        Element {
            value: self
                .b
                .op("arith.constant")
                .results(&[ty])
                .attribute("value", attribute)
                .insert()
                .result(0),
            dtype,
        }
    }

    /// The position along one of the loops, as an `index`.
    pub fn index(&self, axis: usize) -> Value<'ir> {
        self.b
            .op("linalg.index")
            .results(&[Type::index(self.b.context())])
            .attribute("dim", axis)
            .insert()
            .result(0)
    }

    /// The position along one of the loops, as an i64.
    pub fn position(&self, axis: usize) -> Element<'ir> {
        self.apply("arith.index_cast", &[Element { value: self.index(axis), dtype: DType::I64 }], DType::I64)
    }

    pub fn to_index(&self, x: Element<'ir>) -> Value<'ir> {
        self.b
            .op("arith.index_cast")
            .operands(&[x.value])
            .results(&[Type::index(self.b.context())])
            .insert()
            .result(0)
    }

    pub fn extract(&self, tensor: Value<'ir>, indices: &[Value<'ir>], dtype: DType) -> Element<'ir> {
        let op = self.b.op("tensor.extract").operands(&[tensor]).operands(indices).results(&[self.ty(dtype)]);
        Element { value: op.insert().result(0), dtype }
    }

    /// Counts a negative index from the end, and stops the program at one that is out of range.
    pub fn checked_index(&self, index: Element<'ir>, size: usize) -> Element<'ir> {
        let (index, size) = (self.cast(index, DType::I64), self.number(size as i64, DType::I64));
        let is_negative = self.compare(Predicate::Lt, index, self.number(0, DType::I64));
        let index = self.select(is_negative, self.binary(BinaryOp::Add, index, size), index);
        let is_inside =
            self.compare(Predicate::Lt, self.cast(index, DType::U64), self.cast(size, DType::U64));
        self.b
            .op("cf.assert")
            .operands(&[is_inside.value])
            .attribute("msg", "an index is outside its table")
            .insert();
        index
    }

    pub fn elementwise(&self, op: &Op, inputs: &[Element<'ir>]) -> Element<'ir> {
        let widened = |x: Element<'ir>| if x.dtype.is_half() { self.cast(x, DType::F32) } else { x };
        let (x, dtype) = (inputs[0], inputs[0].dtype);
        match *op {
            Op::Unary(op) => self.cast(self.unary(op, widened(x)), dtype),
            Op::Binary(op) => self.cast(self.binary(op, widened(x), widened(inputs[1])), dtype),
            Op::Compare(predicate) => self.compare(predicate, x, inputs[1]),
            Op::Select => self.select(x, inputs[1], inputs[2]),
            Op::Cast(to) => self.cast(x, to),
            Op::Bitcast(to) if dtype == DType::Bool => self.cast(x, to),
            Op::Bitcast(to) => self.apply("arith.bitcast", &[x], to),
            _ => unreachable!("named ops have been expanded"),
        }
    }

    /// Joins the first element to the last, which is a total and may be wider.
    pub fn accumulate(&self, op: ReduceOp, elements: &[Element<'ir>]) -> Element<'ir> {
        let total = elements[elements.len() - 1];
        self.binary(op.combiner(), total, self.cast(elements[0], total.dtype))
    }

    fn unary(&self, op: UnaryOp, x: Element<'ir>) -> Element<'ir> {
        let number = |value: i64| self.number(value, x.dtype);
        let name = match op {
            UnaryOp::Neg if x.dtype.is_float() => "arith.negf".to_owned(),
            UnaryOp::Neg => return self.binary(BinaryOp::Sub, number(0), x),
            UnaryOp::Abs if x.dtype.is_float() => "math.absf".to_owned(),
            UnaryOp::Abs if x.dtype.is_signed() => "math.absi".to_owned(),
            UnaryOp::Abs => return x,
            UnaryOp::Relu => return self.binary(BinaryOp::Max, x, number(0)),
            UnaryOp::Reciprocal => return self.binary(BinaryOp::Div, number(1), x),
            UnaryOp::Sigmoid => {
                let odds = self.unary(UnaryOp::Exp, self.unary(UnaryOp::Neg, x));
                return self.unary(UnaryOp::Reciprocal, self.binary(BinaryOp::Add, odds, number(1)));
            }
            UnaryOp::Not => return self.binary(BinaryOp::Xor, x, number(-1)),
            UnaryOp::Round => "math.roundeven".to_owned(),
            same_name => format!("math.{same_name}"),
        };
        self.apply(&name, &[x], x.dtype)
    }

    pub fn binary(&self, op: BinaryOp, a: Element<'ir>, b: Element<'ir>) -> Element<'ir> {
        let [float, signed, unsigned] = match op {
            BinaryOp::Add => ["arith.addf", "arith.addi", "arith.addi"],
            BinaryOp::Sub => ["arith.subf", "arith.subi", "arith.subi"],
            BinaryOp::Mul => ["arith.mulf", "arith.muli", "arith.muli"],
            BinaryOp::Div => ["arith.divf", "arith.divsi", "arith.divui"],
            BinaryOp::Rem => ["arith.remf", "arith.remsi", "arith.remui"],
            BinaryOp::Pow => ["math.powf", "math.ipowi", "math.ipowi"],
            BinaryOp::Min => ["arith.minimumf", "arith.minsi", "arith.minui"],
            BinaryOp::Max => ["arith.maximumf", "arith.maxsi", "arith.maxui"],
            BinaryOp::And => ["arith.andi"; 3],
            BinaryOp::Or => ["arith.ori"; 3],
            BinaryOp::Xor => ["arith.xori"; 3],
            BinaryOp::ShiftLeft => ["arith.shli"; 3],
            BinaryOp::ShiftRight => ["arith.shrsi", "arith.shrsi", "arith.shrui"],
        };
        let dtype = a.dtype;
        let apply = |b| self.apply(by_kind(dtype, [float, signed, unsigned]), &[a, b], dtype);
        let number = |value: i64| self.number(value, dtype);
        // Upstream leaves these cases undefined.
        match op {
            BinaryOp::Div | BinaryOp::Rem if !dtype.is_float() => {
                let by_zero = self.compare(Predicate::Eq, b, number(0));
                self.select(by_zero, number(0), apply(self.select(by_zero, number(1), b)))
            }
            BinaryOp::ShiftLeft | BinaryOp::ShiftRight => {
                let width = i64::from(dtype.bits());
                let too_far =
                    self.compare(Predicate::Ge, self.cast(b, DType::U64), self.number(width, DType::U64));
                let keeps_sign = op == BinaryOp::ShiftRight && dtype.is_signed();
                self.select(too_far, if keeps_sign { apply(number(width - 1)) } else { number(0) }, apply(b))
            }
            _ => apply(b),
        }
    }

    pub fn compare(&self, predicate: Predicate, a: Element<'ir>, b: Element<'ir>) -> Element<'ir> {
        // The numbers of arith's predicates for floats, signed integers and unsigned ones.
        let numbers: [i64; 3] = match predicate {
            Predicate::Eq => [1, 0, 0],
            Predicate::Ne => [13, 1, 1],
            Predicate::Lt => [4, 2, 6],
            Predicate::Le => [5, 3, 7],
            Predicate::Gt => [2, 4, 8],
            Predicate::Ge => [3, 5, 9],
        };
        let op = self.b.op(if a.dtype.is_float() { "arith.cmpf" } else { "arith.cmpi" });
        let op = op
            .operands(&[a.value, b.value])
            .results(&[self.ty(DType::Bool)])
            .attribute("predicate", by_kind(a.dtype, numbers));
        Element { value: op.insert().result(0), dtype: DType::Bool }
    }

    pub fn select(
        &self,
        condition: Element<'ir>,
        if_true: Element<'ir>,
        if_false: Element<'ir>,
    ) -> Element<'ir> {
        self.apply("arith.select", &[condition, if_true, if_false], if_true.dtype)
    }

    pub fn cast(&self, x: Element<'ir>, to: DType) -> Element<'ir> {
        let from = x.dtype;
        let name = match (from.is_float(), to.is_float()) {
            _ if signless(from) == signless(to) => return Element { dtype: to, ..x },
            _ if to == DType::Bool => return self.compare(Predicate::Ne, x, self.number(0, from)),
            (true, true) if from.bytes() == to.bytes() => return self.cast(self.cast(x, DType::F32), to),
            (true, true) if from.bytes() < to.bytes() => "arith.extf",
            (true, true) => "arith.truncf",
            (true, false) => return self.saturate(self.cast(x, DType::F64), to),
            (false, true) if from.is_signed() => "arith.sitofp",
            (false, true) => "arith.uitofp",
            (false, false) if from.bytes() > to.bytes() => "arith.trunci",
            (false, false) if from.is_signed() => "arith.extsi",
            (false, false) => "arith.extui",
        };
        self.apply(name, &[x], to)
    }

    fn saturate(&self, x: Element<'ir>, to: DType) -> Element<'ir> {
        let (lowest, highest) = to.integer_range().unwrap_or_default();
        let mut result = self.apply(if to.is_signed() { "arith.fptosi" } else { "arith.fptoui" }, &[x], to);
        for (predicate, limit) in [(Predicate::Le, lowest), (Predicate::Ge, highest)] {
            let is_past = self.compare(predicate, x, self.number(limit as f64, x.dtype));
            result = self.select(is_past, self.number(limit as i64, to), result);
        }
        self.select(self.compare(Predicate::Ne, x, x), self.number(0, to), result)
    }
}

fn by_kind<T>(dtype: DType, [float, signed, unsigned]: [T; 3]) -> T {
    match (dtype.is_float(), dtype.is_signed()) {
        (true, _) => float,
        (false, true) => signed,
        (false, false) => unsigned,
    }
}
