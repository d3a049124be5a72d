//! A layer whose decision the user writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use http::{HeaderValue, StatusCode, header::SET_COOKIE};
use tonic::Code;
use tonic::transport::Server;
use tower::{Layer, ServiceExt};
use tower_weir::custom::{Admit, Arrival, CustomBuilder, CustomLayer, Decision, Figure};
use tower_weir::{Enforcement, Key, Reason, Rejection, WeirLayer, key};
use weir_tests::grpc::{Echo, listen, say};
use weir_tests::{Backend, SECOND, get, send, text};

#[derive(Clone, Default)]
pub(crate) struct Disk {
    is_full: Arc<AtomicBool>,
    asked: Arc<AtomicUsize>,
}

impl Disk {
    pub(crate) fn full() -> Self {
        Self { is_full: Arc::new(true.into()), ..Self::default() }
    }
}

pub(crate) fn builder() -> CustomBuilder {
    CustomLayer::builder("disk")
}

impl Admit for Disk {
    fn admit(&self, _: &Arrival<'_>) -> Decision {
        self.asked.fetch_add(1, SeqCst);
        if !self.is_full.load(SeqCst) {
            return Decision::admit();
        }
        let full = Rejection::new(Reason::SwitchedOff).with_problem("disk_full", "no room");
        Decision::refuse(full.with_retry_after(30 * SECOND))
    }

    fn figures(&self) -> Vec<Figure> {
        vec![Figure::flag("full", "Full", self.is_full.load(SeqCst))]
    }
}

#[tokio::test(start_paused = true)]
async fn http_refusal_has_the_users_words_and_the_layers_name() {
    let (disk, backend) = (Disk::default(), Backend::default());
    let layer = builder().build(disk.clone()).unwrap();
    assert_eq!(text(send(&layer.layer(backend.clone()), get(&[])).await.unwrap()).await, "ok");

    disk.is_full.store(true, SeqCst);
    let response = send(&layer.layer(backend.clone()), get(&[])).await.unwrap();
    assert_eq!((response.status().as_u16(), response.headers()["retry-after"].to_str().unwrap()), (503, "30"));
    let rejection = response.extensions().get::<Rejection>().unwrap().clone();
    assert_eq!(rejection.layer(), "disk");
    assert!(text(response).await.ends_with(r#""status":503,"reason":"disk_full","detail":"no room"}"#));

    let error = layer.for_client().layer(backend.clone()).oneshot(get(&[])).await.unwrap_err();
    assert_eq!(Rejection::find(&*error), Some(&rejection));
    let stats = layer.stats();
    assert_eq!((backend.calls(), stats.admitted, stats.refused, stats.refused_for(Reason::SwitchedOff)), (1, 1, 2, 2));
}

#[tokio::test]
async fn grpc_client_gets_a_status() {
    let (disk, (incoming, channel)) = (Disk::full(), listen().await);
    tokio::spawn(Server::builder().layer(builder().build(disk.clone()).unwrap()).serve_with_incoming(Echo, incoming));
    let status = say(channel.clone(), "hello").await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::Unavailable, "no room"));
    let pushback: u32 = status.metadata().get("grpc-retry-pushback-ms").unwrap().to_str().unwrap().parse().unwrap();
    assert!((30_000..=36_000).contains(&pushback), "{pushback}");

    disk.is_full.store(false, SeqCst);
    assert_eq!(say(channel, "hello").await.unwrap().into_inner(), "hello");
}

#[tokio::test(start_paused = true)]
async fn shadow_asks_and_counts_and_off_does_neither() {
    for (enforcement, asked) in [(Enforcement::Shadow, 1), (Enforcement::Off, 0)] {
        let disk = Disk::full();
        let layer = builder().enforcement(enforcement).build(disk.clone()).unwrap();
        assert_eq!(send(&layer.layer(Backend::default()), get(&[])).await.unwrap().status(), 200);
        let stats = layer.stats();
        assert_eq!((stats.admitted, stats.refused, stats.would_refuse), (1, 0, asked));
        assert_eq!(disk.asked.load(SeqCst) as u64, asked);
    }
}

#[test]
fn bad_name_is_an_error() {
    let error = builder().name("two\nlines").build(Disk::default()).unwrap_err();
    assert!(error.to_string().contains("name"), "{error}");
}

/// Takes a second to find that only Alice is a member.
struct Members;

impl Admit for Members {
    fn admit(&self, arrival: &Arrival<'_>) -> Decision {
        let is_member = *arrival.key() == Key::from("alice");
        let decision = async move {
            tokio::time::sleep(SECOND).await;
            let gone =
                Rejection::new(Reason::Shed).with_body(StatusCode::GONE, HeaderValue::from_static("text/plain"), "no");
            let decision = if is_member { Decision::admit() } else { Decision::refuse(gone) };
            decision.with_header(SET_COOKIE, HeaderValue::from_static("b=2"))
        };
        Decision::later(decision).with_header(SET_COOKIE, HeaderValue::from_static("a=1"))
    }
}

#[tokio::test(start_paused = true)]
async fn decision_can_read_a_key_wait_add_headers_and_write_its_own_body() {
    let layer = CustomLayer::builder("members only").key(key::header("x-user")).build(Members).unwrap();
    let service = WeirLayer::new().with(layer.clone()).layer(Backend::default());
    for (user, status, body) in [("alice", 200, "ok"), ("bob", 410, "no")] {
        let response = send(&service, get(&[("x-user", user)])).await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.headers().get_all(SET_COOKIE).iter().collect::<Vec<_>>(), ["a=1", "b=2"]);
        assert!(!response.headers().contains_key("retry-after"));
        assert_eq!(text(response).await, body);
    }
    assert_eq!(send(&service, get(&[])).await.unwrap().status(), 400);
    assert_eq!((layer.name(), layer.kind(), layer.stats().wait_time), ("members_only", "members only", 2 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn rebuilt_layer_keeps_the_counts_and_has_the_new_decision() {
    let first = builder().build(Disk::default()).unwrap();
    send(&first.layer(Backend::default()), get(&[])).await.unwrap();
    let second = builder().rebuild(Disk::full(), &first).unwrap();
    assert_eq!((second.stats().admitted, second.figures()[0].value()), (1, 1.0));
    assert!(second.decision::<Disk>().is_some() && second.decision::<Members>().is_none());
}
