//! Ties an error to an op, so that `ge-opt` can report it there.

use std::fmt;

use anyhow::Error;

use crate::location::Position;
use crate::{Location, Operation, diagnostic};

/// Where an error arose: `result.with_context(|| op.place())`. It prints as [`Operation::describe`] does.
///
/// It is plain data, since an error may outlive its module.
#[derive(Debug)]
pub struct Place {
    description: String,
    position: Option<Position>,
    message: Option<String>,
}

impl Place {
    pub(crate) fn new(location: Location, description: String) -> Self {
        Self { description, position: location.position(), message: None }
    }

    pub(crate) fn error(self, message: impl fmt::Display) -> Error {
        Error::new(Self { message: Some(message.to_string()), ..self })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)?;
        self.message.iter().try_for_each(|message| write!(f, ": {message}"))
    }
}

impl std::error::Error for Place {}

/// Hands a pass's error to MLIR, at the outermost op that it names. An op that has no place in a file
/// is named in the message instead.
pub(crate) fn report(error: &Error, module: Operation) {
    let message = format!("{error:#}");
    match error.downcast_ref::<Place>().and_then(|place| place.position.as_ref()) {
        Some(position) => {
            let message = message.replace(&format!("{position}: "), "");
            diagnostic::emit(Location::at(module.context(), position), &message);
        }
        None => diagnostic::emit(module.location(), &message),
    }
}
