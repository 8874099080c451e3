//! Global memory: the regions that a model uses, and nothing else.

use std::ops::Range;
use std::sync::{RwLock, RwLockReadGuard};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use ge_isa::memory_map::MAX_GM_BYTES;
use ge_tensor::Tensor;
use memmap2::MmapRaw;

use crate::bitmap::Bitmap;
use crate::fault::{Outcome, trap};
use crate::threads::POISONED;

/// Splits an address into the number of its region and an offset. Regions lie so far apart that
/// running off the end of one never reaches the next. Number 0 holds the scalar unit's windows.
#[inline]
pub(crate) fn split(address: u64) -> (usize, usize) {
    ((address / MAX_GM_BYTES) as usize, (address % MAX_GM_BYTES) as usize)
}

enum Region {
    Absent,
    Constant(Bytes),
    /// `written` has a bit for each byte. The host sets it, and so do checked cores when they meet.
    Writable {
        map: MmapRaw,
        len: usize,
        written: RwLock<Bitmap>,
    },
}

/// Bytes of global memory that can outlast a [`Memory`]. The host commits pages as they are used.
pub struct Allocation {
    map: MmapRaw,
    len: usize,
}

impl Allocation {
    pub fn zeroed(bytes: usize) -> Result<Self> {
        ensure!(bytes as u64 <= MAX_GM_BYTES, "{bytes} bytes are more than global memory can hold");
        let map = crate::host::zeroed(bytes)
            .with_context(|| format!("the host has no room for {bytes} bytes of global memory"))?;
        Ok(Self { map: map.into(), len: bytes })
    }
}

/// The global memory of one chip.
pub struct Memory {
    regions: Vec<Region>,
    constant_bytes: u64,
    writable_bytes: u64,
}

impl Default for Memory {
    fn default() -> Self {
        Self::new()
    }
}

impl Memory {
    /// A memory with no regions.
    pub fn new() -> Self {
        Self { regions: vec![Region::Absent], constant_bytes: 0, writable_bytes: 0 }
    }

    /// Adds a writable region, and returns its address. The host commits pages as they are used.
    pub fn add_zeroed(&mut self, bytes: usize) -> Result<u64> {
        Ok(self.add_writable(Allocation::zeroed(bytes)?))
    }

    /// Adds a writable region whose bytes all count as written, and returns its address.
    pub fn lend(&mut self, allocation: Allocation) -> u64 {
        let (bytes, address) = (allocation.len as u64, self.add_writable(allocation));
        self.mark(address..address + bytes, true);
        address
    }

    /// Removes the writable region at `address`.
    pub fn take_back(&mut self, address: u64) -> Option<Allocation> {
        let region = self
            .regions
            .get_mut(split(address).0)
            .filter(|region| matches!(region, Region::Writable { .. }))?;
        let Region::Writable { map, len, .. } = std::mem::replace(region, Region::Absent) else {
            return None;
        };
        self.writable_bytes -= len as u64;
        Some(Allocation { map, len })
    }

    fn add_writable(&mut self, Allocation { map, len }: Allocation) -> u64 {
        self.writable_bytes += len as u64;
        self.add(Region::Writable { map, len, written: Bitmap::new(len).into() })
    }

    /// Adds a read-only region that shares the tensor's bytes, and returns its address.
    pub fn add_constant(&mut self, tensor: Tensor) -> u64 {
        let bytes = tensor.bytes();
        self.constant_bytes += bytes.len() as u64;
        self.add(Region::Constant(bytes))
    }

    fn add(&mut self, region: Region) -> u64 {
        self.regions.push(region);
        (self.regions.len() as u64 - 1) * MAX_GM_BYTES
    }

    pub(crate) fn writable_bytes(&self) -> u64 {
        self.writable_bytes
    }

    pub(crate) fn total_bytes(&self) -> u64 {
        self.constant_bytes + self.writable_bytes
    }

    /// The host's view of some bytes.
    pub fn read(&self, address: u64, len: usize) -> Result<&[u8]> {
        let window =
            self.window(address, len as u64, false).map_err(|fault| fault.at("a read by the host"))?;
        // SAFETY: the window lies in a live region, and cores write only during a launch, which
        // borrows the memory mutably.
        #[allow(unsafe_code)]
        Ok(unsafe { std::slice::from_raw_parts(window.start, len) })
    }

    /// Copies bytes from the host, which makes them count as written.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        let window = self.window(address, bytes.len() as u64, true);
        window.map_err(|fault| fault.at("a write by the host"))?.write(0, bytes);
        self.mark(address..address + bytes.len() as u64, true);
        Ok(())
    }

    /// Makes bytes count as unwritten, so that the checker reports reading them.
    pub fn forget(&self, address: u64, len: usize) {
        self.mark(address..address.saturating_add(len as u64), false);
    }

    /// The first of these bytes that counts as unwritten.
    pub fn first_unwritten(&self, range: Range<u64>) -> Option<u64> {
        let window = self.window(range.start, range.end - range.start, false).ok()?;
        let offset = split(range.start).1;
        let found = self.written(range.start)?.first_absent(offset..offset + window.len)?;
        Some(range.start + (found - offset) as u64)
    }

    pub(crate) fn mark(&self, range: Range<u64>, value: bool) {
        let (region, offset) = split(range.start);
        if let Some(Region::Writable { len, written, .. }) = self.regions.get(region) {
            let end = offset.saturating_add((range.end - range.start) as usize).min(*len);
            written.write().expect(POISONED).set(offset..end, value);
        }
    }

    /// Which bytes of the region at `address` are written, unless it is constant.
    pub(crate) fn written(&self, address: u64) -> Option<RwLockReadGuard<'_, Bitmap>> {
        match self.regions.get(split(address).0)? {
            Region::Writable { written, .. } => Some(written.read().expect(POISONED)),
            Region::Absent | Region::Constant(_) => None,
        }
    }

    /// The rest of a region from `address` on, if it is constant.
    pub(crate) fn constant(&self, address: u64) -> Option<&[u8]> {
        let (region, offset) = split(address);
        match self.regions.get(region)? {
            Region::Constant(bytes) => bytes.get(offset..),
            Region::Absent | Region::Writable { .. } => None,
        }
    }

    /// Access to `len` bytes, which must lie in one region.
    #[inline]
    pub(crate) fn window(&self, address: u64, len: u64, writable: bool) -> Outcome<Window<'_>> {
        let (region, offset) = split(address);
        let (base, size) = match self.regions.get(region) {
            Some(Region::Writable { map, len, .. }) => (map.as_mut_ptr(), *len),
            Some(Region::Constant(_)) if writable => {
                trap!("gm:{address:#x} is a constant, and cannot be written")
            }
            Some(Region::Constant(bytes)) => (bytes.as_ptr().cast_mut(), bytes.len()),
            Some(Region::Absent) | None => trap!("gm:{address:#x} is out of bounds: no memory is there"),
        };
        if len.saturating_add(offset as u64) > size as u64 {
            trap!("{len} bytes at gm:{address:#x} are out of bounds: that buffer has {size} bytes");
        }
        Ok(Window { start: base.wrapping_add(offset), len: len as usize, writable, _memory: self })
    }
}

/// A range of global memory. Other cores may use it at the same time, so it hands out no
/// references. Cores that race are a wrong program, which reads arbitrary bytes and fails the check.
///
/// It is the only way from a program to memory that Rust does not check. [`Memory::window`] holds it
/// inside one region, and each copy is held inside it, whatever the caller has checked.
pub(crate) struct Window<'a> {
    start: *mut u8,
    len: usize,
    writable: bool,
    _memory: &'a Memory,
}

#[allow(unsafe_code)]
impl Window<'_> {
    #[inline]
    pub(crate) fn read(&self, offset: usize, into: &mut [u8]) {
        assert!(offset <= self.len && into.len() <= self.len - offset);
        // SAFETY: the range lies in the window, whose region outlives it and is apart from `into`.
        unsafe { std::ptr::copy_nonoverlapping(self.start.add(offset), into.as_mut_ptr(), into.len()) }
    }

    #[inline]
    pub(crate) fn write(&self, offset: usize, from: &[u8]) {
        assert!(self.writable && offset <= self.len && from.len() <= self.len - offset);
        // SAFETY: as for reading, and a writable window lies in a mapping that we own.
        unsafe { std::ptr::copy_nonoverlapping(from.as_ptr(), self.start.add(offset), from.len()) }
    }
}
