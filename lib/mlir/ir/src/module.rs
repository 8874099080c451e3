//! The module, which owns the IR and runs passes on it.

use std::fmt;
use std::sync::Once;

use anyhow::{Context as _, Result, ensure};
use melior::pass::PassManager;
use mlir_sys::*;

use crate::bridge::{self, RunningPass};
use crate::ffi::{self, string_ref};
use crate::{
    Attribute, Block, Location, Operation, Options, Pass, Registry, Type, diagnostic, elements, func,
    nesting, operation, tool,
};

/// The version of our dialects' syntax. A module without one is taken to be current.
pub const FORMAT_VERSION: i64 = 2;
const VERSION_ATTRIBUTE: &str = "ge.version";
/// What MLIR's binary format starts with.
pub const BYTECODE_MAGIC: &[u8] = b"ML\xefR";

handle! {
    /// Makes the types, attributes and locations of one module.
    Context(MlirContext)
}

impl Context<'_> {
    /// Creating an op of a dialect that is not loaded would give an unregistered op.
    #[track_caller]
    pub(crate) fn load_op(self, name: &str) {
        let is_known = || mlir!(mlirContextIsRegisteredOperation(self, name));
        if !is_known() {
            let dialect = name.split('.').next().unwrap_or(name);
            mlir!(mlirContextGetOrLoadDialect(self, dialect));
            assert!(is_known(), "{name} is not an op of a registered dialect");
        }
    }
}

/// Whether printed IR holds the data of large tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weights {
    /// As hex, so the text is twice their size.
    Included,
    /// The text still parses and verifies, but reading such a tensor fails.
    Omitted,
}

enum Owner {
    /// This value owns the context and the op.
    Rust { context: melior::Context, registry: Registry },
    /// MLIR's pass manager has lent the op to a pass.
    PassManager(RunningPass),
}

/// A `builtin.module` with a context of its own. It stays on the thread that made it.
pub struct Module {
    raw: MlirOperation,
    owner: Owner,
}

impl Module {
    /// An empty module, in which the dialects of `registry` can be used.
    pub fn new(registry: &Registry) -> Self {
        let context = new_context(registry);
        let location = Location::unknown(Context::wrap(context.to_raw()));
        // SAFETY: the module was just made, and is destroyed once, by its owner here.
        let raw = unsafe { mlirModuleGetOperation(mlirModuleCreateEmpty(location.raw)) };
        let module = Self { raw, owner: Owner::Rust { context, registry: registry.clone() } };
        module.operation().set_attribute(VERSION_ATTRIBUTE, FORMAT_VERSION);
        module
    }

    /// Reads and verifies text or bytecode. Errors call it `name`.
    pub fn parse(registry: &Registry, source: impl AsRef<[u8]>, name: &str) -> Result<Self> {
        let context = new_context(registry);
        let raw = parse_module(Context::wrap(context.to_raw()), source.as_ref(), name)?.raw;
        let module = Self { raw, owner: Owner::Rust { context, registry: registry.clone() } };
        module.adopt_version().with_context(|| name.to_owned())?;
        Ok(module)
    }

    /// Reads more IR into a `builtin.module` at the end of this one, from where its ops can be
    /// copied. Erase it afterwards.
    pub fn parse_nested(&self, source: impl AsRef<[u8]>, name: &str) -> Result<Operation<'_>> {
        let nested = parse_module(self.context(), source.as_ref(), name)?;
        // SAFETY: the op is new, so nothing else owns it.
        unsafe { mlirBlockAppendOwnedOperation(self.body().raw, nested.raw) };
        Ok(nested)
    }

    pub(crate) fn lent(raw: MlirOperation, pass: RunningPass) -> Self {
        Self { raw, owner: Owner::PassManager(pass) }
    }

    /// Refuses a newer version. An older one becomes current, since passes write today's syntax.
    pub(crate) fn adopt_version(&self) -> Result<()> {
        let version = self.operation().attribute(VERSION_ATTRIBUTE)?;
        check_version(version)?;
        if version.is_some() {
            self.operation().set_attribute(VERSION_ATTRIBUTE, FORMAT_VERSION);
        }
        Ok(())
    }

    /// An independent copy, weights included. Not for use inside a pass.
    pub fn try_clone(&self) -> Result<Self> {
        match &self.owner {
            Owner::Rust { registry, .. } => Self::parse(registry, self.to_bytecode(), "a copy of the module"),
            Owner::PassManager(_) => anyhow::bail!("internal fault: a pass cannot copy its module"),
        }
    }

    /// The `builtin.module` itself, which holds the module's attributes.
    pub fn operation(&self) -> Operation<'_> {
        Operation::wrap(self.raw)
    }

    pub fn context(&self) -> Context<'_> {
        self.operation().context()
    }

    /// The block that holds the functions.
    pub fn body(&self) -> Block<'_> {
        self.operation().region(0).block()
    }

    /// Each `func.func`, private ones and declarations too.
    pub fn functions(&self) -> Vec<func::Func<'_>> {
        self.body().ops_of()
    }

    /// By its symbol, without the `@`. It searches the whole module.
    pub fn function(&self, name: &str) -> Option<func::Func<'_>> {
        self.functions().into_iter().find(|function| function.sym_name() == name)
    }

    /// The model: `@main`, or else the only public function.
    pub fn main(&self) -> Result<func::Func<'_>> {
        let public: Vec<_> = self.functions().into_iter().filter(|function| function.is_public()).collect();
        let only = public.first().copied().filter(|_| public.len() == 1);
        let main = self.function("main").or(only).filter(|main| !main.body().is_empty());
        main.context("the module has no function @main\n  help: give the model's function that name")
    }

    /// Runs the verifiers of all its ops. The error is the first that they report.
    pub fn verify(&self) -> Result<()> {
        self.operation().verify()
    }

    /// Text that parses back, with locations.
    pub fn to_text(&self, weights: Weights) -> String {
        self.operation().print_with_locations(|flags| {
            if weights == Weights::Omitted {
                // SAFETY: the flags live during the call.
                unsafe { mlirOpPrintingFlagsElideLargeResourceString(flags, 0) };
            }
        })
    }

    /// MLIR's binary format, with locations and weights. [`Module::parse`] reads it.
    pub fn to_bytecode(&self) -> Vec<u8> {
        // SAFETY: `collect_bytes` gives a callback with its own data.
        ffi::collect_bytes(|sink, data| unsafe { mlirOperationWriteBytecode(self.raw, sink, data) })
    }

    /// Runs a pass or a pipeline. A panic in it becomes an error.
    ///
    /// Under `ge-opt` and in debug builds, the result is verified.
    pub fn run(&mut self, pass: &Pass, options: &Options) -> Result<()> {
        self.free_garbage();
        if let Owner::PassManager(parent) = self.owner {
            return tool::run_nested(parent, pass, options);
        }
        let _span = tracing::info_span!("pass", name = pass.name()).entered();
        let start = std::time::Instant::now();
        let result = diagnostic::catch_panic(|| pass.execute(self, options));
        self.free_garbage();
        result?;
        if cfg!(debug_assertions) && !pass.is_pipeline() {
            self.verify().with_context(|| format!("internal fault: {} left invalid IR", pass.name()))?;
        }
        tracing::debug!("took {:.1?}", start.elapsed());
        Ok(())
    }

    /// Runs MLIR's own passes, written as for `mlir-opt`: `cse,func.func(canonicalize)`.
    pub fn run_upstream(&mut self, pipeline: &str) -> Result<()> {
        self.free_garbage();
        register_upstream_passes();
        let context = match &self.owner {
            Owner::Rust { context, .. } => context,
            Owner::PassManager(parent) => return tool::run_nested_upstream(*parent, pipeline),
        };
        let manager = PassManager::new(context);
        manager.enable_verifier(cfg!(debug_assertions));
        let anchored = format!("builtin.module({pipeline})");
        melior::utility::parse_pass_pipeline(manager.as_operation_pass_manager(), &anchored)?;
        // SAFETY: the borrow is exclusive, so no handle points at what the passes free.
        let run = || unsafe { mlirPassManagerRunOnOp(manager.to_raw(), self.raw) };
        diagnostic::capture(self.context(), || (run().value != 0).then_some(()))
    }

    /// Frees erased ops, and the weights that only they used.
    fn free_garbage(&mut self) {
        // SAFETY: the borrow is exclusive, so no handle exists.
        unsafe { operation::free_erased(self.context().raw) };
        if elements::take_blobs_changed() {
            // SAFETY: the borrow is exclusive, so no handle can read a blob that no op uses.
            unsafe { bridge::geReleaseUnusedBlobs(self.raw) };
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        match self.owner {
            Owner::PassManager(_) => self.free_garbage(),
            Owner::Rust { .. } => {
                // SAFETY: we own the module, and no handle outlives it.
                unsafe {
                    operation::free_erased(self.context().raw);
                    mlirOperationDestroy(self.raw);
                }
            }
        }
    }
}

/// Without locations. [`Module::to_text`] has them.
impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operation().fmt(f)
    }
}

/// MLIR's threads stay off: handles are not `Send`, and we go parallel on plain data.
fn new_context(registry: &Registry) -> melior::Context {
    melior::Context::new_with_registry(&registry.to_mlir(), false)
}

/// The caller owns the op.
fn parse_module<'ir>(context: Context<'ir>, source: &[u8], name: &str) -> Result<Operation<'ir>> {
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    // A newer syntax may not parse at all, so the version is looked for first.
    check_version(version_in_text(source)).with_context(|| name.to_owned())?;
    if !source.starts_with(BYTECODE_MAGIC) {
        nesting::check(source, name)?;
    }
    // SAFETY: both texts live during the call, and the bridge copies them.
    let parse = || unsafe { bridge::geParseModule(context.raw, string_ref(source), string_ref(name)) };
    let module = diagnostic::capture(context, || Operation::nullable(parse()))?;
    // SAFETY: we own the op, and the error holds no handle to it.
    adopt_spelling(module).inspect_err(|_| unsafe { mlirOperationDestroy(module.raw) })?;
    Ok(module)
}

/// Readies what MLIR has parsed, or an upstream pass has written, for our passes.
pub(crate) fn adopt_spelling(module: Operation) -> Result<()> {
    check_text(module)?;
    respell_sizes(module);
    Ok(())
}

/// MLIR's strings may hold any bytes, written as `\FF`. Ours are names, and must be text.
fn check_text(module: Operation) -> Result<()> {
    let mut text = mlir!(mlirAttributeGetNull());
    // SAFETY: `text` is a place for one attribute.
    match Operation::nullable(unsafe { bridge::geFindBrokenText(module.raw, &raw mut text) }) {
        Some(op) => Err(op.error(format!(
            "the string {} is not UTF-8\n  help: write its letters in UTF-8, or rename it",
            Attribute::wrap(text)
        ))),
        None => Ok(()),
    }
}

/// MLIR compares a size's formula as text, so `1+n` must become the `n + 1` that passes write.
fn respell_sizes(module: Operation) {
    extern "C" fn respell(raw: MlirType) -> MlirType {
        let ty = Type::wrap(raw);
        ty.to_tensor_type().map_or(raw, |tensor| Type::tensor(ty.context(), &tensor).raw)
    }
    // SAFETY: types change in place, so every handle stays valid.
    unsafe { bridge::geReplaceOpenTensorTypes(module.raw, respell) }
}

pub(crate) fn register_upstream_passes() {
    static ONCE: Once = Once::new();
    ONCE.call_once(melior::utility::register_all_passes);
}

fn check_version(version: Option<i64>) -> Result<()> {
    let version = version.unwrap_or(FORMAT_VERSION);
    ensure!(
        version <= FORMAT_VERSION,
        "the IR has format version {version}, and this GE reads up to {FORMAT_VERSION}\n  \
         help: use a newer GE, or import the model again"
    );
    Ok(())
}

fn version_in_text(source: &[u8]) -> Option<i64> {
    let header = source.split(|&byte| byte == b'\n').find(|line| line.starts_with(b"module"))?;
    let (_, rest) = str::from_utf8(header).ok()?.split_once(&format!("{VERSION_ATTRIBUTE} = "))?;
    rest.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}
