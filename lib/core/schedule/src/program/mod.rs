//! What tile programs are lowered to: one core's loops and instructions, as plain data.
//!
//! On-chip buffers have no addresses yet, and the pipes are not synchronised. A program reads a byte
//! of GM that it wrote only after a `sync_all`, or a `cross_wait` for the other kind of core.

mod address;
mod builder;
mod estimate;
mod expr;
mod room;

use std::borrow::Cow;
use std::sync::Arc;

pub use address::{Address, Base, BufferId};
pub(crate) use builder::Builder;
pub(crate) use estimate::{Estimate, estimate, sync_all_cycles};
pub use estimate::{cycles, cycles_in_l2};
pub use expr::{Arithmetic, Expr, Var};
use ge_isa::{Instr, Space};
use ge_ops::Computation;
use ge_tensor::DType;

use crate::Sizes;
use crate::tile::Tile;

/// What every core of a kernel runs, each with its own number in [`Var::CORE`].
#[derive(Clone, Debug)]
pub struct Program {
    pub buffers: Vec<Buffer>,
    /// How many variables there are, [`Var::CORE`] included.
    pub(crate) vars: usize,
    pub(crate) arguments: Arc<[Tile]>,
    pub sizes: Sizes,
    /// How many run it, unless [`Statement::Cores`] says so.
    pub(crate) cores: usize,
    pub body: Vec<Statement>,
}

/// Room on the chip, which has no address yet.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// What it holds, for listings and messages.
    pub name: Cow<'static, str>,
    /// As [`Statement::Origin`].
    pub origin: usize,
    pub space: Space,
    /// The size of one slot.
    pub bytes: usize,
    /// How many copies successive executions of its [`Statement::Alloc`] take in turn. The buffer of a
    /// [`Statement::Earlier`] has none of its own.
    pub slots: usize,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "most statements are instructions")]
pub enum Statement {
    /// Starts a buffer's life. It has no contents, and lasts to the end of the enclosing body.
    Alloc(BufferId),
    /// Makes `buffer` the slot that `of` was given `by` executions ago.
    Earlier {
        buffer: BufferId,
        of: BufferId,
        by: usize,
    },
    /// What follows stems from this op of the tile program, as [`Op::origin`](crate::tile::Op) counts them.
    Origin(usize),
    /// Runs `body` with `var` from 0 up to `count`, so not at all if `count` is 0 or less.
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
    /// Statements of one pipe, with no `Alloc`, that need no barrier among them, in any iteration.
    Batch(Vec<Statement>),
    /// A part of the kernel that shares no buffer with the rest.
    Stage(Vec<Statement>),
    /// All that one kind of a split chip's cores runs. [`Var::CORE`] counts from the `first` of them.
    Cores {
        first: usize,
        count: usize,
        body: Vec<Statement>,
    },
    /// Gives `var` the number of this statement's earlier executions, modulo `count`.
    Turn {
        var: Var,
        count: usize,
    },
    Issue(Instr<Address, Expr>),
    /// Evaluates `formula`, which is element-wise on rank-0 tensors, on the scalar unit, in UB.
    /// A formula with no nodes is a copy.
    Element {
        formula: Arc<Computation>,
        inputs: Vec<Address>,
        output: Address,
    },
    /// Reads an index from UB into `var`. A negative one counts back from `limit`, and one outside
    /// `-limit..limit` fails the run as the user's error.
    LoadIndex {
        var: Var,
        address: Address,
        dtype: DType,
        limit: Expr,
    },
    /// Writes a 32-bit integer to UB from the scalar unit.
    StoreWord {
        address: Address,
        value: Expr,
    },
}
