//! Selects the vector steps for the nodes of a nest.
//!
//! A step may hold a node's value in any type that loses nothing: a bool as a float 0 or 1, a small
//! integer as an i32, a bf16 result as the f32 that it was computed in.

mod indexing;

use ge_isa::{Comparison, Rounding, VBinaryOp, VScalarOp, VUnaryOp, is_convertible, is_vector_type};
use ge_ops::{BinaryOp, Op, Predicate, ReduceOp, UnaryOp};
use ge_tensor::DType::{self, Bf16, Bool, F16, F32, I32};

pub use self::indexing::LAST_KEY;
use super::steps::{Action, StepId, Steps};
use crate::Unsupported;
use crate::nest::{AxisSet, Index, Kind, Nest, Node, NodeId, Store};
use crate::tile::{Compose, Elementwise, Expr, Function, holder};

pub struct Selection<'a> {
    nest: &'a Nest,
    pub steps: Steps,
    lowered: Vec<Option<StepId>>,
    /// If short rows are looked up in UB, the size of each table. Their axes follow the nest's own.
    pub tables: Option<Vec<usize>>,
}

impl<'a> Selection<'a> {
    pub fn new(nest: &'a Nest) -> Self {
        Self { nest, steps: Steps::default(), lowered: vec![None; nest.nodes.len()], tables: None }
    }

    /// Says which step holds a node that the schedule computes itself.
    pub fn assume(&mut self, node: NodeId, step: StepId) {
        self.lowered[node.0] = Some(step);
    }

    /// Adds a tile that the schedule will supply for `node`.
    pub fn given(&mut self, node: NodeId, dtype: DType, axes: AxisSet) -> StepId {
        let step = self.steps.add(Action::Given(node.0), &[], dtype, axes);
        self.assume(node, step);
        step
    }

    pub fn stores(&mut self) -> Result<Vec<StepId>, Unsupported> {
        let nest = self.nest;
        let store = |store: &Store| {
            let value = self.value(store.value)?;
            let row_numbers =
                store.index.map(|index| self.value(index).map(|_| self.row_numbers(index))).transpose()?;
            Ok(self.steps.store(&store.access, value, row_numbers))
        };
        nest.stores.iter().map(store).collect()
    }

    pub fn value(&mut self, root: NodeId) -> Result<StepId, Unsupported> {
        for id in self.nest.cone([root], |id| self.lowered[id.0].is_some()) {
            if self.lowered[id.0].is_none() {
                self.lowered[id.0] = Some(self.node(self.nest.node(id))?);
            }
        }
        Ok(self.step(root))
    }

    fn step(&self, node: NodeId) -> StepId {
        self.lowered[node.0].expect("a node is lowered after its inputs")
    }

    fn node(&mut self, node: &Node) -> Result<StepId, Unsupported> {
        Ok(match &node.kind {
            Kind::Load(access) => match access.lookup {
                Some(lookup) => self.lookup(access, lookup, node)?,
                None => self.steps.add(Action::Load(access.clone()), &[], holder(node.dtype), node.axes),
            },
            Kind::Const(value) => self.steps.constant(*value, node.dtype),
            Kind::Iota(index) => {
                let indices = self.iota(index)?;
                self.cast(indices, I32, node.dtype)
            }
            Kind::Size(size) => self.size(size.clone(), node.dtype),
            Kind::Narrow(narrow) => self.steps.add(Action::Widen(narrow.clone()), &[], node.dtype, node.axes),
            Kind::Map(op) => match self.on_vector_unit(op, node) {
                Some(step) => step,
                None => {
                    let operand = |&input: &NodeId| (self.step(input), self.nest.node(input).dtype);
                    let operands: Vec<_> = node.inputs.iter().map(operand).collect();
                    self.steps.element(op, &operands, node.dtype, holder(node.dtype))
                }
            },
            Kind::Reduce(op, axes) => self.reduce(*op, *axes, node)?,
            Kind::Scan(..) | Kind::Sort(_) | Kind::Scatter(_)
                if self.nest.contractions().next().is_some() =>
            {
                return Err(Unsupported::new("a product shares no kernel with a sort, a scan or a scatter"));
            }
            Kind::Scan(op, axis) => self.scan(*op, *axis, node)?,
            Kind::Sort(ranking) => self.sort(ranking, node)?,
            Kind::Scatter(scattering) => self.scatter(*scattering, node)?,
            Kind::Contract(_) | Kind::Patches(_) | Kind::Softmax(_) => {
                return Err(Unsupported::new("its products are nested too deeply"));
            }
        })
    }

    fn iota(&mut self, index: &Index) -> Result<StepId, Unsupported> {
        if index.range(|axis| self.nest.size(axis)).1 > i64::from(i32::MAX) {
            return Err(too_large());
        }
        Ok(self.steps.add(Action::Iota(index.clone()), &[], I32, index.axes()))
    }

    fn size(&mut self, size: Expr, dtype: DType) -> StepId {
        let step = self.steps.add(Action::Size(size), &[], I32, AxisSet::EMPTY);
        self.cast(step, I32, dtype)
    }

    fn as_integer(&mut self, node: NodeId) -> StepId {
        let step = self.step(node);
        if self.steps[step].dtype.bytes() == 8 { step } else { self.steps.convert(step, I32) }
    }

    fn as_type(&mut self, node: NodeId, dtype: DType) -> StepId {
        self.steps.convert(self.step(node), dtype)
    }

    /// The type to do arithmetic on `dtype` in.
    fn arithmetic_type(dtype: DType) -> Option<DType> {
        if dtype == Bf16 { Some(F32) } else { is_vector_type(dtype).then_some(dtype) }
    }

    /// A type in which to order or choose among `nodes`, which only needs it to hold them.
    fn holding_type(&self, nodes: &[NodeId]) -> Option<DType> {
        let dtype = self.nest.node(nodes[0]).dtype;
        let steps = || nodes.iter().map(|&node| self.step(node));
        if dtype.bytes() == 1 {
            let wide = steps().any(|step| self.steps[step].dtype.bytes() == 4);
            return Some(if wide { F32 } else { F16 });
        }
        let is_small = |step| match self.steps.number(step) {
            Some(number) => i32::try_from(number.as_i64()).is_ok(),
            None => is_convertible(self.steps[step].dtype),
        };
        Self::arithmetic_type(dtype).or((dtype.is_integer() && steps().all(is_small)).then_some(I32))
    }

    fn on_vector_unit(&mut self, op: &Op, node: &Node) -> Option<StepId> {
        let inputs = &node.inputs;
        let from = self.nest.node(inputs[0]).dtype;
        match *op {
            Op::Unary(op) => self.unary(op, inputs[0], from),
            Op::Binary(op) => self.binary(op, inputs, from),
            Op::Compare(_) => {
                let (predicate, (left, right)) = self.comparison(node)?;
                Some(self.steps.compare(predicate, left, right))
            }
            Op::Select => self.select(inputs[0], &inputs[1..]),
            Op::Cast(to) => Some(self.cast(self.step(inputs[0]), from, to)),
            Op::Bitcast(to) if to.bytes() > 1 => {
                let x = self.as_type(inputs[0], from);
                Some(self.steps.term(Elementwise::Reinterpret, &[x], to))
            }
            Op::Gelu { .. } => {
                let x = self.as_type(inputs[0], Self::arithmetic_type(from)?);
                Some(self.steps.function(Function::Gelu, x, from))
            }
            _ => None,
        }
    }

    fn unary(&mut self, op: UnaryOp, input: NodeId, dtype: DType) -> Option<StepId> {
        if dtype == Bool {
            let x = self.as_type(input, self.holding_type(&[input])?);
            let one = self.steps.constant(1.0, self.steps[x].dtype);
            return Some(self.steps.binary(VBinaryOp::Sub, one, x));
        }
        let x = self.as_type(
            input,
            Self::arithmetic_type(dtype).or(self.holding_type(&[input]).filter(|_| op == UnaryOp::Relu))?,
        );
        let steps = &mut self.steps;
        let mut rounded = |rounding| steps.term(Elementwise::Convert(rounding), &[x], steps[x].dtype);
        Some(match op {
            UnaryOp::Floor => rounded(Rounding::Floor),
            UnaryOp::Ceil => rounded(Rounding::Ceil),
            UnaryOp::Round => rounded(Rounding::Nearest),
            UnaryOp::Neg => steps.scale(x, -1.0),
            UnaryOp::Abs => steps.unary(VUnaryOp::Abs, x),
            UnaryOp::Relu => steps.unary(VUnaryOp::Relu, x),
            UnaryOp::Not => steps.unary(VUnaryOp::Not, x),
            UnaryOp::Reciprocal => steps.unary(VUnaryOp::Reciprocal, x),
            UnaryOp::Sqrt => steps.unary(VUnaryOp::Sqrt, x),
            UnaryOp::Rsqrt => steps.unary(VUnaryOp::Rsqrt, x),
            UnaryOp::Exp => steps.unary(VUnaryOp::Exp, x),
            UnaryOp::Log => steps.unary(VUnaryOp::Ln, x),
            UnaryOp::Sigmoid => steps.function(Function::Sigmoid, x, dtype),
            UnaryOp::Tanh => steps.function(Function::Tanh, x, dtype),
            UnaryOp::Erf => steps.function(Function::Erf, x, dtype),
            UnaryOp::Sin => steps.function(Function::Sin, x, dtype),
            UnaryOp::Cos => steps.function(Function::Cos, x, dtype),
            UnaryOp::Atan => steps.function(Function::Atan, x, dtype),
        })
    }

    fn binary(&mut self, op: BinaryOp, inputs: &[NodeId], dtype: DType) -> Option<StepId> {
        let only_chooses = dtype == Bool || matches!(op, BinaryOp::Min | BinaryOp::Max);
        let held = if only_chooses { self.holding_type(inputs) } else { Self::arithmetic_type(dtype) }?;
        let (a, b) = (self.as_type(inputs[0], held), self.as_type(inputs[1], held));
        let amount = self.steps.number(b);
        let shift = amount.filter(|amount| (0..32).contains(&amount.as_i64()));
        let op = match (op, dtype) {
            (BinaryOp::And, Bool) | (BinaryOp::Min, _) => VBinaryOp::Min,
            (BinaryOp::Or, Bool) | (BinaryOp::Max, _) => VBinaryOp::Max,
            (BinaryOp::Xor, Bool) => return Some(self.steps.compare(Comparison::Ne, a, b)),
            (BinaryOp::Add, _) => VBinaryOp::Add,
            (BinaryOp::Sub, _) => VBinaryOp::Sub,
            (BinaryOp::Mul, _) => VBinaryOp::Mul,
            (BinaryOp::Div, _) => VBinaryOp::Div,
            (BinaryOp::And, _) => VBinaryOp::And,
            (BinaryOp::Or, _) => VBinaryOp::Or,
            (BinaryOp::ShiftLeft, _) => return Some(self.steps.with_scalar(VScalarOp::ShiftLeft, a, shift?)),
            (BinaryOp::ShiftRight, _) => {
                return Some(self.steps.with_scalar(VScalarOp::ShiftRight, a, shift?));
            }
            (BinaryOp::Pow, _) if dtype.is_float() => return self.steps.power(a, amount?.as_f64()),
            (BinaryOp::Xor, _) => {
                let [either, both] = [VBinaryOp::Or, VBinaryOp::And].map(|op| self.steps.binary(op, a, b));
                return Some(self.steps.binary(VBinaryOp::Sub, either, both));
            }
            (BinaryOp::Rem, I32) if amount?.as_i64() > 0 => {
                let quotient = self.steps.binary(VBinaryOp::Div, a, b);
                let multiple = self.steps.mul(quotient, b);
                return Some(self.steps.binary(VBinaryOp::Sub, a, multiple));
            }
            (BinaryOp::Pow | BinaryOp::Rem, _) => return None,
        };
        Some(self.steps.binary(op, a, b))
    }

    /// The operands of `node`, if it is a comparison that the Vector unit can make.
    fn comparison(&mut self, node: &Node) -> Option<(Comparison, (StepId, StepId))> {
        let Kind::Map(Op::Compare(predicate)) = node.kind else { return None };
        let predicate = match predicate {
            Predicate::Eq => Comparison::Eq,
            Predicate::Ne => Comparison::Ne,
            Predicate::Lt => Comparison::Lt,
            Predicate::Le => Comparison::Le,
            Predicate::Gt => Comparison::Gt,
            Predicate::Ge => Comparison::Ge,
        };
        let held = self.holding_type(&node.inputs)?;
        Some((predicate, (self.as_type(node.inputs[0], held), self.as_type(node.inputs[1], held))))
    }

    fn select(&mut self, condition: NodeId, choices: &[NodeId]) -> Option<StepId> {
        let held = self.holding_type(choices)?;
        let (then, otherwise) = (self.as_type(choices[0], held), self.as_type(choices[1], held));
        if let Some((predicate, operands)) = self.comparison(self.nest.node(condition)) {
            return Some(self.steps.select(predicate, operands, (then, otherwise)));
        }
        let truth = self.as_type(condition, if held == F16 { F16 } else { F32 });
        let zero = self.steps.constant(0.0, self.steps[truth].dtype);
        // Only the second choice can be a scalar operand.
        Some(match self.steps.number(then) {
            Some(_) => self.steps.select(Comparison::Eq, (truth, zero), (otherwise, then)),
            None => self.steps.select(Comparison::Ne, (truth, zero), (then, otherwise)),
        })
    }

    fn cast(&mut self, x: StepId, from: DType, to: DType) -> StepId {
        let held = self.steps[x].dtype;
        if to.is_float() {
            self.steps.convert(x, to)
        } else if to.holds_all(from) || (held.is_integer() && to.holds_all(held)) {
            x
        } else if to == Bool && is_convertible(held) {
            let x = if is_vector_type(held) { x } else { self.steps.convert(x, F32) };
            let zero = self.steps.constant(0.0, self.steps[x].dtype);
            self.steps.compare(Comparison::Ne, x, zero)
        } else if from.is_float() && to != Bool {
            // A rounding just before it is part of the same instruction.
            match (&self.steps[x].action, self.steps[x].inputs.as_slice()) {
                (&Action::Compute(Elementwise::Convert(rounding)), &[input])
                    if self.steps[input].dtype == held && is_convertible(to) =>
                {
                    self.steps.convert_rounding(input, to, rounding)
                }
                _ => self.steps.convert_rounding(x, to, Rounding::Truncate),
            }
        } else {
            self.steps.element(&Op::Cast(to), &[(x, from)], to, holder(to))
        }
    }

    /// The type in which to combine the elements of a node's input.
    fn total_type(&self, op: ReduceOp, node: &Node) -> Result<DType, Unsupported> {
        let held = match op {
            ReduceOp::Max | ReduceOp::Min => self.holding_type(&node.inputs),
            _ => Self::arithmetic_type(node.dtype.accumulator())
                .filter(|_| node.dtype.is_float() || node.dtype == I32),
        };
        held.ok_or_else(|| Unsupported::new(format!("the Vector unit cannot reduce {}", node.dtype)))
    }

    fn reduce(&mut self, op: ReduceOp, axes: AxisSet, node: &Node) -> Result<StepId, Unsupported> {
        let held = self.total_type(op, node)?;
        let x = self.as_type(node.inputs[0], held);
        let parts = self.nest.split.iter().filter(|split| axes.contains(split.axis)).map(|split| split.parts);
        let total = self.steps.reduce(op.combiner(), x, axes, parts.collect());
        let count = self.nest.points(axes) as f64;
        Ok(match op {
            ReduceOp::Mean if self.nest.ranged().meets(axes) => {
                let count = self.size(self.nest.valid_points(axes), held);
                self.steps.binary(VBinaryOp::Div, total, count)
            }
            ReduceOp::Mean if held == F32 => self.steps.scale(total, 1.0 / count),
            ReduceOp::Mean => {
                let count = self.steps.constant(count, held);
                self.steps.binary(VBinaryOp::Div, total, count)
            }
            _ => total,
        })
    }
}

fn too_large() -> Unsupported {
    Unsupported::new("an index does not fit in 32 bits")
}
