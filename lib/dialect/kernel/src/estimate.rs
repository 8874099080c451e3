//! The cost model: what a region would take as one kernel, by the schedules' own estimates.

use std::collections::BTreeSet;

use ge_fusion::CostModel;
use ge_ops::{Computation, ValueId};
use ge_target::Target;
use ge_tensor::{Bindings, Symbol};

/// A symbolic region is priced with each symbol at the first of these that leaves no tensor empty.
const REPRESENTATIVE_SIZES: [i64; 3] = [32, 256, 2048];

pub struct Estimator<'a>(pub &'a Target);

impl CostModel for Estimator<'_> {
    fn microseconds(&self, region: &Computation) -> Result<f64, String> {
        let target = self.0;
        let plan = ge_schedule::plan(
            representative(region).as_ref().unwrap_or(region),
            target,
            target.vector_cores(),
        );
        let plan = plan.map_err(|unsupported| unsupported.reason)?;
        Ok(target.costs.launch_us + target.microseconds(plan.total_cycles(target)))
    }
}

/// `None` for a region without symbols.
pub fn representative(region: &Computation) -> Option<Computation> {
    let types = || (0..region.value_count()).map(|id| region.ty(ValueId(id)));
    let mut symbols: BTreeSet<Symbol> = types().flat_map(|ty| ty.symbols()).collect();
    symbols.extend(region.nodes.iter().flat_map(|node| node.op.symbols()));
    if symbols.is_empty() {
        return None;
    }
    let bind = |size: i64| -> Bindings {
        symbols.iter().map(|symbol| (&*symbol.name, size.max(symbol.min).min(symbol.max))).collect()
    };
    let leaves_none_empty = |bindings: &Bindings| {
        types()
            .flat_map(|ty| &ty.shape)
            .all(|dim| dim.substitute(bindings).as_int().is_some_and(|size| size > 0))
    };
    let bindings = REPRESENTATIVE_SIZES.into_iter().map(bind).find(leaves_none_empty)?;
    Some(region.substitute(&bindings))
}
