//! Operations, and typed views of them.

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::iter;

use anyhow::{Context as _, Result};
use mlir_sys::*;

use crate::ffi;
use crate::{
    Attribute, Block, Context, FromAttribute, Location, Place, Region, ToAttribute, Value, bridge, diagnostic,
};

thread_local! {
    /// Ops that were erased while handles to them could exist.
    static UNLINKED: RefCell<Vec<MlirOperation>> = const { RefCell::new(Vec::new()) };
}

/// Frees the erased ops of one module.
///
/// # Safety
/// No handle into that module may be used afterwards.
pub(crate) unsafe fn free_erased(context: MlirContext) {
    UNLINKED.with_borrow_mut(|ops| {
        // SAFETY: the list owns its ops, and holds each once. The caller promises that no handle is left.
        unsafe {
            for op in ops.extract_if(.., |op| mlirOperationGetContext(*op).ptr == context.ptr) {
                bridge::geDestroyUnlinkedOp(op);
            }
        }
    });
}

handle! {
    /// Any op. Each generated view dereferences to this.
    Operation(MlirOperation)
}

/// A typed way to see an op, generated from its TableGen definition.
pub trait View<'ir>: Copy {
    /// `None` if the op is of another kind.
    fn cast(op: Operation<'ir>) -> Option<Self>;
    /// The inverse of [`View::cast`].
    fn operation(self) -> Operation<'ir>;
}

impl<'ir> View<'ir> for Operation<'ir> {
    fn cast(op: Self) -> Option<Self> {
        Some(op)
    }

    fn operation(self) -> Self {
        self
    }
}

/// What an op does to the memory behind an operand, as declared by `Arg<Type, "", [MemRead]>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effects {
    pub reads: bool,
    pub writes: bool,
}

impl<'ir> Operation<'ir> {
    /// With its dialect's prefix.
    pub fn name(self) -> &'ir str {
        // SAFETY: the context keeps the name for `'ir`.
        unsafe { ffi::text(mlirIdentifierStr(mlirOperationGetName(self.raw))) }
    }

    /// The typed view, if it is that kind of op: `op.view::<func::Func>()`.
    pub fn view<V: View<'ir>>(self) -> Option<V> {
        V::cast(self)
    }

    /// Whether [`Operation::view`] would succeed.
    pub fn is<V: View<'ir>>(self) -> bool {
        V::cast(self).is_some()
    }

    pub fn context(self) -> Context<'ir> {
        Context::wrap(mlir!(mlirOperationGetContext(self)))
    }

    /// The source nodes whose work it does.
    pub fn location(self) -> Location<'ir> {
        Location::wrap(mlir!(mlirOperationGetLocation(self)))
    }

    /// To add to what it has, pass [`Location::and`] of the two.
    pub fn set_location(self, location: Location<'ir>) {
        mlir!(mlirOperationSetLocation(self, location));
    }

    /// For a message: its source node, else its place in a file, else its name.
    pub fn describe(self) -> String {
        self.location().describe().unwrap_or_else(|| self.name().to_owned())
    }

    /// The context that makes an error the op's: `result.with_context(|| op.place())`.
    pub fn place(self) -> Place {
        Place::new(self.location(), self.describe())
    }

    /// An error that names the op as the user knows it. `ge-opt` reports it at the op.
    pub fn error(self, message: impl Display) -> anyhow::Error {
        self.place().error(message)
    }

    /// Also verifies the ops in its regions. The error is the first that a verifier reports.
    pub fn verify(self) -> Result<()> {
        diagnostic::capture(self.context(), || mlir!(mlirOperationVerify(self)).then_some(()))
    }

    /// Whether it may be erased once its results are unused. A terminator may not.
    pub fn is_pure(self) -> bool {
        mlir!(geIsPure(self))
    }

    /// Both are false for an op that declares no effects, though it may have some.
    pub fn operand_effects(self, index: usize) -> Effects {
        // SAFETY: the bridge only compares the index, so it may be out of range.
        let bits = unsafe { bridge::geOperandEffects(self.raw, index as u32) };
        Effects { reads: bits & 1 != 0, writes: bits & 2 != 0 }
    }
}

/// Operands, results and regions.
impl<'ir> Operation<'ir> {
    pub fn operand_count(self) -> usize {
        mlir!(mlirOperationGetNumOperands(self)) as usize
    }

    /// Panics if there is none at `index`.
    #[track_caller]
    pub fn operand(self, index: usize) -> Value<'ir> {
        assert!(index < self.operand_count(), "{} has no operand {index}", self.name());
        // SAFETY: the index is in range.
        Value::wrap(unsafe { mlirOperationGetOperand(self.raw, index as isize) })
    }

    /// A snapshot, with all groups of operands in one list.
    pub fn operands(self) -> Vec<Value<'ir>> {
        (0..self.operand_count()).map(|index| self.operand(index)).collect()
    }

    /// The groups of an op with `AttrSizedOperandSegments`. Any other op has none.
    pub fn operand_groups(self) -> Vec<Vec<Value<'ir>>> {
        let sizes: Vec<usize> =
            self.attribute(crate::builder::SEGMENT_SIZES).ok().flatten().unwrap_or_default();
        let mut operands = self.operands().into_iter();
        sizes.into_iter().map(|size| operands.by_ref().take(size).collect()).collect()
    }

    /// The value's type is not checked until the op is verified.
    pub fn set_operand(self, index: usize, value: Value<'ir>) {
        assert!(index < self.operand_count(), "{} has no operand {index}", self.name());
        // SAFETY: the index is in range.
        unsafe { mlirOperationSetOperand(self.raw, index as isize, value.raw) };
    }

    /// The count may change, unless the op has several groups of operands.
    pub fn set_operands(self, values: &[Value<'ir>]) {
        assert!(mlir!(geTakesOperands(self)), "{} takes no operands", self.name());
        // SAFETY: the op has room for operands, and a handle has the layout of the raw one.
        unsafe { mlirOperationSetOperands(self.raw, values.len() as isize, values.as_ptr().cast()) };
    }

    pub fn result_count(self) -> usize {
        mlir!(mlirOperationGetNumResults(self)) as usize
    }

    /// Panics if there is none at `index`.
    #[track_caller]
    pub fn result(self, index: usize) -> Value<'ir> {
        assert!(index < self.result_count(), "{} has no result {index}", self.name());
        // SAFETY: the index is in range.
        Value::wrap(unsafe { mlirOperationGetResult(self.raw, index as isize) })
    }

    pub fn results(self) -> Vec<Value<'ir>> {
        (0..self.result_count()).map(|index| self.result(index)).collect()
    }

    /// Whether none of its results has a use. True for an op without results.
    pub fn is_unused(self) -> bool {
        (0..self.result_count()).all(|index| self.result(index).is_unused())
    }

    pub fn region_count(self) -> usize {
        mlir!(mlirOperationGetNumRegions(self)) as usize
    }

    /// Panics if there is none at `index`.
    #[track_caller]
    pub fn region(self, index: usize) -> Region<'ir> {
        assert!(index < self.region_count(), "{} has no region {index}", self.name());
        // SAFETY: the index is in range.
        Region::wrap(unsafe { mlirOperationGetRegion(self.raw, index as isize) })
    }

    pub fn regions(self) -> Vec<Region<'ir>> {
        (0..self.region_count()).map(|index| self.region(index)).collect()
    }

    /// The blocks of all its regions.
    pub fn blocks(self) -> Vec<Block<'ir>> {
        self.regions().into_iter().flat_map(Region::blocks).collect()
    }

    /// Every `V` inside it at any depth, as they are printed: an op comes before its body.
    pub fn descendants<V: View<'ir>>(self) -> Vec<V> {
        let mut found = Vec::new();
        self.collect_descendants(&mut found);
        found
    }

    fn collect_descendants<V: View<'ir>>(self, found: &mut Vec<V>) {
        for op in self.blocks().into_iter().flat_map(Block::ops) {
            found.extend(V::cast(op));
            if op.region_count() > 0 {
                op.collect_descendants(found);
            }
        }
    }
}

/// Attributes by name. Declared ones have typed accessors on the op's view.
impl<'ir> Operation<'ir> {
    fn find_attribute(self, name: &str) -> Option<Attribute<'ir>> {
        Attribute::nullable(mlir!(mlirOperationGetAttributeByName(self, name)))
    }

    pub fn has_attribute(self, name: &str) -> bool {
        self.find_attribute(name).is_some()
    }

    /// `None` if it is absent, and an error if it is not a `T`.
    pub fn attribute<T: FromAttribute<'ir>>(self, name: &str) -> Result<Option<T>> {
        let value = self.find_attribute(name).map(T::from_attribute).transpose();
        value.with_context(|| format!("attribute `{name}`"))
    }

    /// As [`Operation::attribute`], but its absence is an error too.
    pub fn required_attribute<T: FromAttribute<'ir>>(self, name: &str) -> Result<T> {
        self.attribute(name)?.with_context(|| format!("attribute `{name}` is missing"))
    }

    /// All of them, declared or not, sorted by name.
    pub fn attributes(self) -> Vec<(&'ir str, Attribute<'ir>)> {
        Attribute::wrap(mlir!(geAttributes(self))).entries().expect("a dictionary")
    }

    /// Adds or replaces one. A name that the op does not declare should have a prefix, such as `ge.`.
    pub fn set_attribute(self, name: &str, value: impl ToAttribute) {
        let value = value.to_attribute(self.context());
        mlir!(mlirOperationSetAttributeByName(self, name, value));
    }

    /// Does nothing if it is absent.
    pub fn remove_attribute(self, name: &str) {
        mlir!(geRemoveAttribute(self, name));
    }

    /// Adds or removes a unit attribute.
    pub fn set_flag(self, name: &str, present: bool) {
        match present {
            true => self.set_attribute(name, Attribute::unit(self.context())),
            false => self.remove_attribute(name),
        }
    }
}

/// Its place in the module.
impl<'ir> Operation<'ir> {
    /// The block that holds it. Panics for the module, and for an erased op.
    #[track_caller]
    pub fn block(self) -> Block<'ir> {
        Block::wrap(mlir!(mlirOperationGetBlock(self)))
    }

    /// The op whose region holds it. `None` for the module.
    pub fn parent(self) -> Option<Self> {
        Self::nullable(mlir!(mlirOperationGetParentOperation(self)))
    }

    /// The nearest `V` around it.
    pub fn ancestor<V: View<'ir>>(self) -> Option<V> {
        iter::successors(self.parent(), |op| op.parent()).find_map(V::cast)
    }

    /// Itself, or the op around it that lies directly in `block`.
    pub fn ancestor_in(self, block: Block<'ir>) -> Option<Self> {
        iter::successors(Some(self), |op| op.parent()).find(|op| op.is_linked() && op.block() == block)
    }

    /// The op after it in its block.
    pub fn next(self) -> Option<Self> {
        // SAFETY: it is in a block.
        self.is_linked().then(|| unsafe { mlirOperationGetNextInBlock(self.raw) }).and_then(Self::nullable)
    }

    /// The op before it in its block.
    pub fn previous(self) -> Option<Self> {
        Self::nullable(mlir!(gePreviousOp(self)))
    }

    fn is_linked(self) -> bool {
        !mlir!(mlirOperationGetBlock(self)).ptr.is_null()
    }

    /// Whether it, or an op around it, has been erased.
    pub fn is_erased(self) -> bool {
        let root = iter::successors(Some(self), |op| op.parent()).last().unwrap_or(self);
        mlir!(mlirModuleFromOperation(root)).ptr.is_null()
    }

    /// Removes it, with all that it holds. Its results must be unused.
    #[track_caller]
    pub fn erase(self) {
        assert!(self.is_linked(), "{} is already erased", self.name());
        assert!(self.is_unused(), "{} is erased while its results are used", self.name());
        // SAFETY: it is in a block, and `UNLINKED` owns it from here on.
        unsafe { bridge::geUnlinkOp(self.raw) };
        UNLINKED.with_borrow_mut(|ops| ops.push(self.raw));
    }

    /// Redirects the uses of each result, and erases the op.
    #[track_caller]
    pub fn replace_with(self, values: &[Value<'ir>]) {
        assert_eq!(self.result_count(), values.len(), "the results of {}", self.name());
        for (result, &value) in self.results().into_iter().zip(values) {
            result.replace_all_uses_with(value);
        }
        self.erase();
    }
}

impl Operation<'_> {
    /// Text that parses back by itself, with locations and without the data of large tensors.
    pub fn to_text(self) -> String {
        // SAFETY: the flags live during the call.
        self.print_with_locations(|flags| unsafe { mlirOpPrintingFlagsUseLocalScope(flags) })
    }

    pub(crate) fn print_with_locations(self, set_flags: impl FnOnce(MlirOpPrintingFlags)) -> String {
        // SAFETY: the flags are destroyed once, after their last use.
        // `collect_text` gives a callback with its own data.
        unsafe {
            let flags = mlirOpPrintingFlagsCreate();
            mlirOpPrintingFlagsEnableDebugInfo(flags, true, false);
            set_flags(flags);
            let text =
                ffi::collect_text(|sink, data| mlirOperationPrintWithFlags(self.raw, flags, sink, data));
            mlirOpPrintingFlagsDestroy(flags);
            text
        }
    }
}

impl Display for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: `collect_text` gives a callback with its own data.
        f.write_str(&ffi::collect_text(|sink, data| unsafe { mlirOperationPrint(self.raw, sink, data) }))
    }
}

impl fmt::Debug for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name(), self.location())
    }
}
