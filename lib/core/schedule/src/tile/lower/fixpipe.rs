//! The way out of a split chip's Cube core.

use ge_isa::{FRACTAL_BYTES, FRACTAL_ROWS, Instr};
use ge_tensor::DType;
use itertools::{Itertools, izip};

use super::Lowering;
use super::sweeps::bits;
use crate::program::{Builder, Expr};
use crate::tile::{Extent, Op};

/// The sums between two addresses that an instruction can start at.
const ALIGNMENT: i64 = (FRACTAL_BYTES / size_of::<f32>()) as i64;

/// A dimension of rows. Its strides count elements.
struct Leg {
    valid: Expr,
    src: i64,
    dst: i64,
}

/// The rows that one instruction takes, and the loops around it.
pub struct Bursts {
    rows: Leg,
    loops: Vec<Leg>,
}

impl Bursts {
    pub fn of(op: &Op) -> Self {
        let [src, dst] = [&op.inputs[0], &op.outputs[0]].map(|view| view.dims.iter().rev().skip(1));
        let mut loops: Vec<Leg> = Vec::new();
        for (valid, src, dst) in izip!(op.extents.iter().rev().skip(1), src, dst) {
            let continues = |inner: &&mut Leg| {
                let ends = inner.valid.as_const().map(|count| [inner.src * count, inner.dst * count]);
                ends == Some([src.stride, dst.stride])
            };
            match loops.last_mut().filter(continues) {
                _ if *valid == 1.into() => {}
                Some(inner) => inner.valid = &inner.valid * valid,
                None if src.count() == 1 => loops.push(Leg { valid: valid.clone(), src: 0, dst: 0 }),
                None => loops.push(Leg { valid: valid.clone(), src: src.stride, dst: dst.stride }),
            }
        }
        let adjacent = loops.iter().position(|leg| leg.src == FRACTAL_ROWS as i64);
        let rows = adjacent.map_or(Leg { valid: 1.into(), src: 0, dst: 0 }, |index| loops.remove(index));
        loops.reverse();
        Self { rows, loops }
    }

    pub fn is_aligned(&self) -> bool {
        self.loops.iter().all(|leg| leg.src % ALIGNMENT == 0)
    }
}

impl Lowering<'_> {
    pub(super) fn fixpipe(&self, b: &mut Builder, op: &Op, scale: f64, slope: Option<f64>, atomic: bool) {
        let (sums, output, rank) = (&op.inputs[0], &op.outputs[0], op.extents.len());
        let (from, to, space) =
            (self.storage.tile(sums).dtype, self.storage.tile(output).dtype, self.storage.tile(output).space);
        let (src_bytes, dst_bytes) = (from.bytes() as i64, to.bytes() as i64);
        let (group, group_stride) = match &output.dims[..] {
            [Extent { stride, .. }, .., lanes] if output.dims.len() > rank => {
                (lanes.count(), stride * dst_bytes)
            }
            _ => (sums.dims[0].count() * FRACTAL_ROWS, 0),
        };
        let Bursts { rows, loops } = Bursts::of(op);
        let (mut src, mut dst) = (self.storage.address(sums), self.storage.address(output));
        let (src_stride, row_stride) =
            ((sums.dims[0].stride * src_bytes).into(), (rows.dst * dst_bytes).into());
        let (rows, columns) = (rows.valid, op.extents[rank - 1].clone());
        let (group, group_stride, relu) = (group.into(), group_stride.into(), slope.is_some());
        let [scale, slope] = [scale, slope.unwrap_or(0.0)].map(|factor| bits(factor.into(), DType::F32));
        b.batch(|b| {
            b.repeat_each(&loops.iter().map(|leg| leg.valid.clone()).collect_vec(), |b, indices| {
                for (leg, index) in loops.iter().zip(indices) {
                    src = src.plus(index * (leg.src * src_bytes));
                    dst = dst.plus(index * (leg.dst * dst_bytes));
                }
                macro_rules! with {
                    ($name:ident, $scale:ident) => {
                        Instr::$name {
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
                            $scale,
                        }
                    };
                }
                b.issue(match op.inputs.get(1).map(|scales| self.storage.address(scales)) {
                    Some(scales) => with!(FixPipeScaled, scales),
                    None => with!(FixPipe, scale),
                });
            });
        });
    }
}
