//! Runs a schedule on data: in one process for all ranks, or over MPI for one.
//!
//! Every rank first divides its values by the number of ranks, so that a sum in f16 overflows only
//! where the mean would. Each addition is rounded to the element type, as on a device.

use std::ops::Range;

use anyhow::{Result, bail};
use ge_tensor::DType;
use half::{bf16, f16};

use crate::schedule::Transfer;
use crate::{Mpi, Schedule};

/// Replaces the bytes of every rank by their mean.
pub fn average(schedule: &Schedule, dtype: DType, ranks: &mut [Vec<u8>]) -> Result<()> {
    let arithmetic = Arithmetic::of(dtype)?;
    let count = ranks.len();
    for data in ranks.iter_mut() {
        (arithmetic.divide)(data, count as f64);
    }
    for transfer in schedule.steps().flatten() {
        let bytes = byte_range(&transfer, dtype);
        let [from, to] = ranks.get_disjoint_mut([transfer.from, transfer.to])?;
        arithmetic.receive(&transfer, &mut to[bytes.clone()], &from[bytes]);
    }
    Ok(())
}

/// Takes this process's part in [`average`], with the same result to the bit.
pub fn average_over_mpi(schedule: &Schedule, dtype: DType, data: &mut [u8], mpi: &Mpi) -> Result<()> {
    let arithmetic = Arithmetic::of(dtype)?;
    (arithmetic.divide)(data, mpi.size() as f64);
    let mut arrived = Vec::new();
    for step in schedule.steps() {
        let outgoing = step.iter().find(|transfer| transfer.from == mpi.rank());
        let incoming = step.iter().find(|transfer| transfer.to == mpi.rank());
        arrived.resize(incoming.map_or(0, |transfer| byte_range(transfer, dtype).len()), 0);
        mpi.exchange(
            outgoing.map(|transfer| (transfer.to, &data[byte_range(transfer, dtype)])),
            incoming.map(|transfer| (transfer.from, &mut arrived[..])),
        )?;
        if let Some(transfer) = incoming {
            arithmetic.receive(transfer, &mut data[byte_range(transfer, dtype)], &arrived);
        }
    }
    Ok(())
}

fn byte_range(transfer: &Transfer, dtype: DType) -> Range<usize> {
    transfer.elements.start * dtype.bytes()..transfer.elements.end * dtype.bytes()
}

struct Arithmetic {
    divide: fn(&mut [u8], f64),
    add: fn(&mut [u8], &[u8]),
}

macro_rules! arithmetic {
    ($float:ty, $from_f64:expr) => {
        Arithmetic {
            divide: |data, divisor| {
                for bytes in data.as_chunks_mut().0 {
                    *bytes = $from_f64(f64::from(<$float>::from_le_bytes(*bytes)) / divisor).to_le_bytes();
                }
            },
            add: |own, arrived| {
                for (own, arrived) in own.as_chunks_mut().0.iter_mut().zip(arrived.as_chunks().0) {
                    *own = (<$float>::from_le_bytes(*own) + <$float>::from_le_bytes(*arrived)).to_le_bytes();
                }
            },
        }
    };
}

impl Arithmetic {
    fn of(dtype: DType) -> Result<Self> {
        Ok(match dtype {
            DType::F16 => arithmetic!(f16, f16::from_f64),
            DType::Bf16 => arithmetic!(bf16, bf16::from_f64),
            DType::F32 => arithmetic!(f32, |value| value as f32),
            DType::F64 => arithmetic!(f64, std::convert::identity::<f64>),
            _ => bail!("values of type {dtype} cannot be averaged"),
        })
    }

    fn receive(&self, transfer: &Transfer, own: &mut [u8], arrived: &[u8]) {
        if transfer.adds { (self.add)(own, arrived) } else { own.copy_from_slice(arrived) }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::{Algorithm, Topology};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(60) })]

        #[test]
        fn every_rank_ends_with_the_same_mean(servers in vec(1usize..6, 1..5), elements in 0usize..40) {
            let topology = Topology::new(&servers).unwrap();
            let ranks = topology.ranks();
            let value = |rank: usize, index: usize| ((rank * 41 + index) as f32).sin();
            for algorithm in Algorithm::ALL {
                let schedule = Schedule::new(algorithm, &topology, elements, 4);
                for step in schedule.steps() {
                    prop_assert_eq!(step.iter().map(|t| t.from).collect::<HashSet<_>>().len(), step.len());
                    prop_assert_eq!(step.iter().map(|t| t.to).collect::<HashSet<_>>().len(), step.len());
                }
                let bytes = |rank| (0..elements).flat_map(|index| value(rank, index).to_le_bytes()).collect();
                let mut data: Vec<Vec<u8>> = (0..ranks).map(bytes).collect();
                average(&schedule, DType::F32, &mut data).unwrap();
                prop_assert!(data.iter().all(|bytes| *bytes == data[0]));
                for (index, bytes) in data[0].as_chunks().0.iter().enumerate() {
                    let mean = (0..ranks).map(|rank| value(rank, index)).sum::<f32>() / ranks as f32;
                    prop_assert!((f32::from_le_bytes(*bytes) - mean).abs() < 1e-6);
                }
            }
        }
    }

    #[test]
    fn a_large_mean_does_not_overflow_f16() {
        let topology = Topology::with_ranks(4).unwrap();
        let large = f16::from_f32(49152.0).to_le_bytes().to_vec();
        let mut data = vec![large.clone(); 4];
        average(&Schedule::quickest(&topology, 1, 2), DType::F16, &mut data).unwrap();
        assert_eq!(data[3], large);
    }
}
