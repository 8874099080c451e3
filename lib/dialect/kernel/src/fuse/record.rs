//! What fusion has to say for the report. It is kept in the module, so that it survives lowering.

use anyhow::{Context, Result};
use ge_fusion::{Fusion, NotFused, RuleCount};
use ge_ir::{Attribute, Module, ToAttribute};

/// A list of `[producer, consumer, reason]`.
const NOT_FUSED: &str = "ge.not_fused";
/// For each rule, `array<i64: matches, kernels>`.
const RULE_COUNTS: &str = "ge.rule_counts";

/// Why each pair of neighbouring tasks stayed apart.
pub fn not_fused(module: &Module) -> Result<Vec<NotFused>> {
    let entries: Vec<Vec<String>> = module.operation().attribute(NOT_FUSED)?.unwrap_or_default();
    let read = |entry: Vec<String>| {
        let [producer, consumer, reason] = entry.try_into().ok()?;
        Some(NotFused { producer, consumer, reason })
    };
    let pairs: Option<_> = entries.into_iter().map(read).collect();
    pairs.with_context(|| format!("each entry of {NOT_FUSED} must be [producer, consumer, reason]"))
}

/// How often each rule matched, and how many kernels it formed.
pub fn rule_counts(module: &Module) -> Result<Vec<RuleCount>> {
    let Some(counts) = module.operation().attribute::<Attribute>(RULE_COUNTS)? else {
        return Ok(Vec::new());
    };
    let read = |(rule, numbers): (&str, Attribute)| {
        let [matches, kernels] = numbers.get::<Vec<usize>>().ok()?.try_into().ok()?;
        Some(RuleCount { rule: rule.to_owned(), matches, kernels })
    };
    let counts: Option<_> = counts.entries()?.into_iter().map(read).collect();
    counts.with_context(|| format!("each entry of {RULE_COUNTS} must be array<i64: matches, kernels>"))
}

pub fn append(module: &Module, fusions: &[Fusion]) -> Result<()> {
    let pairs =
        not_fused(module)?.into_iter().chain(fusions.iter().flat_map(|fusion| fusion.not_fused.clone()));
    let pairs: Vec<_> = pairs.map(|pair| vec![pair.producer, pair.consumer, pair.reason]).collect();
    if !pairs.is_empty() {
        module.operation().set_attribute(NOT_FUSED, pairs);
    }

    let mut counts = rule_counts(module)?;
    for count in fusions.iter().flat_map(|fusion| &fusion.counts) {
        match counts.iter_mut().find(|known| known.rule == count.rule) {
            Some(known) => {
                known.matches += count.matches;
                known.kernels += count.kernels;
            }
            None => counts.push(count.clone()),
        }
    }
    let context = module.context();
    let entries =
        counts.iter().map(|count| (&*count.rule, [count.matches, count.kernels].to_attribute(context)));
    if !counts.is_empty() {
        module
            .operation()
            .set_attribute(RULE_COUNTS, Attribute::dictionary(context, &entries.collect::<Vec<_>>()));
    }
    Ok(())
}
