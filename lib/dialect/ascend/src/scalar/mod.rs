//! The scalar schedule's code, and the element-wise arithmetic that the other schedules borrow.

mod element;
mod evaluate;
mod index;
mod math;
mod stage;

pub use element::{Element, checked_index};
pub use evaluate::formula;
pub use stage::emit;
