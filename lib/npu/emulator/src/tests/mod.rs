//! Runs small hand-assembled kernels, each with AVX2 and without.

mod checking;
mod cube;
mod image;
mod meeting;
mod scalar;
mod split;
mod timing;
mod vector;

use ge_isa::memory_map::{CODE_BASE, MAX_GM_BYTES};
use ge_isa::scalar::ScalarOp;
use ge_isa::{Instr, Opcode, Pipe, REGISTER_WORDS, Space};
use ge_target::{Takes, Target};
use ge_tensor::{DType, Tensor};

use crate::{Call, Chip, Code, Fault, KernelRun, Memory, Options};

/// The addresses of the first two regions of a memory.
const INPUT: u64 = MAX_GM_BYTES;
const OUTPUT: u64 = 2 * MAX_GM_BYTES;

#[derive(Default)]
struct Program(Vec<u32>);

impl Program {
    /// `third` is `rs2` or an immediate.
    fn scalar(&mut self, op: ScalarOp, rd: u8, rs1: u8, third: u32) -> &mut Self {
        self.0.push(op.pattern() | u32::from(rd) << 7 | u32::from(rs1) << 15 | third << 20);
        self
    }

    fn constant(&mut self, register: u8, value: u64) -> &mut Self {
        self.scalar(ScalarOp::Addi, register, 0, 0);
        for byte in value.to_be_bytes() {
            self.scalar(ScalarOp::Slli, register, register, 8).scalar(
                ScalarOp::Ori,
                register,
                register,
                byte.into(),
            );
        }
        self
    }

    fn npu(&mut self, instr: Instr) -> &mut Self {
        let encoded = instr.encode().unwrap();
        let words = encoded.pack().unwrap();
        for (pair, values) in
            words[REGISTER_WORDS..].chunks(2).enumerate().filter(|(_, pair)| pair != &[0, 0])
        {
            self.constant(5, values[0]).constant(6, values[1]).0.push(Opcode::config(pair).word([5, 6, 0]));
        }
        let registers = [0, 1, 2].map(|index| if words[usize::from(index)] == 0 { 0 } else { 5 + index });
        for (register, word) in registers.into_iter().zip(words).filter(|&(register, _)| register != 0) {
            self.constant(register, word);
        }
        self.0.push(encoded.opcode.word(registers));
        self
    }

    fn sync(&mut self, from: Pipe, to: Pipe) -> &mut Self {
        self.npu(Instr::SetFlag { from, to, id: 0 }).npu(Instr::WaitFlag { from, to, id: 0 })
    }

    fn copy_in(&mut self, to: Space, dst: u64, src: u64, bytes: u64) -> &mut Self {
        self.npu(Instr::CopyIn { to, dst, src, bursts: 1, bytes, dst_stride: 0, src_stride: 0 })
    }

    fn copy_out(&mut self, dst: u64, src: u64, bytes: u64) -> &mut Self {
        self.npu(Instr::CopyOut { atomic: None, dst, src, bursts: 1, bytes, dst_stride: 0, src_stride: 0 })
    }

    /// Runs with checking, and returns the output region.
    fn run(&self, cores: usize, input: &[u8], output_bytes: usize) -> Result<(Vec<u8>, KernelRun), Fault> {
        self.run_on(&Target::default(), (Takes::Vector, cores), true, input, output_bytes)
    }

    fn run_on(
        &self,
        target: &Target,
        (takes, cores): (Takes, usize),
        check: bool,
        input: &[u8],
        output_bytes: usize,
    ) -> Result<(Vec<u8>, KernelRun), Fault> {
        let mut words = self.0.clone();
        words.push(ScalarOp::Jalr.pattern() | 1 << 15);
        let kernel = ("k".to_owned(), CODE_BASE..CODE_BASE + 4 * words.len() as u64);
        let code = Code::new(bytemuck::cast_slice(&words).to_vec(), [kernel]).unwrap();
        let [fast, plain] = [(false, 2), (true, 1)].map(|(portable, threads)| {
            let mut memory = Memory::new();
            memory.add_constant(Tensor::from_vec(&[input.len()], input.to_vec()));
            memory.add_zeroed(output_bytes).unwrap();
            let options = Options { check, portable, threads, work_limit: 1 << 24, ..Options::default() };
            let call = Call { symbol: "k", cores, takes, arguments: &[], operands: &[] };
            let run = Chip::new(target, options).call_alone(&code, call, &mut memory)?;
            Ok((memory.read(OUTPUT, output_bytes).unwrap().to_vec(), run))
        });
        assert!(fast == plain, "the host must not change the outcome");
        fast
    }

    fn fault(&self, cores: usize) -> String {
        self.run(cores, &[0; 4096], 4096).expect_err("the kernel must fault").to_string()
    }
}

fn encode(dtype: DType, values: &[f32]) -> Vec<u8> {
    Tensor::from_vec(&[values.len()], values.to_vec()).cast(dtype).bytes().to_vec()
}

fn decode(dtype: DType, bytes: Vec<u8>) -> Vec<f32> {
    Tensor::from_bytes(dtype, &[bytes.len() / dtype.bytes()], bytes).unwrap().to_f32()
}

/// Whole numbers from -6 to 6, whose sums and products are exact in every type.
fn small_numbers(count: usize, seed: usize) -> Vec<f32> {
    (0..count).map(|index| ((index * index + index * seed + index / 7) % 13) as f32 - 6.0).collect()
}
