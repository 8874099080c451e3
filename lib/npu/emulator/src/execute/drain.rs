//! Takes sums out of L0C: `drain` to UB, and `fixpipe` to L1 or global memory.

use bytemuck::{cast_slice, cast_slice_mut};
use ge_isa::{BLOCK_BYTES, Instr, Rounding, Space};
use ge_tensor::DType;

use super::arithmetic::{canonical, map1, relu};
use super::convert::convert;
use super::walk::{Walk, store};
use super::{CHUNK, Parts, Scratch, Sums, Units};
use crate::fault::Outcome;
use crate::host::{Host, Lanes, simd_fn};

/// Sums, and what becomes of each.
struct Source<'a> {
    l0c: &'a [Lanes],
    stride: usize,
    rows: usize,
    columns: usize,
    from: DType,
    to: DType,
    scale: Scale,
    /// What negative values are multiplied by, with a ReLU.
    slope: Option<f32>,
}

enum Scale {
    One(f32),
    ByColumn(Vec<f32>),
}

/// Where elements of `size` bytes go.
#[derive(Clone, Copy)]
struct Places {
    size: usize,
    row_stride: usize,
    group: usize,
    group_stride: usize,
}

impl Places {
    #[inline]
    fn of_column(self, column: usize) -> usize {
        column / self.group * self.group_stride + column % self.group * self.size
    }
}

impl Units<'_> {
    pub(super) fn drain(&mut self, instr: &Instr, sums: &mut Sums) -> Outcome {
        let (host, Parts { ub, l1, l0c, staged, scratch, .. }) = (self.host, self.buffers.parts());
        let (Instr::Drain {
            from,
            to,
            relu,
            dst,
            src,
            rows,
            columns,
            src_stride,
            row_stride,
            group,
            group_stride,
            ..
        }
        | Instr::FixPipe {
            from,
            to,
            relu,
            dst,
            src,
            rows,
            columns,
            src_stride,
            row_stride,
            group,
            group_stride,
            ..
        }
        | Instr::FixPipeScaled {
            from,
            to,
            relu,
            dst,
            src,
            rows,
            columns,
            src_stride,
            row_stride,
            group,
            group_stride,
            ..
        }) = *instr
        else {
            unreachable!("{} does not read L0C", instr.mnemonic())
        };
        let [src, rows, columns, stride, row_stride, group, group_stride] =
            [src, rows, columns, src_stride, row_stride, group, group_stride].map(|n| n as usize);
        let float = |bits: u64| f32::from_bits(bits as u32);
        let (space, scale, slope) = match *instr {
            Instr::Drain { scale, .. } => (Space::Ub, Scale::One(float(scale)), 0),
            Instr::FixPipe { space, scale, slope, .. } => (space, Scale::One(float(scale)), slope),
            Instr::FixPipeScaled { space, scales, slope, .. } => {
                (space, Scale::ByColumn(cast_slice(&l1[scales as usize..][..4 * columns]).to_vec()), slope)
            }
            _ => unreachable!("it is one of these three"),
        };
        let (l0c, slope) = (cast_slice(&l0c[src..]), relu.then_some(float(slope)));
        let source = Source { l0c, stride, rows, columns, from, to, scale, slope };
        let size = to.bytes();
        let places = Places { size, row_stride, group, group_stride };
        if space != Space::Gm {
            let buffer = if space == Space::Ub { ub } else { l1 };
            source.write(host, scratch, &mut buffer[dst as usize..], places);
            return Ok(());
        }

        let pitch = (columns * size).next_multiple_of(BLOCK_BYTES);
        staged.resize(staged.len().max(rows * pitch / BLOCK_BYTES), [0; 8]);
        let staged: &mut [u8] = cast_slice_mut(staged);
        source.write(
            host,
            scratch,
            staged,
            Places { size, row_stride: pitch, group: usize::MAX, group_stride: 0 },
        );
        for column in (0..columns).step_by(group) {
            let (start, bytes) = (dst + places.of_column(column) as u64, group.min(columns - column) * size);
            let window = self.memory.window(start, ((rows - 1) * row_stride + bytes) as u64, true)?;
            for row in 0..rows {
                let burst = &staged[row * pitch + column * size..][..bytes];
                match instr.atomic_type() {
                    Some(dtype) => sums.push(start + (row * row_stride) as u64, dtype, burst),
                    None => window.write(row * row_stride, burst),
                }
            }
        }
        Ok(())
    }
}

impl Source<'_> {
    /// Also zeroes the rest of each row's last block.
    fn write(&self, host: Host, scratch: &mut Scratch, dst: &mut [u8], places: Places) {
        let Self { rows, columns, to, .. } = *self;
        if !(columns * places.size).is_multiple_of(BLOCK_BYTES) {
            let last_block = places.of_column(columns - 1) / BLOCK_BYTES * BLOCK_BYTES;
            (0..rows).for_each(|row| dst[last_block + row * places.row_stride..][..BLOCK_BYTES].fill(0));
        }
        for first_row in (0..rows).step_by(CHUNK / 2) {
            let vectors = 2 * (rows - first_row).min(CHUNK / 2);
            for column in (0..columns).step_by(16) {
                let sums = &self.l0c[column / 16 * self.stride / BLOCK_BYTES + 2 * first_row..][..vectors];
                let mut values = &mut scratch.a[..vectors];
                let scaled_type = self.scale(host, values, sums, column);
                if scaled_type != DType::F32 || !to.is_float() {
                    convert(host, &mut scratch.out[..vectors], values, scaled_type, to, Rounding::Nearest);
                    values = &mut scratch.out[..vectors];
                }
                let mask = ge_isa::first_lanes(columns - column) as u16;
                let pair = [places.of_column(column), places.of_column(column + 8)];
                store(host, dst, &Walk::of_pairs(pair, places.row_stride, mask), first_row, to, values);
            }
        }
    }

    /// Scales and activates the 16 columns from `column` on. Returns the type of `out`.
    #[inline]
    fn scale(&self, host: Host, out: &mut [Lanes], sums: &[Lanes], column: usize) -> DType {
        let scales = match &self.scale {
            &Scale::One(scale) if self.slope.is_none_or(|slope| slope == 0.0) => {
                scale_alike(host, out, sums, self.from, scale, self.slope.is_some());
                return if scale == 1.0 { self.from } else { DType::F32 };
            }
            &Scale::One(scale) => [scale; 16],
            Scale::ByColumn(all) => {
                std::array::from_fn(|lane| all.get(column + lane).copied().unwrap_or(0.0))
            }
        };
        scale_each(host, out, sums, self.from, scales, self.slope);
        DType::F32
    }
}

simd_fn!(
    /// Gives f32, except that i32 sums with a scale of 1 stay exact.
    fn scale_alike(out: &mut [Lanes], sums: &[Lanes], from: DType, scale: f32, with_relu: bool) {
        match (from, with_relu) {
            (DType::I32, _) if scale == 1.0 => {
                let lowest = if with_relu { 0 } else { i32::MIN };
                map1(out, sums, |sum: i32| sum.max(lowest));
            }
            (DType::I32, true) => map1(out, sums, |sum: i32| canonical(relu(sum as f32 * scale))),
            (DType::I32, false) => map1(out, sums, |sum: i32| canonical(sum as f32 * scale)),
            (_, true) => map1(out, sums, |sum: f32| canonical(relu(sum * scale))),
            (_, false) => map1(out, sums, |sum: f32| canonical(sum * scale)),
        }
    }
);

simd_fn!(
    fn scale_each(out: &mut [Lanes], sums: &[Lanes], from: DType, scales: [f32; 16], slope: Option<f32>) {
        let rows = out.as_flattened_mut().chunks_exact_mut(16).zip(sums.as_flattened().chunks_exact(16));
        for (out, sums) in rows {
            for ((out, &sum), scale) in out.iter_mut().zip(sums).zip(scales) {
                let value = scale * if from == DType::I32 { sum as i32 as f32 } else { f32::from_bits(sum) };
                let value = match slope {
                    Some(0.0) => relu(value),
                    Some(slope) if value < 0.0 => value * slope,
                    _ => value,
                };
                *out = canonical(value).to_bits();
            }
        }
    }
);
