//! Puts a ring in GM on each edge between the Cube's buffers and UB.

use std::sync::Arc;

use ge_isa::{COUNTERS, CoreKind, Space, block_lanes};
use ge_target::{L2_LINE_BYTES, VECTOR_CORES_A_GROUP};
use ge_tensor::DType;
use itertools::Itertools;

use super::edit::{add_tile, replace_ops};
use super::image;
use super::survey::Survey;
use crate::tile::{Expr, Extent, Fault, Kind, Op, Phase, Program, Ring, Statement, Tile, TileId, View};

/// With more, one kind of core would only run further ahead of the other.
const MOST_SLOTS: usize = 8;

pub struct Rings {
    count: usize,
    /// What the rings with a place take.
    bytes: usize,
    unplaced: Vec<TileId>,
}

impl Rings {
    /// For more than `program` has.
    pub fn new(program: &Program) -> Self {
        let numbers = program.tiles.iter().filter_map(|tile| tile.ring).map(|ring| ring.number + 1);
        Self { count: numbers.max().unwrap_or(0), bytes: program.ring_bytes(), unplaced: Vec::new() }
    }

    /// Leaves no op in `phase` that has tiles on both kinds of core.
    pub fn connect(&mut self, program: &mut Program, phase: &mut Phase) -> Result<(), Fault> {
        let identity = image::add_identity(program, &mut phase.body);
        let survey = Survey::new(&phase.body, phase.cores, program.ranges());
        let slots = (0..survey.ops.len()).map(|op| slots_for(program, &survey, op)).collect_vec();
        let (mut slots, mut fault) = (slots.into_iter(), None);
        replace_ops(&mut phase.body, &mut |op, body| {
            let mut edge = Edge { rings: self, program, op: &op, slots: slots.next().unwrap_or(1), body };
            match edge.path() {
                Some([Space::L0c, Space::Ub]) => edge.drain(),
                Some([Space::Ub, Space::L1]) => edge.copy_to_l1(),
                Some([Space::L1, Space::Ub]) => {
                    let outcome = image::through_cube(&mut edge, identity.as_ref());
                    fault = fault.take().or(outcome.err());
                }
                _ => body.push(Statement::Op(op)),
            }
        });
        if self.count > COUNTERS {
            let reason = format!(
                "it passes {} tiles between Cube and Vector cores, and they have {COUNTERS} counters",
                self.count
            );
            fault.get_or_insert(Fault { origin: 0, reason });
        }
        fault.map_or(Ok(()), Err)
    }

    /// Gives the new rings their places, now that their slots are known.
    pub fn place(&mut self, program: &mut Program, groups: usize) {
        for id in self.unplaced.drain(..) {
            let tile = &mut program.tiles[id.0];
            tile.ring = tile.ring.map(|ring| Ring { offset: self.bytes, ..ring });
            self.bytes += groups * tile.ring_bytes();
        }
    }
}

/// Room for twice what one life of the Cube's tile passes on, so that the next life can begin meanwhile.
fn slots_for(program: &Program, survey: &Survey, op: usize) -> usize {
    let is_the_cubes = |&tile: &TileId| program.tiles[tile.0].space != Space::Ub;
    let tile = survey.ops[op].views().filter_map(View::tile).find(is_the_cubes);
    let Some(born) = tile.and_then(|tile| survey.births.get(&survey.original(tile))) else { return 1 };
    let [in_a_life, in_all] = [born.scope, 0].map(|scope| survey.executions(survey.scope_of[op], scope));
    if program.stages == Some(1) { 1 } else { in_a_life.saturating_mul(2).min(in_all).min(MOST_SLOTS) }
}

/// An op that crosses, and the body that gets what takes its place.
pub struct Edge<'a> {
    rings: &'a mut Rings,
    pub program: &'a mut Program,
    pub op: &'a Op,
    slots: usize,
    pub body: &'a mut Vec<Statement>,
}

impl Edge<'_> {
    fn path(&self) -> Option<[Space; 2]> {
        Some(
            [self.op.inputs.first()?, self.op.outputs.first()?]
                .map(|view| self.program.tile(view.base).space),
        )
    }

    /// The current slot of a new ring.
    pub fn ring(&mut self, dtype: DType, shape: Vec<usize>) -> View {
        let ring = Some(Ring { number: self.rings.count, offset: 0 });
        let (slots, origin) = (Some(self.slots), self.op.origin);
        let (alloc, view) = add_tile(
            self.program,
            Tile { ring, slots, origin, ..Tile::new("ring", Space::Gm, dtype, shape) },
        );
        self.rings.count += 1;
        self.rings.unplaced.extend(view.tile());
        self.body.push(alloc);
        view
    }

    pub fn push(&mut self, op: Op) {
        self.body.push(Statement::Op(Op { origin: self.op.origin, ..op }));
    }

    fn rows(&self) -> Vec<usize> {
        let rows = &self.op.extents[..self.op.extents.len() - 1];
        rows.iter().map(|extent| extent.as_const().unwrap_or(1) as usize).collect()
    }

    /// The part of `view` that the op's box covers, with a dimension for each of its rows.
    fn cropped(&self, view: &View) -> View {
        let (rank, mut dims) = (self.op.extents.len(), view.dims.clone());
        dims.splice(0..0, vec![Extent::new(1, 0); rank.saturating_sub(dims.len())]);
        let (groups, lanes) = (dims.len() - rank, dims[dims.len() - 1].count());
        dims[groups..].iter_mut().zip(self.rows()).for_each(|(dim, rows)| dim.size = rows.into());
        dims[..groups].iter_mut().for_each(|dim| dim.size = self.op.columns().div_ceil(lanes).into());
        View { dims, ..view.clone() }
    }

    /// The ring lies as the tile in UB does, so that both moves have long bursts.
    fn drain(&mut self) {
        let Kind::Drain { scale, relu } = self.op.kind else {
            unreachable!("only a drain leaves L0C for UB")
        };
        let (ub, columns) = (self.cropped(&self.op.outputs[0]), self.op.columns());
        let (dtype, last) = (self.program.tile(ub.base).dtype, ub.dims.len() - 1);
        let mut shape = ub.dims.iter().map(Extent::count).collect_vec();
        let is_blocked = ub.dims.len() > self.op.extents.len();
        if !is_blocked {
            shape[last] = columns.next_multiple_of(block_lanes(dtype));
        }
        let (lanes, ring) = (shape[last], self.ring(dtype, shape));
        let kind = Kind::FixPipe { scale, slope: relu.then_some(0.0), is_atomic: false };
        self.push(Op::new(kind, self.op.inputs.clone(), ring.clone()).over(&self.op.extents));

        // Nothing is written beyond the last column, so nothing is read there.
        let (whole, rest) = (columns / lanes, columns % lanes);
        let pieces =
            if is_blocked { [(0, whole, lanes), (whole, 1, rest)] } else { [(0, 1, columns), (0, 0, 0)] };
        for (first, groups, lanes) in pieces.into_iter().filter(|piece| piece.1 * piece.2 > 0) {
            let [mut from, to] = [&ring, &ub].map(|view| {
                let mut sizes = view.sizes();
                if is_blocked {
                    sizes[0] = groups.into();
                }
                view.part(&[first.into()], &sizes)
            });
            from.dims[last].size = lanes.into();
            self.push(Op::new(Kind::Load { is_packed: false }, [from], to));
        }
    }

    /// The ring holds fractals if UB does, and else rows, which the load turns into fractals.
    fn copy_to_l1(&mut self) {
        let [ub, l1] = [&self.op.inputs[0], &self.op.outputs[0]].map(|view| self.cropped(view));
        let (dtype, rank) = (self.program.tile(ub.base).dtype, self.op.extents.len());
        let (columns, lanes) =
            (self.op.columns().next_multiple_of(block_lanes(dtype)), &ub.dims[ub.dims.len() - 1]);
        let (written, read);
        if ub.dims.len() > rank && ub.sizes() == l1.sizes() {
            written = self.ring(dtype, ub.dims.iter().map(Extent::count).collect());
            read = written.clone();
        } else {
            let groups = (ub.dims.len() > rank).then(|| Extent::new(&ub.dims[0].size, lanes.count() as i64));
            let pitch = groups.as_ref().map_or(columns, |groups| groups.count() * lanes.count());
            let ring = self.ring(dtype, [self.rows(), vec![pitch]].concat());
            let narrowed = |columns: Expr| ring.part(&[], &[&ring.sizes()[..rank - 1], &[columns]].concat());
            let mut stored = narrowed(if groups.is_some() { lanes.size.clone() } else { columns.into() });
            stored.dims.splice(0..0, groups);
            (written, read) = (stored, narrowed(columns.into()));
        }
        self.push(Op::new(Kind::Store { is_atomic: false }, [ub], written));
        self.push(Op::new(Kind::Load { is_packed: false }, [read], l1));
    }
}

impl Tile {
    /// No two slots of a ring share a line of L2.
    pub(crate) fn slot_bytes(&self) -> usize {
        self.bytes().next_multiple_of(L2_LINE_BYTES as usize)
    }

    /// What a ring takes for one group.
    pub(crate) fn ring_bytes(&self) -> usize {
        self.slot_bytes().saturating_mul(self.slots.unwrap_or(1))
    }
}

impl Program {
    /// The rings that a phase has an end of.
    pub(crate) fn rings_of(&self, phase: &Phase) -> Vec<TileId> {
        let mut rings = Vec::new();
        phase.each_op(&mut |op| {
            rings.extend(op.views().filter_map(View::tile).filter(|id| self.tiles[id.0].ring.is_some()));
        });
        rings.into_iter().unique().collect()
    }

    /// How much of [`Program::ring_room`] the rings need.
    pub fn ring_bytes(&self) -> usize {
        let ends = self.phases.iter().flat_map(|phase| {
            let groups = match self.kind_of(phase) {
                Some(CoreKind::Vector) => phase.cores.div_ceil(VECTOR_CORES_A_GROUP),
                _ => phase.cores,
            };
            self.rings_of(phase).into_iter().filter_map(move |id| {
                let tile = &self.tiles[id.0];
                Some(tile.ring?.offset.saturating_add(tile.ring_bytes().saturating_mul(groups)))
            })
        });
        ends.max().unwrap_or(0)
    }

    /// Ends the workspace with so many `bytes` for rings. It follows the first `tensors` arguments.
    pub fn reserve_rings(&mut self, tensors: usize, bytes: usize) {
        if bytes == 0 {
            return;
        }
        let (own, dtype) = self.arguments.get(tensors).map_or((0, DType::U8), |own| (own.bytes(), own.dtype));
        let elements = workspace_with_rings(own, bytes) / dtype.bytes();
        let workspace = Tile::new("workspace", Space::Gm, dtype, vec![elements]);
        self.arguments = self.arguments[..tensors].iter().cloned().chain([workspace]).collect::<Arc<_>>();
        self.ring_room = bytes;
    }
}

/// The size of a workspace of which the kernel itself uses `own` bytes.
pub fn workspace_with_rings(own: usize, ring_bytes: usize) -> usize {
    if ring_bytes == 0 { own } else { own.next_multiple_of(L2_LINE_BYTES as usize) + ring_bytes }
}
