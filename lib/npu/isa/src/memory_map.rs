//! The windows through which the scalar unit sees memory.
//!
//! NPU instructions address on-chip buffers by plain offsets from 0, and global memory by the
//! same addresses as the scalar unit.

/// Where a program's code and constants may start. They are read-only.
pub const CODE_BASE: u64 = 0x0001_0000;
/// The scalar unit reaches byte `n` of the unified buffer at `UB_BASE + n`.
pub const UB_BASE: u64 = 0x1000_0000;
/// The lowest address of a core's private stack.
pub const STACK_BASE: u64 = 0x2000_0000;
/// The size of that stack.
pub const STACK_BYTES: u64 = 256 << 10;
/// The return address that a kernel starts with. Jumping to it ends the kernel.
pub const EXIT_ADDRESS: u64 = 0x1000;
/// The largest on-chip buffer that an address operand can span.
pub const MAX_BUFFER_BYTES: u64 = 1 << 23;
/// The largest global memory that a stride operand can span. No address of it is below this.
pub const MAX_GM_BYTES: u64 = 1 << 40;
