include "Base.td"

def Kernel_Dialect : GE_Dialect<"kernel"> {
  let summary = "Regions of graph ops that each run as one task";
  let description = [{
    After `--fuse`, every op that computes lies in a `kernel.fused`. Only
    constants, control flow and reshapes that move no data stay outside.

    The dialect has no op for a kind of kernel, such as a convolution with an
    activation. A kernel is whatever its region holds, and a schedule generates
    its code from that region. It has no buffers either: those come with the
    `task` dialect, once each kernel's workspace is known.
  }];
}

// Version 1's list of numbers. `Fused::tiling` also derives one from `config`.
def Kernel_TilingAttr : OptionalAttr<GE_RustAttr<DenseI64ArrayAttr, "Vec<u32>">> {
  string rustGetter = "stored_tiling";
}

def Kernel_FusedOp : GE_Op<Kernel_Dialect, "fused",
    [IsolatedFromAbove, RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Computes a region of graph ops without storing what is inside";
  let description = [{
    The region's arguments stand for `inputs`, and it yields `outputs`. Splats
    are inside, and dense constants are inputs, so kernels that differ only in
    their weights have equal regions. A `graph.custom` is alone in its kernel.
    The location lists the source nodes.

    `rule` is the fusion rule that formed the kernel. `reason` says why it is on
    the host or has the scalar schedule.

    `cores` and the dictionary `config` hold the kernel's
    [settings](../schedules.md#the-config). Write any of them, and
    `schedule-kernels` searches for the rest once the shapes are fixed. It adds
    `schedule`, `workspace_bytes`, and the estimates `cycles` and `gm_bytes`.
    `pinned` then lists the settings that no later search may change. By
    `config_hash` it sees an edit, which pins them all. `tiling` is version 1's
    form of `config`, and is converted.

        %y = kernel.fused "act" on npu (%x) {config = {stages = 3}, cores = 1}
            : (tensor<8xf32>) -> tensor<8xf32> {
        ^bb0(%in: tensor<8xf32>):
          %out = graph.relu %in : tensor<8xf32> -> tensor<8xf32>
          kernel.yield %out : tensor<8xf32>
        }
  }];
  let arguments = (ins
    Variadic<AnyRankedTensor>:$inputs,
    StrAttr:$kernel_name,
    GE_KeywordAttr<"crate::Engine">:$engine,
    OptionalAttr<StrAttr>:$rule,
    OptionalAttr<StrAttr>:$reason,
    OptionalAttr<GE_KeywordAttr<"crate::ScheduleKind">>:$schedule,
    OptionalAttr<GE_SizeAttr>:$cores,
    Kernel_TilingAttr:$tiling,
    OptionalAttr<GE_SizeAttr>:$workspace_bytes,
    OptionalAttr<GE_U64Attr>:$cycles,
    OptionalAttr<GE_U64Attr>:$gm_bytes);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $kernel_name `on` custom<Keyword>($engine) ` ` `(` $inputs `)`
    attr-dict `:` functional-type($inputs, $outputs) $body
  }];
}

def Kernel_YieldOp : GE_Op<Kernel_Dialect, "yield", [Pure, Terminator]> {
  let summary = "Ends a kernel's region with the values that it stores";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "attr-dict $values `:` type($values)";
}
