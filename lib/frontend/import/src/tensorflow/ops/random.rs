//! Random ops. A stateless one depends on its inputs alone, but its numbers are not TensorFlow's.

use anyhow::Result;
use ge_tensor::{DType, Dim};

use crate::draft::{Expr, Noise};
use crate::tensorflow::node::Node;
use crate::tensorflow::table::Importer;

/// What TensorFlow calls its Philox generator.
const PHILOX: i64 = 1;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("Multinomial", |n| multinomial(n, stateful(n)?)),
    Importer::new("RandomShuffle", shuffle),
    Importer::new("RandomStandardNormal", |n| normal(n, stateful(n)?)),
    Importer::new("RandomUniform", |n| uniform(n, stateful(n)?)),
    Importer::new("RandomUniformInt", |n| integers(n, stateful(n)?, 1)),
    Importer::new("StatelessMultinomial", |n| multinomial(n, Noise::keyed_by(n.input(2)?)?)),
    Importer::new("StatelessRandomGetAlg", |n| Ok(n.draft().scalar(DType::I32, PHILOX))),
    Importer::many("StatelessRandomGetKeyCounter", key_and_counter),
    Importer::many("StatelessRandomGetKeyCounterAlg", |n| {
        Ok([key_and_counter(n)?, vec![n.draft().scalar(DType::I32, PHILOX)]].concat())
    }),
    Importer::new("StatelessRandomNormal", |n| normal(n, by_seed(n)?)),
    Importer::new("StatelessRandomNormalV2", |n| normal(n, by_key(n)?)),
    Importer::new("StatelessRandomUniform", |n| uniform(n, by_seed(n)?)),
    Importer::new("StatelessRandomUniformFullInt", |n| any_integers(n, by_seed(n)?)),
    Importer::new("StatelessRandomUniformFullIntV2", |n| any_integers(n, by_key(n)?)),
    Importer::new("StatelessRandomUniformInt", |n| integers(n, by_seed(n)?, 2)),
    Importer::new("StatelessRandomUniformIntV2", |n| integers(n, by_key(n)?, 4)),
    Importer::new("StatelessRandomUniformV2", |n| uniform(n, by_key(n)?)),
    Importer::new("StatelessTruncatedNormal", |n| truncated_normal(n, by_seed(n)?)),
    Importer::new("StatelessTruncatedNormalV2", |n| truncated_normal(n, by_key(n)?)),
    Importer::new("TruncatedNormal", |n| truncated_normal(n, stateful(n)?)),
];

fn stateful(node: Node) -> Result<Noise> {
    match [node.attribute_or::<i64>("seed", 0)?, node.attribute_or("seed2", 0)?] {
        [0, 0] => node.draft().noise(""),
        seeds => node.draft().seeded_noise(seeds.map(i64::to_le_bytes).as_flattened()),
    }
}

fn by_seed(node: Node) -> Result<Noise> {
    Noise::keyed_by(node.input(1)?)
}

fn by_key(node: Node) -> Result<Noise> {
    Noise::keyed_by(Expr::concat(&[node.input(1)?, node.input(2)?], 0)?)
}

fn key_and_counter(node: Node) -> Result<Vec<Expr>> {
    let [key, counter] = node.input(0)?.cast(DType::U64).split_into(0)?;
    Ok(vec![key, counter.pad_axis(0, 1, 0, 0)?])
}

fn shape(node: Node) -> Result<Vec<Dim>> {
    node.input(0)?.to_sizes("the shape")
}

fn dtype(node: Node) -> Result<DType> {
    node.attribute_or("dtype", DType::F32)
}

fn uniform<'d>(node: Node<'d>, noise: Noise<'d>) -> Result<Expr<'d>> {
    noise.uniform(dtype(node)?, &shape(node)?)
}

fn normal<'d>(node: Node<'d>, noise: Noise<'d>) -> Result<Expr<'d>> {
    Ok(noise.normal(&shape(node)?)?.cast(dtype(node)?))
}

fn truncated_normal<'d>(node: Node<'d>, noise: Noise<'d>) -> Result<Expr<'d>> {
    Ok(noise.truncated_normal(&shape(node)?)?.cast(dtype(node)?))
}

/// The bounds are the inputs from `first` on.
fn integers<'d>(node: Node<'d>, noise: Noise<'d>, first: usize) -> Result<Expr<'d>> {
    let (low, high) = (node.input(first)?, node.input(first + 1)?);
    Ok(noise.integers(&shape(node)?, low, high)?.cast(low.dtype()))
}

fn any_integers<'d>(node: Node<'d>, noise: Noise<'d>) -> Result<Expr<'d>> {
    Ok(noise.long_words(&shape(node)?)?.cast(node.attribute_or("dtype", DType::U64)?))
}

fn multinomial<'d>(node: Node<'d>, noise: Noise<'d>) -> Result<Expr<'d>> {
    let classes = noise.categorical(node.input(0)?, node.input(1)?.to_size("num_samples")?)?;
    Ok(classes.cast(node.attribute_or("output_dtype", DType::I64)?))
}

fn shuffle(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    x.gather(0, stateful(node)?.long_words(&[x.dim(0)])?.argsort(0, false)?)
}
