//! Writes a loop in the units that it works in: `for k = 0 to 512 step 128`, where the program counts 0 to 4.

use anyhow::Result;
use ge_ir::scf;
use ge_schedule::tile::{Arithmetic, Expr, Op, Statement, Var};
use ge_tensor::row_major_strides;
use num_integer::gcd;

use super::Writer;
use crate::sum::Sum;

/// A loop's `induction` variable is `start + step * var`, for the program's `var`.
pub struct Counter {
    pub induction: Var,
    start: Expr,
    step: i64,
}

impl Writer<'_, '_> {
    pub(super) fn for_loop(&mut self, var: Var, count: &Expr, body: &[Statement]) -> Result<()> {
        let (start, end, step) = as_quotient(count).unwrap_or_else(|| {
            let step = self.step_in_gm(var, body).unwrap_or(1);
            (0.into(), count * step, step)
        });
        let bounds = [self.index(&start), self.index(&end), self.constant(step)];
        let op = scf::For::build(&self.builder, &[], bounds[0], bounds[1], bounds[2], &[]);
        let induction = Var(self.program.vars + var.0);
        self.counters.insert(var, Counter { induction, start, step });
        // Views are judged by the iterations that every execution has.
        self.ranges.count(var, &self.ranges.of(count)[0].into());
        let block = self.counted(*op, induction);
        self.inside(block, body, false)?;
        scf::Yield::build(&self.builder.inside(block), &[]);
        Ok(())
    }

    /// How far an iteration moves the first view of GM that it moves, along the axis that it moves on.
    fn step_in_gm(&self, var: Var, body: &[Statement]) -> Option<i64> {
        let mut ops: Vec<&Op> = Vec::new();
        body.iter().for_each(|statement| statement.each_op(&mut |op| ops.push(op)));
        ops.into_iter().flat_map(Op::views).filter(|view| view.tile().is_none()).find_map(|view| {
            let (_, factor) = Sum::of(&view.offset).terms.into_iter().find(|term| term.0 == var.into())?;
            let strides = row_major_strides(&self.program.tile(view.base).shape);
            let stride = strides.into_iter().find(|&stride| factor.checked_rem(stride as i64) == Some(0))?;
            factor.checked_abs().map(|factor| factor / stride as i64)
        })
    }

    /// The same number, from the loops' induction variables.
    pub(super) fn in_inductions(&self, sum: Sum) -> Sum {
        let counter = |term: &Expr| if let Expr::Var(var) = term { self.counters.get(var) } else { None };
        if sum.terms.iter().all(|(term, _)| counter(term).is_none()) {
            return sum;
        }
        let total = sum.terms.iter().fold(Expr::from(sum.constant), |total, (term, factor)| {
            let Some(Counter { induction, start, step }) = counter(term) else {
                return total + term * *factor;
            };
            let common = gcd(*factor, *step);
            total + (Expr::from(*induction) - start) / (step / common) * (factor / common)
        });
        // A start may hold the variable of an outer loop.
        self.in_inductions(Sum::of(&total))
    }
}

/// The start, the end and the step of a loop whose `count` is a quotient by a number, plus a number.
fn as_quotient(count: &Expr) -> Option<(Expr, Expr, i64)> {
    let Sum { terms, constant } = Sum::of(count);
    let [(Expr::Binary(Arithmetic::Div, operands), 1)] = &terms[..] else { return None };
    let step = operands.1.as_const()?;
    let length = Sum::of(&(&operands.0 + Expr::from(constant) * step - (step - 1)));
    let start =
        length.terms.iter().find(|(_, factor)| *factor == -1).map_or(0.into(), |(term, _)| term.clone());
    Some((start.clone(), length.to_expr() + start, step))
}
