use std::error::Error;
use std::fmt;

use crate::ConfigError;

/// Why a sale did not open. Its text names the sale and the server, and says what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenSaleError {
    kind: OpenSaleErrorKind,
    message: String,
}

/// The kinds of [`OpenSaleError`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OpenSaleErrorKind {
    /// A setting of the builder is wrong.
    Config(ConfigError),
    /// The sale exists with another total or another list of servers.
    Mismatch,
    /// A server does not have its part of the sale. Nothing was created in its place.
    Missing,
    /// A later release keeps the sale in a newer format. It was left as it is.
    Newer,
    /// A server that is needed did not answer. It is safe to try again.
    Unavailable,
}

impl OpenSaleError {
    pub(super) fn new(kind: OpenSaleErrorKind, message: String) -> Self {
        Self { kind, message }
    }

    pub(super) fn config(error: ConfigError) -> Self {
        Self { message: error.to_string(), kind: OpenSaleErrorKind::Config(error) }
    }

    /// What is wrong.
    pub fn kind(&self) -> &OpenSaleErrorKind {
        &self.kind
    }
}

impl fmt::Display for OpenSaleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for OpenSaleError {}
