//! A breaker over a backend that does as each request says.

use bytes::Bytes;
use http::Response;
use tokio::task::JoinHandle;
use tower::{Layer, Service};
use tower_weir::circuit_breaker::{CircuitBreakerBuilder, CircuitState};
use tower_weir::{
    Adaptive, CircuitBreaker, CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, HttpClient, ResponseBody,
};
use weir_tests::{Backend, SECOND, get, send};

pub(crate) type Answer = Response<ResponseBody<CircuitBreakerLayer, String>>;

pub(crate) fn builder() -> CircuitBreakerBuilder {
    CircuitBreakerLayer::builder()
}

/// The three layers that judge a backend, each set to act on a single failure.
pub(crate) struct Judges {
    degrade: DegradeLayer,
    breaker: CircuitBreakerLayer,
    limit: ConcurrencyLimitLayer,
}

/// Whether Degrade fell back, the breaker opened, and the limit shrank.
pub(crate) type Verdicts = [bool; 3];
pub(crate) const BACKENDS_FAULT: Verdicts = [true; 3];
pub(crate) const CALLERS_FAULT: Verdicts = [false; 3];

impl Judges {
    pub(crate) fn new() -> Self {
        let degrade = DegradeLayer::builder().fallback(|_, _| Response::new("spare".into()));
        let limit = ConcurrencyLimitLayer::builder().adaptive(Adaptive::aimd(60 * SECOND).initial(16));
        Self {
            degrade: degrade.grpc_fallback(|_, _| Bytes::new()).build().unwrap(),
            breaker: builder().consecutive_failures(1).build().unwrap(),
            limit: limit.build().unwrap(),
        }
    }

    pub(crate) fn server(&self) -> (DegradeLayer, CircuitBreakerLayer, ConcurrencyLimitLayer) {
        (self.degrade.clone(), self.breaker.clone(), self.limit.clone())
    }

    pub(crate) fn client(
        &self,
    ) -> (DegradeLayer<HttpClient>, CircuitBreakerLayer<HttpClient>, ConcurrencyLimitLayer<HttpClient>) {
        (self.degrade.for_client(), self.breaker.for_client(), self.limit.for_client())
    }

    pub(crate) fn verdicts(&self) -> Verdicts {
        [
            self.degrade.stats().degraded > 0,
            self.breaker.state() == CircuitState::Open,
            self.limit.stats().limit < Some(16),
        ]
    }
}

pub(crate) struct Rig {
    pub(crate) breaker: CircuitBreakerLayer,
    pub(crate) backend: Backend,
    pub(crate) service: CircuitBreaker<Backend>,
}

impl Rig {
    pub(crate) fn new(builder: CircuitBreakerBuilder) -> Self {
        let (breaker, backend) = (builder.build().unwrap(), Backend::default());
        Self { service: breaker.layer(backend.clone()), breaker, backend }
    }

    /// A breaker that two failures have just opened.
    pub(crate) async fn tripped(builder: CircuitBreakerBuilder) -> Self {
        let rig = Self::new(builder.minimum_calls(2));
        rig.calls(2, "500").await;
        assert_eq!(rig.state(), CircuitState::Open);
        rig
    }

    pub(crate) fn state(&self) -> CircuitState {
        self.breaker.state()
    }

    pub(crate) async fn call(&self, headers: &[(&str, &str)]) -> Answer {
        self.service.clone().call(get(headers)).await.unwrap()
    }

    /// Makes calls one after another, and tells how many reached the backend.
    pub(crate) async fn calls(&self, count: usize, status: &str) -> usize {
        let before = self.backend.calls();
        for _ in 0..count {
            self.call(&[("x-status", status)]).await;
        }
        self.backend.calls() - before
    }

    pub(crate) fn start(&self, millis: &str, status: &str) -> JoinHandle<Answer> {
        send(&self.service, get(&[("x-takes-ms", millis), ("x-status", status)]))
    }
}
