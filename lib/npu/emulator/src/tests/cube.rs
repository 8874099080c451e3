use ge_isa::{Instr, Pipe, Space};
use ge_tensor::DType;

use super::{INPUT, OUTPUT, Program, decode, encode, small_numbers};

const TYPES: [DType; 4] = [DType::F32, DType::F16, DType::Bf16, DType::I8];
const B_IN_L1: u64 = 0x40000;

impl Program {
    /// Multiplies what is in L0A and L0B, adds the same again, halves it and writes it row-major.
    fn multiply_and_write(&mut self, dtype: DType, m: u64, k: u64, n: u64) {
        self.sync(Pipe::Mte1, Pipe::M);
        for accumulate in [0, 1] {
            self.npu(Instr::Mmad { dtype, dst: 0, a: 0, b: 0, m, k, n, accumulate });
        }
        let (group, bytes) = (n.next_multiple_of(8), n * 4);
        self.sync(Pipe::M, Pipe::V).npu(Instr::Drain {
            from: if dtype == DType::I8 { DType::I32 } else { DType::F32 },
            to: DType::F32,
            relu: false,
            dst: 0,
            src: 0,
            rows: m,
            columns: n,
            src_stride: m.next_multiple_of(16) * 64,
            row_stride: group * 4,
            group,
            group_stride: 0,
            scale: 0.5_f32.to_bits().into(),
        });
        let (dst, src_stride) = (OUTPUT, group * 4);
        self.sync(Pipe::V, Pipe::Mte3);
        self.npu(Instr::CopyOut {
            atomic: None,
            dst,
            src: 0,
            bursts: m,
            bytes,
            dst_stride: bytes,
            src_stride,
        });
    }

    /// Loads a row-major matrix into L1, and returns the stride of its columns of blocks.
    pub(super) fn load_matrix(&mut self, dst: u64, src: u64, rows: u64, bytes: u64) -> u64 {
        self.npu(Instr::LoadNz { dst, src, rows, bytes, dst_stride: rows * 32, src_stride: bytes });
        rows * 32
    }
}

#[test]
fn ragged_products_are_exact_in_every_type_and_orientation() {
    for (dtype, transposed, m) in TYPES.into_iter().flat_map(|dtype| [(dtype, false, 71), (dtype, true, 19)])
    {
        let (k, n, size) = (45, 37, dtype.bytes() as u64);
        let (a, b) = (small_numbers(m * k, 1), small_numbers(n * k, 2));
        let at = |matrix: &[f32], row: usize, depth: usize| match transposed {
            true => matrix[depth * (matrix.len() / k) + row],
            false => matrix[row * k + depth],
        };
        let expected: Vec<f32> =
            (0..m * n).map(|i| (0..k).map(|d| at(&a, i / n, d) * at(&b, i % n, d)).sum()).collect();

        let [m, depth, n] = [m, k, n].map(|size| size as u64);
        let mut program = Program::default();
        let [a_stride, b_stride] =
            [(0, INPUT, m), (B_IN_L1, INPUT + m * depth * size, n)].map(|(dst, src, rows)| {
                let (lines, across) = if transposed { (depth, rows) } else { (rows, depth) };
                program.load_matrix(dst, src, lines, across * size)
            });
        program.sync(Pipe::Mte2, Pipe::Mte1);
        program.npu(Instr::LoadA { dtype, transposed, dst: 0, src: 0, rows: m, depth, src_stride: a_stride });
        program.npu(Instr::LoadB {
            dtype,
            transposed,
            dst: 0,
            src: B_IN_L1,
            rows: n,
            depth,
            src_stride: b_stride,
        });
        program.multiply_and_write(dtype, m, depth, n);

        let (output, _) = program.run(1, &encode(dtype, &[a, b].concat()), expected.len() * 4).unwrap();
        assert!(decode(DType::F32, output) == expected, "{dtype}, transposed: {transposed}");
    }
}

#[test]
fn img2col_convolves_with_stride_dilation_and_a_pad_value() {
    for dtype in TYPES {
        // Two planes of 9 by 7 pixels, a 3 by 2 kernel, and 5 by 7 outputs.
        let (c0, size) = (32 / dtype.bytes(), dtype.bytes() as u64);
        let (m, k, n) = (35, 12 * c0, 16);
        let (image, weights) = (small_numbers(2 * 63 * c0, 3), small_numbers(n * k, 4));
        let unfolded = |row: usize, depth: usize| {
            let (plane, tap) = (depth / c0 / 6, depth / c0 % 6);
            let (y, x) = ((row / 7 * 2 + tap / 2).wrapping_sub(1), (row % 7 + tap % 2 * 2).wrapping_sub(1));
            if y < 9 && x < 7 { image[(plane * 63 + y * 7 + x) * c0 + depth % c0] } else { 3.0 }
        };
        let expected: Vec<f32> =
            (0..m * n).map(|i| (0..k).map(|d| unfolded(i / n, d) * weights[i % n * k + d]).sum()).collect();

        let [m, depth, n] = [m, k, n].map(|size| size as u64);
        let mut program = Program::default();
        program.copy_in(Space::L1, 0, INPUT, 2 * 63 * 32);
        let src_stride = program.load_matrix(B_IN_L1, INPUT + 2 * 63 * 32, n, depth * size);
        program.sync(Pipe::Mte2, Pipe::Mte1).npu(Instr::Img2Col {
            dtype,
            dst: 0,
            src: 0,
            height: 9,
            width: 7,
            plane_stride: 63 * 32,
            pad_top: 1,
            pad_left: 1,
            out_width: 7,
            kernel_h: 3,
            kernel_w: 2,
            stride_h: 2,
            stride_w: 1,
            dilation_h: 1,
            dilation_w: 2,
            rows: m,
            k_start: 0,
            k_blocks: 12,
            pad_value: encode(dtype, &[3.0]).iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        });
        program.npu(Instr::LoadB {
            dtype,
            transposed: false,
            dst: 0,
            src: B_IN_L1,
            rows: n,
            depth,
            src_stride,
        });
        program.multiply_and_write(dtype, m, depth, n);

        let (output, run) =
            program.run(1, &encode(dtype, &[&image[..], &weights].concat()), expected.len() * 4).unwrap();
        assert!(decode(DType::F32, output) == expected, "{dtype}");
        assert_eq!(run.cube_macs, 2 * 48 * depth * n);
    }
}
