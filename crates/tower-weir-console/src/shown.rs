//! What the console can show: a layer, or a rate limiter that is used without one.

use tower_weir::{AnyLayer, RateLimiter};

#[derive(Clone)]
pub(crate) enum Shown {
    Layer(AnyLayer),
    Limiter(RateLimiter),
}

impl Shown {
    pub(crate) fn kind(&self) -> &'static str {
        self.layer().map_or("rate_limiter", AnyLayer::kind)
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Layer(layer) => layer.name(),
            Self::Limiter(limiter) => limiter.name(),
        }
    }

    pub(crate) fn layer(&self) -> Option<&AnyLayer> {
        if let Self::Layer(layer) = self { Some(layer) } else { None }
    }

    pub(crate) fn limiter(&self) -> Option<&RateLimiter> {
        match self {
            Self::Layer(AnyLayer::RateLimit(layer)) => Some(layer.limiter()),
            Self::Layer(_) => None,
            Self::Limiter(limiter) => Some(limiter),
        }
    }

    /// The limiter, if each key has a budget of its own in it.
    pub(crate) fn keyed_limiter(&self) -> Option<&RateLimiter> {
        self.limiter().filter(|_| !matches!(self, Self::Layer(AnyLayer::RateLimit(layer)) if !layer.is_keyed()))
    }
}

/// Each plan's name and handle. The first is the default plan.
pub(crate) fn plans_of(limiter: &RateLimiter) -> impl Iterator<Item = (&str, RateLimiter)> {
    limiter.plan_names().filter_map(|name| Some((name, limiter.plan(name)?)))
}
