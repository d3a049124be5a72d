//! Refusals that a user's code makes.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::BodyExt;
use tonic::{Code, Status};
use tower::{BoxError, Layer, ServiceExt, service_fn};
use tower_weir::circuit_breaker::CircuitState;
use tower_weir::{Adaptive, CircuitBreakerLayer, ConcurrencyLimitLayer, Reason, Rejection, WeirLayer};
use weir_tests::{Backend, SECOND, get, reason, send, text};

fn headers(content_type: &str) -> HeaderMap {
    get(&[("content-type", content_type)]).into_parts().0.headers
}

async fn seen<B: http_body::Body<Error: std::fmt::Debug>>(reply: Response<B>) -> (StatusCode, HeaderMap, Bytes) {
    let (head, body) = reply.into_parts();
    (head.status, head.headers, body.collect().await.unwrap().to_bytes())
}

#[tokio::test(start_paused = true)]
async fn own_refusal_is_the_response_that_a_layer_gives() {
    each_layer!(|layer, shut, expected| {
        shut();
        let service = layer.layer(Backend::default());
        for content_type in ["text/plain", "application/grpc", "application/grpc-web+proto"] {
            // Pushback has jitter, which both draw from this thread's generator.
            fastrand::seed(7);
            let mut theirs = send(&service, get(&[("content-type", content_type)])).await.unwrap();
            _ = ["ratelimit", "ratelimit-policy"].map(|name| theirs.headers_mut().remove(name));
            let wait = theirs.extensions().get::<Rejection>().unwrap().retry_after().unwrap();
            fastrand::seed(7);
            let own = Rejection::new(expected).with_retry_after(wait).into_response_to(&headers(content_type));
            assert_eq!(reason(&own), Some(expected));
            assert_eq!(seen(own.map(Body::from)).await, seen(theirs).await, "{expected} in {content_type}");
        }
    });
}

#[tokio::test]
async fn axum_and_tonic_conversions_agree_with_the_response_for_every_reason() {
    for &expected in Reason::ALL {
        let rejection = Rejection::new(expected);
        let http = rejection.clone().into_response_to(&HeaderMap::new()).map(Body::from);
        assert_eq!(http.status(), expected.status());
        assert_eq!(seen(rejection.clone().into_response()).await, seen(http).await);

        let view = |status: Status| {
            (status.code(), status.message().to_owned(), status.metadata().get("grpc-retry-pushback-ms").cloned())
        };
        fastrand::seed(7);
        let grpc = rejection.clone().into_response_to(&headers("application/grpc"));
        fastrand::seed(7);
        let status = Status::from(rejection.clone());
        assert_eq!(Rejection::find(&status), Some(&rejection));
        assert_eq!(view(status), view(Status::from_header_map(grpc.headers()).unwrap()));
    }
}

#[tokio::test]
async fn own_words_stay_text_and_any_wait_fits() {
    let (label, detail) = ("no\"credit\\", "100% spent,\r\n\0naïve 🦀");
    let rejection = Rejection::new(Reason::RateExceeded).with_problem(label, detail);
    let problem: serde_json::Value = serde_json::from_str(&text(rejection.clone().into_response()).await).unwrap();
    assert_eq!((&problem["reason"], &problem["detail"]), (&label.into(), &detail.into()));
    let status = Status::from_header_map(rejection.into_response_to(&headers("application/grpc")).headers()).unwrap();
    assert_eq!((status.code(), status.message()), (Code::ResourceExhausted, detail));

    for wait in [Duration::ZERO, Duration::MAX] {
        let rejection = Rejection::new(Reason::Shed).with_retry_after(wait);
        for (kind, name) in [("text/plain", "retry-after"), ("application/grpc", "grpc-retry-pushback-ms")] {
            let response = rejection.clone().into_response_to(&headers(kind));
            assert!(response.headers()[name].to_str().unwrap().parse::<i64>().unwrap() > 0, "{name} for {wait:?}");
        }
    }
}

type Way = fn(Rejection) -> Result<Response<Body>, BoxError>;

const WAYS: [Way; 4] = [
    |rejection| Ok(rejection.into_response()),
    |rejection| Ok(rejection.into_response_to(&headers("application/grpc")).map(Body::from)),
    |rejection| Ok(Status::from(rejection).into_http()),
    |rejection| Err(rejection.into()),
];

/// The circuit's state and the adaptive limit, after many answers of one kind.
async fn after_many(answer: impl Fn() -> Result<Response<Body>, BoxError> + Copy) -> (CircuitState, usize, usize) {
    let breaker = CircuitBreakerLayer::builder().minimum_calls(5).open_for(3600 * SECOND).build().unwrap();
    let workers = ConcurrencyLimitLayer::builder().adaptive(Adaptive::aimd(SECOND)).build().unwrap();
    let before = workers.stats().limit.unwrap();
    let backend = service_fn(move |_: Request<()>| async move { answer() });
    for layer in [WeirLayer::new().with(&breaker), WeirLayer::new().with(&workers)] {
        for _ in 0..50 {
            _ = layer.layer(backend).oneshot(get(&[])).await;
            tokio::time::advance(SECOND / 10).await;
        }
    }
    (breaker.state(), before, workers.stats().limit.unwrap())
}

#[tokio::test(start_paused = true)]
async fn layers_further_out_take_it_for_a_refusal_unless_it_blames_the_backend() {
    for (index, way) in WAYS.into_iter().enumerate() {
        // Without the rejection in them, a 500 and a 504 would be failures.
        for refusal in [Reason::Misconfigured, Reason::DeadlinePassed, Reason::Shed] {
            let (state, before, after) = after_many(|| way(Rejection::new(refusal).with_problem("own", "own"))).await;
            assert_eq!((state, after), (CircuitState::Closed, before), "{refusal} in way {index}");
        }
        for failure in [Reason::TimedOut, Reason::NotReady] {
            let (state, before, after) = after_many(|| way(Rejection::new(failure))).await;
            assert!(state == CircuitState::Open && after < before, "{failure} in way {index}: {state:?}, {after}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn degrade_covers_an_own_503_but_not_an_own_429() {
    let degrade = tower_weir::DegradeLayer::builder().fallback(|_, _| Response::new("[]".into())).build().unwrap();
    for (refusal, status) in [(Reason::SwitchedOff, 200), (Reason::RateExceeded, 429)] {
        let backend = service_fn(move |_| async move { Ok::<_, Infallible>(Rejection::new(refusal).into_response()) });
        assert_eq!(degrade.layer(backend).oneshot(get(&[])).await.unwrap().status(), status);
    }
}
