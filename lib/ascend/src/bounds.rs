//! The range of values that an integer in a kernel can take.

use std::collections::HashMap;

use ge_ir::arith::AnyOp as Arith;
use ge_ir::{Value, arith, scf};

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

    /// For an op whose extremes lie at the ends of its operands. `None` is an overflow.
    fn combine(self, other: Self, op: fn(i64, i64) -> Option<i64>) -> Self {
        let corners = [self.low, self.high].into_iter().flat_map(|a| [op(a, other.low), op(a, other.high)]);
        let widen = |so_far: Option<Self>, corner: Option<i64>| {
            let corner = corner.map_or(Self::ANY, |value| Self { low: value, high: value });
            Some(so_far.map_or(corner, |so_far| Self {
                low: so_far.low.min(corner.low),
                high: so_far.high.max(corner.high),
            }))
        };
        corners.fold(None, widen).unwrap_or(Self::ANY)
    }
}

#[derive(Default)]
pub struct Analysis<'ir> {
    known: HashMap<Value<'ir>, Bounds>,
}

impl<'ir> Analysis<'ir> {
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
            let low = self.of(counted.lower_bound()).low;
            return Some(Bounds {
                low,
                high: self.of(counted.upper_bound()).high.saturating_sub(1).max(low),
            });
        };
        let arithmetic = op.view::<Arith>().filter(|_| op.operand_count() == 2)?;
        let (a, b) = (self.of(op.operand(0)), self.of(op.operand(1)));
        Some(match arithmetic {
            Arith::AddI(_) => a.combine(b, i64::checked_add),
            Arith::SubI(_) => a.combine(b, i64::checked_sub),
            Arith::MulI(_) => a.combine(b, i64::checked_mul),
            Arith::MinSI(_) => a.combine(b, |a, b| Some(a.min(b))),
            Arith::MaxSI(_) => a.combine(b, |a, b| Some(a.max(b))),
            Arith::DivUI(_) if a.low >= 0 && b.low > 0 => a.combine(b, i64::checked_div),
            Arith::RemUI(_) if b.low > 0 => Bounds { low: 0, high: b.high - 1 },
            _ => return None,
        })
    }

    /// States what is known of a value from outside, such as the core's number.
    pub fn assume(&mut self, value: Value<'ir>, bounds: Bounds) {
        self.known.insert(value, bounds);
    }
}
