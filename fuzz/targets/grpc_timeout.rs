//! The input is a `grpc-timeout`. A request that waits is given the deadline that the layer read from it.

#![no_main]

use std::convert::Infallible;
use std::time::Duration;

use http::{HeaderValue, Request, Response};
use tokio::time::Instant;
use tower::{Layer, Service, service_fn};
use tower_weir::{ConcurrencyLimitLayer, Deadline, Reason, Rejection};
use weir_fuzz::{CENTURY, grpc_timeout, run};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(value) = HeaderValue::from_bytes(input) else { return };
    run(async {
        let limit = ConcurrencyLimitLayer::builder().limit(1).queue(1, Duration::from_secs(1)).build().unwrap();
        let mut service = limit.layer(service_fn(async |request: Request<()>| {
            let deadline = request.extensions().get::<Deadline>().copied();
            Ok::<_, Infallible>(Response::builder().extension(deadline).body(String::new()).unwrap())
        }));
        let holder = service.call(Request::new(()));
        let request = Request::post("/").header("content-type", "application/grpc").header("grpc-timeout", &value);
        let waiter = service.call(request.body(()).unwrap());
        drop(holder);
        let marks = waiter.await.unwrap().into_parts().0.extensions;
        match grpc_timeout(&value) {
            Some(Duration::ZERO) => assert_eq!(marks.get().map(Rejection::reason), Some(Reason::DeadlinePassed)),
            timeout => {
                let deadline = timeout.map(|timeout| Deadline::at(Instant::now() + timeout.min(CENTURY)));
                assert_eq!(marks.get::<Option<Deadline>>(), Some(&deadline));
            }
        }
    });
});
