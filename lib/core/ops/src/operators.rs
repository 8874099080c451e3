//! The operators that element-wise ops and reductions apply.

use ge_tensor::{DType, Scalar};
use serde::{Deserialize, Serialize};

macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($(#[$variant_doc])* $variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }
    };
}

named_enum!(UnaryOp {
    Neg,
    Abs,
    Relu,
    Reciprocal,
    Sqrt,
    Rsqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Atan,
    Tanh,
    Sigmoid,
    Erf,
    Floor,
    Ceil,
    /// Ties go to the even number.
    Round,
    /// Logical on a bool, bitwise on an integer.
    Not,
});

named_enum!(
    /// Integers wrap. `Min` and `Max` propagate NaN.
    BinaryOp {
        Add,
        Sub,
        Mul,
        /// Integers truncate, and give 0 for a divisor of 0.
        Div,
        /// Has the dividend's sign. Integers give 0 for a divisor of 0.
        Rem,
        Pow,
        Min,
        Max,
        And,
        Or,
        Xor,
        /// A shift by the width or more moves every bit out.
        ShiftLeft,
        /// Arithmetic on a signed type.
        ShiftRight,
    }
);

named_enum!(
    /// Only `Ne` holds for a NaN.
    Predicate { Eq, Ne, Lt, Le, Gt, Ge }
);

named_enum!(
    /// How many elements become one. The mean of integers truncates.
    ReduceOp { Sum, Mean, Max, Min, Product }
);

impl UnaryOp {
    pub fn accepts(self, dtype: DType) -> bool {
        match self {
            Self::Neg | Self::Abs | Self::Relu => dtype != DType::Bool,
            Self::Not => !dtype.is_float(),
            _ => dtype.is_float(),
        }
    }
}

impl BinaryOp {
    pub fn accepts(self, dtype: DType) -> bool {
        match self {
            Self::Min | Self::Max => true,
            Self::And | Self::Or | Self::Xor => !dtype.is_float(),
            Self::ShiftLeft | Self::ShiftRight => dtype.is_integer(),
            _ => dtype != DType::Bool,
        }
    }

    pub fn is_commutative(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::Min | Self::Max | Self::And | Self::Or | Self::Xor)
    }
}

impl ReduceOp {
    /// The op that joins two partial results.
    pub fn combiner(self) -> BinaryOp {
        match self {
            Self::Sum | Self::Mean => BinaryOp::Add,
            Self::Max => BinaryOp::Max,
            Self::Min => BinaryOp::Min,
            Self::Product => BinaryOp::Mul,
        }
    }

    /// The value that the combiner leaves any other unchanged by.
    pub fn identity(self, dtype: DType) -> Scalar {
        match self {
            Self::Sum | Self::Mean => Scalar::Int(0).cast(dtype),
            Self::Max => Scalar::lowest(dtype),
            Self::Min => Scalar::highest(dtype),
            Self::Product => Scalar::Int(1).cast(dtype),
        }
    }
}
