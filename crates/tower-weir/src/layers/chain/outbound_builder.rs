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
    "Tells endpoints apart, in place of the host and port. Calls without the key share one endpoint. It tracks 1,024, \
     and refuses no call to any further one."
);

impl OutboundBuilder {
    fn new() -> Self {
        let (common, max_pause) = (CommonSettings::new("outbound"), Duration::from_secs(60));
        Self { common, keying: Keying::new(), is_third_party: false, max_pause }.key(key::host())
    }

    /// For a server that is not yours. It is sent no context, and its cut-offs are not believed. The layer still
    /// throttles by its refusals, and honours its `Retry-After`.
    pub fn third_party(mut self) -> Self {
        self.is_third_party = true;
        self
    }

    /// The longest that one `Retry-After` pauses an endpoint. The default is 60 s, and with 0 there is no pause.
    pub fn max_pause(mut self, time: Duration) -> Self {
        self.max_pause = time;
        self
    }

    /// Checks the settings and makes the layer, with the state that all its clones share.
    pub fn build(self) -> Result<OutboundLayer, ConfigError> {
        self.make(None)
    }

    /// As [`build`](Self::build), but the layer goes on from the counts of `previous`, and from what it knows of the
    /// endpoints. An error changes nothing.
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
