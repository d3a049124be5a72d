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
    "Caches last good responses separately for each user. This allows caching for requests with credentials, and of \
     `private` responses. Use only a key that your authentication has verified, because whoever presents a key gets \
     its cached responses."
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

    /// Switches the feature off while this pressure is high. If you add several pressures, the highest applies.
    pub fn pressure(mut self, pressure: Pressure) -> Self {
        self.pressure = self.pressure.max(pressure);
        self
    }

    /// Sets how important the feature is. The default is `NORMAL`. The least important features switch off first and
    /// return last.
    ///
    /// The thresholds apply to the pressure's average over about half a second:
    ///
    /// | Grade | Switches off at | May return below |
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

    /// Sets how long the pressure must stay low before the feature returns. The default is 5 s.
    ///
    /// This is also the shortest time that the feature stays off. Each grade below `HIGH` waits a further quarter of a
    /// second, so that features return in order of importance.
    pub fn min_stay(mut self, time: Duration) -> Self {
        self.min_stay = time;
        self
    }

    /// Sets how long to wait for the response's head before answering from the cache or the fallback. By default there
    /// is no limit.
    ///
    /// When the layer answers, it cancels the call. If it has no cached response or fallback, it keeps waiting. A time
    /// budget costs each call a timer.
    pub fn time_budget(mut self, time: Duration) -> Self {
        self.time_budget = Some(time);
        self
    }

    /// Sets a closure that answers an HTTP request when there is no last good response.
    ///
    /// The closure returns a response, or an `Option` in which `None` declines to answer. It is called for every
    /// method, so take care not to report a write as done.
    ///
    /// The response gets `Cache-Control: no-store` unless it has its own `Cache-Control`.
    pub fn fallback<R>(self, fallback: impl Fn(&Head<'_>, Cause) -> R + Send + Sync + 'static) -> Self
    where
        R: Into<Option<Response<Bytes>>>,
    {
        self.async_fallback(move |parts, cause| ready(fallback(&(&parts).into(), cause).into()))
    }

    /// Like [`fallback`](Self::fallback), but the closure returns a future. If the future takes longer than
    /// [`ready_timeout`](Self::ready_timeout), it counts as declining.
    pub fn async_fallback<F>(mut self, fallback: impl Fn(Parts, Cause) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Option<Response<Bytes>>>> + Send + 'static,
    {
        self.http_fallback = Some(erase(fallback));
        self
    }

    /// Sets a closure that answers a gRPC call with one encoded message, such as the output of prost's `encode_to_vec`.
    /// Return `None` to decline.
    ///
    /// The fallback cannot replace a stream that fails after it has begun. It can answer a call in gRPC-Web's text form
    /// only if this layer is mounted inside the layer that translates gRPC-Web.
    pub fn grpc_fallback<R>(self, fallback: impl Fn(&Head<'_>, Cause) -> R + Send + Sync + 'static) -> Self
    where
        R: Into<Option<Bytes>>,
    {
        self.async_grpc_fallback(move |parts, cause| ready(fallback(&(&parts).into(), cause).into()))
    }

    /// Like [`grpc_fallback`](Self::grpc_fallback), but the closure returns a future.
    pub fn async_grpc_fallback<F>(mut self, fallback: impl Fn(Parts, Cause) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Option<Bytes>>> + Send + 'static,
    {
        self.grpc_fallback = Some(erase(fallback));
        self
    }

    /// Declares that the fallbacks read only the method, the URI and these headers, which makes each request cheaper.
    ///
    /// A fallback may be needed after the backend has consumed the request, so a layer with a fallback copies the head
    /// of every request. With this setting it does not copy the other headers or the extensions.
    pub fn fallback_reads(mut self, headers: impl IntoIterator<Item = HeaderName>) -> Self {
        self.fallback_reads = Some(headers.into_iter().collect());
        self
    }

    /// Caches the last good response to each GET, for use when the layer has to answer in the backend's place.
    ///
    /// A cached response answers a GET or a HEAD, with an `Age` header, until it is `max_age` old.
    ///
    /// - **Cache rules.** The layer follows the rules of a shared HTTP cache: `Vary`, `no-store`, `no-cache`,
    ///   `private`, `must-revalidate`, `s-maxage` and `stale-if-error`.
    /// - **What is cached.** Only a complete 200, 203 or 204 is cached, and only if it has no trailers and no header
    ///   that hands out a cookie, session or token. The response is copied as it streams, so caching does not delay it.
    /// - **Refreshing.** A 304, or a response to HEAD, refreshes the cached response that it matches.
    /// - **Invalidation.** A write that succeeds through this layer removes the cached responses for its URI, its
    ///   `Location` and its `Content-Location`. A later redirect, 401, 403, 404, 410 or 451 also removes the cached
    ///   response.
    /// - **Credentials.** Without a [`key`](Self::key), a request with a cookie or a credential does not use the cache.
    ///   A header is a credential if it is marked sensitive, is named in
    ///   [`credential_header`](Self::credential_header), or has a word such as `auth`, `token`, `key`, `session` or
    ///   `user` in its name. Each such header is logged once, and
    ///   [`non_credential_header`](Self::non_credential_header) exempts one. A credential in the query string is safe,
    ///   because it is part of the cached URI.
    ///
    /// **Inside a nested axum router, turn on the `axum` feature.** Without it the layer cannot see the prefix that
    /// axum removed, and treats `/a/items` and `/b/items` as the same resource.
    pub fn last_good(mut self, max_age: Duration) -> Self {
        self.last_good = Some(max_age);
        self
    }

    /// Sets the size of the last-good cache, in bytes. The default is 32 MiB.
    ///
    /// Responses that are still being received can use the same amount again.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// Sets the size of the largest body to cache, in bytes. It may be at most half of
    /// [`cache_bytes`](Self::cache_bytes).
    ///
    /// The default is 1 MiB, or a quarter of the cache if that is less.
    pub fn max_body_bytes(mut self, bytes: usize) -> Self {
        self.max_body_bytes = Some(bytes);
        self
    }

    /// Treats this header as a credential, in addition to those that [`last_good`](Self::last_good) recognizes by name.
    pub fn credential_header(mut self, name: HeaderName) -> Self {
        self.credentials.named.push(name);
        self
    }

    /// Declares that this header does not affect the response, although its name looks like a credential.
    ///
    /// Use it for a header that a service mesh adds, such as `l5d-client-id` or `x-forwarded-client-cert`. Callers then
    /// share cached responses whatever the header's value, unless a response lists it in `Vary`.
    ///
    /// `build` fails if you name `Authorization`, `Proxy-Authorization`, `Cookie` or `Set-Cookie`.
    pub fn non_credential_header(mut self, name: HeaderName) -> Self {
        self.credentials.exempt.push(name);
        self
    }

    /// Merges concurrent identical GETs into one backend call.
    ///
    /// This needs [`last_good`](Self::last_good), whose rules decide which requests are identical and which responses
    /// may be shared.
    ///
    /// The first request is the *leader*. Identical requests that arrive before the head of its response are
    /// *followers*, and get a copy of its response or its failure. If the response may not be shared, each follower
    /// calls the backend itself.
    ///
    /// **A follower that gets a copy skips every layer further in.** So mount access checks, and limits that must count
    /// every request, outside this layer.
    ///
    /// The copy is made while the leader's caller reads the body. Followers wait for it for as long as the head took,
    /// and for at least half a second. After that, one of them becomes the new leader. If its body is late too, they
    /// all call the backend.
    pub fn merge_reads(mut self) -> Self {
        self.merges_reads = true;
        self
    }

    /// Sets the most requests that may wait for a leader's response, over all URIs. The default is 10,000. Further
    /// requests call the backend themselves.
    pub fn max_followers(mut self, requests: usize) -> Self {
        self.max_followers = Some(requests);
        self
    }

    /// Sets how long a follower waits for a leader's response before it calls the backend itself. The default is 10 s.
    pub fn max_follower_wait(mut self, time: Duration) -> Self {
        self.max_follower_wait = Some(time);
        self
    }

    /// Builds the layer, or returns an error if a setting is invalid. All clones of the layer share its state.
    pub fn build(self) -> Result<DegradeLayer, ConfigError> {
        self.make(None)
    }

    /// Builds a layer that takes over the state and counters of `previous`, so that you can change settings under load.
    ///
    /// The old and the new layer share that state. If a setting is invalid, this returns an error and `previous` is
    /// unchanged.
    ///
    /// - A feature that is off, by hand or by pressure, stays off.
    /// - Cached responses are kept, within the new limits.
    /// - If you change which headers are credentials, no earlier cached response is used. If you change the key source,
    ///   no earlier per-user response is used.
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
