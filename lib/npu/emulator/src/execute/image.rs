//! `load_image`: preprocesses camera bytes on their way into L1.

use std::ops::Range;

use ge_aipp::Settings;
use ge_isa::{BLOCK_BYTES, FailCode, Instr};

use super::Units;
use crate::fault::{Fault, Outcome};
use crate::gm_move::Move;
use crate::memory::Memory;

/// The images and settings in global memory, and the tensor that they stand for.
struct Images<'a> {
    memory: &'a Memory,
    address: u64,
    bytes: u64,
    settings: u64,
    settings_stride: u64,
    /// The channels, height and width.
    shape: [u64; 3],
    reads: &'a mut Vec<Move>,
    /// The image whose settings were read last, and those.
    current: Option<(u64, Settings)>,
}

impl Units<'_> {
    pub(super) fn load_image(&mut self, instr: &Instr) -> Outcome {
        let Instr::LoadImage {
            dst,
            images,
            settings,
            bursts,
            bytes,
            dst_stride,
            src_stride,
            first,
            channels,
            height,
            width,
            settings_stride,
            images_bytes,
        } = *instr
        else {
            unreachable!("{} loads no image", instr.mnemonic())
        };
        let (memory, reads, shape) = (self.memory, &mut *self.other_reads, [channels, height, width]);
        let mut images = Images {
            memory,
            address: images,
            bytes: images_bytes,
            settings,
            settings_stride,
            shape,
            reads,
            current: None,
        };
        for burst in 0..bursts {
            let blocks = &mut self.buffers.parts().l1[(dst + burst * dst_stride) as usize..]
                [..(bytes as usize).next_multiple_of(BLOCK_BYTES)];
            blocks.fill(0);
            let mut rest: &mut [f32] = bytemuck::cast_slice_mut(&mut blocks[..bytes as usize]);
            let mut element = (first + burst * src_stride) / 4;
            while !rest.is_empty() {
                let count = rest.len().min((width - element % width) as usize);
                let (row, later) = rest.split_at_mut(count);
                images.fill_row(row, element)?;
                (rest, element) = (later, element + count as u64);
            }
        }
        Ok(())
    }
}

impl Images<'_> {
    fn read(&mut self, address: u64, len: usize) -> Outcome<Vec<u8>> {
        let window = self.memory.window(address, len as u64, false)?;
        let mut bytes = vec![0; len];
        window.read(0, &mut bytes);
        self.reads.push(Move::single(address, len as u64));
        Ok(bytes)
    }

    /// Settings may come from the user, so reading outside the images is the user's error.
    fn read_image(&mut self, range: Range<i128>) -> Outcome<Vec<u8>> {
        if range.start < 0 || range.end > self.bytes.into() || range.is_empty() {
            let value = if range.start < 0 { range.start } else { range.end - 1 } as i64;
            return Err(Box::new(Fault::Fail {
                code: FailCode::IndexOutOfRange as u64,
                value,
                limit: self.bytes as i64,
            }));
        }
        self.read(self.address.wrapping_add(range.start as u64), (range.end - range.start) as usize)
    }

    fn settings_of(&mut self, image: u64) -> Outcome<Settings> {
        if let Some((_, settings)) = self.current.filter(|&(current, _)| current == image) {
            return Ok(settings);
        }
        let bytes =
            self.read(self.settings.wrapping_add(image * self.settings_stride), 4 * Settings::WORDS)?;
        let settings = Settings::from_words(bytemuck::pod_read_unaligned(&bytes));
        self.current = Some((image, settings));
        Ok(settings)
    }

    /// Computes part of one row of the tensor, from its element number `element`.
    fn fill_row(&mut self, out: &mut [f32], element: u64) -> Outcome {
        let [channels, height, width] = self.shape;
        let (image, channel) =
            (element / width / height / channels, (element / width / height % channels) as usize);
        let settings = self.settings_of(image)?;
        out.fill(settings.pad_value);

        // Wide enough for any settings, however wrong.
        let [source, crop, before, after] =
            [settings.source, settings.crop, settings.pad_before, settings.pad_after]
                .map(|pair| pair.map(i128::from));
        let (size, row, first) = (
            [height, width].map(i128::from),
            i128::from(element / width % height),
            i128::from(element % width),
        );
        let columns = first.max(before[1])..(first + out.len() as i128).min(size[1] - after[1]);
        if row < before[0] || row >= size[0] - after[0] || columns.is_empty() {
            return Ok(());
        }
        let [source_height, source_width] =
            [0, 1].map(|axis| if source[axis] == 0 { size[axis] } else { source[axis] });
        let (area, pixel_bytes) = (source_height * source_width, i128::from(settings.pixel_bytes));
        let start = i128::from(image)
            .wrapping_mul(area * pixel_bytes + (area >> 1) * i128::from(settings.subsampled))
            as i64;
        let (start, y) = (i128::from(start), row - before[0] + crop[0]);
        let place = |byte: usize, column: i128| {
            let (x, offset) = (column - before[1] + crop[1], i128::from(settings.offsets[byte]));
            match byte > 0 && settings.subsampled != 0 {
                true => start + area + (y >> 1) * source_width + (x >> 1) * 2 + offset,
                false => start + (y * source_width + x) * pixel_bytes + offset,
            }
        };

        // The bytes that share a plane are read together.
        let mut sums = vec![i64::from(settings.bias[channel]); (columns.end - columns.start) as usize];
        for plane in if settings.subsampled == 0 { [0..3, 3..3] } else { [0..1, 1..3] } {
            let ends =
                || plane.clone().flat_map(|byte| [place(byte, columns.start), place(byte, columns.end - 1)]);
            let Some((lowest, highest)) = ends().min().zip(ends().max()) else { continue };
            let bytes = self.read_image(lowest..highest + 1)?;
            for byte in plane {
                for (sum, column) in sums.iter_mut().zip(columns.clone()) {
                    *sum += i64::from(settings.matrix[channel][byte])
                        * i64::from(bytes[(place(byte, column) - lowest) as usize]);
                }
            }
        }
        for (out, sum) in out[(columns.start - first) as usize..].iter_mut().zip(sums) {
            *out = ((sum >> 8).clamp(0, 255) as f32 - settings.subtract[channel]) * settings.scale[channel];
        }
        Ok(())
    }
}
