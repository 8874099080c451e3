//! What a draft holds: values, each with the op or the call that defines it.

use std::rc::Rc;

use ge_ops::{Op, Requirement};
use ge_tensor::{Dim, Tensor, TensorType};

use super::lists::ListForm;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub usize);

/// The model's body, a branch or a loop's body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BlockId(pub(super) usize);

impl BlockId {
    pub const MAIN: Self = Self(0);
}

/// The node of the user's model that a value belongs to.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub op_type: String,
    /// For an op that was IR already: which of the locations that are given to the emitter is its own.
    pub origin: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub ty: TensorType,
    pub definition: Definition,
    pub block: BlockId,
    pub source: Option<Rc<Source>>,
    /// Its name in the user's model, if it is the output of a node.
    pub tensor: Option<String>,
    /// An input whose given value decided what its node became.
    pub decided_by: Option<ValueId>,
    /// Of an output that has leading axes of size 1 beyond it.
    pub rank: Option<Dim>,
    pub narrow: Option<super::Narrow>,
}

#[derive(Clone, Debug)]
pub enum Definition {
    /// An input of the model, with its value in the run at hand if there is one.
    Input {
        name: String,
        given: Option<Tensor>,
    },
    /// A value that a loop carries.
    Argument,
    Constant(Tensor),
    Op(Op, Vec<ValueId>),
    List(ListForm),
    /// No value, but a condition on open sizes.
    Requirement(Requirement),
    /// One result of an op that may have several. They have consecutive ids.
    Result {
        call: Rc<Call>,
        index: usize,
    },
}

#[derive(Debug)]
pub struct Call {
    pub kind: CallKind,
    pub operands: Vec<ValueId>,
    pub result_count: usize,
    /// Whether it defines a symbol or checks something, and so is needed even if its results are not.
    pub has_effect: bool,
}

#[derive(Debug)]
pub enum CallKind {
    If([Body; 2]),
    /// The first carried value says whether to run the body again.
    While(Body),
    Custom(crate::CustomOp),
}

impl CallKind {
    pub fn bodies(&self) -> &[Body] {
        match self {
            Self::If(bodies) => bodies,
            Self::While(body) => std::slice::from_ref(body),
            Self::Custom(_) => &[],
        }
    }
}

#[derive(Debug)]
pub struct Body {
    pub block: BlockId,
    pub arguments: Vec<ValueId>,
    pub results: Vec<ValueId>,
}
