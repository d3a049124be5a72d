//! Degrade's handle.

use super::feature::Switch;
use super::gate::State;
use crate::admission::{Mode, Parked, ResponseFuture, layer};
use crate::pressure::Pressure;
use crate::request::protocol::{HttpServer, Protocol};
use crate::stats::Stats;

layer!(
    /// Lets a feature step aside, and answers for it. See the [module](crate::degrade).
    DegradeLayer, Degrade, State, Parked
);

/// The future of [`Degrade`].
pub type DegradeFuture<S, Req, P = HttpServer> =
    ResponseFuture<DegradeLayer<P>, S, Req, Parked<DegradeLayer<P>, S, Req>>;

impl<P: Protocol> DegradeLayer<P> {
    /// The layer's counts.
    pub fn stats(&self) -> Stats {
        let cached_bytes = self.state.cache.as_ref().map_or(0, |cache| cache.bytes());
        let waiting = self.state.merger.as_ref().map_or(0, |merger| merger.flights.followers());
        Stats { cached_bytes, waiting, ..self.state.common.counters.snapshot() }
    }

    /// The pressure that the layer acts on.
    pub fn pressure(&self) -> Pressure {
        self.state.feature.pressure.clone()
    }

    /// Whether the feature is off now, by hand or by pressure. It is cheap, and works on a layer that is not mounted,
    /// so a handler can use one to leave out a part of its work.
    pub fn is_degraded(&self) -> bool {
        let State { common, feature, .. } = &*self.state;
        common.mode() == Some(Mode::Enforce) && feature.off_because(&common.name).is_some()
    }

    /// How the manual switch is set.
    pub fn switch(&self) -> Switch {
        self.state.feature.switch.get()
    }

    /// Switches the feature on or off by hand, or leaves it to the pressure again.
    pub fn set_switch(&self, switch: Switch) {
        self.state.feature.switch.set(switch);
        tracing::info!(target: "tower_weir::degrade", layer = self.name(), ?switch, "feature switched by hand");
    }
}
