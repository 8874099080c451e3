//! The buffers that loads arrive in and stores leave from. They keep the order of GM, so that moves
//! have long bursts, and the Vector unit reads them through strides where it can.

use ge_isa::{BLOCK_BYTES, Space, block_lanes};
use ge_ops::Scalar;
use itertools::Itertools;

use super::steps::stored_as;
use super::view::{Frame, Grouping, Shape, View};
use crate::nest::{Access, Axis, AxisSet, Halo, Index};
use crate::program::{Address, Base, Builder, Expr, Statement};
use crate::transfer::{Direction, Leg, Transfer};

/// A run of this many bytes moves well enough, and a longer one only makes shuffles harder to set up.
const LONG_RUN_BYTES: usize = 64;

pub struct Staging {
    pub view: View,
    /// Whether the Vector unit can use `view` as it is.
    pub is_direct: bool,
    transfer: Transfer,
    /// The axes along which a looked-up index varies. They are the last legs of `transfer`.
    lookups: Shape,
}

/// What a leg of the transfer steps through.
enum Part {
    Axis(Axis),
    Groups(Axis),
    Halo(Index),
}

impl Staging {
    pub fn new(b: &mut Builder, frame: &Frame, access: &Access, direction: Direction) -> Self {
        let size = access.dtype.bytes() as i64;
        let mut gm = Address::from(Base::Argument(access.argument)).plus(b.origin(&access.offset) * size);
        let matters = |&(axis, _): &(Axis, i64)| {
            b.span(axis).extent > 1 || !b.span(axis).is_full() || axis == frame.lane
        };
        let mut terms =
            access.offset.terms().filter(matters).sorted_by_key(|term| term.1.abs()).collect_vec();
        let mut parts: Vec<(Part, Leg)> = Vec::new();
        let mut strides = Vec::new();
        let mut skew = 0;

        let lanes = b.span(frame.lane).clone();
        let padded = lanes.extent.next_multiple_of(frame.padding);
        let is_direct = access.contiguous_axis() == Some(frame.lane);
        let mut transfer = if let Some(blocked) = access.blocked {
            let block = block_lanes(access.dtype);
            gm = gm.plus(&lanes.origin / block * (blocked.stride * size));
            let groups = Leg::new(padded / block, lanes.valid.div_ceil(block), blocked.stride * size);
            parts.push((Part::Groups(frame.lane), groups));
            Transfer::new(gm, BLOCK_BYTES.into(), BLOCK_BYTES, BLOCK_BYTES)
        } else if is_direct {
            terms.retain(|term| term.0 != frame.lane);
            Transfer::new(gm, lanes.valid * size, lanes.extent * size as usize, padded * size as usize)
        } else {
            let run = Run::take(b, &mut terms, access, direction);
            (skew, strides) =
                (run.skew * size, run.terms.iter().map(|&(axis, stride)| (axis, stride * size)).collect());
            let longest = run.longest * size as usize;
            Transfer::new(gm.plus(-skew), run.valid * size, longest, longest.next_multiple_of(BLOCK_BYTES))
        };
        if is_direct {
            strides.push((frame.lane, size));
        }

        parts.extend(
            terms.iter().map(|&(axis, stride)| (Part::Axis(axis), Leg::along(b.span(axis), stride * size))),
        );
        parts.extend(access.halos.iter().map(|halo| footprint(b, halo, size, &mut transfer.gm)));
        parts.sort_by_key(|part| part.1.gm_stride.abs());
        let lookups = frame.exact_shape(b, access.lookup.map_or(AxisSet::EMPTY, |lookup| lookup.axes));
        parts
            .extend(lookups.0.iter().rev().map(|&(axis, _)| (Part::Axis(axis), Leg::along(b.span(axis), 0))));

        let mut grouping = None;
        for (part, leg) in parts {
            let stride = transfer.push(leg);
            match part {
                Part::Axis(axis) => strides.push((axis, stride)),
                Part::Groups(axis) => {
                    grouping = Some(Grouping { axis, lanes: block_lanes(access.dtype), stride })
                }
                Part::Halo(index) => {
                    skew += index.constant * stride;
                    strides.extend(index.terms().map(|(axis, step)| (axis, step * stride)));
                }
            }
        }
        let address = b.alloc(Space::Ub, transfer.chip_bytes(), 2).plus(skew);
        let is_direct = is_direct && strides.iter().all(|dim| dim.1 >= 0);
        Self {
            view: View { address, dtype: stored_as(access.dtype), strides, grouping },
            is_direct,
            transfer,
            lookups,
        }
    }

    pub fn start(&self) -> Address {
        self.view.address.base.into()
    }

    pub fn bytes(&self) -> usize {
        self.transfer.chip_bytes()
    }

    /// Starts the load. With a lookup, `indices` holds the index of each row.
    pub fn fetch(&self, b: &mut Builder, access: &Access, indices: Option<&View>) {
        if let Some(image) = access.image {
            let landing = b.alloc(Space::L1, self.bytes(), 2);
            return self.transfer.emit_image(b, image, &landing, &self.start());
        }
        let direction = Direction::In(Space::Ub);
        let (Some(lookup), Some(indices)) = (access.lookup, indices) else {
            return self.transfer.emit(b, direction, &self.start());
        };
        let mut row = self.transfer.clone();
        row.legs.truncate(row.legs.len() - self.lookups.0.len());
        let counts = self.lookups.0.iter().map(|dim| b.span(dim.0).valid.clone()).collect_vec();
        b.batch(|b| {
            b.repeat_each(&counts, |b, at| {
                let (var, address) = (b.var(), indices.element(&self.lookups, at));
                b.push(Statement::LoadIndex { var, address, dtype: indices.dtype, limit: lookup.limit });
                row.gm = row.gm.plus(Expr::from(var) * (lookup.stride * access.dtype.bytes() as i64));
                let place = View { address: self.start(), ..self.view.clone() }.element(&self.lookups, at);
                row.emit(b, direction, &place);
            });
        });
    }

    /// Gives what the load left out a value: a window's padding, or else zero.
    pub fn complete(&self, b: &mut Builder, access: &Access) {
        let fill = access.halos.first().map_or(Scalar::Int(0), |halo| halo.fill);
        self.transfer.fill_rest_of_ub(b, &self.start(), access.dtype, fill.cast(access.dtype));
    }

    pub fn send(&self, b: &mut Builder, from: &Address) {
        self.transfer.emit(b, Direction::Out, from);
    }
}

/// The leg that holds all that a tile's windows read along `halo`. Moves `gm` to its first entry.
fn footprint(b: &Builder, halo: &Halo, element_bytes: i64, gm: &mut Address) -> (Part, Leg) {
    let (low, high) = Index::new(0, halo.index.terms()).range(|axis| b.span(axis).extent);
    let (first, stride) = (b.origin(&halo.index) + low, halo.stride * element_bytes);
    *gm = gm.plus(&first * stride);
    let leg = Leg::clipped(&first, (high - low + 1) as usize, halo.size, stride);
    (Part::Halo(Index::new(-low, halo.index.terms())), leg)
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
            let may_skip =
                direction != Direction::Out && inner.all(|term| b.span(term.0).extent == b.size(term.0));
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
