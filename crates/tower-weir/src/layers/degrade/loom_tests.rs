//! The budget of replies that are still arriving.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tower::{Layer, ServiceExt, service_fn};

use super::DegradeLayer;
use crate::base::sync::model::{HOUR, check, crowd};

const PART: &[u8] = &[0; 4096];

/// A reply whose first part has been read, and whose second never comes.
fn half_read(layer: &DegradeLayer) -> impl Send + use<> {
    let backend = service_fn(|_| async {
        let parts = stream::iter([Ok::<_, Infallible>(Frame::data(Bytes::from_static(PART)))]);
        Ok::<_, Infallible>(Response::new(StreamBody::new(parts.chain(stream::pending()))))
    });
    let mut reply = layer.layer(backend).oneshot(Request::new(())).now_or_never().unwrap().unwrap();
    assert!(reply.frame().now_or_never().is_some());
    reply
}

#[test]
fn replies_that_arrive_at_once_share_the_budget_and_give_it_back() {
    check(|| {
        let builder = DegradeLayer::builder().last_good(HOUR).cache_bytes(2 * PART.len());
        let layer = builder.max_body_bytes(PART.len()).build().unwrap();
        let arriving = || layer.state.cache.as_ref().unwrap().arriving.load(Relaxed);
        let (first, handle) = (half_read(&layer), layer.clone());
        let others = crowd(2, move |_| half_read(&handle));
        assert_eq!(arriving(), 2 * PART.len());
        drop((first, others));
        assert_eq!(arriving(), 0);
    });
}
