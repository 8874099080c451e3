//! The sliding window of a convolution or a pooling.

use ge_tensor::Dim;
use serde::{Deserialize, Serialize};

/// Each list has one entry for each axis after the first two. `before` and `after` are padding.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    pub size: Vec<usize>,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub before: Vec<usize>,
    pub after: Vec<usize>,
}

impl Window {
    /// A window with no stride, dilation or padding.
    pub fn new(size: &[usize]) -> Self {
        let all = |value| vec![value; size.len()];
        Self { size: size.to_vec(), strides: all(1), dilations: all(1), before: all(0), after: all(0) }
    }

    pub fn rank(&self) -> usize {
        self.size.len()
    }

    pub fn is_padded(&self) -> bool {
        self.before.iter().chain(&self.after).any(|&padding| padding > 0)
    }

    /// The distance that the window covers along one of its axes, dilation included.
    pub fn extent(&self, axis: usize) -> usize {
        self.size[axis].saturating_sub(1).saturating_mul(self.dilations[axis]).saturating_add(1)
    }

    /// How many places the window takes along one of its axes.
    pub fn output_size(&self, axis: usize, input: &Dim) -> Dim {
        (input + self.before[axis] + self.after[axis] - self.extent(axis)).div_floor(self.strides[axis]) + 1
    }
}
