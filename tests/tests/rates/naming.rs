//! A caller whom a person names is the caller of the same requests.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tower_weir::key::{self, KeySource};
use tower_weir::rate_limit::RateLimitBuilder;
use tower_weir::store::{Call, Store, StoreFuture};
use tower_weir::{Key, Quota, RateLimitLayer};
use weir_tests::get;

use crate::proxies::via;
use crate::support::{Front, HOUR};

const CLIENT: &str = "2001:db8:1:2:3:4:5:6";

fn once_for(source: impl Into<KeySource>) -> RateLimitBuilder {
    RateLimitLayer::builder().key(source).quota(Quota::exact(1, HOUR))
}

fn client() -> IpAddr {
    CLIENT.parse().unwrap()
}

/// Goes through everything that an operator does with a name.
async fn assert_names(source: impl Into<KeySource>, name: impl Into<Key>, headers: &[(&str, &str)]) {
    let (source, name): (KeySource, Key) = (source.into(), name.into());
    let thrice = async |layer: &RateLimitLayer| layer.statuses([(); 3].map(|()| via(CLIENT, headers))).await;
    assert_eq!(thrice(&once_for(source.clone()).deny(name).build().unwrap()).await, [403; 3], "{name}");
    assert_eq!(thrice(&once_for(source.clone()).allow(name).build().unwrap()).await, [200; 3], "{name}");

    let layer = once_for(source.clone()).build().unwrap();
    let limiter = layer.limiter();
    let of_request = source.key_of(&via(CLIENT, headers)).unwrap();
    assert_eq!([limiter.key(name), limiter.key(of_request)], [of_request; 2]);
    assert_eq!(thrice(&layer).await, [200, 429, 429]);
    assert_eq!(limiter.status(name)[0].remaining, 0);
    assert!(limiter.try_acquire(name, 1).is_err());
    limiter.reset(name);
    limiter.deny(name).unwrap();
    assert_eq!(thrice(&layer).await, [403; 3]);
    limiter.clear_override(name);
    assert_eq!(thrice(&layer).await, [200, 429, 429]);
    limiter.set_quotas_for(name, [Quota::exact(3, HOUR)]).unwrap();
    limiter.charge(name, 1);
    assert_eq!(thrice(&layer).await, [200, 429, 429]);
}

#[tokio::test(start_paused = true)]
async fn an_address_names_its_client_under_any_prefix() {
    for prefix in [0, 48, 56, 64, 80, 128] {
        let source = || key::address().ipv6_prefix(prefix);
        assert_names(source(), client(), &[]).await;
        assert_names(source(), CLIENT, &[]).await;
        assert_names(source(), format!("{CLIENT}/{prefix}"), &[]).await;
        assert_names(key::header("x-user").or(source()), client(), &[]).await;
        assert_names(source().and(key::route()), (client(), "unmatched"), &[]).await;
        assert_names(key::header("x-user").and(source()), ("ada", client()), &[("x-user", "ada")]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn under_a_long_prefix_an_address_does_not_name_its_neighbours() {
    let layer = once_for(key::address().ipv6_prefix(128)).deny(client()).build().unwrap();
    let requests = [CLIENT, "2001:db8:1:2::", "2001:db8:1:2:3:4:5:7"].map(|peer| via(peer, &[]));
    assert_eq!(layer.statuses(requests).await, [403, 200, 200]);
}

#[tokio::test(start_paused = true)]
async fn a_host_is_named_in_any_spelling() {
    assert_names(key::host(), "Shop.Example.:443", &[("host", "shop.example")]).await;
}

#[tokio::test(start_paused = true)]
async fn a_token_of_any_length_names_its_bearer() {
    for token in ["abc".to_owned(), "abc".repeat(200)] {
        let credentials = format!("Bearer {token}");
        let headers = [("authorization", credentials.as_str())];
        assert_names(key::bearer(), &token, &headers).await;
        assert_names(key::bearer().or(key::address()), &token, &headers).await;
        assert_names(key::header("x-user").or(key::bearer()), key::bearer().key(&token), &headers).await;
        assert_names(key::bearer().and(key::route()), (key::bearer().key(&token), "unmatched"), &headers).await;
    }
    assert_names(key::bearer().and(key::route()), ("abc", "unmatched"), &[("authorization", "Bearer abc")]).await;
}

#[test]
fn a_token_that_is_lost_in_a_long_pair_is_refused_without_showing() {
    for length in [9, 200] {
        let name = ("s3cret".repeat(length), "/orders");
        let error = once_for(key::bearer().and(key::route())).deny(name).build().unwrap_err().to_string();
        assert!(error.contains("key::bearer().key(token)") && !error.contains("s3cret"), "{error}");
    }
}

#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<Vec<u8>>>>);

impl Store for Recorder {
    fn check(&self, _: &Quota) -> Result<(), String> {
        Ok(())
    }

    fn call(&self, call: Call) -> StoreFuture {
        self.0.lock().unwrap().push(call.key().to_vec());
        Box::pin(async { Err("it only records".into()) })
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_gets_a_hash_of_a_token_and_the_usual_bytes_of_other_keys() {
    let hash = [7, 16, 0xba, 0x78, 0x16, 0xbf, 0x8f, 0x01, 0xcf, 0xea, 0x41, 0x41, 0x40, 0xde, 0x5d, 0xae, 0x22, 0x23];
    let cases: [(KeySource, _, &[u8]); 4] = [
        (key::bearer(), get(&[("authorization", "Bearer abc")]), &hash),
        (key::host(), get(&[("host", "a.test:81")]), b"\x01\x09a.test:81"),
        (key::address().into(), via("192.0.2.7", &[]), &[2, 4, 192, 0, 2, 7]),
        (key::address().into(), via(CLIENT, &[]), &[3, 9, 64, 0x20, 0x01, 0x0d, 0xb8, 0, 1, 0, 2]),
    ];
    for (source, request, stored) in cases {
        let store = Recorder::default();
        once_for(source).name("limit").store(store.clone()).build().unwrap().reply(request).await;
        assert_eq!(*store.0.lock().unwrap(), [stored]);
    }
    assert_eq!(key::bearer().key("abc").to_string(), "token ba7816bf");
}

#[tokio::test(start_paused = true)]
async fn no_method_sends_a_token_to_the_store() {
    let store = Recorder::default();
    let layer = once_for(key::bearer()).name("limit").store(store.clone()).build().unwrap();
    let limiter = layer.limiter();
    _ = limiter.try_acquire_async("s3cret", 1).await;
    _ = limiter.reserve_async("s3cret", 1).await;
    _ = limiter.status_async("s3cret").await;
    _ = limiter.charge_async("s3cret", 1).await;
    _ = limiter.reset_async("s3cret").await;
    layer.reply(get(&[("authorization", "Bearer s3cret")])).await;
    let keys = store.0.lock().unwrap();
    assert!(keys.len() >= 6 && keys.iter().all(|key| Some(key) == keys.last()), "{keys:?}");
}

#[tokio::test(start_paused = true)]
async fn an_address_names_its_circuit_under_any_prefix() {
    let breaker = tower_weir::CircuitBreakerLayer::builder().key(key::address().ipv6_prefix(56)).build().unwrap();
    breaker.circuit(client()).unwrap().force_open();
    assert_eq!(breaker.statuses([CLIENT, "2001:db8:2::1"].map(|peer| via(peer, &[]))).await, [503, 200]);
}

#[tokio::test(start_paused = true)]
async fn a_token_in_a_combined_key_is_denied_or_the_mend_is_named() {
    type Name = fn(Key) -> Key;
    let (bearer, route, other) = (key::bearer, key::route, || key::header("x-other"));
    let cases: [(KeySource, Name); 7] = [
        (other().or(bearer()), |token| ((), token).into()),
        (other().or(bearer()).or(key::host()), |token| ((), token).into()),
        (route().and(bearer()), |token| ("unmatched", token).into()),
        (route().and(bearer().or(key::address())), |token| ("unmatched", token).into()),
        (bearer().and(route()).and(route()), |token| ((token, "unmatched"), "unmatched").into()),
        (bearer().or(key::address()).and(route()), |token| (token, "unmatched").into()),
        (bearer().or(other()).and(route()).and(route()), |token| ((token, "unmatched"), "unmatched").into()),
    ];
    for (case, (source, name)) in cases.into_iter().enumerate() {
        for length in (6..70).chain([600]) {
            let token = &"s3cret".repeat(100)[..length];
            let credentials = format!("Bearer {token}");
            let headers = [("authorization", credentials.as_str())];
            let layer = once_for(source.clone()).build().unwrap();
            let shown = format!("{:?}", layer.limiter().key(name(token.into())));
            assert!(!shown.contains("s3cret"), "{case} {shown}");
            match layer.limiter().deny(name(token.into())) {
                Ok(()) => assert_eq!(layer.statuses([via(CLIENT, &headers)]).await, [403], "{case} {length}"),
                Err(error) => assert!(error.to_string().contains("key::bearer().key(token)"), "{error}"),
            }
            assert_names(source.clone(), name(bearer().key(token)), &headers).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn long_text_beside_a_token_still_names_its_caller() {
    for length in (1..70).chain([600]) {
        let text = "a".repeat(length);
        let (user, token) = (|| key::header("x-user"), key::bearer().key("abc"));
        let headers = [("x-user", text.as_str()), ("authorization", "Bearer abc")];
        assert_names(user().and(key::bearer()), (&text, token), &headers).await;
        assert_names(key::bearer().or(user()), ((), &text), &headers[..1]).await;
        assert_names(key::bearer().or(key::address()).and(user()), (client(), &text), &headers[..1]).await;
    }
}

#[test]
fn a_range_alone_is_refused_where_the_address_is_part_of_a_pair() {
    let pair = || key::address().and(key::route());
    for source in [pair(), key::header("x-user").or(pair())] {
        let error = once_for(source.clone()).deny("10.0.0.0/8").build().unwrap_err().to_string();
        assert!(error.contains("10.0.0.0/8") && error.contains("name both parts"), "{error}");
        assert!(once_for(source).build().unwrap().limiter().deny(key::range("10.0.0.0/8").unwrap()).is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn the_key_of_a_request_keeps_a_port_that_is_another_schemes_default() {
    let to = |uri: String| http::Request::get(uri).body(()).unwrap();
    for source in [key::host(), key::host().and(key::route()), key::header("x-user").or(key::host())] {
        for host in (1..70).map(|length| "h".repeat(length)) {
            let [odd, usual] =
                [format!("http://{host}:443/"), format!("http://{host}/")].map(|uri| source.key_of(&to(uri)).unwrap());
            let layer = once_for(source.clone()).build().unwrap();
            assert_eq!(layer.limiter().key(odd), odd);
            layer.limiter().charge(odd, 1);
            assert_eq!([odd, usual].map(|key| layer.limiter().status(key)[0].remaining), [0, 1], "{host}");
        }
    }
    assert_eq!(key::host().key(key::host().key("http://H:443")), "h:443".into());
}

#[tokio::test(start_paused = true)]
async fn a_paced_body_spends_the_budget_of_the_caller_it_names() {
    use http_body_util::{BodyExt, Full};
    let layer = once_for(key::bearer()).build().unwrap();
    layer.limiter().pace_body("abc", Full::new(&b"x"[..])).collect().await.unwrap();
    assert_eq!(layer.statuses([get(&[("authorization", "Bearer abc")])]).await, [429]);
}

#[tokio::test(start_paused = true)]
async fn a_paced_stream_spends_the_budget_of_the_caller_it_names() {
    use futures_util::{StreamExt, stream};
    let layer = once_for(key::bearer()).build().unwrap();
    assert_eq!(layer.limiter().pace_stream("abc", stream::iter([1])).count().await, 1);
    assert_eq!(layer.statuses([get(&[("authorization", "Bearer abc")])]).await, [429]);
}
