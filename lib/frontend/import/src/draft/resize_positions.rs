//! Where each pixel of a resized axis lies in the input.
//!
//! A position that is one rounding off picks another pixel, so each step here is the framework's own,
//! in its order and its type.

use anyhow::Result;
use ge_tensor::DType;

use super::{AxisResize, Expr};

/// Where a pixel of the result lies in the input.
#[derive(Clone, Copy, PartialEq)]
pub enum Alignment {
    HalfPixel,
    /// Keeps the centre in place when the scaled size was rounded.
    HalfPixelSymmetric,
    /// Reads pixel 0 for a result of size 1.
    HalfPixelOrFirst,
    /// Half a pixel is added before scaling, but not taken off again.
    PixelCentres,
    Corners,
    Asymmetric,
    /// Aligns the corners to a part of the axis, given in fractions. Outside the axis is `fill`.
    Region {
        start: f64,
        end: f64,
        fill: f64,
    },
}

/// How an index of the result is scaled.
#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    /// ONNX Runtime divides it by the scale, in f32.
    Dividing,
    /// TensorFlow and PyTorch multiply it by the distance between two pixels, in this type.
    Multiplying(DType),
}

impl AxisResize {
    pub(super) fn positions<'d>(&self, x: Expr<'d>) -> Result<Expr<'d>> {
        let dtype = if let Arithmetic::Multiplying(dtype) = self.arithmetic { dtype } else { DType::F32 };
        let index = x.draft().iota(&self.size)?.cast(dtype);
        let (length, size) = (index.alike(x.dim(self.axis)), index.alike(self.size.clone()));
        let (last, gaps) = (length - 1.0, (size - 1.0).max(1.0));
        let scale = self.scale.map_or(size / length, |scale| index.alike(scale));
        let step = self.scale.map_or(length / size, |scale| index.alike(scale.recip()));
        let (unscaled, centres, cornered) = match self.arithmetic {
            Arithmetic::Dividing => (index / scale, (index + 0.5) / scale, index * last / gaps),
            Arithmetic::Multiplying(_) => (index * step, (index + 0.5) * step, index * (last / gaps)),
        };
        Ok(match self.alignment {
            Alignment::HalfPixel => centres - 0.5,
            Alignment::HalfPixelSymmetric => {
                let offset = length * 0.5 * (1.0 - size / (scale * length));
                let [offset, index, scale] = [offset, index, scale].map(|value| value.cast(DType::F64));
                (offset + (index + 0.5) / scale - 0.5).cast(dtype)
            }
            Alignment::HalfPixelOrFirst => size.eq(1.0).select(0.0, centres - 0.5),
            Alignment::PixelCentres => centres,
            Alignment::Corners => cornered,
            Alignment::Asymmetric => unscaled,
            Alignment::Region { start, end, .. } => {
                let (start, end) = (index.alike(start), index.alike(end));
                size.eq(1.0)
                    .select((start + end) * 0.5 * last, start * last + index * (end - start) * last / gaps)
            }
        })
    }
}
