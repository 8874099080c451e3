//! The `ascend` dialect: each kernel as one core's program of NPU instructions.
//!
//! [`TILE`] leads into it, and [`CONVERT_TO_LLVM`] out of it. `docs/kernels.md` describes both.

mod bounds;
mod buffers;
mod custom;
mod emit;
mod instruction;
mod join;
mod kernel;
mod literal;
mod long_blocks;
mod lower;
mod program;
mod scalar;
mod signature;
mod sites;
mod slots;
mod sync;
#[cfg(test)]
mod tablegen;
mod tile;
mod verify;

pub use custom::{SIGNATURE, check_custom_kernel};
use ge_ir::Pass;
pub use kernel::is_kernel;
pub use lower::PASS as CONVERT_TO_LLVM;
pub use sites::SOURCE_MAP;

ge_ir::include_dialect!("ascend", verify = verify::verify);

/// From the tile level to instructions, which have no addresses and no flags yet.
pub const CONVERT_TILE_TO_ASCEND: Pass = Pass::pipeline(
    "convert-tile-to-ascend",
    "Pipelines each kernel's loops, and turns its tile ops into instructions",
    &[
        // These two do nothing on a chip whose cores have both units.
        ge_tile::SPLIT_CUBE_VECTOR,
        ge_tile::INSERT_CROSS_SYNC,
        // While a loop's body is still short. The tiles between a map's instructions need no slots.
        ge_tile::PIPELINE_LOOPS,
        ge_tile::EXPAND_MAPS,
        tile::PASS,
    ],
);

const TILE_KERNELS: Pass = Pass::pipeline(
    "tile-kernels",
    "Generates each NPU kernel's loops and instructions",
    &[ge_tile::CONVERT, CONVERT_TILE_TO_ASCEND],
);

/// From planned IR to kernels that are ready to be lowered.
pub const TILE: Pass = Pass::pipeline(
    "tile",
    "Lowers each NPU kernel to loops of instructions, with on-chip addresses and flags",
    &[
        TILE_KERNELS,
        // Slots come before addresses, since they take room.
        slots::DOUBLE_BUFFER,
        buffers::ALLOCATE,
        // After that, since buffers that share an address depend on each other.
        sync::PASS,
        // Once each kernel is complete, and its spare room is known.
        join::PASS,
    ],
);

/// The passes of this crate.
pub const PASSES: &[Pass] = &[TILE, CONVERT_TO_LLVM];
