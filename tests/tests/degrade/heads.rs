//! What a fallback sees of a request that the backend has already taken.

use std::sync::mpsc;

use http::{HeaderValue, Method, Request, Response, Version};
use tower::Layer;
use tower_weir::DegradeLayer;
use weir_tests::{Backend, get, send};

#[tokio::test(start_paused = true)]
async fn fallback_sees_the_head_as_it_was_and_nothing_of_an_earlier_one() {
    let (seen, heads) = mpsc::channel();
    let layer = DegradeLayer::builder().async_fallback(move |head, _| {
        seen.send(head).unwrap();
        async { Response::new("[]".into()) }
    });
    let service = layer.build().unwrap().layer(Backend::default());
    let mut secret = HeaderValue::from_bytes(b"caf\xe9\t1").unwrap();
    secret.set_sensitive(true);
    let targets = [
        ("GET", "/a%20b/{c}?d=e&f"),
        ("OPTIONS", "*"),
        ("CONNECT", "shop.example:443"),
        ("PURGE", "https://ann:pw@[::1]:8443/caf\u{e9}?"),
        ("A-VERY-LONG-METHOD-OF-OUR-OWN", "git+ssh://shop.example"),
        ("GET", "http://shop.example?only=query"),
    ];
    for (method, uri) in targets {
        let request = Request::builder().method(method.parse::<Method>().unwrap()).uri(uri).version(Version::HTTP_2);
        let request = request.header("x-status", 500).header("accept", "a").header("x-empty", "");
        let request =
            request.header("accept", "b").header("cookie", &secret).header("x-long", "x".repeat(uri.len() * 400));
        let request = request.extension(7_u8).body(()).unwrap();
        assert_eq!(send(&service, request.clone()).await.unwrap().status(), 200);

        let head = heads.try_recv().unwrap();
        assert_eq!((&head.method, &head.uri, head.version), (request.method(), request.uri(), request.version()));
        assert_eq!(head.uri.to_string(), request.uri().to_string());
        assert_eq!((&head.headers, head.extensions.get::<u8>()), (request.headers(), Some(&7)));
        assert!(head.headers["cookie"].is_sensitive() && !head.headers["accept"].is_sensitive());

        send(&service, get(&[("x-status", "500")])).await.unwrap();
        let next = heads.try_recv().unwrap();
        assert_eq!((next.uri.to_string(), next.headers.len(), next.extensions.len()), ("/".into(), 1, 0));
    }
}
