//! The keys that every layer has, and the step from a builder to a layer.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, Response};
use tower_weir::chain::{InboundBuilder, OutboundBuilder};
use tower_weir::circuit_breaker::CircuitBreakerBuilder;
use tower_weir::concurrency_limit::ConcurrencyLimitBuilder;
use tower_weir::degrade::DegradeBuilder;
use tower_weir::key::{KeySource, WhenMissing};
use tower_weir::leaky_queue::LeakyQueueBuilder;
use tower_weir::priority_shed::PriorityShedBuilder;
use tower_weir::rate_limit::RateLimitBuilder;
use tower_weir::{AnyLayer, ConfigError, Enforcement, Priority};
#[cfg(feature = "waiting-room")]
use tower_weir_waiting_room::{WaitingRoomBuilder, WaitingRoomLayer};

use crate::document::{Described, Entry, Lineage, Pressures};
use crate::error::Problem;
use crate::registry::{RefusalFn, RefusalHook, Registry, registered};
use crate::rehearsal::Event;
use crate::syntax::{Field, Settings, Value, choice, duration};

const ENFORCEMENTS: &[(&str, Enforcement, &str)] = &[
    ("enforce", Enforcement::Enforce, "is enforced"),
    ("shadow", Enforcement::Shadow, "is in shadow: it only counts what it would refuse"),
    ("off", Enforcement::Off, "is off: it decides nothing"),
];

pub(super) const WHEN_KEY_MISSING: &[(&str, WhenMissing, &str)] = &[
    ("refuse", WhenMissing::Refuse, "refuses requests without the key"),
    ("skip", WhenMissing::Skip, "exempts requests without the key"),
    ("share", WhenMissing::Share, "counts all requests without the key as one caller"),
];

pub(super) const PRIORITIES: &[(&str, Priority, &str)] = &[
    ("critical", Priority::CRITICAL, "critical"),
    ("high", Priority::HIGH, "high"),
    ("normal", Priority::NORMAL, "normal"),
    ("low", Priority::LOW, "low"),
    ("background", Priority::BACKGROUND, "background"),
];

/// What the builders have alike.
pub(super) trait Builder: Sized {
    fn name(self, name: &str) -> Self;
    fn enforcement(self, enforcement: Enforcement) -> Self;
    fn ready_timeout(self, timeout: Duration) -> Self;
    fn on_refusal(self, hook: RefusalHook) -> Self;
    fn http_refusal(self, edit: RefusalFn<Response<Bytes>>) -> Self;
    fn grpc_refusal(self, edit: RefusalFn<HeaderMap>) -> Self;
    fn make(self, previous: Option<&AnyLayer>) -> Result<AnyLayer, ConfigError>;
}

macro_rules! builders {
    ($($builder:ident => $variant:ident,)*) => {$(
        builders!($builder, |layer| match layer {
            AnyLayer::$variant(layer) => Some(layer),
            _ => None,
        });
    )*};
    ($builder:ident, $of_its_kind:expr) => {
        impl Builder for $builder {
            fn name(self, name: &str) -> Self {
                self.name(name)
            }

            fn enforcement(self, enforcement: Enforcement) -> Self {
                self.enforcement(enforcement)
            }

            fn ready_timeout(self, timeout: Duration) -> Self {
                self.ready_timeout(timeout)
            }

            fn on_refusal(self, hook: RefusalHook) -> Self {
                self.on_refusal(move |rejection, head, enforcement| hook(rejection, head, enforcement))
            }

            fn http_refusal(self, edit: RefusalFn<Response<Bytes>>) -> Self {
                self.http_refusal(move |rejection, response| edit(rejection, response))
            }

            fn grpc_refusal(self, edit: RefusalFn<HeaderMap>) -> Self {
                self.grpc_refusal(move |rejection, headers| edit(rejection, headers))
            }

            fn make(self, previous: Option<&AnyLayer>) -> Result<AnyLayer, ConfigError> {
                match previous.and_then($of_its_kind).as_ref() {
                    Some(previous) => self.rebuild(previous).map(AnyLayer::from),
                    None => self.build().map(AnyLayer::from),
                }
            }
        }
    };
}

builders! {
    InboundBuilder => Inbound,
    DegradeBuilder => Degrade,
    RateLimitBuilder => RateLimit,
    PriorityShedBuilder => PriorityShed,
    CircuitBreakerBuilder => CircuitBreaker,
    LeakyQueueBuilder => LeakyQueue,
    ConcurrencyLimitBuilder => ConcurrencyLimit,
    OutboundBuilder => Outbound,
}
#[cfg(feature = "waiting-room")]
builders!(WaitingRoomBuilder, WaitingRoomLayer::from_any);

/// A builder whose layer tells requests apart by a key.
pub(super) trait Keyed: Builder {
    fn key(self, source: KeySource) -> Self;
}

macro_rules! keyed {
    ($($builder:ident,)*) => {$(
        impl Keyed for $builder {
            fn key(self, source: KeySource) -> Self {
                self.key(source)
            }
        }
    )*};
}

keyed! {
    DegradeBuilder,
    RateLimitBuilder,
    PriorityShedBuilder,
    CircuitBreakerBuilder,
    LeakyQueueBuilder,
    ConcurrencyLimitBuilder,
    OutboundBuilder,
}
#[cfg(feature = "waiting-room")]
keyed! { WaitingRoomBuilder, }

/// All that it takes to make one layer.
pub(crate) struct Site<'a> {
    pub(crate) entry: &'a Entry<'a>,
    pub(crate) registry: &'a Registry,
    pub(crate) pressures: &'a Pressures<'a>,
    pub(crate) previous: Option<&'a Described>,
}

impl<'a> Site<'a> {
    pub(super) fn field(&self, key: &'static str) -> Field<'a> {
        self.entry.table.field(key)
    }

    /// Starts on the table of a layer that has no key.
    pub(super) fn keyless_settings<B: Builder>(&self, builder: B) -> Settings<'a, B> {
        let settings = Settings::new(self.entry.table, builder.name(&self.entry.name)).allow("name");
        settings.set("enforcement", choice(ENFORCEMENTS), B::enforcement, "{}")
    }

    /// Starts on the table. `key_phrase` says what a key does in this layer.
    pub(super) fn settings<B: Keyed>(&self, builder: B, key_phrase: &str) -> Settings<'a, B> {
        let settings = self.keyless_settings(builder).allow("key");
        match &self.entry.keying {
            Some(keying) => settings.apply(Ok((keying.source.clone(), keying.words.clone())), B::key, key_phrase),
            None => settings,
        }
    }

    /// In a rehearsal, gives the builder the date at which the recorded traffic starts.
    pub(super) fn dated<B>(&self, settings: Settings<'a, B>, method: fn(B, SystemTime) -> B) -> Settings<'a, B> {
        match &self.registry.rehearsal {
            Some(rehearsal) => settings.adjust(|builder| method(builder, rehearsal.start)),
            None => settings,
        }
    }

    /// In a rehearsal. It takes both hooks: only one hears of a shadow, and only the other of a call that times out.
    fn tell_refusals<B: Builder>(&self, builder: B) -> B {
        let Some(rehearsal) = &self.registry.rehearsal else { return builder };
        let tell = rehearsal.listener_of(self.entry.position);
        let tell_too = tell.clone();
        builder
            .on_refusal(Arc::new(move |rejection, _, enforcement| match enforcement {
                Enforcement::Shadow => tell(Event::WouldRefuse(rejection.reason())),
                _ => tell(Event::Refused(rejection.reason())),
            }))
            .http_refusal(Arc::new(move |rejection, _| tell_too(Event::Refused(rejection.reason()))))
    }

    pub(super) fn make<B: Builder>(
        &self,
        settings: Settings<'a, B>,
        purpose: &'static str,
    ) -> Result<Described, Problem> {
        self.make_or_blame(settings, purpose, |_| None)
    }

    /// `blame` may know better than the error's setting which value is at fault.
    pub(super) fn make_or_blame<B: Builder>(
        &self,
        settings: Settings<'a, B>,
        purpose: &'static str,
        blame: impl FnOnce(&ConfigError) -> Option<Value<'a>>,
    ) -> Result<Described, Problem> {
        let Registry { refusal_hooks, http_refusals, grpc_refusals, .. } = self.registry;
        let (builder, words) = settings
            .set("ready_timeout", duration, B::ready_timeout, "waits up to {} for the service to be ready")
            .set("on_refusal", registered(refusal_hooks, "on_refusal"), B::on_refusal, "tells {} of each refusal")
            .set("http_refusal", registered(http_refusals, "http_refusal"), B::http_refusal, "edits refusals with {}")
            .set(
                "grpc_refusal",
                registered(grpc_refusals, "grpc_refusal"),
                B::grpc_refusal,
                "edits gRPC refusals with {}",
            )
            .finish()?;
        let builder = self.tell_refusals(builder);
        let layer = builder.make(self.previous.map(|previous| &previous.layer)).map_err(|error| {
            blame(&error).or(self.field(error.setting()).value).unwrap_or(self.entry.table).problem(error)
        })?;
        Ok(Described {
            layer,
            kind: self.entry.kind,
            lineage: self.previous.map_or_else(Lineage::start, |previous| previous.lineage),
            is_named: self.field("name").value.is_some(),
            key_label: self.entry.keying.as_ref().map(|keying| keying.label.clone()),
            purpose,
            words,
        })
    }
}
