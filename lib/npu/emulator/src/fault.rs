//! Why a kernel stopped early.

use std::fmt;

/// What ended a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The program broke a rule of the machine.
    Trap(String),
    /// The checker found what a real chip would get wrong in silence, such as unordered accesses.
    Hazard(String),
    /// The program executed `fail`, because its data is wrong.
    Fail { code: u64, value: i64, limit: i64 },
}

impl Fault {
    /// Puts `place` before the message of a trap or hazard.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        match self {
            Self::Trap(message) => Self::Trap(format!("{place}: {message}")),
            Self::Hazard(message) => Self::Hazard(format!("{place}: {message}")),
            fail @ Self::Fail { .. } => fail,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Trap(message) => write!(formatter, "trap in {message}"),
            Self::Hazard(message) => write!(formatter, "hazard in {message}"),
            Self::Fail { code, value, limit } => match ge_isa::FailCode::from_repr(*code) {
                Some(ge_isa::FailCode::IndexOutOfRange) => {
                    write!(formatter, "index {value} is out of range for an axis of {limit}")
                }
                None => {
                    write!(formatter, "the kernel failed with code {code}, value {value} and limit {limit}")
                }
            },
        }
    }
}

impl std::error::Error for Fault {}

/// Boxed, so that the interpreter's results stay one word wide.
pub(crate) type Outcome<T = ()> = Result<T, Box<Fault>>;

#[cold]
pub(crate) fn trap_with(message: fmt::Arguments) -> Box<Fault> {
    Box::new(Fault::Trap(message.to_string()))
}

#[cold]
pub(crate) fn hazard_with(message: fmt::Arguments) -> Box<Fault> {
    Box::new(Fault::Hazard(message.to_string()))
}

/// Returns a trap with a formatted message.
macro_rules! trap {
    ($($message:tt)*) => { return Err($crate::fault::trap_with(format_args!($($message)*))) };
}

/// Returns a hazard with a formatted message.
macro_rules! hazard {
    ($($message:tt)*) => { return Err($crate::fault::hazard_with(format_args!($($message)*))) };
}

pub(crate) use {hazard, trap};
