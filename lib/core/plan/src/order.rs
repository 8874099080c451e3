//! Chooses an order of tasks in which few bytes are live at once.
//!
//! The best order is NP-hard to find. Two heuristics that fail on different graphs each propose
//! one, and the given order stays unless one of them has a lower peak.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::buffer::{Buffer, Usage, peak};
use crate::dependence::successors;

/// The tasks in an order that keeps `dependences`, whose peak is never above the given order's.
pub fn order_for_low_peak(dependences: &[Vec<usize>], buffers: &[Usage]) -> Vec<usize> {
    let mut touched = vec![Vec::new(); dependences.len()];
    for (buffer, usage) in buffers.iter().enumerate() {
        for &task in &usage.tasks {
            touched[task].push(buffer);
        }
    }
    let graph = Graph { dependences, successors: successors(dependences), buffers, touched };
    let given = (0..dependences.len()).collect();
    [given, graph.depth_first(), graph.least_growth_first()]
        .into_iter()
        .min_by_key(|order| graph.peak_of(order))
        .expect("there are three orders")
}

struct Graph<'a> {
    dependences: &'a [Vec<usize>],
    successors: Vec<Vec<usize>>,
    buffers: &'a [Usage],
    /// The buffers of each task.
    touched: Vec<Vec<usize>>,
}

impl Graph<'_> {
    fn peak_of(&self, order: &[usize]) -> u64 {
        let mut position = vec![0; order.len()];
        for (index, &task) in order.iter().enumerate() {
            position[task] = index;
        }
        let lifetime = |usage: &Usage| {
            let positions = usage.tasks.iter().map(|&task| position[task]);
            Some(Buffer { bytes: usage.bytes, first: positions.clone().min()?, last: positions.max()? })
        };
        peak(&self.buffers.iter().filter_map(lifetime).collect::<Vec<_>>()).bytes
    }

    /// Finishes one operand before starting the next, beginning with the one that needs the most
    /// room beyond its own result. On a tree this is Sethi and Ullman's order.
    fn depth_first(&self) -> Vec<usize> {
        let count = self.dependences.len();
        // For each task, the peak of computing it with all its operands, and the bytes that it leaves.
        let (mut need, mut result) = (vec![0u64; count], vec![0u64; count]);
        let mut operands = self.dependences.to_vec();
        for task in 0..count {
            operands[task].sort_by_key(|&operand| Reverse(need[operand].saturating_sub(result[operand])));
            let usages = self.touched[task].iter().map(|&buffer| &self.buffers[buffer]);
            result[task] = usages.filter(|usage| usage.tasks[0] == task).map(|usage| usage.bytes).sum();
            let mut held = 0u64;
            for &operand in &operands[task] {
                need[task] = need[task].max(held.saturating_add(need[operand]));
                held += result[operand];
            }
            need[task] = need[task].max(held + result[task]);
        }

        let mut order = Vec::with_capacity(count);
        let mut seen = vec![false; count];
        for root in (0..count).filter(|&task| self.successors[task].is_empty()) {
            let mut path = vec![(root, operands[root].iter())];
            while let Some((task, rest)) = path.last_mut() {
                if let Some(&operand) = rest.find(|&&operand| !seen[operand]) {
                    seen[operand] = true;
                    path.push((operand, operands[operand].iter()));
                } else {
                    order.push(*task);
                    path.pop();
                }
            }
        }
        order
    }

    /// Always runs the ready task that adds the fewest live bytes.
    fn least_growth_first(&self) -> Vec<usize> {
        let count = self.dependences.len();
        let mut users_left: Vec<usize> = self.buffers.iter().map(|usage| usage.tasks.len()).collect();
        let mut waiting_for: Vec<usize> = self.dependences.iter().map(Vec::len).collect();
        let mut growth = vec![0i128; count];
        for usage in self.buffers.iter().filter(|usage| usage.tasks.len() > 1) {
            for &task in &usage.tasks {
                growth[task] += i128::from(usage.bytes);
            }
        }

        let mut ready: BTreeSet<_> =
            (0..count).filter(|&task| waiting_for[task] == 0).map(|task| (growth[task], task)).collect();
        let mut order = Vec::with_capacity(count);
        while let Some((_, task)) = ready.pop_first() {
            order.push(task);
            for &buffer in &self.touched[task] {
                let usage = &self.buffers[buffer];
                users_left[buffer] -= 1;
                // Later users no longer pay for allocating it, and the last one gets to free it.
                let now_allocated = users_left[buffer] + 1 == usage.tasks.len();
                let one_left = users_left[buffer] == 1;
                let saving = i128::from(usage.bytes) * (i128::from(now_allocated) + i128::from(one_left));
                if saving == 0 {
                    continue;
                }
                for &user in &usage.tasks {
                    if ready.remove(&(growth[user], user)) {
                        ready.insert((growth[user] - saving, user));
                    }
                    growth[user] -= saving;
                }
            }
            for &next in &self.successors[task] {
                waiting_for[next] -= 1;
                if waiting_for[next] == 0 {
                    ready.insert((growth[next], next));
                }
            }
        }
        order
    }
}
