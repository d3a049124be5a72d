//! What the tests of this target share.

use std::fmt::Debug;
use std::time::Duration;

use http::{Request, Response};
use tokio::time::Instant;
use tower::{Layer, Service};
use tower_weir::rate_limit::RateLimitBuilder;
use tower_weir::{Key, Quota, RateLimitLayer, RateLimiter, key};
use weir_tests::{Backend, get};

pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const DAY: Duration = Duration::from_secs(86_400);

pub(crate) fn limiter(quotas: impl IntoIterator<Item = Quota>) -> RateLimiter {
    quotas.into_iter().fold(RateLimiter::builder(), |builder, quota| builder.quota(quota)).build().unwrap()
}

/// A rate limit keyed by `x-user`.
pub(crate) fn per_user(quota: Quota) -> RateLimitBuilder {
    RateLimitLayer::builder().key(key::header("x-user")).quota(quota)
}

pub(crate) fn from_user(user: &str) -> Request<()> {
    get(&[("x-user", user)])
}

/// One quota of each algorithm that lets `count` through at once, and no more.
pub(crate) fn strict_quotas(count: u64, period: Duration) -> [Quota; 4] {
    [
        Quota::token_bucket(count, period),
        Quota::exact(count, period),
        Quota::fixed_window(count, period),
        Quota::sliding_window(count, period, 10),
    ]
}

pub(crate) fn all_quotas(count: u64, period: Duration) -> impl Iterator<Item = Quota> {
    strict_quotas(count, period)
        .into_iter()
        .chain([Quota::smooth(count, period), Quota::warming_up(count, period, period)])
}

/// How many of `tries` pass at this instant.
pub(crate) fn passes(limiter: &RateLimiter, key: impl Into<Key>, tries: usize) -> usize {
    let key = key.into();
    (0..tries).filter(|_| limiter.try_acquire(key, 1).is_ok()).count()
}

/// A layer that answers over a [`Backend`].
pub(crate) trait Front {
    /// Calls now. The future gives the response's head, and how long it took.
    fn ask(&self, request: Request<()>) -> tokio::task::JoinHandle<(Response<()>, Duration)>;

    async fn reply(&self, request: Request<()>) -> Response<()> {
        self.ask(request).await.unwrap().0
    }

    /// The statuses of these requests, sent one after another.
    async fn statuses<const N: usize>(&self, requests: [Request<()>; N]) -> Vec<u16> {
        let mut statuses = Vec::new();
        for request in requests {
            statuses.push(self.reply(request).await.status().as_u16());
        }
        statuses
    }
}

impl<L, B> Front for L
where
    L: Layer<Backend, Service: Service<Request<()>, Response = Response<B>, Error: Debug, Future: Send + 'static>>,
{
    fn ask(&self, request: Request<()>) -> tokio::task::JoinHandle<(Response<()>, Duration)> {
        let (sent, reply) = (Instant::now(), self.layer(Backend::default()).call(request));
        tokio::spawn(async move { (reply.await.unwrap().map(drop), sent.elapsed()) })
    }
}

/// Each reply's status, and its wait in milliseconds.
pub(crate) async fn outcomes(
    replies: impl IntoIterator<Item = tokio::task::JoinHandle<(Response<()>, Duration)>>,
) -> Vec<(u16, u128)> {
    let replies = futures_util::future::try_join_all(replies).await.unwrap();
    replies.into_iter().map(|(response, wait)| (response.status().as_u16(), wait.as_millis())).collect()
}

/// The awkward rates, each with a number of requests that takes at least two seconds.
pub(crate) const RATES: [(u64, Duration, u64); 4] = [
    (1500, Duration::from_secs(1), 6000),
    (2100, Duration::from_secs(1), 8400),
    (80_000, Duration::from_secs(1), 160_000),
    (7, MINUTE, 70),
];

#[track_caller]
pub(crate) fn assert_rate(done: u64, took: Duration, count: u64, period: Duration, what: impl Debug) {
    let share = done as f64 / took.as_secs_f64() / (count as f64 / period.as_secs_f64());
    assert!((share - 1.0).abs() <= 0.001, "{what:?} ran at {share} of {count} in {period:?}");
}

pub(crate) const NANOSECOND: Duration = Duration::from_nanos(1);

/// How long `"key"` is told to wait for a `cost` that does not fit now.
#[track_caller]
pub(crate) fn wait_for(limiter: &RateLimiter, cost: u64) -> Duration {
    limiter.try_acquire("key", cost).unwrap_err().retry_after().unwrap()
}

/// A limiter on which `"key"` has just spent `cost`.
#[track_caller]
pub(crate) fn having_spent(cost: u64, quota: Quota) -> RateLimiter {
    let limiter = limiter([quota]);
    limiter.try_acquire("key", cost).unwrap();
    limiter
}
