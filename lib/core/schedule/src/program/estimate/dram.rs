//! DRAM's queue, as the played core sees it. Each of its moves stands for the like move of all cores.

use std::collections::VecDeque;

#[derive(Default)]
pub struct Dram {
    free: f64,
    /// DRAM serves the cores one after another, and this one last. So the first is this far ahead of it.
    stagger: f64,
    /// The start and the cycles of writes that a read may yet overtake, since loads run ahead of stores.
    writes: VecDeque<(f64, f64)>,
}

impl Dram {
    pub fn write(&mut self, start: u64, cycles: f64) {
        self.writes.push_back((start as f64, cycles));
    }

    /// When the lines have arrived. The read takes DRAM so many `cycles`, and leaves this `stagger`.
    pub fn read(&mut self, start: u64, cycles: f64, stagger: f64) -> u64 {
        while let Some(write) = self.writes.pop_front_if(|write| write.0 <= start as f64) {
            self.free = self.after(self.free, write);
        }
        self.free = self.after(self.free, (start as f64, cycles));
        self.stagger = self.stagger.max(stagger);
        self.free as u64
    }

    pub fn idle_from(&self) -> u64 {
        self.writes.iter().fold(self.free, |free, &write| self.after(free, write)) as u64
    }

    fn after(&self, free: f64, (start, cycles): (f64, f64)) -> f64 {
        free.max(start - self.stagger) + cycles
    }
}
