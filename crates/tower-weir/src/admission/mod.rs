//! The one mechanism behind the five admitting layers.
//!
//! A layer is a [`Gate`]: it says go, wait or no. "Go" yields a [`Permit`], which later hears how the request ended.

#![allow(missing_debug_implementations, reason = "only sealed traits can name the types that lack it")]

mod answer;
mod body;
mod builder_macros;
mod common;
mod forward;
mod future;
mod macros;
mod urgency;

use std::pin::Pin;

use http::{Extensions, HeaderMap};

pub(crate) use answer::Answers;
pub use body::ResponseBody;
pub(crate) use body::{BodyEnd, Watcher, Watches};
pub(crate) use builder_macros::{common_settings, key_settings, urgency_settings};
pub use common::Enforcement;
pub(crate) use common::{Common, CommonSettings};
pub(crate) use forward::{NotCalled, Unready, poll_once};
pub use future::ResponseFuture;
pub(crate) use macros::{admitting_layer, layer_handle};
pub(crate) use urgency::Urgency;

use crate::base::clock::Nanos;
use crate::request::key::Key;
use crate::request::protocol::{Protocol, Refusal, Report};

/// A decision that takes time. Only requests that wait pay for the box.
pub(crate) type Waiting<T> = Pin<Box<dyn Future<Output = Result<Option<T>, Refusal>> + Send>>;

pub enum Verdict<T> {
    /// Without a permit when the layer need not hear of the request again.
    Go(Option<T>),
    Wait(Waiting<T>),
    No(Refusal),
}

impl<T> Verdict<T> {
    pub(crate) fn no(refusal: impl Into<Refusal>) -> Self {
        Self::No(refusal.into())
    }
}

/// Whether the decision counts. In shadow, "no" is only noted, and a gate must not queue the request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Enforce,
    Shadow,
}

/// What a layer decides.
pub trait Gate: Clone + Send + Sync + 'static {
    type Protocol: Protocol<Built = Self::Built>;
    type Built: Protocol;
    type Permit: Permit<Self::Built>;

    fn common(&self) -> &Common;

    fn admit(&self, head: &<Self::Built as Protocol>::Head<'_>, mode: Mode) -> Verdict<Self::Permit>;

    fn key(&self, head: &<Self::Built as Protocol>::Head<'_>) -> Option<Key>;
}

/// A request's leave to run. One that is dropped without hearing an ending was cancelled.
pub trait Permit<P: Protocol>: Sized + Send + 'static {
    /// Reads what it will need of the request to judge the reply.
    fn meet(&mut self, _head: &P::Head<'_>) {}

    /// Writes into the request before it goes further in.
    fn label(&self, _extensions: &mut Extensions) {}

    /// How long the inner service may take to answer.
    fn time_limit(&self) -> Option<Nanos> {
        None
    }

    /// Writes into the response.
    fn decorate(&mut self, _headers: &mut HeaderMap) {}

    /// Whether the reply matters to it. If not, it is just dropped at the head.
    fn listens(&self) -> bool {
        true
    }

    /// Hears the ending at the head, and once more at the end of a gRPC body that it stayed for.
    fn hear(&mut self, _report: &Report<'_, P>) -> Stay {
        Stay::No
    }

    /// Hears that an HTTP body that it stayed for has ended in an error.
    fn hear_broken_body(&mut self) {}
}

/// Whether a permit lives on in the response's body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stay {
    No,
    ForBody,
}

/// The permit of a layer that never gives one.
pub enum NoPermit {}

impl<P: Protocol> Permit<P> for NoPermit {}
