//! Which ranks share a server.

use std::ops::Range;

use anyhow::{Result, ensure};
use ge_target::Costs;
use ge_target::system::Link;
use serde::{Deserialize, Serialize};

/// The devices in a server, when no rank table says otherwise.
const DEVICES_PER_SERVER: usize = 8;
const MAX_RANKS: usize = 65_536;

/// Ranks count from 0, server by server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<usize>", into = "Vec<usize>")]
pub struct Topology {
    /// The rank after each server's last.
    ends: Vec<usize>,
}

impl Topology {
    /// Takes the number of ranks in each server.
    pub fn new(servers: &[usize]) -> Result<Self> {
        ensure!(
            !servers.is_empty() && !servers.contains(&0),
            "a job needs a server, and each server a device"
        );
        let mut ends = Vec::with_capacity(servers.len());
        let mut ranks = 0usize;
        for &count in servers {
            ranks = ranks.saturating_add(count);
            ends.push(ranks);
        }
        ensure!(ranks <= MAX_RANKS, "{ranks} devices are more than the limit of {MAX_RANKS}");
        Ok(Self { ends })
    }

    /// Fills servers of eight devices.
    pub fn with_ranks(ranks: usize) -> Result<Self> {
        ensure!((1..=MAX_RANKS).contains(&ranks), "a job has 1 to {MAX_RANKS} devices, not {ranks}");
        let firsts = (0..ranks).step_by(DEVICES_PER_SERVER);
        Self::new(&firsts.map(|first| DEVICES_PER_SERVER.min(ranks - first)).collect::<Vec<_>>())
    }

    /// The number of devices in all.
    pub fn ranks(&self) -> usize {
        self.ends[self.ends.len() - 1]
    }

    /// The ranks of each server.
    pub(crate) fn servers(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        let starts = std::iter::once(0).chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| start..end)
    }

    /// The number of ranks in each server.
    pub fn server_sizes(&self) -> Vec<usize> {
        self.servers().map(|ranks| ranks.len()).collect()
    }

    pub(crate) fn link(&self, costs: &Costs, from: usize, to: usize) -> Link {
        let server = |rank| self.ends.partition_point(|&end| end <= rank);
        if server(from) == server(to) { costs.within_server() } else { costs.between_servers() }
    }
}

impl TryFrom<Vec<usize>> for Topology {
    type Error = anyhow::Error;

    fn try_from(servers: Vec<usize>) -> Result<Self> {
        Self::new(&servers)
    }
}

impl From<Topology> for Vec<usize> {
    fn from(topology: Topology) -> Self {
        topology.server_sizes()
    }
}
