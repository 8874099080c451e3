//! What a caller tells a front end, besides the model.

use std::collections::BTreeMap;

use anyhow::Result;
use ge_tensor::{Bindings, Tensor, TensorType};

use crate::InputShapes;

/// The default imports a model as it declares itself.
#[derive(Clone, Default)]
pub struct ImportOptions<'a> {
    pub input_shapes: InputShapes,
    /// The inputs of the run at hand, if there is one. They fix the open sizes, and supply the axes
    /// and shapes that the model takes as inputs. The module is then right for those values alone.
    pub given: BTreeMap<String, Tensor>,
    /// Replaces the model's outputs. Each is `node:index`, or the name of a tensor or a node.
    pub out_nodes: Vec<String>,
    pub custom_ops: Option<&'a dyn CustomOps>,
    pub choose_sizes: Option<ChooseSizes<'a>>,
    /// Globs for the inputs that stay on the device from run to run. Nobody sees what they hold beyond their length.
    pub state: Vec<String>,
}

/// Takes the names and types of the inputs, and gives the open sizes that are to be fixed.
pub type ChooseSizes<'a> = &'a dyn Fn(&[(&str, TensorType)]) -> Result<Bindings>;

/// A node whose op the user implements.
#[derive(Clone, Debug)]
pub struct CustomOp {
    pub op_type: String,
    pub domain: String,
    pub attributes: serde_json::Map<String, serde_json::Value>,
}

/// The user's own ops. They take precedence over built-in ones of the same name.
pub trait CustomOps {
    /// `domain` is empty for the framework's own ops.
    fn provides(&self, domain: &str, op_type: &str) -> bool;

    /// Is asked once for each node. An error is reported as that node's.
    fn result_types(&self, op: &CustomOp, inputs: &[TensorType]) -> Result<Vec<TensorType>>;
}

impl<'a> ImportOptions<'a> {
    /// Whether the user has an array or a shape for this name.
    pub(crate) fn supplies(&self, name: &str) -> bool {
        self.given.contains_key(name) || self.input_shapes.iter().any(|(listed, _)| listed == name)
    }

    pub(crate) fn provider_of(&self, domain: &str, op_type: &str) -> Option<&'a dyn CustomOps> {
        self.custom_ops.filter(|ops| ops.provides(domain, op_type))
    }
}
