//! Runs LLVM on one kernel.

use std::sync::Once;

use anyhow::{Context as _, Result, anyhow};
use inkwell::OptimizationLevel;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::{Linkage, Module};
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{
    CodeModel, FileType, InitializationConfig, RelocMode, Target, TargetMachine, TargetTriple,
};

const TRIPLE: &str = "riscv64-unknown-elf";
const FEATURES: &str = "+m,+f,+d,+zfhmin";

/// Kernels are loops around address arithmetic, so these passes find what `-O2` would in a fraction
/// of its time. None of them introduces a library call. The back end adds strength reduction.
const PASSES: &str = "function(mem2reg,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,reassociate,\
                      loop-mssa(loop-rotate,licm),early-cse,instsimplify,simplifycfg)";

pub struct Compiled {
    /// A relocatable ELF object.
    pub object: Vec<u8>,
    /// The optimised module as bitcode, if it was asked for.
    pub bitcode: Option<Vec<u8>>,
}

/// The object carries `source_map` in a section of its own, so that a cache keeps both together.
pub fn compile(bitcode: &[u8], source_map: Option<&str>, keep_bitcode: bool) -> Result<Compiled> {
    let context = Context::create();
    let module = parse(&context, bitcode)?;
    let machine = target_machine()?;
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    for function in module.get_functions().filter(|function| function.count_basic_blocks() > 0) {
        // Unwind tables and jump tables would need relocations that `image` does not know.
        let no_unwinding = context.create_enum_attribute(Attribute::get_named_enum_kind_id("nounwind"), 0);
        function.add_attribute(AttributeLoc::Function, no_unwinding);
        function
            .add_attribute(AttributeLoc::Function, context.create_string_attribute("no-jump-tables", "true"));
    }
    module.run_passes(PASSES, &machine, PassBuilderOptions::create()).map_err(|error| anyhow!("{error}"))?;
    let bitcode = keep_bitcode.then(|| module.write_bitcode_to_memory().as_slice().to_vec());
    if let Some(source_map) = source_map {
        let bytes = context.const_string(source_map.as_bytes(), false);
        let global = module.add_global(bytes.get_type(), None, "source_map");
        global.set_initializer(&bytes);
        global.set_constant(true);
        global.set_linkage(Linkage::Private);
        global.set_section(Some(ge_isa::source_map::SECTION));
    }
    let object =
        machine.write_to_memory_buffer(&module, FileType::Object).map_err(|error| anyhow!("{error}"))?;
    Ok(Compiled { object: object.as_slice().to_vec(), bitcode })
}

/// The text of one LLVM module that holds all the kernels.
pub fn listing<'a>(kernels: impl IntoIterator<Item = &'a [u8]>) -> Result<String> {
    let context = Context::create();
    let merged = context.create_module("kernels");
    for bitcode in kernels {
        merged.link_in_module(parse(&context, bitcode)?).map_err(|error| anyhow!("{error}"))?;
    }
    Ok(merged.print_to_string().to_string())
}

fn parse<'a>(context: &'a Context, bitcode: &[u8]) -> Result<Module<'a>> {
    let buffer = MemoryBuffer::create_from_memory_range_copy(bitcode, "kernel");
    Module::parse_bitcode_from_buffer(&buffer, context).map_err(|error| anyhow!("{error}"))
}

fn target_machine() -> Result<TargetMachine> {
    static INITIALIZE: Once = Once::new();
    INITIALIZE.call_once(|| Target::initialize_riscv(&InitializationConfig::default()));
    let triple = TargetTriple::create(TRIPLE);
    Target::from_triple(&triple)
        .map_err(|error| anyhow!("{error}"))?
        .create_target_machine(
            &triple,
            "generic-rv64",
            FEATURES,
            OptimizationLevel::Default,
            RelocMode::Static,
            CodeModel::Medium,
        )
        .context("this LLVM has no RISC-V back end")
}
