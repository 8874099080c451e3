//! The axes of a nest, and the index arithmetic that refines them.
//!
//! A nest starts with one flat axis. Whenever a quotient or a comparison of an index is not affine,
//! an axis is split in two or its range is cut in two, and normalisation starts again.

use std::cmp::Reverse;

use ge_ops::ValueId;
use indexmap::IndexMap;
use itertools::Itertools;
use num_integer::gcd;

use super::index::{Axis, AxisSet, Index};
use crate::Unsupported;

/// Why normalisation stopped.
pub enum Stop {
    /// `axis` becomes `outer * inner + axis`.
    Split {
        axis: Axis,
        inner: usize,
    },
    /// The parts of `axis` before and from `at` become two nests.
    Cut {
        axis: Axis,
        at: usize,
    },
    Unsupported(Unsupported),
}

impl From<Unsupported> for Stop {
    fn from(reason: Unsupported) -> Self {
        Self::Unsupported(reason)
    }
}

/// What a range of indices was introduced for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Output,
    /// The inner dimension of the products that share this left operand.
    Depth(ValueId),
    /// One of the dimensions that this value reduces.
    Reduced(ValueId, usize),
}

#[derive(Clone, Debug)]
pub struct Domain {
    pub sizes: Vec<usize>,
    roots: IndexMap<Root, Index>,
}

impl Domain {
    pub fn new() -> Self {
        Self { sizes: vec![1], roots: IndexMap::new() }
    }

    /// The index that runs over `0..size` for `root`, less what has been cut off.
    pub fn root(&mut self, root: Root, size: usize) -> Result<Index, Unsupported> {
        if !self.roots.contains_key(&root) {
            let index = if size == 1 { Index::default() } else { self.add_axis(size)?.into() };
            self.roots.insert(root, index);
        }
        Ok(self.roots[&root].clone())
    }

    pub fn parallel(&self) -> AxisSet {
        self.roots.get(&Root::Output).map(Index::axes).unwrap_or_default()
    }

    pub fn split(&mut self, axis: Axis, inner: usize) -> Result<(), Unsupported> {
        let outer = self.add_axis(self.sizes[axis.0] / inner)?;
        self.sizes[axis.0] = inner;
        self.substitute(axis, &Index::new(0, [(outer, inner as i64), (axis, 1)]));
        Ok(())
    }

    pub fn cut(&self, axis: Axis, at: usize) -> Result<[Self; 2], Unsupported> {
        if !self.parallel().contains(axis) {
            return Err(Unsupported::new("a reduced axis is not evenly strided"));
        }
        Ok([(0, at), (at, self.sizes[axis.0] - at)].map(|(start, size)| {
            let mut part = self.clone();
            part.sizes[axis.0] = size;
            part.substitute(axis, &Index::new(start as i64, [(axis, i64::from(size > 1))]));
            part
        }))
    }

    fn add_axis(&mut self, size: usize) -> Result<Axis, Unsupported> {
        if self.sizes.len() == AxisSet::CAPACITY {
            return Err(Unsupported::new("it has too many loop axes"));
        }
        self.sizes.push(size);
        Ok(Axis(self.sizes.len() - 1))
    }

    fn substitute(&mut self, axis: Axis, value: &Index) {
        for index in self.roots.values_mut() {
            *index = index.substitute(axis, value);
        }
    }

    pub fn range(&self, index: &Index) -> (i64, i64) {
        index.range(|axis| self.sizes[axis.0])
    }

    /// The `count`, if `index` takes each value of `0..count` once.
    pub fn count(&self, index: &Index) -> Option<usize> {
        let reached =
            index.terms().sorted_by_key(|term| term.1).try_fold(1, |reached, (axis, coefficient)| {
                (coefficient == reached).then(|| reached * self.sizes[axis.0] as i64)
            });
        reached.filter(|_| index.constant == 0).map(|reached| reached as usize)
    }

    /// Whether `index >= threshold`, which must hold everywhere or nowhere.
    pub fn reaches(&self, index: &Index, threshold: i64) -> Result<bool, Stop> {
        let (low, high) = self.range(index);
        let outermost = index.terms().max_by_key(|term| term.1.abs());
        let Some((axis, coefficient)) = outermost.filter(|_| low < threshold && threshold <= high) else {
            return Ok(low >= threshold);
        };
        let (first_low, first_high) = self.range(&index.without(axis));
        let room = if coefficient > 0 { threshold - 1 - first_high } else { first_low - threshold };
        Err(Stop::Cut { axis, at: (room.max(0) / coefficient.abs()) as usize + 1 })
    }

    pub fn div_rem(&self, index: &Index, divisor: usize) -> Result<(Index, Index), Stop> {
        let divisor = divisor as i64;
        let (whole, parts): (Vec<_>, Vec<_>) = index.terms().partition(|term| term.1 % divisor == 0);
        let remainder = Index::new(index.constant, parts);
        let (low, high) = self.range(&remainder);
        let carried = low.div_euclid(divisor);
        if high.div_euclid(divisor) > carried {
            for (axis, coefficient) in remainder.terms().sorted_by_key(|term| Reverse(term.1.abs())) {
                let (size, period) = (
                    self.sizes[axis.0],
                    divisor as usize / gcd(coefficient.unsigned_abs() as usize, divisor as usize),
                );
                match (size > period, size % period) {
                    (true, 0) => return Err(Stop::Split { axis, inner: period }),
                    (true, rest) => return Err(Stop::Cut { axis, at: size - rest }),
                    (false, _) => {}
                }
            }
            self.reaches(&remainder, (carried + 1) * divisor)?;
        }
        let quotient = Index::new(carried, whole.into_iter().map(|(axis, step)| (axis, step / divisor)));
        Ok((quotient, remainder + -carried * divisor))
    }

    /// The coordinate along `dims`, taken as one, of the row-major `position` in `shape`.
    pub fn coordinate(
        &self,
        position: &Index,
        shape: &[usize],
        dims: std::ops::Range<usize>,
    ) -> Result<Index, Stop> {
        let size = shape[dims.clone()].iter().product();
        if size == 1 {
            return Ok(Index::default());
        }
        let (outer, _) = self.div_rem(position, shape[dims.end..].iter().product())?;
        Ok(self.div_rem(&outer, size)?.1)
    }

    /// `Σ coordinate * stride`. Dimensions that stay contiguous are not told apart.
    pub fn restride(&self, position: &Index, shape: &[usize], strides: &[i64]) -> Result<Index, Stop> {
        let mut runs: Vec<(usize, i64)> = Vec::new();
        for (&size, &stride) in shape.iter().zip(strides).filter(|(size, _)| **size > 1) {
            match runs.last_mut() {
                Some(run) if run.1 == stride * size as i64 => *run = (run.0 * size, stride),
                _ => runs.push((size, stride)),
            }
        }
        let sizes = runs.iter().map(|run| run.0).collect_vec();
        let mut sum = Index::default();
        for (dim, &(_, stride)) in runs.iter().enumerate().filter(|(_, run)| run.1 != 0) {
            sum = sum + self.coordinate(position, &sizes, dim..dim + 1)? * stride;
        }
        Ok(sum)
    }
}
