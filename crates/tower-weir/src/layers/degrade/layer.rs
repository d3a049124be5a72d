//! Degrade's handle.

use super::feature::Switch;
use super::gate::State;
use crate::admission::{Mode, Parked, ResponseFuture, layer};
use crate::pressure::Pressure;
use crate::request::protocol::{HttpServer, Protocol};
use crate::stats::Stats;

layer!(
    /// A layer that answers from a cache or a fallback when a feature fails or is switched off. The
    /// [module](crate::degrade) has an example.
    DegradeLayer, Degrade, State, Parked
);

/// The response future of [`Degrade`].
pub type DegradeFuture<S, Req, P = HttpServer> =
    ResponseFuture<DegradeLayer<P>, S, Req, Parked<DegradeLayer<P>, S, Req>>;

impl<P: Protocol> DegradeLayer<P> {
    /// Returns the layer's counters and current load.
    pub fn stats(&self) -> Stats {
        let cached_bytes = self.state.cache.as_ref().map_or(0, |cache| cache.bytes());
        let waiting = self.state.merger.as_ref().map_or(0, |merger| merger.flights.followers());
        Stats { cached_bytes, waiting, ..self.state.common.counters.snapshot() }
    }

    /// Returns the pressure that the layer acts on.
    pub fn pressure(&self) -> Pressure {
        self.state.feature.pressure.clone()
    }

    /// Returns whether the feature is switched off now, by hand or by pressure. It is always false in shadow mode, and
    /// when the layer is off.
    ///
    /// This is cheap, and also works on a layer that is not mounted. A handler can use it to skip an optional part of
    /// its work.
    pub fn is_degraded(&self) -> bool {
        let State { common, feature, .. } = &*self.state;
        common.mode() == Some(Mode::Enforce) && feature.off_because(&common.name).is_some()
    }

    /// Returns the position of the manual switch.
    pub fn switch(&self) -> Switch {
        self.state.feature.switch.get()
    }

    /// Switches the feature on or off by hand. [`Switch::Auto`] lets the pressure decide again.
    pub fn set_switch(&self, switch: Switch) {
        self.state.feature.switch.set(switch);
        tracing::info!(target: "tower_weir::degrade", layer = self.name(), ?switch, "feature switched by hand");
    }
}
