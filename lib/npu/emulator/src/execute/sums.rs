//! Atomic adds to global memory.

use ge_isa::Rounding;
use ge_tensor::DType;

use crate::fault::Outcome;
use crate::memory::Memory;
use crate::rounding::{narrow, widen};

/// The atomic adds of one core, which take effect when the cores meet.
#[derive(Default)]
pub(crate) struct Sums {
    /// Each burst's address, element type and length.
    bursts: Vec<(u64, DType, usize)>,
    addends: Vec<u8>,
}

impl Sums {
    /// The host memory that they take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.bursts[..]) + self.addends.len()
    }

    pub(super) fn push(&mut self, address: u64, dtype: DType, addends: &[u8]) {
        self.bursts.push((address, dtype, addends.len()));
        self.addends.extend_from_slice(addends);
    }

    pub fn apply(&self, memory: &Memory) -> Outcome {
        let (mut addends, mut totals) = (self.addends.as_slice(), Vec::new());
        for &(address, dtype, bytes) in &self.bursts {
            let window = memory.window(address, bytes as u64, true)?;
            totals.resize(bytes, 0);
            window.read(0, &mut totals);
            add(dtype, &mut totals, &addends[..bytes]);
            window.write(0, &totals);
            addends = &addends[bytes..];
        }
        Ok(())
    }
}

fn add(dtype: DType, totals: &mut [u8], addends: &[u8]) {
    fn each<const N: usize>(totals: &mut [u8], addends: &[u8], sum: impl Fn([u8; N], [u8; N]) -> [u8; N]) {
        for (total, addend) in totals.as_chunks_mut().0.iter_mut().zip(addends.as_chunks().0) {
            *total = sum(*total, *addend);
        }
    }
    match dtype {
        DType::I32 => each(totals, addends, |a, b| {
            i32::from_le_bytes(a).wrapping_add(i32::from_le_bytes(b)).to_le_bytes()
        }),
        DType::F32 => {
            each(totals, addends, |a, b| (f32::from_le_bytes(a) + f32::from_le_bytes(b)).to_le_bytes())
        }
        _ => each(totals, addends, |a, b| {
            let [a, b] = [a, b].map(|bytes| f64::from(widen(u16::from_le_bytes(bytes).into(), dtype)));
            (narrow(a + b, dtype, Rounding::Nearest) as u16).to_le_bytes()
        }),
    }
}
