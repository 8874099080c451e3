//! Reads HCCL's rank table. Only its shape matters: the addresses in it are never used.

use std::collections::{BTreeMap, HashMap, HashSet};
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
    let table: Value = ge_json::parse(text).context("the rank table is not valid JSON")?;
    if let Some(version) = text_field(&table, "version") {
        let is_known = version.split('.').next() == Some("1");
        ensure!(is_known, "the rank table has version {version:?}, and this release reads versions 1.x");
    }
    if let Some(status) = text_field(&table, "status") {
        let is_complete = status.eq_ignore_ascii_case("completed");
        ensure!(is_complete, "the rank table's status is {status:?}\n  help: wait until it is \"completed\"");
    }
    let is_older = field(&table, "server_list").is_none() && field(&table, "group_list").is_some();
    topology(&if is_older { grouped_servers(&table)? } else { listed_servers(&table)? })
}

#[derive(Default)]
struct Server {
    name: String,
    devices: HashSet<String>,
    ranks: Vec<usize>,
}

impl Server {
    fn add(&mut self, device: &Value, rank: usize) -> Result<()> {
        if let Some(id) = text_field(device, "device_id") {
            ensure!(self.devices.insert(id.clone()), "device {id:?} is listed twice");
        }
        self.ranks.push(rank);
        Ok(())
    }
}

fn listed_servers(table: &Value) -> Result<Vec<Server>> {
    let mut taken = HashSet::new();
    let read = |(index, entry): (usize, &Value)| {
        let name = text_field(entry, "server_id").unwrap_or_else(|| index.to_string());
        ensure!(taken.insert(name.clone()), "server {name:?} is listed twice");
        let mut server = Server { name: name.clone(), ..Server::default() };
        let add = |device| server.add(device, number(device, "rank_id")?);
        let added = list(entry, "device").and_then(|devices| devices.iter().try_for_each(add));
        added.with_context(|| format!("server {name:?}")).map(|()| server)
    };
    counted_list(table, "server_list", "server_count")?.iter().enumerate().map(read).collect()
}

/// The older form lists instances, of which several may share a server. Where it gives no ranks, they
/// follow the devices' order, one server after another.
fn grouped_servers(table: &Value) -> Result<Vec<Server>> {
    let (mut servers, mut places) = (Vec::new(), HashMap::new());
    let (mut count, mut numbered) = (0, 0);
    for group in counted_list(table, "group_list", "group_count")? {
        let before = count;
        for instance in counted_list(group, "instance_list", "instance_count")? {
            let name = text_field(instance, "server_id").filter(|name| !name.is_empty());
            let name = name.unwrap_or_else(|| format!("of device {count}"));
            let about = || format!("server {name:?}");
            let place = *places.entry(name.clone()).or_insert_with(|| {
                servers.push(Server { name: name.clone(), ..Server::default() });
                servers.len() - 1
            });
            for device in list(instance, "devices").with_context(about)? {
                let holder = [device, instance].into_iter().find(|holder| field(holder, "rank_id").is_some());
                let rank = holder.map_or(Ok(count), |holder| number(holder, "rank_id"));
                rank.and_then(|rank| servers[place].add(device, rank)).with_context(about)?;
                (count, numbered) = (count + 1, numbered + usize::from(holder.is_some()));
            }
        }
        ensure_count(group, "device_count", "its group", count - before)?;
    }
    ensure!(numbered == 0 || numbered == count, "only some devices have a rank_id\n  {NUMBERING}");
    if numbered == 0 {
        servers
            .iter_mut()
            .flat_map(|server| &mut server.ranks)
            .zip(0..)
            .for_each(|(rank, next)| *rank = next);
    }
    Ok(servers)
}

fn topology(servers: &[Server]) -> Result<Topology> {
    let mut server_of_rank = BTreeMap::new();
    for (index, server) in servers.iter().enumerate() {
        for &rank in &server.ranks {
            if let Some(other) = server_of_rank.insert(rank, index) {
                let (first, second) = (&servers[other].name, &server.name);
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
            servers[run[0]].name
        );
        sizes.push(run.len());
    }
    Topology::new(&sizes)
}

/// A list, with the key that may say how long it is.
fn counted_list<'a>(object: &'a Value, name: &str, count: &str) -> Result<&'a [Value]> {
    let items = list(object, name)?;
    ensure_count(object, count, name, items.len()).map(|()| items)
}

fn ensure_count(object: &Value, key: &str, counted: &str, found: usize) -> Result<()> {
    if field(object, key).is_some() {
        let count = number(object, key)?;
        ensure!(count == found, "{key} is {count}, but {counted} has {found}");
    }
    Ok(())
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
    fn the_instances_of_a_group_list_are_joined_by_server() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/group-list.json");
        assert_eq!(Topology::from_rank_table(&path).unwrap().server_sizes(), [3, 1]);

        let instance = |server: &str, rank: &str| json!({"server_id": server, "rank_id": rank, "devices": [{"device_id": rank}]});
        let instances = [instance("a", "1"), instance("a", "2"), instance("b", "0")];
        let table =
            |count: &str| json!({"group_list": [{"device_count": count, "instance_list": instances}]});
        assert_eq!(parse(&table("3").to_string()).unwrap().server_sizes(), [1, 2]);
        let error = parse(&table("8").to_string()).unwrap_err();
        assert_eq!(error.to_string(), "device_count is 8, but its group has 3");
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
