//! Orders the two ends of each ring, with the counter that has the ring's number.
//!
//! Towards the reader it counts the slots that are full, and towards the writer those that are free.

use ge_isa::Pipe;

use crate::tile::{Kind, Op, Program, Statement, Tile, TileId, View};

/// Leaves alone a phase that has signals already. Says whether it has added any.
pub fn insert_cross_sync(program: &mut Program) -> bool {
    if program.tiles.iter().all(|tile| tile.ring.is_none()) {
        return false;
    }
    let mut has_changed = false;
    for phase in program.phases.iter_mut().filter(|phase| !has_signals(&phase.body)) {
        let mut ends = Vec::new();
        order(&program.tiles, &mut phase.body, &mut ends);
        for End { counter, slots, pipe } in ends {
            // All slots are free at the start, and the writer sees them so again, which leaves the counter at 0.
            match pipe {
                Pipe::Mte2 => drop(phase.body.splice(0..0, vec![Statement::Signal { counter, pipe }; slots])),
                _ => phase.body.extend(vec![Statement::Await { counter }; slots]),
            }
            has_changed = true;
        }
    }
    has_changed
}

struct End {
    counter: usize,
    slots: usize,
    pipe: Pipe,
}

fn has_signals(body: &[Statement]) -> bool {
    body.iter().any(|statement| match statement {
        Statement::For { body, .. } | Statement::If { body, .. } => has_signals(body),
        _ => matches!(statement, Statement::Signal { .. } | Statement::Await { .. }),
    })
}

/// Waits before the first statement that uses a slot, and signals after the last.
fn order(tiles: &[Tile], body: &mut Vec<Statement>, ends: &mut Vec<End>) {
    let mut rings = Vec::new();
    for statement in body.iter_mut() {
        match statement {
            Statement::Alloc(id) => rings.extend(tiles[id.0].ring.map(|ring| (*id, ring.number))),
            Statement::For { body, .. } | Statement::If { body, .. } => order(tiles, body, ends),
            _ => {}
        }
    }
    for (id, counter) in rings {
        let mut uses = body.iter().enumerate().filter_map(|(index, user)| Some((index, pipe_on(id, user)?)));
        let Some((first, pipe)) = uses.next() else { continue };
        let last = uses.next_back().map_or(first, |last| last.0);
        body.insert(last + 1, Statement::Signal { counter, pipe });
        body.insert(first, Statement::Await { counter });
        ends.push(End { counter, slots: tiles[id.0].slots.unwrap_or(1), pipe });
    }
}

/// The pipe with which `statement` reads or writes a ring, if it does.
fn pipe_on(ring: TileId, statement: &Statement) -> Option<Pipe> {
    let mut pipe = None;
    statement.each_op(&mut |op: &Op| {
        if op.views().filter_map(View::tile).any(|tile| tile == ring) {
            pipe = Some(match op.kind {
                Kind::FixPipe { .. } => Pipe::Fix,
                Kind::Store { .. } => Pipe::Mte3,
                _ => Pipe::Mte2,
            });
        }
    });
    pipe
}
