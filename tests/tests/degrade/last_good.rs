//! The rules of a shared cache.

use axum::{Router, routing};
use tokio::time::advance;
use tower_weir::Enforcement;
use tower_weir::degrade::{Cause, Degraded, Switch};
use weir_tests::loopback::{fetch, serve};
use weir_tests::{MILLISECOND, SECOND, get, text};

use crate::rig::{Headers, Rig, caching, reply, request};

#[tokio::test(start_paused = true)]
async fn newest_good_reply_is_replayed_with_its_age_and_a_mark() {
    let rig = Rig::new(caching().fallback(|_, _| http::Response::new("[]".into())));
    rig.feed(get(&[]), reply(200, &[], "old")).await;
    let headers = [("age", "7"), ("link", "a"), ("link", "b"), ("connection", "X-Hop"), ("x-hop", "1"), ("te", "x")];
    rig.feed(get(&[]), reply(200, &headers, "new")).await;
    advance(30_900 * MILLISECOND).await;

    let response = rig.during_outage(get(&[])).await;
    let mut fields: Vec<_> = response.headers().iter().map(|(name, value)| format!("{name}: {value:?}")).collect();
    fields.sort();
    assert_eq!(fields, [r#"age: "37""#, r#"link: "a""#, r#"link: "b""#, r#"x-degraded: "stale""#]);
    assert!(matches!(response.extensions().get(), Some(Degraded { cause: Cause::Failure, is_stale: true, .. })));
    assert_eq!(text(response).await, "new");
}

#[tokio::test(start_paused = true)]
async fn reply_is_replayed_only_while_its_headers_and_the_setting_allow() {
    let cases: &[(Headers<'_>, u32)] = &[
        (&[], 600),
        (&[("age", "590")], 10),
        (&[("cache-control", "max-age=5")], 600),
        (&[("cache-control", "max-age=5, must-revalidate")], 5),
        (&[("cache-control", "max-age=\"5\""), ("cache-control", "Proxy-Revalidate")], 5),
        (&[("cache-control", "max-age=5, s-maxage=20")], 20),
        (&[("cache-control", r#"note="a, b\\", s-maxage=20"#)], 20),
        (&[("cache-control", "max-age=5, stale-if-error=30")], 35),
        (&[("cache-control", "max-age=99999999999999999999999, stale-if-error=99999999999999999999")], 600),
        (
            &[
                ("cache-control", "must-revalidate"),
                ("date", "Sat, 01 Jan 2400 00:00:00 GMT"),
                ("expires", "Sat, 01 Jan 2400 00:00:40 GMT"),
            ],
            40,
        ),
    ];
    for (headers, seconds) in cases {
        let rig = Rig::new(caching());
        rig.feed(get(&[]), reply(200, headers, "good")).await;
        advance(*seconds * SECOND - MILLISECOND).await;
        assert!(rig.stale(get(&[])).await.is_some(), "{headers:?}");
        advance(MILLISECOND).await;
        assert_eq!(rig.stale(get(&[])).await, None, "{headers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn headers_that_forbid_reuse_are_obeyed() {
    for header in [
        ("cache-control", "no-store"),
        ("cache-control", "public, NO-CACHE"),
        ("cache-control", "private"),
        ("cache-control", "private=\"x-a, x-b\""),
        ("cache-control", "must-revalidate"),
        ("cache-control", "s-maxage=soon"),
        ("cache-control", r#"must-revalidate, note="a, max-age=900, b""#),
        ("cache-control", r#"must-revalidate, note="a\", s-maxage=900, b""#),
        ("cache-control", r#"note="left open, no-store"#),
        ("vary", "accept, *"),
        ("age", "99999999999999999999999"),
        ("date", "Sat, 01 Jan 2000 00:00:00 GMT"),
        ("x-degraded", "fallback"),
    ] {
        assert!(!Rig::new(caching()).keeps(&[], &[header]).await, "{header:?}");
    }
    for header in [("cache-control", "no-store"), ("cache-control", "no-cache"), ("pragma", "no-cache")] {
        assert!(!Rig::new(caching()).keeps(&[header], &[]).await, "{header:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_variant_goes_only_to_a_request_with_the_same_headers() {
    let rig = Rig::new(caching());
    let variants: &[Headers<'_>] =
        &[&[], &[("x-a", "")], &[("x-a", "12")], &[("x-a", "1"), ("x-a", "2")], &[("x-a", "1"), ("x-b", "2")]];
    for headers in variants {
        rig.feed(get(headers), reply(200, &[("vary", "X-B"), ("vary", "x-a")], format!("{headers:?}"))).await;
    }
    for headers in variants {
        assert_eq!(rig.stale(get(headers)).await, Some(format!("{headers:?}")));
    }
    assert_eq!(rig.stale(get(&[("x-b", "12")])).await, None);
    assert_eq!(rig.stale(get(&[("x-other", "1")])).await.unwrap(), "[]");
}

#[tokio::test(start_paused = true)]
async fn only_a_read_of_the_same_uri_is_answered() {
    let rig = Rig::new(caching());
    rig.feed(request("GET", "http://a/x?p=1"), reply(200, &[], "good")).await;
    for uri in ["http://a/x?p=2", "http://a/x", "http://b/x?p=1", "https://a/x?p=1"] {
        assert_eq!(rig.stale(request("GET", uri)).await, None, "{uri}");
    }
    for method in ["OPTIONS", "POST", "DELETE"] {
        assert_eq!(rig.stale(request(method, "http://a/x?p=1")).await, None, "{method}");
    }
    assert!(rig.stale(request("GET", "http://a/x?p=1")).await.is_some());
    for (method, status) in [("POST", 200), ("HEAD", 200), ("GET", 206), ("GET", 304), ("GET", 404)] {
        rig.feed(request(method, "/"), reply(status, &[], "other")).await;
        assert_eq!(rig.stale(get(&[])).await, None, "{method} {status}");
    }
}

#[tokio::test(start_paused = true)]
async fn later_reply_drops_the_kept_one_only_if_it_makes_it_wrong() {
    let cases: &[(&str, u16, Headers<'_>, bool)] = &[
        ("PUT", 204, &[], false),
        ("POST", 303, &[], false),
        ("GET", 200, &[("cache-control", "private")], false),
        ("GET", 301, &[], false),
        ("GET", 401, &[], false),
        ("GET", 403, &[], false),
        ("GET", 404, &[], false),
        ("DELETE", 403, &[], true),
        ("GET", 200, &[("x-degraded", "fallback")], true),
        ("GET", 304, &[], true),
        ("GET", 429, &[], true),
    ];
    for &(method, status, headers, stays) in cases {
        let rig = Rig::new(caching());
        assert!(rig.keeps(&[], &[]).await);
        rig.feed(request(method, "/"), reply(status, headers, "later")).await;
        assert_eq!(rig.stale(get(&[])).await.as_deref(), stays.then_some("good"), "{method} {status}");
    }
}

#[tokio::test(start_paused = true)]
async fn write_drops_the_kept_reply_even_while_the_layer_is_off() {
    let rig = Rig::new(caching());
    assert!(rig.keeps(&[], &[]).await);
    rig.0.set_enforcement(Enforcement::Off);
    rig.feed(request("DELETE", "/"), reply(204, &[], "")).await;
    rig.0.set_enforcement(Enforcement::Enforce);
    assert_eq!(rig.stale(get(&[])).await, None);
}

#[tokio::test]
async fn nested_routes_on_a_real_server_keep_their_own_replies() {
    let degrade = caching().build().unwrap();
    let items = |name: &'static str| {
        let chunks = move || futures_util::stream::iter([name, "!"].map(Ok::<_, std::io::Error>));
        let streamed = move || async move { axum::body::Body::from_stream(chunks()) };
        let sized = move || async move { ([("content-length", "2")], streamed().await) };
        let routes = Router::new().route("/whole", routing::get(format!("{name}!")));
        routes.route("/streamed", routing::get(streamed)).route("/sized", routing::get(sized)).layer(degrade.clone())
    };
    let server = serve(Router::new().nest("/a", items("a")).nest("/b", items("b"))).await;
    for switch in [Switch::Auto, Switch::Off] {
        degrade.set_switch(switch);
        for (name, kind) in ["whole", "streamed", "sized"].into_iter().flat_map(|kind| [("a", kind), ("b", kind)]) {
            let response = fetch(server, &format!("/{name}/{kind}")).await;
            assert_eq!(response.headers().contains_key("age"), switch == Switch::Off, "{kind}");
            assert_eq!(text(response).await, format!("{name}!"));
        }
    }
}
