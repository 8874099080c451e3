//! The table of ops. Each one's shape rule and meaning lie side by side in [`crate::families`].
//!
//! A row gives the op's name in the `graph` dialect, its fields with the [place](crate::fields) of each in
//! the IR, its [`Kind`], and the roles of its operands.

use std::collections::BTreeSet;

use ge_tensor::{Bindings, DType, Dim, Layout, Scalar, Symbol};

use crate::definition::{Kind, ops};
use crate::fields::{
    Element, ElementOrZero, Float, FoundSize, OpName, ResultDType, ResultLayout, ResultShape, WindowOfSize,
    WindowOfWeights,
};
use crate::{BinaryOp, Predicate, ReduceOp, UnaryOp, Window};

ops! {
    /// The same value everywhere.
    "splat" => Splat(value: Scalar = Element("value")) is Source on [];
    /// Each element's index along `axis`.
    "iota" => Iota { axis: usize = "axis" } is Source on [];
    /// The value of a size, as an i64 of rank 0.
    "dim_value" => DimValue(size: Dim = "size") is Structured on [];

    /// It goes by its operator's name.
    "unary" => Unary(op: UnaryOp = OpName) is Elementwise on ["input"];
    /// It goes by its operator's name.
    "binary" => Binary(op: BinaryOp = OpName) is Elementwise on ["left", "right"];
    /// Gives bools.
    "compare" => Compare(predicate: Predicate = "predicate") is Elementwise on ["left", "right"];
    /// The condition holds bools.
    "select" => Select is Elementwise on ["condition", "if true", "if false"];
    /// Integers wrap. A float truncates and saturates into an integer, and NaN becomes 0.
    "cast" => Cast(to: DType = ResultDType) is Elementwise on ["input"];
    /// The same bits as another type of the same width.
    "bitcast" => Bitcast(to: DType = ResultDType) is Elementwise on ["input"];

    /// The elements keep their row-major order.
    "reshape" => Reshape { shape: Vec<Dim> = ResultShape } is Movement on ["input"];
    /// Repeats axes of size 1. The rank stays.
    "broadcast" => Broadcast { shape: Vec<Dim> = ResultShape } is Movement on ["input"];
    /// The identity. Only the result's layout differs.
    "relayout" => Relayout { layout: Layout = ResultLayout } is Movement on ["input"];
    /// Axis `i` of the result is axis `perm[i]` of the input.
    "transpose" => Transpose { perm: Vec<usize> = "perm" } is Movement on ["input"];
    /// Index `i` of the result reads `start + i * step`. A step may be negative.
    "slice" => Slice { starts: Vec<Dim> = "starts", steps: Vec<i64> = "steps", sizes: Vec<Dim> = ResultShape }
        is Movement on ["input"];
    /// Takes one operand or more.
    "concat" => Concat { axis: usize = "axis" } is Movement on ["input"];
    /// The amounts are not negative.
    "pad" => Pad { before: Vec<Dim> = "before", after: Vec<Dim> = "after", value: Scalar = Element("value") }
        is Movement on ["input"];

    /// Keeps the rank. f16 and bf16 accumulate in f32.
    "reduce" => Reduce { op: ReduceOp = "kind", axes: Vec<usize> = "axes" } is Structured on ["input"];
    /// A running `Sum`, `Product`, `Max` or `Min` that includes the element itself.
    "cumulative" => Cumulative { op: ReduceOp = "kind", axis: usize = "axis" } is Structured on ["input"];
    /// The `Max` or `Sum` of a window. Padding holds the op's identity.
    "pool" => Pool { op: ReduceOp = "kind", window: Window = WindowOfSize } is Structured on ["input"];

    /// The operands have equal ranks and batch axes that broadcast, or the right one has rank 2.
    /// Accumulates in f32 or i32, and `result` may be that type.
    "matmul" => MatMul { transpose_b: bool = "transposed", result: DType = ResultDType }
        is Contraction on ["left", "right"];
    /// `(x [N, C, ...], weights [O, I, ...])`. Output channel `o` reads the input channels
    /// `o / group_width * I + i`, and the weights of any past `C` must be zero.
    "conv" => Conv {
        window: Window = WindowOfWeights,
        group_width: Option<usize> = "group_width",
        pad_value: Scalar = ElementOrZero("pad_value"),
        result: DType = ResultDType
    } is Contraction on ["input", "weights"];

    /// The indices' axes take the place of `axis`.
    "gather" => Gather { axis: usize = "axis" } is Structured on ["table", "indices"];
    /// `(table [N, ...], indices [K], updates [K, ...])`. Each update in turn replaces the row that its
    /// index names, or is joined to it by `combine`.
    "scatter" => Scatter { combine: Option<ReduceOp> = "combine" }
        is Structured on ["table", "indices", "updates"];
    /// The i64 indices that sort an axis. Equal elements keep their order, and NaN is the largest.
    "arg_sort" => ArgSort { axis: usize = "axis", descending: bool = "descending" } is Structured on ["input"];

    /// The axes count as one.
    "softmax" => Softmax { axes: Vec<usize> = "axes" } is Structured on ["input"];
    /// Without gain and bias.
    "layer_norm" => LayerNorm { axes: Vec<usize> = "axes", epsilon: Scalar = Float("epsilon") }
        is Structured on ["input"];
    /// Without gain.
    "rms_norm" => RmsNorm { axes: Vec<usize> = "axes", epsilon: Scalar = Float("epsilon") }
        is Structured on ["input"];
    /// By `erf`, or by its approximation with `tanh`.
    "gelu" => Gelu { tanh: bool = "tanh" } is Elementwise on ["input"];
    /// `round(x / scale) + zero_point`, saturated to the zero point's type.
    "quantize" => Quantize is Elementwise on ["input", "scale", "zero point"];
    /// `(q - zero_point) * scale`, in the scale's type.
    "dequantize" => Dequantize is Elementwise on ["input", "scale", "zero point"];
    /// Preprocesses u8 images into f32 `[N, C, H, W]`. The images are read as plain bytes, and the settings
    /// hold one [`ge_aipp::Settings`] for all of them or one for each.
    "aipp" => Aipp { shape: Vec<Dim> = ResultShape } is Structured on ["images", "settings"];

    /// The positions of the elements that are not zero, as i64 `[rank, count]`. Defines the symbol `count`.
    "non_zero" => NonZero { count: Dim = FoundSize(1) } is HostOnly on ["input"];
    /// `(boxes [B, N, 4], scores [B, C, N], most for a class, overlap threshold, score threshold)`,
    /// the last three of rank 0. Gives i64 `[count, 3]` rows of batch, class and box, and defines the
    /// symbol `count`. A box is two corners, or a centre and a size if `centered`.
    "non_max_suppression" => NonMaxSuppression { centered: bool = "centered", count: Dim = FoundSize(0) }
        is HostOnly on ["boxes", "scores", "limit", "overlap", "threshold"];
    /// Takes an i64 `n` of rank 0, gives `0..n`, and defines the symbol `count` as `n`.
    /// This is how a value becomes a size.
    "arange" => Arange { count: Dim = FoundSize(0) } is HostOnly on ["input"];

    /// Each index names an element along `axis` of the table, at its own place on the other axes.
    "gather_elements" => GatherElements { axis: usize = "axis" } is Structured on ["table", "indices"];
    /// The table, with each row put at the place along `axis` that its index names. The indices have the rows'
    /// rank, and broadcast. No two of a line may be equal. A kernel writes only the rows.
    "put" => Put { axis: usize = "axis" } is Structured on ["table", "indices", "rows"];
    /// A matrix `[K, N]` from levels of 4 or 8 `bits`, with a scale and a zero point for each `block` rows of
    /// a column. See [`crate::NarrowLayout`].
    "dequantize_blocks" => DequantizeBlocks { bits: usize = "bits", block: usize = "block", shape: Vec<Dim> = ResultShape }
        is Structured on ["levels", "scales", "zero points"];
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
        self.kind() == Kind::Elementwise
    }

    /// Moves elements by a fixed map of indices, and computes nothing.
    pub fn is_movement(&self) -> bool {
        self.kind() == Kind::Movement
    }

    /// A matrix product or a convolution.
    pub fn is_contraction(&self) -> bool {
        self.kind() == Kind::Contraction
    }

    /// No schedule has code for it.
    pub fn is_host_only(&self) -> bool {
        self.kind() == Kind::HostOnly
    }

    /// The symbol whose value is known only once this op has run. Ops that mention it must come later.
    pub fn defined_symbol(&self) -> Option<&Symbol> {
        self.found_size()?.as_symbol()
    }

    /// The symbols among its attributes.
    pub fn symbols(&self) -> BTreeSet<Symbol> {
        let mut symbols = BTreeSet::new();
        self.for_each_dim(|dim| symbols.extend(dim.symbols()));
        symbols
    }

    pub fn substitute(&self, bindings: &Bindings) -> Self {
        self.map_dims(|dim| dim.substitute(bindings))
    }
}
