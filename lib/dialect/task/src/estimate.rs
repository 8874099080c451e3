//! What a task will cost, in microseconds, before anything has run.

use ge_plan::{Cost, Engine, Job, Machine};
use ge_target::{Takes, Target};

use crate::program::{Area, Launch, Program, Task, View, Work};

pub fn machine(target: &Target) -> Machine {
    Machine { cores: target.cores, launch: target.costs.launch_us }
}

/// When each task will end, on the streams that it has. For a collective, when it can start.
pub fn end_times(program: &Program, target: &Target) -> Vec<f64> {
    let dependences = program.dependences();
    let jobs = program.tasks.iter().zip(&dependences);
    let jobs =
        jobs.map(|(each, after)| Job { cost: task(program, each, target), stream: each.stream, after });
    ge_plan::end_times(&jobs.collect::<Vec<_>>(), machine(target))
}

/// The cost of a task as it stands. Markers, prefetches and collectives take no time on a compute stream.
pub fn task(program: &Program, task: &Task, target: &Target) -> Cost {
    let waiting = |engine, time| Cost { engine, time, memory_time: 0.0 };
    match &task.work {
        Work::Launch(launch) => self::launch(program, task, launch, target),
        Work::Host(_) => waiting(
            Engine::Host,
            target.costs.host_operator().microseconds(task.views().map(View::bytes).sum()),
        ),
        Work::Copy if program.involves_host(task) => {
            waiting(Engine::Link, target.costs.host_copy().microseconds(task.inputs[0].bytes()))
        }
        Work::Copy => on_cores(program, task, (Takes::Vector, 1), 0, target),
        Work::CopyRow => {
            let cycles =
                target.startup_cycles(Takes::Vector, 1) + 2 * task.inputs[0].bytes() / read_rate(1, target);
            waiting(engine(Takes::Vector, 1, target), target.microseconds(cycles))
        }
        Work::Prefetch | Work::AllReduce(_) | Work::Marker(_) => waiting(Engine::Link, 0.0),
    }
}

/// The cost of a task if it were launched as `launch`.
pub fn launch(program: &Program, task: &Task, launch: &Launch, target: &Target) -> Cost {
    // Without an estimate, a kernel takes at least as long as its cores need to move its operands.
    let moving = task.views().map(View::bytes).sum::<u64>() / read_rate(launch.cores, target);
    on_cores(program, task, (launch.takes, launch.cores), launch.cycles.unwrap_or(moving), target)
}

/// In bytes a cycle.
fn read_rate(cores: usize, target: &Target) -> u64 {
    target.gm_read_rate.saturating_mul(cores as u64)
}

fn engine(takes: Takes, count: usize, target: &Target) -> Engine {
    match takes {
        Takes::Cube if target.is_split() => Engine::Cubes(count),
        Takes::Vector if target.is_split() => Engine::Vectors(count),
        _ => Engine::Cores(count),
    }
}

fn on_cores(
    program: &Program,
    task: &Task,
    (takes, count): (Takes, usize),
    cycles: u64,
    target: &Target,
) -> Cost {
    // What earlier tasks wrote is taken to be in L2 still. All else has to cross DRAM, except the
    // part of a table that the kernel has no time to read.
    let cold_reads =
        task.inputs.iter().filter(|view| !matches!(program.area(view), Some(Area::Arena | Area::Output)));
    let most_read = if cycles > 0 {
        cycles.saturating_mul(read_rate(target.core_count(takes, count), target))
    } else {
        u64::MAX
    };
    let bytes = cold_reads.map(View::bytes).sum::<u64>().min(most_read)
        + task.written().map(View::bytes).sum::<u64>();
    let memory_time = target.microseconds(bytes / target.dram_rate);
    let startup = target.microseconds(target.startup_cycles(takes, count));
    let time = startup + target.microseconds(cycles).max(memory_time);
    Cost { engine: engine(takes, count, target), time, memory_time }
}
