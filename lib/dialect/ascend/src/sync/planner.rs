//! Runs the steps of the analysis, from an outline to a plan.

use super::plan::{Barrier, BlockId, ENTRY, Order, Outline, Place, Plan};
use super::{dependences, numbering, select};

pub fn plan(outline: &Outline, ids_per_pair: usize) -> Plan {
    let mut needed = dependences::find(outline);
    if outline.is_for_groups {
        needed[ENTRY.0].clear();
    }
    let runs = select::runs(outline);
    let mut chosen: Vec<Vec<Order>> =
        needed.iter().zip(&runs).map(|(needed, runs)| select::flags(needed, runs, ids_per_pair)).collect();
    let flags = numbering::number(outline, &mut chosen, ids_per_pair);

    let mut barriers = Vec::new();
    for (index, block) in outline.blocks.iter().enumerate() {
        for order in select::barriers(&needed[index], &chosen[index], block.statements) {
            let before = Place { block: BlockId(index), statement: order.wait_gap };
            barriers.push(Barrier { pipe: order.to, before });
        }
    }
    Plan { flags, barriers }
}
