//! Merged reads in shadow, among other layers, for clients, and across a rebuild or a reload.

use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use tower::{Layer, Service, ServiceExt};
use tower_weir::{CircuitBreakerLayer, ConcurrencyLimitLayer, Enforcement, Reason, Rejection, WeirLayer};
use tower_weir_policy::Policy;
use weir_tests::{Backend, get, loopback, reason, send, text};

use super::rig::{CALL, Site, assert_all, merging, numbered, slow, slowest};

#[tokio::test(start_paused = true)]
async fn shadow_only_counts_and_off_does_not_even_that() {
    for (enforcement, counted) in [(Enforcement::Shadow, 19), (Enforcement::Off, 0)] {
        let site = Site::new(merging().enforcement(enforcement), numbered);
        let crowd = site.crowd(20, &[]);
        assert_eq!(site.calls(), 20);
        assert_eq!(slowest(&crowd.await), CALL);
        let stats = site.layer.stats();
        assert_eq!((stats.would_refuse, stats.merged, stats.waited, stats.waiting), (counted, 0, 0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn leaving_enforce_lets_followers_go() {
    let site = Site::new(merging(), numbered);
    let crowd = site.crowd(5, &[]);
    sleep(CALL / 2).await;
    site.layer.set_enforcement(Enforcement::Shadow);
    assert_eq!((slowest(&crowd.await), site.calls()), (CALL / 2 + CALL, 5));
}

#[tokio::test(start_paused = true)]
async fn call_under_way_is_joined_after_a_rebuild() {
    let mut site = Site::new(merging(), numbered);
    let before = site.crowd(5, &[]);
    site.layer = merging().max_followers(100).rebuild(&site.layer).unwrap();
    assert_all(&site.crowd(5, &[]).await, 200, "call 1", CALL);
    assert_all(&before.await, 200, "call 1", CALL);
    assert_eq!(site.layer.stats().merged, 9);
}

/// The bodies that twenty callers get.
macro_rules! crowd {
    ($service:expr) => {{
        let service = $service;
        join_all([(); 20].map(|()| async { text(service.clone().oneshot(get(&[])).await.unwrap()).await })).await
    }};
}

#[tokio::test(start_paused = true)]
async fn followers_take_no_slot_further_in_nested_or_stacked_for_servers_and_clients() {
    let (degrade, one) = (merging().build().unwrap(), ConcurrencyLimitLayer::builder().limit(1).build().unwrap());
    let (stack, (backend, _)) = (WeirLayer::new().with(&one).with(&degrade), slow(numbered));
    assert_eq!(crowd!(degrade.layer(one.layer(backend.clone()))), ["call 1"; 20]);
    assert_eq!(crowd!(stack.layer(backend.clone())), ["call 2"; 20]);
    assert_eq!(crowd!(degrade.for_client().layer(one.for_client().layer(backend.clone()))), ["call 3"; 20]);
    assert_eq!(crowd!(stack.for_client().layer(backend)), ["call 4"; 20]);
    assert_eq!((degrade.stats().merged, one.stats().admitted, one.stats().refused), (76, 4, 0));
}

#[tokio::test(start_paused = true)]
async fn followers_of_a_clients_error_get_a_rejection() {
    let (backend, calls) = slow(|_, _| Err("connection reset".into()));
    let mut client = merging().build().unwrap().for_client().layer(backend);
    let errors = join_all([(); 3].map(|()| client.call(get(&[])))).await.into_iter().map(Result::unwrap_err);
    let reasons: Vec<_> = errors.map(|error| Rejection::find(error.as_ref()).map(Rejection::reason)).collect();
    assert_eq!((reasons, calls.load(SeqCst)), (vec![None, Some(Reason::NotReady), Some(Reason::NotReady)], 1));
}

#[tokio::test(start_paused = true)]
async fn followers_share_a_timeout_further_in() {
    let breaker = CircuitBreakerLayer::builder().timeout(CALL / 2).build().unwrap();
    let (backend, calls) = slow(numbered);
    let service = WeirLayer::new().with(merging().build().unwrap()).with(breaker).layer(backend);
    for response in join_all([(); 5].map(|()| send(&service, get(&[])))).await {
        assert_eq!(reason(&response.unwrap()), Some(Reason::TimedOut));
    }
    assert_eq!(calls.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn policy_file_sets_it_and_a_reload_keeps_the_call() {
    let file = |most: usize| {
        format!(
            "version = 1\n[stacks.api.degrade]\nlast_good = '1m'\nmerge_reads = true\nmax_followers = {most}\n\
             max_follower_wait = '2s'"
        )
    };
    let (policy, backend) = (Policy::builder().load(&file(4)).unwrap(), Backend::default());
    let service = policy.stack("api").unwrap().layer(backend.clone());
    let crowd = || [(); 5].map(|()| send(&service, get(&[("x-takes-ms", "100")])));
    let before = crowd();
    policy.reload(&file(7)).unwrap();
    let replies = before.into_iter().chain(crowd()).map(|reply| async { text(reply.await.unwrap()).await });
    assert_eq!(join_all(replies).await, ["ok"; 10]);
    assert_eq!(backend.calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn followers_share_a_backend_that_never_becomes_ready() {
    let never_ready = tower::limit::ConcurrencyLimit::new(Backend::default(), 0);
    let (service, began) = (merging().ready_timeout(CALL).build().unwrap().layer(never_ready), Instant::now());
    for response in join_all([(); 5].map(|()| send(&service, get(&[])))).await {
        assert_eq!(reason(&response.unwrap()), Some(Reason::NotReady));
    }
    assert_eq!(began.elapsed(), CALL);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn fifty_connections_to_a_real_server_make_one_call() {
    let layer = merging().build().unwrap();
    let handle = layer.clone();
    let page = move || async move {
        loopback::until(|| handle.stats().waiting == 49).await;
        "a kettle"
    };
    let server = loopback::serve(layer.layer(axum::Router::new().route("/", axum::routing::get(page)))).await;
    let bodies = join_all([(); 50].map(|()| async { text(loopback::fetch(server, "/").await).await })).await;
    assert_eq!(bodies, ["a kettle"; 50]);
    assert_eq!((layer.stats().admitted, layer.stats().merged), (1, 49));
}
