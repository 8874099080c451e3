//! `ge_npu._native`: what the Python package calls. `python/ge_npu/_native.pyi` has its types.
//!
//! The package itself converts arrays and options, so only plain data crosses this boundary.

mod arrays;
mod guard;
mod host;
mod model;
mod tools;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::guard::Error;
    #[pymodule_export]
    use crate::model::{Model, Record, State, compile, compile_aten, compile_foreign, load};
    #[pymodule_export]
    use crate::tools::run_tool;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
