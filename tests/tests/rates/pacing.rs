//! Loops, streams and bodies at a steady rate. Tokio's timer ticks in whole milliseconds, also in paused time.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use http_body::{Body, Frame};
use http_body_util::{BodyExt, Full, StreamBody};
use tokio::time::{Instant, advance, sleep, timeout};
use tower::{Layer, Service};
use tower_weir::{Quota, RateLimitLayer, Reason, Rejection};
use weir_tests::{Backend, MILLISECOND, SECOND, get};

use crate::support::{DAY, HOUR, MINUTE, RATES, assert_rate, limiter, strict_quotas};

fn evenly(count: u64, period: Duration) -> Quota {
    Quota::token_bucket(count, period).burst(1)
}

#[tokio::test(start_paused = true)]
async fn a_loop_of_acquires_keeps_the_rate_without_a_burst() {
    for (count, period, total) in RATES {
        let plans = [
            vec![evenly(count, period)],
            vec![Quota::smooth(count, period).burst(0)],
            vec![evenly(count, period), Quota::fixed_window(u64::MAX, DAY)],
        ];
        for quotas in plans {
            let (limiter, start) = (limiter(quotas.clone()), Instant::now());
            for done in 0..=total {
                limiter.acquire((), 1).await.unwrap();
                let is_early = start.elapsed().as_secs_f64() + 1e-6 < done as f64 * period.as_secs_f64() / count as f64;
                assert!(!is_early, "{quotas:?} let number {done} go early");
            }
            assert_rate(total, start.elapsed(), count, period, quotas);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_works_between_its_turns_keeps_the_rate() {
    let (limiter, start) = (limiter([evenly(1500, SECOND)]), Instant::now());
    for _ in 0..6000 {
        limiter.acquire("key", 1).await.unwrap();
        advance(Duration::from_micros(500)).await;
    }
    assert_rate(6000, start.elapsed(), 1500, SECOND, "the loop");
}

#[tokio::test(start_paused = true)]
async fn a_loop_of_acquires_warms_up_on_time() {
    let (limiter, start) = (limiter([Quota::warming_up(5000, SECOND, SECOND * 2)]), Instant::now());
    // Half of a warm-up's worth of permits is cold.
    for _ in 0..=5000 + 10_000 {
        limiter.acquire((), 1).await.unwrap();
    }
    assert!(start.elapsed().abs_diff(SECOND * 4) <= MILLISECOND, "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_pauses_has_nothing_to_catch_up() {
    let limiter = limiter([evenly(1500, SECOND)]);
    for _ in 0..5 {
        limiter.acquire((), 1).await.unwrap();
    }
    sleep(MILLISECOND * 10).await;
    let delays = [(); 2].map(|()| limiter.reserve((), 1).unwrap().delay().as_micros());
    assert_eq!(delays, [0, 666]);
}

#[tokio::test(start_paused = true)]
async fn one_client_behind_a_waiting_layer_gets_the_whole_rate() {
    let layer = RateLimitLayer::builder().quota(evenly(2100, SECOND)).max_wait(SECOND).build().unwrap();
    let (mut service, start) = (layer.layer(Backend::default()), Instant::now());
    for _ in 0..=8400 {
        assert_eq!(service.call(get(&[])).await.unwrap().status(), 200);
    }
    assert_rate(8400, start.elapsed(), 2100, SECOND, "the layer");
}

#[tokio::test(start_paused = true)]
async fn a_stream_keeps_its_order_and_the_rate() {
    for (count, period, total) in RATES {
        let start = Instant::now();
        let items: Vec<_> =
            limiter([evenly(count, period)]).pace_stream("key", stream::iter(0..=total)).collect().await;
        assert!(items.into_iter().eq(0..=total));
        assert_rate(total, start.elapsed(), count, period, "the stream");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_shut_out_pauses_and_loses_nothing() {
    let limiter = limiter([Quota::exact(0, HOUR)]);
    let mut paced = limiter.pace_stream((), stream::iter(1..=3));
    timeout(MINUTE, paced.next()).await.unwrap_err();
    assert_eq!(stream::Stream::size_hint(&paced), (3, Some(3)));
    limiter.set_quotas([Quota::exact(1, HOUR)]).unwrap();
    assert_eq!(timeout(SECOND, paced.next()).await, Ok(Some(1)));
    timeout(MINUTE, paced.next()).await.unwrap_err();
    let (held, rest) = paced.into_parts();
    assert_eq!((held, rest.collect::<Vec<_>>().await), (Some(2), vec![3]));
}

#[tokio::test(start_paused = true)]
async fn an_idle_stream_spends_nothing() {
    let limiter = limiter([Quota::exact(1, HOUR)]);
    timeout(MINUTE, limiter.pace_stream((), stream::pending::<()>()).next()).await.unwrap_err();
    assert_eq!(limiter.status(())[0].remaining, 1);
}

fn bytes(length: u64) -> Bytes {
    (0..length).map(|index| index as u8).collect()
}

fn chunked(data: &Bytes, chunk: usize) -> impl Body<Data = Bytes, Error = Infallible> + Unpin {
    StreamBody::new(stream::iter(data.chunks(chunk).map(|part| Ok(Frame::data(data.slice_ref(part))))))
}

#[tokio::test(start_paused = true)]
async fn a_body_is_split_to_the_burst_and_keeps_the_rate() {
    for (count, period, total) in RATES {
        for burst in [1, 5, count] {
            let (limiter, data) = (limiter([Quota::token_bucket(count, period).burst(burst)]), bytes(total + burst));
            let (mut body, start, mut received) =
                (limiter.pace_body((), chunked(&data, 4096)), Instant::now(), Vec::new());
            while let Some(frame) = body.frame().await {
                let piece = frame.unwrap().into_data().unwrap();
                assert!(piece.len() as u64 <= burst);
                received.extend(piece);
            }
            assert!(received == data);
            assert_rate(total, start.elapsed(), count, period, burst);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn chunks_that_do_not_divide_a_window_waste_none_of_it() {
    for quota in strict_quotas(1000, SECOND).into_iter().chain([Quota::smooth(1000, SECOND)]) {
        for chunk in [600, 2500] {
            let (data, start) = (bytes(30_000), Instant::now());
            let body = limiter([quota]).pace_body("key", chunked(&data, chunk)).collect().await.unwrap();
            assert!(body.to_bytes() == data);
            assert_eq!(start.elapsed().as_secs(), 29, "{quota:?}, chunks of {chunk}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn bodies_with_one_key_share_the_rate() {
    let (limiter, start) = (limiter([Quota::token_bucket(1000, SECOND).burst(100)]), Instant::now());
    let download =
        async |key: &str| limiter.pace_body(key, Full::new(bytes(2100))).collect().await.map(|_| start.elapsed());
    let (first, second, other) = tokio::try_join!(download("a"), download("a"), download("b")).unwrap();
    assert_eq!((first.max(second), other), (MILLISECOND * 4100, SECOND * 2));
}

#[tokio::test(start_paused = true)]
async fn a_paced_body_keeps_its_length_and_its_trailers() {
    let limiter = limiter([Quota::token_bucket(10, SECOND)]);
    let mut body = limiter.pace_body((), Full::new(bytes(25)));
    for left in [25, 15, 5] {
        assert_eq!((body.size_hint().exact(), body.is_end_stream()), (Some(left), false));
        body.frame().await.unwrap().unwrap();
    }
    assert!(body.is_end_stream());

    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
    let body = Full::new(bytes(25)).with_trailers(std::future::ready(Some(Ok(trailers.clone()))));
    assert_eq!(limiter.pace_body((), body).collect().await.unwrap().trailers(), Some(&trailers));
}

#[tokio::test(start_paused = true)]
async fn a_body_follows_a_lowered_quota_and_fails_once_its_key_is_denied() {
    let limiter = limiter([Quota::token_bucket(10, SECOND)]);
    let mut body = limiter.pace_body("key", Full::new(bytes(100)));
    body.frame().await.unwrap().unwrap();
    limiter.set_quotas([Quota::token_bucket(3, SECOND)]).unwrap();
    assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap().len(), 3);
    limiter.deny("key").unwrap();
    let error = body.frame().await.unwrap().unwrap_err();
    assert_eq!(Rejection::find(error.as_ref()).map(Rejection::reason), Some(Reason::Denied));
}
