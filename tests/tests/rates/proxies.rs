//! Which address a request is counted against. No request leaves the process.

use std::net::{IpAddr, SocketAddr};

use http::Request;
use tower_weir::key::{self, ClientAddress};
use tower_weir::{Quota, RateLimitLayer};
use weir_tests::get;

use crate::support::{Front, HOUR};

const PROXY: &str = "10.0.0.1";

pub(crate) fn via(peer: &str, headers: &[(&str, &str)]) -> Request<()> {
    let mut request = get(headers);
    request.extensions_mut().insert(SocketAddr::new(peer.parse().unwrap(), 40_000));
    request
}

fn behind_proxies() -> ClientAddress {
    key::address().trusted_proxies(["10.0.0.0/8", "fd00::1"])
}

#[track_caller]
fn assert_client(source: &ClientAddress, peer: &str, headers: &[(&str, &str)], client: &str) {
    assert_eq!(source.of(&via(peer, headers)), Some(client.parse::<IpAddr>().unwrap()), "{headers:?}");
}

async fn statuses<const N: usize>(source: ClientAddress, requests: [Request<()>; N]) -> Vec<u16> {
    RateLimitLayer::builder().key(source).quota(Quota::exact(1, HOUR)).build().unwrap().statuses(requests).await
}

#[tokio::test(start_paused = true)]
async fn varying_the_left_of_the_header_gives_the_same_key() {
    let lines =
        ["192.0.2.7", "198.51.100.1, 192.0.2.7", "junk, 192.0.2.7, 10.1.1.1", "\"10.0.0.9, 192.0.2.7", "192.0.2.8"];
    let requests = lines.map(|line| via(PROXY, &[("x-forwarded-for", line)]));
    assert_eq!(statuses(behind_proxies(), requests).await, [200, 429, 429, 429, 200]);
}

#[test]
fn headers_count_only_from_a_trusted_peer_and_only_the_chosen_one() {
    let both = [("x-forwarded-for", "192.0.2.7"), ("forwarded", "for=192.0.2.8"), ("x-real-ip", "192.0.2.9")];
    assert_client(&key::address(), PROXY, &both, PROXY);
    assert_client(&behind_proxies(), "203.0.113.1", &both, "203.0.113.1");
    assert_client(&behind_proxies(), PROXY, &both[1..], PROXY);
    for peer in [PROXY, "::ffff:10.0.0.1", "fd00::1"] {
        assert_client(&behind_proxies(), peer, &both, "192.0.2.7");
    }
    assert_client(&key::address().trusted_proxies(["::ffff:10.0.0.0/104"]), PROXY, &both, "192.0.2.7");
    assert_client(&behind_proxies().proxy_header("Forwarded"), PROXY, &both, "192.0.2.8");
    assert_client(&behind_proxies().proxy_header("x-real-ip"), PROXY, &both, "192.0.2.9");
}

#[test]
fn x_forwarded_for_is_read_in_every_spelling() {
    for (line, client) in [
        ("192.0.2.7:5000", "192.0.2.7"),
        ("2001:db8::7", "2001:db8::7"),
        ("[2001:db8::7]", "2001:db8::7"),
        ("[2001:DB8::7]:5000", "2001:db8::7"),
        ("::ffff:192.0.2.7", "192.0.2.7"),
        ("::ffff:192.0.2.7:5000", "192.0.2.7"),
        ("2001:db8:1:2:3:4:5:6:5000", "2001:db8:1:2:3:4:5:6"),
        ("fe80::7%eth0", "fe80::7"),
        ("192.0.2.7,\t10.0.0.2:80,,", "192.0.2.7"),
        ("10.0.0.3, 10.0.0.2", "10.0.0.3"),
        ("192.0.2.7, unknown, 10.0.0.2", "10.0.0.2"),
        ("", PROXY),
    ] {
        assert_client(&behind_proxies(), PROXY, &[("x-forwarded-for", line)], client);
    }
    let lines = ["198.51.100.1", "192.0.2.7", "10.0.0.2"].map(|line| ("x-forwarded-for", line));
    assert_client(&behind_proxies(), PROXY, &lines, "192.0.2.7");
}

#[test]
fn forwarded_is_read_in_every_spelling() {
    for (line, client) in [
        ("proto=https;For=192.0.2.7;by=10.0.0.1", "192.0.2.7"),
        (r#"for="192.0.2.7:_port""#, "192.0.2.7"),
        (r#"for="[2001:db8::7]:8443""#, "2001:db8::7"),
        ("for=198.51.100.1, for=192.0.2.7, for=10.0.0.2", "192.0.2.7"),
        (r#"for=192.0.2.7;host="a,for=198.51.100.1;\";for=198.51.100.2""#, "192.0.2.7"),
        (r#"for="198.51.100.1, for=192.0.2.7"#, "192.0.2.7"),
        (r#"for="\[2001:db8::7\]""#, "2001:db8::7"),
        (r#"for="[fe80::7%25eth0]:80""#, "fe80::7"),
        ("for=192.0.2.7, for=_hidden", PROXY),
        ("for=192.0.2.7, proto=https", PROXY),
    ] {
        assert_client(&behind_proxies().proxy_header("forwarded"), PROXY, &[("forwarded", line)], client);
    }
}

#[test]
fn a_count_of_hops_is_taken_from_the_right() {
    let chain = [("x-forwarded-for", "198.51.100.1, 192.0.2.7, 203.0.113.2")];
    for (hops, client) in [(0, "203.0.113.1"), (1, "203.0.113.2"), (2, "192.0.2.7"), (9, "198.51.100.1")] {
        assert_client(&key::address().trusted_hops(hops), "203.0.113.1", &chain, client);
    }
}

#[test]
fn no_text_on_the_left_changes_the_client() {
    let pieces = ["\"", "\\", ",", ";", "for=", "[", "]", ":", "%", " ", "10.0.0.2", "::1"];
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..5000 {
        let junk: String = (0..rng.usize(..12)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        for (name, hop) in [("x-forwarded-for", "2001:db8::7"), ("forwarded", r#"for="[2001:db8::7]";proto=http"#)] {
            let source = behind_proxies().proxy_header(name);
            assert_client(&source, PROXY, &[(name, &format!("{junk}, {hop}"))], "2001:db8::7");
            assert!(source.of(&via(PROXY, &[(name, &junk)])).is_some());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn on_a_dual_stack_listener_ipv4_clients_stay_apart_and_a_64_is_one_key() {
    let peers =
        ["::ffff:192.0.2.1", "::ffff:192.0.2.2", "192.0.2.1", "2001:db8::1", "2001:db8::ffff:0:0:2", "2001:db8:0:1::1"];
    let requests = || peers.map(|peer| via(peer, &[]));
    assert_eq!(statuses(key::address(), requests()).await, [200, 200, 429, 200, 429, 200]);
    assert_eq!(statuses(key::address().ipv6_prefix(60), requests()).await, [200, 200, 429, 200, 429, 429]);
    assert_eq!(statuses(key::address().ipv6_prefix(128), requests()).await, [200, 200, 429, 200, 200, 200]);
}

#[tokio::test(start_paused = true)]
async fn an_ipv4_client_is_one_key_through_any_translator_or_tunnel() {
    for spellings in [
        ["64:ff9b::192.0.2.7", "64:ff9b::192.0.2.8"],
        ["::192.0.2.7", "::192.0.2.8"],
        ["::ffff:0:192.0.2.7", "::ffff:0:192.0.2.8"],
        ["2002:c000:207:1::1", "2002:c000:208:1::1"],
        ["2001:0:c633:6401:8000:63bf:3fff:fdf8", "2001:0:c633:6401:8000:63bf:3fff:fdf7"],
    ] {
        let requests = [spellings[0], spellings[1], "192.0.2.7", "192.0.2.8"].map(|peer| via(peer, &[]));
        assert_eq!(statuses(key::address(), requests).await, [200, 200, 429, 429], "{spellings:?}");
    }
    let local_nat64 = ["64:ff9b:1::192.0.2.7", "64:ff9b:1::192.0.2.8", "64:ff9b:1::192.0.2.7"];
    assert_eq!(statuses(key::address(), local_nat64.map(|peer| via(peer, &[]))).await, [200, 200, 429]);
}

#[test]
fn a_tunnel_does_not_make_an_outsider_local_or_trusted() {
    for peer in ["2002:a00:1::1", "64:ff9b::10.0.0.1", "2001:0:c633:6401:0:0:f5ff:fffe"] {
        assert_client(&behind_proxies(), peer, &[("x-forwarded-for", "192.0.2.7")], peer);
        assert_ne!(key::address().key(peer.parse().unwrap()), key::address().key(PROXY.parse().unwrap()));
    }
    assert_eq!(key::address().key("::1".parse().unwrap()).to_string(), "::/64");
}

#[test]
fn a_counted_hop_needs_no_address() {
    let two = key::address().trusted_hops(2);
    assert_client(&two, PROXY, &[("x-forwarded-for", "198.51.100.1, 192.0.2.7, unix:")], "192.0.2.7");
    assert_client(&two, PROXY, &[("x-forwarded-for", "198.51.100.1, unknown, 10.0.0.2")], "10.0.0.2");
    assert_client(&two.proxy_header("forwarded"), PROXY, &[("forwarded", "for=192.0.2.7, for=_edge")], "192.0.2.7");
}

#[cfg(unix)]
#[tokio::test]
async fn a_proxy_on_a_unix_socket_is_trusted_by_count() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{UnixListener, UnixStream};

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.sock");
    let layer = RateLimitLayer::builder().key(key::address().trusted_hops(1)).quota(Quota::exact(1, HOUR));
    let app = axum::Router::new().fallback("ok").layer(layer.build().unwrap());
    tokio::spawn(axum::serve(UnixListener::bind(&path).unwrap(), app).into_future());
    for (line, status) in [("192.0.2.7", 200), ("198.51.100.1, 192.0.2.7", 429), ("192.0.2.8", 200), ("", 500)] {
        let (mut stream, mut reply) = (UnixStream::connect(&path).await.unwrap(), String::new());
        let request = format!("GET / HTTP/1.1\r\nhost: a\r\nx-forwarded-for: {line}\r\nconnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{line}: {reply}");
    }
    assert_eq!(behind_proxies().of(&get(&[("x-forwarded-for", "192.0.2.7")])), None);
}
