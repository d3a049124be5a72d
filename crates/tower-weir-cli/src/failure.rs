//! Why the command stops.

use std::error::Error;
use std::fmt::{self, Display};
use std::path::Path;

use crate::words::printable;

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

/// A message for the operator. It may have several lines.
#[derive(Debug)]
pub(crate) struct Failure(pub(crate) String);

impl Failure {
    pub(crate) fn in_file(path: &Path, cause: impl Display) -> Self {
        Self(format!("{}: {cause}", path.display()))
    }
}

impl<E: Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.split('\n').map(printable).collect::<Vec<_>>().join("\n"))
    }
}
