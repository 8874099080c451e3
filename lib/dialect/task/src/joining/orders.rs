//! What a super kernel must do.

use std::ops::Range;

use ge_target::Takes;
use ge_tensor::DType;

pub struct SuperKernel {
    pub symbol: String,
    /// It takes each member's inputs, outputs and workspace in turn.
    pub buffers: usize,
    /// After those, it takes each distinct size of its members, in the order of their first use.
    pub sizes: usize,
    pub body: Vec<Order>,
}

#[derive(Clone)]
pub enum Order {
    SyncAll,
    Run(Member),
    Repeat { trips: usize, body: Vec<Order> },
}

#[derive(Clone)]
pub struct Member {
    /// Its place among the super kernel's tasks.
    pub number: usize,
    pub buffers: Range<usize>,
    pub takes: Takes,
    /// Among the cores or groups that `takes` counts.
    pub cores: Range<usize>,
    pub duty: Duty,
}

#[derive(Clone)]
pub enum Duty {
    Call {
        symbol: String,
        sync_alls: usize,
        /// Which of its buffers never change.
        weights: Vec<usize>,
        /// Which of the super kernel's sizes it takes.
        sizes: Vec<usize>,
    },
    Copy {
        bytes: usize,
    },
    /// The buffers are the row, its index and the table.
    CopyRow {
        bytes: usize,
        rows: usize,
        index: DType,
    },
}
