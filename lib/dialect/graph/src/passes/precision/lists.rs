//! The user's say in mixed precision: keep-dtype files and mixlists.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail};
use ge_ir::Options;
use ge_ops::names_op_type;
use serde_json::Value as Json;

use crate::Primitive;

/// Where the user has put an op.
#[derive(Clone, Copy, PartialEq)]
pub enum Listed {
    /// It keeps the model's precision.
    Keep,
    /// It is lowered, sensitive or not.
    Lower,
    /// It follows the ops before it.
    Follow,
}

#[derive(Debug, Default, PartialEq)]
pub struct Lists {
    kept_nodes: BTreeSet<String>,
    kept_types: Vec<String>,
    lowered_types: Vec<String>,
    following_types: Vec<String>,
}

impl Lists {
    pub fn read(options: &Options) -> Result<Self> {
        let mut lists = Self::default();
        if let Some(path) = options.text("keep-dtype") {
            lists.add_keep_dtype(&ge_files::read_text(Path::new(path))?);
        }
        lists.add_keep_dtype(options.text("keep-nodes").unwrap_or_default());
        if let Some(path) = options.text("mixlist") {
            lists.add_mixlist(&ge_files::read_text(Path::new(path))?).with_context(|| path.to_owned())?;
        }
        Ok(lists)
    }

    fn add_keep_dtype(&mut self, text: &str) {
        for line in text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()) {
            match line.split_once("::") {
                Some((prefix, op_type)) if prefix.trim().eq_ignore_ascii_case("OpType") => {
                    self.kept_types.push(op_type.trim().to_owned());
                }
                _ => _ = self.kept_nodes.insert(line.to_lowercase()),
            }
        }
    }

    fn add_mixlist(&mut self, text: &str) -> Result<()> {
        let root: Json = ge_json::parse(text).context("this is not valid JSON")?;
        for (list, changes) in entries(&root, &["black-list", "white-list", "gray-list"])? {
            for (change, types) in entries(changes, &["to-add", "to-remove"])? {
                let types: Vec<String> = serde_json::from_value(types.clone())
                    .ok()
                    .with_context(|| format!("\"{change}\" of \"{list}\" should be a list of op types"))?;
                match (list, change) {
                    ("black-list", "to-add") => self.kept_types.extend(types),
                    ("white-list", "to-add") => self.lowered_types.extend(types),
                    ("gray-list", "to-remove") => {}
                    _ => self.following_types.extend(types),
                }
            }
        }
        Ok(())
    }

    /// An op is listed through any node whose work it does, or through its own name.
    pub fn find(&self, node: &Primitive) -> Option<Listed> {
        if *self == Self::default() {
            return None;
        }
        let types: Vec<_> = op_types(node).collect();
        let holds =
            |list: &[String]| list.iter().any(|written| types.iter().any(|ty| names_op_type(written, ty)));
        if node_names(node).any(|name| self.kept_nodes.contains(&name)) || holds(&self.kept_types) {
            Some(Listed::Keep)
        } else if holds(&self.lowered_types) {
            Some(Listed::Lower)
        } else {
            holds(&self.following_types).then_some(Listed::Follow)
        }
    }

    /// The entries that select none of `nodes`, and so may be misspelt.
    pub fn unmatched(&self, nodes: &[Primitive]) -> Vec<&String> {
        if *self == Self::default() {
            return Vec::new();
        }
        let names: HashSet<_> = nodes.iter().flat_map(node_names).collect();
        let types: HashSet<_> = nodes.iter().flat_map(op_types).collect();
        let listed_types =
            [&self.kept_types, &self.lowered_types, &self.following_types].into_iter().flatten();
        let absent_types = listed_types.filter(|written| !types.iter().any(|ty| names_op_type(written, ty)));
        self.kept_nodes.iter().filter(|name| !names.contains(*name)).chain(absent_types).collect()
    }
}

fn node_names(node: &Primitive) -> impl Iterator<Item = String> {
    node.operation.location().sources().into_iter().map(|source| source.name.trim().to_lowercase())
}

fn op_types<'ir>(node: &Primitive<'ir>) -> impl Iterator<Item = &'ir str> {
    let sources = node.operation.location().sources();
    let own_name = Some(node.op.name()).filter(|_| node.op.is_named() || sources.is_empty());
    sources.into_iter().map(|source| source.op_type).chain(own_name)
}

/// The entries of a JSON object, each under its known spelling.
fn entries<'a>(object: &'a Json, known: &[&'static str]) -> Result<Vec<(&'static str, &'a Json)>> {
    let choices = known.join(", ");
    let entry = |(key, value): (&String, &'a Json)| match known
        .iter()
        .find(|name| name.eq_ignore_ascii_case(key.trim()))
    {
        Some(&name) => Ok((name, value)),
        None => bail!("unknown key {key:?}\n  help: the keys here are {choices}"),
    };
    object
        .as_object()
        .with_context(|| format!("expected an object with the keys {choices}"))?
        .iter()
        .map(entry)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spacing_and_case_do_not_matter() {
        let (mut plain, mut odd) = (Lists::default(), Lists::default());
        plain.add_keep_dtype("onnx::Add_7\nOpType::Conv2D\n");
        odd.add_keep_dtype("\r\n  ONNX::Add_7 \r\n optype :: Conv2D");
        assert_eq!(plain, odd);
        assert_eq!((plain.kept_nodes.len(), plain.kept_types), (1, vec!["Conv2D".to_owned()]));
    }

    #[test]
    fn a_mistake_in_a_mixlist_is_named() {
        let error = |text| Lists::default().add_mixlist(text).unwrap_err().to_string();
        assert!(error(r#"{"blacklist": {}}"#).starts_with("unknown key \"blacklist\""));
        let expected = "\"to-add\" of \"black-list\" should be a list of op types";
        assert_eq!(error(r#"{"black-list": {"to-add": "Exp"}}"#), expected);
    }
}
