//! The positions that data movement reads.

use std::collections::HashMap;

use ge_ops::{Computation, Node, Op, ValueId};
use ge_tensor::Dim;
use itertools::Itertools;

use super::{Recipe, Walk, broadcasting, row_major};
use crate::Unsupported;
use crate::nest::domain::Stop;
use crate::nest::{Index, Kind};

/// For each concat, where along its axis each input ends.
pub(super) type PartEnds = HashMap<ValueId, Vec<i64>>;

pub(super) fn part_ends(region: &Computation, shapes: &[Vec<usize>]) -> PartEnds {
    let of_value = |value| {
        let node = region.node(value)?;
        let Op::Concat { axis } = node.op else { return None };
        let ends = node.inputs.iter().scan(0, |end, input| {
            *end += shapes[input.0][axis] as i64;
            Some(*end)
        });
        Some((value, ends.collect()))
    };
    (0..shapes.len()).map(ValueId).filter_map(of_value).collect()
}

impl Walk<'_> {
    pub(super) fn broadcast(&self, input: ValueId, shape: &[usize], position: &Index) -> Result<Index, Stop> {
        if self.shape(input) == shape {
            return Ok(position.clone());
        }
        self.domain.restride(position, shape, &broadcasting(self.shape(input)))
    }

    pub(super) fn movement(&self, result: ValueId, node: &Node, position: &Index) -> Result<Recipe, Stop> {
        let (input, shape) = (node.inputs[0], self.shape(result));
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
            Op::Concat { axis } => return self.concat(result, *axis, position),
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

    fn concat(&self, result: ValueId, dim: usize, position: &Index) -> Result<Recipe, Stop> {
        let (shape, ends) = (self.shape(result), &self.part_ends[&result]);
        let coordinate = self.domain.coordinate(position, shape, dim..dim + 1)?;
        let (lowest, _) = self.domain.range(&coordinate);
        let part = ends.partition_point(|&end| end <= lowest);
        // If the nest goes on into the next part, this cuts it.
        self.domain.reaches(&coordinate, ends[part])?;
        let input = self.inputs(result)[part];
        let (start, strides) = (ends[part] - self.shape(input)[dim] as i64, row_major(self.shape(input)));
        Ok(Recipe::Same(input, self.domain.restride(position, shape, &strides)? + -start * strides[dim]))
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
