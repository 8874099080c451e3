//! Ops whose result's size depends on the data.

use anyhow::{Result, bail, ensure};
use ge_tensor::{DType, Dim, Tensor, TensorType, row_major_strides};

use crate::Op;
use crate::definition::Definition;
use crate::op::{Arange, NonMaxSuppression, NonZero};
use crate::requirement::Checks;
use crate::shape::same_type;

impl Definition for Arange<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let is_length = same_type(inputs[0]) == TensorType::scalar(DType::I64);
        ensure!(is_length, "the length should be an i64 of rank 0");
        Ok(TensorType::new(DType::I64, [self.count.clone()]))
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        let length = inputs[0].get(0).as_i64();
        ensure!(length >= 0, "a size is {length}, which is negative");
        Op::Iota { axis: 0 }.evaluate(&[], &TensorType::new(DType::I64, [length]))
    }
}

impl Definition for NonZero<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        Ok(TensorType::new(DType::I64, [inputs[0].rank().into(), self.count.clone()]))
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        let x = &inputs[0];
        let values = x.values::<f64>();
        let found: Vec<_> = (0..values.len()).filter(|&position| values[position] != 0.0).collect();
        let mut indices = Vec::new();
        for (stride, size) in row_major_strides(x.shape()).into_iter().zip(x.shape()) {
            indices.extend(found.iter().map(|position| (position / stride % size) as i64));
        }
        Ok(Tensor::from_vec(&[x.rank(), found.len()], indices))
    }
}

impl Definition for NonMaxSuppression<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let ([batch, count, sides], [score_batch, _, score_count]) =
            (&inputs[0].shape[..], &inputs[1].shape[..])
        else {
            bail!("the boxes and the scores need 3 axes each");
        };
        let complaint =
            || "the boxes should be [batch, boxes, 4] and the scores [batch, classes, boxes]".into();
        for (size, expected) in [(batch, score_batch), (count, score_count), (sides, &Dim::int(4))] {
            c.equal(size, expected, complaint)?;
        }
        ensure!(inputs[2..].iter().all(|ty| ty.rank() == 0), "the limit and the thresholds must have rank 0");
        Ok(TensorType::new(DType::I64, [self.count.clone(), 3.into()]))
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        Ok(suppress(inputs, *self.centered))
    }
}

/// Greedy suppression of overlapping boxes, for each image and class apart.
fn suppress(inputs: &[Tensor], centered: bool) -> Tensor {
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
