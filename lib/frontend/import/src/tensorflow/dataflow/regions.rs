//! Copies the nodes of each branch and loop into a function.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::guards::{Dataflow, Guard, Variable};
use crate::tensorflow::proto::{
    AttrValue, Attribute, FunctionDef, Named, NodeDef, Returned, Signature, Value,
};
use crate::tensorflow::wiring::Port;

/// Starts the names of the functions that are made here. TensorFlow allows it in none of its own.
const RAISED: &str = "^";

pub fn is_raised(function: &str) -> bool {
    function.starts_with(RAISED)
}

const DEEPEST_NESTING: usize = 16;
/// A node may be copied into several functions, and again into those within them.
const MOST_COPIES: usize = 2_000_000;
const USE_FUNCTIONS: &str = "help: freeze the graph with lower_control_flow=False";

/// Where a walk from results back to arguments ends.
#[derive(Clone, Copy)]
enum Bound<'a> {
    Graph,
    /// At all that exists without this guard.
    Branch(Guard<'a>),
    /// At the variables and the Enter nodes.
    Frame,
}

#[derive(Clone)]
struct Region<'a> {
    bound: Bound<'a>,
    /// What holds in it and in the regions around it.
    assumed: Vec<Guard<'a>>,
    depth: usize,
}

impl<'a> Region<'a> {
    fn inner(&self, bound: Bound<'a>) -> Result<Self> {
        ensure!(self.depth < DEEPEST_NESTING, "control flow is nested more than {DEEPEST_NESTING} deep");
        let own = if let Bound::Branch(guard) = bound { Some(guard) } else { None };
        Ok(Self { bound, assumed: self.assumed.iter().copied().chain(own).collect(), depth: self.depth + 1 })
    }
}

/// The nodes that a region's results need.
#[derive(Default)]
struct Body<'a> {
    nodes: Vec<NodeDef>,
    /// What they read from outside the region.
    arguments: Vec<Port<'a>>,
    /// The result of an If or a While that each Merge has become.
    merged: HashMap<&'a str, String>,
    pending: Vec<Port<'a>>,
}

impl<'a> Body<'a> {
    fn add(&mut self, name: &str, op: &str, inputs: &[Port<'a>], attributes: Vec<Attribute>) {
        self.pending.extend(inputs);
        let inputs = inputs.iter().map(|port| port.name()).collect();
        self.nodes.push(NodeDef { name: name.to_owned(), op: op.to_owned(), inputs, attributes });
    }

    /// Records that the results of the node `call` stand for these Merge nodes.
    fn define(&mut self, call: &str, merges: impl Iterator<Item = &'a NodeDef>) {
        self.merged.extend(
            merges.enumerate().map(|(index, merge)| (merge.name.as_str(), Port::new(call, index).name())),
        );
    }

    fn add_result(&mut self, name: &str, merge: &NodeDef) -> Result<()> {
        let result = self
            .merged
            .get(merge.name.as_str())
            .with_context(|| format!("its branch or loop is irregular\n  {USE_FUNCTIONS}"))?;
        let inputs = vec![result.clone()];
        self.nodes.push(NodeDef {
            name: name.to_owned(),
            op: "Identity".to_owned(),
            inputs,
            attributes: Vec::new(),
        });
        Ok(())
    }
}

pub struct Raising<'a> {
    dataflow: &'a Dataflow<'a>,
    /// The variables of each frame, and the other Merge nodes by their level.
    variables: HashMap<&'a str, Vec<Variable<'a>>>,
    merges: HashMap<usize, Vec<&'a NodeDef>>,
    functions: Vec<FunctionDef>,
    copies: usize,
}

fn result_of(node: &NodeDef) -> Port<'_> {
    Port::new(&node.name, 0)
}

impl<'a> Raising<'a> {
    /// The nodes that `outputs` need, and the functions that those call.
    pub fn run(dataflow: &'a Dataflow<'a>, outputs: &[Port<'a>]) -> Result<(Vec<NodeDef>, Vec<FunctionDef>)> {
        let (mut variables, mut merges) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for merge in dataflow.needed_merges(outputs) {
            match dataflow.variable(merge) {
                Some(variable) => variables.entry(variable.frame).or_default().push(variable),
                None => merges.entry(dataflow.facts(merge).level).or_default().push(merge),
            }
        }
        let mut raising = Self { dataflow, variables, merges, functions: Vec::new(), copies: 0 };
        let body =
            raising.collect(&Region { bound: Bound::Graph, assumed: Vec::new(), depth: 0 }, outputs)?;
        Ok((body.nodes, raising.functions))
    }

    fn collect(&mut self, region: &Region<'a>, results: &[Port<'a>]) -> Result<Body<'a>> {
        let mut body = Body { pending: results.to_vec(), ..Body::default() };
        let mut copied = HashSet::new();
        while let Some(port) = body.pending.pop() {
            // Ordering the nodes reports one that is missing.
            let Some(node) = self.dataflow.node(port.node) else { continue };
            let is_outside = match region.bound {
                Bound::Graph => false,
                Bound::Frame => {
                    node.op == "Enter" || (node.op == "Merge" && self.dataflow.variable(node).is_some())
                }
                Bound::Branch(guard) => {
                    !results.contains(&port) && !self.dataflow.guards(port).contains(&guard)
                }
            };
            if is_outside && node.op != "Const" {
                body.arguments.push(port);
            } else if copied.insert(port.node) {
                self.copies += 1;
                ensure!(
                    self.copies <= MOST_COPIES,
                    "the branches and loops expand to over {MOST_COPIES} nodes"
                );
                self.copy(node, region, &mut body)
                    .with_context(|| format!("node {:?} ({})", node.name, node.op))?;
            }
        }
        Ok(body)
    }

    fn copy(&mut self, node: &'a NodeDef, region: &Region<'a>, body: &mut Body<'a>) -> Result<()> {
        let inputs = node.ports().collect_vec();
        match (node.op.as_str(), &inputs[..]) {
            ("Switch", &[data, _]) if self.is_decided(node, region) => {
                body.add(&node.name, "IdentityN", &[data, data], Vec::new())
            }
            ("LoopCond", _) => body.add(&node.name, "Identity", &inputs, Vec::new()),
            ("Exit", _) => {
                let (variable, condition) = self
                    .dataflow
                    .exited(node)
                    .with_context(|| format!("it ends no loop\n  {USE_FUNCTIONS}"))?;
                if !body.merged.contains_key(variable.merge.name.as_str()) {
                    self.add_loop(variable.frame, condition, region, body)?;
                }
                body.add_result(&node.name, variable.merge)?;
            }
            ("Merge", _) => match self.live_inputs(node, region)[..] {
                [only] => body.add(&node.name, "Identity", &[only], Vec::new()),
                _ => {
                    if !body.merged.contains_key(node.name.as_str()) {
                        self.add_branch(node, region, body)?;
                    }
                    body.add_result(&node.name, node)?;
                }
            },
            _ => body.add(&node.name, &node.op, &inputs, node.attributes.clone()),
        }
        Ok(())
    }

    /// Whether the region reads only that output of a Switch which exists there.
    fn is_decided(&self, switch: &'a NodeDef, region: &Region<'a>) -> bool {
        let predicate = self.dataflow.predicate(switch);
        let is_in_its_loop =
            matches!(region.bound, Bound::Frame) && self.dataflow.loop_condition(switch).is_some();
        is_in_its_loop || region.assumed.iter().any(|&(assumed, _)| Some(assumed) == predicate)
    }

    fn live_inputs(&self, merge: &'a NodeDef, region: &Region<'a>) -> Vec<Port<'a>> {
        let is_ruled_out = |&(predicate, value): &Guard<'a>| region.assumed.contains(&(predicate, !value));
        merge.ports().filter(|&port| !self.dataflow.guards(port).iter().any(is_ruled_out)).collect()
    }

    /// A predicate that rules out some inputs of a Merge if it holds, and all the others if not.
    fn deciding_predicate(&self, merge: &'a NodeDef, region: &Region<'a>) -> Option<Port<'a>> {
        let guards =
            self.live_inputs(merge, region).into_iter().map(|port| self.dataflow.guards(port)).collect_vec();
        let separates = |&(predicate, value): &Guard<'a>| {
            let count = |value| guards.iter().filter(|own| own.contains(&(predicate, value))).count();
            count(!value) > 0 && count(true) + count(false) == guards.len()
        };
        guards.first()?.iter().copied().find(separates).map(|(predicate, _)| predicate)
    }

    /// One If gives `merge` and the other results of its branches.
    fn add_branch(&mut self, merge: &'a NodeDef, region: &Region<'a>, body: &mut Body<'a>) -> Result<()> {
        let predicate = self.deciding_predicate(merge, region);
        let predicate =
            predicate.with_context(|| format!("no predicate tells its inputs apart\n  {USE_FUNCTIONS}"))?;
        let facts = self.dataflow.facts(merge);
        let belongs = |other: &&'a NodeDef| {
            self.dataflow.facts(other).guards == facts.guards
                && self.deciding_predicate(other, region) == Some(predicate)
        };
        let merges =
            self.merges.get(&facts.level).into_iter().flatten().copied().filter(belongs).collect_vec();
        let results = merges.iter().map(|merge| result_of(merge)).collect_vec();
        let mut side = |value| self.collect(&region.inner(Bound::Branch((predicate, value)))?, &results);
        let (yes, no) = (side(true)?, side(false)?);
        let arguments = yes.arguments.iter().chain(&no.arguments).copied().unique().collect_vec();
        let functions = vec![
            self.function("then_branch", yes, &arguments, &results),
            self.function("else_branch", no, &arguments, &results),
        ];
        let name = self.unused_name(format!("{}/If", merge.name));
        body.add(&name, "If", &[vec![predicate], arguments].concat(), functions);
        body.define(&name, merges.into_iter());
        Ok(())
    }

    fn add_loop(
        &mut self,
        frame: &str,
        condition: &'a NodeDef,
        region: &Region<'a>,
        body: &mut Body<'a>,
    ) -> Result<()> {
        let (variables, inner) =
            (self.variables.get(frame).cloned().unwrap_or_default(), region.inner(Bound::Frame)?);
        let mut results = variables.iter().map(|variable| variable.next).collect_vec();
        let (test, trip) = (self.collect(&inner, &[result_of(condition)])?, self.collect(&inner, &results)?);
        let mut arguments = variables.iter().map(|variable| result_of(variable.merge)).collect_vec();
        let mut inputs = variables.iter().map(|variable| variable.initial).collect_vec();
        // What enters without being a variable is carried unchanged.
        for &port in test.arguments.iter().chain(&trip.arguments).unique() {
            if let Some(enter) = self.dataflow.node(port.node).filter(|node| node.op == "Enter") {
                inputs.push(enter.ports().next().context("an Enter has no input")?);
                arguments.push(port);
                results.push(port);
            }
        }
        let functions = vec![
            self.function("cond", test, &arguments, &[result_of(condition)]),
            self.function("body", trip, &arguments, &results),
        ];
        let name = self.unused_name(format!("{frame}/While"));
        body.add(&name, "While", &inputs, functions);
        body.define(&name, variables.iter().map(|variable| variable.merge));
        Ok(())
    }

    fn unused_name(&self, mut name: String) -> String {
        while self.dataflow.node(&name).is_some() {
            name.push('_');
        }
        name
    }

    /// Makes a function of `body`, and gives the attribute by which a node calls it in this role.
    fn function(&mut self, role: &str, mut body: Body, arguments: &[Port], results: &[Port]) -> Attribute {
        // An argument's name cannot hold the number of an output, nor be that of a node in the function.
        let argument_name = |port: &Port| format!("{}#{}", port.node, port.index);
        let renamed: HashMap<_, _> =
            arguments.iter().map(|port| (port.name(), argument_name(port))).collect();
        let inside = |tensor: String| renamed.get(&tensor).cloned().unwrap_or(tensor);
        for input in body.nodes.iter_mut().flat_map(|node| &mut node.inputs) {
            *input = inside(std::mem::take(input));
        }
        let returned = |(index, port): (usize, &Port)| Returned {
            output: index.to_string(),
            tensor: inside(port.name()),
        };
        let name = format!("{RAISED}{}", self.functions.len());
        let signature = Signature {
            name: name.clone(),
            inputs: arguments.iter().map(|port| Named { name: argument_name(port) }).collect(),
            outputs: (0..results.len()).map(|index| Named { name: index.to_string() }).collect(),
        };
        body.nodes.reverse();
        self.functions.push(FunctionDef {
            signature,
            nodes: body.nodes,
            returned: results.iter().enumerate().map(returned).collect(),
        });
        Attribute {
            name: role.to_owned(),
            holder: AttrValue { value: Some(Value::Function(Named { name })) },
        }
    }
}
