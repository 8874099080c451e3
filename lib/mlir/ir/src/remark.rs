//! Remarks: what a pass decided about an op, and why.

use crate::ffi::string_ref;
use crate::{Operation, bridge, statistic};

/// The kinds that `ge-opt --remarks-filter-passed` and its like choose among.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Remark {
    /// An optimisation was applied.
    Passed,
    /// One was considered, and not applied.
    Missed,
    /// A finding that is neither.
    Analysis,
}

impl Operation<'_> {
    /// Gives a remark, whose category is the running pass. `name` is its sort, such as `Fused`.
    ///
    /// `ge-opt --remarks-filter=PASS` shows it, and so does `GE_LOG=PASS=debug` in any tool.
    pub fn remark(self, kind: Remark, name: &'static str, message: impl FnOnce() -> String) {
        let is_logged = tracing::enabled!(tracing::Level::DEBUG);
        if !is_logged && !mlir!(geTakesRemarks(self.context())) {
            return;
        }
        let (message, pass) = (message(), statistic::running_pass().unwrap_or_default());
        tracing::debug!("{}: {message}", self.describe());
        let [name, pass, message] = [name, pass, &message].map(string_ref);
        // SAFETY: `name` and the pass's name are static, and the message is copied.
        unsafe { bridge::geRemark(self.raw, kind, name, pass, message) };
    }
}
