//! Gives every buffer its offset.

use anyhow::Result;
use ge_ir::Statistic;
use ge_target::Target;

use crate::program::{ALIGNMENT, Area, Home, Program};

const BUFFERS: Statistic = Statistic::new("buffers", "Buffers that were packed");
const BYTES: Statistic = Statistic::new("bytes", "What they take together");

pub fn run(program: &mut Program, target: &Target, reuse: bool) -> Result<()> {
    place_apart(program, Area::Output);
    for area in [Area::Arena, Area::Host] {
        if reuse { pack(program, area) } else { place_apart(program, area) }
    }
    program.placed = true;
    program.check_fits(target)
}

fn pack(program: &mut Program, area: Area) {
    let (buffers, usages) = program.usages(area);
    let packing = ge_plan::pack_across_streams(&usages, &program.happens_before(), ALIGNMENT);
    BUFFERS.add(buffers.len());
    BYTES.add(packing.bytes as usize);
    for (buffer, offset) in buffers.into_iter().zip(packing.offsets) {
        program.buffers[buffer].offset = offset;
    }
}

fn place_apart(program: &mut Program, area: Area) {
    let in_use = program.buffers_in_use();
    let mut end = 0;
    for (buffer, used) in program.buffers.iter_mut().zip(in_use) {
        if used && buffer.home == Home::Planned(area) {
            buffer.offset = end;
            end += buffer.footprint();
        }
    }
}
