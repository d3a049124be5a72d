//! A store of the kind that a user can write, with a switch to break it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use http::Response;
use tokio::time::{Instant, sleep};
use tower::Layer;
use tower_weir::rate_limit::{RateLimitBuilder, RateLimiterBuilder};
use tower_weir::store::{Algorithm, Answer, Call, Outcome, Record, Store, StoreFuture};
use tower_weir::{Quota, RateLimitLayer, RateLimiter, key};
use weir_tests::{Backend, get, send};

pub(crate) const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Condition {
    #[default]
    Healthy,
    /// It decides at once, and its answer takes this long.
    Distant(Duration),
    Failing,
    FailingOnPlan(&'static str),
    Hanging,
    HangingFor(&'static str),
    Babbling,
}

#[derive(Clone)]
pub(crate) struct Shelf {
    records: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    condition: Arc<Mutex<Condition>>,
    started: Instant,
    keeps_buckets: bool,
}

impl Shelf {
    pub(crate) fn new() -> Self {
        weir_tests::log::start();
        Self { records: Arc::default(), condition: Arc::default(), started: Instant::now(), keeps_buckets: true }
    }

    pub(crate) fn without_buckets() -> Self {
        Self { keeps_buckets: false, ..Self::new() }
    }

    pub(crate) fn set(&self, condition: Condition) {
        *self.condition.lock().unwrap() = condition;
    }

    pub(crate) fn values(&self) -> Vec<Vec<u8>> {
        self.records.lock().unwrap().values().cloned().collect()
    }

    /// One process's layer, keyed by `x-user`.
    pub(crate) fn layer(&self, quota: Quota) -> RateLimitBuilder {
        per_user(quota).store(self.clone())
    }

    pub(crate) fn limiter(&self, quota: Quota) -> RateLimiterBuilder {
        RateLimiter::builder().name("api").quota(quota).store(self.clone())
    }

    fn decide(&self, call: &Call) -> Answer {
        let (mut records, name) =
            (self.records.lock().unwrap(), format!("{:?}", (call.limit(), call.plan(), call.key())));
        let mut record = records.get(&name).map_or_else(Record::default, |bytes| Record::from_bytes(bytes).unwrap());
        let answer = record.apply(call, SystemTime::UNIX_EPOCH + self.started.elapsed());
        if record.is_changed() {
            records.insert(name, record.to_bytes());
        }
        answer
    }
}

impl Store for Shelf {
    fn check(&self, quota: &Quota) -> Result<(), String> {
        match quota.algorithm() {
            Algorithm::TokenBucket { .. } if !self.keeps_buckets => Err("is a bucket; use a window".into()),
            _ => Ok(()),
        }
    }

    fn call(&self, call: Call) -> StoreFuture {
        let (shelf, condition) = (self.clone(), *self.condition.lock().unwrap());
        Box::pin(async move {
            match condition {
                Condition::Failing => return Err("out of order".into()),
                Condition::FailingOnPlan(plan) if call.plan() == plan => return Err("out of order".into()),
                Condition::Babbling => return Ok(Answer::new(Outcome::Done, Vec::new())),
                Condition::Hanging => std::future::pending().await,
                Condition::HangingFor(user) if call.key().ends_with(user.as_bytes()) => std::future::pending().await,
                _ => {}
            }
            let answer = shelf.decide(&call);
            match condition {
                Condition::Distant(delay) => sleep(delay).await,
                _ => tokio::task::yield_now().await,
            }
            Ok(answer)
        })
    }
}

pub(crate) fn per_user(quota: Quota) -> RateLimitBuilder {
    RateLimitLayer::builder().name("api").key(key::header("x-user")).quota(quota)
}

pub(crate) async fn reply(layer: &RateLimitLayer, headers: &[(&str, &str)]) -> Response<()> {
    send(&layer.layer(Backend::default()), get(headers)).await.unwrap().map(drop)
}

/// The status of one request, and how many milliseconds it took.
pub(crate) async fn timed(layer: &RateLimitLayer, user: &str) -> (u16, u128) {
    let sent = Instant::now();
    (reply(layer, &[("x-user", user)]).await.status().as_u16(), sent.elapsed().as_millis())
}

/// The statuses of requests from one user, sent one after another.
pub(crate) async fn statuses(layer: &RateLimitLayer, user: &str, count: usize) -> Vec<u16> {
    let mut statuses = Vec::new();
    for _ in 0..count {
        statuses.push(timed(layer, user).await.0);
    }
    statuses
}
