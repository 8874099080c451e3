//! Locations, which hold the source nodes whose work an op does.
//!
//! One node is `loc("conv1"("Conv"))`, and several are a `fused[...]`. Were that list flat, merging
//! a chain of n ops one by one would store n²/2 entries. So full groups are nested, as
//! `fused<LEVEL>[...]`, which keeps both the list and the depth logarithmic.

use std::collections::HashSet;
use std::fmt;

use mlir_sys::*;

use crate::ffi::{self, string_ref};
use crate::{Attribute, Context, Place, ToAttribute};

/// How many entries of one level make a group of the next.
const GROUP_SIZE: usize = 32;

handle! {
    /// Where an op came from.
    Location(MlirLocation)
}
printed_by!(Location, mlirLocationPrint);

/// A node of the user's model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Source<'ir> {
    pub name: &'ir str,
    /// Empty if the location has only a name.
    pub op_type: &'ir str,
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.op_type {
            "" => write!(f, "node {:?}", self.name),
            op_type => write!(f, "node {:?} ({op_type})", self.name),
        }
    }
}

/// A place in a file of IR.
#[derive(Debug)]
pub(crate) struct Position {
    file: String,
    line: u32,
    column: u32,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl<'ir> Location<'ir> {
    /// For an op that does the work of no source node.
    pub fn unknown(context: Context<'ir>) -> Self {
        Self::wrap(mlir!(mlirLocationUnknownGet(context)))
    }

    /// For an op that does the work of one node: `loc("conv1"("Conv"))`.
    pub fn source(context: Context<'ir>, name: &str, op_type: &str) -> Self {
        Self::unknown(context).within(op_type).within(name)
    }

    /// For the op that gives one of a node's outputs, which the user's model calls `tensor`.
    pub fn source_of_tensor(context: Context<'ir>, name: &str, op_type: &str, tensor: &str) -> Self {
        Self::unknown(context).within(tensor).within(op_type).within(name)
    }

    /// For an op of another compiler's IR, which keeps its place in a file under the name.
    pub fn as_node(self, name: &str, op_type: &str) -> Self {
        let context = self.context();
        let place = self.position().map_or(Self::unknown(context), |position| Self::at(context, &position));
        place.within(op_type).within(name)
    }

    fn within(self, name: &str) -> Self {
        Self::wrap(mlir!(mlirLocationNameGet(self.context(), name, self)))
    }

    pub fn context(self) -> Context<'ir> {
        Context::wrap(mlir!(mlirLocationGetContext(self)))
    }

    /// The nodes of both, with `self`'s first.
    pub fn and(self, other: Self) -> Self {
        if self == other { self } else { Self::fused(self.context(), [self, other]) }
    }

    /// The nodes of all of them, in order. Unknown and repeated locations are dropped.
    pub fn fused(context: Context<'ir>, locations: impl IntoIterator<Item = Self>) -> Self {
        let mut seen = HashSet::from([Self::unknown(context)]);
        let mut entries = Vec::new();
        for location in locations {
            let is_list = location.is_fused() && location.level() == 0;
            let parts = if is_list { location.children() } else { vec![location] };
            entries.extend(parts.into_iter().filter(|&part| seen.insert(part)));
        }
        Self::nest_full_groups(context, &mut entries);
        Self::list(context, &entries, None)
    }

    /// Where a level has enough entries, one group of the next level takes the place of the first.
    fn nest_full_groups(context: Context<'ir>, entries: &mut Vec<Self>) {
        let mut level = 0;
        while entries.len() >= GROUP_SIZE && entries.iter().any(|entry| entry.level() >= level) {
            let members: Vec<_> = entries.iter().copied().filter(|entry| entry.level() == level).collect();
            if members.len() >= GROUP_SIZE {
                let group = Self::list(context, &members, Some((level + 1).to_attribute(context)));
                entries.retain(|&entry| entry.level() != level || entry == members[0]);
                entries.iter_mut().filter(|entry| **entry == members[0]).for_each(|entry| *entry = group);
            }
            level += 1;
        }
    }

    fn list(context: Context<'ir>, entries: &[Self], metadata: Option<Attribute<'ir>>) -> Self {
        let metadata = metadata.map_or(mlir!(mlirAttributeGetNull()), |metadata| metadata.raw);
        let count = entries.len() as isize;
        // SAFETY: the list goes with its length, and a handle has the layout of the raw one.
        // The metadata may be null.
        Self::wrap(unsafe { mlirLocationFusedGet(context.raw, count, entries.as_ptr().cast(), metadata) })
    }

    /// Each node once, in the order of merging.
    pub fn sources(self) -> Vec<Source<'ir>> {
        let mut seen = HashSet::new();
        self.leaves().filter_map(Self::as_source).filter(|&source| seen.insert(source)).collect()
    }

    /// What the user's model calls the op's result: the last tensor that was merged in, or else the
    /// last node.
    pub fn tensor_name(self) -> Option<&'ir str> {
        let tensors = self.leaves().filter_map(|leaf| leaf.inner()?.inner()?.name());
        tensors.last().or_else(|| self.leaves().filter_map(Self::name).last())
    }

    /// The node that the op is named after.
    pub fn first_source(self) -> Option<Source<'ir>> {
        self.leaves().find_map(Self::as_source)
    }

    /// For a message: `node "conv1" (Conv)` or `model.mlir:3:8`.
    pub fn describe(self) -> Option<String> {
        let source = self.first_source().map(|source| source.to_string());
        source.or_else(|| Some(self.position()?.to_string()))
    }

    /// Where the op was written, if it was parsed from text.
    pub fn file_and_line(self) -> Option<(String, u32)> {
        self.position().map(|position| (position.file, position.line))
    }

    /// The context that starts an error with the place in a file, even if the op has a name.
    pub fn place_in_file(self) -> Option<Place> {
        self.position().map(|position| Place::new(self, position.to_string()))
    }

    pub(crate) fn at(context: Context<'ir>, Position { file, line, column }: &Position) -> Self {
        // SAFETY: the name is copied, and any line and column will do.
        Self::wrap(unsafe { mlirLocationFileLineColGet(context.raw, string_ref(file), *line, *column) })
    }

    /// The first place in a file that it holds, also under a name: `loc("conv1"("model.mlir":3:8))`.
    /// Of a stack of calls under a name, that is the innermost.
    pub(crate) fn position(self) -> Option<Position> {
        let below = |outer: &Self| outer.call().map(|[callee, _]| callee).or_else(|| outer.inner());
        let mut all = self.leaves().flat_map(|leaf| std::iter::successors(Some(leaf), below));
        let place = all.find(|&leaf| mlir!(mlirLocationIsAFileLineColRange(leaf)))?.raw;
        // SAFETY: it is a place in a file, whose name is copied at once.
        Some(unsafe {
            Position {
                file: ffi::text(mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(place))).to_owned(),
                line: mlirLocationFileLineColRangeGetStartLine(place) as u32,
                column: mlirLocationFileLineColRangeGetStartColumn(place) as u32,
            }
        })
    }

    /// The callee and the caller of a call site.
    fn call(self) -> Option<[Self; 2]> {
        let is_call = mlir!(mlirLocationIsACallSite(self));
        // SAFETY: it is a call site.
        is_call.then(|| unsafe {
            [mlirLocationCallSiteGetCallee(self.raw), mlirLocationCallSiteGetCaller(self.raw)].map(Self::wrap)
        })
    }

    fn leaves(self) -> impl Iterator<Item = Self> {
        let (mut pending, mut seen) = (vec![self], HashSet::new());
        std::iter::from_fn(move || {
            while let Some(location) = pending.pop() {
                if !seen.insert(location) {
                    continue;
                }
                if location.is_fused() {
                    pending.extend(location.children().into_iter().rev());
                } else if let Some(call) = location.call() {
                    pending.extend(call);
                } else {
                    return Some(location);
                }
            }
            None
        })
    }

    fn as_source(self) -> Option<Source<'ir>> {
        let name = self.name()?;
        let op_type = self.inner()?.name().unwrap_or_default();
        Some(Source { name, op_type })
    }

    fn inner(self) -> Option<Self> {
        // SAFETY: it has a name.
        self.name().map(|_| Self::wrap(unsafe { mlirLocationNameGetChildLoc(self.raw) }))
    }

    fn name(self) -> Option<&'ir str> {
        let is_named = mlir!(mlirLocationIsAName(self));
        // SAFETY: it has a name, which the context keeps for `'ir`.
        is_named.then(|| unsafe { ffi::text(mlirIdentifierStr(mlirLocationNameGetName(self.raw))) })
    }

    fn is_fused(self) -> bool {
        mlir!(mlirLocationIsAFused(self))
    }

    fn children(self) -> Vec<Self> {
        assert!(self.is_fused());
        // SAFETY: it is fused. The vector has room for each child, whose handle has the layout of the raw one.
        unsafe {
            let mut children = vec![self; mlirLocationFusedGetNumLocations(self.raw) as usize];
            mlirLocationFusedGetLocations(self.raw, children.as_mut_ptr().cast());
            children
        }
    }

    /// Zero for anything but a group.
    fn level(self) -> u32 {
        // SAFETY: it is fused.
        let metadata = self.is_fused().then(|| unsafe { mlirLocationFusedGetMetadata(self.raw) });
        let level = metadata.and_then(Attribute::nullable).and_then(|level| level.get::<u32>().ok());
        level.unwrap_or(0).min(usize::BITS)
    }
}
