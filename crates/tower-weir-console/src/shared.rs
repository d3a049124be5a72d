//! What the routes share.

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::journal::Journal;
use crate::layers::Layers;
use crate::token::Token;

pub(crate) struct Shared {
    pub(crate) title: String,
    /// `None` makes the console open and read-only.
    pub(crate) token: Option<Token>,
    pub(crate) layers: Layers,
    pub(crate) journal: Mutex<Journal>,
    /// Held through a change, so that its "before" and "after" are not another's. Take it before the journal.
    pub(crate) changing: Mutex<()>,
    pub(crate) started: Instant,
    pub(crate) started_unix_seconds: f64,
}
