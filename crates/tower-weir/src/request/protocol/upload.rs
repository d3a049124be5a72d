//! Lets the layers see how a request's body arrives.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::{Extensions, Request};
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use pin_project_lite::pin_project;
use tokio::time::Instant;

/// Wraps a request's body so that the layers further in do not blame the backend for a slow or broken upload.
///
/// The layers pass request bodies on untouched, so by themselves they cannot tell a slow client from a slow backend.
/// With this wrapper:
///
/// - A circuit breaker and an adaptive limit do not count the time spent waiting for the body.
/// - A timeout is not a failure if over half of the time went to waiting for the body.
/// - Once the body has broken, a failure is not counted, and Degrade does not replace the response.
///
/// It costs a few allocations for each request that has a body.
///
/// ```
/// use std::time::Duration;
/// use axum::{Router, body::Body, routing::post};
/// use tower::ServiceBuilder;
/// use tower_weir::{CircuitBreakerLayer, watch_upload};
///
/// let breaker = CircuitBreakerLayer::builder().timeout(Duration::from_secs(3)).build()?;
/// let guard = ServiceBuilder::new().map_request(watch_upload::<Body>).layer(breaker);
/// let app: Router = Router::new().route("/notes", post(async |note: String| note)).layer(guard);
/// # Ok::<(), tower_weir::ConfigError>(())
/// ```
pub fn watch_upload<B: Body>(mut request: Request<B>) -> Request<Upload<B>> {
    let progress = (!request.body().is_end_stream()).then(Progress::default);
    if let Some(progress) = &progress {
        request.extensions_mut().insert(progress.clone());
    }
    request.map(|body| Upload { body, reporter: progress.map(Reporter) })
}

pin_project! {
    /// The request body that [`watch_upload`] makes.
    pub struct Upload<B> {
        #[pin]
        body: B,
        reporter: Option<Reporter>,
    }
}

impl<B: Body> Body for Upload<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let polled = this.body.poll_frame(cx);
        if let Some(Reporter(progress)) = this.reporter {
            let mut state = progress.0.lock();
            state.set_waiting(polled.is_pending());
            state.is_broken |= matches!(polled, Poll::Ready(Some(Err(_))));
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<B> fmt::Debug for Upload<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upload").finish_non_exhaustive()
    }
}

#[derive(Clone, Default)]
struct Progress(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    earlier_waits: Duration,
    waiting_since: Option<Instant>,
    is_broken: bool,
}

impl State {
    fn waited(&self) -> Duration {
        self.earlier_waits + self.waiting_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn set_waiting(&mut self, is_waiting: bool) {
        (self.earlier_waits, self.waiting_since) = (self.waited(), is_waiting.then(Instant::now));
    }
}

/// The body's end of a [`Progress`]. Nobody waits for a body that was dropped.
struct Reporter(Progress);

impl Drop for Reporter {
    fn drop(&mut self) {
        self.0.0.lock().set_waiting(false);
    }
}

/// One layer's view of an upload, from when it admitted the request.
pub(super) struct Watch {
    progress: Progress,
    began: Instant,
    waited_before: Duration,
}

impl Watch {
    #[inline]
    pub(super) fn begin(extensions: &Extensions) -> Option<Box<Self>> {
        let progress = extensions.get::<Progress>()?.clone();
        let waited_before = progress.0.lock().waited();
        Some(Box::new(Self { progress, began: Instant::now(), waited_before }))
    }

    pub(super) fn waited(&self) -> Duration {
        self.progress.0.lock().waited().saturating_sub(self.waited_before)
    }

    pub(super) fn took_most_of_the_time(&self) -> bool {
        self.waited() > self.began.elapsed() / 2
    }

    pub(super) fn is_broken(&self) -> bool {
        self.progress.0.lock().is_broken
    }
}
