//! Random ops. One that names a generator is left to PyTorch.

use anyhow::Result;
use ge_tensor::{DType, Dim};

use crate::aten::node::Node;
use crate::aten::table::Importer;
use crate::draft::{Expr, Noise};

pub const IMPORTERS: &[Importer] = &[
    Importer::new("bernoulli", bernoulli),
    Importer::new("exponential", |n| Ok(noise(n)?.exponential(&n.shape()?)? / n.get::<f64>("lambd")?)),
    Importer::new("multinomial", multinomial),
    Importer::many("native_dropout", dropout),
    Importer::new("normal", normal),
    Importer::new("normal_functional", normal),
    Importer::new("rand", uniform),
    Importer::new("rand_like", uniform),
    Importer::new("randint", integers),
    Importer::new("randint_like", integers),
    Importer::new("randn", normal),
    Importer::new("randn_like", normal),
    Importer::new("randperm", |n| noise(n.implied(&["n"]))?.long_words(&n.shape()?)?.argsort(0, false)),
    Importer::new("uniform", uniform),
];

/// A tensor that an op only takes its type from, and a size, are implied by the result's type.
fn noise(node: Node) -> Result<Noise> {
    node.implied(&["self", "size"]).draft().noise("")
}

/// A tensor or a number that only some overloads have, in the type of `like`.
fn parameter<'d>(node: Node<'d>, name: &'static str, default: f64, like: Expr<'d>) -> Result<Expr<'d>> {
    Ok(node.optional::<Expr>(name)?.map_or_else(|| like.alike(default), |value| value.cast(like.dtype())))
}

fn normal(node: Node) -> Result<Expr> {
    let standard = noise(node)?.normal(&node.shape()?)?.cast(node.dtype().accumulator());
    Ok(standard * parameter(node, "std", 1.0, standard)? + parameter(node, "mean", 0.0, standard)?)
}

fn uniform(node: Node) -> Result<Expr> {
    let unit = noise(node)?.uniform(node.dtype(), &node.shape()?)?.widen();
    let (low, high) = (parameter(node, "from", 0.0, unit)?, parameter(node, "to", 1.0, unit)?);
    Ok(unit * (high - low) + low)
}

fn integers(node: Node) -> Result<Expr> {
    let low = node.optional("low")?.unwrap_or_else(|| node.draft().scalar(DType::I64, 0));
    noise(node)?.integers(&node.shape()?, low, node.tensor("high")?)
}

fn bernoulli(node: Node) -> Result<Expr> {
    noise(node)?.bernoulli(&node.shape()?, node.optional("p")?.map_or_else(|| node.input(), Ok)?)
}

fn multinomial(node: Node) -> Result<Expr> {
    let weights = node.input()?;
    let logits = weights.to_matrix(weights.axis(-1)?)?.cast(DType::F32).log();
    let count: Dim = node.get("num_samples")?;
    if node.flag("replacement")? || count.is_one() {
        return noise(node)?.categorical(logits, count);
    }
    noise(node)?.perturbed(logits)?.argsort(1, true)?.narrow(1, 0, count)
}

fn dropout(node: Node) -> Result<Vec<Expr>> {
    let (x, share) = (node.tensor("input")?, node.get::<f64>("p")?);
    if node.optional("train")? == Some(false) || share == 0.0 {
        return Ok(vec![x, node.draft().full(DType::Bool, &x.shape(), true)?]);
    }
    Ok(noise(node)?.dropout(x, node.tensor("p")?)?.into())
}
