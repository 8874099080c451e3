//! Keeps, for each kernel's result, the few values of the source model that it may stand for.
//!
//! Passes merge and split ops, so no table can say which value that is, or whether there is one.

use std::collections::{HashMap, HashSet};

use ge_ir::Operation;
use ge_reference::Difference;
use ge_runtime::TaskRun;
use ge_tensor::{DType, Layout, Tensor};

use super::record::Record;

#[derive(Clone)]
pub struct Candidate {
    pub node: String,
    pub value: Tensor,
}

#[derive(Clone, Default)]
pub struct Choices {
    /// The tensor that the result is named after.
    pub namesake: Option<Candidate>,
    nearest: Option<(f64, Candidate)>,
    /// For a result that is too wrong to be near to anything.
    last: Option<Candidate>,
}

impl Choices {
    pub fn iter(&self) -> impl Iterator<Item = &Candidate> {
        self.namesake.iter().chain(self.nearest.as_ref().map(|(_, nearest)| nearest)).chain(&self.last)
    }
}

pub struct Candidates<'a> {
    /// The first run of each kernel, by the names of its source nodes.
    by_node: HashMap<&'a str, Vec<&'a TaskRun>>,
    /// By a kernel's name and the number of its result.
    choices: HashMap<(&'a str, usize), Choices>,
}

impl<'a> Candidates<'a> {
    pub fn new(record: &Record<'a>) -> Self {
        let mut by_node = HashMap::<_, Vec<_>>::new();
        for ran in record.first_runs() {
            ran.task.nodes.iter().for_each(|node| by_node.entry(node.name.as_str()).or_default().push(ran));
        }
        Self { by_node, choices: HashMap::new() }
    }

    /// Takes the reference's values of each op, in the order of evaluation.
    pub fn observer<'ir>(&mut self) -> impl FnMut(Operation<'ir>, &[Tensor]) {
        let mut seen = HashSet::new();
        move |op, values| {
            if let ([value], Some(node)) = (values, op.location().first_source())
                && op.operand_count() > 0
                && seen.insert(op)
            {
                self.offer(
                    Candidate { node: node.name.into(), value: value.clone() },
                    op.location().tensor_name(),
                );
            }
        }
    }

    fn offer(&mut self, candidate: Candidate, tensor_name: Option<&str>) {
        for &ran in self.by_node.get(candidate.node.as_str()).into_iter().flatten() {
            for (index, (operand, actual)) in ran.task.outputs.iter().zip(&ran.results).enumerate() {
                let choices = self.choices.entry((&ran.task.name, index)).or_default();
                if tensor_name == Some(&operand.name) {
                    choices.namesake = Some(candidate.clone());
                }
                let Some(value) = candidate.in_form_of(actual) else { continue };
                let error = Difference::between(&actual.to_layout(Layout::RowMajor), &value).max_error;
                if choices.nearest.as_ref().is_none_or(|(least, _)| error <= *least) {
                    choices.nearest = Some((error, candidate.clone()));
                }
                choices.last = Some(candidate.clone());
            }
        }
    }

    pub fn of(&self, kernel: &str, result: usize) -> Choices {
        self.choices.get(&(kernel, result)).cloned().unwrap_or_default()
    }
}

impl Candidate {
    /// Its elements in the shape of `result`. The Cube takes unsigned levels as signed ones, 128 lower.
    pub fn in_form_of(&self, result: &Tensor) -> Option<Tensor> {
        let (own, wanted) = (self.value.dtype(), result.dtype());
        if self.value.len() != result.len() || own.is_float() != wanted.is_float() {
            return None;
        }
        let shift = match (own, wanted) {
            (DType::U8, DType::I8) => -128,
            (DType::I8, DType::U8) => 128,
            _ => return Some(self.value.reshape(result.shape())),
        };
        Some(Tensor::from_vec(
            result.shape(),
            self.value.to_i64().into_iter().map(|level| level + shift).collect(),
        ))
    }
}
