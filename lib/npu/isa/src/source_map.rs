//! What a kernel's instructions were before they had addresses: their source lines and buffers.
//!
//! The lowering numbers the *sites*, and puts a [`label`] before each instruction that has one. The
//! linker finds the labels' addresses. The emulator checks accesses against the buffers, and names
//! the lines in its messages.

use serde::{Deserialize, Serialize};

use crate::Space;

/// The ELF section that holds source maps, as JSON: one in an object, and one for each kernel's
/// symbol in an executable. Code without it still runs.
pub const SECTION: &str = ".ge.source_map";

const LABEL_PREFIX: &str = "ge.site.";

/// The sites of one kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceMap {
    pub buffers: Vec<Buffer>,
    pub sites: Vec<Site>,
    /// The address and the site of each labelled instruction, by rising address.
    pub instructions: Vec<(u64, usize)>,
}

/// What the instructions of one op have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    /// As `kernels.mlir:12`. Generated code has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    /// For each address operand, in the order of [`crate::Instr::map`], the number of its buffer.
    pub buffers: Vec<usize>,
}

/// What an address operand points into.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Buffer {
    /// Counted from the argument after the core's number.
    Argument(usize),
    OnChip {
        space: Space,
        address: u64,
        slot_bytes: u64,
        slots: u64,
        /// Where it is allocated.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        line: Option<String>,
    },
}

impl Buffer {
    pub fn space(&self) -> Space {
        match self {
            Self::Argument(_) => Space::Gm,
            Self::OnChip { space, .. } => *space,
        }
    }
}

impl SourceMap {
    /// The site of the instruction at `address`.
    #[inline]
    pub fn site_at(&self, address: u64) -> Option<&Site> {
        let found = self.instructions.binary_search_by_key(&address, |&(address, _)| address).ok()?;
        self.sites.get(self.instructions[found].1)
    }
}

/// The label of a site, for LLVM's inline assembly. LLVM numbers the copies that it makes.
pub fn label(site: usize) -> String {
    format!("{LABEL_PREFIX}{site}.${{:uid}}: ")
}

/// The site that a symbol labels, if it is such a label.
pub fn labelled_site(symbol: &str) -> Option<usize> {
    symbol.strip_prefix(LABEL_PREFIX)?.split('.').next()?.parse().ok()
}
