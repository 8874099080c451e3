//! The range of values that an integer in a kernel can take.

use std::collections::HashMap;

use ge_ir::arith::AnyOp as Arith;
use ge_ir::{Value, arith, func, scf};
use itertools::iproduct;

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub low: i64,
    pub high: i64,
}

impl Bounds {
    const ANY: Self = Self { low: i64::MIN, high: i64::MAX };

    pub fn is_exact(self) -> bool {
        self.low == self.high
    }

    /// Whether every value lies in `0..=most`.
    pub fn fits(self, most: u64) -> bool {
        self.low >= 0 && self.high as u64 <= most
    }

    /// For an op whose extremes lie at the ends of its operands. `None` is an overflow.
    fn combine(self, other: Self, op: fn(i64, i64) -> Option<i64>) -> Self {
        let mut bounds = Self { low: i64::MAX, high: i64::MIN };
        for (a, b) in iproduct!([self.low, self.high], [other.low, other.high]) {
            let Some(corner) = op(a, b) else { return Self::ANY };
            bounds = Self { low: bounds.low.min(corner), high: bounds.high.max(corner) };
        }
        bounds
    }
}

#[derive(Default)]
pub struct Analysis<'ir> {
    known: HashMap<Value<'ir>, Bounds>,
}

impl<'ir> Analysis<'ir> {
    /// For a kernel that runs on at most `cores`.
    pub fn new(kernel: func::Func<'ir>, cores: usize) -> Self {
        let core = Bounds { low: 0, high: cores as i64 - 1 };
        Self { known: HashMap::from([(kernel.entry().argument(0), core)]) }
    }

    pub fn of(&mut self, value: Value<'ir>) -> Bounds {
        if let Some(&bounds) = self.known.get(&value) {
            return bounds;
        }
        let bounds = self.compute(value).unwrap_or(Bounds::ANY);
        self.known.insert(value, bounds);
        bounds
    }

    fn compute(&mut self, value: Value<'ir>) -> Option<Bounds> {
        if let Some(constant) = arith::constant_integer(value) {
            return Some(Bounds { low: constant, high: constant });
        }
        let Some(op) = value.defining_op() else {
            let counted = value.block().parent().view::<scf::For>().filter(|_| value.index() == 0)?;
            return self.counter(counted);
        };
        let arithmetic = op.view::<Arith>().filter(|_| op.operand_count() == 2)?;
        let (a, b) = (self.of(op.operand(0)), self.of(op.operand(1)));
        Some(match arithmetic {
            Arith::AddI(_) => a.combine(b, i64::checked_add),
            Arith::SubI(_) => a.combine(b, i64::checked_sub),
            Arith::MulI(_) => a.combine(b, i64::checked_mul),
            Arith::MinSI(_) => a.combine(b, |a, b| Some(a.min(b))),
            Arith::MaxSI(_) => a.combine(b, |a, b| Some(a.max(b))),
            Arith::DivUI(_) | Arith::DivSI(_) if a.low >= 0 && b.low > 0 => a.combine(b, i64::checked_div),
            Arith::CeilDivUI(_) | Arith::CeilDivSI(_) if a.low >= 0 && b.low > 0 => {
                a.combine(b, |a, b| Some(a.checked_add(b - 1)? / b))
            }
            Arith::RemUI(_) if b.low > 0 => Bounds { low: 0, high: b.high - 1 },
            _ => return None,
        })
    }

    fn counter(&mut self, counted: scf::For<'ir>) -> Option<Bounds> {
        let (start, end) = (self.of(counted.lower_bound()), self.of(counted.upper_bound()));
        let counts_up = self.of(counted.step()).low > 0 && !counted.has_attribute("unsignedCmp");
        counts_up.then(|| Bounds { low: start.low, high: end.high.saturating_sub(1).max(start.low) })
    }
}
