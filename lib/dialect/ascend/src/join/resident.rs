//! Keeps a loop's weights in L1. Its first trip loads them, and the others call kernels that lack those loads.

use ge_ir::func::Func;
use ge_ir::{Builder, Mapping, Operation, scf};
use ge_isa::{Access, Space};
use ge_task::joining::{Duty, Member, Order};
use itertools::Itertools;

use super::Kernels;
use crate::instruction;
use crate::instruction::source_of;
use crate::{Alloc, Batch};

impl<'ir> Kernels<'_, 'ir> {
    /// Does so for each innermost loop whose kernels fit in L1 side by side.
    pub(super) fn keep_weights(&mut self, orders: Vec<Order>) -> Vec<Order> {
        let peel = |order| match order {
            Order::Repeat { trips, body } => match self.peeled(&body).filter(|_| trips > 1) {
                Some([first, later]) => {
                    [first, vec![Order::Repeat { trips: trips - 1, body: later }]].concat()
                }
                None => vec![Order::Repeat { trips, body: self.keep_weights(body) }],
            },
            other => vec![other],
        };
        orders.into_iter().flat_map(peel).collect()
    }

    /// The first trip, and any later one.
    fn peeled(&mut self, body: &[Order]) -> Option<[Vec<Order>; 2]> {
        let (mut calls, mut end) = (Vec::new(), 0);
        for (index, order) in body.iter().enumerate() {
            match order {
                Order::Repeat { .. } => return None,
                Order::Run(Member { duty: Duty::Call { symbol, weights, .. }, .. }) => {
                    let kernel = self.by_symbol[symbol];
                    let ends = in_l1(kernel).filter_map(|alloc| Some(alloc.address()? + alloc.total_bytes()));
                    if let Some(bytes) = ends.max() {
                        calls.push((index, kernel, weights, end));
                        end += bytes.next_multiple_of(Space::L1.alignment());
                    }
                }
                _ => {}
            }
        }
        let gains = calls.iter().any(|&(_, kernel, weights, _)| !lasting_loads(kernel, weights).is_empty());
        if !gains || end > self.target.capacity(Space::L1) {
            return None;
        }
        Some(["first", "later"].map(|trip| {
            let mut orders = body.to_vec();
            for &(index, kernel, weights, start) in &calls {
                let name = format!("{}.{trip}{}", kernel.sym_name(), self.by_symbol.len());
                let copy = Builder::before(kernel).clone_op(kernel, &mut Mapping::new());
                copy.set_attribute("sym_name", name.as_str());
                let copy: Func = copy.view().expect("it is a copy of a function");
                if trip == "later" {
                    lasting_loads(copy, weights).into_iter().for_each(Operation::erase);
                }
                in_l1(copy).for_each(|alloc| _ = alloc.set_address(start + alloc.address().unwrap_or(0)));
                self.by_symbol.insert(name.clone(), copy);
                if let Order::Run(Member { duty: Duty::Call { symbol, .. }, .. }) = &mut orders[index] {
                    *symbol = name;
                }
            }
            orders
        }))
    }
}

fn in_l1(kernel: Func<'_>) -> impl Iterator<Item = Alloc<'_>> {
    kernel.descendants::<Alloc>().into_iter().filter(|alloc| alloc.space() == Space::L1)
}

/// The instructions that fill a buffer of L1 from `weights`, if each runs once, in one go, and nothing else
/// writes those bytes.
fn lasting_loads<'ir>(kernel: Func<'ir>, weights: &[usize]) -> Vec<Operation<'ir>> {
    let arguments = kernel.entry().arguments();
    let allocs = in_l1(kernel).collect_vec();
    let bytes =
        |alloc: &Alloc| alloc.address().map_or(0..usize::MAX, |start| start..start + alloc.total_bytes());
    let is_apart = |alloc: &&Alloc| {
        let own = bytes(alloc);
        allocs.iter().map(bytes).filter(|other| other.start < own.end && own.start < other.end).count() == 1
    };
    let only_load = |alloc: &Alloc<'ir>| {
        let mut writers = Vec::new();
        for user in alloc.buffer().users() {
            let (mut writes, mut is_constant) = (false, true);
            instruction::read(user).ok()??.map(
                |pointer, _, access| match access {
                    Access::Read => {
                        is_constant &= weights.iter().any(|&index| arguments[1 + index] == pointer.buffer)
                    }
                    _ => writes |= source_of(pointer.buffer).is_some_and(|(own, _)| *own == **alloc),
                },
                |_| (),
            );
            writers.extend(writes.then_some((user, is_constant)));
        }
        // The loops of a batch write each byte once.
        let (load, is_constant) = writers.into_iter().exactly_one().ok()?;
        let whole = load.ancestor::<Batch>().map_or(load, |batch| *batch);
        (is_constant && whole.ancestor::<scf::For>().is_none()).then_some(load)
    };
    allocs.iter().filter(is_apart).filter_map(only_load).collect()
}
