//! What permits, refusals and users' closures may count on.

use std::error::Error;
use std::fmt;
use std::sync::{Arc, OnceLock};

use http::Response;
use tokio::time::sleep;
use tower::{Layer, Service, ServiceBuilder, ServiceExt};
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, Head, LeakyQueueLayer, Pressure, Priority,
    PriorityShedLayer, Quota, RateLimitLayer, Reason, Rejection, key,
};
use weir_tests::{Backend, SECOND, get, reason, send};

#[tokio::test(start_paused = true)]
async fn services_from_every_clone_share_one_state() {
    each_layer!(|layer, shut, expected| {
        let services = [layer.layer(Backend::default()), layer.clone().layer(Backend::default())];
        for service in &services {
            send(service, get(&[])).await.unwrap();
        }
        assert_eq!(layer.for_client().stats().admitted, 2);
        shut();
        for service in &services {
            assert_eq!(reason(&send(service, get(&[])).await.unwrap()), Some(expected));
        }
    });
}

#[tokio::test(start_paused = true)]
async fn future_dropped_before_its_first_poll_gives_back_its_slot_or_place() {
    let limit = ConcurrencyLimitLayer::builder().limit(1).queue(1, SECOND).build().unwrap();
    let mut service = limit.layer(Backend::default());
    let load = || (limit.stats().in_flight, limit.stats().waiting);
    let (running, waiting) = (service.call(get(&[])), service.call(get(&[])));
    assert_eq!(load(), (1, 1));
    drop((running, waiting));
    assert_eq!(load(), (0, 0));
    assert_eq!(service.call(get(&[])).await.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn grant_that_is_never_claimed_passes_to_the_next_waiter() {
    let limit = ConcurrencyLimitLayer::builder().limit(1).queue(2, 60 * SECOND).build().unwrap();
    let mut service = limit.layer(Backend::default());
    let running = service.call(get(&[]));
    let _never_polled = service.call(get(&[]));
    drop(running);
    sleep(30 * SECOND).await;
    assert_eq!(service.call(get(&[])).await.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn inner_refusal_spends_quota_unless_refunds_are_asked_for() {
    for (refunds, second) in [(false, Reason::RateExceeded), (true, Reason::OverConcurrency)] {
        let builder = RateLimitLayer::builder().quota(Quota::exact(1, SECOND));
        let rate = if refunds { builder.refund_inner_refusals() } else { builder }.build().unwrap();
        let service = rate.layer(ConcurrencyLimitLayer::builder().limit(0).build().unwrap().layer(Backend::default()));
        assert_eq!(reason(&send(&service, get(&[])).await.unwrap()), Some(Reason::OverConcurrency));
        assert_eq!(reason(&send(&service, get(&[])).await.unwrap()), Some(second));
    }
}

#[tokio::test(start_paused = true)]
async fn rejection_is_found_among_the_sources_of_an_error() {
    #[derive(Debug)]
    struct Wrapped(tower::BoxError);

    impl fmt::Display for Wrapped {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("the call failed")
        }
    }

    impl Error for Wrapped {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(self.0.as_ref())
        }
    }

    let breaker = CircuitBreakerLayer::builder().consecutive_failures(1).build().unwrap().for_client();
    let limit = ConcurrencyLimitLayer::builder().name("pool").limit(0).build().unwrap().for_client();
    let client = ServiceBuilder::new().layer(breaker).map_err(Wrapped).layer(limit).service(Backend::default());
    // The second refusal would be the breaker's, had it taken the first for a failure.
    for _ in 0..2 {
        let error = client.clone().oneshot(get(&[])).await.unwrap_err();
        let rejection = Rejection::find(error.as_ref()).unwrap();
        assert_eq!(rejection.to_string(), r#"refused by "pool": too many requests are in progress; retry in 1s"#);
    }
    assert_eq!(Rejection::find(&Wrapped("other".into())), None);
}

#[tokio::test(start_paused = true)]
async fn key_tables_stay_within_their_bound() {
    let by_user = || key::header("x-user");
    let rate = RateLimitLayer::builder().key(by_user()).max_keys(50).quota(Quota::exact(1, SECOND)).build().unwrap();
    let queue = LeakyQueueLayer::builder().key(by_user()).max_keys(50).rate(1, SECOND).build().unwrap();
    let workers = ConcurrencyLimitLayer::builder().key(by_user()).max_keys(50).limit_per_key(1).build().unwrap();
    for user in 0..500 {
        let request = || get(&[("x-user", &user.to_string()), ("x-takes-ms", "1000")]);
        send(&rate.layer(Backend::default()), request());
        send(&queue.layer(Backend::default()), request());
        send(&workers.layer(Backend::default()), request());
    }
    assert_eq!([rate.stats().keys, queue.stats().keys, workers.stats().keys], [50; 3]);
}

/// A closure that ran under a lock would deadlock here, since each one takes every layer's locks.
#[tokio::test(start_paused = true)]
async fn closures_may_use_the_layers_that_call_them() {
    let handles = Arc::new(OnceLock::<Box<dyn Fn() + Send + Sync>>::new());
    macro_rules! meddling {
        (|$($argument:tt $(: $type:ty)?),*| $result:expr) => {{
            let handles = handles.clone();
            move |$($argument $(: $type)?),*| {
                handles.get().unwrap()();
                $result
            }
        }};
    }
    let user = meddling!(|_: &Head<'_>| Some("ann"));
    let urgent = meddling!(|_: &Head<'_>| Priority::HIGH);
    let quota = Quota::exact(4, 60 * SECOND);
    let rate = RateLimitLayer::builder().key_fn(user.clone()).quota(quota).cost(meddling!(|_| 1));
    let rate = rate.final_cost(meddling!(|_, cost| cost)).http_refusal(meddling!(|_, _| {})).build().unwrap();
    let shed = PriorityShedLayer::builder().classify(urgent.clone()).pressure(Pressure::default()).build().unwrap();
    let breaker = CircuitBreakerLayer::builder().key_fn(user.clone()).consecutive_failures(3);
    let breaker = breaker.classify(meddling!(|_| tower_weir::circuit_breaker::Outcome::Failure));
    let breaker = breaker.on_state_change(meddling!(|_| {})).build().unwrap();
    let queue = LeakyQueueLayer::builder().key_fn(user.clone()).priority(urgent.clone()).deadline(meddling!(|_| None));
    let queue = queue.rate(10, SECOND).build().unwrap();
    let workers = ConcurrencyLimitLayer::builder().key_fn(user.clone()).priority(urgent).deadline(meddling!(|_| None));
    let workers = workers.limit(1).queue(8, 10 * SECOND).build().unwrap();
    let degrade = DegradeLayer::builder().key_fn(user).last_good(SECOND);
    let degrade = degrade.fallback(meddling!(|_, _| Response::new("[]".into()))).build().unwrap();

    let stack = (degrade, rate, shed, breaker, queue, workers);
    let service = stack.layer(Backend::default());
    let use_all = move || {
        let (degrade, rate, shed, breaker, queue, workers) = &stack;
        _ = [degrade.stats(), rate.stats(), shed.stats(), breaker.stats(), queue.stats(), workers.stats()];
        breaker.circuit("ann").unwrap().state();
        rate.set_quotas([quota]).unwrap();
        queue.set_capacity(100);
        workers.set_limit(1);
    };
    assert!(handles.set(Box::new(use_all)).is_ok());

    for reply in [(); 3].map(|()| send(&service, get(&[("x-takes-ms", "500"), ("x-status", "500")]))) {
        assert_eq!(reply.await.unwrap().headers()["x-degraded"], "fallback");
    }
    assert_eq!(send(&service, get(&[])).await.unwrap().headers()["x-degraded"], "fallback");
    assert_eq!(reason(&send(&service, get(&[])).await.unwrap()), Some(Reason::RateExceeded));
}
