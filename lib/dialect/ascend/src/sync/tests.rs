//! Runs plans on vector clocks, with random trip counts and conditions.

use std::collections::HashMap;

use ge_isa::Pipe::{M, Mte1, Mte2, Mte3, V};
use ge_isa::{Pipe, Space};
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::plan::{Access, Block, BlockId, Buffer, BufferId, ENTRY, Effect, Flag, Outline, Place, Plan};
use super::planner::plan;
use super::span::Span;

#[derive(Clone, Debug)]
enum Node {
    /// Reads the first buffer and writes the second. Both count back from the newest in scope.
    Op(Pipe, Option<usize>, Option<usize>),
    Alloc {
        slots: usize,
    },
    /// A buffer at a fixed address, which other such buffers may overlap. Each slot takes one byte.
    Placed {
        slots: usize,
        address: u64,
    },
    /// Brings into scope an earlier slot of a buffer, as far back as it has one.
    Earlier {
        of: usize,
        by: usize,
    },
    Loop(Vec<Node>),
    Branch(Vec<Node>),
}
use Node::{Alloc, Branch, Earlier, Loop, Op, Placed};

fn outline_of(nodes: &[Node]) -> Outline {
    let mut outline = Outline::default();
    add_block(&mut outline, nodes, None, false, Vec::new());
    outline
}

fn add_block(
    outline: &mut Outline,
    nodes: &[Node],
    parent: Option<Place>,
    is_loop: bool,
    mut scope: Vec<(BufferId, usize)>,
) {
    let block = BlockId(outline.blocks.len());
    outline.blocks.push(Block { parent, is_loop, statements: 0 });
    for node in nodes {
        let place = Place { block, statement: outline.block(block).statements };
        match node {
            &(Alloc { slots } | Placed { slots, .. }) => {
                let addresses =
                    if let Placed { address, .. } = *node { address..address + slots as u64 } else { 0..0 };
                scope.insert(0, (BufferId(outline.buffers.len()), 0));
                outline.buffers.push(Buffer { space: Space::Ub, block, slots, addresses });
                continue;
            }
            &Earlier { of, by } => {
                if let Some(&(buffer, _)) = scope.get(of) {
                    scope.insert(0, (buffer, by.min(outline.buffers[buffer.0].slots - 1)));
                }
                continue;
            }
            Op(pipe, read, write) => {
                let change = if *pipe == M { Effect::Accumulate } else { Effect::Write };
                for (index, effect) in [(read, Effect::Read), (write, change)] {
                    if let Some(&(buffer, lag)) = index.and_then(|index| scope.get(index)) {
                        outline.accesses.push(Access {
                            place,
                            pipe: *pipe,
                            buffer,
                            lag,
                            effect,
                            span: Span::EVERYTHING,
                        });
                    }
                }
            }
            Loop(body) => add_block(outline, body, Some(place), true, scope.clone()),
            Branch(body) => add_block(outline, body, Some(place), false, scope.clone()),
        }
        outline.blocks[block.0].statements += 1;
    }
}

/// For each pipe, how many of its statements are known to have finished.
type Clock = [usize; 6];

/// A pipe's statement number, and what it did to a slot.
type Touch = (Pipe, usize, Effect);

struct Machine<'a> {
    outline: &'a Outline,
    plan: &'a Plan,
    choices: std::iter::Cycle<std::slice::Iter<'a, usize>>,
    issued: Clock,
    known: [Clock; 6],
    flags: HashMap<(Pipe, Pipe, usize), Clock>,
    executions: Vec<usize>,
    /// By the buffer, unless it shares its memory, and the slot's address.
    history: HashMap<(Option<BufferId>, u64), Vec<Touch>>,
}

impl Machine<'_> {
    fn set(&mut self, flag: &Flag, slot: usize) {
        let from = flag.order.from as usize;
        self.known[from][from] = self.issued[from];
        let clock = self.known[from];
        let previous = self.flags.insert((flag.order.from, flag.order.to, flag.first_id + slot), clock);
        assert!(previous.is_none(), "set twice: {flag:?}");
    }

    fn wait(&mut self, flag: &Flag, slot: usize) {
        let clock =
            self.flags.remove(&(flag.order.from, flag.order.to, flag.first_id + slot)).expect("not set");
        for (known, told) in self.known[flag.order.to as usize].iter_mut().zip(clock) {
            *known = told.max(*known);
        }
    }

    fn gap(&mut self, block: BlockId, gap: usize) {
        let (plan, execution) = (self.plan, self.executions[block.0]);
        let own = || plan.flags.iter().filter(|flag| flag.block == block);
        let slot = |flag: &Flag| execution % flag.order.distance.max(1);
        let carried = || {
            let lifetimes = plan.flags.iter().filter_map(|flag| Some((flag, flag.lifetime.clone()?)));
            lifetimes.filter(|(_, (home, _))| *home == block).map(|(flag, (_, gaps))| (flag, gaps))
        };
        own().filter(|flag| flag.order.set_gap == gap).for_each(|flag| self.set(flag, slot(flag)));
        for (flag, _) in carried().filter(|(_, gaps)| gaps.end == gap) {
            (0..flag.order.distance).for_each(|slot| self.wait(flag, slot));
        }
        own().filter(|flag| flag.order.wait_gap == gap).for_each(|flag| self.wait(flag, slot(flag)));
        for (flag, _) in carried().filter(|(_, gaps)| gaps.start == gap) {
            (0..flag.order.distance).for_each(|slot| self.set(flag, slot));
        }
        for barrier in
            plan.barriers.iter().filter(|barrier| barrier.before == Place { block, statement: gap })
        {
            let pipe = barrier.pipe as usize;
            self.known[pipe][pipe] = self.issued[pipe];
        }
    }

    fn statement(&mut self, place: Place) {
        let accesses = self.outline.accesses.iter().filter(|access| access.place == place).collect_vec();
        let Some(pipe) = accesses.first().map(|access| access.pipe) else { return };
        self.issued[pipe as usize] += 1;
        let now = self.issued[pipe as usize];
        for access in accesses {
            let buffer = &self.outline.buffers[access.buffer.0];
            let slot = (self.executions[buffer.block.0] + buffer.slots - access.lag) % buffer.slots;
            let owner = buffer.addresses.is_empty().then_some(access.buffer);
            let history = self.history.entry((owner, buffer.addresses.start + slot as u64)).or_default();
            for &(other, time, effect) in history.iter() {
                let harmless = effect == Effect::Read && access.effect == Effect::Read;
                let in_order = other == pipe && (time == now || access.effect == Effect::Accumulate);
                let finished = self.known[pipe as usize][other as usize] >= time;
                assert!(harmless || in_order || finished, "hazard at {access:?}");
            }
            history.push((pipe, now, access.effect));
        }
    }

    fn run(&mut self, block: BlockId) {
        self.executions[block.0] += 1;
        for statement in 0..self.outline.block(block).statements {
            let place = Place { block, statement };
            self.gap(block, statement);
            self.statement(place);
            if let Some((id, child)) =
                self.outline.blocks.iter().find_position(|child| child.parent == Some(place))
            {
                let choice = *self.choices.next().unwrap();
                for _ in 0..if child.is_loop { choice } else { choice % 2 } {
                    self.run(BlockId(id));
                }
            }
        }
        self.gap(block, self.outline.block(block).statements);
    }
}

fn check(nodes: &[Node], ids: usize, choices: &[usize]) -> Plan {
    let outline = outline_of(nodes);
    let plan = plan(&outline, ids);
    assert!(plan.flags.iter().all(|flag| flag.first_id + flag.order.distance.max(1) <= ids));
    let mut machine = Machine {
        outline: &outline,
        plan: &plan,
        choices: choices.iter().cycle(),
        issued: Clock::default(),
        known: Default::default(),
        flags: HashMap::new(),
        executions: vec![0; outline.blocks.len()],
        history: HashMap::new(),
    };
    machine.run(ENTRY);
    assert!(machine.flags.is_empty(), "flags are left set");
    plan
}

fn any_nodes() -> impl Strategy<Value = Vec<Node>> {
    let pipe = proptest::sample::select(vec![V, V, Mte2, Mte3, M]);
    let buffer = || proptest::option::weighted(0.8, 0..4usize);
    let leaf = prop_oneof![
        12 => (pipe, buffer(), buffer()).prop_map(|(pipe, read, write)| Op(pipe, read, write)),
        3 => (1..8usize).prop_map(|slots| Alloc { slots }),
        1 => (1..4usize, 0..4u64).prop_map(|(slots, address)| Placed { slots, address }),
        3 => (0..2usize, 1..6usize).prop_map(|(of, by)| Earlier { of, by }),
    ];
    let node = leaf.prop_recursive(3, 60, 8, |node| {
        let body = || proptest::collection::vec(node.clone(), 1..9);
        prop_oneof![3 => body().prop_map(Loop), 1 => body().prop_map(Branch)]
    });
    proptest::collection::vec(node, 1..5).prop_map(|nodes| [vec![Alloc { slots: 1 }; 2], nodes].concat())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(500) })]

    #[test]
    fn plans_order_every_conflict_and_balance_their_flags(
        nodes in any_nodes(),
        ids in 1..5usize,
        choices in proptest::collection::vec(0..9usize, 1..20),
    ) {
        check(&nodes, ids, &choices);
    }
}

#[test]
fn a_double_buffered_matmul_needs_one_flag_each_way_and_no_barrier() {
    let twice = || Alloc { slots: 2 };
    let multiply = Loop(vec![
        twice(),
        twice(),
        Op(Mte1, Some(3), Some(1)),
        Op(Mte1, Some(2), Some(0)),
        Op(M, Some(0), Some(4)),
        Op(M, Some(1), Some(4)),
    ]);
    let depth = Loop(vec![twice(), twice(), Op(Mte2, None, Some(1)), Op(Mte2, None, Some(0)), multiply]);
    let tiles = Loop(vec![twice(), depth, twice(), Op(V, Some(1), Some(0)), Op(Mte3, Some(0), None)]);

    let plan = check(&[tiles], 4, &[3]);
    let flags = plan.flags.iter().map(|flag| (flag.order.from, flag.order.to, flag.order.distance));
    let expected = [
        (V, M, 2),
        (V, Mte3, 0),
        (M, V, 0),
        (M, Mte1, 2),
        (Mte1, M, 0),
        (Mte1, Mte2, 2),
        (Mte2, Mte1, 0),
        (Mte3, V, 2),
    ];
    assert_eq!(flags.sorted().collect_vec(), expected);
    assert!(plan.barriers.is_empty());
}

/// The distances of the flags from the load to its use and back, in a loop that loads `lead` ahead.
fn pipelined_distances(lead: usize, ids: usize) -> [usize; 2] {
    let body = vec![
        Alloc { slots: lead + 2 },
        Earlier { of: 0, by: lead },
        Branch(vec![Op(Mte2, None, Some(1))]),
        Branch(vec![Op(V, Some(0), None)]),
    ];
    let plan = check(&[Loop(vec![Loop(body)])], ids, &[3, 40, 1, 1, 1, 0, 1]);
    assert!(plan.barriers.is_empty());
    let from = |pipe| plan.flags.iter().filter(|flag| flag.order.from == pipe).exactly_one().unwrap();
    [Mte2, V].map(|pipe| from(pipe).order.distance)
}

#[test]
fn loads_run_as_far_ahead_as_there_are_ids() {
    assert_eq!(pipelined_distances(1, 4), [1, 2]);
    assert_eq!(pipelined_distances(6, 8), [6, 2]);
    assert_eq!(pipelined_distances(6, 4), [4, 2]);
    assert_eq!(pipelined_distances(30, 8), [8, 2]);
}

#[test]
fn flags_that_compete_give_up_depth_before_overlap() {
    let stream = || vec![Alloc { slots: 4 }, Op(Mte2, None, Some(0)), Op(V, Some(0), None)];
    let plan = check(&[Loop([stream(), vec![Loop(stream())]].concat())], 4, &[9]);
    let back = plan.flags.iter().filter(|flag| flag.order.from == V).map(|flag| flag.order.distance);
    assert_eq!(back.collect_vec(), [2, 2]);
}
