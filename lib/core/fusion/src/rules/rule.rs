//! One rule.

use ge_tensor::DType;

use super::{OpType, Pattern};
use crate::{Graph, NodeId};

/// A test in Rust of the nodes that a pattern matched, in the graph's order.
///
/// The error is the reason, which a warning gives if the rule forms no kernel.
pub type Check = fn(&Graph, &[NodeId]) -> Result<(), String>;

/// Allows some ops to share a kernel. The cost model decides whether they do.
#[derive(Clone, Debug)]
pub struct Rule {
    pub(crate) name: String,
    pub(crate) enabled: bool,
    pub(crate) is_built_in: bool,
    /// `None` in a rule that only changes the built-in one of its name.
    pub(crate) pattern: Option<Pattern>,
    /// The types of op that may join the kernel around the pattern.
    pub(crate) absorbs: Vec<OpType>,
    pub(crate) constraints: Constraints,
    pub(crate) check: Option<Check>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Constraints {
    pub max_hidden_dim: Option<usize>,
    pub supported_dtypes: Option<Vec<DType>>,
}

impl Rule {
    /// Its `fusion_pattern`, by which reports and switches know it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Adds a test of feasibility that a pattern cannot express.
    #[must_use]
    pub fn with_check(self, check: Check) -> Self {
        Self { check: Some(check), ..self }
    }
}
