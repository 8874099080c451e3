//! Cube and Vector cores apart: FixPipe, the bias table, int4 and counters.

use ge_isa::memory_map::UB_BASE;
use ge_isa::scalar::ScalarOp;
use ge_isa::{FULL_MASK, Instr, Pipe, Space, Strided};
use ge_target::{Takes, Target};
use ge_tensor::DType::{self, F16, F32, I8, I32};

use super::{INPUT, OUTPUT, Program, decode, encode, small_numbers};
use crate::Fault;

const M: u64 = 19;
const K: u64 = 32;
const N: u64 = 21;
/// Where the second operand and a vector of a value for each column lie, in the input and in L1.
const B: u64 = 4096;
const COLUMNS: u64 = 8192;

fn output(program: &Program, takes: Takes, input: &[u8], bytes: u64) -> Result<Vec<u8>, Fault> {
    let target = Target::built_in("ascend910b4").unwrap();
    Ok(program.run_on(&target, (takes, 1), true, input, bytes as usize)?.0)
}

#[track_caller]
fn assert_fault(program: &Program, takes: Takes, parts: &[&str]) {
    let message = output(program, takes, &[0; 4096], 4096).unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

fn input(parts: [Vec<u8>; 3]) -> Vec<u8> {
    parts.into_iter().flat_map(|part| part.into_iter().chain(std::iter::repeat(0)).take(B as usize)).collect()
}

/// Has both operands in L0, and the columns' values in L1.
fn loaded(dtype: DType) -> Program {
    let (mut program, transposed, depth) = (Program::default(), false, K);
    let [a_stride, b_stride] = [(0, M), (B, N)]
        .map(|(at, rows)| program.load_matrix(at, INPUT + at, rows, K * dtype.bytes() as u64));
    program.copy_in(Space::L1, COLUMNS, INPUT + COLUMNS, 4 * N).sync(Pipe::Mte2, Pipe::Mte1);
    program.npu(Instr::LoadA { dtype, transposed, dst: 0, src: 0, rows: M, depth, src_stride: a_stride });
    program.npu(Instr::LoadB { dtype, transposed, dst: 0, src: B, rows: N, depth, src_stride: b_stride });
    program
}

fn multiplied() -> Program {
    let mut program = loaded(F16);
    let mmad = Instr::Mmad { dtype: F16, dst: 0, a: 0, b: 0, m: M, k: K, n: N, accumulate: 0 };
    program.sync(Pipe::Mte1, Pipe::M).npu(mmad).sync(Pipe::M, Pipe::Fix);
    program
}

/// The input in f16, and the sums by rows.
fn example(columns: Vec<u8>) -> (Vec<u8>, Vec<f32>) {
    let (a, b) = (small_numbers((M * K) as usize, 1), small_numbers((N * K) as usize, 2));
    let dot = |(a, b): (&[f32], &[f32])| a.iter().zip(b).map(|(a, b)| a * b).sum();
    let sums = itertools::iproduct!(a.chunks(K as usize), b.chunks(K as usize)).map(dot).collect();
    (input([encode(F16, &a), encode(F16, &b), columns]), sums)
}

/// All the sums, times 1, to the output. The strides are those of rows, of a group and between groups.
fn fixpipe([from, to]: [DType; 2], [row_stride, group, group_stride]: [u64; 3], atomic: bool) -> Instr {
    let (space, relu, slope, scale) = (Space::Gm, false, 0, 1.0_f32.to_bits().into());
    let (dst, src, rows, columns, src_stride) = (OUTPUT, 0, M, N, 2048);
    Instr::FixPipe {
        space,
        from,
        to,
        relu,
        atomic,
        dst,
        src,
        rows,
        columns,
        src_stride,
        row_stride,
        group,
        group_stride,
        slope,
        scale,
    }
}

#[test]
fn fixpipe_writes_a_window_of_rows_or_of_groups_and_nothing_else() {
    let (input, sums) = example(Vec::new());
    for (to, places @ [row_stride, group, group_stride]) in
        [(F16, [46, N, 0]), (F16, [32, 16, 640]), (F32, [32, 8, 640])]
    {
        let size = to.bytes() as u64;
        let mut expected = vec![0.0; 2048 / to.bytes()];
        for ((row, column), &sum) in itertools::iproduct!(0..M, 0..N).zip(&sums) {
            expected[((row * row_stride + column / group * group_stride) / size + column % group) as usize] =
                sum;
        }
        let target = Target::built_in("ascend910b4").unwrap();
        let (bytes, run) = multiplied()
            .npu(fixpipe([F32, to], places, false))
            .run_on(&target, (Takes::Cube, 1), true, &input, 2048)
            .unwrap();
        assert_eq!(decode(to, bytes), expected);
        assert_eq!(
            run.writes.ranges().iter().map(|range| range.end - range.start).sum::<u64>(),
            M * N * size
        );
    }
}

#[test]
fn sums_start_from_the_bias_table() {
    let bias = small_numbers(N as usize, 3);
    for dtype in [F16, F32] {
        let (input, sums) = example(encode(dtype, &bias));
        let mut program = loaded(F16);
        program.npu(Instr::LoadBias { dtype, dst: 64, src: COLUMNS, count: N }).sync(Pipe::Mte1, Pipe::M);
        program.npu(Instr::MmadBias { dtype: F16, dst: 0, a: 0, b: 0, bias: 64, m: M, k: K, n: N });
        program.sync(Pipe::M, Pipe::Fix).npu(fixpipe([F32; 2], [4 * N, N, 0], false));
        let got = decode(F32, output(&program, Takes::Cube, &input, 4 * M * N).unwrap());
        assert!(got.into_iter().eq(sums.iter().zip(bias.iter().cycle()).map(|(sum, bias)| sum + bias)));
    }
}

#[test]
fn fixpipe_scales_each_column_leaks_and_adds() {
    let scales = small_numbers(N as usize, 3);
    let (input, sums) = example(encode(F32, &scales));
    let mut program = multiplied();
    program.npu(fixpipe([F32; 2], [4 * N, N, 0], false)).npu(Instr::FixPipeScaled {
        space: Space::Gm,
        from: F32,
        to: F32,
        relu: true,
        atomic: true,
        dst: OUTPUT,
        src: 0,
        scales: COLUMNS,
        rows: M,
        columns: N,
        src_stride: 2048,
        row_stride: 4 * N,
        group: N,
        group_stride: 0,
        slope: 0.25_f32.to_bits().into(),
    });
    let expected =
        sums.iter().zip(scales.iter().cycle()).map(|(sum, scale)| sum + (sum * scale).max(sum * scale / 4.0));
    assert!(decode(F32, output(&program, Takes::Cube, &input, 4 * M * N).unwrap()).into_iter().eq(expected));
}

#[test]
fn fixpipe_feeds_a_second_product_through_l1() {
    let (input, sums) = example(Vec::new());
    let (mut program, dtype, at) = (multiplied(), F16, 0x8000);
    program.npu(Instr::FixPipe {
        space: Space::L1,
        from: F32,
        to: dtype,
        relu: true,
        atomic: false,
        dst: at,
        src: 0,
        rows: M,
        columns: N,
        src_stride: 2048,
        row_stride: 32,
        group: 16,
        group_stride: 32 * M,
        slope: 0,
        scale: 0.5_f32.to_bits().into(),
    });
    program.sync(Pipe::Fix, Pipe::Mte1);
    program.npu(Instr::LoadA {
        dtype,
        transposed: false,
        dst: 0,
        src: at,
        rows: M,
        depth: K,
        src_stride: 32 * M,
    });
    program.sync(Pipe::Mte1, Pipe::M).npu(Instr::Mmad {
        dtype,
        dst: 0,
        a: 0,
        b: 0,
        m: M,
        k: K,
        n: N,
        accumulate: 0,
    });
    program.sync(Pipe::M, Pipe::Fix).npu(fixpipe([F32; 2], [4 * N, N, 0], false));
    // The first product has 21 columns, and the rest of its last block is zero.
    let b = small_numbers((N * K) as usize, 2);
    let dot = |(a, b): (&[f32], &[f32])| a.iter().zip(b).map(|(a, b)| a.max(0.0) / 2.0 * b).sum::<f32>();
    let expected = itertools::iproduct!(sums.chunks(N as usize), b.chunks(K as usize)).map(dot);
    assert!(decode(F32, output(&program, Takes::Cube, &input, 4 * M * N).unwrap()).into_iter().eq(expected));
}

fn pack_int4(values: &[f32]) -> Vec<u8> {
    values.chunks(2).map(|pair| (pair[0] as i8 as u8 & 15) | (pair[1] as i8 as u8) << 4).collect()
}

#[test]
fn int4_multiplies_and_converts() {
    let (a, b) = (small_numbers((2 * M * K) as usize, 1), small_numbers((2 * N * K) as usize, 2));
    let input = input([pack_int4(&a), pack_int4(&b), Vec::new()]);
    let mut product = loaded(I8);
    product.sync(Pipe::Mte1, Pipe::M).npu(Instr::MmadI4 {
        dst: 0,
        a: 0,
        b: 0,
        m: M,
        k: 2 * K,
        n: N,
        accumulate: 0,
    });
    product.sync(Pipe::M, Pipe::Fix).npu(fixpipe([I32, F32], [4 * N, N, 0], false));
    let dot = |(a, b): (&[f32], &[f32])| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let expected = itertools::iproduct!(a.chunks(2 * K as usize), b.chunks(2 * K as usize)).map(dot);
    assert!(decode(F32, output(&product, Takes::Cube, &input, 4 * M * N).unwrap()).into_iter().eq(expected));

    let mut convert = Program::default();
    convert.copy_in(Space::Ub, 0, INPUT, 128).sync(Pipe::Mte2, Pipe::V);
    convert.npu(Instr::VConvertI4 { dst: Strided::dense(512), src: 0, repeats: 2, mask: FULL_MASK });
    convert.sync(Pipe::V, Pipe::Mte3).copy_out(OUTPUT, 512, 512);
    assert_eq!(decode(F16, convert.run(1, &input, 512).unwrap().0), a[..256]);
}

#[test]
fn what_a_core_lacks_is_a_trap() {
    let only = |instr| {
        let mut program = Program::default();
        program.npu(instr);
        program
    };
    let to_l1 = Instr::CopyToL1 { dst: 0, src: 0, bursts: 1, bytes: 32, dst_stride: 0, src_stride: 0 };
    assert_fault(&only(to_l1), Takes::Vector, &["trap", "ascend910b4 has no such path"]);
    let fix = fixpipe([F32; 2], [4 * N, N, 0], false);
    assert_fault(&only(fix), Takes::Vector, &["trap", "vector core 0", "the other kind of core"]);
    assert!(only(fix).fault(1).contains("only a split chip has it"));
    assert_fault(
        Program::default().copy_in(Space::Ub, 0, INPUT, 32),
        Takes::Cube,
        &["cube core 0", "the other kind"],
    );
    assert_fault(
        Program::default().constant(28, UB_BASE).scalar(ScalarOp::Lw, 6, 28, 0),
        Takes::Cube,
        &["only its stack and GM"],
    );
    assert_fault(&only(Instr::CrossWait { id: 0 }), Takes::Cube, &["whole groups"]);
    assert_fault(&only(Instr::CrossWait { id: 11 }), Takes::Groups, &["11 counters"]);
}

/// One program for a group, whose cores are 0, 1 and 2.
fn group(cube: &Program, vector: &Program) -> Program {
    let mut program = Program::default();
    // The Vector cores jump over the Cube's part.
    program.scalar(ScalarOp::Auipc, 28, 0, 0).constant(29, 4 * (22 + cube.0.len() as u64));
    program.scalar(ScalarOp::Add, 28, 28, 29).scalar(ScalarOp::Beq, 8, 10, 0).scalar(
        ScalarOp::Jalr,
        0,
        28,
        0,
    );
    program.0.extend(&cube.0);
    program.scalar(ScalarOp::Jalr, 0, 1, 0).0.extend(&vector.0);
    program
}

/// The Cube core passes 1 to 20 through one word. Each Vector core adds them up, after that word.
fn ring(says_full: bool, says_free: bool) -> Program {
    let (mut cube, mut vector) = (Program::default(), Program::default());
    let hand_over = |from: &mut Program, to: &mut Program, id| {
        from.npu(Instr::CrossSet { pipe: Pipe::S, id });
        to.npu(Instr::CrossWait { id });
    };
    cube.constant(28, OUTPUT);
    vector.constant(28, OUTPUT);
    for value in 1..=20 {
        cube.scalar(ScalarOp::Addi, 29, 0, value).scalar(ScalarOp::Sw, 0, 28, 29);
        if says_full {
            hand_over(&mut cube, &mut vector, 3);
        }
        vector.scalar(ScalarOp::Lw, 29, 28, 0).scalar(ScalarOp::Add, 30, 30, 29);
        if says_free {
            hand_over(&mut vector, &mut cube, 3);
        }
    }
    vector.scalar(ScalarOp::Slli, 29, 10, 2).scalar(ScalarOp::Add, 28, 28, 29).scalar(
        ScalarOp::Sw,
        0,
        28,
        30,
    );
    group(&cube, &vector)
}

#[test]
fn values_follow_the_counters_around_a_ring() {
    assert_eq!(decode(I32, output(&ring(true, true), Takes::Groups, &[], 12).unwrap()), [20.0, 210.0, 210.0]);
}

#[test]
fn a_ring_without_either_counter_is_a_hazard_and_still_ends() {
    for (says_full, says_free) in [(false, false), (true, false), (false, true)] {
        assert_fault(
            &ring(says_full, says_free),
            Takes::Groups,
            &["hazard", "cube core 0", "vector core 1", "no cross_set"],
        );
    }
    let target = Target::built_in("ascend910b4").unwrap();
    ring(false, false).run_on(&target, (Takes::Groups, 1), false, &[], 12).unwrap();
}

#[test]
fn a_cross_set_covers_only_its_own_pipe() {
    let (input, sums) = example(Vec::new());
    let passed = |pipe| {
        let (mut cube, mut vector) = (multiplied(), Program::default());
        cube.npu(fixpipe([F32; 2], [4 * N, N, 0], false)).npu(Instr::CrossSet { pipe, id: 0 });
        vector.npu(Instr::CrossWait { id: 0 }).copy_in(Space::Ub, 0, OUTPUT, 4 * M * N);
        output(&group(&cube, &vector), Takes::Groups, &input, 4 * M * N)
    };
    assert_eq!(decode(F32, passed(Pipe::Fix).unwrap()), sums);
    assert!(passed(Pipe::M).unwrap_err().to_string().contains("which pipe fix of cube core 0 writes"));
}

#[test]
fn a_set_may_not_overtake_that_of_another_pipe() {
    let mut vector = Program::default();
    vector.copy_in(Space::Ub, 0, INPUT, 32).sync(Pipe::Mte2, Pipe::Mte3).copy_out(OUTPUT, 0, 32);
    vector.npu(Instr::CrossSet { pipe: Pipe::Mte3, id: 0 }).npu(Instr::CrossSet { pipe: Pipe::V, id: 0 });
    assert_fault(
        &group(&Program::default(), &vector),
        Takes::Groups,
        &["hazard", "may set counter 0 before pipe mte3"],
    );
}

#[test]
fn a_deadlock_says_what_each_core_waits_for() {
    let (mut cube, mut vector) = (Program::default(), Program::default());
    cube.npu(Instr::CrossWait { id: 0 });
    vector.npu(Instr::SyncAll {});
    insta::assert_snapshot!(output(&group(&cube, &vector), Takes::Groups, &[], 0).unwrap_err(), @r"
    trap in kernel k: deadlock: cube core 0 waits at 0x10054 for counter 0 from vector core 1 and vector core 2; vector core 1 waits at 0x1005c for a sync_all; vector core 2 waits at 0x1005c for a sync_all
      help: each cross_wait needs a cross_set of the same id, and a Cube core's needs one from each of its Vector cores
    ");
}

#[test]
fn sets_that_nobody_waits_for_overflow() {
    let set = Instr::CrossSet { pipe: Pipe::S, id: 0 };
    let (mut sixteen, mut endless) = (Program::default(), Program::default());
    for _ in 0..16 {
        sixteen.npu(set);
    }
    endless.scalar(ScalarOp::Auipc, 28, 0, 0).npu(set).scalar(ScalarOp::Jalr, 0, 28, 0);
    for cube in [sixteen, endless] {
        assert_fault(&group(&cube, &Program::default()), Takes::Groups, &["trap", "cube core 0", "above 15"]);
    }
}
