//! What each layer adds to a request's future and to a response's body. Both are moved several times a request.

use std::convert::Infallible;
use std::future::Ready;

use http::{Request, Response};
use tower::util::ServiceFn;
use tower::{Layer, Service};
use tower_weir::custom::CustomLayer;
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, LeakyQueueLayer, PriorityShedLayer, RateLimitLayer,
    WeirLayer,
};

type Answer = Ready<Result<Response<String>, Infallible>>;
type Backend = ServiceFn<fn(Request<()>) -> Answer>;
type Six =
    (DegradeLayer, RateLimitLayer, PriorityShedLayer, CircuitBreakerLayer, LeakyQueueLayer, ConcurrencyLimitLayer);

/// In bytes, to the future and to the response.
fn added_by<L: Layer<Backend, Service: Service<Request<()>>>>() -> (usize, usize) {
    let future = size_of::<<L::Service as Service<Request<()>>>::Future>();
    let response = size_of::<<L::Service as Service<Request<()>>>::Response>();
    (future - size_of::<Answer>(), response - size_of::<Response<String>>())
}

#[test]
fn futures_and_bodies_stay_small() {
    let table = [
        ("custom", added_by::<CustomLayer>(), (40, 8)),
        ("degrade", added_by::<DegradeLayer>(), (80, 8)),
        ("rate limit", added_by::<RateLimitLayer>(), (40, 8)),
        ("priority shed", added_by::<PriorityShedLayer>(), (40, 8)),
        ("circuit breaker", added_by::<CircuitBreakerLayer>(), (104, 8)),
        ("leaky queue", added_by::<LeakyQueueLayer>(), (32, 8)),
        ("concurrency limit", added_by::<ConcurrencyLimitLayer>(), (128, 8)),
        ("six nested", added_by::<Six>(), (424, 48)),
        ("WeirLayer", added_by::<WeirLayer>(), (312, 8)),
    ];
    let grown: Vec<_> = table.iter().filter(|(_, added, most)| added.0 > most.0 || added.1 > most.1).collect();
    assert!(grown.is_empty(), "these add more than they may: {grown:?}");
}
