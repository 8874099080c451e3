//! Writes a super kernel's own function, which calls its kernels and makes its copies.

use anyhow::Result;
use ge_ir::{Builder, Value};
use ge_isa::{Instr, Pipe, Space};
use ge_target::{Takes, Target, VECTOR_CORES_A_GROUP};
use ge_task::joining::{Duty, Member, Order, SuperKernel};

use crate::emit::{Address, Emitter, Num};
use crate::scalar::{Element, checked_index};
use crate::{Alloc, Call, kernel};

/// What a copy moves through UB at a time, at most.
const CHUNK_BYTES: usize = 32 << 10;

pub fn write(builder: &Builder, joined: &SuperKernel, target: &Target) -> Result<()> {
    let function = kernel::create(builder, &joined.symbol, joined.buffers, joined.sizes).set_private();
    function.set_flag(kernel::SYNCHRONIZED, true);
    let (emitter, arguments) =
        (Emitter::new(function.entry(), Builder::at_end(function.entry())), function.entry().arguments());
    let (buffers, sizes) = arguments[1..].split_at(joined.buffers);
    Driver { emitter: &emitter, target, core: emitter.existing(arguments[0]), buffers, sizes }
        .orders(&joined.body)?;
    function.finish(&[]);
    Ok(())
}

struct Driver<'a, 'e> {
    emitter: &'e Emitter<'e>,
    target: &'a Target,
    core: Num<'e>,
    buffers: &'a [Value<'e>],
    sizes: &'a [Value<'e>],
}

impl<'e> Driver<'_, 'e> {
    fn orders(&self, orders: &[Order]) -> Result<()> {
        let mut outcome = Ok(());
        for order in orders {
            match order {
                Order::SyncAll => self.emitter.issue(&Instr::SyncAll {})?,
                Order::Run(member) => self.member(member)?,
                Order::Repeat { trips, body } => {
                    self.core.like(*trips).repeat(|_| outcome = self.orders(body))
                }
            }
            std::mem::replace(&mut outcome, Ok(()))?;
        }
        Ok(())
    }

    fn member(&self, member: &Member) -> Result<()> {
        let (emitter, buffers) = (self.emitter, &self.buffers[member.buffers.clone()]);
        let (takes_part, core) = self.own_number(member);
        emitter.issue(&Instr::Mark {
            kernel: core.like(member.number),
            takes_part: takes_part.select(core.like(1), 0),
        })?;
        let at = |index: usize| emitter.start_of(buffers[index]);
        let mut outcome = Ok(());
        takes_part.when(|| match member.duty {
            Duty::Call { ref symbol, ref sizes, .. } => {
                let sizes: Vec<_> = sizes.iter().map(|&size| self.sizes[size]).collect();
                _ = Call::build(&emitter.builder(), symbol, core.value(), buffers, &sizes)
            }
            Duty::Copy { bytes } => outcome = self.copy([at(0), at(1)], bytes, core, member.cores.len()),
            Duty::CopyRow { bytes, rows, index } => {
                let row = checked_index(Element::load(at(1), index).num, rows);
                outcome = self.copy([at(0), at(2).plus(row * bytes)], bytes, core, member.cores.len());
            }
        });
        if let Duty::Call { sync_alls: count @ 1.., .. } = member.duty {
            (!takes_part).when(|| (0..count).for_each(|_| emitter.signal(Instr::SyncAll {})));
        }
        outcome
    }

    /// Whether this core takes part, and the number that it then has. Cube cores are counted first.
    fn own_number(&self, member: &Member) -> (Num<'e>, Num<'e>) {
        let (first, count) = (member.cores.start, member.cores.len());
        let first_vector = self.target.all_cores() - self.target.vector_cores();
        let among =
            |first: usize, count: usize| ((self.core - first).is_index_below(count), self.core - first);
        match member.takes {
            Takes::Vector => among(first_vector + first, count),
            Takes::Groups if self.target.is_split() => {
                let (is_cube, cube) = among(first, count);
                let (is_vector, vector) =
                    among(first_vector + first * VECTOR_CORES_A_GROUP, count * VECTOR_CORES_A_GROUP);
                (is_cube | is_vector, is_cube.select(cube, vector + count))
            }
            _ => among(first, count),
        }
    }

    /// The `cores` take chunks in turn.
    fn copy(&self, [from, to]: [Address<'e>; 2], bytes: usize, core: Num<'e>, cores: usize) -> Result<()> {
        let (emitter, room) = (self.emitter, CHUNK_BYTES.min(self.target.capacity(Space::Ub)));
        let chunk =
            emitter.start_of(Alloc::build(&emitter.builder(), Space::Ub, room).set_address(0).buffer());
        let (chunks, [zero, one]) = (bytes.div_ceil(room), [0, 1].map(|number| emitter.int(number)));
        let (core, mut outcome) = (if cores == 1 { zero } else { core }, Ok(()));
        let hand_over = |from, to| {
            emitter.signal(Instr::SetFlag { from, to, id: zero });
            emitter.signal(Instr::WaitFlag { from, to, id: zero });
        };
        (core.like(chunks + cores - 1) - core).div_unsigned(cores).repeat(|round| {
            let start = (round * cores + core) * room;
            let bytes = (start.like(bytes) - start).min(room);
            let load = Instr::CopyIn {
                to: Space::Ub,
                dst: chunk,
                src: from.plus(start),
                bursts: one,
                bytes,
                dst_stride: zero,
                src_stride: zero,
            };
            let store = Instr::CopyOut {
                atomic: None,
                dst: to.plus(start),
                src: chunk,
                bursts: one,
                bytes,
                dst_stride: zero,
                src_stride: zero,
            };
            outcome = emitter.issue(&load).and_then(|()| {
                hand_over(Pipe::Mte2, Pipe::Mte3);
                emitter.issue(&store)
            });
            hand_over(Pipe::Mte3, Pipe::Mte2);
        });
        outcome
    }
}
