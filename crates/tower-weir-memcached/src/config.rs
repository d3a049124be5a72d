//! What a wrong setting gives.

use std::error::Error;
use std::fmt;

/// The error for an invalid setting. Its message names the setting and the value, and says how to fix it.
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

    /// Returns the name of the argument that was given an invalid value.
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
