//! The reasons that the report gives for nodes that stay apart.

use std::fmt;

use crate::graph::{MOST_NODES, MOST_OPERANDS};

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// A node is on the host, must stay alone, or is no primitive.
    Placed(String),
    /// A rule's check in Rust said no.
    Checked(String),
    Cycle,
    TooFar,
    WidelyRead,
    TooLarge,
    NoRule,
    Unsupported(String),
    Slower {
        fused: f64,
        apart: f64,
    },
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Placed(reason) | Self::Checked(reason) => f.write_str(reason),
            Self::Cycle => {
                f.write_str("another task lies on a path between them, so fusing would make a cycle")
            }
            Self::TooFar => f.write_str("too many tasks lie between them"),
            Self::WidelyRead => f.write_str("many earlier tasks read the same result"),
            Self::TooLarge => {
                write!(f, "a kernel holds at most {MOST_NODES} ops and {MOST_OPERANDS} operands")
            }
            Self::NoRule => f.write_str("no enabled rule covers the ops of both kernels"),
            Self::Unsupported(reason) => write!(f, "no schedule can generate the kernel: {reason}"),
            Self::Slower { fused, apart } => {
                write!(f, "no gain: an estimated {fused:.2} µs fused, and {apart:.2} µs apart")
            }
        }
    }
}
