//! Whether the tiles that are in use at one time fit. Temporaries and slots come on top of these later.

use ge_isa::Space;
use ge_target::{Target, VECTOR_CORES_A_GROUP};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::memory;
use crate::tile::Fault;
use crate::tile::{Phase, Program, Statement, Tile, TileId, View};

pub fn check(program: &Program, phase: &Phase, target: &Target) -> Result<(), Fault> {
    // Until it is split, a phase has the UB of all of a group's Vector cores.
    let is_unsplit = target.is_split() && program.kind_of(phase).is_none();
    let vector_cores = if is_unsplit { VECTOR_CORES_A_GROUP } else { 1 };
    Crowd { program, target, vector_cores, live: Vec::new() }.body(&phase.body)
}

struct Crowd<'a> {
    program: &'a Program,
    target: &'a Target,
    vector_cores: usize,
    live: Vec<TileId>,
}

fn size(tile: &Tile) -> usize {
    tile.bytes().saturating_mul(tile.slots.unwrap_or(1))
}

impl Crowd<'_> {
    fn body(&mut self, body: &[Statement]) -> Result<(), Fault> {
        let mut lives: FxHashMap<TileId, Option<[usize; 2]>> = FxHashMap::default();
        for (index, statement) in body.iter().enumerate() {
            if let Statement::Alloc(id) = statement {
                lives.insert(*id, None);
            }
            statement.each_op(&mut |op| {
                for id in op.views().filter_map(View::tile) {
                    lives.entry(id).and_modify(|life| life.get_or_insert([index; 2])[1] = index);
                }
            });
        }
        let lives = lives
            .into_iter()
            .filter_map(|(id, life)| Some((life?, id)))
            .sorted_by_key(|(life, id)| (*life, id.0));
        let (mut waiting, mut own, outer) = (lives.peekable(), Vec::new(), self.live.len());
        for (index, statement) in body.iter().enumerate() {
            own.extend(waiting.peeking_take_while(|(life, _)| life[0] == index));
            // An op in UB may write over an input that it is the last to read.
            let is_op = matches!(statement, Statement::Op(_));
            let may_be_spent = |id: TileId| is_op && self.program.tiles[id.0].space == Space::Ub;
            own.retain(|&([first, last], id)| {
                last > index || (last == index && (first == index || !may_be_spent(id)))
            });
            self.live.truncate(outer);
            self.live.extend(own.iter().map(|life| life.1));
            match statement {
                Statement::For { body, .. } | Statement::If { body, .. } => self.body(body)?,
                Statement::Op(_) => self.check_live()?,
                Statement::Alloc(_)
                | Statement::Earlier { .. }
                | Statement::Signal { .. }
                | Statement::Await { .. } => {}
            }
        }
        self.live.truncate(outer);
        Ok(())
    }

    fn check_live(&self) -> Result<(), Fault> {
        for &space in Space::ALL {
            let here =
                || self.live.iter().map(|id| &self.program.tiles[id.0]).filter(|tile| tile.space == space);
            let total = here().map(size).fold(0, usize::saturating_add);
            let capacity =
                self.target.capacity(space) * if space == Space::Ub { self.vector_cores } else { 1 };
            if let Some(largest) = here().max_by_key(|tile| size(tile)).filter(|_| total > capacity) {
                let named =
                    here().format_with(", ", |tile, f| f(&format_args!("{} ({})", tile.name, size(tile))));
                let reason = format!(
                    "{} holds {capacity} bytes, and the tiles in use at one time take {total}: {named}",
                    memory(space)
                );
                return Err(Fault { origin: largest.origin, reason });
            }
        }
        Ok(())
    }
}
