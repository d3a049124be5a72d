//! What a wrong setting gives.

use std::error::Error;
use std::fmt;

/// The error for a wrong setting. Its message names the setting and says how to fix it. It never contains the token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    setting: &'static str,
    problem: String,
}

impl ConfigError {
    pub(crate) fn new(setting: &'static str, problem: String) -> Self {
        Self { setting, problem }
    }

    /// Returns the name of the builder method that was given the wrong value, or never called.
    pub fn setting(&self) -> &'static str {
        self.setting
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "console: {} {}", self.setting, self.problem)
    }
}

impl Error for ConfigError {}
