//! The algorithms, as steps of transfers between ranks, and what those steps cost.

use std::ops::Range;

use ge_target::system::COLLECTIVE_US;
use serde::{Deserialize, Serialize};

use crate::Topology;

/// A way to sum the data of all ranks, and to give each the result.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Algorithm {
    /// Many steps that each move a small share: the least data on any link.
    Ring,
    /// Few steps that each move everything: the least latency.
    Tree,
    /// Rings inside the servers, so that only a share of the data crosses between them.
    Hierarchical,
}

impl Algorithm {
    /// The simplest first.
    pub const ALL: [Self; 3] = [Self::Ring, Self::Tree, Self::Hierarchical];
}

/// In one step, a rank sends at most one transfer and receives at most one, of other elements.
#[derive(Clone, Debug)]
pub(crate) struct Transfer {
    pub from: usize,
    pub to: usize,
    pub elements: Range<usize>,
    /// Whether the receiver adds the elements to its own, or takes them in their place.
    pub adds: bool,
}

/// One AllReduce. Each sum is formed on one rank and copied to the rest, so all get the same bits.
pub struct Schedule<'a> {
    topology: &'a Topology,
    algorithm: Algorithm,
    element_bytes: usize,
    phases: Vec<Phase>,
}

impl<'a> Schedule<'a> {
    /// For `elements` numbers on each rank. A hierarchy joins its servers by whichever of a ring and a
    /// tree is quicker.
    pub fn new(algorithm: Algorithm, topology: &'a Topology, elements: usize, element_bytes: usize) -> Self {
        let with = |phases| Self { topology, algorithm, element_bytes, phases };
        let everyone = || vec![Group { ranks: (0..topology.ranks()).collect(), elements: 0..elements }];
        match algorithm {
            Algorithm::Ring => with(Phase::around(Shape::Ring, everyone(), Vec::new())),
            Algorithm::Tree => with(Phase::around(Shape::Tree, everyone(), Vec::new())),
            Algorithm::Hierarchical => {
                quickest([Shape::Ring, Shape::Tree].map(|across| with(hierarchy(topology, elements, across))))
            }
        }
    }

    /// The algorithm with the lowest modelled time. The simplest wins a tie.
    pub fn quickest(topology: &'a Topology, elements: usize, element_bytes: usize) -> Self {
        quickest(Algorithm::ALL.map(|algorithm| Self::new(algorithm, topology, elements, element_bytes)))
    }

    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// The modelled time. A step lasts as long as its slowest transfer.
    pub fn microseconds(&self) -> f64 {
        let time = |from, to, elements: usize| {
            self.topology.link(from, to).microseconds((elements * self.element_bytes) as u64)
        };
        let phase_time = |phase: &Phase| match phase.shape {
            // Every step uses the same links, and each is taken to carry the largest share.
            Shape::Ring => {
                let hops = phase.groups.iter().flat_map(|group| {
                    let share = group.elements.len().div_ceil(group.ranks.len());
                    (0..group.ranks.len()).map(move |at| time(group.ranks[at], group.next(at), share))
                });
                phase.step_count() as f64 * hops.fold(0.0, f64::max)
            }
            Shape::Tree => {
                let slowest = |step: Vec<Transfer>| {
                    step.iter()
                        .map(|transfer| time(transfer.from, transfer.to, transfer.elements.len()))
                        .fold(0.0, f64::max)
                };
                phase.steps().map(slowest).sum()
            }
        };
        COLLECTIVE_US + self.phases.iter().map(phase_time).sum::<f64>()
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = Vec<Transfer>> + '_ {
        self.phases.iter().flat_map(Phase::steps)
    }
}

fn quickest<'a>(schedules: impl IntoIterator<Item = Schedule<'a>>) -> Schedule<'a> {
    let timed = schedules.into_iter().map(|schedule| (schedule.microseconds(), schedule));
    timed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a candidate").1
}

/// Each server sums into one share for each *lane*, and each lane then sums across the servers.
/// The smallest server sets the number of lanes. Further ranks first add into a lane's rank.
fn hierarchy(topology: &Topology, elements: usize, across: Shape) -> Vec<Phase> {
    let lanes = topology.servers().map(|ranks| ranks.len()).min().unwrap_or(1);
    let whole = |ranks| Group { ranks, elements: 0..elements };
    let folds = (topology.servers())
        .flat_map(|ranks| {
            (0..lanes).map(move |lane| whole(ranks.clone().skip(lane).step_by(lanes).collect()))
        })
        .collect();
    let rings = topology.servers().map(|ranks| whole(ranks.take(lanes).collect())).collect();
    let lane = |lane| Group {
        ranks: topology.servers().map(|ranks| ranks.start + lane).collect(),
        elements: share(&(0..elements), lane, lanes),
    };
    let between_servers = Phase::around(across, (0..lanes).map(lane).collect(), Vec::new());
    Phase::around(Shape::Tree, folds, Phase::around(Shape::Ring, rings, between_servers))
}

fn share(elements: &Range<usize>, index: usize, count: usize) -> Range<usize> {
    let boundary = |index: usize| elements.start + elements.len() * index / count;
    boundary(index)..boundary(index + 1)
}

#[derive(Clone, Copy)]
enum Shape {
    /// Summing leaves member `i` with share `i` of the sum.
    Ring,
    /// A binomial tree. Summing leaves the first member with all of the sum.
    Tree,
}

#[derive(Clone)]
struct Group {
    ranks: Vec<usize>,
    elements: Range<usize>,
}

impl Group {
    fn next(&self, member: usize) -> usize {
        self.ranks[(member + 1) % self.ranks.len()]
    }
}

/// Groups that work side by side, either summing or spreading the sums.
struct Phase {
    shape: Shape,
    sums: bool,
    groups: Vec<Group>,
}

impl Phase {
    /// Sums within each group, runs `inner`, and spreads the result through each group again.
    fn around(shape: Shape, groups: Vec<Group>, inner: Vec<Phase>) -> Vec<Phase> {
        let mut phases = vec![Phase { shape, sums: true, groups: groups.clone() }];
        phases.extend(inner);
        phases.push(Phase { shape, sums: false, groups });
        phases
    }

    fn step_count(&self) -> usize {
        let members = self.groups.iter().map(|group| group.ranks.len()).max().unwrap_or(1);
        match self.shape {
            Shape::Ring => members - 1,
            Shape::Tree => members.next_power_of_two().ilog2() as usize,
        }
    }

    fn steps(&self) -> impl Iterator<Item = Vec<Transfer>> + '_ {
        let count = self.step_count();
        (0..count).map(move |step| {
            let transfers = |group| match self.shape {
                Shape::Ring => self.ring_step(group, step),
                Shape::Tree => self.tree_step(group, if self.sums { step } else { count - 1 - step }),
            };
            self.groups.iter().flat_map(transfers).collect()
        })
    }

    fn ring_step(&self, group: &Group, step: usize) -> Vec<Transfer> {
        let members = group.ranks.len();
        let transfer = |member: usize| {
            let index = (member + members - step - usize::from(self.sums)) % members;
            let elements = share(&group.elements, index, members);
            Transfer { from: group.ranks[member], to: group.next(member), elements, adds: self.sums }
        };
        (0..members).map(transfer).collect()
    }

    fn tree_step(&self, group: &Group, level: usize) -> Vec<Transfer> {
        let distance = 1 << level;
        let transfer = |member: usize| {
            let (child, parent) = (group.ranks[member], group.ranks[member - distance]);
            let (from, to) = if self.sums { (child, parent) } else { (parent, child) };
            Transfer { from, to, elements: group.elements.clone(), adds: self.sums }
        };
        (distance..group.ranks.len()).step_by(2 * distance).map(transfer).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_of_four_takes_six_steps_of_a_quarter() {
        let topology = Topology::with_ranks(4).unwrap();
        let time = Schedule::new(Algorithm::Ring, &topology, 30_000, 4).microseconds();
        assert!((time - (10.0 + 6.0 * (0.5 + 1.0))).abs() < 1e-9, "{time}");
    }

    #[test]
    fn the_choice_follows_size_and_topology() {
        let choice = |servers: &[usize], elements| {
            Schedule::quickest(&Topology::new(servers).unwrap(), elements, 4).algorithm()
        };
        assert_eq!(choice(&[8], 1 << 20), Algorithm::Ring);
        assert_eq!(choice(&[1; 16], 1 << 20), Algorithm::Ring);
        assert_eq!(choice(&[1; 16], 64), Algorithm::Tree);
        assert_eq!(choice(&[8, 8], 1 << 20), Algorithm::Hierarchical);
    }
}
