//! The tiles that loads arrive in and stores leave from. They keep the order of GM, so that moves
//! have long bursts, and the Vector unit reads them through strides where it can.

use ge_isa::{Space, block_lanes};
use ge_ops::Scalar;
use itertools::Itertools;

use super::tiles::Area;
use crate::nest::{Access, Axis, AxisSet, Halo, Index};
use crate::program::Address;
use crate::tile::{self, Base, Builder, Expr, Extent, Kind, Op, Span, stored_as};
use crate::view::{Frame, Grouping, View};

/// A run of this many bytes moves well enough, and a longer one only makes shuffles harder to set up.
const LONG_RUN_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
}

pub struct Staging {
    /// It is in GM until [`Staging::alloc`] gives it a tile.
    pub view: View,
    /// Whether the Vector unit can use `view` as it is.
    pub is_direct: bool,
    direction: Direction,
    argument: Base,
    /// Of the first element that moves.
    offset: Expr,
    /// The tile's dimensions, the outermost first. The last is contiguous in GM.
    legs: Vec<Leg>,
    /// The axes along which a looked-up index varies. They are the first legs.
    lookups: Area,
}

/// The tile has room for `count` entries, of which `valid`, from number `start`, exist in GM.
struct Leg {
    count: usize,
    start: Expr,
    valid: Expr,
    gm_stride: i64,
}

impl Leg {
    fn new(count: usize, valid: Expr, gm_stride: i64) -> Self {
        Self { count, start: 0.into(), valid, gm_stride }
    }

    fn along(span: &Span, gm_stride: i64) -> Self {
        Self::new(span.extent, span.valid.clone(), gm_stride)
    }

    fn is_full(&self) -> bool {
        self.valid.as_const() == Some(self.count as i64)
    }
}

/// What a leg steps through.
enum Part {
    Axis(Axis),
    Groups(Axis),
    Halo(Index),
}

impl Staging {
    pub fn new(b: &Builder, frame: &Frame, access: &Access, direction: Direction) -> Self {
        let (size, block) = (access.dtype.bytes() as i64, block_lanes(access.dtype));
        let mut offset = b.origin(&access.offset);
        let matters = |&(axis, _): &(Axis, i64)| {
            b.span(axis).extent > 1 || !b.span(axis).is_full() || axis == frame.lane
        };
        let mut terms =
            access.offset.terms().filter(matters).sorted_by_key(|term| term.1.abs()).collect_vec();
        let looked_up = access.lookup.map_or(AxisSet::EMPTY, |lookup| lookup.axes);
        terms.retain(|term| !looked_up.contains(term.0));
        let mut parts: Vec<(Part, Leg)> = Vec::new();
        let (mut strides, mut skew) = (Vec::new(), 0);

        let lanes = b.span(frame.lane).clone();
        let padded = lanes.extent.next_multiple_of(frame.padding);
        let is_direct = access.contiguous_axis() == Some(frame.lane);
        let run = if let Some(blocked) = access.blocked {
            offset = offset + &lanes.origin / block * blocked.stride;
            parts.push((
                Part::Groups(frame.lane),
                Leg::new(padded / block, lanes.valid.div_ceil(block), blocked.stride),
            ));
            Leg::new(block, block.into(), 1)
        } else if is_direct {
            terms.retain(|term| term.0 != frame.lane);
            Leg::new(padded, lanes.valid, 1)
        } else {
            let run = Run::take(b, &mut terms, access, direction);
            (offset, skew) = (offset - run.skew, run.skew * size);
            strides.extend(run.terms.iter().map(|&(axis, stride)| (axis, stride * size)));
            Leg::new(run.longest.next_multiple_of(block), run.valid, 1)
        };
        if is_direct {
            strides.push((frame.lane, size));
        }

        parts
            .extend(terms.iter().map(|&(axis, stride)| (Part::Axis(axis), Leg::along(b.span(axis), stride))));
        parts.extend(access.halos.iter().map(|halo| footprint(b, halo, &mut offset)));
        parts.retain(|(_, leg)| leg.count > 1 || !leg.is_full());
        parts.sort_by_key(|part| part.1.gm_stride.abs());
        let lookups = frame.exact_shape(b, looked_up).0;
        let leg = |axis: Axis| Leg::along(b.span(axis), access.offset.coefficient(axis));
        parts.extend(lookups.iter().rev().map(|&(axis, _)| (Part::Axis(axis), leg(axis))));

        let (mut stride, mut legs, mut grouping) = (run.count as i64 * size, vec![run], None);
        for (part, leg) in parts {
            match part {
                Part::Axis(axis) => strides.push((axis, stride)),
                Part::Groups(axis) => grouping = Some(Grouping { axis, lanes: block, stride }),
                Part::Halo(index) => {
                    skew += index.constant * stride;
                    strides.extend(index.terms().map(|(axis, step)| (axis, step * stride)));
                }
            }
            stride *= leg.count as i64;
            legs.push(leg);
        }
        legs.reverse();
        let (argument, is_direct) =
            (Base::Argument(access.argument), is_direct && strides.iter().all(|dim| dim.1 >= 0));
        let address = Address { base: argument, offset: skew.into() };
        let view = View { address, dtype: stored_as(access.dtype), strides, grouping };
        Self { view, is_direct, direction, argument, offset, legs, lookups: Area(lookups) }
    }

    fn shape(&self) -> Vec<usize> {
        self.legs.iter().map(|leg| leg.count).collect()
    }

    pub fn alloc(&mut self, b: &mut Builder) {
        let name = if self.direction == Direction::In { "in" } else { "out" };
        self.view.address.base = b.alloc(name, Space::Ub, self.view.dtype, self.shape()).base;
    }

    fn on_chip(&self) -> tile::View {
        tile::View::dense(self.view.address.base, &self.shape())
    }

    /// Without so many of the outer legs.
    fn in_gm(&self, skipped: usize) -> tile::View {
        let legs = &self.legs[skipped..];
        let dims = legs.iter().map(|leg| Extent::new(&leg.valid, leg.gm_stride)).collect();
        tile::View { base: self.argument, offset: self.offset.clone(), dims }
    }

    fn valid(&self) -> impl Iterator<Item = &Expr> {
        self.legs.iter().map(|leg| &leg.valid)
    }

    /// Where the data starts in the tile, unless that is its origin.
    fn start(&self) -> impl Iterator<Item = &Expr> {
        let is_shifted = self.legs.iter().any(|leg| leg.start != 0.into());
        self.legs.iter().filter(move |_| is_shifted).map(|leg| &leg.start)
    }

    /// Starts the load. With a lookup, `indices` holds the index of each row.
    pub fn fetch(&self, b: &mut Builder, access: &Access, indices: Option<&View>) {
        if let Some(image) = access.image {
            // AIPP only reaches L1.
            let landing = b.alloc("pixels", Space::L1, self.view.dtype, self.shape());
            let strides = self.legs.iter().map(|leg| leg.gm_stride).collect();
            let inputs = [b.whole(self.argument), b.whole(Base::Argument(image.settings))];
            let load = Op::new(Kind::LoadImage { shape: image.shape, strides }, inputs, landing.clone());
            b.push(load.over(self.valid()).at([&self.offset]));
            b.push(
                Op::new(Kind::Copy { is_transposed: false }, [landing], self.on_chip()).over(self.valid()),
            );
        } else if let (Some(lookup), Some(indices)) = (access.lookup, indices) {
            let mut table = self.in_gm(self.lookups.0.len());
            table.dims.insert(0, Extent::new(lookup.rows(), lookup.stride));
            let gather = Op::new(Kind::Gather, [table, self.lookups.operand(b, indices)], self.on_chip());
            b.push(gather.over(self.valid().take(self.lookups.0.len())));
        } else {
            b.push(
                Op::new(Kind::Load { is_packed: false }, [self.in_gm(0)], self.on_chip()).at(self.start()),
            );
        }
    }

    /// Gives what the load left out a value: a window's padding, or else zero.
    pub fn complete(&self, b: &mut Builder, access: &Access) {
        let (run, rows) = self.legs.split_last().expect("there is a run");
        let block = block_lanes(self.view.dtype);
        if !rows.iter().all(Leg::is_full) || run.valid.clone().div_ceil(block) != (run.count / block).into() {
            let fill = access.halos.first().map_or(Scalar::Int(0), |halo| halo.fill).cast(self.view.dtype);
            b.push(Op::new(Kind::Pad(fill), [], self.on_chip()).over(self.valid()).at(self.start()));
        }
    }

    /// With a lookup, `indices` holds the index of each row.
    pub fn send(&self, b: &mut Builder, access: &Access, indices: Option<&View>) {
        let mut gm = self.in_gm(0);
        if let (Some(lookup), Some(indices)) = (access.lookup, indices) {
            gm.dims.insert(0, Extent::new(lookup.rows(), lookup.stride));
            let put = Op::new(Kind::Put, [self.lookups.operand(b, indices), self.on_chip()], gm);
            b.push(put.over(self.valid().take(self.lookups.0.len())));
        } else {
            b.push(Op::new(Kind::Store { is_atomic: false }, [self.on_chip()], gm));
        }
    }
}

/// The leg that holds all that a tile's windows read along `halo`. Moves `offset` to its first valid entry.
fn footprint(b: &Builder, halo: &Halo, offset: &mut Expr) -> (Part, Leg) {
    let (low, high) = Index::new(0, halo.index.terms()).range(|axis| b.span(axis).extent);
    let (first, count) = (b.origin(&halo.index) + low, (high - low + 1) as usize);
    let start = (Expr::from(0) - &first).max(0).min(count);
    let valid = ((&halo.size - &first).min(count) - &start).max(0);
    *offset = &*offset + first.max(0) * halo.stride;
    (Part::Halo(Index::new(-low, halo.index.terms())), Leg { count, start, valid, gm_stride: halo.stride })
}

/// The axes that one burst covers, when the lanes are not the contiguous one. In elements.
struct Run {
    terms: Vec<(Axis, i64)>,
    /// How far the tile's first element is from the run's start.
    skew: i64,
    valid: Expr,
    longest: usize,
}

impl Run {
    /// Takes the innermost of `terms`. A load may read backwards, and across small gaps.
    fn take(b: &Builder, terms: &mut Vec<(Axis, i64)>, access: &Access, direction: Direction) -> Self {
        let mut run = Self { terms: Vec::new(), skew: 0, valid: 1.into(), longest: 1 };
        while let Some(&(axis, stride)) = terms.first() {
            let (span, step) = (b.span(axis), stride.unsigned_abs() as usize);
            // A gap that holds another tile is not read, since another core may be overwriting it.
            let mut inner = access.offset.terms().filter(|term| term.1.abs() < stride.abs());
            // Nor is one that may be the unwritten part of a room.
            let may_skip = direction != Direction::Out
                && !b.has_sizes()
                && inner.all(|term| b.span(term.0).extent == b.size(term.0));
            let is_near = step <= run.longest + if may_skip { block_lanes(access.dtype) } else { 0 };
            let can_grow = run.valid.as_const() == Some(run.longest as i64)
                && run.longest * access.dtype.bytes() < LONG_RUN_BYTES;
            if !(is_near && can_grow && (stride > 0 || span.is_full())) {
                break;
            }
            run.skew -= stride.min(0) * (span.extent as i64 - 1);
            run.valid = ((&span.valid - 1) * step + run.longest) * span.valid.clone().min(1);
            run.longest += (span.extent - 1) * step;
            run.terms.push(terms.remove(0));
        }
        run
    }
}
