//! Compiles kernels from the `llvm` dialect to one RISC-V ELF file.
//!
//! Each kernel is a module of its own to LLVM. So kernels compile in parallel, and the result does
//! not depend on the number of threads.

mod elf;
mod image;
mod riscv;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow};
use ge_ir::{Builder, Module, Operation, Pass, llvm};
use ge_isa::memory_map::CODE_BASE;
use rayon::prelude::*;

/// From the `ascend` dialect to what [`compile`] takes.
pub const LOWER: Pass =
    Pass::pipeline("lower", "Lowers tiled kernels to the llvm dialect", &[ge_ascend::CONVERT_TO_LLVM]);

/// The passes of this crate.
pub const PASSES: &[Pass] = &[LOWER];

/// Compiled kernels, which a cache may keep apart before [`link`] joins them.
pub struct Objects {
    /// A relocatable object for each kernel, by its symbol.
    pub objects: BTreeMap<String, Vec<u8>>,
    /// The optimised LLVM IR as text, if it was asked for.
    pub llvm_ir: Option<String>,
}

/// Compiles every `llvm.func` of the module that has a body.
pub fn compile(module: &Module, want_llvm_ir: bool) -> Result<Objects> {
    let mut kernels = Vec::new();
    let functions = module.body().ops_of::<llvm::LLVMFunc>();
    let types: BTreeMap<_, _> =
        functions.iter().map(|function| (function.sym_name(), function.function_type())).collect();
    for &function in &functions {
        if !function.body().is_empty() {
            let name = function.sym_name();
            let declare = |callee| {
                Some(*llvm::LLVMFunc::build(&Builder::before(function), callee, *types.get(callee)?))
            };
            let callees: BTreeSet<_> = llvm::callees(function).filter(|&callee| callee != name).collect();
            let declared: Vec<_> = callees.into_iter().filter_map(declare).collect();
            let bitcode = llvm::to_bitcode(&[&[*function], &declared[..]].concat());
            declared.into_iter().for_each(Operation::erase);
            let bitcode = bitcode.map_err(|error| {
                anyhow!(
                    "kernel @{name}: {error:#}\n  \
                     help: use only `ascend` ops, scf.for, scf.if, and arithmetic that RV64IMFD has"
                )
            })?;
            kernels.push((name, bitcode, function.attribute::<&str>(ge_ascend::SOURCE_MAP)?));
        }
    }
    let compile_one = |(name, bitcode, source_map): &(&str, Vec<u8>, Option<&str>)| {
        riscv::compile(bitcode, *source_map, want_llvm_ir).with_context(|| format!("kernel @{name}"))
    };
    let compiled: Vec<_> = kernels.par_iter().with_max_len(1).map(compile_one).collect();
    let compiled = compiled.into_iter().collect::<Result<Vec<_>>>()?;

    let listing = || riscv::listing(compiled.iter().filter_map(|kernel| kernel.bitcode.as_deref()));
    let llvm_ir = want_llvm_ir.then(listing).transpose()?;
    let objects = kernels.iter().zip(compiled).map(|((name, ..), kernel)| (name.to_string(), kernel.object));
    Ok(Objects { objects: objects.collect(), llvm_ir })
}

/// One executable ELF file, with a symbol and a source map for each kernel.
pub fn link(objects: &[&[u8]]) -> Result<Vec<u8>> {
    elf::write(&image::lay_out(objects, CODE_BASE)?, CODE_BASE)
}
