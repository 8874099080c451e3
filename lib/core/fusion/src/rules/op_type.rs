//! What the `op_type` of a rule may name.

use ge_ops::{BinaryOp, Op, Predicate, ReduceOp, UnaryOp, names_op_type, op_type_synonyms};

type Primitive = fn(&Op) -> bool;

/// A set of our ops, or a type of source node that is decomposed into several, or both.
#[derive(Clone, Copy, Debug)]
pub struct OpType {
    /// What it covers, separated by spaces. `names_op_type` knows each one's other spellings.
    names: &'static str,
    primitive: Option<Primitive>,
    /// Whether it stands for ops with different operands, so that their order means nothing.
    pub is_class: bool,
}

macro_rules! ops {
    ($($names:literal => $pattern:pat,)*) => {
        &[$(OpType { names: $names, primitive: Some(|op| matches!(op, $pattern)), is_class: false }),*]
    };
}

const fn class(names: &'static str, primitive: Primitive) -> OpType {
    OpType { names, primitive: Some(primitive), is_class: true }
}

const CLASSES: &[OpType] = &[
    class("Any", |_| true),
    class("Elementwise", Op::is_elementwise),
    class("Activation", |op| {
        matches!(op, Op::Unary(UnaryOp::Relu | UnaryOp::Sigmoid | UnaryOp::Tanh) | Op::Gelu { .. })
    }),
    // These others are a load or a store, and join a kernel as movement does.
    class("Movement", |op| {
        op.is_movement() || matches!(op, Op::Aipp { .. } | Op::DequantizeBlocks { .. } | Op::Put { .. })
    }),
    class("Reduction", |op| {
        matches!(op, Op::Reduce { .. } | Op::Softmax { .. } | Op::LayerNorm { .. } | Op::RmsNorm { .. })
    }),
    class("Norm", |op| matches!(op, Op::LayerNorm { .. } | Op::RmsNorm { .. })),
    class("Contraction", Op::is_contraction),
    class("Pooling", |op| matches!(op, Op::Pool { .. })),
    class("Lookup", |op| matches!(op, Op::Gather { .. } | Op::GatherElements { .. })),
    class("InOrder", |op| matches!(op, Op::ArgSort { .. } | Op::Cumulative { .. } | Op::Scatter { .. })),
];

const PRIMITIVES: &[OpType] = ops! {
    "MatMul Gemm" => Op::MatMul { .. },
    "Conv" => Op::Conv { .. },
    "MaxPool" => Op::Pool { op: ReduceOp::Max, .. },
    "AveragePool" => Op::Pool { op: ReduceOp::Sum, .. },
    "Softmax" => Op::Softmax { .. },
    "LayerNormalization" => Op::LayerNorm { .. },
    "RMSNormalization" => Op::RmsNorm { .. },
    "Gelu FastGelu" => Op::Gelu { .. },
    "QuantizeLinear" => Op::Quantize,
    "DequantizeLinear" => Op::Dequantize,
    "Aipp" => Op::Aipp { .. },
    "Gather" => Op::Gather { .. },
    "ReduceSum" => Op::Reduce { op: ReduceOp::Sum, .. },
    "ReduceMean" => Op::Reduce { op: ReduceOp::Mean, .. },
    "ReduceMax" => Op::Reduce { op: ReduceOp::Max, .. },
    "ReduceMin" => Op::Reduce { op: ReduceOp::Min, .. },
    "ReduceProd" => Op::Reduce { op: ReduceOp::Product, .. },
    "CumSum" => Op::Cumulative { op: ReduceOp::Sum, .. },
    "Reshape" => Op::Reshape { .. },
    "Expand" => Op::Broadcast { .. },
    "Transpose" => Op::Transpose { .. },
    "TransData" => Op::Relayout { .. },
    "Slice" => Op::Slice { .. },
    "Concat" => Op::Concat { .. },
    "Pad" => Op::Pad { .. },
    "Cast" => Op::Cast(_),
    "Where" => Op::Select,
    "Equal" => Op::Compare(Predicate::Eq),
    "NotEqual" => Op::Compare(Predicate::Ne),
    "Less" => Op::Compare(Predicate::Lt),
    "LessOrEqual" => Op::Compare(Predicate::Le),
    "Greater" => Op::Compare(Predicate::Gt),
    "GreaterOrEqual" => Op::Compare(Predicate::Ge),
    "Add" => Op::Binary(BinaryOp::Add),
    "Sub" => Op::Binary(BinaryOp::Sub),
    "Mul" => Op::Binary(BinaryOp::Mul),
    "Div" => Op::Binary(BinaryOp::Div),
    "Pow" => Op::Binary(BinaryOp::Pow),
    "Min" => Op::Binary(BinaryOp::Min),
    "Max" => Op::Binary(BinaryOp::Max),
    "And BitwiseAnd" => Op::Binary(BinaryOp::And),
    "Or BitwiseOr" => Op::Binary(BinaryOp::Or),
    "Xor BitwiseXor" => Op::Binary(BinaryOp::Xor),
    "Not BitwiseNot" => Op::Unary(UnaryOp::Not),
    "Neg" => Op::Unary(UnaryOp::Neg),
    "Abs" => Op::Unary(UnaryOp::Abs),
    "Relu" => Op::Unary(UnaryOp::Relu),
    "Reciprocal" => Op::Unary(UnaryOp::Reciprocal),
    "Sqrt" => Op::Unary(UnaryOp::Sqrt),
    "Rsqrt" => Op::Unary(UnaryOp::Rsqrt),
    "Exp" => Op::Unary(UnaryOp::Exp),
    "Log" => Op::Unary(UnaryOp::Log),
    "Sin" => Op::Unary(UnaryOp::Sin),
    "Cos" => Op::Unary(UnaryOp::Cos),
    "Atan" => Op::Unary(UnaryOp::Atan),
    "Tanh" => Op::Unary(UnaryOp::Tanh),
    "Sigmoid" => Op::Unary(UnaryOp::Sigmoid),
    "Erf" => Op::Unary(UnaryOp::Erf),
    "Floor" => Op::Unary(UnaryOp::Floor),
    "Ceil" => Op::Unary(UnaryOp::Ceil),
    "Round" => Op::Unary(UnaryOp::Round),
};

/// Types that are known only by the source nodes in the ops' locations.
const DECOMPOSED: &str = "Acos Acosh ArgMax ArgMin Asin Asinh Atanh Attention BatchNormalization BitShift CastLike \
    Celu Clip ConvInteger ConvTranspose Cosh DepthToSpace Dropout DynamicQuantizeLinear \
    Einsum Elu Flatten GatherElements GatherND GlobalAveragePool GlobalLpPool GlobalMaxPool \
    GridSample GroupNormalization GRU Hardmax HardSigmoid HardSwish Identity \
    InstanceNormalization IsInf IsNaN LeakyRelu LogSoftmax LpNormalization LpPool LRN LSTM \
    MatMulInteger Mean MeanVarianceNormalization Mish Mod OneHot PRelu QLinearConv \
    QLinearMatMul ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare Resize Relu6 RNN \
    RotaryEmbedding ScatterElements ScatterND Selu Shrink Sign Sinh Softplus Softsign \
    SpaceToDepth Split Square SquaredDifference Squeeze Sum Swish Tan ThresholdedRelu Tile \
    TopK Trilu Unsqueeze";

impl OpType {
    fn all() -> impl Iterator<Item = Self> {
        let decomposed = DECOMPOSED.split(' ').map(|names| Self { names, primitive: None, is_class: false });
        CLASSES.iter().chain(PRIMITIVES).copied().chain(decomposed)
    }

    pub fn all_names() -> impl Iterator<Item = &'static str> {
        Self::all().flat_map(|op_type| op_type.names.split(' ')).chain(op_type_synonyms())
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|op_type| op_type.is_called(name.trim()))
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.names.split(' ').any(|known| names_op_type(name, known))
    }

    pub fn has_primitive(&self, op: &Op) -> bool {
        self.primitive.is_some_and(|primitive| primitive(op))
    }
}
