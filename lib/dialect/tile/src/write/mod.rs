//! Writes a plain [`Program`] as a function.

mod formula;
mod index;
mod loops;
mod view;

use anyhow::Result;
use ge_ir::func::Func;
use ge_ir::memref::MemRef;
use ge_ir::{Block, Builder, Context, Location, Operation, Type, Value, scf};
use ge_isa::Space;
use ge_schedule::tile::{Base, Kind, Op, Phase, Program, Statement, Tile, TileId, Var, View};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use self::loops::Counter;
use crate::form::{Form, implied_extents, written_indices};
use crate::kernel::{KERNEL, RING_ROOM, SIZES, STAGES, UNCACHED};
use crate::sum::{Ranges, Sum};
use crate::{Alloc, Await, Earlier, Origins, Ring, Signal};

/// Adds a private kernel. An op that has no origin gets the builder's location.
pub fn create<'ir>(
    builder: &Builder<'ir>,
    name: &str,
    program: &Program,
    origins: &Origins<'ir>,
) -> Result<Func<'ir>> {
    let (context, sizes) = (builder.context(), program.sizes.dims());
    let buffers = program.arguments.iter().map(|tile| type_of(tile, context));
    let kernel =
        Func::create(builder, name, &buffers.chain(sizes.iter().map(|_| Type::index(context))).collect_vec())
            .set_private();
    kernel.set_flag(KERNEL, true);
    if !sizes.is_empty() {
        kernel.set_attribute(SIZES, sizes.to_vec());
    }
    let uncached = program.arguments.iter().positions(|argument| argument.is_uncached).collect_vec();
    if !uncached.is_empty() {
        kernel.set_attribute(UNCACHED, uncached);
    }
    if program.ring_room > 0 {
        kernel.set_attribute(RING_ROOM, program.ring_room);
    }
    fill(kernel, program, origins)?;
    Ok(kernel)
}

/// Makes `program` the body of `kernel`, in the place of what it holds.
pub fn fill<'ir>(kernel: Func<'ir>, program: &Program, origins: &Origins<'ir>) -> Result<()> {
    kernel.entry().ops().into_iter().rev().for_each(Operation::erase);
    match program.stages {
        Some(stages) => kernel.set_attribute(STAGES, stages),
        None => kernel.remove_attribute(STAGES),
    }
    let mut arguments = kernel.entry().arguments();
    let sizes = arguments.split_off(program.arguments.len());
    let mut writer = Writer {
        program,
        origins,
        kernel,
        builder: Builder::at_end(kernel.entry()).located(kernel.location()),
        bases: arguments
            .into_iter()
            .enumerate()
            .map(|(index, argument)| (Base::Argument(index), argument))
            .collect(),
        vars: sizes.into_iter().enumerate().map(|(index, size)| (Var::size(index), (size, 0))).collect(),
        counters: FxHashMap::default(),
        ranges: Ranges::of_sizes(&program.sizes),
        constants: FxHashMap::default(),
        last_constant: None,
        scopes: Vec::new(),
        rings: Vec::new(),
    };
    program.phases.iter().try_for_each(|phase| writer.phase(phase))?;
    kernel.finish(&[]);
    Ok(())
}

fn memref_of(tile: &Tile) -> MemRef<'static> {
    let space = (tile.space != Space::Gm).then(|| tile.space.into());
    MemRef {
        dtype: tile.dtype,
        shape: tile.shape.iter().map(|&size| size as i64).collect(),
        layout: None,
        space,
    }
}

fn type_of<'ir>(tile: &Tile, context: Context<'ir>) -> Type<'ir> {
    memref_of(tile).to_type(context)
}

struct Writer<'a, 'ir> {
    program: &'a Program,
    origins: &'a Origins<'ir>,
    kernel: Func<'ir>,
    builder: Builder<'ir>,
    bases: FxHashMap<Base, Value<'ir>>,
    /// Each induction variable, with the position of its block among the scopes.
    vars: FxHashMap<Var, (Value<'ir>, usize)>,
    counters: FxHashMap<Var, Counter>,
    ranges: Ranges,
    /// They stand at the top of the function.
    constants: FxHashMap<i64, Value<'ir>>,
    last_constant: Option<Operation<'ir>>,
    /// What each open block has computed, so that it is not computed again.
    scopes: Vec<Scope<'ir>>,
    /// The tiles that an `earlier` refers to.
    rings: Vec<TileId>,
}

struct Scope<'ir> {
    block: Block<'ir>,
    /// No index moves out of a branch, whose condition may bound it.
    is_branch: bool,
    indices: FxHashMap<Sum, Value<'ir>>,
    views: Vec<(View, Value<'ir>)>,
}

impl<'ir> Writer<'_, 'ir> {
    fn phase(&mut self, phase: &Phase) -> Result<()> {
        let builder = self.builder.located(self.kernel.location());
        let op = scf::Forall::build(&builder, &[], &[], &[], &[], &[0], &[phase.cores as i64], &[1], &[]);
        self.ranges.count(Var::CORE, &phase.cores.into());
        let block = self.counted(*op, Var::CORE);
        self.inside(block, &phase.body, false)?;
        scf::InParallel::build(&builder.inside(block)).region().add_block(&[]);
        Ok(())
    }

    /// Gives a loop its block.
    fn counted(&mut self, op: Operation<'ir>, induction: Var) -> Block<'ir> {
        let block = op.region(0).add_block(&[Type::index(op.context())]);
        self.vars.insert(induction, (block.argument(0), self.scopes.len()));
        block
    }

    fn inside(&mut self, block: Block<'ir>, body: &[Statement], is_branch: bool) -> Result<()> {
        let outer = self.builder;
        self.builder = outer.inside(block);
        self.scopes.push(Scope { block, is_branch, indices: FxHashMap::default(), views: Vec::new() });
        body.iter().try_for_each(|statement| self.statement(statement))?;
        self.scopes.pop();
        self.builder = outer;
        Ok(())
    }

    fn location(&self, origin: usize) -> Location<'ir> {
        self.origins.op(origin).unwrap_or(*self.kernel).location()
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        let origin = match statement {
            Statement::Alloc(id) | Statement::Earlier { tile: id, .. } => self.program.tiles[id.0].origin,
            Statement::For { .. }
            | Statement::If { .. }
            | Statement::Signal { .. }
            | Statement::Await { .. } => 0,
            Statement::Op(op) => op.origin,
        };
        self.builder = self.builder.located(self.location(origin));
        match statement {
            Statement::Alloc(id) => self.alloc(*id),
            Statement::Earlier { tile, of, by } => self.earlier(*tile, *of, *by),
            Statement::For { var, count, body } => self.for_loop(*var, count, body)?,
            Statement::If { positive, body } => {
                let condition = self.condition(positive);
                let block = scf::If::build(&self.builder, &[], condition).then_region().add_block(&[]);
                let outside = self.ranges.clone();
                self.ranges.assume(positive);
                self.inside(block, body, true)?;
                self.ranges = outside;
                scf::Yield::build(&self.builder.inside(block), &[]);
            }
            Statement::Signal { counter, pipe } => drop(Signal::build(&self.builder, *counter, *pipe)),
            Statement::Await { counter } => drop(Await::build(&self.builder, *counter)),
            Statement::Op(op) => self.op(op)?,
        }
        Ok(())
    }

    fn alloc(&mut self, id: TileId) {
        let tile = &self.program.tiles[id.0];
        let ty = type_of(tile, self.builder.context());
        if let Some(ring) = tile.ring {
            let op = Ring::build(&self.builder, ty, ring.number, tile.slots.unwrap_or(1), ring.offset);
            self.bases.insert(Base::Buffer(id), op.slot());
            return;
        }
        let op = Alloc::build(&self.builder, ty, &[]);
        if !tile.name.is_empty() {
            op.set_label(&tile.name);
        }
        if let Some(slots) = tile.slots {
            op.set_slots(slots);
        }
        self.bases.insert(Base::Buffer(id), op.tile());
    }

    fn earlier(&mut self, id: TileId, of: TileId, by: usize) {
        let tile = self.bases[&Base::Buffer(of)];
        if let Some(alloc) = tile.producer::<Alloc>().filter(|_| !self.rings.contains(&of)) {
            alloc.set_ring(self.rings.len());
            self.rings.push(of);
        }
        self.bases.insert(Base::Buffer(id), Earlier::build(&self.builder, tile, by).copy());
    }

    fn op(&mut self, op: &Op) -> Result<()> {
        let is_implied = implied_extents(op).is_some_and(|implied| implied == op.extents);
        let form = Form {
            inputs: op.inputs.iter().map(|view| self.view(view)).collect(),
            outputs: op.outputs.iter().map(|view| self.view(view)).collect(),
            extents: (!is_implied).then(|| self.numbers(op.extents.iter().map(Sum::of))),
            indices: self.numbers(written_indices(op).iter().map(Sum::of)),
        };
        let dtypes =
            |views: &[View]| views.iter().map(|view| self.program.tile(view.base).dtype).collect::<Vec<_>>();
        let outputs = dtypes(&op.outputs);
        let built = form.build(&self.builder, &op.kind, outputs[0]);
        match &op.kind {
            Kind::Map(body) => formula::write(built, body, &dtypes(&op.inputs), &outputs),
            Kind::Each(body) => formula::write_computation(built, body),
            _ => Ok(()),
        }
    }
}
