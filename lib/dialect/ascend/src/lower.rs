//! `convert-ascend-to-llvm`: turns each kernel into an `llvm.func`.
//!
//! A buffer becomes an integer address, and an instruction becomes the arithmetic that packs its
//! operands followed by inline assembly. MLIR's own conversions do the rest. A label before the
//! assembly ties the instruction to the kernel's source map.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use ge_ir::{Block, Builder, Module, Operation, Options, Pass, Type, Value, View, arith, func, llvm};
use ge_isa::memory_map::UB_BASE;
use ge_isa::{Instr, Opcode, Operand, Oversized, REGISTER_WORDS, Space, Word};
use ge_target::Target;
use itertools::Itertools;

use crate::bounds::Analysis;
use crate::emit::{Emitter, Kind, Num};
use crate::instruction::source_of;
use crate::instruction::{self, Instruction, Integer, MAX_OFFSET, Pointer, space_of};
use crate::kernel::{CHECK_OPERANDS, kernels};
use crate::sites::{SOURCE_MAP, Sites};
use crate::{Alloc, AnyOp, long_blocks};

pub const PASS: Pass = Pass::new("convert-ascend-to-llvm", "Lowers each kernel to the llvm dialect", run);

const UPSTREAM: &str =
    "llvm.func(convert-scf-to-cf,convert-math-to-llvm,convert-arith-to-llvm),convert-cf-to-llvm";

fn run(module: &mut Module, _: &Options) -> Result<()> {
    let target = ge_kernel::target_of(module)?;
    for kernel in kernels(module)? {
        let source_map = lower_body(kernel, &target)?;
        replace_function(kernel, &source_map)?;
    }
    module.run_upstream(UPSTREAM)
}

/// Returns the source map.
fn lower_body(kernel: func::Func, target: &Target) -> Result<String> {
    let entry = kernel.entry();
    let ops = kernel.descendants::<AnyOp>();
    let emitter = Emitter::new(entry, Builder::at_end(entry));
    let mut lowering = Lowering {
        emitter: &emitter,
        target,
        entry,
        pointer_type: Type::parse(kernel.context(), "!llvm.ptr")?,
        starts: HashMap::new(),
        turns: HashMap::new(),
        sites: Sites::new(kernel),
        bounds: kernel.has_attribute(CHECK_OPERANDS).then(|| Analysis::new(kernel, target.all_cores())),
    };
    for &buffer in &entry.arguments()[1..] {
        buffer.set_type(emitter.ty(Kind::Int));
        lowering.starts.insert(buffer, emitter.existing(buffer));
    }
    for &op in &ops {
        let operation = op.operation();
        emitter.move_to(Builder::before(operation));
        lowering.lower(op, operation).with_context(|| operation.place())?;
    }
    ops.into_iter().rev().for_each(|op| op.operation().erase());
    Ok(lowering.sites.into_json())
}

fn replace_function(kernel: func::Func, source_map: &str) -> Result<()> {
    let arguments = vec!["i64"; kernel.entry().argument_count()].join(", ");
    let ty = Type::parse(kernel.context(), &format!("!llvm.func<void ({arguments})>"))?;
    for old in kernel.descendants::<func::Return>() {
        llvm::Return::build(&Builder::before(old), None);
        old.erase();
    }
    let function = llvm::LLVMFunc::build(&Builder::before(kernel), kernel.sym_name(), ty);
    function.body().take_body(kernel.body());
    function.set_attribute(SOURCE_MAP, source_map);
    long_blocks::cut(function.body());
    kernel.erase();
    Ok(())
}

fn check_target_has(instr: &Instruction, target: &Target) -> Result<()> {
    let help = match target.is_split() {
        true => "its Cube and Vector cores share only GM: leave L0C by `fixpipe`, and UB by `copy_out`",
        false => "only a split chip has it, such as ascend910b4; here `drain` moves L0C to UB",
    };
    ensure!(
        target.runs(instr),
        "{} has no core that runs {}\n  help: {help}",
        target.name,
        instr.full_name()
    );
    Ok(())
}

/// Both terms are below `count`.
fn add_modulo(value: Num<'_>, step: usize, count: usize) -> Num<'_> {
    if 2 * step == count && count.is_power_of_two() {
        value ^ step
    } else if count.is_power_of_two() {
        (value + step) & (count - 1)
    } else {
        value.lt(count - step).select(value + step, value - (count - step))
    }
}

struct Lowering<'e> {
    emitter: &'e Emitter<'e>,
    target: &'e Target,
    entry: Block<'e>,
    pointer_type: Type<'e>,
    /// The address of each buffer's current slot.
    starts: HashMap<Value<'e>, Num<'e>>,
    /// Whatever counts one block's executions modulo one number shares a counter.
    turns: HashMap<(Block<'e>, usize), Num<'e>>,
    sites: Sites<'e>,
    /// Only if the kernel is hand-written, so that its operands are to be checked.
    bounds: Option<Analysis<'e>>,
}

impl<'e> Lowering<'e> {
    fn lower(&mut self, op: AnyOp<'e>, operation: Operation<'e>) -> Result<()> {
        let builder = self.emitter.builder();
        match op {
            AnyOp::Alloc(alloc) => {
                let address =
                    alloc.address().context("a buffer has no address\n  help: run allocate-buffers first")?;
                let start = self.slot(alloc, 0) * alloc.slot_bytes() + address;
                self.starts.insert(alloc.buffer(), start);
                self.sites.add_buffer(alloc, address);
            }
            AnyOp::Earlier(earlier) => {
                let (alloc, by) = source_of(earlier.buffer()).context("only an on-chip buffer has slots")?;
                let start = self.slot(alloc, by) * alloc.slot_bytes() + alloc.address().unwrap_or(0);
                self.starts.insert(earlier.buffer(), start);
            }
            AnyOp::Slot(slot) => {
                let (alloc, by) = source_of(slot.buffer()).context("only an on-chip buffer has slots")?;
                slot.slot().replace_all_uses_with(self.slot(alloc, by).value());
            }
            AnyOp::Turn(turn) => {
                turn.turn().replace_all_uses_with(self.turn(turn.block(), turn.count()).value());
            }
            AnyOp::Size(_) | AnyOp::Cores(_) => {
                bail!("only the kernel of a custom op may use `{}`", operation.name())
            }
            AnyOp::Batch(batch) => {
                batch.body().block().ops().into_iter().for_each(|inner| builder.move_op(inner))
            }
            AnyOp::Call(call) => {
                let addresses = call.buffers().into_iter().map(|buffer| self.starts[&buffer].value());
                llvm::call(
                    &builder,
                    call.callee(),
                    &[call.core()].into_iter().chain(addresses).chain(call.sizes()).collect_vec(),
                )?;
            }
            AnyOp::Load(load) => {
                let (pointer, ty) = (self.scalar_pointer(load.buffer(), load.offset())?, load.value().ty());
                let loaded = if self.bounds.is_some() {
                    let (mnemonic, register) = scalar_access('l', ty)?;
                    let text = self.sites.label(operation, &[load.buffer()]) + &mnemonic + " $0, 0($1)";
                    self.assemble(Some(ty), &[pointer], &text, &format!("={register},r,")).result(0)
                } else {
                    llvm::Load::build(&builder, ty, pointer).res()
                };
                load.value().replace_all_uses_with(loaded);
            }
            AnyOp::Store(store) => {
                let pointer = self.scalar_pointer(store.buffer(), store.offset())?;
                if self.bounds.is_some() {
                    let (mnemonic, register) = scalar_access('s', store.value().ty())?;
                    let text = self.sites.label(operation, &[store.buffer()]) + &mnemonic + " $0, 0($1)";
                    self.assemble(None, &[store.value(), pointer], &text, &format!("{register},r,"));
                } else {
                    llvm::Store::build(&builder, store.value(), pointer);
                }
            }
            _ => {
                let instr = instruction::read(operation)?.context("not an instruction")?;
                check_target_has(&instr, self.target)?;
                self.check_operands(operation, &instr)?;
                self.issue(operation, &instr)?;
            }
        }
        Ok(())
    }

    /// The slot that `alloc` gave `ago` executions before its latest.
    fn slot(&mut self, alloc: Alloc<'e>, ago: usize) -> Num<'e> {
        let count = alloc.slot_count();
        let latest = self.turn(alloc.block(), count);
        if ago == 0 { latest } else { add_modulo(latest, count - ago, count) }
    }

    /// The first op of a block that asks for a count advances the counter.
    fn turn(&mut self, block: Block<'e>, count: usize) -> Num<'e> {
        let emitter = self.emitter;
        if count == 1 {
            return emitter.int(0);
        }
        *self.turns.entry((block, count)).or_insert_with(|| {
            let last = count as i64 - 1;
            let top = Builder::at_start(self.entry);
            let constant = |value| arith::integer(&top, emitter.ty(Kind::Int), value);
            let counter =
                llvm::Alloca::build(&top, self.pointer_type, constant(1), emitter.ty(Kind::Int)).res();
            llvm::Store::build(&top, constant(last), counter);

            let builder = emitter.builder();
            let previous =
                emitter.existing(llvm::Load::build(&builder, emitter.ty(Kind::Int), counter).res());
            let turn = add_modulo(previous, 1, count);
            llvm::Store::build(&builder, turn.value(), counter);
            turn
        })
    }

    fn address(&self, pointer: Pointer<'e>) -> Num<'e> {
        self.starts[&pointer.buffer] + self.emitter.existing(pointer.offset)
    }

    fn scalar_pointer(&self, buffer: Value<'e>, offset: Value<'e>) -> Result<Value<'e>> {
        let window = if space_of(buffer)? == Space::Ub { UB_BASE as i64 } else { 0 };
        let address = self.address(Pointer { buffer, offset }) + window;
        Ok(llvm::IntToPtr::build(&self.emitter.builder(), self.pointer_type, address.value()).res())
    }

    /// Fails before `instr` if an operand would spill into the next field. Those that surely fit cost nothing.
    fn check_operands(&mut self, op: Operation<'e>, instr: &Instruction<'e>) -> Result<()> {
        for (operand, part) in (0..).zip(instr.operands()) {
            let (value, most) = match part.operand {
                _ if part.field.bits == u64::BITS => continue,
                Operand::Address(pointer, _) => (pointer.offset, MAX_OFFSET),
                Operand::Integer(&Integer::Value(value)) => (value, part.field.max()),
                Operand::Integer(Integer::Bits(_)) => continue,
            };
            if self.bounds.as_mut().is_none_or(|bounds| bounds.of(value).fits(most)) {
                continue;
            }
            let code = Oversized { opcode: instr.encode()?.opcode, operand }.code();
            let [code, limit] = [code, most].map(|number| self.emitter.int(number as i64).value());
            let fits = self.emitter.existing(value).is_index_below(most as usize + 1);
            let [code, value, limit] = [code, value, limit].map(Integer::Value);
            let mut outcome = Ok(());
            (!fits).when(|| outcome = self.issue(op, &Instr::Fail { code, value, limit }));
            outcome?;
        }
        Ok(())
    }

    fn issue(&mut self, op: Operation<'e>, instr: &Instruction<'e>) -> Result<()> {
        let encoded = instr.encode()?;
        let words: Vec<_> = encoded.words.iter().map(|word| self.pack(word)).try_collect()?;
        let (registers, configuration) = words.split_at(REGISTER_WORDS);
        for (pair, words) in configuration.chunks(2).enumerate() {
            if words.iter().any(|word| word.as_known() != Some(0)) {
                self.assemble_npu("", Opcode::config(pair), words);
            }
        }
        let mut buffers = Vec::new();
        instr.map(|pointer, _, _| buffers.push(pointer.buffer), |_| ());
        let label = self.sites.label(op, &buffers);
        self.assemble_npu(&label, encoded.opcode, registers);
        Ok(())
    }

    /// Fields are added, not or-ed, so that LLVM can merge them with address arithmetic and step
    /// the whole word through a loop.
    fn pack(&self, word: &Word<Pointer<'e>, Integer<'e>>) -> Result<Num<'e>> {
        let mut constant = self.emitter.int(word.constant as i64);
        let mut computed = self.emitter.int(0);
        for part in &word.parts {
            let value = match part.operand {
                Operand::Address(pointer, _) => self.address(*pointer),
                Operand::Integer(&Integer::Value(value)) => self.emitter.existing(value),
                Operand::Integer(&Integer::Bits(bits)) => self.emitter.int(bits as i64),
            };
            if let Some(known) = value.as_known() {
                let (name, most) = (part.field.name, part.field.max());
                ensure!(known as u64 <= most, "it needs `{name}` from 0 to {most}, but has {known}");
            }
            let placed = if part.field.shift == 0 { value } else { value << part.field.shift as usize };
            match placed.as_known() {
                Some(_) => constant = constant | placed,
                None => computed = computed + placed,
            }
        }
        Ok(computed + constant)
    }

    fn assemble_npu(&self, label: &str, opcode: Opcode, words: &[Num<'e>]) {
        let mut operands = Vec::new();
        let registers: [String; REGISTER_WORDS] = std::array::from_fn(|index| match words.get(index) {
            Some(word) if word.as_known() != Some(0) => {
                operands.push(word.value());
                format!("${}", operands.len() - 1)
            }
            _ => "zero".into(),
        });
        let text = label.to_owned() + &opcode.assembly(registers.each_ref().map(String::as_str));
        self.assemble(None, &operands, &text, &"r,".repeat(operands.len()));
    }

    /// Each of `constraints` ends with a comma.
    fn assemble(
        &self,
        result: Option<Type<'e>>,
        operands: &[Value<'e>],
        text: &str,
        constraints: &str,
    ) -> Operation<'e> {
        let constraints = format!("{constraints}~{{memory}}");
        *llvm::InlineAsm::build(&self.emitter.builder(), result, operands, text, &constraints)
            .set_has_side_effects(true)
    }
}

/// The mnemonic that loads (`l`) or stores (`s`) a `ty`, and the kind of register that it takes.
/// A hand-written kernel's scalar accesses are assembly, since only that can have a label.
fn scalar_access(direction: char, ty: Type) -> Result<(String, char)> {
    let dtype = ty.to_dtype()?;
    let width = ['b', 'h', 'w', 'd'][dtype.bytes().ilog2() as usize];
    Ok(if dtype.is_float() {
        (format!("f{direction}{width}"), 'f')
    } else {
        (format!("{direction}{width}"), 'r')
    })
}
