//! What an operator does to a layer while traffic flows.

use tower_weir::AnyLayer;
use tower_weir::degrade::Switch;

use crate::chance::Chance;
use crate::layers::adaptive;
use crate::settings::{self, Breaker, Concurrency, Kind, Queue, Rate, Settings};

/// Calls one of the layer's setters, and keeps `settings` in step.
pub(crate) fn call_setter(chance: &mut Chance, layer: &AnyLayer, settings: &mut Settings) {
    if chance.one_in(3) {
        settings.enforcement = settings::enforcement(chance);
        return layer.set_enforcement(settings.enforcement);
    }
    let setter = chance.0.u8(..6);
    match (layer, &mut settings.kind) {
        (AnyLayer::Degrade(layer), Kind::Degrade(now)) => {
            now.switch = chance.pick(&[Switch::Auto, Switch::Auto, Switch::On, Switch::Off]);
            layer.set_switch(now.switch);
        }
        (AnyLayer::RateLimit(layer), Kind::Rate(now)) => {
            if setter > 1 {
                now.quotas = Rate::random(chance).quotas;
            }
            layer.set_quotas(now.quotas.clone()).expect("valid quotas");
        }
        (AnyLayer::PriorityShed(_), Kind::Shed(_)) => {}
        (AnyLayer::CircuitBreaker(layer), Kind::Breaker(now)) => {
            let new = Breaker::random(chance);
            match setter {
                0 => layer.force_open(),
                1 => layer.force_closed(),
                2 | 3 => layer.reset(),
                _ => {
                    *now = Breaker { failure_rate: new.failure_rate, open_for: new.open_for, ..*now };
                    layer.set_failure_rate(now.failure_rate).expect("a share");
                    layer.set_open_for(now.open_for).expect("a time");
                }
            }
        }
        (AnyLayer::LeakyQueue(layer), Kind::Queue(now)) => {
            let new = Queue::random(chance);
            match setter {
                0 => (now.line.capacity, ()) = (new.line.capacity, layer.set_capacity(new.line.capacity)),
                1 => (now.line.max_wait, ()) = (new.line.max_wait, layer.set_max_wait(new.line.max_wait)),
                _ => (now.rate, ()) = (new.rate, layer.set_rate(new.rate.0, new.rate.1).expect("a rate")),
            }
        }
        (AnyLayer::ConcurrencyLimit(layer), Kind::Concurrency(now)) => {
            let new = Concurrency::random(chance);
            match setter {
                0 | 1 => {
                    (now.line.capacity, now.line.max_wait) = (new.line.capacity, new.line.max_wait);
                    layer.set_queue(now.line.capacity, now.line.max_wait);
                }
                2 => {
                    now.limit_per_key = new.limit_per_key;
                    assert_eq!(layer.set_limit_per_key(now.limit_per_key).is_ok(), settings.max_keys.is_some());
                }
                _ => {
                    (now.limit, now.control) = (new.limit, new.control);
                    match adaptive(now) {
                        Some(adaptive) => layer.set_adaptive(adaptive).expect("a valid range"),
                        None => layer.set_limit(now.limit),
                    }
                }
            }
        }
        (layer, kind) => unreachable!("{layer:?} was not built from {kind:?}"),
    }
}
