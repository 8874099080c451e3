//! The importers of StableHLO and CHLO. Their dialects are not linked, so their own attributes are text.

pub mod control;
pub mod elementwise;
pub mod indexing;
pub mod movement;
pub mod products;
pub mod reductions;

use anyhow::{Context, Result, ensure};
use ge_ir::Attribute;
use ge_tensor::{Dim, Tensor};
use itertools::Itertools;

use super::node::Node;
use crate::draft::{Border, Expr, Padding};
use crate::model_file::checked_size;

/// What stands between the brackets of `#stablehlo.name<...>`.
fn contents(n: Node, name: &str) -> Result<String> {
    let text = n.attr::<Attribute>(name)?.to_string();
    let inner = text.split_once('<').and_then(|(_, rest)| rest.strip_suffix('>'));
    Ok(inner.with_context(|| format!("`{name}` is {text}, which is no attribute of StableHLO"))?.to_owned())
}

/// The fields of an attribute such as `#stablehlo.gather<offset_dims = [2], index_vector_dim = 2>`.
#[derive(Clone, Copy)]
struct Fields<'a>(Attribute<'a>);

impl<'a> Fields<'a> {
    fn of(n: Node<'a>, name: &str) -> Result<Self> {
        let dictionary = Attribute::parse(n.op.context(), &format!("{{{}}}", contents(n, name)?));
        dictionary.map(Self).ok().with_context(|| format!("`{name}` is no list of fields"))
    }

    /// Different axes of a tensor of this rank. A field that is left out is empty.
    fn axes(self, name: &str, rank: usize) -> Result<Vec<usize>> {
        let axes: Vec<usize> = self.0.entry(name).map(Attribute::get).transpose()?.unwrap_or_default();
        let is_valid = axes.iter().all(|&axis| axis < rank) && axes.iter().all_unique();
        ensure!(is_valid, "`{name}` is {axes:?}, which does not name different axes among {rank}");
        Ok(axes)
    }

    fn number(self, name: &str) -> Result<usize> {
        self.0.entry(name).map_or(Ok(0), Attribute::get)
    }
}

/// A window's sizes, strides or dilations, which are 1 if left out.
fn steps(n: Node, name: &str, count: usize) -> Result<Vec<usize>> {
    let steps = n.optional::<Vec<i64>>(name)?.unwrap_or_else(|| vec![1; count]);
    ensure!(steps.len() == count && !steps.contains(&0), "`{name}` must have {count} positive numbers");
    steps.into_iter().map(checked_size).collect()
}

/// The amounts before and after each axis. A negative one crops.
fn paddings(n: Node, count: usize) -> Result<Vec<(i64, i64)>> {
    let Some(amounts) = n.optional::<Tensor>("padding")? else { return Ok(vec![(0, 0); count]) };
    ensure!(amounts.shape() == [count, 2], "`padding` must have two numbers for each of {count} axes");
    let amounts = amounts.to_i64();
    amounts.iter().try_for_each(|amount| checked_size(amount.saturating_abs()).map(drop))?;
    Ok(amounts.into_iter().tuples().collect())
}

/// Pads or crops the last axes.
fn padded<'d>(x: Expr<'d>, amounts: &[(i64, i64)], fill: Expr<'d>) -> Result<Expr<'d>> {
    let leading = std::iter::repeat_n(&(0, 0), x.rank().saturating_sub(amounts.len()));
    let widths = leading.chain(amounts).map(|&(before, after)| (Dim::int(before), Dim::int(after)));
    x.pad_or_crop(&widths.collect_vec(), Border::Constant(fill))
}

/// Splits amounts into those that crop, and a window's own padding.
fn crops_and_padding(amounts: &[(i64, i64)]) -> (Vec<(i64, i64)>, Padding) {
    let crops = amounts.iter().map(|&(before, after)| (before.min(0), after.min(0))).collect();
    let pads = amounts.iter().map(|&(before, after)| (before.max(0) as usize, after.max(0) as usize));
    (crops, Padding::Explicit(pads.collect()))
}
