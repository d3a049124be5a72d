use std::error::Error;
use std::fmt;

/// Why a sale did not open. The text names the sale, the server and the mend.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OpenSaleError {
    /// A setting of the builder is wrong.
    Setting(String),
    /// The sale exists with another total or another list of servers.
    Mismatch(String),
    /// A server lacks its part of the sale. It was not filled again.
    Missing(String),
    /// A server that is needed did not answer. It is safe to try again.
    Unavailable(String),
}

impl fmt::Display for OpenSaleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Setting(text) | Self::Mismatch(text) | Self::Missing(text) | Self::Unavailable(text)) = self;
        f.write_str(text)
    }
}

impl Error for OpenSaleError {}
