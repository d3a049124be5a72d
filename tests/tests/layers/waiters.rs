//! Requests that wait in a layer.

use tower::{Layer, Service};
use tower_weir::{ConcurrencyLimitLayer, Enforcement, Priority, PriorityShedLayer, Reason};
use weir_tests::{Backend, Dial, SECOND, get, reason, send};

fn one_at_a_time(queue: usize) -> ConcurrencyLimitLayer {
    ConcurrencyLimitLayer::builder().limit(1).queue(queue, SECOND).build().unwrap()
}

fn ranked(priority: Priority) -> http::Request<()> {
    let mut request = get(&[]);
    request.extensions_mut().insert(priority);
    request
}

#[tokio::test(start_paused = true)]
async fn waiter_whose_refusal_is_not_yet_delivered_goes_through_once_enforcement_ends() {
    for enforcement in [Enforcement::Shadow, Enforcement::Off] {
        let layer = one_at_a_time(1);
        let mut service = layer.layer(Backend::default());
        let [_running, pushed_out, _newcomer] =
            [Priority::NORMAL, Priority::LOW, Priority::HIGH].map(|priority| service.call(ranked(priority)));
        layer.set_enforcement(enforcement);
        assert_eq!(pushed_out.await.unwrap().status(), 200);
        assert_eq!((layer.stats().would_refuse, layer.stats().refused), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn request_with_a_guaranteed_share_is_not_pushed_out_of_a_queue_further_in() {
    let dial = Dial::default();
    let shed = PriorityShedLayer::builder().pressure(dial.pressure()).guarantee(Priority::LOW, 0.5).build().unwrap();
    let workers = one_at_a_time(1).layer(Backend::default());
    let service = shed.layer(workers.clone());
    dial.set(2.0);
    // Each request that is served under pressure earns the guaranteed priority half of one.
    for _ in 0..2 {
        assert_eq!(send(&service, ranked(Priority::CRITICAL)).await.unwrap().status(), 200);
    }
    let _running = send(&workers, get(&[("x-takes-ms", "100")]));
    let (guaranteed, high) = (send(&service, ranked(Priority::LOW)), send(&workers, ranked(Priority::HIGH)));
    assert_eq!((reason(&guaranteed.await.unwrap()), reason(&high.await.unwrap())), (None, Some(Reason::QueueFull)));
}
