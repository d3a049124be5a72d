//! What travels with a request from one service to the next, and back with its reply.

mod baggage;
mod context;
mod cutoff;

use http::HeaderName;

pub(crate) use baggage::Standing;
pub(crate) use context::Scope;
pub use context::{Context, Scoped};
pub(crate) use cutoff::{Cohort, Cutoff, Demand};

/// On every reply to a trusted caller.
pub(crate) static CUTOFF: HeaderName = HeaderName::from_static("weir-cutoff");
/// On a failure that a service further down has had its chance to retry.
pub(crate) static NO_RETRY: HeaderName = HeaderName::from_static("weir-no-retry");

/// In the extensions of a call that is not the first attempt.
#[derive(Clone, Copy)]
pub(crate) struct Retried;
