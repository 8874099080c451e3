//! Changes to a program that the parts of the split share.

use rustc_hash::FxHashSet;

use crate::tile::{Base, Op, Program, Statement, Tile, TileId, View};

/// Adds a tile to the program. Gives the statement that starts its life, and all of it.
pub fn add_tile(program: &mut Program, tile: Tile) -> (Statement, View) {
    let id = TileId(program.tiles.len());
    let view = View::dense(Base::Buffer(id), &tile.shape);
    program.tiles.push(tile);
    (Statement::Alloc(id), view)
}

/// Calls `replace` on each op, in order, and puts what it gives in the op's place.
pub fn replace_ops(body: &mut Vec<Statement>, replace: &mut impl FnMut(Op, &mut Vec<Statement>)) {
    for mut statement in std::mem::take(body) {
        match statement {
            Statement::Op(op) => replace(op, body),
            Statement::For { body: ref mut inner, .. } | Statement::If { body: ref mut inner, .. } => {
                replace_ops(inner, replace);
                body.push(statement);
            }
            _ => body.push(statement),
        }
    }
}

/// Keeps some ops, and the tiles, loops and branches that those need.
pub fn retain_ops(body: &mut Vec<Statement>, keeps: &impl Fn(&Op) -> bool) {
    fn visit(body: &mut Vec<Statement>, keeps: &impl Fn(&Op) -> bool, used: &mut FxHashSet<TileId>) {
        body.reverse();
        body.retain_mut(|statement| match statement {
            Statement::Alloc(id) => used.contains(id),
            Statement::Earlier { tile, of, .. } => {
                let is_used = used.contains(tile);
                used.extend(is_used.then_some(*of));
                is_used
            }
            Statement::For { body, .. } | Statement::If { body, .. } => {
                visit(body, keeps, used);
                !body.is_empty()
            }
            Statement::Signal { .. } | Statement::Await { .. } => true,
            Statement::Op(op) => {
                let is_kept = keeps(op);
                used.extend(op.views().filter(|_| is_kept).filter_map(View::tile));
                is_kept
            }
        });
        body.reverse();
    }
    visit(body, keeps, &mut FxHashSet::default());
}
