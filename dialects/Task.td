#ifndef GE_TASK_TD
#define GE_TASK_TD

include "Base.td"

def Task_Dialect : GE_Dialect<"task"> {
  let summary = "What happens between kernels: buffers, launches, copies and events";
  let description = [{
    Here a tensor has a place in memory, and tasks change it. `task.program`
    encloses all such effects, so that from outside it is an ordinary function
    of tensors. Each distinct kernel is a private function, which tasks name.

    Tasks are listed in issue order, and running them one by one in that order
    is always correct. Streams and events only say what may overlap.

    The dialect leaves out open shapes, since a buffer needs a size. The
    compiler plans each gear, or each shape that it meets, by itself. It also
    leaves out allocation and release: a buffer lives from the first task that
    touches it to the last.
  }];
  let useDefaultTypePrinterParser = 1;
}

def Task_Ref : GE_Type<Task_Dialect, "Ref", "ref"> {
  let summary = "A tensor's place in memory";
}

def Task_Event : GE_Type<Task_Dialect, "Event", "event"> {
  let summary = "A point that a stream has reached";
}

def Task_AreaAttr : GE_KeywordAttr<"crate::program::Area">;
def Task_AlgorithmAttr : GE_KeywordAttr<"::ge_collective::Algorithm">;

class Task_Op<string mnemonic, list<Trait> traits = []>
    : GE_Op<Task_Dialect, mnemonic, traits>;

def Task_ProgramOp : Task_Op<"program", [SingleBlock]> {
  let summary = "Runs tasks, and gives the tensors that they leave";
  let description = [{
    `arena` is the scratch memory in bytes, and `lower_bound` the most bytes
    that are live at once. They appear when the buffers have been placed.

        %y = task.program arena 1024 lower_bound 1024 {
          ...
          task.yield %out
        } : tensor<4x8xf32>

    A data-parallel program runs once on each rank. `servers` gives the number
    of ranks in each server. `sharded` lists the inputs that hold a batch for
    each rank, and `averaged` the results that all ranks share.

    The verifier rejects a program in which two streams race, or in which
    buffers that may be live together overlap.
  }];
  let arguments = (ins OptionalAttr<GE_SizeAttr>:$arena,
                       OptionalAttr<GE_SizeAttr>:$lower_bound,
                       OptionalAttr<GE_SizesAttr>:$servers,
                       OptionalAttr<GE_SizesAttr>:$sharded,
                       OptionalAttr<GE_SizesAttr>:$averaged);
  let results = (outs Variadic<AnyRankedTensor>:$tensors);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    (`arena` $arena^)? (`lower_bound` $lower_bound^)? attr-dict-with-keyword
    $body (`:` type($tensors)^)?
  }];
}

def Task_YieldOp : Task_Op<"yield", [Terminator, HasParent<"ProgramOp">]> {
  let summary = "Says where a program's results lie once all streams have ended";
  let description = [{
    A result may be an input, a weight or any part of an `output` buffer. It is
    never copied.

        task.yield %logits, %hidden
  }];
  let arguments = (ins Variadic<Task_Ref>:$refs);
  let assemblyFormat = "attr-dict ($refs^)?";
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

def Task_BufferOp : Task_Op<"buffer", [HasParent<"ProgramOp">]> {
  let summary = "Memory that the planner places";
  let description = [{
    The area is `arena` (scratch in GM), `output` (GM that outlives the run) or
    `host`. The offset is a multiple of 512. `live` gives the first and the
    last task that need the buffer, counting from 0. It is there to be read,
    and may be left out.

        %b = task.buffer "conv1" in arena at 4096 live [0, 3] : tensor<8x64xf16>
  }];
  let arguments = (ins StrAttr:$label, Task_AreaAttr:$area,
                       GE_TensorTypeAttr:$contents,
                       OptionalAttr<GE_SizeAttr>:$offset,
                       OptionalAttr<GE_SizesAttr>:$live);
  let results = (outs Task_Ref:$place);
  let assemblyFormat = [{
    $label `in` custom<Keyword>($area) (`at` $offset^)? (`live` $live^)?
    attr-dict `:` $contents
  }];
}

def Task_BindOp : Task_Op<"bind", [Pure, HasParent<"ProgramOp">]> {
  let summary = "The read-only memory of an input or a constant";
  let description = [{
    Tasks read the caller's tensor where it is.

        %in = task.bind "pixels" %arg0 : tensor<1x3x32x32xf32>
  }];
  let arguments = (ins StrAttr:$label, AnyRankedTensor:$source);
  let results = (outs Task_Ref:$place);
  let assemblyFormat = "$label $source attr-dict `:` type($source)";
}

def Task_ViewOp : Task_Op<"view", [Pure, HasParent<"ProgramOp">]> {
  let summary = "Another tensor in the bytes of `base`";
  let description = [{
    It starts `offset` bytes into `base`, and must end within it. Reshapes,
    slices, the parts of a concatenation and results that overwrite an operand
    are all views.

        %v = task.view "keys" %qkv at 1024 : tensor<8x64xf16>
  }];
  let arguments = (ins StrAttr:$label, Task_Ref:$base, GE_SizeAttr:$offset,
                       GE_TensorTypeAttr:$contents);
  let results = (outs Task_Ref:$place);
  let assemblyFormat = "$label $base `at` $offset attr-dict `:` $contents";
}

//===----------------------------------------------------------------------===//
// Tasks
//===----------------------------------------------------------------------===//

def Task_LaunchOp : Task_Op<"launch", [AttrSizedOperandSegments]> {
  let summary = "Runs a kernel on the NPU's cores";
  let description = [{
    Each core calls the kernel with its own number and the addresses of the
    inputs, the outputs and the workspace. `cores` must be the number that the
    kernel was scheduled for. The other attributes are for the report, since
    they outlast the kernel's graph ops. When those become code, the launch
    gets a copy of the kernel's `config`. That is a record, and an edit to it is
    refused. `tiling` is version 1's record.

    On a split chip, `takes` says what `cores` counts: `"cube"` cores, whole
    `"groups"`, or Vector cores if it is left out.

        task.launch "conv1" @conv1 ins(%x, %w) outs(%y) on 0
            {cores = 8, schedule = "cube"}
  }];
  let arguments = (ins StrAttr:$label, FlatSymbolRefAttr:$kernel,
                       Variadic<Task_Ref>:$inputs, Variadic<Task_Ref>:$outputs,
                       Optional<Task_Ref>:$workspace, GE_SizeAttr:$stream,
                       GE_SizeAttr:$cores, StrAttr:$schedule,
                       OptionalAttr<GE_RustAttr<DenseI64ArrayAttr, "Vec<u32>">>:$tiling,
                       OptionalAttr<GE_U64Attr>:$cycles,
                       OptionalAttr<StrAttr>:$rule,
                       OptionalAttr<StrAttr>:$reason);
  let assemblyFormat = [{
    $label $kernel `ins` `(` $inputs `)` `outs` `(` $outputs `)`
    (`workspace` `(` $workspace^ `)`)? `on` $stream attr-dict
  }];
}

def Task_HostOp : Task_Op<"host", [AttrSizedOperandSegments]> {
  let summary = "Evaluates a kernel on the host";
  let description = [{
    Its operands are `host` buffers or constants.

        task.host "sort" @sort ins(%x) outs(%y) on 1 {reason = "..."}
  }];
  let arguments = (ins StrAttr:$label, FlatSymbolRefAttr:$kernel,
                       Variadic<Task_Ref>:$inputs, Variadic<Task_Ref>:$outputs,
                       GE_SizeAttr:$stream, OptionalAttr<StrAttr>:$rule,
                       OptionalAttr<StrAttr>:$reason);
  let assemblyFormat = [{
    $label $kernel `ins` `(` $inputs `)` `outs` `(` $outputs `)` `on` $stream
    attr-dict
  }];
}

def Task_CopyOp : Task_Op<"copy"> {
  let summary = "Copies bytes within GM, or to or from the host";
  let description = [{
    Both sides have the same size.

        task.copy "scores to host" %device to %host on 0
  }];
  let arguments = (ins StrAttr:$label, Task_Ref:$source, Task_Ref:$destination,
                       GE_SizeAttr:$stream);
  let assemblyFormat = "$label $source `to` $destination `on` $stream attr-dict";
}

def Task_CopyRowOp : Task_Op<"copy_row"> {
  let summary = "Overwrites one row of a table in GM";
  let description = [{
    The table is row-major, and its other rows stay as they are. `index` holds
    one i32 or i64, and counts from the end if it is negative. This is how a
    loop collects a value from each round.

        task.copy_row "collect y" %row to %table[%index] on 0
  }];
  let arguments = (ins StrAttr:$label, Task_Ref:$source, Task_Ref:$table,
                       Task_Ref:$index, GE_SizeAttr:$stream);
  let assemblyFormat = "$label $source `to` $table `[` $index `]` `on` $stream attr-dict";
}

def Task_PrefetchOp : Task_Op<"prefetch"> {
  let summary = "Reads bytes of GM into L2, on no core";
  let description = [{
    It changes no value, so nothing needs to wait for it. Only a split chip
    has the engine for it.

        task.prefetch "prefetch fc2.w" %w on 1
  }];
  let arguments = (ins StrAttr:$label, Task_Ref:$data, GE_SizeAttr:$stream);
  let assemblyFormat = "$label $data `on` $stream attr-dict";
}

def Task_AllReduceOp : Task_Op<"all_reduce", [HasParent<"ProgramOp">]> {
  let summary = "Replaces floats by their mean over all ranks";
  let description = [{
    The algorithm is `ring`, `tree` or `hierarchical`. Every rank ends with the
    same bits. It may not be inside a branch or a loop, where ranks could
    disagree on whether to take part.

        task.all_reduce "average grad_w" %bucket by ring on 1
  }];
  let arguments = (ins StrAttr:$label, Task_Ref:$data,
                       Task_AlgorithmAttr:$algorithm, GE_SizeAttr:$stream);
  let assemblyFormat = [{
    $label $data `by` custom<Keyword>($algorithm) `on` $stream attr-dict
  }];
}

//===----------------------------------------------------------------------===//
// Order
//===----------------------------------------------------------------------===//

def Task_RecordOp : Task_Op<"record"> {
  let summary = "An event that happens when the stream's earlier tasks have ended";
  let description = [{
        %done = task.record on 0
  }];
  let arguments = (ins GE_SizeAttr:$stream);
  let results = (outs Task_Event:$event);
  let assemblyFormat = "`on` $stream attr-dict";
}

def Task_WaitOp : Task_Op<"wait"> {
  let summary = "Holds back the stream's later tasks until an event has happened";
  let description = [{
        task.wait %done on 1
  }];
  let arguments = (ins Task_Event:$event, GE_SizeAttr:$stream);
  let assemblyFormat = "$event `on` $stream attr-dict";
}

def Task_IfOp : Task_Op<"if", [SingleBlock, NoTerminator]> {
  let summary = "Runs one of two lists of tasks";
  let description = [{
    All streams meet, the host reads the bool at `condition`, and the streams
    meet again afterwards. Both lists leave their results in the same buffers.

        task.if %flag { ... } else { ... }
  }];
  let arguments = (ins Task_Ref:$condition);
  let regions = (region SizedRegion<1>:$thenBody, SizedRegion<1>:$elseBody);
  let assemblyFormat = "$condition attr-dict-with-keyword $thenBody `else` $elseBody";
}

def Task_WhileOp : Task_Op<"while", [SingleBlock, NoTerminator]> {
  let summary = "Repeats a list of tasks";
  let description = [{
    Before each round all streams meet, and the host reads the bool at
    `condition`. A buffer that only the body touches does not keep its
    contents from round to round.

        task.while %again { ... }

    A loop with a known count has the attribute `trips`. `join-launches` keeps it on the
    device, and marks it and its tasks with the name of their `super_kernel`.
  }];
  let arguments = (ins Task_Ref:$condition);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$condition attr-dict-with-keyword $body";
}

#endif // GE_TASK_TD
