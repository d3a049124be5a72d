//! How a refusal is made known: to the layer's hook, and on the current span.

use std::sync::{Arc, Mutex, OnceLock};

use http::Response;
use tower::{Layer, ServiceExt};
use tower_weir::degrade::Switch;
use tower_weir::{
    AnyLayer, CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, Enforcement, Head, LeakyQueueLayer, Pressure,
    PriorityShedLayer, Quota, RateLimitLayer, Reason, Rejection, WeirLayer, key,
};
use tracing::Instrument;
use tracing::field::Empty;
use weir_tests::{Backend, SECOND, get, log, reason, send};

use crate::custom::{self, Disk};

pub(crate) trait Hook: Fn(&Rejection, &Head<'_>, Enforcement) + Clone + Send + Sync + 'static {}

impl<T: Fn(&Rejection, &Head<'_>, Enforcement) + Clone + Send + Sync + 'static> Hook for T {}

/// A layer of each kind, which refuses every request for its reason.
pub(crate) fn refusing_layers(hook: impl Hook) -> [(AnyLayer, Reason); 7] {
    macro_rules! hooked {
        ($builder:expr) => {
            $builder.on_refusal(hook.clone()).build().unwrap()
        };
    }
    let (degrade, breaker) = (hooked!(DegradeLayer::builder()), hooked!(CircuitBreakerLayer::builder()));
    degrade.set_switch(Switch::Off);
    breaker.force_open();
    let rate = RateLimitLayer::builder().key(key::header("x-id")).quota(Quota::exact(0, SECOND));
    [
        (degrade.into(), Reason::SwitchedOff),
        (custom::builder().on_refusal(hook.clone()).build(Disk::full()).unwrap().into(), Reason::SwitchedOff),
        (hooked!(rate).into(), Reason::RateExceeded),
        (hooked!(PriorityShedLayer::builder().pressure(Pressure::from_fn(|| 2.0))).into(), Reason::Shed),
        (breaker.into(), Reason::CircuitOpen),
        (hooked!(LeakyQueueLayer::builder().rate(0, SECOND)).into(), Reason::QueueFull),
        (hooked!(ConcurrencyLimitLayer::builder().limit(0)).into(), Reason::OverConcurrency),
    ]
}

/// The layer's name, the reason, the request's `x-id` and the enforcement.
type Told = (String, Reason, String, Enforcement);

fn listener() -> (impl Hook, impl Fn() -> Vec<Told>) {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let notes = heard.clone();
    let hook = move |rejection: &Rejection, head: &Head<'_>, enforcement| {
        let id = head.headers()["x-id"].to_str().unwrap().to_owned();
        notes.lock().unwrap().push((rejection.layer().to_owned(), rejection.reason(), id, enforcement));
    };
    (hook, move || std::mem::take(&mut *heard.lock().unwrap()))
}

#[tokio::test(start_paused = true)]
async fn hook_hears_each_refusal_once_in_shadow_too_and_nothing_when_off() {
    let (hook, heard) = listener();
    for (layer, expected) in refusing_layers(hook) {
        let stack = WeirLayer::new().with(layer.clone());
        for enforcement in [Enforcement::Enforce, Enforcement::Shadow, Enforcement::Off] {
            layer.set_enforcement(enforcement);
            let response = send(&stack.layer(Backend::default()), get(&[("x-id", "server")])).await.unwrap();
            let on_client = stack.for_client().layer(Backend::default()).oneshot(get(&[("x-id", "client")])).await;
            let refuses = enforcement == Enforcement::Enforce;
            assert_eq!((reason(&response), on_client.is_err()), (refuses.then_some(expected), refuses));
            let told = ["server", "client"].map(|id| (layer.name().to_owned(), expected, id.to_owned(), enforcement));
            assert_eq!(heard(), if enforcement == Enforcement::Off { &[][..] } else { &told });
        }
    }
}

#[tokio::test(start_paused = true)]
async fn hook_gets_the_head_of_a_request_that_waited_or_had_gone_to_the_backend() {
    let (hook, heard) = listener();
    let breaker = CircuitBreakerLayer::builder().name("outer").timeout(2 * SECOND).on_refusal(hook.clone());
    let workers = ConcurrencyLimitLayer::builder().name("inner").limit(1).queue(1, SECOND).on_refusal(hook);
    let service = (breaker.build().unwrap(), workers.build().unwrap()).layer(Backend::default());
    for reply in ["runs", "waits"].map(|id| send(&service, get(&[("x-id", id), ("x-takes-ms", "5000")]))) {
        reply.await.unwrap();
    }
    let told = |layer: &str, reason, id: &str| (layer.to_owned(), reason, id.to_owned(), Enforcement::Enforce);
    assert_eq!(heard(), [told("inner", Reason::WaitTooLong, "waits"), told("outer", Reason::TimedOut, "runs")]);
}

#[tokio::test(start_paused = true)]
async fn fallback_is_no_refusal_but_the_refusal_that_it_covers_is_heard() {
    let (hook, heard) = listener();
    let degrade = DegradeLayer::builder().fallback(|_, _| Response::new("[]".into())).on_refusal(hook.clone());
    let degrade = degrade.build().unwrap();
    let workers = ConcurrencyLimitLayer::builder().name("inner").limit(0).on_refusal(hook).build().unwrap();
    let service = (&degrade, workers).layer(Backend::default());
    for (switch, id) in [(Switch::Auto, "covered"), (Switch::Off, "switched off")] {
        degrade.set_switch(switch);
        assert_eq!(send(&service, get(&[("x-id", id)])).await.unwrap().status(), 200);
    }
    assert_eq!(heard(), [("inner".into(), Reason::OverConcurrency, "covered".into(), Enforcement::Enforce)]);
}

/// Takes each of the layer's locks, and leaves it admitting.
fn open_up(layer: &AnyLayer) {
    _ = (layer.stats(), layer.most_refused_keys());
    match layer {
        AnyLayer::Degrade(layer) => layer.set_switch(Switch::On),
        AnyLayer::RateLimit(layer) => layer.set_quotas([Quota::exact(9, SECOND)]).unwrap(),
        AnyLayer::CircuitBreaker(layer) => layer.reset(),
        AnyLayer::LeakyQueue(layer) => layer.set_rate(1000, SECOND).unwrap(),
        AnyLayer::ConcurrencyLimit(layer) => layer.set_limit(9),
        _ => layer.set_enforcement(Enforcement::Off),
    }
}

fn opens(own: &Arc<OnceLock<AnyLayer>>) -> impl Hook + use<> {
    let own = own.clone();
    move |_: &Rejection, _: &Head<'_>, _| open_up(own.get().unwrap())
}

#[tokio::test(start_paused = true)]
async fn hook_can_steer_its_own_layer() {
    for enforcement in [Enforcement::Enforce, Enforcement::Shadow] {
        for kind in 0..7 {
            let own = Arc::default();
            let layer = own_layer(&own, refusing_layers(opens(&own))[kind].0.clone());
            layer.set_enforcement(enforcement);
            layer.track_refused_keys(10);
            let service = WeirLayer::new().with(layer.clone()).layer(Backend::default());
            send(&service, get(&[("x-id", "ann")])).await.unwrap();
            assert_eq!(send(&service, get(&[("x-id", "bob")])).await.unwrap().status(), 200, "{layer:?}");
            assert_eq!(layer.stats().refused + layer.stats().would_refuse, 1, "{layer:?}");
        }
    }
}

fn own_layer(own: &OnceLock<AnyLayer>, layer: impl Into<AnyLayer>) -> AnyLayer {
    own.get_or_init(|| layer.into()).clone()
}

#[tokio::test(start_paused = true)]
async fn hook_can_steer_its_own_layer_when_a_waiter_is_refused() {
    let own = Arc::default();
    let workers = ConcurrencyLimitLayer::builder().limit(1).queue(1, SECOND).on_refusal(opens(&own));
    let workers = own_layer(&own, workers.build().unwrap());
    let service = WeirLayer::new().with(workers.clone()).layer(Backend::default());
    let [_runs, waits] = [(); 2].map(|()| send(&service, get(&[("x-takes-ms", "5000")])));
    assert_eq!(reason(&waits.await.unwrap()), Some(Reason::WaitTooLong));
    assert_eq!(workers.stats().limit, Some(9));
}

/// The fields that a request through `layer` leaves on its span, as the log shows them.
async fn span_fields(layer: impl Into<AnyLayer>) -> String {
    log::start();
    let span = tracing::info_span!("request", weir.layer = Empty, weir.reason = Empty, weir.shadow = Empty);
    let service = WeirLayer::new().with(layer).layer(Backend::default());
    service.oneshot(get(&[("x-id", "ann"), ("x-takes-ms", "5000")])).instrument(span.clone()).await.unwrap();
    tracing::info!(parent: &span, "done");
    let line = log::take().pop().unwrap();
    line.split_once("request").unwrap().1.split_once(':').unwrap().0.to_owned()
}

#[tokio::test(start_paused = true)]
async fn refusal_is_recorded_on_the_current_span() {
    log::start();
    for (layer, expected) in refusing_layers(|_: &Rejection, _: &Head<'_>, _| {}) {
        let label = if layer.kind() == "custom" { "disk_full" } else { expected.as_str() };
        for (enforcement, shadow) in [(Enforcement::Enforce, false), (Enforcement::Shadow, true)] {
            layer.set_enforcement(enforcement);
            let fields = format!("{{weir.layer={:?} weir.reason={label:?} weir.shadow={shadow}}}", layer.name());
            assert_eq!(span_fields(layer.clone()).await, fields);
        }
        layer.set_enforcement(Enforcement::Off);
        assert_eq!(span_fields(layer).await, "");
    }
    let late = span_fields(CircuitBreakerLayer::builder().name("late").timeout(SECOND).build().unwrap()).await;
    assert_eq!(late, r#"{weir.layer="late" weir.reason="timed_out" weir.shadow=false}"#);
}
