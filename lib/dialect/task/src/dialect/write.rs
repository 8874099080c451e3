//! From plain data to a `task.program`.

use std::collections::{HashMap, HashSet};

use ge_ir::{Builder, Location, Operation, Value, View as _};
use ge_model::Parallel;

use super::{SIZES, SUPER_KERNEL, TRIPS};
use crate::program::{BufferId, Call, Home, Marker, Program, Task, View, Work};

/// Builds the op where `builder` points, which must be in the model's entry block.
pub fn write<'ir>(
    program: &Program,
    constants: &[Value<'ir>],
    builder: &Builder<'ir>,
) -> super::Program<'ir> {
    let builder = builder.located(Location::unknown(builder.context()));
    let types: Vec<_> = program.outputs.iter().map(|view| builder.tensor_type(&view.ty)).collect();
    let op = super::Program::build(&builder, &types);
    if program.placed {
        let plan = program.memory_plan();
        op.set_arena(plan.arena_bytes as usize).set_lower_bound(plan.lower_bound_bytes as usize);
    }
    if let Some(Parallel { topology, sharded, averaged }) = &program.parallel {
        op.set_servers(&topology.server_sizes()).set_sharded(sharded).set_averaged(averaged);
    }

    let mut writer = Writer {
        program,
        inputs: builder.block().arguments(),
        constants,
        lifetimes: program.lifetimes(),
        top: builder.inside(op.body().add_block(&[])),
        open: Vec::new(),
        buffers: HashMap::new(),
        views: HashMap::new(),
    };
    writer.tasks();
    let outputs = writer.places(&program.outputs);
    super::Yield::build(&writer.top, &outputs);
    op
}

struct Writer<'a, 'ir> {
    program: &'a Program,
    inputs: Vec<Value<'ir>>,
    constants: &'a [Value<'ir>],
    lifetimes: Vec<Option<(usize, usize)>>,
    /// At the end of the program's own block.
    top: Builder<'ir>,
    /// The branches and loops around the next task, each with the builder for its open block.
    open: Vec<(Operation<'ir>, Builder<'ir>)>,
    buffers: HashMap<BufferId, Value<'ir>>,
    views: HashMap<&'a View, Value<'ir>>,
}

impl<'a, 'ir> Writer<'a, 'ir> {
    fn tasks(&mut self) {
        let awaited: HashSet<usize> =
            self.program.tasks.iter().flat_map(|task| task.waits.iter().copied()).collect();
        let mut events = HashMap::new();
        for (index, task) in self.program.tasks.iter().enumerate() {
            self.places(task.views());
            for earlier in &task.waits {
                super::Wait::build(&self.here(), events[earlier], task.stream);
            }
            self.task(task);
            if awaited.contains(&index) {
                events.insert(index, super::Record::build(&self.here(), task.stream).event());
            }
        }
    }

    fn here(&self) -> Builder<'ir> {
        self.open.last().map_or(self.top, |&(_, builder)| builder)
    }

    fn task(&mut self, task: &'a Task) {
        let (inputs, outputs) = (self.places(&task.inputs), self.places(&task.outputs));
        let context = self.top.context();
        let sources = task.nodes.iter().map(|node| Location::source(context, &node.name, &node.op_type));
        let builder = self.here().located(Location::fused(context, sources));
        let Task { name, stream, .. } = task;
        match &task.work {
            Work::Launch(launch) => {
                let workspace = self.places(&task.workspace).pop();
                let Call { kernel, rule, reason } = &launch.call;
                let (cores, schedule) = (launch.cores, &launch.schedule);
                let op = super::Launch::build(
                    &builder, name, kernel, &inputs, &outputs, workspace, *stream, cores, schedule,
                );
                ge_kernel::write_takes(*op, launch.takes);
                if !launch.config.is_empty() {
                    ge_kernel::write_config(*op, &launch.config);
                }
                if !launch.tiling.is_empty() {
                    op.set_tiling(&launch.tiling);
                }
                if !launch.sizes.is_empty() {
                    op.set_attribute(SIZES, launch.sizes.clone());
                }
                if let Some(cycles) = launch.cycles {
                    op.set_cycles(cycles);
                }
                if let Some(rule) = rule {
                    op.set_rule(rule);
                }
                if let Some(reason) = reason {
                    op.set_reason(reason);
                }
            }
            Work::Host(Call { kernel, rule, reason }) => {
                let op = super::Host::build(&builder, name, kernel, &inputs, &outputs, *stream);
                if let Some(rule) = rule {
                    op.set_rule(rule);
                }
                if let Some(reason) = reason {
                    op.set_reason(reason);
                }
            }
            Work::Copy => {
                super::Copy::build(&builder, name, inputs[0], outputs[0], *stream);
            }
            Work::CopyRow => {
                super::CopyRow::build(&builder, name, inputs[0], outputs[0], inputs[1], *stream);
            }
            Work::Prefetch => {
                super::Prefetch::build(&builder, name, inputs[0], *stream);
            }
            Work::AllReduce(algorithm) => {
                super::AllReduce::build(&builder, name, outputs[0], *algorithm, *stream);
            }
            Work::Marker(Marker::If) => self.enter(super::If::build(&builder, inputs[0]).operation(), 0),
            Work::Marker(Marker::While) => {
                self.enter(super::While::build(&builder, inputs[0]).operation(), 0)
            }
            Work::Marker(Marker::Else) => {
                let (branch, _) = self.open.pop().expect("markers are balanced");
                return self.enter(branch, 1);
            }
            Work::Marker(Marker::EndIf | Marker::EndWhile) => {
                self.open.pop();
                return;
            }
        }
        let op = builder.block().last_op().expect("a task or its marker was just built");
        if let Some(symbol) = &task.super_kernel {
            op.set_attribute(SUPER_KERNEL, symbol.as_str());
        }
        if let Some(trips) = task.trips {
            op.set_attribute(TRIPS, trips as i64);
        }
    }

    fn enter(&mut self, op: Operation<'ir>, region: usize) {
        self.open.push((op, self.top.inside(op.region(region).add_block(&[]))));
    }

    fn places(&mut self, views: impl IntoIterator<Item = &'a View>) -> Vec<Value<'ir>> {
        views.into_iter().map(|view| self.place(view)).collect()
    }

    /// Declares a view just before its first use, but outside any branch or loop.
    fn place(&mut self, view: &'a View) -> Value<'ir> {
        if let Some(&place) = self.views.get(view) {
            return place;
        }
        let builder = self.open.first().map_or(self.top, |&(outermost, _)| Builder::before(outermost));
        let mut place = match self.buffers.get(&view.buffer) {
            Some(&buffer) => buffer,
            None => self.declare_buffer(view.buffer, &builder),
        };
        if *view != self.program.whole(view.buffer) {
            place = super::View::build(&builder, &view.name, place, view.offset as usize, &view.ty).place();
        }
        self.views.insert(view, place);
        place
    }

    fn declare_buffer(&mut self, id: BufferId, builder: &Builder<'ir>) -> Value<'ir> {
        let buffer = &self.program.buffers[id];
        let place = match buffer.home {
            Home::Input(index) | Home::State(index) => {
                super::Bind::build(builder, &buffer.name, self.inputs[index]).place()
            }
            Home::Weight(index) => super::Bind::build(builder, &buffer.name, self.constants[index]).place(),
            Home::Planned(area) => {
                let op = super::Buffer::build(builder, &buffer.name, area, &buffer.ty);
                if self.program.placed {
                    op.set_offset(buffer.offset as usize);
                    if let Some((first, last)) = self.lifetimes[id] {
                        op.set_live(&[first, last]);
                    }
                }
                op.place()
            }
        };
        self.buffers.insert(id, place);
        place
    }
}
