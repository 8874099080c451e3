//! The names that users give to op types: ONNX's and Ascend's, in any letter case.

/// Each row holds the names of one type: ONNX's, then Ascend's, then that of a raised `graph` op.
const SYNONYMS: &[&[&str]] = &[
    &["Conv", "Conv2D", "Conv3D", "DepthwiseConv2D", "DepthwiseConv2dNative", "Convolution"],
    &["ConvTranspose", "Conv2DTranspose", "Deconvolution"],
    &["MatMul", "BatchMatMul", "BatchMatMulV2"],
    &["Gemm", "MatMulV2", "FullyConnection"],
    &["BatchNormalization", "BatchNorm", "FusedBatchNormV3", "BNInference", "FusedBatchNorm"],
    &["LayerNormalization", "LayerNorm"],
    &["RMSNormalization", "RMSNorm", "SimplifiedLayerNormalization"],
    &["InstanceNormalization", "InstanceNorm"],
    &["GroupNormalization", "GroupNorm"],
    &["MaxPool", "MaxPoolV3"],
    &["AveragePool", "AvgPool", "AvgPoolV2"],
    &["Softmax", "SoftmaxV2"],
    &["Add", "AddV2", "BiasAdd"],
    &["Div", "RealDiv"],
    &["Clip", "ClipByValue"],
    &["Where", "SelectV2", "Select"],
    &["Gather", "GatherV2"],
    &["Slice", "StridedSlice", "StridedSliceV2"],
    &["Concat", "ConcatV2"],
    &["Split", "SplitV"],
    &["Pad", "PadV3", "PadV2"],
    &["Max", "Maximum"],
    &["Min", "Minimum"],
    &["QuantizeLinear", "AscendQuant", "Quantize"],
    &["DequantizeLinear", "AscendDequant", "Dequantize"],
    &["Expand", "BroadcastTo"],
    &["Transpose", "Permute"],
    &["TransData", "Relayout"],
    &["LessOrEqual", "LessEqual"],
    &["GreaterOrEqual", "GreaterEqual"],
    &["Mul", "Muls"],
    &["Pow", "Power"],
    &["And", "LogicalAnd"],
    &["Or", "LogicalOr"],
    &["Not", "LogicalNot"],
    &["ArgMax", "ArgMaxV2"],
    &["Attention", "FlashAttentionScore"],
    &["Dropout", "DropOutDoMask"],
    &["LogSoftmax", "LogSoftmaxV2"],
    &["Mod", "FloorMod"],
    &["Resize", "Upsample", "ResizeBilinear", "ResizeNearestNeighbor"],
    &["Sum", "AddN"],
    &["Swish", "SiLU"],
    &["Unsqueeze", "ExpandDims"],
];

/// Whether `written`, a user's word, names `op_type`, which is a source node's type or an op's name.
///
/// Underscores do not count, nor does the `D` that Ascend's profiles append, as in `ReduceMeanD`.
pub fn names_op_type(written: &str, op_type: &str) -> bool {
    let is_synonym = |name: &str| SYNONYMS.iter().any(|row| holds(row, name) && holds(row, op_type));
    let written = written.trim();
    let mut spellings = std::iter::once(written).chain(written.strip_suffix('D'));
    spellings.any(|name| same_word(name, op_type) || is_synonym(name))
}

/// Every name that has a synonym, for suggestions.
pub fn op_type_synonyms() -> impl Iterator<Item = &'static str> {
    SYNONYMS.iter().copied().flatten().copied()
}

fn holds(row: &[&str], name: &str) -> bool {
    row.iter().any(|known| same_word(known, name))
}

fn same_word(a: &str, b: &str) -> bool {
    let letters =
        |word| str::bytes(word).filter(|&letter| letter != b'_').map(|letter| letter.to_ascii_lowercase());
    letters(a).eq(letters(b))
}

#[cfg(test)]
mod tests {
    use super::names_op_type;

    #[test]
    fn either_vendors_name_matches_in_any_case() {
        for (written, op_type) in
            [("conv2d", "Conv"), ("ReduceMeanD", "ReduceMean"), ("LayerNorm", "layer_norm")]
        {
            assert!(names_op_type(written, op_type), "{written}");
        }
        assert!(!names_op_type("Conv2D", "ConvTranspose"));
        assert!(!names_op_type("Max", "MaxPool"));
    }
}
