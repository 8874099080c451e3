//! Messages that all front ends share.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter, Write};

use anyhow::{Error, Result, anyhow, bail};
use ge_ops::ShapeError;

use crate::ImportOptions;
use crate::draft::{Expr, Question, Undecided};

/// An error that already lists the inputs of the node that it arose in.
#[derive(Debug)]
struct NodeError {
    message: String,
    is_about_shapes: bool,
    question: Option<Question>,
}

impl Display for NodeError {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for NodeError {}

/// Names the node that failed, and shows its inputs under the user's names for them.
pub fn node_error(error: Error, name: &str, op_type: &str, inputs: &[(&str, Expr)]) -> Error {
    error_of(format!("node {name:?} ({op_type})"), error, inputs)
}

/// Whether the error already says in which node it arose.
pub fn names_node(error: &Error) -> bool {
    error.is::<NodeError>()
}

/// As [`node_error`], with the words for the node.
pub fn error_of(node: String, error: Error, inputs: &[(&str, Expr)]) -> Error {
    const SHOWN: usize = 9;
    if names_node(&error) {
        return error.context(node);
    }
    // A shape rule lists the operands of a primitive, which the user has never seen.
    let describe = |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref::<ShapeError>() {
        Some(shapes) => shapes.reason.clone(),
        None => cause.to_string(),
    };
    let text = error.chain().map(describe).collect::<Vec<_>>().join(": ");
    let (reason, help) = text.split_at(text.find("\n  help:").unwrap_or(text.len()));
    let mut message = format!("{node}: {reason}");
    for (name, value) in inputs.iter().take(SHOWN) {
        let _ = write!(message, "\n  input {name:?}: {}", value.ty());
    }
    NodeError { message: message + help, is_about_shapes: is_misfit(&error), question: question_in(&error) }
        .into()
}

/// An error that other shapes could avoid.
pub fn misfit(reason: String) -> Error {
    ShapeError { reason, operands: Vec::new() }.into()
}

pub fn is_misfit(error: &Error) -> bool {
    error.is::<ShapeError>() || error.downcast_ref::<NodeError>().is_some_and(|node| node.is_about_shapes)
}

/// What the node that failed would have to know.
pub fn question_in(error: &Error) -> Option<Question> {
    let of_node = || error.downcast_ref::<NodeError>()?.question.clone();
    error.downcast_ref::<Undecided>().map(|undecided| undecided.question.clone()).or_else(of_node)
}

/// Shapes that do not fit are most often the doing of `--input-shape`, if it was given.
pub fn blame_input_shapes(error: Error, options: &ImportOptions) -> Error {
    let shapes = &options.input_shapes;
    if shapes.is_empty() || !is_misfit(&error) {
        return error;
    }
    anyhow!("{error:#}\n  help: --input-shape is \"{shapes}\", and the model may have other sizes built in")
}

/// The op types, and the uses of ops, that a model has and we lack, so that one message can name them all.
#[derive(Default)]
pub struct Unsupported {
    kinds: BTreeMap<String, Lack>,
}

struct Lack {
    first_node: String,
    count: usize,
    advice: Option<&'static str>,
}

impl Unsupported {
    pub fn add(&mut self, kind: String, node: &str, advice: Option<&'static str>) {
        self.kinds
            .entry(kind)
            .or_insert_with(|| Lack { first_node: node.to_owned(), count: 0, advice })
            .count += 1;
    }

    pub fn refuse(self) -> Result<()> {
        self.refuse_with("implement them with --custom-ops, or end the model before them with --out-nodes")
    }

    pub fn refuse_with(self, help: &str) -> Result<()> {
        if self.kinds.is_empty() {
            return Ok(());
        }
        let mut message = String::from("these op types are not supported:");
        for (kind, Lack { first_node, count, advice }) in &self.kinds {
            let _ = write!(message, "\n  {}, in node {first_node:?}", kind.escape_debug());
            if *count > 1 {
                let _ = write!(message, " and {} more", count - 1);
            }
            if let Some(advice) = advice {
                let _ = write!(message, "\n    try: {advice}");
            }
        }
        bail!("{message}\n  help: {help}")
    }
}
