//! The input is three blocks of headers: of a good reply, of the request that got it, and of a later request that finds
//! the feature switched off. Whatever is replayed, RFC 9111 must allow.

#![no_main]

use std::convert::Infallible;
use std::time::Duration;

use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use httpdate::parse_http_date;
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::DegradeLayer;
use tower_weir::degrade::Switch;
use weir_fuzz::{digits, headers, lines, members, parameter, run};

const LAST_GOOD_SECONDS: u64 = 1000;
const AGES_IN_SECONDS: [u64; 5] = [0, 1, 10, 100, LAST_GOOD_SECONDS];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = lines(input);
    let [reply, first, later] = [(); 3].map(|()| headers(&mut lines));
    let replays = run(replays(&reply, &first, &later));
    let is_harmless = |headers: &HeaderMap| headers.keys().all(|name| name == "accept" || name == "etag");
    if [&reply, &first, &later].into_iter().all(is_harmless) {
        assert_eq!(replays.len(), AGES_IN_SECONDS.len() - 1, "a plain reply is kept for all of `last_good`");
    }
    for (held, replayed) in replays {
        let stated_age = members(&reply, "age").and_then(|ages| digits(ages.first()?)).unwrap_or(0);
        let age = held.saturating_add(stated_age);
        assert!(age < LAST_GOOD_SECONDS && lifetime(&reply).is_none_or(|most| age < most), "replayed at {age} s");
        assert!(digits(replayed["age"].to_str().unwrap()) >= Some(age), "too young: {replayed:?}");
        assert!(oldest_wanted(&later).is_none_or(|most| age <= most), "too old for the request: {age} s");
        check_privacy(&reply, &first, &later);
        let own = ["age", "x-degraded", "cache-control"];
        for name in members(&reply, "connection").unwrap_or_default() {
            assert!(!replayed.contains_key(name) || own.contains(&&*name.to_lowercase()), "{name} is for one hop");
        }
    }
});

/// The headers of each replay, with how many seconds the reply had been held.
async fn replays(reply: &HeaderMap, first: &HeaderMap, later: &HeaderMap) -> Vec<(u64, HeaderMap)> {
    let layer = DegradeLayer::builder().last_good(Duration::from_secs(LAST_GOOD_SECONDS)).cache_bytes(1 << 18);
    let layer = layer.build().unwrap();
    let service = layer.layer(service_fn(async |_| {
        let mut response = Response::new("good".to_owned());
        *response.headers_mut() = reply.clone();
        Ok::<_, Infallible>(response)
    }));
    let send = async |headers: &HeaderMap| {
        let mut request = Request::new(());
        *request.headers_mut() = headers.clone();
        let (head, body) = service.clone().oneshot(request).await.unwrap().into_parts();
        (head, body.collect().await.unwrap().to_bytes())
    };
    send(first).await;
    layer.set_switch(Switch::Off);
    let (started, mut replays) = (tokio::time::Instant::now(), Vec::new());
    for held in AGES_IN_SECONDS {
        tokio::time::advance(Duration::from_secs(held) - started.elapsed()).await;
        let (head, body) = send(later).await;
        if head.status.is_success() {
            assert_eq!(body, "good");
            replays.push((held, head.headers));
        }
    }
    replays
}

/// `None` unless the field is well formed.
fn directives(headers: &HeaderMap) -> Option<Vec<(String, Option<&str>)>> {
    members(headers, "cache-control")?.into_iter().map(parameter).collect()
}

fn says(headers: &HeaderMap, directive: &str) -> bool {
    directives(headers).is_some_and(|all| all.iter().any(|(name, _)| name == directive))
}

fn check_privacy(reply: &HeaderMap, first: &HeaderMap, later: &HeaderMap) {
    assert!(!["no-store", "no-cache", "private"].iter().any(|directive| says(reply, directive)));
    assert!(!says(first, "no-store") && !says(later, "no-store") && !says(later, "no-cache"));
    assert!(!reply.contains_key("set-cookie"));
    assert!(!["authorization", "cookie"].iter().any(|name| first.contains_key(*name) || later.contains_key(*name)));
    for name in members(reply, "vary").unwrap_or_default() {
        assert!(name != "*" && first.get_all(name) == later.get_all(name), "the reply varies on {name}");
    }
    assert_eq!(hosts(first), hosts(later));
}

/// Letter case, the default port and a repeated line make no difference.
fn hosts(request: &HeaderMap) -> Vec<Vec<u8>> {
    let normal = |host: &[u8]| match host {
        [name @ .., b':', b'8', b'0'] | [name @ .., b':'] | name => name.to_ascii_lowercase(),
    };
    let mut hosts: Vec<_> = request.get_all("host").iter().map(|host| normal(host.as_bytes())).collect();
    hosts.dedup();
    hosts
}

/// The greatest age in seconds that a request takes, if it says so and makes no exception for errors.
fn oldest_wanted(request: &HeaderMap) -> Option<u64> {
    let directives = directives(request)?;
    let has_exception = request
        .get_all("cache-control")
        .iter()
        .any(|line| String::from_utf8_lossy(line.as_bytes()).to_lowercase().contains("stale-if-error"));
    directives.iter().find(|(name, _)| name == "max-age" && !has_exception).and_then(|(_, most)| digits((*most)?))
}

/// The age in seconds from which the reply forbids its own replay, if there is one.
fn lifetime(reply: &HeaderMap) -> Option<u64> {
    let directives = directives(reply)?;
    // Of several, a cache may go by the first (section 4.2.1).
    let seconds = |wanted: &str| {
        let (_, argument) = directives.iter().find(|(name, _)| name == wanted)?;
        Some(argument.and_then(|argument| digits(argument.replace('\\', "").trim())).unwrap_or(0))
    };
    let date = |name| parse_http_date(reply.get(name)?.to_str().ok()?).ok();
    let by_date = || {
        let made = date("date").unwrap_or_else(std::time::SystemTime::now);
        Some(date("expires")?.duration_since(made).ok()?.as_secs() + 1)
    };
    let fresh = seconds("s-maxage").or_else(|| seconds("max-age")).or_else(by_date).unwrap_or(0);
    match ["s-maxage", "must-revalidate", "proxy-revalidate"].iter().any(|directive| says(reply, directive)) {
        true => Some(fresh),
        false => Some(fresh.saturating_add(seconds("stale-if-error")?)),
    }
}
