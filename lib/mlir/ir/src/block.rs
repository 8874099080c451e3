//! Regions and blocks.

use std::iter;

use mlir_sys::*;

use crate::{Context, Location, Operation, Type, Value, View};

handle! {
    /// The body of an op. Ours hold one block.
    Region(MlirRegion)
}

handle! {
    /// A list of ops, with arguments.
    Block(MlirBlock)
}
printed_by!(Block, mlirBlockPrint);

impl<'ir> Region<'ir> {
    /// The entry block, which must exist.
    #[track_caller]
    pub fn block(self) -> Block<'ir> {
        Block::wrap(mlir!(mlirRegionGetFirstBlock(self)))
    }

    /// The entry block first. A region has several only after control flow has been lowered.
    pub fn blocks(self) -> Vec<Block<'ir>> {
        let first = Block::nullable(mlir!(mlirRegionGetFirstBlock(self)));
        iter::successors(first, |&block| Block::nullable(mlir!(mlirBlockGetNextInRegion(block)))).collect()
    }

    /// Whether it has no block, as after `build` or in a declaration.
    pub fn is_empty(self) -> bool {
        mlir!(mlirRegionGetFirstBlock(self)).ptr.is_null()
    }

    /// Appends a block with arguments of these types.
    pub fn add_block(self, arguments: &[Type<'ir>]) -> Block<'ir> {
        // SAFETY: no arguments are read, and the region takes a block that nothing else owns.
        let block = Block::wrap(unsafe {
            let block = mlirBlockCreate(0, std::ptr::null(), std::ptr::null());
            mlirRegionAppendOwnedBlock(self.raw, block);
            block
        });
        for &ty in arguments {
            block.add_argument(ty);
        }
        block
    }

    /// Moves the blocks of `source` into this region, which must be empty.
    pub fn take_body(self, source: Self) {
        assert!(self.is_empty(), "the region already has a body");
        // SAFETY: this region is empty, so no block is freed.
        unsafe { mlirRegionTakeBody(self.raw, source.raw) };
    }
}

impl<'ir> Block<'ir> {
    /// The op whose region holds it.
    pub fn parent(self) -> Operation<'ir> {
        Operation::wrap(mlir!(mlirBlockGetParentOperation(self)))
    }

    pub fn context(self) -> Context<'ir> {
        self.parent().context()
    }

    pub fn argument_count(self) -> usize {
        mlir!(mlirBlockGetNumArguments(self)) as usize
    }

    /// Panics if there is none at `index`.
    #[track_caller]
    pub fn argument(self, index: usize) -> Value<'ir> {
        assert!(index < self.argument_count(), "the block has no argument {index}");
        // SAFETY: the index is in range.
        Value::wrap(unsafe { mlirBlockGetArgument(self.raw, index as isize) })
    }

    pub fn arguments(self) -> Vec<Value<'ir>> {
        (0..self.argument_count()).map(|index| self.argument(index)).collect()
    }

    /// Appends one. For a function's entry block, [`Func::update_type`](crate::func::Func::update_type)
    /// must follow.
    pub fn add_argument(self, ty: Type<'ir>) -> Value<'ir> {
        Value::wrap(mlir!(mlirBlockAddArgument(self, ty, Location::unknown(ty.context()))))
    }

    pub fn first_op(self) -> Option<Operation<'ir>> {
        Operation::nullable(mlir!(mlirBlockGetFirstOperation(self)))
    }

    /// The terminator, in a block that has one.
    pub fn last_op(self) -> Option<Operation<'ir>> {
        Operation::nullable(mlir!(geLastOp(self)))
    }

    /// A snapshot, so the block may change while it is visited.
    pub fn ops(self) -> Vec<Operation<'ir>> {
        iter::successors(self.first_op(), |op| op.next()).collect()
    }

    /// The ops that are a `V`, without those in their regions.
    pub fn ops_of<V: View<'ir>>(self) -> Vec<V> {
        iter::successors(self.first_op(), |op| op.next()).filter_map(V::cast).collect()
    }
}
