//! The shedder's settings.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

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
    wall_clock: Option<SystemTime>,
    shares: [Option<f64>; Priority::LEVELS],
}

common_settings!(PriorityShedBuilder, PriorityShedLayer, Plain);
key_settings!(
    PriorityShedBuilder,
    "Identifies each user by a key, so that the same users are shed each time within a priority. Some users can then \
     finish a task of several requests, instead of all being refused halfway. Requests without a key are shed evenly."
);

impl<P: Protocol<Built = P>> PriorityShedBuilder<P> {
    fn new() -> Self {
        Self {
            common: CommonSettings::new("priority shed"),
            keying: Keying::new(),
            classify: None,
            pressure: None,
            rotation: Duration::from_secs(600),
            wall_clock: None,
            shares: [None; Priority::LEVELS],
        }
    }

    /// Adds a pressure for the layer to act on. If you add several, the highest applies.
    pub fn pressure(mut self, pressure: Pressure) -> Self {
        self.pressure = Some(self.pressure.unwrap_or_default().max(pressure));
        self
    }

    /// Sets a closure that returns each request's priority. Every queue further in uses that priority too.
    ///
    /// By default a request has the [`Priority`] in its extensions, or `NORMAL`. The layer never takes a priority from
    /// a request header. If a trusted caller in a [chain](crate::chain) has sent a priority, that one is kept and the
    /// closure is not called.
    ///
    /// Requests that are not HTTP have no extensions to carry the priority, so give the same closure to each queue's
    /// `priority`.
    pub fn classify(mut self, classify: impl Fn(&P::Head<'_>) -> Priority + Send + Sync + 'static) -> Self {
        self.classify = Some(Box::new(classify));
        self
    }

    /// Sets how quickly the set of shed users changes. The default is 10 minutes. It applies only with a key.
    ///
    /// Every user is served at some point in each rotation. For example, when a fifth of a priority is being served,
    /// each user is served for a fifth of this time without a break.
    pub fn rotation(mut self, time: Duration) -> Self {
        self.rotation = time;
        self
    }

    /// Says what the date and time are at `build`, so that a test repeats exactly. Whose turn it is in a
    /// [`rotation`](Self::rotation) depends on the date.
    pub fn starting_at(mut self, time: SystemTime) -> Self {
        self.wall_clock = Some(time);
        self
    }

    /// Guarantees `priority` a share of the requests that are served, such as 0.05, even while it would otherwise be
    /// shed.
    ///
    /// HTTP and gRPC requests admitted in this way go first in the queues further in. A share that is not used goes to
    /// the other priorities. The shares must add up to less than 1.
    pub fn guarantee(mut self, priority: Priority, share: f64) -> Self {
        self.shares[priority.rank()] = Some(share);
        self
    }

    /// Builds the layer, or returns an error if a setting is invalid. All clones of the layer share its state.
    pub fn build(self) -> Result<PriorityShedLayer<P>, ConfigError> {
        self.make(None)
    }

    /// Builds a layer that takes over the state and counters of `previous`, so that you can change settings under load.
    ///
    /// The old and the new layer share that state. If a setting is invalid, this returns an error and `previous` is
    /// unchanged.
    ///
    /// A layer that is shedding continues to shed the same users, and a priority with a guarantee keeps the share that
    /// it has saved up. The recent average is stored in the [`Pressure`]. To keep it, pass a clone of the same
    /// pressure, or the pressure of a layer that was itself rebuilt.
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
            cohorts: Cohorts::new(self.rotation.into(), self.wall_clock, previous.map(|previous| &previous.cohorts)),
            shares,
        }))
    }
}
