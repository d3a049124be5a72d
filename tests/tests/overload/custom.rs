use std::sync::{Arc, Barrier, Mutex, OnceLock};

use futures_util::FutureExt;
use tower::{Layer, Service, service_fn};
use tower_weir::concurrency_limit::{Algorithm, Outcome, Sample};
use tower_weir::{Adaptive, ConcurrencyLimitLayer, Priority};
use weir_tests::{Backend, MILLISECOND, SECOND, get, send, settle};

use crate::crowd::{Served, taking};

struct Rule<F>(F);

impl<F: FnMut(f64, &Sample) -> f64 + Send + Sync + 'static> Algorithm for Rule<F> {
    fn update(&mut self, limit: f64, sample: &Sample) -> f64 {
        (self.0)(limit, sample)
    }
}

fn rule(update: impl FnMut(f64, &Sample) -> f64 + Send + Sync + 'static) -> Adaptive<impl Algorithm> {
    Adaptive::custom(Rule(update)).min(2).initial(4).max(10)
}

fn layer(adaptive: Adaptive<impl Algorithm>) -> ConcurrencyLimitLayer {
    ConcurrencyLimitLayer::builder().adaptive(adaptive).queue(10, 60 * SECOND).build().unwrap()
}

/// Ends one call, and gives the limit after it.
fn limit_after_a_call(layer: &ConcurrencyLimitLayer) -> usize {
    layer.layer(Backend::default()).call(get(&[])).now_or_never().unwrap().unwrap();
    layer.stats().limit.unwrap()
}

#[test]
fn the_built_in_kinds_are_still_plain_values() {
    let (adaptive, aimd): (Adaptive, Adaptive) = (Adaptive::default(), Adaptive::aimd(SECOND));
    assert_eq!([adaptive, adaptive, aimd].map(|kind| kind == adaptive), [true, true, false]);
    assert!(ConcurrencyLimitLayer::builder().adaptive(Default::default()).build().unwrap().is_adaptive());
}

#[tokio::test(start_paused = true)]
async fn an_algorithm_hears_each_call_that_says_something_of_the_backend() {
    let (sender, samples) = std::sync::mpsc::channel();
    let layer = layer(rule(move |limit, sample| {
        sender.send((sample.outcome(), sample.latency(), sample.in_flight())).unwrap();
        limit
    }));
    let service = layer.layer(Backend::default());
    let (good, failed) =
        (send(&service, taking(10)), send(&service, get(&[("x-takes-ms", "20"), ("x-status", "500")])));
    tokio::time::timeout(30 * MILLISECOND, service.clone().call(taking(1000))).await.err().unwrap();
    tokio::try_join!(good, failed).unwrap();
    let refusing = ConcurrencyLimitLayer::builder().limit(0).build().unwrap().layer(Backend::default());
    layer.layer(refusing).call(get(&[])).await.unwrap();
    let expected = [(Outcome::Success, 10, 1), (Outcome::Failure, 20, 2), (Outcome::Cancelled, 30, 3)];
    let expected = expected.map(|(outcome, millis, in_flight)| (outcome, millis * MILLISECOND, in_flight));
    assert_eq!(samples.try_iter().collect::<Vec<_>>(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_raised_limit_starts_waiters() {
    let layer = layer(rule(|_, _| 7.0));
    let service = layer.layer(Backend::default());
    let first = service.fate(taking(10));
    let _rest: Vec<_> = (0..9).map(|_| service.fate(taking(1000))).collect();
    first.await.unwrap();
    settle().await;
    assert_eq!((layer.stats().in_flight, layer.stats().waiting), (7, 2));
}

#[test]
fn fractions_add_up() {
    let layer = layer(rule(|limit, _| limit + 0.5));
    assert_eq!([(); 4].map(|()| limit_after_a_call(&layer)), [4, 5, 5, 6]);
}

#[test]
fn nonsense_is_clamped_and_a_panic_changes_nothing() {
    let mut answers =
        [0.0, usize::MAX as f64, f64::NAN, -1.0, f64::INFINITY].map(Some).into_iter().chain([None, Some(3.0)]);
    let layer = layer(rule(move |_, _| answers.next().flatten().expect("a panic on purpose")));
    assert_eq!([(); 7].map(|()| limit_after_a_call(&layer)), [2, 10, 10, 2, 10, 10, 3]);
    assert_eq!(layer.stats().in_flight, 0);
}

#[tokio::test]
async fn a_panic_while_a_request_unwinds_leaks_no_slot() {
    let heard = Arc::new(OnceLock::new());
    let hears = heard.clone();
    let layer = layer(rule(move |_, sample| {
        hears.get_or_init(|| (sample.outcome(), std::thread::panicking()));
        panic!("in the algorithm")
    }));
    let handler =
        service_fn(async |_: http::Request<()>| -> Result<http::Response<String>, ()> { panic!("in the handler") });
    let call = layer.layer(handler).call(get(&[]));
    let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| call.now_or_never()));
    assert_eq!(unwound.err().unwrap().downcast_ref(), Some(&"in the handler"));
    assert_eq!(heard.get(), Some(&(Outcome::Cancelled, true)));
    assert_eq!((limit_after_a_call(&layer), layer.stats().in_flight), (4, 0));
}

#[test]
fn an_algorithm_may_use_the_layer_and_even_replace_itself() {
    let layer = layer(Adaptive::default());
    let handle = layer.clone();
    let adaptive = rule(move |_, _| {
        assert_eq!(handle.stats().in_flight, 1);
        assert_eq!(limit_after_a_call(&handle), 4);
        handle.set_limit(20);
        3.0
    });
    layer.set_adaptive(adaptive).unwrap();
    assert_eq!(limit_after_a_call(&layer), 20);
    assert_eq!((layer.is_adaptive(), layer.stats().in_flight), (false, 0));
}

#[test]
fn an_algorithm_may_use_the_layer_and_panic_as_it_is_dropped() {
    struct Parting(ConcurrencyLimitLayer);
    impl Drop for Parting {
        fn drop(&mut self) {
            self.0.set_limit(7);
            panic!("on purpose");
        }
    }
    let layer = layer(Adaptive::default());
    let parting = Parting(layer.clone());
    layer.set_adaptive(rule(move |limit, _| limit + parting.0.stats().waiting as f64)).unwrap();
    layer.set_limit(5);
    assert_eq!(limit_after_a_call(&layer), 7);
}

#[test]
fn a_blocked_algorithm_holds_up_nobody_and_hears_a_bounded_backlog_later() {
    let (barrier, heard) = (Arc::new(Barrier::new(2)), Arc::new(Mutex::new(0)));
    let (mut blocks, hears) = (Some(barrier.clone()), heard.clone());
    let layer = layer(rule(move |limit, _| {
        if let Some(barrier) = blocks.take() {
            barrier.wait();
            barrier.wait();
        }
        *hears.lock().unwrap() += 1;
        limit
    }));
    std::thread::scope(|scope| {
        scope.spawn(|| limit_after_a_call(&layer));
        barrier.wait();
        (0..2000).for_each(|_| drop(layer.acquire((), Priority::NORMAL).now_or_never().unwrap().unwrap()));
        barrier.wait();
    });
    limit_after_a_call(&layer);
    assert_eq!(*heard.lock().unwrap(), 1 + 1024 + 1);
}

#[test]
fn a_rebuild_hands_the_learned_limit_on_and_set_adaptive_starts_afresh() {
    let old = layer(rule(|_, _| 9.0));
    assert_eq!(limit_after_a_call(&old), 9);
    let new = ConcurrencyLimitLayer::builder().adaptive(rule(|limit, _| limit - 1.0).max(8)).rebuild(&old).unwrap();
    assert_eq!([new.stats().limit.unwrap(), limit_after_a_call(&old)], [8, 7]);
    let built_in = ConcurrencyLimitLayer::builder().adaptive(Adaptive::default()).rebuild(&new).unwrap();
    assert_eq!(built_in.stats().limit, Some(7));
    assert!(built_in.set_adaptive(rule(|limit, _| limit).min(0)).is_err());
    built_in.set_adaptive(rule(|limit, _| limit + 1.0)).unwrap();
    assert_eq!(limit_after_a_call(&built_in), 5);
}
