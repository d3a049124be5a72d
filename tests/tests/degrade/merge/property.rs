//! Random users, variants, writes and cancellations: nobody gets another's reply, or one from before a write.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fastrand::Rng;
use http::Request;
use tokio::time::sleep;
use tower_weir::key;
use weir_tests::MILLISECOND;

use super::rig::{Site, merging};
use crate::rig::{reply, request_with};

const PAGES: [&str; 4] = ["/plain", "/translated", "/private", "/session"];

fn header<'a>(request: &'a Request<()>, name: &str) -> &'a str {
    request.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

/// All of a request that its reply depends on.
fn identity(request: &Request<()>) -> String {
    let (page, user) = (request.uri().path(), header(request, "x-user"));
    let own = match page {
        "/translated" => header(request, "accept-language"),
        "/private" if !user.is_empty() => "",
        "/private" | "/session" => header(request, "x-number"),
        _ => "",
    };
    format!("{page} {user} {} {own}", header(request, "cookie"))
}

fn random_request(rng: &mut Rng, page: usize, number: usize) -> Request<()> {
    let (number, takes) = (number.to_string(), rng.u32(1..80).to_string());
    let mut headers = vec![("x-number", number.as_str()), ("x-takes-ms", takes.as_str())];
    headers.push(("accept-language", ["en", "de", "fr"][rng.usize(..3)]));
    match rng.u8(..6) {
        0 => headers.push(("x-user", "ann")),
        1 => headers.push(("x-user", "bob")),
        2 => headers.push(("cookie", &number)),
        _ => {}
    }
    request_with(if rng.u8(..12) == 0 { "PUT" } else { "GET" }, PAGES[page], &headers)
}

#[tokio::test(start_paused = true)]
async fn every_reply_is_the_callers_own_and_shows_each_write_that_ended_before_it_was_asked_for() {
    for seed in 0..20 {
        let versions = PAGES.map(|_| AtomicUsize::new(0));
        let site = Site::new(merging().key(key::header("x-user")), move |_, request| {
            let page = PAGES.iter().position(|page| *page == request.uri().path()).unwrap();
            let is_write = usize::from(!request.method().is_safe());
            let version = versions[page].fetch_add(is_write, SeqCst) + is_write;
            let rule = [("x-a", "b"), ("vary", "accept-language"), ("cache-control", "private"), ("set-cookie", "a=b")];
            Ok(reply(200, &rule[page..=page], format!("{version}:{}", identity(request))))
        });
        let (mut rng, written) = (Rng::with_seed(seed), Arc::new(PAGES.map(|_| AtomicUsize::new(0))));
        let mut checks = Vec::new();
        for number in 0..400 {
            sleep(MILLISECOND * rng.u32(..3)).await;
            let page = rng.usize(..PAGES.len());
            let request = random_request(&mut rng, page, number);
            let (is_write, own, least) = (!request.method().is_safe(), identity(&request), written[page].load(SeqCst));
            let (sent, written) = (site.send(request), written.clone());
            if rng.u8(..10) == 0 {
                let patience = MILLISECOND * rng.u32(..40);
                tokio::spawn(async move {
                    sleep(patience).await;
                    sent.abort();
                });
                continue;
            }
            checks.push(tokio::spawn(async move {
                let body = sent.await.unwrap().body;
                let (version, whose) = body.split_once(':').unwrap();
                let version: usize = version.parse().unwrap();
                assert!(whose == own && version >= least, "seed {seed}: {body:?} for {own:?} after write {least}");
                if is_write {
                    written[page].fetch_max(version, SeqCst);
                }
            }));
        }
        for check in checks {
            check.await.unwrap();
        }
        sleep(100 * MILLISECOND).await;
        let stats = site.layer.stats();
        assert!(stats.merged >= 30 && stats.waiting == 0, "seed {seed}: {stats:?}");
    }
}
