//! Reads the body of a `tile.map`, and picks the cheapest exact way to compute each of its ops.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ge_ir::arith::{self, AnyOp as Arith};
use ge_ir::{Operation, Value, math};
use ge_isa::{Comparison, Rounding, VBinaryOp, VScalarOp, VUnaryOp, is_convertible, is_vector_type};
use ge_ops::{BinaryOp, Op, Predicate, Scalar, UnaryOp};
use ge_schedule::tile::{Compose, Elementwise, Expr, Formula, Function, Term, TermId};
use ge_tensor::DType;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::at;
use crate::scalars::{BINARY, Binary, COMPARISONS, UNARY, Way};
use crate::{AnyOp, Apply, Map};

/// What the Vector unit can choose by. It has no type for an `i1`.
#[derive(Clone, Copy)]
struct Condition {
    comparison: Comparison,
    operands: (TermId, TermId),
    is_negated: bool,
}

#[derive(Clone, Copy)]
enum Meaning {
    Number(TermId),
    Truth(Condition),
}

/// `indices` are those outside the map, of which it may read the fixed ones.
pub fn read<'ir>(map: Map<'ir>, indices: &FxHashMap<Value<'ir>, Expr>) -> Result<Formula> {
    let block = map.body().block();
    let mut body = Body { formula: Formula::default(), meanings: FxHashMap::default(), indices };
    for (index, argument) in block.arguments().into_iter().enumerate() {
        let input = body.formula.input(index, argument.ty().to_dtype()?);
        body.meanings.insert(argument, Meaning::Number(input));
    }
    let mut ops = block.ops();
    let results = ops.pop().context("its body is empty")?.operands();
    ops.into_iter().try_for_each(|op| body.define(op).map(drop))?;
    body.formula.results = results.into_iter().map(|result| body.number(result)).try_collect()?;
    Ok(without_dead_terms(body.formula))
}

/// A constant that became an instruction's scalar operand leaves a dead term. Inputs stay.
fn without_dead_terms(Formula { terms, results }: Formula) -> Formula {
    let mut is_needed = terms.iter().map(|term| matches!(term.op, Elementwise::Input(_))).collect_vec();
    results.iter().for_each(|result| is_needed[result.0] = true);
    for (id, term) in terms.iter().enumerate().rev() {
        if is_needed[id] {
            term.inputs.iter().for_each(|input| is_needed[input.0] = true);
        }
    }
    let (mut live, mut ids) = (Vec::new(), Vec::new());
    for (term, is_needed) in terms.into_iter().zip(is_needed) {
        ids.push(TermId(live.len()));
        if is_needed {
            live.push(Term { inputs: term.inputs.iter().map(|input| ids[input.0]).collect(), ..term });
        }
    }
    Formula { terms: live, results: results.iter().map(|result| ids[result.0]).collect() }
}

struct Body<'a, 'ir> {
    formula: Formula,
    meanings: FxHashMap<Value<'ir>, Meaning>,
    indices: &'a FxHashMap<Value<'ir>, Expr>,
}

/// The type in which the Vector unit does arithmetic on `dtype`.
fn arithmetic_type(dtype: DType) -> Option<DType> {
    if dtype == DType::Bf16 { Some(DType::F32) } else { is_vector_type(dtype).then_some(dtype) }
}

/// A type of the Vector unit that holds every `dtype`.
fn holding_type(dtype: DType) -> Option<DType> {
    arithmetic_type(dtype).or(is_convertible(dtype).then_some(DType::I32))
}

impl<'ir> Body<'_, 'ir> {
    fn define(&mut self, op: Operation<'ir>) -> Result<Meaning> {
        let meaning = at(op, self.evaluate(op))?;
        self.meanings.insert(op.result(0), meaning);
        Ok(meaning)
    }

    /// Upstream's passes move constants out of the body, so those are read on demand.
    fn meaning(&mut self, value: Value<'ir>) -> Result<Meaning> {
        if let Some(&known) = self.meanings.get(&value) {
            return Ok(known);
        }
        let varies =
            "it reads a number that changes as the kernel runs\n  help: tile.iota puts one into a tile";
        match self.indices.get(&value).map(|index| index.as_const().context(varies)).transpose()? {
            Some(number) if value.ty().is_index() => {
                Ok(Meaning::Number(self.constant(number.into(), DType::I64)))
            }
            Some(number) => Ok(Meaning::Truth(self.fixed_truth(number > 0))),
            None => self.define(value.defining_op().context(varies)?),
        }
    }

    fn number(&mut self, value: Value<'ir>) -> Result<TermId> {
        match self.meaning(value)? {
            Meaning::Number(id) => Ok(id),
            Meaning::Truth(_) => bail!("it cannot take an i1\n  help: choose two numbers with arith.select"),
        }
    }

    fn truth(&mut self, value: Value<'ir>) -> Result<Condition> {
        match self.meaning(value)? {
            Meaning::Truth(condition) => Ok(condition),
            Meaning::Number(_) => bail!("it needs the result of a comparison"),
        }
    }

    fn constant(&mut self, value: Scalar, dtype: DType) -> TermId {
        self.formula.term(Elementwise::Const(value.cast(dtype)), &[], dtype)
    }

    fn fixed_truth(&mut self, holds: bool) -> Condition {
        let zero = self.constant(Scalar::ZERO, DType::F32);
        Condition { comparison: Comparison::Eq, operands: (zero, zero), is_negated: !holds }
    }

    fn evaluate(&mut self, op: Operation<'ir>) -> Result<Meaning> {
        ensure!(op.result_count() == 1, "it cannot be part of a map");
        let dtype = op.result(0).ty().to_dtype()?;
        if dtype == DType::Bool {
            return self.condition(op).map(Meaning::Truth);
        }
        let takes_truth = op.operands().first().is_some_and(|first| first.ty().integer_bits() == Some(1));
        if takes_truth {
            return self.choice(op, dtype).map(Meaning::Number);
        }
        let operands: Vec<_> = op.operands().into_iter().map(|value| self.number(value)).try_collect()?;
        let unary = UNARY.iter().find(|row| row.0.contains(&op.name()));
        let binary = BINARY.iter().find(|row| row.names.contains(&op.name()));
        Ok(Meaning::Number(match (unary, binary, &operands[..]) {
            (Some(&(_, way, element)), _, &[x]) => self.unary(way, Op::Unary(element), x, false),
            (_, Some(row), &[a, b]) => self.binary(row, a, b),
            _ => self.other(op, &operands, dtype)?,
        }))
    }

    fn on_scalar_unit(&mut self, op: &Op, operands: &[TermId], result: DType) -> TermId {
        let operands = operands.iter().map(|&id| (id, self.formula.dtype(id))).collect_vec();
        self.formula.element(op, &operands, result, result)
    }

    fn unary(&mut self, way: Way, element: Op, x: TermId, is_coarse: bool) -> TermId {
        let dtype = self.formula.dtype(x);
        let Some(held) = arithmetic_type(dtype) else {
            return self.on_scalar_unit(&element, &[x], dtype);
        };
        let x = self.formula.convert(x, held);
        let op = match way {
            Way::Instruction(op) => Elementwise::Unary(op),
            Way::Rounded(rounding) => Elementwise::Convert(rounding),
            Way::Composed(function) => Elementwise::Function { function, is_coarse },
            Way::Negated => Elementwise::WithScalar(VScalarOp::Mul, Scalar::Float(-1.0)),
        };
        let result = self.formula.term(op, &[x], held);
        self.formula.convert(result, dtype)
    }

    fn binary(&mut self, row: &Binary, a: TermId, b: TermId) -> TermId {
        let dtype = self.formula.dtype(a);
        match arithmetic_type(dtype).and_then(|held| self.on_vector_unit(row, [a, b], held)) {
            Some(result) => self.formula.convert(result, dtype),
            None => self.on_scalar_unit(&Op::Binary(row.element), &[a, b], dtype),
        }
    }

    fn on_vector_unit(&mut self, row: &Binary, operands: [TermId; 2], held: DType) -> Option<TermId> {
        let formula = &mut self.formula;
        let [a, b] = operands.map(|id| formula.convert(id, held));
        match (row.vector, row.with_scalar, row.element, formula.number(b)) {
            (Some(op), ..) => Some(formula.binary(op, a, b)),
            (_, Some(shift), _, Some(Scalar::Int(bits @ 0..32))) => Some(formula.with_scalar(shift, a, bits)),
            (.., BinaryOp::Xor, Some(Scalar::Int(-1))) => Some(formula.unary(VUnaryOp::Not, a)),
            (.., BinaryOp::Pow, Some(Scalar::Float(exponent))) => formula.power(a, exponent),
            _ => None,
        }
    }

    /// Conversions, constants and this dialect's own ops.
    fn other(&mut self, op: Operation<'ir>, operands: &[TermId], to: DType) -> Result<TermId> {
        Ok(match (op.view::<AnyOp>(), op.view::<Arith>(), operands) {
            (Some(AnyOp::Apply(apply)), _, &[x]) => self.apply(apply, x)?,
            (Some(AnyOp::Convert(convert)), _, &[x]) => self.convert(x, to, convert.rounding())?,
            (Some(AnyOp::Bitcast(_)), _, &[x]) | (_, Some(Arith::Bitcast(_)), &[x]) => self.bitcast(x, to)?,
            (Some(AnyOp::Element(element)), ..) => {
                let computation = Arc::new(ge_graph::block_computation(element.body().block())?);
                self.formula.term(Elementwise::Element(computation), operands, to)
            }
            (_, Some(Arith::Constant(constant)), _) => self.constant(constant.value().get()?, to),
            (_, Some(Arith::ExtF(_) | Arith::TruncF(_) | Arith::SIToFP(_) | Arith::ExtSI(_)), &[x]) => {
                ensure!(
                    !op.has_attribute("roundingmode"),
                    "it cannot have a rounding mode\n  help: use tile.convert"
                );
                self.formula.convert(x, to)
            }
            (_, Some(Arith::FPToSI(_)), &[x]) => self.formula.convert_rounding(x, to, Rounding::Truncate),
            (_, Some(Arith::TruncI(_) | Arith::IndexCast(_)), &[x]) => match self.formula.number(x) {
                Some(number) => self.constant(number, to),
                None => self.on_scalar_unit(&Op::Cast(to), &[x], to),
            },
            (.., &[x]) if op.is::<math::Trunc>() => self.convert(x, to, Rounding::Truncate)?,
            _ => bail!("it cannot be part of a map\n  help: docs/tiles.md lists the ops that can"),
        })
    }

    fn apply(&mut self, op: Apply, x: TermId) -> Result<TermId> {
        let (name, dtype) = (op.function(), self.formula.dtype(x));
        if let Ok(function) = name.parse::<Function>() {
            ensure!(dtype.is_float(), "`{name}` takes a float, not {dtype}");
            let element = name.parse().map_or(Op::Gelu { tanh: false }, Op::Unary);
            return Ok(self.unary(Way::Composed(function), element, x, op.coarse()));
        }
        let instruction = name.parse::<VUnaryOp>().ok().with_context(|| {
            format!(
                "`{name}` is unknown\n  help: use sigmoid, tanh, erf, gelu, sin, cos, atan, {}",
                VUnaryOp::ALL.iter().join(", ")
            )
        })?;
        ensure!(!op.coarse(), "`{name}` is one instruction, so it has no coarse form");
        Ok(match instruction {
            VUnaryOp::Relu => self.unary(Way::Instruction(instruction), Op::Unary(UnaryOp::Relu), x, false),
            _ => self.formula.unary(instruction, x),
        })
    }

    /// Unlike [`Compose::convert_rounding`], this rounds a float to a whole number, and a constant as asked.
    fn convert(&mut self, x: TermId, to: DType, rounding: Rounding) -> Result<TermId> {
        let from = self.formula.dtype(x);
        ensure!(
            is_convertible(from) && is_convertible(to),
            "the Vector unit does not convert {from} to {to}"
        );
        if is_vector_type(from) || is_vector_type(to) {
            return Ok(self.formula.term(Elementwise::Convert(rounding), &[x], to));
        }
        let wide = self.formula.convert(x, DType::F32);
        let wide = if from == to { self.convert(wide, DType::F32, rounding)? } else { wide };
        self.convert(wide, to, rounding)
    }

    fn bitcast(&mut self, x: TermId, to: DType) -> Result<TermId> {
        let from = self.formula.dtype(x);
        ensure!(from.bytes() == to.bytes(), "{from} and {to} differ in width");
        Ok(match self.formula.number(x) {
            Some(number) => self.constant(Scalar::from_bits(to, number.to_bits(from)), to),
            None if matches!(to.bytes(), 2 | 4) => self.formula.term(Elementwise::Reinterpret, &[x], to),
            None => self.on_scalar_unit(&Op::Bitcast(to), &[x], to),
        })
    }

    /// An op that makes a number of an `i1`.
    fn choice(&mut self, op: Operation<'ir>, dtype: DType) -> Result<TermId> {
        let condition = self.truth(op.operand(0))?;
        let mut numbers = |then: i64| (self.constant(then.into(), dtype), self.constant(Scalar::ZERO, dtype));
        let (then, otherwise) = match op.view::<Arith>() {
            Some(Arith::ExtUI(_) | Arith::UIToFP(_)) => numbers(1),
            Some(Arith::ExtSI(_) | Arith::SIToFP(_)) => numbers(-1),
            Some(Arith::Select(op)) => (self.number(op.true_value())?, self.number(op.false_value())?),
            _ => bail!("it cannot take an i1\n  help: choose two numbers with arith.select"),
        };
        let held =
            holding_type(dtype).with_context(|| format!("the Vector unit cannot choose among {dtype}"))?;
        let [then, otherwise] = [then, otherwise].map(|id| self.formula.convert(id, held));
        let chosen = self.select(condition, then, otherwise);
        Ok(self.formula.convert(chosen, dtype))
    }

    fn select(&mut self, condition: Condition, then: TermId, otherwise: TermId) -> TermId {
        let choices = if condition.is_negated { (otherwise, then) } else { (then, otherwise) };
        self.formula.select(condition.comparison, condition.operands, choices)
    }

    /// 1 where it holds, and 0 elsewhere.
    fn indicator(&mut self, value: Value<'ir>) -> Result<TermId> {
        let condition = self.truth(value)?;
        let [one, zero] = [1.0, 0.0].map(|number| self.constant(number.into(), DType::F32));
        Ok(self.select(condition, one, zero))
    }

    fn condition(&mut self, op: Operation<'ir>) -> Result<Condition> {
        let combine = match op.view::<Arith>() {
            Some(Arith::Constant(constant)) => return Ok(self.fixed_truth(constant.value().get()?)),
            Some(Arith::CmpF(_) | Arith::CmpI(_)) => return self.comparison(op),
            Some(Arith::XOrI(xor)) if arith::constant_integer(xor.rhs()).is_some_and(|bit| bit != 0) => {
                let condition = self.truth(xor.lhs())?;
                return Ok(Condition { is_negated: !condition.is_negated, ..condition });
            }
            Some(Arith::AndI(_)) => VBinaryOp::Min,
            Some(Arith::OrI(_)) => VBinaryOp::Max,
            Some(Arith::XOrI(_)) => VBinaryOp::Sub,
            _ => bail!("it cannot compute a condition\n  help: use cmpf, cmpi, andi, ori or xori"),
        };
        let (a, b) = (self.indicator(op.operand(0))?, self.indicator(op.operand(1))?);
        let operands = (self.formula.binary(combine, a, b), self.constant(Scalar::ZERO, DType::F32));
        Ok(Condition { comparison: Comparison::Ne, operands, is_negated: false })
    }

    fn comparison(&mut self, op: Operation<'ir>) -> Result<Condition> {
        let (predicate, is_float) = (op.required_attribute::<i64>("predicate")?, op.is::<arith::CmpF>());
        let plain =
            COMPARISONS.iter().find(|row| predicate == if is_float { row.1 as i64 } else { row.3 as i64 });
        let negated = COMPARISONS.iter().find(|row| is_float && predicate == row.2 as i64);
        let &(comparison, ..) = plain.or(negated).context(
            "the Vector unit has no such comparison\n  help: it has oeq, une, olt, ole, ogt and oge, and the signed ones",
        )?;
        let (left, right) = (self.number(op.operand(0))?, self.number(op.operand(1))?);
        let is_negated = plain.is_none();
        if let Some(held) = holding_type(self.formula.dtype(left)) {
            let operands = (self.formula.convert(left, held), self.formula.convert(right, held));
            return Ok(Condition { comparison, operands, is_negated });
        }
        let compare = Op::Compare(comparison.to_string().parse::<Predicate>()?);
        let operands = [left, right].map(|id| (id, self.formula.dtype(id)));
        let outcome = self.formula.element(&compare, &operands, DType::Bool, DType::F32);
        let operands = (outcome, self.constant(Scalar::ZERO, DType::F32));
        Ok(Condition { comparison: Comparison::Ne, operands, is_negated })
    }
}
