//! Request bodies that come slowly or break, seen through `watch_upload`.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::{Router, routing::post};
use futures_util::stream;
use http::StatusCode;
use tokio::time::sleep;
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_weir::circuit_breaker::CircuitState::{Closed, Open};
use tower_weir::{Adaptive, ConcurrencyLimitLayer, watch_upload};
use weir_tests::SECOND;

use crate::rig::{BACKENDS_FAULT, CALLERS_FAULT, Judges, builder};

fn upload(takes: Duration, data: io::Result<&'static str>) -> Request {
    let body = Body::from_stream(stream::once(async move {
        sleep(takes).await;
        data
    }));
    Request::post("/").body(body).unwrap()
}

/// Reads the body, and then works for this long.
fn working_for(time: Duration) -> Router {
    Router::new().route("/", post(move |_: String| sleep(time)))
}

#[tokio::test(start_paused = true)]
async fn only_the_backends_own_time_makes_a_call_slow_or_late() {
    for (uploads, works, state) in [(5, 0, Closed), (5, 2, Open), (0, 2, Open), (60, 0, Closed), (1, 60, Open)] {
        let breaker = builder().minimum_calls(1).slow_call(SECOND).timeout(10 * SECOND).build().unwrap();
        let limit = ConcurrencyLimitLayer::builder().adaptive(Adaptive::aimd(SECOND).initial(16)).build().unwrap();
        let guard = ServiceBuilder::new().map_request(watch_upload::<Body>).layer(breaker.clone()).layer(limit.clone());
        working_for(works * SECOND).layer(guard).oneshot(upload(uploads * SECOND, Ok("note"))).await.unwrap();
        assert_eq!(
            (breaker.state(), limit.stats().limit < Some(16)),
            (state, state == Open),
            "{uploads} s, then {works} s"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn handlers_5xx_for_a_broken_upload_is_the_callers_fault() {
    for (data, verdicts) in [(Err(io::Error::other("gone")), CALLERS_FAULT), (Ok("note"), BACKENDS_FAULT)] {
        let judges = Judges::new();
        let proxy = Router::new().fallback(async |body: Body| {
            _ = axum::body::to_bytes(body, 1024).await;
            StatusCode::BAD_GATEWAY
        });
        judges.server().layer(proxy).oneshot(watch_upload(upload(SECOND, data))).await.unwrap();
        assert_eq!(judges.verdicts(), verdicts);
    }
}
