//! A layer whose decision the user writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tonic::Code;
use tonic::transport::Server;
use tower::{Layer, ServiceExt};
use tower_weir::custom::{Admit, CustomBuilder, CustomLayer};
use tower_weir::{Enforcement, Head, Reason, Rejection};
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

    pub(crate) fn builder(&self) -> CustomBuilder {
        CustomLayer::builder(self.clone()).name("disk")
    }
}

impl Admit for Disk {
    fn admit(&self, _: &Head<'_>) -> Result<(), Rejection> {
        self.asked.fetch_add(1, SeqCst);
        if !self.is_full.load(SeqCst) {
            return Ok(());
        }
        Err(Rejection::new(Reason::SwitchedOff).with_problem("disk_full", "no room").with_retry_after(30 * SECOND))
    }
}

#[tokio::test(start_paused = true)]
async fn http_refusal_has_the_users_words_and_the_layers_name() {
    let (disk, backend) = (Disk::default(), Backend::default());
    let layer = disk.builder().build().unwrap();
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
    tokio::spawn(Server::builder().layer(disk.builder().build().unwrap()).serve_with_incoming(Echo, incoming));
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
        let layer = disk.builder().enforcement(enforcement).build().unwrap();
        assert_eq!(send(&layer.layer(Backend::default()), get(&[])).await.unwrap().status(), 200);
        let stats = layer.stats();
        assert_eq!((stats.admitted, stats.refused, stats.would_refuse), (1, 0, asked));
        assert_eq!(disk.asked.load(SeqCst) as u64, asked);
    }
}

#[test]
fn bad_name_is_an_error() {
    let error = Disk::default().builder().name("two\nlines").build().unwrap_err();
    assert!(error.to_string().contains("name"), "{error}");
}
