//! What the `op_type` of a rule may name.

use ge_ops::{BinaryOp, Op, Predicate, ReduceOp, UnaryOp};

type Primitive = fn(&Op) -> bool;

/// A set of our ops, or a type of source node that is decomposed into several, or both.
#[derive(Clone, Copy, Debug)]
pub struct OpType {
    /// Its spellings, separated by spaces: ONNX's first, then Ascend's and TensorFlow's.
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
    class("Elementwise Eltwise ElemWise", Op::is_elementwise),
    class("Activation", |op| {
        matches!(op, Op::Unary(UnaryOp::Relu | UnaryOp::Sigmoid | UnaryOp::Tanh) | Op::Gelu { .. })
    }),
    class("Movement", Op::is_movement),
    class("Reduction", |op| {
        matches!(op, Op::Reduce { .. } | Op::Softmax { .. } | Op::LayerNorm { .. } | Op::RmsNorm { .. })
    }),
    class("Norm", |op| matches!(op, Op::LayerNorm { .. } | Op::RmsNorm { .. })),
    class("Contraction", Op::is_contraction),
    class("Pooling", |op| matches!(op, Op::Pool { .. })),
    class("Lookup", |op| matches!(op, Op::Gather { .. })),
];

const PRIMITIVES: &[OpType] = ops! {
    "MatMul Gemm MatMulV2 BatchMatMul BatchMatMulV2 FullyConnection" => Op::MatMul { .. },
    "Conv Conv2D Conv3D DepthwiseConv2D DepthwiseConv2dNative Convolution" => Op::Conv { .. },
    "MaxPool MaxPoolV3" => Op::Pool { op: ReduceOp::Max, .. },
    "AveragePool AvgPool AvgPoolV2" => Op::Pool { op: ReduceOp::Sum, .. },
    "Softmax SoftmaxV2" => Op::Softmax { .. },
    "LayerNormalization LayerNorm" => Op::LayerNorm { .. },
    "RMSNormalization RMSNorm SimplifiedLayerNormalization" => Op::RmsNorm { .. },
    "Gelu FastGelu" => Op::Gelu { .. },
    "QuantizeLinear Quantize AscendQuant" => Op::Quantize,
    "DequantizeLinear Dequantize AscendDequant" => Op::Dequantize,
    "Gather GatherV2" => Op::Gather { .. },
    "ReduceSum ReduceSumD" => Op::Reduce { op: ReduceOp::Sum, .. },
    "ReduceMean ReduceMeanD" => Op::Reduce { op: ReduceOp::Mean, .. },
    "ReduceMax ReduceMaxD" => Op::Reduce { op: ReduceOp::Max, .. },
    "ReduceMin ReduceMinD" => Op::Reduce { op: ReduceOp::Min, .. },
    "ReduceProd ReduceProdD" => Op::Reduce { op: ReduceOp::Product, .. },
    "CumSum" => Op::Cumulative { op: ReduceOp::Sum, .. },
    "Reshape" => Op::Reshape { .. },
    "Expand BroadcastTo" => Op::Broadcast { .. },
    "Transpose TransposeD Permute" => Op::Transpose { .. },
    "TransData Relayout" => Op::Relayout { .. },
    "Slice SliceD StridedSlice StridedSliceD" => Op::Slice { .. },
    "Concat ConcatD ConcatV2" => Op::Concat { .. },
    "Pad PadD PadV2 PadV3" => Op::Pad { .. },
    "Cast" => Op::Cast(_),
    "Where Select SelectV2" => Op::Select,
    "Equal" => Op::Compare(Predicate::Eq),
    "NotEqual" => Op::Compare(Predicate::Ne),
    "Less" => Op::Compare(Predicate::Lt),
    "LessOrEqual LessEqual" => Op::Compare(Predicate::Le),
    "Greater" => Op::Compare(Predicate::Gt),
    "GreaterOrEqual GreaterEqual" => Op::Compare(Predicate::Ge),
    "Add AddV2 BiasAdd" => Op::Binary(BinaryOp::Add),
    "Sub" => Op::Binary(BinaryOp::Sub),
    "Mul Muls" => Op::Binary(BinaryOp::Mul),
    "Div RealDiv" => Op::Binary(BinaryOp::Div),
    "Pow Power" => Op::Binary(BinaryOp::Pow),
    "Min Minimum" => Op::Binary(BinaryOp::Min),
    "Max Maximum" => Op::Binary(BinaryOp::Max),
    "And LogicalAnd BitwiseAnd" => Op::Binary(BinaryOp::And),
    "Or LogicalOr BitwiseOr" => Op::Binary(BinaryOp::Or),
    "Xor BitwiseXor" => Op::Binary(BinaryOp::Xor),
    "Not LogicalNot BitwiseNot" => Op::Unary(UnaryOp::Not),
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

/// Types that are known only by the source nodes in the ops' locations. Commas separate them.
const DECOMPOSED: &str = "Acos,Acosh,ArgMax ArgMaxV2,ArgMin,Asin,Asinh,Atanh,Attention FlashAttentionScore,\
    BatchNormalization BatchNorm BNInference FusedBatchNorm FusedBatchNormV3,BitShift,CastLike,Celu,\
    Clip ClipByValue Relu6,ConvInteger,ConvTranspose Conv2DTranspose Deconvolution,Cosh,DepthToSpace,\
    Dropout DropOutDoMask,DynamicQuantizeLinear,Einsum,Elu,Flatten,GatherElements,GatherND,\
    GlobalAveragePool,GlobalLpPool,GlobalMaxPool,GridSample,GroupNormalization GroupNorm,GRU,Hardmax,\
    HardSigmoid,HardSwish,Identity,InstanceNormalization InstanceNorm,IsInf,IsNaN,LeakyRelu,\
    LogSoftmax LogSoftmaxV2,LpNormalization,LpPool,LRN,LSTM,MatMulInteger,Mean,MeanVarianceNormalization,\
    Mish,Mod FloorMod,OneHot,PRelu,QLinearConv,QLinearMatMul,ReduceL1,ReduceL2,ReduceLogSum,\
    ReduceLogSumExp,ReduceSumSquare,Resize Upsample ResizeBilinear ResizeNearestNeighbor,RNN,\
    RotaryEmbedding,ScatterElements,ScatterND,Selu,Shrink,Sign,Sinh,Softplus,Softsign,SpaceToDepth,\
    Split SplitV SplitD,Square,SquaredDifference,Squeeze,Sum AddN,Swish SiLU,Tan,ThresholdedRelu,Tile,TopK,\
    Trilu,Unsqueeze ExpandDims";

impl OpType {
    fn all() -> impl Iterator<Item = Self> {
        let decomposed = DECOMPOSED.split(',').map(|names| Self { names, primitive: None, is_class: false });
        CLASSES.iter().chain(PRIMITIVES).copied().chain(decomposed)
    }

    pub fn all_names() -> impl Iterator<Item = &'static str> {
        Self::all().flat_map(|op_type| op_type.names.split(' '))
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|op_type| op_type.is_called(name.trim()))
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.names.split(' ').any(|known| known.eq_ignore_ascii_case(name))
    }

    pub fn has_primitive(&self, op: &Op) -> bool {
        self.primitive.is_some_and(|primitive| primitive(op))
    }
}
