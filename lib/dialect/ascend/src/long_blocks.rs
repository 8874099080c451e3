//! Cuts the body of a very long kernel, such as a concat of thousands of parts, into several blocks.
//!
//! Lowering a loop and scheduling machine instructions both take time that is quadratic in a block's length.

use ge_ir::{Builder, Region, Type, llvm};
use itertools::Itertools;

/// A block of up to this many ops stays whole.
const LONG: usize = 2048;
const PIECE: usize = 512;

/// `body` is that of an `llvm.func`, and has one block.
pub fn cut(body: Region) {
    let entry = body.block();
    let ops = entry.ops();
    // Only in the first block do these become registers.
    let first_movable = ops.iter().rposition(|op| op.is::<llvm::Alloca>()).map_or(0, |last| last + 1);
    if ops.len() - first_movable <= LONG {
        return;
    }
    let exit = body.add_block(&[]);
    llvm::Return::build(&Builder::at_end(exit), None);
    let mut blocks = vec![entry];
    for piece in ops[first_movable..].chunks(PIECE).skip(1) {
        let block = body.add_block(&[]);
        piece.iter().for_each(|&op| Builder::at_end(block).move_op(op));
        blocks.push(block);
    }
    for (block, next) in blocks.into_iter().tuple_windows() {
        // LLVM would join the blocks again if it could tell that this is true.
        let builder = Builder::at_end(block);
        let truth =
            llvm::InlineAsm::build(&builder, Some(Type::integer(block.context(), 1)), &[], "li $0, 1", "=r");
        truth.set_has_side_effects(true);
        let branch = builder.op("llvm.cond_br").operands(&(*truth).results()).operands(&[]).operands(&[]);
        branch.record_segments().successors(&[next, exit]).insert();
    }
}
