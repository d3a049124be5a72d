//! The console's settings.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio::time::Instant;
use tower_weir::{AnyLayer, RateLimiter};

use crate::config::ConfigError;
use crate::console::Console;
use crate::journal::Journal;
use crate::layers::Layers;
use crate::shared::Shared;
use crate::shown::Shown;
use crate::source::{FromFn, Source};
use crate::token::Token;
use crate::words::unix_seconds;

const MAX_LISTED_KEYS: usize = 100;

/// Builds a [`Console`]. You must call either [`token`](Self::token) or
/// [`read_only_without_token`](Self::read_only_without_token).
#[must_use]
pub struct ConsoleBuilder {
    title: String,
    token: Result<Option<Token>, String>,
    fixed: Vec<(String, Shown)>,
    sources: Vec<Box<dyn Source>>,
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
    /// Sets the secret that is needed to read and to change anything. Give 16 to 512 visible ASCII characters, and
    /// make them random. The console keeps only a digest of it.
    pub fn token(mut self, token: impl AsRef<str>) -> Self {
        self.token = Token::new(token.as_ref()).map(Some);
        self
    }

    /// Lets anyone who can reach the console read it, and lets nobody change anything. Keys cannot be looked up
    /// either, though [`most_refused_keys`](Self::most_refused_keys) still lists them.
    ///
    /// If you call both this and [`token`](Self::token), the later call counts.
    pub fn read_only_without_token(mut self) -> Self {
        self.token = Ok(None);
        self
    }

    /// Sets the page's heading, such as the service's name.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.title = title.into();
        self
    }

    /// Shows a layer. `stack` is any name for a group of layers that a request passes in turn. Add the layers of a
    /// stack outermost first.
    pub fn layer(mut self, stack: impl Into<String>, layer: impl Into<AnyLayer>) -> Self {
        self.fixed.push((stack.into(), Shown::Layer(layer.into())));
        self
    }

    /// Shows a rate limiter that your code calls without a layer, in the group named `stack`.
    ///
    /// The operator can edit its plans, see its overrides, and look up or reset a key. There is no chart of its
    /// traffic, because only a layer counts requests.
    pub fn limiter(mut self, stack: impl Into<String>, limiter: &RateLimiter) -> Self {
        self.fixed.push((stack.into(), Shown::Limiter(limiter.clone())));
        self
    }

    /// Shows the layers of a policy file, and follows its reloads. It needs the feature `policy`.
    ///
    /// The page then says when the file is broken or missing, and lists each reload with what it changed.
    #[cfg(feature = "policy")]
    pub fn policy(mut self, policy: &tower_weir_policy::Policy) -> Self {
        self.sources.push(Box::new(policy.clone()));
        self
    }

    /// Shows layers that your code replaces while it runs. The closure gives each layer with the name of its stack.
    /// It is called by `build` and a few times for every API request, so keep it cheap.
    ///
    /// For a policy file use `policy` instead, which also reports a file that was refused.
    pub fn layers_from(mut self, layers: impl Fn() -> Vec<(String, AnyLayer)> + Send + Sync + 'static) -> Self {
        self.sources.push(Box::new(FromFn(layers)));
        self
    }

    /// Lists up to this many of the keys that each layer refuses, at most 100. Above 0, it also shows the keys of a
    /// rate limit's overrides. The default is 0, because keys are often personal data.
    pub fn most_refused_keys(mut self, keys: usize) -> Self {
        self.listed_keys = keys;
        self
    }

    /// Checks the settings and makes the console. If keys are to be listed, the layers count them from now on.
    pub fn build(self) -> Result<Console, ConfigError> {
        let token = self.token.map_err(|problem| ConfigError::new("token", problem))?;
        let keys = self.listed_keys;
        if keys > MAX_LISTED_KEYS {
            return Err(ConfigError::new(
                "most_refused_keys",
                format!("({keys}) is too many; give 0 to {MAX_LISTED_KEYS}"),
            ));
        }
        let (layers, mut journal) = (Layers::new(self.fixed, self.sources, keys), Journal::default());
        // So that keys are tracked, and changes are noticed, before anyone looks.
        journal.catch_up(&layers);
        Ok(Console(Arc::new(Shared {
            title: self.title,
            token,
            layers,
            journal: Mutex::new(journal),
            changing: Mutex::new(()),
            started: Instant::now(),
            started_unix_seconds: unix_seconds(SystemTime::now()),
        })))
    }
}

impl fmt::Debug for ConsoleBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsoleBuilder").field("title", &self.title).finish_non_exhaustive()
    }
}
