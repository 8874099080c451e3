//! The front end for other compilers' IR: linalg on tensors, TOSA and StableHLO.
//!
//! Upstream's passes turn TOSA into linalg, and named linalg ops into generics. What is left is imported op
//! by op, as the nodes of any other model are, and takes the place of the module's functions.

mod linalg;
mod liveness;
mod names;
mod node;
mod ops;
mod ordering;
mod program;
mod reducer;
mod scope;
mod stablehlo;
mod table;
#[cfg(test)]
mod tests;
mod types;

use anyhow::{Error, Result, anyhow};
use ge_ir::{Module, OpaqueDialect, Pass, Registry};
pub use table::reference;

use self::names::{STABLEHLO, dialect};
use crate::ImportOptions;

/// The dialects that each pass is for. Any of them also takes what the others do.
const LINALG: &[&str] = &["linalg", "tensor", "arith", "math", "scf", "tm_tensor"];
const TOSA: &[&str] = &["tosa"];

const GENERALIZE: &str = "func.func(linalg-generalize-named-ops)";

/// JAX marks its modules so, even one without any op.
const JAX_MARK: &str = "mhlo.num_replicas";

pub const PASSES: &[Pass] = &[
    Pass::new("convert-linalg-to-graph", "Raises linalg on tensors to graph ops", |module, _| {
        convert_if_it_has(module, LINALG)
    }),
    Pass::new("convert-tosa-to-graph", "Converts TOSA to graph ops, through linalg", |module, _| {
        convert_if_it_has(module, TOSA)
    }),
    Pass::new(
        "convert-stablehlo-to-graph",
        "Converts StableHLO in generic form to graph ops",
        |module, _| convert_if_it_has(module, STABLEHLO),
    ),
];

macro_rules! how_to_print {
    () => {
        "GE reads only in MLIR's generic form\n  \
         help: in Python, write module.operation.get_asm(print_generic_op_form=True) to the file. JAX's \
         module is lowered.compiler_ir(). An -opt tool takes --mlir-print-op-generic"
    };
}

macro_rules! in_generic_form_only {
    ($($name:literal),*) => {
        [$(OpaqueDialect { name: $name, refusal: concat!("is of a dialect that ", how_to_print!()) }),*]
    };
}

/// The dialects that a registry needs, to read what JAX and torch-mlir write.
pub static OPAQUE_DIALECTS: [OpaqueDialect; 5] =
    in_generic_form_only!("stablehlo", "chlo", "mhlo", "sdy", "tm_tensor");

/// Adds what to do to the error for bytecode that does not parse, if StableHLO's own tools wrote it.
pub fn explain_bytecode(error: Error, bytecode: &[u8]) -> Error {
    let mentions = |name: &&[u8]| bytecode.windows(name.len()).any(|window| window == *name);
    match [&b"stablehlo\0"[..], b"vhlo\0"].iter().any(mentions) {
        true => anyhow!("{error:#}\n  this is the bytecode of StableHLO, which {}", how_to_print!()),
        false => error,
    }
}

fn has_any(module: &Module, dialects: &[&str]) -> bool {
    module.operation().descendants().into_iter().any(|op| dialects.contains(&dialect(op)))
}

/// Whether another compiler wrote the module: it has none of the registry's own ops, and some of theirs.
pub fn is_foreign(registry: &Registry, module: &Module) -> bool {
    let own: Vec<_> = registry.dialects().iter().map(|dialect| dialect.name()).collect();
    let is_marked = module.operation().has_attribute(JAX_MARK);
    !has_any(module, &own) && (is_marked || has_any(module, &[LINALG, TOSA, STABLEHLO].concat()))
}

fn convert_if_it_has(module: &mut Module, dialects: &[&str]) -> Result<()> {
    if has_any(module, dialects) { import_mlir(module, &ImportOptions::default()) } else { Ok(()) }
}

/// Replaces the module's functions by the `graph` form of its entry function.
pub fn import_mlir(module: &mut Module, options: &ImportOptions) -> Result<()> {
    module.main()?;
    let source_nodes = names::name_ops(module);
    if has_any(module, TOSA) {
        ops::tosa::lower_to_linalg(module)?;
    }
    if has_any(module, &["linalg"]) {
        module.run_upstream(GENERALIZE)?;
    }
    program::convert(module, options, source_nodes)
}
