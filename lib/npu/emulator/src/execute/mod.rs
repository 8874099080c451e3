//! What NPU instructions compute. Each has passed the rules by now, so its operands are in bounds.

mod arithmetic;
mod convert;
mod cube;
mod drain;
mod fractals;
mod image;
mod img2col;
mod math;
mod moves;
mod packing;
mod shuffle;
mod sorting;
mod sums;
mod vector;
mod walk;

use std::io;

use ge_isa::{BLOCK_BYTES, FRACTAL_BYTES, Instr, Space};
use ge_target::Target;
use memmap2::MmapMut;

pub(crate) use sums::Sums;

use crate::fault::Outcome;
use crate::gm_move::Move;
use crate::host::{Fractal, Host, Lanes, Row};
use crate::memory::Memory;

type Block = [u8; BLOCK_BYTES];

/// The host vectors that an instruction works on at a time, so that they stay in the host's cache.
const CHUNK: usize = 128;

/// Widened operands and results on their way through the Vector unit.
#[repr(align(64))]
struct Scratch {
    a: [Lanes; CHUNK],
    b: [Lanes; CHUNK],
    out: [Lanes; CHUNK],
}

/// A core's on-chip memories. Mappings are aligned for SIMD, and committed only as they are used.
pub(crate) struct Buffers {
    ub: MmapMut,
    l1: MmapMut,
    /// L0A and L0B hold a [`Fractal`] for each 512 bytes.
    l0a: MmapMut,
    l0b: MmapMut,
    l0c: MmapMut,
    bias: Vec<Row>,
    /// What a `fixpipe` has converted, on its way to global memory.
    staged: Vec<Lanes>,
    scratch: Box<Scratch>,
}

impl Buffers {
    pub fn new(target: &Target) -> io::Result<Self> {
        let plain = |space| MmapMut::map_anon(target.capacity(space));
        let widened =
            |space| MmapMut::map_anon(target.capacity(space) / FRACTAL_BYTES * size_of::<Fractal>());
        let zeros = [[0; 8]; CHUNK];
        Ok(Self {
            ub: plain(Space::Ub)?,
            l1: plain(Space::L1)?,
            l0a: widened(Space::L0a)?,
            l0b: widened(Space::L0b)?,
            l0c: plain(Space::L0c)?,
            bias: vec![[[0; 8]; 2]; target.capacity(Space::Bias) / size_of::<Row>()],
            staged: Vec::new(),
            scratch: Box::new(Scratch { a: zeros, b: zeros, out: zeros }),
        })
    }

    pub fn ub_mut(&mut self) -> &mut [u8] {
        &mut self.ub
    }
}

/// The fractals of L0A or L0B, from `address` on.
fn fractals_at(buffer: &mut [u8], address: u64) -> &mut [Fractal] {
    &mut bytemuck::cast_slice_mut::<u8, Lanes>(buffer).as_chunks_mut().0[address as usize / FRACTAL_BYTES..]
}

/// The move engines, the Cube and the Vector unit of one core.
pub(crate) struct Units<'a> {
    pub host: Host,
    pub memory: &'a Memory,
    pub buffers: &'a mut Buffers,
    /// Gets the global memory that an instruction reads beyond its footprints.
    pub other_reads: &'a mut Vec<Move>,
}

impl Units<'_> {
    /// Executes an instruction that writes something. Atomic adds are put off in `sums`, and
    /// `gathered` hears of each address in UB that a gather reads.
    pub fn execute(
        &mut self,
        instr: &Instr,
        sums: &mut Sums,
        gathered: &mut dyn FnMut(u64) -> Outcome,
    ) -> Outcome {
        match instr {
            Instr::CopyIn { .. }
            | Instr::LoadNz { .. }
            | Instr::FillL1 { .. }
            | Instr::CopyOut { .. }
            | Instr::CopyToL1 { .. }
            | Instr::CopyToUb { .. } => self.move_bytes(instr, sums)?,
            Instr::LoadA { .. } | Instr::LoadB { .. } => self.load_fractals(instr),
            Instr::Img2Col { .. } => self.img2col(instr),
            Instr::LoadImage { .. } => self.load_image(instr)?,
            Instr::Mmad { .. } | Instr::MmadBias { .. } | Instr::MmadI4 { .. } | Instr::LoadBias { .. } => {
                self.cube(instr)
            }
            Instr::Drain { .. } | Instr::FixPipe { .. } | Instr::FixPipeScaled { .. } => {
                self.drain(instr, sums)?
            }
            Instr::VGather { .. } | Instr::VBroadcast { .. } | Instr::VTranspose { .. } => {
                self.shuffle(instr, gathered)?
            }
            Instr::VBlockReduce { .. } | Instr::VCompress { .. } | Instr::VCompressStride { .. } => {
                self.pack(instr)
            }
            Instr::VSort { .. } | Instr::VMerge { .. } => self.sort(instr),
            Instr::VFill { .. }
            | Instr::VUnary { .. }
            | Instr::VBinary { .. }
            | Instr::VScalar { .. }
            | Instr::VCompare { .. }
            | Instr::VCompareScalar { .. }
            | Instr::VSelect { .. }
            | Instr::VSelectScalar { .. }
            | Instr::VConvert { .. }
            | Instr::VConvertI4 { .. }
            | Instr::VReduce { .. } => self.vector(instr),
            Instr::Fail { .. }
            | Instr::SyncAll {}
            | Instr::Mark { .. }
            | Instr::Barrier { .. }
            | Instr::CrossSet { .. }
            | Instr::CrossWait { .. }
            | Instr::SetFlag { .. }
            | Instr::WaitFlag { .. } => {}
        }
        Ok(())
    }
}
