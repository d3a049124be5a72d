//! Which replies a write or a later read drops.

use axum::body::Body;
use axum::{Router, routing};
use http::{Request, StatusCode};
use tower::ServiceExt;
use tower_weir::degrade::Switch;
use tower_weir::{Enforcement, key};
use weir_tests::{get, text};

use crate::rig::{Headers, Rig, caching, reply, request, request_with};

async fn drops(kept: Request<()>, later: Request<()>, status: u16, headers: Headers<'_>) -> bool {
    let rig = Rig::new(caching());
    rig.feed(kept.clone(), reply(200, &[], "good")).await;
    assert!(rig.stale(kept.clone()).await.is_some());
    rig.feed(later, reply(status, headers, "")).await;
    rig.stale(kept).await.is_none()
}

#[tokio::test(start_paused = true)]
async fn every_method_that_is_not_known_to_be_safe_is_a_write() {
    for method in ["POST", "PUT", "PATCH", "DELETE", "MOVE", "PURGE", "OPTIONS", "TRACE"] {
        let is_safe = matches!(method, "OPTIONS" | "TRACE");
        assert_eq!(drops(get(&[]), request(method, "/"), 200, &[]).await, !is_safe, "{method}");
    }
}

#[tokio::test(start_paused = true)]
async fn write_drops_what_its_reply_points_to_on_the_same_origin() {
    let same = ["/a/b?c", "b?c", "./x/../b?c#d", "../a/%62?c", "//shop.example/a/b?c", "HTTP://Shop.Example:80/a/b?c"];
    let others = ["/a/b", "/b?c", "?c", "", "//other.example/a/b?c", "http://shop.example:81/a/b?c", "://%"];
    for name in ["location", "content-location"] {
        for uri in same.into_iter().chain(others) {
            let host = &[("host", "shop.example")];
            let (kept, write) = (request_with("GET", "/a/b?c", host), request_with("POST", "/a/new", host));
            assert_eq!(drops(kept, write, 201, &[(name, uri)]).await, same.contains(&uri), "{name}: {uri}");
        }
    }
    let (kept, write) = (|| request("GET", "https://a/x"), |uri| request("POST", uri));
    assert!(!drops(kept(), write("https://b/"), 303, &[("location", "https://a/x")]).await);
    assert!(!drops(kept(), write("http://a/"), 303, &[("location", "https://a/x")]).await);
    assert!(!drops(kept(), write("https://a/"), 400, &[("location", "/x")]).await);
}

#[tokio::test(start_paused = true)]
async fn location_is_found_inside_a_nested_router() {
    let degrade = caching().build().unwrap();
    let routes = Router::new()
        .route("/cart", routing::get("empty"))
        .route("/add", routing::post((StatusCode::SEE_OTHER, [("location", "/a/cart")])))
        .layer(degrade.clone());
    let app = Router::new().nest("/a", routes.clone()).nest("/b", routes);
    let call = async |method, uri| app.clone().oneshot(request(method, uri).map(|()| Body::empty())).await.unwrap();
    for (method, uri) in [("GET", "/a/cart"), ("GET", "/b/cart"), ("POST", "/a/add")] {
        text(call(method, uri).await).await;
    }
    degrade.set_switch(Switch::Off);
    assert_eq!(call("GET", "/a/cart").await.status(), 503);
    assert_eq!(call("GET", "/b/cart").await.status(), 200);
}

#[tokio::test(start_paused = true)]
async fn write_drops_every_spelling_of_its_uri() {
    let kept = || request_with("GET", "/~a/%2f", &[("host", "shop.example")]);
    for uri in
        ["https://shop.example/~a/%2f", "http://SHOP.example.:80/%7Ea/%2F", "https://shop.example:443/b/../~a/./%2f"]
    {
        assert!(drops(kept(), request("DELETE", uri), 204, &[]).await, "{uri}");
    }
    for uri in ["http://shop.example/~A/%2f", "http://shop.example/~a//", "http://shop.example:81/~a/%2f"] {
        assert!(!drops(kept(), request("DELETE", uri), 204, &[]).await, "{uri}");
    }
}

#[tokio::test(start_paused = true)]
async fn replay_takes_any_spelling_of_the_host_but_only_the_same_path_and_origin() {
    let rig = Rig::new(caching());
    rig.feed(request_with("GET", "/a", &[("host", "Shop.Example:80")]), reply(200, &[], "good")).await;
    assert!(rig.stale(request("GET", "http://shop.example/a")).await.is_some());
    for uri in ["http://shop.example/%61", "http://shop.example/b/../a", "http://shop.example:443/a"] {
        assert_eq!(rig.stale(request("GET", uri)).await, None, "{uri}");
    }
    assert!(rig.keeps(&[("forwarded", "for=192.0.2.1;host=a")], &[]).await);
    assert!(rig.stale(get(&[("forwarded", "for=192.0.2.2;host=a")])).await.is_some());
    assert_eq!(rig.stale(get(&[("forwarded", "for=192.0.2.1;host=b")])).await, None);
    assert!(rig.keeps(&[("x-forwarded-proto", "https")], &[]).await);
    assert_eq!(rig.stale(get(&[("x-forwarded-proto", "http")])).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_404_drops_every_variant_that_it_answers_but_only_for_its_user() {
    let vary: Headers<'_> = &[("vary", "accept")];
    let from = |user, accept| get(&[("x-who", user), ("accept", accept)]);
    for (headers, other_variant_stays) in [(&[][..], false), (vary, true)] {
        let rig = Rig::new(caching().key(key::header("x-who")));
        for (user, accept) in [("ann", "a"), ("ann", "b"), ("bob", "a")] {
            rig.feed(from(user, accept), reply(200, vary, "good")).await;
        }
        rig.feed(from("ann", "a"), reply(404, headers, "")).await;
        assert_eq!(rig.stale(from("ann", "a")).await, None);
        assert_eq!(rig.stale(from("ann", "b")).await.is_some(), other_variant_stays);
        assert!(rig.stale(from("bob", "a")).await.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_410_counts_even_where_nothing_would_be_kept() {
    let no_store = || get(&[("cache-control", "no-store")]);
    assert!(drops(get(&[]), no_store(), 410, &[]).await);
    assert!(!drops(get(&[]), no_store(), 200, &[]).await);

    let rig = Rig::new(caching());
    assert!(rig.keeps(&[], &[]).await);
    rig.0.set_switch(Switch::Off);
    rig.0.set_enforcement(Enforcement::Shadow);
    rig.feed(get(&[]), reply(410, &[], "")).await;
    rig.0.set_enforcement(Enforcement::Enforce);
    assert_eq!(rig.during_outage(get(&[])).await.status(), 503);
}

#[tokio::test(start_paused = true)]
async fn reply_that_has_grown_too_large_drops_the_kept_one() {
    for headers in [&[][..], &[("content-length", "9")]] {
        let rig = Rig::new(caching().max_body_bytes(8));
        assert!(rig.keeps(&[], &[]).await);
        rig.feed(get(&[]), reply(200, headers, "too large")).await;
        assert_eq!(rig.stale(get(&[])).await, None);
    }
}
