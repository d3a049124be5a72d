//! The handle.

use std::fmt;
use std::sync::Arc;

use axum::Router;

use crate::shared::Shared;

/// A web page and a JSON API that show and control a set of layers. Start with [`Console::builder`].
#[derive(Clone)]
pub struct Console(pub(crate) Arc<Shared>);

impl Console {
    /// Returns a router with the page and the API. Serve it as it is, or nest it under any prefix.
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
