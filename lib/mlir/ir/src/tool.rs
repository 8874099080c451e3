//! MLIR's own drivers, with our dialects and passes registered.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::fmt;
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use melior::dialect::DialectRegistry;
use mlir_sys::{MlirOperation, MlirStringRef};

use crate::bridge::{self, OptionSpec, PassSpec, RunningPass};
use crate::ffi::{self, string_ref};
use crate::module::{adopt_spelling, register_upstream_passes};
use crate::{Module, Options, Pass, Registry, diagnostic, place, statistic};

/// Where we differ from `mlir-opt`. Node names live in locations, so they are printed.
const DEFAULT_FLAGS: &[&str] = &["mlir-print-debuginfo", "mlir-disable-threading"];
const OVERVIEW: &str = "GE's optimiser driver\n\n  Example: ge-opt model.mlir --fuse --plan-memory\n";

/// The command line of an `mlir-opt`. The caller reads and writes the files, since MLIR's own driver
/// deletes the output file when a pass fails.
pub struct OptCommand {
    /// `-` stands for standard input. `None` if the command only lists dialects or passes.
    pub input: Option<PathBuf>,
    /// `-` stands for standard output.
    pub output: PathBuf,
    dialects: DialectRegistry,
    statistics: statistic::Display,
}

impl OptCommand {
    /// Ends the process after `--help`, or on an unknown flag.
    pub fn parse(registry: &Registry, arguments: impl IntoIterator<Item = OsString>) -> Self {
        register_upstream_passes();
        for pass in registry.passes() {
            // SAFETY: `spec_of` leaks the spec, so it lives as long as the process.
            unsafe { bridge::geRegisterPass(spec_of(pass)) };
        }
        let (dialects, overview) = (registry.to_mlir(), string_ref(OVERVIEW));
        let (mut input, mut output) = (string_ref(""), string_ref(""));
        let needs_input = with_argv(with_default_flags(arguments.into_iter().collect()), |argc, argv| {
            let dialects = dialects.to_raw();
            // SAFETY: `with_argv` leaks the arguments, and the rest outlives the call.
            unsafe {
                bridge::geParseOptCommand(argc, argv, overview, dialects, &raw mut input, &raw mut output)
            }
        });
        // SAFETY: the bridge keeps both names until it parses another command line.
        let path = |name| PathBuf::from(OsString::from_vec(unsafe { ffi::bytes(name) }.to_vec()));
        // SAFETY: the flags were registered above, and the bridge returns one of the enum's values.
        let statistics = unsafe { bridge::geTakeStatisticsFlags() };
        Self { input: needs_input.then(|| path(input)), output: path(output), dialects, statistics }
    }

    /// Runs the passes on text or bytecode, and returns what is to be written. After a failure, MLIR
    /// has shown its message, and the error holds the output of the pieces that did not fail.
    pub fn run(&self, source: &[u8], name: &str, as_bytecode: bool) -> Result<Vec<u8>, Vec<u8>> {
        let (dialects, source, name) = (self.dialects.to_raw(), string_ref(source), string_ref(name));
        let mut succeeded = false;
        let run = |print, printed| {
            // SAFETY: the texts outlive the call, and `collect_bytes` gives a callback with its own data.
            succeeded =
                unsafe { bridge::geRunOptCommand(dialects, source, name, as_bytecode, print, printed) };
        };
        let (output, report) = statistic::collect(self.statistics, || ffi::collect_bytes(run));
        std::io::stderr().write_all(report.as_bytes()).ok();
        if succeeded { Ok(output) } else { Err(output) }
    }
}

fn with_default_flags(mut arguments: Vec<OsString>) -> Vec<OsString> {
    for flag in DEFAULT_FLAGS {
        let names_flag =
            |argument: &OsString| argument.to_string_lossy().trim_start_matches('-').starts_with(flag);
        if !arguments.iter().any(names_flag) {
            arguments.insert(arguments.len().min(1), format!("--{flag}").into());
        }
    }
    arguments
}

/// The whole `main` of a language server that knows `registry`. Returns the exit code.
pub fn lsp_server_main(registry: &Registry, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let dialects = registry.to_mlir();
    let code = with_argv(arguments.into_iter().collect(), |argc, argv| {
        // SAFETY: `with_argv` leaks the arguments, and the registry outlives the server.
        unsafe { bridge::geLspServerMain(argc, argv, dialects.to_raw()) }
    });
    u8::from(code != 0)
}

/// LLVM's options point into the arguments until the process ends, so they are leaked.
fn with_argv<T>(arguments: Vec<OsString>, main: impl FnOnce(c_int, *const *const c_char) -> T) -> T {
    let count = arguments.len() as c_int;
    let to_c = |argument: OsString| {
        CString::new(argument.into_vec()).expect("arguments hold no null").into_raw().cast_const()
    };
    let pointers: Vec<_> = arguments.into_iter().map(to_c).chain([std::ptr::null()]).collect();
    main(count, pointers.leak().as_ptr())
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
    let mut module = Module::lent(module, running);
    let result = diagnostic::catch_panic(|| {
        let mut options = Options::new();
        for (index, option) in pass.all_options().iter().enumerate() {
            // SAFETY: the bridge passes one live value for each option of the spec.
            let value = str::from_utf8(unsafe { ffi::bytes(*values.add(index)) });
            options.set(option.name, value.with_context(|| format!("option {} is not UTF-8", option.name))?);
        }
        module.adopt_version()?;
        adopt_spelling(module.operation())?;
        pass.execute(&mut module, &options)
    });
    if let Err(error) = &result
        && !error.is::<AlreadyReported>()
    {
        place::report(error, module.operation());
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
    // SAFETY: the parent is running, and there is a live value for each option of the leaked spec.
    let succeeded = unsafe { bridge::geRunNestedPass(parent, spec_of(pass), values.as_ptr()) };
    ensure!(succeeded, AlreadyReported);
    Ok(())
}

pub(crate) fn run_nested_upstream(parent: RunningPass, pipeline: &str) -> Result<()> {
    // SAFETY: the parent is running, and the text outlives the call.
    let succeeded = unsafe { bridge::geRunNestedPipeline(parent, string_ref(pipeline)) };
    ensure!(succeeded, AlreadyReported);
    Ok(())
}
