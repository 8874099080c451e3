//! Finds the open sizes that a model's ops tie to others, such as a mask's length to that of a cache.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ge_graph::{Primitive, Require};
use ge_ir::func::Func;
use ge_ops::{Predicate, Requirement};
use ge_tensor::{Dim, Symbol};

/// What the ops outside all branches ask of the sizes.
fn requirements(main: Func) -> Result<Vec<Requirement>> {
    let mut all = Vec::new();
    for op in main.entry().ops() {
        all.extend(op.view::<Require>().map(Require::requirement));
        all.extend(Primitive::of(op).map(|node| node.requirements()).transpose()?.into_iter().flatten());
    }
    Ok(all)
}

/// The symbols that must equal a formula of the others, and those formulas. The `kept` ones are never replaced.
pub fn equal_sizes(main: Func, kept: &BTreeSet<Symbol>) -> Result<BTreeMap<Symbol, Dim>> {
    let mut equal: BTreeMap<Symbol, Dim> = BTreeMap::new();
    for Requirement { predicate, pairs, .. } in requirements(main)? {
        let (Predicate::Eq, [(left, right)]) = (predicate, &pairs[..]) else { continue };
        let [left, right] =
            [left, right].map(|size| size.substitute_with(&|symbol| equal.get(symbol).cloned()));
        let solved = [(&right, &left), (&left, &right)].into_iter().find_map(|(own, other)| {
            let symbol = own
                .as_symbol()
                .filter(|&symbol| !kept.contains(symbol) && !other.symbols().contains(symbol))?;
            Some((symbol.clone(), other.clone()))
        });
        if let Some((symbol, formula)) = solved {
            for known in equal.values_mut() {
                *known = known.substitute_with(&|own| (*own == symbol).then(|| formula.clone()));
            }
            equal.insert(symbol, formula);
        }
    }
    Ok(equal)
}
