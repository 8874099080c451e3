//! The regions of one task list, placed in the emulator's GM and on the host.

use std::ops::Range;

use anyhow::{Context, Result};
use ge_emulator::Memory;
use ge_model::{Address, Buffer, Executable, Operand, Region};
use ge_tensor::Tensor;

/// Host memory gets addresses above any GM, so that hazards are found in one address space.
const HOST_BASE: u64 = 1 << 62;
const BAD_ADDRESS: &str = "internal error: the task list has an address outside its region";

pub struct Regions<'a> {
    pub gm: Memory,
    host: Vec<u8>,
    inputs: Vec<(&'a Tensor, u64)>,
    weights: Vec<(&'a Tensor, u64)>,
    output: u64,
    arena: u64,
}

impl<'a> Regions<'a> {
    /// Inputs and weights are not copied.
    pub fn new(executable: &'a Executable, inputs: &'a [Tensor]) -> Result<Self> {
        let plan = &executable.tasks.memory;
        let mut gm = Memory::new();
        let mut place = |tensor: &'a Tensor| (tensor, gm.add_constant(tensor.clone()));
        let weights = executable.weights.iter().map(&mut place).collect();
        let inputs = inputs.iter().map(&mut place).collect();
        let output = gm.add_zeroed(plan.output_bytes as usize)?;
        let arena = gm.add_zeroed(plan.arena_bytes as usize)?;
        let mut host = Vec::new();
        let host_bytes = plan.host_bytes as usize;
        let reserved = host.try_reserve_exact(host_bytes);
        reserved
            .with_context(|| format!("this machine has no {host_bytes} bytes for the host's operators"))?;
        host.resize(host_bytes, 0);
        Ok(Self { gm, host, inputs, weights, output, arena })
    }

    fn constant(&self, region: Region) -> Option<&(&'a Tensor, u64)> {
        match region {
            Region::Input(index) => self.inputs.get(index),
            Region::Weight(index) => self.weights.get(index),
            _ => None,
        }
    }

    pub fn resolve(&self, address: Address) -> Result<u64> {
        let base = match address.region {
            Region::Input(_) | Region::Weight(_) => self.constant(address.region).context(BAD_ADDRESS)?.1,
            Region::Output => self.output,
            Region::Arena => self.arena,
            Region::Host => HOST_BASE,
        };
        base.checked_add(address.offset).filter(|_| address.offset < HOST_BASE).context(BAD_ADDRESS)
    }

    pub fn extent(&self, operand: &Operand) -> Result<Range<u64>> {
        let start = self.resolve(operand.address)?;
        Ok(start..start + operand.bytes())
    }

    /// Makes what earlier tensors left in a buffer of the arena count as stale.
    pub fn forget(&self, buffer: &Buffer) -> Result<()> {
        let start = self.resolve(Address { region: Region::Arena, offset: buffer.offset })?;
        self.gm.forget(start, buffer.bytes as usize);
        Ok(())
    }

    pub fn read(&self, address: Address, bytes: usize) -> Result<&[u8]> {
        match address.region {
            _ if bytes == 0 => Ok(&[]),
            Region::Host => self
                .host
                .get(address.offset as usize..)
                .and_then(|rest| rest.get(..bytes))
                .context(BAD_ADDRESS),
            _ => self.gm.read(self.resolve(address)?, bytes).context(BAD_ADDRESS),
        }
    }

    pub fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        match address.region {
            _ if bytes.is_empty() => {}
            Region::Host => {
                let rest = self.host.get_mut(address.offset as usize..).context(BAD_ADDRESS)?;
                rest.get_mut(..bytes.len()).context(BAD_ADDRESS)?.copy_from_slice(bytes);
            }
            _ => self.gm.write(self.resolve(address)?, bytes).context(BAD_ADDRESS)?,
        }
        Ok(())
    }

    /// The operand's value now, in its layout.
    pub fn tensor(&self, operand: &Operand) -> Result<Tensor> {
        let Operand { ty, address, .. } = operand;
        match self.constant(address.region) {
            Some(&(whole, _)) if address.offset == 0 && whole.ty() == *ty => Ok(whole.clone()),
            _ => {
                let shape = ty.fixed_shape().context("internal error: an operand has no fixed shape")?;
                let bytes = self.read(*address, operand.bytes() as usize)?;
                Tensor::from_packed(ty.dtype, &shape, ty.layout, bytes.to_vec())
            }
        }
    }
}
