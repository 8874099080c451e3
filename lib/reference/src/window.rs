//! Which elements a sliding window reads.

use ge_ops::Window;

/// For each position inside the window, and each place that the window takes, the element of one
/// channel's plane that it reads. `None` is padding.
pub fn taps(window: &Window, input: &[usize], output: &[usize]) -> Vec<Vec<Option<usize>>> {
    let mut taps = vec![vec![Some(0)]];
    for axis in 0..window.rank() {
        let read = |tap: usize, place: usize| {
            let padded = place * window.strides[axis] + tap * window.dilations[axis];
            padded.checked_sub(window.before[axis]).filter(|&index| index < input[axis])
        };
        let extend = |outer: &[Option<usize>], tap: usize| {
            let row = |start: Option<usize>| {
                (0..output[axis]).map(move |place| Some(start? * input[axis] + read(tap, place)?))
            };
            outer.iter().copied().flat_map(row).collect()
        };
        taps = taps.iter().flat_map(|outer| (0..window.size[axis]).map(|tap| extend(outer, tap))).collect();
    }
    taps
}
