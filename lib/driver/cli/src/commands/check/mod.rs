//! `ge check`: all that would fail, in any of the files that GE reads.

mod kinds;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use ge_compiler::{CompileOptions, Compiler};
use itertools::Itertools;
use serde::Serialize;

use self::kinds::Kind;
use crate::console::{self, counted};
use crate::logging;

/// List all that would fail or is deprecated in models, rules, configs and .gom files
#[derive(clap::Args)]
#[command(after_help = "Models are checked with the compile options that are given.

Example:
  ge check net.onnx rules.yaml aipp.cfg --format html > findings.html")]
pub struct Arguments {
    /// Each one's kind is told from its extension and its contents
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    options: CompileOptions,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Html,
}

#[derive(Serialize)]
struct Findings {
    file: String,
    kind: String,
    errors: Vec<String>,
    warnings: Vec<String>,
}

impl Arguments {
    pub fn execute(self, compiler: &Compiler) -> Result<()> {
        let all = self.files.iter().map(|path| self.examine(compiler, path)).collect_vec();
        console::print(&match self.format {
            Format::Text => all.iter().map(as_text).collect(),
            Format::Json => serde_json::to_string_pretty(&all)? + "\n",
            Format::Html => as_html(&all),
        })?;
        let failed =
            all.iter().filter(|found| !found.errors.is_empty()).map(|found| &found.file).collect_vec();
        ensure!(
            failed.is_empty(),
            "{} would fail: {}",
            counted(failed.len(), "file"),
            failed.iter().join(", ")
        );
        Ok(())
    }

    fn examine(&self, compiler: &Compiler, path: &Path) -> Findings {
        let (file, kind) = (path.display().to_string(), Kind::of(path));
        let name = kind.as_ref().map_or("file".into(), Kind::to_string);
        let (outcome, warnings) = logging::collect_warnings(|| kind?.check(path, compiler, &self.options));
        let without_file =
            |text: String| text.strip_prefix(&format!("{file}: ")).map_or(text.clone(), String::from);
        let errors = outcome.err().map(|error| without_file(format!("{error:#}"))).into_iter().collect();
        Findings { errors, warnings: warnings.into_iter().map(without_file).collect(), kind: name, file }
    }
}

impl Findings {
    fn items(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let errors = self.errors.iter().map(|text| ("error", text));
        errors.chain(self.warnings.iter().map(|text| ("warning", text)))
    }

    fn heading(&self) -> String {
        format!("{} ({}): {}", self.file, self.kind, if self.errors.is_empty() { "ok" } else { "would fail" })
    }
}

fn as_text(found: &Findings) -> String {
    let items = found.items().map(|(level, text)| format!("  {level}: {}\n", text.replace('\n', "\n  ")));
    format!("{}\n{}", found.heading(), items.format(""))
}

/// For the content of an element.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn as_html(all: &[Findings]) -> String {
    let section = |found: &Findings| {
        let item =
            |(level, text): (&str, &String)| format!("<pre class={level}>{level}: {}</pre>\n", escape(text));
        format!("<h2>{}</h2>\n{}", escape(&found.heading()), found.items().map(item).format(""))
    };
    let style = "body{font-family:sans-serif;margin:2em}h2{font-size:1em}pre{white-space:pre-wrap;padding:.5em;\
                 border-left:4px solid}.error{border-color:#c22}.warning{border-color:#d90}";
    let head =
        format!("<!DOCTYPE html>\n<meta charset=utf-8>\n<title>ge check</title>\n<style>{style}</style>");
    format!("{head}\n<h1>ge check</h1>\n{}", all.iter().map(section).format(""))
}
