//! The positions that reductions and pooling read.

use std::ops::Range;

use ge_ops::{ReduceOp, ValueId, Window};
use ge_tensor::Layout;
use itertools::Itertools;

use super::{Recipe, Source, Walk, broadcasting, row_major};
use crate::Unsupported;
use crate::nest::domain::{Root, Stop};
use crate::nest::{AxisSet, Halo, Index, Kind, Node};

impl Walk<'_> {
    pub(super) fn reduce(
        &mut self,
        value: ValueId,
        op: ReduceOp,
        dims: &[usize],
        position: &Index,
    ) -> Result<Recipe, Stop> {
        let input = self.inputs(value)[0];
        let runs = runs(dims);
        let source = match self.shared_position(value, &runs, position) {
            Some(shared) => shared,
            None => {
                let (shape, strides) = (self.shape(input), row_major(self.shape(input)));
                let mut source = self.domain.restride(position, self.shape(value), &strides)?;
                for run in &runs {
                    let size = shape[run.clone()].iter().product();
                    let inner = self.inner_root(Root::Reduced(value, run.start), size, position)?;
                    self.limit_within(&inner, &self.region.ty(input).shape[run.clone()])?;
                    source = source + inner * strides[run.end - 1];
                }
                source
            }
        };
        Ok(Recipe::Node(
            Kind::Reduce(op, source.axes() - position.axes()),
            vec![Source::Value(input, source)],
        ))
    }

    /// A position that is already in use for the reduction's input shape, and that runs over exactly
    /// the elements to reduce. With it a norm loads its row once, for its statistics and its result.
    fn shared_position(&self, value: ValueId, runs: &[Range<usize>], position: &Index) -> Option<Index> {
        let shape = self.shape(self.inputs(value)[0]);
        let projection = broadcasting(self.shape(value));
        let runs_over = |candidate: &Index, run: &Range<usize>| {
            let coordinate = self.domain.coordinate(candidate, shape, run.clone());
            coordinate.is_ok_and(|coordinate| {
                self.domain.count(&coordinate) == Some(shape[run.clone()].iter().product())
            })
        };
        let fits = |candidate: &&Index| {
            self.domain.restride(candidate, shape, &projection).is_ok_and(|projected| projected == *position)
                && !(candidate.axes() - position.axes()).meets(self.foreign_axes(value))
                && runs.iter().all(|run| runs_over(candidate, run))
                && self.ends_with(candidate.axes() - position.axes(), runs, self.inputs(value)[0])
        };
        self.seen.get(self.dims(self.inputs(value)[0]))?.iter().find(fits).cloned()
    }

    /// The index of a loop inside the computation of the element at `position`.
    pub(super) fn inner_root(
        &mut self,
        root: Root,
        size: usize,
        position: &Index,
    ) -> Result<Index, Unsupported> {
        if size == 0 {
            return Err(Unsupported::new("it reduces an empty axis"));
        }
        let index = self.domain.root(root, size)?;
        if index.axes().meets(position.axes()) {
            return Err(Unsupported::new("it nests a reduction in itself"));
        }
        Ok(index)
    }

    pub(super) fn softmax(&self, value: ValueId, dims: &[usize], position: &Index) -> Result<Recipe, Stop> {
        let &[dim] = dims else {
            return Err(Unsupported::new("the softmax runs over several axes").into());
        };
        let axis = self.whole_axis(position, self.shape(value), dim)?;
        Ok(Recipe::Node(Kind::Softmax(axis), vec![Source::Value(self.inputs(value)[0], position.clone())]))
    }

    pub(super) fn pool(
        &mut self,
        value: ValueId,
        op: ReduceOp,
        window: &Window,
        position: &Index,
    ) -> Result<Recipe, Stop> {
        let (source, shape) = (self.inputs(value)[0], self.shape(value));
        let plane = self.shape(source)[2..].iter().product::<usize>() as i64;
        let start = self.domain.coordinate(position, shape, 0..2)? * plane;
        let (mut taps, mut indices) = (AxisSet::EMPTY, Vec::new());
        for (spatial, dim) in (2..shape.len()).enumerate() {
            let tap = self.inner_root(Root::Reduced(value, dim), window.size[spatial], position)?;
            taps = taps | tap.axes();
            let output = self.domain.coordinate(position, shape, dim..dim + 1)?;
            let index = output * window.strides[spatial] as i64 + tap * window.dilations[spatial] as i64;
            indices.push((dim, index + -(window.before[spatial] as i64)));
        }

        // An input that is computed is asked for at each tap, so no tap may lie in the padding.
        if self.region.node(source).is_some() && !window.is_padded() {
            let strides = row_major(self.shape(source));
            let tapped = indices.into_iter().fold(start, |sum, (dim, index)| sum + index * strides[dim]);
            return Ok(Recipe::Node(Kind::Reduce(op, taps), vec![Source::Value(source, tapped)]));
        }
        let input = self.stored(source, Layout::Nc1hwc0, "a padded pooling's input")?;
        let (mut access, strides, fill) =
            (input.at(self.domain, &start)?, input.strides(), op.identity(input.dtype));
        let size = |dim: usize| self.sizes.expr(&self.dims(source)[dim]);
        let halo = |(dim, index): (usize, Index)| Halo { index, size: size(dim), stride: strides[dim], fill };
        access.halos = indices.into_iter().map(halo).collect();
        let load =
            Node { axes: access.axes(), kind: Kind::Load(access), inputs: Vec::new(), dtype: input.dtype };
        Ok(Recipe::Node(Kind::Reduce(op, taps), vec![Source::Leaf(load.into())]))
    }
}

/// Sorted dimensions, as ranges of neighbours.
fn runs(dims: &[usize]) -> Vec<Range<usize>> {
    let join =
        |a: Range<usize>, b: Range<usize>| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) };
    dims.iter().map(|&dim| dim..dim + 1).coalesce(join).collect()
}
