//! Decides whether to send a request again, and after how long.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Request, Response};
use parking_lot::Mutex;
use tokio::time::{Sleep, sleep};
use tower::retry::Policy;
use tower::retry::budget::{Budget, TpsBudget};

use super::ReplayBody;
use super::retryable_failure::{Reach, RetryableFailure};
use crate::base::clock::Nanos;
use crate::request::chain::{Context, Retried};
use crate::request::protocol::{BoxError, Delay, Flavor, Head, HeadFn, HttpServer, grpc};

/// A stated wait is stretched by up to this share, so that clients that were refused together return apart.
const SPREAD: f64 = 0.2;

/// A retry policy's counters since it was built.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RetryStats {
    /// Requests that callers made, not counting retries.
    pub calls: u64,
    /// Retries that were made.
    pub retries: u64,
    /// Retries that were skipped because the retry budget was used up.
    pub over_budget: u64,
    /// Retries that were skipped because the request's body had exceeded `max_body_bytes`, or had failed.
    pub body_lost: u64,
}

pub(super) struct Settings {
    pub(super) max_attempts: u32,
    pub(super) backoff: Duration,
    pub(super) max_wait: Duration,
    pub(super) max_body_bytes: usize,
    pub(super) trusts_refusals: bool,
    pub(super) is_repeatable: HeadFn<HttpServer, bool>,
}

struct State {
    settings: Settings,
    budget: TpsBudget,
    stats: Mutex<RetryStats>,
}

/// A layer that retries HTTP and gRPC calls when that is safe. The [module](crate::retry) has an example.
///
/// All clones share one retry budget. As a layer, it accepts any request body and any error type. It is also a
/// [`Policy`] for `tower::retry`, around a service that takes a [`ReplayBody`] and fails with a `BoxError`.
#[derive(Clone)]
pub struct RetryPolicy {
    state: Arc<State>,
    /// tower clones the policy for each request, so this counts for one request.
    retries_made: u32,
}

impl RetryPolicy {
    pub(super) fn new(settings: Settings, budget: TpsBudget) -> Self {
        Self { state: Arc::new(State { settings, budget, stats: Mutex::default() }), retries_made: 0 }
    }

    /// Returns the counters of this policy and all its clones.
    pub fn stats(&self) -> RetryStats {
        self.state.stats.lock().clone()
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.state.settings
    }

    fn is_safe<B>(&self, reach: Reach, request: &Request<ReplayBody<B>>) -> bool {
        match reach {
            // If the body was read, the request went out and a later step was stopped, such as following a redirect.
            Reach::Stopped if !request.body().may_have_been_sent(request.headers()) => true,
            Reach::Refused if self.settings().trusts_refusals => true,
            Reach::Stopped | Reach::Refused | Reach::Unknown => (self.settings().is_repeatable)(&request.into()),
        }
    }

    /// `None` if the server asks for longer than `max_wait`: coming back early would only be refused again.
    fn wait(&self, delay: Delay) -> Option<Duration> {
        let Settings { backoff, max_wait, .. } = *self.settings();
        let ceiling = backoff.saturating_mul(2_u32.saturating_pow(self.retries_made)).min(max_wait);
        let random_part = |span: Duration, most: f64| Duration::from(Nanos::from(span).scaled(most * fastrand::f64()));
        let backoff = ceiling.saturating_sub(random_part(ceiling, 0.5));
        match delay {
            Delay::Unstated => Some(backoff),
            Delay::AtLeast(asked) | Delay::Exactly(asked) if asked > max_wait => None,
            Delay::AtLeast(asked) => Some(asked.saturating_add(random_part(asked, SPREAD)).clamp(backoff, max_wait)),
            Delay::Exactly(asked) => Some(asked),
        }
    }

    /// Pays for a retry, and gives it the body. The earlier attempt keeps its body unless the retry is certain.
    fn commit<B>(&self, body: &mut ReplayBody<B>) -> bool {
        if body.can_replay() && !self.state.budget.withdraw() {
            self.state.stats.lock().over_budget += 1;
            return false;
        }
        let goes_ahead = body.take_over();
        let mut stats = self.state.stats.lock();
        stats.retries += u64::from(goes_ahead);
        stats.body_lost += u64::from(!goes_ahead);
        goes_ahead
    }
}

impl<B, R> Policy<Request<ReplayBody<B>>, Response<R>, BoxError> for RetryPolicy {
    type Future = Sleep;

    fn retry(
        &mut self,
        request: &mut Request<ReplayBody<B>>,
        result: &mut Result<Response<R>, BoxError>,
    ) -> Option<Sleep> {
        let (failure, context) = (RetryableFailure::of(result)?, Context::find(request.extensions()));
        // Retries at each hop would multiply. So the caller hears that this one was ours, and we leave the caller's to it.
        let is_callers_retry = context.as_ref().is_some_and(|context| {
            let mut notes = context.notes();
            notes.forbids_retry = true;
            notes.standing.is_retry
        });
        let is_last = self.retries_made + 1 >= self.settings().max_attempts;
        if is_callers_retry || is_last || !self.is_safe(failure.reach, request) {
            return None;
        }
        let deadline = Head::from(&*request).deadline().into_iter().chain(context.and_then(|it| it.deadline())).min();
        let wait = self.wait(failure.delay)?;
        let time_left = deadline.map(|deadline| deadline.time_left().saturating_sub(wait));
        if time_left == Some(Duration::ZERO) || !self.commit(request.body_mut()) {
            return None;
        }
        self.retries_made += 1;
        request.extensions_mut().insert(Retried);
        if Flavor::of(request.headers()) != Flavor::Http {
            mark_grpc_retry(request.headers_mut(), self.retries_made, time_left);
        }
        Some(sleep(wait))
    }

    fn clone_request(&mut self, request: &Request<ReplayBody<B>>) -> Option<Request<ReplayBody<B>>> {
        if self.retries_made == 0 {
            self.state.stats.lock().calls += 1;
            self.state.budget.deposit();
        }
        if self.retries_made + 1 >= self.settings().max_attempts {
            return None;
        }
        let head = Head::from(request);
        let mut copy = Request::from_parts(head.to_parts(), request.body().spare());
        // `grpc-timeout` counts from the first attempt, so fix the moment that it means.
        if let Some(deadline) = head.deadline() {
            copy.extensions_mut().insert(deadline);
        }
        Some(copy)
    }
}

/// A header map that is full stays as it is.
fn mark_grpc_retry(headers: &mut HeaderMap, earlier_attempts: u32, time_left: Option<Duration>) {
    _ = headers.try_insert("grpc-previous-rpc-attempts", earlier_attempts.into());
    time_left.inspect(|&time_left| grpc::set_timeout(headers, time_left));
}

impl fmt::Debug for RetryPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RetryPolicy").field(&self.stats()).finish()
    }
}
