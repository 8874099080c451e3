//! What a kernel is called with, and the user's words for its instructions and buffers.

use std::fmt;
use std::ops::Range;

use ge_isa::Space;
use ge_isa::source_map::{Buffer, Site, SourceMap};
use ge_target::Takes;

/// One launch of a kernel. Each core is called with its number, and then `arguments`.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub symbol: &'a str,
    pub cores: usize,
    /// What `cores` counts on a split chip.
    pub takes: Takes,
    pub arguments: &'a [u64],
    /// What each argument points to. If this is empty, the checker knows no buffers in global memory.
    pub operands: &'a [Operand<'a>],
}

/// A buffer in global memory that a kernel is given.
#[derive(Clone, Debug)]
pub struct Operand<'a> {
    pub role: Role<'a>,
    pub bytes: Range<u64>,
}

/// What a buffer is for, with its tensor's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role<'a> {
    Input(&'a str),
    /// The kernel must write all of it.
    Result(&'a str),
    Workspace,
}

impl fmt::Display for Role<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(name) => write!(formatter, "input {name:?}"),
            Self::Result(name) => write!(formatter, "result {name:?}"),
            Self::Workspace => write!(formatter, "the workspace"),
        }
    }
}

/// Finds the source lines and the buffers behind a kernel's addresses.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub map: &'a SourceMap,
    pub operands: &'a [Operand<'a>],
}

impl<'a> Names<'a> {
    /// Such as `kernels.mlir:12, 0x10088`.
    pub fn instruction(self, pc: u64) -> String {
        match self.map.site_at(pc).and_then(|site| site.line.as_ref()) {
            Some(line) => format!("{line}, {pc:#x}"),
            None => format!("{pc:#x}"),
        }
    }

    /// The buffer of an instruction's address operand.
    #[inline]
    pub fn buffer_of(self, site: &Site, operand: usize) -> Option<&'a Buffer> {
        self.map.buffers.get(*site.buffers.get(operand)?)
    }

    /// The bytes that an access from `address` on may use: an operand, or one slot on the chip.
    #[inline]
    pub fn room(self, buffer: &Buffer, address: u64) -> Option<Range<u64>> {
        match *buffer {
            Buffer::Argument(number) => self.operands.get(number).map(|operand| operand.bytes.clone()),
            Buffer::OnChip { address: first, slot_bytes, slots, .. } => {
                let slot = address.saturating_sub(first).checked_div(slot_bytes).unwrap_or(0);
                let start = first.saturating_add(slot.min(slots.saturating_sub(1)) * slot_bytes);
                Some(start..start.saturating_add(slot_bytes))
            }
        }
    }

    pub fn buffer(self, buffer: &Buffer) -> String {
        match buffer {
            Buffer::Argument(number) => match self.operands.get(*number) {
                Some(operand) => operand.role.to_string(),
                None => format!("buffer argument {number}"),
            },
            Buffer::OnChip { space, line: Some(line), .. } => format!("the {space} buffer of {line}"),
            Buffer::OnChip { space, address, .. } => format!("the buffer at {space}:{address:#x}"),
        }
    }

    /// The buffers of the instruction at `pc`, with their sizes.
    pub fn buffers_at(self, pc: u64) -> Vec<String> {
        let describe = |buffer| match self.room(buffer, 0) {
            Some(room) => format!("{} ({} bytes)", self.buffer(buffer), room.end - room.start),
            None => self.buffer(buffer),
        };
        let mut buffers: Vec<_> = self.used_at(pc).map(describe).collect();
        buffers.dedup();
        buffers
    }

    /// An address that the instruction at `pc` reaches, and where in its buffer that is.
    pub fn byte(self, pc: u64, space: Space, address: u64) -> String {
        let arguments: Vec<_> = (0..self.operands.len()).map(Buffer::Argument).collect();
        let within = |buffer: &Buffer| {
            let room = self.room(buffer, address).filter(|room| room.contains(&address))?;
            Some(format!(" (byte {} of {})", address - room.start, self.buffer(buffer)))
        };
        let used = self.used_at(pc).filter(|buffer| buffer.space() == space).find_map(within);
        let found = used.or_else(|| arguments.iter().filter(|_| space == Space::Gm).find_map(within));
        format!("{space}:{address:#x}{}", found.unwrap_or_default())
    }

    fn used_at(self, pc: u64) -> impl Iterator<Item = &'a Buffer> {
        let numbers = self.map.site_at(pc).into_iter().flat_map(|site| &site.buffers);
        numbers.filter_map(move |&number| self.map.buffers.get(number))
    }
}
