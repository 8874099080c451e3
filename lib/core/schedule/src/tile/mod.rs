//! The tile level as plain data: loops over typed tiles, in GM and in a core's buffers.
//!
//! It mirrors the `tile` dialect, whose reference gives each op's meaning. The search costs thousands
//! of these on many threads, which it could not do with MLIR. A schedule makes one with a [`Builder`].
//! [`pipeline_loops`] and [`expand_maps`] transform it, and [`lower()`] turns it into
//! instructions.

mod builder;
mod expand;
mod formula;
mod lower;
mod op;
mod pipeline;
mod verify;
mod view;

use std::borrow::Cow;
use std::sync::Arc;

pub use builder::Builder;
pub(crate) use builder::{Scope, Span};
pub use expand::expand_maps;
pub(crate) use formula::combiner;
pub use formula::{Compose, Elementwise, Formula, Function, Term, TermId, holder, stored_as};
use ge_isa::{BLOCK_BYTES, Space};
use ge_tensor::{DType, FRACTAL_ROWS, Layout, TensorType};
pub use lower::lower;
pub use op::{Kind, Op, Unfolding};
pub use pipeline::{DEFAULT_STAGES, MOST_STAGES, pipeline_loops};
pub use verify::{Fault, verify};
pub use view::{Extent, View};

pub use crate::program::{Arithmetic, Base, BufferId as TileId, Expr, Var};

/// One kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// The inputs, the outputs and any workspace.
    pub arguments: Arc<[Tile]>,
    pub tiles: Vec<Tile>,
    /// How many variables there are, [`Var::CORE`] included.
    pub vars: usize,
    /// The depth that [`pipeline_loops`] has yet to give it.
    pub stages: Option<usize>,
    pub phases: Vec<Phase>,
}

/// What the first `cores` run, each with its number in [`Var::CORE`]. Phases share no tile. One that
/// reads what an earlier one stored waits for all cores.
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
    Op(Op),
}

/// An array in one memory, in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Tile {
    /// What it holds, for listings and messages.
    pub name: Cow<'static, str>,
    pub space: Space,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// How many copies successive allocations take in turn. [`pipeline_loops`] counts those not given.
    pub slots: Option<usize>,
    /// As [`Op::origin`].
    pub origin: usize,
}

impl Tile {
    pub fn new(name: impl Into<Cow<'static, str>>, space: Space, dtype: DType, shape: Vec<usize>) -> Self {
        Self { name: name.into(), space, dtype, shape, slots: None, origin: 0 }
    }

    /// A tensor in GM, in the shape that its layout stores. Its sizes must be fixed.
    pub fn in_gm(ty: &TensorType) -> Self {
        let mut shape = ty.fixed_shape().expect("a kernel's shapes are fixed");
        let c0 = BLOCK_BYTES / ty.dtype.bytes();
        let mut block = |axis: usize| shape[axis] = shape[axis].div_ceil(c0);
        match ty.layout {
            Layout::RowMajor => {}
            Layout::Nc1hwc0 => block(1),
            Layout::FractalZn => block(0),
            Layout::FractalZ => {
                block(1);
                shape = vec![shape[1..].iter().product(), shape[0]];
            }
        }
        if matches!(ty.layout, Layout::FractalZ | Layout::FractalZn) {
            shape[1] = shape[1].next_multiple_of(FRACTAL_ROWS);
        }
        shape.extend((ty.layout != Layout::RowMajor).then_some(c0));
        Self::new("", Space::Gm, stored_as(ty.dtype), shape)
    }

    /// Whether it is in UB with a last size of 1. Each element then fills a block, so that the Vector
    /// unit can repeat it along a row.
    pub fn is_column(&self) -> bool {
        self.space == Space::Ub && self.shape.last() == Some(&1)
    }

    /// The room that one element takes. Only the scalar unit reads 64 bits, so those are never repeated.
    pub fn element_bytes(&self) -> usize {
        if self.is_column() && self.dtype.bytes() < 8 { BLOCK_BYTES } else { self.dtype.bytes() }
    }

    /// Of one slot.
    pub fn bytes(&self) -> usize {
        self.shape.iter().fold(self.element_bytes(), |bytes, &size| bytes.saturating_mul(size))
    }
}

impl Program {
    pub fn tile(&self, base: Base) -> &Tile {
        match base {
            Base::Argument(index) => &self.arguments[index],
            Base::Buffer(id) => &self.tiles[id.0],
        }
    }

    pub fn cores(&self) -> usize {
        self.phases.iter().map(|phase| phase.cores).max().unwrap_or(1)
    }

    /// For each tile, whether no unit but the Vector and the scalar one touches it.
    pub(crate) fn scratch_tiles(&self) -> Vec<bool> {
        let mut is_scratch: Vec<_> = self.tiles.iter().map(|tile| tile.space == Space::Ub).collect();
        let mut visit = |op: &Op| {
            let leaves_ub = op.views().any(|view| self.tile(view.base).space != Space::Ub);
            // The scalar unit reads a gather's indices, and the Vector unit drains.
            let moved = op.views().skip(if op.kind == Kind::Gather { 2 } else { 0 });
            for view in moved.filter(|_| leaves_ub && !matches!(op.kind, Kind::Drain { .. })) {
                if let Base::Buffer(id) = view.base {
                    is_scratch[id.0] = false;
                }
            }
        };
        self.phases.iter().flat_map(|phase| &phase.body).for_each(|statement| statement.each_op(&mut visit));
        is_scratch
    }
}

impl Statement {
    /// Visits the op that it is, or those that it holds.
    pub fn each_op<'a>(&'a self, visit: &mut impl FnMut(&'a Op)) {
        match self {
            Self::Alloc(_) | Self::Earlier { .. } => {}
            Self::For { body, .. } | Self::If { body, .. } => {
                body.iter().for_each(|inner| inner.each_op(visit))
            }
            Self::Op(op) => visit(op),
        }
    }

    /// Visits it, and then each statement that it holds.
    pub fn each_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        if let Self::For { body, .. } | Self::If { body, .. } = self {
            body.iter_mut().for_each(|inner| inner.each_mut(visit));
        }
    }
}
