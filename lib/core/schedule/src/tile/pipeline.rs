//! Software pipelining: gives the tiles in loops their slots, and starts loads iterations ahead.
//!
//! The pipes run side by side, so with two slots the next load overlaps this iteration's work as soon
//! as the scalar unit has issued it. Each further stage adds a slot, and issues the load one iteration
//! sooner, so that a long body or a slow DRAM no longer holds it up.

use ge_isa::Space;
use rustc_hash::FxHashSet as HashSet;

use super::{Base, Expr, Kind, Op, Program, Statement, Tile, TileId, Var, View};

/// Double buffering.
pub const DEFAULT_STAGES: usize = 2;
/// A slot needs a flag, and an instruction queue holds no more than this many iterations.
pub const MOST_STAGES: usize = 32;
/// The slots of a tile that passes between two pipes of the core.
const ON_CHIP_SLOTS: usize = 2;

/// Applies [`Program::stages`], and says whether any tile's slots follow from it.
pub fn pipeline_loops(program: &mut Program) -> bool {
    let Some(stages) = program.stages.take() else { return false };
    let is_scratch = program.scratch_tiles();
    let mut has_effect = false;
    for phase in &mut program.phases {
        let mut pipeliner = Pipeliner {
            tiles: &mut program.tiles,
            is_scratch: &is_scratch,
            stages,
            loaded: HashSet::default(),
            sent: HashSet::default(),
            stored: HashSet::default(),
            has_effect: false,
        };
        phase.each_op(&mut |op| pipeliner.note(op));
        pipeliner.block(&mut phase.body, false);
        has_effect |= pipeliner.has_effect;
    }
    has_effect
}

struct Pipeliner<'a> {
    tiles: &'a mut Vec<Tile>,
    is_scratch: &'a [bool],
    stages: usize,
    /// The tiles that come from GM, those that go there, and the arguments that they go to.
    loaded: HashSet<Base>,
    sent: HashSet<Base>,
    stored: HashSet<Base>,
    has_effect: bool,
}

impl Pipeliner<'_> {
    fn note(&mut self, op: &Op) {
        if op.is_load() {
            self.loaded.insert(op.outputs[0].base);
        } else if matches!(op.kind, Kind::Store { .. } | Kind::Put) {
            self.sent.extend(op.inputs.last().map(|rows| rows.base));
            self.stored.insert(op.outputs[0].base);
        }
    }

    fn block(&mut self, body: &mut [Statement], is_in_loop: bool) {
        for statement in body {
            match statement {
                // Both ends of a ring must agree on its slots.
                Statement::Alloc(id) if self.tiles[id.0].ring.is_some() => {}
                Statement::Alloc(id) if is_in_loop => self.count_slots(*id),
                Statement::Alloc(id) => self.tiles[id.0].slots = None,
                Statement::If { body, .. } => self.block(body, is_in_loop),
                Statement::For { var, count, body } => {
                    let early = self.early_tiles(body);
                    self.block(body, true);
                    if !early.is_empty() {
                        self.skew(*var, count, body, &early);
                    }
                }
                Statement::Earlier { .. }
                | Statement::Signal { .. }
                | Statement::Await { .. }
                | Statement::Op(_) => {}
            }
        }
    }

    fn count_slots(&mut self, id: TileId) {
        let (tile, base) = (&mut self.tiles[id.0], Base::Buffer(id));
        if tile.slots.is_some() || self.is_scratch[id.0] {
            return;
        }
        tile.slots = Some(if self.loaded.contains(&base) {
            self.has_effect = true;
            self.stages
        } else if self.sent.contains(&base) {
            self.has_effect |= self.stages < ON_CHIP_SLOTS;
            self.stages.min(ON_CHIP_SLOTS)
        } else {
            ON_CHIP_SLOTS
        });
    }

    /// The tiles of a loop's body whose loads need nothing that an iteration computes.
    fn early_tiles(&self, body: &[Statement]) -> Vec<TileId> {
        // A loop that passes tiles to the other kind of core keeps step with that one's.
        let mut has_ring = false;
        let is_ring = |view: &View| view.tile().is_some_and(|id| self.tiles[id.0].ring.is_some());
        for statement in body.iter().filter(|_| self.stages > DEFAULT_STAGES) {
            statement.each_op(&mut |op| has_ring |= op.views().any(is_ring));
        }
        if self.stages <= DEFAULT_STAGES || has_ring {
            return Vec::new();
        }
        let (mut untouched, mut early) = (HashSet::default(), Vec::new());
        for statement in body {
            match statement {
                Statement::Alloc(id) if self.tiles[id.0].slots.is_none() => drop(untouched.insert(*id)),
                Statement::Op(op) if self.is_free_load(op) => {
                    early.extend(tile_of(op).filter(|id| untouched.remove(id)));
                }
                _ => statement.each_op(&mut |op| {
                    for view in op.views() {
                        if let Base::Buffer(id) = view.base {
                            untouched.remove(&id);
                        }
                    }
                }),
            }
        }
        early
    }

    fn is_free_load(&self, op: &Op) -> bool {
        matches!(op.kind, Kind::Load { .. } | Kind::LoadImage { .. })
            && op.inputs.iter().all(|input| !self.stored.contains(&input.base))
    }

    /// Makes iteration `i` load for iteration `i`, and do the rest of an earlier one.
    fn skew(&mut self, var: Var, count: &mut Expr, body: &mut Vec<Statement>, early: &[TileId]) {
        let lead = self.stages - DEFAULT_STAGES;
        let (mut allocs, mut loads, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        let mut unloaded = early.to_vec();
        let mut follows_load = None;
        for statement in body.drain(..) {
            let loaded = follows_load.take();
            match &statement {
                Statement::Alloc(id) if early.contains(id) => allocs.push(statement),
                Statement::Op(op) if op.is_load() && tile_of(op).is_some_and(|id| unloaded.contains(&id)) => {
                    unloaded.retain(|&id| Some(id) != tile_of(op));
                    follows_load = tile_of(op).filter(|id| self.tiles[id.0].space == Space::L1);
                    loads.push(statement);
                }
                // L1 is padded by the pipe that loads it.
                Statement::Op(op)
                    if matches!(op.kind, Kind::Pad(_)) && loaded.is_some() && tile_of(op) == loaded =>
                {
                    loads.push(statement);
                }
                _ => rest.push(statement),
            }
        }

        let (behind, mut copies) = (Expr::from(var) - lead, Vec::new());
        for &of in early {
            let tile = TileId(self.tiles.len());
            self.tiles.push(Tile { slots: None, ..self.tiles[of.0].clone() });
            allocs.push(Statement::Earlier { tile, of, by: lead });
            copies.push((of, tile));
        }
        for statement in &mut rest {
            statement.substitute(var, &behind);
            statement.rename(&copies);
        }
        *body = allocs;
        body.push(Statement::If { positive: &*count - var, body: loads });
        body.push(Statement::If { positive: behind + 1, body: rest });
        *count = &*count + lead;
    }
}

/// The tile that an op writes.
fn tile_of(op: &Op) -> Option<TileId> {
    op.outputs[0].tile()
}
