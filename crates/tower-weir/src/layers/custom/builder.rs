//! The settings of a user's layer.

use std::fmt;

use super::admit::Admit;
use super::layer::{CustomLayer, State};
use crate::admission::{CommonSettings, common_settings, key_settings};
use crate::base::config::ConfigError;
use crate::request::key::Keying;
use crate::request::protocol::{HttpServer, Protocol};

/// Builds a [`CustomLayer`].
#[must_use]
pub struct CustomBuilder<P: Protocol = HttpServer> {
    common: CommonSettings,
    keying: Keying<P>,
}

common_settings!(CustomBuilder);
key_settings!(CustomBuilder, "Reads the key that your decision is given.", when_missing);

impl CustomLayer {
    /// Starts to build a layer for an HTTP or gRPC service.
    ///
    /// `kind` says in a few words what the layer is, such as `disk guard`. It appears in errors, metrics and the
    /// console. With underscores for its spaces, it is also the default name.
    pub fn builder(kind: &'static str) -> CustomBuilder {
        CustomBuilder { common: CommonSettings::new(kind), keying: Keying::new() }
    }
}

impl CustomBuilder {
    /// Checks the settings and makes the layer. All its clones share `decision`.
    pub fn build(self, decision: impl Admit) -> Result<CustomLayer, ConfigError> {
        self.build_after(Box::new(decision), None)
    }

    /// As [`build`](Self::build), but the layer goes on with the counts of `previous`.
    pub fn rebuild(self, decision: impl Admit, previous: &CustomLayer) -> Result<CustomLayer, ConfigError> {
        self.build_after(Box::new(decision), Some(previous))
    }

    /// The error for a wrong setting of your own, worded as the other layers word theirs. `problem` continues a
    /// sentence that starts with the setting's name.
    pub fn error(&self, setting: &'static str, problem: impl fmt::Display) -> ConfigError {
        self.common.subject().error(setting, problem)
    }

    fn build_after(self, decision: Box<dyn Admit>, previous: Option<&CustomLayer>) -> Result<CustomLayer, ConfigError> {
        let Self { common, keying } = self;
        keying.check(common.subject())?;
        let common = common.build_after(previous.map(|previous| &previous.state.common))?;
        Ok(CustomLayer::new(State { common, keying, decision }))
    }
}
