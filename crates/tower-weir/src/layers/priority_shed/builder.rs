//! The shedder's settings.

use std::sync::Arc;
use std::time::Duration;

use super::cohort::Cohorts;
use super::depth::Gauge;
use super::forecast::Forecast;
use super::layer::{PriorityShedLayer, State};
use super::shares::Shares;
use crate::admission::{CommonSettings, common_settings, key_settings};
use crate::base::config::ConfigError;
use crate::pressure::Pressure;
use crate::request::chain::Cutoff;
use crate::request::key::Keying;
use crate::request::priority::Priority;
use crate::request::protocol::{HeadFn, HttpServer, Protocol};

/// Builds a [`PriorityShedLayer`]. It needs a [`pressure`](Self::pressure).
#[must_use]
pub struct PriorityShedBuilder<P: Protocol = HttpServer> {
    common: CommonSettings,
    keying: Keying<P>,
    classify: Option<HeadFn<P, Priority>>,
    pressure: Option<Pressure>,
    rotation: Duration,
    shares: [Option<f64>; Priority::LEVELS],
}

common_settings!(PriorityShedBuilder, PriorityShedLayer, Plain);
key_settings!(
    PriorityShedBuilder,
    "Sheds the same users each time within a priority, so that some finish their several steps rather than all being \
     refused halfway. Requests without a key are shed evenly."
);

impl<P: Protocol<Built = P>> PriorityShedBuilder<P> {
    fn new() -> Self {
        Self {
            common: CommonSettings::new("priority shed"),
            keying: Keying::new(),
            classify: None,
            pressure: None,
            rotation: Duration::from_secs(600),
            shares: [None; Priority::LEVELS],
        }
    }

    /// The pressure to act on. Given several times, the greatest counts.
    pub fn pressure(mut self, pressure: Pressure) -> Self {
        self.pressure = Some(self.pressure.unwrap_or_default().max(pressure));
        self
    }

    /// Gives each request its priority, which every queue further in obeys too. Plain requests cannot carry it, so
    /// give their queues the same closure.
    ///
    /// Without this, a request has the [`Priority`] in its extensions, or `NORMAL`. No header is ever read for it.
    /// A priority that a trusted caller in a [chain](crate::chain) has given is kept, and the closure is not called.
    pub fn classify(mut self, classify: impl Fn(&P::Head<'_>) -> Priority + Send + Sync + 'static) -> Self {
        self.classify = Some(Box::new(classify));
        self
    }

    /// With a key, the time in which every user has had a turn at being served. The default is 10 minutes.
    ///
    /// When a fifth of a priority is served, each user is served for a fifth of this time at a stretch.
    pub fn rotation(mut self, time: Duration) -> Self {
        self.rotation = time;
        self
    }

    /// Keeps `share` of the requests that are served, such as 0.05, for this priority when it would be shed. Those
    /// go first in the queues further in, if they are HTTP or gRPC. Unused shares are not wasted.
    pub fn guarantee(mut self, priority: Priority, share: f64) -> Self {
        self.shares[priority.rank()] = Some(share);
        self
    }

    /// Checks the settings and makes the layer, with the state that all its clones share.
    pub fn build(self) -> Result<PriorityShedLayer<P>, ConfigError> {
        self.make(None)
    }

    /// As [`build`](Self::build), but the layer goes on from the state and counts of `previous`. Requests through
    /// either share that state, so this can replace a layer under load. An error changes nothing.
    ///
    /// A layer that is shedding goes on doing so, to the same users, and guaranteed priorities keep their credit. The
    /// recent average belongs to the [`Pressure`], so give a clone of the same one, or that of a rebuilt layer.
    pub fn rebuild(
        self,
        previous: &PriorityShedLayer<impl Protocol<Built = P>>,
    ) -> Result<PriorityShedLayer<P>, ConfigError> {
        self.make(Some(&previous.state))
    }

    fn make(self, previous: Option<&State<P>>) -> Result<PriorityShedLayer<P>, ConfigError> {
        let subject = self.common.subject();
        self.keying.check(subject)?;
        subject.not_zero("rotation", self.rotation)?;
        self.shares.iter().flatten().try_for_each(|&share| subject.share("guarantee", share))?;
        let guaranteed: f64 = self.shares.iter().flatten().sum();
        if guaranteed >= 1.0 {
            return Err(subject.error("guarantee", format_args!("adds up to {guaranteed}; keep the shares below 1")));
        }
        let Some(pressure) = self.pressure else {
            return Err(subject.error("pressure", "is missing; give that of a queue or a concurrency limit further in"));
        };
        let common = self.common.build_after(previous.map(|previous| &previous.common))?;
        let shares = (guaranteed > 0.0).then(|| {
            let shares: Arc<Shares> = previous.and_then(|previous| previous.shares.clone()).unwrap_or_default();
            shares.set(self.shares.map(Option::unwrap_or_default));
            shares
        });
        Ok(PriorityShedLayer::new(State {
            common,
            classify: self.classify,
            keying: self.keying,
            gauge: Gauge::new(pressure, previous.map(|previous| &previous.gauge)),
            forecast: previous.map_or_else(|| Arc::new(Forecast::new()), |previous| previous.forecast.clone()),
            highest_told: self
                .shares
                .iter()
                .position(Option::is_some)
                .map_or(Cutoff::ALL, |rank| Cutoff::at(rank as f64)),
            cohorts: Cohorts::new(self.rotation.into(), previous.map(|previous| &previous.cohorts)),
            shares,
        }))
    }
}
