//! Splits a batch among the ranks, and joins their results, along axis 0.

use anyhow::{Context, Result, ensure};
use ge_model::{Parallel, Port};
use ge_tensor::{Tensor, TensorType};

use crate::seed::{is_seed, seed_of_rank};

/// One rank's inputs. They share their bytes with `inputs`, which are row-major.
pub fn shard(parallel: &Parallel, ports: &[Port], inputs: &[Tensor], rank: usize) -> Result<Vec<Tensor>> {
    let ranks = parallel.topology.ranks();
    let mut own = inputs.to_vec();
    if let Some(seed) = ports.iter().position(is_seed).and_then(|index| own.get_mut(index)) {
        *seed = seed_of_rank(seed, rank);
    }
    for &index in &parallel.sharded {
        let (port, whole) =
            ports.get(index).zip(inputs.get(index)).context("a sharded input does not exist")?;
        let (name, mut shape) = (&port.name, whole.shape().to_vec());
        let rows = shape
            .first()
            .copied()
            .with_context(|| format!("input \"{name}\" is a scalar, so it cannot be split"))?;
        let each = port.ty.shape.first().and_then(|rows| rows.as_fixed());
        ensure!(
            rows.is_multiple_of(ranks),
            "input \"{name}\" has a batch of {rows}, which does not divide among {ranks} ranks\n  \
             help: its array holds the batch of each rank, one after another along axis 0"
        );
        if let Some(each) = each.filter(|&each| each != rows / ranks) {
            anyhow::bail!(
                "input \"{name}\" has a batch of {rows}, but {ranks} ranks that each take {each} need {}\n  \
                 help: give that many, or set one rank's shape with --input-shape",
                each.saturating_mul(ranks)
            );
        }
        shape[0] = rows / ranks;
        let size = whole.byte_len() / ranks;
        own[index] = match whole.as_splat() {
            Some(value) => Tensor::splat(whole.dtype(), &shape, value),
            None => Tensor::from_bytes(
                whole.dtype(),
                &shape,
                whole.bytes().slice(rank * size..(rank + 1) * size),
            )?,
        };
    }
    Ok(own)
}

/// The type of the array for input `index`, given its type on one rank.
pub fn whole_batch_type(parallel: &Parallel, index: usize, mut ty: TensorType) -> TensorType {
    if let Some(rows) = ty.shape.first_mut().filter(|_| parallel.sharded.contains(&index)) {
        *rows = rows.clone() * ge_tensor::Dim::from(parallel.topology.ranks());
    }
    ty
}

/// Replaces each of rank 0's outputs that is not averaged by that of all ranks, which `own` lists
/// for each rank. Scalars become a vector.
pub fn join(parallel: &Parallel, mut outputs: Vec<Tensor>, own: &[Vec<Tensor>]) -> Result<Vec<Tensor>> {
    let unshared = outputs.iter_mut().enumerate().filter(|(index, _)| !parallel.averaged.contains(index));
    for (position, (_, output)) in unshared.enumerate() {
        let mut shape = if output.rank() == 0 { vec![1] } else { output.shape().to_vec() };
        shape[0] *= own.len();
        let parts: Vec<_> = own.iter().map(|outputs| outputs[position].bytes()).collect();
        *output = Tensor::from_bytes(output.dtype(), &shape, parts.concat())?;
    }
    Ok(outputs)
}
