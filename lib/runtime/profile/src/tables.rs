//! The two CSV tables of Ascend's msprof, with its column names. The stalls and the advice are ours.

use std::collections::{BTreeMap, HashMap};

use ge_emulator::{STALLS, Stall};
use ge_isa::{CoreKind, Pipe};
use ge_model::{Action, Launch, Operand, Task};
use ge_runtime::{Run, TaskRun};
use ge_target::{Takes, Target, VECTOR_CORES_A_GROUP};
use ge_tensor::DType;
use itertools::Itertools;

use crate::stalls::{self, Diagnosis};
use crate::task::op_type;
use crate::unit::{Unit, cores_of, kinds};

const SUMMARY_COLUMNS: [&str; 15] = [
    "Task ID",
    "Stream ID",
    "Op Name",
    "OP Type",
    "Task Type",
    "Task Start Time(us)",
    "Task Duration(us)",
    "Task Wait Time(us)",
    "Block Dim",
    "Input Shapes",
    "Input Data Types",
    "Input Formats",
    "Output Shapes",
    "Output Data Types",
    "Output Formats",
];

const PIPE_COLUMNS: [(&str, Pipe); 7] = [
    ("vec", Pipe::V),
    ("mac", Pipe::M),
    ("scalar", Pipe::S),
    ("mte1", Pipe::Mte1),
    ("mte2", Pipe::Mte2),
    ("mte3", Pipe::Mte3),
    ("fixpipe", Pipe::Fix),
];

const STATISTIC_COLUMNS: [&str; 8] = [
    "OP Type",
    "Core Type",
    "Count",
    "Total Time(us)",
    "Min Time(us)",
    "Avg Time(us)",
    "Max Time(us)",
    "Ratio(%)",
];

/// A row for each task.
pub fn op_summary(target: &Target, run: &Run) -> String {
    let mut header = SUMMARY_COLUMNS.map(String::from).to_vec();
    header.extend(target.is_split().then(|| "Mix Block Dim".into()));
    header.extend(kinds(target).iter().flat_map(|&kind| core_columns(kind)));
    header.push("busiest_pipe".into());
    header.extend(Stall::ALL.map(|stall| format!("stall_{}_ratio", stalls::names(stall).0)));
    header.push("advice".into());
    let mut rows = vec![header];
    let mut stream_ends = HashMap::new();
    for (id, ran) in run.tasks.iter().enumerate() {
        let task = &*ran.task;
        let waited = ran.start_us - stream_ends.insert(task.stream, ran.end_us).unwrap_or(0.0);
        let mut row = vec![id.to_string(), task.stream.to_string(), text(&task.name), text(&op_type(task))];
        row.push(task_type(target, task).to_owned());
        row.extend([ran.start_us, ran.duration_us(), waited.max(0.0)].map(number));
        row.push(task.launch().map_or(0, |launch| launch.cores).to_string());
        row.extend(operand_cells(&task.inputs));
        row.extend(operand_cells(&task.outputs));
        let groups =
            task.launch().filter(|launch| launch.takes == Takes::Groups).map_or(0, |launch| launch.cores);
        row.extend(target.is_split().then(|| (VECTOR_CORES_A_GROUP * groups).to_string()));
        row.extend(kinds(target).iter().flat_map(|&kind| core_cells(target, ran, kind)));
        let (pipe, shares, advice) = match Diagnosis::of(target, ran) {
            Some(Diagnosis { unit, shares, advice, .. }) => (unit.name(), shares, advice),
            None => (String::new(), [0.0; STALLS], ""),
        };
        row.push(pipe);
        row.extend(shares.map(|share| format!("{share:.4}")));
        row.push(advice.to_owned());
        rows.push(row);
    }
    to_csv(rows)
}

fn pipe_columns(kind: Option<CoreKind>) -> impl Iterator<Item = (&'static str, Unit)> {
    let own = PIPE_COLUMNS.into_iter().filter(move |(_, pipe)| Pipe::of(kind).contains(pipe));
    own.map(move |(name, pipe)| (name, Unit { kind, pipe }))
}

fn core_columns(kind: Option<CoreKind>) -> Vec<String> {
    let (time, prefix) = match kind {
        None => ("aicore", ""),
        Some(CoreKind::Cube) => ("aicore", "aic_"),
        Some(CoreKind::Vector) => ("aiv", "aiv_"),
    };
    let pipes = pipe_columns(kind)
        .flat_map(|(name, _)| ["time(us)", "ratio"].map(|end| format!("{prefix}{name}_{end}")));
    [format!("{time}_time(us)"), format!("{prefix}total_cycles")].into_iter().chain(pipes).collect()
}

fn core_cells(target: &Target, ran: &TaskRun, kind: Option<CoreKind>) -> Vec<String> {
    let cycles = cores_of(ran, kind).map(|core| core.cycles);
    let slowest = cycles.clone().max().unwrap_or(0);
    let mut cells = vec![number(target.microseconds(slowest)), cycles.sum::<u64>().to_string()];
    for (_, unit) in pipe_columns(kind) {
        let share = unit.busy_cycles(ran) / slowest.max(1) as f64;
        cells.extend([number(share * target.microseconds(slowest)), format!("{share:.4}")]);
    }
    cells
}

/// A row for each op type, the costliest first.
pub fn op_statistic(target: &Target, run: &Run) -> String {
    let mut groups: BTreeMap<_, Vec<f64>> = BTreeMap::new();
    for ran in &run.tasks {
        groups.entry((op_type(&ran.task), task_type(target, &ran.task))).or_default().push(ran.duration_us());
    }
    let total = |times: &[f64]| times.iter().sum::<f64>();
    let overall = groups.values().map(|times| total(times)).sum::<f64>().max(f64::MIN_POSITIVE);
    let mut rows = vec![STATISTIC_COLUMNS.map(String::from).to_vec()];
    for ((op_type, core_type), times) in groups.iter().sorted_by(|a, b| total(b.1).total_cmp(&total(a.1))) {
        let (least, most) = times.iter().copied().minmax().into_option().unwrap_or_default();
        let mut row = vec![text(op_type), (*core_type).to_owned(), times.len().to_string()];
        let sum = total(times);
        row.extend([sum, least, sum / times.len() as f64, most, 100.0 * sum / overall].map(number));
        rows.push(row);
    }
    to_csv(rows)
}

fn task_type(target: &Target, task: &Task) -> &'static str {
    match task.action {
        Action::Launch(Launch { takes: Takes::Vector, .. }) if target.is_split() => "AI_VECTOR_CORE",
        Action::Launch(Launch { takes: Takes::Groups, .. }) if target.is_split() => "MIX_AIC",
        Action::Launch(_) => "AI_CORE",
        Action::Host(_) | Action::Custom(_) => "AI_CPU",
        Action::Copy => "MEMCPY",
        Action::Prefetch => "CMO",
        Action::AllReduce { .. } => "HCCL",
    }
}

/// The shapes, element types and layouts.
fn operand_cells(operands: &[Operand]) -> [String; 3] {
    let types = || operands.iter().map(|operand| &operand.ty);
    [
        types().map(|ty| ty.shape.iter().join(",")).join(";"),
        types().map(|ty| type_name(ty.dtype)).join(";"),
        types().map(|ty| ty.layout).join(";"),
    ]
}

/// As msprof spells it.
fn type_name(dtype: DType) -> String {
    match dtype {
        DType::Bool => "BOOL".into(),
        DType::F16 => "FLOAT16".into(),
        DType::Bf16 => "DT_BF16".into(),
        DType::F32 => "FLOAT".into(),
        DType::F64 => "DOUBLE".into(),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => format!("INT{}", dtype.bits()),
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => format!("UINT{}", dtype.bits()),
    }
}

fn number(value: f64) -> String {
    format!("{value:.3}")
}

/// A user's text, marked so that a spreadsheet does not take it for a formula.
fn text(text: &str) -> String {
    let is_risky = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    if is_risky { format!("'{text}") } else { text.to_owned() }
}

fn to_csv(rows: Vec<Vec<String>>) -> String {
    let mut bytes = Vec::new();
    let mut writer = csv::Writer::from_writer(&mut bytes);
    for row in rows {
        writer.write_record(row).expect("all rows are equally long");
    }
    drop(writer);
    String::from_utf8(bytes).expect("the cells are text")
}
