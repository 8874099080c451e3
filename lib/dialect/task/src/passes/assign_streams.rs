//! Puts independent tasks on different streams, and shares the cores among them.

use ge_plan::{Cost, Workload};

use crate::estimate;
use crate::kernels::Kernels;
use crate::program::{Program, Work};

/// Unless it `may_narrow` them, kernels keep the cores that they have.
pub fn run(program: &mut Program, kernels: &mut Kernels, max_streams: usize, may_narrow: bool) {
    let is_settled = program.parallel.is_some() || program.tasks.iter().any(|task| task.stream > 0);
    if is_settled {
        return;
    }
    let machine = estimate::machine(kernels.target());
    let mut workload = Tasks { program, kernels, dependences: program.dependences(), may_narrow };
    let plan = ge_plan::assign_streams(&mut workload, machine, max_streams);
    for index in 0..program.tasks.len() {
        program.tasks[index].stream = plan.streams[index];
        if let Work::Launch(launch) = &program.tasks[index].work
            && may_narrow
            && let Some(narrower) = kernels.narrower(launch, plan.max_cores[index])
        {
            program.tasks[index].workspace =
                program.add_workspace(&program.tasks[index].name.clone(), narrower.workspace_bytes);
            program.tasks[index].work = Work::Launch(narrower.launch);
        }
    }
}

struct Tasks<'a, 'ir> {
    program: &'a Program,
    kernels: &'a mut Kernels<'ir>,
    dependences: Vec<Vec<usize>>,
    may_narrow: bool,
}

impl Workload for Tasks<'_, '_> {
    fn dependences(&self) -> &[Vec<usize>] {
        &self.dependences
    }

    fn cost(&mut self, task: usize, max_cores: usize) -> Cost {
        let task = &self.program.tasks[task];
        if let Work::Launch(launch) = &task.work
            && self.may_narrow
            && let Some(narrower) = self.kernels.narrower(launch, max_cores)
        {
            return estimate::launch(self.program, task, &narrower.launch, self.kernels.target());
        }
        estimate::task(self.program, task, self.kernels.target())
    }
}
