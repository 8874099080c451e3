//! Reduces a kernel to the plain data that the analysis works on.

use std::collections::HashMap;

use anyhow::Result;
use ge_ir::{Operation, Value, func, scf};
use ge_isa::{Access as Direction, Field, Footprint, Instr, Pipe, Space};

use super::plan::{Access, Block, BlockId, Buffer, BufferId, ENTRY, Effect, Outline, Place};
use super::span::Span;
use crate::bounds::{Analysis, Bounds};
use crate::instruction::source_of;
use crate::instruction::{self, Instruction, Integer, Pointer};
use crate::kernel::{HAS_RINGS, is_for_groups};
use crate::{Alloc, Batch, Load, Store, SyncAll};

/// An outline, and the IR that each part of it stands for.
#[derive(Default)]
pub struct Reader<'ir> {
    pub outline: Outline,
    pub blocks: Vec<ge_ir::Block<'ir>>,
    pub statements: Vec<Vec<Operation<'ir>>>,
    buffers: HashMap<Value<'ir>, BufferId>,
    /// Allocs with the same block, slots and addresses always take the same bytes, so they count as one.
    placed: HashMap<Buffer, BufferId>,
    /// The argument whose accesses the counters between cores order.
    rings: Option<Value<'ir>>,
    bounds: Analysis<'ir>,
}

impl<'ir> Reader<'ir> {
    pub fn read(kernel: func::Func<'ir>, cores: usize) -> Result<Self> {
        let [buffers, _] = crate::kernel::buffers_and_sizes(kernel);
        let rings = buffers.last().copied().filter(|_| kernel.has_attribute(HAS_RINGS));
        let mut reader = Self { rings, bounds: Analysis::new(kernel, cores), ..Self::default() };
        for argument in buffers {
            reader.add_buffer(argument, Buffer { space: Space::Gm, block: ENTRY, slots: 1, addresses: 0..0 });
        }
        reader.read_block(kernel.entry(), None, false)?;
        reader.outline.is_for_groups = is_for_groups(kernel)?;
        Ok(reader)
    }

    fn add_buffer(&mut self, value: Value<'ir>, buffer: Buffer) {
        let new = BufferId(self.outline.buffers.len());
        let id =
            if buffer.addresses.is_empty() { new } else { *self.placed.entry(buffer.clone()).or_insert(new) };
        self.buffers.insert(value, id);
        if id == new {
            self.outline.buffers.push(buffer);
        }
    }

    fn read_block(&mut self, source: ge_ir::Block<'ir>, parent: Option<Place>, is_loop: bool) -> Result<()> {
        let block = BlockId(self.blocks.len());
        self.outline.blocks.push(Block { parent, is_loop, statements: 0 });
        self.blocks.push(source);
        self.statements.push(Vec::new());
        for op in source.ops() {
            let place = Place { block, statement: self.statements[block.0].len() };
            let accesses_before = self.outline.accesses.len();
            let blocks_before = self.blocks.len();
            self.read_statement(op, place)?;
            let has_effects = self.outline.accesses.len() > accesses_before || op.is::<SyncAll>();
            if has_effects || self.blocks.len() > blocks_before {
                self.statements[block.0].push(op);
                self.outline.blocks[block.0].statements += 1;
            }
        }
        Ok(())
    }

    fn read_statement(&mut self, op: Operation<'ir>, place: Place) -> Result<()> {
        if let Some(alloc) = op.view::<Alloc>() {
            let addresses = alloc.address().map_or(0..0, |at| at as u64..(at + alloc.total_bytes()) as u64);
            let buffer =
                Buffer { space: alloc.space(), block: place.block, slots: alloc.slot_count(), addresses };
            self.add_buffer(alloc.buffer(), buffer);
        } else if op.is::<SyncAll>() {
            self.outline.drains.push(place);
        } else if op.is::<Batch>() {
            for inner in op.descendants() {
                self.read_accesses(inner, place)?;
            }
        } else if let Some(counted) = op.view::<scf::For>() {
            let counter = self.bounds.of(counted.region().block().argument(0));
            self.read_block(counted.region().block(), Some(place), !counter.is_exact())?;
        } else if op.is::<scf::If>() {
            for branch in op.blocks() {
                self.read_block(branch, Some(place), false)?;
            }
        } else if op.descendants::<Operation>().into_iter().any(|inner| inner.is::<crate::AnyOp>()) {
            return Err(op.error(format!(
                "cannot synchronise inside `{}`\n  help: use scf.for and scf.if",
                op.name()
            )));
        } else {
            self.read_accesses(op, place)?;
        }
        Ok(())
    }

    fn read_accesses(&mut self, op: Operation<'ir>, place: Place) -> Result<()> {
        let mut scalar = |buffer, offset, value: Value, effect| {
            let span = Span::dense(0, value.ty().to_dtype()?.bytes() as u64);
            self.add_access(place, Pipe::S, Pointer { buffer, offset }, effect, span);
            Ok(())
        };
        if let Some(load) = op.view::<Load>() {
            return scalar(load.buffer(), load.offset(), load.value(), Effect::Read);
        }
        if let Some(store) = op.view::<Store>() {
            return scalar(store.buffer(), store.offset(), store.value(), Effect::Write);
        }
        if let Some(instr) = instruction::read(op)? {
            self.read_instruction(&instr, place, op.parent().is_some_and(|parent| parent.is::<scf::If>()));
        }
        Ok(())
    }

    fn read_instruction(&mut self, instr: &Instruction<'ir>, place: Place, is_guarded: bool) {
        let mut operands = Vec::new();
        let number = |pointer: &Pointer<'ir>, space, direction| {
            operands.push((*pointer, space, direction));
            operands.len() - 1
        };
        let bounded = instr.map(number, |integer| match *integer {
            Integer::Value(value) => self.bounds.of(value),
            Integer::Bits(bits) => Bounds { low: bits as i64, high: bits as i64 },
        });
        let spans = spans(&bounded, operands.len());
        for ((pointer, space, direction), spans) in operands.into_iter().zip(spans) {
            let effect =
                if direction == Direction::Read { Effect::Read } else { write_effect(instr, is_guarded) };
            let spans = if space == Space::Gm || spans.is_empty() { vec![Span::EVERYTHING] } else { spans };
            for span in spans {
                self.add_access(place, instr.pipe(), pointer, effect, span);
            }
        }
    }

    fn add_access(&mut self, place: Place, pipe: Pipe, pointer: Pointer<'ir>, effect: Effect, span: Span) {
        if self.rings == Some(pointer.buffer) {
            return;
        }
        let offset = self.bounds.of(pointer.offset);
        let start = span.start.saturating_add(offset.low.max(0) as u64);
        let end = span.end().saturating_add(offset.high.max(0) as u64);
        let span = if offset.is_exact() { Span { start, ..span } } else { Span::dense(start, end - start) };
        let (value, lag) =
            source_of(pointer.buffer).map_or((pointer.buffer, 0), |(alloc, by)| (alloc.buffer(), by));
        self.outline.accesses.push(Access { place, pipe, buffer: self.buffers[&value], lag, effect, span });
    }
}

fn write_effect(instr: &Instruction, is_guarded: bool) -> Effect {
    match instr {
        Instr::CopyOut { atomic: None, .. } => Effect::Output,
        Instr::CopyOut { .. } => Effect::AtomicAdd,
        Instr::FixPipe { space: Space::Gm, atomic, .. }
        | Instr::FixPipeScaled { space: Space::Gm, atomic, .. } => {
            if *atomic {
                Effect::AtomicAdd
            } else {
                Effect::Output
            }
        }
        // A computed operand is 0 only for a tile's first `mmad`, and a drain has ordered that one.
        Instr::Mmad { accumulate, .. } if accumulate.constant() != Some(0) => Effect::Accumulate,
        Instr::MmadBias { .. } if is_guarded => Effect::Accumulate,
        _ => Effect::Write,
    }
}

/// What each address touches past its offset. Where that is not known, the list is empty.
fn spans(instr: &Instr<usize, Bounds>, addresses: usize) -> Vec<Vec<Span>> {
    let mut spans = vec![Vec::new(); addresses];
    let mut is_exact = true;
    let mut fields = instr.operands().into_iter().skip(addresses).map(|part| part.field);
    let largest = |bounds: &Bounds| {
        is_exact &= bounds.is_exact();
        (bounds.high.max(0) as u64).min(fields.next().map_or(0, Field::max))
    };
    let largest = instr.map(|address, _, _| *address, largest);
    // Only for these may larger operands touch less.
    if !is_exact
        && matches!(
            instr,
            Instr::Img2Col { .. } | Instr::Drain { .. } | Instr::FixPipe { .. } | Instr::FixPipeScaled { .. }
        )
    {
        return spans;
    }
    largest.footprints(|&address, footprint| {
        let span = if is_exact { exact_span(footprint) } else { Span::dense(0, footprint.extent()) };
        if !spans[address].contains(&span) {
            spans[address].push(span);
        }
    });
    spans
}

fn exact_span(footprint: Footprint) -> Span {
    let Footprint { offset: start, bytes, inner, outer, .. } = footprint;
    match outer.count {
        1 => Span { start, width: bytes, period: inner.stride, count: inner.count },
        count => Span { start, width: (inner.count - 1) * inner.stride + bytes, period: outer.stride, count },
    }
}
