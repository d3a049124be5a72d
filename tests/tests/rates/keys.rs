use std::collections::HashSet;
use std::net::Ipv4Addr;

use axum::Router;
use axum::body::Body;
use http::{HeaderValue, Request};
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::key::{self, KeySource, WhenMissing};
use tower_weir::{Key, Quota, RateLimitLayer, Reason, Rejection};
use weir_tests::{get, reason};

use crate::support::{Front, HOUR, from_user, limiter, passes, per_user};

const ONCE: Quota = Quota::exact(1, HOUR);

fn once_for(source: KeySource) -> RateLimitLayer {
    RateLimitLayer::builder().key(source).quota(ONCE).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_missing_key_is_refused_skipped_or_shared() {
    let choices =
        [(WhenMissing::Refuse, [400, 400]), (WhenMissing::Skip, [200, 200]), (WhenMissing::Share, [200, 429])];
    for (choice, expected) in choices {
        let layer = per_user(ONCE).when_key_missing(choice).build().unwrap();
        assert_eq!(layer.statuses([get(&[]), from_user(" ")]).await, expected);
        assert_eq!(layer.statuses(["a", "b", "a"].map(from_user)).await, [200, 200, 429]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeated_or_unreadable_header_is_never_skipped() {
    let layer = per_user(ONCE).when_key_missing(WhenMissing::Skip).build().unwrap();
    let mut unreadable = get(&[]);
    unreadable.headers_mut().insert("x-user", HeaderValue::from_bytes(b"\xff").unwrap());
    for request in [get(&[("x-user", "a"), ("x-user", "b")]), unreadable] {
        let response = layer.reply(request).await;
        assert_eq!((response.status().as_u16(), reason(&response)), (400, Some(Reason::MalformedKey)));
    }
}

#[tokio::test(start_paused = true)]
async fn awkward_names_and_their_pairs_are_distinct_keys() {
    let long = "a {b}\r\n".repeat(43);
    let names = (0..70).map(|length| "\0".repeat(length)).chain([format!("{long}1"), format!("{long}2"), long.clone()]);
    let mut keys: Vec<Key> =
        names.flat_map(|name| [(&name).into(), (&name, "x").into(), ("x", &name).into()]).collect();
    keys.extend([
        ("ab", "c").into(),
        ("a", "bc").into(),
        Key::from("abc"),
        (("a", "b"), "c").into(),
        ("a", ("b", "c")).into(),
    ]);
    keys.extend([().into(), Ipv4Addr::new(97, 98, 99, 100).into(), "abcd".into(), Key::from("97.98.99.100")]);
    assert_eq!(keys.iter().collect::<HashSet<_>>().len(), keys.len());
    let limiter = limiter([ONCE]);
    for key in keys {
        assert_eq!(passes(&limiter, key, 2), 1, "{key:?}");
        assert!(!key.to_string().contains(char::is_control));
    }
}

#[tokio::test(start_paused = true)]
async fn an_extension_is_the_same_key_as_its_value() {
    #[derive(Clone)]
    struct User(u64);
    let layer = once_for(key::extension(|user: &User| user.0));
    let requests = [7, 8, 7].map(|id| Request::builder().extension(User(id)).body(()).unwrap());
    assert_eq!(layer.statuses(requests).await, [200, 200, 429]);
    assert_eq!([7, 9].map(|id| layer.limiter().status(id)[0].remaining), [0, 1]);
    assert_eq!(layer.limiter().status("8")[0].remaining, 0);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_key_cannot_pose_as_the_first() {
    let layer = once_for(key::header("x-api-key").or(key::header("x-user")));
    let requests = [from_user("a"), get(&[("x-api-key", "a")]), get(&[("x-api-key", "a"), ("x-user", "b")]), get(&[])];
    assert_eq!(layer.statuses(requests).await, [200, 200, 429, 400]);
}

#[test]
fn a_host_has_one_spelling() {
    let absolute = Request::get("https://user@Pay.Example:8443/").body(()).unwrap();
    for request in [absolute, get(&[("host", "PAY.example:8443")])] {
        assert_eq!(key::host().key_of(&request), Some("pay.example:8443".into()));
    }
}

#[test]
fn hosts_that_rfc_3986_calls_equal_are_one_key() {
    for (written, plain) in [
        ("shop.example.", "shop.example"),
        ("Shop.Example.:8443", "shop.example:8443"),
        ("shop.example:", "shop.example"),
        ("shop.example:80", "shop.example"),
        ("shop.example:443", "shop.example"),
        ("shop.example:0080", "shop.example"),
        ("shop.example:08443", "shop.example:8443"),
        ("shop.example:00", "shop.example:0"),
        ("%53hop%2eexample%2E", "shop.example"),
        ("caf%C3%A9.example%3A80%", "caf%c3%a9.example%3a80%"),
        ("[2001:DB8:0:0:0:0:0:01]:80", "[2001:db8::1]"),
        ("[2001:db8::1]:8443", "[2001:db8::1]:8443"),
        ("[::ffff:c000:207]", "[::ffff:192.0.2.7]"),
        ("[FE80:0::1%25eth0]", "[fe80::1%25eth0]"),
        ("192.0.2.7:80", "192.0.2.7"),
    ] {
        assert_eq!(key::host().key_of(&get(&[("host", written)])), Some(plain.into()), "{written}");
        assert_eq!(key::host().key(written), plain.into(), "{written}");
    }
}

#[test]
fn only_the_default_port_of_the_scheme_is_dropped() {
    for (uri, plain) in [
        ("http://a.example:80/", "a.example"),
        ("https://a.example.:443/", "a.example"),
        ("http://a.example:443/", "a.example:443"),
        ("https://a.example:80/", "a.example:80"),
    ] {
        assert_eq!(key::host().key_of(&Request::get(uri).body(()).unwrap()), Some(plain.into()), "{uri}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_of_three_alternatives_has_its_own_keys() {
    let [a, b, c] = ["a", "b", "c"].map(key::header);
    for source in [a.clone().or(b.clone()).or(c.clone()), a.or(b.or(c))] {
        let layer = once_for(source);
        assert_eq!(layer.statuses(["a", "b", "c", "c"].map(|name| get(&[(name, "x")]))).await, [200, 200, 200, 429]);
        layer.limiter().reset(((), ((), "x")));
        assert_eq!(layer.statuses(["b", "c"].map(|name| get(&[(name, "x")]))).await, [429, 200]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bearer_token_is_one_key_however_its_scheme_is_spelt() {
    let sent = ["Bearer abc", "bearer  abc", "BEARER\tabc ", "Bearer ABC", "Bearer abc x", "Basic abc", "Bearer "];
    let statuses = once_for(key::bearer()).statuses(sent.map(|value| get(&[("authorization", value)]))).await;
    assert_eq!(statuses, [200, 429, 429, 200, 400, 400, 400]);
}

#[tokio::test(start_paused = true)]
async fn each_mounted_service_has_a_budget_apart_from_unmatched_paths() {
    let (layer, service) = (once_for(key::route()), || Router::new().fallback("ok"));
    let app = Router::new()
        .nest_service("/v1", service())
        .nest_service("/v2", service())
        .nest("/shops/{shop}", Router::new().nest_service("/files", service()))
        .layer(layer.clone());
    let status = async |path: &str| {
        app.clone().oneshot(Request::get(path).body(Body::empty()).unwrap()).await.unwrap().status().as_u16()
    };
    for (path, expected) in [
        ("/x/a", 404),
        ("/y/a", 429),
        ("/v1/a", 200),
        ("/v1/b/c", 429),
        ("/v1", 429),
        ("/v2/a", 200),
        ("/shops/1/files/a", 200),
        ("/shops/2/files/b", 429),
    ] {
        assert_eq!(status(path).await, expected, "{path}");
    }
    layer.limiter().reset("/v1");
    assert_eq!([status("/v1/a").await, status("/v2/a").await], [200, 429]);
}

async fn route_statuses(source: KeySource, calls: &[(&str, &str)]) -> Vec<u16> {
    let ok = || axum::routing::get("ok");
    let app = Router::new().route("/users/{id}", ok()).route("/orders", ok()).layer(once_for(source));
    let mut statuses = Vec::new();
    for (user, path) in calls {
        let request = Request::get(*path).header("x-user", *user).body(Body::empty()).unwrap();
        statuses.push(app.clone().oneshot(request).await.unwrap().status().as_u16());
    }
    statuses
}

#[tokio::test(start_paused = true)]
async fn a_route_is_its_template_and_unmatched_paths_share_a_key() {
    let calls = ["/users/1", "/users/2", "/orders", "/x", "/y"].map(|path| ("a", path));
    assert_eq!(route_statuses(key::route(), &calls).await, [200, 429, 200, 404, 429]);
}

#[tokio::test(start_paused = true)]
async fn user_and_route_make_one_key() {
    let calls = [("a", "/users/1"), ("b", "/users/1"), ("a", "/orders"), ("a", "/users/2")];
    assert_eq!(route_statuses(key::header("x-user").and(key::route()), &calls).await, [200, 200, 200, 429]);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_not_http_takes_its_key_from_a_closure() {
    let layer = RateLimitLayer::builder_for::<u32, u32>().key_fn(|tenant| Some(*tenant)).quota(ONCE).build().unwrap();
    let service = layer.layer(service_fn(|tenant: u32| async move { Ok::<_, tower::BoxError>(tenant) }));
    assert_eq!(service.clone().oneshot(1).await.unwrap(), 1);
    assert_eq!(service.clone().oneshot(2).await.unwrap(), 2);
    let error = service.oneshot(1).await.unwrap_err();
    assert_eq!(Rejection::find(error.as_ref()).unwrap().retry_after(), Some(HOUR));
}
