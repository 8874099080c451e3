//! The rules of a tile program.
//!
//! - A tile has no empty dimension. On chip its rows are whole blocks, unless it is a column.
//! - A view on chip has fixed sizes, and a fixed view stays inside its tile.
//! - Each op takes the memories, types and shapes that its instructions have.
//! - The tiles that are in use at one time fit in their memory.
//! - Only a split chip has rings, signals, FixPipe and the bias table. Both ends of a ring agree.
//!
//! What depends on run-time numbers is left to the emulator's checks.

mod capacity;
mod indexing;
mod moves;
mod split;
mod vector;

use ge_isa::{BLOCK_BYTES, CoreKind, Space};
use ge_target::Target;
use itertools::Itertools;

use super::{Extent, Fault, Kind, MOST_STAGES, Op, Program, Statement, Tile, View};

type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($reason:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($reason)+));
        }
    }};
}
use require;

/// With a `target`, also whether it has the cores and the room.
pub fn verify(program: &Program, target: Option<&Target>) -> Result<(), Fault> {
    let at = |origin: usize| move |reason: String| Fault { origin, reason };
    if let Some(stages) = program.stages.filter(|stages| !(1..=MOST_STAGES).contains(stages)) {
        return Err(at(0)(format!("it has {stages} stages, and can have 1 to {MOST_STAGES}")));
    }
    program.tiles.iter().try_for_each(|tile| check_tile(tile).map_err(at(tile.origin)))?;
    for phase in &program.phases {
        check_body(program, &phase.body)?;
        if let Some(target) = target {
            let is_vector = program.kind_of(phase) == Some(CoreKind::Vector);
            let most = if is_vector { target.vector_cores() } else { target.cores };
            if phase.cores > most {
                return Err(at(0)(format!("it runs on {} cores, and the target has {most}", phase.cores)));
            }
            split::check_phase(program, phase, target)?;
            capacity::check(program, phase, target)?;
        }
    }
    split::check_rings(program)
}

fn memory(space: Space) -> String {
    space.to_string().to_uppercase()
}

fn check_tile(tile: &Tile) -> Verdict {
    require!(
        (tile.space == Space::Gm) == tile.ring.is_some(),
        "a tile lies on chip; GM comes from the kernel's arguments, and from tile.ring"
    );
    require!(
        !tile.shape.is_empty() && !tile.shape.contains(&0),
        "a tile needs at least one dimension, and no empty one"
    );
    let row_bytes = tile.shape[tile.shape.len() - 1].saturating_mul(tile.dtype.bytes());
    require!(
        tile.is_column() || row_bytes.is_multiple_of(BLOCK_BYTES),
        "its rows take {row_bytes} bytes; pad the last size to a multiple of {}",
        BLOCK_BYTES / tile.dtype.bytes()
    );
    require!(
        tile.slots.is_none_or(|slots| (1..=MOST_STAGES).contains(&slots)),
        "a tile has 1 to {MOST_STAGES} slots"
    );
    Ok(())
}

fn check_body(program: &Program, body: &[Statement]) -> Result<(), Fault> {
    body.iter().try_for_each(|statement| match statement {
        Statement::Alloc(_) | Statement::Signal { .. } | Statement::Await { .. } => Ok(()),
        Statement::Earlier { tile, of, by } => match program.tiles[of.0].slots {
            Some(slots) if (1..slots).contains(by) => Ok(()),
            _ => Err(Fault {
                origin: program.tiles[tile.0].origin,
                reason: format!(
                    "it looks back {by} iterations, which must be at least 1 and fewer than the tile's slots"
                ),
            }),
        },
        Statement::For { body, .. } | Statement::If { body, .. } => check_body(program, body),
        Statement::Op(op) => {
            Checker { program, op }.check().map_err(|reason| Fault { origin: op.origin, reason })
        }
    })
}

struct Checker<'a> {
    program: &'a Program,
    op: &'a Op,
}

impl Checker<'_> {
    fn check(&self) -> Verdict {
        self.op.views().try_for_each(|view| self.check_bounds(view))?;
        match &self.op.kind {
            Kind::Load { is_packed: false } => self.load(),
            Kind::Load { is_packed: true } => self.load_patch(),
            Kind::LoadImage { strides, .. } => self.load_image(strides),
            Kind::Gather => self.gather(),
            Kind::Put => self.put(),
            Kind::Unpack => self.unpack(),
            Kind::Store { is_atomic } => self.store(*is_atomic),
            Kind::Pad(value) => self.pad(*value),
            Kind::Copy { is_transposed } => self.copy(*is_transposed),
            Kind::Img2Col(unfolding) => self.img2col(unfolding),
            Kind::Mma => self.mma(),
            Kind::Drain { .. } => self.drain(),
            Kind::FixPipe { scale, is_atomic, .. } => self.fixpipe(*scale, *is_atomic),
            Kind::Map(formula) => self.map(formula),
            Kind::Each(formula) => self.each(formula),
            Kind::Reduce(op) => self.reduce(*op),
            Kind::Fill { first_lane, .. } => self.fill(*first_lane),
            Kind::Iota(steps) => self.iota(steps),
            Kind::CheckIndex { limit } => self.check_index(*limit),
            Kind::Pick => self.pick(),
            Kind::Scan { combiner, dimension } => self.scan(*combiner, *dimension),
            Kind::Sort => self.sort(),
            Kind::Scatter { limit, combiner } => self.scatter(*limit, *combiner),
        }
    }

    fn tile(&self, view: &View) -> &Tile {
        self.program.tile(view.base)
    }

    fn check_bounds(&self, view: &View) -> Verdict {
        let (tile, mut reach) = (self.tile(view), view.offset.as_const().map(|offset| [offset; 2]));
        for Extent { size, stride } in &view.dims {
            let size = size.as_const().filter(|&size| size > 0);
            require!(
                size.is_some() || tile.space == Space::Gm,
                "a view on chip needs fixed sizes, and no empty one"
            );
            let step = size.map(|size| (size - 1).saturating_mul(*stride));
            reach = reach.zip(step).map(|([low, high], step)| {
                [low.saturating_add(step.min(0)), high.saturating_add(step.max(0))]
            });
        }
        let elements = (tile.bytes() / tile.element_bytes()) as i64;
        // The last block of a layout in GM may be read beyond its channels, so only the emulator can tell there.
        if let (Some([low, high]), true) = (reach, tile.space != Space::Gm) {
            require!(
                low >= 0 && high < elements,
                "a view reaches from element {low} to {high} of a tile of {elements}"
            );
        }
        Ok(())
    }

    /// The operands, which must lie in these memories: the inputs, and last the one output.
    fn operands<const N: usize>(&self, spaces: [&[Space]; N]) -> Result<[&View; N], String> {
        let views = self.op.views().collect_array().filter(|_| self.op.outputs.len() == 1);
        let views: [&View; N] = views.ok_or_else(|| format!("it takes {} inputs and one output", N - 1))?;
        for (index, (view, allowed)) in views.iter().zip(spaces).enumerate() {
            let role = if index + 1 == N { "its output".into() } else { format!("input {index}") };
            let (space, wanted) = (self.tile(view).space, allowed.iter().map(|&space| memory(space)));
            require!(
                allowed.contains(&space),
                "{role} must lie in {}, not in {}",
                wanted.format(" or "),
                memory(space)
            );
        }
        Ok(views)
    }

    fn same_type(&self, a: &View, b: &View) -> Verdict {
        let [a, b] = [a, b].map(|view| self.tile(view).dtype);
        require!(a == b, "it cannot turn {a} into {b}");
        Ok(())
    }

    fn counts(&self, extents: &[usize], indices: &[usize]) -> Verdict {
        for (what, given, allowed) in
            [("extents", self.op.extents.len(), extents), ("indices", self.op.indices.len(), indices)]
        {
            require!(
                allowed.contains(&given),
                "it takes {} {what}, not {given}",
                allowed.iter().format(" or ")
            );
        }
        Ok(())
    }

    /// That `view` has room for a box of these sizes. If it `repeats`, a size of 1 will do.
    fn holds<'e>(
        &self,
        view: &View,
        sizes: impl ExactSizeIterator<Item = &'e super::Expr>,
        repeats: bool,
    ) -> Verdict {
        let rank = sizes.len();
        require!(
            view.dims.len() <= rank + usize::from(rank > 0),
            "an operand has {} dimensions for a box of {rank}",
            view.dims.len()
        );
        for (dim, (size, room)) in sizes.zip(view.unblocked(rank)).enumerate() {
            let (size, room) = (size.as_const().unwrap_or(1), room.count() as i64);
            require!(size >= 0, "an extent is negative");
            require!(
                size <= room || (repeats && room == 1),
                "dimension {dim} needs {size} entries, and an operand has {room}"
            );
        }
        Ok(())
    }

    fn fixed_extents(&self) -> Verdict {
        let is_fixed = |extent: &super::Expr| extent.as_const().is_some_and(|extent| extent > 0);
        require!(
            !self.op.extents.is_empty() && self.op.extents.iter().all(is_fixed),
            "its extents must be fixed, and above 0"
        );
        Ok(())
    }

    fn in_blocks(&self, view: &View) -> Verdict {
        require!(
            view.is_in_blocks(self.tile(view)),
            "an operand's rows must be runs of whole {BLOCK_BYTES}-byte blocks; tile.copy can gather them"
        );
        Ok(())
    }
}
