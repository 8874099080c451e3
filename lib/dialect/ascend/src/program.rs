//! Writes a schedule's plain `Program` as IR.

use std::collections::HashMap;

use anyhow::Result;
use ge_ir::scf;
use ge_schedule::program::{self, Arithmetic, Base, Expr, Program, Statement, Var};
use ge_tensor::DType;

use crate::emit::{Address, Emitter, Num};
use crate::scalar::{self, Element, checked_index};
use crate::{Alloc, Batch};

/// `arguments` are the inputs and the outputs.
pub fn emit<'e>(
    emitter: &'e Emitter<'e>,
    program: &Program,
    core: Num<'e>,
    arguments: &[Address<'e>],
) -> Result<()> {
    let bases = arguments.iter().enumerate().map(|(index, &address)| (Base::Argument(index), address));
    let mut writer =
        Writer { emitter, program, vars: HashMap::from([(Var::CORE, core)]), bases: bases.collect() };
    writer.statements(&program.body)
}

struct Writer<'a, 'e> {
    emitter: &'e Emitter<'e>,
    program: &'a Program,
    vars: HashMap<Var, Num<'e>>,
    bases: HashMap<Base, Address<'e>>,
}

impl<'e> Writer<'_, 'e> {
    fn statements(&mut self, body: &[Statement]) -> Result<()> {
        body.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        let emitter = self.emitter;
        let mut outcome = Ok(());
        match statement {
            Statement::Alloc(id) => {
                let buffer = &self.program.buffers[id.0];
                let alloc = Alloc::build(&emitter.builder(), buffer.space, buffer.bytes);
                // A loop of one iteration has been inlined, and needs only one slot.
                if buffer.slots > 1 && alloc.ancestor::<scf::For>().is_some() {
                    alloc.set_slots(buffer.slots);
                }
                self.bases.insert(Base::Buffer(*id), emitter.start_of(alloc.buffer()));
            }
            Statement::Earlier { .. } => anyhow::bail!("it has more than two stages"),
            Statement::Origin(_) => {}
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
                self.vars.insert(*var, checked_index(index, *limit));
            }
            Statement::StoreWord { address, value } => {
                Element { num: self.number(value), dtype: DType::I32 }.store(self.address(address));
            }
        }
        outcome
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
