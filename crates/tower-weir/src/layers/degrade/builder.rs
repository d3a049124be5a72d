//! Degrade's settings.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, Response};

use super::cache::LastGood;
use super::credentials::Credentials;
use super::entries::CacheLimits;
use super::fallbacks::Fallbacks;
use super::feature::Feature;
use super::gate::State;
use super::layer::DegradeLayer;
use super::merge::{Flights, Merger};
use super::substitute::{Cause, Fallback};
use crate::admission::{CommonSettings, common_settings, key_settings};
use crate::base::clock::Nanos;
use crate::base::config::ConfigError;
use crate::pressure::Pressure;
use crate::request::key::{Keying, Origin, WhenMissing};
use crate::request::priority::Priority;
use crate::request::protocol::{Head, HttpServer, Protocol};

const DEFAULT_MAX_BODY_BYTES: usize = 1 << 20;
const DEFAULT_MAX_FOLLOWERS: usize = 10_000;
const DEFAULT_MAX_FOLLOWER_WAIT: Duration = Duration::from_secs(10);

/// Builds a [`DegradeLayer`]. Every setting is optional.
#[must_use]
pub struct DegradeBuilder<P: Protocol = HttpServer> {
    common: CommonSettings,
    keying: Keying<P>,
    pressure: Pressure,
    grade: Priority,
    min_stay: Duration,
    time_budget: Option<Duration>,
    http_fallback: Option<Fallback<Response<Bytes>>>,
    grpc_fallback: Option<Fallback<Bytes>>,
    fallback_reads: Option<Vec<HeaderName>>,
    last_good: Option<Duration>,
    cache_bytes: usize,
    max_body_bytes: Option<usize>,
    credentials: Credentials,
    merges_reads: bool,
    max_followers: Option<usize>,
    max_follower_wait: Option<Duration>,
}

common_settings!(DegradeBuilder, DegradeLayer);
key_settings!(
    DegradeBuilder,
    "Keeps last good replies for each user, and so also for requests with credentials and for `private` replies. The \
     key must be one that your sign-in has checked, since whoever presents it is given those replies."
);

impl DegradeBuilder {
    fn new() -> Self {
        let mut keying = Keying::new();
        keying.when_missing = WhenMissing::Skip;
        Self {
            common: CommonSettings::new("degrade"),
            keying,
            pressure: Pressure::default(),
            grade: Priority::NORMAL,
            min_stay: Duration::from_secs(5),
            time_budget: None,
            http_fallback: None,
            grpc_fallback: None,
            fallback_reads: None,
            last_good: None,
            cache_bytes: 32 << 20,
            max_body_bytes: None,
            credentials: Credentials::default(),
            merges_reads: false,
            max_followers: None,
            max_follower_wait: None,
        }
    }

    /// Switches the feature off while this pressure is high. Given several times, the greatest counts.
    pub fn pressure(mut self, pressure: Pressure) -> Self {
        self.pressure = self.pressure.max(pressure);
        self
    }

    /// How much the feature matters. The least important switch off first and return last. The default is `NORMAL`.
    ///
    /// | Grade | Off when the pressure's half-second average reaches | May return below |
    /// |---|---|---|
    /// | `BACKGROUND` | 0.82 | 0.65 |
    /// | `LOW` | 0.87 | 0.7 |
    /// | `NORMAL` | 0.92 | 0.75 |
    /// | `HIGH` | 1.2 | 0.9 |
    /// | `CRITICAL` | never | |
    pub fn grade(mut self, grade: Priority) -> Self {
        self.grade = grade;
        self
    }

    /// How long the pressure must stay low before the feature returns, and so the least time that it is off. The
    /// default is 5 s. Each grade below `HIGH` adds a quarter of a second, which keeps their order.
    pub fn min_stay(mut self, time: Duration) -> Self {
        self.min_stay = time;
        self
    }

    /// Steps in when the response's head takes longer than this, and cancels the call. With nothing to offer, the
    /// layer goes on waiting. Each call then needs a timer.
    pub fn time_budget(mut self, time: Duration) -> Self {
        self.time_budget = Some(time);
        self
    }

    /// Answers an HTTP request that has no last good reply. The closure gives a response, or an `Option` of one to be
    /// able to decline. It is asked for every method, so take care not to report a write as done.
    ///
    /// The response gets `Cache-Control: no-store` unless it has a `Cache-Control` of its own.
    pub fn fallback<R>(self, fallback: impl Fn(&Head<'_>, Cause) -> R + Send + Sync + 'static) -> Self
    where
        R: Into<Option<Response<Bytes>>>,
    {
        self.async_fallback(move |parts, cause| ready(fallback(&(&parts).into(), cause).into()))
    }

    /// As [`fallback`](Self::fallback), for one that must wait. It is taken to decline after the
    /// [`ready_timeout`](Self::ready_timeout).
    pub fn async_fallback<F>(mut self, fallback: impl Fn(Parts, Cause) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Option<Response<Bytes>>>> + Send + 'static,
    {
        self.http_fallback = Some(erase(fallback));
        self
    }

    /// Answers a gRPC call with one encoded message, as from prost's `encode_to_vec`, or declines with `None`.
    ///
    /// A stream that fails after it has begun cannot be replaced. Nor can a call in gRPC-Web's text form, unless this
    /// layer is mounted inside the one that translates it.
    pub fn grpc_fallback<R>(self, fallback: impl Fn(&Head<'_>, Cause) -> R + Send + Sync + 'static) -> Self
    where
        R: Into<Option<Bytes>>,
    {
        self.async_grpc_fallback(move |parts, cause| ready(fallback(&(&parts).into(), cause).into()))
    }

    /// As [`grpc_fallback`](Self::grpc_fallback), for one that must wait.
    pub fn async_grpc_fallback<F>(mut self, fallback: impl Fn(Parts, Cause) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Option<Bytes>>> + Send + 'static,
    {
        self.grpc_fallback = Some(erase(fallback));
        self
    }

    /// Promises that the fallbacks read only the method, the URI and these headers.
    ///
    /// A fallback may be needed after the backend has taken the request, so the layer copies the head of each request
    /// that has one. This saves copying the other headers and the extensions.
    pub fn fallback_reads(mut self, headers: impl IntoIterator<Item = HeaderName>) -> Self {
        self.fallback_reads = Some(headers.into_iter().collect());
        self
    }

    /// Keeps the last good reply to each GET, and replays it to a GET or HEAD, with an `Age`, until it is `max_age` old.
    ///
    /// - It follows the rules of a shared cache: `Vary`, `no-store`, `no-cache`, `private`, `must-revalidate`,
    ///   `s-maxage` and `stale-if-error`. A write that succeeds through this layer drops the replies for its URI,
    ///   its `Location` and its `Content-Location`. A 304, or a reply to HEAD, renews the reply that it matches.
    /// - It keeps only a complete 200, 203 or 204 that has no trailers, and hands out no cookie, session or token
    ///   in its headers. Nothing is held back for it. A later redirect, 401, 403, 404 or 410 drops it.
    /// - Without a [`key`](Self::key), it leaves alone any request with a cookie or a credential: a header that is
    ///   marked sensitive, is a [`credential_header`](Self::credential_header), or has a word such as `auth`, `token`,
    ///   `key`, `session` or `user` in its name. A credential in the query is part of the URI, and so is safe.
    ///   The log names each such header once, and [`non_credential_header`](Self::non_credential_header) exempts one.
    ///
    /// **Inside a nested axum router, turn on the `axum` feature.** Without it the layer cannot see the prefix that
    /// axum removed, and takes `/a/items` and `/b/items` for one resource.
    pub fn last_good(mut self, max_age: Duration) -> Self {
        self.last_good = Some(max_age);
        self
    }

    /// The most that the cache holds. The default is 32 MiB. Replies that are still arriving can take as much again.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// The largest body that is kept. The default is 1 MiB, or a quarter of a smaller cache.
    pub fn max_body_bytes(mut self, bytes: usize) -> Self {
        self.max_body_bytes = Some(bytes);
        self
    }

    /// Names one more header that says who is asking.
    pub fn credential_header(mut self, name: HeaderName) -> Self {
        self.credentials.named.push(name);
        self
    }

    /// Names a header that looks like a credential but has no bearing on the reply, such as the `l5d-client-id` or
    /// `x-forwarded-client-cert` that a service mesh adds. Callers then share replies, whatever its value, unless a
    /// reply names it in `Vary`. `Authorization`, `Proxy-Authorization`, `Cookie` and `Set-Cookie` cannot be named.
    pub fn non_credential_header(mut self, name: HeaderName) -> Self {
        self.credentials.exempt.push(name);
        self
    }

    /// Lets identical GETs that overlap make one call. It needs [`last_good`](Self::last_good), whose rules decide which
    /// requests are identical and which replies may be shared.
    ///
    /// The first request is the leader. Those that arrive before its response's head follow it, and get a copy of its
    /// reply or its failure. If the reply may not be shared, they all call the backend. **A follower that gets a copy
    /// skips every layer further in**, so mount access checks, and limits that must count each request, further out.
    ///
    /// The copy is made as the leader's caller reads the body. Followers wait for that as long as the head took, and
    /// at least half a second. Then one of them calls again, and if its body is late too, they all do.
    pub fn merge_reads(mut self) -> Self {
        self.merges_reads = true;
        self
    }

    /// The most requests that wait for another's reply, over all URIs. Further ones call the backend. The default is
    /// 10,000.
    pub fn max_followers(mut self, requests: usize) -> Self {
        self.max_followers = Some(requests);
        self
    }

    /// How long a request waits for others' replies before it calls the backend itself. The default is 10 s.
    pub fn max_follower_wait(mut self, time: Duration) -> Self {
        self.max_follower_wait = Some(time);
        self
    }

    /// Checks the settings and makes the layer, with the state that all its clones share.
    pub fn build(self) -> Result<DegradeLayer, ConfigError> {
        self.make(None)
    }

    /// As [`build`](Self::build), but the layer goes on from the state and counts of `previous`. Requests through
    /// either share that state, so this can replace a layer under load. An error changes nothing.
    ///
    /// A feature that is off, by hand or by pressure, stays off. Last good replies stay, within the new limits, but
    /// none is replayed under other credential headers, and no user's under a key that is read from elsewhere.
    pub fn rebuild(
        self,
        previous: &DegradeLayer<impl Protocol<Built = HttpServer>>,
    ) -> Result<DegradeLayer, ConfigError> {
        self.make(Some(&previous.state))
    }

    fn make(self, previous: Option<&State<HttpServer>>) -> Result<DegradeLayer, ConfigError> {
        let subject = self.common.subject();
        self.keying.check(subject)?;
        self.credentials.check(subject)?;
        subject.not_zero("time_budget", self.time_budget)?;
        if self.keying.is_keyed() && self.last_good.is_none() {
            return Err(subject.error("key", "only tells whose last good reply is whose; add last_good, or drop it"));
        }
        let cache = self.last_good.map(|max_age| self.cache(max_age)).transpose()?;
        let merger = self.merger(previous.and_then(|previous| previous.merger.as_ref()))?;
        let common = self.common.build_after(previous.map(|previous| &previous.common))?;
        let cache = cache.map(|empty| match previous.and_then(|previous| previous.cache.clone()) {
            Some(kept) => {
                kept.limit_as(empty);
                kept
            }
            None => Arc::new(empty),
        });
        let feature = Feature::new(self.pressure, self.grade, self.min_stay.into());
        let credentials = self.credentials.origin();
        Ok(DegradeLayer::new(State {
            fallbacks: Fallbacks { http: self.http_fallback, grpc: self.grpc_fallback, limit: common.ready_timeout },
            common,
            feature: previous.iter().fold(feature, |feature, previous| feature.following(&previous.feature)),
            cache,
            cache_rules: (credentials, Origin::of((credentials, self.keying.origin))),
            keying: self.keying,
            credentials: self.credentials,
            merger,
            fallback_reads: self.fallback_reads,
            time_budget: self.time_budget.map(Nanos::from),
        }))
    }

    fn merger(&self, previous: Option<&Merger>) -> Result<Option<Merger>, ConfigError> {
        let subject = self.common.subject();
        if !self.merges_reads {
            let stray = self.max_followers.map(|_| "max_followers");
            return match stray.or(self.max_follower_wait.map(|_| "max_follower_wait")) {
                Some(setting) => Err(subject.error(setting, "only limits merged reads; add merge_reads, or drop it")),
                None => Ok(None),
            };
        }
        if self.last_good.is_none() {
            return Err(subject.error("merge_reads", "shares replies by the rules of the cache; add last_good"));
        }
        if self.max_followers == Some(0) {
            return Err(subject.error("max_followers", "is 0, so nothing is merged; raise it, or drop merge_reads"));
        }
        subject.not_zero("max_follower_wait", self.max_follower_wait)?;
        Ok(Some(Merger {
            flights: previous.map_or_else(Arc::<Flights>::default, |previous| previous.flights.clone()),
            max_followers: self.max_followers.unwrap_or(DEFAULT_MAX_FOLLOWERS),
            max_wait: self.max_follower_wait.unwrap_or(DEFAULT_MAX_FOLLOWER_WAIT).into(),
        }))
    }

    fn cache(&self, max_age: Duration) -> Result<LastGood, ConfigError> {
        // No machine holds more, and sums of sizes then cannot overflow.
        let (subject, max_bytes) =
            (self.common.subject(), self.cache_bytes.min(usize::MAX >> 16 | u32::MAX as usize >> 1));
        subject.not_zero("last_good", max_age)?;
        let max_body_bytes = self.max_body_bytes.unwrap_or(DEFAULT_MAX_BODY_BYTES.min(max_bytes / 4));
        if max_body_bytes > max_bytes / 2 {
            let problem =
                format_args!("({max_body_bytes}) is over half of cache_bytes ({max_bytes}); lower it or raise that");
            return Err(subject.error("max_body_bytes", problem));
        }
        let cache = LastGood::new(CacheLimits { max_age: max_age.into(), max_bytes, max_body_bytes });
        cache.map_err(|error| subject.error("cache_bytes", format_args!("({max_bytes}) is not usable: {error}")))
    }
}

fn erase<T, F>(fallback: impl Fn(Parts, Cause) -> F + Send + Sync + 'static) -> Fallback<T>
where
    F: Future<Output: Into<Option<T>>> + Send + 'static,
{
    Arc::new(move |parts, cause| {
        let reply = fallback(parts, cause);
        Box::pin(async move { reply.await.into() })
    })
}
