//! The dialects and passes that a tool knows.

use melior::dialect::{DialectHandle, DialectRegistry};
use mlir_sys::MlirDialectHandle;

use crate::ffi::string_ref;
use crate::{Pass, bridge};

/// One of our dialects. `include_dialect!` defines it as `DIALECT`.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub(crate) name: &'static str,
    pub(crate) reference: &'static str,
    pub(crate) handle: unsafe extern "C" fn() -> MlirDialectHandle,
}

impl Dialect {
    /// The prefix of its ops' names, without the dot.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its reference page in Markdown, generated from the TableGen file.
    pub fn reference(&self) -> &'static str {
        self.reference
    }
}

/// A dialect that is not linked. Its generic form parses, and nothing verifies its ops.
#[repr(align(8))]
pub struct OpaqueDialect {
    pub name: &'static str,
    /// The error for an op in the dialect's own syntax.
    pub refusal: &'static str,
}

/// Our dialects and passes. MLIR's own are always available.
#[derive(Clone, Default)]
pub struct Registry {
    dialects: Vec<Dialect>,
    opaque_dialects: &'static [OpaqueDialect],
    passes: Vec<Pass>,
}

impl Registry {
    /// With only MLIR's own dialects.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a dialect and its passes.
    #[must_use]
    pub fn with(mut self, dialect: Dialect, passes: &[Pass]) -> Self {
        if self.dialects.iter().all(|known| known.name != dialect.name) {
            self.dialects.push(dialect);
        }
        self.with_passes(passes)
    }

    /// Sets the dialects that are read without being linked.
    #[must_use]
    pub fn with_opaque_dialects(self, opaque_dialects: &'static [OpaqueDialect]) -> Self {
        Self { opaque_dialects, ..self }
    }

    /// A pipeline brings its steps along. The first pass of a name wins.
    #[must_use]
    pub fn with_passes(mut self, passes: &[Pass]) -> Self {
        for pass in passes {
            if self.pass(pass.name()).is_none() {
                self.passes.push(*pass);
                self = self.with_passes(pass.steps());
            }
        }
        self
    }

    /// Those that were added, in that order.
    pub fn dialects(&self) -> &[Dialect] {
        &self.dialects
    }

    /// Those that were added, each followed by its steps.
    pub fn passes(&self) -> &[Pass] {
        &self.passes
    }

    /// By its flag, without the dashes.
    pub fn pass(&self, name: &str) -> Option<&Pass> {
        self.passes.iter().find(|pass| pass.name() == name)
    }

    pub(crate) fn to_mlir(&self) -> DialectRegistry {
        let registry = DialectRegistry::new();
        melior::utility::register_all_dialects(&registry);
        for dialect in &self.dialects {
            // SAFETY: the generated function returns the handle of a dialect that is linked in.
            unsafe { DialectHandle::from_raw((dialect.handle)()) }.insert_dialect(&registry);
        }
        // A tool that links one of them has the real thing.
        let is_linked = |opaque: &&OpaqueDialect| self.dialects.iter().any(|known| known.name == opaque.name);
        for dialect in self.opaque_dialects.iter().filter(|opaque| !is_linked(opaque)) {
            let (name, refusal) = (string_ref(dialect.name), string_ref(dialect.refusal));
            let identity = std::ptr::from_ref(dialect).cast();
            // SAFETY: the dialect and its texts are static, so its address is aligned and its own.
            unsafe { bridge::geInsertOpaqueDialect(registry.to_raw(), name, refusal, identity) };
        }
        registry
    }
}
