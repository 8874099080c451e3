//! Function calls, branches and loops.

use anyhow::{Context, Result, ensure};
use ge_tensor::{DType, TensorType};
use itertools::{Itertools, izip};

use super::lists::{is_blank, settled};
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
    let (condition, arguments) = (truth(node.input(0)?)?, &node.inputs()[1..]);
    // A list that only one branch writes gets the shape of its elements from there.
    let mut written = [Vec::new(), Vec::new()];
    if arguments.iter().copied().any(is_blank) {
        for taken in [false, true] {
            written[usize::from(taken)] = node.draft().preview(|| node.call(name(taken), arguments))?;
        }
    }
    node.draft().branch(condition, &|taken| {
        with_lists_settled(&node.call(name(taken), arguments)?, &written[usize::from(!taken)])
    })
}

fn with_lists_settled<'d>(values: &[Expr<'d>], types: &[Option<TensorType>]) -> Result<Vec<Expr<'d>>> {
    let like = |index: usize| types.get(index).and_then(Option::as_ref);
    values.iter().enumerate().map(|(index, &value)| settled(value, like(index))).collect()
}

fn repeat<'d>(node: Node<'d>) -> Result<Vec<Expr<'d>>> {
    let (draft, mut initial) = (node.draft(), node.inputs().to_vec());
    if initial.iter().copied().any(is_blank) {
        initial = with_lists_settled(&initial, &draft.preview(|| node.call("body", node.inputs()))?)?;
    }
    // TensorFlow carries all that a body reads. Weights and sizes must stay the constants that they are.
    let is_fixed = node.passed_through("body")?;
    ensure!(
        is_fixed.len() == initial.len(),
        "the body gives {} values for {}",
        is_fixed.len(),
        initial.len()
    );
    let changing = |all: &[Expr<'d>]| {
        izip!(all, &is_fixed).filter(|(_, is_fixed)| !**is_fixed).map(|(&value, _)| value).collect_vec()
    };
    let with_fixed = |carried: &[Expr<'d>]| {
        let mut all = initial.clone();
        izip!(is_fixed.iter().positions(|is_fixed| !is_fixed), carried)
            .for_each(|(index, &value)| all[index] = value);
        all
    };
    let holds =
        |values: &[Expr<'d>]| truth(*node.call("cond", values)?.first().context("cond has no result")?);
    let results = draft.repeat_while(None, Some(holds(&initial)?), &changing(&initial), &|_, carried| {
        let next = node.call("body", &with_fixed(carried))?;
        Ok(Step::new(changing(&next), Vec::new()).continuing_if(holds(&next)?))
    })?;
    Ok(with_fixed(&results.carried))
}
