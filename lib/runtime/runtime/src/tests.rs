//! Task lists written by hand, of host tasks and copies, which need no compiler.

use std::sync::Arc;

use anyhow::{Result, bail};
use ge_model::{
    Action, Address, Body, Buffer, Executable, MemoryPlan, Model, Operand, Port, Region, Script, Segment,
    Step, Task, TaskList,
};
use ge_ops::{ComputationBuilder, Op, UnaryOp};
use ge_target::Target;
use ge_tensor::{Bindings, DType, Tensor, TensorType};

use crate::{Arrays, Run, RunOptions, Session, Specialiser};

struct NoCompiler;

impl Specialiser for NoCompiler {
    fn specialise(&mut self, _: &Script, _: &Segment, _: &Bindings) -> Result<Executable> {
        bail!("these models are fixed")
    }
}

fn pair() -> TensorType {
    TensorType::new(DType::F32, [2usize])
}

fn at(region: Region) -> Operand {
    Operand { name: "value".into(), ty: pair(), address: Address { region, offset: 0 } }
}

fn task(name: &str, stream: usize, from: Region, to: Region, action: Action) -> Step {
    let (inputs, outputs) = (vec![at(from)], vec![at(to)]);
    let task = Task {
        name: name.into(),
        stream,
        nodes: Vec::new(),
        rule: None,
        reason: None,
        inputs,
        outputs,
        action,
    };
    Step::Task(Arc::new(task))
}

fn negate() -> Step {
    let mut builder = ComputationBuilder::new();
    let input = builder.input(pair());
    let negated = builder.push(Op::Unary(UnaryOp::Neg), &[input]).unwrap();
    task("negate", 0, Region::Host, Region::Host, Action::Host(builder.finish(&[negated])))
}

fn run(steps: Vec<Step>, x: Tensor) -> Result<Run> {
    let buffers = vec![Buffer { name: "value".into(), offset: 0, bytes: 8, first: 0, last: 2 }];
    let memory = MemoryPlan { arena_bytes: 8, output_bytes: 8, host_bytes: 8, buffers, ..Default::default() };
    let tasks =
        TaskList { inputs: vec![pair()], outputs: vec![at(Region::Output)], steps, memory, parallel: None };
    let model = Model {
        target: Target::default(),
        inputs: vec![Port::new("x", pair())],
        outputs: vec![Port::new("y", pair())],
        source_nodes: 1,
        not_fused: Vec::new(),
        rule_counts: Vec::new(),
        narrowed: false,
        sink: true,
        body: Body::Fixed(Executable { tasks, ..Default::default() }),
    };
    let options = RunOptions { check: true, ..Default::default() };
    Session::new(Arc::new(model), options, Box::new(NoCompiler))?.run(&Arrays::from([("x".into(), x)]))
}

fn values(first: f32) -> Tensor {
    Tensor::from_vec(&[2], vec![first, 2.0])
}

#[test]
fn a_branch_reports_only_what_ran() {
    let steps = || {
        let condition = Address { region: Region::Host, offset: 3 };
        vec![
            task("down", 0, Region::Input(0), Region::Host, Action::Copy),
            Step::Branch { condition, then: vec![negate()], otherwise: Vec::new() },
            task("up", 0, Region::Host, Region::Output, Action::Copy),
        ]
    };
    let taken = run(steps(), values(1.0)).unwrap();
    assert_eq!(taken.outputs["y"].to_f32(), [-1.0, -2.0]);
    // Three launches, two copies of 8 bytes, and a host operator on 16.
    assert!((taken.time_us - (6.0 + 2.0 * 12.00032 + 5.0016)).abs() < 1e-9);

    let skipped = run(steps(), values(0.0)).unwrap();
    assert_eq!(skipped.outputs["y"].to_f32(), [0.0, 2.0]);
    assert_eq!((skipped.tasks.len(), skipped.memory.buffers[0].last), (2, 1));
}

#[test]
fn a_condition_in_global_memory_costs_a_launch_and_a_copy() {
    let condition = Address { region: Region::Input(0), offset: 3 };
    let then = vec![task("copy", 0, Region::Input(0), Region::Output, Action::Copy)];
    let ran = run(vec![Step::Branch { condition, then, otherwise: Vec::new() }], values(1.0)).unwrap();
    // Then come the dispatch and the launch of the task.
    assert!((ran.tasks[0].start_us - (2.0 + 12.00004 + 12.0 + 2.0)).abs() < 1e-9);
}

#[test]
fn streams_that_share_bytes_need_an_event() {
    let first = task("first", 0, Region::Input(0), Region::Arena, Action::Copy);
    let second = task("second", 1, Region::Arena, Region::Output, Action::Copy);
    let error = run(vec![first.clone(), second.clone()], values(1.0)).err().unwrap().to_string();
    assert!(
        error.starts_with("hazard") && error.contains("\"first\"") && error.contains("\"second\""),
        "{error}"
    );

    let ordered =
        vec![first, Step::Record { stream: 0, event: 0 }, Step::Wait { stream: 1, event: 0 }, second];
    let ran = run(ordered, values(1.0)).unwrap();
    assert_eq!(ran.outputs["y"], values(1.0));
    assert!((ran.tasks[1].start_us - ran.tasks[0].end_us - 2.0).abs() < 1e-9);
}

#[test]
fn float64_is_converted_and_other_mistakes_are_named() {
    let copy = || vec![task("copy", 0, Region::Input(0), Region::Output, Action::Copy)];
    assert_eq!(run(copy(), values(1.0).cast(DType::F64)).unwrap().outputs["y"], values(1.0));
    for wrong in [values(1.0).cast(DType::I32), values(1.0).reshape(&[1, 2])] {
        assert!(run(copy(), wrong).err().unwrap().to_string().starts_with("input \"x\" is f32[2]"));
    }
}
