//! Values and their uses.

use std::iter;

use anyhow::Result;
use ge_tensor::TensorType;
use mlir_sys::*;

use crate::{Block, Context, Location, Operation, Type, View};

handle! {
    /// An op's result or a block's argument.
    Value(MlirValue)
}
printed_by!(Value, mlirValuePrint);

/// One operand of one op.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Use<'ir> {
    pub user: Operation<'ir>,
    /// Its position among the user's operands.
    pub index: usize,
}

impl<'ir> Value<'ir> {
    pub fn ty(self) -> Type<'ir> {
        Type::wrap(mlir!(mlirValueGetType(self)))
    }

    /// Fails unless it is a ranked tensor whose element type and encoding GE knows.
    pub fn tensor_type(self) -> Result<TensorType> {
        self.ty().to_tensor_type()
    }

    /// In place, so its producer and its users must be valid with the new type.
    pub fn set_type(self, ty: Type<'ir>) {
        mlir!(mlirValueSetType(self, ty));
    }

    /// [`Value::set_type`], with [`Type::tensor`].
    pub fn set_tensor_type(self, ty: &TensorType) {
        self.set_type(Type::tensor(self.context(), ty));
    }

    pub fn context(self) -> Context<'ir> {
        self.ty().context()
    }

    /// That of its defining op, or the argument's own.
    pub fn location(self) -> Location<'ir> {
        Location::wrap(mlir!(mlirValueGetLocation(self)))
    }

    /// `None` for a block's argument.
    pub fn defining_op(self) -> Option<Operation<'ir>> {
        let is_result = mlir!(mlirValueIsAOpResult(self));
        // SAFETY: it is a result.
        is_result.then(|| Operation::wrap(unsafe { mlirOpResultGetOwner(self.raw) }))
    }

    /// The defining op, if it is a `V`.
    pub fn producer<V: View<'ir>>(self) -> Option<V> {
        self.defining_op().and_then(V::cast)
    }

    /// Its position among its op's results or its block's arguments.
    pub fn index(self) -> usize {
        // SAFETY: a value is a result or else an argument, and each arm asks it as what it is.
        unsafe {
            match self.defining_op() {
                Some(_) => mlirOpResultGetResultNumber(self.raw) as usize,
                None => mlirBlockArgumentGetArgNumber(self.raw) as usize,
            }
        }
    }

    /// The block that defines it.
    pub fn block(self) -> Block<'ir> {
        match self.defining_op() {
            Some(op) => op.block(),
            // SAFETY: a value that no op defines is an argument.
            None => Block::wrap(unsafe { mlirBlockArgumentGetOwner(self.raw) }),
        }
    }

    fn use_list(self) -> impl Iterator<Item = Use<'ir>> {
        let present = |operand: MlirOpOperand| (!operand.ptr.is_null()).then_some(operand);
        // SAFETY: the operand is not null, and no caller changes the IR while it iterates.
        let next = move |&operand: &MlirOpOperand| present(unsafe { mlirOpOperandGetNextUse(operand) });
        iter::successors(present(mlir!(mlirValueGetFirstUse(self))), next).map(|operand| {
            // SAFETY: as for `next`.
            let (user, index) =
                unsafe { (mlirOpOperandGetOwner(operand), mlirOpOperandGetOperandNumber(operand)) };
            Use { user: Operation::wrap(user), index: index as usize }
        })
    }

    /// In no particular order.
    pub fn uses(self) -> Vec<Use<'ir>> {
        self.use_list().collect()
    }

    /// One entry for each use, so an op may appear twice.
    pub fn users(self) -> Vec<Operation<'ir>> {
        self.use_list().map(|each| each.user).collect()
    }

    pub fn is_unused(self) -> bool {
        self.use_list().next().is_none()
    }

    /// An op that takes it twice makes two uses. See [`Value::only_user`].
    pub fn has_one_use(self) -> bool {
        self.use_list().take(2).count() == 1
    }

    /// The op that holds every use.
    pub fn only_user(self) -> Option<Operation<'ir>> {
        let mut users = self.use_list().map(|each| each.user);
        users.next().filter(|&first| users.all(|user| user == first))
    }

    /// Also in the replacement's own producer, if that uses it. Spare that with
    /// [`Value::replace_uses_if`].
    pub fn replace_all_uses_with(self, replacement: Self) {
        if self != replacement {
            // SAFETY: they differ, as MLIR requires.
            unsafe { mlirValueReplaceAllUsesOfWith(self.raw, replacement.raw) };
        }
    }

    /// Redirects only the uses that `condition` accepts.
    pub fn replace_uses_if(self, replacement: Self, mut condition: impl FnMut(Use<'ir>) -> bool) {
        for each in self.uses().into_iter().filter(|&each| condition(each)) {
            each.user.set_operand(each.index, replacement);
        }
    }
}
