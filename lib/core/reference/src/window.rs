//! Which elements a sliding window reads.

use std::ops::Range;

use ge_ops::Window;
use ge_tensor::row_major_strides;

/// For each position inside the window, and then each of these row-major places of the output, the
/// element of one channel's plane that it reads. `None` is padding.
pub fn taps(window: &Window, input: &[usize], output: &[usize], places: Range<usize>) -> Vec<Option<usize>> {
    let mut taps = vec![Some(0); places.len()];
    for (axis, stride) in row_major_strides(output).into_iter().enumerate() {
        let starts: Vec<_> =
            places.clone().map(|place| place / stride % output[axis] * window.strides[axis]).collect();
        let read = |outer: Option<usize>, padded: usize| {
            let index = padded.checked_sub(window.before[axis]).filter(|&index| index < input[axis])?;
            Some(outer? * input[axis] + index)
        };
        let mut extended = Vec::with_capacity(taps.len() * window.size[axis]);
        for outer in taps.chunks(places.len()) {
            for offset in (0..window.size[axis]).map(|tap| tap * window.dilations[axis]) {
                extended.extend(outer.iter().zip(&starts).map(|(&outer, start)| read(outer, start + offset)));
            }
        }
        taps = extended;
    }
    taps
}

/// The indices that the window covers at one place along one of its axes, without those in the padding.
pub fn covered(window: &Window, axis: usize, place: usize, length: usize) -> impl Iterator<Item = usize> {
    let (start, dilation, before) =
        (place * window.strides[axis], window.dilations[axis], window.before[axis]);
    let first = start + before.saturating_sub(start).next_multiple_of(dilation);
    let end = (start + window.extent(axis)).min(before + length);
    (first..end).step_by(dilation).map(move |padded| padded - before)
}
