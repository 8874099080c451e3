//! The loops of a generic, and its body as a formula over some of them.

use anyhow::{Context, Result, bail, ensure};
use ge_ir::affine::{self, Map};
use ge_ir::{Attribute, Block, Value};
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use crate::draft::{Expr, Label, Labelled};
use crate::mlir::liveness;
use crate::mlir::node::Node;
use crate::mlir::ops::arith::evaluate_affine;

/// An operand, and a formula over the loops for each of its axes.
#[derive(Clone)]
pub struct Access<'a> {
    pub tensor: Expr<'a>,
    pub indices: Vec<affine::Expr>,
    /// Its element in the body.
    pub element: Value<'a>,
}

/// A loop's label is its number.
#[derive(Clone)]
pub struct Nest<'a> {
    pub node: Node<'a>,
    pub body: Block<'a>,
    pub yielded: Vec<Value<'a>>,
    pub sizes: Vec<Dim>,
    is_reduction: Vec<bool>,
    /// The inputs, and then the initial values of the results.
    pub accesses: Vec<Access<'a>>,
}

pub struct Output<'a> {
    pub index: usize,
    pub initial: Expr<'a>,
    /// The loop of each axis. One that no loop follows has size 1, and a label beyond the loops'.
    pub loops: Vec<Label>,
}

impl<'a> Nest<'a> {
    pub fn new(node: Node<'a>) -> Result<Self> {
        let (body, maps) = (node.block(0)?, node.attr::<Vec<Map>>("indexing_maps")?);
        let kinds = node.attr::<Vec<Attribute>>("iterator_types")?;
        let access = |(&tensor, map, element): (_, Map, _)| Access { tensor, indices: map.results, element };
        let mut accesses = izip!(node.inputs, maps, body.arguments()).map(access).collect_vec();

        let size = |number| {
            let axes = accesses.iter().flat_map(|access| izip!(&access.indices, access.tensor.shape()));
            let sizes =
                axes.filter(|(index, _)| **index == affine::Expr::Operand(number)).map(|(_, size)| size);
            sizes
                .min_by_key(Dim::formula_size)
                .with_context(|| format!("no operand gives loop {number} its size"))
        };
        let sizes: Vec<_> = (0..kinds.len()).map(size).try_collect()?;
        for Access { tensor, indices, .. } in &mut accesses {
            let size = |(index, own): (&affine::Expr, Dim)| match index {
                affine::Expr::Operand(number) => sizes[*number].clone(),
                _ => own,
            };
            *tensor =
                node.scope.with_shape(*tensor, &izip!(&*indices, tensor.shape()).map(size).collect_vec())?;
        }
        let is_reduction = kinds.iter().map(|kind| kind.to_string().contains("reduction")).collect();
        Ok(Self { node, body, yielded: liveness::yielded(body), sizes, is_reduction, accesses })
    }

    pub fn outputs(&self) -> &[Access<'a>] {
        &self.accesses[self.accesses.len() - self.yielded.len()..]
    }

    pub fn output(&self, index: usize) -> Result<Output<'a>> {
        let Access { tensor: initial, indices, .. } = &self.outputs()[index];
        let label = |(axis, index): (usize, &affine::Expr)| match index {
            affine::Expr::Operand(number) => Some(*number),
            affine::Expr::Constant(0) if initial.dim(axis).is_one() => Some(self.sizes.len() + axis),
            _ => None,
        };
        let loops: Option<Vec<_>> = indices.iter().enumerate().map(label).collect();
        match loops.filter(|loops| loops.iter().all_unique()) {
            Some(loops) => Ok(Output { index, initial: *initial, loops }),
            None => bail!(
                "the map of result {index} must give each axis a loop of its own\n  \
                 help: compute a dense result, and place it with tensor.insert_slice"
            ),
        }
    }

    /// The loops whose trips all meet in one element of the result. There are none if that is one trip.
    pub fn reduced_loops(&self, output: &Output) -> Result<Vec<Label>> {
        let reduced = (0..self.sizes.len()).filter(|number| !output.loops.contains(number)).collect_vec();
        if let Some(stray) =
            reduced.iter().find(|&&number| !self.is_reduction[number] && !self.sizes[number].is_one())
        {
            bail!(
                "the parallel loop {stray} writes each element of result {} many times\n  help: make it a reduction",
                output.index
            );
        }
        Ok(if reduced.iter().all(|&number| self.sizes[number].is_one()) { Vec::new() } else { reduced })
    }

    /// The operands that a value of the body depends on, by number, and the loops that it asks the position in.
    pub fn sources(&self, value: Value<'a>) -> Result<(Vec<usize>, Vec<Label>)> {
        let (ops, used) = liveness::needed(self.body, &[value], &[]);
        let asked =
            ops.into_iter().filter(|op| op.name() == "linalg.index").map(|op| op.required_attribute("dim"));
        Ok((
            self.accesses.iter().positions(|access| used.contains(&access.element)).collect(),
            asked.try_collect()?,
        ))
    }

    /// The loops that these values vary along, in the order of their operand with the most axes.
    pub fn loops_of(&self, values: &[Value<'a>]) -> Result<Vec<Label>> {
        let (mut operands, mut asked) = (Vec::new(), Vec::new());
        for &value in values {
            let sources = self.sources(value)?;
            operands.extend(sources.0.into_iter().map(|number| &self.accesses[number]));
            asked.extend(sources.1);
        }
        operands.sort_by_key(|access| std::cmp::Reverse(access.indices.len()));
        let read = operands.into_iter().flat_map(|access| &access.indices).flat_map(loops_in);
        Ok(read.chain(asked).unique().collect())
    }

    /// A value of the body for all trips at once. Its axes follow `loops`, and have size 1 where it does not
    /// vary. Any other loop stays at its first trip.
    pub fn compute(&self, value: Value<'a>, loops: &[Label]) -> Result<Labelled<'a>> {
        let draft = self.node.draft();
        let position = |(number, size): (usize, &Dim)| match loops.iter().position(|&label| label == number) {
            Some(axis) => draft.positions(loops.len(), axis, size.clone()),
            None => Ok(draft.scalar(DType::I64, 0)),
        };
        let positions: Vec<_> = self.sizes.iter().enumerate().map(position).try_collect()?;
        let read = |number: usize| {
            let Access { tensor, indices, element } = &self.accesses[number];
            let coordinate = |index| evaluate_affine(draft, index, &|number| Ok(positions[number]));
            anyhow::Ok((
                *element,
                tensor.elements_at(&indices.iter().map(coordinate).collect::<Result<Vec<_>>>()?)?,
            ))
        };
        let elements: Vec<_> = self.sources(value)?.0.into_iter().map(read).try_collect()?;
        let mut scope = self.node.scope.inner();
        scope.positions = &positions;
        let result = draft.expr(scope.evaluate(self.body, &elements, &[value])?[0].id());
        ensure!(result.rank() <= loops.len(), "its body computes on tensors, and not on their elements");
        Labelled::new(result.with_rank(loops.len())?, loops.iter().copied())
    }

    /// As [`Self::compute`], with the full size on each axis.
    pub fn compute_fully(&self, value: Value<'a>, loops: &[Label]) -> Result<Labelled<'a>> {
        let computed = self.compute(value, loops)?;
        let shape = loops.iter().map(|&number| self.sizes[number].clone()).collect_vec();
        Ok(Labelled { value: computed.value.broadcast_to(&shape)?, ..computed })
    }
}

pub fn loops_in(index: &affine::Expr) -> Vec<Label> {
    match index {
        affine::Expr::Constant(_) => Vec::new(),
        affine::Expr::Operand(number) => vec![*number],
        affine::Expr::Binary(_, operands) => [loops_in(&operands.0), loops_in(&operands.1)].concat(),
    }
}
