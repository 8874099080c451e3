//! Takes the open sizes of a data-parallel model from one rank's share of the arrays.

use anyhow::{Context, Result};
use ge_collective::Topology;
use ge_ir::Module;
use ge_runtime::Arrays;
use ge_tensor::Bindings;

use crate::{CompileOptions, ports};

/// Does nothing without `--shard`, where the importer has already seen the arrays.
pub fn fix_open_sizes(module: &Module, options: &CompileOptions, arrays: &Arrays) -> Result<()> {
    let ranks = match (&options.rank_table, options.data_parallel) {
        _ if options.shard.is_none() || options.has_gears() || options.aipp.is_some() => return Ok(()),
        (Some(table), _) => Topology::from_rank_table(table)?.ranks(),
        (None, ranks) => ranks.map_or(1, |ranks| ranks as usize).max(1),
    };
    let is_sharded =
        |name: &str| options.shard.iter().flat_map(|names| names.split(',')).any(|item| item.trim() == name);
    let mut sizes = Bindings::new();
    for port in ports::inputs(module.main()?)?.iter().filter(|port| !port.ty.is_fixed()) {
        let name = &port.name;
        let mut shape = arrays
            .get(name)
            .with_context(|| format!("there is no array for input \"{name}\""))?
            .shape()
            .to_vec();
        if let Some(rows) = shape.first_mut().filter(|_| is_sharded(name)) {
            // A batch that does not divide is reported by the run.
            *rows = rows.div_ceil(ranks);
        }
        sizes
            .match_shape(&port.ty.shape, &shape)
            .with_context(|| format!("input \"{name}\" is {}", port.ty))?;
    }
    ge_graph::specialize(module, &sizes)
}
