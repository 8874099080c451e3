//! `kernels.py` and `kernels.json`: each distinct kernel once.

use std::collections::{BTreeSet, HashMap};

use ge_model::Task;
use ge_schedule::Config;
use ge_tensor::{DType, TensorType, format_shape};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde_json::json;

use crate::emit::{Argument, Code, FAULT, emit};
use crate::loops::Loops;
use crate::{layout, python};

/// The file's head, and then the functions that a kernel may call.
const FUNCTIONS: &str = include_str!("../templates/functions.py");
const DECORATOR: &str = "\n\n@triton.jit\n";

#[derive(Default)]
pub struct Kernels {
    by_source: IndexMap<Source, Kernel>,
    functions: BTreeSet<&'static str>,
    most_programs: usize,
}

/// All that tells two kernels apart.
#[derive(PartialEq, Eq, Hash)]
struct Source {
    parameters: Vec<Parameter>,
    lines: Vec<String>,
}

#[derive(PartialEq, Eq, Hash)]
struct Parameter {
    name: String,
    dtype: DType,
    description: String,
}

struct Kernel {
    name: String,
    /// For each task that launches it, its source nodes as the docstring lists them.
    nodes: IndexSet<Vec<String>>,
}

/// How to launch a kernel.
#[derive(Clone)]
pub struct Call {
    kernel: usize,
    pub name: String,
    pub programs: usize,
    /// The numbers of the tensors that it takes.
    pub tensors: Vec<usize>,
    /// Whether it takes a place to report a bad index, after those.
    pub reports_faults: bool,
}

impl Kernels {
    /// Generates a kernel that runs `nests` side by side. It is named after the first task to need it.
    pub fn define(&mut self, task: &Task, nests: &[Loops], types: &[TensorType], config: &Config) -> Call {
        let written: BTreeSet<_> =
            nests.iter().flat_map(|loops| &loops.stores).map(|store| store.1.tensor).collect();
        let used: BTreeSet<_> = nests.iter().flat_map(Loops::accesses).map(|access| access.tensor).collect();
        let inputs =
            used.difference(&written).enumerate().map(|(index, &tensor)| (tensor, format!("in{index}")));
        let outputs = written.iter().enumerate().map(|(index, &tensor)| (tensor, format!("out{index}")));
        let named = inputs.chain(outputs).collect_vec();
        let argument = |(tensor, name): &(usize, String)| {
            (*tensor, Argument { name: name.clone(), dtype: types[*tensor].dtype })
        };
        let arguments: HashMap<_, _> = named.iter().map(argument).collect();

        let parts =
            nests.iter().enumerate().map(|(part, loops)| emit(loops, &arguments, config, part)).collect_vec();
        self.functions.extend(parts.iter().flat_map(|part| &part.functions));
        let reports_faults = parts.iter().any(|part| part.reports_faults);
        let mut parameters =
            named.iter().map(|(tensor, name)| Parameter::new(name, &types[*tensor])).collect_vec();
        parameters.extend(reports_faults.then(|| Parameter {
            name: FAULT.into(),
            dtype: DType::I32,
            description: "set to 1 if an index is outside its table".into(),
        }));

        let programs = parts.iter().map(|part| part.tiles).sum();
        self.most_programs = self.most_programs.max(programs);
        let entry = self.by_source.entry(Source { parameters, lines: body(&parts) });
        let kernel = entry.index();
        let name = format!("k{kernel}_{}", python::words(&task.name)).trim_end_matches('_').to_owned();
        Call {
            kernel,
            name: entry.or_insert(Kernel { name, nodes: IndexSet::new() }).name.clone(),
            programs,
            tensors: named.into_iter().map(|(tensor, _)| tensor).collect(),
            reports_faults,
        }
    }

    /// Has the docstring say that the kernel does the work of `task`.
    pub fn credit(&mut self, call: &Call, task: &Task) {
        let nodes =
            task.nodes.iter().map(|node| python::escaped(&format!("'{}' ({})", node.name, node.op_type)));
        self.by_source[call.kernel].nodes.insert(nodes.collect());
    }

    /// Of any one launch.
    pub fn most_programs(&self) -> usize {
        self.most_programs
    }

    pub fn count(&self) -> usize {
        self.by_source.len()
    }

    pub fn to_python(&self) -> String {
        let mut pieces = FUNCTIONS.split(DECORATOR);
        let head = pieces.next().unwrap_or_default().to_owned();
        let is_called =
            |piece: &&str| self.functions.iter().any(|name| piece.starts_with(&format!("def {name}(")));
        let kernels = self.by_source.iter().map(|(source, kernel)| kernel.to_python(source));
        [head].into_iter().chain(pieces.filter(is_called).map(String::from)).chain(kernels).join(DECORATOR)
    }

    /// What Triton's `ASTSource` needs to compile each kernel without a device.
    pub fn to_json(&self) -> String {
        let entry = |(source, kernel): (&Source, &Kernel)| {
            let pointers = source
                .parameters
                .iter()
                .map(|parameter| (parameter.name.clone(), json!(parameter.pointer())));
            json!({"name": kernel.name, "signature": serde_json::Map::from_iter(pointers), "constants": {}})
        };
        format!("{:#}\n", serde_json::Value::from_iter(self.by_source.iter().map(entry)))
    }
}

/// The programs are numbered through the parts.
fn body(parts: &[Code]) -> Vec<String> {
    let head = |part: &Code, tile: &str| (part.tiles > 1).then(|| format!("tile = {tile}"));
    if let [only] = parts {
        return head(only, "tl.program_id(0)").into_iter().chain(only.lines.clone()).collect();
    }
    let (mut lines, mut first) = (vec!["program = tl.program_id(0)".to_owned()], 0);
    for part in parts {
        let end = first + part.tiles;
        lines.push(match first {
            _ if part.tiles == 1 => format!("if program == {first}:"),
            0 => format!("if program < {end}:"),
            _ => format!("if (program >= {first}) & (program < {end}):"),
        });
        let tile = if first == 0 { "program".to_owned() } else { format!("program - {first}") };
        lines.extend(head(part, &tile).iter().chain(&part.lines).map(|line| format!("    {line}")));
        first = end;
    }
    lines
}

impl Parameter {
    fn new(name: &str, ty: &TensorType) -> Self {
        let (shape, order) = (layout::shape(ty), layout::order(ty));
        let mut description = format!("{}{}", ty.dtype, format_shape(&shape));
        if !order.is_sorted() {
            description += &format!(", stored with its axes in the order {}", order.iter().join(", "));
        }
        Self { name: name.into(), dtype: python::stored_type(ty.dtype), description }
    }

    fn pointer(&self) -> String {
        match self.dtype {
            DType::F16 | DType::F32 | DType::F64 => format!("*fp{}", self.dtype.bits()),
            other => format!("*{other}"),
        }
    }
}

impl Kernel {
    fn to_python(&self, source: &Source) -> String {
        let mut lines = Vec::new();
        for nodes in self.nodes.iter().filter(|nodes| !nodes.is_empty()) {
            lines.push(
                if lines.is_empty() { "\"\"\"Computes these nodes:" } else { "and, in another launch:" }
                    .to_owned(),
            );
            lines.extend(nodes.iter().map(|node| format!("    {node}")));
        }
        if lines.is_empty() {
            lines.push("\"\"\"Converts to a layout or a type that GE chose.".into());
        }
        lines.push(String::new());
        lines.extend(
            source
                .parameters
                .iter()
                .map(|parameter| format!("{}: {}", parameter.name, parameter.description)),
        );
        lines.push("\"\"\"".into());
        lines.extend(source.lines.iter().flat_map(|line| python::wrapped(line)));
        let indented = lines.iter().map(|line| format!("    {line}").trim_end().to_owned());
        let parameters = source.parameters.iter().map(|parameter| &parameter.name).join(", ");
        format!("def {}({parameters}):\n{}\n", self.name, indented.format("\n"))
    }
}
