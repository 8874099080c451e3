//! `join-launches`: makes one launch of many tasks. [`ge_task::joining`] plans it.

mod driver;
mod lookahead;
mod resident;

use std::collections::HashMap;

use anyhow::Result;
use ge_ir::func::Func;
use ge_ir::{Builder, Module, Operation, Options, Pass, PassOption, Statistic, scf};
use ge_target::{Takes, Target};
use ge_task::joining::{self, Code, Facts, Launch, Order, Pace, Part, Settings};

use self::lookahead::Site;
use crate::SyncAll;
use crate::kernel::{CYCLES_IN_L2, SYNCHRONIZED, kernels};

const SUPER_KERNELS: Statistic = Statistic::new("super-kernels", "Launches that carry out several tasks");
const SYNC_ALLS: Statistic = Statistic::new("sync-alls", "Places between their tasks where the cores meet");

pub const PASS: Pass =
    Pass::new("join-launches", "Joins loops of known length, or all NPU tasks, into super kernels", run)
        .with_options(&[ge_kernel::SUPER_KERNEL, PassOption::flag("no-prefetch", "Add no prefetch")]);

fn run(module: &mut Module, options: &Options) -> Result<()> {
    let settings =
        Settings { joins_all: options.flag("super-kernel"), reads_ahead: !options.flag("no-prefetch") };
    if !joining::may_join(module, settings.joins_all) {
        return Ok(());
    }
    let target = ge_kernel::target_of(module)?;
    let ready = kernels(module)?.into_iter().filter(|kernel| kernel.has_attribute(SYNCHRONIZED));
    let by_symbol = ready.map(|kernel| (kernel.sym_name().to_owned(), kernel)).collect();
    let mut code = Kernels { target: &target, by_symbol, copies: HashMap::new() };
    for mut joined in joining::join(module, settings, &mut code)? {
        joined.body = code.keep_weights(joined.body);
        driver::write(&Builder::at_end(module.body()), &joined, &target)?;
        SUPER_KERNELS.add(1);
        SYNC_ALLS.add_with(|| sync_alls(&joined.body));
    }
    let launched = ge_task::records(module)?;
    for (symbol, ..) in code.copies.keys().filter(|(symbol, ..)| !launched.contains_key(symbol)) {
        code.by_symbol.remove(symbol).into_iter().for_each(|unused| unused.erase());
    }
    Ok(())
}

fn sync_alls(orders: &[Order]) -> usize {
    let count = |order: &Order| match order {
        Order::SyncAll => 1,
        Order::Run(_) => 0,
        Order::Repeat { body, .. } => sync_alls(body),
    };
    orders.iter().map(count).sum()
}

struct Kernels<'a, 'ir> {
    target: &'a Target,
    by_symbol: HashMap<String, Func<'ir>>,
    /// The symbols of the copies that read ahead. Layers repeat, and so do these.
    copies: HashMap<(String, Pace, Vec<Part>), String>,
}

impl Code for Kernels<'_, '_> {
    fn facts(&self, symbol: &str, takes: Takes) -> Option<Facts> {
        let kernel = *self.by_symbol.get(symbol)?;
        // Idle cores must pass as many, so the count must be plain. Each kind of core has its own, in a branch.
        let kinds = if self.target.is_split() && takes == Takes::Groups { 2 } else { 1 };
        let is_plain = |sync: &SyncAll| {
            let around = std::iter::successors(sync.parent(), |op: &Operation| op.parent());
            let around: Vec<_> = around.take_while(|&op| op != *kernel).collect();
            around.len() == kinds - 1 && around.iter().all(|op| op.is::<scf::If>())
        };
        let syncs = kernel.descendants::<SyncAll>();
        let in_l2: Vec<i64> = kernel.attribute(CYCLES_IN_L2).ok().flatten().unwrap_or_default();
        let [cycles_in_l2, spare_cycles] =
            [0, 1].map(|index| in_l2.get(index).map_or(0, |&cycles| cycles.max(0) as u64));
        let site = (spare_cycles > 0)
            .then(|| Site::find(kernel, self.target, self.target.all_cores(), Pace::Spread))
            .flatten();
        let spare_lines = site.map_or(0, |site| site.spare_lines());
        let facts = Facts { sync_alls: syncs.len() / kinds, cycles_in_l2, spare_cycles, spare_lines };
        syncs.iter().all(is_plain).then_some(facts)
    }

    fn reading_ahead(&mut self, launch: Launch, pace: Pace, parts: &[Part]) -> Result<String> {
        let key = (launch.symbol.to_owned(), pace, parts.to_vec());
        if !self.copies.contains_key(&key) {
            let symbol = format!("{}.ahead{}", launch.symbol, self.copies.len());
            let copy = lookahead::copy_of(
                self.by_symbol[launch.symbol],
                &symbol,
                launch,
                (pace, parts),
                self.target,
            )?;
            self.by_symbol.insert(symbol.clone(), copy);
            self.copies.insert(key.clone(), symbol);
        }
        Ok(self.copies[&key].clone())
    }
}
