//! What the runtime relies on, checked once for a model that comes from a file:
//!
//! - Types are possible, and have a room wherever they have an address.
//! - A task list has the model's inputs and outputs, and its memory fits the target.
//! - A host computation follows its shape rules, and agrees with its operands.
//!
//! Addresses are checked when they are used.

use anyhow::{Context, Result, ensure};
use ge_isa::Space;
use ge_tensor::{DType, Layout, MAX_RANK, TensorType};

use crate::{Action, Block, Body, Launch, Model, Operand, Script, State, Task, TaskList, Work};

impl Model {
    pub(crate) fn validate(&self) -> Result<()> {
        self.inputs.iter().chain(&self.outputs).try_for_each(|port| possible(&port.ty))?;
        let gm_bytes = self.target.capacity(Space::Gm) as u64;
        ensure!(self.weights_bytes() <= gm_bytes, "its weights do not fit the target");
        if let Body::Open(script) = &self.body {
            let (inputs, outputs) = (script.main.inputs.len(), script.main.outputs.len());
            ensure!((inputs, outputs) == (self.inputs.len(), self.outputs.len()), "ports are missing");
            return block(&script.main, script);
        }
        for State { input, output, growing_axis, initial } in self.state() {
            [input, output].into_iter().try_for_each(|port| possible(&port.ty))?;
            let fits = input.ty.room_bytes().is_some_and(|bytes| bytes as u64 <= gm_bytes)
                && (input.ty.dtype, input.ty.rank()) == (output.ty.dtype, output.ty.rank())
                && growing_axis.is_none_or(|axis| axis < input.ty.rank())
                && initial.as_ref().is_none_or(|tensor| tensor.ty() == input.ty);
            ensure!(fits, "state \"{}\" is not a possible one", input.name);
        }
        ensure!(!self.executables().is_empty(), "it has no gear");
        self.executables().iter().try_for_each(|executable| self.task_list(&executable.tasks))
    }

    fn task_list(&self, list: &TaskList) -> Result<()> {
        let counts = (list.inputs.len(), list.outputs.len());
        let states = self.state().len();
        ensure!(counts == (self.inputs.len() + states, self.outputs.len() + states), "ports are missing");
        let (memory, gm_bytes) = (&list.memory, self.target.capacity(Space::Gm) as u64);
        let sizes = [memory.arena_bytes, memory.output_bytes, memory.host_bytes];
        ensure!(sizes.iter().all(|&bytes| bytes <= gm_bytes), "its memory does not fit the target");

        let tasks = list.tasks();
        let operands = tasks.iter().flat_map(|task| task.inputs.iter().chain(&task.outputs));
        for ty in operands.chain(&list.outputs).map(|operand| &operand.ty).chain(&list.inputs) {
            possible(ty)?;
            ensure!(
                ty.room_bytes().is_some_and(|bytes| bytes as u64 <= gm_bytes),
                "{ty} has no size that fits"
            );
        }
        for task in tasks {
            if let Some(&Launch { cores, takes, .. }) = task.launch() {
                ensure!(
                    (1..=self.target.available(takes)).contains(&cores),
                    "task \"{}\" has {cores} cores",
                    task.name
                );
            }
            operands_agree(task).with_context(|| format!("task \"{}\"", task.name))?;
        }
        Ok(())
    }
}

fn possible(ty: &TensorType) -> Result<()> {
    ensure!(ty.rank() <= 2 * MAX_RANK && ty.layout.allows_rank(ty.rank()), "{ty} has the wrong rank");
    Ok(())
}

/// Checks the types of a copy of one row into a table.
pub fn check_row_copy(row: &TensorType, index: &TensorType, table: &TensorType) -> Result<()> {
    let is_index = matches!(index.dtype, DType::I32 | DType::I64) && index.elements().is_one();
    ensure!(is_index, "the index must be one i32 or i64, not {index}");
    let fits = table.shape.first().is_some_and(|rows| rows * row.elements() == table.elements())
        && row.dtype == table.dtype
        && [row.layout, table.layout] == [Layout::RowMajor; 2];
    ensure!(fits, "{row} is not a row of {table}");
    Ok(())
}

fn operands_agree(task: &Task) -> Result<()> {
    if let Some([row, index, table]) = task.row_copy() {
        return check_row_copy(&row.ty, &index.ty, &table.ty);
    }
    match &task.action {
        Action::Host(computation) => {
            let types = computation.nodes.iter().map(|node| &node.ty);
            types.chain(&computation.inputs).try_for_each(possible)?;
            computation.verify()?;
            let counts = (computation.inputs.len(), computation.outputs.len());
            ensure!(counts == (task.inputs.len(), task.outputs.len()), "operands are missing");
        }
        Action::Custom(_) => {}
        Action::Prefetch => {
            ensure!(task.inputs.len() == 1 && task.outputs.is_empty(), "a prefetch reads one range")
        }
        Action::Copy => {
            let [read, written] = [&task.inputs, &task.outputs].map(|side| side.iter().map(Operand::bytes));
            ensure!(read.eq(written), "a copy changes the size");
        }
        Action::Launch(_) | Action::AllReduce { .. } => {}
    }
    Ok(())
}

fn block(stages: &Block, script: &Script) -> Result<()> {
    stages.stages.iter().try_for_each(|stage| match &stage.work {
        Work::Segment(index) => script.segments.get(*index).map(|_| ()).context("a segment is missing"),
        Work::Host(task) => operands_agree(task),
        Work::Branch { then, otherwise } => block(then, script).and(block(otherwise, script)),
        Work::While { body } => block(body, script),
    })
}
