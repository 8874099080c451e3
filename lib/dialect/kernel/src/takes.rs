//! Which cores of a split chip a kernel takes. Like the config, the attribute is not declared in TableGen.

use anyhow::{Context, Result};
use ge_ir::Operation;
use ge_ir::func::Func;
use ge_isa::{CoreKind, Space};
use ge_target::Takes;

use crate::Fused;

const TAKES: &str = "takes";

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

/// The cores that have the buffers and counters which a hand-written kernel uses. The `ascend` dialect
/// comes after this one, so its ops are known here only by name.
pub(crate) fn needed_by(written: Func) -> Takes {
    let ops = written.descendants::<Operation>();
    let allocs = ops.iter().filter(|op| op.name() == "ascend.alloc");
    let spaces: Vec<Space> =
        allocs.filter_map(|op| op.attribute::<&str>("space").ok()??.parse().ok()).collect();
    let [cube, vector] = CoreKind::ALL.map(|kind| spaces.iter().any(|space| kind.spaces().contains(space)));
    if (cube && vector) || ops.iter().any(|op| op.name().starts_with("ascend.cross_")) {
        Takes::Groups
    } else if cube {
        Takes::Cube
    } else {
        Takes::Vector
    }
}
