//! What the page says when a policy file changes, and when the server restarts.

use std::fs;

use tower_weir_policy::Policy;
use weir_tests::servers::Port;

use crate::rig::{Operator, Server, console, part};

const WORKERS: &str = "buy.concurrency_limit";
const FILE: &str =
    "version = 1\n[stacks.buy.concurrency_limit]\nlimit = 64\n[stacks.reviews.degrade]\npressure = \"buy\"\n";

#[tokio::test]
async fn page_tells_of_a_bad_file_a_reload_and_a_restart() {
    let (port, directory) = (Port::reserve(), tempfile::tempdir().unwrap());
    let file = directory.path().join("policy.toml");
    fs::write(&file, FILE).unwrap();
    let start = |console: tower_weir_console::ConsoleBuilder| {
        Server::start(&port, console.policy(&Policy::builder().watch(&file).unwrap()))
    };
    let server = start(console());
    let page = &mut Operator::at(&port).await;
    let limit = part(WORKERS, "[aria-label=Limit]");

    fs::write(&file, FILE.replace("limit = 64", "limt = 64")).unwrap();
    page.sees("#policy-error", &["line 3", "unknown key \"limt\"", "old limits"]).await;
    page.sees("#link", &["Policy not applied"]).await;
    fs::remove_file(&file).unwrap();
    page.sees("#policy-error", &["cannot be read", "old limits"]).await;

    page.enter(&limit, "32").await;
    page.sees("#changes > :first-child", &["64 → 32"]).await;
    fs::write(&file, format!("{FILE}# saved again\n")).unwrap();
    page.sees("#changes > :first-child", &["reloaded", "32 → 64, which undid a change from here"]).await;
    page.sees("#changes > :last-child", &["64 → 32", "Undone"]).await;
    page.until(&format!("$('#policy-error').hidden && $('#link').innerText === 'Live' && $({limit:?}).value === '64'"))
        .await;

    page.enter(&limit, "48").await;
    page.sees("#changes > :first-child", &["64 → 48"]).await;
    drop(server);
    let server = start(console());
    page.sees("#restart", &["The server restarted", "limit 64 → 48"]).await;
    page.click("#dismiss").await;

    page.click(&part("reviews.degrade", "[data-control=switch] [value=off]")).await;
    page.sees("#changes", &["auto → off"]).await;
    drop(server);
    let _server = start(console().token("another-token-after-the-restart"));
    page.sees("#unlock-error", &["restarted with a new token"]).await;
    page.enter("#token", "another-token-after-the-restart").await;
    page.sees("#restart", &["The server restarted", "switch auto → off"]).await;
    page.sees(&part("reviews.degrade", ".badge"), &["Feature on"]).await;
}
