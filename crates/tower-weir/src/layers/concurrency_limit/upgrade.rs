//! Slots that go along into an upgraded connection.

use std::fmt;
use std::sync::{Arc, Weak};

use http::header::UPGRADE;
use http::{Extensions, Method};

use super::custody::Custody;
use crate::request::protocol::Head;

/// A request's slot, held for as long as its WebSocket or other upgraded connection is open.
///
/// Build the limit with [`hold_through_upgrade`](super::ConcurrencyLimitBuilder::hold_through_upgrade). In the handler,
/// take the slot before you respond, and move it into the task that serves the connection. Dropping it frees the slot.
/// With the `axum` feature, `UpgradeSlot` is also an extractor.
///
/// ```
/// use axum::{Router, extract::Request, http::StatusCode, routing::get};
/// use tower_weir::concurrency_limit::UpgradeSlot;
/// use tower_weir::{ConcurrencyLimitLayer, key};
///
/// # async fn serve_socket(_: Request) {}
/// async fn chat(request: Request) -> StatusCode {
///     let slot = UpgradeSlot::take(request.extensions());
///     tokio::spawn(async move {
///         serve_socket(request).await;
///         drop(slot);
///     });
///     StatusCode::SWITCHING_PROTOCOLS
/// }
///
/// let sockets = ConcurrencyLimitLayer::builder().key(key::bearer()).limit_per_key(2).hold_through_upgrade().build()?;
/// let app: Router = Router::new().route("/chat", get(chat)).layer(sockets);
/// # Ok::<(), tower_weir::ConfigError>(())
/// ```
#[must_use = "the slot returns with the response if this is not kept"]
pub struct UpgradeSlot(Vec<Arc<Custody>>);

/// The slots that a handler may take, one for each limit. A request that is merely kept holds none of them.
#[derive(Clone, Default)]
struct Offers(Vec<Weak<Custody>>);

impl UpgradeSlot {
    /// Takes the request's slot from every concurrency limit that was built with `hold_through_upgrade`.
    pub fn take(request: &Extensions) -> Self {
        Self(request.get::<Offers>().iter().flat_map(|offers| &offers.0).filter_map(Weak::upgrade).collect())
    }

    /// Returns true if there was no slot to take.
    ///
    /// That happens if the request asks for no upgrade or has already been answered. It also happens if the limit was
    /// built without `hold_through_upgrade`, or let the request pass uncounted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Debug for UpgradeSlot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UpgradeSlot").field("limits", &self.0.len()).finish()
    }
}

#[cfg(feature = "axum")]
impl<S: Sync> axum::extract::FromRequestParts<S> for UpgradeSlot {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut http::request::Parts, _: &S) -> Result<Self, Self::Rejection> {
        Ok(Self::take(&parts.extensions))
    }
}

/// HTTP/2 opens a WebSocket with CONNECT.
pub(super) fn is_asked_for(head: &Head<'_>) -> bool {
    head.method() == Method::CONNECT || head.headers().contains_key(UPGRADE)
}

#[inline(never)]
pub(super) fn offer(custody: &Arc<Custody>, request: &mut Extensions) {
    request.get_or_insert_default::<Offers>().0.push(Arc::downgrade(custody));
}
