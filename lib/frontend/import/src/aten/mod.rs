//! The front end for PyTorch's ATen graphs. An op that it lacks becomes a custom op, for PyTorch to run.

mod format;
mod node;
mod ops;
mod promotion;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use ge_files::did_you_mean;
use ge_ir::{Module, Registry};
use ge_tensor::{Dim, Symbol, Tensor, TensorType};
use itertools::{Itertools, izip};
use serde_json::json;
pub use table::reference;

use self::format::{Argument, Graph, Input, NodeRecord, Reference, Type};
use self::node::NodeState;
use crate::diagnostics::node_error;
use crate::draft::{Draft, Expr};
use crate::signature::{DeclaredInput, DeclaredSize, declare_inputs};
use crate::{CustomOp, ImportOptions, emit};

/// The domain of the custom ops that stand for PyTorch's own. Their settings hold `target` and `arguments`.
const TORCH_DOMAIN: &str = "torch";

/// `graph` is JSON from the Python package, and `constants` holds the weights that it names.
pub fn import_aten(
    registry: &Registry,
    graph: &str,
    constants: &BTreeMap<String, Tensor>,
    options: &ImportOptions,
) -> Result<Module> {
    let graph: Graph = serde_json::from_str(graph).context("the ATen graph is malformed")?;
    let draft = Draft::default();
    let mut scope = Scope { draft: &draft, values: HashMap::new(), sizes: HashMap::new() };
    let declared = graph.inputs.iter().map(declared_input).collect_vec();
    for (input, value) in graph.inputs.iter().zip(declare_inputs(&draft, &declared, options)?) {
        scope.learn_sizes(&input.ty, value);
        scope.values.insert(&input.name, vec![Some(value)]);
    }
    // One that has an input's name is what a state starts as.
    for (name, tensor) in
        constants.iter().filter(|(name, _)| graph.inputs.iter().all(|input| input.name != **name))
    {
        scope.values.insert(name, vec![Some(draft.constant(tensor.clone())?)]);
    }
    for node in &graph.nodes {
        let results = draft.within(&node.name, node.op_type(), || scope.import(node));
        let results = results.map_err(|error| node_error(error, &node.name, &node.target, &[]))?;
        scope.values.insert(&node.name, results);
    }

    let chosen = |name: &String| {
        let known = graph.nodes.iter().map(|node| &node.name);
        let (node, index) = name
            .rsplit_once(':')
            .and_then(|(node, index)| Some((node, index.parse().ok()?)))
            .unwrap_or((name, 0));
        ensure!(
            scope.values.contains_key(node),
            "--out-nodes names {node:?}, which is no node{}",
            did_you_mean(node, known)
        );
        Ok((name.clone(), (node.to_owned(), index)))
    };
    let outputs = if options.out_nodes.is_empty() {
        graph.outputs.clone()
    } else {
        options.out_nodes.iter().map(chosen).try_collect()?
    };
    let outputs: Result<Vec<_>> =
        outputs.into_iter().map(|(name, from)| Ok((name, scope.value(&from)?.id()))).collect();
    emit::emit(registry, &draft, &outputs?, graph.nodes.len())
}

fn declared_input(input: &Input) -> DeclaredInput {
    let size = |size: &Dim| match (size.as_fixed(), size.as_symbol()) {
        (Some(size), _) => DeclaredSize::Fixed(size),
        (_, Some(symbol)) if symbol.max < i64::MAX => DeclaredSize::Ranged(symbol.clone()),
        (_, Some(symbol)) => DeclaredSize::Named(symbol.name.to_string()),
        _ => DeclaredSize::Named(size.to_string()),
    };
    let shape = Some(input.ty.shape.iter().map(size).collect());
    DeclaredInput { name: input.name.clone(), alias: None, dtype: input.ty.dtype, shape }
}

struct Scope<'d> {
    draft: &'d Draft,
    values: HashMap<&'d str, Vec<Option<Expr<'d>>>>,
    /// What each of PyTorch's symbols is here.
    sizes: HashMap<String, Dim>,
}

impl<'d> Scope<'d> {
    fn value(&self, (name, index): &Reference) -> Result<Expr<'d>> {
        let value = self.values.get(name.as_str()).and_then(|results| *results.get(*index)?);
        value.with_context(|| format!("{name:?} has no result {index}"))
    }

    fn learn_sizes(&mut self, ty: &Type, value: Expr) {
        for (size, actual) in izip!(&ty.shape, value.shape()) {
            let Ok(symbol) = size.symbols().into_iter().exactly_one() else { continue };
            // Sizes of inputs are at most a multiple of a symbol, plus a number.
            let at = |number: i64| size.substitute_with(&|_| Some(number.into()));
            self.sizes
                .entry(symbol.name.to_string())
                .or_insert_with(|| (actual - at(0)).div_floor(at(1) - at(0)));
        }
    }

    fn size(&self, size: &Dim) -> Result<Dim> {
        let known = |symbol: &Symbol| self.sizes.get(&*symbol.name).cloned();
        ensure!(
            size.symbols().iter().all(|symbol| known(symbol).is_some()),
            "the size {size} depends on data"
        );
        Ok(size.substitute_with(&known))
    }

    fn ty(&self, ty: &Type) -> Result<TensorType> {
        Ok(TensorType::new(
            ty.dtype,
            ty.shape.iter().map(|size| self.size(size)).collect::<Result<Vec<_>>>()?,
        ))
    }

    fn import(&mut self, node: &NodeRecord) -> Result<Vec<Option<Expr<'d>>>> {
        let results = self.draft.attempt(|| self.import_natively(node)).or_else(|reason| {
            tracing::info!("{} ({}) runs in PyTorch: {reason:#}", node.name, node.target);
            self.leave_to_pytorch(node)
        })?;
        for (ty, value) in izip!(&node.results, &results) {
            if let (Some(ty), Some(value)) = (ty, value) {
                self.learn_sizes(ty, *value);
            }
        }
        Ok(results)
    }

    /// PyTorch has told us each result's type, so importers need not get rank and element type right.
    fn import_natively(&self, node: &NodeRecord) -> Result<Vec<Option<Expr<'d>>>> {
        let importer = table::find(node.op_type()).context("there is no importer for it")?;
        let state = NodeState::new(node, self);
        let results = importer.run(state.node())?;
        state.refuse_unread()?;
        let conformed = |(index, ty): (usize, &Option<Type>)| {
            let Some(ty) = ty else { return Ok(None) };
            let value =
                self.draft.expr(results.get(index).context("a result is missing")?.id()).cast(ty.dtype);
            self.ty(ty).map_or(Ok(value), |ty| value.reshape(&ty.shape)).map(Some)
        };
        node.results.iter().enumerate().map(conformed).collect()
    }

    fn leave_to_pytorch(&self, node: &NodeRecord) -> Result<Vec<Option<Expr<'d>>>> {
        let mut operands = Vec::new();
        let mut arguments = node.arguments.clone();
        arguments.values_mut().try_for_each(|argument| self.extract_operands(argument, &mut operands))?;
        // The name keeps two draws of random numbers from counting as the same op.
        let settings =
            [("node", json!(node.name)), ("target", json!(node.target)), ("arguments", json!(arguments))];
        let attributes = settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let op = CustomOp { op_type: node.op_type().to_owned(), domain: TORCH_DOMAIN.to_owned(), attributes };
        let types = node.results.iter().flatten().map(|ty| self.ty(ty)).try_collect()?;
        let mut results = self.draft.custom(op, &operands, types)?.into_iter();
        Ok(node.results.iter().map(|ty| ty.as_ref().and_then(|_| results.next())).collect())
    }

    /// Moves what only a run can tell out of an argument.
    fn extract_operands(&self, argument: &mut Argument, operands: &mut Vec<Expr<'d>>) -> Result<()> {
        let (value, placeholder) = match argument {
            Argument::List(items) => {
                return items.iter_mut().try_for_each(|item| self.extract_operands(item, operands));
            }
            Argument::Tensor(from) => (self.value(from)?, Argument::Operand(operands.len())),
            Argument::Int(size) if size.as_int().is_none() => {
                (self.draft.dim(self.size(size)?), Argument::OperandItem(operands.len()))
            }
            _ => return Ok(()),
        };
        operands.push(value);
        *argument = placeholder;
        Ok(())
    }
}
