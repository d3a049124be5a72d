//! Settings that are refused when the connection is built. Nothing here connects.

use tower_weir_redis::{Redis, RedisBuilder};

fn refusal(builder: RedisBuilder) -> String {
    let error = builder.build().unwrap_err();
    assert!(error.to_string().starts_with(&format!("Redis: {} ", error.setting())), "{error}");
    error.to_string()
}

#[test]
fn wrong_setting_is_named_with_its_mend() {
    for (builder, expected) in [
        (Redis::server("127.0.0.1:1"), "write it as redis://host:port"),
        (Redis::server(""), "write it as redis://host:port"),
        (Redis::cluster([""; 0]), "urls is empty"),
        (Redis::cluster(["redis://127.0.0.1:1/2"]), "no database 2"),
        (Redis::cluster(["unix:///nowhere"]), "cannot be the socket /nowhere"),
        (Redis::sentinel([""; 0], "redis://weir"), "sentinels is empty"),
        (Redis::sentinel(["redis://127.0.0.1:1"], "weir"), "primary has the URL \"weir\""),
        (Redis::server("rediss://127.0.0.1:1").client_certificate("no", "no"), "client_certificate cannot be read"),
        (Redis::server("rediss://127.0.0.1:1").tls_server_name("cache:6379"), "tls_server_name is \"cache:6379\""),
        (Redis::server("redis://127.0.0.1:1").tls_server_name("cache"), "tls_server_name is given, and no URL"),
        (
            Redis::server("redis://127.0.0.1:1").root_certificates("no"),
            "root_certificates is given, and no URL asks for TLS; use rediss://",
        ),
    ] {
        let refusal = refusal(builder);
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn password_is_never_printed() {
    for url in ["http://:sesame@127.0.0.1", "redis://:sesame?@127.0.0.1:x", "unix:///nowhere?db=x&pass=a@sesame"] {
        let refusal = refusal(Redis::server(url));
        assert!(!refusal.contains("sesame"), "{refusal}");
    }
    let builder = Redis::server("redis://shop:sesame@127.0.0.1:1/2");
    let redis = builder.clone().build().unwrap();
    assert!(!format!("{builder:?} {redis:?}").contains("sesame"));
    assert_eq!(redis.address(), "127.0.0.1:1/2");
}
