//! What a wrong setting gives.

use std::error::Error;
use std::fmt;

/// A wrong setting. Its text names the setting and the mend, and never holds the token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    setting: &'static str,
    problem: String,
}

impl ConfigError {
    pub(crate) fn new(setting: &'static str, problem: String) -> Self {
        Self { setting, problem }
    }

    /// The builder method that was given the wrong value, or never called.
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
