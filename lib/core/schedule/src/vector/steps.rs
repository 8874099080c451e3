//! A graph of what the Vector unit really does, in the types that it does it in. It is the same for
//! every tile size.

use std::sync::Arc;

use ge_isa::{
    Comparison, Rounding, VBinaryOp, VScalarOp, VUnaryOp, block_lanes, is_convertible, is_vector_type,
};
use ge_ops::{BinaryOp, Computation, ComputationBuilder, Op, Scalar, ValueId};
use ge_tensor::{DType, TensorType};
use indexmap::IndexSet;
use itertools::Itertools;

use super::view::Frame;
use crate::Unsupported;
use crate::nest::{Access, Axis, AxisSet, Index};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(pub usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Bytes arrive as f16, which holds them exactly.
    Load(Access),
    Store(Access),
    /// A tile that the schedule puts in UB itself. The number tells several apart.
    Given(usize),
    /// Leaves its input dense in a buffer of its own, for another pipe to read.
    Export,
    /// Keeps its input alive for the schedule to use.
    Keep,
    Const(Scalar),
    Iota(Index),
    Unary(VUnaryOp),
    Binary(VBinaryOp),
    WithScalar(VScalarOp, Scalar),
    Convert(Rounding),
    /// The same bits in another type.
    Reinterpret,
    /// Repeats its input along more axes.
    Spread,
    /// `(left, right, then, otherwise)`. The second and the last are not inputs where they are numbers.
    Select {
        predicate: Comparison,
        right: Option<Scalar>,
        otherwise: Option<Scalar>,
    },
    /// What the Vector unit cannot do, the scalar unit does for each element.
    Element(Arc<Computation>),
    Reduce(BinaryOp, AxisSet),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub action: Action,
    pub inputs: Vec<StepId>,
    pub dtype: DType,
    pub axes: AxisSet,
}

/// Each step comes after its inputs, and equal steps are one.
#[derive(Default)]
pub struct Steps(IndexSet<Step>);

impl std::ops::Index<StepId> for Steps {
    type Output = Step;
    fn index(&self, id: StepId) -> &Step {
        &self.0[id.0]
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

impl Steps {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (StepId, &Step)> {
        self.0.iter().enumerate().map(|(id, step)| (StepId(id), step))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.0.iter().filter_map(|step| match &step.action {
            Action::Load(access) | Action::Store(access) => Some(access),
            _ => None,
        })
    }

    /// The axes that reductions run over.
    pub fn reduced(&self) -> AxisSet {
        self.0
            .iter()
            .filter_map(|step| if let Action::Reduce(_, axes) = step.action { Some(axes) } else { None })
            .collect()
    }

    /// The frame whose lanes run along `lane`. It has the `leading` rows first, and then the others in
    /// the order that GM has them.
    pub fn frame(&self, lane: Axis, leading: &[Axis]) -> Result<Frame, Unsupported> {
        let blocked = || self.accesses().filter(|access| access.blocked.is_some());
        if blocked().any(|access| access.contiguous_axis() != Some(lane) || access.dtype.bytes() == 8) {
            return Err(Unsupported::new("an operand's channel blocks do not run along the lanes"));
        }
        if self
            .0
            .iter()
            .any(|step| matches!(step.action, Action::Reduce(BinaryOp::Mul, axes) if axes.contains(lane)))
        {
            return Err(Unsupported::new("the Vector unit cannot multiply across lanes"));
        }
        let widest = self.accesses().max_by_key(|access| access.axes().iter().count());
        let reach = |axis: &Axis| {
            widest.map(|access| access.reach(*axis)).filter(|&reach| reach > 0).unwrap_or(i64::MAX)
        };
        let all: AxisSet = self.0.iter().map(|step| step.axes).collect();
        let others =
            (all - lane - leading.iter().copied().collect::<AxisSet>()).iter().sorted_by_key(reach).rev();
        let dtypes = self.0.iter().map(|step| step.dtype).chain(self.accesses().map(|access| access.dtype));
        Ok(Frame {
            lane,
            rows: leading.iter().copied().chain(others).collect(),
            padding: dtypes.map(block_lanes).fold(block_lanes(DType::F32), usize::max),
            grouped: blocked().next().is_some(),
        })
    }

    pub fn add(&mut self, action: Action, inputs: &[StepId], dtype: DType, axes: AxisSet) -> StepId {
        StepId(self.0.insert_full(Step { action, inputs: inputs.to_vec(), dtype, axes }).0)
    }

    /// A step that varies along the axes of its inputs.
    pub fn map(&mut self, action: Action, inputs: &[StepId], dtype: DType) -> StepId {
        let axes = inputs.iter().map(|&input| self[input].axes).collect();
        self.add(action, inputs, dtype, axes)
    }

    pub fn constant(&mut self, value: impl Into<Scalar>, dtype: DType) -> StepId {
        self.map(Action::Const(value.into().cast(dtype)), &[], holder(dtype))
    }

    pub fn number(&self, id: StepId) -> Option<Scalar> {
        if let Action::Const(value) = self[id].action { Some(value) } else { None }
    }

    pub fn unary(&mut self, op: VUnaryOp, x: StepId) -> StepId {
        self.map(Action::Unary(op), &[x], self[x].dtype)
    }

    pub fn with_scalar(&mut self, op: VScalarOp, x: StepId, number: impl Into<Scalar>) -> StepId {
        let (dtype, number) = (self[x].dtype, number.into());
        if op == VScalarOp::Mul && number.as_f64() == 1.0 {
            return x;
        }
        self.map(Action::WithScalar(op, number.cast(dtype)), &[x], dtype)
    }

    pub fn scale(&mut self, x: StepId, factor: f64) -> StepId {
        self.with_scalar(VScalarOp::Mul, x, factor)
    }

    pub fn shift(&mut self, x: StepId, amount: f64) -> StepId {
        self.with_scalar(VScalarOp::Add, x, amount)
    }

    /// Takes the cheaper form with a scalar operand where that is exact.
    pub fn binary(&mut self, op: VBinaryOp, a: StepId, b: StepId) -> StepId {
        let dtype = self[a].dtype;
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
            _ => self.map(Action::Binary(op), &[a, b], dtype),
        }
    }

    pub fn mul(&mut self, a: StepId, b: StepId) -> StepId {
        self.binary(VBinaryOp::Mul, a, b)
    }

    /// `if left ? right { then } else { otherwise }`. Each pair has one type.
    pub fn select(
        &mut self,
        predicate: Comparison,
        (left, right): (StepId, StepId),
        (then, otherwise): (StepId, StepId),
    ) -> StepId {
        if self[left].dtype.bytes() != self[then].dtype.bytes() {
            // A comparison's bits suit only a selection of the same width.
            let outcome = self.compare(predicate, left, right);
            let outcome = self.convert(outcome, float_as_wide_as(self[then].dtype));
            let zero = self.constant(0.0, self[outcome].dtype);
            return self.select(Comparison::Ne, (outcome, zero), (then, otherwise));
        }
        let numbers = [None, self.number(right), None, self.number(otherwise)];
        let operands = [left, right, then, otherwise].into_iter().zip(numbers);
        let inputs: Vec<_> =
            operands.filter(|operand| operand.1.is_none()).map(|operand| operand.0).collect();
        self.map(
            Action::Select { predicate, right: numbers[1], otherwise: numbers[3] },
            &inputs,
            self[then].dtype,
        )
    }

    /// 1 where the comparison holds and 0 elsewhere, as a float.
    pub fn compare(&mut self, predicate: Comparison, left: StepId, right: StepId) -> StepId {
        let dtype = float_as_wide_as(self[left].dtype);
        let outcomes = (self.constant(1.0, dtype), self.constant(0.0, dtype));
        self.select(predicate, (left, right), outcomes)
    }

    /// Rounds to the nearest `to`.
    pub fn convert(&mut self, x: StepId, to: DType) -> StepId {
        self.convert_rounding(x, stored_as(to), Rounding::Nearest)
    }

    pub fn convert_rounding(&mut self, x: StepId, to: DType, rounding: Rounding) -> StepId {
        let from = self[x].dtype;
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
            _ => self.map(Action::Convert(rounding), &[x], to),
        }
    }

    pub fn spread(&mut self, x: StepId, axes: AxisSet) -> StepId {
        if self[x].axes.covers(axes) {
            return x;
        }
        let x = self.convert(x, holder(self[x].dtype));
        self.add(Action::Spread, &[x], self[x].dtype, self[x].axes | axes)
    }

    pub fn reduce(&mut self, op: BinaryOp, x: StepId, axes: AxisSet) -> StepId {
        if axes.is_empty() {
            return x;
        }
        let x = self.spread(x, axes);
        self.add(Action::Reduce(op, axes), &[x], self[x].dtype, self[x].axes - axes)
    }

    pub fn store(&mut self, access: &Access, x: StepId) -> StepId {
        let x =
            if self[x].dtype == stored_as(access.dtype) { x } else { self.convert(x, holder(access.dtype)) };
        let x = self.spread(x, access.axes());
        let x = self.convert(x, access.dtype);
        self.map(Action::Store(access.clone()), &[x], self[x].dtype)
    }

    /// `op` on the scalar unit. Each operand comes with the type that it stands for, and the
    /// `result` is left as a `held_as`.
    pub fn element(
        &mut self,
        op: &Op,
        operands: &[(StepId, DType)],
        result: DType,
        held_as: DType,
    ) -> StepId {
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
                let held = formula.input(TensorType::scalar(self[step].dtype));
                cast(&mut formula, held, dtype)
            });
        }
        let value = apply(&mut formula, op.clone(), values, result);
        let held = cast(&mut formula, value, holder(held_as));
        let step = self.map(Action::Element(Arc::new(formula.finish(&[held]))), &inputs, holder(held_as));
        self.convert(step, held_as)
    }
}

fn float_as_wide_as(dtype: DType) -> DType {
    if dtype.bytes() == 4 { DType::F32 } else { DType::F16 }
}

fn has_exact_inverse(number: f64, dtype: DType) -> bool {
    let inverse = Scalar::Float(1.0 / number).cast(dtype).as_f64();
    number.abs().log2().fract() == 0.0 && inverse * number == 1.0
}
