//! Lets a kernel write a result over an operand that nothing needs afterwards.

use crate::kernels::Kernels;
use crate::program::{Area, Merger, Program, View, Work};

pub fn run(program: &mut Program, kernels: &mut Kernels) {
    let order = program.happens_before();
    let mut merger = Merger::new(program);
    for (index, task) in program.tasks.iter().enumerate() {
        let Work::Launch(launch) = &task.work else { continue };
        let inputs: Vec<View> = task.inputs.iter().map(|view| merger.resolve(view)).collect();
        let mut taken = Vec::new();
        for (result, output) in task.outputs.iter().enumerate() {
            let output = merger.resolve(output);
            if !program.is_whole(&output) || merger.users(&output).first() != Some(&index) {
                continue;
            }
            for input in &inputs {
                // Waiting for another stream's reader would save memory at the cost of time.
                let is_spent = || {
                    let users = merger.users(input);
                    users.last() == Some(&index)
                        && users.iter().rev().skip(1).all(|&user| order.precedes(user, index))
                };
                let fits = merger.area(input) == Some(Area::Arena) && input.bytes() == output.bytes();
                let is_written = task.outputs.iter().any(|other| other.buffer == input.buffer);
                if !fits || is_written || taken.contains(&input.buffer) || !is_spent() {
                    continue;
                }
                let mut allowed = true;
                for (operand, same) in
                    inputs.iter().enumerate().filter(|(_, other)| other.buffer == input.buffer)
                {
                    allowed &= program.is_whole(same) && kernels.may_overwrite(launch, operand, result);
                }
                if allowed {
                    taken.push(input.buffer);
                    merger.relocate(&output, input);
                    break;
                }
            }
        }
    }
    merger.apply(program);
}
