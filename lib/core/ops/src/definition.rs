//! What an op must define beside its row, and the code that the table's rows become.

use anyhow::Result;
use ge_tensor::{Tensor, TensorType};

use crate::Emit;
use crate::decompose::Expander;
use crate::requirement::Checks;

/// How passes and schedules treat an op.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It has no operands, and its type is given, not inferred.
    Source,
    Elementwise,
    Movement,
    Contraction,
    /// Any other op that the NPU runs.
    Structured,
    HostOnly,
}

/// An op that is evaluated directly. It is implemented on the op's view, which borrows its fields.
pub(crate) trait Definition {
    const IS_NAMED: bool = false;

    /// The shape rule. The number of inputs is right, and a source gets its given type as the only one.
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType>;

    /// The meaning. The inputs are row-major and suit the shape rule, and the result is not empty.
    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor>;

    fn decompose<E: Emit>(&self, _: &mut E, _: &[E::Value]) -> Option<Result<E::Value>> {
        None
    }
}

/// An op that means what its decomposition does, and so runs wherever those primitives do.
pub(crate) trait Named {
    /// As [`Definition::infer`].
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType>;

    fn expand<E: Emit>(&self, e: &mut Expander<E>, inputs: &[E::Value]) -> Result<E::Value>;
}

impl<T: Named> Definition for T {
    const IS_NAMED: bool = true;

    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        Named::infer(self, c, inputs)
    }

    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor> {
        crate::evaluate::decomposed(self, inputs, result.dtype)
    }

    fn decompose<E: Emit>(&self, target: &mut E, inputs: &[E::Value]) -> Option<Result<E::Value>> {
        Some(self.expand(&mut Expander(target), inputs))
    }
}

/// Makes the enum `Op` and a view of each row, and all that goes over an op's fields.
macro_rules! ops {
    ($(
        $(#[$doc:meta])*
        $name:literal => $variant:ident
        $(($only:ident: $only_type:ty = $only_place:expr))?
        $({ $($field:ident: $type:ty = $place:expr),* })?
        is $kind:ident on $roles:expr;
    )*) => {
        /// Every op has one result. Lists of axes are sorted and have no repeats.
        ///
        /// The operands of an element-wise op have the result's rank, and their axes of size 1 broadcast.
        /// Types are never promoted. Indices are i32 or i64; a negative one counts from the end, and one
        /// out of range is the user's error.
        #[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, strum::IntoStaticStr)]
        pub enum Op {$(
            $(#[$doc])*
            #[strum(serialize = $name)]
            $variant $(($only_type))? $({ $($field: $type),* })?,
        )*}

        $(ops!(@view $variant $($only: $only_type,)? $($($field: $type,)*)?);)*

        // Each op with its name, kind, roles and fields, and what is both its pattern and its constructor.
        ops!(@methods $(
            $variant $name $kind $roles,
            [$($only: $only_type = $only_place,)? $($($field: $type = $place,)*)?]
            [Self::$variant $(($only))? $({ $($field),* })?]
        )*);
    };

    (@view $variant:ident) => {
        pub(crate) struct $variant;
    };
    (@view $variant:ident $($field:ident: $type:ty,)+) => {
        pub(crate) struct $variant<'a> { $(pub $field: &'a $type),+ }
    };

    (@methods $(
        $variant:ident $name:literal $kind:ident $roles:expr,
        [$($field:ident: $type:ty = $place:expr,)*]
        [$($whole:tt)*]
    )*) => { const _: () = {
        use anyhow::{Result, bail};
        use ge_tensor::{Tensor, TensorType};
        use $crate::definition::Definition;
        use $crate::fields::{Field, Place};
        use $crate::requirement::Checks;
        use $crate::{Attribute, Emit, Stored};

        impl Op {
            pub(crate) fn kind(&self) -> Kind {
                match self { $(Self::$variant { .. } => Kind::$kind,)* }
            }

            pub(crate) fn operand_roles(&self) -> &'static [&'static str] {
                match self { $(Self::$variant { .. } => &$roles,)* }
            }

            /// Has a decomposition into the other ops.
            pub fn is_named(&self) -> bool {
                match self { $(Self::$variant { .. } => <$variant>::IS_NAMED,)* }
            }

            pub(crate) fn apply_rule(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
                match self { $($($whole)* => $variant { $($field),* }.infer(c, inputs),)* }
            }

            pub(crate) fn apply_meaning(&self, inputs: &[Tensor], ty: &TensorType) -> Result<Tensor> {
                match self { $($($whole)* => $variant { $($field),* }.evaluate(inputs, ty),)* }
            }

            /// Emits a named op as primitives, and any other op as it is.
            pub fn expand<E: Emit>(&self, target: &mut E, inputs: &[E::Value]) -> Result<E::Value> {
                let parts = match self { $($($whole)* => $variant { $($field),* }.decompose(target, inputs),)* };
                parts.unwrap_or_else(|| target.emit(self.clone(), inputs))
            }

            /// The size of its result that depends on data.
            pub fn found_size(&self) -> Option<&Dim> {
                match self { $($($whole)* => None $(.or($place.found_size($field)))*,)* }
            }

            pub(crate) fn for_each_dim(&self, mut visit: impl FnMut(&Dim)) {
                match self { $($($whole)* => { $($field.dims().iter().for_each(&mut visit);)* })* }
            }

            /// The op with `change` applied to each size among its attributes.
            pub fn map_dims(&self, mut change: impl FnMut(&Dim) -> Dim) -> Self {
                let mut changed = self.clone();
                let mut visit = |dim: &mut Dim| *dim = change(dim);
                match &mut changed { $($($whole)* => { $($field.dims_mut().iter_mut().for_each(&mut visit);)* })* }
                changed
            }

            /// Rounds the op's scalar to the element type that it stands beside, so that equal ops compare equal.
            pub fn with_scalars_as(mut self, dtype: DType) -> Self {
                match &mut self { $($($whole)* => { $($place.round($field, dtype);)* })* }
                self
            }

            /// What the IR stores of it, beside its name and its types.
            pub fn attributes(&self) -> Vec<(&'static str, Attribute)> {
                let mut attributes = Vec::new();
                match self { $($($whole)* => { $($place.write($field, &mut attributes);)* })* }
                attributes
            }

            /// The inverse of [`Self::attributes`]. It does not check the shape rule.
            pub fn read(stored: &impl Stored) -> Result<Self> {
                match $crate::fields::row_name(stored.name()) {
                    $($name => {
                        $(let $field: $type = $place.read(stored)?;)*
                        Ok($($whole)*)
                    })*
                    other => bail!("the table of ops has no row for {other}"),
                }
            }
        }
    };};
}
pub(crate) use ops;
