#ifndef GE_ASCEND_TD
#define GE_ASCEND_TD

include "Base.td"

def Ascend_Dialect : GE_Dialect<"ascend"> {
  let summary = "One core's program: on-chip buffers, NPU instructions and flags";
  let description = [{
    A kernel is a `func.func` with the attribute `ascend.kernel`. It takes the
    core's number, then a buffer for each input, each output and the workspace.
    Loops, branches and scalar arithmetic are `scf`, `arith` and `math` ops.

    Each NPU instruction is one op. An address is `%buffer[%offset]`, with the
    offset in bytes, and every integer is an `i64`. A vector operand is dense
    unless `strides [block, repeat]` follows it, in blocks of 32 bytes. All
    lanes are on unless `lanes [start, end, ...]` lists ranges of them.

        ascend.copy_in ub dst %a[%c0] src %x[%at] bursts %c1 bytes %c200
            dst_stride %c0 src_stride %c0
        ascend.vunary exp f32 dst %a[%c0] src %a[%c0] repeats %c1 lanes [0, 50]

    Where an instruction takes the bits of a float, the op takes the number, which
    may be `inf`, `-inf` or `nan`. It is rounded to the instruction's type, or
    for `scale` to f32. An `i64` value in its place gives the bits.

        ascend.vscalar mul f16 dst %a[%c0] src %a[%c0] repeats %c1 scalar 0.5

    Buffers have no shape and no element type, since instructions have their
    own strides and types. They are never passed through loops or branches, so
    every access names its buffer, and `insert-sync` needs no alias analysis.
  }];
  let useDefaultTypePrinterParser = 1;
}

def Ascend_BufferType : GE_Type<Ascend_Dialect, "Buffer", "buffer"> {
  let summary = "Bytes on the chip if `ascend.alloc` gave them, and in GM if they are an argument";
}

class Ascend_Op<string mnemonic, list<Trait> traits = []>
    : GE_Op<Ascend_Dialect, mnemonic, traits>;

def Ascend_Scalar : AnyTypeOf<[I8, I16, I32, I64, F16, F32, F64]>;

def Ascend_AllocOp : Ascend_Op<"alloc"> {
  let summary = "Starts the life of an on-chip buffer";
  let description = [{
    The buffer has `bytes` bytes in `ub`, `l1`, `l0a`, `l0b`, `l0c` or `bias`. It starts
    with no contents, each time, and lasts to the end of the block.

    With `slots`, successive executions take that many copies in turn, up to 32,
    so that one pipe can fill a copy while another reads the last. A kernel whose
    slots do not fit is refused. `wants` is an upper bound instead: `double-buffer`
    turns it into as many `slots` as fit, and warns if those are fewer.
    `allocate-buffers` adds `at`, the address of the first copy. Messages call
    the buffer by its `name`, if it has one.

        %a = ascend.alloc ub 4096 wants 2
        %b = ascend.alloc l1 4096 slots 2 at 8192 {name = "weights"}
  }];
  let arguments = (ins GE_KeywordAttr<"::ge_isa::Space">:$space, GE_SizeAttr:$bytes,
                       OptionalAttr<GE_SizeAttr>:$wants, OptionalAttr<GE_SizeAttr>:$slots,
                       OptionalAttr<GE_SizeAttr>:$address);
  let results = (outs Ascend_BufferType:$buffer);
  let assemblyFormat = [{
    custom<Keyword>($space) $bytes (`wants` $wants^)? (`slots` $slots^)? (`at` $address^)?
    attr-dict
  }];
}

def Ascend_EarlierOp : Ascend_Op<"earlier", [Pure]> {
  let summary = "The copy of a buffer that its `ascend.alloc` gave some executions ago";
  let description = [{
    It holds what was written to it since then, and nothing in the first `by`
    executions. `by` must be less than the buffer's `slots`. This lets a loop
    load for one iteration while it computes an earlier one.

        %next = ascend.alloc ub 4096 slots 4
        %ready = ascend.earlier %next by 2
  }];
  let arguments = (ins Ascend_BufferType:$of, GE_SizeAttr:$by);
  let results = (outs Ascend_BufferType:$buffer);
  let assemblyFormat = "$of `by` $by attr-dict";
}

def Ascend_TurnOp : Ascend_Op<"turn"> {
  let summary = "Counts its own executions, from 0 and modulo `count`";
  let description = [{
    A flag that is waited for some executions after it is set takes that many
    ids in turn.

        %id = ascend.turn 3
        ascend.wait_flag mte2 -> v id %id
  }];
  let arguments = (ins GE_SizeAttr:$count);
  let results = (outs I64:$turn);
  let assemblyFormat = "$count attr-dict";
}

def Ascend_SlotOp : Ascend_Op<"slot", [Pure]> {
  let summary = "Which of its copies a buffer is, from 0";
  let description = [{
    Hand-written flags that guard a buffer with several slots take one id for each.

        %slot = ascend.slot %b
        ascend.wait_flag mte1 -> mte2 id %slot
  }];
  let arguments = (ins Ascend_BufferType:$buffer);
  let results = (outs I64:$slot);
  let assemblyFormat = "$buffer attr-dict";
}

def Ascend_SizeOp : Ascend_Op<"size", [Pure]> {
  let summary = "The number of bytes of one of a hand-written kernel's tensors";
  let description = [{
    It lets one kernel serve tensors of any shape. `--tile` replaces it with a
    constant for each use of the kernel.

        %bytes = ascend.size %x
  }];
  let arguments = (ins Ascend_BufferType:$buffer);
  let results = (outs I64:$bytes);
  let assemblyFormat = "$buffer attr-dict";
}

def Ascend_CoresOp : Ascend_Op<"cores", [Pure]> {
  let summary = "The number of cores that run a hand-written kernel";
  let description = [{
    `--tile` replaces it with a constant, as it does `ascend.size`.

        %cores = ascend.cores
  }];
  let results = (outs I64:$count);
  let assemblyFormat = "attr-dict";
}

def Ascend_BatchOp : Ascend_Op<"batch", [NoTerminator, SingleBlock, NoRegionArguments,
                                         RecursiveMemoryEffects]> {
  let summary = "Instructions of one pipe that need no barrier among them";
  let description = [{
    The body may hold loops, branches and scalar loads, but no `ascend.alloc`. It
    promises that no instruction in it touches bytes that another in it writes.
    `insert-sync` treats the whole as one instruction.

        ascend.batch {
          scf.for %row = %c0 to %rows step %c1 : i64 { ... }
        }
  }];
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$body attr-dict";
}

def Ascend_CallOp : Ascend_Op<"call", [AttrSizedOperandSegments]> {
  let summary = "In a super kernel, runs another kernel on this core";
  let description = [{
    It passes a core's number, buffers in GM and any sizes. The callee may use all
    on-chip memory and all flags, and may return before its pipes are idle. So the caller
    must be `ascend.synchronized`, and have an `ascend.mark` before it goes on.

        ascend.call @conv1(%core) on(%x, %w, %y)
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, I64:$core, Variadic<Ascend_BufferType>:$buffers,
                       Variadic<I64>:$sizes);
  let assemblyFormat = "$callee `(` $core `)` `on` `(` $buffers `)` (`sizes` `(` $sizes^ `)`)? attr-dict";
}

def Ascend_LoadOp : Ascend_Op<"load"> {
  let summary = "Reads one value from GM or UB, on the scalar unit";
  let description = [{
    The address must be a multiple of the value's size.

        %v = ascend.load %x[%at] : f32
  }];
  let arguments = (ins Ascend_BufferType:$buffer, I64:$offset);
  let results = (outs Ascend_Scalar:$value);
  let assemblyFormat = "$buffer `[` $offset `]` attr-dict `:` type($value)";
}

def Ascend_StoreOp : Ascend_Op<"store"> {
  let summary = "Writes one value to GM or UB, on the scalar unit";
  let description = [{
    The address must be a multiple of the value's size.

        ascend.store %v, %y[%at] : f32
  }];
  let arguments = (ins Ascend_Scalar:$value, Ascend_BufferType:$buffer, I64:$offset);
  let assemblyFormat = "$value `,` $buffer `[` $offset `]` attr-dict `:` type($value)";
}

include "AscendInstructions.td"

#endif // GE_ASCEND_TD
