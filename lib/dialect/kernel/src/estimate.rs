//! The cost model: what a region would take as one kernel, by the schedules' own estimates.

use std::collections::BTreeSet;

use ge_fusion::CostModel;
use ge_ir::Module;
use ge_ops::{Computation, ValueId};
use ge_schedule::{Region, configure, double_buffered};
use ge_target::Target;
use ge_tensor::{Bindings, Symbol, TensorType};
use itertools::Itertools;

use crate::target::{target_of, target_to_plan_for};

/// A symbolic region is priced with each symbol at the first of these that leaves no tensor empty.
const REPRESENTATIVE_SIZES: [i64; 3] = [32, 256, 2048];
/// The room of a result that takes more than this part of L2 will not have stayed there, so storing it misses.
const COLD_SHARE: usize = 4;

pub struct Estimator<'a>(pub &'a Target);

impl CostModel for Estimator<'_> {
    fn microseconds(&self, region: &Computation) -> Result<f64, String> {
        let (target, fixed) = (self.0, representative(region));
        let computation = fixed.as_ref().unwrap_or(region);
        let is_large = |ty: &TensorType| ty.room_bytes() > Some(target.l2_bytes() / COLD_SHARE);
        let large = computation.output_types().positions(is_large);
        let uncached = &large.map(|output| computation.inputs.len() + output).collect_vec();
        let plan =
            configure(Region { computation, uncached }, target, target.vector_cores(), &double_buffered());
        let plan = plan.map_err(|unsupported| unsupported.reason)?;
        Ok(target.costs.launch_us + target.microseconds(plan.total_cycles(target)))
    }
}

/// Only weights are read ahead, so a region without a product finds DRAM as slow as it is.
pub struct ByWeights {
    with_weights: Target,
    without: Target,
    /// Whether kernels take their sizes at run time.
    takes_sizes: bool,
}

impl ByWeights {
    pub fn new(module: &Module, are_joined: bool) -> anyhow::Result<Self> {
        let with_weights = target_to_plan_for(module, are_joined)?;
        let mut without = with_weights.clone();
        without.dram_rate = target_of(module)?.dram_rate;
        Ok(Self { with_weights, without, takes_sizes: ge_graph::takes_sizes(module.operation()) })
    }
}

impl CostModel for ByWeights {
    fn microseconds(&self, region: &Computation) -> Result<f64, String> {
        let has_weights = region.nodes.iter().any(|node| node.op.is_contraction());
        let estimator = Estimator(if has_weights { &self.with_weights } else { &self.without });
        if !self.takes_sizes || region.open_sizes().is_empty() {
            return estimator.microseconds(region);
        }
        ge_schedule::check_ranged(region).map_err(|unsupported| unsupported.reason)?;
        estimator.microseconds(&region.at_its_largest())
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
