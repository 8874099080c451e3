//! Reads a model's file into IR.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ge_import::{ChooseSizes, CustomOp, CustomOps, ImportOptions, SOURCE_NODES};
use ge_ir::{BYTECODE_MAGIC, Module};
use ge_runtime::Arrays;
use ge_tensor::{Bytes, TensorType};

use crate::{CompileOptions, Compiler};

/// The functions of `--custom-ops`, and after them the caller's host ops.
struct UsersOps<'a> {
    library: Option<ge_custom::Library>,
    host: Option<&'a (dyn CustomOps + Send + Sync)>,
}

impl CustomOps for UsersOps<'_> {
    fn provides(&self, domain: &str, op_type: &str) -> bool {
        self.library.as_ref().is_some_and(|library| library.provides(op_type))
            || self.host.is_some_and(|host| host.provides(domain, op_type))
    }

    fn result_types(&self, op: &CustomOp, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        match self.library.as_ref().filter(|library| library.provides(&op.op_type)) {
            Some(library) => library.result_types(&op.op_type, inputs),
            None => self.host.context("nothing implements it")?.result_types(op, inputs),
        }
    }
}

pub fn read(
    compiler: &Compiler,
    path: &Path,
    options: &CompileOptions,
    inputs: Option<&Arrays>,
) -> Result<Module> {
    read_choosing_sizes(compiler, path, options, inputs, None)
}

pub fn is_ir(path: &Path) -> bool {
    matches!(ge_files::extension(path).as_str(), "mlir" | "mlirbc")
}

pub fn read_choosing_sizes(
    compiler: &Compiler,
    path: &Path,
    options: &CompileOptions,
    inputs: Option<&Arrays>,
    choose_sizes: Option<ChooseSizes>,
) -> Result<Module> {
    let name = path.display().to_string();
    (compiler.progress)(&format!("reading {name}"));
    let import = match ge_files::extension(path).as_str() {
        "onnx" => ge_import::import_onnx,
        "pb" => ge_import::import_tensorflow,
        _ if is_ir(path) => {
            let ir = decode_ir(ge_files::map(path)?).context(name.clone())?;
            let module = parse_ir(compiler, &ir, &name)?;
            return with_import_options(compiler, options, inputs, choose_sizes, |import_options| {
                convert_if_foreign(compiler, module, &name, import_options)
            });
        }
        "gom" => bail!("{name}: this is compiled already\n  help: give the source model, or use `ge run`"),
        _ if path.join("saved_model.pb").is_file() => ge_import::import_tensorflow,
        _ => {
            ge_files::open(path)?;
            bail!(
                "{name}: the extension does not say what kind of model this is\n  help: use .onnx, .pb, .mlir or .mlirbc"
            )
        }
    };
    with_import_options(compiler, options, inputs, choose_sizes, |options| {
        import(&compiler.registry, path, options)
    })
}

/// Calls `import` with options that include the user's own ops.
pub fn with_import_options(
    compiler: &Compiler,
    options: &CompileOptions,
    inputs: Option<&Arrays>,
    choose_sizes: Option<ChooseSizes>,
    import: impl FnOnce(&ImportOptions) -> Result<Module>,
) -> Result<Module> {
    let library = options.custom_ops.as_deref().map(ge_custom::Library::load).transpose()?;
    let users_ops = UsersOps { library, host: compiler.host_ops.as_deref() };
    let custom_ops = Some(&users_ops as &dyn CustomOps);
    import(&ImportOptions { custom_ops, choose_sizes, ..import_options(options, inputs)? })
}

pub fn import_options<'a>(options: &CompileOptions, inputs: Option<&Arrays>) -> Result<ImportOptions<'a>> {
    // In these cases the arrays are not what the model's own inputs look like.
    let is_reshaped = options.has_gears()
        || options.aipp.is_some()
        || options.shard.is_some()
        || options.input_fp16_nodes.is_some()
        || options.state.is_some();
    let given = inputs.filter(|_| !is_reshaped).into_iter().flatten();
    Ok(ImportOptions {
        input_shapes: options.input_shape.as_deref().unwrap_or("").parse().context("--input-shape")?,
        given: given.map(|(name, array)| (name.clone(), array.clone())).collect(),
        out_nodes: crate::options::list(options.out_nodes.as_deref()).map(String::from).collect(),
        state: crate::state::patterns(options)?.into_iter().map(|[input, _]| input.into()).collect(),
        ..ImportOptions::default()
    })
}

fn parse_ir(compiler: &Compiler, ir: &[u8], name: &str) -> Result<Module> {
    Module::parse(&compiler.registry, ir, name).map_err(|error| match ir.starts_with(BYTECODE_MAGIC) {
        true => ge_import::explain_bytecode(error, ir),
        false => error,
    })
}

/// Another compiler's IR is imported as any model is. Our own has been imported already.
pub fn convert_if_foreign(
    compiler: &Compiler,
    mut module: Module,
    name: &str,
    options: &ImportOptions,
) -> Result<Module> {
    if ge_import::is_foreign(&compiler.registry, &module) {
        let names_file = |error: &anyhow::Error| error.to_string().starts_with(name);
        let in_file = |error| if names_file(&error) { error } else { error.context(name.to_owned()) };
        ge_ir::catch_panic(|| ge_import::import_mlir(&mut module, options)).map_err(in_file)?;
        return Ok(module);
    }
    let given =
        [("--input-shape", !options.input_shapes.is_empty()), ("--out-nodes", !options.out_nodes.is_empty())];
    for (flag, is_given) in given {
        ensure!(
            !is_given,
            "{name}: {flag} applies when a model is imported\n  help: give it to ge-translate"
        );
    }
    Ok(module)
}

/// A user's IR as MLIR's parser wants it: bytecode as it is, and text as plain UTF-8.
pub fn decode_ir(file: Bytes) -> Result<Bytes> {
    Ok(if file.starts_with(BYTECODE_MAGIC) { file } else { ge_files::decode_text(&file)?.into() })
}

/// IR that was written by hand has a node for each op.
pub fn count_nodes(module: &Module) -> Result<usize> {
    let recorded = module.operation().attribute::<i64>(SOURCE_NODES)?.map(|count| count.max(0) as usize);
    let count = recorded.unwrap_or(module.main()?.entry().ops().len().saturating_sub(1));
    module.operation().set_attribute(SOURCE_NODES, count as i64);
    Ok(count)
}
