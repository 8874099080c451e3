//! Which cores of a split chip a kernel takes. Like the config, the attribute is not declared in TableGen.

use anyhow::{Context, Result};
use ge_ir::Operation;
use ge_ir::func::Func;
use ge_ir::memref::MemRef;
use ge_isa::{CoreKind, Space};
use ge_target::{Takes, Target};

use crate::Fused;

const TAKES: &str = "takes";
/// The rings of a hand-written tile kernel may hold so many times what L0C does.
const RING_ROOM_IN_L0C: usize = 8;

/// What the `cores` of a kernel or a launch counts.
pub fn read_takes(op: Operation) -> Result<Takes> {
    let Some(word) = op.attribute::<&str>(TAKES)? else { return Ok(Takes::default()) };
    word.parse()
        .ok()
        .with_context(|| format!("takes {word:?}\n  help: write \"cube\", \"vector\" or \"groups\""))
}

pub fn write_takes(op: Operation, takes: Takes) {
    if takes.is_default() {
        op.remove_attribute(TAKES);
    } else {
        op.set_attribute(TAKES, takes.to_string());
    }
}

impl Fused<'_> {
    /// What its `cores` counts.
    pub fn takes(self) -> Takes {
        read_takes(*self).expect("the op is valid")
    }

    pub fn set_takes(self, takes: Takes) -> Self {
        write_takes(*self, takes);
        self
    }
}

/// The cores that have the buffers and counters which a hand-written kernel uses. The `tile` and `ascend`
/// dialects come after this one, so their ops are known here only by name.
pub(crate) fn needed_by(written: Func) -> Takes {
    let ops = written.descendants::<Operation>();
    let space = |op: &Operation| match op.name() {
        "ascend.alloc" => op.attribute::<&str>("space").ok()??.parse().ok(),
        "tile.alloc" => MemRef::of(op.result(0).ty()).ok()?.space?.parse().ok(),
        _ => None,
    };
    let spaces: Vec<Space> = ops.iter().filter_map(space).collect();
    let [cube, vector] = CoreKind::ALL.map(|kind| spaces.iter().any(|space| kind.spaces().contains(space)));
    if (cube && vector) || ops.iter().any(|op| op.name().starts_with("ascend.cross_")) {
        Takes::Groups
    } else if cube {
        Takes::Cube
    } else {
        Takes::Vector
    }
}

/// What a group keeps for the rings of a hand-written kernel. Their sizes are not known until it is split.
pub(crate) fn ring_room(written: Func, takes: Takes, target: &Target) -> usize {
    let will_be_split = takes == Takes::Groups && written.has_attribute("tile.kernel");
    if will_be_split { RING_ROOM_IN_L0C * target.capacity(Space::L0c) } else { 0 }
}
