//! The example's three servers on real sockets, with last handlers that show what reaches them.

#[path = "../src/chain.rs"]
mod chain;
#[path = "../src/shop.rs"]
mod shop;

#[allow(unreachable_pub, reason = "generated")]
mod proto {
    tonic::include_proto!("prices");
}

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::http::{self, HeaderMap, StatusCode};
use axum::{Extension, Router, routing::get};
use chain::{Chain, TIME_LIMIT};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tower::{Layer, ServiceExt};
use tower_weir::chain::{Context, InboundLayer, OutboundLayer};
use tower_weir::{Deadline, Enforcement, Priority, Rejection};

const COHORTS: u64 = 10_000;

struct Arrival {
    priority: Priority,
    cohort: u64,
    baggage: String,
    time_left: Duration,
}

async fn watched_chain() -> (Chain, UnboundedReceiver<Arrival>) {
    let (arrived, arrivals) = unbounded_channel();
    let stock = move |Extension(priority): Extension<Priority>, Extension(deadline): Extension<Deadline>| async move {
        let baggage = Context::current().headers()["baggage"].to_str().unwrap().to_owned();
        let cohort = baggage.split(',').find_map(|member| member.strip_prefix("weir-cohort=")?.parse().ok()).unwrap();
        _ = arrived.send(Arrival {
            priority,
            cohort,
            baggage,
            time_left: deadline.instant() - tokio::time::Instant::now(),
        });
    };
    (Chain::start(Router::new().route("/", get(stock)), Enforcement::Enforce).await.unwrap(), arrivals)
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

async fn ask(chain: &Chain, path: &str, headers: &[(&str, &str)]) -> reqwest::Response {
    let request = client().get(format!("{}{path}", chain.url));
    headers.iter().fold(request, |request, &(name, value)| request.header(name, value)).send().await.unwrap()
}

/// A user's cohort sinks by one every 60 ms, and wraps around.
fn assert_same_user(earlier: &Arrival, later: &Arrival, since: Instant) {
    let sunk = (earlier.cohort + COHORTS - later.cohort) % COHORTS;
    assert!(sunk <= since.elapsed().as_millis() as u64 / 60 + 2, "{} then {}", earlier.cohort, later.cohort);
}

#[tokio::test]
async fn priority_cohort_and_less_time_reach_the_last_service() {
    let ((chain, mut arrivals), start) = (watched_chain().await, Instant::now());
    let mut visit = async |headers: &[(&str, &str)]| {
        assert_eq!(ask(&chain, "/offer", headers).await.text().await.unwrap(), "300 cents");
        arrivals.recv().await.unwrap()
    };
    let first = visit(&[("x-user-id", "ada"), ("x-vip", "1")]).await;
    assert_eq!(first.priority, Priority::HIGH);
    assert!(first.time_left <= TIME_LIMIT - 2 * shop::STEP, "{:?}", first.time_left);
    assert!(first.time_left + start.elapsed() >= TIME_LIMIT - Duration::from_millis(1), "{:?}", first.time_left);
    for _ in 0..3 {
        assert_same_user(&first, &visit(&[("x-user-id", "ada"), ("x-vip", "1")]).await, start);
    }
}

#[tokio::test]
async fn strangers_claims_stop_at_the_front() {
    let (arrived, mut arrivals) = unbounded_channel();
    let stock = move || async move { _ = arrived.send(Context::current()) };
    let chain = Chain::start(Router::new().route("/", get(stock)), Enforcement::Enforce).await.unwrap();
    let claims = [("baggage", "weir-priority=critical,weir-retry=1,weir-passed=4"), ("grpc-timeout", "1n")];

    let reply = ask(&chain, "/offer", &claims).await;
    assert_eq!((reply.status(), reply.headers().get("weir-cutoff")), (StatusCode::OK, None));
    let context = arrivals.recv().await.unwrap();
    assert_eq!(context.priority(), Priority::NORMAL);
    let baggage = context.headers()["baggage"].to_str().unwrap().to_owned();
    assert!(!baggage.contains("weir-retry") && !baggage.contains("weir-passed"), "{baggage}");
}

#[tokio::test]
async fn stranger_cannot_choose_a_cohort() {
    let ((chain, mut arrivals), start) = (watched_chain().await, Instant::now());
    assert!(ask(&chain, "/offer", &[("x-user-id", "ada"), ("x-vip", "1")]).await.status().is_success());
    let honest = arrivals.recv().await.unwrap();

    let claim = format!("weir-cohort={}", (honest.cohort + COHORTS / 2) % COHORTS);
    let reply = ask(&chain, "/offer", &[("x-user-id", "ada"), ("x-vip", "1"), ("baggage", &claim)]).await;
    assert!(reply.status().is_success());
    let claiming = arrivals.recv().await.unwrap();
    assert!(!claiming.baggage.contains(&claim), "{}", claiming.baggage);
    assert_same_user(&honest, &claiming, start);
}

#[tokio::test]
async fn overloaded_last_service_makes_the_front_refuse_before_any_work() {
    let stock = Router::new().route("/", get(|| tokio::time::sleep(Duration::from_millis(150))));
    let chain = Chain::start(stock, Enforcement::Enforce).await.unwrap();
    let (sent, refused, start) = (AtomicU32::new(0), AtomicU32::new(0), Instant::now());
    let visitor = async || {
        while refused.load(Relaxed) < 100 {
            assert!(start.elapsed() < Duration::from_secs(60), "the front refused only {refused:?} of {sent:?}");
            sent.fetch_add(1, Relaxed);
            // The handler's own failure is a 502.
            let reply = ask(&chain, "/offer", &[]).await;
            if reply.status() == StatusCode::SERVICE_UNAVAILABLE {
                assert!(reply.text().await.unwrap().contains("shed"));
                refused.fetch_add(1, Relaxed);
                assert_eq!(ask(&chain, "/about", &[]).await.status(), StatusCode::OK);
            }
        }
    };
    futures_util::future::join_all((0..32).map(|_| visitor())).await;
    assert_eq!(chain.work.front.load(Relaxed), sent.load(Relaxed) - refused.load(Relaxed));
}

async fn serve(app: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

#[tokio::test]
async fn reqwest_carries_the_context_in_its_headers() {
    let describe =
        async |headers: HeaderMap| format!("{:?} {}", headers["baggage"], headers.contains_key("grpc-timeout"));
    let next = serve(Router::new().route("/", get(describe))).await;
    let relay = move || async move {
        client().get(next).headers(Context::current().headers()).send().await.unwrap().text().await.unwrap()
    };
    let inbound = InboundLayer::builder().time_limit(TIME_LIMIT).build().unwrap();
    let url = serve(Router::new().route("/", get(relay)).layer(inbound).layer(Extension(Priority::LOW))).await;

    let heard = client().get(url).send().await.unwrap().text().await.unwrap();
    assert!(heard.contains("weir-priority=low") && heard.ends_with("true"), "{heard}");
}

#[tokio::test]
async fn reqwest_behind_the_layer_pauses_when_asked() {
    let url = serve(Router::new().route("/", get((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "60")])))).await;
    let client = client();
    let transport = tower::service_fn(move |request: http::Request<reqwest::Body>| {
        let client = client.clone();
        async move { client.execute(request.try_into()?).await.map(http::Response::from) }
    });
    let service = OutboundLayer::builder().third_party().build().unwrap().for_client().layer(transport);
    let call = || service.clone().oneshot(http::Request::get(&url).body(reqwest::Body::default()).unwrap());

    assert_eq!(call().await.unwrap().status(), StatusCode::TOO_MANY_REQUESTS);
    let error = call().await.map(drop).unwrap_err();
    assert!(Rejection::find(&*error).is_some(), "{error}");
}
