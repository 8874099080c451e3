//! Lets a kernel write a result over an operand that nothing needs afterwards.

use ge_plan::HappensBefore;

use crate::kernels::Kernels;
use crate::program::{Area, Launch, Merger, Program, View, Work};

pub fn run(program: &mut Program, kernels: &mut Kernels) {
    let mut reuser = Reuser {
        program,
        kernels,
        order: program.happens_before(),
        merger: Merger::new(program),
        last_overwriter: vec![0; program.buffers.len()],
    };
    for (index, task) in program.tasks.iter().enumerate() {
        if let Work::Launch(launch) = &task.work {
            reuser.reuse_operands(index, launch);
        }
    }
    reuser.merger.apply(program);
}

struct Reuser<'a, 'ir> {
    program: &'a Program,
    kernels: &'a mut Kernels<'ir>,
    order: HappensBefore,
    merger: Merger,
    /// For each buffer, a task that all its earlier users precede. It keeps a long chain linear.
    last_overwriter: Vec<usize>,
}

impl Reuser<'_, '_> {
    fn reuse_operands(&mut self, index: usize, launch: &Launch) {
        let task = &self.program.tasks[index];
        let inputs: Vec<View> = task.inputs.iter().map(|view| self.merger.resolve(view)).collect();
        let mut written: Vec<_> = task.outputs.iter().map(|output| output.buffer).collect();
        for (result, output) in task.outputs.iter().enumerate() {
            let output = self.merger.resolve(output);
            if !self.program.is_whole(&output) || self.merger.users(&output).first() != Some(&index) {
                continue;
            }
            let spare = inputs.iter().find(|input| {
                input.bytes() == output.bytes()
                    && !written.contains(&input.buffer)
                    && self.is_spent(input, index)
                    && self.may_overwrite(launch, &inputs, input, result)
            });
            if let Some(spare) = spare {
                written.push(spare.buffer);
                self.last_overwriter[spare.buffer] = index;
                self.merger.relocate(&output, spare);
            }
        }
    }

    /// Whether the task `index` is the last to need a buffer of the arena. Waiting for another
    /// stream's reader would save memory at the cost of time.
    fn is_spent(&self, input: &View, index: usize) -> bool {
        let users = self.merger.users(input);
        let mut earlier = users.range(self.last_overwriter[input.buffer]..index);
        self.merger.area(input) == Some(Area::Arena)
            && users.last() == Some(&index)
            && earlier.all(|&user| self.order.precedes(user, index))
    }

    /// The kernel may read one buffer through several operands, and must allow it for each.
    fn may_overwrite(&mut self, launch: &Launch, inputs: &[View], spare: &View, result: usize) -> bool {
        let mut sharers = inputs.iter().enumerate().filter(|(_, input)| input.buffer == spare.buffer);
        sharers.all(|(operand, input)| {
            self.program.is_whole(input) && self.kernels.may_overwrite(launch, operand, result)
        })
    }
}
