//! Estimates what Huawei's compiler will put in UB, from the lifetimes of a kernel's tiles.

/// UB aligns each row of a tile to this.
pub const BLOCK_BYTES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Buffer(usize);

struct Life {
    bytes: usize,
    first: usize,
    last: usize,
}

/// Time counts statements.
#[derive(Default)]
pub struct Ledger {
    lives: Vec<Life>,
    now: usize,
    /// For each open loop, when it began and what it reads from before then.
    loops: Vec<(usize, Vec<Buffer>)>,
}

pub fn tile_bytes(shape: &[usize], element_bytes: usize) -> usize {
    let Some((row, rows)) = shape.split_last() else { return 0 };
    let row = row.saturating_mul(element_bytes).max(BLOCK_BYTES);
    // No tile is near this, and sums of it cannot overflow.
    rows.iter().fold(row, |bytes, &count| bytes.saturating_mul(count)).min(1 << 40)
}

impl Ledger {
    pub fn next_statement(&mut self) {
        self.now += 1;
    }

    pub fn allocate(&mut self, bytes: usize) -> Buffer {
        self.lives.push(Life { bytes, first: self.now, last: self.now });
        Buffer(self.lives.len() - 1)
    }

    /// For what the innermost loop carries from round to round.
    pub fn allocate_before_loop(&mut self, bytes: usize) -> Buffer {
        let buffer = self.allocate(bytes);
        self.lives[buffer.0].first = self.loops.last().map_or(self.now, |open| open.0);
        self.read(buffer);
        buffer
    }

    /// For a tile that goes straight from GM to the Cube.
    pub fn bypass(&mut self, buffer: Buffer) {
        let life = &mut self.lives[buffer.0];
        if life.first == life.last {
            life.bytes = 0;
        }
    }

    pub fn read(&mut self, buffer: Buffer) {
        let life = &mut self.lives[buffer.0];
        life.last = self.now;
        if let Some((_, kept)) = self.loops.iter_mut().find(|open| open.0 >= life.first) {
            kept.push(buffer);
        }
    }

    pub fn enter_loop(&mut self) {
        self.loops.push((self.now, Vec::new()));
        self.next_statement();
    }

    pub fn leave_loop(&mut self) {
        for buffer in self.loops.pop().into_iter().flat_map(|open| open.1) {
            self.lives[buffer.0].last = self.now;
        }
    }

    /// The most bytes that are live at once.
    pub fn peak(&self) -> usize {
        let mut changes = vec![0; self.now + 2];
        for life in &self.lives {
            changes[life.first] += life.bytes as i64;
            changes[life.last + 1] -= life.bytes as i64;
        }
        let live = changes.into_iter().scan(0, |live, change| {
            *live += change;
            Some(*live)
        });
        live.max().unwrap_or(0) as usize
    }
}
