//! The console's settings.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;
use tower_weir::AnyLayer;

use crate::changes::{Changes, unix_seconds};
use crate::config::ConfigError;
use crate::console::Console;
use crate::layers::{Layers, Source};
use crate::shared::Shared;
use crate::token::Token;

const MAX_LISTED_KEYS: usize = 100;

/// Builds a [`Console`]. It needs a [`token`](Self::token), or [`read_only_without_token`](Self::read_only_without_token).
#[must_use]
pub struct ConsoleBuilder {
    title: String,
    token: Result<Option<Token>, String>,
    fixed: Vec<(String, AnyLayer)>,
    sources: Vec<Source>,
    listed_keys: usize,
}

impl Console {
    /// Starts to build a console.
    pub fn builder() -> ConsoleBuilder {
        ConsoleBuilder {
            title: "tower-weir".into(),
            token: Err("is missing; give one, or choose read_only_without_token".into()),
            fixed: Vec::new(),
            sources: Vec::new(),
            listed_keys: 0,
        }
    }
}

impl ConsoleBuilder {
    /// The secret that reading and changing both need: 16 to 512 visible ASCII characters, which should be random.
    /// Only its digest is kept.
    pub fn token(mut self, token: impl AsRef<str>) -> Self {
        self.token = Token::new(token.as_ref()).map(Some);
        self
    }

    /// Lets anyone who can reach the console read it, listed keys included, and nobody change anything. Of this and
    /// [`token`](Self::token), the later call holds.
    pub fn read_only_without_token(mut self) -> Self {
        self.token = Ok(None);
        self
    }

    /// The page's heading, such as the service's name.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.title = title.into();
        self
    }

    /// Shows a layer as part of `stack`, which is any name for layers that a request passes in turn. Add a stack's
    /// layers outermost first.
    pub fn layer(mut self, stack: impl Into<String>, layer: impl Into<AnyLayer>) -> Self {
        self.fixed.push((stack.into(), layer.into()));
        self
    }

    /// Shows layers that come and go, each with its stack's name, as in `move || policy.layers()`. The closure is
    /// called by `build` and for every API request.
    pub fn layers_from(mut self, layers: impl Fn() -> Vec<(String, AnyLayer)> + Send + Sync + 'static) -> Self {
        self.sources.push(Box::new(layers));
        self
    }

    /// Has each layer track its most refused keys, and lists this many, up to 100. The default, 0, does neither,
    /// because keys are often personal data.
    pub fn most_refused_keys(mut self, keys: usize) -> Self {
        self.listed_keys = keys;
        self
    }

    /// Checks the settings, and starts the tracking of keys if that was asked for.
    pub fn build(self) -> Result<Console, ConfigError> {
        let token = self.token.map_err(|problem| ConfigError::new("token", problem))?;
        let keys = self.listed_keys;
        if keys > MAX_LISTED_KEYS {
            return Err(ConfigError::new(
                "most_refused_keys",
                format!("({keys}) is too many; give 0 to {MAX_LISTED_KEYS}"),
            ));
        }
        Ok(Console(Arc::new(Shared {
            title: self.title,
            token,
            layers: Layers::new(self.fixed, self.sources, keys),
            changes: Changes::default(),
            changing: Mutex::new(()),
            started: Instant::now(),
            started_unix_seconds: unix_seconds(),
        })))
    }
}

impl fmt::Debug for ConsoleBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsoleBuilder").field("title", &self.title).finish_non_exhaustive()
    }
}
