//! Recognises the scatters that a copy of one row can do, so that they need no kernel.

use ge_ir::Operation;
use ge_tensor::Layout;

use crate::{GraphValue, Scatter, While};

/// Whether the op is a scatter that replaces a single row of a row-major table.
pub fn replaces_one_row(op: Operation) -> bool {
    op.view::<Scatter>().is_some_and(|scatter| scatter.combine().is_none())
        && op.operand(1).tensor().elements().is_one()
        && op.operands().into_iter().chain(op.results()).all(|value| value.layout() == Layout::RowMajor)
}

/// Whether the op replaces one row of a table that a loop carries for no other purpose. Writing a new
/// table in each round would take time quadratic in the rounds.
pub fn collects_row(op: Operation) -> bool {
    if !replaces_one_row(op) || !op.block().parent().is::<While>() {
        return false;
    }
    let (table, body) = (op.operand(0), op.block());
    let is_carried = table.defining_op().is_none() && table.block() == body && table.has_one_use();
    let is_handed_on =
        |end: Operation| Some(end) == body.last_op() && end.operand(table.index()) == op.result(0);
    is_carried && op.result(0).has_one_use() && op.result(0).only_user().is_some_and(is_handed_on)
}
