//! Tile ops for the Vector unit: the emitter that all schedules share, and the Vector schedule.

pub mod emitter;
pub mod schedule;
pub mod select;
mod staging;
pub mod steps;
pub mod tiles;
