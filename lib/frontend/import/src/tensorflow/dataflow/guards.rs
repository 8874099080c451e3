//! Finds the conditions under which each node runs.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::order::{cycle_error, dependencies_first};
use crate::tensorflow::proto::{NodeDef, Value};
use crate::tensorflow::wiring::Port;

/// Far more than branches can be nested.
const MOST_GUARDS: usize = 64;

/// A predicate, and the value that it must have.
pub type Guard<'a> = (Port<'a>, bool);

#[derive(Clone, Default)]
pub struct Facts<'a> {
    pub guards: Vec<Guard<'a>>,
    /// How many loops lie around the node.
    depth: usize,
    /// The most Merge nodes on a path to it. Two of one level cannot depend on each other.
    pub level: usize,
}

/// It is empty for a graph without Switch and Merge.
#[derive(Default)]
pub struct Dataflow<'a> {
    nodes: HashMap<&'a str, &'a NodeDef>,
    facts: HashMap<&'a str, Facts<'a>>,
    /// The Merge nodes, in the graph's order.
    merges: Vec<&'a NodeDef>,
}

impl NodeDef {
    pub fn ports(&self) -> impl Iterator<Item = Port<'_>> {
        self.data_inputs().map(Port::parse)
    }
}

impl<'a> Dataflow<'a> {
    pub fn of(nodes: &'a [NodeDef]) -> Result<Self> {
        let merges = nodes.iter().filter(|node| node.op == "Merge").collect_vec();
        if merges.is_empty() {
            return Ok(Self::default());
        }
        let by_name = nodes.iter().map(|node| (node.name.as_str(), node)).collect();
        let mut dataflow = Self { nodes: by_name, facts: HashMap::new(), merges };
        let numbers: HashMap<_, _> =
            nodes.iter().enumerate().map(|(number, node)| (node.name.as_str(), number)).collect();
        let reads_from = |node: &NodeDef| {
            let sources = node
                .inputs
                .iter()
                .filter_map(|input| numbers.get(Port::parse(input.trim_start_matches('^')).node));
            sources.copied().filter(|&source| nodes[source].op != "NextIteration").collect_vec()
        };
        let order = dependencies_first(&nodes.iter().map(reads_from).collect_vec(), 0..nodes.len())
            .map_err(|cycle| cycle_error(cycle.iter().map(|&number| nodes[number].name.as_str())))?;
        for node in order.into_iter().map(|number| &nodes[number]) {
            let facts = dataflow.derive(node);
            ensure!(facts.guards.len() <= MOST_GUARDS, "node {:?} lies within too many branches", node.name);
            dataflow.facts.insert(&node.name, facts);
        }
        Ok(dataflow)
    }

    fn derive(&self, node: &'a NodeDef) -> Facts<'a> {
        let forward = || node.ports().filter(|port| !self.has_op(port.node, "NextIteration"));
        let waits_for =
            node.inputs.iter().filter_map(|input| self.facts.get(input.strip_prefix('^')?)).collect_vec();
        let of_inputs = forward().map(|port| self.guards(port));
        let mut guards = match node.op.as_str() {
            "Merge" => of_inputs
                .reduce(|all, next| all.into_iter().filter(|guard| next.contains(guard)).collect())
                .unwrap_or_default(),
            _ => of_inputs.flatten().collect(),
        };
        guards.extend(waits_for.iter().flat_map(|facts| &facts.guards));
        let sources =
            || forward().filter_map(|port| self.facts.get(port.node)).chain(waits_for.iter().copied());
        let depth = sources().map(|facts| facts.depth).max().unwrap_or(0);
        Facts {
            guards: guards
                .into_iter()
                .unique()
                .sorted_by_key(|(port, value)| (port.node, port.index, *value))
                .collect(),
            depth: (depth + usize::from(node.op == "Enter")).saturating_sub(usize::from(node.op == "Exit")),
            level: sources().map(|facts| facts.level).max().unwrap_or(0) + usize::from(node.op == "Merge"),
        }
    }

    pub fn is_plain(&self) -> bool {
        self.merges.is_empty()
    }

    /// Whether the node runs exactly once in each run of the graph.
    pub fn always_runs(&self, name: &str) -> bool {
        self.facts.get(name).is_none_or(|facts| facts.guards.is_empty() && facts.depth == 0)
    }

    pub fn node(&self, name: &str) -> Option<&'a NodeDef> {
        self.nodes.get(name).copied()
    }

    pub fn facts(&self, node: &NodeDef) -> Facts<'a> {
        self.facts.get(node.name.as_str()).cloned().unwrap_or_default()
    }

    fn has_op(&self, name: &str, op: &str) -> bool {
        self.node(name).is_some_and(|node| node.op == op)
    }

    /// What gives a Switch its predicate, behind any Identity nodes.
    pub fn predicate(&self, switch: &'a NodeDef) -> Option<Port<'a>> {
        let behind =
            |port: &Port<'a>| self.node(port.node).filter(|node| node.op == "Identity")?.ports().next();
        std::iter::successors(switch.ports().nth(1), behind).last()
    }

    /// The LoopCond that a Switch obeys, if it is part of a loop.
    pub fn loop_condition(&self, switch: &'a NodeDef) -> Option<&'a NodeDef> {
        self.node(self.predicate(switch)?.node).filter(|node| node.op == "LoopCond")
    }

    /// The conditions under which a tensor exists.
    pub fn guards(&self, port: Port<'a>) -> Vec<Guard<'a>> {
        let Some(node) = self.node(port.node) else { return Vec::new() };
        let is_branching = node.op == "Switch" && self.loop_condition(node).is_none();
        let own = is_branching
            .then(|| self.predicate(node))
            .flatten()
            .map(|predicate| (predicate, port.index == 1));
        self.facts(node).guards.into_iter().chain(own).collect()
    }

    fn input_with_op(&self, node: &'a NodeDef, op: &str) -> Option<&'a NodeDef> {
        node.ports().filter_map(|port| self.node(port.node)).find(|source| source.op == op)
    }

    /// The loop's variable that a Merge stands for, if it does.
    pub fn variable(&self, merge: &'a NodeDef) -> Option<Variable<'a>> {
        let (enter, next) =
            (self.input_with_op(merge, "Enter")?, self.input_with_op(merge, "NextIteration")?);
        let Some(Value::Text(frame)) = enter.attribute("frame_name") else { return None };
        let (frame, initial, next) =
            (str::from_utf8(frame).ok()?, enter.ports().next()?, next.ports().next()?);
        Some(Variable { merge, frame, initial, next })
    }

    /// The variable whose last value an Exit gives, and the LoopCond that ends its loop.
    pub fn exited(&self, exit: &'a NodeDef) -> Option<(Variable<'a>, &'a NodeDef)> {
        let switch = self.input_with_op(exit, "Switch")?;
        self.variable(self.input_with_op(switch, "Merge")?).zip(self.loop_condition(switch))
    }

    /// The Merge nodes that `outputs` need.
    pub fn needed_merges(&self, outputs: &[Port]) -> Vec<&'a NodeDef> {
        let mut pending = outputs.iter().filter_map(|port| self.node(port.node)).collect_vec();
        let mut needed = HashSet::new();
        while let Some(node) = pending.pop() {
            if needed.insert(node.name.as_str()) {
                // A branch of constants reads its predicate only through control edges.
                let predicates = self.facts(node).guards.into_iter().map(|(predicate, _)| predicate);
                pending.extend(node.ports().chain(predicates).filter_map(|port| self.node(port.node)));
            }
        }
        self.merges.iter().copied().filter(|merge| needed.contains(merge.name.as_str())).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Variable<'a> {
    pub merge: &'a NodeDef,
    pub frame: &'a str,
    pub initial: Port<'a>,
    pub next: Port<'a>,
}
