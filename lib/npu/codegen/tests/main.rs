//! Compiles kernels all the way to machine code, and runs them on the emulator with checking on.

mod elementwise;
mod harness;
mod pipelined;
mod regions;
mod schedules;
mod structure;
mod written;
