//! What a leader tells its followers.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use tokio::time::Instant;

use crate::layers::degrade::stored::Stored;
use crate::layers::degrade::target::{EntryId, IdWriter};
use crate::request::rejection::Reason;

/// What followers get if the flight ends now. It ends when the leader drops its end of the channel.
#[derive(Clone, Default)]
pub(super) struct Progress {
    pub(super) outcome: Outcome,
    /// Whom the reply is for, if not for all.
    pub(super) variant: Option<Arc<Variant>>,
    /// Followers wait for the body until then.
    pub(super) body_due: Option<Instant>,
    /// The reply, once all of it has passed.
    pub(super) reply: Option<Arc<Stored>>,
}

#[derive(Clone, Default)]
pub(super) enum Outcome {
    /// No response has come.
    #[default]
    Cancelled,
    /// It may be about the leader alone, as a 429 is.
    Refused,
    Unshareable,
    Success,
    Failure(Failure),
}

/// As much of a failure as anyone may be told.
#[derive(Clone)]
pub(in crate::layers::degrade) enum Failure {
    Response {
        status: StatusCode,
        retry_after: Option<HeaderValue>,
    },
    /// An error cannot be copied, so followers are refused for this reason.
    Error(Reason),
}

/// The headers that a reply varies on, and a digest of their values in the leader's request.
pub(super) struct Variant {
    pub(super) vary: Vec<HeaderName>,
    id: EntryId,
}

impl Variant {
    pub(super) fn new(vary: Vec<HeaderName>, request: &HeaderMap) -> Self {
        Self { id: variant_id(&vary, request), vary }
    }

    pub(super) fn suits(&self, request: &HeaderMap) -> bool {
        self.id == variant_id(&self.vary, request)
    }
}

pub(super) fn variant_id(vary: &[HeaderName], request: &HeaderMap) -> EntryId {
    vary.iter().fold(IdWriter::new("variant"), |id, name| id.part(name.as_ref()).field(request, name)).finish()
}
