//! Builds a program from the outside in.

mod buffers;
mod tiles;

use ge_isa::Instr;
use ge_target::Target;

pub use self::tiles::Span;
use super::{Address, Buffer, BufferId, Expr, Program, Statement, Var};
use crate::Unsupported;
use crate::nest::Axis;

/// One open body. Its id is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    depth: usize,
    id: usize,
}

struct Level {
    scope: Scope,
    repeats: bool,
    statements: Vec<Statement>,
    spans: Vec<(Axis, Span)>,
    /// Temporaries that this body uses, and that no inner body may while they hold a value.
    taken: Vec<BufferId>,
    free: Vec<BufferId>,
}

#[derive(Default)]
pub struct Builder {
    buffers: Vec<Buffer>,
    temporaries: Vec<BufferId>,
    sizes: Vec<usize>,
    vars: usize,
    levels: Vec<Level>,
    opened: usize,
    stages: Vec<Statement>,
    overflows_operand: bool,
}

impl Builder {
    pub fn new() -> Self {
        Self { vars: 1, ..Self::default() }
    }

    pub fn finish(self) -> Program {
        Program { buffers: self.buffers, vars: self.vars, body: self.stages }
    }

    /// Adds a stage that runs on the first `cores` of the kernel's `all_cores`. Its axes have these
    /// `sizes`, and start out whole.
    pub fn stage(
        &mut self,
        target: &Target,
        sizes: &[usize],
        cores: usize,
        all_cores: usize,
        body: impl FnOnce(&mut Self),
    ) -> Result<(), Unsupported> {
        self.sizes = sizes.to_vec();
        let first_buffer = self.buffers.len();
        let mut statements = self.scoped(false, |b| {
            sizes.iter().enumerate().for_each(|(axis, &size)| b.bind(Axis(axis), Span::whole(size)));
            body(b);
        });
        if cores < all_cores {
            statements = vec![Statement::If { positive: Expr::from(cores) - Var::CORE, body: statements }];
        }
        self.stages.push(Statement::Stage(statements));
        buffers::check_room(&self.buffers[first_buffer..], target)?;
        match self.overflows_operand {
            true => Err(Unsupported::new("its tiles are too large for an instruction's operands")),
            false => Ok(()),
        }
    }

    /// Refuses the stage if `value` exceeds `most`. Only very large buffers have room for such tiles.
    pub fn require_at_most(&mut self, value: usize, most: usize) {
        self.overflows_operand |= value > most;
    }

    /// A vector operand's stride of so many blocks.
    pub fn vector_stride(&mut self, blocks: i64) -> u16 {
        self.require_at_most(blocks as usize, u16::MAX.into());
        blocks as u16
    }

    pub fn push(&mut self, statement: Statement) {
        self.level().statements.push(statement);
    }

    pub fn issue(&mut self, instr: Instr<Address, Expr>) {
        self.push(Statement::Issue(instr));
    }

    pub fn var(&mut self) -> Var {
        self.vars += 1;
        Var(self.vars - 1)
    }

    pub fn repeat(&mut self, count: impl Into<Expr>, body: impl FnOnce(&mut Self, &Expr)) {
        match count.into() {
            Expr::Const(..=0) => {}
            Expr::Const(1) => self.inline(|b| body(b, &0.into())),
            count => {
                let var = self.var();
                let body = self.scoped(true, |b| body(b, &var.into()));
                self.push(Statement::For { var, count, body });
            }
        }
    }

    /// Nested loops, the first outermost.
    pub fn repeat_each(&mut self, counts: &[Expr], body: impl FnOnce(&mut Self, &[Expr])) {
        fn nest(
            b: &mut Builder,
            counts: &[Expr],
            at: &mut Vec<Expr>,
            body: impl FnOnce(&mut Builder, &[Expr]),
        ) {
            match counts.get(at.len()) {
                None => body(b, at),
                Some(count) => b.repeat(count, |b, index| {
                    at.push(index.clone());
                    nest(b, counts, at, body);
                }),
            }
        }
        nest(self, counts, &mut Vec::new(), body);
    }

    pub fn when(&mut self, positive: Expr, body: impl FnOnce(&mut Self)) {
        match positive {
            Expr::Const(..=0) => {}
            Expr::Const(_) => self.inline(body),
            _ => {
                let body = self.scoped(false, body);
                self.push(Statement::If { positive, body });
            }
        }
    }

    /// A body that runs once, to limit the reach of its spans.
    pub fn inline(&mut self, body: impl FnOnce(&mut Self)) {
        let statements = self.scoped(false, body);
        self.level().statements.extend(statements);
    }

    pub fn batch(&mut self, body: impl FnOnce(&mut Self)) {
        fn unbatched(statement: Statement) -> Vec<Statement> {
            if let Statement::Batch(inner) = statement { inner } else { vec![statement] }
        }
        let mut statements: Vec<_> = self.scoped(false, body).into_iter().flat_map(unbatched).collect();
        match statements.as_slice() {
            [] | [Statement::Issue(_)] => self.level().statements.append(&mut statements),
            _ => self.push(Statement::Batch(statements)),
        }
    }

    fn scoped(&mut self, repeats: bool, body: impl FnOnce(&mut Self)) -> Vec<Statement> {
        self.opened += 1;
        let scope = Scope { depth: self.levels.len(), id: self.opened };
        let (statements, spans, taken, free) = Default::default();
        self.levels.push(Level { scope, repeats, statements, spans, taken, free });
        body(self);
        let level = self.levels.pop().expect("it was just pushed");
        if let Some(parent) = self.levels.last_mut() {
            parent.free.extend(level.taken.into_iter().chain(level.free));
        }
        level.statements
    }

    fn level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("statements are built inside a stage")
    }

    /// The open scopes, the innermost first.
    pub fn scopes(&self) -> impl Iterator<Item = Scope> {
        self.levels.iter().rev().map(|level| level.scope)
    }

    pub fn scope(&self) -> Scope {
        self.levels[self.levels.len() - 1].scope
    }

    /// Builds in an outer scope, so before the loops that are open inside it.
    pub fn hoisted<T>(&mut self, scope: Scope, body: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.levels.split_off(scope.depth + 1);
        let result = body(self);
        self.levels.extend(inner);
        result
    }
}
