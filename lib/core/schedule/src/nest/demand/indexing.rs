//! The positions that gathers, scatters and sorts read.

use ge_ops::{Node, ReduceOp, Scalar, ValueId};
use ge_tensor::Layout;

use super::{Recipe, Source, Walk, row_major};
use crate::Unsupported;
use crate::nest::access::Argument;
use crate::nest::domain::{Root, Stop};
use crate::nest::{Access, Axis, AxisSet, Index, Kind, Lookup, Ranking, Scattering};
use crate::program::Expr;

impl Walk<'_> {
    pub(super) fn gather(
        &self,
        node: &Node,
        dim: usize,
        shape: &[usize],
        position: &Index,
    ) -> Result<Recipe, Stop> {
        let rank = self.shape(node.inputs[1]).len();
        let index = self.domain.coordinate(position, shape, dim..dim + rank)?;
        self.lookup(node, dim, rank, index, shape, position)
    }

    pub(super) fn gather_elements(
        &self,
        node: &Node,
        dim: usize,
        shape: &[usize],
        position: &Index,
    ) -> Result<Recipe, Stop> {
        self.lookup(node, dim, 1, position.clone(), shape, position)
    }

    /// The table's `dim` has become `rank` dimensions of the result's `shape`.
    fn lookup(
        &self,
        node: &Node,
        dim: usize,
        rank: usize,
        index: Index,
        shape: &[usize],
        position: &Index,
    ) -> Result<Recipe, Stop> {
        // Blocks of channels stay whole if one of the later axes is looked up.
        let layout =
            Some(self.region.ty(node.inputs[0]).layout).filter(|&own| own == Layout::Nc1hwc0 && dim > 1);
        let table = self.stored(node.inputs[0], layout.unwrap_or(Layout::RowMajor), "a gather's table")?;
        let mut strides = row_major(table.shape);
        let lookup = self.lookup_along(node.inputs[0], &table, dim);
        strides.splice(dim..=dim, vec![0; rank]);
        let mut access = table.at(self.domain, &self.domain.restride(position, shape, &strides)?)?;
        access.lookup = Some(lookup);
        Ok(Recipe::Node(Kind::Load(access), vec![Source::Value(node.inputs[1], index)]))
    }

    /// Its axes are left to be set.
    fn lookup_along(&self, value: ValueId, table: &Argument, dim: usize) -> Lookup {
        let ranged_limit =
            if let Expr::Var(size) = self.sizes.expr(&self.dims(value)[dim]) { Some(size) } else { None };
        Lookup { axes: AxisSet::EMPTY, limit: table.shape[dim], ranged_limit, stride: table.strides()[dim] }
    }

    /// Where in the `result` the row element at `position` goes, and the position of its index.
    pub(super) fn put(
        &self,
        result: Argument,
        node: &Node,
        dim: usize,
        position: &Index,
    ) -> Result<(Access, Index), Stop> {
        let (shape, mut strides) = (self.shape(node.inputs[2]), row_major(result.shape));
        self.stored(node.inputs[0], Layout::RowMajor, "a put's table")?;
        if result.layout != Layout::RowMajor {
            return Err(Unsupported::new("a put's result must be row-major").into());
        }
        strides[dim] = 0;
        let mut access = result.at(self.domain, &self.domain.restride(position, shape, &strides)?)?;
        let axes = self.domain.coordinate(position, shape, dim..dim + 1)?.axes();
        access.lookup = Some(Lookup { axes, ..self.lookup_along(node.inputs[0], &result, dim) });
        Ok((access, self.broadcast(node.inputs[1], shape, position)?))
    }

    pub(super) fn scatter(
        &mut self,
        value: ValueId,
        combine: Option<ReduceOp>,
        position: &Index,
    ) -> Result<Recipe, Stop> {
        let (inputs, shape) = (self.inputs(value), self.shape(value));
        let count = self.shape(inputs[1])[0];
        if count == 0 {
            return Ok(Recipe::Same(inputs[0], position.clone()));
        }
        let (row, within) = self.apart(position, shape, 0)?;
        let rows = only_axis(&(row.clone() + -row.constant))?;
        let update = self.inner_root(Root::Reduced(value, 0), count, position)?;
        let scattering =
            Scattering { over: only_axis(&update)?, rows, first: row.constant, limit: shape[0], combine };
        let positions = [position.clone(), update.clone(), update * row_major(shape)[0] + within];
        let sources = inputs.iter().zip(positions).map(|(&input, at)| Source::Value(input, at));
        Ok(Recipe::Node(Kind::Scatter(scattering), sources.collect()))
    }

    pub(super) fn sort(
        &mut self,
        value: ValueId,
        dim: usize,
        is_descending: bool,
        position: &Index,
    ) -> Result<Recipe, Stop> {
        let shape = self.shape(value);
        if shape[dim] == 1 {
            return Ok(Recipe::Node(Kind::Const(Scalar::Int(0)), Vec::new()));
        }
        let (rank, start) = self.apart(position, shape, dim)?;
        let place = self.inner_root(Root::Reduced(value, dim), shape[dim], position)?;
        let ranking = Ranking { over: only_axis(&place)?, rank, is_descending };
        let source = Source::Value(self.inputs(value)[0], start + place * row_major(shape)[dim]);
        Ok(Recipe::Node(Kind::Sort(ranking), vec![source]))
    }

    /// The coordinate along `dim`, and the position where that is 0. They share no axis.
    fn apart(&self, position: &Index, shape: &[usize], dim: usize) -> Result<(Index, Index), Stop> {
        let along = self.domain.coordinate(position, shape, dim..dim + 1)?;
        let rest = position.clone() + along.clone() * -row_major(shape)[dim];
        if along.axes().meets(rest.axes()) {
            return Err(split_axis().into());
        }
        Ok((along, rest))
    }
}

fn only_axis(index: &Index) -> Result<Axis, Unsupported> {
    match index.terms().collect::<Vec<_>>()[..] {
        [] => Ok(Axis::UNIT),
        [(axis, 1)] => Ok(axis),
        _ => Err(split_axis()),
    }
}

fn split_axis() -> Unsupported {
    Unsupported::new("it splits an axis that its schedule needs whole")
}
