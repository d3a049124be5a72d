use http::Request;
use tokio::time::sleep;
use tower::{Layer, Service, ServiceBuilder};
use tower_weir::Reason::DeadlinePassed;
use tower_weir::{ConcurrencyLimitLayer, Deadline, LeakyQueueLayer};
use weir_tests::{Backend, MILLISECOND, SECOND, get, send};

use crate::crowd::{Served, all, refused, served, taking, with};

fn one_at_a_time() -> ConcurrencyLimitLayer {
    ConcurrencyLimitLayer::builder().limit(1).queue(10, 10 * SECOND).build().unwrap()
}

fn within(millis: u32, request: Request<()>) -> Request<()> {
    with(request, Deadline::after(MILLISECOND * millis))
}

fn timeout(value: &str) -> Request<()> {
    get(&[("grpc-timeout", value), ("content-type", "application/grpc")])
}

#[tokio::test(start_paused = true)]
async fn a_request_past_its_deadline_never_reaches_the_backend() {
    let backend = Backend::default();
    let response = send(&one_at_a_time().layer(backend.clone()), within(0, taking(1))).await.unwrap();
    assert_eq!((response.status().as_u16(), backend.calls()), (504, 0));
    assert!(!response.headers().contains_key("retry-after"));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_is_refused_at_its_deadline() {
    let backend = Backend::default();
    let service = one_at_a_time().layer(backend.clone());
    let requests = [taking(5000), within(70, taking(1)), timeout("2S"), timeout("30000u"), within(40, timeout("1M"))];
    let fates = all(requests.map(|request| service.fate(request))).await;
    assert_eq!(fates[1..], [70, 2000, 30, 40].map(|millis| refused(DeadlinePassed, millis)));
    assert_eq!(backend.calls(), 1);
    assert_eq!(send(&service, timeout("0n")).await.unwrap().headers()["grpc-status"], "4");
}

#[tokio::test(start_paused = true)]
async fn a_malformed_or_huge_grpc_timeout_sets_no_deadline() {
    let service = one_at_a_time().layer(Backend::default());
    let first = service.fate(taking(100));
    let values = ["99999999H", "1", "m", "", "1s", "-1m", "+1m", "123456789n", "1 m", "1.0m"];
    assert_eq!(all(values.map(|value| service.fate(timeout(value)))).await, [served(100); 10]);
    first.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_second_queue_does_not_restart_a_grpc_timeout() {
    let paced = LeakyQueueLayer::builder().rate(10, SECOND).build().unwrap();
    let service = ServiceBuilder::new().layer(paced).layer(one_at_a_time()).service(Backend::default());
    let fates = all([taking(1000), timeout("150m")].map(|request| service.fate(request))).await;
    assert_eq!(fates[1], refused(DeadlinePassed, 150));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_cannot_finish_in_time_is_refused_before_its_deadline() {
    let backend = Backend::default();
    let service = one_at_a_time().layer(backend.clone());
    all([(); 5].map(|()| service.fate(taking(100)))).await;
    let requests = [within(90, taking(100)), taking(100), within(150, taking(100)), within(210, taking(100))];
    let fates = all(requests.map(|request| service.fate(request))).await;
    assert_eq!(fates, [refused(DeadlinePassed, 0), served(100), refused(DeadlinePassed, 50), served(200)]);
    assert_eq!(backend.calls(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_quick_path_is_not_judged_by_a_slow_one_and_a_slow_spell_is_forgotten() {
    let service = one_at_a_time().layer(Backend::default());
    all([(); 5].map(|()| service.fate(taking(1000)))).await;
    let mut quick = within(50, taking(10));
    *quick.uri_mut() = "/quick".parse().unwrap();
    assert_eq!(service.fate(quick).await.unwrap(), served(10));
    assert_eq!(service.fate(within(50, taking(10))).await.unwrap(), refused(DeadlinePassed, 0));
    sleep(11 * SECOND).await;
    assert_eq!(service.fate(within(50, taking(10))).await.unwrap(), served(10));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_granted_in_time_but_polled_too_late_passes_its_slot_on() {
    let (backend, layer) = (Backend::default(), one_at_a_time());
    let mut service = layer.layer(backend.clone());
    let (running, late) = (service.call(taking(1)), service.call(within(50, taking(1))));
    drop(running);
    sleep(60 * MILLISECOND).await;
    assert_eq!((late.await.unwrap().status().as_u16(), backend.calls(), layer.stats().in_flight), (504, 1, 0));
}
