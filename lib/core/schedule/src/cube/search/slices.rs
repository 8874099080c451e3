//! The part of a tile that the epilogue takes at a time.

use ge_isa::FRACTAL_ROWS;
use itertools::Itertools;

use crate::cube::CubeStage;
use crate::cube::accumulator::DRAIN_ROWS;

/// Finer divisions than this are not tried, but for the finest.
const MOST_PARTS: usize = 32;
/// A burst of so many elements moves at about half the full rate.
const SHORT_BURST: usize = 64;

/// The largest slice of up to `budget` sums, with a preference for long bursts.
pub fn largest(stage: &CubeStage, extents: &[usize], budget: usize) -> Option<Vec<usize>> {
    let column = stage.products.column.0;
    let rows = |slice: &[usize]| stage.products.rows.iter().map(|axis| slice[axis.0]).product::<usize>();
    let row_slices = row_slices(stage, extents);
    let with_columns = |columns: usize| {
        let fitting = row_slices.iter().filter(|slice| rows(slice) * columns <= budget);
        let mut slice = fitting.max_by_key(|slice| rows(slice))?.clone();
        slice[column] = columns;
        stage.allows_slice(extents, &slice).then_some(slice)
    };
    let worth = |slice: &Vec<usize>| {
        let burst = if stage.frame.grouped { rows(slice) * FRACTAL_ROWS } else { slice[column] };
        rows(slice) * slice[column] * burst / (burst + SHORT_BURST)
    };
    even_parts(extents[column], FRACTAL_ROWS.max(stage.frame.padding))
        .filter_map(with_columns)
        .max_by_key(worth)
}

/// The legal slices that have all of the tile's columns.
fn row_slices(stage: &CubeStage, extents: &[usize]) -> Vec<Vec<usize>> {
    let (mut slices, mut slice) = (vec![extents.to_vec()], extents.to_vec());
    for axis in &stage.products.rows {
        for extent in even_parts(extents[axis.0], 1).chain(even_parts(extents[axis.0], DRAIN_ROWS)) {
            slice[axis.0] = extent;
            if stage.allows_slice(extents, &slice) {
                slices.push(slice.clone());
            }
        }
        slice[axis.0] = 1;
    }
    slices
}

fn even_parts(extent: usize, granule: usize) -> impl Iterator<Item = usize> {
    let counts = (1..=extent.min(MOST_PARTS)).chain([extent]);
    counts.map(move |count| extent.div_ceil(count).next_multiple_of(granule).min(extent)).dedup()
}
