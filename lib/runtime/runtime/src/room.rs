//! Where a tensor's bytes lie within its room, when a run's sizes are below their upper ends.

use std::ops::Range;

use ge_tensor::{BLOCK_BYTES, DType, Layout};

/// The runs of bytes that a tensor of this `shape` fills in its `room`. Together they are its own bytes, in order.
pub fn filled(dtype: DType, layout: Layout, shape: &[usize], room: &[usize]) -> Vec<Range<u64>> {
    let [shape, room] = [shape, room].map(|sizes| as_stored(dtype, layout, sizes));
    if shape.contains(&0) {
        return Vec::new();
    }
    // All within the innermost axis that falls short is one run.
    let cut = shape.iter().zip(&room).rposition(|(size, most)| size < most).unwrap_or(0);
    let mut stride = room[cut + 1..].iter().product::<usize>() as u64;
    let (length, mut starts) = (shape[cut] as u64 * stride, vec![0]);
    for axis in (0..cut).rev() {
        stride *= room[axis + 1] as u64;
        starts = (0..shape[axis] as u64)
            .flat_map(|step| starts.iter().map(move |start| start + step * stride))
            .collect();
    }
    starts.into_iter().map(|start| start..start + length).collect()
}

/// The sizes in the order of memory. The last counts bytes.
fn as_stored(dtype: DType, layout: Layout, shape: &[usize]) -> Vec<usize> {
    let (mut sizes, block) = (layout.padded_shape(shape, dtype.bytes()), BLOCK_BYTES / dtype.bytes());
    match layout {
        Layout::RowMajor => {}
        Layout::Nc1hwc0 => sizes[1] /= block,
        Layout::FractalZn => sizes[0] /= block,
        Layout::FractalZ => {
            sizes[1] /= block;
            sizes.rotate_left(1);
        }
    }
    sizes.push(if layout == Layout::RowMajor { dtype.bytes() } else { BLOCK_BYTES });
    sizes
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};

    use super::*;

    #[test]
    fn the_runs_hold_each_element_where_its_room_has_it() {
        let (shape, room) = ([2, 20, 3, 2], [3, 33, 3, 4]);
        for layout in [Layout::RowMajor, Layout::Nc1hwc0, Layout::FractalZ] {
            let bytes = filled(DType::F16, layout, &shape, &room).into_iter().flatten().collect_vec();
            let [own, roomy] = [shape, room].map(|sizes| layout.place(&sizes, 2));
            assert_eq!(bytes.len(), 2 * own.elements);
            for index in iproduct!(0..2, 0..20, 0..3, 0..2).map(<[usize; 4]>::from) {
                let [from, to] = [&own, &roomy].map(|placed| {
                    placed.axes.iter().zip(index).map(|(axis, at)| 2 * axis.offset(at)).sum::<usize>()
                });
                assert_eq!(bytes[from], to as u64, "{layout} at {index:?}");
            }
        }
    }
}
