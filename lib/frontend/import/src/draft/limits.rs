//! Keeps a damaged or hostile model from taking time or memory without bound.

use anyhow::{Result, ensure};
use ge_tensor::{Dim, MAX_RANK, TensorType};
use itertools::Itertools;

use super::Draft;
use crate::diagnostics::misfit;

/// Inlining and unrolling can multiply a small file into any amount of work. One op is one unit.
const MOST_WORK: usize = 2_000_000;
/// Going through this many names, numbers or symbols counts as one unit.
const ITEMS_FOR_ONE_UNIT: usize = 64;
/// Beyond every chip's memory, and small enough that sizes in bytes cannot overflow.
const LARGEST_TENSOR: i64 = 1 << 48;
/// An op can repeat an open size several times in its result's, so a chain of ops multiplies the formula.
const LARGEST_FORMULA: usize = 10_000;
/// Leaves room below the depth that the IR can be read back at.
pub const DEEPEST_FORMULA: usize = 100;
/// Functions may not recurse, so a deeper chain of calls is almost surely one that does.
const DEEPEST_CALL: usize = 32;

impl Draft {
    /// Counts one unit of work, and more for going through this many items.
    pub fn spend(&self, items: usize) -> Result<()> {
        self.work.set(self.work.get() + 1 + items / ITEMS_FOR_ONE_UNIT);
        ensure!(
            self.work.get() <= MOST_WORK,
            "the model expands to more than {MOST_WORK} ops\n  \
             help: look for a vast size in this node, or for loops and functions that are nested many times"
        );
        Ok(())
    }

    /// Runs `import` on the body of a function that the model defines.
    pub fn inlining<T>(&self, import: impl FnOnce() -> Result<T>) -> Result<T> {
        let depth = self.call_depth.get();
        ensure!(depth < DEEPEST_CALL, "functions call each other more than {DEEPEST_CALL} deep");
        self.call_depth.set(depth + 1);
        let result = import();
        self.call_depth.set(depth);
        result
    }
}

pub fn check_type(ty: &TensorType) -> Result<()> {
    ensure!(ty.rank() <= MAX_RANK, "{ty} has rank {}, and the limit is {MAX_RANK}", ty.rank());
    for size in &ty.shape {
        ensure!(
            size.formula_size() <= LARGEST_FORMULA && size.formula_depth() <= DEEPEST_FORMULA,
            "a size has become too long a formula over {}\n  help: fix the open sizes with --input-shape",
            symbol_names(size)
        );
        ensure!(!size.always_lt(0), misfit(format!("{ty} has a negative size")));
    }
    let least = ty.shape.iter().map(|size| size.bounds().0.max(1)).fold(1, i64::saturating_mul);
    ensure!(least <= LARGEST_TENSOR, "{ty} is larger than the memory of any chip");
    Ok(())
}

/// The first few symbols of a formula, for a message.
pub fn symbol_names(size: &Dim) -> String {
    size.symbols().iter().take(4).map(|symbol| format!("{:?}", symbol.name)).join(", ")
}
