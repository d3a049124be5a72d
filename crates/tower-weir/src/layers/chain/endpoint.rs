//! What a client knows of one server's load.

use std::hash::{BuildHasher, Hash, Hasher};

use super::retry_throttle::RetryThrottle;
use crate::base::clock::{Moment, Nanos};
use crate::keyed::Expires;
use crate::request::chain::{Cutoff, Demand};
use crate::request::priority::Priority;
use crate::request::protocol::{Flavor, Head};

/// Further routes share one record.
const MAX_ROUTES: usize = 32;
/// A cut-off holds this long after the last reply. It then fades, so that a caller whose calls are all refused tries one.
const HOLD: Nanos = Nanos::SECOND;
const FADE: Nanos = Nanos::from_millis(1500);
const FORGET: Nanos = Nanos(HOLD.0 + FADE.0);
/// The counts of a server that tells no cut-off fall to 1/e in this time.
const MEMORY: Nanos = Nanos::from_millis(400);
/// Such a server is sent this many calls for each that it accepts, as in Google's SRE book, and a few more.
const CALLS_PER_ACCEPTED: f64 = 2.0;
const PROBES: f64 = 2.0;

/// Tells apart the routes of a server, which may shed on one and not on another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct RouteId(u64);

impl RouteId {
    const OTHERS: Self = Self(0);

    /// A gRPC method, or an HTTP method with the start of the path. A segment with a digit is taken for an id.
    pub(super) fn of(head: &Head<'_>) -> Self {
        let (mut hasher, path) = (foldhash::quality::FixedState::default().build_hasher(), head.uri().path());
        let is_id = |segment: &&str| segment.bytes().any(|byte| byte.is_ascii_digit());
        match Flavor::of(head.headers()) {
            Flavor::Http => path.split('/').filter(|it| !is_id(it)).take(5).for_each(|it| it.hash(&mut hasher)),
            _ => path.hash(&mut hasher),
        }
        head.method().hash(&mut hasher);
        Self(hasher.finish())
    }
}

#[derive(Default)]
pub(super) struct Endpoint {
    routes: Vec<(RouteId, Route)>,
    pub(super) paused_until: Moment,
    pub(super) retries: RetryThrottle,
}

impl Endpoint {
    pub(super) fn route(&mut self, id: RouteId, now: Moment) -> &mut Route {
        let position = |routes: &[(RouteId, Route)], id| routes.iter().position(|(its, _)| *its == id);
        let index = position(&self.routes, id).unwrap_or_else(|| {
            self.routes.retain(|(_, route)| now < route.used + FORGET);
            let id = if self.routes.len() < MAX_ROUTES { id } else { RouteId::OTHERS };
            position(&self.routes, id).unwrap_or_else(|| {
                self.routes.push((id, Route::default()));
                self.routes.len() - 1
            })
        });
        let route = &mut self.routes[index].1;
        (route.counts, route.used) = (route.counts_at(now), now.max(route.used));
        route
    }

    /// The highest that a route has told. The throttle goes by all routes together, since anyone could call one that
    /// always answers 503. `None` if it has not been called lately.
    pub(super) fn cutoff(&self, now: Moment) -> Option<Cutoff> {
        if now < self.paused_until {
            return Some(Cutoff::ALL);
        }
        let routes = || self.routes.iter().map(|(_, route)| route).filter(|route| now < route.used + FORGET);
        let counts = routes().map(|route| route.counts_at(now)).reduce(Counts::plus)?;
        routes().map(|route| route.told_cutoff(now)).chain([counts.throttle()]).max()
    }
}

impl Expires for Endpoint {
    fn idle_at(&self) -> Moment {
        let remembered = self.paused_until.max(self.retries.forgotten_at);
        self.routes.iter().map(|(_, route)| route.used + FORGET).fold(remembered, Moment::max)
    }
}

#[derive(Default)]
pub(super) struct Route {
    /// The last cut-offs that the server told, the newest first.
    told: [Option<(Cutoff, Moment)>; 5],
    pub(super) counts: Counts,
    used: Moment,
}

/// Recent calls, with older ones counting for less.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    demand: Demand,
    pub(super) accepted: f64,
    pub(super) refused: f64,
}

impl Counts {
    fn plus(self, other: Self) -> Self {
        let demand = self.demand.plus(other.demand);
        Self { demand, accepted: self.accepted + other.accepted, refused: self.refused + other.refused }
    }

    fn throttle(&self) -> Cutoff {
        // Calls that are merely slow have not been accepted yet either, so it takes real refusals.
        let is_throttled = self.refused >= 2.0 && self.refused > self.accepted / 4.0;
        if is_throttled { self.demand.cutoff_for(CALLS_PER_ACCEPTED * self.accepted + PROBES) } else { Cutoff::NONE }
    }
}

impl Route {
    pub(super) fn count_call(&mut self, priority: Priority, passed: Cutoff) {
        self.counts.demand.add(priority, passed);
    }

    pub(super) fn hear(&mut self, cutoff: Cutoff, now: Moment) {
        self.told.rotate_right(1);
        self.told[0] = Some((cutoff, now));
    }

    pub(super) fn cutoff(&self, now: Moment) -> Cutoff {
        self.told_cutoff(now).max(self.counts_at(now).throttle())
    }

    /// The median, because several instances may answer under one name, and a sick one must not silence the rest.
    fn told_cutoff(&self, now: Moment) -> Cutoff {
        let Some((_, latest)) = self.told[0] else { return Cutoff::NONE };
        let mut recent = self.told.map(|told| told.filter(|&(_, at)| latest - at < HOLD).map(|(cutoff, _)| cutoff));
        recent.sort_unstable();
        let known = &recent[recent.partition_point(Option::is_none)..];
        let median = known.get(known.len().saturating_sub(1) / 2).copied().flatten().unwrap_or_default();
        Cutoff::at(median.depth() * (1.0 - (now - (latest + HOLD)).over(FADE).powi(2)))
    }

    fn counts_at(&self, now: Moment) -> Counts {
        let (Counts { demand, accepted, refused }, kept) = (self.counts, (-(now - self.used).over(MEMORY)).exp());
        Counts {
            demand: Demand(demand.0.map(|calls| calls * kept)),
            accepted: accepted * kept,
            refused: refused * kept,
        }
    }
}
