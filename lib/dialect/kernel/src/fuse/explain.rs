//! Fusion's remarks and statistics.

use ge_fusion::{Fusion, NodeId, Step};
use ge_ir::{Operation, Remark, Statistic};
use itertools::Itertools;

const KERNELS: Statistic = Statistic::new("kernels", "Kernels formed");
const FUSED_OPS: Statistic = Statistic::new("fused-ops", "Ops that share their kernel with another");
const NOT_FUSED: Statistic = Statistic::new("not-fused", "Pairs of neighbouring tasks that stayed apart");

/// `ops` holds each node's op. A kernel is explained at its last op, and a refusal at the consumer.
pub fn explain(fusion: &Fusion, ops: &[Operation]) {
    let name = |node: &NodeId| {
        let op = ops[node.0];
        op.location()
            .first_source()
            .map_or_else(|| op.name().to_owned(), |source| format!("{:?}", source.name))
    };
    for step in &fusion.steps {
        let Step::Kernel(kernel) = step else { continue };
        KERNELS.add(1);
        if let [_, .., last] = kernel.members[..] {
            FUSED_OPS.add(kernel.members.len());
            ops[last.0].remark(Remark::Passed, "Fused", || {
                let rule = kernel.rule.as_ref().map(|rule| format!(" by {rule}")).unwrap_or_default();
                format!("fused {}{rule}", kernel.members.iter().map(name).dedup().join(", "))
            });
        }
    }
    let terminator = NodeId(ops.len() - 1);
    for pair in fusion.apart.iter().filter(|pair| pair.consumer != terminator) {
        NOT_FUSED.add(1);
        let message = || format!("not fused with {}: {}", name(&pair.producer), pair.reason);
        ops[pair.consumer.0].remark(Remark::Missed, "NotFused", message);
    }
}
