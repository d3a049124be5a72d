//! Keys, and the overrides that name their values.

use std::net::SocketAddr;

use tower::Layer;
use tower_weir::key;
use weir_tests::{Backend, get, send};

use crate::rig::{Api, api, daily, describe, names, passes, serve, serve_with, status};

fn limit(settings: &str) -> String {
    format!("[[stacks.api.rate_limit]]\n{}\n{settings}", daily(1))
}

async fn status_from(service: &Api, peer: &str, headers: &[(&str, &str)]) -> u16 {
    let mut request = get(headers);
    request.extensions_mut().insert(SocketAddr::new(peer.parse().unwrap(), 4000));
    send(service, request).await.unwrap().status().as_u16()
}

#[tokio::test(start_paused = true)]
async fn forwarded_address_counts_only_behind_a_trusted_proxy() {
    let text = format!("trusted_proxies = ['10.0.0.0/8']\n{}", api(&limit("key = 'IP'")));
    let service = names().load(&text).unwrap().stack("api").unwrap().layer(Backend::default());
    for (peer, client, expected) in [
        ("10.0.0.1", "192.0.2.1", 200),
        ("10.0.0.1", "192.0.2.2", 200),
        ("10.0.0.2", "192.0.2.1", 429),
        ("198.51.100.1", "192.0.2.3", 200),
        ("198.51.100.1", "192.0.2.4", 429),
    ] {
        assert_eq!(status_from(&service, peer, &[("x-forwarded-for", client)]).await, expected, "{peer} {client}");
    }
}

#[tokio::test(start_paused = true)]
async fn denied_address_is_grouped_as_the_key_is() {
    let (_, service) = serve(&limit("key.ip.ipv6_prefix = 48\ndeny = ['2001:db8:1::1', '192.0.2.7']"));
    for (peer, expected) in [("2001:db8:1:2::9", 403), ("2001:db8:2::1", 200), ("192.0.2.7", 403)] {
        assert_eq!(status_from(&service, peer, &[]).await, expected, "{peer}");
    }
}

#[tokio::test(start_paused = true)]
async fn overrides_name_text_and_numbers() {
    let (_, service) =
        serve(&limit(&format!("key = 'user'\nallow = 42\nquotas_for = {{ key = 'Ada', {} }}", daily(3))));
    for (user, expected) in [("42", 10), ("Ada", 3), ("ada", 1)] {
        assert_eq!(passes(&service, &[("x-user", user)]).await, expected, "{user}");
    }
}

#[tokio::test(start_paused = true)]
async fn list_of_keys_has_a_budget_for_each_combination() {
    let (_, service) =
        serve(&limit("key = ['user', 'global', 'host', 'route']\nallow = [['ada', 'A.test', 'unmatched']]"));
    for (user, host, expected) in [("ada", "a.test", 10), ("ada", "b.test", 1), ("bo", "b.test", 1)] {
        assert_eq!(passes(&service, &[("x-user", user), ("host", host)]).await, expected, "{user} {host}");
    }
}

#[tokio::test(start_paused = true)]
async fn alternatives_cannot_pose_as_each_other() {
    let key = "key.or = ['header:a', 'header:b', 'header:c', 'ip']";
    let (_, service) = serve(&limit(&format!("{key}\ndeny = ['x', {{ c = 'y' }}, '192.0.2.7']")));
    for (header, value, expected) in
        [("a", "x", 403), ("b", "x", 200), ("c", "x", 200), ("b", "y", 200), ("c", "y", 403)]
    {
        assert_eq!(status(&service, &[(header, value)]).await, expected, "{header} {value}");
    }
    assert_eq!(status_from(&service, "192.0.2.7", &[]).await, 403);
    assert_eq!(status(&service, &[("a", "192.0.2.7")]).await, 200);
}

#[test]
fn override_that_could_never_match_is_refused() {
    for (settings, cause) in [
        ("deny = 'ada'", "no key to match"),
        ("key = 'ip'\ndeny = '10.0.0.0/88'", "a range like"),
        ("key.or = ['user', 'ip']\ndeny = '10.0.0.0/88'", "a range like"),
        ("key = 'user'\ndeny = { ip = '10.0.0.0/8' }", "holds no address"),
        ("key = 'ip'\nallow = '10.0.0.0/8'\ndeny = '10.1.2.3/8'", "more than once"),
        ("key = ['user', 'ip']\ndeny = ['ada', '192.0.2.7']", "a list of 2 values"),
        ("key = 'user'\nallow = 'ada'\ndeny = 'ada'", "more than once"),
    ] {
        let message = describe(api(&limit(settings))).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn overrides_name_ranges() {
    let overrides = format!(
        "allow = ['10.0.0.0/8']\ndeny = ['10.1.0.0/16', '2001:db8::/32']\nquotas_for = {{ key = '192.0.2.0/24', {} }}",
        daily(2)
    );
    for key in ["key = 'ip'", "key.or = ['user', 'ip']", "key = 'client'"] {
        let names = names().key("client", key::address().ipv6_prefix(56));
        let (_, service) = serve_with(names, &limit(&format!("{key}\n{overrides}")));
        for (peer, expected) in [
            ("10.0.0.1", [200, 200, 200]),
            ("10.1.0.1", [403, 403, 403]),
            ("2001:db8:1::1", [403, 403, 403]),
            ("192.0.2.7", [200, 200, 429]),
            ("192.0.2.8", [200, 200, 429]),
            ("198.51.100.1", [200, 429, 429]),
        ] {
            for status in expected {
                assert_eq!(status_from(&service, peer, &[]).await, status, "{key} {peer}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn bearer_is_named_by_a_token_that_the_description_hides() {
    let long = "s3cret".repeat(40);
    for (key, allowed) in [
        ("key = 'bearer'", format!("'{long}'")),
        ("key.or = ['header:x-user', 'bearer']", format!("{{ bearer = '{long}' }}")),
        ("key = ['bearer', 'route']", format!("['{long}', 'unmatched']")),
    ] {
        let lines = limit(&format!("{key}\nallow = [{allowed}]"));
        let (_, service) = serve(&lines);
        for (credentials, expected) in [(&*format!("bearer {long}"), 10), ("Bearer abc", 1), ("bearer  abc", 0)] {
            assert_eq!(passes(&service, &[("authorization", credentials)]).await, expected, "{key} {credentials}");
        }
        assert!(!describe(api(&lines)).unwrap().contains("s3cret"));
    }
}

#[tokio::test(start_paused = true)]
async fn host_is_named_in_any_spelling() {
    let (_, service) = serve(&limit("key = 'host'\ndeny = 'Shop.Example.:443'"));
    assert_eq!(status(&service, &[("host", "shop.example")]).await, 403);
}

#[tokio::test(start_paused = true)]
async fn nested_alternatives_cannot_pose_as_each_other() {
    let (_, service) = serve(&limit("key.or = [{ or = ['header:a', 'header:b'] }, 'header:c']\ndeny = { c = 'x' }"));
    assert_eq!([status(&service, &[("b", "x")]).await, status(&service, &[("c", "x")]).await], [200, 403]);
}

#[tokio::test(start_paused = true)]
async fn caller_may_be_listed_in_several_spellings() {
    let quotas = format!("quotas_for = {{ key = 'shop.example:80', {} }}", daily(3));
    for (overrides, expected) in [
        ("allow = ['shop.example', 'shop.example:443']".to_owned(), 10),
        ("deny = 'shop.example.'\nallow = 'shop.example'".to_owned(), 0),
        (format!("allow = 'shop.example'\n{quotas}"), 10),
        (format!("deny = 'shop.example'\n{quotas}"), 0),
    ] {
        let (_, service) = serve(&limit(&format!("key = 'host'\n{overrides}")));
        assert_eq!(passes(&service, &[("host", "shop.example")]).await, expected, "{overrides}");
    }
    let (_, service) = serve(&limit("key = 'ip'\ndeny = ['192.0.2.7', '64:ff9b::192.0.2.7']"));
    assert_eq!(status_from(&service, "192.0.2.7", &[]).await, 403);
}

#[test]
fn mistaken_override_does_not_show_its_token() {
    for (settings, mend) in [
        ("key = ['bearer', 'route']\ndeny = ['s3cret']", "a list of 2 values"),
        ("key = ['ip', 'bearer']\ndeny = [['s3cret', '192.0.2.7']]", "an address"),
        ("key = 'bearer'\nquotas_for = ['s3cret']", "a table"),
        ("key.or = ['header:x-api-key', 'bearer']\ndeny = ['s3cret']", "{ \"bearer\" = ... }"),
    ] {
        let message = describe(api(&limit(settings))).unwrap_err().to_string();
        assert!(message.contains(mend) && !message.contains("s3cret"), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn text_like_a_range_is_still_text_beside_a_key_from_code() {
    let names = names().key("tenant", key::from_fn(|_| Some("acme")));
    let (_, service) =
        serve_with(names, &limit("key.or = ['header:a', 'tenant']\ndeny = ['10.0.0.0/8', '10.0.0.0/88']"));
    for value in ["10.0.0.0/8", "10.0.0.0/88"] {
        assert_eq!(status(&service, &[("a", value)]).await, 403, "{value}");
    }
}

#[tokio::test(start_paused = true)]
async fn header_value_that_looks_like_a_range_bans_no_address() {
    let (_, service) =
        serve(&limit("key.or = ['header:a', 'ip']\ndeny = [{ a = '10.0.0.0/8' }, { a = '10.0.0.0/88' }]"));
    assert_eq!(status(&service, &[("a", "10.0.0.0/8")]).await, 403);
    assert_eq!(status_from(&service, "10.0.0.1", &[]).await, 200);
}
