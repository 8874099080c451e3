//! A convolution's input: the patch that a tile of pixels reads goes to L1, and is unfolded from there.

use ge_isa::{BLOCK_BYTES, FRACTAL_BYTES, FRACTAL_ROWS, Instr, MAX_BURSTS, Space};
use ge_tensor::DType;
use itertools::Itertools;

use super::fetch::InL1;
use super::operand::Operand;
use crate::Unsupported;
use crate::nest::{Axis, Index, Patches};
use crate::program::{Address, Base, Builder, Expr};
use crate::vector::ops::bits;

/// The largest window size, stride, dilation or padding that `img2col` is given.
const MOST_STEP: usize = 1023;
/// The greatest height or width of its patch.
const MOST_LINES: usize = u16::MAX as usize;

/// The row axes of a tile: an axis of images, and those of the pixels.
pub fn rows(patches: &Patches) -> Result<Vec<Axis>, Unsupported> {
    let window = &patches.window;
    if [&window.size, &window.strides, &window.dilations, &window.before]
        .into_iter()
        .flatten()
        .any(|&step| step > MOST_STEP)
    {
        return Err(Unsupported::new("the convolution's window is too large for img2col"));
    }
    let image = patches.image.terms().filter(|term| term.1 > 0).min_by_key(|term| term.1).map(|term| term.0);
    let outermost_first =
        |index: &Index| index.terms().sorted_by_key(|term| -term.1).map(|term| term.0).collect_vec();
    Ok(image.into_iter().chain(patches.pixel.iter().flat_map(outermost_first)).collect())
}

/// What a tile of outputs reads along the rows or the columns of the input.
struct Reach {
    /// The step in GM between the lines that are loaded. A window of one line skips the others.
    skip: usize,
    stride: usize,
    /// The most lines that there can be.
    room: usize,
    first: Expr,
    lines: Expr,
    padding: Expr,
}

impl Reach {
    fn new(patches: &Patches, side: usize, origin: &Expr, extent: usize, is_whole: bool) -> Self {
        let window = &patches.window;
        let skip =
            if side == 0 && window.size[0] == 1 && window.before[0] == 0 { window.strides[0] } else { 1 };
        let (size, stride) = (patches.input_size[side].div_ceil(skip), window.strides[side] / skip);
        let needed = (extent - 1) * stride + (window.size[side] - 1) * window.dilations[side] + 1;
        let start = origin * stride - window.before[side];
        let first = start.clone().max(0).min(size);
        // Whole lines make longer bursts than the exact ones would.
        let (room, lines) = if is_whole {
            (size, size.into())
        } else {
            (needed.min(size), ((&start + needed).min(size) - &first).max(0))
        };
        Self { skip, stride, room, first, lines, padding: (Expr::from(0) - start).max(0) }
    }
}

/// The pixels in L1 for a tile of `extents`, of outputs that have these `sizes`.
pub fn footprint(patches: &Patches, extents: [usize; 2], sizes: [usize; 2]) -> [usize; 2] {
    [0, 1].map(|side| Reach::new(patches, side, &0.into(), extents[side], extents[side] == sizes[side]).room)
}

pub struct Unfolding {
    dtype: DType,
    patches: Patches,
    reach: [Reach; 2],
    images: usize,
    image_bytes: usize,
    pixels: [usize; 2],
}

/// The first input plane of the current group, and how many follow it.
pub fn group_planes(b: &Builder, operand: &Operand, patches: &Patches, column: Axis) -> (Expr, Expr) {
    let each = b.size(operand.depth) / operand.depth_granule();
    match patches.group_width {
        Some(width) => {
            let first = &b.span(column).origin / width * each;
            let is_ragged = b.size(column).div_ceil(width) * each > patches.planes;
            let count =
                if is_ragged { (Expr::from(patches.planes) - &first).min(each).max(0) } else { each.into() };
            (first, count)
        }
        None => (0.into(), each.min(patches.planes).into()),
    }
}

pub fn load(b: &mut Builder, operand: &Operand, patches: &Patches, column: Axis, slots: usize) -> InL1 {
    let (pixels, all) = (patches.pixels(|axis| b.span(axis).extent), patches.pixels(|axis| b.size(axis)));
    let reach = [0, 1].map(|side| {
        Reach::new(patches, side, &b.origin(&patches.pixel[side]), pixels[side], pixels[side] == all[side])
    });
    let [height, width] = &reach;
    b.require_at_most(height.room.max(width.room), MOST_LINES);
    let image = operand.rows.first().copied().filter(|axis| !patches.pixel_axes().contains(*axis));
    let images = image.map_or(1, |axis| b.span(axis).extent);
    let image_stride = image.map_or(0, |axis| patches.image.coefficient(axis)) * operand.dtype.bytes() as i64;

    let depth = b.span(operand.depth).clone();
    let (group, available) = group_planes(b, operand, patches, column);
    let (most_planes, skipped) =
        (depth.extent / operand.depth_granule(), &depth.origin / operand.depth_granule());
    let planes = if patches.group_width.is_some() {
        (available - &skipped).min(most_planes)
    } else {
        &depth.valid / operand.depth_granule()
    };
    let plane = height.room * width.room * BLOCK_BYTES;
    let address = b.alloc(Space::L1, images * most_planes * plane, slots);

    let gm_line = patches.input_size[1] * BLOCK_BYTES;
    let gm_plane = patches.input_size[0] * gm_line;
    let line = &width.lines * BLOCK_BYTES;
    let gm = Address::from(Base::Argument(patches.argument))
        .plus(b.origin(&patches.image) * operand.dtype.bytes())
        .plus(
            (group + skipped) * gm_plane
                + &height.first * (height.skip * gm_line)
                + &width.first * BLOCK_BYTES,
        );
    let copy = |dst, src, bursts: &Expr, bytes: &Expr, strides: [Expr; 2]| {
        let [dst_stride, src_stride] = strides;
        Instr::CopyIn {
            to: Space::L1,
            dst,
            src,
            bursts: bursts.clone(),
            bytes: bytes.clone(),
            dst_stride,
            src_stride,
        }
    };
    b.batch(|b| {
        b.repeat(images, |b, image| {
            let (dst, src) = (address.plus(image * (most_planes * plane)), gm.plus(image * image_stride));
            let (by_plane, by_line) =
                ([plane.into(), gm_plane.into()], [line.clone(), (height.skip * gm_line).into()]);
            let at = |index: &Expr, strides: &[Expr; 2]| {
                (dst.plus(index * &strides[0]), src.plus(index * &strides[1]))
            };
            if line.as_const() == Some(gm_line as i64) && height.skip == 1 {
                b.issue(copy(dst.clone(), src.clone(), &planes, &(&line * &height.lines), by_plane));
            } else if most_planes < height.room && height.room <= MAX_BURSTS {
                b.repeat(&planes, |b, index| {
                    let (dst, src) = at(index, &by_plane);
                    b.issue(copy(dst, src, &height.lines, &line, by_line));
                });
            } else {
                b.repeat(&height.lines, |b, index| {
                    let (dst, src) = at(index, &by_line);
                    b.issue(copy(dst, src, &planes, &line, by_plane));
                });
            }
        });
    });
    let unfolding = Unfolding {
        dtype: operand.dtype,
        patches: patches.clone(),
        reach,
        images,
        image_bytes: most_planes * plane,
        pixels,
    };
    InL1 { address, plane, depth_origin: depth.origin, unfolding: Some(unfolding) }
}

impl Unfolding {
    pub fn emit(&self, b: &mut Builder, tile: &InL1, dst: &Address, k_start: Expr, k_blocks: Expr) {
        let ([height, width], window) = (&self.reach, &self.patches.window);
        let rows = self.pixels[0] * self.pixels[1];
        b.batch(|b| {
            b.repeat(self.images, |b, image| {
                b.issue(Instr::Img2Col {
                    dtype: self.dtype,
                    dst: dst.plus(image * &k_blocks * (rows.div_ceil(FRACTAL_ROWS) * FRACTAL_BYTES)),
                    src: tile.address.plus(image * self.image_bytes),
                    height: height.lines.clone(),
                    width: width.lines.clone(),
                    plane_stride: tile.plane.into(),
                    pad_top: height.padding.clone(),
                    pad_left: width.padding.clone(),
                    out_width: self.pixels[1].into(),
                    kernel_h: window.size[0].into(),
                    kernel_w: window.size[1].into(),
                    stride_h: height.stride.into(),
                    stride_w: width.stride.into(),
                    dilation_h: window.dilations[0].into(),
                    dilation_w: window.dilations[1].into(),
                    rows: rows.into(),
                    k_start,
                    k_blocks,
                    pad_value: bits(self.patches.pad_value, self.dtype),
                });
            });
        });
    }
}
