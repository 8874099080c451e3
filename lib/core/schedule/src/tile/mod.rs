//! The tile level as plain data: loops over typed tiles, in GM and in a core's buffers.
//!
//! It mirrors the `tile` dialect, whose reference gives each op's meaning. The search costs thousands
//! of these on many threads, which it could not do with MLIR. A schedule makes one with a [`Builder`].
//! [`split_cube_vector`], [`insert_cross_sync`], [`pipeline_loops`] and [`expand_maps`] transform it, and
//! [`lower()`] turns it into instructions.

mod builder;
mod expand;
mod fault;
mod formula;
mod lower;
mod op;
mod pipeline;
mod program;
mod split;
mod storage;
mod verify;
mod view;

pub use builder::Builder;
pub(crate) use builder::{Scope, Span};
pub use expand::expand_maps;
pub use fault::Fault;
pub use formula::{Compose, Elementwise, Formula, Function, Term, TermId, holder, stored_as};
pub(crate) use formula::{combiner, identity};
pub(crate) use lower::TILE_SIDE;
pub use lower::lower;
pub use op::{Kind, Op, Unfolding};
pub use pipeline::{DEFAULT_STAGES, MOST_STAGES, pipeline_loops};
pub(crate) use split::joint_needs;
pub use split::{insert_cross_sync, split_cube_vector, workspace_with_rings};
pub use verify::verify;
pub use view::{Extent, View};

pub use crate::program::{Arithmetic, Base, BufferId as TileId, Expr, Var};
use ge_target::Target;
pub use program::{Phase, Program, Statement};
pub use storage::{Ring, Tile};

impl Program {
    /// Runs the passes that come before [`lower()`]. The program takes so many `tensors`, and its workspace
    /// grows by the room for its rings. Says whether any tile's slots follow from [`Program::stages`].
    pub fn prepare(&mut self, tensors: usize, target: &Target) -> Result<bool, Fault> {
        if split_cube_vector(self, target)? && self.ring_room == 0 {
            self.reserve_rings(tensors, self.ring_bytes());
        }
        insert_cross_sync(self);
        let is_pipelined = pipeline_loops(self);
        expand_maps(self);
        Ok(is_pipelined)
    }
}
