//! Enforce, shadow and off.

use tower::Layer;
use tower_weir::{ConcurrencyLimitLayer, Enforcement, LeakyQueueLayer, Quota, RateLimitLayer};
use weir_tests::{Backend, SECOND, get, reason, send, settle};

#[tokio::test(start_paused = true)]
async fn shadow_counts_what_it_would_refuse_and_off_counts_nothing() {
    each_layer!(|layer, shut, expected| {
        let backend = Backend::default();
        let service = layer.layer(backend.clone());
        shut();
        for (enforcement, refusal, counts) in [
            (Enforcement::Shadow, None, (1, 1, 0)),
            (Enforcement::Off, None, (2, 1, 0)),
            (Enforcement::Enforce, Some(expected), (2, 1, 1)),
        ] {
            layer.clone().set_enforcement(enforcement);
            assert_eq!(layer.enforcement(), enforcement);
            assert_eq!(reason(&send(&service, get(&[])).await.unwrap()), refusal, "{layer:?}");
            let stats = layer.stats();
            assert_eq!((stats.admitted, stats.would_refuse, stats.refused_for(expected)), counts, "{layer:?}");
        }
        assert_eq!(backend.calls(), 2);
    });
}

#[tokio::test(start_paused = true)]
async fn layer_can_start_in_shadow() {
    each_admitting_layer!([builder().enforcement(Enforcement::Shadow)], |layer, shut, _| {
        shut();
        assert_eq!(send(&layer.layer(Backend::default()), get(&[])).await.unwrap().status(), 200);
        assert_eq!(layer.stats().would_refuse, 1);
    });
}

#[tokio::test(start_paused = true)]
async fn what_was_spent_stays_spent_across_off() {
    let layer = RateLimitLayer::builder().quota(Quota::exact(1, SECOND)).build().unwrap();
    let service = layer.layer(Backend::default());
    for (enforcement, status) in [(Enforcement::Enforce, 200), (Enforcement::Off, 200), (Enforcement::Enforce, 429)] {
        layer.set_enforcement(enforcement);
        assert_eq!(send(&service, get(&[])).await.unwrap().status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn leaving_enforce_lets_waiters_go_and_shadow_delays_nobody() {
    let backend = Backend::default();
    let queue = LeakyQueueLayer::builder().rate(1, SECOND).build().unwrap();
    let workers = ConcurrencyLimitLayer::builder().limit(1).queue(10, 60 * SECOND).build().unwrap();
    let service = queue.layer(workers.layer(backend.clone()));
    let send_three = || [(); 3].map(|()| send(&service, get(&[("x-takes-ms", "5000")])));

    let _running = send_three();
    settle().await;
    assert_eq!((backend.calls(), queue.stats().waiting), (1, 2));
    queue.set_enforcement(Enforcement::Shadow);
    settle().await;
    assert_eq!((backend.calls(), workers.stats().waiting), (1, 2));
    workers.set_enforcement(Enforcement::Shadow);
    settle().await;
    assert_eq!(backend.calls(), 3);
    let _running = send_three();
    assert_eq!(backend.calls(), 6);
}
