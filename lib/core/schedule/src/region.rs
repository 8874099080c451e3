//! What a search is asked to run.

use std::sync::Arc;

use ge_ops::Computation;
use ge_target::Target;
use ge_tensor::Layout;
use rustc_hash::FxHashSet;

use crate::tile::Tile;

/// A fused region, and what is known of the place where it runs.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub computation: &'a Computation,
    /// The operands that are not in L2 when it starts. They are counted over the inputs and then the outputs.
    pub uncached: &'a [usize],
}

impl<'a> From<&'a Computation> for Region<'a> {
    fn from(computation: &'a Computation) -> Self {
        Self { computation, uncached: &[] }
    }
}

impl Region<'_> {
    /// Packed weights miss in L2 in any case, and so do the other operands if they are too large to have stayed.
    pub(crate) fn marked(self, arguments: &[Tile], target: &Target) -> Arc<[Tile]> {
        let types = || self.computation.inputs.iter().chain(self.computation.output_types());
        let is_packed = |layout| matches!(layout, Layout::FractalZ | Layout::FractalZn);
        let others = types().filter(|ty| !is_packed(ty.layout)).filter_map(|ty| ty.room_bytes());
        let are_too_large = others.fold(0, usize::saturating_add) > target.l2_bytes();
        let uncached: FxHashSet<_> = self.uncached.iter().collect();
        let tiles = types().zip(arguments).enumerate().map(|(index, (ty, tile))| Tile {
            is_uncached: are_too_large || is_packed(ty.layout) || uncached.contains(&index),
            ..tile.clone()
        });
        tiles.collect()
    }
}
