//! What each instruction costs.

use ge_isa::{Access, Instr, Space, VBinaryOp, VUnaryOp};
use ge_tensor::DType;

use crate::Target;

const BLOCK: u64 = ge_isa::BLOCK_BYTES as u64;
const FRACTAL: u64 = ge_isa::FRACTAL_BYTES as u64;

/// An instruction holds its pipe for `busy` cycles, and its result is visible `latency` later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    pub busy: u64,
    pub latency: u64,
}

impl Target {
    /// What `instr` costs its pipe, if it need not wait for DRAM. Issuing it costs the scalar unit an
    /// instruction besides. The cost of one that the chip [lacks](Self::runs) means nothing.
    #[inline]
    pub fn cost<A>(&self, instr: &Instr<A, u64>) -> Cost {
        let costs = &self.costs;
        let on_chip_move = |bytes: u64, rate: u64| (bytes.div_ceil(rate.max(1)), costs.on_chip_latency);
        let reshaping = |cycles: u64| (cycles * costs.reshape_percent).div_ceil(100);
        let unary = |repeats| (costs.unary_cycles * repeats, costs.unary_latency);
        let binary = |repeats| (costs.binary_cycles * repeats, costs.binary_latency);
        let (busy, latency) = match *instr {
            Instr::Fail { .. } => return Cost { busy: costs.scalar_cycles, latency: 0 },
            Instr::SyncAll {} => return Cost { busy: 0, latency: costs.sync_all_latency },
            Instr::SetFlag { .. }
            | Instr::WaitFlag { .. }
            | Instr::Barrier { .. }
            | Instr::Mark { .. }
            | Instr::CrossWait { .. } => {
                return Cost { busy: costs.flag_cycles, latency: 0 };
            }
            Instr::CrossSet { .. } => {
                let latency = self.split.as_ref().map_or(0, |split| split.cross_latency);
                return Cost { busy: costs.flag_cycles, latency };
            }
            Instr::LoadBias { count, .. } => {
                let rate = self.split.as_ref().map_or(0, |split| split.l1_to_bias_rate);
                on_chip_move(count.next_multiple_of(16) * 4, rate)
            }
            Instr::FixPipe { space, rows, columns, .. }
            | Instr::FixPipeScaled { space, rows, columns, .. } => {
                let latency = if space == Space::Gm { costs.gm_latency } else { costs.on_chip_latency };
                (self.fixpipe_cycles(instr, sum_bytes(rows, columns)), latency)
            }
            Instr::MmadI4 { m, k, n, .. } => (
                costs.mmad_cycles * m.div_ceil(16) * k.div_ceil(2 * BLOCK) * n.div_ceil(16),
                costs.mmad_latency,
            ),
            Instr::CopyIn { bursts, bytes, .. } => {
                (gm_move(bursts, bytes, self.gm_read_rate), costs.gm_latency)
            }
            Instr::LoadNz { rows, bytes, .. } | Instr::LoadImage { bursts: rows, bytes, .. } => {
                (reshaping(gm_move(rows, bytes, self.gm_read_rate)), costs.gm_latency)
            }
            Instr::CopyOut { bursts, bytes, .. } => {
                (gm_move(bursts, bytes, self.gm_write_rate), costs.gm_latency)
            }
            Instr::FillL1 { bytes, .. } => on_chip_move(whole_blocks(bytes), costs.fill_rate),
            Instr::CopyToL1 { bursts, bytes, .. } => {
                on_chip_move(bursts * whole_blocks(bytes), self.ub_to_l1_rate)
            }
            Instr::CopyToUb { bursts, bytes, .. } => {
                on_chip_move(bursts * whole_blocks(bytes), self.l1_to_ub_rate)
            }
            Instr::LoadA { dtype, rows, depth, .. } => {
                on_chip_move(rows.div_ceil(16) * blocks(depth, dtype) * FRACTAL, self.l1_to_l0a_rate)
            }
            Instr::LoadB { dtype, rows, depth, .. } => {
                on_chip_move(rows.div_ceil(16) * blocks(depth, dtype) * FRACTAL, self.l1_to_l0b_rate)
            }
            Instr::Img2Col { rows, k_blocks, .. } => {
                on_chip_move(rows.div_ceil(16) * k_blocks * FRACTAL, self.l1_to_l0a_rate)
            }
            Instr::Mmad { dtype, m, k, n, .. } | Instr::MmadBias { dtype, m, k, n, .. } => {
                let each = if dtype == DType::F32 { costs.mmad_f32_cycles } else { costs.mmad_cycles };
                (each * m.div_ceil(16) * blocks(k, dtype) * n.div_ceil(16), costs.mmad_latency)
            }
            Instr::Drain { rows, columns, .. } => {
                (sum_bytes(rows, columns).div_ceil(self.l0c_to_ub_rate.max(1)), costs.drain_latency)
            }
            Instr::VUnary { op, dtype, repeats, .. } => match op {
                VUnaryOp::Copy | VUnaryOp::Abs | VUnaryOp::Relu | VUnaryOp::Reciprocal => unary(repeats),
                VUnaryOp::Not => binary(repeats),
                VUnaryOp::Exp | VUnaryOp::Ln | VUnaryOp::Sqrt | VUnaryOp::Rsqrt => {
                    let each = if dtype == DType::F32 { costs.exp_f32_cycles } else { costs.exp_f16_cycles };
                    (each * repeats, costs.exp_latency)
                }
            },
            Instr::VFill { repeats, .. }
            | Instr::VScalar { repeats, .. }
            | Instr::VConvert { repeats, .. }
            | Instr::VConvertI4 { repeats, .. }
            | Instr::VCompareScalar { repeats, .. }
            | Instr::VSelectScalar { repeats, .. } => unary(repeats),
            Instr::VBinary { op: VBinaryOp::Div, dtype, repeats, .. } => {
                let each = if dtype == DType::F16 { costs.div_f16_cycles } else { costs.div_f32_cycles };
                (each * repeats, costs.div_latency)
            }
            Instr::VBroadcast { repeats, .. } | Instr::VTranspose { tiles: repeats, .. } => {
                (costs.transpose_cycles * repeats, costs.transpose_latency)
            }
            Instr::VBinary { repeats, .. }
            | Instr::VCompare { repeats, .. }
            | Instr::VSelect { repeats, .. } => binary(repeats),
            Instr::VReduce { repeats, .. } => (costs.reduce_cycles * repeats, costs.reduce_latency),
            Instr::VBlockReduce { repeats, .. } => {
                (costs.block_reduce_cycles * repeats, costs.block_reduce_latency)
            }
            Instr::VCompress { repeats, .. } | Instr::VCompressStride { repeats, .. } => {
                (costs.compress_cycles * repeats, costs.compress_latency)
            }
            Instr::VSort { repeats, .. } => (costs.sort_cycles * repeats, costs.sort_latency),
            Instr::VMerge { repeats, lists, length, last_length, .. } => {
                let pairs = lists.saturating_sub(1) * length + last_length;
                (
                    costs.merge_cycles * repeats * pairs.div_ceil(ge_isa::SORTED_PAIRS as u64),
                    costs.sort_latency,
                )
            }
            Instr::VGather { dtype, repeats, .. } => {
                let each = if dtype.bytes() == 4 { costs.gather_32_cycles } else { costs.gather_16_cycles };
                (each * repeats, costs.gather_latency)
            }
        };
        Cost { busy: busy.max(costs.least_busy_cycles), latency }
    }

    /// The longer of reading and writing.
    fn fixpipe_cycles<A>(&self, instr: &Instr<A, u64>, mut read_bytes: u64) -> u64 {
        let Some(split) = &self.split else { return 0 };
        let (mut gm_cycles, mut l1_bytes) = (0, 0);
        instr.footprints(|_, part| match (part.space, part.access) {
            (Space::Gm, _) => {
                gm_cycles +=
                    gm_move(part.inner.count * part.outer.count, part.bytes, split.cube_gm_write_rate);
            }
            (Space::L1, Access::Write) => l1_bytes += part.total_bytes(),
            (Space::L1, Access::Read) => read_bytes += part.total_bytes(),
            _ => {}
        });
        read_bytes.div_ceil(split.fix_read_rate).max(gm_cycles).max(l1_bytes.div_ceil(split.fix_to_l1_rate))
    }
}

/// Accumulators are read as whole fractals.
fn sum_bytes(rows: u64, columns: u64) -> u64 {
    rows.next_multiple_of(16) * columns.next_multiple_of(16) * 4
}

fn whole_blocks(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK)
}

fn blocks(elements: u64, dtype: DType) -> u64 {
    (elements * dtype.bytes() as u64).div_ceil(BLOCK)
}

fn gm_move(bursts: u64, bytes: u64, rate: u64) -> u64 {
    bursts * whole_blocks(bytes).div_ceil(rate)
}

#[cfg(test)]
mod tests {
    use ge_isa::{FULL_MASK, Strided};

    use super::*;

    fn busy(instr: Instr) -> u64 {
        Target::default().cost(&instr).busy
    }

    #[test]
    fn each_burst_rounds_up_to_blocks_and_cycles() {
        // 100 bytes are 4 blocks, which take 2 cycles at 114 bytes a cycle.
        let (dst, src, dst_stride, src_stride) = (0, 0, 128, 100);
        assert_eq!(
            busy(Instr::CopyIn { to: Space::Ub, dst, src, bursts: 10, bytes: 100, dst_stride, src_stride }),
            20
        );
        assert_eq!(busy(Instr::LoadNz { dst, src, rows: 10, bytes: 100, dst_stride, src_stride }), 28);
    }

    #[test]
    fn an_f16_division_takes_twice_as_long() {
        let (op, at) = (VBinaryOp::Div, Strided::dense(0));
        let divide =
            |dtype| busy(Instr::VBinary { op, dtype, dst: at, a: at, b: at, repeats: 3, mask: FULL_MASK });
        assert_eq!([DType::F32, DType::I32, DType::F16].map(divide), [12, 12, 24]);
    }

    #[test]
    fn each_key_of_an_instruction_changes_some_cost() {
        let instrs = (0..1 << 11).filter_map(|opcode| Instr::from_opcode(ge_isa::Opcode(opcode)));
        let instrs: Vec<_> = instrs.flat_map(|blank| [blank, blank.map(|_, _, _| 0, |_| 64)]).collect();
        let all_costs = |target: Target| instrs.iter().map(|instr| target.cost(instr)).collect::<Vec<_>>();
        // The timeline applies the others.
        let elsewhere = ["queue_depth", "scalar_on_chip_cycles", "scalar_gm_cycles", "gm_miss_latency"];
        let keys = crate::Costs::KEYS.iter().map(|(key, _)| *key).take_while(|&key| key != "launch_us");
        for key in keys.filter(|key| !elsewhere.contains(key)) {
            let changed = Target::from_toml(&format!("base = 'ascend310p'\n{key} = 9")).unwrap();
            assert!(all_costs(changed) != all_costs(Target::default()), "{key}");
        }
    }

    #[test]
    fn fixpipe_takes_the_longer_of_reading_and_writing() {
        let target = Target::built_in("ascend910b4").unwrap();
        let cost = |space, to, row_stride, group, group_stride| {
            let (from, relu, atomic, rows, columns) = (DType::F32, false, false, 32, 64);
            let (dst, src, src_stride, slope, scale) = (0, 0, 2048, 0, 0);
            let Cost { busy, latency } = target.cost(&Instr::FixPipe {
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
            });
            (busy, latency)
        };
        // Reading takes 32 cycles. A row of 128 bytes takes 2 at 86 bytes a cycle, however it is described.
        assert_eq!(cost(Space::Gm, DType::F16, 1000, 64, 0), (64, 150));
        assert_eq!(cost(Space::Gm, DType::F16, 1000, 16, 32), (64, 150));
        // Each of 4 groups is one burst of 1024 bytes.
        assert_eq!(cost(Space::Gm, DType::F16, 32, 16, 4096), (4 * 12, 150));
        assert_eq!(cost(Space::L1, DType::I8, 32, 32, 1024), (32, 10));
        assert_eq!(cost(Space::L1, DType::F32, 32, 8, 1024), (64, 10));
    }

    #[test]
    fn the_cube_pays_for_whole_fractals() {
        let mmad =
            |dtype| busy(Instr::Mmad { dtype, dst: 0, a: 0, b: 0, m: 17, k: 64, n: 16, accumulate: 0 });
        assert_eq!([DType::I8, DType::F16, DType::F32].map(mmad), [4, 8, 32]);
    }
}
