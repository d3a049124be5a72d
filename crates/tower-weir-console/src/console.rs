//! The handle, and what its routes share.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::ConsoleBuilder;
use crate::changes::Changes;
use crate::layers::Layers;
use crate::token::Token;

/// A console for a set of layers. See the [crate](crate).
#[derive(Clone)]
pub struct Console(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) title: String,
    /// `None` makes the console open and read-only.
    pub(crate) token: Option<Token>,
    pub(crate) layers: Layers,
    pub(crate) changes: Changes,
    /// Held through a change, so that its "before" and "after" are not another's.
    pub(crate) changing: Mutex<()>,
    pub(crate) started: Instant,
    pub(crate) started_unix_seconds: f64,
}

impl Console {
    /// Starts to build a console.
    pub fn builder() -> ConsoleBuilder {
        ConsoleBuilder::new()
    }

    /// The page and the API. Serve it as it is, or under any prefix.
    ///
    /// With [`Router::nest_service`] the page answers with and without a slash after the prefix. With
    /// [`Router::nest`], axum matches the prefix only as you wrote it.
    pub fn router(&self) -> Router {
        crate::routes::router(self.0.clone())
    }
}

impl fmt::Debug for Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Console");
        fields.field("title", &self.0.title).field("read_only", &self.0.token.is_none()).finish_non_exhaustive()
    }
}
