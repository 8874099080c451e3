//! Removes tasks that only move bytes, by making the bytes lie in the right place to begin with.
//!
//! A reshape or a contiguous slice becomes a view of its operand. The operands of a concatenation
//! are written straight into its result, and so is a value that a branch or a loop hands on.

use std::collections::HashSet;

use ge_tensor::Layout;
use itertools::Itertools;

use crate::kernels::Kernels;
use crate::movement::{Run, runs_of_outputs};
use crate::program::{Area, Merger, Program, Task, View, Work};

pub fn run(program: &mut Program, kernels: &mut Kernels, only_row_major: bool) {
    let mut aliaser = Aliaser::new(program);
    let mut removed = vec![false; program.tasks.len()];
    for (index, task) in program.tasks.iter().enumerate() {
        let is_row_major = |view: &View| view.ty.layout == Layout::RowMajor;
        if let Work::Launch(launch) = &task.work
            && (!only_row_major || task.inputs.iter().chain(&task.outputs).all(is_row_major))
            && let Some(runs) = kernels.computation(&launch.call.kernel).and_then(runs_of_outputs)
        {
            removed[index] = aliaser.alias_movement(index, &runs);
        }
    }
    for (index, task) in program.tasks.iter().enumerate() {
        if task.work == Work::Copy && !program.involves_host(task) {
            removed[index] = aliaser.elide_copy(index);
        }
    }
    aliaser.merger.apply(program);
    remove_tasks(program, &removed);
}

struct Aliaser<'a> {
    program: &'a Program,
    merger: Merger,
    /// The last task that writes each of the original buffers.
    last_writer: Vec<Option<usize>>,
    /// How many markers come before each task.
    markers_before: Vec<usize>,
}

impl<'a> Aliaser<'a> {
    fn new(program: &'a Program) -> Self {
        let mut last_writer = vec![None; program.buffers.len()];
        let (mut markers_before, mut markers) = (Vec::new(), 0);
        for (index, task) in program.tasks.iter().enumerate() {
            for view in task.written() {
                last_writer[view.buffer] = Some(index);
            }
            markers_before.push(markers);
            markers += usize::from(task.marker().is_some());
        }
        Self { program, merger: Merger::new(program), last_writer, markers_before }
    }

    /// Makes each output of a task alias its runs, if that can be done for all of them.
    fn alias_movement(&mut self, index: usize, runs: &[Vec<Run>]) -> bool {
        let task = &self.program.tasks[index];
        // A loop's state changes later, and a view of it would change too.
        let is_final = |view: &View| self.last_writer[view.buffer].is_none_or(|writer| writer <= index);
        if !task.inputs.iter().chain(&task.outputs).all(is_final) {
            return false;
        }
        let inputs: Vec<View> = task.inputs.iter().map(|view| self.merger.resolve(view)).collect();
        let outputs: Vec<View> = task.outputs.iter().map(|view| self.merger.resolve(view)).collect();
        if !outputs.iter().all(|output| self.starts_at(output, index)) {
            return false;
        }
        match (&outputs[..], runs) {
            ([output], [runs]) if runs.len() > 1 => self.join(&inputs, output, runs),
            _ => self.view(&inputs, &outputs, runs),
        }
    }

    /// Whether a view is all of a buffer that nothing touches before the task `index`.
    fn starts_at(&self, view: &View, index: usize) -> bool {
        self.program.is_whole(view) && self.merger.users(view).first() == Some(&index)
    }

    /// Turns outputs that are one run each into views.
    fn view(&mut self, inputs: &[View], outputs: &[View], runs: &[Vec<Run>]) -> bool {
        let place_of = |(output, runs): (&View, &Vec<Run>)| {
            let [run] = runs[..] else { return None };
            let place = View {
                offset: inputs[run.input].offset + run.offset,
                ty: output.ty.clone(),
                ..inputs[run.input].clone()
            };
            // A model's output may not drag a larger buffer out of the arena.
            let drags = self.merger.area(output) == Some(Area::Output)
                && match self.merger.area(&place) {
                    Some(Area::Arena) => !self.program.is_whole(&place),
                    area => area == Some(Area::State),
                };
            (!drags).then_some(place)
        };
        let Some(places) = outputs.iter().zip(runs).map(place_of).collect::<Option<Vec<_>>>() else {
            return false;
        };
        for (output, place) in outputs.iter().zip(&places) {
            self.merger.relocate(output, place);
        }
        true
    }

    /// Moves the buffers that hold the runs into the output, one after another.
    fn join(&mut self, inputs: &[View], output: &View, runs: &[Run]) -> bool {
        let mut seen = HashSet::new();
        let can_move = |run: &Run| {
            let input = &inputs[run.input];
            let area = self.merger.area(input);
            run.bytes == input.bytes()
                && self.program.is_whole(input)
                && (area == Some(Area::Arena) || area == self.merger.area(output))
                && seen.insert(input.buffer)
        };
        if !runs.iter().all(can_move) {
            return false;
        }
        let mut place = output.clone();
        for run in runs {
            self.merger.relocate(&inputs[run.input], &place);
            place.offset += run.bytes;
        }
        true
    }

    /// Moves a copy's source onto its destination, if that is idle for all of the source's life.
    fn elide_copy(&mut self, index: usize) -> bool {
        let task = &self.program.tasks[index];
        let (from, to) = (self.merger.resolve(&task.inputs[0]), self.merger.resolve(&task.outputs[0]));
        let users = self.merger.users(&from);
        let first = users.first().copied().unwrap_or(index);
        let elides = self.merger.area(&from) == Some(Area::Arena)
            && self.program.is_whole(&from)
            && users.last() == Some(&index)
            && self.markers_before[first] == self.markers_before[index]
            && self.merger.users(&to).range(first..index).next().is_none()
            && from.buffer != to.buffer;
        if elides {
            self.merger.relocate(&from, &to);
        }
        elides
    }
}

/// Removes tasks. Their source nodes pass to the task that last wrote what they stood for.
fn remove_tasks(program: &mut Program, removed: &[bool]) {
    let mut last_writer: Vec<Option<usize>> = vec![None; program.buffers.len()];
    let mut kept: Vec<Task> = Vec::new();
    for (task, &removed) in std::mem::take(&mut program.tasks).into_iter().zip(removed) {
        if !removed {
            for view in &task.outputs {
                last_writer[view.buffer] = Some(kept.len());
            }
            kept.push(task);
        } else if let Some(writer) = task.outputs.first().and_then(|view| last_writer[view.buffer]) {
            let heir = &mut kept[writer].nodes;
            // A conversion of our own has no nodes, and must not seem to do the removed task's work.
            if !heir.is_empty() {
                heir.extend(task.nodes);
            }
        }
    }
    for task in &mut kept {
        task.nodes = task.nodes.iter().unique().cloned().collect();
    }
    program.tasks = kept;
}
