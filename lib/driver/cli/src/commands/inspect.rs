use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use ge_emulator::Code;
use ge_model::{Body, Executable, Model};
use ge_runtime::Report;
use ge_target::Target;
use ge_tensor::{Symbol, TensorType};
use itertools::Itertools;

use crate::console::{self, table};
use crate::summary::{summary, task_table};

/// Show what a .gom file holds
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ge inspect resnet50.gom --node /conv1/Conv --disassemble")]
pub struct Arguments {
    pub model: PathBuf,
    /// List the kernels' instructions
    #[arg(long)]
    pub disassemble: bool,
    /// Show only the tasks that do this node's work, with their operands
    #[arg(long, value_name = "NAME")]
    pub node: Option<String>,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let model = Model::load(&self.model)?;
        let report = Report::of_model(&model);
        let mut text = summary(&self.model, &model, &report);
        match &self.node {
            Some(node) => ensure_known(&report, node)?,
            None => text += &format!("\n{}", ports(&model)),
        }
        let tasks = report.tasks.iter().enumerate();
        let is_chosen = |name: &String, nodes: &[String]| {
            self.node.as_ref().is_none_or(|node| node == name || nodes.contains(node))
        };
        text += &format!("\n{}", task_table(tasks.filter(|(_, task)| is_chosen(&task.name, &task.nodes))));

        for (index, executable) in model.executables().iter().enumerate() {
            if let Some(ranges) = report.variants.get(index) {
                writeln!(text, "\nvariant {index}  {ranges}")?;
            }
            if matches!(model.body, Body::Gears(_)) {
                writeln!(text, "\ngear {}", executable.tasks.inputs.iter().join(", "))?;
            }
            self.add_details(&model.target, executable, &mut text)?;
        }
        if self.disassemble && model.executables().is_empty() {
            text += "\nThis model's shapes are open, so its code is generated when it runs. To list it, compile \
                     for one shape with --input-shape.\n";
        }
        console::print(&text)
    }

    fn add_details(&self, target: &Target, executable: &Executable, text: &mut String) -> Result<()> {
        let mut tasks = executable.tasks.tasks();
        if let Some(node) = &self.node {
            tasks.retain(|task| task.answers_to(node));
            tasks.iter().for_each(|task| *text += &format!("\n{}", ge_profile::describe_task(target, task)));
        } else {
            let configs =
                tasks.iter().filter_map(|task| Some([task.name.clone(), task.launch()?.config.to_string()]));
            let rows = configs.filter(|[_, config]| !config.is_empty()).collect_vec();
            if !rows.is_empty() {
                write!(text, "\n{}", table(["task", "config"], rows))?;
            }
        }
        let launches = tasks.iter().filter_map(|task| Some((task, &task.launch()?.symbol)));
        let kernels = launches.unique_by(|(_, symbol)| *symbol).collect_vec();
        if self.disassemble && !kernels.is_empty() {
            let code = Code::load(&executable.code)?;
            for (task, symbol) in kernels {
                write!(text, "\n{symbol}, for task \"{}\":\n{}", task.name, code.disassemble(symbol)?)?;
            }
            for joined in executable.tasks.super_kernels().into_iter().filter(|_| self.node.is_none()) {
                let (symbol, count) = (&joined.symbol, joined.tasks.len());
                write!(text, "\n{symbol}, which carries out {count} tasks:\n{}", code.disassemble(symbol)?)?;
            }
        }
        Ok(())
    }
}

/// Refuses a name that is neither a task's nor a source node's.
pub fn ensure_known(report: &Report, node: &str) -> Result<()> {
    let names = || report.tasks.iter().flat_map(|task| task.nodes.iter().chain([&task.name]));
    if names().any(|name| name == node) {
        return Ok(());
    }
    match ge_files::did_you_mean(node, names()).as_str() {
        "" => bail!(
            "no task does the work of a node \"{node}\"\n  help: `ge inspect` and `ge run --tasks` list them"
        ),
        help => bail!("no task does the work of a node \"{node}\"{help}"),
    }
}

fn ports(model: &Model) -> String {
    let sides = [("input", &model.inputs), ("output", &model.outputs)];
    let rows = sides.iter().flat_map(|(side, ports)| {
        ports.iter().map(|port| [side.to_string(), port.name.clone(), port.ty.to_string(), ranges(&port.ty)])
    });
    table(["", "name", "type", ""], rows)
}

/// The open sizes that were given a range, which is written as in `--input-shape`.
fn ranges(ty: &TensorType) -> String {
    let range = |Symbol { name, min, max }| match max {
        Symbol::DEFAULT_MAX if min <= 1 => None,
        Symbol::DEFAULT_MAX => Some(format!("{name} is {min}~-1")),
        _ => Some(format!("{name} is {min}~{max}")),
    };
    ty.symbols().into_iter().filter_map(range).join(", ")
}
