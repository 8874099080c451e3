//! Builds a program from the outside in, and knows which part of each axis the current loop is at.

use ge_isa::{BLOCK_BYTES, FRACTAL_BYTES, Instr, Space};
use ge_target::Target;

use super::{Address, Base, Buffer, BufferId, Expr, Program, Statement, Var};
use crate::Unsupported;
use crate::nest::{Axis, AxisSet, Index};

/// The part of an axis that a tile covers. On chip the tile always has `extent` entries. In the last
/// tile of an axis fewer may be `valid`; the others are computed on too, but never stored.
#[derive(Clone, Debug)]
pub struct Span {
    pub origin: Expr,
    pub extent: usize,
    pub valid: Expr,
}

impl Span {
    pub fn whole(size: usize) -> Self {
        Self { origin: 0.into(), extent: size, valid: size.into() }
    }

    pub fn parts(&self, extent: usize) -> usize {
        self.extent.div_ceil(extent)
    }

    /// Part number `index`, when this span is divided into parts of `extent`.
    pub fn part(&self, index: &Expr, extent: usize) -> Self {
        let start = if self.parts(extent) == 1 { 0.into() } else { index * extent };
        let valid = match self.valid.as_const() {
            Some(valid) if valid as usize == self.parts(extent) * extent => extent.into(),
            Some(valid) if valid as usize == self.extent => (&self.valid - &start).min(extent),
            _ => (&self.valid - &start).min(extent).max(0),
        };
        Self { origin: &self.origin + start, extent, valid }
    }

    pub fn is_full(&self) -> bool {
        self.valid.as_const() == Some(self.extent as i64)
    }
}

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
        (cores, all_cores): (usize, usize),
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
        for &space in Space::ALL {
            let buffers = self.buffers[first_buffer..].iter().filter(|buffer| buffer.space == space);
            if buffers.map(|buffer| buffer.bytes * buffer.slots).sum::<usize>() > target.capacity(space) {
                return Err(Unsupported::new(format!(
                    "its tiles do not fit in {}",
                    space.to_string().to_uppercase()
                )));
            }
        }
        Ok(())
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

    /// The outermost scope in which the spans of `axes` are what they are now.
    pub fn home(&self, axes: AxisSet) -> Scope {
        let binds = |level: &&Level| level.spans.iter().any(|(axis, _)| axes.contains(*axis));
        self.levels.iter().rfind(binds).unwrap_or(&self.levels[0]).scope
    }

    /// Builds in an outer scope, so before the loops that are open inside it.
    pub fn hoisted<T>(&mut self, scope: Scope, body: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.levels.split_off(scope.depth + 1);
        let result = body(self);
        self.levels.extend(inner);
        result
    }

    pub fn bind(&mut self, axis: Axis, span: Span) {
        self.level().spans.push((axis, span));
    }

    /// Narrows `axis` to one of its parts. An axis that stays whole keeps its home.
    pub fn narrow(&mut self, axis: Axis, index: &Expr, extent: usize) {
        if self.span(axis).extent != extent {
            self.bind(axis, self.span(axis).part(index, extent));
        }
    }

    /// Narrows each axis to tile number `index`, counted with the last axis fastest.
    pub fn narrow_each(&mut self, tile: &[(Axis, usize)], index: &Expr) {
        let (mut inner, total) = (1, self.tiles(tile));
        for &(axis, extent) in tile.iter().rev() {
            let parts = self.span(axis).parts(extent);
            let own = if inner * parts == total { index / inner } else { index / inner % parts };
            self.narrow(axis, &own, extent);
            inner *= parts;
        }
    }

    pub fn tiles(&self, tile: &[(Axis, usize)]) -> usize {
        tile.iter().map(|&(axis, extent)| self.span(axis).parts(extent)).product()
    }

    /// Runs `body` on the tiles that fall to number `core` of `cores`, which take them in turn.
    pub fn share_tiles(
        &mut self,
        tile: &[(Axis, usize)],
        core: &Expr,
        cores: usize,
        body: impl FnOnce(&mut Self),
    ) {
        let tiles = self.tiles(tile);
        let core = if cores == 1 { 0.into() } else { core.clone() };
        let count = match tiles % cores {
            0 => (tiles / cores).into(),
            _ if tiles < cores => (Expr::from(tiles) - &core).min(1),
            _ => (Expr::from(tiles) - &core).div_ceil(cores),
        };
        self.repeat(count, |b, round| {
            b.narrow_each(tile, &(round * cores + &core));
            body(b);
        });
    }

    pub fn for_each_tile(&mut self, tile: &[(Axis, usize)], body: impl FnOnce(&mut Self)) {
        self.share_tiles(tile, &0.into(), 1, body);
    }

    /// Runs `body` on each chunk of the whole axes. A shorter last chunk gets code of its own, so
    /// that no padding enters a reduction.
    pub fn for_each_chunk(&mut self, chunks: &[(Axis, usize)], body: &mut dyn FnMut(&mut Self)) {
        let Some((&(axis, extent), inner)) = chunks.split_first() else { return body(self) };
        let size = self.size(axis);
        let (whole, rest) = (size / extent, size % extent);
        for (start, count, extent) in [(0, whole, extent), (size - rest, rest.min(1), rest)] {
            self.repeat(count, |b, chunk| {
                if extent < size {
                    b.bind(axis, Span { origin: chunk * extent + start, ..Span::whole(extent) });
                }
                b.for_each_chunk(inner, body);
            });
        }
    }

    pub fn size(&self, axis: Axis) -> usize {
        self.sizes[axis.0]
    }

    pub fn span(&self, axis: Axis) -> &Span {
        let mut spans = self.levels.iter().rev().flat_map(|level| level.spans.iter().rev());
        &spans.find(|bound| bound.0 == axis).expect("each axis is bound before it is used").1
    }

    /// The value of `index` at the tile's first point.
    pub fn origin(&self, index: &Index) -> Expr {
        index
            .terms()
            .fold(index.constant.into(), |sum: Expr, (axis, step)| sum + &self.span(axis).origin * step)
    }

    /// A buffer that passes data between pipes. Inside a loop it gets `slots` copies.
    pub fn alloc(&mut self, space: Space, bytes: usize, slots: usize) -> Address {
        let slots = if self.levels.iter().any(|level| level.repeats) { slots } else { 1 };
        let id = self.declare(space, bytes, slots);
        self.push(Statement::Alloc(id));
        Base::Buffer(id).into()
    }

    fn declare(&mut self, space: Space, bytes: usize, slots: usize) -> BufferId {
        let unit = if matches!(space, Space::Ub | Space::L1) { BLOCK_BYTES } else { FRACTAL_BYTES };
        self.buffers.push(Buffer { space, bytes: bytes.next_multiple_of(unit), slots });
        BufferId(self.buffers.len() - 1)
    }

    /// A UB buffer that lasts until it is released or the current scope ends.
    pub fn temporary(&mut self, bytes: usize) -> Address {
        let bytes = bytes.next_multiple_of(BLOCK_BYTES);
        let free = self
            .levels
            .iter()
            .enumerate()
            .flat_map(|(depth, level)| level.free.iter().map(move |&id| (depth, id)));
        let size = |id: BufferId| self.buffers[id.0].bytes;
        let closest = free
            .filter(|&(_, id)| size(id) <= 4 * bytes && bytes <= 4 * size(id))
            .min_by_key(|&(_, id)| (size(id) < bytes, size(id).abs_diff(bytes)));
        let id = if let Some((depth, id)) = closest {
            self.levels[depth].free.retain(|&other| other != id);
            self.buffers[id.0].bytes = self.buffers[id.0].bytes.max(bytes);
            id
        } else {
            let id = self.declare(Space::Ub, bytes, 1);
            self.temporaries.push(id);
            self.levels[0].statements.push(Statement::Alloc(id));
            id
        };
        self.level().taken.push(id);
        Base::Buffer(id).into()
    }

    /// Whether `address` starts a buffer that is made for passing data between pipes.
    pub fn is_passed_on(&self, address: &Address) -> bool {
        address.offset == Expr::Const(0)
            && matches!(address.base, Base::Buffer(id) if !self.temporaries.contains(&id))
    }

    /// Whether `address` is in a temporary that the current scope holds.
    pub fn holds(&self, address: &Address) -> bool {
        matches!(address.base, Base::Buffer(id) if self.levels[self.levels.len() - 1].taken.contains(&id))
    }

    /// Frees `address` for reuse, if it is in a temporary that the current scope holds.
    pub fn release(&mut self, address: &Address) {
        if let (true, Base::Buffer(id)) = (self.holds(address), address.base) {
            let level = self.level();
            level.taken.retain(|&other| other != id);
            level.free.push(id);
        }
    }
}
