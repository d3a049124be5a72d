//! A handle on a layer of any kind.

use crate::admission::{Common, Enforcement, Handle, OneGate};
use crate::layers::chain::{InboundLayer, OutboundLayer};
use crate::layers::circuit_breaker::CircuitBreakerLayer;
use crate::layers::concurrency_limit::ConcurrencyLimitLayer;
use crate::layers::custom::CustomLayer;
use crate::layers::degrade::DegradeLayer;
use crate::layers::leaky_queue::LeakyQueueLayer;
use crate::layers::priority_shed::PriorityShedLayer;
use crate::layers::rate_limit::RateLimitLayer;
use crate::pressure::Pressure;
use crate::request::key::Key;
use crate::stats::{RefusedKey, Stats};

/// Stamps out the variants' names.
macro_rules! any_layer {
    ($($variant:ident($layer:ident),)*) => {
        /// A layer of any kind, for code that lists, monitors or controls several layers. Convert a layer with
        /// `into()`.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum AnyLayer {
            $(#[doc = concat!("A [`", stringify!($layer), "`].")] $variant($layer),)*
        }

        impl AnyLayer {
            fn handle(&self) -> &dyn Handle {
                match self {
                    $(Self::$variant(layer) => layer.gate(),)*
                }
            }

            #[inline(always)]
            pub(super) fn common(&self) -> &Common {
                match self {
                    $(Self::$variant(layer) => layer.gate().common(),)*
                }
            }

            /// Returns the layer's counters and current load.
            pub fn stats(&self) -> Stats {
                match self {
                    $(Self::$variant(layer) => layer.stats(),)*
                }
            }
        }

        $(
            impl From<$layer> for AnyLayer {
                fn from(layer: $layer) -> Self {
                    Self::$variant(layer)
                }
            }

            impl From<&$layer> for AnyLayer {
                fn from(layer: &$layer) -> Self {
                    Self::$variant(layer.clone())
                }
            }
        )*
    };
}

any_layer! {
    Degrade(DegradeLayer),
    Custom(CustomLayer),
    RateLimit(RateLimitLayer),
    PriorityShed(PriorityShedLayer),
    CircuitBreaker(CircuitBreakerLayer),
    LeakyQueue(LeakyQueueLayer),
    ConcurrencyLimit(ConcurrencyLimitLayer),
    Inbound(InboundLayer),
    Outbound(OutboundLayer),
}

impl AnyLayer {
    /// Returns the kind of layer, such as `rate_limit`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Degrade(_) => "degrade",
            Self::Custom(_) => "custom",
            Self::RateLimit(_) => "rate_limit",
            Self::PriorityShed(_) => "priority_shed",
            Self::CircuitBreaker(_) => "circuit_breaker",
            Self::LeakyQueue(_) => "leaky_queue",
            Self::ConcurrencyLimit(_) => "concurrency_limit",
            Self::Inbound(_) => "inbound",
            Self::Outbound(_) => "outbound",
        }
    }

    /// Returns the pressure that the layer reports or acts on. For an inbound layer it always reads 0.
    pub fn pressure(&self) -> Pressure {
        match self {
            Self::Degrade(layer) => layer.pressure(),
            Self::Custom(layer) => layer.pressure(),
            Self::Inbound(_) => Pressure::default(),
            Self::Outbound(layer) => layer.pressure(),
            Self::RateLimit(layer) => layer.pressure(),
            Self::PriorityShed(layer) => layer.pressure(),
            Self::CircuitBreaker(layer) => layer.pressure(),
            Self::LeakyQueue(layer) => layer.pressure(),
            Self::ConcurrencyLimit(layer) => layer.pressure(),
        }
    }

    /// Returns the name that appears in this layer's refusals and logs.
    pub fn name(&self) -> &str {
        self.common().name.as_str()
    }

    /// Returns whether the layer is enforcing, in shadow mode or off.
    pub fn enforcement(&self) -> Enforcement {
        self.common().enforcement()
    }

    /// Switches the layer between enforcing, shadow mode and off.
    pub fn set_enforcement(&self, enforcement: Enforcement) {
        self.handle().set_enforcement(enforcement);
    }

    /// Makes the layer forget idle keys only when it needs their room. It changes no decision.
    // For the `weir` command. A sweep for each second of a quiet week would take most of a replay's time.
    #[doc(hidden)]
    pub fn stop_tidying(&self) {
        self.handle().stop_tidying();
    }

    /// Starts counting refusals per key. See [`RateLimitLayer::track_refused_keys`].
    pub fn track_refused_keys(&self, keys: usize) {
        self.common().refused_keys.track(keys);
    }

    /// Returns the keys that were refused most often. See [`RateLimitLayer::most_refused_keys`].
    pub fn most_refused_keys(&self) -> Vec<(Key, u64)> {
        self.common().refused_keys.most_refused()
    }

    /// Who is being refused now: the keys with the most refusals in the last 10 seconds, and then the others, the
    /// latest first. It needs [`track_refused_keys`](Self::track_refused_keys), which also sets the list's length.
    pub fn refused_keys(&self) -> Vec<RefusedKey> {
        self.common().refused_keys.most_refused_lately()
    }
}
