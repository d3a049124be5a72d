//! The one type of every refusal.

use std::error::Error;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode};

use super::key::value::Key;
use super::quota::Quota;
pub use super::reason::Reason;
use crate::base::clock::Nanos;
use crate::base::name::Name;

const THROTTLED: &str = "throttled";

/// A refused request: why it was refused, by which layer, and when to try again.
///
/// Find it in the extensions of the refusal's response, or in the source chain of an error:
///
/// ```
/// use tower_weir::{Reason, Rejection};
///
/// fn in_response<B>(response: &http::Response<B>) -> Option<Reason> {
///     response.extensions().get::<Rejection>().map(Rejection::reason)
/// }
///
/// fn in_error(error: &tower::BoxError) -> Option<Reason> {
///     Rejection::find(error.as_ref()).map(Rejection::reason)
/// }
/// ```
///
/// Your own handler or middleware can return one too. Layers further out then treat the response as a refusal and not
/// as a failure, so it does not open a circuit or lower an adaptive limit:
///
/// ```
/// use std::time::Duration;
/// use tower_weir::{Reason, Rejection};
///
/// # fn has_credit() -> bool { false }
/// async fn complete() -> Result<&'static str, Rejection> {
///     if !has_credit() {
///         return Err(Rejection::new(Reason::RateExceeded)
///             .with_problem("out_of_credit", "this month's credit is used up")
///             .with_retry_after(Duration::from_secs(3600)));
///     }
///     Ok("done")
/// }
/// # #[cfg(feature = "axum")]
/// let app: axum::Router = axum::Router::new().route("/complete", axum::routing::post(complete));
/// ```
///
/// With the `axum` feature, `Rejection` implements `IntoResponse`. With the `tonic` feature, it converts into a
/// `Status`. Otherwise, use [`into_response_to`](Self::into_response_to).
#[derive(Clone, Debug)]
pub struct Rejection {
    reason: Reason,
    pub(crate) layer: Name,
    retry_after: Option<Nanos>,
    /// Boxed, to keep a `Result` that holds a rejection small.
    pub(crate) details: Option<Box<Details>>,
}

/// What only some refusals have.
#[derive(Clone, Debug, Default)]
pub(crate) struct Details {
    /// The user's own label and sentence, in place of the reason's.
    problem: Option<(&'static str, &'static str)>,
    budget: Option<Budget>,
    responder: Option<Responder>,
    body: Option<Body>,
}

/// The user's own status and body, in place of the problem document.
#[derive(Clone, Debug)]
pub(crate) struct Body {
    pub(crate) status: StatusCode,
    pub(crate) content_type: HeaderValue,
    pub(crate) bytes: Bytes,
}

/// Writes the response to a refusal that a layer left for the handler to return.
pub(crate) trait Respond: Send + Sync {
    fn respond(&self, rejection: Rejection) -> Response<Bytes>;
}

struct Responder(AssertUnwindSafe<Arc<dyn Respond>>);

impl Clone for Responder {
    fn clone(&self) -> Self {
        Self(AssertUnwindSafe(self.0.0.clone()))
    }
}

impl fmt::Debug for Responder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Responder")
    }
}

/// Whose request a rate limit refused.
#[derive(Clone)]
pub(crate) struct Budget {
    pub(crate) key: Key,
    pub(crate) plan: Name,
    pub(crate) quota: Option<Quota>,
}

impl From<Budget> for Details {
    fn from(budget: Budget) -> Self {
        Self { budget: Some(budget), ..Self::default() }
    }
}

/// Without the key, which may be an API key, since errors end up in logs.
impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("plan", &self.plan).field("quota", &self.quota).finish_non_exhaustive()
    }
}

impl Rejection {
    /// Creates a refusal for your own code to return.
    ///
    /// The reason decides the HTTP status. A 429 or 503 tells the caller to retry in one second, unless you call
    /// [`with_retry_after`](Self::with_retry_after). `TimedOut` and `NotReady` mean that the backend is at fault, so
    /// layers further out count those two as failures.
    pub fn new(reason: Reason) -> Self {
        Self::by_layer(reason, const { Name::lossy("application") }, None)
    }

    /// A temporary refusal that cannot tell when it ends suggests one second.
    #[inline]
    pub(crate) fn by_layer(reason: Reason, layer: Name, retry_after: Option<Nanos>) -> Self {
        let retry_after = retry_after.or_else(|| reason.is_temporary().then_some(Nanos::SECOND));
        Self { reason, layer, retry_after, details: None }
    }

    /// Sets how long the caller should wait before trying again.
    #[must_use]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait.into()), ..self }
    }

    /// Replaces the standard wording of the response with your own.
    ///
    /// `label` becomes the `reason` field of the JSON body. `detail` becomes its `detail` field, or the gRPC message.
    /// Stats and metrics still count the refusal under its [`Reason`].
    #[must_use]
    pub fn with_problem(mut self, label: &'static str, detail: &'static str) -> Self {
        self.details.get_or_insert_default().problem = Some((label, detail));
        self
    }

    /// Replaces the status and the problem document of the HTTP response, as with a page for a browser. The response has
    /// `Retry-After` only if the status is 429 or 503. A gRPC caller gets the usual status.
    #[must_use]
    pub fn with_body(mut self, status: StatusCode, content_type: HeaderValue, body: impl Into<Bytes>) -> Self {
        self.details.get_or_insert_default().body = Some(Body { status, content_type, bytes: body.into() });
        self
    }

    pub(crate) fn take_body(&mut self) -> Option<Body> {
        self.details.as_mut()?.body.take()
    }

    /// A call that was not made, because the server would have refused it.
    pub(crate) fn throttled() -> Self {
        Self::new(Reason::Shed).with_problem(THROTTLED, "a service that this one needs is overloaded")
    }

    #[cfg(feature = "retry")]
    pub(crate) fn is_throttled(&self) -> bool {
        self.label() == THROTTLED
    }

    pub(crate) fn answered_by(mut self, layer: Arc<dyn Respond>) -> Self {
        self.details.get_or_insert_default().responder = Some(Responder(AssertUnwindSafe(layer)));
        self
    }

    pub(crate) fn take_responder(&mut self) -> Option<Arc<dyn Respond>> {
        Some(self.details.as_mut()?.responder.take()?.0.0)
    }

    pub(crate) fn own_problem(&self) -> Option<(&'static str, &'static str)> {
        self.details.as_ref()?.problem
    }

    pub(crate) fn label(&self) -> &'static str {
        self.own_problem().map_or(self.reason.as_str(), |(label, _)| label)
    }

    pub(crate) fn detail(&self) -> &'static str {
        self.own_problem().map_or(self.reason.detail(), |(_, detail)| detail)
    }

    /// Finds a rejection in `error` or among its first 32 sources.
    pub fn find<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Self> {
        causes(error).find_map(<dyn Error>::downcast_ref)
    }

    /// Returns why the request was refused.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// Returns the name of the layer that refused the request, or `application` if your own code did.
    pub fn layer(&self) -> &str {
        self.layer.as_str()
    }

    /// Returns how long to wait before trying again, or `None` if waiting will not help.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after.map(Duration::from)
    }

    /// Returns the key that a rate limit refused.
    ///
    /// For a rate limit without keys, this is the key `()`. A bearer token's key is a hash, but other keys can hold a
    /// secret, such as an API key from a header. It is `None` if another kind of layer refused the request, or if the
    /// request was refused before its key was read.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tower_weir::{Key, Quota, RateLimiter};
    ///
    /// let daily = Quota::fixed_window(1, Duration::from_secs(86_400));
    /// let limiter = RateLimiter::builder().quota(Quota::exact(5, Duration::from_secs(1))).quota(daily).build()?;
    /// limiter.try_acquire("alice", 1)?;
    ///
    /// let refused = limiter.try_acquire("alice", 1).unwrap_err();
    /// assert_eq!(refused.key(), Some(Key::from("alice")));
    /// assert_eq!(refused.plan(), Some("default"));
    /// assert_eq!(refused.quota(), Some(daily));
    /// # Ok::<(), tower::BoxError>(())
    /// ```
    pub fn key(&self) -> Option<Key> {
        Some(self.budget()?.key)
    }

    /// Returns the name of the request's rate limit plan. It is `None` whenever [`key`](Self::key) is.
    pub fn plan(&self) -> Option<&str> {
        Some(self.budget()?.plan.as_str())
    }

    /// Returns the quota that was used up, or that is too small ever to allow the request's cost.
    ///
    /// If several quotas are used up, this is the one that takes longest to allow another request.
    pub fn quota(&self) -> Option<Quota> {
        self.budget()?.quota
    }

    fn budget(&self) -> Option<&Budget> {
        self.details.as_ref()?.budget.as_ref()
    }
}

/// Two rejections are equal if they have the same reason, layer name and retry delay.
impl PartialEq for Rejection {
    fn eq(&self, other: &Self) -> bool {
        (self.reason, self.layer, self.retry_after) == (other.reason, other.layer, other.retry_after)
    }
}

impl Eq for Rejection {}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "refused by {:?}: {}", self.layer, self.detail())?;
        self.retry_after().map_or(Ok(()), |wait| write!(f, "; retry in {wait:?}"))
    }
}

impl Error for Rejection {}

/// An error and its first 32 sources. A chain of them may never end.
pub(crate) fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source()).take(33)
}
