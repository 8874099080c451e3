//! The way of a product's operand: from GM, or from the Vector unit, through L1 into L0A or L0B.

use ge_isa::{BLOCK_BYTES, FRACTAL_BYTES, FRACTAL_ROWS, Instr, MAX_BURSTS, Space};
use ge_tensor::DType;
use itertools::Itertools;

use super::patches::Unfolding;
use crate::Unsupported;
use crate::nest::{Access, Axis, AxisSet, Kind, Nest, NodeId, Patches};
use crate::program::{Address, Base, Builder, Expr};
use crate::transfer::{Direction, Leg, Transfer};
use crate::vector::emitter::Emitter;
use crate::vector::lower::Lowering;
use crate::vector::steps::{Action, StepId, Steps};
use crate::vector::view::{Dim, Frame, Grouping, Shape, View, block_lanes, dims, merged};

pub enum Source {
    Stored(Access),
    Patches(Patches),
    /// The Vector unit computes it: a prologue.
    Computed {
        steps: Steps,
        export: StepId,
        frame: Frame,
    },
    /// The schedule makes it in UB, and hands it to [`Operand::take_from_ub`].
    Supplied,
}

pub struct Operand {
    pub source: Source,
    pub dtype: DType,
    /// The axes that it varies along, but for the depth.
    pub axes: AxisSet,
    /// The axes that make up the rows of a tile, the outermost first.
    pub rows: Vec<Axis>,
    pub depth: Axis,
    /// Whether the blocks in L1 run along the one row axis, and not along the depth.
    pub transposed: bool,
}

/// An operand's tile in L1.
pub struct InL1 {
    pub address: Address,
    /// The bytes from one column of blocks to the next.
    pub plane: usize,
    pub depth_origin: Expr,
    pub unfolding: Option<Unfolding>,
}

impl Operand {
    /// Takes as rows as many of `candidates` as the operand's place in GM allows, and at most `most`.
    pub fn new(
        nest: &Nest,
        id: NodeId,
        depth: Axis,
        candidates: AxisSet,
        most: usize,
    ) -> Result<Self, Unsupported> {
        let node = nest.node(id);
        if !matches!(node.dtype, DType::F16 | DType::Bf16 | DType::F32 | DType::I8) {
            return Err(Unsupported::new(format!("the Cube does not multiply {}", node.dtype)));
        }
        let operand = |source, rows, transposed| Self {
            source,
            dtype: node.dtype,
            axes: node.axes - depth,
            rows,
            depth,
            transposed,
        };
        if let Kind::Patches(patches) = &node.kind {
            return Ok(operand(Source::Patches(patches.clone()), super::patches::rows(patches)?, false));
        }

        let cone = nest.cone([id], |_| false);
        let loads = cone
            .iter()
            .filter_map(|&id| if let Kind::Load(access) = &nest.node(id).kind { Some(access) } else { None });
        let widest = loads.max_by_key(|access| nest.points(access.axes()));
        let contiguous = widest.and_then(Access::contiguous_axis);
        // A transposed prologue is computed in slices of the depth, which a norm cannot be.
        let is_norm = cone
            .iter()
            .any(|&id| matches!(nest.node(id).kind, Kind::Reduce(_, axes) if axes.contains(depth)));
        let across = contiguous.filter(|&axis| candidates.contains(axis) && !is_norm);
        let by_reach = candidates.iter().sorted_by_key(|&axis| widest.map(|access| access.reach(axis)));
        let rows = across.map_or_else(|| by_reach.take(most).rev().collect_vec(), |axis| vec![axis]);
        let is_plain = |access: &Access| {
            access.lookup.is_none()
                && access.image.is_none()
                && access.halos.is_empty()
                && access.offset.terms().all(|term| term.1 > 0)
        };
        if let Kind::Load(access) = &node.kind
            && is_plain(access)
            && (node.axes.contains(depth) || nest.size(depth) == 1)
            && (contiguous == Some(depth)
                || across.is_some()
                || (nest.size(depth) == 1 && access.blocked.is_none()))
        {
            return Ok(operand(Source::Stored(access.clone()), rows, across.is_some()));
        }

        let mut lowering = Lowering::new(nest);
        let value = lowering.value(id)?;
        let mut steps = lowering.steps;
        let value = steps.spread(value, rows.iter().copied().collect::<AxisSet>() | depth);
        let value = steps.convert(value, node.dtype);
        let export = steps.map(Action::Export, &[value], node.dtype);
        if steps.reduced().meets(node.axes - depth) {
            return Err(Unsupported::new("an operand is reduced across the rows of its product"));
        }
        let frame = match across {
            Some(axis) => steps.frame(axis, &[depth])?,
            None => steps.frame(depth, &rows)?,
        };
        Ok(operand(Source::Computed { steps, export, frame }, rows, across.is_some()))
    }

    pub fn supplied(dtype: DType, rows: Vec<Axis>, depth: Axis) -> Self {
        Self {
            source: Source::Supplied,
            dtype,
            axes: rows.iter().copied().collect(),
            rows,
            depth,
            transposed: false,
        }
    }

    /// Whether it can only be computed for all of the depth at once, as a norm can.
    pub fn needs_whole_depth(&self) -> bool {
        matches!(&self.source, Source::Computed { steps, .. } if steps.reduced().contains(self.depth))
    }

    /// What a chunk of the depth in L1 must be a multiple of.
    pub fn depth_granule(&self) -> usize {
        match &self.source {
            Source::Patches(patches) => {
                patches.window.size.iter().product::<usize>() * block_lanes(self.dtype)
            }
            Source::Computed { frame, .. } => frame.padding,
            Source::Stored(_) | Source::Supplied => block_lanes(self.dtype),
        }
    }

    /// What the extent of the innermost row axis must be a multiple of, unless it is whole.
    pub fn row_granule(&self) -> usize {
        match &self.source {
            Source::Computed { frame, .. } if self.transposed => frame.padding,
            _ if self.transposed => block_lanes(self.dtype),
            _ => 1,
        }
    }

    /// How far one step along each row axis moves in L0, and last the rows of the whole tile. Each
    /// image of a convolution starts a fractal.
    pub fn row_strides(&self, extent: impl Fn(Axis) -> usize) -> (Vec<usize>, usize) {
        let (mut strides, mut rows) = (Vec::new(), 1_usize);
        for &axis in self.rows.iter().rev() {
            let is_image =
                matches!(&self.source, Source::Patches(patches) if !patches.pixel_axes().contains(axis));
            let stride =
                if is_image && extent(axis) > 1 { rows.next_multiple_of(FRACTAL_ROWS) } else { rows };
            rows += stride * (extent(axis) - 1);
            strides.insert(0, stride);
        }
        (strides, rows)
    }

    /// The axis along the blocks in L1, and those across them.
    fn orientation(&self) -> (Axis, Vec<Axis>) {
        if self.transposed { (self.rows[0], vec![self.depth]) } else { (self.depth, self.rows.clone()) }
    }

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
        b.batch(|b| {
            for (start, extent) in
                [(0, whole), (whole, lanes - whole)].into_iter().filter(|piece| piece.1 > 0)
            {
                let (dst, src) = (dst.shifted(along, start), view.shifted(along, start));
                copy_blocks(
                    b,
                    &dst.address,
                    &src.address,
                    dims(&shape.with(along, extent), &[&dst, &src], Some((along, c0))),
                );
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

/// Fetches one operand's tiles, for one program.
pub struct Fetcher<'a> {
    pub operand: &'a Operand,
    emitter: Option<Emitter<'a>>,
    /// The most elements that a prologue computes at once.
    slice: usize,
}

impl<'a> Fetcher<'a> {
    pub fn new(operand: &'a Operand, slice: usize) -> Self {
        let emitter = match &operand.source {
            Source::Computed { steps, export, frame } => Some(Emitter::new(steps, frame, &[], &[*export])),
            _ => None,
        };
        Self { operand, emitter, slice }
    }

    /// Brings the current tile into L1. A grouped convolution's input follows the `column` axis.
    pub fn fetch(&mut self, b: &mut Builder, column: Axis, slots: usize) -> InL1 {
        let operand = self.operand;
        let (export, emitter) = match (&operand.source, &mut self.emitter) {
            (Source::Stored(access), _) => return operand.load(b, access, slots),
            (Source::Patches(patches), _) => return super::patches::load(b, operand, patches, column, slots),
            (Source::Computed { export, .. }, Some(emitter)) => (*export, emitter),
            _ => unreachable!("a supplied operand is not fetched"),
        };
        let (tile, (along, across)) = (operand.reserve(b, slots), operand.orientation());
        // Slices are whole numbers of rows that divide the tile.
        let mut room = (self.slice / b.span(along).extent).max(1);
        let mut slice = Vec::new();
        for &axis in across.iter().rev() {
            let extent = b.span(axis).extent;
            let taken = (1..=extent.min(room)).rfind(|&part| extent.is_multiple_of(part)).unwrap_or(1);
            room = if taken == extent { room / taken } else { 1 };
            slice.insert(0, (axis, taken));
        }
        let rows: usize = slice.iter().map(|dim| dim.1).product();
        b.repeat(b.tiles(&slice), |b, index| {
            b.narrow_each(&slice, index);
            emitter.evaluate(b, &[export]);
            operand.copy_to_l1(b, &emitter.view(b, export), &tile, &(index * rows));
        });
        tile
    }
}

/// Copies one block from UB to L1 at each point of `dims`.
fn copy_blocks(b: &mut Builder, dst: &Address, src: &Address, dims: Vec<Dim>) {
    let (mut loops, block) = (merged(dims), BLOCK_BYTES as i64);
    let mut take = |found: &dyn Fn(&[Dim]) -> Option<usize>| found(&loops).map(|index| loops.remove(index));
    let bytes = take(&|loops| loops.iter().position(|dim| dim.strides == [block, block]))
        .map_or(1, |dim| dim.count) as i64
        * block;
    let can_burst = |dim: &Dim| dim.count <= MAX_BURSTS && dim.strides.iter().all(|&stride| stride >= bytes);
    let bursts = take(&|loops| {
        (0..loops.len()).filter(|&index| can_burst(&loops[index])).max_by_key(|&index| loops[index].count)
    });
    let bursts = bursts.unwrap_or(Dim { count: 1, strides: vec![bytes; 2] });
    b.repeat_each(&loops.iter().map(|dim| dim.count.into()).collect_vec(), |b, indices| {
        let at = |start: &Address, side: usize| {
            loops
                .iter()
                .zip(indices)
                .fold(start.clone(), |at, (dim, index)| at.plus(index * dim.strides[side]))
        };
        let (dst_stride, src_stride) = (bursts.strides[0].into(), bursts.strides[1].into());
        b.issue(Instr::CopyToL1 {
            dst: at(dst, 0),
            src: at(src, 1),
            bursts: bursts.count.into(),
            bytes: bytes.into(),
            dst_stride,
            src_stride,
        });
    });
}
