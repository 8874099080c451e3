//! Options from a config file and from the environment.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueHint;
use serde_json::Value;

use crate::CompileOptions;
use crate::options::{self, Entries, flag_name};

const VERSION: u64 = 1;

impl CompileOptions {
    /// Adds what `--config` and `GE_DISABLE_FUSION` say. Options that are already set win.
    pub fn resolved(&self) -> Result<Self> {
        let mut options = match &self.config {
            Some(path) => {
                let mut entries = Self::from_file(path)?.entries()?;
                entries.extend(Self { config: None, ..self.clone() }.entries()?);
                Self::from_entries(&entries).with_context(|| path.display().to_string())?
            }
            None => self.clone(),
        };
        options.no_fuse |= is_switched_on("GE_DISABLE_FUSION")?;
        Ok(options)
    }

    /// Paths in the file are relative to its folder.
    pub fn from_file(path: &Path) -> Result<Self> {
        let text = ge_files::read_text(path)?;
        Self::from_config(&text, path.parent().unwrap_or(Path::new("")))
            .with_context(|| path.display().to_string())
    }

    pub(crate) fn from_config(text: &str, folder: &Path) -> Result<Self> {
        let is_json = text.lines().any(|line| line.trim_start().starts_with('{'));
        let written: Entries = if is_json { ge_json::parse(text)? } else { toml::from_str(text)? };
        let mut entries = Entries::new();
        for (name, value) in written {
            let name = flag_name(&name);
            ensure!(!entries.contains_key(&name), "option \"{name}\" is given twice");
            let value = relative_to(folder, &name, value);
            entries.insert(name, value);
        }
        if let Some(version) = entries.shift_remove("version") {
            let version: u64 =
                options::text(&version).trim().parse().ok().context("the version is not a whole number")?;
            ensure!(
                version <= VERSION,
                "the config has version {version}, and this GE reads up to {VERSION}\n  help: use a newer GE"
            );
        }
        ensure!(!entries.contains_key("config"), "a config file cannot name another");
        Self::from_entries(&entries)
    }

    pub(crate) fn to_config(&self) -> Result<String> {
        Ok(format!("version = {VERSION}\n{}", toml::to_string(&self.entries()?)?))
    }
}

fn relative_to(folder: &Path, name: &str, value: Value) -> Value {
    let Some(text) = value.as_str().filter(|text| !text.is_empty()) else { return value };
    let command = CompileOptions::command();
    let is_path = |argument: &clap::Arg| {
        argument.get_long() == Some(name) && argument.get_value_hint() == ValueHint::AnyPath
    };
    if command.get_arguments().any(is_path)
        || (name == "target" && ge_files::extension(text.as_ref()) == "toml")
    {
        return folder.join(text).display().to_string().into();
    }
    value
}

fn is_switched_on(variable: &str) -> Result<bool> {
    let value = std::env::var_os(variable).unwrap_or_default();
    match value.to_string_lossy().trim().to_lowercase().as_str() {
        "" | "0" | "false" | "off" | "no" => Ok(false),
        "1" | "true" | "on" | "yes" => Ok(true),
        other => bail!("{variable} is \"{other}\"\n  help: set it to 1 or 0"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Precision;

    #[test]
    fn flags_win_and_paths_start_at_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ge.toml");
        std::fs::write(
            &path,
            "\u{feff}version = 1\r\nPrecision = 'bf16'\r\nstreams = 2\r\nkeep_dtype = 'wide.txt'",
        )
        .unwrap();
        let options =
            CompileOptions { config: Some(path), streams: Some(3), ..Default::default() }.resolved().unwrap();
        assert_eq!((options.precision, options.streams), (Some(Precision::Bf16), Some(3)));
        assert_eq!(options.keep_dtype, Some(folder.path().join("wide.txt")));
    }

    #[test]
    fn numbers_may_be_text_or_have_a_point() {
        let options =
            CompileOptions::from_config(r#"{"version": "1", "streams": 2.0}"#, Path::new("")).unwrap();
        assert_eq!(options.streams, Some(2));
    }

    #[test]
    fn a_repeated_key_is_refused() {
        let error =
            CompileOptions::from_config(r#"{"no_fuse": true, "no-fuse": false}"#, Path::new("")).unwrap_err();
        assert_eq!(error.to_string(), "option \"no-fuse\" is given twice");
    }

    #[test]
    fn a_newer_version_is_named() {
        let error = CompileOptions::from_config("version = 2\nfuture = true", Path::new("")).unwrap_err();
        assert!(error.to_string().starts_with("the config has version 2"));
    }
}
