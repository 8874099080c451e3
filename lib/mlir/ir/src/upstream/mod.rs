//! Views and builders for the upstream ops that `build.rs` lists.

macro_rules! include_views {
    ($name:literal) => {
        #[allow(dead_code, clippy::all)]
        mod generated {
            include!(concat!(env!("OUT_DIR"), "/", $name, ".rs"));
        }
        pub use generated::*;
    };
}

pub mod affine;
pub mod arith;
pub mod func;
pub mod llvm;
pub mod memref;

/// The `math` dialect.
pub mod math {
    include_views!("math");
}

/// The `scf` dialect.
pub mod scf {
    include_views!("scf");
}
