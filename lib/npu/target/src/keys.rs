//! The costs and latencies that the built-in targets share. A target file may set each.

use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};

use crate::allowed::Allowed::{self, Real, Whole};
use crate::system::{
    BETWEEN_SERVERS, COLLECTIVE_US, DISPATCH_US, HOST_COPY, HOST_OPERATOR, LAUNCH_US, Link, WITHIN_SERVER,
};

/// The default of [`Costs::queue_depth`].
pub const QUEUE_DEPTH: usize = 32;
/// The default of [`Costs::scalar_on_chip_cycles`].
pub const SCALAR_ON_CHIP_CYCLES: u64 = 3;
/// The default of [`Costs::scalar_gm_cycles`].
pub const SCALAR_GM_CYCLES: u64 = 150;
/// The default of [`Costs::gm_latency`].
pub const GM_LATENCY: u64 = 150;

const BUSY: Allowed = Whole(1..=10_000);
const LATENCY: Allowed = Whole(0..=1_000_000);
const TIME: Allowed = Real(0.0..=1e6);
const BANDWIDTH: RangeInclusive<f64> = 0.001..=1e6;

/// Declares [`Costs`]. A row is a key, its type, its default and the values that it may take.
macro_rules! costs {
    ($($(#[$doc:meta])* $key:ident: $ty:ty = $default:expr, $allowed:expr;)*) => {
        /// A name with `_cycles` is a busy time, for one repeat if the instruction has repeats. One
        /// with `_latency` is in cycles too. One with `_us` is in microseconds, and `_gbps` in GB/s.
        #[derive(Clone, Debug, PartialEq, Deserialize)]
        #[serde(default)]
        pub struct Costs { $($(#[$doc])* pub $key: $ty,)* }

        impl Default for Costs {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }

        impl Costs {
            pub(crate) const KEYS: &[(&str, Allowed)] = &[$((stringify!($key), $allowed)),*];
        }

        /// Leaves out the defaults. Tuning banks are keyed by a target's text, which thus stays the
        /// same when a cost becomes a key.
        impl Serialize for Costs {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let (mut map, usual) = (serializer.serialize_map(None)?, Self::default());
                $(if self.$key != usual.$key {
                    map.serialize_entry(stringify!($key), &self.$key)?;
                })*
                map.end()
            }
        }

        impl Hash for Costs {
            fn hash<H: Hasher>(&self, state: &mut H) {
                // Adding zero turns -0 into the 0 that it equals.
                $((self.$key as f64 + 0.0).to_bits().hash(state);)*
            }
        }
    };
}

costs! {
    /// The instructions that a pipe's queue holds. A full queue stalls the scalar unit.
    queue_depth: usize = QUEUE_DEPTH, Whole(1..=4096);
    /// The least that a move, a Cube or a vector instruction takes.
    least_busy_cycles: u64 = 2, BUSY;
    /// A scalar instruction, or issuing an NPU instruction.
    scalar_cycles: u64 = 1, BUSY;
    /// A scalar load or store in UB, the stack or the code's constants.
    scalar_on_chip_cycles: u64 = SCALAR_ON_CHIP_CYCLES, BUSY;
    /// A scalar store to GM, or a load that L2 serves.
    scalar_gm_cycles: u64 = SCALAR_GM_CYCLES, BUSY;
    /// `set_flag`, `wait_flag` and `barrier`.
    flag_cycles: u64 = 1, BUSY;
    /// From the last core's arrival at a `sync_all` until all go on.
    sync_all_latency: u64 = 800, LATENCY;

    /// A move to GM, or one from GM that missed no line of L2.
    gm_latency: u64 = GM_LATENCY, LATENCY;
    /// A move or a scalar load from GM that missed. None is quicker than a hit.
    gm_miss_latency: u64 = 300, LATENCY;
    /// The busy time of a move that rearranges on the way, against a plain one's.
    reshape_percent: u64 = 140, BUSY;
    /// Filling L1, in bytes a cycle.
    fill_rate: u64 = 256, Whole(1..=1 << 20);
    /// A fill, or a move between UB, L1, L0A and L0B.
    on_chip_latency: u64 = 10, LATENCY;

    /// One block of 16 by 16 by C0, in f16, bf16 or int8.
    mmad_cycles: u64 = 1, BUSY;
    mmad_f32_cycles: u64 = 2, BUSY;
    mmad_latency: u64 = 6, LATENCY;
    drain_latency: u64 = 24, LATENCY;

    /// A simple vector instruction with at most one vector to read.
    unary_cycles: u64 = 1, BUSY;
    unary_latency: u64 = 24, LATENCY;
    /// A simple vector instruction with two.
    binary_cycles: u64 = 2, BUSY;
    binary_latency: u64 = 24, LATENCY;
    /// Exp, ln, sqrt and rsqrt.
    exp_f32_cycles: u64 = 2, BUSY;
    exp_f16_cycles: u64 = 4, BUSY;
    exp_latency: u64 = 32, LATENCY;
    /// Also in i32.
    div_f32_cycles: u64 = 4, BUSY;
    div_f16_cycles: u64 = 8, BUSY;
    div_latency: u64 = 32, LATENCY;
    /// Transposing a tile, or a repeat of a broadcast.
    transpose_cycles: u64 = 4, BUSY;
    transpose_latency: u64 = 32, LATENCY;
    reduce_cycles: u64 = 7, BUSY;
    reduce_latency: u64 = 46, LATENCY;
    block_reduce_cycles: u64 = 1, BUSY;
    block_reduce_latency: u64 = 38, LATENCY;
    compress_cycles: u64 = 14, BUSY;
    compress_latency: u64 = 34, LATENCY;
    /// Sorting 32 pairs.
    sort_cycles: u64 = 4, BUSY;
    /// For each 32 pairs that a merge writes.
    merge_cycles: u64 = 6, BUSY;
    /// A sort or a merge.
    sort_latency: u64 = 28, LATENCY;
    gather_32_cycles: u64 = 12, BUSY;
    gather_16_cycles: u64 = 24, BUSY;
    gather_latency: u64 = 24, LATENCY;

    /// What each task costs its stream, once all that it waits for has ended.
    launch_us: f64 = LAUNCH_US, TIME;
    /// One dispatch from the host: a whole sunk run of tasks, or one task without sinking.
    dispatch_us: f64 = DISPATCH_US, TIME;
    host_copy_us: f64 = HOST_COPY.latency_us, TIME;
    host_copy_gbps: f64 = HOST_COPY.gigabytes_per_second, Real(BANDWIDTH);
    host_op_us: f64 = HOST_OPERATOR.latency_us, TIME;
    host_op_gbps: f64 = HOST_OPERATOR.gigabytes_per_second, Real(BANDWIDTH);
    /// What each collective costs, before its steps.
    collective_us: f64 = COLLECTIVE_US, TIME;
    within_server_us: f64 = WITHIN_SERVER.latency_us, TIME;
    within_server_gbps: f64 = WITHIN_SERVER.gigabytes_per_second, Real(BANDWIDTH);
    between_servers_us: f64 = BETWEEN_SERVERS.latency_us, TIME;
    between_servers_gbps: f64 = BETWEEN_SERVERS.gigabytes_per_second, Real(BANDWIDTH);
}

/// No key may be NaN.
impl Eq for Costs {}

impl Costs {
    /// A copy to or from the host.
    pub fn host_copy(&self) -> Link {
        Link { latency_us: self.host_copy_us, gigabytes_per_second: self.host_copy_gbps }
    }

    /// An operator on the host, by the bytes that it reads and writes.
    pub fn host_operator(&self) -> Link {
        Link { latency_us: self.host_op_us, gigabytes_per_second: self.host_op_gbps }
    }

    /// A step of a collective between devices of one server.
    pub fn within_server(&self) -> Link {
        Link { latency_us: self.within_server_us, gigabytes_per_second: self.within_server_gbps }
    }

    /// A step of a collective between servers.
    pub fn between_servers(&self) -> Link {
        Link { latency_us: self.between_servers_us, gigabytes_per_second: self.between_servers_gbps }
    }

    /// What the host takes to read the condition of a branch or a loop from GM: a copy, with its launch.
    pub fn condition_us(&self) -> f64 {
        self.launch_us + self.host_copy().microseconds(1)
    }
}
