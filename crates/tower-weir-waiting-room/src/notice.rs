//! What a closed room answers.

use bytes::Bytes;
use http::StatusCode;
use serde_json::json;

const MAX_REASON_BYTES: usize = 64;
const MAX_MESSAGE_BYTES: usize = 1024;

/// The answer of a [closed](crate::WaitingRoomLayer::close) room, such as "sold out".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    status: StatusCode,
    reason: String,
    message: String,
    /// Written once, since the whole line will ask for it.
    pub(crate) problem: Bytes,
}

impl Notice {
    /// `status` is a 4xx or 5xx. `reason` is a word for programs, such as `sold_out`, of at most 64 bytes. `message` is
    /// plain text for people, of at most 1,024 bytes.
    pub fn new(status: StatusCode, reason: impl Into<String>, message: impl Into<String>) -> Self {
        let (reason, message) = (reason.into(), message.into());
        let title = status.canonical_reason().unwrap_or_default();
        let problem = json!({ "title": title, "status": status.as_u16(), "reason": reason, "detail": message });
        Self { status, reason, message, problem: problem.to_string().into() }
    }

    /// The HTTP status of the answer.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The `reason` in the problem document.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The `detail` in the problem document, and the text on the page.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether visitors are told to keep asking.
    pub(crate) fn is_temporary(&self) -> bool {
        matches!(self.status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if !self.status.is_client_error() && !self.status.is_server_error() {
            return Err(format!("the notice's status ({}) is not a refusal; give a 4xx or 5xx", self.status.as_u16()));
        }
        if self.reason.len() > MAX_REASON_BYTES || self.message.len() > MAX_MESSAGE_BYTES {
            return Err(format!(
                "the notice is too long; give a reason of at most {MAX_REASON_BYTES} bytes, and a message of at most \
                 {MAX_MESSAGE_BYTES}"
            ));
        }
        Ok(())
    }
}
