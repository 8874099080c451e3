//! Imports the nodes of a graph, a subgraph or a model-local function.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Error, Result, bail, ensure};
use serde_json::json;

use super::node::{Attribute, NodeState};
use super::proto::{AttributeKind, FunctionProto, GraphProto, NodeProto, OpsetProto, canonical_domain};
use super::tensors::TensorReader;
use super::{table, unsupported, wiring};
use crate::diagnostics::{Unsupported, node_error};
use crate::draft::{Draft, Expr, ValueId, refuse_lists};
use crate::{CustomOp, ImportOptions};

const RAISE_OPSET: &str = "export the model again, or raise its opset with onnx.version_converter";

/// What all scopes of one model share.
pub struct Model<'d> {
    pub draft: &'d Draft,
    pub tensors: TensorReader<'d>,
    pub options: &'d ImportOptions<'d>,
    pub opsets: &'d [OpsetProto],
    /// By domain, name and overload.
    pub functions: HashMap<[&'d str; 3], &'d FunctionProto>,
}

impl<'d> Model<'d> {
    fn function(&self, node: &'d NodeProto) -> Option<&'d FunctionProto> {
        self.functions.get(&[canonical_domain(&node.domain), &node.op_type, &node.overload]).copied()
    }

    /// Looks through subgraphs and the functions that are called, too.
    pub fn refuse_unsupported(&self, nodes: &[&'d NodeProto]) -> Result<()> {
        let (mut unsupported, mut visited) = (Unsupported::default(), HashSet::new());
        // A function may import a newer opset than the model does.
        let opsets = self.opsets.iter().chain(self.functions.values().flat_map(|function| &function.opsets));
        let standard = opsets.filter(|opset| canonical_domain(&opset.domain).is_empty());
        let newest_opset = standard.map(|opset| opset.version).max();
        let mut pending: Vec<_> = nodes.iter().rev().copied().collect();
        while let Some(node) = pending.pop() {
            let domain = canonical_domain(&node.domain);
            pending.extend(node.subgraphs().flat_map(|graph| &graph.nodes));
            if self.options.provider_of(domain, &node.op_type).is_some() {
                continue;
            }
            match self.function(node) {
                Some(function) if visited.insert([domain, &node.op_type, &node.overload]) => {
                    pending.extend(&function.nodes)
                }
                Some(_) => {}
                None => note_unsupported(node, newest_opset, &mut unsupported),
            }
        }
        unsupported.refuse()
    }
}

fn note_unsupported(node: &NodeProto, newest_opset: Option<i64>, found: &mut Unsupported) {
    let domain = canonical_domain(&node.domain);
    let mut add = |detail: &str, advice| {
        let separator = if domain.is_empty() { "" } else { "::" };
        found.add(format!("{domain}{separator}{}{detail}", node.op_type), node.display_name(), advice);
    };
    let Some(importer) = table::find(domain, &node.op_type) else {
        return add("", unsupported::advice_for_op(domain, &node.op_type));
    };
    if domain.is_empty() && newest_opset.is_some_and(|opset| opset < importer.since) {
        add(&format!(" below opset {}", importer.since), Some(RAISE_OPSET));
    }
    for gap in unsupported::gaps(domain, &node.op_type) {
        let attribute = node.attributes.iter().find(|own| own.name == gap.name() && own.reference.is_empty());
        if gap.is_used(attribute, |index| node.inputs.get(index).is_some_and(|name| !name.is_empty())) {
            add(&format!(" with {}", gap.name()), Some(gap.advice));
        }
    }
}

/// The call of a function that a scope lies in.
#[derive(Clone, Default)]
struct Frame<'d> {
    /// Goes before the names of its nodes.
    prefix: String,
    opsets: &'d [OpsetProto],
    attributes: Vec<Attribute<'d>>,
}

/// The names that the nodes of one graph can read.
pub struct Scope<'d> {
    model: &'d Model<'d>,
    outer: Option<&'d Scope<'d>>,
    frame: Frame<'d>,
    /// A function's input has no value if the caller left it out.
    values: HashMap<&'d str, Option<ValueId>>,
    /// Whether its outputs are the model's.
    is_main: bool,
}

impl<'d> Scope<'d> {
    pub fn new(model: &'d Model<'d>) -> Self {
        Self { model, outer: None, frame: Frame::default(), values: HashMap::new(), is_main: true }
    }

    pub fn draft(&self) -> &'d Draft {
        self.model.draft
    }

    pub fn options(&self) -> &'d ImportOptions<'d> {
        self.model.options
    }

    pub fn tensors(&self) -> &TensorReader<'d> {
        &self.model.tensors
    }

    pub fn define(&mut self, name: &'d str, value: ValueId) {
        self.values.insert(name, Some(value));
    }

    fn lookup(&self, name: &str) -> Option<Option<ValueId>> {
        self.values.get(name).copied().or_else(|| self.outer?.lookup(name))
    }

    fn value(&self, name: &str) -> Option<Expr<'d>> {
        self.lookup(name).flatten().filter(|_| !name.is_empty()).map(|id| self.draft().expr(id))
    }

    /// Imports ordered nodes of `graph`, with the initializers that they read and no input overrides.
    pub fn import_graph(
        &mut self,
        graph: &'d GraphProto,
        nodes: &[&'d NodeProto],
        outputs: &[&str],
    ) -> Result<Vec<ValueId>> {
        let read = nodes.iter().flat_map(|node| node.reads()).chain(outputs.iter().copied());
        let read: HashSet<_> = read.filter(|name| !self.values.contains_key(name)).collect();
        let about = |name: &str| format!("initializer {name:?}");
        for proto in graph.initializers.iter().filter(|proto| read.contains(proto.name.as_str())) {
            let value = self.tensors().constant(self.draft(), proto);
            self.define(&proto.name, value.with_context(|| about(&proto.name))?.id());
        }
        for proto in &graph.sparse_initializers {
            let name = proto.values.as_ref().map_or("", |values| &values.name);
            if !read.contains(name) {
                continue;
            }
            let value = self.tensors().sparse(proto).and_then(|sparse| sparse.densify(self.draft()));
            self.define(name, value.with_context(|| about(name))?.id());
        }
        self.import_nodes(nodes, outputs)
    }

    fn import_nodes(&mut self, nodes: &[&'d NodeProto], outputs: &[&str]) -> Result<Vec<ValueId>> {
        for (index, node) in nodes.iter().enumerate() {
            let results = match self.draft().attempt(|| self.import_node(node)) {
                Ok(results) => results,
                Err(error) => return self.import_in_cases(error, &nodes[index..], outputs),
            };
            self.values.extend(node.outputs.iter().map(String::as_str).zip(results.into_iter().map(Some)));
        }
        let output = |name: &&str| {
            self.value(name).map(Expr::id).with_context(|| format!("the output {name:?} has no value"))
        };
        outputs.iter().map(output).collect()
    }

    /// For when the first of `nodes` has failed, perhaps only since a run decides its rank.
    fn import_in_cases(
        &self,
        error: Error,
        nodes: &[&'d NodeProto],
        outputs: &[&str],
    ) -> Result<Vec<ValueId>> {
        let draft = self.draft();
        let rest = || {
            let mut scope = Scope { is_main: self.is_main, ..self.inner() };
            Ok(scope.import_nodes(nodes, outputs)?.into_iter().map(|id| draft.expr(id)).collect())
        };
        let name = format!("{}{}", self.frame.prefix, nodes[0].display_name());
        let results =
            draft.within(&name, &nodes[0].op_type, || draft.in_cases(error, self.is_main, &rest))?;
        Ok(results.into_iter().map(Expr::id).collect())
    }

    /// A scope that can read this one's names.
    fn inner(&'d self) -> Self {
        Self { outer: Some(self), frame: self.frame.clone(), is_main: false, ..Self::new(self.model) }
    }

    pub fn import_subgraph(&'d self, graph: &'d GraphProto, arguments: &[Expr<'d>]) -> Result<Vec<Expr<'d>>> {
        let (takes, gets) = (graph.inputs.len(), arguments.len());
        ensure!(takes == gets, "it takes {takes} inputs, but gets {gets}");
        self.draft().spend(graph.weight() + self.frame.attributes.len())?;
        let mut scope = self.inner();
        for (input, argument) in graph.inputs.iter().zip(arguments) {
            scope.define(&input.name, argument.id());
        }
        let outputs: Vec<_> = graph.outputs.iter().map(|output| output.name.as_str()).collect();
        let nodes = wiring::order(&graph.nodes, &graph.provided().collect(), &outputs, |name| {
            self.lookup(name).is_some()
        })?;
        Ok(scope.import_graph(graph, &nodes, &outputs)?.into_iter().map(|id| self.draft().expr(id)).collect())
    }

    fn import_node(&self, node: &'d NodeProto) -> Result<Vec<ValueId>> {
        let name = format!("{}{}", self.frame.prefix, node.display_name());
        let inputs: Vec<_> = node.inputs.iter().map(|input| self.value(input)).collect();
        let results = self.draft().within(&name, &node.op_type, || {
            let results = self.dispatch(node, &name, &inputs)?;
            if let Some(missing) = node.outputs.iter().skip(results.len()).find(|name| !name.is_empty()) {
                bail!("the output {missing:?} is not supported");
            }
            for (&result, tensor) in results.iter().zip(&node.outputs).filter(|(_, name)| !name.is_empty()) {
                self.draft().name_tensor(result, &format!("{}{tensor}", self.frame.prefix));
            }
            Ok(results)
        });
        results.map_err(|error| {
            let named =
                node.inputs.iter().zip(inputs).filter_map(|(name, value)| Some((name.as_str(), value?)));
            node_error(error, node.display_name(), &node.op_type, &named.collect::<Vec<_>>())
        })
    }

    fn dispatch(&self, node: &'d NodeProto, name: &str, inputs: &[Option<Expr<'d>>]) -> Result<Vec<ValueId>> {
        let (domain, attributes) = (canonical_domain(&node.domain), self.attributes(node));
        // The importer copies the attributes' lists, and the opset is found by a search.
        let listed: usize = attributes.iter().map(|attribute| attribute.value.listed()).sum();
        self.draft().spend(listed + self.frame.opsets.len() + self.model.opsets.len())?;
        if let Some(provider) = self.model.options.provider_of(domain, &node.op_type) {
            let attributes = attributes.iter().map(as_json).collect::<Result<_>>()?;
            let op = CustomOp { op_type: node.op_type.clone(), domain: domain.to_owned(), attributes };
            return self.draft().provided(
                provider,
                op,
                &inputs.iter().flatten().copied().collect::<Vec<_>>(),
            );
        }
        if let Some(function) = self.model.function(node) {
            return self.draft().inlining(|| self.call(function, name, inputs, attributes));
        }
        let importer = table::find(domain, &node.op_type).context("the op is not supported")?;
        if !super::ops::takes_sequences(&node.op_type) {
            refuse_lists(&inputs.iter().flatten().copied().collect::<Vec<_>>())?;
        }
        let opset = self.opset(domain)?;
        ensure!(
            opset >= importer.since,
            "it is supported from opset {} on, but the model has opset {opset}\n  help: {RAISE_OPSET}",
            importer.since
        );
        let state = NodeState::new(node, self, opset, inputs, &attributes);
        for gap in unsupported::gaps(domain, &node.op_type) {
            // Only here are the attributes known that a function's caller passes.
            let attribute = attributes.iter().find(|attribute| attribute.name == gap.name());
            let is_used = gap.is_used(attribute.map(|attribute| attribute.value), |_| false);
            ensure!(!is_used, "{} is not supported\n  help: {}", gap.name(), gap.advice);
            state.node().without_effect(&[gap.name()]);
        }
        let results = importer.run(state.node())?;
        state.refuse_unread()?;
        Ok(results.into_iter().map(Expr::id).collect())
    }

    fn opset(&self, domain: &str) -> Result<i64> {
        let mut imports = self.frame.opsets.iter().chain(self.model.opsets);
        let version =
            imports.find(|opset| canonical_domain(&opset.domain) == domain).map(|opset| opset.version);
        if !domain.is_empty() {
            return Ok(version.unwrap_or(1));
        }
        let version = version.context("the model imports no opset for the default domain")?;
        ensure!(
            version <= table::NEWEST_OPSET,
            "the model has opset {version}, and the newest supported one is {}\n  \
             help: export it with that opset, or lower it with onnx.version_converter",
            table::NEWEST_OPSET
        );
        Ok(version)
    }

    /// A reference to an attribute that the caller did not give is left out.
    fn attributes(&self, node: &'d NodeProto) -> Vec<Attribute<'d>> {
        let resolve = |own: &'d super::proto::AttributeProto| {
            let passed = self.frame.attributes.iter().find(|passed| passed.name == own.reference);
            let value = if own.reference.is_empty() { own } else { passed?.value };
            Some(Attribute { name: &own.name, value })
        };
        node.attributes.iter().filter_map(resolve).collect()
    }

    fn call(
        &self,
        function: &'d FunctionProto,
        caller: &str,
        inputs: &[Option<Expr<'d>>],
        mut attributes: Vec<Attribute<'d>>,
    ) -> Result<Vec<ValueId>> {
        ensure!(
            inputs.len() <= function.inputs.len(),
            "the function takes only {} inputs",
            function.inputs.len()
        );
        let declared = function.attribute_names.len() + function.attribute_defaults.len();
        self.draft().spend(function.weight() + declared * (attributes.len() + 1))?;
        let defaults = function.attribute_defaults.iter().map(|value| Attribute { name: &value.name, value });
        let is_declared = |name: &str| {
            function.attribute_names.iter().any(|known| known == name)
                || defaults.clone().any(|known| known.name == name)
        };
        if let Some(unknown) = attributes.iter().find(|attribute| !is_declared(attribute.name)) {
            bail!("the function has no attribute {:?}", unknown.name);
        }
        attributes.extend(defaults);

        let frame = Frame { prefix: format!("{caller}/"), opsets: &function.opsets, attributes };
        let mut scope = Self { frame, is_main: false, ..Self::new(self.model) };
        for (index, name) in function.inputs.iter().enumerate() {
            scope.values.insert(name, inputs.get(index).copied().flatten().map(Expr::id));
        }
        let outputs: Vec<_> = function.outputs.iter().map(String::as_str).collect();
        let nodes =
            wiring::order(&function.nodes, &scope.values.keys().copied().collect(), &outputs, |_| false)?;
        scope.import_nodes(&nodes, &outputs)
    }
}

fn as_json(&Attribute { name, value }: &Attribute) -> Result<(String, serde_json::Value)> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let converted = match value.kind() {
        AttributeKind::Float => json!(value.float),
        AttributeKind::Int => json!(value.int),
        AttributeKind::String => json!(text(&value.string)),
        AttributeKind::Floats => json!(value.floats),
        AttributeKind::Ints => json!(value.ints),
        AttributeKind::Strings => value.strings.iter().map(|string| text(string)).collect(),
        _ => bail!("attribute {name:?}: a custom op takes only numbers, strings and lists of them"),
    };
    Ok((name.to_owned(), converted))
}
