//! Makes a layer from its settings.

use std::time::{Duration, SystemTime};

use http::Response;
use tower_weir::{
    Adaptive, AnyLayer, CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, Enforcement, Head, LeakyQueueLayer,
    Pressure, Priority, PriorityShedLayer, RateLimitLayer, Rejection,
};

use crate::caller::{Fault, Script};
use crate::history::{Event, Recorder};
use crate::settings::{Concurrency, Control, Kind, Settings};

/// What a layer needs besides its settings. Its name is its level.
pub(crate) struct Surroundings {
    pub(crate) level: usize,
    pub(crate) pressure: Pressure,
    pub(crate) recorder: Recorder,
}

fn script(head: &Head<'_>) -> Script {
    *head.extensions().get().expect("every request has a script")
}

/// For the closures that run once a layer has begun to take something for the request.
fn script_or_panic(head: &Head<'_>) -> Script {
    script(head).panic_at(Fault::PanicsInClosure)
}

fn hook(recorder: &Recorder) -> impl Fn(&Rejection, &Head<'_>, Enforcement) + use<> {
    let recorder = recorder.clone();
    move |rejection, head, enforcement| {
        recorder.note(Event::Seen(format!("{} is heard of in {enforcement:?}: {rejection}", script(head).id)));
    }
}

pub(crate) fn adaptive(concurrency: &Concurrency) -> Option<Adaptive> {
    match concurrency.control {
        Control::Fixed => None,
        Control::Gradient => Some(Adaptive::default().max(concurrency.limit)),
        Control::Aimd => Some(Adaptive::aimd(Duration::from_millis(50)).min(1).max(concurrency.limit)),
    }
}

/// Applies a setting that may be absent.
trait Optional: Sized {
    fn with<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }

    fn when(self, is_wanted: bool, set: impl FnOnce(Self) -> Self) -> Self {
        if is_wanted { set(self) } else { self }
    }
}

impl<T> Optional for T {}

pub(crate) fn build(settings: &Settings, surroundings: &Surroundings, previous: Option<&AnyLayer>) -> AnyLayer {
    let Surroundings { level, pressure, recorder } = surroundings;
    let date = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    macro_rules! keyed {
        ($builder:expr) => {
            $builder.with(settings.max_keys, |builder, most| builder.key_fn(|head| script(head).key).max_keys(most))
        };
    }
    macro_rules! finish {
        ($variant:ident, $builder:expr) => {{
            let builder = $builder.name(level.to_string()).enforcement(settings.enforcement);
            let builder = builder.ready_timeout(settings.ready_timeout);
            let builder = builder.when(level % 2 == 0, |builder| builder.on_refusal(hook(&surroundings.recorder)));
            let layer = match previous {
                Some(AnyLayer::$variant(previous)) => builder.rebuild(previous),
                _ => builder.build(),
            };
            AnyLayer::$variant(layer.expect("valid settings"))
        }};
    }
    match &settings.kind {
        Kind::Degrade(degrade) => finish!(
            Degrade,
            DegradeLayer::builder()
                .pressure(pressure.clone())
                .grade(degrade.grade)
                .with(degrade.time_budget, |builder, time| builder.time_budget(time))
                .when(degrade.keeps_replies, |builder| builder.last_good(Duration::from_secs(5)).cache_bytes(1 << 16))
                .with(degrade.fallback_takes, |builder, time| builder.async_fallback(move |_, _| async move {
                    tokio::time::sleep(time).await;
                    Response::new("fallback".into())
                }))
        ),
        Kind::Rate(rate) => finish!(
            RateLimit,
            (rate.quotas.iter())
                .fold(keyed!(RateLimitLayer::builder()), |builder, quota| builder.quota(*quota))
                .starting_at(date)
                .cost(|head| script_or_panic(head).cost)
                .max_wait(rate.line.max_wait)
                .max_waiting(rate.line.capacity)
                .when(rate.refunds, |builder| builder.refund_inner_refusals())
                .when(rate.tells_quota, |builder| builder.headers_on_admitted())
        ),
        Kind::Shed(shed) => finish!(
            PriorityShed,
            PriorityShedLayer::builder()
                .pressure(pressure.clone())
                .classify(|head| script_or_panic(head).priority)
                .when(shed.guarantees_low, |builder| builder.guarantee(Priority::LOW, 0.2))
        ),
        Kind::Breaker(breaker) => {
            let (level, recorder) = (*level, recorder.clone());
            finish!(
                CircuitBreaker,
                keyed!(CircuitBreakerLayer::builder())
                    .count_window(6)
                    .with(breaker.time_window, |builder, time| builder.time_window(time))
                    .minimum_calls(breaker.minimum_calls)
                    .failure_rate(breaker.failure_rate)
                    .slow_call(breaker.slow_call)
                    .open_for(breaker.open_for)
                    .probes(breaker.probes)
                    .with(breaker.timeout, |builder, time| builder.timeout(time))
                    .with(breaker.ramp_up, |builder, time| builder.ramp_up(time))
                    .on_state_change(move |change| recorder.note(Event::Circuit { level, change: change.clone() }))
            )
        }
        Kind::Queue(queue) => finish!(
            LeakyQueue,
            keyed!(LeakyQueueLayer::builder())
                .rate(queue.rate.0, queue.rate.1)
                .without_delay(queue.without_delay)
                .capacity(queue.line.capacity)
                .max_wait(queue.line.max_wait)
                .order(queue.line.order)
                .priority(|head| script_or_panic(head).priority)
        ),
        Kind::Concurrency(concurrency) => finish!(
            ConcurrencyLimit,
            keyed!(ConcurrencyLimitLayer::builder())
                .starting_at(date)
                .when(concurrency.control == Control::Fixed, |builder| builder.limit(concurrency.limit))
                .with(adaptive(concurrency), |builder, adaptive| builder.adaptive(adaptive))
                .when(settings.max_keys.is_some(), |builder| builder.limit_per_key(concurrency.limit_per_key))
                .queue(concurrency.line.capacity, concurrency.line.max_wait)
                .order(concurrency.line.order)
                .priority(|head| script_or_panic(head).priority)
                .with(concurrency.hold_for, |builder, time| builder.hold_through_body(time))
        ),
    }
}
