//! What `rebuild` does on every layer.

use std::sync::Arc;

use http::Response;
use tokio::task::JoinHandle;
use tower::{Layer, Service};
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, Enforcement, LeakyQueueLayer, Pressure,
    PriorityShedLayer, Quota, RateLimitLayer, Rejection, key,
};
use weir_tests::{Backend, SECOND, get, send, settle};

pub(crate) const ALICE: (&str, &str) = ("x-user", "alice");
pub(crate) const BOB: (&str, &str) = ("x-user", "bob");

/// A layer that can stand before the backend.
pub(crate) trait Mountable {
    /// Sends a request now.
    fn start(&self, headers: &[(&str, &str)]) -> JoinHandle<Response<()>>;

    async fn status(&self, headers: &[(&str, &str)]) -> u16 {
        self.start(headers).await.unwrap().status().as_u16()
    }

    /// How many of `count` requests, one after another, get a 200.
    async fn passes(&self, count: usize, headers: &[(&str, &str)]) -> usize {
        let mut passed = 0;
        for _ in 0..count {
            passed += usize::from(self.status(headers).await == 200);
        }
        passed
    }
}

impl<L: Layer<Backend>, B: Send + 'static> Mountable for L
where
    L::Service: Service<http::Request<()>, Response = Response<B>, Error: std::fmt::Debug, Future: Send + 'static>,
    L::Service: Clone,
{
    fn start(&self, headers: &[(&str, &str)]) -> JoinHandle<Response<()>> {
        let reply = send(&self.layer(Backend::default()), get(headers));
        tokio::spawn(async move { reply.await.unwrap().map(drop) })
    }
}

/// Runs a scenario with a closure that gives each layer's builder, with the settings that it needs.
macro_rules! each_builder {
    (|$builder:ident| $scenario:block) => {
        each_builder!($builder, $scenario:
            RateLimitLayer::builder().quota(Quota::exact(100, SECOND)),
            LeakyQueueLayer::builder().rate(100, SECOND),
            ConcurrencyLimitLayer::builder().limit(100),
            CircuitBreakerLayer::builder(),
            PriorityShedLayer::builder().pressure(Pressure::default()),
            DegradeLayer::builder().last_good(SECOND)
        )
    };
    ($builder:ident, $scenario:block: $($start:expr),*) => {{$({
        let $builder = || $start;
        $scenario
    })*}};
}

#[tokio::test(start_paused = true)]
async fn counts_go_on_under_the_new_name_and_enforcement() {
    each_builder!(|builder| {
        let old = builder().name("old").build().unwrap();
        assert_eq!(old.passes(2, &[]).await, 2);
        let new = builder().name("new").enforcement(Enforcement::Shadow).rebuild(&old.for_client()).unwrap();
        assert_eq!(new.passes(1, &[]).await + old.passes(1, &[]).await, 2);
        assert_eq!((new.name(), new.enforcement(), new.stats().admitted), ("new", Enforcement::Shadow, 4));
    });
}

#[tokio::test(start_paused = true)]
async fn rebuild_fails_as_build_would() {
    each_builder!(|builder| {
        let old = builder().build().unwrap();
        assert_eq!(builder().name("").rebuild(&old).unwrap_err(), builder().name("").build().unwrap_err());
    });
}

#[tokio::test(start_paused = true)]
async fn failed_rebuild_changes_nothing() {
    let rate = RateLimitLayer::builder().quota(Quota::exact(100, SECOND)).build().unwrap();
    let closed = || RateLimitLayer::builder().key(key::header("x-user")).quota(Quota::exact(0, SECOND));
    closed().quotas_for("alice", [Quota::exact(1, SECOND); 9]).rebuild(&rate).unwrap_err();
    closed().name("").rebuild(&rate).unwrap_err();

    let queue = LeakyQueueLayer::builder().rate(100, SECOND).build().unwrap();
    LeakyQueueLayer::builder().rate(0, SECOND).name("").rebuild(&queue).unwrap_err();
    let slots = ConcurrencyLimitLayer::builder().limit(1).build().unwrap();
    ConcurrencyLimitLayer::builder().limit(0).name("").rebuild(&slots).unwrap_err();

    assert_eq!([rate.status(&[]).await, queue.status(&[]).await, slots.status(&[]).await], [200; 3]);
}

#[tokio::test(start_paused = true)]
async fn replaced_layer_is_freed() {
    each_builder!(|builder| {
        let token = Arc::new(());
        let held = token.clone();
        let old = builder().key_fn(move |_| Some(Arc::strong_count(&held) as u64)).build().unwrap();
        old.status(&[]).await;
        let new = builder().rebuild(&old).unwrap();
        drop(old);
        assert_eq!((Arc::strong_count(&token), new.status(&[]).await), (1, 200));
    });
}

#[tokio::test(start_paused = true)]
async fn refusals_carry_the_new_name() {
    let closed = |name| RateLimitLayer::builder().name(name).quota(Quota::exact(0, SECOND));
    let layer = closed("new").rebuild(&closed("old").build().unwrap()).unwrap();
    let response = layer.start(&[]).await.unwrap();
    assert_eq!(response.extensions().get::<Rejection>().unwrap().layer(), "new");
    assert_eq!(layer.limiter().try_acquire((), 1).unwrap_err().layer(), "new");
}

#[tokio::test(start_paused = true)]
async fn rebuilding_into_shadow_or_off_lets_waiters_go() {
    for enforcement in [Enforcement::Shadow, Enforcement::Off] {
        each_builder!(builder, {
            let old = builder().build().unwrap();
            let (_running, waiting) = (old.start(&[("x-takes-ms", "60000")]), old.start(&[]));
            let kept = builder().rebuild(&old).unwrap();
            settle().await;
            assert_eq!((waiting.is_finished(), kept.stats().waiting), (false, 1));

            let new = builder().enforcement(enforcement).rebuild(&kept).unwrap();
            settle().await;
            assert_eq!((waiting.is_finished(), new.stats().waiting), (true, 0));
            assert_eq!(waiting.await.unwrap().status(), 200);
        }:
            RateLimitLayer::builder().quota(Quota::exact(1, 10 * SECOND)).max_wait(20 * SECOND),
            LeakyQueueLayer::builder().rate(1, 10 * SECOND),
            ConcurrencyLimitLayer::builder().limit(1).queue(5, 20 * SECOND)
        );
    }
}
