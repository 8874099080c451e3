//! What a `map` computes for each element, in the types that the Vector unit computes it in.

use std::sync::Arc;

use ge_isa::{Comparison, Rounding, VBinaryOp, VScalarOp, VUnaryOp, is_convertible, is_vector_type};
use ge_ops::{BinaryOp, Computation, ComputationBuilder, Op, ReduceOp, Scalar, ValueId};
use ge_tensor::{DType, TensorType};

/// The largest whole exponent that is worth multiplying out.
const MOST_FACTORS: f64 = 16.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TermId(pub usize);

/// A function that the Vector unit has no instruction for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Function {
    Sigmoid,
    Tanh,
    Erf,
    Gelu,
    Sin,
    Cos,
    Atan,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Elementwise {
    /// The map's input of this number.
    Input(usize),
    Const(Scalar),
    Unary(VUnaryOp),
    Binary(VBinaryOp),
    WithScalar(VScalarOp, Scalar),
    /// Integers saturate. From a float type to itself it rounds to a whole number.
    Convert(Rounding),
    /// The same bits in another type.
    Reinterpret,
    /// `(left, right, then, otherwise)`. The second and the last are not inputs where they are numbers.
    Select {
        predicate: Comparison,
        right: Option<Scalar>,
        otherwise: Option<Scalar>,
    },
    /// A coarse one is only as exact as 16 bits can show.
    Function {
        function: Function,
        is_coarse: bool,
    },
    /// What the Vector unit cannot do, the scalar unit does for each element.
    Element(Arc<Computation>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub op: Elementwise,
    pub inputs: Vec<TermId>,
    pub dtype: DType,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Formula {
    /// Each comes after its inputs.
    pub terms: Vec<Term>,
    /// One for each of the map's outputs.
    pub results: Vec<TermId>,
}

impl Formula {
    /// One op on all of a map's inputs, which have these types.
    pub fn single(op: Elementwise, inputs: impl IntoIterator<Item = DType>, dtype: DType) -> Self {
        let mut formula = Self::default();
        let inputs: Vec<_> =
            inputs.into_iter().enumerate().map(|(index, dtype)| formula.input(index, dtype)).collect();
        formula.results = vec![formula.term(op, &inputs, dtype)];
        formula
    }

    pub fn input(&mut self, index: usize, dtype: DType) -> TermId {
        self.term(Elementwise::Input(index), &[], dtype)
    }

    /// Its one op, if it is a [`Formula::single`] that the Vector unit has an instruction for.
    pub fn instruction(&self) -> Option<&Elementwise> {
        use Elementwise::{Const, Element, Function, Input};
        let (last, inputs) = self.terms.split_last()?;
        let takes_all = inputs.iter().enumerate().all(|(index, term)| term.op == Input(index))
            && last.inputs.iter().map(|input| input.0).eq(0..inputs.len());
        let exists = !matches!(last.op, Input(_) | Const(_) | Function { .. } | Element(_));
        (takes_all && exists && self.results == [TermId(inputs.len())]).then_some(&last.op)
    }
}

impl Compose for Formula {
    fn term(&mut self, op: Elementwise, inputs: &[TermId], dtype: DType) -> TermId {
        self.terms.push(Term { op, inputs: inputs.to_vec(), dtype });
        TermId(self.terms.len() - 1)
    }

    fn dtype(&self, id: TermId) -> DType {
        self.terms[id.0].dtype
    }

    fn number(&self, id: TermId) -> Option<Scalar> {
        if let Elementwise::Const(value) = self.terms[id.0].op { Some(value) } else { None }
    }
}

/// The type that holds a `dtype` in UB after a load.
pub fn holder(dtype: DType) -> DType {
    if dtype.bytes() == 1 { DType::F16 } else { dtype }
}

/// The type that a conversion reads or writes for `dtype`.
pub fn stored_as(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype }
}

/// Builds terms, each in the cheapest form that is exact.
pub trait Compose {
    fn term(&mut self, op: Elementwise, inputs: &[TermId], dtype: DType) -> TermId;

    fn dtype(&self, id: TermId) -> DType;

    /// Its value, if it is a constant.
    fn number(&self, id: TermId) -> Option<Scalar>;

    /// `function` of a float, as exact as the type `precision` can show.
    fn function(&mut self, function: Function, x: TermId, precision: DType) -> TermId {
        let is_coarse = precision.is_half() && function != Function::Sigmoid;
        self.term(Elementwise::Function { function, is_coarse }, &[x], self.dtype(x))
    }

    fn constant(&mut self, value: impl Into<Scalar>, dtype: DType) -> TermId {
        self.term(Elementwise::Const(value.into().cast(dtype)), &[], holder(dtype))
    }

    fn unary(&mut self, op: VUnaryOp, x: TermId) -> TermId {
        self.term(Elementwise::Unary(op), &[x], self.dtype(x))
    }

    fn with_scalar(&mut self, op: VScalarOp, x: TermId, number: impl Into<Scalar>) -> TermId {
        let (dtype, number) = (self.dtype(x), number.into());
        if op == VScalarOp::Mul && number.as_f64() == 1.0 {
            return x;
        }
        self.term(Elementwise::WithScalar(op, number.cast(dtype)), &[x], dtype)
    }

    fn scale(&mut self, x: TermId, factor: f64) -> TermId {
        self.with_scalar(VScalarOp::Mul, x, factor)
    }

    fn shift(&mut self, x: TermId, amount: f64) -> TermId {
        self.with_scalar(VScalarOp::Add, x, amount)
    }

    /// Takes the cheaper form with a scalar operand where that is exact.
    fn binary(&mut self, op: VBinaryOp, a: TermId, b: TermId) -> TermId {
        let dtype = self.dtype(a);
        let commutative = match op {
            VBinaryOp::Add => Some(VScalarOp::Add),
            VBinaryOp::Mul => Some(VScalarOp::Mul),
            VBinaryOp::Min => Some(VScalarOp::Min),
            VBinaryOp::Max => Some(VScalarOp::Max),
            VBinaryOp::And => Some(VScalarOp::And),
            VBinaryOp::Or => Some(VScalarOp::Or),
            _ => None,
        };
        match (op, commutative, self.number(a), self.number(b)) {
            (_, Some(op), _, Some(number)) => self.with_scalar(op, a, number),
            (_, Some(op), Some(number), _) => self.with_scalar(op, b, number),
            (VBinaryOp::Sub, _, _, Some(Scalar::Float(number))) => self.shift(a, -number),
            (VBinaryOp::Div, _, _, Some(Scalar::Float(number))) if has_exact_inverse(number, dtype) => {
                self.scale(a, 1.0 / number)
            }
            (VBinaryOp::Div, _, Some(Scalar::Float(1.0)), _) => self.unary(VUnaryOp::Reciprocal, b),
            _ => self.term(Elementwise::Binary(op), &[a, b], dtype),
        }
    }

    fn mul(&mut self, a: TermId, b: TermId) -> TermId {
        self.binary(VBinaryOp::Mul, a, b)
    }

    /// `if left ? right { then } else { otherwise }`. Each pair has one type.
    fn select(
        &mut self,
        predicate: Comparison,
        (left, right): (TermId, TermId),
        (then, otherwise): (TermId, TermId),
    ) -> TermId {
        if self.dtype(left).bytes() != self.dtype(then).bytes() {
            // A comparison's bits suit only a selection of the same width.
            let outcome = self.compare(predicate, left, right);
            let outcome = self.convert(outcome, float_as_wide_as(self.dtype(then)));
            let zero = self.constant(0.0, self.dtype(outcome));
            return self.select(Comparison::Ne, (outcome, zero), (then, otherwise));
        }
        let numbers = [None, self.number(right), None, self.number(otherwise)];
        let operands = [left, right, then, otherwise].into_iter().zip(numbers);
        let inputs: Vec<_> =
            operands.filter(|operand| operand.1.is_none()).map(|operand| operand.0).collect();
        self.term(
            Elementwise::Select { predicate, right: numbers[1], otherwise: numbers[3] },
            &inputs,
            self.dtype(then),
        )
    }

    /// 1 where the comparison holds and 0 elsewhere, as a float.
    fn compare(&mut self, predicate: Comparison, left: TermId, right: TermId) -> TermId {
        let dtype = float_as_wide_as(self.dtype(left));
        let outcomes = (self.constant(1.0, dtype), self.constant(0.0, dtype));
        self.select(predicate, (left, right), outcomes)
    }

    /// Rounds to the nearest `to`.
    fn convert(&mut self, x: TermId, to: DType) -> TermId {
        self.convert_rounding(x, stored_as(to), Rounding::Nearest)
    }

    fn convert_rounding(&mut self, x: TermId, to: DType, rounding: Rounding) -> TermId {
        let from = self.dtype(x);
        match self.number(x) {
            _ if from == to => x,
            Some(number) if to.bytes() > 1 => self.constant(number, to),
            _ if !is_convertible(from) || !is_convertible(to) => {
                self.element(&Op::Cast(to), &[(x, from)], to, to)
            }
            _ if !is_vector_type(from) && !is_vector_type(to) => {
                let wide = self.convert(x, DType::F32);
                self.convert_rounding(wide, to, rounding)
            }
            _ => self.term(Elementwise::Convert(rounding), &[x], to),
        }
    }

    /// `op` on the scalar unit. Each operand comes with the type that it stands for, and the
    /// `result` is left as a `held_as`.
    fn element(&mut self, op: &Op, operands: &[(TermId, DType)], result: DType, held_as: DType) -> TermId {
        fn apply(formula: &mut ComputationBuilder, op: Op, inputs: Vec<ValueId>, dtype: DType) -> ValueId {
            formula.append(ge_ops::Node { op, inputs, ty: TensorType::scalar(dtype) })
        }
        fn cast(formula: &mut ComputationBuilder, value: ValueId, to: DType) -> ValueId {
            if formula.ty(value).dtype == to { value } else { apply(formula, Op::Cast(to), vec![value], to) }
        }
        let (mut formula, mut inputs, mut values) = (ComputationBuilder::new(), Vec::new(), Vec::new());
        for &(step, dtype) in operands {
            values.push(if let Some(number) = self.number(step) {
                formula.splat(number, TensorType::scalar(dtype))
            } else {
                inputs.push(step);
                let held = formula.input(TensorType::scalar(self.dtype(step)));
                cast(&mut formula, held, dtype)
            });
        }
        let value = apply(&mut formula, op.clone(), values, result);
        let held = cast(&mut formula, value, holder(held_as));
        let step =
            self.term(Elementwise::Element(Arc::new(formula.finish(&[held]))), &inputs, holder(held_as));
        self.convert(step, held_as)
    }

    /// `x` to a fixed power, unless that needs the sign rules of a general power.
    fn power(&mut self, x: TermId, exponent: f64) -> Option<TermId> {
        if exponent == 0.5 || exponent == -0.5 {
            return Some(self.unary(if exponent > 0.0 { VUnaryOp::Sqrt } else { VUnaryOp::Rsqrt }, x));
        }
        if exponent.is_finite() && exponent.fract() != 0.0 {
            let x = self.convert(x, DType::F32);
            let log = self.unary(VUnaryOp::Ln, x);
            let scaled = self.scale(log, exponent);
            return Some(self.unary(VUnaryOp::Exp, scaled));
        }
        (1.0..=MOST_FACTORS).contains(&exponent.abs()).then(|| {
            let base = if exponent < 0.0 { self.unary(VUnaryOp::Reciprocal, x) } else { x };
            self.product_of(base, exponent.abs() as u32)
        })
    }

    fn product_of(&mut self, x: TermId, factors: u32) -> TermId {
        if factors == 1 {
            return x;
        }
        let half = self.product_of(x, factors / 2);
        let square = self.binary(VBinaryOp::Mul, half, half);
        if factors % 2 == 1 { self.mul(square, x) } else { square }
    }
}

fn float_as_wide_as(dtype: DType) -> DType {
    if dtype.bytes() == 4 { DType::F32 } else { DType::F16 }
}

fn has_exact_inverse(number: f64, dtype: DType) -> bool {
    let inverse = Scalar::Float(1.0 / number).cast(dtype).as_f64();
    number.abs().log2().fract() == 0.0 && inverse * number == 1.0
}

/// The instruction that combines two values of a reduction.
pub(crate) fn combiner(op: BinaryOp) -> VBinaryOp {
    match op {
        BinaryOp::Max => VBinaryOp::Max,
        BinaryOp::Min => VBinaryOp::Min,
        BinaryOp::Mul => VBinaryOp::Mul,
        _ => VBinaryOp::Add,
    }
}

/// What changes nothing when it is combined with a value.
pub(crate) fn identity(op: BinaryOp, dtype: DType) -> Scalar {
    let reduction = ReduceOp::ALL.iter().find(|reduction| reduction.combiner() == op);
    reduction.expect("it is a reduction's combiner").identity(dtype)
}
