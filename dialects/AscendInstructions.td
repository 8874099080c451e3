// One op for each row of the instruction table in lib/npu/isa. Do not edit: run
// `GE_UPDATE_DOCS=1 cargo test -p ge-ascend --lib tablegen`.

def Ascend_FailOp : Ascend_Op<"fail"> {
  let summary = "Issues one `fail` instruction";
  let description = [{
    Stops the kernel with an error that is the user's, such as a gather index outside its
    table. `code` 1 says that the index `value` lies outside an axis of `limit` entries.
  }];
  let arguments = (ins
    I64:$code,
    I64:$value,
    I64:$limit);
  let assemblyFormat = [{
    `code` $code
    `value` $value
    `limit` $limit
    attr-dict
  }];
}

def Ascend_SyncAllOp : Ascend_Op<"sync_all"> {
  let summary = "Issues one `sync_all` instruction";
  let description = [{
    Waits until every core of the task has reached a `sync_all`, with all its results visible.
    Atomic adds take effect then. Traps if a core ends instead.
  }];
  let assemblyFormat = "attr-dict";
}

def Ascend_CrossWaitOp : Ascend_Op<"cross_wait"> {
  let summary = "Issues one `cross_wait` instruction";
  let description = [{
    Holds the scalar unit until counter `id` is above zero, and subtracts one. A Cube core has that
    counter once for each of its Vector cores, and waits for both. Only a task of whole groups has counters.
  }];
  let arguments = (ins
    I64:$id);
  let assemblyFormat = [{
    `id` $id
    attr-dict
  }];
}

def Ascend_MarkOp : Ascend_Op<"mark"> {
  let summary = "Issues one `mark` instruction";
  let description = [{
    In a super kernel, starts the profile's row of its kernel number `kernel`. It first waits until all the
    core's results are visible. Every core passes the same marks, and `takes_part` is 1 if it runs that kernel.
  }];
  let arguments = (ins
    I64:$kernel,
    I64:$takes_part);
  let assemblyFormat = [{
    `kernel` $kernel
    `takes_part` $takes_part
    attr-dict
  }];
}

def Ascend_BarrierOp : Ascend_Op<"barrier"> {
  let summary = "Issues one `barrier` instruction";
  let description = [{
    Holds `pipe` until all its earlier results are visible.
  }];
  let arguments = (ins
    StrAttr:$pipe);
  let assemblyFormat = [{
    custom<Keyword>($pipe)
    attr-dict
  }];
}

def Ascend_CrossSetOp : Ascend_Op<"cross_set"> {
  let summary = "Issues one `cross_set` instruction";
  let description = [{
    Once all earlier results of `pipe` are visible, adds one to counter `id`: from a Cube core to that of
    both Vector cores of its group, or from a Vector core to its Cube core's. Traps at a count above 15.
  }];
  let arguments = (ins
    StrAttr:$pipe,
    I64:$id);
  let assemblyFormat = [{
    custom<Keyword>($pipe)
    `id` $id
    attr-dict
  }];
}

def Ascend_SetFlagOp : Ascend_Op<"set_flag"> {
  let summary = "Issues one `set_flag` instruction";
  let description = [{
    Sets flag `id` of the pair of pipes, once all earlier results of `from` are visible. Traps
    if the flag is still set.
  }];
  let arguments = (ins
    StrAttr:$from,
    StrAttr:$to,
    I64:$id);
  let assemblyFormat = [{
    custom<Keyword>($from)
    `->` custom<Keyword>($to)
    `id` $id
    attr-dict
  }];
}

def Ascend_WaitFlagOp : Ascend_Op<"wait_flag"> {
  let summary = "Issues one `wait_flag` instruction";
  let description = [{
    Holds `to` until the flag is set, and clears it. Traps unless the `set_flag` was issued first.
  }];
  let arguments = (ins
    StrAttr:$from,
    StrAttr:$to,
    I64:$id);
  let assemblyFormat = [{
    custom<Keyword>($from)
    `->` custom<Keyword>($to)
    `id` $id
    attr-dict
  }];
}

def Ascend_CopyInOp : Ascend_Op<"copy_in"> {
  let summary = "Issues one `copy_in` instruction";
  let description = [{
    Moves up to 4095 bursts of `bytes` from GM to UB or L1, and zeroes the rest of each burst's
    last block.
  }];
  let arguments = (ins
    StrAttr:$to,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$bursts,
    I64:$bytes,
    I64:$dst_stride,
    I64:$src_stride);
  let assemblyFormat = [{
    custom<Keyword>($to)
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `bursts` $bursts
    `bytes` $bytes
    `dst_stride` $dst_stride
    `src_stride` $src_stride
    attr-dict
  }];
}

def Ascend_LoadNzOp : Ascend_Op<"load_nz"> {
  let summary = "Issues one `load_nz` instruction";
  let description = [{
    Moves up to 4095 rows of `bytes` from GM to L1 as fractals: block `j` of row `r` goes to
    `dst + j * dst_stride + r * 32`. Zeroes the rest of each row's last block.
  }];
  let arguments = (ins
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$rows,
    I64:$bytes,
    I64:$dst_stride,
    I64:$src_stride);
  let assemblyFormat = [{
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `rows` $rows
    `bytes` $bytes
    `dst_stride` $dst_stride
    `src_stride` $src_stride
    attr-dict
  }];
}

def Ascend_FillL1Op : Ascend_Op<"fill_l1"> {
  let summary = "Issues one `fill_l1` instruction";
  let description = [{
    Fills whole blocks of L1 with the 32-bit pattern `value`.
  }];
  let arguments = (ins
    Ascend_BufferType:$dst, I64:$dst_offset,
    I64:$bytes,
    I64:$value);
  let assemblyFormat = [{
    `dst` $dst `[` $dst_offset `]`
    `bytes` $bytes
    `value` $value
    attr-dict
  }];
}

def Ascend_LoadImageOp : Ascend_Op<"load_image"> {
  let summary = "Issues one `load_image` instruction";
  let description = [{
    Applies AIPP on the way into L1. It is a `copy_in` from byte `first` of an f32 tensor
    `[N, channels, height, width]` that exists nowhere: each element is computed from the
    `images_bytes` at `images`. The record of settings for image `n` is at
    `settings + n * settings_stride`. Settings that reach outside the images fail with code 1.
  }];
  let arguments = (ins
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$images, I64:$images_offset,
    Ascend_BufferType:$settings, I64:$settings_offset,
    I64:$bursts,
    I64:$bytes,
    I64:$dst_stride,
    I64:$src_stride,
    I64:$first,
    I64:$channels,
    I64:$height,
    I64:$width,
    I64:$settings_stride,
    I64:$images_bytes);
  let assemblyFormat = [{
    `dst` $dst `[` $dst_offset `]`
    `images` $images `[` $images_offset `]`
    `settings` $settings `[` $settings_offset `]`
    `bursts` $bursts
    `bytes` $bytes
    `dst_stride` $dst_stride
    `src_stride` $src_stride
    `first` $first
    `channels` $channels
    `height` $height
    `width` $width
    `settings_stride` $settings_stride
    `images_bytes` $images_bytes
    attr-dict
  }];
}

def Ascend_CopyOutOp : Ascend_Op<"copy_out"> {
  let summary = "Issues one `copy_out` instruction";
  let description = [{
    Moves up to 4095 bursts of `bytes` from UB to GM. With `atomic` it adds elements of that
    type instead; the sums appear at the next `sync_all` or when the task ends, in core order.
  }];
  let arguments = (ins
    OptionalAttr<StrAttr>:$atomic,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$bursts,
    I64:$bytes,
    I64:$dst_stride,
    I64:$src_stride);
  let assemblyFormat = [{
    (`atomic` custom<Keyword>($atomic)^)?
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `bursts` $bursts
    `bytes` $bytes
    `dst_stride` $dst_stride
    `src_stride` $src_stride
    attr-dict
  }];
}

def Ascend_CopyToL1Op : Ascend_Op<"copy_to_l1"> {
  let summary = "Issues one `copy_to_l1` instruction";
  let description = [{
    Moves bursts from UB to L1, and zeroes the rest of each burst's last block.
  }];
  let arguments = (ins
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$bursts,
    I64:$bytes,
    I64:$dst_stride,
    I64:$src_stride);
  let assemblyFormat = [{
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `bursts` $bursts
    `bytes` $bytes
    `dst_stride` $dst_stride
    `src_stride` $src_stride
    attr-dict
  }];
}

def Ascend_CopyToUbOp : Ascend_Op<"copy_to_ub"> {
  let summary = "Issues one `copy_to_ub` instruction";
  let description = [{
    Moves bursts from L1 to UB, and zeroes the rest of each burst's last block.
  }];
  let arguments = (ins
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$bursts,
    I64:$bytes,
    I64:$dst_stride,
    I64:$src_stride);
  let assemblyFormat = [{
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `bursts` $bursts
    `bytes` $bytes
    `dst_stride` $dst_stride
    `src_stride` $src_stride
    attr-dict
  }];
}

def Ascend_LoadBiasOp : Ascend_Op<"load_bias"> {
  let summary = "Issues one `load_bias` instruction";
  let description = [{
    Moves `count` values from L1 to the bias table, which holds f32 or i32. Writes zeros up to the
    next multiple of 16 values.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$count);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `count` $count
    attr-dict
  }];
}

def Ascend_LoadAOp : Ascend_Op<"load_a"> {
  let summary = "Issues one `load_a` instruction";
  let description = [{
    Loads `rows` by `depth` elements from L1 into L0A, as whole fractals `[M1, K1, 16, C0]` that
    hold zeros past `rows` and `depth`. Element `(r, k)` comes from
    `src + (k / C0) * src_stride + r * 32 + (k % C0) * size`; `transposed` swaps `r` and `k` there.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    UnitAttr:$transposed,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$rows,
    I64:$depth,
    I64:$src_stride);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    (`transposed` $transposed^)?
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `rows` $rows
    `depth` $depth
    `src_stride` $src_stride
    attr-dict
  }];
}

def Ascend_LoadBOp : Ascend_Op<"load_b"> {
  let summary = "Issues one `load_b` instruction";
  let description = [{
    As `load_a`, into L0B as `[K1, N1, 16, C0]`. Its rows are the columns of the product.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    UnitAttr:$transposed,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$rows,
    I64:$depth,
    I64:$src_stride);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    (`transposed` $transposed^)?
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `rows` $rows
    `depth` $depth
    `src_stride` $src_stride
    attr-dict
  }];
}

def Ascend_Img2colOp : Ascend_Op<"img2col"> {
  let summary = "Issues one `img2col` instruction";
  let description = [{
    Unfolds a patch `[C1, height, width, C0]` in L1, whose planes lie `plane_stride` apart, into
    L0A. Row `r` is the output pixel `(r / out_width, r % out_width)`, and block `k_start + j`
    counts through `(c1, ky, kx)`. It reads pixel `y = oy * stride_h + ky * dilation_h - pad_top`,
    and likewise `x`. Outside the patch every element has the bits `pad_value`. Rows past `rows`
    hold zeros.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$height,
    I64:$width,
    I64:$plane_stride,
    I64:$pad_top,
    I64:$pad_left,
    I64:$out_width,
    I64:$kernel_h,
    I64:$kernel_w,
    I64:$stride_h,
    I64:$stride_w,
    I64:$dilation_h,
    I64:$dilation_w,
    I64:$rows,
    I64:$k_start,
    I64:$k_blocks,
    Optional<I64>:$pad_value);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `height` $height
    `width` $width
    `plane_stride` $plane_stride
    `pad_top` $pad_top
    `pad_left` $pad_left
    `out_width` $out_width
    `kernel_h` $kernel_h
    `kernel_w` $kernel_w
    `stride_h` $stride_h
    `stride_w` $stride_w
    `dilation_h` $dilation_h
    `dilation_w` $dilation_w
    `rows` $rows
    `k_start` $k_start
    `k_blocks` $k_blocks
    `pad_value` custom<Element>("\"pad_value\"", $pad_value, attr-dict)
  }];
}

def Ascend_MmadOp : Ascend_Op<"mmad"> {
  let summary = "Issues one `mmad` instruction";
  let description = [{
    Multiplies an `m` by `k` tile in L0A by a `k` by `n` tile in L0B, into L0C as
    `[N1, M1, 16, 16]`. Sizes round up to whole fractals. Adds to `dst` if `accumulate` is 1. Takes
    f16, bf16 or f32 to f32, by fused multiply-adds in the order of `k`, or i8 to i32.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$a, I64:$a_offset,
    Ascend_BufferType:$b, I64:$b_offset,
    I64:$m,
    I64:$k,
    I64:$n,
    I64:$accumulate);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    `a` $a `[` $a_offset `]`
    `b` $b `[` $b_offset `]`
    `m` $m
    `k` $k
    `n` $n
    `accumulate` $accumulate
    attr-dict
  }];
}

def Ascend_MmadBiasOp : Ascend_Op<"mmad_bias"> {
  let summary = "Issues one `mmad_bias` instruction";
  let description = [{
    As `mmad`, but each sum starts from its column's value in the bias table. Rows past `m` hold zeros.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$a, I64:$a_offset,
    Ascend_BufferType:$b, I64:$b_offset,
    Ascend_BufferType:$bias, I64:$bias_offset,
    I64:$m,
    I64:$k,
    I64:$n);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    `a` $a `[` $a_offset `]`
    `b` $b `[` $b_offset `]`
    `bias` $bias `[` $bias_offset `]`
    `m` $m
    `k` $k
    `n` $n
    attr-dict
  }];
}

def Ascend_MmadI4Op : Ascend_Op<"mmad_i4"> {
  let summary = "Issues one `mmad_i4` instruction";
  let description = [{
    As `mmad`, from int4 to i32, on a split chip. The tiles are loaded as i8 with two elements in
    each byte, so a fractal is 64 deep.
  }];
  let arguments = (ins
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$a, I64:$a_offset,
    Ascend_BufferType:$b, I64:$b_offset,
    I64:$m,
    I64:$k,
    I64:$n,
    I64:$accumulate);
  let assemblyFormat = [{
    `dst` $dst `[` $dst_offset `]`
    `a` $a `[` $a_offset `]`
    `b` $b `[` $b_offset `]`
    `m` $m
    `k` $k
    `n` $n
    `accumulate` $accumulate
    attr-dict
  }];
}

def Ascend_DrainOp : Ascend_Op<"drain"> {
  let summary = "Issues one `drain` instruction";
  let description = [{
    Moves `rows` by `columns` accumulators from L0C to UB. Multiplies each by the f32 whose bits
    are `scale`, applies ReLU if asked, and rounds to the nearest `to`. Element `(r, c)` goes from
    `src + (c / 16) * src_stride + r * 64 + (c % 16) * 4` to
    `dst + (c / group) * group_stride + r * row_stride + (c % group) * size`. A group is a whole
    number of blocks. Zeroes the rest of each row's last block.
  }];
  let arguments = (ins
    StrAttr:$from,
    StrAttr:$to,
    UnitAttr:$relu,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$rows,
    I64:$columns,
    I64:$src_stride,
    I64:$row_stride,
    I64:$group,
    I64:$group_stride,
    Optional<I64>:$scale);
  let assemblyFormat = [{
    custom<Keyword>($from)
    `->` custom<Keyword>($to)
    (`relu` $relu^)?
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `rows` $rows
    `columns` $columns
    `src_stride` $src_stride
    `row_stride` $row_stride
    `group` $group
    `group_stride` $group_stride
    `scale` custom<Element>("\"scale\"", $scale, attr-dict)
  }];
}

def Ascend_VfillOp : Ascend_Op<"vfill"> {
  let summary = "Issues one `vfill` instruction";
  let description = [{
    Sets each lane to the element whose bits are `value`. Takes any 16- or 32-bit type.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    OptionalAttr<DenseI64ArrayAttr>:$dst_strides,
    I64:$repeats,
    Optional<I64>:$value,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    (`strides` $dst_strides^)?
    `repeats` $repeats
    `value` custom<Element>("\"value\"", $value, $lanes, attr-dict)
  }];
}

def Ascend_VunaryOp : Ascend_Op<"vunary"> {
  let summary = "Issues one `vunary` instruction";
  let description = [{
    Applies `op` to each lane. `copy` and `not` take any 16- or 32-bit type, `abs` and `relu` take
    f16, f32 and i32, and the others f16 and f32.
  }];
  let arguments = (ins
    StrAttr:$op,
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    OptionalAttr<DenseI64ArrayAttr>:$dst_strides,
    Ascend_BufferType:$src, I64:$src_offset,
    OptionalAttr<DenseI64ArrayAttr>:$src_strides,
    I64:$repeats,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    custom<Keyword>($op)
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    (`strides` $dst_strides^)?
    `src` $src `[` $src_offset `]`
    (`strides` $src_strides^)?
    `repeats` $repeats
    (`lanes` $lanes^)?
    attr-dict
  }];
}

def Ascend_VbinaryOp : Ascend_Op<"vbinary"> {
  let summary = "Issues one `vbinary` instruction";
  let description = [{
    Combines two lanes, in f16, f32 or i32. `and` and `or` take any 16- or 32-bit type. `mul_add`
    adds the product to `dst`, with one rounding. `min` and `max` propagate NaN. Integers wrap,
    and their division truncates and gives 0 for a divisor of 0.
  }];
  let arguments = (ins
    StrAttr:$op,
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    OptionalAttr<DenseI64ArrayAttr>:$dst_strides,
    Ascend_BufferType:$a, I64:$a_offset,
    OptionalAttr<DenseI64ArrayAttr>:$a_strides,
    Ascend_BufferType:$b, I64:$b_offset,
    OptionalAttr<DenseI64ArrayAttr>:$b_strides,
    I64:$repeats,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    custom<Keyword>($op)
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    (`strides` $dst_strides^)?
    `a` $a `[` $a_offset `]`
    (`strides` $a_strides^)?
    `b` $b `[` $b_offset `]`
    (`strides` $b_strides^)?
    `repeats` $repeats
    (`lanes` $lanes^)?
    attr-dict
  }];
}

def Ascend_VscalarOp : Ascend_Op<"vscalar"> {
  let summary = "Issues one `vscalar` instruction";
  let description = [{
    As `vbinary`, with the element whose bits are `scalar` on the right. Shifts take any 16- or
    32-bit type, and only a signed integer shifts its sign in.
  }];
  let arguments = (ins
    StrAttr:$op,
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    OptionalAttr<DenseI64ArrayAttr>:$dst_strides,
    Ascend_BufferType:$src, I64:$src_offset,
    OptionalAttr<DenseI64ArrayAttr>:$src_strides,
    I64:$repeats,
    Optional<I64>:$scalar,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    custom<Keyword>($op)
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    (`strides` $dst_strides^)?
    `src` $src `[` $src_offset `]`
    (`strides` $src_strides^)?
    `repeats` $repeats
    `scalar` custom<Element>("\"scalar\"", $scalar, $lanes, attr-dict)
  }];
}

def Ascend_VcompareOp : Ascend_Op<"vcompare"> {
  let summary = "Issues one `vcompare` instruction";
  let description = [{
    Compares two lanes, in f16, f32 or i32. Writes one bit a lane to `bits`, repeat after repeat
    with no gaps, and zeroes the rest of the last block. A lane that is masked off gives 0.
  }];
  let arguments = (ins
    StrAttr:$predicate,
    StrAttr:$dtype,
    Ascend_BufferType:$bits, I64:$bits_offset,
    Ascend_BufferType:$a, I64:$a_offset,
    OptionalAttr<DenseI64ArrayAttr>:$a_strides,
    Ascend_BufferType:$b, I64:$b_offset,
    OptionalAttr<DenseI64ArrayAttr>:$b_strides,
    I64:$repeats,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    custom<Keyword>($predicate)
    custom<Keyword>($dtype)
    `bits` $bits `[` $bits_offset `]`
    `a` $a `[` $a_offset `]`
    (`strides` $a_strides^)?
    `b` $b `[` $b_offset `]`
    (`strides` $b_strides^)?
    `repeats` $repeats
    (`lanes` $lanes^)?
    attr-dict
  }];
}

def Ascend_VcompareScalarOp : Ascend_Op<"vcompare_scalar"> {
  let summary = "Issues one `vcompare_scalar` instruction";
  let description = [{
    As `vcompare`, with the element whose bits are `scalar` on the right.
  }];
  let arguments = (ins
    StrAttr:$predicate,
    StrAttr:$dtype,
    Ascend_BufferType:$bits, I64:$bits_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    OptionalAttr<DenseI64ArrayAttr>:$src_strides,
    I64:$repeats,
    Optional<I64>:$scalar,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    custom<Keyword>($predicate)
    custom<Keyword>($dtype)
    `bits` $bits `[` $bits_offset `]`
    `src` $src `[` $src_offset `]`
    (`strides` $src_strides^)?
    `repeats` $repeats
    `scalar` custom<Element>("\"scalar\"", $scalar, $lanes, attr-dict)
  }];
}

def Ascend_VselectOp : Ascend_Op<"vselect"> {
  let summary = "Issues one `vselect` instruction";
  let description = [{
    Takes `a` where the lane's bit is set, and `b` elsewhere. Takes any 16- or 32-bit type.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    OptionalAttr<DenseI64ArrayAttr>:$dst_strides,
    Ascend_BufferType:$a, I64:$a_offset,
    OptionalAttr<DenseI64ArrayAttr>:$a_strides,
    Ascend_BufferType:$b, I64:$b_offset,
    OptionalAttr<DenseI64ArrayAttr>:$b_strides,
    Ascend_BufferType:$bits, I64:$bits_offset,
    I64:$repeats,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    (`strides` $dst_strides^)?
    `a` $a `[` $a_offset `]`
    (`strides` $a_strides^)?
    `b` $b `[` $b_offset `]`
    (`strides` $b_strides^)?
    `bits` $bits `[` $bits_offset `]`
    `repeats` $repeats
    (`lanes` $lanes^)?
    attr-dict
  }];
}

def Ascend_VselectScalarOp : Ascend_Op<"vselect_scalar"> {
  let summary = "Issues one `vselect_scalar` instruction";
  let description = [{
    Takes `src` where the lane's bit is set, and the element whose bits are `scalar` elsewhere.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    OptionalAttr<DenseI64ArrayAttr>:$dst_strides,
    Ascend_BufferType:$src, I64:$src_offset,
    OptionalAttr<DenseI64ArrayAttr>:$src_strides,
    Ascend_BufferType:$bits, I64:$bits_offset,
    I64:$repeats,
    Optional<I64>:$scalar,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    (`strides` $dst_strides^)?
    `src` $src `[` $src_offset `]`
    (`strides` $src_strides^)?
    `bits` $bits `[` $bits_offset `]`
    `repeats` $repeats
    `scalar` custom<Element>("\"scalar\"", $scalar, $lanes, attr-dict)
  }];
}

def Ascend_VconvertOp : Ascend_Op<"vconvert"> {
  let summary = "Issues one `vconvert` instruction";
  let description = [{
    Converts between f32, f16, bf16, i32, i16, u16, i8 and u8, where one side is f32, f16 or i32.
    Integers saturate, and NaN becomes 0. From a float type to itself it rounds to a whole number.
  }];
  let arguments = (ins
    StrAttr:$from,
    StrAttr:$to,
    StrAttr:$rounding,
    Ascend_BufferType:$dst, I64:$dst_offset,
    OptionalAttr<DenseI64ArrayAttr>:$dst_strides,
    Ascend_BufferType:$src, I64:$src_offset,
    OptionalAttr<DenseI64ArrayAttr>:$src_strides,
    I64:$repeats,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    custom<Keyword>($from)
    `->` custom<Keyword>($to)
    custom<Keyword>($rounding)
    `dst` $dst `[` $dst_offset `]`
    (`strides` $dst_strides^)?
    `src` $src `[` $src_offset `]`
    (`strides` $src_strides^)?
    `repeats` $repeats
    (`lanes` $lanes^)?
    attr-dict
  }];
}

def Ascend_VreduceOp : Ascend_Op<"vreduce"> {
  let summary = "Issues one `vreduce` instruction";
  let description = [{
    Reduces the enabled lanes of each repeat to one element, in f16, f32 or i32. Writes these with
    no gaps, and zeroes the rest of the last block. An f16 sum is made in f32 and rounded once.
  }];
  let arguments = (ins
    StrAttr:$op,
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    OptionalAttr<DenseI64ArrayAttr>:$src_strides,
    I64:$repeats,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    custom<Keyword>($op)
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    (`strides` $src_strides^)?
    `repeats` $repeats
    (`lanes` $lanes^)?
    attr-dict
  }];
}

def Ascend_VgatherOp : Ascend_Op<"vgather"> {
  let summary = "Issues one `vgather` instruction";
  let description = [{
    Lane `i` of repeat `r` reads UB at `base` plus a byte offset: u32 number `r * lanes + i` at
    `offsets`. Takes any 16- or 32-bit type.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    OptionalAttr<DenseI64ArrayAttr>:$dst_strides,
    Ascend_BufferType:$base, I64:$base_offset,
    Ascend_BufferType:$offsets, I64:$offsets_offset,
    I64:$repeats,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    (`strides` $dst_strides^)?
    `base` $base `[` $base_offset `]`
    `offsets` $offsets `[` $offsets_offset `]`
    `repeats` $repeats
    (`lanes` $lanes^)?
    attr-dict
  }];
}

def Ascend_VbroadcastOp : Ascend_Op<"vbroadcast"> {
  let summary = "Issues one `vbroadcast` instruction";
  let description = [{
    Reads 8 elements a repeat, with no gaps, and fills one block with each. Takes any 16- or
    32-bit type.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    OptionalAttr<DenseI64ArrayAttr>:$dst_strides,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$repeats);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    (`strides` $dst_strides^)?
    `src` $src `[` $src_offset `]`
    `repeats` $repeats
    attr-dict
  }];
}

def Ascend_VtransposeOp : Ascend_Op<"vtranspose"> {
  let summary = "Issues one `vtranspose` instruction";
  let description = [{
    Transposes tiles of 16 by 16 elements of 8, 16 or 32 bits. Each row starts a block.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$dst_row_stride,
    I64:$src_row_stride,
    I64:$dst_tile_stride,
    I64:$src_tile_stride,
    I64:$tiles);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `dst_row_stride` $dst_row_stride
    `src_row_stride` $src_row_stride
    `dst_tile_stride` $dst_tile_stride
    `src_tile_stride` $src_tile_stride
    `tiles` $tiles
    attr-dict
  }];
}

def Ascend_VconvertI4Op : Ascend_Op<"vconvert_i4"> {
  let summary = "Issues one `vconvert_i4` instruction";
  let description = [{
    Converts signed int4 to f16. Reads 64 bytes a repeat, with no gaps, and the low half of each first.
  }];
  let arguments = (ins
    Ascend_BufferType:$dst, I64:$dst_offset,
    OptionalAttr<DenseI64ArrayAttr>:$dst_strides,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$repeats,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    `dst` $dst `[` $dst_offset `]`
    (`strides` $dst_strides^)?
    `src` $src `[` $src_offset `]`
    `repeats` $repeats
    (`lanes` $lanes^)?
    attr-dict
  }];
}

def Ascend_FixpipeOp : Ascend_Op<"fixpipe"> {
  let summary = "Issues one `fixpipe` instruction";
  let description = [{
    Moves `rows` by `columns` accumulators from L0C to GM or L1, to the places that `drain` gives them.
    Multiplies each by the f32 whose bits are `scale`, and with `relu` each negative one by `slope` too, and
    rounds to the nearest `to`. A group is a whole number of blocks, or holds all the columns. In L1 it zeroes
    the rest of each row's last block. With `atomic` it adds f32, f16, bf16 or i32 to GM, as `copy_out` does.
  }];
  let arguments = (ins
    StrAttr:$space,
    StrAttr:$from,
    StrAttr:$to,
    UnitAttr:$relu,
    UnitAttr:$atomic,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$rows,
    I64:$columns,
    I64:$src_stride,
    I64:$row_stride,
    I64:$group,
    I64:$group_stride,
    I64:$slope,
    Optional<I64>:$scale);
  let assemblyFormat = [{
    custom<Keyword>($space)
    custom<Keyword>($from)
    `->` custom<Keyword>($to)
    (`relu` $relu^)?
    (`atomic` $atomic^)?
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `rows` $rows
    `columns` $columns
    `src_stride` $src_stride
    `row_stride` $row_stride
    `group` $group
    `group_stride` $group_stride
    `slope` $slope
    `scale` custom<Element>("\"scale\"", $scale, attr-dict)
  }];
}

def Ascend_FixpipeScaledOp : Ascend_Op<"fixpipe_scaled"> {
  let summary = "Issues one `fixpipe_scaled` instruction";
  let description = [{
    As `fixpipe`, with an f32 in `scales` for each column.
  }];
  let arguments = (ins
    StrAttr:$space,
    StrAttr:$from,
    StrAttr:$to,
    UnitAttr:$relu,
    UnitAttr:$atomic,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    Ascend_BufferType:$scales, I64:$scales_offset,
    I64:$rows,
    I64:$columns,
    I64:$src_stride,
    I64:$row_stride,
    I64:$group,
    I64:$group_stride,
    I64:$slope);
  let assemblyFormat = [{
    custom<Keyword>($space)
    custom<Keyword>($from)
    `->` custom<Keyword>($to)
    (`relu` $relu^)?
    (`atomic` $atomic^)?
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `scales` $scales `[` $scales_offset `]`
    `rows` $rows
    `columns` $columns
    `src_stride` $src_stride
    `row_stride` $row_stride
    `group` $group
    `group_stride` $group_stride
    `slope` $slope
    attr-dict
  }];
}

def Ascend_VblockReduceOp : Ascend_Op<"vblock_reduce"> {
  let summary = "Issues one `vblock_reduce` instruction";
  let description = [{
    As `vreduce`, within each block, so a repeat gives 8 elements. A block with no enabled lane gives the
    identity of `op`.
  }];
  let arguments = (ins
    StrAttr:$op,
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    OptionalAttr<DenseI64ArrayAttr>:$src_strides,
    I64:$repeats,
    OptionalAttr<DenseI64ArrayAttr>:$lanes);
  let assemblyFormat = [{
    custom<Keyword>($op)
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    (`strides` $src_strides^)?
    `repeats` $repeats
    (`lanes` $lanes^)?
    attr-dict
  }];
}

def Ascend_VcompressOp : Ascend_Op<"vcompress"> {
  let summary = "Issues one `vcompress` instruction";
  let description = [{
    Packs the lanes whose bits are set, and writes zeros behind them up to 256 bytes a repeat. Fills the
    block at `count` with their number, as i32. Takes any 16- or 32-bit type.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$count, I64:$count_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    OptionalAttr<DenseI64ArrayAttr>:$src_strides,
    Ascend_BufferType:$bits, I64:$bits_offset,
    I64:$repeats);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    `count` $count `[` $count_offset `]`
    `src` $src `[` $src_offset `]`
    (`strides` $src_strides^)?
    `bits` $bits `[` $bits_offset `]`
    `repeats` $repeats
    attr-dict
  }];
}

def Ascend_VcompressStrideOp : Ascend_Op<"vcompress_stride"> {
  let summary = "Issues one `vcompress_stride` instruction";
  let description = [{
    Packs the lanes `first`, `first + step` and so on, for a `step` of 2 or 4. Takes any 16- or 32-bit type.
  }];
  let arguments = (ins
    StrAttr:$dtype,
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    OptionalAttr<DenseI64ArrayAttr>:$src_strides,
    I64:$repeats,
    I64:$first,
    I64:$step);
  let assemblyFormat = [{
    custom<Keyword>($dtype)
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    (`strides` $src_strides^)?
    `repeats` $repeats
    `first` $first
    `step` $step
    attr-dict
  }];
}

def Ascend_VsortOp : Ascend_Op<"vsort"> {
  let summary = "Issues one `vsort` instruction";
  let description = [{
    Each repeat takes 32 f32 `scores` and 32 `indices` of 32 bits, and writes them as pairs, the largest score
    first. The order is IEEE 754's total one, and equal scores keep their order.
  }];
  let arguments = (ins
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$scores, I64:$scores_offset,
    Ascend_BufferType:$indices, I64:$indices_offset,
    I64:$repeats);
  let assemblyFormat = [{
    `dst` $dst `[` $dst_offset `]`
    `scores` $scores `[` $scores_offset `]`
    `indices` $indices `[` $indices_offset `]`
    `repeats` $repeats
    attr-dict
  }];
}

def Ascend_VmergeOp : Ascend_Op<"vmerge"> {
  let summary = "Issues one `vmerge` instruction";
  let description = [{
    Each repeat merges up to 4 sorted `lists` of pairs, which lie `list_stride` bytes apart. The last has
    `last_length` pairs and the others `length`, in whole blocks. Of equal scores, an earlier list's come first.
  }];
  let arguments = (ins
    Ascend_BufferType:$dst, I64:$dst_offset,
    Ascend_BufferType:$src, I64:$src_offset,
    I64:$repeats,
    I64:$lists,
    I64:$length,
    I64:$last_length,
    I64:$list_stride,
    I64:$dst_stride,
    I64:$src_stride);
  let assemblyFormat = [{
    `dst` $dst `[` $dst_offset `]`
    `src` $src `[` $src_offset `]`
    `repeats` $repeats
    `lists` $lists
    `length` $length
    `last_length` $last_length
    `list_stride` $list_stride
    `dst_stride` $dst_stride
    `src_stride` $src_stride
    attr-dict
  }];
}
