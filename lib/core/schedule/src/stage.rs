//! What a schedule makes of one nest. A kernel runs its stages one after another.

use ge_target::Target;

use crate::Unsupported;
use crate::nest::Nest;
use crate::program::Builder;

/// A tiling that is worth estimating.
#[derive(Clone, Debug)]
pub struct Choice {
    pub tiling: Vec<usize>,
    pub cores: usize,
    /// The operand bytes that L2 will have lost by the time they are read again.
    pub refetched_bytes: u64,
}

/// Estimates a choice, and says whether it fits on chip.
pub type TryOut<'a> = &'a mut dyn FnMut(Choice) -> bool;

pub trait Stage {
    fn nest(&self) -> &Nest;

    /// How many numbers make up a tiling.
    fn tiling_len(&self) -> usize;

    /// Offers about `breadth` tilings for up to `cores`.
    fn search(
        &self,
        target: &Target,
        cores: usize,
        breadth: usize,
        try_out: TryOut,
    ) -> Result<(), Unsupported>;

    /// Adds the stage to a kernel that runs on `cores`. A tiling may come from a user's file.
    fn generate(
        &self,
        b: &mut Builder,
        target: &Target,
        tiling: &[usize],
        cores: usize,
    ) -> Result<(), Unsupported>;
}

/// `extents`, if each lies within its axis.
pub fn checked_extents<'a>(nest: &Nest, extents: &'a [usize]) -> Result<&'a [usize], Unsupported> {
    let within = extents.iter().zip(&nest.sizes).all(|(extent, &size)| (1..=size).contains(extent));
    within.then_some(extents).ok_or_else(Unsupported::bad_tiling)
}
