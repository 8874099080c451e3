//! Ops whose result's size depends on the data.

use ge_tensor::{Tensor, row_major_strides};

pub fn non_zero(x: &Tensor) -> Tensor {
    let values = x.values::<f64>();
    let found: Vec<_> = (0..values.len()).filter(|&position| values[position] != 0.0).collect();
    let mut indices = Vec::new();
    for (stride, size) in row_major_strides(x.shape()).into_iter().zip(x.shape()) {
        indices.extend(found.iter().map(|position| (position / stride % size) as i64));
    }
    Tensor::from_vec(&[x.rank(), found.len()], indices)
}

/// Greedy suppression of overlapping boxes, for each image and class apart.
pub fn suppress(inputs: &[Tensor], centered: bool) -> Tensor {
    let boxes: Vec<_> = inputs[0].to_f32().chunks(4).map(|sides| Rectangle::new(sides, centered)).collect();
    let (classes, count) = (inputs[1].shape()[1], inputs[1].shape()[2]);
    let limit = inputs[2].get(0).as_i64().max(0) as usize;
    let (most_overlap, least_score) = (inputs[3].to_f32()[0], inputs[4].to_f32()[0]);
    let mut rows = Vec::new();
    for (list, scores) in inputs[1].to_f32().chunks(count.max(1)).enumerate() {
        let (image, class) = (list / classes, list % classes);
        let boxes = &boxes[image * count..];
        let mut candidates: Vec<_> = (0..count).filter(|&index| scores[index] > least_score).collect();
        candidates.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let mut kept: Vec<usize> = Vec::new();
        for candidate in candidates {
            if kept.len() < limit
                && !kept.iter().any(|&other| boxes[other].overlap(&boxes[candidate]) > most_overlap)
            {
                kept.push(candidate);
            }
        }
        rows.extend(kept.into_iter().flat_map(|index| [image as i64, class as i64, index as i64]));
    }
    Tensor::from_vec(&[rows.len() / 3, 3], rows)
}

/// The low and high end along each of two axes.
struct Rectangle([(f32, f32); 2]);

impl Rectangle {
    fn new(sides: &[f32], centered: bool) -> Self {
        Self([0, 1].map(|axis| {
            let (a, b) = (sides[axis], sides[axis + 2]);
            if centered { (a - b / 2.0, a + b / 2.0) } else { (a.min(b), a.max(b)) }
        }))
    }

    fn area(&self) -> f32 {
        self.0.iter().map(|(low, high)| (high - low).max(0.0)).product()
    }

    /// The intersection over the union.
    fn overlap(&self, other: &Self) -> f32 {
        let shared = |axis: usize| (self.0[axis].0.max(other.0[axis].0), self.0[axis].1.min(other.0[axis].1));
        let common = Self([0, 1].map(shared)).area();
        if common > 0.0 { common / (self.area() + other.area() - common) } else { 0.0 }
    }
}
