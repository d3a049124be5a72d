//! What a visitor who is not let in hears.

mod format;
mod page;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, REFRESH};
use http::{HeaderName, HeaderValue, StatusCode};
use tower_weir::custom::Decision;
use tower_weir::{Reason, Rejection};

pub(crate) use format::Format;
pub use page::Page;

use crate::line::Standing;
use crate::notice::Notice;

const PROBLEM: HeaderValue = HeaderValue::from_static("application/problem+json");
const HTML: HeaderValue = HeaderValue::from_static("text/html; charset=utf-8");
const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");
const POSITION: HeaderName = HeaderName::from_static("weir-position");
const WAIT: HeaderName = HeaderName::from_static("weir-estimated-wait-seconds");

pub(crate) type Render = Arc<dyn Fn(&Page<'_>) -> String + Send + Sync>;

/// Tells a visitor to wait, or why the room is closed.
pub(crate) fn refuse(standing: Standing, notice: Option<&Notice>, format: Format, render: Option<&Render>) -> Decision {
    let (status, rejection) = match notice {
        Some(notice) => (
            notice.status(),
            Rejection::new(Reason::SwitchedOff).with_problem("room_closed", "the waiting room is closed"),
        ),
        None => (
            StatusCode::SERVICE_UNAVAILABLE,
            Rejection::new(Reason::WaitTooLong).with_problem("waiting_room", "you have a place in line"),
        ),
    };
    let rejection = rejection.with_retry_after(standing.next_poll);
    let decision = match (format, notice) {
        (Format::Json, Some(notice)) => Decision::refuse(rejection.with_body(status, PROBLEM, notice.problem.clone())),
        (Format::Json, None) => Decision::refuse(rejection.with_body(status, PROBLEM, problem(standing))),
        (Format::Grpc, Some(_)) => Decision::refuse(rejection),
        (Format::Grpc, None) => Decision::refuse(rejection)
            .with_header(POSITION, standing.position.into())
            .with_header(WAIT, standing.wait.as_secs().into()),
        (Format::Html { can_repost }, _) => {
            let page = Page { standing, notice, can_repost: can_repost && render.is_none() };
            let html = render.map_or_else(|| page.built_in(), |render| render(&page));
            let decision = Decision::refuse(rejection.with_body(status, HTML, html));
            match page.refresh_in().filter(|_| render.is_some()).as_ref().map(Duration::as_secs) {
                Some(seconds) => decision.with_header(REFRESH, seconds.into()),
                None => decision,
            }
        }
    };
    decision.with_header(CACHE_CONTROL, NO_STORE)
}

/// As in RFC 9457.
fn problem(standing: Standing) -> Bytes {
    const START: &str = r#"{"title":"Service Unavailable","status":503,"reason":"waiting_room","detail":"you have a place in line; ask again with your ticket","position":"#;
    let (mut position, mut wait) = (itoa::Buffer::new(), itoa::Buffer::new());
    let (position, wait) = (position.format(standing.position), wait.format(standing.wait.as_secs()));
    [START, position, r#","estimated_wait_seconds":"#, wait, "}"].concat().into()
}
