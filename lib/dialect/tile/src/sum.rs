//! Indices in a normal form, and what is known of their values. The reader and the writer share both.

use ge_schedule::Sizes;
use ge_schedule::tile::{Arithmetic, Expr, Var};

/// `constant + factor * term + ...`, where no term is a sum or a multiple.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sum {
    /// Those that outer loops fix come first.
    pub terms: Vec<(Expr, i64)>,
    pub constant: i64,
}

impl Sum {
    pub fn of(expr: &Expr) -> Self {
        let mut sum = Self::default();
        sum.add(expr, 1);
        sum.terms.retain(|&(_, factor)| factor != 0);
        sum.terms.sort_by_cached_key(|(term, _)| innermost_var(term));
        sum
    }

    fn add(&mut self, expr: &Expr, factor: i64) {
        if let Expr::Binary(op, operands) = expr {
            match (op, &**operands) {
                (Arithmetic::Add | Arithmetic::Sub, (left, right)) => {
                    self.add(left, factor);
                    return self
                        .add(right, if *op == Arithmetic::Add { factor } else { factor.wrapping_neg() });
                }
                (Arithmetic::Mul, (Expr::Const(own), inner) | (inner, Expr::Const(own))) => {
                    return self.add(inner, factor.wrapping_mul(*own));
                }
                _ => {}
            }
        }
        match (expr.as_const(), self.terms.iter_mut().find(|(term, _)| term == expr)) {
            (Some(value), _) => self.constant = self.constant.wrapping_add(value.wrapping_mul(factor)),
            (None, Some((_, known))) => *known = known.wrapping_add(factor),
            (None, None) => self.terms.push((expr.clone(), factor)),
        }
    }

    pub fn to_expr(&self) -> Expr {
        let add = |sum: Expr, (term, factor): &(Expr, i64)| match *factor {
            ..0 => sum - term * factor.wrapping_neg(),
            _ => sum + term * *factor,
        };
        match self.terms.first() {
            Some((_, ..0)) => self.terms.iter().fold(self.constant.into(), add),
            _ => self.terms.iter().fold(0.into(), add) + self.constant,
        }
    }

    pub fn as_const(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// Its one term, if that is all of it.
    pub fn as_term(&self) -> Option<&Expr> {
        if let ([(term, 1)], 0) = (&self.terms[..], self.constant) { Some(term) } else { None }
    }
}

pub fn normal(expr: &Expr) -> Expr {
    Sum::of(expr).to_expr()
}

/// Loops number their variables from the outside in.
fn innermost_var(expr: &Expr) -> usize {
    match expr {
        Expr::Const(_) => 0,
        Expr::Var(var) => var.0,
        Expr::Binary(_, operands) => innermost_var(&operands.0).max(innermost_var(&operands.1)),
    }
}

/// The least and the greatest value of each variable, at one place in a kernel.
#[derive(Clone, Default)]
pub struct Ranges(Vec<[i64; 2]>);

impl Ranges {
    /// At the start of a kernel.
    pub fn of_sizes(sizes: &Sizes) -> Self {
        Self(sizes.ranges(0))
    }

    pub fn of(&self, expr: &Expr) -> [i64; 2] {
        expr.range(&self.0)
    }

    /// For the body of a loop in which `var` goes from 0 up to `count`.
    pub fn count(&mut self, var: Var, count: &Expr) {
        let last = self.of(count)[1].max(1) - 1;
        self.0.resize(self.0.len().max(var.0 + 1), [0; 2]);
        self.0[var.0] = [0, last];
    }

    /// For the body of a branch that is taken if `positive` is above 0.
    pub fn assume(&mut self, positive: &Expr) {
        let sum = Sum::of(positive);
        if let Some(Expr::Binary(Arithmetic::Min, both)) = sum.as_term() {
            self.assume(&both.0);
            self.assume(&both.1);
        } else if let [(Expr::Var(var), factor)] = sum.terms[..] {
            let [low, high] = &mut self.0[var.0];
            let slack = sum.constant.saturating_sub(1).div_euclid(factor.saturating_abs());
            match factor {
                ..0 => *high = slack.clamp(*low, *high),
                _ => *low = slack.saturating_neg().clamp(*low, *high),
            }
        }
    }
}
