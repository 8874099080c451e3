//! CANN's fusion switch file.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;

const ALL: &str = "ALL";
const GRAPH_SECTION: &str = "GraphFusion";
const UB_SECTION: &str = "UBFusion";
pub(super) const SIBLING_MATMULS: &str = "SiblingMatMuls";

/// CANN's passes, each with the nearest of our rules.
const CANN_PASSES: &[(&str, &str)] = &[
    ("TransposeReshapeFusionPass", "MovementChain"),
    ("ReshapeTransposeFusionPass", "MovementChain"),
    ("ConvBatchnormFusionPass", Switches::BATCH_NORM_FOLDING),
    ("SameInputConv2dPass", SIBLING_MATMULS),
    ("V200RequantFusionPass", "ElementwiseWeb"),
    ("TbeEltwiseFusionPass", "ElementwiseWeb"),
    ("AutomaticUbFusion", "ElementwiseWeb"),
    ("TbeCommonRules0FusionPass", "ConvEpilogue"),
    ("TbeBatchMatmulElementWiseFusionPass", "MatMulEpilogue"),
];

/// What `ALL` covers under `GraphFusion`. Under `UBFusion` it covers the other rules.
const GRAPH_RULES: &[&str] = &["MovementChain", Switches::BATCH_NORM_FOLDING, SIBLING_MATMULS];

/// Our name for a CANN pass. Any other name stays.
pub(super) fn our_name(name: &str) -> &str {
    CANN_PASSES.iter().find(|(pass, _)| pass.eq_ignore_ascii_case(name)).map_or(name, |(_, ours)| ours)
}

/// What a switch file turns on and off. [`crate::RuleSet::apply`] gives it its effect.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Switches {
    named: Vec<(String, bool)>,
    all_graph: Option<bool>,
    all_ub: Option<bool>,
}

impl Switches {
    /// The switch for folding a batch norm into weights, which is a pass and not a rule.
    pub const BATCH_NORM_FOLDING: &str = "BatchNormFolding";

    /// Errors name the file.
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&ge_files::read_text(path)?).with_context(|| path.display().to_string())
    }

    /// Either lines of `Name:on`, or `{"Switch": {"GraphFusion": {...}, "UBFusion": {...}}}`.
    pub fn parse(text: &str) -> Result<Self> {
        let mut switches = Self::default();
        if text.trim_start().starts_with('{') {
            switches.read_json(&ge_json::parse(text).context("not valid JSON")?)?;
            return Ok(switches);
        }
        for (index, line) in text.lines().enumerate() {
            let line = line.split('#').next().unwrap_or_default().trim();
            if !line.is_empty() {
                let entry = line
                    .split_once(':')
                    .with_context(|| format!("expected Name:on or Name:off, not {line:?}"));
                let set = entry.and_then(|(name, state)| switches.set(None, name, state));
                set.with_context(|| format!("line {}", index + 1))?;
            }
        }
        Ok(switches)
    }

    fn read_json(&mut self, document: &Value) -> Result<()> {
        for (_, sections) in entries(document, &["Switch"])? {
            for (section, names) in entries(sections, &[GRAPH_SECTION, UB_SECTION])? {
                for (name, state) in
                    names.as_object().with_context(|| format!("{section} must hold names"))?
                {
                    let state = state.as_str().map_or_else(|| state.to_string(), str::to_owned);
                    self.set(Some(section), name, &state).context(section)?;
                }
            }
        }
        Ok(())
    }

    fn set(&mut self, section: Option<&str>, name: &str, state: &str) -> Result<()> {
        let name = name.trim();
        let is_on = match state.trim().to_lowercase().as_str() {
            "on" => true,
            "off" => false,
            other => bail!("{name} must be \"on\" or \"off\", not {other:?}"),
        };
        if !name.eq_ignore_ascii_case(ALL) {
            self.named.push((name.to_owned(), is_on));
            return Ok(());
        }
        if section != Some(UB_SECTION) {
            self.all_graph = Some(is_on);
        }
        if section != Some(GRAPH_SECTION) {
            self.all_ub = Some(is_on);
        }
        Ok(())
    }

    /// Whether the file turns one of our rules on or off. A name beats `ALL`.
    pub fn setting(&self, rule: &str) -> Option<bool> {
        let named = self.named.iter().rev().find(|(name, _)| our_name(name).eq_ignore_ascii_case(rule));
        let all = if GRAPH_RULES.contains(&rule) { self.all_graph } else { self.all_ub };
        // `ALL: on` is CANN's default, and does not revive a rule that the user's rules turned off.
        named.map(|(_, is_on)| *is_on).or(all.filter(|is_on| !is_on))
    }

    pub(super) fn notices(&self, rules: &[&str]) -> Vec<String> {
        let passes = CANN_PASSES.iter().map(|(pass, _)| *pass);
        let known: Vec<_> = rules.iter().copied().chain(passes).chain([Self::BATCH_NORM_FOLDING]).collect();
        let unknown =
            self.named.iter().filter(|(name, _)| !known.iter().any(|ours| ours.eq_ignore_ascii_case(name)));
        let notice = |name: &str| {
            format!(
                "the fusion switch {name:?} matches no rule, and is ignored{}",
                ge_files::did_you_mean(name, &known)
            )
        };
        unknown.map(|(name, _)| notice(name)).collect()
    }
}

/// The entries of an object whose keys must be among `known`, in that spelling.
fn entries<'a>(object: &'a Value, known: &[&'static str]) -> Result<Vec<(&'static str, &'a Value)>> {
    let wanted = known.join(" or ");
    let entry = |(key, value): (&String, &'a Value)| {
        let name = known.iter().find(|name| name.eq_ignore_ascii_case(key.trim()));
        Ok((*name.with_context(|| format!("unknown key {key:?}\n  help: use {wanted}"))?, value))
    };
    object
        .as_object()
        .with_context(|| format!("expected an object with {wanted}"))?
        .iter()
        .map(entry)
        .collect()
}
