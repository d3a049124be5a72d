//! When Degrade steps in, and with what.

use std::future::pending;
use std::io;

use bytes::Bytes;
use http::{HeaderName, Response};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::degrade::{Cause, DegradeBuilder, Degraded, Switch};
use tower_weir::{ConcurrencyLimitLayer, DegradeLayer, Enforcement, Pressure, Quota, RateLimitLayer, Reason, key};
use weir_tests::{Backend, MILLISECOND, SECOND, get, send, text};

use crate::rig::{Headers, caching};

fn said(cause: Cause) -> Response<Bytes> {
    Response::new(format!("{cause:?}").into())
}

fn telling_the_cause() -> DegradeBuilder {
    DegradeLayer::builder().fallback(|_, cause| said(cause))
}

/// The status, the body, and the milliseconds that they took.
async fn outcome(layer: &DegradeLayer, headers: Headers<'_>) -> (u16, String, u128) {
    let start = Instant::now();
    let response = send(&layer.layer(Backend::default()), get(headers)).await.unwrap();
    (response.status().as_u16(), text(response).await, start.elapsed().as_millis())
}

#[tokio::test(start_paused = true)]
async fn fallback_covers_a_5xx_and_is_marked_and_not_cacheable() {
    let layer = telling_the_cause().build().unwrap();
    assert_eq!(outcome(&layer, &[("x-status", "404")]).await, (404, "ok".into(), 0));
    let response = send(&layer.layer(Backend::default()), get(&[("x-status", "502")])).await.unwrap();
    assert_eq!(response.headers()["x-degraded"], "fallback");
    assert_eq!(response.headers()["cache-control"], "no-store");
    assert!(matches!(response.extensions().get(), Some(Degraded { cause: Cause::Failure, is_stale: false, .. })));
    assert_eq!((text(response).await, layer.stats().degraded), ("Failure".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn error_of_a_client_is_covered_or_else_passed_on() {
    let client = service_fn(async |_| Err::<Response<String>, _>(io::Error::other("reset")));
    let call = |builder: DegradeBuilder| builder.build().unwrap().for_client().layer(client).oneshot(get(&[]));
    assert_eq!(text(call(telling_the_cause()).await.unwrap()).await, "Failure");
    assert!(call(caching().fallback(|_, _| None)).await.unwrap_err().is::<io::Error>());
}

#[tokio::test(start_paused = true)]
async fn inner_refusal_is_covered_except_for_a_429_or_400() {
    let rate = RateLimitLayer::builder().key(key::header("x-id")).quota(Quota::exact(1, SECOND)).build().unwrap();
    let workers = ConcurrencyLimitLayer::builder().limit(0).build().unwrap();
    let service = (telling_the_cause().build().unwrap(), rate, workers).layer(Backend::default());
    let covered = send(&service, get(&[("x-id", "1")])).await.unwrap();
    assert_eq!(covered.extensions().get::<Degraded>().unwrap().cause, Cause::Refused(Reason::OverConcurrency));
    assert_eq!(send(&service, get(&[("x-id", "1")])).await.unwrap().status(), 429);
    assert_eq!(send(&service, get(&[])).await.unwrap().status(), 400);
}

#[tokio::test(start_paused = true)]
async fn switch_overrides_the_pressure_and_off_costs_the_backend_nothing() {
    let layer = telling_the_cause().pressure(Pressure::from_fn(|| 2.0)).build().unwrap();
    let backend = Backend::default();
    sleep(SECOND).await;
    for (switch, body, calls) in [(Switch::Auto, "Pressure", 0), (Switch::Off, "SwitchedOff", 0), (Switch::On, "ok", 1)]
    {
        layer.set_switch(switch);
        assert_eq!(text(send(&layer.layer(backend.clone()), get(&[])).await.unwrap()).await, body);
        assert_eq!((backend.calls(), layer.is_degraded(), layer.switch()), (calls, calls == 0, switch));
    }
}

#[tokio::test(start_paused = true)]
async fn declining_leaves_the_failure_or_a_503() {
    let layer = DegradeLayer::builder().fallback(|_, _| None).build().unwrap();
    assert_eq!(outcome(&layer, &[("x-status", "502")]).await, (502, "ok".into(), 0));
    layer.set_switch(Switch::Off);
    assert_eq!((outcome(&layer, &[]).await.0, layer.stats().degraded), (503, 0));
}

#[tokio::test(start_paused = true)]
async fn fallback_sees_the_whole_head_or_only_what_it_says_it_reads() {
    for (reads, seen) in [(None, "GET /p?q 2 Some(7)"), (Some(HeaderName::from_static("x-a")), "GET /p?q 1 None")] {
        let builder = DegradeLayer::builder().fallback(|head, _| {
            let (headers, number) = (head.headers().len(), head.extensions().get::<u8>());
            Response::new(format!("{} {} {headers} {number:?}", head.method(), head.uri()).into())
        });
        let layer = reads.into_iter().fold(builder, |builder, name| builder.fallback_reads([name])).build().unwrap();
        let request = http::Request::get("/p?q").header("x-a", "1").header("x-status", "500").extension(7u8).body(());
        assert_eq!(text(send(&layer.layer(Backend::default()), request.unwrap()).await.unwrap()).await, seen);
    }
}

#[tokio::test(start_paused = true)]
async fn async_fallback_that_hangs_is_taken_to_decline() {
    let layer = DegradeLayer::builder().ready_timeout(SECOND).async_fallback(|_, _| pending::<Response<Bytes>>());
    assert_eq!(outcome(&layer.build().unwrap(), &[("x-status", "500")]).await, (500, "ok".into(), 1000));
}

#[tokio::test(start_paused = true)]
async fn time_budget_serves_the_fallback_and_cancels_the_call() {
    let workers = ConcurrencyLimitLayer::builder().limit(1).build().unwrap();
    let layer = telling_the_cause().time_budget(100 * MILLISECOND).build().unwrap();
    assert_eq!(outcome(&layer, &[("x-takes-ms", "99")]).await, (200, "ok".into(), 99));
    assert_eq!(outcome(&layer, &[("x-takes-ms", "5000")]).await, (200, "Slow".into(), 100));
    send(&layer.layer(workers.layer(Backend::default())), get(&[("x-takes-ms", "5000")])).await.unwrap();
    assert_eq!(workers.stats().in_flight, 0);
}

#[tokio::test(start_paused = true)]
async fn slow_backend_races_an_async_fallback() {
    let layer = DegradeLayer::builder().time_budget(100 * MILLISECOND).async_fallback(async |_, cause| {
        sleep(100 * MILLISECOND).await;
        said(cause)
    });
    let layer = layer.build().unwrap();
    for (millis, status, expected) in [
        ("150", "200", (200, "ok".into(), 150)),
        ("150", "500", (200, "Slow".into(), 200)),
        ("900", "200", (200, "Slow".into(), 200)),
    ] {
        assert_eq!(outcome(&layer, &[("x-takes-ms", millis), ("x-status", status)]).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn reply_that_overran_the_budget_is_kept_for_next_time() {
    let layer = caching().time_budget(100 * MILLISECOND).build().unwrap();
    for millis in [500, 100] {
        assert_eq!(outcome(&layer, &[("x-takes-ms", "500")]).await, (200, "ok".into(), millis));
    }
}

#[tokio::test(start_paused = true)]
async fn fallback_that_declines_a_slow_call_still_covers_its_failure() {
    let layer = DegradeLayer::builder().fallback(|_, cause| (cause != Cause::Slow).then(|| said(cause)));
    let layer = layer.time_budget(100 * MILLISECOND).build().unwrap();
    assert_eq!(outcome(&layer, &[("x-takes-ms", "500"), ("x-status", "500")]).await, (200, "Failure".into(), 500));
}

#[tokio::test(start_paused = true)]
async fn in_shadow_a_slow_failure_passes_and_is_counted_once() {
    let layer = telling_the_cause().time_budget(100 * MILLISECOND).enforcement(Enforcement::Shadow).build().unwrap();
    assert_eq!(outcome(&layer, &[("x-takes-ms", "500"), ("x-status", "500")]).await, (500, "ok".into(), 500));
    assert_eq!((layer.stats().would_refuse, layer.stats().degraded), (1, 0));
    layer.set_switch(Switch::Off);
    assert!(!layer.is_degraded());
}

#[test]
fn plain_fallback_needs_no_timer() {
    let service = telling_the_cause().build().unwrap().layer(Backend::default());
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(runtime.block_on(service.oneshot(get(&[("x-status", "500")]))).unwrap().status(), 200);
}
