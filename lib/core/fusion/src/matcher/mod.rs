//! Finds where a rule's pattern matches: topology first, then attributes, shapes and types.
//!
//! The search starts once from each node and only ever looks at its surroundings, with a bounded
//! effort, so its time is linear in the size of the graph.

mod unit;

use std::collections::HashSet;

use ge_ops::Op;
use ge_tensor::DType;
use itertools::Itertools;
use unit::{Direction, Unit, Units};

use crate::rules::{Attribute, Constraints, Pattern, Rule, Step};
use crate::{Graph, NodeId, ValueId};

/// How many units may be tried for the matches that start at one node.
const EFFORT_PER_NODE: usize = 4096;
const MATCHES_PER_NODE: usize = 8;

pub struct Matcher<'a> {
    graph: &'a Graph,
    units: Units<'a>,
}

#[derive(Default)]
pub struct Found {
    /// The sorted nodes of each match, without aliases.
    pub matches: Vec<Vec<NodeId>>,
    /// The first nodes that only the rule's check turned down, and its reason.
    pub rejected: Option<(Vec<NodeId>, String)>,
}

impl<'a> Matcher<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self { graph, units: Units::new(graph) }
    }

    pub fn find(&self, rule: &Rule) -> Found {
        let mut all = Found::default();
        let Some(Pattern { steps }) = &rule.pattern else { return all };
        let mut seen = HashSet::new();
        for node in self.graph.node_ids() {
            let mut search = Search {
                matcher: self,
                rule,
                steps,
                chosen: Vec::new(),
                effort: EFFORT_PER_NODE,
                found: Found::default(),
            };
            search.try_each(self.units.starting_at(node, &steps[0], Direction::Forward, rule.is_built_in));
            all.matches.extend(search.found.matches.into_iter().filter(|nodes| seen.insert(nodes.clone())));
            all.rejected = all.rejected.or(search.found.rejected);
        }
        all
    }

    fn meets_constraints(&self, constraints: &Constraints, nodes: &[NodeId]) -> bool {
        constraints.max_hidden_dim.is_none_or(|most| self.last_axes_are_within(nodes, most))
            && constraints.supported_dtypes.as_ref().is_none_or(|supported| self.reads_only(nodes, supported))
    }

    fn last_axes_are_within(&self, nodes: &[NodeId], most: usize) -> bool {
        let graph = self.graph;
        let operands = nodes.iter().flat_map(|&node| graph.node(node).inputs.iter().copied());
        // Weights may be stored transposed, and their sizes show in the other tensors anyway.
        let varying = operands.filter(|&value| !graph.is_constant(value));
        let mut tensors = varying.chain(nodes.iter().map(|&node| graph.output(node)));
        tensors.all(|value| graph.ty(value).shape.last().is_none_or(|size| size.always_le(most)))
    }

    fn reads_only(&self, nodes: &[NodeId], supported: &[DType]) -> bool {
        let graph = self.graph;
        let is_outside =
            |root: &ValueId| graph.producer(*root).is_none_or(|producer| !nodes.contains(&producer));
        let narrowed = self.narrowed(nodes, supported);
        let others = nodes.iter().filter(|node| !narrowed.contains(node));
        let read = others.flat_map(|&node| graph.stored_inputs(node)).filter(is_outside);
        // A list of floats says nothing about indices and masks.
        let matters = |dtype: &DType| dtype.is_float() || supported.iter().any(|listed| !listed.is_float());
        read.map(|root| graph.ty(root).dtype).filter(matters).all(|dtype| supported.contains(&dtype))
    }

    /// The nodes that lead only to casts that mixed precision added, to one of these types.
    ///
    /// A model's f32 input is narrowed as late as possible, so what comes before stands for that type.
    fn narrowed(&self, nodes: &[NodeId], supported: &[DType]) -> Vec<NodeId> {
        let graph = self.graph;
        let mut narrowed = Vec::new();
        for &node in nodes.iter().rev() {
            let narrows =
                matches!(graph.op(node), Some(Op::Cast(to)) if to.is_half() && supported.contains(to));
            let readers = graph.readers(graph.output(node));
            let leads_there = !readers.is_empty() && readers.iter().all(|reader| narrowed.contains(reader));
            if leads_there || narrows && graph.name(node).is_none() {
                narrowed.push(node);
            }
        }
        narrowed
    }
}

/// Backtracking over the steps, from one node.
struct Search<'a> {
    matcher: &'a Matcher<'a>,
    rule: &'a Rule,
    steps: &'a [Step],
    /// A unit for each of the first steps.
    chosen: Vec<Unit>,
    effort: usize,
    found: Found,
}

impl Search<'_> {
    fn try_each(&mut self, candidates: Vec<Unit>) {
        for unit in candidates {
            if self.effort == 0 || self.found.matches.len() == MATCHES_PER_NODE {
                return;
            }
            self.effort -= 1;
            self.chosen.push(unit);
            if self.last_fits() {
                match self.steps.get(self.chosen.len()) {
                    Some(step) => self.try_each(self.candidates(step)),
                    None => self.record(),
                }
            }
            self.chosen.pop();
        }
    }

    /// The units next to one that is chosen, in the way that the pattern asks for.
    fn candidates(&self, step: &Step) -> Vec<Unit> {
        let (units, exact) = (&self.matcher.units, self.rule.is_built_in);
        let placed = || self.steps.iter().zip(&self.chosen);
        let mut candidates = Vec::new();
        let neighbour = if let Some((_, producer)) = placed().find(|(other, _)| other.feeds(step)) {
            candidates.extend(producer.outputs.iter().flat_map(|&value| units.reading(value, step, exact)));
            producer
        } else if let Some((_, consumer)) = placed().find(|(other, _)| step.feeds(other)) {
            candidates.extend(consumer.inputs.iter().flat_map(|&value| units.making(value, step, exact)));
            consumer
        } else {
            let (_, sibling) =
                placed().find(|(other, _)| step.shares_a_name(other)).expect("steps are joined");
            let shared = sibling.inputs.iter().map(|&value| units.origin(value));
            return shared.flat_map(|value| units.reading(value, step, exact)).collect();
        };
        // A node that was folded into its neighbour shares that one's ops.
        candidates.extend(neighbour.nodes.iter().flat_map(|&node| units.of_sources(node, step, exact)));
        candidates
    }

    fn last_fits(&self) -> bool {
        let (last, earlier) = self.chosen.split_last().expect("a unit was chosen");
        let step = &self.steps[earlier.len()];
        let fits = |(other_step, other): (&Step, &Unit)| {
            if other.nodes.iter().any(|node| last.nodes.contains(node)) {
                return last.is_folded_with(other) && (step.feeds(other_step) || other_step.feeds(step));
            }
            self.flows((other_step, other), (step, last))
                && self.flows((step, last), (other_step, other))
                && self.shares_inputs((step, last), (other_step, other))
        };
        self.steps.iter().zip(earlier).all(fits) && self.meets_step(step, last)
    }

    /// Whether the consumer reads each of the producer's outputs that it names.
    fn flows(&self, (producing, producer): (&Step, &Unit), (consuming, consumer): (&Step, &Unit)) -> bool {
        let wires =
            consuming.inputs.iter().positions(|name| !name.is_empty() && producing.outputs.contains(name));
        wires.into_iter().all(|position| {
            let operands = consumer.operands(position).iter();
            let mut upstream = operands.flat_map(|&operand| self.matcher.units.upstream(operand));
            upstream.any(|value| producer.outputs.contains(&value))
        })
    }

    /// Whether inputs of one name are one value.
    fn shares_inputs(
        &self,
        (first_step, first): (&Step, &Unit),
        (second_step, second): (&Step, &Unit),
    ) -> bool {
        let origins = |unit: &Unit, position| {
            unit.operands(position).iter().map(|&value| self.matcher.units.origin(value)).collect_vec()
        };
        first_step.inputs.iter().enumerate().filter(|(_, name)| !name.is_empty()).all(|(position, name)| {
            let mut others = second_step.inputs.iter().positions(|other| other == name);
            others.all(|other| {
                origins(second, other).iter().any(|value| origins(first, position).contains(value))
            })
        })
    }

    fn meets_step(&self, step: &Step, unit: &Unit) -> bool {
        let graph = self.matcher.graph;
        let holds_on = |attribute: &(Attribute, Vec<f64>), node: NodeId| {
            let rank = graph.node(node).inputs.first().map_or(0, |&input| graph.ty(input).rank());
            graph.op(node).is_some_and(|op| attribute.0.holds(&attribute.1, op, rank))
        };
        let holds =
            |attribute| unit.nodes.is_empty() || unit.nodes.iter().any(|&node| holds_on(attribute, node));
        step.attributes.iter().all(holds)
            && unit.outputs.iter().any(|&value| step.allows_result(graph.ty(value)))
    }

    fn record(&mut self) {
        let Matcher { graph, units } = self.matcher;
        let core: Vec<NodeId> = self.chosen.iter().flat_map(|unit| unit.nodes.iter().copied()).collect();
        let mut nodes = core.clone();
        for &operand in core.iter().flat_map(|&node| &graph.node(node).inputs) {
            let glue = units.upstream(operand).filter_map(|value| graph.producer(value)).collect_vec();
            nodes.extend(&glue[..glue.iter().position(|node| core.contains(node)).unwrap_or(0)]);
        }
        let nodes = nodes.into_iter().filter(|&node| graph.needs_task(node)).sorted().dedup().collect_vec();
        let is_new = !nodes.is_empty() && !self.found.matches.contains(&nodes);
        if !is_new || !self.matcher.meets_constraints(&self.rule.constraints, &nodes) {
            return;
        }
        match self.rule.check.map_or(Ok(()), |check| check(graph, &nodes)) {
            Ok(()) => self.found.matches.push(nodes),
            Err(reason) => {
                self.found.rejected.get_or_insert((nodes, reason));
            }
        }
    }
}
