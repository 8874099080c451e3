//! The lane-wise instructions of the Vector unit. Each loads a chunk of repeats, computes on
//! 32-bit lanes, and stores the results.

use ge_isa::{BLOCK_BYTES, Instr, MAX_REPEATS, REPEAT_BYTES, Strided, VBinaryOp, VScalarOp, VUnaryOp};
use ge_tensor::DType;

use super::arithmetic::{binary, compare, pack_bits, reduce, select, shift, unary};
use super::convert::{convert, unpack_int4};
use super::walk::{Groups, Walk, load, store};
use super::{CHUNK, Parts, Scratch, Units};
use crate::host::{Host, Lanes};
use crate::rounding::widen;

/// An operand that is read.
#[derive(Clone, Copy)]
enum Source {
    None,
    Vector(Strided, DType),
    /// The bits of one element, for every lane.
    Scalar(u64, DType),
}

/// What one chunk of an instruction sees.
struct Chunk<'a> {
    ub: &'a [u8],
    first_repeat: usize,
    a: &'a [Lanes],
    b: &'a [Lanes],
    out: &'a mut [Lanes],
}

/// The Vector unit, set up for one instruction.
struct Pass<'a> {
    host: Host,
    ub: &'a mut [u8],
    scratch: &'a mut Scratch,
    groups: Groups,
    repeats: usize,
    /// Whether `out` starts as the destination's own lanes.
    reads_destination: bool,
}

/// The unsigned type of the same width, which loads and stores leave as it is.
fn raw(dtype: DType) -> DType {
    if dtype.bytes() == 4 { DType::U32 } else { DType::U16 }
}

impl Pass<'_> {
    /// Calls `compute` on each chunk, and stores what it leaves in `out` if there is a destination.
    fn run(&mut self, dst: Option<(Strided, DType)>, sources: [Source; 2], compute: &mut dyn FnMut(Chunk)) {
        let Self { host, ref groups, repeats, .. } = *self;
        if groups.count == 0 {
            return;
        }
        let walk = |operand, dtype| (Walk::new(operand, dtype, groups), dtype);
        let dst = dst.map(|(operand, dtype)| walk(operand, dtype));
        let walks = sources.map(|source| match source {
            Source::Vector(operand, dtype) => Some(walk(operand, dtype)),
            Source::None | Source::Scalar(..) => None,
        });

        // Repeats take effect in order, which shows only if one reads what an earlier one wrote.
        let mut read = walks.iter().flatten().chain(dst.iter().filter(|_| self.reads_destination));
        let in_order = repeats > 1
            && dst.as_ref().is_some_and(|(dst, _)| read.any(|(source, _)| dst.feeds(source, repeats)));
        let step = if in_order { 1 } else { repeats.min(CHUNK / groups.count) };

        let Scratch { a, b, out } = &mut *self.scratch;
        if let Source::Scalar(bits, dtype) = sources[1] {
            let lane = if dtype == DType::F16 { widen(bits, dtype).to_bits() } else { bits as u32 };
            b[..step * groups.count].fill([lane; 8]);
        }
        for first_repeat in (0..repeats).step_by(step) {
            let count = step.min(repeats - first_repeat) * groups.count;
            let (ub, out) = (&*self.ub, &mut out[..count]);
            let a = fetch(host, ub, &walks[0], first_repeat, &mut a[..count]);
            let b = fetch(host, ub, &walks[1], first_repeat, &mut b[..count]);
            if let Some((walk, dtype)) = dst.as_ref().filter(|_| self.reads_destination) {
                load(host, ub, walk, first_repeat, *dtype, out);
            }
            compute(Chunk { ub, first_repeat, a, b, out });
            if let Some((walk, dtype)) = &dst {
                store(host, self.ub, walk, first_repeat, *dtype, out);
            }
        }
    }

    fn binary(&mut self, op: VBinaryOp, dtype: DType, dst: Strided, a: Strided, b: impl Fn(DType) -> Source) {
        let dtype = if matches!(op, VBinaryOp::And | VBinaryOp::Or) { raw(dtype) } else { dtype };
        let host = self.host;
        self.reads_destination = op == VBinaryOp::MulAdd;
        self.run(Some((dst, dtype)), [Source::Vector(a, dtype), b(dtype)], &mut |chunk| {
            binary(host, chunk.out, chunk.a, chunk.b, op, dtype.is_float());
        });
    }

    fn compare(&mut self, predicate: ge_isa::Comparison, dtype: DType, bits: u64, sources: [Source; 2]) {
        let (host, groups) = (self.host, self.groups);
        let mut packed = [0; (MAX_REPEATS + 1) * REPEAT_BYTES / 16];
        self.run(None, sources, &mut |chunk| {
            compare(host, chunk.out, chunk.a, chunk.b, predicate, dtype.is_float());
            pack_bits(host, &mut packed[chunk.first_repeat * groups.per_repeat..], chunk.out, &groups);
        });
        let bytes = (self.repeats * groups.per_repeat).next_multiple_of(BLOCK_BYTES);
        self.ub[bits as usize..][..bytes].copy_from_slice(&packed[..bytes]);
    }

    fn select(&mut self, dst: (Strided, DType), bits: u64, sources: [Source; 2]) {
        let (host, groups) = (self.host, self.groups);
        self.run(Some(dst), sources, &mut |chunk| {
            let bits = &chunk.ub[bits as usize + chunk.first_repeat * groups.per_repeat..];
            select(host, chunk.out, bits, chunk.a, chunk.b, &groups);
        });
    }

    fn reduce(&mut self, op: ge_isa::VReduceOp, dtype: DType, dst: u64, src: Strided) {
        let (host, groups) = (self.host, self.groups);
        let mut totals: [Lanes; MAX_REPEATS.div_ceil(8)] = [[0; 8]; _];
        self.run(None, [Source::Vector(src, dtype), Source::None], &mut |chunk| {
            let out = &mut totals.as_flattened_mut()[chunk.first_repeat..][..chunk.a.len() / groups.count];
            reduce(host, out, chunk.a, &groups, op, dtype.is_float());
        });
        let whole_blocks = (self.repeats * dtype.bytes()).next_multiple_of(BLOCK_BYTES);
        let walk = Walk::new(Strided::dense(dst), dtype, &Groups::new(dtype, ge_isa::FULL_MASK));
        store(host, self.ub, &walk, 0, dtype, &totals[..whole_blocks / (8 * dtype.bytes())]);
    }
}

#[inline]
fn fetch<'a>(
    host: Host,
    ub: &'a [u8],
    source: &Option<(Walk, DType)>,
    first_repeat: usize,
    spare: &'a mut [Lanes],
) -> &'a [Lanes] {
    if let Some((walk, dtype)) = source {
        if let Some(lanes) = walk.in_place(ub, first_repeat, *dtype, spare.len()) {
            return lanes;
        }
        load(host, ub, walk, first_repeat, *dtype, spare);
    }
    spare
}

impl Units<'_> {
    pub(super) fn vector(&mut self, instr: &Instr) {
        use Source::{Scalar, Vector};
        let (host, Parts { ub, scratch, .. }) = (self.host, self.buffers.parts());
        let pass = move |widest, mask, repeats: u64| {
            let (ub, scratch) = (ub, scratch);
            Pass {
                host,
                ub,
                scratch,
                groups: Groups::new(widest, mask),
                repeats: repeats as usize,
                reads_destination: false,
            }
        };
        match *instr {
            Instr::VFill { dtype, dst, repeats, value, mask } => {
                let sources = [Source::None, Scalar(value, raw(dtype))];
                pass(dtype, mask, repeats).run(Some((dst, raw(dtype))), sources, &mut |chunk| {
                    chunk.out.copy_from_slice(chunk.b);
                });
            }
            Instr::VUnary { op, dtype, dst, src, repeats, mask } => {
                let dtype = if matches!(op, VUnaryOp::Copy | VUnaryOp::Not) { raw(dtype) } else { dtype };
                pass(dtype, mask, repeats).run(
                    Some((dst, dtype)),
                    [Vector(src, dtype), Source::None],
                    &mut |chunk| {
                        unary(host, chunk.out, chunk.a, op, dtype.is_float());
                    },
                );
            }
            Instr::VBinary { op, dtype, dst, a, b, repeats, mask } => {
                pass(dtype, mask, repeats).binary(op, dtype, dst, a, |dtype| Vector(b, dtype));
            }
            Instr::VScalar { op, dtype, dst, src, repeats, scalar, mask } => {
                let mut pass = pass(dtype, mask, repeats);
                if let Some(op) = as_binary(op) {
                    return pass.binary(op, dtype, dst, src, |dtype| Scalar(scalar, dtype));
                }
                let dtype = if dtype.is_float() { raw(dtype) } else { dtype };
                pass.run(Some((dst, dtype)), [Vector(src, dtype), Source::None], &mut |chunk| {
                    shift(
                        host,
                        chunk.out,
                        chunk.a,
                        scalar as u32,
                        op == VScalarOp::ShiftLeft,
                        dtype.is_signed(),
                    );
                });
            }
            Instr::VConvert { from, to, rounding, dst, src, repeats, mask } => {
                let widest = if from.bytes() > to.bytes() { from } else { to };
                pass(widest, mask, repeats).run(
                    Some((dst, to)),
                    [Vector(src, from), Source::None],
                    &mut |chunk| {
                        convert(host, chunk.out, chunk.a, from, to, rounding);
                    },
                );
            }
            Instr::VConvertI4 { dst, src, repeats, mask } => {
                let mut pass = pass(DType::F16, mask, repeats);
                let groups = pass.groups;
                pass.run(Some((dst, DType::F16)), [Source::None; 2], &mut |chunk| {
                    let words = chunk.ub[src as usize..].as_chunks().0;
                    unpack_int4(host, chunk.out, &words[chunk.first_repeat * groups.per_repeat..], &groups);
                });
            }
            Instr::VCompare { predicate, dtype, bits, a, b, repeats, mask } => {
                pass(dtype, mask, repeats).compare(
                    predicate,
                    dtype,
                    bits,
                    [Vector(a, dtype), Vector(b, dtype)],
                );
            }
            Instr::VCompareScalar { predicate, dtype, bits, src, repeats, scalar, mask } => {
                pass(dtype, mask, repeats).compare(
                    predicate,
                    dtype,
                    bits,
                    [Vector(src, dtype), Scalar(scalar, dtype)],
                );
            }
            Instr::VSelect { dtype, dst, bits, a, b, repeats, mask } => {
                let dtype = raw(dtype);
                pass(dtype, mask, repeats).select((dst, dtype), bits, [Vector(a, dtype), Vector(b, dtype)]);
            }
            Instr::VSelectScalar { dtype, dst, bits, src, repeats, scalar, mask } => {
                let dtype = raw(dtype);
                pass(dtype, mask, repeats).select(
                    (dst, dtype),
                    bits,
                    [Vector(src, dtype), Scalar(scalar, dtype)],
                );
            }
            Instr::VReduce { op, dtype, dst, src, repeats, mask } => {
                pass(dtype, mask, repeats).reduce(op, dtype, dst, src)
            }
            _ => unreachable!("{} is not lane-wise", instr.mnemonic()),
        }
    }
}

/// The two-operand form of an op, which shifts lack.
fn as_binary(op: VScalarOp) -> Option<VBinaryOp> {
    match op {
        VScalarOp::Add => Some(VBinaryOp::Add),
        VScalarOp::Mul => Some(VBinaryOp::Mul),
        VScalarOp::Min => Some(VBinaryOp::Min),
        VScalarOp::Max => Some(VBinaryOp::Max),
        VScalarOp::And => Some(VBinaryOp::And),
        VScalarOp::Or => Some(VBinaryOp::Or),
        VScalarOp::ShiftLeft | VScalarOp::ShiftRight => None,
    }
}
