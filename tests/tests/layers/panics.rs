//! A panic in a hook or in a custom decision costs its own request, and nothing else.

use std::fmt::Debug;
use std::panic::resume_unwind;

use http::{Request, Response};
use tokio::task::JoinHandle;
use tower::{Layer, Service, ServiceExt};
use tower_weir::custom::{Admit, Arrival, CustomLayer, Decision};
use tower_weir::{CircuitBreakerLayer, ConcurrencyLimitLayer, Enforcement, Head, Reason, Rejection, WeirLayer, key};
use weir_tests::{Backend, SECOND, get, reason, settle};

use crate::hooks::refusing_layers;

fn panic_if_asked(head: &Head<'_>) {
    if head.headers().contains_key("x-panic") {
        // Unlike `panic!`, this prints nothing.
        resume_unwind(Box::new(()));
    }
}

fn hook(_: &Rejection, head: &Head<'_>, _: Enforcement) {
    panic_if_asked(head);
}

struct Fragile;

impl Admit for Fragile {
    fn admit(&self, arrival: &Arrival<'_>) -> Decision {
        panic_if_asked(arrival.head());
        Decision::admit()
    }
}

/// Calls in a task too, so that a panic in `call` stays there. Gives the reason for a refusal.
fn spawn<S, B>(service: &S, headers: &[(&str, &str)]) -> JoinHandle<Option<Reason>>
where
    S: Service<Request<()>, Response = Response<B>, Error: Debug, Future: Send> + Clone + Send + 'static,
{
    let reply = service.clone().oneshot(get(&[headers, &[("x-id", "ann")]].concat()));
    tokio::spawn(async move { reason(&reply.await.unwrap()) })
}

fn one_slot() -> ConcurrencyLimitLayer {
    ConcurrencyLimitLayer::builder().key(key::header("x-id")).limit(1).limit_per_key(1).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn layer_goes_on_deciding_after_its_hook_panics() {
    for enforcement in [Enforcement::Enforce, Enforcement::Shadow] {
        for (layer, expected) in refusing_layers(hook) {
            layer.set_enforcement(enforcement);
            let outer = one_slot();
            let service = (&outer, WeirLayer::new().with(layer.clone())).layer(Backend::default());
            assert!(spawn(&service, &[("x-panic", "")]).await.unwrap_err().is_panic());
            let refusal = spawn(&service, &[]).await.unwrap();
            assert_eq!(refusal, (enforcement == Enforcement::Enforce).then_some(expected), "{layer:?}");
            let stats = layer.stats();
            assert_eq!((stats.refused + stats.would_refuse, stats.in_flight, outer.stats().in_flight), (2, 0, 0));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn stack_returns_the_slots_that_it_held_when_a_hook_panics() {
    for (timeout, queue) in [(60 * SECOND, 0), (60 * SECOND, 1), (SECOND / 2, 1)] {
        // The hook is called at once, or after the wait in the queue, or at the breaker's timeout.
        let breaker = CircuitBreakerLayer::builder().timeout(timeout).on_refusal(hook).build().unwrap();
        let inner = ConcurrencyLimitLayer::builder().limit(1).queue(queue, SECOND).on_refusal(hook).build().unwrap();
        let (outer, job) = (one_slot(), spawn(&inner.layer(Backend::default()), &[("x-takes-ms", "5000")]));
        settle().await;
        let service = WeirLayer::new().with(breaker).with(&outer).with(&inner).layer(Backend::default());
        assert!(spawn(&service, &[("x-panic", "")]).await.unwrap_err().is_panic());
        assert_eq!((outer.stats().in_flight, inner.stats().in_flight, inner.stats().waiting), (0, 1, 0));
        job.await.unwrap();
        assert_eq!(spawn(&service, &[]).await.unwrap(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn custom_decision_that_panics_takes_no_slot() {
    let (custom, outer, inner) = (CustomLayer::builder("fragile").build(Fragile).unwrap(), one_slot(), one_slot());
    let service = (&outer, WeirLayer::new().with(&custom).with(&inner)).layer(Backend::default());
    for enforcement in [Enforcement::Enforce, Enforcement::Shadow] {
        custom.set_enforcement(enforcement);
        assert!(spawn(&service, &[("x-panic", "")]).await.unwrap_err().is_panic());
        assert_eq!((outer.stats().in_flight, inner.stats().in_flight), (0, 0));
        assert_eq!(spawn(&service, &[]).await.unwrap(), None);
    }
    assert_eq!((custom.stats().admitted, custom.stats().refused), (2, 0));
}
