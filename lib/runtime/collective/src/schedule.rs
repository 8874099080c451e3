//! The algorithms, as steps of transfers between ranks, and what those steps cost.

use std::ops::Range;

use ge_target::Costs;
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

/// One step, as one rank sees it. Ranges are in bytes of its data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RankStep {
    /// What the step's slowest transfer takes, on any rank.
    pub link_us: f64,
    /// What it sends, and what it adds to.
    pub reads: Vec<Range<usize>>,
    /// What it receives.
    pub writes: Vec<Range<usize>>,
}

/// One AllReduce. Each sum is formed on one rank and copied to the rest, so all get the same bits.
pub struct Schedule<'a> {
    topology: &'a Topology,
    costs: Costs,
    algorithm: Algorithm,
    element_bytes: usize,
    phases: Vec<Phase>,
}

impl<'a> Schedule<'a> {
    /// As [`Self::with_costs`], for the built-in targets.
    pub fn new(algorithm: Algorithm, topology: &'a Topology, elements: usize, element_bytes: usize) -> Self {
        Self::with_costs(&Costs::default(), algorithm, topology, elements, element_bytes)
    }

    /// For `elements` numbers on each rank. A hierarchy joins its servers by whichever of a ring and a
    /// tree is quicker.
    pub fn with_costs(
        costs: &Costs,
        algorithm: Algorithm,
        topology: &'a Topology,
        elements: usize,
        element_bytes: usize,
    ) -> Self {
        let with = |phases| Self { topology, costs: costs.clone(), algorithm, element_bytes, phases };
        let everyone = || vec![Group { ranks: (0..topology.ranks()).collect(), elements: 0..elements }];
        match algorithm {
            Algorithm::Ring => with(Phase::around(Shape::Ring, everyone(), Vec::new())),
            Algorithm::Tree => with(Phase::around(Shape::Tree, everyone(), Vec::new())),
            Algorithm::Hierarchical => {
                quickest([Shape::Ring, Shape::Tree].map(|across| with(hierarchy(topology, elements, across))))
            }
        }
    }

    /// As [`Self::quickest_with_costs`], for the built-in targets.
    pub fn quickest(topology: &'a Topology, elements: usize, element_bytes: usize) -> Self {
        Self::quickest_with_costs(&Costs::default(), topology, elements, element_bytes)
    }

    /// The algorithm with the lowest modelled time. The simplest wins a tie.
    pub fn quickest_with_costs(
        costs: &Costs,
        topology: &'a Topology,
        elements: usize,
        element_bytes: usize,
    ) -> Self {
        quickest(
            Algorithm::ALL
                .map(|algorithm| Self::with_costs(costs, algorithm, topology, elements, element_bytes)),
        )
    }

    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// The modelled time, if DRAM keeps up.
    pub fn microseconds(&self) -> f64 {
        self.costs.collective_us + self.phases.iter().flat_map(|phase| self.link_times(phase)).sum::<f64>()
    }

    /// For each step of a phase, the time of its slowest transfer.
    fn link_times(&self, phase: &Phase) -> Vec<f64> {
        let time = |from, to, elements: usize| {
            self.topology.link(&self.costs, from, to).microseconds((elements * self.element_bytes) as u64)
        };
        match phase.shape {
            // Every step uses the same links, and each is taken to carry the largest share.
            Shape::Ring => {
                let hops = phase.groups.iter().flat_map(|group| {
                    let share = group.elements.len().div_ceil(group.ranks.len());
                    (0..group.ranks.len()).map(move |at| time(group.ranks[at], group.next(at), share))
                });
                vec![hops.fold(0.0, f64::max); phase.step_count()]
            }
            Shape::Tree => {
                let slowest = |step: Vec<Transfer>| {
                    step.iter()
                        .map(|transfer| time(transfer.from, transfer.to, transfer.elements.len()))
                        .fold(0.0, f64::max)
                };
                phase.steps().map(slowest).collect()
            }
        }
    }

    /// What each step asks of the links, and of one rank's memory.
    pub fn steps_of(&self, rank: usize) -> Vec<RankStep> {
        let mut steps = Vec::new();
        for phase in &self.phases {
            let place = phase
                .groups
                .iter()
                .find_map(|group| Some((group, group.ranks.iter().position(|&other| other == rank)?)));
            let link_times = self.link_times(phase);
            for (number, &link_us) in link_times.iter().enumerate() {
                let transfers = place.map(|(group, member)| match phase.shape {
                    // A whole ring would take quadratic time.
                    Shape::Ring => {
                        let previous = member.checked_sub(1).unwrap_or(group.ranks.len() - 1);
                        [member, previous].map(|sender| phase.ring_transfer(group, number, sender)).to_vec()
                    }
                    Shape::Tree => phase.tree_step(group, number, link_times.len()),
                });
                let mut step = RankStep { link_us, ..RankStep::default() };
                for Transfer { from, to, elements, adds } in transfers.unwrap_or_default() {
                    let bytes = elements.start * self.element_bytes..elements.end * self.element_bytes;
                    step.reads.extend((from == rank || (to == rank && adds)).then(|| bytes.clone()));
                    step.writes.extend((to == rank).then_some(bytes));
                }
                steps.push(step);
            }
        }
        steps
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
            let transfers = |group: &Group| match self.shape {
                Shape::Ring => {
                    (0..group.ranks.len()).map(|sender| self.ring_transfer(group, step, sender)).collect()
                }
                Shape::Tree => self.tree_step(group, step, count),
            };
            self.groups.iter().flat_map(transfers).collect()
        })
    }

    fn ring_transfer(&self, group: &Group, step: usize, sender: usize) -> Transfer {
        let members = group.ranks.len();
        let index = (sender + members - step - usize::from(self.sums)) % members;
        let elements = share(&group.elements, index, members);
        Transfer { from: group.ranks[sender], to: group.next(sender), elements, adds: self.sums }
    }

    fn tree_step(&self, group: &Group, step: usize, steps: usize) -> Vec<Transfer> {
        let distance = 1 << if self.sums { step } else { steps - 1 - step };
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
    fn a_rank_reads_what_it_sends_or_adds_to_and_writes_what_it_receives() {
        let topology = Topology::with_ranks(2).unwrap();
        let ends =
            |ranges: &[Range<usize>]| ranges.iter().map(|range| (range.start, range.end)).collect::<Vec<_>>();
        let traffic = |algorithm| {
            let steps = Schedule::new(algorithm, &topology, 10, 4).steps_of(1);
            steps.iter().map(|step| (ends(&step.reads), ends(&step.writes))).collect::<Vec<_>>()
        };
        let (low, high, all) = ((0, 20), (20, 40), (0, 40));
        assert_eq!(traffic(Algorithm::Ring), [(vec![low, high], vec![high]), (vec![high], vec![low])]);
        assert_eq!(traffic(Algorithm::Tree), [(vec![all], vec![]), (vec![], vec![all])]);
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
