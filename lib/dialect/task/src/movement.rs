//! Recognises kernels that only move runs of bytes, and so need not run at all.

use ge_ops::{Computation, Node, Op};
use ge_tensor::{AxisLayout, Layout, TensorType, fixed_dims};

use crate::program::bytes_of;

/// A run of bytes in one of a kernel's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub input: usize,
    pub offset: u64,
    pub bytes: u64,
}

/// For each output, the runs that make it up, in order. `None` if the kernel does anything else.
pub fn runs_of_outputs(kernel: &Computation) -> Option<Vec<Vec<Run>>> {
    let moves =
        |node: &Node| node.op.is_movement() || matches!(node.op, Op::Bitcast(_) | Op::Relayout { .. });
    let kernel =
        &(kernel.nodes.iter().all(moves) && kernel.keeps_places()).then(|| kernel.at_its_largest())?;
    let whole = |(input, ty)| vec![Run { input, offset: 0, bytes: bytes_of(ty) }];
    let mut runs: Vec<Vec<Run>> = kernel.inputs.iter().enumerate().map(whole).collect();
    for node in &kernel.nodes {
        runs.push(runs_of_node(kernel, node, &runs)?);
    }
    Some(kernel.outputs.iter().map(|output| runs[output.0].clone()).collect())
}

fn runs_of_node(kernel: &Computation, node: &Node, runs: &[Vec<Run>]) -> Option<Vec<Run>> {
    let first = *node.inputs.first()?;
    let (source, source_runs) = (kernel.ty(first), &runs[first.0]);
    let same_order = is_row_major(source) && is_row_major(&node.ty) && bytes_of(source) == bytes_of(&node.ty);
    match &node.op {
        Op::Reshape { .. } | Op::Relayout { .. } | Op::Broadcast { .. } | Op::Bitcast(_) => {
            (same_order || *source == node.ty).then(|| source_runs.clone())
        }
        Op::Transpose { perm } => {
            let moved_axes = perm.iter().filter(|&&axis| source.shape[axis].as_fixed() != Some(1));
            (same_order && moved_axes.is_sorted()).then(|| source_runs.clone())
        }
        Op::Slice { starts, steps, sizes } => {
            let [run] = source_runs[..] else { return None };
            let dense = steps.iter().zip(sizes).all(|(&step, size)| step == 1 || size.as_fixed() == Some(1));
            let offset = offset_of_window(source, &node.ty, &fixed_dims(starts)?).filter(|_| dense)?;
            Some(vec![Run { input: run.input, offset: run.offset + offset, bytes: bytes_of(&node.ty) }])
        }
        Op::Concat { axis } => {
            let (mut joined, mut starts, mut bytes) = (Vec::new(), vec![0; node.ty.rank()], 0);
            for &input in &node.inputs {
                let part = kernel.ty(input);
                offset_of_window(&node.ty, part, &starts).filter(|&offset| offset == bytes)?;
                starts[*axis] += part.shape[*axis].as_fixed()?;
                bytes += bytes_of(part);
                joined.extend(&runs[input.0]);
            }
            // Longer lists repeat an input, and so are real copies.
            (bytes == bytes_of(&node.ty) && joined.len() <= kernel.inputs.len()).then_some(joined)
        }
        _ => None,
    }
}

/// Whether the elements lie in row-major order with no padding, whatever the layout is called.
fn is_row_major(ty: &TensorType) -> bool {
    let plain = ty.with_layout(Layout::RowMajor);
    bytes_of(ty) == bytes_of(&plain) && offset_of_window(&plain, ty, &vec![0; ty.rank()]).is_some()
}

/// The byte at which `part` starts, if the window of `whole` at `starts` lies in memory just as
/// `part` would by itself, padding included.
fn offset_of_window(whole: &TensorType, part: &TensorType, starts: &[usize]) -> Option<u64> {
    let (outer, inner, sizes) = (whole.placement()?, part.placement()?, part.fixed_shape()?);
    let is_padded = inner.elements != sizes.iter().product::<usize>();
    // Padding holds zeros, so the part's must fall on the whole's and not on further channels.
    let shares_padding = || {
        let layouts = [whole.layout, part.layout];
        layouts == [Layout::Nc1hwc0; 2] && whole.shape[1].as_fixed() == Some(starts[1] + sizes[1])
    };
    if is_padded && !shares_padding() {
        return None;
    }

    let mut offset = 0;
    for (axis, (&start, &size)) in starts.iter().zip(&sizes).enumerate() {
        let (outer, inner) = (outer.axes[axis], inner.axes[axis]);
        let block = |layout| if let AxisLayout::Blocked { block, .. } = layout { block } else { 1 };
        let block = block(outer).max(block(inner));
        // An axis is linear within a block and from block to block, so these indices settle it.
        let agrees = |index: usize| {
            index >= size || outer.offset(start + index) == outer.offset(start) + inner.offset(index)
        };
        if !((0..=block).all(agrees) && (!is_padded || start % block == 0)) {
            return None;
        }
        offset += outer.offset(start);
    }
    Some((offset * whole.dtype.bytes()) as u64)
}

#[cfg(test)]
mod tests {
    use ge_tensor::DType;

    use super::*;

    /// The position of each element of a window of a rank-3 tensor.
    fn positions(ty: &TensorType, starts: [usize; 3], sizes: [usize; 3]) -> Vec<usize> {
        let axes = ty.placement().unwrap().axes;
        let offsets = |axis: usize| {
            (0..sizes[axis]).map(|index| axes[axis].offset(starts[axis] + index)).collect::<Vec<_>>()
        };
        itertools::iproduct!(offsets(0), offsets(1), offsets(2)).map(|(n, c, w)| n + c + w).collect()
    }

    #[test]
    fn a_window_is_found_only_where_every_element_and_all_padding_match() {
        let layouts = [Layout::RowMajor, Layout::Nc1hwc0];
        let mut found = 0;
        let cases = itertools::iproduct!(layouts, layouts, [1, 2], [8, 20], [1, 3], 0..20, 1..=20);
        for (outer, inner, batch, channels, width, start, count) in
            cases.filter(|case| case.5 + case.6 <= case.3)
        {
            let (shape, sizes, starts) = ([2, channels, width], [batch, count, width], [2 - batch, start, 0]);
            let whole = TensorType::new(DType::F32, shape).with_layout(outer);
            let part = TensorType::new(DType::F32, sizes).with_layout(inner);
            let Some(offset) = offset_of_window(&whole, &part, &starts) else { continue };
            let span = offset as usize / 4..(offset + bytes_of(&part)) as usize / 4;
            let alone: Vec<_> =
                positions(&part, [0; 3], sizes).iter().map(|position| span.start + position).collect();
            assert_eq!(positions(&whole, starts, sizes), alone, "{part} in {whole} at {starts:?}");
            let in_span =
                positions(&whole, [0; 3], shape).into_iter().filter(|position| span.contains(position));
            assert_eq!(in_span.count(), alone.len(), "{part} in {whole} at {starts:?}");
            found += usize::from(inner == Layout::Nc1hwc0);
        }
        assert!(found > 10);
    }
}
