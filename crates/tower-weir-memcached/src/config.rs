//! What a wrong setting gives.

use std::error::Error;
use std::fmt;

/// A wrong setting. Its text names the setting, the value and the mend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    setting: &'static str,
    problem: String,
}

impl ConfigError {
    /// `problem` continues a sentence that starts with the setting's name.
    pub(crate) fn new(setting: &'static str, problem: impl fmt::Display) -> Self {
        Self { setting, problem: problem.to_string() }
    }

    /// The argument that was given the wrong value.
    pub fn setting(&self) -> &'static str {
        self.setting
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Memcached: {} {}", self.setting, self.problem)
    }
}

impl Error for ConfigError {}
