//! Decides which ops run on the host.

use ge_ir::Operation;

/// On an op that runs on the host: why it does.
const HOST: &str = "ge.host";

/// Why the op runs on the host, if it does.
pub fn host_reason<'ir>(op: Operation<'ir>) -> Option<&'ir str> {
    op.attribute(HOST).ok().flatten()
}

pub fn set_host_reason(op: Operation, reason: &str) {
    op.set_attribute(HOST, reason);
}
