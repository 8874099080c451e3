//! Evaluates the ops that give an `index` or an `i1`.
//!
//! An [`Expr`] divides only numbers that are not negative, and the IR promises no such thing. So each
//! division here looks at the range of its dividend.

use anyhow::{Context, Result, bail, ensure};
use ge_ir::affine::{self, Operator};
use ge_ir::arith::{AnyOp as Arith, IntPredicate};
use ge_ir::{Operation, Value, memref};
use ge_schedule::tile::Expr;
use itertools::Itertools;

use super::Reader;
use crate::Cores;
use crate::sum::{Sum, normal};

/// Later steps walk an expression as a tree, which ops that share values could make astronomical.
const MOST_NODES: usize = 10_000;
/// Far beyond any address, and low enough that adding two cannot overflow.
const LARGEST: i64 = 1 << 61;

impl<'ir> Reader<'ir> {
    pub(super) fn index(&self, value: Value<'ir>) -> Result<Expr> {
        self.indices
            .get(&value)
            .cloned()
            .with_context(|| format!("it must take an `index`, not {}", value.ty()))
    }

    pub(super) fn evaluate_index(&self, op: Operation<'ir>) -> Result<Expr> {
        let index = normal(&self.compute(op)?);
        let mut room = MOST_NODES;
        ensure!(fits(&index, &mut room), "its index takes over {MOST_NODES} steps to compute");
        Ok(index)
    }

    fn compute(&self, op: Operation<'ir>) -> Result<Expr> {
        if op.is::<Cores>() {
            return Ok(self.max_cores.into());
        }
        if let Some(dim) = op.view::<memref::Dim>() {
            let axis = self.index(dim.index())?.as_const().and_then(|axis| usize::try_from(axis).ok());
            let dims = &self.view(dim.source())?.dims;
            return Ok(axis.and_then(|axis| dims.get(axis)).context("it names no dimension")?.size.clone());
        }
        let operands: Vec<_> = op.operands().into_iter().map(|value| self.index(value)).try_collect()?;
        if let Some(arith) = op.view::<Arith>() {
            return self.arith(arith, op, &operands);
        }
        let choose: fn(&Self, Expr, Expr) -> Expr = match op.name() {
            affine::APPLY | affine::MIN => Self::min,
            affine::MAX => Self::max,
            _ => {
                bail!("it cannot compute an index in a tile kernel\n  help: use affine.apply, or arith's ops")
            }
        };
        let map: affine::Map = op.required_attribute(affine::MAP)?;
        let results = map.results.iter().map(|result| Ok(normal(&self.affine(result, &operands)?)));
        let results: Vec<_> = results.collect::<Result<_>>()?;
        results.into_iter().reduce(|a, b| choose(self, a, b)).context("its map has no result")
    }

    fn affine(&self, expr: &affine::Expr, operands: &[Expr]) -> Result<Expr> {
        let (operator, a, b) = match expr {
            affine::Expr::Constant(value) => return Ok((*value).into()),
            affine::Expr::Operand(position) => return Ok(operands[*position].clone()),
            affine::Expr::Binary(operator, both) => {
                (operator, self.affine(&both.0, operands)?, self.affine(&both.1, operands)?)
            }
        };
        match operator {
            Operator::Add => Ok(a + b),
            Operator::Mul => Ok(a * b),
            Operator::Mod => self.lifted(&a, &b).map(|(a, b, _)| self.rem(a, b)),
            Operator::FloorDiv => self.floor_div(&a, &b),
            Operator::CeilDiv => self.floor_div(&(a + &b - 1), &b),
        }
    }

    fn arith(&self, arith: Arith<'ir>, op: Operation<'ir>, operands: &[Expr]) -> Result<Expr> {
        let is_bit = |value: Value| value.ty().integer_bits() == Some(1);
        let gives_bit = is_bit(op.result(0));
        Ok(match (arith, operands) {
            (Arith::Constant(constant), _) if gives_bit => i64::from(constant.value().get::<bool>()?).into(),
            (Arith::Constant(constant), _) => constant.value().get::<i64>()?.into(),
            (Arith::CmpI(compare), [a, b]) if !is_bit(compare.lhs()) => {
                self.compare(compare.predicate(), a, b)?
            }
            (Arith::Select(_), [condition, a, b]) => normal(&(a - b)) * self.bit(condition) + b,
            (Arith::IndexCastUI(_), [a]) if !gives_bit => self.bit(a),
            (Arith::AndI(_), [a, b]) if gives_bit => self.min(a.clone(), b.clone()),
            (Arith::OrI(_), [a, b]) if gives_bit => self.max(a.clone(), b.clone()),
            (Arith::XOrI(_), [a, Expr::Const(1..)]) if gives_bit => Expr::from(1) - a,
            (Arith::XOrI(_), [a, b]) if gives_bit => {
                self.compare(IntPredicate::Ne as i64, &self.bit(a), &self.bit(b))?
            }
            _ if gives_bit => {
                bail!("it cannot compute a condition\n  help: use cmpi on indices, andi, ori or xori")
            }
            (Arith::AddI(_), [a, b]) => a + b,
            (Arith::SubI(_), [a, b]) => a - b,
            (Arith::MulI(_), [a, b]) => a * b,
            (Arith::MinSI(_), [a, b]) => self.min(a.clone(), b.clone()),
            (Arith::MaxSI(_), [a, b]) => self.max(a.clone(), b.clone()),
            (Arith::MinUI(_), [a, b]) => self.min(self.unsigned(a)?, self.unsigned(b)?),
            (Arith::MaxUI(_), [a, b]) => self.max(self.unsigned(a)?, self.unsigned(b)?),
            (Arith::DivUI(_), [a, b]) => normal(a) / self.divisor(b)?,
            (Arith::RemUI(_), [a, b]) => self.rem(normal(a), self.divisor(b)?),
            (Arith::CeilDivUI(_), [a, b]) => normal(&(a + b - 1)) / self.divisor(b)?,
            (Arith::FloorDivSI(_), [a, b]) => self.floor_div(a, b)?,
            (Arith::CeilDivSI(_), [a, b]) => self.floor_div(&(a + b - 1), b)?,
            (Arith::DivSI(_), [a, b]) => self.by_sign(a, b, |a, b| a / b)?,
            (Arith::RemSI(_), [a, b]) => self.by_sign(a, b, |a, b| self.rem(a, b))?,
            (Arith::ShLI(_), [a, Expr::Const(bits @ 0..61)]) => a * (1_i64 << bits),
            (Arith::ShRSI(_), [a, Expr::Const(bits @ 0..61)]) => {
                self.floor_div(a, &(1_i64 << bits).into())?
            }
            _ => bail!(
                "it cannot compute an index in a tile kernel\n  help: docs/tiles.md lists the ops that can"
            ),
        })
    }

    /// A number that is above 0 where the comparison holds.
    fn compare(&self, predicate: i64, a: &Expr, b: &Expr) -> Result<Expr> {
        use IntPredicate::*;
        let predicate = IntPredicate::of(predicate).context("its predicate is unknown")?;
        if matches!(predicate, Ult | Ule | Ugt | Uge) {
            self.unsigned(a).and(self.unsigned(b))?;
        }
        let (above, below) = (normal(&(a - b)), normal(&(b - a)));
        Ok(match predicate {
            Eq => self.min(normal(&(above + 1)), normal(&(below + 1))),
            Ne => self.max(above, below),
            Slt | Ult => below,
            Sle | Ule => below + 1,
            Sgt | Ugt => above,
            Sge | Uge => above + 1,
        })
    }

    /// 1 where `positive` is above 0, and else 0.
    fn bit(&self, positive: &Expr) -> Expr {
        self.min(self.max(positive.clone(), 0.into()), 1.into())
    }

    fn unsigned(&self, a: &Expr) -> Result<Expr> {
        ensure!(self.ranges.of(a)[0] >= 0, "an operand may be negative\n  help: use the signed form");
        Ok(a.clone())
    }

    /// Whether `a` is never above `b`, or never below it. `None` if it may be either.
    fn is_lesser(&self, a: &Expr, b: &Expr) -> Option<bool> {
        match self.ranges.of(&normal(&(a - b))) {
            [_, ..=0] => Some(true),
            [(0..), _] => Some(false),
            _ => None,
        }
    }

    fn min(&self, a: Expr, b: Expr) -> Expr {
        match self.is_lesser(&a, &b) {
            Some(true) => a,
            Some(false) => b,
            None => a.min(b),
        }
    }

    fn max(&self, a: Expr, b: Expr) -> Expr {
        match self.is_lesser(&a, &b) {
            Some(true) => b,
            Some(false) => a,
            None => a.max(b),
        }
    }

    /// For an `a` that is not negative.
    fn rem(&self, a: Expr, divisor: Expr) -> Expr {
        if self.ranges.of(&a)[1] < self.ranges.of(&divisor)[0] { a } else { a % divisor }
    }

    /// Upstream leaves a division by 0 undefined, and here it is one by 1.
    fn divisor(&self, b: &Expr) -> Result<Expr> {
        let (b, [low, high]) = (normal(b), self.ranges.of(b));
        ensure!(low >= 0 && high > 0, "it must divide by a number above 0");
        Ok(self.max(b, 1.into()))
    }

    /// `a + k * b`, which is not negative, then `b` and `k`.
    fn lifted(&self, a: &Expr, b: &Expr) -> Result<(Expr, Expr, i64)> {
        let (a, b) = (normal(a), self.divisor(b)?);
        let low = self.ranges.of(&a)[0].min(0);
        ensure!(low > -LARGEST, "it divides a number that may overflow");
        let k = -low.div_euclid(self.ranges.of(&b)[0].max(1));
        Ok((normal(&(a + &b * k)), b, k))
    }

    pub(super) fn floor_div(&self, a: &Expr, b: &Expr) -> Result<Expr> {
        let Sum { terms, constant } = Sum::of(a);
        // Multiples of a loop's step give back its counter.
        if let Some(divisor @ 1..) = b.as_const()
            && terms.iter().all(|(_, factor)| factor % divisor == 0)
        {
            let terms = terms.into_iter().map(|(term, factor)| (term, factor / divisor)).collect();
            return Ok(Sum { terms, constant: constant.div_euclid(divisor) }.to_expr());
        }
        let (a, b, k) = self.lifted(a, b)?;
        let quotient = a / b;
        Ok(match self.ranges.of(&quotient) {
            [low, high] if low == high => (low - k).into(),
            _ => normal(&(quotient - k)),
        })
    }

    /// `op` on the magnitude of `a`, with its sign.
    fn by_sign(&self, a: &Expr, b: &Expr, op: impl Fn(Expr, Expr) -> Expr) -> Result<Expr> {
        let (b, negated) = (self.divisor(b)?, normal(&(Expr::from(0) - a)));
        Ok(op(self.max(a.clone(), 0.into()), b.clone()) - op(self.max(negated, 0.into()), b))
    }
}

/// Takes one from `room` for each node.
fn fits(expr: &Expr, room: &mut usize) -> bool {
    let Some(left) = room.checked_sub(1) else { return false };
    *room = left;
    match expr {
        Expr::Const(_) | Expr::Var(_) => true,
        Expr::Binary(_, operands) => fits(&operands.0, room) && fits(&operands.1, room),
    }
}
