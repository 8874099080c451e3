//! How much there is to go through in a part of a model, which inlining and unrolling do again each time.
//!
//! The unit is that of `Draft::spend`. Tensors are left out, since each is read only once.

use super::proto::{AttributeProto, FunctionProto, GraphProto, NodeProto};

/// Hashing a name costs about as much as copying a few numbers, and more if it is long.
fn name_weight(name: &str) -> usize {
    4 + name.len() / 8
}

impl AttributeProto {
    /// The entries of its list, or the letters of its text.
    pub fn listed(&self) -> usize {
        self.ints.len() + self.floats.len() + self.strings.len() + self.string.len()
    }
}

impl NodeProto {
    fn weight(&self) -> usize {
        let names: usize = self.inputs.iter().chain(&self.outputs).map(|name| name_weight(name)).sum();
        1 + names + self.attributes.len() + self.subgraphs().map(GraphProto::weight).sum::<usize>()
    }
}

impl GraphProto {
    pub fn weight(&self) -> usize {
        let names = self.provided().chain(self.outputs.iter().map(|output| output.name.as_str()));
        names.map(name_weight).chain(self.nodes.iter().map(NodeProto::weight)).sum()
    }
}

impl FunctionProto {
    pub fn weight(&self) -> usize {
        let names = self.inputs.iter().chain(&self.outputs).map(|name| name_weight(name));
        names.chain(self.nodes.iter().map(NodeProto::weight)).sum()
    }
}
