//! The sizes that a kernel takes at run time.
//!
//! Tensors lie in their [room](ge_tensor::TensorType::room), so strides and tiles are numbers. A size only bounds
//! loops and moves.

use std::sync::Arc;

use ge_ops::Computation;
use ge_tensor::{Bindings, Dim, Symbol};
use itertools::Itertools;

use crate::program::{Expr, Var};

/// Where in its range a size is taken to be when a config is judged: 0 is the lower end, and 1 the upper.
const SAMPLES: [f64; 3] = [0.1, 0.55, 1.0];
/// Of a wider range, only the sizes within this factor of the upper end are weighed.
const WIDEST_WEIGHED: f64 = 16.0;

/// The arguments that follow a kernel's buffers. Number `i` is in [`Var::size`]`(i)`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizes(Arc<[Dim]>);

impl Sizes {
    /// Every schedule takes the same ones for a region.
    pub fn of(region: &Computation) -> Self {
        let own = region.open_sizes();
        if own.is_empty() {
            return Self::default();
        }
        own.into_iter().chain(region.decompose(|_| false).open_sizes()).unique().collect()
    }

    pub fn dims(&self) -> &[Dim] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether each has an upper end, without which no tensor has a room.
    pub fn are_bounded(&self) -> bool {
        self.0.iter().flat_map(Dim::symbols).all(|symbol| symbol.is_bounded())
    }

    /// How many variables a program starts with: the core's number and these.
    pub fn vars(&self) -> usize {
        1 + self.0.len()
    }

    /// A number, or one of these.
    pub fn expr(&self, size: &Dim) -> Expr {
        let argument =
            || Var::size(self.0.iter().position(|own| own == size).expect("the region has this size"));
        size.as_int().map_or_else(|| argument().into(), Expr::Const)
    }

    /// The least and the greatest value of each of so many `vars`, before any loop.
    pub fn ranges(&self, vars: usize) -> Vec<[i64; 2]> {
        let own = self.0.iter().map(|size| size.bounds().into());
        [[0; 2]].into_iter().chain(own).pad_using(vars, |_| [0; 2]).collect()
    }

    /// The first variables' values at a few places within the ranges, from small to large.
    pub fn samples(&self) -> Vec<Vec<i64>> {
        SAMPLES.into_iter().map(|place| self.at(place)).dedup().collect()
    }

    /// The middle one of those.
    pub fn likely(&self) -> Vec<i64> {
        self.at(SAMPLES[1])
    }

    fn at(&self, place: f64) -> Vec<i64> {
        let value = |symbol: Symbol| {
            let (high, low) = (symbol.max.max(1) as f64, symbol.min.max(1) as f64);
            let size = high / (high / low).min(WIDEST_WEIGHED).powf(1.0 - place);
            (symbol.name.to_string(), (size.round() as i64).clamp(symbol.min, symbol.max))
        };
        let bindings: Bindings = self.0.iter().flat_map(Dim::symbols).map(value).collect();
        let values = self.0.iter().map(|size| size.substitute(&bindings).as_int().unwrap_or(0).max(0));
        [0].into_iter().chain(values).collect()
    }
}

impl FromIterator<Dim> for Sizes {
    fn from_iter<I: IntoIterator<Item = Dim>>(sizes: I) -> Self {
        Self(sizes.into_iter().collect())
    }
}
