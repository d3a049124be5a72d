//! The order of a stack's layers, and where a request keeps each one's permit.

use std::sync::Arc;

use super::any_layer::AnyLayer;
use crate::admission::{Gates, OneGate, Visit};
use crate::layers::chain::{InboundLayer, OutboundLayer};
use crate::layers::circuit_breaker::CircuitBreakerLayer;
use crate::layers::concurrency_limit::ConcurrencyLimitLayer;
use crate::layers::custom::CustomLayer;
use crate::layers::degrade::DegradeLayer;
use crate::layers::priority_shed::PriorityShedLayer;
use crate::layers::rate_limit::RateLimitLayer;
use crate::request::protocol::HttpServer;

/// The permits of the first layer of each kind. Leaky queues give none.
#[derive(Default)]
#[allow(missing_debug_implementations, reason = "only sealed traits can name it")]
pub struct Permits {
    pub(super) inbound: <InboundLayer as Gates>::Permits,
    degrade: <DegradeLayer as Gates>::Permits,
    custom: <CustomLayer as Gates>::Permits,
    rate_limit: <RateLimitLayer as Gates>::Permits,
    priority_shed: <PriorityShedLayer as Gates>::Permits,
    circuit_breaker: <CircuitBreakerLayer as Gates>::Permits,
    concurrency_limit: <ConcurrencyLimitLayer as Gates>::Permits,
    outbound: <OutboundLayer as Gates>::Permits,
    /// Those of the second, and so on.
    further: Option<Box<Self>>,
}

impl Permits {
    #[inline(never)]
    fn nth(&mut self, nth: usize) -> &mut Self {
        (0..nth).fold(self, |permits, _| permits.further.get_or_insert_default())
    }
}

pub(super) struct Member {
    pub(super) layer: AnyLayer,
    /// How many layers of its kind come before it.
    nth: usize,
}

impl Member {
    pub(super) fn in_order(mut layers: Vec<AnyLayer>) -> Arc<[Self]> {
        layers.sort_by_key(rank);
        let kinds = layers.chunk_by(|a, b| rank(a) == rank(b));
        kinds.flat_map(|kind| kind.iter().enumerate()).map(|(nth, layer)| Self { layer: layer.clone(), nth }).collect()
    }

    #[inline(always)]
    pub(super) fn visit<V: Visit<HttpServer>>(&self, permits: &mut Permits, visit: V) -> V::Output {
        let permits = if self.nth == 0 { permits } else { permits.nth(self.nth) };
        match &self.layer {
            AnyLayer::Inbound(layer) => visit.visit(layer.gate(), &mut permits.inbound),
            AnyLayer::Outbound(layer) => visit.visit(layer.gate(), &mut permits.outbound),
            AnyLayer::Degrade(layer) => visit.visit(layer.gate(), &mut permits.degrade),
            AnyLayer::Custom(layer) => visit.visit(layer.gate(), &mut permits.custom),
            AnyLayer::RateLimit(layer) => visit.visit(layer.gate(), &mut permits.rate_limit),
            AnyLayer::PriorityShed(layer) => visit.visit(layer.gate(), &mut permits.priority_shed),
            AnyLayer::CircuitBreaker(layer) => visit.visit(layer.gate(), &mut permits.circuit_breaker),
            AnyLayer::LeakyQueue(layer) => visit.visit(layer.gate(), &mut None),
            AnyLayer::ConcurrencyLimit(layer) => visit.visit(layer.gate(), &mut permits.concurrency_limit),
        }
    }
}

fn rank(layer: &AnyLayer) -> u8 {
    match layer {
        AnyLayer::Inbound(_) => 0,
        AnyLayer::Degrade(_) => 1,
        AnyLayer::Custom(_) => 2,
        AnyLayer::RateLimit(_) => 3,
        AnyLayer::PriorityShed(_) => 4,
        AnyLayer::CircuitBreaker(_) => 5,
        AnyLayer::LeakyQueue(_) => 6,
        AnyLayer::ConcurrencyLimit(_) => 7,
        AnyLayer::Outbound(_) => 8,
    }
}
