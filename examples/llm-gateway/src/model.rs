//! A STAND-IN for a language model. It echoes the prompt, and one word is one token. Replace it with a call to yours.

use std::num::NonZeroU64;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;
use serde_json::json;

const TOKEN_EVERY: Duration = Duration::from_millis(10);

/// A request's body, of at most axum's 2 MB.
#[derive(Deserialize)]
pub(crate) struct Completion {
    prompt: String,
    pub(crate) max_tokens: NonZeroU64,
}

/// Unlike axum's `Json`, it needs no content type, and answers 400 for every bad body.
impl<S: Send + Sync> FromRequest<S> for Completion {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let body = Bytes::from_request(request, state).await.map_err(bad_body)?;
        serde_json::from_slice(&body).map_err(bad_body)
    }
}

fn bad_body(cause: impl std::fmt::Display) -> Response {
    let detail = format!(r#"send {{"prompt": "...", "max_tokens": 100}}: {cause}"#);
    let problem = json!({ "reason": "bad_body", "detail": detail });
    (StatusCode::BAD_REQUEST, [(CONTENT_TYPE, "application/problem+json")], Json(problem)).into_response()
}

pub(crate) fn stand_in(Completion { prompt, max_tokens }: Completion) -> impl Stream<Item = String> {
    let most = max_tokens.get().try_into().unwrap_or(usize::MAX);
    let words: Vec<_> = prompt.split_whitespace().take(most).map(str::to_owned).collect();
    stream::iter(words).then(async |word| {
        tokio::time::sleep(TOKEN_EVERY).await;
        word
    })
}
