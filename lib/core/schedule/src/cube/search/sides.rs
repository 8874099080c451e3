//! The rows and the columns that a tile can have, and what loading their operands costs.

use ge_isa::{BLOCK_BYTES, FRACTAL_ROWS, Instr, Space, block_lanes};
use ge_target::Target;
use itertools::Itertools;

use super::vector_work::VectorWork;
use crate::cube::operand::{Operand, Source};
use crate::cube::products::{Chain, Product, Products};
use crate::cube::tiling::COLUMNS;
use crate::cube::{CubeStage, patches};
use crate::nest::{Axis, Nest};

/// The most rows or columns in a tile.
const LONGEST: usize = 1024;

/// Some operands' tiles, for all of the depth.
#[derive(Clone, Copy, Default)]
pub struct Panel {
    pub l1_bytes: f64,
    pub load_cycles: f64,
}

impl std::iter::Sum for Panel {
    fn sum<I: Iterator<Item = Self>>(panels: I) -> Self {
        panels.fold(Self::default(), |sum, panel| Self {
            l1_bytes: sum.l1_bytes + panel.l1_bytes,
            load_cycles: sum.load_cycles + panel.load_cycles,
        })
    }
}

/// The rows or the columns of a tile.
pub struct Side {
    pub extents: Vec<(Axis, usize)>,
    pub tiles: usize,
    /// In L0, so a multiple of 16.
    pub length: usize,
    /// For each chain, its operands on this side.
    pub panels: Vec<Panel>,
}

impl Chain {
    pub(super) fn side(&self, which: usize) -> impl Iterator<Item = &Operand> {
        self.operands()
            .enumerate()
            .filter(move |(index, _)| (*index).min(COLUMNS) == which)
            .map(|(_, operand)| operand)
    }
}

/// The ways to take a run of the side's axes: one axis is divided, and those inside it are whole.
pub fn all(stage: &CubeStage, target: &Target, which: usize) -> Vec<Side> {
    let axes = stage.axes(which);
    let whole = axes.iter().map(|&axis| stage.nest.size(axis)).collect_vec();
    let mut boxes = vec![whole.clone()];
    for (index, &axis) in axes.iter().enumerate() {
        let inner = &whole[index + 1..];
        for extent in extents_along(stage, axis, inner.iter().product()) {
            boxes.push([&vec![1; index], &[extent][..], inner].concat());
        }
    }
    let is_legal = |extents: &Vec<usize>| {
        axes.iter()
            .zip(extents)
            .all(|(&axis, &extent)| extent <= LONGEST && stage.extent_rule(axis, extent).is_ok())
    };
    let sides =
        boxes.into_iter().unique().filter(is_legal).map(|extents| Side::new(stage, target, which, &extents));
    sides.filter(|side| side.length <= LONGEST).collect()
}

/// Extents that divide `axis` about evenly, where each entry of it stands for `inner` rows.
fn extents_along(stage: &CubeStage, axis: Axis, inner: usize) -> impl Iterator<Item = usize> {
    let (size, least) = (stage.nest.size(axis), stage.granule(axis));
    let granule = if inner == 1 { least.max(FRACTAL_ROWS) } else { least };
    // Lengths get sparser as they grow.
    let fractals = std::iter::successors(Some(1), |&fractals| Some(fractals + 1 + fractals / 8));
    let lengths = fractals.map(|fractals| fractals * FRACTAL_ROWS).take_while(|&length| length < LONGEST);
    let even = move |length: usize| size.div_ceil(size.div_ceil(length / inner)).next_multiple_of(granule);
    let evenly = lengths.chain([LONGEST / 2, LONGEST]).filter(move |&length| length >= inner).map(even);
    let group = stage.products.group_width().filter(|_| axis == stage.products.column);
    evenly.chain([granule]).chain(group).map(move |extent| extent.min(size))
}

impl Side {
    /// With these `extents` along the side's axes.
    pub fn new(stage: &CubeStage, target: &Target, which: usize, extents: &[usize]) -> Self {
        let extents = stage.axes(which).iter().copied().zip(extents.iter().copied()).collect_vec();
        let extent = |axis: Axis| extents.iter().find(|dim| dim.0 == axis).map_or(1, |dim| dim.1);
        let operands = stage.products.chains.iter().flat_map(|chain| chain.side(which));
        let length = operands.map(|operand| operand.row_strides(extent).1).fold(1, usize::max);
        let of_chain = |chain: &Chain| {
            chain.side(which).map(|operand| panel(&stage.nest, target, operand, &extent)).sum()
        };
        Self {
            tiles: extents.iter().map(|&(axis, extent)| stage.nest.size(axis).div_ceil(extent)).product(),
            length: length.next_multiple_of(FRACTAL_ROWS),
            panels: stage.products.chains.iter().map(of_chain).collect(),
            extents,
        }
    }

    pub fn l1_bytes(&self) -> f64 {
        self.panels.iter().map(|panel| panel.l1_bytes).sum()
    }
}

fn panel(nest: &Nest, target: &Target, operand: &Operand, extent: &impl Fn(Axis) -> usize) -> Panel {
    let (dst, src, dst_stride, src_stride) = ((), (), 0, 0);
    let copy = |bursts: usize, bytes: usize| Instr::CopyIn {
        to: Space::L1,
        dst,
        src,
        bursts: bursts as u64,
        bytes: bytes as u64,
        dst_stride,
        src_stride,
    };
    let as_fractals = |rows: usize, bytes: usize| Instr::LoadNz {
        dst,
        src,
        rows: rows as u64,
        bytes: bytes as u64,
        dst_stride,
        src_stride,
    };

    let (depth, size, c0) = (nest.size(operand.depth), operand.dtype.bytes(), block_lanes(operand.dtype));
    let rows: usize = operand.rows.iter().map(|&axis| extent(axis)).product();
    let (across, along) = if operand.transposed { (depth, rows) } else { (rows, depth) };
    let mut bytes = across * along.next_multiple_of(c0) * size;
    let mut prologue_cycles = 0.0;
    let load = match &operand.source {
        Source::Patches(patches) => {
            let pixels = patches.pixels(extent);
            let [height, width] = patches::footprint(patches, pixels, patches.pixels(|axis| nest.size(axis)));
            let (images, planes) = (rows / (pixels[0] * pixels[1]), depth / operand.depth_granule());
            bytes = images * planes * height * width * BLOCK_BYTES;
            copy(images * planes * height, width * BLOCK_BYTES)
        }
        Source::Stored(access) if access.blocked.is_some() => copy(along.div_ceil(c0), across * BLOCK_BYTES),
        Source::Stored(_) => as_fractals(across, along * size),
        Source::Computed(prologue) => {
            prologue_cycles = VectorWork::of(&prologue.steps).per_element * (rows * depth) as f64;
            if let Some(products) = &prologue.products {
                let (weight_bytes, cube_cycles) = inner_work(nest, target, products, rows);
                (bytes, prologue_cycles) = (bytes + weight_bytes, prologue_cycles + cube_cycles);
            }
            copy(1, operand.narrow().map_or(bytes, |narrow| rows * depth * narrow.bits / 8))
        }
        Source::Supplied => copy(0, 0),
    };
    Panel { l1_bytes: bytes as f64, load_cycles: target.cost(&load).busy as f64 + prologue_cycles }
}

/// The bytes of the right operands of a prologue's `products`, and the Cube's cycles for so many `rows`.
fn inner_work(nest: &Nest, target: &Target, products: &Products, rows: usize) -> (usize, f64) {
    let (mut bytes, mut cycles) = (0, 0);
    for Product { rhs, .. } in products.chains.iter().flat_map(|chain| &chain.products) {
        let [m, k, n] = [rows, nest.size(rhs.depth), nest.size(products.column)].map(|size| size as u64);
        bytes += (k * n) as usize * rhs.dtype.bytes();
        cycles += target
            .cost(&Instr::Mmad { dtype: rhs.dtype, dst: (), a: (), b: (), m, k, n, accumulate: 0 })
            .busy;
    }
    (bytes, cycles as f64)
}
