//! Reorders tasks for a low peak of memory, and for long runs that the host need not interrupt.

use crate::program::{Area, Program};

pub fn run(program: &mut Program) {
    let (_, usages) = program.usages(Area::Arena);
    reorder(program, &ge_plan::order_for_low_peak(&program.dependences(), &usages));
    if program.tasks.iter().any(|task| program.involves_host(task)) {
        reorder(program, &by_phase(program));
    }
}

/// Groups the tasks into as few alternating phases of device and host work as they allow. Within
/// a device phase, what the host is waiting for goes first, so that the rest can overlap with it.
fn by_phase(program: &Program) -> Vec<usize> {
    let dependences = program.dependences();
    let on_host: Vec<bool> = program.tasks.iter().map(|task| program.involves_host(task)).collect();
    let mut phases: Vec<usize> = Vec::with_capacity(dependences.len());
    for (task, earlier) in dependences.iter().enumerate() {
        let after = earlier.iter().map(|&other| phases[other]).max().unwrap_or(0);
        phases.push(after + usize::from((after % 2 == 1) != on_host[task]));
    }
    let mut feeds_host = on_host;
    for (task, earlier) in dependences.iter().enumerate().rev() {
        for &other in earlier {
            feeds_host[other] |= feeds_host[task];
        }
    }
    let mut order: Vec<usize> = (0..dependences.len()).collect();
    order.sort_by_key(|&task| (phases[task], !feeds_host[task]));
    order
}

fn reorder(program: &mut Program, order: &[usize]) {
    let mut tasks: Vec<_> = program.tasks.drain(..).map(Some).collect();
    program.tasks = order.iter().filter_map(|&task| tasks[task].take()).collect();
}
