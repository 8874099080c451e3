//! The positions that data movement reads.

use ge_ops::{Node, Op, ValueId};
use ge_tensor::{Dim, Layout};
use itertools::Itertools;

use super::{Recipe, Source, Walk, broadcasting, row_major};
use crate::Unsupported;
use crate::nest::domain::Stop;
use crate::nest::{AxisSet, Index, Kind, Lookup};

impl Walk<'_> {
    pub(super) fn broadcast(&self, input: ValueId, shape: &[usize], position: &Index) -> Result<Index, Stop> {
        if self.shape(input) == shape {
            return Ok(position.clone());
        }
        self.domain.restride(position, shape, &broadcasting(self.shape(input)))
    }

    pub(super) fn movement(&self, node: &Node, shape: &[usize], position: &Index) -> Result<Recipe, Stop> {
        let input = node.inputs[0];
        let strides = row_major(self.shape(input));
        let source = match &node.op {
            Op::Broadcast { .. } => self.broadcast(input, shape, position)?,
            Op::Transpose { perm } => {
                self.domain.restride(position, shape, &perm.iter().map(|&dim| strides[dim]).collect_vec())?
            }
            Op::Slice { starts, steps, .. } => {
                let stepped =
                    strides.iter().zip(steps).map(|(stride, step)| stride.wrapping_mul(*step)).collect_vec();
                self.domain.restride(position, shape, &stepped)? + dot(&fixed(starts)?, &strides)
            }
            Op::Concat { axis } => return self.concat(node, *axis, shape, position),
            Op::Pad { before, value, .. } => {
                let before = fixed(before)?;
                if !self.is_inside(position, shape, &before, self.shape(input))? {
                    return Ok(Recipe::Node(Kind::Const(*value), Vec::new()));
                }
                self.domain.restride(position, shape, &strides)? + -dot(&before, &strides)
            }
            _ => position.clone(),
        };
        Ok(Recipe::Same(input, source))
    }

    fn concat(&self, node: &Node, dim: usize, shape: &[usize], position: &Index) -> Result<Recipe, Stop> {
        let coordinate = self.domain.coordinate(position, shape, dim..dim + 1)?;
        let mut start = 0;
        for &input in &node.inputs {
            let end = start + self.shape(input)[dim] as i64;
            if !self.domain.reaches(&coordinate, end)? {
                let strides = row_major(self.shape(input));
                return Ok(Recipe::Same(
                    input,
                    self.domain.restride(position, shape, &strides)? + -start * strides[dim],
                ));
            }
            start = end;
        }
        unreachable!("the inputs cover the result")
    }

    /// Whether `position` lies in the box of the given start and sizes.
    fn is_inside(
        &self,
        position: &Index,
        shape: &[usize],
        start: &[i64],
        sizes: &[usize],
    ) -> Result<bool, Stop> {
        for dim in (0..shape.len()).filter(|&dim| sizes[dim] != shape[dim]) {
            let coordinate = self.domain.coordinate(position, shape, dim..dim + 1)?;
            let end = start[dim] + sizes[dim] as i64;
            if !self.domain.reaches(&coordinate, start[dim])? || self.domain.reaches(&coordinate, end)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn gather(
        &self,
        node: &Node,
        dim: usize,
        shape: &[usize],
        position: &Index,
    ) -> Result<Recipe, Stop> {
        let (table, indices) = (node.inputs[0], node.inputs[1]);
        let table = self.stored(table, Layout::RowMajor, "a gather's table")?;
        let picked = dim..dim + self.shape(indices).len();
        let mut strides = row_major(table.shape);
        let lookup = Lookup { axes: AxisSet::EMPTY, limit: table.shape[dim], stride: strides[dim] };
        strides.splice(dim..=dim, picked.clone().map(|_| 0));
        let mut access = table.at(self.domain, &self.domain.restride(position, shape, &strides)?)?;
        access.lookup = Some(lookup);
        let index = Source::Value(indices, self.domain.coordinate(position, shape, picked)?);
        Ok(Recipe::Node(Kind::Load(access), vec![index]))
    }
}

fn fixed(dims: &[Dim]) -> Result<Vec<i64>, Unsupported> {
    dims.iter()
        .map(Dim::as_int)
        .collect::<Option<_>>()
        .ok_or_else(|| Unsupported::new("its offsets are not fixed"))
}

fn dot(coordinates: &[i64], strides: &[i64]) -> i64 {
    coordinates.iter().zip(strides).map(|(coordinate, stride)| coordinate * stride).sum()
}
