use ge_isa::{
    Comparison, FULL_MASK, Instr, Pipe, Rounding, Space, Strided, VBinaryOp, VReduceOp, VScalarOp, VUnaryOp,
};
use ge_tensor::DType::{self, F16, F32, I8, I32};

use super::{INPUT, OUTPUT, Program, decode, encode, small_numbers};

/// Loads `input` at the start of UB, runs the instructions, and returns as many bytes from there.
fn in_ub(input: &[u8], instrs: &[Instr]) -> Vec<u8> {
    let mut program = Program::default();
    program.copy_in(Space::Ub, 0, INPUT, input.len() as u64).sync(Pipe::Mte2, Pipe::V);
    for &instr in instrs {
        program.npu(instr).npu(Instr::Barrier { pipe: Pipe::V });
    }
    program.sync(Pipe::V, Pipe::Mte3).copy_out(OUTPUT, 0, input.len() as u64);
    program.run(1, input, input.len()).unwrap().0
}

fn compute(dtype: DType, values: &[f32], instrs: &[Instr]) -> Vec<f32> {
    decode(dtype, in_ub(&encode(dtype, values), instrs))
}

fn strided(address: u64, block_stride: u16, repeat_stride: u16) -> Strided {
    Strided { address, block_stride, repeat_stride }
}

#[test]
fn strides_and_masks_pick_their_lanes() {
    for dtype in [F16, F32, I32] {
        let (c0, mask) = (32 / dtype.bytes(), 0xffff_0000_00f3_u128 << 8);
        let values = small_numbers(1024 * c0, 5);
        let (dst, a, b) = (strided(0, 2, 16), Strided::dense(640 * 32), strided(960 * 32, 0, 1));
        let mut expected = values.clone();
        for (repeat, lane) in
            (0..40 * 8 * c0).map(|i| (i / (8 * c0), i % (8 * c0))).filter(|(_, lane)| mask >> lane & 1 == 1)
        {
            let product = values[(640 + repeat * 8) * c0 + lane] * values[(960 + repeat) * c0 + lane % c0];
            expected[(repeat * 16 + lane / c0 * 2) * c0 + lane % c0] += product;
        }
        let instr = Instr::VBinary { op: VBinaryOp::MulAdd, dtype, dst, a, b, repeats: 40, mask };
        assert!(compute(dtype, &values, &[instr]) == expected, "{dtype}");
    }
}

#[test]
fn repeats_take_effect_in_order() {
    let (total, b) = (strided(0, 1, 0), Strided::dense(256));
    let add = Instr::VBinary {
        op: VBinaryOp::Add,
        dtype: F32,
        dst: total,
        a: total,
        b,
        repeats: 9,
        mask: FULL_MASK,
    };
    assert_eq!(compute(F32, &[1.0; 640], &[add])[..64], [10.0; 64]);
}

#[test]
fn f16_overflows_and_nan_propagates() {
    let (dst, src, repeats, mask) = (Strided::dense(0), Strided::dense(0), 1, 0xf);
    let double = Instr::VScalar { op: VScalarOp::Mul, dtype: F16, dst, src, repeats, scalar: 0x4000, mask };
    let relu = Instr::VUnary { op: VUnaryOp::Relu, dtype: F16, dst, src, repeats, mask };
    let result = compute(F16, &[40000.0, -1.0, 1.5, f32::NAN], &[double, relu]);
    assert_eq!(format!("{result:?}"), "[inf, 0.0, 3.0, NaN]");
}

#[test]
fn both_hosts_agree_on_arbitrary_bits() {
    let bits: Vec<u8> = (0..8192_u32)
        .map(|index| (index.wrapping_mul(index).wrapping_mul(2_654_435_761) >> 17) as u8)
        .collect();
    let (dst, src, b, repeats, mask) =
        (Strided::dense(0), Strided::dense(0), Strided::dense(4096), 16, FULL_MASK);
    for dtype in [F16, F32] {
        let unary = VUnaryOp::ALL[1..].iter().map(|&op| Instr::VUnary { op, dtype, dst, src, repeats, mask });
        let binary =
            VBinaryOp::ALL.iter().map(|&op| Instr::VBinary { op, dtype, dst, a: src, b, repeats, mask });
        let rounding = Rounding::Nearest;
        let converts = [I32, DType::Bf16, I8].map(|to| Instr::VConvert {
            from: dtype,
            to,
            rounding,
            dst,
            src: b,
            repeats,
            mask,
        });
        for instr in unary.chain(binary).chain(converts) {
            assert!(in_ub(&bits, &[instr]) != bits, "{instr}");
        }
    }
}

#[test]
fn conversions_round_and_saturate() {
    let input = encode(F32, &[2.5, -2.5, 3.5, -0.2, 300.0, -1e20, f32::NAN, 1e20]);
    let to_i8 = |rounding| {
        let (dst, src) = (Strided::dense(0), Strided::dense(0));
        let convert = Instr::VConvert { from: F32, to: I8, rounding, dst, src, repeats: 1, mask: 0xff };
        decode(I8, in_ub(&input, &[convert]))[..8].to_vec()
    };
    assert_eq!(to_i8(Rounding::Nearest), [2.0, -2.0, 4.0, 0.0, 127.0, -128.0, 0.0, 127.0]);
    assert_eq!(to_i8(Rounding::Floor), [2.0, -3.0, 3.0, -1.0, 127.0, -128.0, 0.0, 127.0]);
}

#[test]
fn a_comparison_steers_a_select() {
    for dtype in [F16, F32] {
        let values = small_numbers(20 * 256 / dtype.bytes(), 6);
        let (src, bits, repeats, mask) = (Strided::dense(0), 0x8000, 20, FULL_MASK);
        let compare =
            Instr::VCompareScalar { predicate: Comparison::Gt, dtype, bits, src, repeats, scalar: 0, mask };
        let select = Instr::VSelectScalar { dtype, dst: src, bits, src, repeats, scalar: 0, mask };
        let expected: Vec<_> = values.iter().map(|value| value.max(0.0)).collect();
        assert!(compute(dtype, &values, &[compare, select]) == expected, "{dtype}");
    }
}

#[test]
fn a_reduction_counts_only_enabled_lanes() {
    for dtype in [F16, F32, I32] {
        let lanes = 256 / dtype.bytes();
        let values = small_numbers(19 * lanes, 7);
        let sum = Instr::VReduce {
            op: VReduceOp::Sum,
            dtype,
            dst: 0,
            src: Strided::dense(0),
            repeats: 19,
            mask: (1 << 21) - 1,
        };
        let mut expected: Vec<f32> = values.chunks(lanes).map(|repeat| repeat[..21].iter().sum()).collect();
        expected.resize(24, 0.0);
        assert_eq!(compute(dtype, &values, &[sum])[..24], expected);
    }
}

#[test]
fn transpose_broadcast_and_gather_move_elements() {
    let (dtype, counting) = (I32, (0..256).map(|index| 4.0 * index as f32).collect::<Vec<_>>());
    let (dst_row_stride, src_row_stride, dst_tile_stride, src_tile_stride) = (64, 64, 0, 0);
    let transpose = Instr::VTranspose {
        dtype,
        dst: 0,
        src: 0,
        dst_row_stride,
        src_row_stride,
        dst_tile_stride,
        src_tile_stride,
        tiles: 1,
    };
    assert_eq!(compute(dtype, &counting, &[transpose])[16..19], [4.0, 68.0, 132.0]);

    let dst = Strided::dense(0);
    let broadcast = Instr::VBroadcast { dtype, dst, src: 32, repeats: 1 };
    assert_eq!(compute(dtype, &counting, &[broadcast])[6..10], [32.0, 32.0, 36.0, 36.0]);

    let gather = Instr::VGather { dtype, dst, base: 64, offsets: 32, repeats: 1, mask: 0b101 };
    assert_eq!(compute(dtype, &counting, &[gather])[..3], [96.0, 4.0, 104.0]);
}

/// Runs `instr` on 64 numbers at the start of UB, and gives as many from byte 1024.
fn packed_by(instr: Instr, values: &[f32], count: usize) -> Vec<f32> {
    let mut program = Program::default();
    program.copy_in(Space::Ub, 0, INPUT, 4 * values.len() as u64).sync(Pipe::Mte2, Pipe::V).npu(instr);
    program.sync(Pipe::V, Pipe::Mte3).copy_out(OUTPUT, 1024, 4 * count as u64);
    decode(DType::F32, program.run(1, &encode(DType::F32, values), 4 * count).unwrap().0)
}

#[test]
fn blocks_reduce_and_lanes_compress() {
    let (dtype, src, dst, repeats) = (DType::F32, Strided::dense(0), 1024, 1);
    let mut values: Vec<f32> = (0..64_u8).map(f32::from).collect();
    let sums = Instr::VBlockReduce { op: VReduceOp::Sum, dtype, dst, src, repeats, mask: 0x3ff };
    assert_eq!(packed_by(sums, &values, 3), [28.0, 17.0, 0.0]);
    let fourths = Instr::VCompressStride { dtype, dst, src, repeats, first: 1, step: 4 };
    assert_eq!(packed_by(fourths, &values, 3), [1.0, 5.0, 9.0]);
    // The bits of 1.0 are those from 23 to 29.
    values.extend([1.0, 0.0]);
    let picked = Instr::VCompress { dtype, dst, src, bits: 256, count: 2048, repeats };
    assert_eq!(packed_by(picked, &values, 8), [23.0, 24.0, 25.0, 26.0, 27.0, 28.0, 29.0, 0.0]);
    let none = Instr::VCompress { dtype, dst: 0xff_ffe0, src, bits: 256, count: 1024, repeats: 0 };
    assert_eq!(packed_by(none, &values, 8), [0.0; 8]);
}

#[test]
fn a_block_s_extremes_skip_masked_lanes_and_spread_a_nan() {
    let (dtype, src, dst, repeats, mask) = (DType::F32, Strided::dense(0), 1024, 2, 0xff_3c);
    let mut values: Vec<f32> = (0..128_u8).map(f32::from).collect();
    (values[0], values[75]) = (f32::NAN, f32::NAN);
    let cases = [
        (VReduceOp::Max, [5.0, 15.0, f32::NEG_INFINITY], 69.0),
        (VReduceOp::Min, [2.0, 8.0, f32::INFINITY], 66.0),
    ];
    for (op, first, later) in cases {
        let totals = packed_by(Instr::VBlockReduce { op, dtype, dst, src, repeats, mask }, &values, 10);
        assert_eq!((&totals[..3], totals[8]), (&first[..], later));
        assert!(totals[9].is_nan());
    }
}

#[test]
fn sorting_and_merging_keep_equal_scores_in_order() {
    let scores = (0..32_u8).map(|place| f32::from(place % 16));
    let values: Vec<f32> = scores.chain((0..32_u8).map(f32::from)).collect();
    let sort = Instr::VSort { dst: 1024, scores: 0, indices: 128, repeats: 1 };
    assert_eq!(packed_by(sort, &values, 6), [15.0, 15.0, 15.0, 31.0, 14.0, 14.0]);

    let lists = [9.0, 0.0, 5.0, 1.0, 3.0, 2.0, 1.0, 3.0, 8.0, 4.0, 5.0, 5.0, 4.0, 6.0, 0.0, 7.0];
    let (dst_stride, src_stride, length, last_length) = (0, 0, 4, 4);
    let merge = Instr::VMerge {
        dst: 1024,
        src: 0,
        repeats: 1,
        lists: 2,
        length,
        last_length,
        list_stride: 32,
        dst_stride,
        src_stride,
    };
    assert_eq!(packed_by(merge, &lists, 10), [9.0, 0.0, 8.0, 4.0, 5.0, 1.0, 5.0, 5.0, 4.0, 6.0]);
}
