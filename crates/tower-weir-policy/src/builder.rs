//! Registers names, and loads or checks a file.

use std::fmt;
use std::future::ready;
use std::path::{self, Path};
use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Response};
use tower_weir::circuit_breaker::{Outcome, StateChange};
use tower_weir::degrade::Cause;
use tower_weir::key::KeySource;
use tower_weir::store::Store;
use tower_weir::{Deadline, Enforcement, Head, Pressure, Priority, Quota, Rejection, Reply};
#[cfg(feature = "waiting-room")]
use tower_weir_waiting_room::WaitingRoomBuilder;

use crate::document::Succession;
use crate::registry::{Fallback, Registry};
use crate::{Policy, PolicyError, document, file};

/// Registers the things that a policy file refers to by name, and then loads or checks the file.
///
/// A TOML file cannot contain closures, pressures or stores. Register each one here under a name, and use that name in
/// the file.
///
/// Each method has its own namespace. Registering a name again replaces the earlier value. The file does not have to
/// use every name.
#[derive(Clone)]
#[must_use]
pub struct PolicyBuilder(pub(crate) Registry);

impl Policy {
    /// Returns a builder, with which you register names and then load a policy file.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder(Registry::default())
    }
}

impl PolicyBuilder {
    /// Loads the policy file, and then applies every change to it within 2 s.
    ///
    /// It fails if the file cannot be read or is invalid. If a later version of the file is invalid, the running policy
    /// stays in force, and the error is logged and kept in [`Policy::last_error`].
    ///
    /// The file is watched by a thread, so no tokio runtime is needed.
    pub fn watch(self, path: impl AsRef<Path>) -> Result<Policy, PolicyError> {
        let path = path.as_ref();
        // Links are not resolved, since a deployment may point them elsewhere.
        let watched = path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let policy = file::read(path).and_then(|text| Policy::start(self.0, text, Some(watched)));
        policy.map_err(|error| error.in_file(path))
    }

    /// Loads a policy from TOML text. Nothing is watched, so the policy changes only when you call [`Policy::reload`].
    pub fn load(self, text: &str) -> Result<Policy, PolicyError> {
        Policy::start(self.0, text.to_owned(), None)
    }

    /// Checks a policy file as loading it would, and returns a description of each limit in words.
    ///
    /// It needs no runtime and never calls a store, so you can run it in CI. The wording of the description may change
    /// between releases.
    pub fn check(&self, path: impl AsRef<Path>) -> Result<String, PolicyError> {
        let stacks = file::read(path.as_ref()).and_then(|text| document::read(&text, &self.0, &Succession::default()));
        stacks.map(|stacks| stacks.to_string()).map_err(|error| error.in_file(path.as_ref()))
    }

    /// Registers a key source for a layer's `key`. To use a closure, wrap it in
    /// [`key::from_fn`](tower_weir::key::from_fn).
    pub fn key(mut self, name: impl Into<String>, source: impl Into<KeySource>) -> Self {
        self.0.keys.insert(name.into(), source.into());
        self
    }

    /// Registers a pressure, such as the machine's CPU use, for a layer's `pressure`.
    pub fn pressure(mut self, name: impl Into<String>, pressure: Pressure) -> Self {
        self.0.pressures.insert(name.into(), pressure);
        self
    }

    /// Registers a store for the `store` of a rate limit or a concurrency limit.
    pub fn store(mut self, name: impl Into<String>, store: impl Store) -> Self {
        self.0.stores.insert(name.into(), Arc::new(store));
        self
    }

    /// Sets the store for every rate limit that does not name one. A limit with `store = "memory"` still counts in this
    /// process only.
    pub fn default_store(mut self, store: impl Store) -> Self {
        self.0.default_store = Some(Arc::new(store));
        self
    }

    /// Registers a closure for a waiting room's `setup`. Use it for what the file cannot hold: the room's secret, its
    /// store and its page.
    ///
    /// It runs at each load, before the file's settings are applied.
    #[cfg(feature = "waiting-room")]
    pub fn room_setup(
        mut self,
        name: impl Into<String>,
        setup: impl Fn(WaitingRoomBuilder) -> WaitingRoomBuilder + Send + Sync + 'static,
    ) -> Self {
        self.0.room_setups.insert(name.into(), Arc::new(setup));
        self
    }

    /// Registers a closure for a limit's `plan_fn`.
    ///
    /// The closure may return a plan name that it borrows from the request. A later version of the file can then add
    /// plans without a change to your code.
    pub fn plan_fn(
        mut self,
        name: impl Into<String>,
        plan: impl for<'a> Fn(&'a Head<'_>) -> &'a str + Send + Sync + 'static,
    ) -> Self {
        self.0.plan_fns.insert(name.into(), Arc::new(plan));
        self
    }

    /// Registers a condition for a rate limit's `skip_if` or `deny_if`, or for an inbound layer's `trust_if`.
    pub fn condition(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Head<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.0.conditions.insert(name.into(), Arc::new(closure));
        self
    }

    /// Registers a closure for a rate limit's `cost`.
    pub fn cost(mut self, name: impl Into<String>, closure: impl Fn(&Head<'_>) -> u64 + Send + Sync + 'static) -> Self {
        self.0.costs.insert(name.into(), Arc::new(closure));
        self
    }

    /// Registers a closure for a rate limit's `quotas_fn`.
    pub fn quotas_fn(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Head<'_>) -> Option<Vec<Quota>> + Send + Sync + 'static,
    ) -> Self {
        self.0.quotas_fns.insert(name.into(), Arc::new(closure));
        self
    }

    /// Registers a closure for a rate limit's `final_cost`.
    pub fn final_cost(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Reply<'_>, u64) -> u64 + Send + Sync + 'static,
    ) -> Self {
        self.0.final_costs.insert(name.into(), Arc::new(closure));
        self
    }

    /// Registers a closure for a priority shedder's `classify`, or for the `priority` of a waiting room, a leaky queue
    /// or a concurrency limit.
    pub fn priority(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Head<'_>) -> Priority + Send + Sync + 'static,
    ) -> Self {
        self.0.priorities.insert(name.into(), Arc::new(closure));
        self
    }

    /// Registers a closure for the `deadline` of a leaky queue or a concurrency limit.
    pub fn deadline(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Head<'_>) -> Option<Deadline> + Send + Sync + 'static,
    ) -> Self {
        self.0.deadlines.insert(name.into(), Arc::new(closure));
        self
    }

    /// Registers a closure for a circuit breaker's `classify`.
    pub fn outcome(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Reply<'_>) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        self.0.outcomes.insert(name.into(), Arc::new(closure));
        self
    }

    /// Registers a listener for a circuit breaker's `on_state_change`.
    pub fn on_state_change(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&StateChange) + Send + Sync + 'static,
    ) -> Self {
        self.0.listeners.insert(name.into(), Arc::new(closure));
        self
    }

    /// Registers a hook for any layer's `on_refusal`.
    pub fn on_refusal(
        mut self,
        name: impl Into<String>,
        hook: impl Fn(&Rejection, &Head<'_>, Enforcement) + Send + Sync + 'static,
    ) -> Self {
        self.0.refusal_hooks.insert(name.into(), Arc::new(hook));
        self
    }

    /// Registers a closure for any layer's `http_refusal`.
    pub fn http_refusal(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Rejection, &mut Response<Bytes>) + Send + Sync + 'static,
    ) -> Self {
        self.0.http_refusals.insert(name.into(), Arc::new(closure));
        self
    }

    /// Registers a closure for any layer's `grpc_refusal`.
    pub fn grpc_refusal(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Rejection, &mut HeaderMap) + Send + Sync + 'static,
    ) -> Self {
        self.0.grpc_refusals.insert(name.into(), Arc::new(closure));
        self
    }

    /// Registers a closure for Degrade's `fallback`. It returns a response, or an `Option` in which `None` declines to
    /// answer.
    pub fn fallback<R: Into<Option<Response<Bytes>>>>(
        self,
        name: impl Into<String>,
        fallback: impl Fn(&Head<'_>, Cause) -> R + Send + Sync + 'static,
    ) -> Self {
        self.async_fallback(name, move |parts, cause| ready(fallback(&(&parts).into(), cause).into()))
    }

    /// Like [`fallback`](Self::fallback), but the closure returns a future. The two methods share one namespace.
    pub fn async_fallback<F: Future<Output: Into<Option<Response<Bytes>>>> + Send + 'static>(
        mut self,
        name: impl Into<String>,
        fallback: impl Fn(Parts, Cause) -> F + Send + Sync + 'static,
    ) -> Self {
        self.0.fallbacks.insert(name.into(), shared(fallback));
        self
    }

    /// Registers a closure for Degrade's `grpc_fallback`. It returns one encoded message, or an `Option` in which
    /// `None` declines to answer.
    pub fn grpc_fallback<R: Into<Option<Bytes>>>(
        self,
        name: impl Into<String>,
        fallback: impl Fn(&Head<'_>, Cause) -> R + Send + Sync + 'static,
    ) -> Self {
        self.async_grpc_fallback(name, move |parts, cause| ready(fallback(&(&parts).into(), cause).into()))
    }

    /// Like [`grpc_fallback`](Self::grpc_fallback), but the closure returns a future. The two methods share one
    /// namespace.
    pub fn async_grpc_fallback<F: Future<Output: Into<Option<Bytes>>> + Send + 'static>(
        mut self,
        name: impl Into<String>,
        fallback: impl Fn(Parts, Cause) -> F + Send + Sync + 'static,
    ) -> Self {
        self.0.grpc_fallbacks.insert(name.into(), shared(fallback));
        self
    }
}

fn shared<T, F: Future<Output: Into<Option<T>>> + Send + 'static>(
    fallback: impl Fn(Parts, Cause) -> F + Send + Sync + 'static,
) -> Fallback<T> {
    Arc::new(move |parts, cause| {
        let answer = fallback(parts, cause);
        Box::pin(async { answer.await.into() })
    })
}

impl fmt::Debug for PolicyBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyBuilder").finish_non_exhaustive()
    }
}
