//! A STAND-IN for real sign-in. It believes whatever `x-user-id` says, so anyone can be anyone. Replace it with
//! middleware that checks a session or a token, and leaves the same [`User`] and [`Priority`] in the request.

use axum::Json;
use axum::extract::Request;
use axum::http::{HeaderMap, header::CONTENT_TYPE};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tower_weir::key::{self, KeySource};
use tower_weir::{Key, Priority, Reason};

const MAX_ID_BYTES: usize = 256;

#[derive(Clone)]
pub(crate) struct User {
    pub(crate) id: String,
}

/// Has a layer tell buyers apart by who is signed in.
pub(crate) fn user_key() -> KeySource {
    key::extension(|user: &User| Key::from(user.id.as_str()))
}

pub(crate) async fn stand_in_sign_in(mut request: Request, next: Next) -> Response {
    match claimed_id(request.headers()) {
        Ok(id) => {
            // The room, the shed and the queues all obey this, so no edit of a policy can forget the VIPs.
            request.extensions_mut().insert(if id.starts_with("vip-") { Priority::HIGH } else { Priority::NORMAL });
            request.extensions_mut().insert(User { id });
            next.run(request).await
        }
        Err(reason) => {
            let detail = format!("send one x-user-id header, with 1 to {MAX_ID_BYTES} bytes of UTF-8");
            let problem = json!({ "reason": reason.as_str(), "detail": detail });
            (reason.status(), [(CONTENT_TYPE, "application/problem+json")], Json(problem)).into_response()
        }
    }
}

fn claimed_id(headers: &HeaderMap) -> Result<String, Reason> {
    let mut ids = headers.get_all("x-user-id").iter().map(|id| str::from_utf8(id.as_bytes()));
    match (ids.next(), ids.next()) {
        (None | Some(Ok("")), None) => Err(Reason::MissingKey),
        (Some(Ok(id)), None) if id.len() <= MAX_ID_BYTES => Ok(id.to_owned()),
        _ => Err(Reason::MalformedKey),
    }
}
