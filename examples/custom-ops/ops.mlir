// Two custom ops for `ge run model.onnx --custom-ops ops.mlir`.

!matrix = tensor<?x?xf32, {symbols = ["rows", "width"]}>
!row = tensor<1x?xf32, {symbols = ["width"]}>

// x * sigmoid(x) * gain, in graph ops. It is inlined, so it fuses with its neighbours.
func.func @GatedSwish(%x: !matrix, %gain: !row) -> !matrix {
  %gate = graph.sigmoid %x : !matrix -> !matrix
  %swish = graph.mul %x, %gate : !matrix, !matrix -> !matrix
  %y = graph.mul %swish, %gain : !matrix, !row -> !matrix
  return %y : !matrix
}

// (a - b)², as a kernel. The cores take tiles of 16 KiB in turn. The compiler adds the second
// slots, the addresses and the flags.
func.func @SquaredDistance(%core: i64, %a: !ascend.buffer, %b: !ascend.buffer, %y: !ascend.buffer)
    attributes {ascend.kernel, ascend.signature = (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %repeat = arith.constant 256 : i64
  %tile = arith.constant 16384 : i64
  %total = ascend.size %y
  %cores = ascend.cores
  %first = arith.muli %core, %tile : i64
  %step = arith.muli %cores, %tile : i64
  scf.for %at = %first to %total step %step : i64 {
    %left = arith.subi %total, %at : i64
    %bytes = arith.minsi %left, %tile : i64
    %repeats = arith.ceildivsi %bytes, %repeat : i64
    %p = ascend.alloc ub 16384 wants 2
    %q = ascend.alloc ub 16384 wants 2
    %r = ascend.alloc ub 16384 wants 2

    // A ragged tile ends inside a repeat, whose other lanes must hold something.
    %is_ragged = arith.cmpi slt, %bytes, %tile : i64
    scf.if %is_ragged {
      ascend.vfill f32 dst %p[%c0] repeats %repeats value 0.0
      ascend.vfill f32 dst %q[%c0] repeats %repeats value 0.0
    }
    ascend.copy_in ub dst %p[%c0] src %a[%at] bursts %c1 bytes %bytes dst_stride %c0 src_stride %c0
    ascend.copy_in ub dst %q[%c0] src %b[%at] bursts %c1 bytes %bytes dst_stride %c0 src_stride %c0
    ascend.vbinary sub f32 dst %r[%c0] a %p[%c0] b %q[%c0] repeats %repeats
    ascend.vbinary mul f32 dst %r[%c0] a %r[%c0] b %r[%c0] repeats %repeats
    ascend.copy_out dst %y[%at] src %r[%c0] bursts %c1 bytes %bytes dst_stride %c0 src_stride %c0
  }
  return
}
