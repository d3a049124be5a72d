//! One user never sees another's reply.

use axum::extract::OriginalUri;
use http::{HeaderName, HeaderValue, Request};
use tower_weir::key;
use weir_tests::get;

use crate::rig::{Rig, caching, reply, request};

#[derive(Clone)]
struct User(u64);

fn per_user() -> Rig {
    Rig::new(caching().key(key::extension(|user: &User| user.0)))
}

fn signed_in(user: u64) -> Request<()> {
    let mut request = get(&[("authorization", &format!("Bearer {user}"))]);
    request.extensions_mut().insert(User(user));
    request
}

#[tokio::test(start_paused = true)]
async fn request_with_a_credential_neither_fills_nor_reads_the_shared_cache() {
    let with = |name| {
        let mut request = get(&[(name, "ann")]);
        request.headers_mut().values_mut().for_each(|value: &mut HeaderValue| value.set_sensitive(name == "x-marked"));
        request
    };
    let names = "authorization proxy-authorization cookie x-api-key x-user-id x-session x-tenant x-forwarded-client-cert \
        ocp-apim-subscription-key x-amzn-oidc-data x-client-id x-password sec-session-id x-marked x-named";
    for name in names.split(' ') {
        let rig = Rig::new(caching().credential_header(HeaderName::from_static("x-named")));
        rig.feed(with(name), reply(200, &[("cache-control", "public")], "Ann's")).await;
        assert_eq!(rig.0.stats().cached_bytes, 0, "{name}");
        assert!(rig.keeps(&[], &[]).await);
        assert_eq!(rig.stale(with(name)).await, None, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn ordinary_browser_headers_are_not_credentials() {
    let browser = [("user-agent", "x"), ("sec-fetch-user", "?1"), ("sec-ch-ua", "x"), ("accept-language", "en")];
    assert!(Rig::new(caching()).keeps(&browser, &[("access-control-allow-credentials", "true")]).await);
}

#[tokio::test(start_paused = true)]
async fn reply_that_hands_out_a_credential_is_not_kept() {
    for name in ["set-cookie", "x-csrf-token", "x-auth-token", "mcp-session-id", "x-named"] {
        let rig = Rig::new(caching().credential_header(HeaderName::from_static("x-named")));
        assert!(!rig.keeps(&[], &[(name, "secret")]).await, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn with_a_key_each_user_gets_only_their_own_reply() {
    let rig = per_user();
    for user in 0..100 {
        rig.feed(signed_in(user), reply(200, &[("cache-control", "private")], format!("for {user}"))).await;
    }
    assert_eq!(rig.stale(get(&[])).await, None);
    rig.feed(get(&[]), reply(200, &[], "for all")).await;
    for user in 0..100 {
        assert_eq!(rig.stale(signed_in(user)).await, Some(format!("for {user}")));
    }
    assert_eq!(rig.stale(signed_in(100)).await, None);
    assert_eq!(rig.stale(get(&[])).await.unwrap(), "for all");

    rig.feed(request("PUT", "/"), reply(204, &[], "")).await;
    assert_eq!(rig.stale(signed_in(1)).await, None, "a write drops everyone's");
}

#[tokio::test(start_paused = true)]
async fn request_without_its_key_is_held_to_the_shared_rules() {
    assert!(!per_user().keeps(&[("cookie", "ann")], &[]).await);
    assert!(!per_user().keeps(&[], &[("cache-control", "private")]).await);
    let by_header = Rig::new(caching().key(key::header("x-who")));
    assert!(!by_header.keeps(&[("x-who", "ann"), ("x-who", "bob")], &[]).await);
}

#[tokio::test(start_paused = true)]
async fn sites_behind_one_address_keep_their_own_replies() {
    let rig = Rig::new(caching());
    for name in ["host", "x-forwarded-host"] {
        assert!(rig.keeps(&[(name, "a.example")], &[]).await);
        assert_eq!(rig.stale(get(&[(name, "b.example")])).await, None, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_route_proxied_to_two_uris_is_two_resources() {
    let rig = Rig::new(caching());
    let proxied = |uri| {
        let mut request = request("GET", uri);
        request.extensions_mut().insert(OriginalUri("/me".parse().unwrap()));
        request
    };
    rig.feed(proxied("/people/ann"), reply(200, &[], "Ann's")).await;
    assert_eq!(rig.stale(proxied("/people/bob")).await, None);
    assert!(rig.stale(proxied("/people/ann")).await.is_some());
}
