//! The settings of a client's end of a chain.

use std::sync::Arc;
use std::time::Duration;

use super::endpoints::Endpoints;
use super::outbound::{OutboundLayer, State};
use crate::admission::{CommonSettings, Enforcement, common_settings, key_settings};
use crate::base::config::ConfigError;
use crate::pressure::{Pressure, Reading};
use crate::request::key::{self, Keying};
use crate::request::protocol::{HttpServer, Protocol};

/// Builds an [`OutboundLayer`]. Every setting has a default.
#[must_use]
pub struct OutboundBuilder<P: Protocol = HttpServer> {
    common: CommonSettings,
    keying: Keying<P>,
    is_third_party: bool,
    max_pause: Duration,
}

common_settings!(OutboundBuilder, OutboundLayer);
key_settings!(
    OutboundBuilder,
    "Identifies the endpoint of each call by a key, instead of by its host and port. Calls without the key count as \
     one endpoint. The layer tracks up to 1,024 endpoints, and refuses a call to any further one only if its deadline \
     has passed."
);

impl OutboundBuilder {
    fn new() -> Self {
        let (common, max_pause) = (CommonSettings::new("outbound"), Duration::from_secs(60));
        Self { common, keying: Keying::new(), is_third_party: false, max_pause }.key(key::host())
    }

    /// Marks the server as someone else's. The layer then sends it no context, and ignores its cut-offs.
    ///
    /// The layer still sends fewer calls when the server refuses many, and still honours its `Retry-After`.
    pub fn third_party(mut self) -> Self {
        self.is_third_party = true;
        self
    }

    /// Sets the longest that one `Retry-After` may pause all calls to an endpoint. The default is 60 s, and 0 turns
    /// pausing off.
    pub fn max_pause(mut self, time: Duration) -> Self {
        self.max_pause = time;
        self
    }

    /// Builds the layer, or returns an error if a setting is invalid. All clones of the layer share its state.
    pub fn build(self) -> Result<OutboundLayer, ConfigError> {
        self.make(None)
    }

    /// Like [`build`](Self::build), but the new layer takes over the counters of `previous` and what it has learned
    /// about the endpoints. After an error, `previous` is unchanged.
    pub fn rebuild(self, previous: &OutboundLayer) -> Result<OutboundLayer, ConfigError> {
        self.make(Some(&previous.state))
    }

    fn make(self, previous: Option<&State<HttpServer>>) -> Result<OutboundLayer, ConfigError> {
        let Self { common, keying, is_third_party, max_pause } = self;
        keying.check(common.subject())?;
        let common = common.build_after(previous.map(|previous| &previous.common))?;
        let (endpoints, pressure) = previous.map_or_else(fresh, |it| (it.endpoints.clone(), it.pressure.clone()));
        endpoints.table.set_layer(common.name);
        endpoints.is_enforced.set(common.enforcement() == Enforcement::Enforce);
        Ok(OutboundLayer::new(State {
            common,
            keying,
            endpoints,
            is_third_party,
            max_pause: max_pause.into(),
            pressure,
        }))
    }
}

fn fresh() -> (Arc<Endpoints>, Pressure) {
    let endpoints = Arc::new(Endpoints::new());
    (endpoints.clone(), Pressure::new(move || Reading::relayed(endpoints.cutoff())))
}
