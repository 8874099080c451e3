//! MLIR's own drivers, with our dialects and passes registered.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use mlir_sys::{MlirOperation, MlirStringRef};

use crate::bridge::{self, OptionSpec, PassSpec, RunningPass};
use crate::ffi::{self, string_ref};
use crate::module::register_upstream_passes;
use crate::{Module, Options, Pass, Registry, diagnostic};

/// Where we differ from `mlir-opt`. Node names live in locations, so they are printed.
const DEFAULT_FLAGS: &[&str] = &["mlir-print-debuginfo", "mlir-disable-threading"];

/// The whole `main` of an `mlir-opt` that knows `registry`. The first argument is the program's name.
/// Returns the exit code.
pub fn opt_main(registry: &Registry, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    register_upstream_passes();
    for pass in registry.passes() {
        mlir!(bridge::geRegisterPass(spec_of(pass)));
    }
    let mut arguments: Vec<OsString> = arguments.into_iter().collect();
    for flag in DEFAULT_FLAGS {
        let names_flag =
            |argument: &OsString| argument.to_string_lossy().trim_start_matches('-').starts_with(flag);
        if !arguments.iter().any(names_flag) {
            arguments.insert(arguments.len().min(1), format!("--{flag}").into());
        }
    }
    let overview = string_ref("GE's optimiser driver\n\n  Example: ge-opt model.mlir --fuse --plan-memory\n");
    let dialects = registry.to_mlir();
    call_main(arguments, |argc, argv| mlir!(bridge::geOptMain(argc, argv, overview, dialects.to_raw())))
}

/// The whole `main` of a language server that knows `registry`.
pub fn lsp_server_main(registry: &Registry, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let dialects = registry.to_mlir();
    call_main(arguments.into_iter().collect(), |argc, argv| {
        mlir!(bridge::geLspServerMain(argc, argv, dialects.to_raw()))
    })
}

fn call_main(arguments: Vec<OsString>, main: impl FnOnce(c_int, *const *const c_char) -> c_int) -> u8 {
    let to_c = |argument: OsString| CString::new(argument.into_vec()).expect("arguments hold no null");
    let arguments: Vec<_> = arguments.into_iter().map(to_c).collect();
    let mut pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
    pointers.push(std::ptr::null());
    u8::from(main(arguments.len() as c_int, pointers.as_ptr()) != 0)
}

/// MLIR keeps a pass's description until the process ends, and knows the pass by its address.
fn spec_of(pass: &Pass) -> *const PassSpec {
    static ADDRESSES: Mutex<BTreeMap<&str, usize>> = Mutex::new(BTreeMap::new());
    let mut addresses = ADDRESSES.lock().unwrap_or_else(PoisonError::into_inner);
    let address = addresses.entry(pass.name()).or_insert_with(|| {
        let options = pass.all_options().into_iter().map(|option| OptionSpec {
            name: string_ref(option.name),
            summary: string_ref(option.summary),
            is_flag: option.is_flag,
        });
        let options = options.collect::<Vec<_>>().leak();
        let spec = PassSpec {
            name: string_ref(pass.name()),
            summary: string_ref(pass.summary()),
            options: options.as_ptr(),
            option_count: options.len(),
            data: Box::into_raw(Box::new(*pass)).cast(),
            run: run_pass,
        };
        Box::into_raw(Box::new(spec)).expose_provenance()
    });
    std::ptr::with_exposed_provenance(*address)
}

unsafe extern "C" fn run_pass(
    pass: *const c_void,
    running: RunningPass,
    module: MlirOperation,
    values: *const MlirStringRef,
) -> bool {
    // SAFETY: `spec_of` leaked this pass.
    let pass = unsafe { &*pass.cast::<Pass>() };
    let mut options = Options::new();
    for (index, option) in pass.all_options().iter().enumerate() {
        // SAFETY: the bridge passes one live value for each option of the spec.
        options.set(option.name, unsafe { ffi::text(*values.add(index)) });
    }
    let mut module = Module::lent(module, running);
    let result = diagnostic::catch_panic(|| {
        module.check_version()?;
        pass.execute(&mut module, &options)
    });
    if let Err(error) = &result
        && !error.is::<AlreadyReported>()
    {
        diagnostic::emit(module.operation().location(), &format!("{error:#}"));
    }
    result.is_ok()
}

/// A nested pass failed, and MLIR has shown its message.
#[derive(Debug)]
struct AlreadyReported;

impl fmt::Display for AlreadyReported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an inner pass failed")
    }
}

impl std::error::Error for AlreadyReported {}

/// Goes through MLIR's pass manager, so that its printing and timing see the inner pass.
pub(crate) fn run_nested(parent: RunningPass, pass: &Pass, options: &Options) -> Result<()> {
    let value = |option: crate::PassOption| match options.text(option.name) {
        Some(text) if !option.is_flag || options.flag(option.name) => string_ref(text),
        _ => string_ref(""),
    };
    let values: Vec<_> = pass.all_options().into_iter().map(value).collect();
    ensure!(mlir!(bridge::geRunNestedPass(parent, spec_of(pass), values.as_ptr())), AlreadyReported);
    Ok(())
}

pub(crate) fn run_nested_upstream(parent: RunningPass, pipeline: &str) -> Result<()> {
    ensure!(mlir!(bridge::geRunNestedPipeline(parent, string_ref(pipeline))), AlreadyReported);
    Ok(())
}
