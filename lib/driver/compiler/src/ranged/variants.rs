//! Divides the ranges of a model's sizes among a few variants of its code.
//!
//! One tile size cannot serve 1 to 2,048 rows. Within a variant each size spans a small factor, so that a tile
//! which suits its middle wastes little at its ends.

use ge_tensor::Symbol;
use itertools::Itertools;

/// Compiling takes about this many times as long as for one shape, at most.
const MOST_VARIANTS: usize = 48;
/// A range that spans no more than this factor is not divided further.
const NARROWEST: f64 = 2.0;
/// In a long range, the sizes up to a fractal's rows all take about the same time.
const SHORT: i64 = 16;
const LONG: i64 = 4 * SHORT;

/// Each variant's range for each symbol. Together they cover all.
pub fn divide(symbols: &[Symbol]) -> Vec<Vec<Symbol>> {
    let mut counts = vec![1; symbols.len()];
    loop {
        let total: usize = counts.iter().product();
        let can_grow = |&index: &usize| {
            let (symbol, count) = (&symbols[index], counts[index]);
            total / count * (count + 1) <= MOST_VARIANTS
                && widest(&parts(symbol, count)) > NARROWEST - 1e-9
                && parts(symbol, count + 1).len() > count
        };
        let width = |&index: &usize| widest(&parts(&symbols[index], counts[index]));
        let Some(index) = (0..symbols.len()).filter(can_grow).max_by(|a, b| width(a).total_cmp(&width(b)))
        else {
            break;
        };
        counts[index] += 1;
    }
    symbols.iter().zip(counts).map(|(symbol, count)| parts(symbol, count)).multi_cartesian_product().collect()
}

/// Where even steps start: past the sizes that are worth a variant of their own.
fn special_ends(symbol: &Symbol) -> Vec<i64> {
    let short = (symbol.max >= LONG).then_some(SHORT);
    [1].into_iter().chain(short).filter(|end| (symbol.min..symbol.max).contains(end)).collect()
}

/// The largest factor that one of them spans. Below 1, a size is taken to be a half.
fn widest(parts: &[Symbol]) -> f64 {
    let is_long = parts.last().is_some_and(|last| last.max >= LONG);
    let factor = |part: &Symbol| match part {
        _ if part.min == part.max => 1.0,
        Symbol { min: ..=1, .. } => 2.0 * NARROWEST * part.max as f64,
        _ if is_long && part.max <= SHORT => 1.0,
        _ => part.max as f64 / part.min as f64,
    };
    parts.iter().map(factor).fold(1.0, f64::max)
}

/// Up to `count` ranges: a size of 1, the short ones, and then steps of an equal factor.
fn parts(symbol: &Symbol, count: usize) -> Vec<Symbol> {
    let mut ends = special_ends(symbol);
    // With few parts to give, a long range needs them all for its steps.
    if count < 4 || symbol.min >= SHORT {
        ends.retain(|&end| end == 1 && count > 1);
    }
    let (start, steps) = (ends.last().copied().unwrap_or(symbol.min).max(1) as f64, count - ends.len());
    let start = if symbol.max >= LONG { start.max(SHORT as f64) } else { start };
    for step in 1..steps {
        let end = (start * (symbol.max as f64 / start).powf(step as f64 / steps as f64)).round() as i64;
        // Tiles come in whole fractals.
        ends.push(if end > SHORT { (end + SHORT / 2) / SHORT * SHORT } else { end });
    }
    let ends =
        ends.into_iter().filter(|end| (symbol.min..symbol.max).contains(end)).chain([symbol.max]).dedup();
    let ends = [symbol.min - 1].into_iter().chain(ends);
    ends.tuple_windows().map(|(before, max)| Symbol { min: before + 1, max, ..symbol.clone() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn divided(ranges: &[(i64, i64)]) -> Vec<Vec<Symbol>> {
        divide(
            &ranges
                .iter()
                .map(|&(min, max)| Symbol { name: format!("{min}~{max}").into(), min, max })
                .collect_vec(),
        )
    }

    #[test]
    fn a_length_alone_goes_in_steps_of_two() {
        let ends = divided(&[(1, 1024)]).iter().map(|variant| variant[0].max).collect_vec();
        assert_eq!(ends, [1, 16, 32, 64, 128, 256, 512, 1024]);
    }

    #[test]
    fn each_size_has_exactly_one_variant() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut range = || {
                let min = random.i64(0..20);
                (min, min + random.i64(0..20).pow(random.u32(1..4)))
            };
            let ranges = [range(), range(), range()];
            let variants = divided(&ranges);
            assert!(variants.len() <= MOST_VARIANTS, "{ranges:?}");
            let sizes = ranges.map(|(min, max)| random.i64(min..=max));
            let takes = |variant: &&Vec<Symbol>| {
                variant.iter().zip(sizes).all(|(own, size)| (own.min..=own.max).contains(&size))
            };
            assert_eq!(variants.iter().filter(takes).count(), 1, "{sizes:?} in {ranges:?}");
        }
    }
}
