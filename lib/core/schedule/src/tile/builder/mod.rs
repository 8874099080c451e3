//! Builds a tile program from the outside in.

mod spans;

use std::sync::Arc;

use ge_isa::Space;
use ge_tensor::DType;

pub use self::spans::Span;
use super::{Base, Expr, Op, Phase, Program, Statement, Tile, TileId, Var, View};
use crate::nest::{Axis, Nest};
use crate::{Sizes, Unsupported};

/// One open body. Its id is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    depth: usize,
    id: usize,
}

struct Level {
    scope: Scope,
    statements: Vec<Statement>,
    spans: Vec<(Axis, Span)>,
}

pub struct Builder {
    program: Program,
    /// All of each axis of the current nest.
    wholes: Vec<Span>,
    levels: Vec<Level>,
    opened: usize,
    refusal: Option<Unsupported>,
}

impl Builder {
    /// For a kernel with these inputs and outputs, whose loops are to be pipelined `stages` deep.
    pub fn new(arguments: Arc<[Tile]>, stages: usize) -> Self {
        Self::with_sizes(arguments, Sizes::default(), stages)
    }

    /// The same for one that also takes `sizes`.
    pub fn with_sizes(arguments: Arc<[Tile]>, sizes: Sizes, stages: usize) -> Self {
        let (tiles, phases) = Default::default();
        let program = Program {
            arguments,
            vars: sizes.vars(),
            sizes,
            tiles,
            stages: Some(stages),
            ring_room: 0,
            phases,
        };
        Self { program, wholes: Vec::new(), levels: Vec::new(), opened: 0, refusal: None }
    }

    pub fn finish(self) -> Program {
        self.program
    }

    /// Adds a phase. `body` gets the core's number.
    pub fn phase(&mut self, cores: usize, body: impl FnOnce(&mut Self, &Expr)) {
        let core = if cores == 1 { 0.into() } else { Var::CORE.into() };
        let body = self.scoped(|b| body(b, &core));
        self.program.phases.push(Phase { cores, body });
    }

    /// Adds the phase of a nest, with `more` axes after its own. They start out whole.
    pub(crate) fn nest(
        &mut self,
        nest: &Nest,
        more: &[usize],
        cores: usize,
        body: impl FnOnce(&mut Self, &Expr),
    ) -> Result<(), Unsupported> {
        let own = nest
            .sizes
            .iter()
            .zip(&nest.valid)
            .map(|(&size, valid)| Span { valid: valid.clone(), ..Span::whole(size) });
        self.wholes = own.chain(more.iter().copied().map(Span::whole)).collect();
        self.phase(cores, |b, core| {
            b.wholes.clone().into_iter().enumerate().for_each(|(axis, span)| b.bind(Axis(axis), span));
            body(b, core);
        });
        self.refusal.take().map_or(Ok(()), Err)
    }

    /// Whether some tensor may be smaller than its room.
    pub(crate) fn has_sizes(&self) -> bool {
        !self.program.sizes.is_empty()
    }

    /// Makes the current nest fail.
    pub(crate) fn refuse(&mut self, reason: &str) {
        self.refusal.get_or_insert_with(|| Unsupported::new(reason));
    }

    pub fn tile(&self, base: Base) -> &Tile {
        self.program.tile(base)
    }

    /// All of an argument or a tile.
    pub fn whole(&self, base: Base) -> View {
        View::dense(base, &self.tile(base).shape)
    }

    /// A new tile, which lasts to the end of the current body.
    pub fn alloc(&mut self, name: &'static str, space: Space, dtype: DType, shape: Vec<usize>) -> View {
        let id = TileId(self.program.tiles.len());
        self.program.tiles.push(Tile::new(name, space, dtype, shape));
        self.level().statements.push(Statement::Alloc(id));
        self.whole(Base::Buffer(id))
    }

    /// Says how many copies a tile has in a loop, in place of what pipelining would count.
    pub fn set_slots(&mut self, base: Base, slots: Option<usize>) {
        if let Base::Buffer(id) = base {
            self.program.tiles[id.0].slots = slots;
        }
    }

    pub fn push(&mut self, op: Op) {
        self.level().statements.push(Statement::Op(op));
    }

    /// Runs `body` with a counter from 0 up to `count`.
    pub fn repeat(&mut self, count: impl Into<Expr>, body: impl FnOnce(&mut Self, &Expr)) {
        match count.into() {
            Expr::Const(..=0) => {}
            Expr::Const(1) => self.inline(|b| body(b, &0.into())),
            count => {
                let var = Var(self.program.vars);
                self.program.vars += 1;
                let body = self.scoped(|b| body(b, &var.into()));
                self.level().statements.push(Statement::For { var, count, body });
            }
        }
    }

    pub fn when(&mut self, positive: Expr, body: impl FnOnce(&mut Self)) {
        match positive {
            Expr::Const(..=0) => {}
            Expr::Const(_) => self.inline(body),
            _ => {
                let body = self.scoped(body);
                self.level().statements.push(Statement::If { positive, body });
            }
        }
    }

    /// A body that runs once, to limit the reach of its spans.
    pub(crate) fn inline(&mut self, body: impl FnOnce(&mut Self)) {
        let statements = self.scoped(body);
        self.level().statements.extend(statements);
    }

    fn scoped(&mut self, body: impl FnOnce(&mut Self)) -> Vec<Statement> {
        self.opened += 1;
        let scope = Scope { depth: self.levels.len(), id: self.opened };
        self.levels.push(Level { scope, statements: Vec::new(), spans: Vec::new() });
        body(self);
        self.levels.pop().expect("it was just pushed").statements
    }

    fn level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("statements are built inside a phase")
    }

    /// The open scopes, the innermost first.
    pub(crate) fn scopes(&self) -> impl Iterator<Item = Scope> {
        self.levels.iter().rev().map(|level| level.scope)
    }

    pub(crate) fn scope(&self) -> Scope {
        self.levels[self.levels.len() - 1].scope
    }

    /// Builds in an outer scope, so before the loops that are open inside it.
    pub(crate) fn hoisted<T>(&mut self, scope: Scope, body: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.levels.split_off(scope.depth + 1);
        let result = body(self);
        self.levels.extend(inner);
        result
    }
}
