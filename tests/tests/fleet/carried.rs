//! Quotas that requests bring with them, in memory and in a store.

use std::convert::Infallible;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use http::{Request, Response};
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::rate_limit::{Meter, RateLimitBuilder, WhenFull};
use tower_weir::{Quota, RateLimitLayer, Reason, key};
use weir_tests::{SECOND, log, reason, settle, text};

use crate::rig::{MINUTE, Shelf, per_user};

fn window(count: u64) -> Quota {
    Quota::fixed_window(count, MINUTE)
}

fn carrying(builder: RateLimitBuilder) -> RateLimitBuilder {
    builder.quotas_fn(|head| head.extensions().get::<Vec<Quota>>().cloned())
}

/// The plan allows 2.
fn everywhere() -> [RateLimitBuilder; 2] {
    [per_user(window(2)), Shelf::new().layer(window(2))].map(carrying)
}

async fn call(layer: &RateLimitLayer, user: &str, quotas: Option<&[Quota]>) -> Response<Body> {
    let mut request = Request::get("/").header("x-user", user).body(Body::empty()).unwrap();
    if let Some(quotas) = quotas {
        request.extensions_mut().insert(quotas.to_vec());
    }
    // The response gives the request's extensions back, with any meter.
    let service = service_fn(async |request: Request<Body>| {
        let mut response = Response::new(Body::from("served"));
        *response.extensions_mut() = request.into_parts().0.extensions;
        Ok::<_, Infallible>(response)
    });
    layer.layer(service).oneshot(request).await.unwrap().map(Body::new)
}

async fn passes(layer: &RateLimitLayer, user: &str, quotas: Option<&[Quota]>) -> usize {
    let mut passed = 0;
    for _ in 0..20 {
        passed += usize::from(call(layer, user, quotas).await.status() == 200);
    }
    passed
}

#[tokio::test(start_paused = true)]
async fn change_of_quotas_keeps_what_was_spent() {
    for layer in everywhere().map(|builder| builder.build().unwrap()) {
        assert_eq!(passes(&layer, "ann", None).await, 2);
        assert_eq!(passes(&layer, "ann", Some(&[window(5)])).await, 3);
        assert_eq!(passes(&layer, "ann", Some(&[window(9)])).await, 4);
        assert_eq!(passes(&layer, "ann", Some(&[window(4)])).await, 0);
        assert_eq!(passes(&layer, "ann", None).await, 0);
        assert_eq!(passes(&layer, "ann", Some(&[])).await, 20);
        assert_eq!(passes(&layer, "ann", Some(&[window(10)])).await, 1);
        assert_eq!(call(&layer, "ann", Some(&[window(10)])).await.headers()["ratelimit-policy"], "\"api\";q=10;w=60");
    }
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_customers_have_their_own_and_are_forgotten_when_idle() {
    for layer in everywhere().map(|builder| builder.cost(|_| 10_000).build().unwrap()) {
        for expected in [200, 429] {
            for customer in 0..10_000 {
                let status = call(&layer, &customer.to_string(), Some(&[window(10_000 + customer)])).await.status();
                assert_eq!(status, expected, "{customer}");
            }
        }
        assert_eq!(layer.stats().keys, 10_000);
        sleep(2 * MINUTE).await;
        assert_eq!(call(&layer, "ann", Some(&[window(10_000)])).await.status(), 200);
        assert_eq!(layer.stats().keys, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn full_table_turns_new_customers_away_and_forgets_no_debt() {
    for (when_full, expected) in [(WhenFull::Refuse, Some(Reason::TooManyKeys)), (WhenFull::Allow, None)] {
        let layer = carrying(per_user(window(2))).max_keys(1).when_full(when_full).build().unwrap();
        assert_eq!(passes(&layer, "ann", Some(&[window(5)])).await, 5);
        sleep(30 * SECOND).await;
        assert_eq!(reason(&call(&layer, "bob", Some(&[window(5)])).await), expected);
        assert_eq!(passes(&layer, "ann", Some(&[window(5)])).await, 0);
        sleep(MINUTE).await;
        assert_eq!(passes(&layer, "bob", Some(&[window(5)])).await, 5);
    }
}

#[tokio::test(start_paused = true)]
async fn bad_quotas_leave_the_caller_to_its_plan_and_are_logged_once() {
    let layer = carrying(Shelf::without_buckets().layer(window(2))).build().unwrap();
    let bad = [
        vec![Quota::exact(9, std::time::Duration::ZERO)],
        vec![window(9); 9],
        vec![window(9).burst(3)],
        vec![Quota::token_bucket(9, MINUTE)],
    ];
    for (user, quotas) in bad.iter().enumerate() {
        assert_eq!(passes(&layer, &user.to_string(), Some(quotas)).await, 2);
    }
    assert_eq!(log::take().iter().filter(|line| line.contains("quotas_fn")).count(), 1);
    let unkeyed = carrying(RateLimitLayer::builder().quota(window(2))).build();
    assert_eq!(unkeyed.unwrap_err().setting(), "key");
}

#[tokio::test(start_paused = true)]
async fn override_comes_first_and_its_end_forgives_nothing() {
    let own = Some(&[Quota::token_bucket(10, MINUTE)][..]);
    for layer in everywhere().map(|builder| builder.deny("bob").build().unwrap()) {
        assert_eq!((passes(&layer, "ann", own).await, passes(&layer, "bob", own).await), (10, 0));
        layer.limiter().deny("ann").unwrap();
        assert_eq!(call(&layer, "ann", own).await.status(), 403);
        layer.limiter().clear_override("ann");
        layer.limiter().clear_override("bob");
        assert_eq!((passes(&layer, "ann", own).await, passes(&layer, "bob", own).await), (0, 10));
    }
}

#[tokio::test(start_paused = true)]
async fn denied_range_comes_first() {
    let builder = RateLimitLayer::builder().key(key::address()).quota(window(2)).deny("10.0.0.0/8");
    let layer = builder.quotas_fn(|_| Some([window(5)])).build().unwrap();
    for (peer, expected) in [("10.1.1.1:1", 403), ("11.1.1.1:1", 200)] {
        let request = Request::get("/").extension(peer.parse::<std::net::SocketAddr>().unwrap());
        let app = Router::new().route("/", get("served")).layer(layer.clone());
        assert_eq!(app.oneshot(request.body(Body::empty()).unwrap()).await.unwrap().status(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn long_stream_is_settled_against_its_own_quotas() {
    let own = Some(&[Quota::fixed_window(1000, 60 * MINUTE)][..]);
    for layer in everywhere().map(|builder| builder.metered().build().unwrap()) {
        let response = call(&layer, "ann", own).await;
        let meter = response.extensions().get::<Meter>().unwrap().clone();
        sleep(MINUTE).await;
        call(&layer, "bob", own).await;
        meter.reserve(500).await.unwrap();
        meter.report(30);
        text(response).await;
        settle().await;
        assert_eq!(meter.remaining().await, Ok(Some(970)));
    }
}

#[tokio::test(start_paused = true)]
async fn rebuild_keeps_them_until_the_closure_is_gone() {
    let layer = carrying(per_user(window(2))).build().unwrap();
    assert_eq!(passes(&layer, "ann", Some(&[window(5)])).await, 5);
    let layer = carrying(per_user(window(3))).rebuild(&layer).unwrap();
    assert_eq!(passes(&layer, "ann", Some(&[window(6)])).await, 1);
    let layer = per_user(window(8)).rebuild(&layer).unwrap();
    assert_eq!(passes(&layer, "ann", Some(&[window(6)])).await, 2);
}

#[tokio::test(start_paused = true)]
async fn overrides_hold_when_the_key_table_is_full() {
    for when_full in [WhenFull::Allow, WhenFull::Refuse] {
        let builder = carrying(per_user(window(2))).deny("mallory").allow("vip");
        let layer = builder.max_keys(1).when_full(when_full).build().unwrap();
        assert_eq!(passes(&layer, "ann", Some(&[window(5)])).await, 5);
        assert_eq!(passes(&layer, "mallory", Some(&[window(5)])).await, 0);
        assert_eq!(passes(&layer, "vip", Some(&[window(5)])).await, 20);
    }
}
