//! The page: its sources joined into one document, which may run nothing else and call only its own origin.

use std::sync::LazyLock;

use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::{Html, IntoResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

const MARKUP: &str = include_str!("index.html");
const STYLE: &str = concat!(include_str!("page.css"), include_str!("layer.css"));
/// The files share one scope. Each may use any other from a function, but only earlier ones as it loads.
const SCRIPT: &str = concat!(
    include_str!("dom.js"),
    include_str!("format.js"),
    include_str!("parse.js"),
    include_str!("storage.js"),
    include_str!("api.js"),
    include_str!("message.js"),
    include_str!("history.js"),
    include_str!("chart.js"),
    include_str!("plots.js"),
    include_str!("field.js"),
    include_str!("editor.js"),
    include_str!("controls.js"),
    include_str!("ranking.js"),
    include_str!("refusals.js"),
    include_str!("keys.js"),
    include_str!("look_up.js"),
    include_str!("badges.js"),
    include_str!("facts.js"),
    include_str!("layer.js"),
    include_str!("stack.js"),
    include_str!("changes.js"),
    include_str!("restart.js"),
    include_str!("app.js"),
);

struct Page {
    html: String,
    policy: String,
}

static PAGE: LazyLock<Page> = LazyLock::new(|| {
    // A browser hashes them with LF, whatever line ends the checkout has.
    let [style, script] = [STYLE, SCRIPT].map(|source| source.replace("\r\n", "\n"));
    let [style_hash, script_hash] = [&style, &script].map(|source| BASE64_STANDARD.encode(Sha256::digest(source)));
    Page {
        html: MARKUP.replacen("/* style */", &style, 1).replacen("/* script */", &script, 1),
        policy: format!(
            "default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'; \
             connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
             require-trusted-types-for 'script'"
        ),
    }
});

pub(crate) async fn serve() -> impl IntoResponse {
    ([(CONTENT_SECURITY_POLICY, PAGE.policy.as_str())], Html(PAGE.html.as_str()))
}
