include "Base.td"

def Graph_Dialect : GE_CanonicalizedDialect<"graph"> {
  let summary = "Whole tensors, and a few primitive ops on them";
  let description = [{
    Importers produce this dialect, and the bodies of kernels are made of it.

    It leaves out all that can be composed: there is no bias operand, batch
    norm, average pool or attention. Schedules then have few ops to know, and
    fusion puts the pieces together again.

    Nothing is implicit. Types are never promoted, and the operands of an
    element-wise op have the result's rank; only their axes of size 1
    broadcast. Lists of axes ascend and are not negative. A tensor's encoding
    holds an expression for each `?`, and its layout. Verifiers ignore layouts,
    and refuse only sizes that differ for every value of their symbols.
  }];
}

class Graph_Op<string mnemonic, list<Trait> traits = []>
    : GE_Op<Graph_Dialect, mnemonic, traits>;

// An op with one result. `syntax` is all that comes before the types.
class Graph_Primitive<string mnemonic, string syntax, list<Trait> traits = [Pure]>
    : Graph_Op<mnemonic, traits> {
  let results = (outs AnyRankedTensor:$output);
  let assemblyFormat = syntax # " attr-dict `:` type(operands) `->` type($output)";
}

class Graph_Source<string mnemonic, string syntax> : Graph_Op<mnemonic, [Pure]> {
  let results = (outs AnyRankedTensor:$output);
  let assemblyFormat = syntax # " attr-dict `:` type($output)";
}

def Graph_ReduceOpAttr : GE_KeywordAttr<"::ge_ops::ReduceOp">;
def Graph_PredicateAttr : GE_KeywordAttr<"::ge_ops::Predicate">;

//===----------------------------------------------------------------------===//
// Sources
//===----------------------------------------------------------------------===//

def Graph_ConstantOp : Graph_Op<"constant", [Pure, AllTypesMatch<["value", "output"]>]> {
  let summary = "A tensor that is stored in the model";
  let description = [{
    A large one is a resource blob. A kernel takes it as an operand.

        %w = graph.constant dense<[1.0, 2.0]> : tensor<2xf32>
  }];
  let arguments = (ins GE_TensorAttr:$value);
  let results = (outs AnyRankedTensor:$output);
  let assemblyFormat = "attr-dict $value";
}

def Graph_SplatOp : Graph_Source<"splat", "`(` $value `)`"> {
  let summary = "One value everywhere";
  let description = [{
    It takes no memory, and its shape may be symbolic. The value is converted
    to the element type.

        %half = graph.splat(0.5) : tensor<1x1xf16>
  }];
  let arguments = (ins GE_ScalarAttr:$value);
}

def Graph_IotaOp : Graph_Source<"iota", "`axis` $axis"> {
  let summary = "Each element's index along an axis";
  let description = [{
    The index is converted to the element type.

        %columns = graph.iota axis 1 : tensor<2x8xi32>
  }];
  let arguments = (ins GE_SizeAttr:$axis);
}

def Graph_DimValueOp : Graph_Source<"dim_value", "`(` $size `)`"> {
  let summary = "The value of a symbolic size";
  let description = [{
    The result is an i64 of rank 0.

        %n = graph.dim_value("past + 1") : tensor<i64>
  }];
  let arguments = (ins GE_DimAttr:$size);
}

//===----------------------------------------------------------------------===//
// Element-wise
//===----------------------------------------------------------------------===//

// The element types that an op takes, and the one in its example.
class Graph_Elements<string words, string sample> {
  string sentence = "It takes " # words # ".\n\n";
  string example = sample;
}
def Graph_Floats : Graph_Elements<"floats", "f32">;
def Graph_Numbers : Graph_Elements<"floats and integers", "f32">;
def Graph_Integers : Graph_Elements<"integers", "i32">;
def Graph_Bits : Graph_Elements<"bools and integers", "i1">;
def Graph_AnyElements : Graph_Elements<"every element type", "f32">;

class Graph_Unary<string mnemonic, string meaning, Graph_Elements elements = Graph_Floats>
    : Graph_Primitive<mnemonic, "$input"> {
  let summary = meaning;
  let description = elements.sentence # "    %y = graph." # mnemonic # " %x : tensor<4x" # elements.example
      # "> -> tensor<4x" # elements.example # ">";
  let arguments = (ins AnyRankedTensor:$input);
}

def Graph_NegOp : Graph_Unary<"neg", "`-x`", Graph_Numbers>;
def Graph_AbsOp : Graph_Unary<"abs", "`x` without its sign", Graph_Numbers>;
def Graph_ReluOp : Graph_Unary<"relu", "`max(x, 0)`", Graph_Numbers>;
def Graph_ReciprocalOp : Graph_Unary<"reciprocal", "`1 / x`">;
def Graph_SqrtOp : Graph_Unary<"sqrt", "The square root">;
def Graph_RsqrtOp : Graph_Unary<"rsqrt", "`1 / sqrt(x)`">;
def Graph_ExpOp : Graph_Unary<"exp", "e to the power `x`">;
def Graph_LogOp : Graph_Unary<"log", "The natural logarithm">;
def Graph_SinOp : Graph_Unary<"sin", "The sine of an angle in radians">;
def Graph_CosOp : Graph_Unary<"cos", "The cosine of an angle in radians">;
def Graph_AtanOp : Graph_Unary<"atan", "The inverse tangent, in radians">;
def Graph_TanhOp : Graph_Unary<"tanh", "The hyperbolic tangent">;
def Graph_SigmoidOp : Graph_Unary<"sigmoid", "`1 / (1 + exp(-x))`">;
def Graph_ErfOp : Graph_Unary<"erf", "The error function">;
def Graph_FloorOp : Graph_Unary<"floor", "Rounds down">;
def Graph_CeilOp : Graph_Unary<"ceil", "Rounds up">;
def Graph_RoundOp : Graph_Unary<"round", "Rounds to the nearest whole number, ties to even">;
def Graph_NotOp : Graph_Unary<"not", "Negates a bool, or each bit of an integer", Graph_Bits>;

class Graph_Binary<string mnemonic, string meaning, Graph_Elements elements = Graph_Numbers>
    : Graph_Primitive<mnemonic, "$left `,` $right"> {
  let summary = meaning;
  let description = elements.sentence # "    %y = graph." # mnemonic # " %a, %b : tensor<4x" # elements.example
      # ">, tensor<1x" # elements.example # "> -> tensor<4x" # elements.example # ">";
  let arguments = (ins AnyRankedTensor:$left, AnyRankedTensor:$right);
}

def Graph_AddOp : Graph_Binary<"add", "`a + b`; integers wrap">;
def Graph_SubOp : Graph_Binary<"sub", "`a - b`; integers wrap">;
def Graph_MulOp : Graph_Binary<"mul", "`a * b`; integers wrap">;
def Graph_DivOp : Graph_Binary<"div", "`a / b`; integers truncate, and give 0 if `b` is 0">;
def Graph_RemOp : Graph_Binary<"rem", "The remainder, with the sign of `a`; integers give 0 if `b` is 0">;
def Graph_PowOp : Graph_Binary<"pow", "`a` to the power `b`">;
def Graph_MinOp : Graph_Binary<"min", "The smaller operand, or NaN if either is", Graph_AnyElements>;
def Graph_MaxOp : Graph_Binary<"max", "The larger operand, or NaN if either is", Graph_AnyElements>;
def Graph_AndOp : Graph_Binary<"and", "Logical or bitwise and", Graph_Bits>;
def Graph_OrOp : Graph_Binary<"or", "Logical or bitwise or", Graph_Bits>;
def Graph_XorOp : Graph_Binary<"xor", "Logical or bitwise exclusive or", Graph_Bits>;
def Graph_ShiftLeftOp
    : Graph_Binary<"shift_left", "`a << b`; a shift by the width or more gives 0", Graph_Integers>;
def Graph_ShiftRightOp
    : Graph_Binary<"shift_right", "`a >> b`, keeping the sign of a signed type", Graph_Integers>;

def Graph_CompareOp : Graph_Primitive<"compare", "custom<Keyword>($predicate) $left `,` $right"> {
  let summary = "Compares by `eq`, `ne`, `lt`, `le`, `gt` or `ge`";
  let description = [{
    Only `ne` holds for a NaN.

        %less = graph.compare lt %a, %b : tensor<4xf32>, tensor<1xf32> -> tensor<4xi1>
  }];
  let arguments = (ins Graph_PredicateAttr:$predicate, AnyRankedTensor:$left, AnyRankedTensor:$right);
}

def Graph_SelectOp : Graph_Primitive<"select", "$condition `,` $if_true `,` $if_false"> {
  let summary = "Chooses each element from one of two operands";
  let description = [{
    The condition holds bools. All three operands broadcast.

        %y = graph.select %c, %a, %b : tensor<4xi1>, tensor<4xf32>, tensor<1xf32> -> tensor<4xf32>
  }];
  let arguments = (ins AnyRankedTensor:$condition, AnyRankedTensor:$if_true, AnyRankedTensor:$if_false);
}

def Graph_CastOp : Graph_Primitive<"cast", "$input"> {
  let summary = "Converts to another element type";
  let description = [{
    Integers wrap. A float truncates and saturates into an integer, and NaN
    becomes 0. All but zero becomes true.

        %y = graph.cast %x : tensor<4xf32> -> tensor<4xi8>
  }];
  let arguments = (ins AnyRankedTensor:$input);
}

def Graph_BitcastOp : Graph_Primitive<"bitcast", "$input"> {
  let summary = "Reads the same bits as another type of the same width";
  let description = [{
    The result cannot hold bools.

        %bits = graph.bitcast %x : tensor<4xf32> -> tensor<4xi32>
  }];
  let arguments = (ins AnyRankedTensor:$input);
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

def Graph_ReshapeOp : Graph_Primitive<"reshape", "$input"> {
  let summary = "Gives the elements, in row-major order, another shape";
  let description = [{
    The number of elements stays the same. The result's type gives the shape.

        %y = graph.reshape %x : tensor<2x6xf32> -> tensor<3x4xf32>
  }];
  let arguments = (ins AnyRankedTensor:$input);
}

def Graph_BroadcastOp : Graph_Primitive<"broadcast", "$input"> {
  let summary = "Repeats axes of size 1, and keeps the rank";
  let description = [{
    The result's type gives the shape.

        %y = graph.broadcast %x : tensor<1x6xf32> -> tensor<3x6xf32>
  }];
  let arguments = (ins AnyRankedTensor:$input);
}

def Graph_RelayoutOp : Graph_Primitive<"relayout", "$input"> {
  let summary = "The same tensor in another layout";
  let description = [{
    The result's type gives the layout. Padding holds zeros.

        %y = graph.relayout %x : tensor<1x3x8x8xf16> -> tensor<1x3x8x8xf16, {layout = "NC1HWC0"}>
  }];
  let arguments = (ins AnyRankedTensor:$input);
}

def Graph_TransposeOp : Graph_Primitive<"transpose", "$input $perm"> {
  let summary = "Reorders the axes of a tensor";
  let description = [{
    Axis `i` of the result is axis `perm[i]` of the input.

        %y = graph.transpose %x [1, 0] : tensor<2x3xf16> -> tensor<3x2xf16>
  }];
  let arguments = (ins AnyRankedTensor:$input, GE_SizesAttr:$perm);
}

def Graph_SliceOp : Graph_Primitive<"slice", "$input `starts` $starts `steps` $steps"> {
  let summary = "Takes evenly spaced elements along each axis";
  let description = [{
    Index `i` of the result reads `start + i * step`. A step may be negative,
    and a start symbolic. The result's type gives the sizes.

        %y = graph.slice %x starts [0, 5] steps [1, -2] : tensor<2x6xf32> -> tensor<2x3xf32>
  }];
  let arguments = (ins AnyRankedTensor:$input, GE_DimsAttr:$starts, DenseI64ArrayAttr:$steps);
}

def Graph_ConcatOp : Graph_Op<"concat", [Pure]> {
  let summary = "Joins tensors along an axis";
  let description = [{
    The operands agree in element type, and in size on all other axes.

        %y = graph.concat %a, %b axis 1 : tensor<2x1xf32>, tensor<2x3xf32> -> tensor<2x4xf32>
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs, GE_SizeAttr:$axis);
  let results = (outs AnyRankedTensor:$output);
  let assemblyFormat = "$inputs `axis` $axis attr-dict `:` type($inputs) `->` type($output)";
}

def Graph_PadOp : Graph_Primitive<"pad", "$input `before` $before `after` $after `with` `(` $value `)`"> {
  let summary = "Surrounds a tensor with one value";
  let description = [{
    The amounts are not negative, and may be symbolic.

        %y = graph.pad %x before [0, 1] after [0, 2] with(0.0) : tensor<2x3xf32> -> tensor<2x6xf32>
  }];
  let arguments = (ins AnyRankedTensor:$input, GE_DimsAttr:$before, GE_DimsAttr:$after, GE_ScalarAttr:$value);
}

//===----------------------------------------------------------------------===//
// Reductions and products
//===----------------------------------------------------------------------===//

def Graph_ReduceOp : Graph_Primitive<"reduce", "custom<Keyword>($kind) $input $axes"> {
  let summary = "The `sum`, `mean`, `max`, `min` or `product` along some axes";
  let description = [{
    It keeps the rank. f16 and bf16 accumulate in f32.

        %y = graph.reduce mean %x [1] : tensor<2x6xf32> -> tensor<2x1xf32>
  }];
  let arguments = (ins Graph_ReduceOpAttr:$kind, AnyRankedTensor:$input, GE_SizesAttr:$axes);
}

def Graph_CumulativeOp : Graph_Primitive<"cumulative", "custom<Keyword>($kind) $input `axis` $axis"> {
  let summary = "A running `sum`, `product`, `max` or `min` that includes the element itself";
  let description = [{
    The result has the type of the input.

        %y = graph.cumulative sum %x axis 0 : tensor<6xi32> -> tensor<6xi32>
  }];
  let arguments = (ins Graph_ReduceOpAttr:$kind, AnyRankedTensor:$input, GE_SizeAttr:$axis);
}

def Graph_MatMulOp : Graph_Primitive<"matmul", "$left `,` $right (`transposed` $transposed^)?"> {
  let summary = "Multiplies matrices";
  let description = [{
    The operands have equal ranks and batch axes that broadcast, or the right
    one has rank 2. `transposed` swaps the right one's last two axes. Sums are
    kept in f32 or i32, and the result may have that type.

        %y = graph.matmul %a, %b transposed : tensor<8x2x3xi8>, tensor<5x3xi8> -> tensor<8x2x5xi32>
  }];
  let arguments = (ins AnyRankedTensor:$left, AnyRankedTensor:$right, UnitAttr:$transposed);
}

defvar Graph_WindowSyntax = "`strides` $strides `dilations` $dilations `before` $before `after` $after";
defvar Graph_Window = (ins GE_SizesAttr:$strides, GE_SizesAttr:$dilations, GE_SizesAttr:$before, GE_SizesAttr:$after);

def Graph_ConvOp : Graph_Primitive<"conv", !strconcat("$input `,` $weights ", Graph_WindowSyntax,
    " (`with` `(` $pad_value^ `)`)? (`group_width` $group_width^)?")> {
  let summary = "Convolves a feature map `[N, C, ...]` with weights `[O, I, ...]`";
  let description = [{
    The padding holds the value after `with`, or zero. With a `group_width`,
    output channel `o` reads the input channels `o / group_width * I + i`, and
    the weights of any past `C` must be zero. The result's type is as for `matmul`.

        %y = graph.conv %x, %w strides [2, 2] dilations [1, 1] before [1, 1] after [1, 1]
            : tensor<1x3x8x8xf32>, tensor<16x3x3x3xf32> -> tensor<1x16x4x4xf32>
  }];
  let arguments = !con((ins AnyRankedTensor:$input, AnyRankedTensor:$weights), Graph_Window,
                       (ins OptionalAttr<GE_ScalarAttr>:$pad_value, OptionalAttr<GE_SizeAttr>:$group_width));
}

def Graph_PoolOp
    : Graph_Primitive<"pool", !strconcat("custom<Keyword>($kind) $input `size` $size ", Graph_WindowSyntax)> {
  let summary = "The `max` or `sum` of a window that slides over all axes after the first two";
  let description = [{
    The padding never changes the result.

        %y = graph.pool max %x size [2] strides [2] dilations [1] before [0] after [0]
            : tensor<1x3x8xf32> -> tensor<1x3x4xf32>
  }];
  let arguments = !con((ins Graph_ReduceOpAttr:$kind, AnyRankedTensor:$input, GE_SizesAttr:$size), Graph_Window);
}

//===----------------------------------------------------------------------===//
// Indices
//===----------------------------------------------------------------------===//

def Graph_GatherOp : Graph_Primitive<"gather", "$table `,` $indices `axis` $axis"> {
  let summary = "Looks up slices of a table";
  let description = [{
    The axes of the indices, which are i32 or i64, take the place of `axis`. A
    negative index counts from the end, and one out of range is an error.

        %y = graph.gather %table, %ids axis 0 : tensor<50x8xf32>, tensor<2x3xi64> -> tensor<2x3x8xf32>
  }];
  let arguments = (ins AnyRankedTensor:$table, AnyRankedTensor:$indices, GE_SizeAttr:$axis);
}

def Graph_ScatterOp
    : Graph_Primitive<"scatter", "$table `,` $indices `,` $updates (`by` custom<Keyword>($combine)^)?"> {
  let summary = "A copy of a table with some rows updated";
  let description = [{
    Each update in turn replaces the row that its index names, or is joined to
    it by `sum`, `product`, `max` or `min`. Indices are as for `gather`.

        %y = graph.scatter %table, %ids, %rows by sum
            : tensor<50x8xf32>, tensor<3xi64>, tensor<3x8xf32> -> tensor<50x8xf32>
  }];
  let arguments = (ins AnyRankedTensor:$table, AnyRankedTensor:$indices, AnyRankedTensor:$updates,
                       OptionalAttr<Graph_ReduceOpAttr>:$combine);
}

def Graph_ArgSortOp : Graph_Primitive<"arg_sort", "$input `axis` $axis (`descending` $descending^)?"> {
  let summary = "The indices that sort an axis";
  let description = [{
    Equal elements keep their order, and NaN is the largest.

        %order = graph.arg_sort %x axis 1 descending : tensor<2x6xf32> -> tensor<2x6xi64>
  }];
  let arguments = (ins AnyRankedTensor:$input, GE_SizeAttr:$axis, UnitAttr:$descending);
}

//===----------------------------------------------------------------------===//
// Named ops, which decompose into the others
//===----------------------------------------------------------------------===//

def Graph_GatherElementsOp : Graph_Primitive<"gather_elements", "$table `,` $indices `axis` $axis"> {
  let summary = "Looks up each element along one axis of a table";
  let description = [{
    The indices have the table's sizes on the other axes, and are as for `gather`.

        %y = graph.gather_elements %table, %at axis 1 : tensor<4x50xf32>, tensor<4x3xi32> -> tensor<4x3xf32>
  }];
  let arguments = (ins AnyRankedTensor:$table, AnyRankedTensor:$indices, GE_SizeAttr:$axis);
}

def Graph_PutOp : Graph_Primitive<"put", "$table `,` $indices `,` $rows `axis` $axis"> {
  let summary = "Replaces some rows of a table, as a step does in its cache";
  let description = [{
    Each row goes to the place along `axis` that its index names. The indices have
    the rank of the rows. They have the rows' size on `axis`, that size or 1 before
    it, and 1 after it. Two equal indices in one line give either row.

    A kernel writes only the rows. It works in place if the table is a `ge.state`
    argument that nothing else reads, and on a copy otherwise.

        %y = graph.put %cache, %at, %new axis 1
            : tensor<3x64x8xf16>, tensor<1x2x1xi32>, tensor<3x2x8xf16> -> tensor<3x64x8xf16>
  }];
  let arguments = (ins AnyRankedTensor:$table, AnyRankedTensor:$indices, AnyRankedTensor:$rows,
                       GE_SizeAttr:$axis);
}

def Graph_DequantizeBlocksOp
    : Graph_Primitive<"dequantize_blocks", "$levels `,` $scales `,` $zero_points `bits` $bits `block` $block"> {
  let summary = "A matmul's weights, from levels of 4 or 8 bits";
  let description = [{
    The result `[K, N]` is `(level - zero point) * scale`. Each `block` rows of a
    column share a scale and a zero point. It is never folded: the matmul's kernel
    widens the levels on chip.

    All three operands are in planes of 16 columns. The levels are signed, and are
    i8 `[planes, K, 2 * bits]`, with an even column in the low half of a byte. K is
    padded to whole blocks and to a multiple of 16. The scales are `[planes, blocks, 16]`,
    and so are the zero points, unless they are `[1, 1, 1]`.

        %w = graph.dequantize_blocks %levels, %scales, %zero bits 4 block 32
            : tensor<3x64x8xi8>, tensor<3x2x16xf16>, tensor<1x1x1xf16> -> tensor<64x48xf16>
  }];
  let arguments = (ins AnyRankedTensor:$levels, AnyRankedTensor:$scales, AnyRankedTensor:$zero_points,
                       GE_SizeAttr:$bits, GE_SizeAttr:$block);
}

def Graph_SoftmaxOp : Graph_Primitive<"softmax", "$input $axes"> {
  let summary = "`exp(x) / sum(exp(x))` along some axes, computed without overflow";
  let description = [{
    It takes floats. The axes count as one.

        %y = graph.softmax %x [1] : tensor<2x6xf32> -> tensor<2x6xf32>
  }];
  let arguments = (ins AnyRankedTensor:$input, GE_SizesAttr:$axes);
}

class Graph_Norm<string mnemonic, string meaning>
    : Graph_Primitive<mnemonic, "$input $axes `epsilon` $epsilon"> {
  let summary = meaning;
  let description = "A gain or a bias is an op of its own. The statistics of f16 and bf16 are kept in f32.\n\n"
      # "    %y = graph." # mnemonic # " %x [1] epsilon 1.0e-5 : tensor<2x6xf32> -> tensor<2x6xf32>";
  let arguments = (ins AnyRankedTensor:$input, GE_SizesAttr:$axes, F64Attr:$epsilon);
}

def Graph_LayerNormOp : Graph_Norm<"layer_norm", "`(x - mean(x)) / sqrt(variance(x) + epsilon)` along some axes">;
def Graph_RmsNormOp : Graph_Norm<"rms_norm", "`x / sqrt(mean(x * x) + epsilon)` along some axes">;

def Graph_GeluOp : Graph_Primitive<"gelu", "$input (`tanh` $tanh^)?"> {
  let summary = "`x * (1 + erf(x / sqrt(2))) / 2`, or its approximation by tanh";
  let description = [{
    It takes floats. `tanh` chooses the approximation.

        %y = graph.gelu %x tanh : tensor<4xf32> -> tensor<4xf32>
  }];
  let arguments = (ins AnyRankedTensor:$input, UnitAttr:$tanh);
}

def Graph_QuantizeOp : Graph_Primitive<"quantize", "$input `,` $scale `,` $zero_point"> {
  let summary = "`round(x / scale) + zero_point`, saturated to the zero point's type";
  let description = [{
    The scale has the input's type, a float. All three operands broadcast.

        %q = graph.quantize %x, %s, %z : tensor<4xf32>, tensor<1xf32>, tensor<1xi8> -> tensor<4xi8>
  }];
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$scale, AnyRankedTensor:$zero_point);
}

def Graph_DequantizeOp : Graph_Primitive<"dequantize", "$input `,` $scale `,` $zero_point"> {
  let summary = "`(q - zero_point) * scale`, in the scale's type";
  let description = [{
    The zero point has the input's type, an integer. All three operands broadcast.

        %x = graph.dequantize %q, %s, %z : tensor<4xi8>, tensor<1xf32>, tensor<1xi8> -> tensor<4xf32>
  }];
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$scale, AnyRankedTensor:$zero_point);
}

def Graph_AippOp : Graph_Primitive<"aipp", "$images `,` $settings"> {
  let summary = "Turns camera bytes into normalised f32 images, as the NPU loads them";
  let description = [{
    It swaps, crops, converts colours, normalises and pads into `[N, C, H, W]`.
    The images are read as plain bytes. `settings` has a row of 32 words for
    all of them, or a row for each.

        %x = graph.aipp %frame, %settings : tensor<1x48x32x1xui8>, tensor<1x32xi32> -> tensor<1x3x32x32xf32>
  }];
  let arguments = (ins AnyRankedTensor:$images, AnyRankedTensor:$settings);
}

//===----------------------------------------------------------------------===//
// Sizes that depend on data. Each of these ops defines the symbol in its
// result's type. Later types use that symbol without using the result, so the
// ops are not pure.
//===----------------------------------------------------------------------===//

def Graph_NonZeroOp : Graph_Primitive<"non_zero", "$input", []> {
  let summary = "The positions of the elements that are not zero, a column for each";
  let description = [{
    It defines the symbol in its result's type.

        %at = graph.non_zero %x : tensor<4x5xf32> -> tensor<2x?xi64, {symbols = ["found"]}>
  }];
  let arguments = (ins AnyRankedTensor:$input);
}

def Graph_NonMaxSuppressionOp : Graph_Primitive<"non_max_suppression",
    "$boxes `,` $scores `,` $limit `,` $overlap `,` $threshold (`centered` $centered^)?", []> {
  let summary = "Keeps the best of the boxes that overlap, as rows of image, class and box";
  let description = [{
    A box is two corners, or with `centered` a centre and a size. For each image
    and class, it keeps up to `limit` boxes that score over `threshold`, and
    whose intersection over union with a better one is at most `overlap`. It
    defines the symbol in its result's type.

        %rows = graph.non_max_suppression %boxes, %scores, %limit, %overlap, %threshold
            : tensor<1x9x4xf32>, tensor<1x2x9xf32>, tensor<i64>, tensor<f32>, tensor<f32>
            -> tensor<?x3xi64, {symbols = ["kept"]}>
  }];
  let arguments = (ins AnyRankedTensor:$boxes, AnyRankedTensor:$scores, AnyRankedTensor:$limit,
                       AnyRankedTensor:$overlap, AnyRankedTensor:$threshold, UnitAttr:$centered);
}

def Graph_ArangeOp : Graph_Primitive<"arange", "$length", []> {
  let summary = "The numbers from 0 up to a length that is known only at run time";
  let description = [{
    It defines the symbol in its result's type. This is how a value becomes a
    size.

        %all = graph.arange %n : tensor<i64> -> tensor<?xi64, {symbols = ["n"]}>
  }];
  let arguments = (ins AnyRankedTensor:$length);
}

//===----------------------------------------------------------------------===//
// Control flow, conditions on sizes, and the user's own ops. `if` and `while`
// may define symbols too, so they are not pure either.
//===----------------------------------------------------------------------===//

def Graph_IfOp : Graph_Op<"if"> {
  let summary = "Runs one of two regions";
  let description = [{
    The condition is one bool. The regions may use the values around them. Where
    they yield different sizes, the result has a symbol, which the op defines.

        %y = graph.if %flag : tensor<i1> -> (tensor<4xf32>) {
          graph.yield %a : tensor<4xf32>
        } else {
          graph.yield %b : tensor<4xf32>
        }
  }];
  let arguments = (ins AnyRankedTensor:$condition);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region SizedRegion<1>:$then_region, SizedRegion<1>:$else_region);
  let assemblyFormat = [{
    $condition `:` type($condition) `->` `(` type($outputs) `)` $then_region `else` $else_region attr-dict
  }];
}

def Graph_WhileOp : Graph_Op<"while"> {
  let summary = "Repeats a region for as long as the first of its carried values is true";
  let description = [{
    That value is one bool, and is tested before each round. The body takes all
    carried values and yields the next ones, of the same types. The results are
    the last ones. The body may use the values around it. A size that changes
    from round to round is a symbol, which the op defines anew for each round
    and for its results.

        %r:2 = graph.while %go, %x : (tensor<i1>, tensor<4xf32>) -> (tensor<i1>, tensor<4xf32>) {
        ^round(%going: tensor<i1>, %state: tensor<4xf32>):
          ...
          graph.yield %again, %next : tensor<i1>, tensor<4xf32>
        }
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$initial);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$initial `:` functional-type($initial, $outputs) $body attr-dict";
}

def Graph_YieldOp : Graph_Op<"yield", [Pure, Terminator, ParentOneOf<["IfOp", "WhileOp"]>]> {
  let summary = "Ends a region of `if` or `while` with its values";
  let description = [{
    They have the types of the results of that op, except in the sizes that it defines.

        graph.yield %a, %b : tensor<i1>, tensor<4xf32>
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Graph_RequireOp : Graph_Op<"require"> {
  let summary = "A condition that the open sizes must meet";
  let description = [{
    The predicate must hold between a size of `left` and the one at the same
    place in `right`, for at least one place. It keeps the shape rule of an op
    that may be merged away. Giving the symbols their values checks and removes it.

        graph.require eq ["n", "n"], [4, 1] else "sizes n and 4 of axis 0 do not broadcast"
  }];
  let arguments = (ins Graph_PredicateAttr:$predicate, GE_DimsAttr:$left, GE_DimsAttr:$right, StrAttr:$complaint);
  let assemblyFormat = "custom<Keyword>($predicate) $left `,` $right `else` $complaint attr-dict";
}

def Graph_CustomOp : Graph_Op<"custom", [Pure]> {
  let summary = "An op that the user implements";
  let description = [{
    A function of its name in the module implements it, in `graph` ops or as an
    `ascend` kernel. Without one it runs on the host, which must know it.
    `settings` holds the source node's attributes as a JSON object.

        %y = graph.custom "Shift"(%x) {domain = "example", settings = "{\"by\": 2}"}
            : (tensor<4xf32>) -> tensor<4xf32>
  }];
  let arguments = (ins StrAttr:$op_type, Variadic<AnyRankedTensor>:$inputs,
                       OptionalAttr<StrAttr>:$domain, OptionalAttr<StrAttr>:$settings);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let assemblyFormat = "$op_type `` `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)";
}
