//! A room's settings.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, Response};
use tower_weir::custom::{CustomBuilder, CustomLayer};
use tower_weir::key::{self, KeySource, WhenMissing};
use tower_weir::{ConfigError, Enforcement, Head, Key, Pressure, Priority, Rejection};

use crate::answer::{Page, Render};
use crate::carrier::Carrier;
use crate::client::{Client, LineSettings};
use crate::clock::Moment;
use crate::layer::{KIND, WaitingRoomLayer};
use crate::pace::{Pace, per_second};
use crate::room::{Classify, Room, Rules};
use crate::store::LineStore;
use crate::ticket::Signer;
use crate::used_places::UsedPlaces;

const MAX_ALSO_ACCEPTED: usize = 3;
const ADVISED_SECRET_BYTES: usize = 16;
/// Twice the longest time between two polls.
const LEAST_PLACE_TIME: Duration = Duration::from_secs(60);

/// Builds a [`WaitingRoomLayer`]. It needs a [`key`](Self::key) and a [`rate`](Self::rate).
#[must_use]
pub struct WaitingRoomBuilder {
    layer: CustomBuilder,
    name: String,
    has_key: bool,
    rate: Option<(u64, Duration)>,
    rate_when_store_down: Option<(u64, Duration)>,
    pressure: Pressure,
    opens_at: Option<SystemTime>,
    pass_time: Duration,
    place_time: Duration,
    skip_from: Priority,
    classify: Option<Classify>,
    secret: Option<Vec<u8>>,
    also_accepted: Vec<Vec<u8>>,
    secure_cookie: bool,
    store: Option<LineStore>,
    render: Option<Render>,
}

impl WaitingRoomLayer {
    /// Starts to build a room for an HTTP or gRPC service.
    pub fn builder() -> WaitingRoomBuilder {
        WaitingRoomBuilder {
            layer: CustomLayer::builder(KIND),
            name: KIND.replace(' ', "_"),
            has_key: false,
            rate: None,
            rate_when_store_down: None,
            pressure: Pressure::default(),
            opens_at: None,
            pass_time: Duration::from_secs(300),
            place_time: Duration::from_secs(600),
            skip_from: Priority::CRITICAL,
            classify: None,
            secret: None,
            also_accepted: Vec::new(),
            secure_cookie: false,
            store: None,
            render: None,
        }
    }
}

impl WaitingRoomBuilder {
    /// Names the room. The default is `waiting_room`. Tickets, the cookie and the line in a store all belong to the
    /// name, so a room with a new name starts with an empty line.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Says who a visitor is. A ticket works only for the key that it was given to.
    pub fn key(self, source: impl Into<KeySource>) -> Self {
        Self { layer: self.layer.key(source), has_key: true, ..self }
    }

    /// Says who a visitor is with a closure, which gives `None` for a request without a key.
    pub fn key_fn<K: Into<Key>>(self, key: impl Fn(&Head<'_>) -> Option<K> + Send + Sync + 'static) -> Self {
        self.key(key::from_fn(key))
    }

    /// Chooses what happens to a request without a key. By default it is refused with a 400.
    pub fn when_key_missing(self, choice: WhenMissing) -> Self {
        Self { layer: self.layer.when_key_missing(choice), ..self }
    }

    /// Lets `count` visitors in for each `period`, at all the instances that share a store together.
    pub fn rate(self, count: u64, period: Duration) -> Self {
        Self { rate: Some((count, period)), ..self }
    }

    /// Lets fewer in while this pressure is high. The rate falls evenly from all of it at a pressure of 0.8 to a tenth
    /// at 1.25. If you give several pressures, the highest counts.
    pub fn pressure(self, pressure: Pressure) -> Self {
        Self { pressure: self.pressure.max(pressure), ..self }
    }

    /// Lets nobody in before this time. Those who come early are put in random order, ahead of all who come later.
    pub fn opens_at(self, time: SystemTime) -> Self {
        Self { opens_at: Some(time), ..self }
    }

    /// Sets how long a visitor who was let in may go on making requests. The default is 5 minutes.
    pub fn pass_time(self, time: Duration) -> Self {
        Self { pass_time: time, ..self }
    }

    /// Sets how long a place is kept for a visitor who has stopped asking. The default is 10 minutes, and the least is 1.
    pub fn place_time(self, time: Duration) -> Self {
        Self { place_time: time, ..self }
    }

    /// Lets requests of this priority or higher skip the line. They do not count towards the rate. The default is
    /// `CRITICAL`.
    pub fn skip_from(self, priority: Priority) -> Self {
        Self { skip_from: priority, ..self }
    }

    /// Gives a request's priority. Without this, a request has the [`Priority`] in its extensions, or else `NORMAL`.
    pub fn priority(self, priority: impl Fn(&Head<'_>) -> Priority + Send + Sync + 'static) -> Self {
        Self { classify: Some(Arc::new(priority)), ..self }
    }

    /// Sets the secret that signs tickets. Use 32 random bytes, and the same on every instance.
    ///
    /// A room with a store needs one. A room without a store makes a random one, so a restart ends all its tickets.
    pub fn secret(self, secret: impl AsRef<[u8]>) -> Self {
        Self { secret: Some(secret.as_ref().to_owned()), ..self }
    }

    /// Also accepts tickets that were signed with this secret, and signs them anew. Use it to change the secret
    /// without emptying the line. A room takes up to three.
    pub fn also_accept(mut self, secret: impl AsRef<[u8]>) -> Self {
        self.also_accepted.push(secret.as_ref().to_owned());
        self
    }

    /// Marks the cookie `Secure`, so that browsers send it only over HTTPS.
    pub fn secure_cookie(self) -> Self {
        Self { secure_cookie: true, ..self }
    }

    /// Keeps the line in a store, so that all instances with this room's name share it.
    pub fn store(self, store: impl Into<LineStore>) -> Self {
        Self { store: Some(store.into()), ..self }
    }

    /// Sets how many visitors each instance lets in by itself while the store is down. The default is a tenth of the rate.
    pub fn rate_when_store_down(self, count: u64, period: Duration) -> Self {
        Self { rate_when_store_down: Some((count, period)), ..self }
    }

    /// Replaces the HTML that browsers get. A `Refresh` header makes the browser ask again, so the page need not.
    pub fn page(self, page: impl Fn(&Page<'_>) -> String + Send + Sync + 'static) -> Self {
        Self { render: Some(Arc::new(page)), ..self }
    }

    /// Starts the room in shadow, or off.
    pub fn enforcement(self, enforcement: Enforcement) -> Self {
        Self { layer: self.layer.enforcement(enforcement), ..self }
    }

    /// Sets how long an admitted request may wait for the inner service to become ready. The default is 10 s.
    pub fn ready_timeout(self, timeout: Duration) -> Self {
        Self { layer: self.layer.ready_timeout(timeout), ..self }
    }

    /// Calls `hook` for each request that is told to wait, as [`CustomBuilder::on_refusal`] does.
    pub fn on_refusal(self, hook: impl Fn(&Rejection, &Head<'_>, Enforcement) + Send + Sync + 'static) -> Self {
        Self { layer: self.layer.on_refusal(hook), ..self }
    }

    /// Edits or replaces the response that tells an HTTP request to wait, or that the room is closed.
    pub fn http_refusal(self, edit: impl Fn(&Rejection, &mut Response<Bytes>) + Send + Sync + 'static) -> Self {
        Self { layer: self.layer.http_refusal(edit), ..self }
    }

    /// Edits the headers that tell a gRPC request the same.
    pub fn grpc_refusal(self, edit: impl Fn(&Rejection, &mut HeaderMap) + Send + Sync + 'static) -> Self {
        Self { layer: self.layer.grpc_refusal(edit), ..self }
    }

    /// Checks the settings and makes the room. It makes no call to the store.
    pub fn build(self) -> Result<WaitingRoomLayer, ConfigError> {
        self.build_after(None)
    }

    /// As [`build`](Self::build), but the room goes on with the line and the counts of `previous`.
    pub fn rebuild(self, previous: &WaitingRoomLayer) -> Result<WaitingRoomLayer, ConfigError> {
        self.build_after(Some(previous))
    }

    fn build_after(mut self, previous: Option<&WaitingRoomLayer>) -> Result<WaitingRoomLayer, ConfigError> {
        self.layer = self.layer.name(&self.name);
        self.check()?;
        let settings = LineSettings { room: self.name.clone(), pace: self.pace()?, store: self.store.clone() };
        let old = previous.map(|previous| &*previous.room.0);
        let random_secret = old.map_or_else(|| self.random_secret(), |old| Ok(old.random_secret))?;
        let signer = Signer::new(&self.name, self.secret.as_deref().unwrap_or(&random_secret), &self.also_accepted);
        let room = Room(Arc::new(Rules {
            client: old.map_or_else(|| Arc::new(Client::new(settings.clone())), |old| old.client.clone()),
            used_places: old.map_or_else(|| Arc::new(UsedPlaces::new()), |old| old.used_places.clone()),
            random_secret,
            signer: signer.map_err(|error| self.layer.error("secret", error))?,
            carrier: Carrier::new(&self.name, self.secure_cookie),
            pass_time: self.pass_time,
            place_time: self.place_time,
            skip_from: self.skip_from,
            classify: self.classify,
            render: self.render,
        }));
        let layer = match previous {
            Some(previous) => self.layer.rebuild(room.clone(), &previous.layer)?,
            None => self.layer.build(room.clone())?,
        };
        room.0.client.change(|_| settings.clone());
        Ok(WaitingRoomLayer { layer, room })
    }

    fn check(&self) -> Result<(), ConfigError> {
        let (setting, problem) = if !self.has_key {
            ("key", "is not set; say who a visitor is, so that nobody else can use their ticket".to_owned())
        } else if self.pass_time.is_zero() {
            ("pass_time", "is 0; give a time above zero".to_owned())
        } else if self.place_time < LEAST_PLACE_TIME {
            ("place_time", format!("({:?}) could end between two polls; give at least 60s", self.place_time))
        } else if self.secret.is_none() && self.store.is_some() {
            ("secret", "is not set, and instances that share a line must sign alike; give them all the same".to_owned())
        } else if self.secret.as_ref().is_some_and(Vec::is_empty) {
            ("secret", "is empty; give 32 random bytes".to_owned())
        } else if self.also_accepted.len() > MAX_ALSO_ACCEPTED || self.also_accepted.iter().any(Vec::is_empty) {
            ("also_accept", format!("takes up to {MAX_ALSO_ACCEPTED} secrets, and no empty one"))
        } else {
            if self.secret.as_ref().is_some_and(|secret| secret.len() < ADVISED_SECRET_BYTES) {
                tracing::warn!(room = self.name, "the secret is short enough to guess; use 32 random bytes");
            }
            return Ok(());
        };
        Err(self.layer.error(setting, problem))
    }

    fn pace(&self) -> Result<Pace, ConfigError> {
        let read =
            |setting, (count, period)| per_second(count, period).map_err(|problem| self.layer.error(setting, problem));
        let rate = self.rate.ok_or_else(|| self.layer.error("rate", "is not set; say how many visitors to let in"))?;
        Ok(Pace {
            rate: read("rate", rate)?,
            rate_alone: self.rate_when_store_down.map(|rate| read("rate_when_store_down", rate)).transpose()?,
            pressure: self.pressure.clone(),
            opens_at: self.opens_at.map(Moment::of),
        })
    }

    fn random_secret(&self) -> Result<[u8; 32], ConfigError> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret)
            .map_err(|error| self.layer.error("secret", format_args!("cannot be made: {error}")))?;
        Ok(secret)
    }
}

impl fmt::Debug for WaitingRoomBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitingRoomBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
