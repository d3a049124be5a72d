use futures_util::FutureExt;
use tokio::time::advance;
use tower::Layer;
use tower_weir::concurrency_limit::Outcome;
use tower_weir::{Adaptive, ConcurrencyLimitLayer, Enforcement, Key, Priority, Reason, key};
use weir_tests::{Backend, MILLISECOND, SECOND};

use crate::crowd::{Served, from, ranked, taking};

fn one_slot() -> ConcurrencyLimitLayer {
    ConcurrencyLimitLayer::builder().name("pool").limit(1).queue(2, SECOND).build().unwrap()
}

#[test]
fn a_permit_needs_no_runtime_and_returns_from_any_thread() {
    let layer = one_slot();
    let permit = layer.try_acquire(()).unwrap();
    assert_eq!(layer.try_acquire(()).unwrap_err().reason(), Reason::OverConcurrency);
    let stats = layer.stats();
    assert_eq!((stats.admitted, stats.refused, stats.in_flight, stats.waiting), (1, 1, 1, 0));
    std::thread::spawn(move || drop(permit)).join().unwrap();
    assert!(layer.try_acquire(()).is_ok());
}

#[tokio::test(start_paused = true)]
async fn jobs_and_requests_wait_in_one_queue_by_priority() {
    let layer = one_slot();
    let (service, holder) = (layer.layer(Backend::default()), layer.try_acquire(()).unwrap());
    let job = tokio::spawn(layer.acquire((), Priority::NORMAL));
    let request = service.fate(ranked(Priority::HIGH, 10));
    assert_eq!(layer.acquire((), Priority::LOW).await.unwrap_err().reason(), Reason::QueueFull);
    assert_eq!(layer.stats().waiting, 2);
    drop(holder);
    assert_eq!(request.await.unwrap(), (None, 10 * MILLISECOND));
    let _permit = job.await.unwrap().unwrap();
    assert_eq!(service.fate(taking(0)).await.unwrap(), (Some(Reason::WaitTooLong), SECOND));
    assert_eq!(layer.acquire((), Priority::HIGH).await.unwrap_err().reason(), Reason::WaitTooLong);
    let stats = layer.stats();
    assert_eq!((stats.admitted, stats.refused, stats.waited), (3, 3, 4));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_wait_gives_up_its_place_its_key_and_a_slot_that_it_was_granted() {
    let builder = ConcurrencyLimitLayer::builder().key_fn(|_| None::<Key>).limit_per_key(1);
    let layer = builder.limit(1).queue(2, SECOND).build().unwrap();
    let holder = layer.try_acquire("holder").unwrap();
    drop(layer.acquire("job", Priority::NORMAL));
    let mut polled = Box::pin(layer.acquire("job", Priority::HIGH));
    assert!(polled.as_mut().now_or_never().is_none());
    let next = layer.acquire("next", Priority::NORMAL);
    drop((holder, polled));
    drop(next.now_or_never().unwrap().unwrap());
    // This one has its slot before it is polled.
    drop(layer.acquire("job", Priority::NORMAL));
    assert_eq!((layer.stats().in_flight, layer.stats().waiting), (0, 0));
    assert!(layer.try_acquire("job").is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_job_counts_against_the_same_key_as_a_request() {
    let layer = ConcurrencyLimitLayer::builder().key(key::header("x-user")).limit_per_key(1).build().unwrap();
    layer.track_refused_keys(1);
    let (service, _permit) = (layer.layer(Backend::default()), layer.try_acquire("ann").unwrap());
    assert_eq!(service.fate(from("ann", taking(0))).await.unwrap().0, Some(Reason::KeyConcurrencyExceeded));
    assert_eq!(layer.try_acquire("ann").unwrap_err().reason(), Reason::KeyConcurrencyExceeded);
    assert!(layer.try_acquire("bob").is_ok());
    assert_eq!(layer.most_refused_keys(), [("ann".into(), 2)]);
}

#[tokio::test(start_paused = true)]
async fn shadow_and_off_let_every_job_run() {
    let layer = one_slot();
    let (holder, waiter) = (layer.try_acquire(()).unwrap(), layer.acquire((), Priority::NORMAL));
    layer.set_enforcement(Enforcement::Shadow);
    let mut permits = vec![holder, waiter.await.unwrap()];
    // The first would have been queued, and the others refused.
    permits.extend([(); 2].map(|()| layer.acquire((), Priority::NORMAL).now_or_never().unwrap().unwrap()));
    permits.push(layer.try_acquire(()).unwrap());
    layer.set_enforcement(Enforcement::Off);
    permits.push(layer.try_acquire(()).unwrap());
    let stats = layer.stats();
    assert_eq!((stats.admitted, stats.would_refuse, stats.refused, stats.in_flight), (6, 2, 0, 3));
    drop(permits);
    assert_eq!(layer.stats().in_flight, 0);
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_hears_how_a_job_went() {
    let layer = ConcurrencyLimitLayer::builder().adaptive(Adaptive::aimd(SECOND).initial(2).min(1)).build().unwrap();
    let limit_after = async |outcome: Option<Outcome>, takes| {
        let mut permit = layer.try_acquire(()).unwrap();
        advance(takes).await;
        outcome.into_iter().for_each(|outcome| permit.set_outcome(outcome));
        drop(permit);
        layer.stats().limit.unwrap()
    };
    assert_eq!(limit_after(Some(Outcome::Failure), MILLISECOND).await, 1);
    assert_eq!(limit_after(Some(Outcome::Cancelled), MILLISECOND).await, 1);
    let permit = layer.try_acquire(()).unwrap();
    let job = std::panic::AssertUnwindSafe(move || {
        let _held = permit;
        panic!("on purpose")
    });
    assert!(std::panic::catch_unwind(job).is_err());
    assert_eq!((layer.stats().limit, layer.stats().in_flight), (Some(1), 0));
    assert_eq!(limit_after(None, MILLISECOND).await, 2);
    assert_eq!(limit_after(None, 2 * SECOND).await, 1);
}
