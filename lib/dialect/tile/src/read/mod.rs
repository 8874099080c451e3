//! Reads a kernel as a plain [`Program`].
//!
//! It evaluates the function from top to bottom. An index becomes an expression of the loop counters,
//! and a `memref` a strided view of a tile, so it does not matter which ops computed them.

mod control;
mod formula;
mod index;
mod view;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ge_ir::func::{self, Func};
use ge_ir::memref::{self, DYNAMIC, MemRef};
use ge_ir::{Block, Location, Operation, Value, scf};
use ge_isa::Space;
use ge_schedule::tile::{
    Base, Expr, Fault, MOST_STAGES, Op, Program, Ring, Statement, Tile, TileId, Var, View,
};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::form::{Form, Numbers, implied_extents, kind_of};
use crate::kernel::{self, RING_ROOM, STAGES, UNCACHED};
use crate::sum::Ranges;
use crate::{Alloc, AnyOp, Earlier};

/// The ops that the `origin`s of a program stand for. Origin 0 is the kernel as a whole.
#[derive(Default)]
pub struct Origins<'ir>(Vec<Operation<'ir>>);

impl<'ir> Origins<'ir> {
    pub(crate) fn op(&self, origin: usize) -> Option<Operation<'ir>> {
        self.0.get(origin).copied().filter(|_| origin > 0)
    }

    /// The location of each origin.
    pub fn locations(&self) -> Vec<Location<'ir>> {
        self.0.iter().map(|op| op.location()).collect()
    }

    /// The fault as an error of its op.
    pub fn error(&self, Fault { origin, reason }: Fault) -> anyhow::Error {
        match self.0.get(origin) {
            Some(&op) => blame(op, reason),
            None => anyhow!(reason),
        }
    }
}

fn blame(op: Operation, reason: impl std::fmt::Display) -> anyhow::Error {
    match op.view::<Func>() {
        Some(kernel) => op.error(format!("kernel @{}: {reason:#}", kernel.sym_name())),
        None => op.error(format!("{}: {reason:#}", op.name())),
    }
}

/// Makes an error that of `op`, unless an op inside it has taken the blame.
fn at<T>(op: Operation, result: Result<T>) -> Result<T> {
    result.map_err(|error| if error.is::<ge_ir::Place>() { error } else { blame(op, error) })
}

/// Reads `kernel`, for a launch of up to `max_cores`. On a split chip those are groups, unless the kernel
/// needs only Vector cores. An `scf.forall` of more iterations than it has cores gives each several in turn.
pub fn read(kernel: Func<'_>, max_cores: usize) -> Result<(Program, Origins<'_>)> {
    kernel::check_form(kernel)?;
    let fixed = |argument: Value| {
        let shape = MemRef::of(argument.ty())?.shape.into_iter().map(usize::try_from).try_collect();
        let shape = shape.ok().with_context(|| {
            format!(
                "{} has an open size\n  help: only a custom op, with its `tile.signature`, may",
                argument.ty()
            )
        });
        argument_tile(argument, shape?)
    };
    let buffers = kernel.entry().arguments().into_iter().filter(|argument| argument.ty().is_memref());
    let arguments = at(*kernel, buffers.map(fixed).collect())?;
    read_with(kernel, arguments, max_cores)
}

/// What a kernel's `argument` stands for, if its sizes are these.
pub(crate) fn argument_tile(argument: Value, shape: Vec<usize>) -> Result<Tile> {
    let tile = tile_of(argument, "", shape)?;
    ensure!(tile.space == Space::Gm, "an argument lies in GM, and cannot be {}", argument.ty());
    Ok(tile)
}

fn tile_of(value: Value, name: &str, shape: Vec<usize>) -> Result<Tile> {
    let ty = MemRef::of(value.ty())?;
    ensure!(ty.layout.is_none(), "{} must be row-major\n  help: make a strided view of it", value.ty());
    let space = ty.space.map_or(Ok(Space::Gm), str::parse).ok().with_context(|| {
        format!("{} is in no known memory\n  help: use {}", value.ty(), Space::ALL.iter().join(", "))
    })?;
    Ok(Tile::new(name.to_owned(), space, ty.dtype, shape))
}

/// As [`read`], for `arguments` that fix the open sizes.
pub(crate) fn read_with(
    kernel: Func<'_>,
    arguments: Arc<[Tile]>,
    max_cores: usize,
) -> Result<(Program, Origins<'_>)> {
    let stages = at(*kernel, kernel.attribute::<usize>(STAGES))?;
    if let Some(stages) = stages.filter(|stages| !(1..=MOST_STAGES).contains(stages)) {
        return Err(blame(*kernel, format!("`{STAGES}` is {stages}, and must be 1 to {MOST_STAGES}")));
    }
    let uncached = at(*kernel, kernel.attribute::<Vec<usize>>(UNCACHED))?;
    let uncached: FxHashSet<_> = uncached.into_iter().flatten().collect();
    let ring_room = at(*kernel, kernel.attribute(RING_ROOM))?.unwrap_or(0);
    let marked =
        |(index, tile): (usize, &Tile)| Tile { is_uncached: uncached.contains(&index), ..tile.clone() };
    let arguments: Arc<[Tile]> = arguments.iter().enumerate().map(marked).collect();
    let target = ge_kernel::target_at(*kernel)?;
    let most = if control::needs_cube(*kernel) { target.cores } else { target.vector_cores() };
    let max_cores = max_cores.clamp(1, most);
    let whole = |(index, tile): (usize, &Tile)| {
        (kernel.entry().argument(index), View::dense(Base::Argument(index), &tile.shape))
    };
    let sizes = at(*kernel, kernel::sizes(kernel))?;
    let size_arguments = kernel.entry().arguments().into_iter().skip(arguments.len());
    let mut reader = Reader {
        indices: size_arguments.enumerate().map(|(index, size)| (size, Var::size(index).into())).collect(),
        ranges: Ranges::of_sizes(&sizes),
        views: arguments.iter().enumerate().map(whole).collect(),
        program: Program {
            arguments,
            tiles: Vec::new(),
            vars: sizes.vars(),
            sizes,
            stages,
            ring_room,
            phases: Vec::new(),
        },
        origins: vec![*kernel],
        max_cores,
        max_vector_cores: max_cores * target.vector_cores() / most,
        first_tile: 0,
        loops: 0,
        rings: FxHashSet::default(),
    };
    reader.phases(kernel.entry())?;
    Ok((reader.program, Origins(reader.origins)))
}

struct Reader<'ir> {
    program: Program,
    origins: Vec<Operation<'ir>>,
    max_cores: usize,
    max_vector_cores: usize,
    /// An `i1` is here too, as a number that is above 0 where it is true.
    indices: FxHashMap<Value<'ir>, Expr>,
    views: FxHashMap<Value<'ir>, View>,
    ranges: Ranges,
    /// Of the current phase.
    first_tile: usize,
    /// How many are open.
    loops: usize,
    rings: FxHashSet<usize>,
}

impl<'ir> Reader<'ir> {
    fn block(&mut self, block: Block<'ir>, body: &mut Vec<Statement>) -> Result<()> {
        block.ops().into_iter().try_for_each(|op| at(op, self.op(op, body)))
    }

    fn op(&mut self, op: Operation<'ir>, body: &mut Vec<Statement>) -> Result<()> {
        let result = (op.result_count() == 1 && op.region_count() == 0).then(|| op.result(0));
        if let Some(control) = op.view::<scf::AnyOp>() {
            return self.control(control, body);
        }
        match (op.view::<AnyOp>(), result) {
            (Some(AnyOp::Alloc(alloc)), _) => body.push(self.alloc(alloc)?),
            (Some(AnyOp::Earlier(earlier)), _) => body.push(self.earlier(earlier)?),
            (Some(AnyOp::Ring(ring)), _) => body.push(self.ring(ring)?),
            (Some(AnyOp::Signal(op)), _) => {
                body.push(Statement::Signal { counter: op.counter(), pipe: op.pipe() })
            }
            (Some(AnyOp::Await(op)), _) => body.push(Statement::Await { counter: op.counter() }),
            (_, Some(result)) if result.ty().is_index() || result.ty().integer_bits() == Some(1) => {
                let index = self.evaluate_index(op)?;
                self.indices.insert(result, index);
            }
            (_, Some(result)) if op.is::<memref::AnyOp>() => {
                let view = self.evaluate_view(op)?;
                self.views.insert(result, view);
            }
            // A map that takes it reads it as part of its body.
            (_, Some(result)) if result.ty().to_dtype().is_ok() && op.is_pure() => {}
            (Some(on_tiles), _) => body.push(Statement::Op(self.op_on_tiles(on_tiles, op)?)),
            _ if op.is::<func::Return>() => {}
            _ => bail!("it cannot be part of a tile kernel\n  help: docs/tiles.md lists the ops that can"),
        }
        Ok(())
    }

    fn origin(&mut self, op: Operation<'ir>) -> usize {
        self.origins.push(op);
        self.origins.len() - 1
    }

    fn add_tile(&mut self, value: Value<'ir>, tile: Tile) -> TileId {
        let id = TileId(self.program.tiles.len());
        self.views.insert(value, View::dense(Base::Buffer(id), &tile.shape));
        self.program.tiles.push(tile);
        id
    }

    fn alloc(&mut self, op: Alloc<'ir>) -> Result<Statement> {
        let sizes =
            self.numbers(&Numbers { fixed: MemRef::of(op.tile().ty())?.shape, values: op.sizes() })?;
        let shape: Option<Vec<_>> = sizes.iter().map(|size| usize::try_from(size.as_const()?).ok()).collect();
        let shape = shape.context(
            "a tile's sizes must be fixed, and not negative\n  help: allocate the most, and load less",
        )?;
        let elements =
            shape.iter().try_fold(1, |count: u32, &size| count.checked_mul(size.max(1).try_into().ok()?));
        ensure!(elements.is_some(), "no chip has room for a tile of {shape:?}");
        ensure!(
            op.ring().is_none_or(|ring| self.loops > 0 && self.rings.insert(ring)),
            "its loop was unrolled or peeled after a tile.earlier had been put into it\n  \
             help: transform loops before --pipeline-loops"
        );
        let tile = tile_of(op.tile(), op.label().unwrap_or_default(), shape)?;
        let tile = Tile { slots: op.slots(), origin: self.origin(*op), ..tile };
        Ok(Statement::Alloc(self.add_tile(op.tile(), tile)))
    }

    fn ring(&mut self, op: crate::Ring<'ir>) -> Result<Statement> {
        let shape = MemRef::of(op.slot().ty())?.shape.into_iter().map(usize::try_from).try_collect()?;
        let tile = Tile {
            slots: Some(op.slots()),
            origin: self.origin(*op),
            ring: Some(Ring { number: op.number(), offset: op.offset() }),
            ..tile_of(op.slot(), "ring", shape)?
        };
        Ok(Statement::Alloc(self.add_tile(op.slot(), tile)))
    }

    fn earlier(&mut self, op: Earlier<'ir>) -> Result<Statement> {
        let is_ring = op.tile().producer::<Alloc>().is_some_and(|alloc| alloc.ring().is_some());
        let (true, Base::Buffer(of)) = (is_ring, self.operand(op.tile())?.base) else {
            bail!("it takes the result of a tile.alloc that has a `ring`");
        };
        let tile = Tile { slots: None, origin: self.origin(*op), ..self.program.tiles[of.0].clone() };
        Ok(Statement::Earlier { tile: self.add_tile(op.copy(), tile), of, by: op.by() })
    }

    /// A view that the current phase may touch.
    fn operand(&self, value: Value<'ir>) -> Result<View> {
        let view = self.view(value)?;
        ensure!(
            !matches!(view.base, Base::Buffer(id) if id.0 < self.first_tile),
            "it uses a tile from the other side of an scf.forall, and cores share only GM\n  \
             help: move the tile.alloc to the ops that use it"
        );
        Ok(view.clone())
    }

    fn op_on_tiles(&mut self, view: AnyOp<'ir>, op: Operation<'ir>) -> Result<Op> {
        let form = Form::of(op)?;
        let operands =
            |values: &[Value<'ir>]| values.iter().map(|&value| self.operand(value)).collect::<Result<_>>();
        let (inputs, outputs): (Vec<_>, Vec<_>) = (operands(&form.inputs)?, operands(&form.outputs)?);
        let dtype = self.program.tile(outputs.first().context("it needs an output")?.base).dtype;
        let mut indices = self.numbers(&form.indices)?;
        let kind = kind_of(view, dtype, &mut indices, |map| formula::read(map, &self.indices))?;
        let mut read = Op { kind, inputs, outputs, extents: Vec::new(), indices, origin: self.origin(op) };
        read.extents = match &form.extents {
            Some(extents) => self.numbers(extents)?,
            None => implied_extents(&read).context("it needs its extents")?,
        };
        Ok(read)
    }

    fn numbers(&self, numbers: &Numbers<'ir>) -> Result<Vec<Expr>> {
        let open = numbers.fixed.iter().filter(|&&number| number == DYNAMIC).count();
        ensure!(
            open == numbers.values.len(),
            "it has {} operands for {open} open numbers",
            numbers.values.len()
        );
        let mut values = numbers.values.iter();
        let number = |&number: &i64| match (number == DYNAMIC).then(|| values.next()).flatten() {
            Some(&value) => self.index(value),
            None => Ok(number.into()),
        };
        numbers.fixed.iter().map(number).collect()
    }
}
