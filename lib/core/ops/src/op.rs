//! The operations, and the properties by which passes group them.

use std::collections::BTreeSet;

use ge_tensor::{Bindings, DType, Dim, Layout, Scalar, Symbol};
use serde::{Deserialize, Serialize};

use crate::Window;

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

/// Every op has one result. Lists of axes are sorted and have no repeats.
///
/// The operands of an element-wise op have the result's rank, and their axes of size 1 broadcast.
/// Types are never promoted. Indices are i32 or i64; a negative one counts from the end, and one
/// out of range is the user's error.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Op {
    /// The same value everywhere. Its type is given, not inferred.
    Splat(Scalar),
    /// Each element's index along `axis`. Its type is given, not inferred.
    Iota {
        axis: usize,
    },
    /// The value of a size, as an i64 of rank 0.
    DimValue(Dim),

    Unary(UnaryOp),
    Binary(BinaryOp),
    /// Gives bools.
    Compare(Predicate),
    /// `(condition, if_true, if_false)`
    Select,
    /// Integers wrap. A float truncates and saturates into an integer, and NaN becomes 0.
    Cast(DType),
    /// The same bits as another type of the same width.
    Bitcast(DType),

    Reshape {
        shape: Vec<Dim>,
    },
    /// Repeats axes of size 1. The rank stays.
    Broadcast {
        shape: Vec<Dim>,
    },
    /// The identity. Only the result's layout differs.
    Relayout {
        layout: Layout,
    },
    /// Axis `i` of the result is axis `perm[i]` of the input.
    Transpose {
        perm: Vec<usize>,
    },
    /// Index `i` of the result reads `start + i * step`. A step may be negative.
    Slice {
        starts: Vec<Dim>,
        steps: Vec<i64>,
        sizes: Vec<Dim>,
    },
    Concat {
        axis: usize,
    },
    /// The amounts are not negative.
    Pad {
        before: Vec<Dim>,
        after: Vec<Dim>,
        value: Scalar,
    },

    /// Keeps the rank. f16 and bf16 accumulate in f32.
    Reduce {
        op: ReduceOp,
        axes: Vec<usize>,
    },
    /// A running `Sum`, `Product`, `Max` or `Min` that includes the element itself.
    Cumulative {
        op: ReduceOp,
        axis: usize,
    },
    /// The i64 indices that sort an axis. Equal elements keep their order, and NaN is the largest.
    ArgSort {
        axis: usize,
        descending: bool,
    },

    /// The operands have equal ranks and batch axes that broadcast, or the right one has rank 2.
    /// Accumulates in f32 or i32, and `result` may be that type.
    #[strum(serialize = "matmul")]
    MatMul {
        transpose_b: bool,
        result: DType,
    },
    /// `(x [N, C, ...], weights [O, I, ...])`. Output channel `o` reads the input channels
    /// `o / group_width * I + i`, and the weights of any past `C` must be zero.
    Conv {
        window: Window,
        group_width: Option<usize>,
        pad_value: Scalar,
        result: DType,
    },
    /// The `Max` or `Sum` of a window. Padding holds the op's identity.
    Pool {
        op: ReduceOp,
        window: Window,
    },

    /// `(table, indices)`. The indices' axes take the place of `axis`.
    Gather {
        axis: usize,
    },
    /// `(table [N, ...], indices [K], updates [K, ...])`. Each update in turn replaces the row that its
    /// index names, or is joined to it by `combine`.
    Scatter {
        combine: Option<ReduceOp>,
    },

    /// The axes count as one.
    Softmax {
        axes: Vec<usize>,
    },
    /// Without gain and bias.
    LayerNorm {
        axes: Vec<usize>,
        epsilon: Scalar,
    },
    /// Without gain.
    RmsNorm {
        axes: Vec<usize>,
        epsilon: Scalar,
    },
    /// By `erf`, or by its approximation with `tanh`.
    Gelu {
        tanh: bool,
    },
    /// Element-wise `(x, scale, zero_point)`: `round(x / scale) + zero_point`, saturated to the
    /// zero point's type.
    Quantize,
    /// Element-wise `(q, scale, zero_point)`: `(q - zero_point) * scale`, in the scale's type.
    Dequantize,
    /// `(images, settings)`: preprocesses u8 images into f32 `[N, C, H, W]`. The images are read as plain
    /// bytes, and `settings` holds one [`ge_aipp::Settings`] for all of them or one for each.
    Aipp {
        shape: Vec<Dim>,
    },

    /// The positions of the elements that are not zero, as i64 `[rank, count]`. Defines the symbol `count`.
    NonZero {
        count: Dim,
    },
    /// `(boxes [B, N, 4], scores [B, C, N], most for a class, overlap threshold, score threshold)`,
    /// the last three of rank 0. Gives i64 `[count, 3]` rows of batch, class and box, and defines the
    /// symbol `count`. A box is two corners, or a centre and a size if `centered`.
    NonMaxSuppression {
        centered: bool,
        count: Dim,
    },
    /// Takes an i64 `n` of rank 0, gives `0..n`, and defines the symbol `count` as `n`.
    /// This is how a value becomes a size.
    Arange {
        count: Dim,
    },
}

impl Op {
    /// The op's name in the `graph` dialect.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unary(op) => op.into(),
            Self::Binary(op) => op.into(),
            other => other.into(),
        }
    }

    /// Each element of the result comes from the same place in each operand.
    pub fn is_elementwise(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Unary(_)
                | Binary(_)
                | Compare(_)
                | Select
                | Cast(_)
                | Bitcast(_)
                | Gelu { .. }
                | Quantize
                | Dequantize
        )
    }

    /// Moves elements by a fixed map of indices, and computes nothing.
    pub fn is_movement(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Reshape { .. }
                | Broadcast { .. }
                | Relayout { .. }
                | Transpose { .. }
                | Slice { .. }
                | Concat { .. }
                | Pad { .. }
        )
    }

    /// Has a decomposition into the other ops.
    pub fn is_named(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Softmax { .. }
                | LayerNorm { .. }
                | RmsNorm { .. }
                | Gelu { .. }
                | Quantize
                | Dequantize
                | Aipp { .. }
        )
    }

    /// A matrix product or a convolution.
    pub fn is_contraction(&self) -> bool {
        matches!(self, Self::MatMul { .. } | Self::Conv { .. })
    }

    /// The symbol whose value is known only once this op has run. Ops that mention it must come later.
    pub fn defined_symbol(&self) -> Option<&Symbol> {
        match self {
            Self::NonZero { count } | Self::NonMaxSuppression { count, .. } | Self::Arange { count } => {
                count.as_symbol()
            }
            _ => None,
        }
    }

    /// The symbols among its attributes.
    pub fn symbols(&self) -> BTreeSet<Symbol> {
        let mut symbols = BTreeSet::new();
        self.map_dims(|dim| {
            symbols.extend(dim.symbols());
            dim.clone()
        });
        symbols
    }

    /// The op with `change` applied to each size among its attributes.
    pub fn map_dims(&self, mut change: impl FnMut(&Dim) -> Dim) -> Self {
        let mut op = self.clone();
        let dims: Vec<&mut Dim> = match &mut op {
            Self::DimValue(dim)
            | Self::Arange { count: dim }
            | Self::NonZero { count: dim }
            | Self::NonMaxSuppression { count: dim, .. } => vec![dim],
            Self::Reshape { shape } | Self::Broadcast { shape } | Self::Aipp { shape } => {
                shape.iter_mut().collect()
            }
            Self::Slice { starts, sizes, .. } => starts.iter_mut().chain(sizes).collect(),
            Self::Pad { before, after, .. } => before.iter_mut().chain(after).collect(),
            _ => Vec::new(),
        };
        for dim in dims {
            *dim = change(dim);
        }
        op
    }

    pub fn substitute(&self, bindings: &Bindings) -> Self {
        self.map_dims(|dim| dim.substitute(bindings))
    }

    /// Rounds the op's scalar to the element type that it stands beside, so that equal ops compare equal.
    pub fn with_scalars_as(mut self, dtype: DType) -> Self {
        if let Self::Splat(value) | Self::Pad { value, .. } | Self::Conv { pad_value: value, .. } = &mut self
        {
            *value = value.cast(dtype);
        }
        self
    }
}
