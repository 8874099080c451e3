//! Writes a view as the plainest `memref` op that gives it.

use ge_ir::Value;
use ge_ir::memref::{DYNAMIC, MemRef, ReinterpretCast, Strided, SubView};
use ge_schedule::tile::{Expr, Extent, View};
use ge_tensor::row_major_strides;
use itertools::Itertools;

use super::{Writer, memref_of};
use crate::sum::{Sum, normal};

/// The part of one dimension of a tile that a `memref.subview` takes.
#[derive(Clone)]
struct Slice {
    offset: Sum,
    size: Expr,
    step: i64,
}

impl<'ir> Writer<'_, 'ir> {
    pub(super) fn view(&mut self, view: &View) -> Value<'ir> {
        let (tile, base) = (self.program.tile(view.base), self.bases[&view.base]);
        let size = |dim: &Extent| match normal(&dim.size) {
            Expr::Const(size) => size.max(0).into(),
            size => size,
        };
        let dims = view.dims.iter().map(|dim| Extent::new(size(dim), dim.stride)).collect();
        let view = View { base: view.base, offset: normal(&view.offset), dims };
        if view == View::dense(view.base, &tile.shape) {
            return base;
        }
        if let Some((_, known)) =
            self.scopes.iter().flat_map(|scope| &scope.views).find(|known| known.0 == view)
        {
            return *known;
        }

        let strides = view.dims.iter().map(|dim| dim.stride).collect_vec();
        let shape = view.dims.iter().map(|dim| dim.size.as_const().unwrap_or(DYNAMIC)).collect_vec();
        let offset = view.offset.as_const().filter(|&offset| offset >= 0).unwrap_or(DYNAMIC);
        let sizes: Option<Vec<_>> = shape.iter().map(|&size| usize::try_from(size).ok()).collect();
        let is_dense = sizes.is_some_and(|sizes| view == View::dense(view.base, &sizes));
        let layout = (!is_dense).then(|| Strided { offset, strides: strides.clone() });
        let ty = MemRef { shape, layout, ..memref_of(tile) }.to_type(base.context());

        let value = if let Some(slices) = self.slices(&view, &tile.shape) {
            let offsets = self.numbers(slices.iter().map(|slice| slice.offset.clone()));
            let sizes = self.numbers(slices.iter().map(|slice| Sum::of(&slice.size)));
            let steps = slices.iter().map(|slice| slice.step).collect_vec();
            let (b, at) = (&self.builder, &offsets.values);
            SubView::build(b, ty, base, at, &sizes.values, &[], &offsets.fixed, &sizes.fixed, &steps).result()
        } else {
            let offset = self.numbers([Sum::of(&view.offset)]);
            let sizes = self.numbers(view.dims.iter().map(|dim| Sum::of(&dim.size)));
            let (b, at) = (&self.builder, &offset.values);
            ReinterpretCast::build(b, ty, base, at, &sizes.values, &[], &offset.fixed, &sizes.fixed, &strides)
                .result()
        };
        self.scopes.last_mut().expect("views are made inside a phase").views.push((view, value));
        value
    }

    /// A slice of each dimension of `shape`, if `view` is such a box.
    fn slices(&self, view: &View, shape: &[usize]) -> Option<Vec<Slice>> {
        // Upstream would have to guess which of several sizes of 1 are dropped.
        let is_ambiguous = view.dims.len() < shape.len() && view.dims.iter().any(|dim| dim.size == 1.into());
        if is_ambiguous || shape.contains(&0) {
            return None;
        }
        let strides = row_major_strides(shape).into_iter().map(|stride| stride as i64).collect_vec();
        let is_inside = |axis: usize, position: i64| (0..shape[axis] as i64).contains(&position);
        let mut slices = vec![Slice { offset: Sum::default(), size: 1.into(), step: 1 }; shape.len()];

        let mut free = shape.len();
        for (index, dim) in view.dims.iter().enumerate().rev() {
            let last = self.ranges.of(&dim.size)[1].max(1) - 1;
            let steps = (index..free).rev().filter(|&axis| dim.stride > 0 && dim.stride % strides[axis] == 0);
            let steps = steps.map(|axis| (axis, dim.stride / strides[axis]));
            let fitting = steps.filter(|&(axis, step)| is_inside(axis, last.saturating_mul(step)));
            let (axis, step) = fitting.min_by_key(|&(_, step)| step)?;
            slices[axis] = Slice { offset: Sum::default(), size: dim.size.clone(), step };
            free = axis;
        }

        let Sum { terms, mut constant } = Sum::of(&view.offset);
        let long_axes = || (0..shape.len()).filter(|&axis| shape[axis] > 1);
        for (term, factor) in terms {
            let axis = long_axes().find(|&axis| factor % strides[axis] == 0)?;
            slices[axis].offset.terms.push((term, factor / strides[axis]));
        }
        for axis in long_axes() {
            slices[axis].offset.constant = constant / strides[axis];
            constant %= strides[axis];
        }
        let stays_inside = |(axis, slice): (usize, &Slice)| {
            let [first, last] = self.ranges.of(&slice.offset.to_expr());
            let least_reach = (self.ranges.of(&slice.size)[0].max(1) - 1).saturating_mul(slice.step);
            is_inside(axis, first) && is_inside(axis, last.saturating_add(least_reach))
        };
        (constant == 0 && slices.iter().enumerate().all(stays_inside)).then_some(slices)
    }
}
