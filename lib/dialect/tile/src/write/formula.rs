//! Writes the body of a `tile.map` or a `tile.each`.

use anyhow::{Context, Result, ensure};
use ge_graph::GraphBuilder;
use ge_ir::{Builder, Operation, Type, Value, arith};
use ge_isa::{Comparison, Rounding, VUnaryOp};
use ge_ops::{Computation, Scalar};
use ge_schedule::tile::{Compose, Elementwise, Formula, Term, TermId};
use ge_tensor::DType;
use itertools::Itertools;

use crate::scalars::{BINARY, Binary, COMPARISONS, UNARY, Way};
use crate::{Apply, Bitcast, Convert, Element, Yield};

/// Gives `op` a body of graph ops.
pub fn write_computation(op: Operation, computation: &Computation) -> Result<()> {
    let types = computation.inputs.iter().map(|ty| Type::tensor(op.context(), ty)).collect_vec();
    let block = op.region(0).add_block(&types);
    let builder = Builder::at_end(block).located(op.location());
    Yield::build(&builder, &builder.push_computation(computation, &block.arguments())?);
    Ok(())
}

/// Gives `map`, whose operands hold these types, its body.
pub fn write(map: Operation, formula: &Formula, inputs: &[DType], outputs: &[DType]) -> Result<()> {
    let types = inputs.iter().map(|&dtype| Type::element(map.context(), dtype)).collect_vec();
    let builder = Builder::at_end(map.region(0).add_block(&types)).located(map.location());
    let mut body = Body { builder, formula, values: Vec::new(), constants: Vec::new() };
    for term in &formula.terms {
        let value = body.term(term)?;
        body.values.push(value);
    }
    let results =
        formula.results.iter().zip(outputs).map(|(&id, &dtype)| body.value(id, dtype)).collect_vec();
    Yield::build(&builder, &results);
    Ok(())
}

struct Body<'a, 'ir> {
    builder: Builder<'ir>,
    formula: &'a Formula,
    /// For each term so far. A constant has none, since it is written where it is first used.
    values: Vec<Option<Value<'ir>>>,
    constants: Vec<((Scalar, DType), Value<'ir>)>,
}

impl<'ir> Body<'_, 'ir> {
    fn ty(&self, dtype: DType) -> Type<'ir> {
        Type::element(self.builder.context(), dtype)
    }

    /// `dtype` is the type to write it in, if it is a constant.
    fn value(&mut self, id: TermId, dtype: DType) -> Value<'ir> {
        match self.formula.number(id) {
            Some(number) => self.constant(number, dtype),
            None => self.values[id.0].expect("all other terms have a value"),
        }
    }

    fn constant(&mut self, number: impl Into<Scalar>, dtype: DType) -> Value<'ir> {
        let (builder, ty, number) = (self.builder, self.ty(dtype), number.into().cast(dtype));
        if let Some(&(_, known)) = self.constants.iter().find(|known| known.0 == (number, dtype)) {
            return known;
        }
        let value = if dtype.is_float() {
            arith::float(&builder, ty, number.as_f64())
        } else {
            // `arith` has no unsigned types.
            let signless = Type::integer(builder.context(), dtype.bits());
            let bits = arith::integer(&builder, signless, number.as_i64());
            if signless == ty { bits } else { Bitcast::build(&builder, ty, bits).output() }
        };
        self.constants.push(((number, dtype), value));
        value
    }

    fn term(&mut self, term: &Term) -> Result<Option<Value<'ir>>> {
        let inputs = term.inputs.iter().map(|&id| self.value(id, self.formula.dtype(id))).collect_vec();
        let (builder, dtype) = (self.builder, term.dtype);
        let first_dtype = term.inputs.first().map_or(dtype, |&id| self.formula.dtype(id));
        Ok(Some(match &term.op {
            Elementwise::Input(index) => builder.block().argument(*index),
            Elementwise::Const(_) => return Ok(None),
            Elementwise::Unary(VUnaryOp::Reciprocal) => {
                let one = self.constant(1.0, dtype);
                self.op(arith::DivF::NAME, &[one, inputs[0]], dtype)
            }
            Elementwise::Unary(op) => self
                .unary(Way::Instruction(*op), inputs[0], dtype)
                .unwrap_or_else(|| Apply::build(&builder, op.into(), inputs[0]).output()),
            Elementwise::Function { function, is_coarse } => {
                let upstream = (!is_coarse).then(|| self.unary(Way::Composed(*function), inputs[0], dtype));
                upstream.flatten().unwrap_or_else(|| {
                    Apply::build(&builder, &function.to_string(), inputs[0]).set_coarse(*is_coarse).output()
                })
            }
            Elementwise::Binary(op) => self.binary(term, |row| row.vector == Some(*op), &inputs)?,
            Elementwise::WithScalar(op, number) => {
                let number = self.constant(*number, dtype);
                self.binary(term, |row| row.with_scalar == Some(*op), &[inputs[0], number])?
            }
            Elementwise::Convert(rounding) => self.convert(inputs[0], first_dtype, dtype, *rounding),
            Elementwise::Reinterpret => Bitcast::build(&builder, self.ty(dtype), inputs[0]).output(),
            Elementwise::Select { predicate, right, otherwise } => {
                let mut inputs = inputs.into_iter();
                let mut next = |number: Option<Scalar>, dtype| {
                    let value = number.map(|number| self.constant(number, dtype)).or_else(|| inputs.next());
                    value.context("a selection lacks an operand")
                };
                let (left, right) = (next(None, first_dtype)?, next(*right, first_dtype)?);
                let (then, otherwise) = (next(None, dtype)?, next(*otherwise, dtype)?);
                let condition = self.compare(*predicate, left, right, first_dtype);
                self.op(arith::Select::NAME, &[condition, then, otherwise], dtype)
            }
            Elementwise::Element(computation) => {
                let op = Element::build(&builder, self.ty(dtype), &inputs);
                write_computation(*op, computation)?;
                op.output()
            }
        }))
    }

    fn op(&self, name: &str, operands: &[Value<'ir>], dtype: DType) -> Value<'ir> {
        self.builder.op(name).operands(operands).results(&[self.ty(dtype)]).insert().result(0)
    }

    /// `None` if upstream has no op for it.
    fn unary(&self, way: Way, x: Value<'ir>, dtype: DType) -> Option<Value<'ir>> {
        let (names, ..) = UNARY.iter().find(|row| row.1 == way)?;
        Some(self.op(name_for(*names, dtype)?, &[x], dtype))
    }

    fn binary(
        &self,
        term: &Term,
        is_row: impl Fn(&&Binary) -> bool,
        operands: &[Value<'ir>],
    ) -> Result<Value<'ir>> {
        let name = BINARY.iter().find(is_row).and_then(|row| name_for(row.names, term.dtype));
        let name = name.with_context(|| format!("a map has no op for {:?} of {}", term.op, term.dtype))?;
        ensure!(operands.len() == 2, "{name} takes two operands");
        Ok(self.op(name, operands, term.dtype))
    }

    fn convert(&self, x: Value<'ir>, from: DType, to: DType, rounding: Rounding) -> Value<'ir> {
        let is_plain = from.is_float() && to.is_float() && rounding == Rounding::Nearest;
        let upstream = match from.bytes().cmp(&to.bytes()) {
            _ if from == to => self.unary(Way::Rounded(rounding), x, to),
            std::cmp::Ordering::Less if is_plain => Some(self.op(arith::ExtF::NAME, &[x], to)),
            std::cmp::Ordering::Greater if is_plain => Some(self.op(arith::TruncF::NAME, &[x], to)),
            _ => None,
        };
        upstream.unwrap_or_else(|| Convert::build(&self.builder, self.ty(to), rounding, x).output())
    }

    fn compare(
        &self,
        comparison: Comparison,
        left: Value<'ir>,
        right: Value<'ir>,
        dtype: DType,
    ) -> Value<'ir> {
        let &(_, float, _, integer) =
            COMPARISONS.iter().find(|row| row.0 == comparison).expect("the table has every comparison");
        let (name, predicate) = if dtype.is_float() {
            (arith::CmpF::NAME, float as i64)
        } else {
            (arith::CmpI::NAME, integer as i64)
        };
        let op = self.builder.op(name).operands(&[left, right]).attribute("predicate", predicate);
        op.results(&[self.ty(DType::Bool)]).insert().result(0)
    }
}

fn name_for([float, integer]: [&'static str; 2], dtype: DType) -> Option<&'static str> {
    let name = if dtype.is_float() { float } else { integer };
    (!name.is_empty() && (dtype.is_float() || dtype.is_signed())).then_some(name)
}
