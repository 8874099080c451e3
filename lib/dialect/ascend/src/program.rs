//! Writes a schedule's plain `Program` as IR.

use std::collections::HashMap;

use anyhow::Result;
use ge_ir::{Location, scf};
use ge_schedule::program::{self, Arithmetic, Base, BufferId, Expr, Program, Statement, Var};
use ge_tensor::DType;

use crate::buffers::NAME;
use crate::emit::{Address, Emitter, Num};
use crate::scalar::{self, Element, checked_index};
use crate::{Alloc, Batch, Earlier, Turn};

/// `numbers` are the core's and the sizes, and `arguments` the inputs and the outputs.
/// `origins` has the location of each [`Statement::Origin`].
pub fn emit<'e>(
    emitter: &'e Emitter<'e>,
    program: &Program,
    numbers: &[Num<'e>],
    arguments: &[Address<'e>],
    origins: &[Location<'e>],
) -> Result<()> {
    let bases = arguments.iter().enumerate().map(|(index, &address)| (Base::Argument(index), address));
    let mut writer = Writer {
        emitter,
        program,
        origins,
        allocs: HashMap::new(),
        vars: (0..).map(Var).zip(numbers.iter().copied()).collect(),
        bases: bases.collect(),
    };
    writer.statements(&program.body)
}

struct Writer<'a, 'e> {
    emitter: &'e Emitter<'e>,
    program: &'a Program,
    origins: &'a [Location<'e>],
    allocs: HashMap<BufferId, Alloc<'e>>,
    vars: HashMap<Var, Num<'e>>,
    bases: HashMap<Base, Address<'e>>,
}

/// A loop of one iteration is inlined. Its buffers then need one slot, and have no earlier one.
fn is_in_loop(alloc: Alloc) -> bool {
    alloc.ancestor::<scf::For>().is_some()
}

impl<'e> Writer<'_, 'e> {
    fn statements(&mut self, body: &[Statement]) -> Result<()> {
        let outer = self.emitter.builder().location();
        body.iter().try_for_each(|statement| self.statement(statement))?;
        self.emitter.relocate(outer);
        Ok(())
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        let emitter = self.emitter;
        let mut outcome = Ok(());
        match statement {
            Statement::Alloc(id) => self.alloc(*id),
            Statement::Earlier { buffer, of, by } => {
                let alloc = self.allocs[of];
                let slot = match is_in_loop(alloc) {
                    true => Earlier::build(&emitter.builder(), alloc.buffer(), *by).buffer(),
                    false => alloc.buffer(),
                };
                self.bases.insert(Base::Buffer(*buffer), emitter.start_of(slot));
            }
            Statement::Origin(origin) => emitter.relocate(self.location(*origin)),
            Statement::For { var, count, body } => self.number(count).repeat(|counter| {
                self.vars.insert(*var, counter);
                outcome = self.statements(body);
            }),
            Statement::If { positive, body } => match self.number(positive) {
                always if always.as_known() > Some(0) => self.statements(body)?,
                never if never.as_known().is_some() => {}
                positive => positive.gt(0).when(|| outcome = self.statements(body)),
            },
            Statement::Batch(body) if !matches!(body[..], [] | [Statement::Issue(_)]) => {
                let block = Batch::build(&emitter.builder()).body().add_block(&[]);
                emitter.inside(block, || self.statements(body))?;
            }
            Statement::Batch(body) | Statement::Stage(body) => self.statements(body)?,
            Statement::Cores { first, count, body } => {
                let core = self.vars[&Var::CORE];
                let (is_own, number) = match *first {
                    0 => (core.lt(*count as i64), core),
                    first => (core.gt(first as i64 - 1), (core - first).max(0)),
                };
                self.vars.insert(Var::CORE, number);
                is_own.when(|| outcome = self.statements(body));
                self.vars.insert(Var::CORE, core);
            }
            Statement::Turn { var, count: 1 } => drop(self.vars.insert(*var, emitter.int(0))),
            Statement::Turn { var, count } => {
                self.vars.insert(*var, emitter.existing(Turn::build(&emitter.builder(), *count).turn()));
            }
            Statement::Issue(instr) => {
                emitter.issue(&instr.map(|address, _, _| self.address(address), |expr| self.number(expr)))?;
            }
            Statement::Element { formula, inputs, output } => {
                let inputs = inputs.iter().zip(&formula.inputs);
                let loaded = inputs.map(|(address, ty)| Element::load(self.address(address), ty.dtype));
                scalar::formula(emitter, formula, loaded.collect())?.store(self.address(output));
            }
            Statement::LoadIndex { var, address, dtype, limit } => {
                let index = Element::load(self.address(address), *dtype).num;
                self.vars.insert(*var, checked_index(index, self.number(limit)));
            }
            Statement::StoreWord { address, value } => {
                Element { num: self.number(value), dtype: DType::I32 }.store(self.address(address));
            }
        }
        outcome
    }

    fn alloc(&mut self, id: BufferId) {
        let buffer = &self.program.buffers[id.0];
        let builder = self.emitter.builder().located(self.location(buffer.origin));
        let alloc = Alloc::build(&builder, buffer.space, buffer.bytes);
        if buffer.slots > 1 && is_in_loop(alloc) {
            alloc.set_slots(buffer.slots);
        }
        if !buffer.name.is_empty() {
            alloc.set_attribute(NAME, &*buffer.name);
        }
        self.allocs.insert(id, alloc);
        self.bases.insert(Base::Buffer(id), self.emitter.start_of(alloc.buffer()));
    }

    /// Origin 0 is no op in particular.
    fn location(&self, origin: usize) -> Location<'e> {
        self.origins.get(origin).filter(|_| origin > 0).copied().unwrap_or(self.emitter.builder().location())
    }

    fn address(&self, address: &program::Address) -> Address<'e> {
        self.bases[&address.base].plus(self.number(&address.offset))
    }

    fn number(&self, expr: &Expr) -> Num<'e> {
        match expr {
            Expr::Const(value) => self.emitter.int(*value),
            Expr::Var(var) => self.vars[var],
            Expr::Binary(op, operands) => {
                let (a, b) = (self.number(&operands.0), self.number(&operands.1));
                match op {
                    Arithmetic::Add => a + b,
                    Arithmetic::Sub => a - b,
                    Arithmetic::Mul => a * b,
                    Arithmetic::Div => a.div_unsigned(b),
                    Arithmetic::Rem => a.rem_unsigned(b),
                    Arithmetic::Min => a.min(b),
                    Arithmetic::Max => a.max(b),
                }
            }
        }
    }
}
