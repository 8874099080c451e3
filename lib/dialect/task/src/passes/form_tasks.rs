//! Turns kernels on tensors into tasks on buffers, in the plainest correct way.
//!
//! Every result gets a buffer of its own, and everything runs on stream 0. A value is copied to
//! the host, or back, just before the first task that needs it there.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use ge_ir::func::Func;
use ge_ir::{Block, Builder, Module, Operation, Value};
use ge_kernel::{Engine, Fused};
use ge_tensor::{Layout, TensorType};

use super::trips::trips;
use crate::dialect;
use crate::kernels::{Kernels, Scheduled, source_nodes};
use crate::program::{Area, Call, Home, Marker, Program, Task, View, Work};

pub fn run(module: &Module) -> Result<()> {
    let main = module.main()?;
    ensure!(
        main.body().blocks().len() == 1,
        main.error(format!(
            "@{} has several blocks\n  help: write its branches and loops as graph.if and graph.while",
            main.sym_name()
        ))
    );
    // A graph has no calls, so no other function's kernels can run.
    let others = module.functions().into_iter().filter(|&function| *function != *main);
    others.filter(|other| !other.descendants::<Fused>().is_empty()).for_each(|other| other.erase());
    let old_ops = main.entry().ops();
    let mut former = Former::new(main, Kernels::of(module)?)?;
    let results = former.block(main.entry())?;
    former.set_outputs(main, &results);
    let Former { mut program, constants, kernels, .. } = former;
    program.check_each_buffer_fits(kernels.target())?;
    program.synchronise();

    let builder = Builder::at_end(main.entry());
    let kept: HashSet<Operation> = constants.iter().filter_map(|constant| constant.defining_op()).collect();
    for op in constants.iter().filter_map(|constant| constant.defining_op()) {
        builder.move_op(op);
    }
    for op in old_ops.into_iter().rev().filter(|op| !kept.contains(op)) {
        op.erase();
    }
    main.finish(&dialect::write(&program, &constants, &builder).tensors());
    Ok(())
}

struct Former<'ir> {
    kernels: Kernels<'ir>,
    program: Program,
    constants: Vec<Value<'ir>>,
    /// Where each value is first written.
    views: HashMap<Value<'ir>, View>,
    /// For each open block, the copies made in it, from a view to its twin on the other side.
    twins: Vec<HashMap<View, View>>,
}

impl<'ir> Former<'ir> {
    fn new(main: Func<'ir>, kernels: Kernels<'ir>) -> Result<Self> {
        let (mut program, mut views) = (Program::default(), HashMap::new());
        for (index, input) in main.entry().arguments().into_iter().enumerate() {
            let name = main.input_name(index);
            let ty = fixed_type(input, &name).with_context(|| main.place())?;
            views.insert(input, program.add_buffer(name, ty, Home::of_argument(main, index)));
        }
        Ok(Self { kernels, program, constants: Vec::new(), views, twins: vec![HashMap::new()] })
    }

    /// Adds the tasks of a block, and returns the views of what its terminator takes.
    fn block(&mut self, block: Block<'ir>) -> Result<Vec<View>> {
        let mut ops = block.ops();
        let terminator = ops.pop().expect("a valid block has a terminator");
        for op in ops {
            let results = self.op(op)?;
            self.views.extend(op.results().into_iter().zip(results));
        }
        Ok(self.views_of(&terminator.operands()))
    }

    fn op(&mut self, op: Operation<'ir>) -> Result<Vec<View>> {
        use ge_graph::AnyOp;
        if let Some(kernel) = op.view() {
            return self.kernel(kernel);
        }
        match op.view() {
            Some(AnyOp::Constant(_) | AnyOp::Splat(_)) => {
                self.constants.push(op.result(0));
                self.buffers_for(op, Home::Weight(self.constants.len() - 1))
            }
            Some(AnyOp::Reshape(_)) if is_row_major(op.operand(0)) && is_row_major(op.result(0)) => {
                let (name, reshape) =
                    (name_of(op.result(0)), ge_graph::Primitive::of(op).expect("a reshape is a primitive"));
                ensure!(
                    reshape.ty.room_shape().is_none() || reshape.op.keeps_places(&[&op.operand(0).tensor_type()?], &reshape.ty),
                    op.error("this reshape moves data once its sizes are ranged\n  help: run --index-by-sizes before --fuse")
                );
                Ok(vec![View {
                    ty: fixed_type(op.result(0), &name).with_context(|| op.place())?,
                    name,
                    ..self.views[&op.operand(0)].clone()
                }])
            }
            Some(AnyOp::Scatter(_)) if ge_graph::replaces_one_row(op) => self.copy_row(op),
            Some(AnyOp::If(branch)) => self.branch(branch),
            Some(AnyOp::While(repeat)) => self.repeat(repeat),
            Some(_) => Err(op.error(format!("{} is in no kernel\n  help: run --fuse first", op.name()))),
            None => {
                Err(op.error(format!("{} cannot be compiled\n  help: replace it with graph ops", op.name())))
            }
        }
    }

    fn kernel(&mut self, kernel: Fused<'ir>) -> Result<Vec<View>> {
        let on_host = kernel.engine() == Engine::Host;
        let mut outputs =
            self.buffers_for(*kernel, Home::Planned(if on_host { Area::Host } else { Area::Arena }))?;
        let mut inputs: Vec<_> =
            self.views_of(&kernel.inputs()).into_iter().map(|view| self.bring(view, on_host)).collect();
        if !on_host && !kernel.descendants::<ge_graph::Put>().is_empty() {
            self.update_tables(kernel, &mut inputs, &mut outputs)?;
        }
        let name = kernel.kernel_name();
        let (rule, reason) = (kernel.rule().map(str::to_owned), kernel.reason().map(str::to_owned));
        let call = Call { kernel: self.kernels.define(kernel), rule, reason };
        let (work, workspace) = if on_host {
            (Work::Host(call), None)
        } else {
            let no_schedule =
                || kernel.error("has no schedule\n  help: the pass schedule-kernels cannot be left out");
            let Scheduled { launch, workspace_bytes } =
                Scheduled::of(kernel, call).ok_or_else(no_schedule)?;
            (Work::Launch(launch), self.program.add_workspace(name, workspace_bytes))
        };
        let task = Task::new(name.to_owned(), work, inputs, outputs.clone());
        self.program.tasks.push(Task { nodes: source_nodes(*kernel), workspace, ..task });
        Ok(outputs)
    }

    /// Makes each put's result lie on its table. State that nothing else reads is written in place, and any
    /// other table is copied first.
    fn update_tables(&mut self, kernel: Fused<'ir>, inputs: &mut [View], outputs: &mut [View]) -> Result<()> {
        let (region, mut updated) = (kernel.computation()?, 0);
        for (index, output) in outputs.iter_mut().enumerate() {
            let Some(table) = ge_schedule::updated_table(&region, index) else { continue };
            let is_state = self.program.area(&inputs[table]) == Some(Area::State) && self.twins.len() == 1;
            let value = kernel.inputs()[table];
            if !(is_state && value.defining_op().is_none() && value.has_one_use()) {
                inputs[table] = self.copy_to(&inputs[table], Area::Arena, "to change it");
            }
            (*output, updated) = (inputs[table].clone(), updated + 1);
        }
        ensure!(
            updated == kernel.descendants::<ge_graph::Put>().len(),
            kernel.error("a put's table must be an operand of its kernel, and its result a result of it")
        );
        Ok(())
    }

    /// A loop's own table is written in place, and any other is copied first.
    fn copy_row(&mut self, scatter: Operation<'ir>) -> Result<Vec<View>> {
        let [mut table, index, row] = [0, 1, 2].map(|operand| self.views[&scatter.operand(operand)].clone());
        if !ge_graph::collects_row(scatter) {
            table = self.copy_to(&table, Area::Arena, "to change it");
        }
        let (name, inputs) =
            (format!("collect {}", row.name), [row, index].map(|view| self.bring(view, false)));
        let task = Task::new(name, Work::CopyRow, inputs.into(), vec![table.clone()]);
        self.program.tasks.push(Task { nodes: source_nodes(scatter), ..task });
        Ok(vec![table])
    }

    fn branch(&mut self, branch: ge_graph::If<'ir>) -> Result<Vec<View>> {
        let results = self.buffers_for(*branch, Home::Planned(Area::Arena))?;
        self.program.tasks.push(Task::at(Marker::If, self.views_of(&[branch.condition()])));
        for (region, end) in [(branch.then_region(), Marker::Else), (branch.else_region(), Marker::EndIf)] {
            self.inner_block(region.block(), &results)?;
            self.program.tasks.push(Task::at(end, Vec::new()));
        }
        Ok(results)
    }

    fn repeat(&mut self, repeat: ge_graph::While<'ir>) -> Result<Vec<View>> {
        let state = self.buffers_for(*repeat, Home::Planned(Area::Arena))?;
        self.assign(self.views_of(&repeat.initial()), &state);
        let body = repeat.body().block();
        self.views.extend(body.arguments().into_iter().zip(state.iter().cloned()));
        self.program
            .tasks
            .push(Task { trips: trips(repeat), ..Task::at(Marker::While, vec![state[0].clone()]) });
        self.inner_block(body, &state)?;
        self.program.tasks.push(Task::at(Marker::EndWhile, vec![state[0].clone()]));
        Ok(state)
    }

    /// A block may not run, so the copies made in it serve only itself.
    fn inner_block(&mut self, block: Block<'ir>, results: &[View]) -> Result<()> {
        self.twins.push(HashMap::new());
        let yielded = self.block(block)?;
        self.twins.pop();
        self.assign(yielded, results);
        Ok(())
    }

    /// Copies all the values as if at once: a loop may hand on its state in another order.
    fn assign(&mut self, values: Vec<View>, places: &[View]) {
        let moves = values.into_iter().zip(places).filter(|(value, place)| value.buffer != place.buffer);
        let mut moves: Vec<_> = moves.collect();
        let overwritten: HashSet<_> = moves.iter().map(|(_, place)| place.buffer).collect();
        for (value, _) in moves.iter_mut().filter(|(value, _)| overwritten.contains(&value.buffer)) {
            *value = self.copy_to(value, Area::Arena, "aside");
        }
        for (value, place) in moves {
            self.program.tasks.push(Task::copy(format!("copy {}", value.name), value, place.clone()));
        }
    }

    /// A view of the same value that the host, or else the NPU, can read.
    fn bring(&mut self, view: View, to_host: bool) -> View {
        let home = self.program.buffers[view.buffer].home;
        if matches!(home, Home::Weight(_)) || (home == Home::Planned(Area::Host)) == to_host {
            return view;
        }
        let whole = self.program.whole(view.buffer);
        let twin = self.twins.iter().find_map(|twins| twins.get(&whole).cloned()).unwrap_or_else(|| {
            let (area, purpose) = if to_host { (Area::Host, "to host") } else { (Area::Arena, "to device") };
            let twin = self.copy_to(&whole, area, purpose);
            self.twins.last_mut().expect("a block is open").insert(whole, twin.clone());
            twin
        });
        View { buffer: twin.buffer, ..view }
    }

    fn copy_to(&mut self, view: &View, area: Area, purpose: &str) -> View {
        let copy = self.program.add_buffer(view.name.clone(), view.ty.clone(), Home::Planned(area));
        self.program.tasks.push(Task::copy(
            format!("copy {} {purpose}", view.name),
            view.clone(),
            copy.clone(),
        ));
        copy
    }

    fn set_outputs(&mut self, main: Func<'ir>, results: &[View]) {
        for (index, result) in results.iter().enumerate() {
            let mut output = self.bring(result.clone(), false);
            if let Some(name) = main.result_name(index) {
                name.clone_into(&mut output.name);
            }
            if self.program.area(&output) == Some(Area::Arena) {
                self.program.buffers[output.buffer].home = Home::Planned(Area::Output);
            }
            self.program.outputs.push(output);
        }
    }

    fn buffers_for(&mut self, op: Operation<'ir>, home: Home) -> Result<Vec<View>> {
        let buffer = |result| {
            let name = name_of(result);
            let ty = fixed_type(result, &name).with_context(|| op.place())?;
            Ok(self.program.add_buffer(name, ty, home))
        };
        op.results().into_iter().map(buffer).collect()
    }

    fn views_of(&self, values: &[Value<'ir>]) -> Vec<View> {
        values.iter().map(|value| self.views[value].clone()).collect()
    }
}

/// What the user knows a value as. A kernel's result is named by the op inside that computes it,
/// or if that is a conversion of our own, by the op before.
fn name_of(value: Value) -> String {
    let op = value.defining_op().expect("only results need names");
    let kernel = op.view::<Fused>();
    let last = match kernel.and_then(|kernel| kernel.body().block().last_op()) {
        Some(end) => end.operand(value.index()).defining_op(),
        None => Some(op).filter(|op| op.result_count() == 1),
    };
    let mut chain =
        std::iter::successors(last, |op| op.operands().first()?.defining_op().filter(|_| kernel.is_some()));
    if let Some(name) = chain.find_map(|op| op.location().tensor_name()) {
        return name.to_owned();
    }
    let owner = kernel.map(Fused::kernel_name).or(op.location().first_source().map(|source| source.name));
    let owner = owner.unwrap_or_else(|| op.name().trim_start_matches("graph."));
    if op.result_count() == 1 { owner.to_owned() } else { format!("{owner}:{}", value.index()) }
}

fn is_row_major(value: Value) -> bool {
    value.tensor_type().is_ok_and(|ty| ty.layout == Layout::RowMajor)
}

fn fixed_type(value: Value, name: &str) -> Result<TensorType> {
    let ty = value.tensor_type()?;
    if !(ty.is_fixed() || (ty.room_shape().is_some() && ge_graph::takes_sizes(value.block().parent()))) {
        bail!(
            "{name:?} is {ty}, and memory can be planned only for fixed shapes\n  \
             help: fix the open sizes with --input-shape, or let ge compile plan each shape on first use"
        );
    }
    Ok(ty)
}
