//! The regions of one task list, placed in the emulator's GM and on the host.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Context, Result};
use ge_emulator::{Allocation, Memory};
use ge_model::{Address, Buffer, Executable, Operand, Region};
use ge_tensor::{Bindings, Dim, Tensor, TensorType};

use crate::room::filled;

/// Host memory gets addresses above any GM, so that hazards are found in one address space.
const HOST_BASE: u64 = 1 << 62;
const BAD_ADDRESS: &str = "internal error: the task list has an address outside its region";

pub struct Regions<'a> {
    pub gm: Memory,
    /// The values of the ranged sizes.
    pub sizes: Bindings,
    pub is_checked: bool,
    host: Vec<u8>,
    input_types: &'a [TensorType],
    /// Each with its tensor, if it lies there as it is.
    inputs: Vec<(Option<&'a Tensor>, u64)>,
    weights: Vec<(Option<&'a Tensor>, u64)>,
    output: u64,
    arena: u64,
}

impl<'a> Regions<'a> {
    /// Weights are not copied, nor are the inputs that fill their rooms and that no task writes.
    pub fn new(
        executable: &'a Executable,
        inputs: &'a [Tensor],
        sizes: Bindings,
        is_checked: bool,
    ) -> Result<Self> {
        let (list, plan, mut gm) = (&executable.tasks, &executable.tasks.memory, Memory::new());
        let weights =
            executable.weights.iter().map(|weight| (Some(weight), gm.add_constant(weight.clone()))).collect();
        let written =
            list.tasks().into_iter().flat_map(|task| &task.outputs).map(|output| output.address.region);
        let written: HashSet<_> = written.collect();
        let place = |(index, (input, ty)): (usize, (&'a Tensor, &TensorType))| {
            if ty.room() == Some(input.ty()) && !written.contains(&Region::Input(index)) {
                return Ok((Some(input), gm.add_constant(input.clone())));
            }
            anyhow::Ok((None, gm.add_zeroed(ty.room_bytes().unwrap_or(0))?))
        };
        let placed = inputs.iter().zip(&list.inputs).enumerate().map(place).collect::<Result<_>>()?;
        let output = gm.add_zeroed(plan.output_bytes as usize)?;
        let arena = gm.add_zeroed(plan.arena_bytes as usize)?;
        let mut host = Vec::new();
        let host_bytes = plan.host_bytes as usize;
        let reserved = host.try_reserve_exact(host_bytes);
        reserved
            .with_context(|| format!("this machine has no {host_bytes} bytes for the host's operators"))?;
        host.resize(host_bytes, 0);
        let mut regions = Self {
            gm,
            sizes,
            is_checked,
            host,
            input_types: &list.inputs,
            inputs: placed,
            weights,
            output,
            arena,
        };
        for (index, input) in inputs.iter().enumerate() {
            if regions.constant(Region::Input(index)).is_some_and(|placed| placed.0.is_none()) {
                regions.write_input(index, input)?;
            }
        }
        Ok(regions)
    }

    /// Makes these the inputs that follow the run's own.
    pub fn lend(&mut self, state: Vec<Allocation>) {
        self.inputs.extend(state.into_iter().map(|allocation| (None, self.gm.lend(allocation))));
    }

    /// Removes so many of the last inputs.
    pub fn take_back(&mut self, count: usize) -> Vec<Allocation> {
        let lent = self.inputs.split_off(self.inputs.len() - count);
        lent.into_iter().filter_map(|(_, address)| self.gm.take_back(address)).collect()
    }

    pub fn write_input(&mut self, index: usize, value: &Tensor) -> Result<()> {
        let ty = self.input_types.get(index).context(BAD_ADDRESS)?;
        self.write_tensor(ty, Address { region: Region::Input(index), offset: 0 }, value)
    }

    fn constant(&self, region: Region) -> Option<&(Option<&'a Tensor>, u64)> {
        match region {
            Region::Input(index) => self.inputs.get(index),
            Region::Weight(index) => self.weights.get(index),
            _ => None,
        }
    }

    pub fn size(&self, size: &Dim) -> Result<i64> {
        size.substitute(&self.sizes).as_int().with_context(|| format!("no input gives the size {size}"))
    }

    /// The shape that `ty` has in this run.
    pub fn shape(&self, ty: &TensorType) -> Result<Vec<usize>> {
        let fits = |size: &Dim| {
            let value = usize::try_from(self.size(size)?).ok().filter(|&value| Some(value) <= size.most());
            value.with_context(|| format!("with these inputs, a tensor of {ty} has an impossible size"))
        };
        ty.shape.iter().map(fits).collect()
    }

    /// The bytes that hold a tensor of this type, counted from its start.
    pub fn filled(&self, ty: &TensorType) -> Result<Vec<Range<u64>>> {
        Ok(filled(ty.dtype, ty.layout, &self.shape(ty)?, &ty.room_shape().context(BAD_ADDRESS)?))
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

    /// Puts `value` into the room of `ty`.
    pub fn write_tensor(&mut self, ty: &TensorType, address: Address, value: &Tensor) -> Result<()> {
        let room = ty.room_shape().filter(|room| room.len() == value.rank()).context(BAD_ADDRESS)?;
        let (bytes, mut done) = (value.bytes(), 0);
        for run in filled(value.dtype(), value.layout(), value.shape(), &room) {
            let end = done + (run.end - run.start) as usize;
            self.write(
                Address { offset: address.offset + run.start, ..address },
                bytes.get(done..end).context(BAD_ADDRESS)?,
            )?;
            done = end;
        }
        Ok(())
    }

    /// The operand's value now, in its layout.
    pub fn tensor(&self, operand: &Operand) -> Result<Tensor> {
        let Operand { ty, address, .. } = operand;
        match self.constant(address.region) {
            Some(&(Some(whole), _)) if address.offset == 0 && whole.ty() == *ty => Ok(whole.clone()),
            _ => {
                let part = |run: Range<u64>| {
                    self.read(
                        Address { offset: address.offset + run.start, ..*address },
                        (run.end - run.start) as usize,
                    )
                };
                let parts = self.filled(ty)?.into_iter().map(part).collect::<Result<Vec<_>>>()?;
                Tensor::from_packed(ty.dtype, &self.shape(ty)?, ty.layout, parts.concat())
            }
        }
    }
}
