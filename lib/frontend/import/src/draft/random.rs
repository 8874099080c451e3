//! Random numbers. Each is a hash of its index and a key, so it does not depend on tiles or cores.
//!
//! The key joins the run's seed, the node, and the trips of the loops around it. The seed is an input,
//! which also keeps noise from being folded into a constant. All steps are ones that the Vector unit has.

use std::cell::{Cell, RefCell};

use anyhow::{Context, Result, ensure};
use ge_ops::{BinaryOp, ReduceOp, SEED_INPUT};
use ge_tensor::{DType, Dim, TensorType};

use super::{Draft, Expr, Tie, ValueId};

/// The normal quantile of `(1 + x) / 2`, divided by `x`, as a polynomial in `sqrt(-ln(1 - x²))`. This
/// is a least-squares fit, highest power first. The quantile is off by at most 2e-4.
const QUANTILE: [f64; 9] = [
    0.000_488_883_05,
    -0.008_944_643,
    0.065_917_023,
    -0.245_412_16,
    0.470_990_08,
    -0.462_382_95,
    0.578_947_87,
    -0.064_263_078,
    1.258_863_4,
];
/// The share of a normal distribution that lies within two deviations, less the fit's error.
const WITHIN_TWO_DEVIATIONS: f64 = 0.954_48;

/// What tells one draw of a run from another.
#[derive(Default)]
pub(super) struct Draws {
    seed: Cell<Option<ValueId>>,
    /// A hash of the names of the current node and those around it. Unlike a count of draws, it is the
    /// same each time that a body is imported.
    site: Cell<u32>,
    trips: RefCell<Vec<ValueId>>,
}

impl Draws {
    pub fn at_node<T>(&self, name: &str, import: impl FnOnce() -> T) -> T {
        let outer = self.site.replace(hash(self.site.get(), name.as_bytes()));
        let result = import();
        self.site.set(outer);
        result
    }

    pub fn in_trip<T>(&self, index: Expr, import: impl FnOnce() -> T) -> T {
        self.trips.borrow_mut().push(index.id());
        let result = import();
        self.trips.borrow_mut().pop();
        result
    }
}

fn hash(start: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(start);
    hasher.update(bytes);
    hasher.finalize()
}

impl Draft {
    /// Adds the seed as the last input. It is emitted only if the outputs need it.
    pub fn declare_seed(&self) -> Result<()> {
        let seed = self.input(SEED_INPUT, TensorType::new(DType::I32, [2]), None)?;
        self.draws.seed.set(Some(seed.id()));
        Ok(())
    }

    /// The current node's own numbers. `label` tells apart nodes of the same name.
    pub fn noise(&self, label: &str) -> Result<Noise<'_>> {
        self.noise_of_stream(hash(self.draws.site.get(), label.as_bytes()))
    }

    /// The numbers of a node that names a seed. It shares them with all nodes that name the same.
    pub fn seeded_noise(&self, seed: &[u8]) -> Result<Noise<'_>> {
        self.noise_of_stream(hash(0, seed))
    }

    fn noise_of_stream(&self, stream: u32) -> Result<Noise<'_>> {
        let seed = self.expr(self.draws.seed.get().context("internal error: the model has no seed")?);
        let mut noise = Noise { key: [seed.at(0, 0)?, seed.at(0, 1)?] };
        for &trip in self.draws.trips.borrow().iter() {
            noise = noise.joined(self.expr(trip).cast(DType::I32));
        }
        Ok(noise.joined(self.scalar(DType::I32, stream.cast_signed())))
    }
}

/// One stream of random numbers. Two draws of one shape from it are the same.
#[derive(Clone, Copy)]
pub struct Noise<'d> {
    /// Two i32 of rank 0.
    key: [Expr<'d>; 2],
}

/// A bijection of i32, each of whose high bits depends on all bits of `x`.
fn scramble(x: Expr) -> Expr {
    let folded = |x, by: i64| x ^ (Expr::binary(x, BinaryOp::ShiftRight, by) & ((1_i64 << (32 - by)) - 1));
    folded(folded(x, 16) * 0x21f0_aaad_i64, 15) * 0x735a_2d97_i64
}

impl<'d> Noise<'d> {
    /// The stream that these integers alone decide, whatever the run's seed.
    pub fn keyed_by(numbers: Expr<'d>) -> Result<Self> {
        ensure!(numbers.dtype().is_integer(), "the seed must be integers, not {}", numbers.dtype());
        let numbers = numbers.flatten()?.cast(DType::I64);
        let mut noise = Self { key: [1_i64, 2].map(|word| numbers.draft().scalar(DType::I32, word)) };
        for index in 0..numbers.size(0)? {
            let number = numbers.at(0, index)?;
            for word in [number, number.binary(BinaryOp::ShiftRight, 32)] {
                noise = noise.joined(word.cast(DType::I32));
            }
        }
        Ok(noise)
    }

    /// Another stream, for each value of an i32.
    fn joined(self, word: Expr<'d>) -> Self {
        let first = scramble(self.key[0] + word);
        let second = scramble(self.key[1] + first);
        Self { key: [second, first] }
    }

    fn words(self, shape: &[Dim]) -> Result<Expr<'d>> {
        // With the key first, folding keeps an index for each axis, and not one for each element.
        let model = self.key[0].broadcast_to(shape)?;
        let mut counter = self.key[0];
        for axis in 0..shape.len() {
            counter =
                counter + model.positions(axis)?.cast(DType::I32) * shape[axis + 1..].iter().product::<Dim>();
        }
        Ok(scramble(scramble(counter) + self.key[1]))
    }

    /// Whole f32 numbers below `2 ^ bits`.
    fn levels(self, shape: &[Dim], bits: i32) -> Result<Expr<'d>> {
        let high = self.words(shape)?.binary(BinaryOp::ShiftRight, i64::from(32 - bits));
        Ok((high & ((1_i64 << bits) - 1)).cast(DType::F32))
    }

    /// From 0 up to but not including 1, also after rounding to a 16-bit float.
    pub fn uniform(self, dtype: DType, shape: &[Dim]) -> Result<Expr<'d>> {
        ensure!(dtype.is_float(), "random numbers of this kind are floats, not {dtype}");
        let bits = match dtype {
            DType::Bf16 => 8,
            DType::F16 => 11,
            _ => 24,
        };
        Ok((self.levels(shape, bits)? * 2_f64.powi(-bits)).cast(dtype))
    }

    /// f32 between 0 and 1, and neither of those.
    fn inside_unit(self, shape: &[Dim]) -> Result<Expr<'d>> {
        Ok((self.levels(shape, 23)? + 0.5) * 2_f64.powi(-23))
    }

    /// The middle `share` of a standard normal distribution, in f32.
    fn central_normal(self, shape: &[Dim], share: f64) -> Result<Expr<'d>> {
        let x = (self.inside_unit(shape)? * 2.0 - 1.0).scale(share);
        let reach = (-((1.0 - x) * (1.0 + x)).log()).relu().sqrt();
        Ok(x * QUANTILE[1..].iter().fold(reach.alike(QUANTILE[0]), |sum, &factor| sum * reach + factor))
    }

    /// Standard normal f32.
    pub fn normal(self, shape: &[Dim]) -> Result<Expr<'d>> {
        self.central_normal(shape, 1.0)
    }

    /// Standard normal f32 between -2 and 2.
    pub fn truncated_normal(self, shape: &[Dim]) -> Result<Expr<'d>> {
        self.central_normal(shape, WITHIN_TWO_DEVIATIONS)
    }

    /// Positive f32 with the mean 1.
    pub fn exponential(self, shape: &[Dim]) -> Result<Expr<'d>> {
        Ok(-self.inside_unit(shape)?.log())
    }

    /// Bools that are true with this probability, which broadcasts to `shape`.
    pub fn bernoulli(self, shape: &[Dim], probability: Expr<'d>) -> Result<Expr<'d>> {
        Ok(self.uniform(DType::F32, shape)?.lt(probability.cast(DType::F32)))
    }

    /// i64 of any value.
    pub fn long_words(self, shape: &[Dim]) -> Result<Expr<'d>> {
        let other = self.joined(self.key[0].alike(1));
        let [high, low] = [self.words(shape)?, other.words(shape)?].map(|word| word.cast(DType::I64));
        // A word's low bits are its weakest, and a remainder depends on them.
        let word = high.binary(BinaryOp::ShiftLeft, 32) + low;
        Ok(word ^ (word.binary(BinaryOp::ShiftRight, 48) & 0xffff))
    }

    /// i64 from `low` up to but not including `high`.
    pub fn integers(self, shape: &[Dim], low: Expr<'d>, high: Expr<'d>) -> Result<Expr<'d>> {
        let (low, high) = (low.cast(DType::I64), high.cast(DType::I64));
        Ok((self.long_words(shape)? & i64::MAX) % (high - low) + low)
    }

    /// Scores whose order along the last axis is that of drawing by `logits` without putting back.
    pub fn perturbed(self, logits: Expr<'d>) -> Result<Expr<'d>> {
        Ok(logits.cast(DType::F32) - self.exponential(&logits.shape())?.log())
    }

    /// Draws `count` i64 classes from each row of unnormalised log probabilities.
    pub fn categorical(self, logits: Expr<'d>, count: Dim) -> Result<Expr<'d>> {
        let [rows, classes] = logits.dims()?;
        let scores = self.perturbed(logits.unsqueeze(1)?.broadcast_to(&[rows, count, classes])?)?;
        scores.arg_reduce(ReduceOp::Max, 2, Tie::First)?.squeeze(&[2])
    }

    /// `x` with a share of its elements zeroed and the others scaled up, and the mask of those.
    pub fn dropout(self, x: Expr<'d>, share: Expr<'d>) -> Result<[Expr<'d>; 2]> {
        let kept = 1.0 - share.cast(x.widen().dtype());
        let mask = self.bernoulli(&x.shape(), kept)?;
        Ok([mask.select(x.widened(|x| x * kept.reciprocal()), 0.0), mask])
    }
}
