//! A schedule for running sums down the columns of a matrix, in order. GE's own adds by doubling.

use ge_ir::Pass;
use ge_isa::{Space, VBinaryOp};
use ge_ops::{Computation, Node, ReduceOp};
use ge_schedule::tile::{Base, Builder, Elementwise, Formula, Kind, Op, Program};
use ge_target::Target;
use ge_tensor::DType::F32;

/// How many columns a core sums at a time.
const LANES: usize = 64;

pub const PASS: Pass = Pass::new("schedule-running-sums", "Adds up running sums in order", |module, _| {
    ge_tile::apply_schedule(module, schedule)
});

fn schedule(region: &Computation, target: &Target) -> Option<Program> {
    let [Node { op: ge_ops::Op::Cumulative { op: ReduceOp::Sum, axis: 0 }, ty, .. }] = &region.nodes[..]
    else {
        return None;
    };
    let [rows, columns] = ty.fixed_shape()?[..] else { return None };
    if ty.dtype != F32 || columns % LANES != 0 {
        return None;
    }
    let cores = (1..=target.cores).rfind(|cores| (columns / LANES).is_multiple_of(*cores))?;
    let add = Formula::single(Elementwise::Binary(VBinaryOp::Add), [F32, F32], F32);

    let mut b = Builder::new(ge_tile::arguments_of(region), 3);
    let [x, y] = [0, 1].map(|index| b.whole(Base::Argument(index)));
    b.phase(cores, |b, core| {
        b.repeat(columns / LANES / cores, |b, round| {
            let sum = b.alloc("sum", Space::Ub, F32, vec![1, LANES]);
            b.push(
                Op::new(Kind::Fill { value: 0.0.into(), first_lane: 0 }, [], sum.clone()).over([1, LANES]),
            );
            b.repeat(rows, |b, row| {
                let (at, sizes) = ([row.clone(), (round * cores + core) * LANES], sum.sizes());
                let next = b.alloc("next", Space::Ub, F32, vec![1, LANES]);
                b.push(Op::new(Kind::Load { is_packed: false }, [x.part(&at, &sizes)], next.clone()));
                b.push(Op::new(Kind::Map(add.clone()), [sum.clone(), next], sum.clone()).over([1, LANES]));
                b.push(Op::new(Kind::Store { is_atomic: false }, [sum.clone()], y.part(&at, &sizes)));
            });
        });
    });
    Some(b.finish())
}
