//! Rules as data. The built-in ones are read from the same format as a user's.

mod document;
mod file;
mod op_type;
mod pattern;
mod rule;
mod switches;

use std::path::Path;

use anyhow::{Context, Result, bail};
use document::Document;
pub(crate) use op_type::OpType;
pub(crate) use pattern::{Attribute, Pattern, Step};
pub(crate) use rule::Constraints;
pub use rule::{Check, Rule};
pub use switches::Switches;

use crate::{Graph, NodeId};

const BUILT_IN: &str = include_str!("built_in.yaml");

/// The rules of one compilation: the user's, then the built-in ones.
#[derive(Clone, Debug)]
pub struct RuleSet {
    rules: Vec<Rule>,
}

impl RuleSet {
    /// The rule that lets matrix products of one input become one. It is a rewrite of the graph and
    /// forms no kernel, so it has no pattern.
    pub const SIBLING_MATMULS: &str = switches::SIBLING_MATMULS;

    /// All enabled.
    pub fn built_in() -> Self {
        let mut rules = Rule::parse(BUILT_IN).expect("the built-in rules are valid");
        for rule in &mut rules {
            rule.is_built_in = true;
            if rule.name == "SwiGLU" {
                rule.check = Some(projections_are_alike);
            }
        }
        Self { rules }
    }

    /// No rule at all, so that each op is a kernel.
    pub fn none() -> Self {
        Self { rules: Vec::new() }
    }

    /// Adds each rule of a file. Errors name the file and the line.
    pub fn load(&mut self, path: &Path) -> Result<()> {
        self.add_text(&ge_files::read_text(path)?).with_context(|| path.display().to_string())
    }

    pub(crate) fn add_text(&mut self, text: &str) -> Result<()> {
        let document = Document::parse(text)?;
        for (rule, item) in file::rules(&document)?.into_iter().zip(document.root().elements()) {
            self.add(rule).with_context(|| format!("line {}", item.line))?;
        }
        Ok(())
    }

    /// A rule with a pattern goes before the built-in ones, and replaces the one of its name. A rule
    /// without one changes the rule of its name.
    pub fn add(&mut self, rule: Rule) -> Result<()> {
        let name = switches::our_name(&rule.name);
        let known = self.rules.iter().position(|known| known.name.eq_ignore_ascii_case(name));
        match known {
            _ if rule.pattern.is_some() => {
                self.rules.retain(|known| !known.name.eq_ignore_ascii_case(&rule.name));
                self.rules.insert(self.rules.partition_point(|known| !known.is_built_in), rule);
            }
            Some(index) => {
                let known = &mut self.rules[index];
                known.enabled = rule.enabled;
                known.absorbs.extend(rule.absorbs);
                let Constraints { max_hidden_dim, supported_dtypes } = rule.constraints;
                known.constraints.max_hidden_dim = max_hidden_dim.or(known.constraints.max_hidden_dim);
                known.constraints.supported_dtypes =
                    supported_dtypes.or(known.constraints.supported_dtypes.take());
                known.check = rule.check.or(known.check);
            }
            None => bail!(
                "rule {:?} has no match_rules, and no built-in rule has that name{}",
                rule.name,
                ge_files::did_you_mean(&rule.name, self.names())
            ),
        }
        Ok(())
    }

    /// Turns rules on and off, and returns a notice for each name that has no meaning here.
    pub fn apply(&mut self, switches: &Switches) -> Vec<String> {
        for rule in &mut self.rules {
            rule.enabled = switches.setting(&rule.name).unwrap_or(rule.enabled);
        }
        switches.notices(&self.names().collect::<Vec<_>>())
    }

    /// The name must be spelled as the rule spells it. An unknown one changes nothing.
    pub fn disable(&mut self, name: &str) {
        self.rules.iter_mut().filter(|rule| rule.name == name).for_each(|rule| rule.enabled = false);
    }

    /// Of all rules, enabled or not, in the order in which they are tried.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().map(Rule::name)
    }

    pub fn is_enabled(&self, name: &str) -> bool {
        self.rules.iter().any(|rule| rule.enabled && rule.name == name)
    }

    pub(crate) fn enabled(&self) -> Vec<&Rule> {
        self.rules.iter().filter(|rule| rule.enabled && rule.pattern.is_some()).collect()
    }
}

/// The Cube runs two products in one loop nest only if they have the same sizes.
fn projections_are_alike(graph: &Graph, nodes: &[NodeId]) -> Result<(), String> {
    let products = nodes.iter().filter(|&&node| graph.op(node).is_some_and(|op| op.is_contraction()));
    let shapes: Vec<_> = products.map(|&node| &graph.ty(graph.output(node)).shape).collect();
    match shapes[..] {
        [gate, up, ..] if gate == up => Ok(()),
        _ => Err("its projections differ in shape".to_owned()),
    }
}
