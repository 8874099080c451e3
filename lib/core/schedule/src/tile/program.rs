//! A kernel at the tile level, as plain data: its tiles, and the loops over them.

use std::sync::Arc;

use ge_isa::{Pipe, Space};

use super::Tile;
use super::{Base, Expr, Kind, Op, TileId, Var};
use crate::Sizes;

/// One kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// The inputs, the outputs and any workspace.
    pub arguments: Arc<[Tile]>,
    pub sizes: Sizes,
    pub tiles: Vec<Tile>,
    /// How many variables there are, [`Var::CORE`] included.
    pub vars: usize,
    /// The depth that [`pipeline_loops`] has yet to give it.
    pub stages: Option<usize>,
    /// The bytes at the end of the workspace that are kept for rings.
    pub ring_room: usize,
    pub phases: Vec<Phase>,
}

/// What the first `cores` run, each with its number in [`Var::CORE`]. Phases share no tile. One that
/// reads what an earlier one stored waits for all cores.
///
/// On a split chip, a phase runs on the kind of core that has its tiles, and so beside the other kind's
/// phases. Vector cores `2 * g` and `2 * g + 1` share rings with Cube core `g`.
#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    pub cores: usize,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// Starts a tile's life. It has no contents, and lasts to the end of the enclosing body.
    Alloc(TileId),
    /// Makes `tile` the copy of `of` that was allocated `by` executions ago.
    Earlier {
        tile: TileId,
        of: TileId,
        by: usize,
    },
    /// Runs `body` with `var` from 0 up to `count`.
    For {
        var: Var,
        count: Expr,
        body: Vec<Statement>,
    },
    /// Runs `body` if `positive` is above 0.
    If {
        positive: Expr,
        body: Vec<Statement>,
    },
    /// Once `pipe` has done its earlier work, adds one to a counter of the group's other kind of core.
    Signal {
        counter: usize,
        pipe: Pipe,
    },
    /// Waits until a counter is above 0, and subtracts one.
    Await {
        counter: usize,
    },
    Op(Op),
}

impl Program {
    pub fn tile(&self, base: Base) -> &Tile {
        match base {
            Base::Argument(index) => &self.arguments[index],
            Base::Buffer(id) => &self.tiles[id.0],
        }
    }

    /// The least and the greatest value of each variable, outside all phases.
    pub(crate) fn ranges(&self) -> Vec<[i64; 2]> {
        self.sizes.ranges(self.vars)
    }

    pub fn cores(&self) -> usize {
        self.phases.iter().map(|phase| phase.cores).max().unwrap_or(1)
    }

    /// For each tile, whether no unit but the Vector and the scalar one touches it.
    pub(crate) fn scratch_tiles(&self) -> Vec<bool> {
        let mut is_scratch: Vec<_> = self.tiles.iter().map(|tile| tile.space == Space::Ub).collect();
        let mut visit = |op: &Op| {
            let leaves_ub = op.views().any(|view| self.tile(view.base).space != Space::Ub);
            // The scalar unit reads row numbers, and the Vector unit drains.
            let moved = op.views().skip(match op.kind {
                Kind::Gather => 2,
                Kind::Put => 1,
                _ => 0,
            });
            for view in moved.filter(|_| leaves_ub && !matches!(op.kind, Kind::Drain { .. })) {
                if let Base::Buffer(id) = view.base {
                    is_scratch[id.0] = false;
                }
            }
        };
        self.phases.iter().for_each(|phase| phase.each_op(&mut visit));
        is_scratch
    }
}

impl Phase {
    pub fn each_op<'a>(&'a self, visit: &mut impl FnMut(&'a Op)) {
        self.body.iter().for_each(|statement| statement.each_op(visit));
    }
}

impl Statement {
    /// Visits the op that it is, or those that it holds.
    pub fn each_op<'a>(&'a self, visit: &mut impl FnMut(&'a Op)) {
        match self {
            Self::Alloc(_) | Self::Earlier { .. } | Self::Signal { .. } | Self::Await { .. } => {}
            Self::For { body, .. } | Self::If { body, .. } => {
                body.iter().for_each(|inner| inner.each_op(visit))
            }
            Self::Op(op) => visit(op),
        }
    }

    /// Whether one of its ops touches `tile`.
    pub(crate) fn uses(&self, tile: TileId) -> bool {
        let mut is_used = matches!(self, Self::Earlier { of, .. } if *of == tile);
        self.each_op(&mut |op| is_used |= op.views().any(|view| view.tile() == Some(tile)));
        is_used
    }

    /// Puts `value` in the place of `var`.
    pub(crate) fn substitute(&mut self, var: Var, value: &Expr) {
        self.each_mut(&mut |statement| match statement {
            Self::For { count: expr, .. } | Self::If { positive: expr, .. } => {
                *expr = expr.substitute(var, value)
            }
            Self::Op(op) => op.exprs_mut().for_each(|expr| *expr = expr.substitute(var, value)),
            Self::Alloc(_) | Self::Earlier { .. } | Self::Signal { .. } | Self::Await { .. } => {}
        });
    }

    /// Makes its ops use the second tile of each pair, in the place of the first.
    pub(crate) fn rename(&mut self, pairs: &[(TileId, TileId)]) {
        self.each_mut(&mut |statement| {
            let Self::Op(op) = statement else { return };
            for view in op.views_mut() {
                if let Some(&(_, new)) = pairs.iter().find(|pair| view.tile() == Some(pair.0)) {
                    view.base = Base::Buffer(new);
                }
            }
        });
    }

    /// Visits it, and then each statement that it holds.
    pub fn each_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        if let Self::For { body, .. } | Self::If { body, .. } = self {
            body.iter_mut().for_each(|inner| inner.each_mut(visit));
        }
    }
}
