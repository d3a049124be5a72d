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

use crate::document::Succession;
use crate::registry::{Fallback, Registry};
use crate::{Policy, PolicyError, document, file};

/// Names what a file cannot hold: closures, pressures and stores. Then it loads or checks the file.
///
/// Each method has its own set of names. A name that is given again replaces the first. The file need not use them all.
#[derive(Clone)]
#[must_use]
pub struct PolicyBuilder(Registry);

impl Policy {
    /// Starts to register the names that a file may use.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder(Registry::default())
    }
}

impl PolicyBuilder {
    /// Loads the file, and applies each change to it within 2 s. That takes a thread, and no runtime.
    pub fn watch(self, path: impl AsRef<Path>) -> Result<Policy, PolicyError> {
        let path = path.as_ref();
        // Links are not resolved, since a deployment may point them elsewhere.
        let watched = path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let policy = file::read(path).and_then(|text| Policy::start(self.0, text, Some(watched)));
        policy.map_err(|error| error.in_file(path))
    }

    /// Loads a policy from text. Only [`Policy::reload`] changes it.
    pub fn load(self, text: &str) -> Result<Policy, PolicyError> {
        Policy::start(self.0, text.to_owned(), None)
    }

    /// Checks the file as loading it would, and describes each limit in words. The wording may change.
    ///
    /// It needs no runtime, and makes no call to a store.
    pub fn check(&self, path: impl AsRef<Path>) -> Result<String, PolicyError> {
        let stacks = file::read(path.as_ref()).and_then(|text| document::read(&text, &self.0, &Succession::default()));
        stacks.map(|stacks| stacks.to_string()).map_err(|error| error.in_file(path.as_ref()))
    }

    /// Names a source for `key`. For a closure, give [`key::from_fn`](tower_weir::key::from_fn).
    pub fn key(mut self, name: impl Into<String>, source: impl Into<KeySource>) -> Self {
        self.0.keys.insert(name.into(), source.into());
        self
    }

    /// Names a pressure for `pressure`, such as the machine's.
    pub fn pressure(mut self, name: impl Into<String>, pressure: Pressure) -> Self {
        self.0.pressures.insert(name.into(), pressure);
        self
    }

    /// Names a store for the `store` of a rate limit or a concurrency limit.
    pub fn store(mut self, name: impl Into<String>, store: impl Store) -> Self {
        self.0.stores.insert(name.into(), Arc::new(store));
        self
    }

    /// The store of every rate limit that names none. One with `store = "memory"` stays in this process.
    pub fn default_store(mut self, store: impl Store) -> Self {
        self.0.default_store = Some(Arc::new(store));
        self
    }

    /// Names a closure for a limit's `plan_fn`. A name that it borrows from the request can be that of a plan
    /// which a later file adds.
    pub fn plan_fn(
        mut self,
        name: impl Into<String>,
        plan: impl for<'a> Fn(&'a Head<'_>) -> &'a str + Send + Sync + 'static,
    ) -> Self {
        self.0.plan_fns.insert(name.into(), Arc::new(plan));
        self
    }

    /// Names a test for a rate limit's `skip_if` and `deny_if`, and for an inbound layer's `trust_if`.
    pub fn condition(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Head<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.0.conditions.insert(name.into(), Arc::new(closure));
        self
    }

    /// Names a closure for a rate limit's `cost`.
    pub fn cost(mut self, name: impl Into<String>, closure: impl Fn(&Head<'_>) -> u64 + Send + Sync + 'static) -> Self {
        self.0.costs.insert(name.into(), Arc::new(closure));
        self
    }

    /// Names a closure for a rate limit's `quotas_fn`.
    pub fn quotas_fn(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Head<'_>) -> Option<Vec<Quota>> + Send + Sync + 'static,
    ) -> Self {
        self.0.quotas_fns.insert(name.into(), Arc::new(closure));
        self
    }

    /// Names a closure for a rate limit's `final_cost`.
    pub fn final_cost(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Reply<'_>, u64) -> u64 + Send + Sync + 'static,
    ) -> Self {
        self.0.final_costs.insert(name.into(), Arc::new(closure));
        self
    }

    /// Names a closure for a priority shed's `classify`, and for the queues' `priority`.
    pub fn priority(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Head<'_>) -> Priority + Send + Sync + 'static,
    ) -> Self {
        self.0.priorities.insert(name.into(), Arc::new(closure));
        self
    }

    /// Names a closure for the queues' `deadline`.
    pub fn deadline(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Head<'_>) -> Option<Deadline> + Send + Sync + 'static,
    ) -> Self {
        self.0.deadlines.insert(name.into(), Arc::new(closure));
        self
    }

    /// Names a closure for a circuit breaker's `classify`.
    pub fn outcome(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Reply<'_>) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        self.0.outcomes.insert(name.into(), Arc::new(closure));
        self
    }

    /// Names a listener for a circuit breaker's `on_state_change`.
    pub fn on_state_change(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&StateChange) + Send + Sync + 'static,
    ) -> Self {
        self.0.listeners.insert(name.into(), Arc::new(closure));
        self
    }

    /// Names a hook for any layer's `on_refusal`.
    pub fn on_refusal(
        mut self,
        name: impl Into<String>,
        hook: impl Fn(&Rejection, &Head<'_>, Enforcement) + Send + Sync + 'static,
    ) -> Self {
        self.0.refusal_hooks.insert(name.into(), Arc::new(hook));
        self
    }

    /// Names a closure for any layer's `http_refusal`.
    pub fn http_refusal(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Rejection, &mut Response<Bytes>) + Send + Sync + 'static,
    ) -> Self {
        self.0.http_refusals.insert(name.into(), Arc::new(closure));
        self
    }

    /// Names a closure for any layer's `grpc_refusal`.
    pub fn grpc_refusal(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&Rejection, &mut HeaderMap) + Send + Sync + 'static,
    ) -> Self {
        self.0.grpc_refusals.insert(name.into(), Arc::new(closure));
        self
    }

    /// Names a closure for degrade's `fallback`. It gives a response, or an `Option` of one to be able to decline.
    pub fn fallback<R: Into<Option<Response<Bytes>>>>(
        self,
        name: impl Into<String>,
        fallback: impl Fn(&Head<'_>, Cause) -> R + Send + Sync + 'static,
    ) -> Self {
        self.async_fallback(name, move |parts, cause| ready(fallback(&(&parts).into(), cause).into()))
    }

    /// As [`fallback`](Self::fallback), and among the same names, for one that must wait.
    pub fn async_fallback<F: Future<Output: Into<Option<Response<Bytes>>>> + Send + 'static>(
        mut self,
        name: impl Into<String>,
        fallback: impl Fn(Parts, Cause) -> F + Send + Sync + 'static,
    ) -> Self {
        self.0.fallbacks.insert(name.into(), shared(fallback));
        self
    }

    /// Names a closure for degrade's `grpc_fallback`. It gives one encoded message, or an `Option` of one.
    pub fn grpc_fallback<R: Into<Option<Bytes>>>(
        self,
        name: impl Into<String>,
        fallback: impl Fn(&Head<'_>, Cause) -> R + Send + Sync + 'static,
    ) -> Self {
        self.async_grpc_fallback(name, move |parts, cause| ready(fallback(&(&parts).into(), cause).into()))
    }

    /// As [`grpc_fallback`](Self::grpc_fallback), and among the same names, for one that must wait.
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
