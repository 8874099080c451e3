//! The options of fusion, and the files that they name.

use std::path::Path;

use anyhow::Result;
use ge_fusion::{RuleSet, Switches};
use ge_ir::{Location, Options, PassOption};

use crate::SUPER_KERNEL;

pub const OPTIONS: &[PassOption] = &[
    PassOption::flag("no-fuse", "Make one kernel for each source node"),
    PassOption::value("no-fuse-nodes", "Do so for the source nodes whose names fit this glob"),
    PassOption::value("fusion-rules", "A JSON or YAML file of rules, tried before the built-in ones"),
    PassOption::value("fusion-switch-file", "A CANN switch file, which turns rules on and off"),
    SUPER_KERNEL,
];

/// How the user steers fusion.
pub struct Settings {
    /// Rules written in Rust may be added here.
    pub rules: RuleSet,
    no_fuse: bool,
    no_fuse_nodes: Option<String>,
    pub(super) notices: Vec<String>,
    pub(super) are_joined: bool,
}

impl Settings {
    /// Reads the options of `form-kernels`, and the files that they name.
    pub fn from_options(options: &Options) -> Result<Self> {
        let mut rules = RuleSet::built_in();
        if let Some(path) = options.text("fusion-rules") {
            rules.load(Path::new(path))?;
        }
        let mut notices = Vec::new();
        if let Some(path) = options.text("fusion-switch-file") {
            let found = rules.apply(&Switches::load(Path::new(path))?);
            notices.extend(found.iter().map(|notice| format!("{path}: {notice}")));
        }
        let no_fuse = options.flag("no-fuse");
        Ok(Self {
            rules: if no_fuse { RuleSet::none() } else { rules },
            no_fuse,
            no_fuse_nodes: options.text("no-fuse-nodes").map(str::to_owned),
            notices,
            are_joined: options.flag("super-kernel"),
        })
    }

    /// Why an op at this location may share a kernel only with the rest of its source node, if it must.
    pub(super) fn reason_to_keep_apart(&self, location: Location) -> Option<String> {
        if self.no_fuse {
            return Some("fusion is off (--no-fuse)".to_owned());
        }
        let glob = self.no_fuse_nodes.as_ref()?;
        let source =
            location.sources().into_iter().find(|source| ge_files::matches_glob(glob, source.name))?;
        Some(format!("--no-fuse-nodes names {:?}", source.name))
    }
}
