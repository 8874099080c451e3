//! Function calls, branches and loops.

use anyhow::{Context, Result, ensure};
use ge_tensor::DType;

use crate::draft::{Expr, Step};
use crate::tensorflow::node::Node;
use crate::tensorflow::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::many("If", branch),
    Importer::many("PartitionedCall", |n| n.call("f", n.inputs())),
    Importer::many("StatefulPartitionedCall", |n| n.call("f", n.inputs())),
    Importer::many("StatelessIf", branch),
    Importer::many("StatelessWhile", repeat),
    Importer::many("While", repeat),
];

fn truth(value: Expr) -> Result<Expr> {
    value.cast(DType::Bool).reshape(&[])
}

fn branch(node: Node) -> Result<Vec<Expr>> {
    let name = |taken| if taken { "then_branch" } else { "else_branch" };
    // Only one branch is imported if the condition is constant.
    [true, false].into_iter().for_each(|taken| node.without_effect(name(taken)));
    node.draft().branch(truth(node.input(0)?)?, &|taken| node.call(name(taken), &node.inputs()[1..]))
}

fn repeat<'d>(node: Node<'d>) -> Result<Vec<Expr<'d>>> {
    let holds =
        |values: &[Expr<'d>]| truth(*node.call("cond", values)?.first().context("cond has no result")?);
    let results =
        node.draft().repeat_while(None, Some(holds(node.inputs())?), node.inputs(), &|_, carried| {
            let next = node.call("body", carried)?;
            ensure!(
                next.len() == carried.len(),
                "the body gives {} values for {}",
                next.len(),
                carried.len()
            );
            let continues = holds(&next)?;
            Ok(Step::new(next, Vec::new()).continuing_if(continues))
        })?;
    Ok(results.carried)
}
