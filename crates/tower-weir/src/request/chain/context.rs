//! The request that a service is working for, as the calls that it makes can find it.

use std::cell::RefCell;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use http::{Extensions, HeaderMap};
use parking_lot::{Mutex, MutexGuard};
use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::baggage::Standing;
use super::cutoff::Cutoff;
use crate::base::clock::Nanos;
use crate::request::deadline::Deadline;
use crate::request::priority::Priority;
use crate::request::protocol::grpc;

thread_local! {
    /// Set only during one `call` or `poll`, so it never reaches another task.
    static CURRENT: RefCell<Option<Context>> = const { RefCell::new(None) };
}

/// The priority, cohort and deadline of the request that is being handled.
///
/// An [`InboundLayer`](crate::chain::InboundLayer) makes the context current while the handler runs, and an
/// [`OutboundLayer`](crate::chain::OutboundLayer) sends it with each call that the handler makes. A task that you spawn
/// starts without a context, so pass it in:
///
/// ```
/// use tower_weir::chain::Context;
///
/// # async fn call_another_service() {}
/// async fn handler() {
///     let task = tokio::spawn(Context::current().scope(call_another_service()));
/// #   drop(task);
/// }
/// ```
///
/// The task's calls are refused once the request's deadline has passed. So do not pass the context to work that must
/// outlast the request.
#[derive(Clone, Default)]
pub struct Context(Arc<Shared>);

#[derive(Default)]
struct Shared {
    deadline: Option<Deadline>,
    is_inherited: bool,
    has_listeners: bool,
    notes: Mutex<Notes>,
}

/// What the layers learn on the request's way.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) standing: Standing,
    /// What the caller is to be told. `None` until a shedder has seen the request.
    pub(crate) cutoff: Option<Cutoff>,
    /// Whether callers are holding requests back for this service's own sake.
    pub(crate) hides_demand: bool,
    /// Whether it has passed the cut-off that this service told.
    pub(crate) is_invited: bool,
    /// A stranger's `grpc-timeout`, which a proxy may copy to its calls.
    pub(crate) strangers_timeout: Option<Duration>,
    pub(crate) downstream: Downstream,
    /// Whether a call has failed that was this service's to retry, or one's further down.
    pub(crate) forbids_retry: bool,
    /// Whether a fallback answers if the request is shed from here on. A caller that held it back would lose that.
    pub(crate) has_fallback: bool,
}

/// The time for which the request has waited on services that shed for themselves.
#[derive(Default)]
pub(crate) struct Downstream {
    pub(crate) total: Nanos,
    last_reply: Option<Instant>,
}

impl Downstream {
    /// Calls that overlap count once.
    pub(crate) fn add_call(&mut self, sent: Instant) {
        let now = Instant::now();
        let from = self.last_reply.replace(now).map_or(sent, |last| last.max(sent));
        self.total = Nanos(self.total.0.saturating_add(Nanos::from(now.saturating_duration_since(from)).0));
    }
}

impl Context {
    /// `inherited` is what a trusted caller said. `has_listeners` is whether any caller is told this service's cut-off.
    pub(crate) fn new(
        inherited: Standing,
        own: Option<Priority>,
        deadline: Option<Deadline>,
        has_listeners: bool,
    ) -> Self {
        let standing = Standing { priority: inherited.priority.or(own), ..inherited };
        let notes = Mutex::new(Notes { standing, ..Notes::default() });
        Self(Arc::new(Shared { deadline, is_inherited: inherited.priority.is_some(), has_listeners, notes }))
    }

    /// Returns the context of the request that this code is handling. Outside a request, it returns an empty context.
    pub fn current() -> Self {
        Self::find(&Extensions::new()).unwrap_or_default()
    }

    /// A request that is passed on whole has its context with it, even in another task.
    pub(crate) fn find(extensions: &Extensions) -> Option<Self> {
        extensions.get().cloned().or_else(|| CURRENT.try_with(|current| current.borrow().clone()).ok()?)
    }

    /// Wraps `future` so that this context is the current one whenever the future is polled.
    pub fn scope<F: IntoFuture>(self, future: F) -> Scoped<F::IntoFuture> {
        Scoped { context: self, future: future.into_future() }
    }

    /// Returns the request's priority.
    pub fn priority(&self) -> Priority {
        self.notes().standing.priority.unwrap_or_default()
    }

    /// Returns the time at which the request's caller stops waiting, if that is known.
    pub fn deadline(&self) -> Option<Deadline> {
        self.0.deadline
    }

    /// Returns the headers that carry this context, for a client that cannot use a tower layer.
    ///
    /// The headers include the time left at this moment, so create them again for each call. Send them only to your own
    /// services.
    pub fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        self.notes().standing.write_to(&mut headers);
        self.deadline().inspect(|deadline| grpc::set_timeout(&mut headers, deadline.time_left()));
        headers
    }

    pub(crate) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.notes.lock()
    }

    /// Whether a caller has given the priority.
    pub(crate) fn is_inherited(&self) -> bool {
        self.0.is_inherited
    }

    pub(crate) fn has_listeners(&self) -> bool {
        self.0.has_listeners
    }

    #[inline(never)]
    pub(crate) fn enter(&self) -> Scope {
        Scope(CURRENT.try_with(|current| current.replace(Some(self.clone()))).ok().flatten())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Context");
        fields.field("priority", &self.priority()).field("deadline", &self.deadline()).finish_non_exhaustive()
    }
}

/// Restores the context that was current before, even after a panic.
pub(crate) struct Scope(Option<Context>);

impl Drop for Scope {
    fn drop(&mut self) {
        _ = CURRENT.try_with(|current| current.replace(self.0.take()));
    }
}

pin_project! {
    /// The future that [`Context::scope`] returns.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Scoped<F> {
        context: Context,
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let _scope = this.context.enter();
        this.future.poll(cx)
    }
}
