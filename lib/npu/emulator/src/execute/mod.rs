//! What NPU instructions compute. Each has passed the rules by now, so its operands are in bounds.

mod arithmetic;
mod convert;
mod cube;
mod deferred;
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
use std::ops::Range;

use ge_isa::{BLOCK_BYTES, FRACTAL_BYTES, Instr, Space};
use ge_target::Target;
use memmap2::MmapMut;

pub(crate) use sums::Sums;

use self::deferred::Deferred;
use crate::fault::Outcome;
use crate::gm_move::Move;
use crate::host::{self, Fractal, Hints, Host, Lanes, Row};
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

/// A core's on-chip memories, one after another in a mapping that is aligned for SIMD.
pub(crate) struct Buffers {
    map: MmapMut,
    /// Of UB, L1, L0A, L0B and L0C.
    places: [Range<usize>; 5],
    bias: Vec<Row>,
    staged: Vec<Lanes>,
    scratch: Box<Scratch>,
    /// What L1 lacks so far. No two overlap.
    deferred: Vec<Deferred>,
    hints: Hints,
}

struct Parts<'a> {
    ub: &'a mut [u8],
    l1: &'a mut [u8],
    /// L0A and L0B hold a [`Fractal`] for each 512 bytes.
    l0a: &'a mut [u8],
    l0b: &'a mut [u8],
    l0c: &'a mut [u8],
    bias: &'a mut [Row],
    /// What a `fixpipe` has converted, on its way to global memory.
    staged: &'a mut Vec<Lanes>,
    scratch: &'a mut Scratch,
    deferred: &'a mut Vec<Deferred>,
    hints: &'a mut Hints,
}

impl Buffers {
    pub fn new(target: &Target) -> io::Result<Self> {
        let mut end = 0_usize;
        let places = [Space::Ub, Space::L1, Space::L0a, Space::L0b, Space::L0c].map(|space| {
            let (start, bytes) = (end.next_multiple_of(align_of::<Scratch>()), target.capacity(space));
            let is_widened = matches!(space, Space::L0a | Space::L0b);
            end = start + if is_widened { bytes / FRACTAL_BYTES * size_of::<Fractal>() } else { bytes };
            start..end
        });
        let zeros = [[0; 8]; CHUNK];
        Ok(Self {
            map: host::zeroed(end)?,
            places,
            bias: vec![[[0; 8]; 2]; target.capacity(Space::Bias) / size_of::<Row>()],
            staged: Vec::new(),
            scratch: Box::new(Scratch { a: zeros, b: zeros, out: zeros }),
            deferred: Vec::new(),
            hints: Hints::default(),
        })
    }

    #[inline]
    fn parts(&mut self) -> Parts<'_> {
        let [ub, l1, l0a, l0b, l0c] = self.map.get_disjoint_mut(self.places.clone()).expect("they lie apart");
        Parts {
            ub,
            l1,
            l0a,
            l0b,
            l0c,
            bias: &mut self.bias,
            staged: &mut self.staged,
            scratch: &mut self.scratch,
            deferred: &mut self.deferred,
            hints: &mut self.hints,
        }
    }

    /// Forgets the last task's copies, whose memory may be gone.
    pub fn start_task(&mut self) {
        self.deferred.clear();
    }

    pub fn ub_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.places[0].clone()]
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
            Instr::LoadA { .. } | Instr::LoadB { .. } => self.load_fractals(instr, None),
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
