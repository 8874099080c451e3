//! The default costs of what happens around the cores, in microseconds. A target has its own in
//! [`crate::Costs`].

/// What each task costs its stream, once all that it waits for has ended.
pub const LAUNCH_US: f64 = 2.0;
/// One dispatch from the host: a whole sunk run of tasks, or one task without sinking.
pub const DISPATCH_US: f64 = 12.0;
/// What each collective costs, before its steps.
pub const COLLECTIVE_US: f64 = 10.0;

/// Something that takes a fixed time, and then moves bytes at a fixed rate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub latency_us: f64,
    pub gigabytes_per_second: f64,
}

/// A copy to or from the host.
pub const HOST_COPY: Link = Link { latency_us: 12.0, gigabytes_per_second: 25.0 };
/// An operator on the host, by the bytes that it reads and writes.
pub const HOST_OPERATOR: Link = Link { latency_us: 5.0, gigabytes_per_second: 10.0 };
/// A step of a collective between devices of one server.
pub const WITHIN_SERVER: Link = Link { latency_us: 0.5, gigabytes_per_second: 30.0 };
/// A step of a collective between servers.
pub const BETWEEN_SERVERS: Link = Link { latency_us: 1.5, gigabytes_per_second: 12.5 };

impl Link {
    /// The time for so many bytes.
    pub fn microseconds(self, bytes: u64) -> f64 {
        self.latency_us + bytes as f64 / (self.gigabytes_per_second * 1e3)
    }
}
