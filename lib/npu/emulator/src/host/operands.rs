//! The host's vectors, and the Cube's operands made of them.

use ge_tensor::DType;

/// Eight 32-bit lanes: one host vector. They hold f32 or i32 bits.
pub(crate) type Lanes = [u32; 8];

/// A fractal in L0A or L0B, widened to 32-bit words: an f32 for each float, or a pair of i16 for
/// two int8. L0A holds 16 rows of 8 or 16 words. L0B holds the transpose, so that the Cube's inner
/// loop reads whole vectors. The two spare vectors keep fractals in different sets of the host's cache.
pub(crate) type Fractal = [Lanes; 34];

/// Sixteen accumulators.
pub(crate) type Row = [Lanes; 2];

/// The operands of one `mmad`.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a> {
    pub dtype: DType,
    pub a: &'a [Fractal],
    pub b: &'a [Fractal],
    pub rows: usize,
    pub depth_tiles: usize,
    pub column_tiles: usize,
    pub accumulate: bool,
}

/// The operands of a few rows of one 16 by 16 product.
#[derive(Clone, Copy)]
pub(crate) struct Strip<'a> {
    /// A row of fractals.
    pub a: &'a [Fractal],
    pub first_row: usize,
    /// Every `b_step`th of these is a column of as many fractals.
    pub b: &'a [Fractal],
    pub b_step: usize,
    /// Addresses for the host to fetch meanwhile, one with each fractal.
    pub hints: &'a [usize],
    pub accumulate: bool,
}
