//! Code for the Vector unit: the emitter that all schedules share, and the Vector schedule.

pub mod emitter;
pub mod lower;
mod math;
pub mod ops;
pub mod reduce;
pub mod schedule;
mod shuffle;
mod staging;
pub mod steps;
pub mod sweep;
pub mod view;
