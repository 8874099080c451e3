//! Imports the nodes of a graph or of a function.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use serde_json::json;

use super::dataflow::is_raised;
use super::node::NodeState;
use super::proto::{FunctionDef, Named, NodeDef, Value};
use super::wiring::{self, Port};
use super::{table, tensors};
use crate::diagnostics::{Unsupported, node_error};
use crate::draft::{Draft, Expr, ValueId};
use crate::{CustomOp, ImportOptions};

pub const HOW_TO_FREEZE: &str = "
  help: freeze the model, and compile the file that this writes:
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
    model = tf.saved_model.load(FOLDER)
    frozen = convert_variables_to_constants_v2(model.signatures[\"serving_default\"], lower_control_flow=False)
    tf.io.write_graph(frozen.graph, \".\", \"frozen.pb\", as_text=False)";

/// What all scopes of one model share.
pub struct Model<'d> {
    pub draft: &'d Draft,
    pub options: &'d ImportOptions<'d>,
    pub functions: HashMap<&'d str, &'d FunctionDef>,
}

impl<'d> Model<'d> {
    /// Looks through the functions that are called, too.
    pub fn refuse_unsupported(&self, nodes: &[&'d NodeDef]) -> Result<()> {
        let (mut unsupported, mut visited) = (Unsupported::default(), HashSet::new());
        let mut pending: Vec<_> = nodes.iter().rev().copied().collect();
        while let Some(node) = pending.pop() {
            let is_handle = matches!(node.attribute("dtype"), Some(Value::Type(tensors::RESOURCE)));
            if is_handle || matches!(node.op.as_str(), "Variable" | "VariableV2" | "VarHandleOp") {
                bail!(
                    "node {:?} ({}) is a variable, so the graph is not frozen{HOW_TO_FREEZE}",
                    node.name,
                    node.op
                );
            }
            for attribute in &node.attributes {
                if let Some(Value::Function(called)) = &attribute.holder.value
                    && let Some(function) = self.functions.get(called.name.as_str())
                    && visited.insert(&called.name)
                {
                    pending.extend(wiring::order(
                        &function.nodes,
                        &function.arguments(),
                        &function.results()?,
                    )?);
                }
            }
            let is_known = node.is_input() || table::find(&node.op).is_some();
            if !is_known && self.options.provider_of("", &node.op).is_none() {
                unsupported.add(node.op.clone(), &node.name, advice(&node.op));
            }
        }
        unsupported.refuse()
    }
}

/// What to try in place of an op that has no importer.
fn advice(op: &str) -> Option<&'static str> {
    let starts_with = |stems: &[&str]| stems.iter().any(|stem| op.starts_with(stem));
    Some(match op {
        "Switch" | "Enter" => {
            "its result exists only within a branch or a loop, so name outputs that lie after those"
        }
        "Merge" | "Exit" | "_SwitchN" => "freeze the graph with lower_control_flow=False",
        "Case" | "StatelessCase" => "write it as nested tf.cond",
        "XlaCallModule" => "export the model without jit_compile and native serialisation",
        "PyFunc" | "PyFuncStateless" | "EagerPyFunc" => "write the function in TensorFlow's own ops",
        _ if starts_with(&["Cudnn"]) => "build the layer with use_cudnn=False, or freeze it without a GPU",
        _ if starts_with(&["Decode", "Parse", "String", "LookupTable", "HashTable", "Iterator"]) => {
            "prepare text and images in your program, and freeze a function that takes the numbers"
        }
        _ => return None,
    })
}

impl NodeDef {
    pub fn is_input(&self) -> bool {
        self.op == "Placeholder"
    }

    /// The bytes of its tensor, which stay in the file.
    fn mapped_bytes(&self) -> usize {
        if let Some(Value::Tensor(tensor)) = self.attribute("value") { tensor.content.len() } else { 0 }
    }
}

impl FunctionDef {
    fn arguments(&self) -> HashSet<&str> {
        self.signature.inputs.iter().map(|input| input.name.as_str()).collect()
    }

    fn results(&self) -> Result<Vec<Port<'_>>> {
        let returned: HashMap<_, _> =
            self.returned.iter().map(|entry| (&entry.output, &entry.tensor)).collect();
        let result = |name| {
            let tensor = returned
                .get(name)
                .with_context(|| format!("function {:?} lacks {name:?}", self.signature.name))?;
            Ok(Port::parse(tensor))
        };
        self.signature.outputs.iter().map(|output| result(&output.name)).collect()
    }

    /// For each result, whether it is the argument of its number.
    pub fn passed_through(&self) -> Result<Vec<bool>> {
        let nodes: HashMap<_, _> = self.nodes.iter().map(|node| (node.name.as_str(), node)).collect();
        let behind = |port: &Port| {
            let node =
                nodes.get(port.node).filter(|node| matches!(node.op.as_str(), "Identity" | "IdentityN"))?;
            node.data_inputs().nth(port.index).map(Port::parse)
        };
        let is_argument = |(index, result)| {
            let source =
                std::iter::successors(Some(result), |port| behind(port)).take(nodes.len() + 1).last();
            self.signature.inputs.get(index).map(|input: &Named| input.name.as_str())
                == source.map(|port| port.node)
        };
        Ok(self.results()?.into_iter().enumerate().map(is_argument).collect())
    }
}

#[derive(Clone)]
pub struct Scope<'d> {
    model: &'d Model<'d>,
    /// Goes before the names of a function's nodes.
    prefix: String,

    values: HashMap<&'d str, Vec<ValueId>>,
    /// The node behind each name, for importers that look at what feeds them.
    nodes: HashMap<&'d str, &'d NodeDef>,
}

impl<'d> Scope<'d> {
    pub fn new(model: &'d Model<'d>) -> Self {
        Self { model, prefix: String::new(), values: HashMap::new(), nodes: HashMap::new() }
    }

    pub fn draft(&self) -> &'d Draft {
        self.model.draft
    }

    pub fn define(&mut self, name: &'d str, value: ValueId) {
        self.values.insert(name, vec![value]);
    }

    fn value(&self, port: Port) -> Result<Expr<'d>> {
        let index = self.nodes.get(port.node).map_or(port.index, |node| port.index_among_outputs(&node.op));
        let id = self.values.get(port.node).and_then(|outputs| outputs.get(index));
        let id = id.with_context(|| format!("output {index} of node {:?} is not supported", port.node))?;
        Ok(self.draft().expr(*id))
    }

    /// Every result of an imported node.
    pub fn results_of(&self, node: &str) -> &[ValueId] {
        self.values.get(node).map_or(&[], Vec::as_slice)
    }

    /// The first input of the node that gives this tensor, if the node has this op.
    pub fn operand_behind(&self, tensor: &str, op: &str) -> Option<Expr<'d>> {
        let node = self.nodes.get(Port::parse(tensor).node).filter(|node| node.op == op)?;
        self.value(Port::parse(node.data_inputs().next()?)).ok()
    }

    pub fn values_at(&self, ports: &[Port]) -> Result<Vec<ValueId>> {
        ports.iter().map(|&port| self.value(port).map(Expr::id)).collect()
    }

    /// `outputs` picks the results once all nodes are imported. `is_main` says that those are the model's.
    pub fn import(
        mut self,
        nodes: &[&'d NodeDef],
        is_main: bool,
        outputs: &dyn Fn(&Self) -> Result<Vec<ValueId>>,
    ) -> Result<Vec<Expr<'d>>> {
        let draft = self.draft();
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| !node.is_input()) {
            let inputs: Vec<_> =
                node.data_inputs().map(|input| self.value(Port::parse(input))).collect::<Result<_>>()?;
            let name = format!("{}{}", self.prefix, node.name);
            match draft.attempt(|| draft.within(&name, &node.op, || self.dispatch(node, &inputs))) {
                Ok(results) => self.values.insert(&node.name, results),
                // Perhaps only a run can tell its rank.
                Err(error) => {
                    let named = node.data_inputs().zip(inputs).collect::<Vec<_>>();
                    let error = node_error(error, &node.name, &node.op, &named);
                    let rest = || self.clone().import(&nodes[index..], is_main, outputs);
                    return draft.within(&name, &node.op, || draft.in_cases(error, is_main, &rest));
                }
            };
            self.nodes.insert(&node.name, node);
        }
        Ok(outputs(&self)?.into_iter().map(|id| draft.expr(id)).collect())
    }

    fn dispatch(&self, proto: &'d NodeDef, inputs: &[Expr<'d>]) -> Result<Vec<ValueId>> {
        if let Some(provider) = self.model.options.provider_of("", &proto.op) {
            let attributes = proto.attributes.iter().filter(|attribute| !attribute.name.starts_with('_'));
            let attributes =
                attributes.filter_map(|own| Some((own.name.clone(), as_json(own.holder.value.as_ref()?)?)));
            let op = CustomOp {
                op_type: proto.op.clone(),
                domain: String::new(),
                attributes: attributes.collect(),
            };
            return self.draft().provided(provider, op, inputs);
        }
        let state = NodeState { proto, scope: self, inputs, read: RefCell::default() };
        let results = table::find(&proto.op).context("the op is not supported")?.run(state.node())?;
        state.refuse_unread()?;
        Ok(results.into_iter().map(Expr::id).collect())
    }

    pub fn function(&self, name: &str) -> Result<&'d FunctionDef> {
        self.model.functions.get(name).copied().with_context(|| format!("there is no function {name:?}"))
    }

    pub fn call(&self, name: &str, caller: &str, arguments: &[Expr<'d>]) -> Result<Vec<Expr<'d>>> {
        let function = self.function(name)?;
        let (takes, gets) = (function.signature.inputs.len(), arguments.len());
        ensure!(takes == gets, "function {name:?} takes {takes} inputs, but gets {gets}");
        // The nodes of a function that stands for Switch and Merge have their whole names.
        let prefix = if is_raised(name) { self.prefix.clone() } else { format!("{}{caller}/", self.prefix) };
        let mut scope = Self { prefix, ..Self::new(self.model) };
        for (input, argument) in function.signature.inputs.iter().zip(arguments) {
            scope.define(&input.name, argument.id());
        }
        // Each call goes through the whole function again, and copies the values that its nodes list.
        let mapped: usize = function.nodes.iter().map(NodeDef::mapped_bytes).sum();
        self.draft().spend((function.encoded_len() - mapped) / 4)?;
        let results = function.results()?;
        let nodes = wiring::order(&function.nodes, &function.arguments(), &results)?;
        self.draft().inlining(|| scope.import(&nodes, false, &|scope| scope.values_at(&results)))
    }
}

fn as_json(value: &Value) -> Option<serde_json::Value> {
    Some(match value {
        Value::List(list) if list.floats.is_empty() => json!(list.ints),
        Value::List(list) => json!(list.floats),
        Value::Text(text) => json!(String::from_utf8_lossy(text)),
        Value::Int(value) => json!(value),
        Value::Float(value) => json!(value),
        Value::Bool(value) => json!(value),
        _ => return None,
    })
}
