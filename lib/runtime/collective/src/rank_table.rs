//! Reads HCCL's rank table. Only its shape matters: the addresses in it are never used.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::Topology;

const NUMBERING: &str = "help: number the ranks from 0, without gaps, one server after another";

impl Topology {
    /// Reads a rank table. Errors name the file.
    pub fn from_rank_table(path: &Path) -> Result<Self> {
        parse(&ge_files::read_text(path)?).with_context(|| path.display().to_string())
    }
}

fn parse(text: &str) -> Result<Topology> {
    let table: Value = serde_json::from_str(text).context("the rank table is not valid JSON")?;
    if let Some(version) = text_field(&table, "version") {
        let is_known = version.split('.').next() == Some("1");
        ensure!(is_known, "the rank table has version {version:?}, and this release reads versions 1.x");
    }
    if let Some(status) = text_field(&table, "status") {
        let is_complete = status.eq_ignore_ascii_case("completed");
        ensure!(is_complete, "the rank table's status is {status:?}\n  help: wait until it is \"completed\"");
    }
    let servers = list(&table, "server_list")?;
    if field(&table, "server_count").is_some() {
        let count = number(&table, "server_count")?;
        ensure!(count == servers.len(), "server_count is {count}, but server_list has {}", servers.len());
    }

    let (mut names, mut taken) = (Vec::new(), HashSet::new());
    let mut server_of_rank = BTreeMap::new();
    for (index, server) in servers.iter().enumerate() {
        let name = text_field(server, "server_id").unwrap_or_else(|| index.to_string());
        ensure!(taken.insert(name.clone()), "server {name:?} is listed twice");
        let ranks = ranks_of(server).with_context(|| format!("server {name:?}"))?;
        names.push(name);
        for rank in ranks {
            if let Some(other) = server_of_rank.insert(rank, index) {
                let (first, second) = (&names[other], &names[index]);
                bail!(
                    "rank {rank} appears twice, in server {first:?} and in server {second:?}\n  {NUMBERING}"
                );
            }
        }
    }
    if let Some((missing, _)) = server_of_rank.keys().enumerate().find(|(expected, rank)| expected != *rank) {
        bail!("rank {missing} is missing\n  {NUMBERING}");
    }

    let in_rank_order: Vec<usize> = server_of_rank.into_values().collect();
    let (mut sizes, mut seen) = (Vec::new(), HashSet::new());
    for run in in_rank_order.chunk_by(|a, b| a == b) {
        ensure!(
            seen.insert(run[0]),
            "the ranks of server {:?} are not consecutive\n  {NUMBERING}",
            names[run[0]]
        );
        sizes.push(run.len());
    }
    Topology::new(&sizes)
}

fn ranks_of(server: &Value) -> Result<Vec<usize>> {
    let devices = list(server, "device")?;
    let mut seen = HashSet::new();
    for id in devices.iter().filter_map(|device| text_field(device, "device_id")) {
        ensure!(seen.insert(id.clone()), "device {id:?} is listed twice");
    }
    devices.iter().map(|device| number(device, "rank_id")).collect()
}

fn field<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object.as_object()?.iter().find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

/// HCCL writes numbers as strings, and people often do not.
fn text_field(object: &Value, name: &str) -> Option<String> {
    field(object, name)
        .map(|value| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned()))
}

fn number(object: &Value, name: &str) -> Result<usize> {
    let text = text_field(object, name).ok_or_else(|| anyhow!("{name:?} is missing"))?;
    text.parse().map_err(|_| anyhow!("{name} must be a whole number from 0 up, not {text:?}"))
}

fn list<'a>(object: &'a Value, name: &str) -> Result<&'a [Value]> {
    match field(object, name).and_then(Value::as_array) {
        Some(items) if !items.is_empty() => Ok(items),
        _ => bail!("{name:?} must be a list with at least one entry"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn table(servers: &[&[i32]]) -> Value {
        let server = |(index, ranks): (usize, &&[i32])| {
            let devices: Vec<_> = ranks.iter().map(|rank| json!({"rank_id": rank.to_string()})).collect();
            json!({"server_id": format!("s{index}"), "device": devices})
        };
        json!({"version": "1.0", "server_list": servers.iter().enumerate().map(server).collect::<Vec<_>>()})
    }

    #[test]
    fn the_stored_sample_loads() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/two-servers.json");
        assert_eq!(Topology::from_rank_table(&path).unwrap().server_sizes(), [2, 2]);
    }

    #[test]
    fn order_and_letter_case_do_not_matter() {
        let text = table(&[&[3], &[2, 0, 1]]).to_string().to_uppercase();
        assert_eq!(parse(&text).unwrap().server_sizes(), [3, 1]);
    }

    #[test]
    fn mistakes_are_named() {
        let with = |key: &str, value: &str| {
            let mut table = table(&[&[0]]);
            table[key] = value.into();
            table
        };
        let tables = [
            table(&[&[0, 2]]),
            table(&[&[0], &[0]]),
            table(&[&[0, 2], &[1]]),
            table(&[&[-1]]),
            table(&[&[]]),
            with("server_count", "2"),
            with("version", "2.0"),
        ];
        let messages = tables.map(|table| format!("{:#}", parse(&table.to_string()).unwrap_err()));
        insta::assert_snapshot!(messages.join("\n"), @r#"
        rank 1 is missing
          help: number the ranks from 0, without gaps, one server after another
        rank 0 appears twice, in server "s0" and in server "s1"
          help: number the ranks from 0, without gaps, one server after another
        the ranks of server "s0" are not consecutive
          help: number the ranks from 0, without gaps, one server after another
        server "s0": rank_id must be a whole number from 0 up, not "-1"
        server "s0": "device" must be a list with at least one entry
        server_count is 2, but server_list has 1
        the rank table has version "2.0", and this release reads versions 1.x
        "#);
    }
}
