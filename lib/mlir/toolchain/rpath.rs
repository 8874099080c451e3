//! The build script of each crate that links MLIR into a program or a test, and has no dialect.

fn main() {
    ge_toolchain::add_rpath();
}
