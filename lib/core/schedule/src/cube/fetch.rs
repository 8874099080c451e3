//! The way of an operand's tile: from GM, or from the Vector unit, through L1 into L0A or L0B.

use ge_isa::{FRACTAL_ROWS, Space, block_lanes};
use ge_ops::{NarrowLayout, Scalar};
use ge_target::Target;
use itertools::Itertools;

use super::accumulator::{DRAIN_ROWS, longest_step};
use super::operand::{Operand, Source};
use super::patches::InL1;
use super::products::{Chain, Multiplier, Products};
use super::tiling::{ChainTiling, Residence};
use crate::nest::{Access, Axis};
use crate::tile::{self, Base, Builder, Expr, Extent, Kind, Op};
use crate::vector::emitter::Emitter;
use crate::vector::tiles::Area;
use crate::view::View;

impl Operand {
    /// For listings.
    pub fn name(&self, space: Space) -> &'static str {
        match (self.is_left, space) {
            (true, Space::L1) => "a1",
            (true, _) => "a0",
            (false, Space::L1) => "b1",
            (false, _) => "b0",
        }
    }

    fn reserve(&self, b: &mut Builder, slots: Option<usize>) -> InL1 {
        let ((along, across), c0) = (self.orientation(), block_lanes(self.dtype));
        let rows = across.iter().map(|&axis| b.span(axis).extent).product();
        let tile = b.alloc(
            self.name(Space::L1),
            Space::L1,
            self.dtype,
            vec![b.span(along).extent.div_ceil(c0), rows, c0],
        );
        b.set_slots(tile.base, slots);
        InL1 { tile, depth_origin: b.span(self.depth).origin.clone(), patch: None }
    }

    /// The current tile's rows as `tile` holds them, each axis a dimension.
    fn rows_in(&self, tile: &InL1, extents: impl Iterator<Item = usize>) -> tile::View {
        let [planes, _, lanes] = &tile.tile.dims[..] else { unreachable!("the tile is no patch") };
        let mut view = tile::View::dense(tile.tile.base, &extents.chain([lanes.count()]).collect_vec());
        view.dims.insert(0, planes.clone());
        view
    }

    fn load(&self, b: &mut Builder, access: &Access, slots: Option<usize>) -> InL1 {
        let (tile, (along, mut across)) = (self.reserve(b, slots), self.orientation());
        let (c0, lanes) = (block_lanes(self.dtype), b.span(along).clone());
        across.retain(|&axis| b.span(axis).extent > 1 || !b.span(axis).is_full());
        across.extend(across.is_empty().then_some(Axis::UNIT));
        let row = |&axis: &Axis| match axis {
            Axis::UNIT => Extent::new(1, 0),
            _ => Extent::new(&b.span(axis).valid, access.offset.coefficient(axis)),
        };
        let (offset, dims) = (b.origin(&access.offset), across.iter().map(row).collect());
        let mut gm = tile::View { base: Base::Argument(access.argument), offset, dims };
        let l1 = self.rows_in(&tile, across.iter().map(|&axis| b.span(axis).extent));
        if let Some(blocked) = access.blocked {
            gm.offset = &gm.offset + &lanes.origin / c0 * blocked.stride;
            gm.dims.insert(0, Extent::new(lanes.valid.div_ceil(c0), blocked.stride));
            gm.dims.push(Extent::new(c0, 1));
        } else {
            gm.dims.push(Extent::new(lanes.valid, 1));
        }

        // The Cube reads all of a tile's rows, but only the depth that there is.
        let room = l1.unblocked(gm.dims.len());
        let lane_dim = if access.blocked.is_some() { 0 } else { room.len() - 1 };
        let is_depth = |dim: usize| (dim == lane_dim) != self.transposed;
        let is_filled = |dim: usize, size: &Expr| match dim == room.len() - 1 {
            true => size.clone().div_ceil(c0) * c0 == room[dim].size,
            false => *size == room[dim].size,
        };
        let data = gm.dims.iter().enumerate().map(|(dim, Extent { size, .. })| {
            if is_depth(dim) || is_filled(dim, size) { room[dim].size.clone() } else { size.clone() }
        });
        let pad = Op::new(Kind::Pad(Scalar::Int(0).cast(self.dtype)), [], l1.clone()).over(data);
        b.push(Op::new(Kind::Load { is_packed: false }, [gm], l1));
        if !pad.extents.iter().eq(room.iter().map(|dim| &dim.size)) {
            b.push(pad);
        }
        tile
    }

    /// A run of about `elements` that divides the tile, and whose rows are a multiple of `granule`.
    fn slice(&self, b: &Builder, elements: usize, granule: usize) -> Vec<(Axis, usize)> {
        let (along, across) = self.orientation();
        let most_rows = elements / b.span(along).extent;
        let (mut slice, mut rows, mut is_cut) = (Vec::new(), 1, false);
        for &axis in across.iter().rev() {
            let extent = b.span(axis).extent;
            let is_legal =
                |part: &usize| extent.is_multiple_of(*part) && (part * rows).is_multiple_of(granule);
            let parts = (1..extent).filter(is_legal).chain([extent]).collect_vec();
            let fitting = parts.iter().copied().rfind(|part| part * rows <= most_rows);
            let taken = if is_cut { 1 } else { fitting.unwrap_or(parts[0]) };
            is_cut |= taken < extent;
            rows *= taken;
            slice.insert(0, (axis, taken));
        }
        slice
    }

    /// Copies the current tile's part of `view` from UB to its place in `tile`, whose first row is `first`.
    fn copy_to_l1(&self, b: &mut Builder, view: &View, tile: &InL1, first: &Expr) {
        let ((along, across), c0) = (self.orientation(), block_lanes(self.dtype));
        let rows =
            across.iter().map(|&axis| (axis, b.span(axis).extent)).filter(|dim| dim.1 > 1).collect_vec();
        let dst = tile::View { offset: first * c0, ..self.rows_in(tile, rows.iter().map(|dim| dim.1)) };
        let area = Area([&rows[..], &[(along, b.span(along).extent.next_multiple_of(c0))]].concat());
        b.push(
            Op::new(Kind::Copy { is_transposed: false }, [area.operand(b, view)], dst).over(area.extents()),
        );
    }

    /// Loads the current step of the depth from `tile` into L0A or L0B.
    pub fn to_l0(&self, b: &mut Builder, tile: &InL1, space: Space) -> tile::View {
        let (span, c0) = (b.span(self.depth).clone(), block_lanes(self.dtype));
        let rows = self.row_strides(|axis| b.span(axis).extent).1;
        let (fractals, blocks) = (rows.div_ceil(FRACTAL_ROWS), span.extent.div_ceil(c0));
        let [outer, inner] = if space == Space::L0a { [fractals, blocks] } else { [blocks, fractals] };
        let dst = b.alloc(self.name(space), space, self.dtype, vec![outer, inner, FRACTAL_ROWS, c0]);
        let skipped = &span.origin - &tile.depth_origin;
        if let Some(patch) = &tile.patch {
            b.push(patch.unfold(&tile.tile, &dst, skipped, span.valid));
            return dst;
        }
        let (mut at, mut sizes) = ([0.into(), 0.into(), 0.into()], tile.tile.sizes());
        if self.transposed {
            (at[1], sizes[1]) = (skipped, span.extent.into());
        } else {
            (at[0], sizes[0]) = (skipped / c0, blocks.into());
        }
        let copy = Op::new(
            Kind::Copy { is_transposed: self.transposed },
            [tile.tile.part(&at, &sizes)],
            dst.clone(),
        );
        b.push(copy.over([rows.into(), span.valid]));
        dst
    }

    /// Takes a tile that the schedule has computed in UB.
    pub fn take_from_ub(&self, b: &mut Builder, view: &View) -> InL1 {
        let tile = self.reserve(b, None);
        self.copy_to_l1(b, view, &tile, &0.into());
        tile
    }
}

/// What a prologue may take of the chip.
#[derive(Clone, Copy)]
pub struct Room {
    /// The most elements that it computes at once.
    slice: usize,
    /// Of L0A and L0B, for its own products.
    l0: [usize; 2],
}

impl Room {
    /// Inner products take this part of each L0 memory.
    pub const INNER_SHARE: usize = 2;

    pub fn new(target: &Target, slice: usize) -> Self {
        Self { slice, l0: [Space::L0a, Space::L0b].map(|space| target.capacity(space) / Self::INNER_SHARE) }
    }

    /// Inner products keep their left operands, and load the right ones for all of their depth.
    fn tilings(self, b: &Builder, products: &Products) -> Vec<ChainTiling> {
        let l0 = [self.l0[0] / products.chains.len(), self.l0[1] / products.count()];
        let rows = products.rows.iter().map(|&axis| b.span(axis).extent).product();
        let tiling = |chain: &Chain| {
            let step = longest_step(l0, [rows, b.span(products.column).extent], chain.lhs.dtype);
            // Each group of a convolution has an input of its own.
            let left = if products.group_width().is_some() {
                Residence::Streamed
            } else {
                Residence::Whole { slots: 1 }
            };
            let (chunk, residence) = (b.size(chain.lhs.depth), [left, Residence::Streamed]);
            ChainTiling { chunk, step: step.unwrap_or(block_lanes(chain.lhs.dtype)), residence }
        };
        products.chains.iter().map(tiling).collect()
    }
}

/// Fetches one operand's tiles, for one program.
pub struct Fetcher<'a> {
    pub operand: &'a Operand,
    emitter: Option<Emitter<'a>>,
    multiplier: Option<Multiplier<'a>>,
    room: Room,
}

impl<'a> Fetcher<'a> {
    pub fn new(operand: &'a Operand, room: Room) -> Self {
        let emitter = operand
            .prologue()
            .map(|prologue| Emitter::new(&prologue.steps, &prologue.frame, &[], &[prologue.export]));
        let multiplier = operand.inner_products().map(|products| Multiplier::new(products, room));
        Self { operand, emitter, multiplier, room }
    }

    /// Brings the current tile into L1. A grouped convolution's input follows the `column` axis.
    /// Pipelining counts the `slots` that are not given.
    pub fn fetch(&mut self, b: &mut Builder, column: Axis, slots: Option<usize>) -> InL1 {
        let (operand, room) = (self.operand, self.room);
        let (export, emitter) = match (&operand.source, &mut self.emitter) {
            (Source::Stored(access), _) => return operand.load(b, access, slots),
            (Source::Patches(patches), _) => return super::patches::load(b, operand, patches, column, slots),
            (Source::Computed(prologue), Some(emitter)) => (prologue.export, emitter),
            _ => unreachable!("a supplied operand is not fetched"),
        };
        let inner = self.multiplier.as_mut().map(|multiplier| {
            let sums = multiplier.sums(b, &room.tilings(b, multiplier.products), 1);
            (multiplier, sums)
        });
        let tile = operand.reserve(b, slots);
        let granule =
            if inner.is_some() { DRAIN_ROWS } else { operand.narrow().map_or(1, NarrowLayout::granule) };
        let slice = operand.slice(b, room.slice, granule);
        let rows: usize = slice.iter().map(|dim| dim.1).product();
        // The Cube reads all rows of the tile, so none of its slices is left out.
        let parts = slice.iter().map(|&(axis, extent)| b.span(axis).parts(extent).into()).collect_vec();
        b.repeat(parts.iter().fold(Expr::from(1), |count, parts| count * parts), |b, index| {
            b.narrow_among(&slice, &parts, index);
            if let Some((multiplier, sums)) = &inner {
                emitter.prefetch(b, &[export]);
                multiplier.drain(b, sums, emitter);
            }
            emitter.evaluate(b, &[export]);
            let computed = emitter.view(b, export);
            operand.copy_to_l1(b, &computed, &tile, &(index * rows));
        });
        tile
    }
}
