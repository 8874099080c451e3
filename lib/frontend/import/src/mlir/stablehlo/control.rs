//! Branches, loops and calls.

use anyhow::{Context, Result, bail, ensure};
use ge_ir::{Attribute, Operation, Value};
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use crate::CustomOp;
use crate::draft::{Expr, Step};
use crate::mlir::liveness::yielded;
use crate::mlir::node::Node;
use crate::mlir::ops::control::{assert, call};
use crate::mlir::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::many("stablehlo.if", |n| {
        n.draft().branch(n.input(0)?.reshape(&[])?, &|taken| n.run_conditionally(usize::from(!taken), &[]))
    }),
    Importer::many("stablehlo.case", |n| case(n, 0, n.op.region_count())),
    Importer::many("stablehlo.while", repeat),
    Importer::many("stablehlo.composite", call),
    Importer::many("stablehlo.custom_call", custom_call).note("of sharding, shape assertions and custom ops"),
    Importer::many("stablehlo.optimization_barrier", |n| Ok(n.inputs.to_vec())),
    Importer::new("sdy.sharding_constraint", |n| n.input(0)),
];

/// Chooses among the regions from `first` up to `end` by halves. An index that is out of range takes the last.
fn case(n: Node<'_>, first: usize, end: usize) -> Result<Vec<Expr<'_>>> {
    if end <= first + 1 {
        return n.run_conditionally(first, &[]);
    }
    let (index, middle) = (n.input(0)?.reshape(&[])?, (first + end) / 2);
    let is_early = index.ge(0) & index.lt(middle as i64);
    n.draft().branch(is_early, &|taken| if taken { case(n, first, middle) } else { case(n, middle, end) })
}

fn repeat<'a>(n: Node<'a>) -> Result<Vec<Expr<'a>>> {
    let (arguments, results) = (n.block(1)?.arguments(), yielded(n.block(1)?));
    ensure!([arguments.len(), results.len()] == [n.inputs.len(); 2], "its body must carry each operand");
    // The loop takes all that its body reads, weights too. What never changes is not carried.
    let counter = Counter::find(n)?;
    let is_carried = |&index: &usize| {
        arguments[index] != results[index] && counter.as_ref().is_none_or(|counter| counter.index != index)
    };
    let carried = (0..arguments.len()).filter(is_carried).collect_vec();
    let all = |values: &[Expr<'a>], trips: Expr<'a>| {
        let mut all = n.inputs.to_vec();
        izip!(&carried, values).for_each(|(&index, &value)| all[index] = value);
        if let Some(Counter { index, .. }) = counter {
            all[index] = all[index] + trips.cast(all[index].dtype());
        }
        all
    };
    let only_carried = |all: &[Expr<'a>]| carried.iter().map(|&index| all[index]).collect_vec();
    let test =
        |all: &[Expr<'a>]| n.run_conditionally(0, all)?.first().context("it has no condition")?.reshape(&[]);
    let trip = |trips: Expr<'a>, values: &[Expr<'a>]| {
        let next = only_carried(&n.run_conditionally(1, &all(values, trips))?);
        let continues = counter.is_none().then(|| test(&all(&next, trips))).transpose()?;
        Ok(continues.into_iter().fold(Step::new(next, Vec::new()), Step::continuing_if))
    };
    let trips = counter.as_ref().map(|counter| counter.trips);
    let condition = counter.is_none().then(|| test(n.inputs)).transpose()?;
    let last = n.draft().repeat_while(trips, condition, &only_carried(n.inputs), &trip)?;
    Ok(all(&last.carried, trips.unwrap_or_else(|| n.draft().dim(Dim::ZERO))))
}

/// A carried value that goes up by 1 while it is below a bound, as in JAX's `scan` and `fori_loop`.
struct Counter<'a> {
    index: usize,
    trips: Expr<'a>,
}

impl<'a> Counter<'a> {
    fn find(n: Node<'a>) -> Result<Option<Self>> {
        let (test, body) = (n.block(0)?, n.block(1)?);
        let operands = |value: Value<'a>, name: &str| {
            value.defining_op().filter(|op| op.name() == name).map(Operation::operands).unwrap_or_default()
        };
        let [condition] = yielded(test)[..] else { return Ok(None) };
        let [counter, bound] = operands(condition, "stablehlo.compare")[..] else { return Ok(None) };
        let place = |value| {
            test.arguments()
                .iter()
                .position(|&argument| argument == value)
                .filter(|&index| index < n.inputs.len())
        };
        let Some(index) = place(counter) else { return Ok(None) };
        let next = yielded(body);
        let [before, step] = operands(next[index], "stablehlo.add")[..] else { return Ok(None) };

        let constant = |block, value: Value<'a>| {
            let is_constant = value.defining_op().is_some_and(|op| op.name() == "stablehlo.constant");
            is_constant.then(|| anyhow::Ok(n.scope.evaluate(block, &[], &[value])?[0])).transpose()
        };
        let unchanged =
            place(bound).filter(|&index| next[index] == body.argument(index)).map(|index| n.inputs[index]);
        let (Some(bound), Some(step)) =
            (unchanged.or(constant(test, bound)?).or(n.scope.value(bound).ok()), constant(body, step)?)
        else {
            return Ok(None);
        };
        let comparison = Node { op: condition.defining_op().unwrap_or(n.op), ..n };
        let counts_up = comparison.keyword("comparison_direction")?.as_deref() == Some("LT")
            && before == body.argument(index)
            && step.as_size()? == Some(Dim::ONE)
            && matches!(step.dtype(), DType::I32 | DType::I64)
            && bound.rank() == 0;
        let trips = || (bound.cast(DType::I64) - n.inputs[index].cast(DType::I64)).max(0);
        Ok(counts_up.then(|| Self { index, trips: trips() }))
    }
}

fn custom_call(n: Node<'_>) -> Result<Vec<Expr<'_>>> {
    let target: &str = n.attr("call_target_name")?;
    if let Some(provider) = n.scope.program.options.provider_of("", target) {
        let settings = n.optional::<Attribute>("backend_config")?.or(n.optional("mhlo.backend_config")?);
        let settings =
            settings.map(|settings| settings.to_string()).filter(|text| !matches!(&**text, "\"\"" | "{}"));
        let attributes =
            settings.into_iter().map(|text| ("backend_config".to_owned(), text.into())).collect();
        let op = CustomOp { op_type: target.to_owned(), domain: String::new(), attributes };
        return Ok(n
            .draft()
            .provided(provider, op, n.inputs)?
            .into_iter()
            .map(|id| n.draft().expr(id))
            .collect());
    }
    match target {
        "Sharding" | "LayoutConstraint" | "annotate_device_placement" => Ok(n.inputs.to_vec()),
        "shape_assertion" => {
            assert(n, n.optional("error_message")?.unwrap_or("the sizes do not suit the model"))
        }
        _ => {
            bail!("it calls {target:?}, which is no op of StableHLO\n  help: implement it with --custom-ops")
        }
    }
}
