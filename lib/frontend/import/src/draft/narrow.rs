//! Values of types narrower than any of ours, which a wider type holds exactly.

use ge_ops::Op;

use super::{Definition, Expr};

/// What a value's type is in the source model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Narrow {
    Integers { low: i64, high: i64 },
    Floats,
}

impl Expr<'_> {
    pub fn standing_for(self, narrow: Narrow) -> Self {
        self.draft().values.borrow_mut()[self.id().0].narrow = Some(narrow);
        self
    }

    /// Looks through ops that only move elements.
    pub fn narrow_type(self) -> Option<Narrow> {
        let values = self.draft().values();
        let mut value = &values[self.id().0];
        while value.narrow.is_none()
            && let Definition::Op(op, operands) = &value.definition
            && (op.is_movement() || matches!(op, Op::Gather { .. } | Op::GatherElements { .. }))
        {
            value = &values[operands[0].0];
        }
        value.narrow
    }
}
