//! Evaluates the ops that give a view of a `memref`.

use anyhow::{Context, Result, bail, ensure};
use ge_ir::memref::{self, AnyOp, DYNAMIC, MemRef};
use ge_ir::{Operation, Value, affine};
use ge_schedule::tile::{Expr, Extent, View};
use itertools::{Itertools, izip};

use super::Reader;
use crate::form::Numbers;
use crate::sum::normal;

impl<'ir> Reader<'ir> {
    pub(super) fn view(&self, value: Value<'ir>) -> Result<&View> {
        self.views.get(&value).context("it takes a memref that is neither an argument nor a tile")
    }

    pub(super) fn evaluate_view(&self, op: Operation<'ir>) -> Result<View> {
        let source = self.view(op.operand(0))?;
        let list = |fixed, values| self.numbers(&Numbers { fixed, values });
        let (offset, dims) = match op.view().context("it makes no view")? {
            AnyOp::Cast(_) => return Ok(source.clone()),
            AnyOp::SubView(op) => {
                let (fixed_sizes, steps) =
                    (op.static_sizes(), fixed(list(op.static_strides(), op.strides())?)?);
                let mut part = source
                    .part(&list(op.static_offsets(), op.offsets())?, &list(fixed_sizes.clone(), op.sizes())?);
                izip!(&mut part.dims, steps)
                    .for_each(|(dim, step)| dim.stride = dim.stride.wrapping_mul(step));
                (normal(&part.offset), kept(part.dims, &fixed_sizes, op.result())?)
            }
            // It counts from the start of the tile, whatever its source is a view of.
            AnyOp::ReinterpretCast(op) => {
                let strides = fixed(list(op.static_strides(), op.strides())?)?;
                let dims = izip!(list(op.static_sizes(), op.sizes())?, strides);
                let offset = list(op.static_offsets(), op.offsets())?.pop().context("it has no offset")?;
                (offset, dims.map(|(size, stride)| Extent::new(size, stride)).collect())
            }
            AnyOp::ExpandShape(op) => {
                let sizes = list(op.static_output_shape(), op.output_shape())?;
                (source.offset.clone(), expanded(source, &op.reassociation().get::<Vec<_>>()?, &sizes)?)
            }
            AnyOp::CollapseShape(op) => {
                let groups: Vec<Vec<usize>> = op.reassociation().get()?;
                (source.offset.clone(), groups.iter().map(|group| collapsed(source, group)).try_collect()?)
            }
            AnyOp::Transpose(op) => (source.offset.clone(), transposed(source, op)?),
            AnyOp::Dim(_) => bail!("it makes no view"),
        };
        Ok(View { base: source.base, offset, dims })
    }
}

fn fixed(strides: Vec<Expr>) -> Result<Vec<i64>> {
    strides.iter().map(|stride| stride.as_const().context("its strides must be fixed")).collect()
}

/// The dimensions that the `result` of a subview has. It may drop those whose `sizes` are 1.
fn kept(dims: Vec<Extent>, sizes: &[i64], result: Value) -> Result<Vec<Extent>> {
    let MemRef { shape, layout, .. } = MemRef::of(result.ty())?;
    let (mut spare, mut kept) = (dims.len().saturating_sub(shape.len()), Vec::new());
    for (dim, &size) in dims.into_iter().zip(sizes) {
        let stride = layout.as_ref().and_then(|layout| layout.strides.get(kept.len()).copied());
        let is_next = shape.get(kept.len()) == Some(&size)
            && stride.is_none_or(|stride| stride == DYNAMIC || stride == dim.stride);
        if size == 1 && spare > 0 && !is_next {
            spare -= 1;
        } else {
            kept.push(dim);
        }
    }
    ensure!(kept.len() == shape.len(), "it is unclear which dimensions it drops\n  help: keep them all");
    Ok(kept)
}

fn expanded(source: &View, groups: &[Vec<usize>], sizes: &[Expr]) -> Result<Vec<Extent>> {
    let mut dims = sizes.iter().map(|size| Extent::new(size, 1)).collect_vec();
    for (whole, group) in source.dims.iter().zip(groups) {
        let mut stride = Expr::from(whole.stride);
        for &axis in group.iter().rev() {
            dims[axis].stride =
                stride.as_const().context("only the first size of each group may be computed")?;
            stride = stride * &sizes[axis];
        }
    }
    Ok(dims)
}

fn collapsed(source: &View, group: &[usize]) -> Result<Extent> {
    let mut dims = group.iter().rev().map(|&axis| &source.dims[axis]);
    let innermost = dims.next().context("a group is empty")?.clone();
    dims.try_fold(innermost, |inner, outer| match (&inner.size, &outer.size) {
        (_, Expr::Const(1)) => Ok(inner),
        (Expr::Const(1), _) => Ok(outer.clone()),
        (size, _) if size * inner.stride == outer.stride.into() => {
            Ok(Extent::new(normal(&(&outer.size * size)), inner.stride))
        }
        _ => bail!("the dimensions that it joins must be contiguous"),
    })
}

fn transposed(source: &View, op: memref::Transpose) -> Result<Vec<Extent>> {
    let dim = |result: &affine::Expr| match result {
        affine::Expr::Operand(axis) => Ok(source.dims[*axis].clone()),
        _ => bail!("its map is not a permutation"),
    };
    op.permutation().get::<affine::Map>()?.results.iter().map(dim).collect()
}
