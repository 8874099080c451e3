use std::sync::Arc;

use ge_emulator::{CoreRun, Stall};
use ge_isa::Pipe;
use ge_model::{Action, Address, Body, Launch, Model, Operand, Region, SourceNode, Task};
use ge_runtime::{Run, TaskRun};
use ge_target::Target;
use ge_tensor::{DType, TensorType};
use serde_json::Value;

/// A chain of tasks on two cores. Each takes 2 µs, half of it on the Cube in `spans` pieces.
/// The Cube waits a quarter of the time for DRAM, and a tenth for flags.
fn chain(names: &[&str], spans: u64) -> (Model, Run) {
    let buffer = |index: usize| Operand {
        name: format!("t{index}"),
        ty: TensorType::new(DType::F16, [4, 8]),
        address: Address { region: Region::Arena, offset: index as u64 % 2 * 512 },
    };
    let mut core = CoreRun { cycles: 2120, ..CoreRun::default() };
    core.busy[Pipe::M as usize] = 1060;
    core.spans[Pipe::M as usize] = (0..spans).map(|span| 2 * span..2 * span + 1).collect();
    core.gaps[Pipe::M as usize] = vec![Stall::Dram; spans as usize];
    core.stalls[Pipe::M as usize][..2].copy_from_slice(&[530, 212]);
    let mut run = Run { time_us: 4.0 * names.len() as f64, ..Run::default() };
    for (index, &name) in names.iter().enumerate() {
        let node = |op_type: &str| SourceNode { name: name.to_owned(), op_type: op_type.to_owned() };
        let launch = Launch {
            symbol: "k".into(),
            cores: 2,
            takes: ge_target::Takes::Cube,
            sizes: Vec::new(),
            workspace: None,
            workspace_bytes: 0,
            schedule: "cube".into(),
            config: "tile_m=16,order=mn,cores=2".parse().unwrap(),
            tiling: Vec::new(),
            estimated_cycles: Some(2000),
        };
        let task = Task {
            name: name.to_owned(),
            stream: 0,
            nodes: vec![node("Pad"), node("Conv")],
            rule: None,
            reason: None,
            inputs: vec![buffer(index)],
            outputs: vec![buffer(index + 1)],
            action: Action::Launch(launch),
        };
        let start_us = 4.0 * index as f64 + 2.0;
        let (cores, placed_on) = (vec![core.clone(); 2], vec![2, 5]);
        run.tasks.push(TaskRun {
            start_us,
            end_us: start_us + 2.0,
            cores,
            placed_on,
            ..TaskRun::new(&Arc::new(task))
        });
    }
    let model = Model {
        target: Target::default(),
        inputs: Vec::new(),
        outputs: Vec::new(),
        source_nodes: 2 * names.len(),
        not_fused: Vec::new(),
        rule_counts: Vec::new(),
        narrowed: false,
        sink: true,
        body: Body::Fixed(Default::default()),
    };
    (model, run)
}

fn file(name: &str, (model, run): &(Model, Run)) -> String {
    crate::files(model, run).into_iter().find(|file| file.0 == name).unwrap().1
}

#[test]
fn the_tables_add_up_and_keep_names_as_text() {
    let profiled = chain(&["stem", "=1+1,\"x"], 1);
    insta::assert_snapshot!(file("op_summary.csv", &profiled) + &file("op_statistic.csv", &profiled));
}

#[test]
fn the_page_holds_the_graph_and_no_users_markup() {
    let page = file("report.html", &chain(&["a", "</script><b>", "c"], 1));
    let data = page.split("application/json\">").nth(1).unwrap().split("</script>").next().unwrap();
    let data: Value = serde_json::from_str(data).unwrap();
    assert_eq!(data["report"]["tasks"][1]["name"], "</script><b>");
    assert_eq!(data["details"][2]["producers"], serde_json::json!([1]));
    assert_eq!(data["details"][2]["bound"], "M");
    let stall = data["details"][2]["diagnosis"]["stall"].as_u64().unwrap();
    assert_eq!(data["stalls"][stall as usize], "DRAM");
}

#[test]
fn a_large_trace_says_what_it_left_out() {
    let (model, run) = chain(&["task"; 1000], 62);
    let trace = crate::trace::chrome_trace(&model.target, &run);
    assert!(trace.contains("left out to bound the size: the pipes of 400 short tasks"));
    assert_eq!(trace.matches("\"ph\":\"X\"").count(), 1000 + 150_000);
}

#[test]
fn no_process_or_thread_of_a_trace_is_zero() {
    let trace: Value = serde_json::from_str(&file("trace.json", &chain(&["a"], 1))).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    for id in ["pid", "tid"] {
        assert_eq!(events.iter().map(|event| event[id].as_u64()).min(), Some(Some(1)));
    }
}

#[test]
fn a_task_without_source_nodes_has_the_type_of_its_work() {
    let op_type = |name: &str, schedule: &str| {
        let mut task = Task { nodes: Vec::new(), ..(*chain(&[name], 1).1.tasks[0].task).clone() };
        if let Action::Launch(launch) = &mut task.action {
            launch.schedule = schedule.into();
        }
        crate::task::op_type(&task)
    };
    assert_eq!(op_type("dense", "cube"), "MatMul");
    assert_eq!(op_type("layer_norm_2", "vector"), "LayerNorm");
    assert_eq!(op_type("relayout_3", "vector"), "TransData");
}

#[test]
fn the_trace_names_each_gap_on_the_core_that_ran_it() {
    let trace: Value = serde_json::from_str(&file("trace.json", &chain(&["stem"], 1))).unwrap();
    let named =
        |name| trace["traceEvents"].as_array().unwrap().iter().filter(move |event| event["name"] == name);
    assert!(named("waits for DRAM").map(|event| event["pid"].as_u64()).eq([Some(4), Some(7)]));
    assert_eq!(named("stem").next().unwrap()["args"]["stalls"]["dram"], 0.25);
}

#[test]
fn advice_follows_the_bound_near_the_roofline_and_the_stall_far_from_it() {
    let (model, mut run) = chain(&["stem"], 1);
    let mut advice = |cycles: u64, dram_cycles: u64| {
        let ran = &mut run.tasks[0];
        ran.cores.iter_mut().for_each(|core| core.cycles = cycles);
        (ran.end_us, ran.dram_bytes) = (ran.start_us + model.target.microseconds(cycles), 136 * dram_cycles);
        crate::stalls::Diagnosis::of(&model.target, ran).unwrap().advice
    };
    assert!(advice(1200, 0).starts_with("The Cube bounds it"));
    assert!(advice(9000, 8000).starts_with("DRAM bounds it"));
    assert!(advice(9000, 2000).starts_with("It waits for DRAM"));
}

#[test]
fn a_task_is_described() {
    let (model, run) = chain(&["stem"], 1);
    insta::assert_snapshot!(crate::describe_task(&model.target, &run.tasks[0].task));
}

#[test]
fn a_split_chip_shows_both_kinds_of_core() {
    use ge_isa::CoreKind::{Cube, Vector};
    use ge_target::Takes;

    let (mut model, mut run) = chain(&["product", "sum", "both"], 1);
    model.target = Target::from_toml("base = 'ascend910b4'\nclock_mhz = 1000").unwrap();
    let tasks =
        [(Takes::Cube, &[Cube][..]), (Takes::Vector, &[Vector]), (Takes::Groups, &[Cube, Vector, Vector])];
    for (ran, (takes, kinds)) in run.tasks.iter_mut().zip(tasks) {
        if let Action::Launch(launch) = &mut Arc::make_mut(&mut ran.task).action {
            (launch.takes, launch.cores) = (takes, 1);
        }
        let core = |&kind| {
            let mut core = CoreRun { kind: Some(kind), cycles: 500, ..CoreRun::default() };
            core.busy[Pipe::Mte2 as usize] = if kind == Cube { 100 } else { 400 };
            core
        };
        ran.cores = kinds.iter().map(core).collect();
        ran.placed_on = if takes == Takes::Vector { vec![20] } else { vec![0, 20, 21] };
    }
    let profiled = (model, run);
    let summary = file("op_summary.csv", &profiled);
    let column = |name: &str| {
        let mut table = csv::Reader::from_reader(summary.as_bytes());
        let index = table.headers().unwrap().iter().position(|heading| heading == name).unwrap();
        table.records().map(|row| row.unwrap()[index].to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(column("Task Type"), ["AI_CORE", "AI_VECTOR_CORE", "MIX_AIC"]);
    assert_eq!(column("Mix Block Dim"), ["0", "0", "2"]);
    assert_eq!(column("aic_mte2_ratio"), ["0.2000", "0.0000", "0.2000"]);
    assert_eq!(column("aiv_mte2_ratio"), ["0.0000", "0.8000", "0.8000"]);
    assert_eq!(column("busiest_pipe"), ["AIC MTE2", "AIV MTE2", "AIV MTE2"]);
    let trace = file("trace.json", &profiled);
    assert!(["cube core 0", "vector core 21", "start-up", "FIX"].iter().all(|name| trace.contains(name)));
}
