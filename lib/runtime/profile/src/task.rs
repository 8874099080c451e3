//! What all the views say about a task.

use ge_emulator::CoreRun;
use ge_isa::Pipe;
use ge_model::{Action, Task};
use ge_runtime::{Run, TaskRun};
use ge_tensor::Layout;

/// The source types that give their name to a kernel, whatever else is fused into it.
const LEADING_TYPES: [&str; 5] = ["Conv", "MatMul", "Gemm", "Attention", "Einsum"];

/// The type of the source node that does most of the task's work.
pub fn op_type(task: &Task) -> String {
    let types = || task.nodes.iter().map(|node| node.op_type.as_str()).filter(|name| !name.is_empty());
    let leading = types().find(|name| LEADING_TYPES.iter().any(|leading| name.contains(leading)));
    leading.or(types().next()).map_or_else(|| type_of_work(task), String::from)
}

/// For ops that we added, and for IR that was written without source nodes.
fn type_of_work(task: &Task) -> String {
    let has_filters = || task.inputs.iter().any(|input| input.ty.layout == Layout::FractalZ);
    // Such a kernel is named after its main op, with a number if that name is taken: `layer_norm_2`.
    let main_op = task.name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '_');
    let capitalised = |word: &str| {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        first.to_uppercase() + rest
    };
    match (&task.action, kind(task), main_op) {
        (Action::Copy, ..) => "MemCopy".into(),
        (Action::Prefetch, ..) => "Prefetch".into(),
        (Action::AllReduce { .. }, ..) => "AllReduce".into(),
        (Action::Custom(custom), ..) => custom.op_type.clone(),
        (_, "attention", _) => "Attention".into(),
        (_, "cube", _) if has_filters() || main_op == "conv" => "Conv".into(),
        (_, "cube", _) | (_, _, "matmul") => "MatMul".into(),
        (_, _, "relayout") => "TransData".into(),
        _ => main_op.split('_').map(capitalised).collect(),
    }
}

/// The schedule of a kernel, or else the engine.
pub fn kind(task: &Task) -> &str {
    task.launch().map_or(task.engine().into(), |launch| &launch.schedule)
}

pub fn pipe_name(pipe: Pipe) -> String {
    pipe.to_string().to_uppercase()
}

/// For each task, whether its spans fit a budget that goes to the longest tasks first.
pub fn within_budget(run: &Run, mut budget: usize, spans: impl Fn(&TaskRun) -> usize) -> Vec<bool> {
    let mut longest_first: Vec<_> = run.tasks.iter().enumerate().collect();
    longest_first.sort_by(|a, b| b.1.duration_us().total_cmp(&a.1.duration_us()));
    let mut fits = vec![false; run.tasks.len()];
    for (index, ran) in longest_first {
        if let Some(left) = budget.checked_sub(spans(ran)) {
            (budget, fits[index]) = (left, true);
        }
    }
    fits
}

pub fn span_count(core: &CoreRun) -> usize {
    core.spans.iter().map(Vec::len).sum()
}
