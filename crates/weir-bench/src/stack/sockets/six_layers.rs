//! All six layers as a shop would set them, but with limits that the load never reaches.

use std::time::Duration;

use axum::Router;
use http::Response;
use tower::ServiceBuilder;
use tower_weir::degrade::DegradeBuilder;
use tower_weir::rate_limit::RateLimitBuilder;
use tower_weir::{
    AnyLayer, CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, Enforcement, Head, LeakyQueueLayer, Priority,
    PriorityShedLayer, Quota, RateLimitLayer, Stats, key,
};
use tower_weir_policy::Policy;

use crate::Outcome;

const SECOND: Duration = Duration::from_secs(1);

pub(super) struct SixLayers {
    degrade: DegradeLayer,
    per_user: RateLimitLayer,
    shed: PriorityShedLayer,
    breaker: CircuitBreakerLayer,
    queue: LeakyQueueLayer,
    workers: ConcurrencyLimitLayer,
}

impl SixLayers {
    pub(super) fn usual() -> Outcome<Self> {
        let per_user = RateLimitLayer::builder()
            .quota(Quota::sliding_window(1000, 5 * SECOND, 10))
            .quota(Quota::fixed_window(100_000, 86_400 * SECOND));
        Self::with(DegradeLayer::builder(), per_user)
    }

    /// The cheapest quota, and a fallback that reads nothing of the request.
    pub(super) fn frugal() -> Outcome<Self> {
        let per_user = RateLimitLayer::builder().quota(Quota::token_bucket(1, SECOND).burst(1000));
        Self::with(DegradeLayer::builder().fallback_reads([]), per_user)
    }

    fn with(degrade: DegradeBuilder, per_user: RateLimitBuilder) -> Outcome<Self> {
        let per_user = per_user.key(key::header("x-user-id")).build()?;
        let queue = LeakyQueueLayer::builder().rate(10_000_000, SECOND).capacity(1000).max_wait(2 * SECOND).build()?;
        let workers = ConcurrencyLimitLayer::builder().limit(64).queue(256, SECOND / 5).build()?;
        let shed = PriorityShedLayer::builder()
            .pressure(queue.pressure().max(workers.pressure()))
            .classify(by_path)
            .build()?;
        let degrade = degrade.pressure(workers.pressure()).fallback(|_, _| Response::new("[]".into())).build()?;
        let breaker = CircuitBreakerLayer::builder().minimum_calls(10).slow_call(3 * SECOND).build()?;
        Ok(Self { degrade, per_user, shed, breaker, queue, workers })
    }

    /// They decide nothing, which leaves the cost of being there.
    pub(super) fn switched_off(self) -> Self {
        self.all().iter().for_each(|layer| layer.set_enforcement(Enforcement::Off));
        self
    }

    pub(super) fn all(&self) -> [AnyLayer; 6] {
        let Self { degrade, per_user, shed, breaker, queue, workers } = self;
        [degrade.into(), per_user.into(), shed.into(), breaker.into(), queue.into(), workers.into()]
    }

    pub(super) fn mount(&self, app: Router) -> Router {
        let protection = ServiceBuilder::new()
            .layer(self.degrade.clone())
            .layer(self.per_user.clone())
            .layer(self.shed.clone())
            .layer(self.breaker.clone())
            .layer(self.queue.clone())
            .layer(self.workers.clone());
        app.layer(protection)
    }
}

/// The usual six, as the stack `shop` of a policy.
pub(super) fn policy() -> Outcome<Policy> {
    let names = Policy::builder().priority("by_path", by_path).fallback("empty", |_, _| Response::new("[]".into()));
    Ok(names.key("user", key::header("x-user-id")).load(include_str!("six_layers.toml"))?)
}

fn by_path(head: &Head<'_>) -> Priority {
    if head.uri().path() == "/checkout" { Priority::HIGH } else { Priority::NORMAL }
}

/// Every request went through each of six layers, and none waited.
pub(super) fn check_all_admitted(layers: &[AnyLayer], requests: u64) -> Outcome {
    let all: Vec<Stats> = layers.iter().map(AnyLayer::stats).collect();
    match all.iter().filter(|stats| (stats.admitted, stats.waited) == (requests, 0)).count() {
        6 => Ok(()),
        _ => Err(format!("not all six layers admitted all {requests} requests at once: {all:?}").into()),
    }
}
