//! The NPU instructions, one row each. Opcodes are stored in compiled models, so they never change.

use ge_tensor::DType::{self, Bf16, F16, F32, I8, I16, I32, U8, U16};

use crate::define::{
    Definition, Field, Opcodes, Visited, append_suffix, instructions, opcodes, pop_modifier, push_modifier,
    suffixes, unpack_mask, values,
};
use crate::opcode::{OPERAND_WORDS, Opcode, REGISTER_WORDS};
use crate::operand::Pipe::{Fix, M, Mte1, Mte2, Mte3, S, V};
use crate::operand::Space::{Bias, Gm, L0a, L0b, L0c, L1, Ub};
use crate::operand::{
    Access, Comparison, Modifier, Pipe, Rounding, Space, Strided, VBinaryOp, VReduceOp, VScalarOp, VUnaryOp,
};

const FIX_SPACES: &[Space] = &[Gm, L1];
const SUM_TYPES: &[DType] = &[F32, I32];
const FIX_TYPES: &[DType] = &[F32, F16, Bf16, I32, I16, U16, I8, U8];
const BIAS_TYPES: &[DType] = &[F32, F16, Bf16, I32];
const CUBE_TYPES: &[DType] = &[F32, F16, Bf16, I8];

/// The pairs of pipes, as `from * 7 + to`. Those with `fix` came later, and so come last.
#[rustfmt::skip]
const PAIRS: &[u16] = &[
     0,  1,  2,  3,  4,  5,
     7,  8,  9, 10, 11, 12,
    14, 15, 16, 17, 18, 19,
    21, 22, 23, 24, 25, 26,
    28, 29, 30, 31, 32, 33,
    35, 36, 37, 38, 39, 40,
     6, 13, 20, 27, 34, 41,
    42, 43, 44, 45, 46, 47,
];

instructions! {
    /// Stops the kernel with an error that is the user's, such as a gather index outside its
    /// table. `code` 1 says that the index `value` lies outside an axis of `limit` entries.
    Fail "fail" = 0x008, on S {
        integers { code @ 0[0..64], value @ 1[0..64], limit @ 2[0..64] }
    }

    /// Waits until every core of the task has reached a `sync_all`, with all its results visible.
    /// Atomic adds take effect then. Traps if a core ends instead.
    SyncAll "sync_all" = 0x009, on S {}

    /// Holds the scalar unit until counter `id` is above zero, and subtracts one. A Cube core has that
    /// counter once for each of its Vector cores, and waits for both. Only a task of whole groups has counters.
    CrossWait "cross_wait" = 0x00a, on S {
        integers { id @ 0[0..64] }
    }

    /// In a super kernel, starts the profile's row of its kernel number `kernel`. It first waits until all the
    /// core's results are visible. Every core passes the same marks, and `takes_part` is 1 if it runs that kernel.
    Mark "mark" = 0x00b, on S {
        integers { kernel @ 0[0..32], takes_part @ 1[0..1] }
    }

    /// Holds `pipe` until all its earlier results are visible.
    Barrier "barrier" = 0x010, on pipe {
        modifiers { pipe: Pipe }
    }

    /// Once all earlier results of `pipe` are visible, adds one to counter `id`: from a Cube core to that of
    /// both Vector cores of its group, or from a Vector core to its Cube core's. Traps at a count above 15.
    CrossSet "cross_set" = 0x018, on pipe {
        modifiers { pipe: Pipe }
        integers { id @ 0[0..64] }
    }

    /// Sets flag `id` of the pair of pipes, once all earlier results of `from` are visible. Traps
    /// if the flag is still set.
    SetFlag "set_flag" = 0x020 in PAIRS, on from {
        modifiers { from: Pipe, to: Pipe }
        integers { id @ 0[0..64] }
    }

    /// Holds `to` until the flag is set, and clears it. Traps unless the `set_flag` was issued first.
    WaitFlag "wait_flag" = 0x050 in PAIRS, on to {
        modifiers { from: Pipe, to: Pipe }
        integers { id @ 0[0..64] }
    }

    /// Moves up to 4095 bursts of `bytes` from GM to UB or L1, and zeroes the rest of each burst's
    /// last block.
    CopyIn "copy_in" = 0x080, on Mte2 {
        modifiers { to: Space }
        addresses { dst: Write(to) @ 0[0..24], src: Read(Gm) @ 1[0..64] }
        integers { bursts @ 0[48..64], bytes @ 0[24..48], dst_stride @ 2[0..24], src_stride @ 2[24..64] }
    }

    /// Moves up to 4095 rows of `bytes` from GM to L1 as fractals: block `j` of row `r` goes to
    /// `dst + j * dst_stride + r * 32`. Zeroes the rest of each row's last block.
    LoadNz "load_nz" = 0x088, on Mte2 {
        addresses { dst: Write(L1) @ 0[0..24], src: Read(Gm) @ 1[0..64] }
        integers { rows @ 0[48..64], bytes @ 0[24..48], dst_stride @ 2[0..24], src_stride @ 2[24..64] }
    }

    /// Fills whole blocks of L1 with the 32-bit pattern `value`.
    FillL1 "fill_l1" = 0x089, on Mte2 {
        addresses { dst: Write(L1) @ 0[0..24] }
        integers { bytes @ 1[0..24], value @ 2[0..32] }
    }

    /// Applies AIPP on the way into L1. It is a `copy_in` from byte `first` of an f32 tensor
    /// `[N, channels, height, width]` that exists nowhere: each element is computed from the
    /// `images_bytes` at `images`. The record of settings for image `n` is at
    /// `settings + n * settings_stride`. Settings that reach outside the images fail with code 1.
    LoadImage "load_image" = 0x08a, on Mte2 {
        addresses { dst: Write(L1) @ 0[0..24], images: Read(Gm) @ 1[0..64], settings: Read(Gm) @ 3[0..64] }
        integers {
            bursts @ 0[48..64], bytes @ 0[24..48], dst_stride @ 2[0..24], src_stride @ 2[24..64],
            first @ 4[0..40], channels @ 5[0..2], height @ 5[2..22], width @ 5[22..42],
            settings_stride @ 5[42..50], images_bytes @ 6[0..40],
        }
    }

    /// Moves up to 4095 bursts of `bytes` from UB to GM. With `atomic` it adds elements of that
    /// type instead; the sums appear at the next `sync_all` or when the task ends, in core order.
    CopyOut "copy_out" = 0x090, on Mte3 {
        modifiers { atomic: Option<DType> }
        addresses { dst: Write(Gm) @ 1[0..64], src: Read(Ub) @ 0[0..24] }
        integers { bursts @ 0[48..64], bytes @ 0[24..48], dst_stride @ 2[24..64], src_stride @ 2[0..24] }
    }

    /// Moves bursts from UB to L1, and zeroes the rest of each burst's last block.
    CopyToL1 "copy_to_l1" = 0x098, on Mte3 {
        addresses { dst: Write(L1) @ 0[0..24], src: Read(Ub) @ 1[0..24] }
        integers { bursts @ 0[48..64], bytes @ 0[24..48], dst_stride @ 2[0..24], src_stride @ 2[24..48] }
    }

    /// Moves bursts from L1 to UB, and zeroes the rest of each burst's last block.
    CopyToUb "copy_to_ub" = 0x099, on Mte1 {
        addresses { dst: Write(Ub) @ 0[0..24], src: Read(L1) @ 1[0..24] }
        integers { bursts @ 0[48..64], bytes @ 0[24..48], dst_stride @ 2[0..24], src_stride @ 2[24..48] }
    }

    /// Moves `count` values from L1 to the bias table, which holds f32 or i32. Writes zeros up to the
    /// next multiple of 16 values.
    LoadBias "load_bias" = 0x09c, on Mte1 {
        modifiers { dtype: DType = BIAS_TYPES }
        addresses { dst: Write(Bias) @ 0[0..24], src: Read(L1) @ 1[0..24] }
        integers { count @ 0[24..40] }
    }

    /// Loads `rows` by `depth` elements from L1 into L0A, as whole fractals `[M1, K1, 16, C0]` that
    /// hold zeros past `rows` and `depth`. Element `(r, k)` comes from
    /// `src + (k / C0) * src_stride + r * 32 + (k % C0) * size`; `transposed` swaps `r` and `k` there.
    LoadA "load_a" = 0x0a0, on Mte1 {
        modifiers { dtype: DType, transposed: bool }
        addresses { dst: Write(L0a) @ 0[0..24], src: Read(L1) @ 1[0..24] }
        integers { rows @ 2[0..16], depth @ 2[16..32], src_stride @ 1[24..48] }
    }

    /// As `load_a`, into L0B as `[K1, N1, 16, C0]`. Its rows are the columns of the product.
    LoadB "load_b" = 0x0c0, on Mte1 {
        modifiers { dtype: DType, transposed: bool }
        addresses { dst: Write(L0b) @ 0[0..24], src: Read(L1) @ 1[0..24] }
        integers { rows @ 2[0..16], depth @ 2[16..32], src_stride @ 1[24..48] }
    }

    /// Unfolds a patch `[C1, height, width, C0]` in L1, whose planes lie `plane_stride` apart, into
    /// L0A. Row `r` is the output pixel `(r / out_width, r % out_width)`, and block `k_start + j`
    /// counts through `(c1, ky, kx)`. It reads pixel `y = oy * stride_h + ky * dilation_h - pad_top`,
    /// and likewise `x`. Outside the patch every element has the bits `pad_value`. Rows past `rows`
    /// hold zeros.
    Img2Col "img2col" = 0x0e0, on Mte1 {
        modifiers { dtype: DType }
        addresses { dst: Write(L0a) @ 0[0..24], src: Read(L1) @ 1[0..24] }
        integers {
            height @ 3[0..16], width @ 3[16..32], plane_stride @ 1[24..48],
            pad_top @ 3[32..48], pad_left @ 3[48..64], out_width @ 1[48..64],
            kernel_h @ 4[0..12], kernel_w @ 4[12..24], stride_h @ 4[24..34], stride_w @ 4[34..44],
            dilation_h @ 4[44..54], dilation_w @ 4[54..64],
            rows @ 0[24..40], k_start @ 2[0..24], k_blocks @ 0[40..56], pad_value @ 2[32..64],
        }
    }

    /// Multiplies an `m` by `k` tile in L0A by a `k` by `n` tile in L0B, into L0C as
    /// `[N1, M1, 16, 16]`. Sizes round up to whole fractals. Adds to `dst` if `accumulate` is 1. Takes
    /// f16, bf16 or f32 to f32, by fused multiply-adds in the order of `k`, or i8 to i32.
    Mmad "mmad" = 0x0f0, on M {
        modifiers { dtype: DType }
        addresses { dst: Write(L0c) @ 0[0..24], a: Read(L0a) @ 1[0..24], b: Read(L0b) @ 2[0..24] }
        integers { m @ 0[32..48], k @ 1[32..48], n @ 2[32..48], accumulate @ 0[24..25] }
    }

    /// As `mmad`, but each sum starts from its column's value in the bias table. Rows past `m` hold zeros.
    MmadBias "mmad_bias" = 0x0fa, on M {
        modifiers { dtype: DType = CUBE_TYPES }
        addresses {
            dst: Write(L0c) @ 0[0..24], a: Read(L0a) @ 1[0..24], b: Read(L0b) @ 2[0..24],
            bias: Read(Bias) @ 3[0..24],
        }
        integers { m @ 0[32..48], k @ 1[32..48], n @ 2[32..48] }
    }

    /// As `mmad`, from int4 to i32, on a split chip. The tiles are loaded as i8 with two elements in
    /// each byte, so a fractal is 64 deep.
    MmadI4 "mmad_i4" = 0x0fe, on M {
        addresses { dst: Write(L0c) @ 0[0..24], a: Read(L0a) @ 1[0..24], b: Read(L0b) @ 2[0..24] }
        integers { m @ 0[32..48], k @ 1[32..48], n @ 2[32..48], accumulate @ 0[24..25] }
    }

    /// Moves `rows` by `columns` accumulators from L0C to UB. Multiplies each by the f32 whose bits
    /// are `scale`, applies ReLU if asked, and rounds to the nearest `to`. Element `(r, c)` goes from
    /// `src + (c / 16) * src_stride + r * 64 + (c % 16) * 4` to
    /// `dst + (c / group) * group_stride + r * row_stride + (c % group) * size`. A group is a whole
    /// number of blocks. Zeroes the rest of each row's last block.
    Drain "drain" = 0x100, on V {
        modifiers { from: DType, to: DType, relu: bool }
        addresses { dst: Write(Ub) @ 0[0..24], src: Read(L0c) @ 1[0..24] }
        integers {
            rows @ 0[48..64], columns @ 1[48..64], src_stride @ 1[24..48], row_stride @ 0[24..48],
            group @ 2[0..16], group_stride @ 2[16..40], scale @ 3[0..32],
        }
    }

    /// Sets each lane to the element whose bits are `value`. Takes any 16- or 32-bit type.
    VFill "vfill" = 0x200, on V {
        modifiers { dtype: DType }
        vectors { dst: Write @ 0 } masked by mask
        integers { repeats @ 0[24..32], value @ 1[0..32] }
    }

    /// Applies `op` to each lane. `copy` and `not` take any 16- or 32-bit type, `abs` and `relu` take
    /// f16, f32 and i32, and the others f16 and f32.
    VUnary "vunary" = 0x210, on V {
        modifiers { op: VUnaryOp, dtype: DType }
        vectors { dst: Write @ 0, src: Read @ 1 } masked by mask
        integers { repeats @ 0[24..32] }
    }

    /// Combines two lanes, in f16, f32 or i32. `and` and `or` take any 16- or 32-bit type. `mul_add`
    /// adds the product to `dst`, with one rounding. `min` and `max` propagate NaN. Integers wrap,
    /// and their division truncates and gives 0 for a divisor of 0.
    VBinary "vbinary" = 0x280, on V {
        modifiers { op: VBinaryOp, dtype: DType }
        vectors { dst: Write @ 0, a: Read @ 1, b: Read @ 2 } masked by mask
        integers { repeats @ 0[24..32] }
    }

    /// As `vbinary`, with the element whose bits are `scalar` on the right. Shifts take any 16- or
    /// 32-bit type, and only a signed integer shifts its sign in.
    VScalar "vscalar" = 0x300, on V {
        modifiers { op: VScalarOp, dtype: DType }
        vectors { dst: Write @ 0, src: Read @ 1 } masked by mask
        integers { repeats @ 0[24..32], scalar @ 2[0..32] }
    }

    /// Compares two lanes, in f16, f32 or i32. Writes one bit a lane to `bits`, repeat after repeat
    /// with no gaps, and zeroes the rest of the last block. A lane that is masked off gives 0.
    VCompare "vcompare" = 0x360, on V {
        modifiers { predicate: Comparison, dtype: DType }
        vectors { a: Read @ 1, b: Read @ 2 } masked by mask
        addresses { bits: Write(Ub) @ 0[0..24] }
        integers { repeats @ 0[24..32] }
    }

    /// As `vcompare`, with the element whose bits are `scalar` on the right.
    VCompareScalar "vcompare_scalar" = 0x3a0, on V {
        modifiers { predicate: Comparison, dtype: DType }
        vectors { src: Read @ 1 } masked by mask
        addresses { bits: Write(Ub) @ 0[0..24] }
        integers { repeats @ 0[24..32], scalar @ 2[0..32] }
    }

    /// Takes `a` where the lane's bit is set, and `b` elsewhere. Takes any 16- or 32-bit type.
    VSelect "vselect" = 0x3e0, on V {
        modifiers { dtype: DType }
        vectors { dst: Write @ 0, a: Read @ 1, b: Read @ 2 } masked by mask
        addresses { bits: Read(Ub) @ 5[0..24] }
        integers { repeats @ 0[24..32] }
    }

    /// Takes `src` where the lane's bit is set, and the element whose bits are `scalar` elsewhere.
    VSelectScalar "vselect_scalar" = 0x3f0, on V {
        modifiers { dtype: DType }
        vectors { dst: Write @ 0, src: Read @ 1 } masked by mask
        addresses { bits: Read(Ub) @ 2[0..24] }
        integers { repeats @ 0[24..32], scalar @ 2[32..64] }
    }

    /// Converts between f32, f16, bf16, i32, i16, u16, i8 and u8, where one side is f32, f16 or i32.
    /// Integers saturate, and NaN becomes 0. From a float type to itself it rounds to a whole number.
    VConvert "vconvert" = 0x400, on V {
        modifiers { from: DType, to: DType, rounding: Rounding }
        vectors { dst: Write @ 0, src: Read @ 1 } masked by mask
        integers { repeats @ 0[24..32] }
    }

    /// Reduces the enabled lanes of each repeat to one element, in f16, f32 or i32. Writes these with
    /// no gaps, and zeroes the rest of the last block. An f16 sum is made in f32 and rounded once.
    VReduce "vreduce" = 0x5a0, on V {
        modifiers { op: VReduceOp, dtype: DType }
        vectors { src: Read @ 1 } masked by mask
        addresses { dst: Write(Ub) @ 0[0..24] }
        integers { repeats @ 0[24..32] }
    }

    /// Lane `i` of repeat `r` reads UB at `base` plus a byte offset: u32 number `r * lanes + i` at
    /// `offsets`. Takes any 16- or 32-bit type.
    VGather "vgather" = 0x5c0, on V {
        modifiers { dtype: DType }
        vectors { dst: Write @ 0 } masked by mask
        addresses { base: Read(Ub) @ 1[0..24], offsets: Read(Ub) @ 2[0..24] }
        integers { repeats @ 0[24..32] }
    }

    /// Reads 8 elements a repeat, with no gaps, and fills one block with each. Takes any 16- or
    /// 32-bit type.
    VBroadcast "vbroadcast" = 0x5d0, on V {
        modifiers { dtype: DType }
        vectors { dst: Write @ 0 }
        addresses { src: Read(Ub) @ 1[0..24] }
        integers { repeats @ 0[24..32] }
    }

    /// Transposes tiles of 16 by 16 elements of 8, 16 or 32 bits. Each row starts a block.
    VTranspose "vtranspose" = 0x5e0, on V {
        modifiers { dtype: DType }
        addresses { dst: Write(Ub) @ 0[0..24], src: Read(Ub) @ 1[0..24] }
        integers {
            dst_row_stride @ 0[32..56], src_row_stride @ 1[32..56],
            dst_tile_stride @ 2[0..24], src_tile_stride @ 2[24..48], tiles @ 0[24..32],
        }
    }

    /// Converts signed int4 to f16. Reads 64 bytes a repeat, with no gaps, and the low half of each first.
    VConvertI4 "vconvert_i4" = 0x5ea, on V {
        vectors { dst: Write @ 0 } masked by mask
        addresses { src: Read(Ub) @ 1[0..24] }
        integers { repeats @ 0[24..32] }
    }

    /// Moves `rows` by `columns` accumulators from L0C to GM or L1, to the places that `drain` gives them.
    /// Multiplies each by the f32 whose bits are `scale`, and with `relu` each negative one by `slope` too, and
    /// rounds to the nearest `to`. A group is a whole number of blocks, or holds all the columns. In L1 it zeroes
    /// the rest of each row's last block. With `atomic` it adds f32, f16, bf16 or i32 to GM, as `copy_out` does.
    FixPipe "fixpipe" = 0x600, on Fix {
        modifiers {
            space: Space = FIX_SPACES, from: DType = SUM_TYPES, to: DType = FIX_TYPES, relu: bool, atomic: bool,
        }
        addresses { dst: Write(space) @ 0[0..64], src: Read(L0c) @ 1[0..24] }
        integers {
            rows @ 2[48..64], columns @ 1[48..64], src_stride @ 1[24..48], row_stride @ 2[0..40],
            group @ 3[0..16], group_stride @ 3[16..56], slope @ 4[32..64], scale @ 4[0..32],
        }
    }

    /// As `fixpipe`, with an f32 in `scales` for each column.
    FixPipeScaled "fixpipe_scaled" = 0x680, on Fix {
        modifiers {
            space: Space = FIX_SPACES, from: DType = SUM_TYPES, to: DType = FIX_TYPES, relu: bool, atomic: bool,
        }
        addresses { dst: Write(space) @ 0[0..64], src: Read(L0c) @ 1[0..24], scales: Read(L1) @ 4[0..24] }
        integers {
            rows @ 2[48..64], columns @ 1[48..64], src_stride @ 1[24..48], row_stride @ 2[0..40],
            group @ 3[0..16], group_stride @ 3[16..56], slope @ 4[32..64],
        }
    }

    /// As `vreduce`, within each block, so a repeat gives 8 elements. A block with no enabled lane gives the
    /// identity of `op`.
    VBlockReduce "vblock_reduce" = 0x700, on V {
        modifiers { op: VReduceOp, dtype: DType }
        vectors { src: Read @ 1 } masked by mask
        addresses { dst: Write(Ub) @ 0[0..24] }
        integers { repeats @ 0[24..32] }
    }

    /// Packs the lanes whose bits are set, and writes zeros behind them up to 256 bytes a repeat. Fills the
    /// block at `count` with their number, as i32. Takes any 16- or 32-bit type.
    VCompress "vcompress" = 0x730, on V {
        modifiers { dtype: DType }
        vectors { src: Read @ 1 }
        addresses { dst: Write(Ub) @ 0[0..24], bits: Read(Ub) @ 2[0..24], count: Write(Ub) @ 2[24..48] }
        integers { repeats @ 0[24..32] }
    }

    /// Packs the lanes `first`, `first + step` and so on, for a `step` of 2 or 4. Takes any 16- or 32-bit type.
    VCompressStride "vcompress_stride" = 0x740, on V {
        modifiers { dtype: DType }
        vectors { src: Read @ 1 }
        addresses { dst: Write(Ub) @ 0[0..24] }
        integers { repeats @ 0[24..32], first @ 0[32..34], step @ 0[34..37] }
    }

    /// Each repeat takes 32 f32 `scores` and 32 `indices` of 32 bits, and writes them as pairs, the largest score
    /// first. The order is IEEE 754's total one, and equal scores keep their order.
    VSort "vsort" = 0x750, on V {
        addresses { dst: Write(Ub) @ 0[0..24], scores: Read(Ub) @ 1[0..24], indices: Read(Ub) @ 2[0..24] }
        integers { repeats @ 0[24..32] }
    }

    /// Each repeat merges up to 4 sorted `lists` of pairs, which lie `list_stride` bytes apart. The last has
    /// `last_length` pairs and the others `length`, in whole blocks. Of equal scores, an earlier list's come first.
    VMerge "vmerge" = 0x751, on V {
        addresses { dst: Write(Ub) @ 0[0..24], src: Read(Ub) @ 1[0..24] }
        integers {
            repeats @ 0[24..32], lists @ 2[56..59], length @ 2[0..16], last_length @ 2[16..32],
            list_stride @ 2[32..56], dst_stride @ 0[32..56], src_stride @ 1[24..48],
        }
    }
}
