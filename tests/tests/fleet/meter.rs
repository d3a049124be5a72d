//! Settling at the end of the body, in memory and in a store.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Path;
use axum::routing::get;
use axum::{Extension, Router};
use futures_util::{StreamExt, stream};
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout};
use tower::ServiceExt;
use tower_weir::rate_limit::{Meter, RateLimitBuilder, WhenStoreDown};
use tower_weir::{Enforcement, Quota, RateLimitLayer, Reason, Rejection};
use weir_tests::{SECOND, reason, settle, text};

use crate::rig::{Condition, MINUTE, Shelf, per_user};

const HUNDRED: Quota = Quota::fixed_window(100, MINUTE);

fn everywhere(quota: Quota) -> [RateLimitBuilder; 2] {
    [per_user(quota).metered(), Shelf::new().layer(quota).metered()]
}

/// Reserves, and then streams tokens that report themselves.
async fn generate(Extension(meter): Extension<Meter>, Path((most, sent)): Path<(u64, u64)>) -> Result<Body, Rejection> {
    meter.reserve(most).await?;
    Ok(Body::from_stream(stream::iter(0..sent).inspect(move |_| meter.add(1)).map(|_| Ok::<_, Infallible>("x"))))
}

fn routes() -> Router {
    let breaks = async |Extension(meter): Extension<Meter>| {
        meter.report(7);
        Body::from_stream(stream::iter([Err::<&str, _>("broken")]))
    };
    let hangs = async |Extension(meter): Extension<Meter>| {
        meter.reserve(30).await.unwrap();
        std::future::pending::<()>().await;
    };
    let tops_up = async |Extension(meter): Extension<Meter>| {
        for _ in 0..70 {
            meter.reserve(1).await.unwrap();
        }
        meter.report(0);
    };
    Router::new()
        .route("/{most}/{sent}", get(generate))
        .route("/left", get(async |meter: Extension<Meter>| meter.remaining().await.map(|left| format!("{left:?}"))))
        .route("/breaks", get(breaks))
        .route("/hangs", get(hangs))
        .route("/tops-up", get(tops_up))
        .route("/keeps", get(async |meter: Extension<Meter>| (meter, "kept")))
}

async fn call(app: &Router, path: &str) -> Response<Body> {
    app.clone().oneshot(Request::get(path).header("x-user", "ann").body(Body::empty()).unwrap()).await.unwrap()
}

async fn left(layer: &RateLimitLayer) -> u64 {
    settle().await;
    layer.limiter().status_async("ann").await.unwrap()[0].remaining
}

fn serve(builder: RateLimitBuilder) -> (Router, RateLimitLayer) {
    let layer = builder.build().unwrap();
    (routes().layer(layer.clone()), layer)
}

#[tokio::test(start_paused = true)]
async fn estimate_is_held_until_the_body_ends_and_then_corrected() {
    for (app, layer) in everywhere(HUNDRED).map(serve) {
        let response = call(&app, "/60/5").await;
        assert_eq!(text(call(&app, "/left").await).await, "Some(40)");
        assert_eq!(call(&app, "/60/5").await.status(), 429);
        assert_eq!(text(response).await, "xxxxx");
        assert_eq!(left(&layer).await, 95);
        text(call(&app, "/10/25").await).await;
        assert_eq!(left(&layer).await, 70);
    }
}

#[tokio::test(start_paused = true)]
async fn every_ending_settles() {
    for (app, layer) in everywhere(HUNDRED).map(serve) {
        let mut body = call(&app, "/50/50").await.into_body();
        body.frame().await;
        body.frame().await;
        drop(body);
        assert_eq!(left(&layer).await, 98, "dropped halfway");
        drop(call(&app, "/10/10").await);
        assert_eq!(left(&layer).await, 88, "dropped with nothing reported");
        let mut body = call(&app, "/breaks").await.into_body();
        assert!(body.frame().await.unwrap().is_err());
        assert_eq!(left(&layer).await, 81, "broken");
        assert!(timeout(SECOND, call(&app, "/hangs")).await.is_err());
        assert_eq!(left(&layer).await, 51, "cancelled");
        assert_eq!(call(&app, "/bad/request").await.status(), 400);
        assert_eq!(left(&layer).await, 51, "never reached its handler");
    }
}

#[tokio::test(start_paused = true)]
async fn settlement_happens_once() {
    for (app, layer) in everywhere(HUNDRED).map(|builder| serve(builder.cost(|_| 20))) {
        let response = call(&app, "/keeps").await;
        let meter = response.extensions().get::<Meter>().unwrap().clone();
        meter.add(u64::MAX);
        meter.add(1);
        meter.report(3);
        text(response).await;
        meter.report(50);
        assert_eq!(left(&layer).await, 97);
        meter.reserve(7).await.unwrap();
        drop(meter);
        assert_eq!(left(&layer).await, 90);
    }
}

#[tokio::test(start_paused = true)]
async fn key_that_has_overspent_is_refused_without_an_estimate() {
    let quotas = [Quota::token_bucket(100, MINUTE), Quota::exact(100, MINUTE), Quota::sliding_window(100, MINUTE, 6)];
    for (app, _) in quotas.into_iter().chain([HUNDRED]).flat_map(everywhere).map(serve) {
        text(call(&app, "/0/100").await).await;
        assert_eq!(text(call(&app, "/left").await).await, "Some(0)");
        text(call(&app, "/0/50").await).await;
        assert_eq!(call(&app, "/keeps").await.status(), 429);
    }
}

#[tokio::test(start_paused = true)]
async fn refused_reservation_looks_like_the_layers_own_and_costs_nothing() {
    for builder in everywhere(HUNDRED) {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let hears = heard.clone();
        let builder = builder
            .cost(|head| if head.uri().path() == "/keeps" { 50 } else { 0 })
            .headers_on_admitted()
            .on_refusal(move |no, head, _| hears.lock().unwrap().push((no.reason(), head.uri().to_string())))
            .http_refusal(|_, response| *response.status_mut() = StatusCode::PAYMENT_REQUIRED);
        let (app, layer) = serve(builder);
        let admitted = call(&app, "/60/60").await;
        assert_eq!(admitted.headers()["ratelimit"], "\"api\";r=40;t=60");
        text(admitted).await;

        let (own, reserved) = (call(&app, "/keeps").await, call(&app, "/50/1").await);
        assert_eq!((own.status(), own.headers()), (reserved.status(), reserved.headers()));
        assert_eq!(reserved.status(), 402);
        assert_eq!(text(own).await, text(reserved).await);
        assert_eq!(reason(&call(&app, "/101/1").await), Some(Reason::CostTooHigh));
        let expected =
            [(Reason::RateExceeded, "/keeps"), (Reason::RateExceeded, "/50/1"), (Reason::CostTooHigh, "/101/1")];
        assert_eq!(*heard.lock().unwrap(), expected.map(|(reason, path)| (reason, path.to_owned())));
        assert_eq!((layer.stats().refused, left(&layer).await), (3, 40));
    }
}

#[tokio::test(start_paused = true)]
async fn several_limits_reserve_all_or_none() {
    for wide in everywhere(HUNDRED) {
        let narrow = Shelf::new().layer(Quota::fixed_window(10, MINUTE)).name("narrow").metered().build().unwrap();
        let wide = wide.cost(|_| 1).build().unwrap();
        let app = routes().layer(narrow.clone()).layer(wide.clone());
        text(call(&app, "/8/6").await).await;
        assert_eq!(call(&app, "/8/6").await.status(), 429);
        assert_eq!((left(&wide).await, left(&narrow).await), (94, 4));

        let response = call(&app, "/keeps").await;
        let meter = response.extensions().get::<Meter>().unwrap();
        assert_eq!(meter.remaining().await, Ok(Some(4)));
        assert!(meter.of("other").is_none());
        meter.of("api").unwrap().report(30);
        drop(response);
        assert_eq!((left(&wide).await, left(&narrow).await), (64, 4));
    }
}

#[tokio::test(start_paused = true)]
async fn handle_is_there_when_the_limit_does_not_count() {
    let skipped = everywhere(HUNDRED).map(|builder| builder.skip_if(|_| true));
    let off = everywhere(HUNDRED).map(|builder| builder.enforcement(Enforcement::Off));
    for (app, layer) in skipped.into_iter().chain(off).map(serve) {
        assert_eq!(text(call(&app, "/500/2").await).await, "xx");
        assert_eq!((text(call(&app, "/left").await).await.as_str(), left(&layer).await), ("Some(100)", 100));
    }
    for (app, _) in everywhere(HUNDRED).map(|builder| serve(builder.allow("ann"))) {
        assert_eq!(text(call(&app, "/500/2").await).await, "xx");
        assert_eq!(text(call(&app, "/left").await).await, "None");
    }
}

#[tokio::test(start_paused = true)]
async fn shadow_counts_refusals_and_charges_only_what_it_would_have_served() {
    for (app, layer) in everywhere(HUNDRED).map(|builder| serve(builder.enforcement(Enforcement::Shadow))) {
        text(call(&app, "/90/90").await).await;
        assert_eq!(text(call(&app, "/50/3").await).await, "xxx");
        assert_eq!((layer.stats().would_refuse, left(&layer).await), (1, 10));
        layer.limiter().deny("ann").unwrap();
        assert_eq!(text(call(&app, "/50/3").await).await, "xxx");
        assert_eq!((layer.stats().would_refuse, layer.stats().refused), (2, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn reservation_waits_as_the_layer_does() {
    for (app, _) in everywhere(HUNDRED).map(|builder| serve(builder.max_wait(2 * MINUTE))) {
        text(call(&app, "/90/90").await).await;
        let sent = Instant::now();
        assert_eq!(call(&app, "/50/1").await.status(), 200);
        assert!((MINUTE - SECOND..MINUTE + Duration::from_millis(5)).contains(&sent.elapsed()));
    }
}

#[tokio::test(start_paused = true)]
async fn final_cost_corrects_only_a_request_that_reports_nothing() {
    for (app, layer) in everywhere(HUNDRED).map(|builder| serve(builder.final_cost(|_, estimate| estimate / 2))) {
        text(call(&app, "/40/0").await).await;
        text(call(&app, "/40/1").await).await;
        assert_eq!(left(&layer).await, 79);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_latest_reservations_are_refunded() {
    for (app, layer) in everywhere(HUNDRED).map(serve) {
        call(&app, "/tops-up").await;
        assert_eq!(left(&layer).await, 94);
    }
}

#[tokio::test(start_paused = true)]
async fn outage_follows_when_store_down() {
    let shelf = Shelf::new();
    shelf.set(Condition::Failing);
    let (app, _) = serve(shelf.layer(HUNDRED).metered());
    text(call(&app, "/60/5").await).await;
    assert_eq!(text(call(&app, "/left").await).await, "Some(95)");
    let (app, _) = serve(shelf.layer(HUNDRED).metered().when_store_down(WhenStoreDown::Allow));
    assert_eq!(text(call(&app, "/60/2").await).await, "xx");
    assert_eq!(reason(&call(&app, "/left").await), Some(Reason::StoreDown));
}

#[tokio::test(start_paused = true)]
async fn caller_who_hangs_up_while_the_store_books_its_reservation_pays_nothing() {
    let shelf = Shelf::new();
    let (app, layer) = serve(shelf.layer(HUNDRED).metered());
    shelf.set(Condition::Distant(SECOND / 50));
    // The layer's own decision takes one round trip, and the reservation a second.
    assert!(timeout(SECOND * 3 / 100, call(&app, "/60/5")).await.is_err());
    assert_eq!(left(&layer).await, 40);
    tokio::time::sleep(SECOND).await;
    assert_eq!(left(&layer).await, 100);
}
