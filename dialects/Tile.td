#ifndef GE_TILE_TD
#define GE_TILE_TD

include "Base.td"

def Tile_Dialect : GE_Dialect<"tile"> {
  let summary = "A kernel's schedule: loops over typed tiles, in GM and in a core's buffers";
  let description = [{
    A kernel is a `func.func` with the attribute `tile.kernel`. It takes a
    `memref` in GM for each input, each output and the workspace.
    `tile.stages = 2` asks `pipeline-loops` for that depth. `tile.uncached` lists
    the arguments that the estimate takes to miss in L2, and `tile.ring_room` is
    the bytes at the end of the workspace that are kept for rings.
    [The tile level](../tiles.md) explains whole kernels.

    A tile is a `memref` whose memory space is `"ub"`, `"l1"`, `"l0a"`, `"l0b"`,
    `"l0c"` or `"bias"`. Upstream ops do the rest: `scf.forall` for the cores, `scf.for`
    and `scf.if`, `memref` views, and `affine` and `arith` on indices.

    All ops that move or compute have one form:

        tile.NAME %input, ... -> %output, ... over [extents] at [indices] : types -> types

    The *extents* are the box that the op works on, from the start of each
    operand. Unless the op says otherwise, they are the first output's sizes
    when they are left out. Each operand is fitted to the box:

    - It may be larger than the box.
    - A size of 1 repeats, and an operand of lower rank has leading sizes of 1.
    - One with a dimension more than the box is *blocked*. It has the shape
      `[groups, rows..., lanes]`, and column `c` is lane `c % lanes` of group
      `c / lanes`.

    The last size of a tile is a whole number of 32-byte blocks. The exception is
    a *column*, a UB tile whose last size is 1. Each of its elements fills a
    block, so that the Vector unit can repeat it along a row.
  }];
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

// MLIR checks the users of symbols last, once all else in the module is known
// to be valid. So that is when the first alloc verifies its whole kernel.
def Tile_AllocOp : Op<Tile_Dialect, "alloc", [
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Starts the life of a tile";
  let description = [{
    The tile starts with no contents, each time, and lasts to the end of the
    block. The name of the result is kept, and messages use it.

    In a loop, successive executions take `slots` copies in turn, so that one
    pipe can fill a copy while another reads the last. `pipeline-loops` counts
    the slots that are not given. It adds `ring`, a number that no other alloc of
    the kernel has, where a `tile.earlier` counts the executions.

    A custom op may give a size as an operand, if the shapes of its tensors fix it.

        %sums = tile.alloc : memref<8x128x16xf32, "l0c">
        %rows = tile.alloc(%width) slots 2 : memref<16x?xf32, "ub">
  }];
  let arguments = (ins Variadic<Index>:$sizes, OptionalAttr<StrAttr>:$label,
                       OptionalAttr<GE_SizeAttr>:$slots, OptionalAttr<GE_SizeAttr>:$ring);
  let results = (outs Res<AnyMemRef, "", [MemAlloc]>:$tile);
  let assemblyFormat = [{
    `` custom<ResultName>($label) (`(` $sizes^ `)`)? (`slots` $slots^)? (`ring` $ring^)?
    attr-dict `:` type($tile)
  }];
  let extraClassDeclaration = [{
    // The printer tells equal names apart with a number, which is dropped here.
    static ::mlir::ParseResult parseResultName(::mlir::OpAsmParser &parser,
                                               ::mlir::StringAttr &label) {
      ::llvm::StringRef name = parser.getResultName(0).first;
      ::llvm::StringRef stem = name.rtrim("0123456789");
      if (stem.empty() || (stem != name && stem.consume_back("_")))
        name = stem;
      if (!name.empty())
        label = parser.getBuilder().getStringAttr(name);
      return ::mlir::success();
    }
    static void printResultName(::mlir::OpAsmPrinter &, ::mlir::Operation *, ::mlir::StringAttr) {}
  }];
  let extraClassDefinition = [{
    void $cppClass::getAsmResultNames(::mlir::OpAsmSetValueNameFn setName) {
      setName(getTile(), getLabel().value_or(""));
    }
    ::llvm::LogicalResult $cppClass::verifySymbolUses(::mlir::SymbolTableCollection &) {
      return ::mlir::success(geVerify_tile(wrap(getOperation())));
    }
  }];
}

def Tile_EarlierOp : GE_Op<Tile_Dialect, "earlier", [Pure, AllTypesMatch<["tile", "copy"]>]> {
  let summary = "The copy of a tile that its alloc gave some executions ago";
  let description = [{
    With it, one iteration computes on what an earlier one loaded. The alloc
    needs more slots than `by`. `pipeline-loops` makes these for more than two
    stages. Their loop can no longer be unrolled or peeled, since each copy of
    the alloc would count its own executions.

        %x = tile.alloc slots 3 ring 0 : memref<32x128xf32, "ub">
        %ready = tile.earlier %x by 1 : memref<32x128xf32, "ub">
  }];
  let arguments = (ins AnyMemRef:$tile, GE_SizeAttr:$by);
  let results = (outs AnyMemRef:$copy);
  let assemblyFormat = "$tile `by` $by attr-dict `:` type($tile)";
}

def Tile_CoresOp : GE_Op<Tile_Dialect, "cores", [Pure]> {
  let summary = "The most cores that the kernel may take";
  let description = [{
    It lets a custom op do something once on each core of any chip.

        %cores = tile.cores
        scf.forall (%core) in (%cores) { ... }
  }];
  let results = (outs Index:$count);
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// The form of the ops on tiles
//===----------------------------------------------------------------------===//

// The reader and the writer rely on these groups of operands, in this order:
// the inputs if there are any, the outputs, the extents and the indices.
class Tile_Op<string mnemonic, bit hasInputs = 1, list<OpVariableDecorator> effects = [MemWrite],
              list<Trait> traits = []>
    : GE_Op<Tile_Dialect, mnemonic, traits # [AttrSizedOperandSegments]> {
  // The op's own attributes, and their syntax before and after the operands.
  dag settings = (ins);
  string before = "";
  string after = "";
  string extentsWord = "over";
  string indicesWord = "at";
  string types = !if(hasInputs, "type($inputs) `->` ", "") # "type($outputs)";
  string operandSyntax = !if(hasInputs, "$inputs ", "") # "`->` $outputs";
  string regionSyntax = "";

  let arguments = !con(
      !if(hasInputs, (ins Arg<Variadic<AnyMemRef>, "", [MemRead]>:$inputs), (ins)),
      (ins Arg<Variadic<AnyMemRef>, "", effects>:$outputs,
           Variadic<Index>:$extents, Variadic<Index>:$indices,
           OptionalAttr<DenseI64ArrayAttr>:$static_extents,
           OptionalAttr<DenseI64ArrayAttr>:$static_indices),
      settings);
  let assemblyFormat = before # " " # operandSyntax
      # " (`" # extentsWord # "` custom<DynamicIndexList>($extents, $static_extents)^)?"
      # " (`" # indicesWord # "` custom<DynamicIndexList>($indices, $static_indices)^)? "
      # after # " attr-dict `:` " # types # " " # regionSyntax;

  let extraClassDeclaration = [{
    // An integer or a float, without a type.
    static ::mlir::ParseResult parseScalar(::mlir::OpAsmParser &parser, ::mlir::Attribute &value) {
      bool isNegative = ::mlir::succeeded(parser.parseOptionalMinus());
      uint64_t whole;
      if (auto parsed = parser.parseOptionalInteger(whole); parsed.has_value()) {
        value = parser.getBuilder().getI64IntegerAttr(isNegative ? -whole : whole);
        return *parsed;
      }
      double number;
      if (parseNumber(parser, number))
        return ::mlir::failure();
      value = parser.getBuilder().getF64FloatAttr(isNegative ? -number : number);
      return ::mlir::success();
    }
    static void printScalar(::mlir::OpAsmPrinter &printer, ::mlir::Operation *, ::mlir::Attribute value) {
      if (auto number = ::llvm::dyn_cast<::mlir::FloatAttr>(value))
        printNumber(printer, number.getValueAsDouble());
      else
        printer.printAttributeWithoutType(value);
    }
  }];
}

class Tile_BodyOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, 1, [MemWrite], traits # [SingleBlock]> {
  let regions = (region SizedRegion<1>:$body);
  let operandSyntax = "` ` `(` $inputs `)` `->` $outputs";
  let types = "functional-type($inputs, $outputs)";
  let regionSyntax = "$body";
}

//===----------------------------------------------------------------------===//
// Between GM and the chip
//===----------------------------------------------------------------------===//

def Tile_LoadOp : Tile_Op<"load"> {
  let summary = "Moves a view of GM into UB or L1";
  let description = [{
    It has no extents: the sizes of the view are what moves, and they may be
    computed. The tile has the view's rank, or is a blocked tile in L1, which
    turns rows into fractals. `at` says where in the tile the data starts.
    `packed` puts the lines of an image patch, `[images, planes, height, width,
    c0]`, one behind the other, as `tile.img2col` reads them.

        %part = memref.subview %x[%row, 0] [%rows, 128] [1, 1]
            : memref<500x128xf16> to memref<?x128xf16, strided<[128, 1], offset: ?>>
        tile.load %part -> %a
            : memref<?x128xf16, strided<[128, 1], offset: ?>> -> memref<8x64x16xf16, "l1">
  }];
  let settings = (ins UnitAttr:$packed);
  let before = "(`packed` $packed^)?";
}

def Tile_LoadImageOp : Tile_Op<"load_image"> {
  let summary = "Loads a patch of images into L1, through AIPP";
  let description = [{
    The inputs are the raw images and AIPP's settings. `shape` is the channels,
    height and width of a preprocessed image. The extents are the patch, and must
    be given. The index is its first element among the preprocessed images, and
    `strides` are its steps there.

        tile.load_image %images, %settings -> %patch over [1, 1, %rows, 32, 16] at [%first]
            shape [3, 32, 32] strides [16384, 16384, 512, 16, 1] : ...
  }];
  let settings = (ins GE_SizesAttr:$shape, DenseI64ArrayAttr:$strides);
  let after = "`shape` $shape `strides` $strides";
}

def Tile_GatherOp : Tile_Op<"gather"> {
  let summary = "Loads the rows of a table that a tile of numbers picks";
  let description = [{
    The inputs are the table in GM, `[rows, ...]`, and the row numbers in UB. The
    extents say how many numbers there are along each dimension, and must be
    given. The output is `[extents..., ...]`. A negative number counts from the
    end, and one outside the table fails the run.

        tile.gather %table, %ids -> %rows over [%count]
            : memref<1000x64xf32>, memref<16xi32, "ub"> -> memref<16x64xf32, "ub">
  }];
}

def Tile_StoreOp : Tile_Op<"store", 1, [MemRead, MemWrite]> {
  let summary = "Moves a tile from UB into a view of GM";
  let description = [{
    As with `tile.load`, the sizes of the view are what moves. `atomic` adds to
    what GM holds.

        tile.store %y -> %part
            : memref<64x128xf16, "ub"> -> memref<?x128xf16, strided<[512, 1], offset: ?>>
  }];
  let settings = (ins UnitAttr:$atomic);
  let before = "(`atomic` $atomic^)?";
}

def Tile_PutOp : Tile_Op<"put", 1, [MemRead, MemWrite]> {
  let summary = "Stores rows at the places in a table that a tile of numbers picks";
  let description = [{
    The inputs are the row numbers and the rows `[extents..., ...]`, both in UB. The
    extents must be given, as for `tile.gather`. The output is the table in GM,
    `[rows, extents..., ...]`: a stride of 0 along an extent makes its rows share one table.

        tile.put %at, %new -> %cache over [%count]
            : memref<16xi32, "ub">, memref<16x64xf16, "ub"> -> memref<1024x16x64xf16, strided<[64, 0, 1]>>
  }];
}

def Tile_UnpackOp : Tile_Op<"unpack"> {
  let summary = "Converts pairs of signed 4-bit numbers to f16";
  let description = [{
    Both operands are whole tiles in UB. The input is i8, a multiple of 64 bytes, and
    the output has twice as many elements. The low half of each byte comes first.

        tile.unpack %levels -> %wide : memref<4x32xi8, "ub"> -> memref<8x32xf16, "ub">
  }];
}

def Tile_PadOp : Tile_Op<"pad", 0> {
  let summary = "Sets the part of a tile that a shorter load leaves out";
  let description = [{
    It sets the whole blocks outside a box, which starts at `at`, or else at 0.
    The tile is in UB, or in L1 if the value is zero.

        tile.pad 0.0 -> %x outside [%rows, 128] : memref<64x128xf32, "ub">
  }];
  let settings = (ins GE_ScalarAttr:$value);
  let before = "custom<Scalar>($value)";
  let extentsWord = "outside";
}

//===----------------------------------------------------------------------===//
// On the chip, and the Cube
//===----------------------------------------------------------------------===//

def Tile_CopyOp : Tile_Op<"copy"> {
  let summary = "Moves a box from one tile to another";
  let description = [{
    | From | To | |
    |---|---|---|
    | UB | UB | Any views. One that reorders the lanes also overwrites the padding of its output |
    | UB | L1, blocked | |
    | L1 | UB | |
    | L1, blocked | L0A, `[M / 16, K / c0, 16, c0]` | The extents are M and K |
    | L1, blocked | L0B, `[K / c0, N / 16, 16, c0]` | The extents are N and K |
    | L1, one row | The bias table of a split chip | It widens floats to f32 |

    `c0` is the number of elements in a block. On its way to L0, a matrix has K
    along its lanes, or with `transposed` along its rows.

        tile.copy %a -> %left over [64, 128]
            : memref<8x64x16xf16, "l1"> -> memref<4x8x16x16xf16, "l0a">
  }];
  let settings = (ins UnitAttr:$transposed);
  let before = "(`transposed` $transposed^)?";
}

def Tile_Img2ColOp : Tile_Op<"img2col"> {
  let summary = "Unfolds a convolution's windows from a patch in L1 into L0A";
  let description = [{
    The extents are the images, the height and width of the output, and K. The
    indices are the height and width of the patch, its padding above and to the
    left, and the first K.

        tile.img2col %patch -> %left over [1, 8, 16, 144] at [%height, 16, %top, 1, 0]
            window [3, 3] strides [1, 1] dilations [1, 1] pad 0.0 : ...
  }];
  let settings = (ins GE_SizesAttr:$window, GE_SizesAttr:$strides, GE_SizesAttr:$dilations,
                      GE_ScalarAttr:$pad_value);
  let after = [{
    `window` $window `strides` $strides `dilations` $dilations `pad` custom<Scalar>($pad_value)
  }];
}

def Tile_MmaOp : Tile_Op<"mma", 1, [MemRead, MemWrite]> {
  let summary = "Multiplies a tile in L0A by one in L0B, into L0C";
  let description = [{
    The extents are M, N and K, and must be given. L0C is `[N / 16, M, 16]`, in
    f32 or i32. The product is added to it if the index behind `adding` is above
    0, and replaces it otherwise. A third input, in the bias table, then gives each
    column's sums their start.

        tile.mma %left, %right -> %sums over [64, 128, 128] adding [%k]
            : memref<4x8x16x16xf16, "l0a">, memref<8x8x16x16xf16, "l0b"> -> memref<8x64x16xf32, "l0c">
  }];
  let indicesWord = "adding";
}

def Tile_DrainOp : Tile_Op<"drain"> {
  let summary = "Moves accumulators from L0C to UB";
  let description = [{
    On the way it multiplies by `scale`, applies `relu`, and rounds to the type
    of the output.

        tile.drain %sums -> %y scale 0.125 relu
            : memref<8x64x16xf32, "l0c"> -> memref<64x128xf16, "ub">
  }];
  let settings = (ins OptionalAttr<GE_ScalarAttr>:$scale, UnitAttr:$relu);
  let after = "(`scale` custom<Scalar>($scale)^)? (`relu` $relu^)?";
}

//===----------------------------------------------------------------------===//
// Split chips
//===----------------------------------------------------------------------===//

def Tile_FixPipeOp : Tile_Op<"fixpipe", 1, [MemRead, MemWrite]> {
  let summary = "On a split chip, moves accumulators from L0C to GM or L1";
  let description = [{
    On the way it multiplies by `scale`, or by a second input in L1 that has an
    f32 for each column. It multiplies what is negative by `slope`, so 0.0 is a
    ReLU, and rounds to the type of the output. `atomic` adds to what GM holds.
    The extents may be computed.

        tile.fixpipe %sums -> %part over [%rows, 128] slope 0.0
            : memref<8x64x16xf32, "l0c"> -> memref<?x128xf16, strided<[512, 1], offset: ?>>
  }];
  let settings = (ins OptionalAttr<GE_ScalarAttr>:$scale, OptionalAttr<GE_ScalarAttr>:$slope,
                      UnitAttr:$atomic);
  let before = "(`atomic` $atomic^)?";
  let after = "(`scale` custom<Scalar>($scale)^)? (`slope` custom<Scalar>($slope)^)?";
}

def Tile_RingOp : GE_Op<Tile_Dialect, "ring"> {
  let summary = "The next slot of a ring in GM, between a group's Cube core and its Vector cores";
  let description = [{
    A ring has two ends, with one number: one in an `scf.forall` of Cube cores,
    and one in the next, of twice as many Vector cores. Successive executions of
    an end take the `slots` in turn. Each group has slots of its own, from byte
    `at` of the kernel's `tile.ring_room`. `insert-cross-sync` orders the ends.

        %slot = tile.ring 0 slots 2 at 0 : memref<128x256xf16>
  }];
  let arguments = (ins GE_SizeAttr:$number, GE_SizeAttr:$slots, GE_SizeAttr:$offset);
  let results = (outs Res<AnyStaticShapeMemRef, "", [MemAlloc]>:$slot);
  let assemblyFormat = "$number `slots` $slots `at` $offset attr-dict `:` type($slot)";
}

def Tile_SignalOp : GE_Op<Tile_Dialect, "signal"> {
  let summary = "Adds one to a counter of the group's other kind of core";
  let description = [{
    It does so once the pipe has done its earlier work: `fix` or `mte3` after
    writing a slot, and `mte2` after reading one.

        tile.signal 0 after fix
  }];
  let arguments = (ins GE_SizeAttr:$counter, GE_KeywordAttr<"::ge_isa::Pipe">:$pipe);
  let assemblyFormat = "$counter `after` custom<Keyword>($pipe) attr-dict";
}

def Tile_AwaitOp : GE_Op<Tile_Dialect, "await"> {
  let summary = "Waits for a `tile.signal` of the group's other kind of core";
  let description = [{
    A Cube core waits for one from each of its Vector cores.

        tile.await 0
  }];
  let arguments = (ins GE_SizeAttr:$counter);
  let assemblyFormat = "$counter attr-dict";
}

//===----------------------------------------------------------------------===//
// The Vector and the scalar unit
//===----------------------------------------------------------------------===//

def Tile_MapOp : Tile_BodyOp<"map"> {
  let summary = "Computes each element of its outputs from the same element of its inputs";
  let description = [{
    The tiles are in UB, and the extents are fixed. The last extent is whole
    blocks, or 1 for columns. An output may be an input too.

    The body holds `arith` and `math` ops on scalars, and the four ops that follow
    this one. The Vector unit computes in f16, f32 and i32, and bf16 goes through
    f32. Other types and `math.powf`, for instance, take the scalar unit, which is
    far slower. `expand-maps` makes a map of each instruction.

        tile.map (%x, %bias) -> %y
            : (memref<64x128xf32, "ub">, memref<128xf32, "ub">) -> memref<64x128xf32, "ub"> {
        ^bb0(%a: f32, %b: f32):
          %sum = arith.addf %a, %b : f32
          %out = math.tanh %sum : f32
          tile.yield %out : f32
        }
  }];
}

def Tile_Scalar : AnyTypeOf<[AnyInteger, AnyFloat]>;

def Tile_ApplyOp : GE_Op<Tile_Dialect, "apply", [Pure, SameOperandsAndResultType]> {
  let summary = "In a map, a function that upstream has no op for";
  let description = [{
    It is `relu`, `sigmoid`, `gelu`, `tanh`, `erf`, `sin`, `cos` or `atan`, or an op of `ascend.vunary`.
    A `coarse` function is only as exact as 16 bits can show, and faster.

        %y = tile.apply gelu coarse %x : f32
  }];
  let arguments = (ins StrAttr:$function, UnitAttr:$coarse, Tile_Scalar:$input);
  let results = (outs Tile_Scalar:$output);
  let assemblyFormat = "custom<Keyword>($function) (`coarse` $coarse^)? $input attr-dict `:` type($input)";
}

def Tile_ConvertOp : GE_Op<Tile_Dialect, "convert", [Pure]> {
  let summary = "In a map, the Vector unit's conversion";
  let description = [{
    It rounds to the `nearest`, or by `floor`, `ceil` or `truncate`. Unlike
    `arith`'s conversions, it takes unsigned types, and integers saturate.

        %level = tile.convert nearest %x : f32 to i8
  }];
  let arguments = (ins GE_KeywordAttr<"::ge_isa::Rounding">:$rounding, Tile_Scalar:$input);
  let results = (outs Tile_Scalar:$output);
  let assemblyFormat = "custom<Keyword>($rounding) $input attr-dict `:` type($input) `to` type($output)";
}

def Tile_BitcastOp : GE_Op<Tile_Dialect, "bitcast", [Pure]> {
  let summary = "In a map, the same bits in another type, which may be unsigned";
  let description = [{
        %bits = tile.bitcast %x : f16 to ui16
  }];
  let arguments = (ins Tile_Scalar:$input);
  let results = (outs Tile_Scalar:$output);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($output)";
}

def Tile_ElementOp : GE_Op<Tile_Dialect, "element", [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "In a map, graph ops that the scalar unit computes";
  let description = [{
    Its body is that of a `tile.each`, which is what `expand-maps` makes of it.

        %y = tile.element (%x) : (f32) -> f32 {
        ^bb0(%in: tensor<f32>):
          %out = graph.sin %in : tensor<f32> -> tensor<f32>
          tile.yield %out : tensor<f32>
        }
  }];
  let arguments = (ins Variadic<Tile_Scalar>:$inputs);
  let results = (outs Tile_Scalar:$output);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "` ` `(` $inputs `)` attr-dict `:` functional-type($inputs, $output) $body";
}

def Tile_EachOp : Tile_BodyOp<"each", [IsolatedFromAbove]> {
  let summary = "Computes one element after the other, on the scalar unit";
  let description = [{
    It takes any views of UB, and has one output. The body holds element-wise
    `graph` ops on tensors of rank 0.

        tile.each (%ids) -> %small : (memref<16xi64, "ub">) -> memref<16xi32, "ub"> {
        ^bb0(%id: tensor<i64>):
          %out = graph.cast %id : tensor<i64> -> tensor<i32>
          tile.yield %out : tensor<i32>
        }
  }];
}

def Tile_YieldOp : GE_Op<Tile_Dialect, "yield",
    [Pure, Terminator, ParentOneOf<["MapOp", "EachOp", "ElementOp"]>]> {
  let summary = "Ends a body, with an element of each output";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Tile_ReduceOp : Tile_Op<"reduce"> {
  let summary = "Combines a box along the dimensions in which the output has size 1";
  let description = [{
    It takes `add`, `mul`, `min` or `max`. The extents are the input's sizes when
    they are left out. The last is whole blocks, so `tile.fill` the lanes beyond a
    row's end first.

        tile.reduce max %x -> %largest : memref<16x1024xf32, "ub"> -> memref<16x1xf32, "ub">
  }];
  let settings = (ins GE_KeywordAttr<"::ge_ops::BinaryOp">:$combiner);
  let before = "custom<Keyword>($combiner)";
}

def Tile_FillOp : Tile_Op<"fill", 0> {
  let summary = "Sets a box of UB to one value";
  let description = [{
    With `from_lane`, which must be fixed, it leaves alone the start of each row.

        tile.fill -inf -> %x from_lane [1000] : memref<16x1024xf32, "ub">
  }];
  let settings = (ins GE_ScalarAttr:$value);
  let before = "custom<Scalar>($value)";
  let indicesWord = "from_lane";
}

def Tile_IotaOp : Tile_Op<"iota", 0> {
  let summary = "Fills a box of UB with i32 numbers that grow along each dimension";
  let description = [{
    The index behind `from` is the first number.

        tile.iota steps [0, 1] -> %columns from [%first] : memref<1x128xi32, "ub">
  }];
  let settings = (ins DenseI64ArrayAttr:$steps);
  let before = "`steps` $steps";
  let indicesWord = "from";
}

def Tile_CheckIndexOp : Tile_Op<"check_index"> {
  let summary = "Turns indices that are data into i32 positions that are safe to use";
  let description = [{
    A negative index counts back from `limit`. One that is out of range fails the
    run, if it lies in the `valid` part of the box, and is clamped otherwise. The
    indices are i32 or i64. It writes all of its output's tile, and for i64 it may
    read all of its input's.

        tile.check_index %ids -> %at valid [%rows, 128] limit 512
            : memref<16x128xi64, "ub"> -> memref<16x128xi32, "ub">
  }];
  let settings = (ins GE_SizeAttr:$limit);
  let indicesWord = "valid";
  let after = "`limit` $limit";
}

def Tile_PickOp : Tile_Op<"pick"> {
  let summary = "Looks up each element in a table in UB";
  let description = [{
    The inputs are the table, of 16 or 32 bits, and an i32 offset in bytes for each
    element of the output. All three are whole tiles, and the last two have one shape.

        tile.pick %table, %offsets -> %y
            : memref<16x512xf16, "ub">, memref<16x128xi32, "ub"> -> memref<16x128xf16, "ub">
  }];
}

def Tile_ScanOp : Tile_Op<"scan"> {
  let summary = "Running totals along one dimension of a box";
  let description = [{
    It takes `add`, `mul`, `min` or `max`, in f32 or i32. Each total includes its
    own element, and is combined as a tree.

        tile.scan add %x -> %totals along 1 : memref<8x1024xf32, "ub"> -> memref<8x1024xf32, "ub">
  }];
  let settings = (ins GE_KeywordAttr<"::ge_ops::BinaryOp">:$combiner, GE_SizeAttr:$dimension);
  let before = "custom<Keyword>($combiner)";
  let after = "`along` $dimension";
}

def Tile_SortOp : Tile_Op<"sort"> {
  let summary = "Finds the largest keys of each row, in order";
  let description = [{
    The inputs are keys and their labels, of 32 bits, in rows of a multiple of 32.
    Keys are ordered as the f32 numbers with their bits, by IEEE 754's total order,
    and equal ones stay in order. The first output takes as many labels as its rows
    hold, and a second one their keys. Outputs are whole tiles. The extents are the
    first input's sizes when they are left out.

        tile.sort %scores, %places -> %best
            : memref<4x1024xf32, "ub">, memref<4x1024xi32, "ub"> -> memref<4x16xi32, "ub">
  }];
}

def Tile_ScatterOp : Tile_Op<"scatter", 1, [MemRead, MemWrite]> {
  let summary = "Applies updates, in turn, to those rows of a table that a tile holds";
  let description = [{
    The inputs are row numbers, as for `check_index`, and an update for each. The
    extents are the updates' sizes when they are left out. The table has `limit`
    rows, and the output holds those from the index behind `from`. An update
    replaces its row, or is joined to it `by` `add`, `mul`, `min` or `max`. Rows that
    are not whole blocks take the scalar unit.

        tile.scatter %ids, %new -> %rows from [%first] limit 8192 by add
            : memref<64xi64, "ub">, memref<64x256xf16, "ub"> -> memref<128x256xf16, "ub">
  }];
  let settings = (ins GE_SizeAttr:$limit, OptionalAttr<GE_KeywordAttr<"::ge_ops::BinaryOp">>:$combiner);
  let indicesWord = "from";
  let after = "`limit` $limit (`by` custom<Keyword>($combiner)^)?";
}

#endif // GE_TILE_TD
