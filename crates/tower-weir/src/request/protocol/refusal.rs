//! A layer's "no", before it is put in the caller's protocol.

use std::pin::Pin;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response};

use crate::base::clock::Nanos;
use crate::base::name::Name;
use crate::request::rejection::{Details, Reason, Rejection};

/// A whole reply that a layer wrote: a response, and the trailers that follow its body.
pub(crate) type WholeReply = (Response<Bytes>, Option<HeaderMap>);
/// A value that takes time, and may not come.
pub(crate) type Later<T> = Pin<Box<dyn Future<Output = Option<T>> + Send>>;

pub struct Refusal {
    pub(crate) reason: Reason,
    pub(crate) retry_after: Option<Nanos>,
    pub(crate) details: Option<Box<Details>>,
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    /// A reply that goes out in the refusal's place, if it comes.
    pub(crate) substitute: Option<Later<WholeReply>>,
    /// The substitute is the backend's own reply, to an identical request.
    pub(crate) is_merged: bool,
}

impl Refusal {
    pub(crate) fn retry_after(reason: Reason, wait: Nanos) -> Self {
        Self { retry_after: Some(wait), ..reason.into() }
    }

    pub(crate) fn take_rejection(&mut self, layer: Name) -> Rejection {
        let mut rejection = Rejection::by_layer(self.reason, layer, self.retry_after);
        rejection.details = self.details.take();
        rejection
    }
}

impl From<Reason> for Refusal {
    fn from(reason: Reason) -> Self {
        Self { reason, retry_after: None, details: None, headers: Vec::new(), substitute: None, is_merged: false }
    }
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        let (reason, retry_after) = (rejection.reason(), rejection.retry_after().map(Nanos::from));
        Self { retry_after, details: rejection.details, ..reason.into() }
    }
}
