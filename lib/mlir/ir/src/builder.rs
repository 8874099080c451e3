//! Creates ops at one place and with one location.

use std::collections::HashMap;

use ge_tensor::TensorType;
use mlir_sys::*;

use crate::ffi::string_ref;
use crate::{Attribute, Block, Context, Location, Operation, ToAttribute, Type, Value, View, diagnostic};

pub(crate) const SEGMENT_SIZES: &str = "operandSegmentSizes";

/// From the values of some ops to the values of their copies.
pub type Mapping<'ir> = HashMap<Value<'ir>, Value<'ir>>;

/// Where new ops go, and the location that they get. Ops appear in the order of their creation.
#[derive(Clone, Copy)]
pub struct Builder<'ir> {
    block: Block<'ir>,
    /// `None` is the end of the block.
    before: Option<Operation<'ir>>,
    location: Location<'ir>,
}

impl<'ir> Builder<'ir> {
    /// Appends to the block, behind its terminator if it has one. The location is unknown.
    pub fn at_end(block: Block<'ir>) -> Self {
        Self { block, before: None, location: Location::unknown(block.context()) }
    }

    /// Inserts before the op that is now the first. The location is unknown.
    pub fn at_start(block: Block<'ir>) -> Self {
        Self { before: block.first_op(), ..Self::at_end(block) }
    }

    /// Inserts before the op, with the op's location. The op must stay where it is while this is used.
    pub fn before(op: impl View<'ir>) -> Self {
        let op = op.operation();
        Self { block: op.block(), before: Some(op), location: op.location() }
    }

    /// Inserts between the op and the one that now follows it, with the op's location.
    pub fn after(op: impl View<'ir>) -> Self {
        Self { before: op.operation().next(), ..Self::before(op) }
    }

    /// At the same place, with another location.
    pub fn located(&self, location: Location<'ir>) -> Self {
        Self { location, ..*self }
    }

    /// For ops that also do the work of `op`.
    pub fn also_named_for(&self, op: impl View<'ir>) -> Self {
        self.located(self.location.and(op.operation().location()))
    }

    /// At the end of another block, with the same location.
    pub fn inside(&self, block: Block<'ir>) -> Self {
        Self { block, before: None, location: self.location }
    }

    /// Where it inserts.
    pub fn block(&self) -> Block<'ir> {
        self.block
    }

    /// What new ops get.
    pub fn location(&self) -> Location<'ir> {
        self.location
    }

    pub fn context(&self) -> Context<'ir> {
        self.location.context()
    }

    /// [`Type::tensor`] in this module.
    pub fn tensor_type(&self, ty: &TensorType) -> Type<'ir> {
        Type::tensor(self.context(), ty)
    }

    /// Starts an op by name. Prefer the `build` function of its view.
    pub fn op<'a>(&self, name: &'a str) -> OpBuilder<'a, 'ir> {
        OpBuilder {
            builder: *self,
            name,
            operands: Vec::new(),
            segments: Vec::new(),
            results: Vec::new(),
            attributes: Vec::new(),
            regions: 0,
            successors: Vec::new(),
            infers_results: false,
        }
    }

    /// Moves an existing op here. It keeps its location.
    pub fn move_op(&self, op: impl View<'ir>) {
        let op = op.operation();
        assert!(!op.is_erased(), "{} is erased", op.name());
        if self.before != Some(op) {
            self.check_place();
            // SAFETY: it is not erased, and a block owns it again at once.
            unsafe { mlirOperationRemoveFromParent(op.raw) };
            self.insert(op);
        }
    }

    /// Copies an op here with its regions and its location. Operands are looked up in `mapping`,
    /// and stay as they are if absent. The results are added to it.
    pub fn clone_op(&self, op: impl View<'ir>, mapping: &mut Mapping<'ir>) -> Operation<'ir> {
        let op = op.operation();
        assert!(!op.is_erased(), "{} is erased", op.name());
        assert!(op.context() == self.context(), "{} belongs to another module", op.name());
        self.check_place();
        let copy = Operation::wrap(mlir!(mlirOperationClone(op)));
        self.insert(copy);
        for user in std::iter::once(copy).chain(copy.descendants::<Operation>()) {
            for (index, operand) in user.operands().iter().enumerate() {
                if let Some(&mapped) = mapping.get(operand) {
                    user.set_operand(index, mapped);
                }
            }
        }
        mapping.extend(op.results().into_iter().zip(copy.results()));
        copy
    }

    fn check_place(&self) {
        let has_left = self.before.is_some_and(|op| op.is_erased() || op.block() != self.block);
        assert!(!has_left, "the op that the builder inserts before was erased or moved");
    }

    fn insert(&self, op: Operation<'ir>) {
        // SAFETY: each caller passes an op that is in no block, after `check_place` found `before` in ours.
        unsafe {
            match self.before {
                Some(before) => mlirBlockInsertOwnedOperationBefore(self.block.raw, before.raw, op.raw),
                None => mlirBlockAppendOwnedOperation(self.block.raw, op.raw),
            }
        }
    }
}

/// An op that is being described. [`Builder::op`] starts one.
#[must_use = "the op exists only after `insert`"]
pub struct OpBuilder<'a, 'ir> {
    builder: Builder<'ir>,
    name: &'a str,
    operands: Vec<Value<'ir>>,
    segments: Vec<i32>,
    results: Vec<Type<'ir>>,
    attributes: Vec<MlirNamedAttribute>,
    regions: usize,
    successors: Vec<Block<'ir>>,
    infers_results: bool,
}

impl<'ir> OpBuilder<'_, 'ir> {
    /// Appends one group of operands.
    pub fn operands(mut self, values: &[Value<'ir>]) -> Self {
        self.operands.extend(values);
        self.segments.push(values.len() as i32);
        self
    }

    /// Stores the size of each group so far, for an op with `AttrSizedOperandSegments`.
    pub fn record_segments(self) -> Self {
        let sizes = Attribute::i32_array(self.builder.context(), &self.segments);
        self.attribute(SEGMENT_SIZES, sizes)
    }

    /// Appends results of these types.
    pub fn results(mut self, types: &[Type<'ir>]) -> Self {
        self.results.extend(types);
        self
    }

    /// Asks the op for its result types.
    pub fn infer_results(mut self) -> Self {
        self.infers_results = true;
        self
    }

    /// Adds one, whether or not the op's definition declares it.
    pub fn attribute(mut self, name: &str, value: impl ToAttribute) -> Self {
        self.attributes.push(value.to_attribute(self.builder.context()).named(name));
        self
    }

    /// Gives it this many regions, without blocks.
    pub fn regions(mut self, count: usize) -> Self {
        self.regions = count;
        self
    }

    /// Appends blocks that a terminator may go on to.
    pub fn successors(mut self, blocks: &[Block<'ir>]) -> Self {
        self.successors.extend(blocks);
        self
    }

    /// Creates the op, which is not verified until its pass ends. Panics if no registered dialect has
    /// its name, or if its result types cannot be inferred.
    #[track_caller]
    pub fn insert(self) -> Operation<'ir> {
        let context = self.builder.context();
        context.load_op(self.name);
        self.builder.check_place();
        let create = || Operation::nullable(self.create());
        let op = match self.infers_results {
            true => diagnostic::capture(context, create).unwrap_or_else(|error| panic!("{error}")),
            false => create().expect("only inference can fail"),
        };
        self.builder.insert(op);
        op
    }

    fn create(&self) -> MlirOperation {
        let Self { operands, results, attributes, successors, .. } = self;
        // SAFETY: each list goes with its length, and a handle has the layout of the raw one. The state
        // copies the lists and takes the new regions, and creating the op frees the state.
        unsafe {
            let regions: Vec<_> = (0..self.regions).map(|_| mlirRegionCreate()).collect();
            let mut state = mlirOperationStateGet(string_ref(self.name), self.builder.location.raw);
            mlirOperationStateAddOperands(&mut state, operands.len() as isize, operands.as_ptr().cast());
            mlirOperationStateAddResults(&mut state, results.len() as isize, results.as_ptr().cast());
            mlirOperationStateAddAttributes(&mut state, attributes.len() as isize, attributes.as_ptr());
            mlirOperationStateAddOwnedRegions(&mut state, regions.len() as isize, regions.as_ptr());
            mlirOperationStateAddSuccessors(
                &mut state,
                successors.len() as isize,
                successors.as_ptr().cast(),
            );
            state.enableResultTypeInference = self.infers_results;
            mlirOperationCreate(&mut state)
        }
    }
}
