//! Where an instruction's operand lies, before buffers have their places.

use super::Expr;

/// A position in [`Program::buffers`](super::Program::buffers).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(pub usize);

/// What an [`Address`] counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// The region's inputs, then its outputs, in GM.
    Argument(usize),
    Buffer(BufferId),
}

impl Base {
    pub fn buffer(self) -> Option<BufferId> {
        if let Self::Buffer(id) = self { Some(id) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Base,
    /// In bytes.
    pub offset: Expr,
}

impl Address {
    pub(crate) fn plus(&self, bytes: impl Into<Expr>) -> Self {
        Self { base: self.base, offset: &self.offset + bytes }
    }
}

impl From<Base> for Address {
    fn from(base: Base) -> Self {
        Self { base, offset: Expr::Const(0) }
    }
}
