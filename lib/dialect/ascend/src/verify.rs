//! What a valid `ascend` op satisfies, beyond its definition:
//!
//! - Each buffer comes from `ascend.alloc` or is an argument, and lies in the memory that the op needs.
//! - Only `ascend` ops take a buffer.
//! - `ascend.earlier` names a slot that its buffer's alloc has not yet given out again.
//! - The machine has the instruction, with these types and other modifiers.
//! - Each constant operand fits its field, and each constant offset on the chip is aligned.
//! - A float stands only for an element of a float type that can hold it.
//! - An instruction whose operands are all constant stays inside its on-chip buffers.
//! - A batch uses one pipe, apart from scalar loads, and neither allocates nor waits for other cores.

use anyhow::{Context, Result, bail, ensure};
use ge_ir::func::Func;
use ge_ir::{Operation, Value, View, arith};
use ge_isa::memory_map::MAX_BUFFER_BYTES;
use ge_isa::{Instr, Operand, Space};
use itertools::Itertools;

use crate::instruction::source_of;
use crate::instruction::{self, Instruction, Integer, MAX_OFFSET, Pointer, space_of};
use crate::kernel::SYNCHRONIZED;
use crate::slots::MAX_SLOTS;
use crate::{Alloc, AnyOp, Batch, Earlier, Load, SyncAll};

pub fn verify(op: AnyOp) -> Result<()> {
    match op {
        AnyOp::Alloc(alloc) => verify_alloc(alloc),
        AnyOp::Batch(batch) => verify_batch(batch),
        AnyOp::Call(call) => {
            let is_ordered = call.ancestor::<Func>().is_some_and(|caller| caller.has_attribute(SYNCHRONIZED));
            ensure!(is_ordered, "needs a kernel that is marked `{SYNCHRONIZED}`");
            call.buffers().into_iter().try_for_each(|buffer| {
                ensure!(space_of(buffer)? == Space::Gm, "may pass only buffers in GM");
                Ok(())
            })
        }
        AnyOp::Load(load) => verify_scalar_access(load.buffer(), load.offset(), load.value()),
        AnyOp::Store(store) => verify_scalar_access(store.buffer(), store.offset(), store.value()),
        AnyOp::Earlier(earlier) => verify_earlier(earlier),
        AnyOp::Slot(slot) => source_of(slot.buffer()).map(drop).context("needs an on-chip buffer"),
        AnyOp::Turn(turn) => {
            ensure!(turn.count() > 0, "needs a count of 1 or more");
            Ok(())
        }
        AnyOp::Size(size) => {
            ensure!(space_of(size.buffer())? == Space::Gm, "needs an argument of the kernel");
            Ok(())
        }
        _ => instruction::read(op.operation())?.as_ref().map_or(Ok(()), verify_instruction),
    }
}

fn verify_alloc(alloc: Alloc) -> Result<()> {
    let space = alloc.space();
    ensure!(space != Space::Gm, "cannot allocate in GM; use the workspace argument");
    for (name, bytes) in [("size", alloc.bytes()), ("address", alloc.address().unwrap_or(0))] {
        ensure!(bytes as u64 <= MAX_BUFFER_BYTES, "has the {name} {bytes}, beyond any on-chip memory");
    }
    for count in [alloc.wants(), alloc.slots()].into_iter().flatten() {
        ensure!((2..=MAX_SLOTS).contains(&count), "may have 2 to {MAX_SLOTS} slots, not {count}");
    }
    let (address, alignment) = (alloc.address().unwrap_or(0), space.alignment());
    ensure!(address.is_multiple_of(alignment), "is at {address}, but {space} aligns to {alignment} bytes");
    verify_users(alloc.buffer())
}

fn verify_earlier(earlier: Earlier) -> Result<()> {
    let alloc = earlier.of().producer::<Alloc>().context("needs the result of an `ascend.alloc`")?;
    let (by, slots) = (earlier.by(), alloc.slot_count());
    ensure!(by > 0, "must go back by 1 or more\n  help: use the buffer itself");
    ensure!(
        by < slots && alloc.wants().is_none(),
        "goes back by {by}, so its buffer needs `slots {}` or more, and no `wants`",
        by + 1
    );
    verify_users(earlier.buffer())
}

/// A buffer that went through a loop, a branch or a call could not be told from another.
pub fn verify_users(buffer: Value) -> Result<()> {
    match buffer.users().into_iter().find(|user| !user.is::<AnyOp>()) {
        Some(user) => bail!(
            "gives a buffer to `{}`, but only `ascend` ops may take one\n  \
             help: name the buffer in each instruction, and compute its offset instead",
            user.name()
        ),
        None => Ok(()),
    }
}

fn verify_batch(batch: Batch) -> Result<()> {
    let mut pipes = Vec::new();
    for op in batch.descendants::<Operation>() {
        ensure!(!op.is::<Alloc>() && !op.is::<SyncAll>(), "cannot hold an `{}`", op.name());
        pipes.extend(instruction::pipe_of(op)?.filter(|_| !op.is::<Load>()));
    }
    ensure!(pipes.iter().all_equal(), "must use one pipe, but uses {}", pipes.iter().unique().join(" and "));
    Ok(())
}

fn verify_scalar_access(buffer: Value, offset: Value, value: Value) -> Result<()> {
    let space = space_of(buffer)?;
    ensure!(
        matches!(space, Space::Gm | Space::Ub),
        "cannot reach {space}: the scalar unit sees only gm and ub"
    );
    let Some(offset) = arith::constant_integer(offset) else { return Ok(()) };
    let bytes = value.ty().to_dtype()?.bytes() as i64;
    ensure!(
        offset >= 0 && offset % bytes == 0,
        "needs an offset that is a multiple of {bytes}, but has {offset}"
    );
    verify_end(buffer, (offset as u64).saturating_add(bytes as u64))
}

fn verify_instruction(instr: &Instruction) -> Result<()> {
    if !instr.exists() {
        let others = instr.nearest_forms().iter().map(Instr::full_name).join(", ");
        let help = if others.is_empty() { "one that docs/instructions.md gives" } else { &others };
        bail!("has no form {}\n  help: use {help}", instr.full_name());
    }
    for part in instr.operands() {
        let name = part.field.name;
        match part.operand {
            Operand::Address(pointer, space) => verify_pointer(name, *pointer, space)?,
            Operand::Integer(&value) => {
                let (value, most) = (value.constant().unwrap_or(0), part.field.max());
                ensure!(value as u64 <= most, "needs `{name}` from 0 to {most}, but has {value}");
            }
        }
    }
    let constant = |value: &Integer| value.constant().map(|value| value as u64).ok_or(());
    let Ok(known) = instr.try_map(|pointer, _, _| Ok(*pointer), constant) else { return Ok(()) };
    let mut ends = Vec::new();
    known.footprints(|pointer, footprint| {
        let start = arith::constant_integer(pointer.offset).unwrap_or(0) as u64;
        ends.push((pointer.buffer, start.saturating_add(footprint.extent())));
    });
    ends.into_iter().try_for_each(|(buffer, end)| verify_end(buffer, end))
}

fn verify_pointer(name: &str, pointer: Pointer, space: Space) -> Result<()> {
    let found = space_of(pointer.buffer)?;
    ensure!(found == space, "needs `{name}` in {space}, but its buffer is in {found}");
    let (offset, alignment) =
        (arith::constant_integer(pointer.offset).unwrap_or(0), space.alignment() as i64);
    ensure!(offset >= 0, "has the negative offset {offset} for `{name}`");
    ensure!(
        space == Space::Gm || offset as u64 <= MAX_OFFSET,
        "has the offset {offset} for `{name}`, beyond any on-chip memory"
    );
    ensure!(
        offset % alignment == 0,
        "has the offset {offset} for `{name}`, but {space} aligns to {alignment} bytes"
    );
    Ok(())
}

fn verify_end(buffer: Value, end: u64) -> Result<()> {
    let Some((alloc, _)) = source_of(buffer) else { return Ok(()) };
    let (space, bytes) = (alloc.space(), alloc.slot_bytes());
    ensure!(end <= bytes as u64, "reaches {end} bytes into a buffer of {bytes} in {space}");
    Ok(())
}
