//! Reads the options that make a model data-parallel.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ge_collective::Topology;
use ge_ir::Options;
use ge_ir::func::Func;
use ge_model::Parallel;
use itertools::Itertools;

/// How many names a message lists.
const NAMES_SHOWN: usize = 8;

/// `None` if the options ask for one device.
pub fn parallel(main: Func, options: &Options) -> Result<Option<Parallel>> {
    let Some(topology) = topology(options)? else {
        if let Some(option) =
            ["gradients", "shard", "bucket-bytes"].into_iter().find(|option| options.text(option).is_some())
        {
            bail!("--{option} needs several devices\n  help: add --data-parallel N or --rank-table FILE");
        }
        return Ok(None);
    };
    Ok(Some(Parallel { topology, sharded: sharded(main, options)?, averaged: averaged(main, options)? }))
}

fn topology(options: &Options) -> Result<Option<Topology>> {
    let ranks: Option<usize> = options.parse("data-parallel")?;
    let Some(path) = options.text("rank-table") else {
        return ranks.map(Topology::with_ranks).transpose().context("--data-parallel");
    };
    let topology = Topology::from_rank_table(Path::new(path))?;
    if let Some(ranks) = ranks.filter(|&ranks| ranks != topology.ranks()) {
        bail!(
            "--data-parallel is {ranks}, but {path} lists {} ranks\n  help: give only one of the two",
            topology.ranks()
        );
    }
    Ok(Some(topology))
}

fn sharded(main: Func, options: &Options) -> Result<Vec<usize>> {
    let inputs = main.entry().arguments();
    let names: Vec<_> =
        (0..inputs.len()).map(|index| main.argument_name(index).unwrap_or_default()).collect();
    let find = |name: &str| {
        let index = names.iter().position(|&input| input == name).with_context(|| {
            format!(
                "--shard: {name:?} is not an input; the model has {}{}",
                some_of(&names),
                ge_files::did_you_mean(name, &names)
            )
        })?;
        ensure!(
            inputs[index].tensor_type()?.rank() > 0,
            "--shard: {name:?} is a scalar, so it has no axis 0 to split"
        );
        Ok(index)
    };
    let listed =
        options.text("shard").unwrap_or_default().split(',').map(str::trim).filter(|name| !name.is_empty());
    listed.unique().map(find).collect()
}

fn averaged(main: Func, options: &Options) -> Result<Vec<usize>> {
    let names: Vec<_> =
        (0..main.returned().len()).map(|index| main.result_name(index).unwrap_or_default()).collect();
    let Some(glob) = options.text("gradients") else {
        return Ok(Vec::new());
    };
    let matches: Vec<_> = names.iter().positions(|name| ge_files::matches_glob(glob, name)).collect();
    ensure!(
        !matches.is_empty(),
        "--gradients {glob:?} matches no output; the model has {}\n  help: * stands for any text, and needs quotes in a shell",
        some_of(&names)
    );
    Ok(matches)
}

fn some_of(names: &[&str]) -> String {
    let shown = names.iter().take(NAMES_SHOWN).map(|name| format!("{name:?}")).join(", ");
    match names.len() {
        0 => "none".to_owned(),
        count if count > NAMES_SHOWN => format!("{shown} and {} more", count - NAMES_SHOWN),
        _ => shown,
    }
}
