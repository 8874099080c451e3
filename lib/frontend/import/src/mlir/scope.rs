//! Imports the ops of a block, and keeps what each of its values has become.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use ge_ir::{Block, Operation, Value};
use ge_ops::Predicate;
use ge_tensor::{Dim, format_shape};
use itertools::{Itertools, izip};

use super::node::Node;
use super::program::Program;
use super::{liveness, names, table, types};
use crate::diagnostics::misfit;
use crate::draft::{Expr, Source, ValueId};

pub struct Scope<'a> {
    pub program: &'a Program<'a>,
    outer: Option<&'a Scope<'a>>,
    values: HashMap<Value<'a>, ValueId>,
    /// Whether a run may skip it.
    is_conditional: bool,
    /// In the body of an op on single elements, a value stands for all elements at once.
    is_scalar_body: bool,
    /// In a linalg op: the position along each of its loops.
    pub positions: &'a [Expr<'a>],
}

impl<'a> Scope<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let values = HashMap::new();
        Self { program, outer: None, values, is_conditional: false, is_scalar_body: false, positions: &[] }
    }

    pub fn inner(&'a self) -> Self {
        Self { outer: Some(self), values: HashMap::new(), ..*self }
    }

    pub fn conditional(&'a self) -> Self {
        Self { is_conditional: true, ..self.inner() }
    }

    pub fn value(&self, value: Value<'a>) -> Result<Expr<'a>> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        let id =
            scopes.find_map(|scope| scope.values.get(&value)).context("a value is used out of its reach")?;
        Ok(self.program.draft.expr(*id))
    }

    /// What the block yields for these arguments.
    pub fn run(&self, block: Block<'a>, arguments: &[Expr<'a>]) -> Result<Vec<Expr<'a>>> {
        let expected = block.argument_count();
        ensure!(arguments.len() == expected, "a region takes {expected} values, not {}", arguments.len());
        let bindings = izip!(block.arguments(), arguments.iter().copied()).collect_vec();
        self.evaluate(block, &bindings, &liveness::yielded(block))
    }

    /// Some values of a block, given some others.
    pub fn evaluate(
        &self,
        block: Block<'a>,
        bindings: &[(Value<'a>, Expr<'a>)],
        roots: &[Value<'a>],
    ) -> Result<Vec<Expr<'a>>> {
        let mut scope = self.inner();
        scope.is_scalar_body |= liveness::has_scalar_body(block.parent());
        scope.values.extend(bindings.iter().map(|&(value, expr)| (value, expr.id())));
        let given = bindings.iter().map(|&(value, _)| value).filter(|value| value.defining_op().is_some());
        for op in liveness::needed(block, roots, &given.collect_vec()).0 {
            let results = scope.import(op)?;
            scope.values.extend(izip!(op.results(), results));
        }
        roots.iter().map(|&root| Ok(self.program.draft.expr(scope.value(root)?.id()))).collect()
    }

    fn import(&self, op: Operation<'a>) -> Result<Vec<ValueId>> {
        let inputs: Vec<_> = op.operands().into_iter().map(|operand| self.value(operand)).try_collect()?;
        let entry = table::find(op).with_context(|| format!("{} is not supported", op.name()))?;
        let run = |inputs: &[Expr]| {
            let results = entry.importer.run(Node { op, scope: self, inputs })?;
            ensure!(results.len() == op.result_count(), "it should have {} results", results.len());
            Ok(results.into_iter().map(Expr::id).collect_vec())
        };
        if self.is_scalar_body {
            let help = "help: move it out of the body, or choose with a select";
            ensure!(
                entry.works_on_elements,
                "its body has {}, which is no formula on elements\n  {help}",
                op.name()
            );
            return run(&inputs).with_context(|| format!("{} in its body", op.name()));
        }
        let (draft, (name, op_type)) = (self.program.draft, names::node_of(op));
        let origin = self.program.origins.get(&op).copied();
        let source = Source { name: name.to_owned(), op_type: op_type.to_owned(), origin };
        let results = draft.within_source(source, || {
            let results = run(&if entry.works_on_elements { self.alike(&inputs)? } else { inputs.clone() })?;
            izip!(results, op.results())
                .map(|(id, result)| Ok(self.as_declared(draft.expr(id), result)?.id()))
                .collect()
        });
        results.map_err(|error| names::blame(op, error, &inputs))
    }

    /// The operands of an element-wise op have one shape, but for those of rank 0.
    fn alike(&self, inputs: &[Expr<'a>]) -> Result<Vec<Expr<'a>>> {
        let tensors = inputs.iter().filter(|input| input.rank() > 0);
        let Some(shape) = tensors.min_by_key(|input| input.ty().symbols().len()).map(|model| model.shape())
        else {
            return Ok(inputs.to_vec());
        };
        inputs
            .iter()
            .map(|&input| if input.rank() == 0 { Ok(input) } else { self.with_shape(input, &shape) })
            .collect()
    }

    fn as_declared(&self, value: Expr<'a>, declared: Value<'a>) -> Result<Expr<'a>> {
        let ty = declared.ty();
        let sizes = types::sizes(ty);
        let fits = types::dtype(ty)? == value.dtype() && sizes.len() == value.rank();
        ensure!(fits, "it gives {}, but its result is declared as {ty}", value.ty());
        let size = |(declared, own): (Option<usize>, Dim)| declared.map_or(own, Dim::from);
        self.with_shape(value, &izip!(sizes, value.shape()).map(size).collect_vec())
    }

    /// The value in the words of a shape that it must have.
    pub fn with_shape(&self, value: Expr<'a>, shape: &[Dim]) -> Result<Expr<'a>> {
        let complaint = || format!("{} should have the shape {}", value.ty(), format_shape(shape));
        ensure!(value.rank() == shape.len(), misfit(complaint()));
        for (own, wanted) in izip!(value.shape(), shape).filter(|(own, wanted)| own != *wanted) {
            self.require_equal(own, wanted.clone(), complaint())?;
        }
        value.reshape(shape)
    }

    pub fn require_equal(&self, a: Dim, b: Dim, complaint: String) -> Result<()> {
        if !self.is_conditional {
            self.program.equal_sizes.borrow_mut().push((a.clone(), b.clone()));
        }
        self.program.draft.require(a, Predicate::Eq, b, complaint)
    }
}
