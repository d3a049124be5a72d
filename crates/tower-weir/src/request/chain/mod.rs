//! What travels with a request from one service to the next, and back with its reply.

mod baggage;
mod context;
mod cutoff;

use http::HeaderName;

pub(crate) use baggage::Standing;
pub use context::{Context, Scoped};
pub(crate) use context::{Notes, Scope};
pub(crate) use cutoff::{Cohort, Cutoff, Demand};

/// On every reply to a trusted caller.
pub(crate) static CUTOFF: HeaderName = HeaderName::from_static("weir-cutoff");
/// Its value when no shedder has seen the request. The caller's own limits must then protect the server.
pub(crate) const NO_SHEDDER: &str = "none";
/// On a failure that a service further down has had its chance to retry.
pub(crate) static NO_RETRY: HeaderName = HeaderName::from_static("weir-no-retry");

/// In the extensions of a call that is not the first attempt.
#[derive(Clone, Copy)]
pub(crate) struct Retried;
