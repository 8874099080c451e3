//! The way of an operand's tile: from GM, or from the Vector unit, through L1 into L0A or L0B.

use ge_isa::{BLOCK_BYTES, FRACTAL_BYTES, FRACTAL_ROWS, Instr, MAX_BURSTS, Space, block_lanes};
use ge_target::Target;
use itertools::Itertools;

use super::accumulator::{DRAIN_ROWS, longest_step};
use super::operand::{Operand, Source};
use super::patches::Unfolding;
use super::products::{Chain, Multiplier, Products};
use super::tiling::{ChainTiling, Residence};
use crate::nest::{Access, Axis};
use crate::program::{Address, Base, Builder, Expr};
use crate::transfer::{Direction, Leg, Transfer};
use crate::vector::emitter::Emitter;
use crate::vector::view::{Dim, Grouping, Shape, View, dims, merged, offset_at};

/// An operand's tile in L1.
pub struct InL1 {
    pub address: Address,
    /// The bytes from one column of blocks to the next.
    pub plane: usize,
    pub depth_origin: Expr,
    pub unfolding: Option<Unfolding>,
}

impl Operand {
    fn reserve(&self, b: &mut Builder, slots: usize) -> InL1 {
        let (along, across) = self.orientation();
        let plane = across.iter().map(|&axis| b.span(axis).extent).product::<usize>() * BLOCK_BYTES;
        let planes = b.span(along).extent.div_ceil(block_lanes(self.dtype));
        InL1 {
            address: b.alloc(Space::L1, planes * plane, slots),
            plane,
            depth_origin: b.span(self.depth).origin.clone(),
            unfolding: None,
        }
    }

    fn load(&self, b: &mut Builder, access: &Access, slots: usize) -> InL1 {
        let (tile, (along, across)) = (self.reserve(b, slots), self.orientation());
        let (size, c0, span) = (self.dtype.bytes(), block_lanes(self.dtype), b.span(along).clone());
        let (planes, valid_planes) = (span.extent.div_ceil(c0), span.valid.clone().div_ceil(c0));
        let gm = Address::from(Base::Argument(access.argument)).plus(b.origin(&access.offset) * size);
        let mut rows = Transfer::new(gm, BLOCK_BYTES.into(), BLOCK_BYTES, BLOCK_BYTES);
        for &axis in across.iter().rev() {
            rows.push(Leg::along(b.span(axis), access.offset.coefficient(axis) * size as i64));
        }
        b.batch(|b| {
            let mut all = rows.clone();
            if let Some(blocked) = access.blocked {
                let stride = blocked.stride * size as i64;
                all.gm = all.gm.plus(&span.origin / c0 * stride);
                all.push(Leg::new(planes, valid_planes.clone(), stride));
                all.emit(b, Direction::In(Space::L1), &tile.address);
            } else {
                (all.run, all.longest) = (&span.valid * size, span.extent * size);
                all.emit(b, Direction::InAsFractals(tile.plane), &tile.address);
            }
            if self.transposed {
                let missing = (Expr::from(planes) - &valid_planes) * tile.plane;
                let dst = tile.address.plus(valid_planes * tile.plane);
                b.when(missing.clone(), |b| b.issue(Instr::FillL1 { dst, bytes: missing, value: 0.into() }));
            } else {
                rows.fill_rest_of_l1(b, &tile.address, planes);
            }
        });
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
        let shape = Shape(across.iter().chain([&along]).map(|&axis| (axis, b.span(axis).extent)).collect());
        let mut strides = vec![(along, self.dtype.bytes() as i64)];
        let mut stride = BLOCK_BYTES;
        for &axis in across.iter().rev() {
            strides.push((axis, stride as i64));
            stride *= b.span(axis).extent;
        }
        let grouping = Some(Grouping { axis: along, lanes: c0, stride: tile.plane as i64 });
        let dst =
            View { address: tile.address.plus(first * BLOCK_BYTES), dtype: self.dtype, strides, grouping };
        // The groups in UB may end in padding that L1 has no room for.
        let lanes = b.span(along).extent.next_multiple_of(c0);
        let whole = view.grouping.map_or(lanes, |group| lanes / group.lanes * group.lanes);
        let pieces = [(0, whole), (whole, lanes - whole)];
        b.batch(|b| {
            for (start, extent) in pieces.into_iter().filter(|piece| piece.1 > 0) {
                let (dst, src) = (dst.shifted(along, start), view.shifted(along, start));
                let blocks = dims(&shape.with(along, extent), &[&dst, &src], Some((along, c0)));
                copy_blocks(b, [&dst.address, &src.address], blocks);
            }
        });
    }

    /// Loads the current step of the depth from `tile` into L0A or L0B.
    pub fn to_l0(&self, b: &mut Builder, tile: &InL1, space: Space) -> Address {
        let (span, c0, dtype, transposed) =
            (b.span(self.depth).clone(), block_lanes(self.dtype), self.dtype, self.transposed);
        let rows = self.row_strides(|axis| b.span(axis).extent).1;
        let dst = b.alloc(space, rows.div_ceil(FRACTAL_ROWS) * span.extent.div_ceil(c0) * FRACTAL_BYTES, 2);
        let skipped = &span.origin - &tile.depth_origin;
        if let Some(unfolding) = &tile.unfolding {
            unfolding.emit(b, tile, &dst, skipped / c0, span.valid / c0);
            return dst;
        }
        let src =
            tile.address.plus(if transposed { skipped * BLOCK_BYTES } else { skipped / c0 * tile.plane });
        let (rows, depth, src_stride) = (rows.into(), span.valid, tile.plane.into());
        b.issue(match space {
            Space::L0a => Instr::LoadA { dtype, transposed, dst: dst.clone(), src, rows, depth, src_stride },
            _ => Instr::LoadB { dtype, transposed, dst: dst.clone(), src, rows, depth, src_stride },
        });
        dst
    }

    /// Takes a tile that the schedule has computed in UB.
    pub fn take_from_ub(&self, b: &mut Builder, view: &View) -> InL1 {
        let tile = self.reserve(b, 2);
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
            let (chunk, residence) =
                (b.size(chain.lhs.depth), [Residence::Whole { slots: 1 }, Residence::Streamed]);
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
    pub fn fetch(&mut self, b: &mut Builder, column: Axis, slots: usize) -> InL1 {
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
        let slice = operand.slice(b, room.slice, if inner.is_some() { DRAIN_ROWS } else { 1 });
        let rows: usize = slice.iter().map(|dim| dim.1).product();
        b.repeat(b.tiles(&slice), |b, index| {
            b.narrow_each(&slice, index);
            if let Some((multiplier, sums)) = &inner {
                emitter.prefetch(b, &[export]);
                multiplier.drain(b, sums, emitter);
            }
            emitter.evaluate(b, &[export]);
            operand.copy_to_l1(b, &emitter.view(b, export), &tile, &(index * rows));
        });
        tile
    }
}

/// Copies one block from UB to L1 at each point of `dims`.
fn copy_blocks(b: &mut Builder, [dst, src]: [&Address; 2], dims: Vec<Dim>) {
    let (mut loops, block) = (merged(dims), BLOCK_BYTES as i64);
    let contiguous = loops.iter().position(|dim| dim.strides == [block, block]);
    let bytes = block * contiguous.map_or(1, |index| loops.remove(index).count) as i64;
    let can_burst = |dim: &Dim| dim.count <= MAX_BURSTS && dim.strides.iter().all(|&stride| stride >= bytes);
    let longest = loops.iter().positions(can_burst).max_by_key(|&index| loops[index].count);
    let bursts = longest.map_or(Dim { count: 1, strides: vec![bytes; 2] }, |index| loops.remove(index));
    b.repeat_each(&loops.iter().map(|dim| dim.count.into()).collect_vec(), |b, indices| {
        b.issue(Instr::CopyToL1 {
            dst: dst.plus(offset_at(&loops, indices, 0)),
            src: src.plus(offset_at(&loops, indices, 1)),
            bursts: bursts.count.into(),
            bytes: bytes.into(),
            dst_stride: bursts.strides[0].into(),
            src_stride: bursts.strides[1].into(),
        });
    });
}
