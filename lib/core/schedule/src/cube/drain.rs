//! What a product's sums go through on their way to UB, at no cost.

use ge_isa::Space;
use ge_ops::{BinaryOp, Op, Scalar, UnaryOp};
use ge_target::Target;
use ge_tensor::DType;
use itertools::Itertools;

use crate::Unsupported;
use crate::nest::{Kind, Nest, NodeId};

/// A drain scales, then applies ReLU, then rounds to its type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drain {
    pub scale: f64,
    pub relu: bool,
    pub to: DType,
}

impl Drain {
    pub const PLAIN_F32: Self = Self { scale: 1.0, relu: false, to: DType::F32 };

    /// The drain that does the most of what follows `product`, and the node whose value it gives.
    pub fn after(nest: &Nest, product: NodeId) -> Result<(Self, NodeId), Unsupported> {
        let mut drain = Self { to: drained_as(nest.node(product).dtype)?, ..Self::PLAIN_F32 };
        let mut last = product;
        while let Some(user) = only_user(nest, last)
            && let Some(longer) = drain.then(nest, user)
        {
            (drain, last) = (longer, user);
        }
        Ok((drain, last))
    }

    fn then(self, nest: &Nest, id: NodeId) -> Option<Self> {
        let node = nest.node(id);
        let number = |side: usize| match nest.node(node.inputs[side]).kind {
            Kind::Const(Scalar::Float(number)) => Some(number),
            _ => None,
        };
        let scaled =
            |factor: f64| (self.scale == 1.0 && !self.relu).then_some(Self { scale: factor, ..self });
        match node.kind {
            Kind::Map(Op::Cast(to @ (DType::F32 | DType::F16))) if self.to != DType::F16 => {
                Some(Self { to, ..self })
            }
            Kind::Map(Op::Binary(BinaryOp::Mul)) => scaled(number(0).or(number(1))?),
            Kind::Map(Op::Unary(UnaryOp::Relu)) if self.to.is_float() => Some(Self { relu: true, ..self }),
            _ => None,
        }
    }
}

/// The most sums that can pass through UB at a time. Even as an f16, each needs a place to be drained
/// to and two slots to leave from.
pub fn most_sums_in_ub(target: &Target) -> usize {
    target.capacity(Space::Ub) / (3 * DType::F16.bytes())
}

/// The type that holds sums of type `dtype` in UB.
pub fn drained_as(dtype: DType) -> Result<DType, Unsupported> {
    match dtype {
        DType::F16 | DType::F32 | DType::I32 => Ok(dtype),
        DType::Bf16 => Ok(DType::F32),
        _ => Err(Unsupported::new(format!("the Cube does not give {dtype}"))),
    }
}

fn only_user(nest: &Nest, id: NodeId) -> Option<NodeId> {
    let user = nest.nodes.iter().positions(|node| node.inputs.contains(&id)).exactly_one().ok()?;
    nest.roots().all(|root| root != id).then_some(NodeId(user))
}
