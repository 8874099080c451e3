//! Writes an index as few `affine` ops.

use ge_ir::affine::{self, Operator};
use ge_ir::arith::{self, IntPredicate};
use ge_ir::{Builder, Type, Value};
use ge_schedule::tile::{Arithmetic, Expr};

use super::Writer;
use crate::form::Numbers;
use crate::sum::Sum;

impl<'ir> Writer<'_, 'ir> {
    pub(super) fn constant(&mut self, value: i64) -> Value<'ir> {
        *self.constants.entry(value).or_insert_with(|| {
            let place = self.last_constant.map_or(Builder::at_start(self.kernel.entry()), Builder::after);
            let place = place.located(self.kernel.location());
            let constant = arith::integer(&place, Type::index(place.context()), value);
            self.last_constant = constant.defining_op();
            constant
        })
    }

    pub(super) fn index(&mut self, expr: &Expr) -> Value<'ir> {
        self.sum(Sum::of(expr))
    }

    /// Upstream takes no negative number in such a list, but does take a value that is one.
    pub(super) fn numbers(&mut self, sums: impl IntoIterator<Item = Sum>) -> Numbers<'ir> {
        let mut numbers = Numbers::default();
        for sum in sums {
            match sum.as_const() {
                Some(number @ 0..) => numbers.push_fixed(number),
                _ => numbers.push_value(self.sum(sum)),
            }
        }
        numbers
    }

    /// Whether `positive` is above 0, as a comparison of what it adds with what it subtracts.
    pub(super) fn condition(&mut self, positive: &Expr) -> Value<'ir> {
        let Sum { terms, constant } = Sum::of(positive);
        let (added, subtracted): (Vec<_>, Vec<_>) = terms.into_iter().partition(|&(_, factor)| factor > 0);
        let subtracted = subtracted.into_iter().map(|(term, factor)| (term, -factor)).collect();
        let (predicate, left, right) = match added.is_empty() {
            true => (IntPredicate::Slt, subtracted, Sum { terms: added, constant }),
            false => (IntPredicate::Sgt, added, Sum { terms: subtracted, constant: -constant }),
        };
        let (left, right) = (self.sum(Sum { terms: left, constant: 0 }), self.sum(right));
        arith::CmpI::build(&self.builder, predicate as i64, left, right).result()
    }

    /// The outermost scope that has all that `expr` reads.
    fn depth(&self, expr: &Expr) -> usize {
        match expr {
            Expr::Const(_) => 0,
            Expr::Var(var) => self.vars[&self.counters.get(var).map_or(*var, |counter| counter.induction)].1,
            Expr::Binary(_, operands) => self.depth(&operands.0).max(self.depth(&operands.1)),
        }
    }

    /// Computes it as far out as it can be, so that loops share it.
    fn sum(&mut self, sum: Sum) -> Value<'ir> {
        let sum = self.in_inductions(sum);
        if let Some(number) = sum.as_const() {
            return self.constant(number);
        }
        if let Some(Expr::Var(var)) = sum.as_term() {
            return self.vars[var].0;
        }
        if let Some(&known) = self.scopes.iter().find_map(|scope| scope.indices.get(&sum)) {
            return known;
        }
        let branch = self.scopes.iter().rposition(|scope| scope.is_branch).unwrap_or(0);
        let depth = sum.terms.iter().map(|(term, _)| self.depth(term)).fold(branch, usize::max);
        let here = self.builder;
        let place = match self.scopes.get(depth + 1) {
            Some(inner) => Builder::before(inner.block.parent()),
            None => Builder::at_end(self.scopes[depth].block),
        };
        self.builder = place.located(here.location());
        let value = match sum.as_term() {
            Some(term @ Expr::Binary(op, operands)) if as_division(term).is_none() => match op {
                Arithmetic::Min => self.affine_op(affine::MIN, choices(*op, term)),
                Arithmetic::Max => self.affine_op(affine::MAX, choices(*op, term)),
                Arithmetic::Div => self.arith_op(arith::DivUI::NAME, operands),
                Arithmetic::Rem => self.arith_op(arith::RemUI::NAME, operands),
                Arithmetic::Mul => self.arith_op(arith::MulI::NAME, operands),
                Arithmetic::Add | Arithmetic::Sub => unreachable!("a term is not a sum"),
            },
            _ => self.affine_op(affine::APPLY, vec![sum.clone()]),
        };
        self.builder = here;
        self.scopes[depth].indices.insert(sum, value);
        value
    }

    fn arith_op(&mut self, name: &str, (left, right): &(Expr, Expr)) -> Value<'ir> {
        let operands = [self.index(left), self.index(right)];
        self.builder.op(name).operands(&operands).results(&[operands[0].ty()]).insert().result(0)
    }

    fn affine_op(&mut self, name: &str, sums: Vec<Sum>) -> Value<'ir> {
        let mut operands = Vec::new();
        let results = sums.iter().map(|sum| self.affine(sum, &mut operands)).collect();
        affine::build(&self.builder, name, results, &operands)
    }

    /// Adds the values that it reads to `operands`.
    fn affine(&mut self, sum: &Sum, operands: &mut Vec<Value<'ir>>) -> affine::Expr {
        let mut total = affine::Expr::Constant(0);
        let sum = self.in_inductions(sum.clone());
        for (term, factor) in &sum.terms {
            let term = if let Some((operator, dividend, divisor)) = as_division(term) {
                self.affine(&Sum::of(dividend), operands).with(operator, affine::Expr::Constant(divisor))
            } else {
                let value = self.index(term);
                let position = operands.iter().position(|&known| known == value).unwrap_or(operands.len());
                operands.extend((position == operands.len()).then_some(value));
                affine::Expr::Operand(position)
            };
            total = total.with(Operator::Add, term.with(Operator::Mul, affine::Expr::Constant(*factor)));
        }
        total.with(Operator::Add, affine::Expr::Constant(sum.constant))
    }
}

/// The parts of a quotient or a remainder by a number. Its dividend is not negative, so flooring is right.
fn as_division(term: &Expr) -> Option<(Operator, &Expr, i64)> {
    let Expr::Binary(op, operands) = term else { return None };
    let operator = match op {
        Arithmetic::Div => Operator::FloorDiv,
        Arithmetic::Rem => Operator::Mod,
        _ => return None,
    };
    Some((operator, &operands.0, operands.1.as_const()?))
}

/// What a chain of minima, or of maxima, chooses among.
fn choices(op: Arithmetic, expr: &Expr) -> Vec<Sum> {
    match expr {
        Expr::Binary(own, operands) if *own == op => {
            [choices(op, &operands.0), choices(op, &operands.1)].concat()
        }
        _ => vec![Sum::of(expr)],
    }
}
