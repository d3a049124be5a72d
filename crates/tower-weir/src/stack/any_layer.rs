//! A handle on a layer of any kind.

use crate::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, Enforcement, Key, LeakyQueueLayer, Pressure,
    PriorityShedLayer, RateLimitLayer, Stats,
};

macro_rules! any_layer {
    ($($variant:ident($layer:ident) = $kind:literal,)*) => {
        /// Any of the six layers, for code that lists, watches or steers them. Make one with `into()`.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum AnyLayer {
            $(#[doc = concat!("A [`", stringify!($layer), "`].")] $variant($layer),)*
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

        impl AnyLayer {
            /// The name of the layer's module, such as `rate_limit`.
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$variant(_) => $kind,)* }
            }

            /// The name in this layer's refusals and logs.
            pub fn name(&self) -> &str {
                match self { $(Self::$variant(layer) => layer.name(),)* }
            }

            /// The layer's counts.
            pub fn stats(&self) -> Stats {
                match self { $(Self::$variant(layer) => layer.stats(),)* }
            }

            /// The pressure that the layer gives, or acts on.
            pub fn pressure(&self) -> Pressure {
                match self { $(Self::$variant(layer) => layer.pressure(),)* }
            }

            /// Whether the layer acts on its decisions.
            pub fn enforcement(&self) -> Enforcement {
                match self { $(Self::$variant(layer) => layer.enforcement(),)* }
            }

            /// Switches between enforcing, shadow and off.
            pub fn set_enforcement(&self, enforcement: Enforcement) {
                match self { $(Self::$variant(layer) => layer.set_enforcement(enforcement),)* }
            }

            /// See [`RateLimitLayer::track_refused_keys`].
            pub fn track_refused_keys(&self, keys: usize) {
                match self { $(Self::$variant(layer) => layer.track_refused_keys(keys),)* }
            }

            /// See [`RateLimitLayer::most_refused_keys`].
            pub fn most_refused_keys(&self) -> Vec<(Key, u64)> {
                match self { $(Self::$variant(layer) => layer.most_refused_keys(),)* }
            }
        }
    };
}

any_layer! {
    Degrade(DegradeLayer) = "degrade",
    RateLimit(RateLimitLayer) = "rate_limit",
    PriorityShed(PriorityShedLayer) = "priority_shed",
    CircuitBreaker(CircuitBreakerLayer) = "circuit_breaker",
    LeakyQueue(LeakyQueueLayer) = "leaky_queue",
    ConcurrencyLimit(ConcurrencyLimitLayer) = "concurrency_limit",
}
