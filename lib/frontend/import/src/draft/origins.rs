//! Looks back at how a value was made, for front ends whose input is already broken into small ops.

use anyhow::Result;
use ge_ops::Op;
use ge_tensor::{Dim, Scalar};

use super::known::Basis;
use super::{Definition, Expr, symbolic};

impl Expr<'_> {
    /// The primitive that gives this value, and its operands.
    pub fn producer(self) -> Option<(Op, Vec<Self>)> {
        match &self.draft().values()[self.id().0].definition {
            Definition::Op(op, operands) => {
                Some((op.clone(), operands.iter().map(|&id| self.draft().expr(id)).collect()))
            }
            _ => None,
        }
    }

    /// The operands of the op that gives this value. There are none unless it is the `wanted` one.
    pub fn operands_of(self, wanted: &Op) -> Vec<Self> {
        self.producer().filter(|(op, _)| op == wanted).map(|(_, operands)| operands).unwrap_or_default()
    }

    /// What this value was cast from.
    pub fn before_cast(self) -> Option<Self> {
        self.operands_of(&Op::Cast(self.dtype())).pop()
    }

    /// Whether it is stored in the model.
    pub fn is_stored(self) -> bool {
        matches!(self.draft().values()[self.id().0].definition, Definition::Constant(_))
    }

    /// The number, if this is one literal that was only spread and cast. Unlike
    /// [`Self::constant_value`], it evaluates nothing, so the size does not matter.
    pub fn literal(self) -> Option<Scalar> {
        let (mut value, mut casts) = (self, Vec::new());
        loop {
            match value.producer()? {
                (Op::Splat(number), _) => return Some(casts.into_iter().rfold(number, Scalar::cast)),
                (Op::Reshape { .. } | Op::Broadcast { .. } | Op::Transpose { .. }, operands) => {
                    value = operands[0];
                }
                (Op::Cast(to), operands) if to.is_float() || !operands[0].dtype().is_float() => {
                    casts.push(to);
                    value = operands[0];
                }
                _ => return None,
            }
        }
    }

    /// Whether the two are one value, or one literal.
    pub fn is_same(self, other: Self) -> bool {
        self.id() == other.id() || self.literal().is_some_and(|number| Some(number) == other.literal())
    }

    /// The value of a single integer or bool as a formula over the open sizes, if it is one in every run.
    pub fn as_size(self) -> Result<Option<Dim>> {
        if self.dtype().is_float() || !self.element_count().is_one() {
            return Ok(None);
        }
        let known = self.draft().know(self.id(), Basis::Model)?;
        Ok(symbolic::elements(&known, &self.ty()).and_then(|mut elements| elements.pop()?))
    }
}
