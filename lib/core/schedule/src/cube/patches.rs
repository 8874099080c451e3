//! A convolution's input: the patch that a tile of pixels reads goes to L1, and is unfolded from there.

use ge_isa::{Space, block_lanes};
use ge_ops::Scalar;

use super::operand::Operand;
use crate::nest::{Axis, Patches};
use crate::tile::{Base, Builder, Expr, Extent, Kind, Op, Unfolding, View};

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
        let valid = patches.valid_size[side].clone().div_ceil(skip);
        let first = start.clone().max(0).min(&valid);
        // Whole lines make longer bursts than the exact ones would.
        let (room, lines) = if is_whole {
            (size, valid)
        } else {
            (needed.min(size), ((&start + needed).min(valid) - &first).max(0))
        };
        Self { skip, stride, room, first, lines, padding: (Expr::from(0) - start).max(0) }
    }
}

/// The pixels in L1 for a tile of `extents`, of outputs that have these `sizes`.
pub fn footprint(patches: &Patches, extents: [usize; 2], sizes: [usize; 2]) -> [usize; 2] {
    [0, 1].map(|side| Reach::new(patches, side, &0.into(), extents[side], extents[side] == sizes[side]).room)
}

/// An operand's tile in L1.
pub struct InL1 {
    /// `[planes, rows, C0]`, or a convolution's patch.
    pub tile: View,
    pub depth_origin: Expr,
    pub patch: Option<Patch>,
}

/// What unfolding a patch in L1 needs to know.
pub struct Patch {
    unfolding: Unfolding,
    reach: [Reach; 2],
    images: usize,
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

pub fn load(
    b: &mut Builder,
    operand: &Operand,
    patches: &Patches,
    column: Axis,
    slots: Option<usize>,
) -> InL1 {
    let (pixels, all) = (patches.pixels(|axis| b.span(axis).extent), patches.pixels(|axis| b.size(axis)));
    let reach = [0, 1].map(|side| {
        Reach::new(patches, side, &b.origin(&patches.pixel[side]), pixels[side], pixels[side] == all[side])
    });
    let [height, width] = &reach;
    let image = operand.rows.first().copied().filter(|axis| !patches.pixel_axes().contains(*axis));
    let images = image.map_or(1, |axis| b.span(axis).extent);
    let valid_images =
        image.filter(|&axis| b.is_ranged(axis)).map_or(images.into(), |axis| b.span(axis).valid.clone());
    let image_stride = image.map_or(0, |axis| patches.image.coefficient(axis));

    let depth = b.span(operand.depth).clone();
    let (group, available) = group_planes(b, operand, patches, column);
    let (most_planes, skipped) =
        (depth.extent / operand.depth_granule(), &depth.origin / operand.depth_granule());
    let planes = if patches.group_width.is_some() {
        (available - &skipped).min(most_planes)
    } else {
        &depth.valid / operand.depth_granule()
    };
    let c0 = block_lanes(operand.dtype);
    let shape = vec![images, most_planes, height.room, width.room, c0];
    let tile = b.alloc(operand.name(Space::L1), Space::L1, operand.dtype, shape);
    b.set_slots(tile.base, slots);

    let gm_line = patches.input_size[1] * c0;
    let (gm_plane, line_step) = (patches.input_size[0] * gm_line, height.skip * gm_line);
    let gm = View {
        base: Base::Argument(patches.argument),
        offset: b.origin(&patches.image)
            + (group + skipped) * gm_plane
            + &height.first * line_step
            + &width.first * c0,
        dims: vec![
            Extent::new(&valid_images, image_stride),
            Extent::new(planes, gm_plane as i64),
            Extent::new(&height.lines, line_step as i64),
            Extent::new(&width.lines, c0 as i64),
            Extent::new(c0, 1),
        ],
    };
    b.push(Op::new(Kind::Load { is_packed: true }, [gm], tile.clone()));
    if images > 1 && valid_images != images.into() {
        let held = [valid_images].into_iter().chain(tile.sizes().into_iter().skip(1));
        b.push(Op::new(Kind::Pad(Scalar::Int(0).cast(operand.dtype)), [], tile.clone()).over(held));
    }
    let window = &patches.window;
    let unfolding = Unfolding {
        window: [window.size[0], window.size[1]],
        strides: [height.stride, width.stride],
        dilations: [window.dilations[0], window.dilations[1]],
        pad_value: patches.pad_value,
    };
    InL1 { tile, depth_origin: depth.origin, patch: Some(Patch { unfolding, reach, images, pixels }) }
}

impl Patch {
    /// The op that takes so much `depth` of it, from number `first`.
    pub fn unfold(&self, l1: &View, l0: &View, first: Expr, depth: Expr) -> Op {
        let [height, width] = &self.reach;
        Op::new(Kind::Img2Col(self.unfolding.clone()), [l1.clone()], l0.clone())
            .over([self.images.into(), self.pixels[0].into(), self.pixels[1].into(), depth])
            .at([&height.lines, &width.lines, &height.padding, &width.padding, &first])
    }
}
