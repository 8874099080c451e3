use ge_plan::{
    Access, Cost, Engine, HappensBefore, Machine, Slot, Usage, Workload, assign_streams, check, dependences,
    order_for_low_peak, pack_across_streams,
};
use proptest::collection::vec;
use proptest::prelude::*;

const BUFFERS: usize = 12;
const MACHINE: Machine = Machine { cores: 8, launch: 2.0 };

/// Each task's stream and accesses.
fn programs() -> impl Strategy<Value = (Vec<usize>, Vec<Vec<Access>>)> {
    let access = (0..BUFFERS, 0u64..4, 1u64..4, any::<bool>())
        .prop_map(|(buffer, start, length, writes)| Access { buffer, bytes: start..start + length, writes });
    vec((0usize..4, vec(access, 1..3)), 1..25).prop_map(|tasks| tasks.into_iter().unzip())
}

fn synchronise(streams: &[usize], tasks: &[Vec<Access>]) -> HappensBefore {
    let slots = streams.iter().zip(dependences(tasks)).map(|(&stream, waits)| Slot { stream, waits });
    HappensBefore::with_fewest_events(slots.collect())
}

fn usages(tasks: &[Vec<Access>]) -> Vec<Usage> {
    let users = |buffer| (0..tasks.len()).filter(move |&task| tasks[task].iter().any(|a| a.buffer == buffer));
    let all = (0..BUFFERS).map(|buffer| Usage { bytes: 8 + buffer as u64, tasks: users(buffer).collect() });
    all.filter(|usage| !usage.tasks.is_empty()).collect()
}

/// `closure[later][earlier]`, by brute force.
fn closure(slots: &[Slot]) -> Vec<Vec<bool>> {
    let mut after: Vec<Vec<bool>> = Vec::new();
    for (task, slot) in slots.iter().enumerate() {
        let direct = |other: &usize| slots[*other].stream == slot.stream || slot.waits.contains(other);
        let follows =
            |earlier| (0..task).filter(direct).any(|other| other == earlier || after[other][earlier]);
        let row = (0..slots.len()).map(follows).collect();
        after.push(row);
    }
    after
}

fn conflict(a: &[Access], b: &[Access]) -> bool {
    let overlap = |x: &Access, y: &Access| x.bytes.start < y.bytes.end && y.bytes.start < x.bytes.end;
    a.iter().any(|x| b.iter().any(|y| x.buffer == y.buffer && (x.writes || y.writes) && overlap(x, y)))
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn events_order_every_conflict_and_none_is_spare((streams, tasks) in programs()) {
        let order = synchronise(&streams, &tasks);
        let after = closure(order.slots());
        prop_assert_eq!(check::streams(order.slots(), &tasks), Ok(()));
        for later in 0..tasks.len() {
            for earlier in 0..later {
                prop_assert_eq!(order.precedes(earlier, later), after[later][earlier]);
                prop_assert!(after[later][earlier] || !conflict(&tasks[earlier], &tasks[later]));
            }
            for wait in 0..order.slots()[later].waits.len() {
                let mut fewer = order.slots().to_vec();
                fewer[later].waits.remove(wait);
                prop_assert!(check::streams(&fewer, &tasks).is_err());
            }
        }
    }

    #[test]
    fn reuse_follows_streams_and_events((streams, tasks) in programs(), scrambled in vec(0u64..600, BUFFERS)) {
        let (order, usages) = (synchronise(&streams, &tasks), usages(&tasks));
        let after = closure(order.slots());
        let before = |a: &Usage, b: &Usage| a.tasks.iter().all(|&x| b.tasks.iter().all(|&y| after[y][x]));
        let is_safe = |offsets: &[u64]| {
            let apart = |i: usize, j: usize| offsets[i] + usages[i].bytes <= offsets[j] || before(&usages[i], &usages[j]);
            (0..usages.len()).all(|i| (0..i).all(|j| apart(i, j) || apart(j, i)))
        };
        let offsets = pack_across_streams(&usages, &order, 1).offsets;
        prop_assert!(is_safe(&offsets));
        prop_assert_eq!(check::packing(order.slots(), &usages, &offsets), Ok(()));
        prop_assert_eq!(check::packing(order.slots(), &usages, &scrambled).is_ok(), is_safe(&scrambled));
    }

    #[test]
    fn a_new_order_keeps_the_dependences((_, tasks) in programs()) {
        let dependences = dependences(&tasks);
        let order = order_for_low_peak(&dependences, &usages(&tasks));
        let position = |task: usize| order.iter().position(|&other| other == task).unwrap();
        prop_assert_eq!(order.len(), tasks.len());
        for (task, earlier) in dependences.iter().enumerate() {
            prop_assert!(earlier.iter().all(|&other| position(other) < position(task)));
        }
    }

    #[test]
    fn streams_stay_within_their_cap((_, tasks) in programs(), cap in 1usize..6) {
        let mut workload = Uniform { dependences: dependences(&tasks), time: |_| 1.0, memory_time: 0.0 };
        prop_assert!(assign_streams(&mut workload, MACHINE, cap).streams.iter().all(|&stream| stream < cap));
    }
}

#[test]
fn a_wide_value_is_narrowed_before_the_next_is_made() {
    let dependences = [vec![], vec![], vec![0], vec![1]];
    let wide = [Usage { bytes: 100, tasks: vec![0, 2] }, Usage { bytes: 100, tasks: vec![1, 3] }];
    assert_eq!(order_for_low_peak(&dependences, &wide), [0, 2, 1, 3]);
}

/// Tasks that all cost the same, as a function of their cores.
struct Uniform {
    dependences: Vec<Vec<usize>>,
    time: fn(f64) -> f64,
    memory_time: f64,
}

impl Workload for Uniform {
    fn dependences(&self) -> &[Vec<usize>] {
        &self.dependences
    }

    fn cost(&mut self, _: usize, cores: usize) -> Cost {
        Cost { engine: Engine::Cores(cores), time: (self.time)(cores as f64), memory_time: self.memory_time }
    }
}

fn diamond() -> Vec<Vec<usize>> {
    vec![vec![], vec![0], vec![1], vec![0], vec![3], vec![2, 4]]
}

#[test]
fn branches_that_cannot_fill_the_chip_share_it() {
    let mut workload = Uniform { dependences: diamond(), time: |cores| 10.0 + 8.0 / cores, memory_time: 0.0 };
    let plan = assign_streams(&mut workload, MACHINE, 8);
    assert_eq!(plan.streams, [0, 0, 0, 1, 1, 0]);
    assert_eq!(plan.max_cores, [8, 4, 4, 4, 4, 8]);
}

#[test]
fn branches_that_fill_the_cores_or_the_memory_bus_stay_on_one_stream() {
    let compute_bound = Uniform { dependences: diamond(), time: |cores| 8000.0 / cores, memory_time: 0.0 };
    let memory_bound = Uniform { dependences: diamond(), time: |_| 1000.0, memory_time: 1000.0 };
    for mut workload in [compute_bound, memory_bound] {
        assert_eq!(assign_streams(&mut workload, MACHINE, 8).streams, [0; 6]);
    }
}

/// Tasks that each take all cores of one kind for as long.
struct OneKindEach(Vec<Vec<usize>>, [fn(usize) -> Engine; 2]);

impl Workload for OneKindEach {
    fn dependences(&self) -> &[Vec<usize>] {
        &self.0
    }

    fn cost(&mut self, task: usize, cores: usize) -> Cost {
        Cost { engine: self.1[task](cores), time: 8000.0 / cores as f64, memory_time: 0.0 }
    }
}

#[test]
fn a_cube_task_runs_beside_a_vector_task_and_both_keep_their_cores() {
    let plan = |engines| assign_streams(&mut OneKindEach(vec![vec![], vec![]], engines), MACHINE, 8);
    let mixed = plan([Engine::Cubes, |cores| Engine::Vectors(2 * cores)]);
    assert_eq!((mixed.streams, mixed.max_cores), (vec![0, 1], vec![8, 8]));
    assert_eq!(plan([Engine::Cubes, Engine::Cubes]).streams, [0, 0]);
    assert_eq!(plan([Engine::Cores, |cores| Engine::Vectors(2 * cores)]).streams, [0, 0]);
}
