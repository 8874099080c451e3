//! Builds a program of instructions, statement by statement.

use std::sync::Arc;

use ge_isa::{BLOCK_BYTES, Instr, Space};

use super::{Address, Base, Buffer, BufferId, Expr, Program, Statement, Var};
use crate::Sizes;
use crate::tile::Tile;

pub struct Builder {
    buffers: Vec<Buffer>,
    vars: usize,
    /// The open bodies, the stage's own first.
    bodies: Vec<Vec<Statement>>,
    stages: Vec<Statement>,
    /// What fills this stage's tables.
    tables: Vec<Statement>,
    /// The temporaries of this stage that hold nothing.
    free: Vec<BufferId>,
    /// Of the op that is being lowered.
    pub origin: usize,
    /// The first op that an instruction's operands are too narrow for.
    pub overflowing: Option<usize>,
}

impl Builder {
    /// The first `vars` variables are taken.
    pub fn new(vars: usize) -> Self {
        let (buffers, bodies, stages, tables, free) = Default::default();
        Self { buffers, vars, bodies, stages, tables, free, origin: 0, overflowing: None }
    }

    pub fn finish(self, arguments: Arc<[Tile]>, sizes: Sizes, cores: usize) -> Program {
        Program { buffers: self.buffers, vars: self.vars, arguments, sizes, cores, body: self.stages }
    }

    /// Adds stages that only the `count` cores from number `first` run.
    pub fn on_cores(&mut self, first: usize, count: usize, stages: impl FnOnce(&mut Self)) {
        let start = self.stages.len();
        stages(self);
        let body = self.stages.split_off(start);
        self.stages.push(Statement::Cores { first, count, body });
    }

    /// Adds a stage that runs on the first `cores` of the kernel's `all_cores`.
    pub fn stage(&mut self, cores: usize, all_cores: usize, body: impl FnOnce(&mut Self)) {
        let mut statements = self.scoped(body);
        statements.splice(0..0, self.tables.drain(..));
        if cores < all_cores {
            statements = vec![Statement::If { positive: Expr::from(cores) - Var::CORE, body: statements }];
        }
        self.stages.push(Statement::Stage(statements));
        self.free.clear();
    }

    /// Adds a statement that all cores run, between two stages.
    pub fn between_stages(&mut self, statement: Statement) {
        self.stages.push(statement);
    }

    /// Refuses the op if `value` exceeds `most`. Only very large buffers have room for such tiles.
    pub fn require_at_most(&mut self, value: usize, most: usize) {
        if value > most {
            self.overflowing.get_or_insert(self.origin);
        }
    }

    /// A vector operand's stride of so many blocks.
    pub fn vector_stride(&mut self, blocks: i64) -> u16 {
        self.require_at_most(blocks as usize, u16::MAX.into());
        blocks as u16
    }

    pub fn push(&mut self, statement: Statement) {
        self.body().push(statement);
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
            Expr::Const(1) => body(self, &0.into()),
            count => {
                let var = self.var();
                let body = self.scoped(|b| body(b, &var.into()));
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
            Expr::Const(_) => body(self),
            _ => {
                let body = self.scoped(body);
                self.push(Statement::If { positive, body });
            }
        }
    }

    pub fn batch(&mut self, body: impl FnOnce(&mut Self)) {
        let start = self.body().len();
        body(self);
        if !matches!(self.body()[start..], [] | [Statement::Issue(_) | Statement::Batch(_)]) {
            let mut statements = Vec::new();
            for statement in self.body().drain(start..) {
                match statement {
                    Statement::Batch(inner) => statements.extend(inner),
                    other => statements.push(other),
                }
            }
            self.push(Statement::Batch(statements));
        }
    }

    /// The statements that `body` builds, for the caller to put in a loop or a condition.
    pub fn scoped(&mut self, body: impl FnOnce(&mut Self)) -> Vec<Statement> {
        self.bodies.push(Vec::new());
        body(self);
        self.bodies.pop().expect("it was just pushed")
    }

    fn body(&mut self) -> &mut Vec<Statement> {
        self.bodies.last_mut().expect("statements are built inside a stage")
    }

    /// Room that the caller starts the life of.
    pub fn declare(&mut self, buffer: Buffer) -> BufferId {
        self.buffers
            .push(Buffer { bytes: buffer.bytes.next_multiple_of(buffer.space.alignment()), ..buffer });
        BufferId(self.buffers.len() - 1)
    }

    /// A UB buffer that holds its contents until it is released.
    pub fn temporary(&mut self, bytes: usize) -> Address {
        let bytes = bytes.next_multiple_of(BLOCK_BYTES);
        let size = |index: usize| self.buffers[self.free[index].0].bytes;
        let closest = (0..self.free.len())
            .filter(|&index| size(index) <= 4 * bytes && bytes <= 4 * size(index))
            .min_by_key(|&index| (size(index) < bytes, size(index).abs_diff(bytes)));
        let Some(index) = closest else { return self.fresh(bytes) };
        let id = self.free.remove(index);
        self.buffers[id.0].bytes = self.buffers[id.0].bytes.max(bytes);
        Base::Buffer(id).into()
    }

    fn fresh(&mut self, bytes: usize) -> Address {
        let origin = self.origin;
        let id = self.declare(Buffer { name: "scratch".into(), origin, space: Space::Ub, bytes, slots: 1 });
        self.bodies[0].push(Statement::Alloc(id));
        Base::Buffer(id).into()
    }

    /// Frees the temporary that `address` is in.
    pub fn release(&mut self, address: &Address) {
        if let Base::Buffer(id) = address.base {
            self.free.push(id);
        }
    }

    /// A UB buffer that `fill` writes once, and that stays as it is. It does so at the start of the
    /// stage, where the Vector unit would only wait for the first load.
    pub fn table(&mut self, bytes: usize, fill: impl FnOnce(&mut Self, &Address)) -> Address {
        let open = std::mem::replace(&mut self.bodies, vec![Vec::new()]);
        if self.origin != 0 {
            self.push(Statement::Origin(self.origin));
        }
        let table = self.fresh(bytes);
        fill(self, &table);
        self.tables.extend(std::mem::replace(&mut self.bodies, open).into_iter().flatten());
        table
    }
}
