//! What must come before what, and the events that see to it.

use std::collections::{HashMap, HashSet};

use ge_plan::{Access, HappensBefore, Slot};

use super::{Marker, Program, Task, View, Work};

impl Program {
    pub fn accesses(&self) -> Vec<Vec<Access>> {
        let access = |view: &View, writes| Access { buffer: view.buffer, bytes: view.range(), writes };
        let of_task = |task: &Task| {
            // Nothing writes an input or a weight, so reading one orders nothing.
            let reads = task.inputs.iter().filter(|view| self.area(view).is_some());
            reads
                .map(|view| access(view, false))
                .chain(task.written().map(|view| access(view, true)))
                .collect()
        };
        self.tasks.iter().map(of_task).collect()
    }

    /// For each task, the earlier ones that it must follow. Nothing may cross a marker. A prefetch
    /// needs nothing, and is paced by following the last launch that is issued before it.
    pub fn dependences(&self) -> Vec<Vec<usize>> {
        let mut dependences = ge_plan::dependences(&self.accesses());
        let (mut marker, mut pacer) = (None, None);
        for (index, earlier) in dependences.iter_mut().enumerate() {
            match self.tasks[index].work {
                Work::Launch(_) => pacer = Some(index),
                Work::Prefetch => earlier.extend(pacer.filter(|pacer| !earlier.contains(pacer))),
                _ => {}
            }
            if self.tasks[index].marker().is_some() {
                *earlier = (marker.unwrap_or(0)..index).collect();
                marker = Some(index);
            } else if let Some(marker) = marker {
                earlier.retain(|&other| other > marker);
                earlier.insert(0, marker);
            }
        }
        dependences
    }

    /// Gives the tasks the fewest events that keep their dependences.
    pub fn synchronise(&mut self) {
        let wanted = self
            .tasks
            .iter()
            .zip(self.dependences())
            .map(|(task, waits)| Slot { stream: task.stream, waits });
        let order = HappensBefore::with_fewest_events(wanted.collect());
        let is_marker: Vec<bool> = self.tasks.iter().map(|task| task.marker().is_some()).collect();
        for (index, (task, slot)) in self.tasks.iter_mut().zip(order.slots()).enumerate() {
            task.waits =
                slot.waits.iter().copied().filter(|&other| !is_marker[index] && !is_marker[other]).collect();
        }
    }

    /// Each task's stream and waits, with the waits that markers imply.
    pub fn slots(&self) -> Vec<Slot> {
        let mut slots = Vec::with_capacity(self.tasks.len());
        let mut marker = None;
        let mut last_since_marker: HashMap<usize, usize> = HashMap::new();
        for (index, task) in self.tasks.iter().enumerate() {
            let mut waits = task.waits.clone();
            if task.marker().is_some() {
                waits.extend(last_since_marker.drain().map(|(_, last)| last));
                marker = Some(index);
            } else if last_since_marker.insert(task.stream, index).is_none() {
                waits.extend(marker);
            }
            slots.push(Slot { stream: task.stream, waits });
        }
        slots
    }

    pub fn happens_before(&self) -> HappensBefore {
        HappensBefore::with_fewest_events(self.slots())
    }

    /// For each buffer, the tasks that touch it, in ascending order.
    ///
    /// A buffer that is used both inside and outside a loop must last through every round, so the
    /// loop's two markers count as touching it.
    pub fn users(&self) -> Vec<Vec<usize>> {
        let mut users = vec![Vec::new(); self.buffers.len()];
        let (mut open, mut loops) = (Vec::new(), Vec::new());
        for (index, task) in self.tasks.iter().enumerate() {
            for view in task.views() {
                users[view.buffer].push(index);
            }
            match task.marker() {
                Some(Marker::While) => open.push(index),
                Some(Marker::EndWhile) => loops.extend(open.pop().map(|start| (start, index))),
                _ => {}
            }
        }
        for (start, end) in loops {
            let inside: HashSet<_> =
                self.tasks[start..end].iter().flat_map(Task::views).map(|view| view.buffer).collect();
            for buffer in inside {
                if users[buffer].iter().any(|&task| task <= start || task >= end) {
                    users[buffer].extend([start, end]);
                }
            }
        }
        for tasks in &mut users {
            tasks.sort_unstable();
            tasks.dedup();
        }
        users
    }
}
