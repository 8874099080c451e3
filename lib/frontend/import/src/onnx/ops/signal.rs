//! Window functions and Fourier transforms. A transform is a product with its matrix, on the Cube.

use std::f64::consts::TAU;

use anyhow::{Context, Result, ensure};
use ge_tensor::{DType, Dim};

use crate::draft::Expr;
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("BlackmanWindow", 17, |n| cosine_window(n, [0.42, 0.5, 0.08])),
    Importer::new("DFT", 17, dft),
    Importer::new("HammingWindow", 17, hamming_window),
    Importer::new("HannWindow", 17, |n| cosine_window(n, [0.5, 0.5, 0.0])),
    Importer::new("MelWeightMatrix", 17, mel_weights),
    Importer::new("STFT", 17, stft),
];

fn cosine_window(node: Node, [level, first, second]: [f64; 3]) -> Result<Expr> {
    let size = node.input(0)?.to_size("size")?;
    let period = &size - usize::from(!node.attribute_or("periodic", true)?);
    let angle = node.draft().iota(size)?.cast(DType::F64) * TAU / period;
    let window = level - angle.cos() * first + (angle * 2.0).cos() * second;
    Ok(window.cast(node.attribute_or("output_datatype", DType::F32)?))
}

fn hamming_window(node: Node) -> Result<Expr> {
    let (alpha, beta) = if node.opset() < 29 { (25.0 / 46.0, 21.0 / 46.0) } else { (0.54, 0.46) };
    cosine_window(node, [node.attribute_or("alpha", alpha)?, node.attribute_or("beta", beta)?, 0.0])
}

fn mel_weights(node: Node) -> Result<Expr> {
    let draft = node.draft();
    let (bands, length) = (node.input(0)?.to_size("num_mel_bins")?, node.input(1)?.to_size("dft_length")?);
    let real = |index| node.input(index).map(|value| value.cast(DType::F64));
    // The mel scale is this logarithm times a constant, which cancels.
    let (low, high) = ((real(3)? / 700.0).log1p(), (real(4)? / 700.0).log1p());
    let mels = draft.iota(&bands + 2)?.cast(DType::F64) * ((high - low) / (&bands + 2)) + low;
    let edges = (mels.expm1() * 700.0 * (&length + 1) / real(2)?).floor();
    let [left, centre, right] = [0, 1, 2].map(|first| edges.narrow(0, first, bands.clone()));
    let (left, centre, right) = (left?, centre?, right?);

    let bin = draft.iota(length.div_floor(2) + 1)?.cast(DType::F64).unsqueeze(1)?;
    let slopes = bin.lt(centre).select((bin - left) / (centre - left), (right - bin) / (right - centre));
    let weights = bin.eq(centre).select(1.0, slopes.max(0.0));
    Ok(weights.cast(node.attribute_or("output_datatype", DType::F32)?))
}

#[derive(Clone, Copy)]
struct Transform {
    is_inverse: bool,
    is_one_sided: bool,
}

impl Transform {
    /// Transforms `signal`, which is [..., samples, 1 or 2], as if cut or padded to `length`.
    fn apply(self, signal: Expr, length: Dim) -> Result<Expr> {
        let (sample_axis, part_axis) = (signal.axis(-2)?, signal.axis(-1)?);
        let parts = signal.size(part_axis)?;
        ensure!(matches!(parts, 1 | 2), "the last axis must have size 1 (real) or 2 (complex)");
        let half = length.div_floor(2) + 1;
        let (read, written) = match (self.is_one_sided, self.is_inverse) {
            (false, _) => (length.clone(), length.clone()),
            (true, false) => (length.clone(), half),
            (true, true) => (half, length.clone()),
        };
        let read = read.min(signal.dim(sample_axis));
        let signal = signal.narrow(sample_axis, 0, read.clone())?;

        let draft = signal.draft();
        let source = draft.iota(read)?.unsqueeze(1)?;
        let turns = (source * draft.iota(written)? % length.clone()).cast(DType::F64) / length.clone();
        let angle = turns * if self.is_inverse { TAU } else { -TAU };
        let (mut cos, mut sin) = (angle.cos(), angle.sin());
        let is_real_result = self.is_one_sided && self.is_inverse;
        if self.is_inverse {
            // In a one-sided spectrum, a bin also stands for its mirror image.
            let is_mirrored = (source * 2 % length.clone()).ne(0).cast(DType::F64);
            let weight = (is_mirrored * f64::from(is_real_result) + 1.0) / length;
            (cos, sin) = (cos * weight, sin * weight);
        }
        let matrix = Expr::stack(&[Expr::stack(&[cos, sin], 2)?, Expr::stack(&[-sin, cos], 2)?], 1)?;
        let result_parts = if is_real_result { 1 } else { 2 };
        let matrix = matrix.narrow(1, 0, parts)?.narrow(3, 0, result_parts)?;
        let product = signal
            .merge_axes(sample_axis..part_axis + 1)?
            .matmul(matrix.to_matrix(2)?.cast(signal.dtype()))?;
        product.reshape(&[&signal.shape()[..sample_axis], &matrix.shape()[2..]].concat())
    }
}

fn dft(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let axis = x.axis(match node.opset() {
        ..20 => node.attribute_or("axis", 1)?,
        _ => node.optional(2).map_or(Ok(-2), |axis| axis.to_int("axis"))?,
    })?;
    let transform = Transform { is_inverse: node.flag("inverse")?, is_one_sided: node.flag("onesided")? };
    let length = match node.optional(1) {
        Some(length) => length.to_size("dft_length")?,
        None if transform.is_inverse && transform.is_one_sided => (x.dim(axis) - 1) * 2,
        None => x.dim(axis),
    };
    let last = x.axis(-2)?;
    transform.apply(x.move_axis(axis, last)?, length)?.move_axis(last, axis)
}

fn stft(node: Node) -> Result<Expr> {
    let signal = node.input(0)?;
    // PyTorch's exporter leaves out the last axis of a real signal.
    let signal = if signal.rank() == 2 { signal.unsqueeze(2)? } else { signal };
    let [_, samples, _] = signal.dims()?;
    let step = node.input(1)?.to_size("frame_step")?;
    ensure!(step != Dim::ZERO, "frame_step must be positive");
    let window = node.optional(2).map(|window| window.flatten()?.unsqueeze(1)).transpose()?;
    let length = match node.optional(3) {
        Some(length) => length.to_size("frame_length")?,
        None => window.context("it has no window and no frame_length")?.dim(0),
    };
    let starts = node.draft().iota((samples - &length).div_floor(&step) + 1)?.unsqueeze(1)? * step;
    let frames = signal.gather(1, starts + node.draft().iota(length.clone())?)?;
    let transform = Transform { is_inverse: false, is_one_sided: node.attribute_or("onesided", true)? };
    transform.apply(window.map_or(frames, |window| frames * window), length)
}
