//! Where a sliding window fits, and which elements it reads.

use std::ops::Range;

use anyhow::{Result, ensure};
use ge_tensor::{Dim, TensorType, row_major_strides};

use crate::Window;
use crate::requirement::Checks;
use crate::shape::check_lengths;

/// The shape of `x`, with the number of places that the window takes along each of its axes.
pub fn slide(c: &mut Checks, x: &TensorType, window: &Window) -> Result<Vec<Dim>> {
    let Window { size, strides, dilations, before, after } = window;
    ensure!(
        x.rank() == size.len() + 2,
        "a {}-D window needs an input of rank {}",
        size.len(),
        size.len() + 2
    );
    let lengths = [strides.len(), dilations.len(), before.len(), after.len()];
    check_lengths("strides, dilations and paddings", &lengths, size.len())?;
    let positive = ![size, strides, dilations].iter().any(|list| list.contains(&0));
    ensure!(positive, "the window's sizes, strides and dilations must be positive");
    let mut shape = x.shape.clone();
    for (axis, dim) in shape[2..].iter_mut().enumerate() {
        let (padded, extent) = (&*dim + before[axis] + after[axis], window.extent(axis));
        let complaint = || format!("a window of {extent} does not fit axis {}, of size {padded}", axis + 2);
        c.at_most(&extent.into(), &padded, complaint)?;
        *dim = window.output_size(axis, dim);
    }
    Ok(shape)
}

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
