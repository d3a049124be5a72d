//! A breaker over a backend that does as each request says.

use http::Response;
use tokio::task::JoinHandle;
use tower::{Layer, Service};
use tower_weir::circuit_breaker::{CircuitBreakerBuilder, CircuitState};
use tower_weir::{CircuitBreaker, CircuitBreakerLayer, ResponseBody};
use weir_tests::{Backend, get, send};

pub(crate) type Answer = Response<ResponseBody<CircuitBreakerLayer, String>>;

pub(crate) fn builder() -> CircuitBreakerBuilder {
    CircuitBreakerLayer::builder()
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
