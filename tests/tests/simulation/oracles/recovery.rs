//! Once the traffic is over, each layer has all its capacity again: exactly as many pass at once as its settings say.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::time::sleep;
use tower::{Service, ServiceExt};
use tower_weir::circuit_breaker::CircuitState;
use tower_weir::degrade::Switch;
use tower_weir::store::Algorithm;
use tower_weir::{AnyLayer, Enforcement, Quota};

use super::rate::quotas;
use crate::backend::Backend;
use crate::caller::Script;
use crate::settings::{KEYS, Kind, Settings};
use crate::tap::{Stack, mount};

/// More than any limit that is generated.
const CROWD: usize = 14;
const REST: Duration = Duration::from_secs(300);

pub(crate) async fn check_recovery(layer: &AnyLayer, settings: &Settings) {
    let stats = layer.stats();
    assert_eq!((stats.in_flight, stats.waiting), (0, 0), "{layer:?} still counts requests that have left");
    layer.set_enforcement(Enforcement::Enforce);
    for key in 0..if settings.max_keys.is_some() { KEYS.into() } else { 1 } {
        sleep(REST).await;
        let expected = match (layer, &settings.kind) {
            (AnyLayer::CircuitBreaker(breaker), _) => {
                if matches!(breaker.state(), CircuitState::ForcedOpen) {
                    breaker.reset();
                }
                heal(layer, key).await;
                CROWD
            }
            (_, Kind::Degrade(degrade)) if degrade.switch == Switch::Off => 0,
            (_, Kind::Degrade(_) | Kind::Shed(_)) if layer.pressure().level() > 0.0 => continue,
            (_, Kind::Degrade(_) | Kind::Shed(_)) => CROWD,
            (_, Kind::Concurrency(concurrency)) => {
                let limit = layer.stats().limit.expect("a limit");
                assert!((concurrency.limit.min(1)..=concurrency.limit).contains(&limit), "{limit} under {settings:?}");
                settings.max_keys.map_or(limit, |_| limit.min(concurrency.limit_per_key))
            }
            _ => quotas(settings).into_iter().map(at_once).min().expect("a quota") as usize,
        };
        assert_eq!(pass_at_once(layer, key), expected, "key {key} after a rest, under {settings:#?}");
    }
}

fn at_once(quota: Quota) -> u64 {
    match quota.algorithm() {
        _ if quota.count() == 0 => 0,
        Algorithm::TokenBucket { burst, .. } => burst,
        Algorithm::Smooth { burst: Some(burst), .. } => burst + 1,
        Algorithm::WarmingUp { .. } => 1,
        _ => quota.count(),
    }
}

/// Good calls, spread over more than any open time and ramp, which must close a circuit in any state.
async fn heal(layer: &AnyLayer, key: u64) {
    let service = mount(layer, Stack::new(Backend::default()));
    for _ in 0..CROWD {
        service.clone().oneshot(Script::plain(key, Duration::ZERO).request()).await.expect("a response");
        sleep(Duration::from_secs(3)).await;
    }
}

fn pass_at_once(layer: &AnyLayer, key: u64) -> usize {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = Backend::default().map_request({
        let calls = calls.clone();
        move |request| {
            calls.fetch_add(1, SeqCst);
            request
        }
    });
    let mut service = mount(layer, Stack::new(counted));
    let _in_progress: Vec<_> = (0..CROWD).map(|_| service.call(Script::plain(key, REST).request())).collect();
    calls.load(SeqCst)
}
