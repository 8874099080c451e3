//! Which buffer holds each tile.
//!
//! A tile that passes between pipes has a buffer of its own. A scratch tile takes a temporary from its
//! first use to its last, and an instruction writes over an input that it is the last to read.

use ge_isa::REPEAT_BYTES;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::program::{self, Address, Buffer, BufferId, Builder};
use crate::tile::{Base, Expr, Kind, Op, Program, Statement, Tile, TileId, View};
use crate::view;

pub struct Storage<'a> {
    pub program: &'a Program,
    is_scratch: Vec<bool>,
    homes: Vec<Option<BufferId>>,
    /// For each scratch tile, its position among the lives of the body that allocates it.
    positions: Vec<usize>,
    /// The number of the group that the current phase's core is in.
    pub group: Expr,
    /// The current slot of each ring.
    rings: FxHashMap<TileId, Address>,
}

/// The first and the last statement of a body that use one of its scratch tiles.
pub struct Life {
    tile: TileId,
    first: usize,
    last: usize,
}

/// Those of one body.
pub struct Lives {
    by_first: Vec<Life>,
    /// Positions in `by_first`.
    by_last: Vec<usize>,
}

impl Lives {
    fn starting(&self, index: usize) -> impl Iterator<Item = TileId> {
        let lives = &self.by_first[self.by_first.partition_point(|life| life.first < index)..];
        lives.iter().take_while(move |life| life.first == index).map(|life| life.tile)
    }

    fn ending(&self, index: usize) -> impl Iterator<Item = TileId> {
        let start = self.by_last.partition_point(|&life| self.by_first[life].last < index);
        let lives = self.by_last[start..].iter().map(|&life| &self.by_first[life]);
        lives.take_while(move |life| life.last == index).map(|life| life.tile)
    }
}

impl<'a> Storage<'a> {
    pub fn new(program: &'a Program) -> Self {
        let mut is_scratch = program.scratch_tiles();
        for (is_scratch, tile) in is_scratch.iter_mut().zip(&program.tiles) {
            *is_scratch &= tile.slots.is_none_or(|slots| slots == 1);
        }
        let count = program.tiles.len();
        let (homes, positions) = (vec![None; count], vec![0; count]);
        Self { program, is_scratch, homes, positions, group: 0.into(), rings: FxHashMap::default() }
    }

    pub fn tile(&self, view: &View) -> &'a Tile {
        self.program.tile(view.base)
    }

    pub fn address(&self, view: &View) -> Address {
        let offset = &view.offset * self.tile(view).element_bytes();
        let base = match view.base {
            Base::Buffer(id) if self.tile(view).ring.is_some() => return self.rings[&id].plus(offset),
            Base::Buffer(id) => {
                Base::Buffer(self.homes[id.0].expect("a tile is allocated before it is used"))
            }
            argument => argument,
        };
        Address { base, offset }
    }

    /// `view` as an operand of an op with so many dimensions.
    pub fn operand(&self, view: &View, rank: usize) -> view::View {
        view.by_axes(self.tile(view), self.address(view), rank)
    }

    pub fn lives(&mut self, body: &[Statement]) -> Lives {
        let mut lives: Vec<Life> = Vec::new();
        for (index, statement) in body.iter().enumerate() {
            match statement {
                Statement::Alloc(id) if self.is_scratch[id.0] => {
                    self.positions[id.0] = lives.len();
                    lives.push(Life { tile: *id, first: usize::MAX, last: usize::MAX });
                }
                _ if lives.is_empty() => {}
                _ => statement.each_op(&mut |op| {
                    for id in op.views().filter_map(View::tile) {
                        if let Some(life) = lives.get_mut(self.positions[id.0]).filter(|life| life.tile == id)
                        {
                            (life.first, life.last) = (life.first.min(index), index);
                        }
                    }
                }),
            }
        }
        lives.sort_by_key(|life| life.first);
        let mut by_last: Vec<_> = (0..lives.len()).collect();
        by_last.sort_by_key(|&life| lives[life].last);
        Lives { by_first: lives, by_last }
    }

    pub fn alloc(&mut self, b: &mut Builder, id: TileId) {
        let (program, tile) = (self.program, &self.program.tiles[id.0]);
        let slots = tile.slots.unwrap_or(1);
        if let Some(ring) = tile.ring {
            let (workspace, turn) = (program.arguments.len() - 1, b.var());
            b.push(program::Statement::Turn { var: turn, count: slots });
            let start = program.arguments[workspace].bytes() - program.ring_room + ring.offset;
            let offset = (&self.group * slots + turn) * tile.slot_bytes() + start;
            self.rings.insert(id, Address { base: Base::Argument(workspace), offset });
        } else if !self.is_scratch[id.0] {
            let buffer = self.declare(b, id, slots);
            b.push(program::Statement::Alloc(buffer));
        }
    }

    pub fn alias(&mut self, b: &mut Builder, id: TileId, of: TileId, by: usize) {
        let of = self.homes[of.0].expect("a tile with slots has a buffer of its own");
        let buffer = self.declare(b, id, 0);
        b.push(program::Statement::Earlier { buffer, of, by });
    }

    fn declare(&mut self, b: &mut Builder, id: TileId, slots: usize) -> BufferId {
        let tile = &self.program.tiles[id.0];
        let (name, origin, space) = (tile.name.clone(), tile.origin, tile.space);
        *self.homes[id.0].insert(b.declare(Buffer { name, origin, space, bytes: room(tile), slots }))
    }

    /// Gives homes to the scratch tiles that statement `index` is the first to use. It may be an `op`.
    pub fn begin(&mut self, b: &mut Builder, lives: &Lives, index: usize, op: Option<&Op>) {
        for id in lives.starting(index) {
            let spent =
                op.and_then(|op| lives.ending(index).find(|&input| self.may_write_over(op, input, id)));
            self.homes[id.0] = match spent {
                Some(input) => self.homes[input.0],
                None => b.temporary(room(&self.program.tiles[id.0])).base.buffer(),
            };
        }
    }

    /// Frees the homes of the scratch tiles that statement `index` is the last to use.
    pub fn end(&mut self, b: &mut Builder, lives: &Lives, index: usize) {
        for id in lives.ending(index) {
            let is_taken_over = !lives.starting(index).contains(&id)
                && lives.starting(index).any(|new| self.homes[new.0] == self.homes[id.0]);
            if let (Some(home), false) = (self.homes[id.0], is_taken_over) {
                b.release(&Base::Buffer(home).into());
            }
        }
    }

    /// Each element must be read only by the lane that then writes it. Windows that overlap are not.
    fn may_write_over(&self, op: &Op, input: TileId, output: TileId) -> bool {
        let [from, to] = [input, output].map(|id| &self.program.tiles[id.0]);
        let is_same = |view: &View| view.dims == op.outputs[0].dims && view.covers(from);
        matches!(op.kind, Kind::Map(_))
            && input != output
            && op.outputs[0].tile() == Some(output)
            && op.outputs[0].covers(to)
            && (from.dtype.bytes(), from.element_bytes()) == (to.dtype.bytes(), to.element_bytes())
            && self.homes[input.0].is_some()
            && op.inputs.iter().filter(|view| view.tile() == Some(input)).all(is_same)
    }

    /// Whether nothing reads the tile of `op`'s first input after it, and no two of its elements coincide.
    pub fn is_spent(&self, lives: &Lives, index: usize, op: &Op) -> bool {
        op.inputs.first().is_some_and(|input| {
            lives.ending(index).any(|id| input.tile() == Some(id)) && input.covers(self.tile(input))
        })
    }
}

/// A column is written eight blocks at a time.
fn room(tile: &Tile) -> usize {
    if tile.element_bytes() > tile.dtype.bytes() {
        tile.bytes().next_multiple_of(REPEAT_BYTES)
    } else {
        tile.bytes()
    }
}
