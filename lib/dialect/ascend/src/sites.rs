//! Collects a kernel's source map while it is lowered.

use std::collections::HashMap;
use std::path::Path;

use ge_ir::{Location, Operation, Value, func};
use ge_isa::source_map::{Buffer, Site, SourceMap, label};
use indexmap::IndexSet;

use crate::Alloc;
use crate::instruction::source_of;

/// Holds a lowered kernel's source map, as JSON.
pub const SOURCE_MAP: &str = "ascend.source_map";

pub struct Sites<'ir> {
    kernel: Location<'ir>,
    buffers: Vec<Buffer>,
    numbers: HashMap<Value<'ir>, usize>,
    sites: IndexSet<Site>,
}

impl<'ir> Sites<'ir> {
    pub fn new(kernel: func::Func<'ir>) -> Self {
        let [arguments, _] = crate::kernel::buffers_and_sizes(kernel);
        Self {
            kernel: kernel.location(),
            buffers: (0..arguments.len()).map(Buffer::Argument).collect(),
            numbers: arguments.iter().copied().zip(0..).collect(),
            sites: IndexSet::new(),
        }
    }

    pub fn add_buffer(&mut self, alloc: Alloc<'ir>, address: usize) {
        let [address, slot_bytes, slots] =
            [address, alloc.slot_bytes(), alloc.slot_count()].map(|n| n as u64);
        self.numbers.insert(alloc.buffer(), self.buffers.len());
        self.buffers.push(Buffer::OnChip {
            space: alloc.space(),
            address,
            slot_bytes,
            slots,
            line: self.line(*alloc),
        });
    }

    /// What goes before the assembly of `op`, which reaches `buffers`. Empty if nothing is known of it.
    pub fn label(&mut self, op: Operation<'ir>, buffers: &[Value<'ir>]) -> String {
        let number = |&buffer: &Value<'ir>| {
            self.numbers[&source_of(buffer).map_or(buffer, |(alloc, _)| alloc.buffer())]
        };
        let site = Site { line: self.line(op), buffers: buffers.iter().map(number).collect() };
        if site == Site::default() { String::new() } else { label(self.sites.insert_full(site).0) }
    }

    /// Generated ops have their kernel's location. A file's folder is left out, so that it compiles to
    /// the same bytes anywhere.
    fn line(&self, op: Operation<'ir>) -> Option<String> {
        let (file, line) = Some(op.location()).filter(|&own| own != self.kernel)?.file_and_line()?;
        Some(format!("{}:{line}", Path::new(&file).file_name()?.display()))
    }

    /// The linker adds the instructions' addresses.
    pub fn into_json(self) -> String {
        let sites = self.sites.into_iter().collect();
        let map = SourceMap { buffers: self.buffers, sites, instructions: Vec::new() };
        serde_json::to_string(&map).expect("a source map has no keys but names")
    }
}
