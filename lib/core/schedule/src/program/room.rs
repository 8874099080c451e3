//! Whether a program's buffers fit on chip.

use ge_isa::Space;
use ge_target::Target;
use itertools::Itertools;

use super::{Buffer, Program};
use crate::Unsupported;

/// How many of a memory's largest buffers a refusal names.
const MOST_NAMED: usize = 4;

impl Program {
    /// Whether all the slots of all buffers fit side by side, as those of one stage must for the search.
    pub(crate) fn check_room(&self, target: &Target) -> Result<(), Unsupported> {
        let size = |buffer: &Buffer| buffer.bytes.saturating_mul(buffer.slots);
        // A tile that overflows L0C is too large for all the others too, so that one comes first.
        for space in [Space::L0c, Space::L0a, Space::L0b, Space::Bias, Space::L1, Space::Ub] {
            let here = || self.buffers.iter().filter(|buffer| buffer.space == space && buffer.slots > 0);
            let (total, capacity) = (here().map(size).fold(0, usize::saturating_add), target.capacity(space));
            if total > capacity {
                let kib = |bytes: usize| bytes.div_ceil(1024);
                let largest = here().k_largest_by_key(MOST_NAMED, |buffer| size(buffer));
                let named = largest.format_with(", ", |buffer, f| match buffer.slots {
                    1 => f(&format_args!("{} {}", buffer.name, kib(buffer.bytes))),
                    slots => f(&format_args!("{} {slots} x {}", buffer.name, kib(buffer.bytes))),
                });
                return Err(Unsupported::new(format!(
                    "its tiles do not fit in {}: they take {} KiB of {} ({named})",
                    space.to_string().to_uppercase(),
                    kib(total),
                    kib(capacity),
                )));
            }
        }
        Ok(())
    }
}
