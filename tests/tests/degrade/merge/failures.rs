//! What followers get when the leader's call goes wrong.

use std::time::Duration;

use http::Response;
use tower_weir::{Deadline, Reason, Rejection};
use weir_tests::{SECOND, get};

use super::rig::{CALL, Site, assert_all, merging, numbered, slowest};
use crate::rig::{Headers, reply};

#[tokio::test(start_paused = true)]
async fn followers_get_the_leaders_failure() {
    let site = Site::new(merging(), |_, _| Ok(reply(502, &[("x-why", "upstream")], "down")));
    let got = site.crowd(50, &[]).await;
    assert_all(&got, 502, "down", CALL);
    assert!(got.iter().all(|got| got.headers["x-why"] == "upstream"));
    assert_eq!((site.calls(), site.layer.stats().merged), (1, 49));
}

#[tokio::test(start_paused = true)]
async fn of_a_private_failure_followers_get_only_the_status_and_when_to_retry() {
    let site =
        Site::new(merging(), |_, _| Ok(reply(503, &[("set-cookie", "id=1"), ("retry-after", "7")], "sorry, Ann")));
    let got = site.crowd(5, &[]).await;
    assert_all(&got[..1], 503, "sorry, Ann", CALL);
    assert_all(&got[1..], 503, "", CALL);
    assert!(got[1..].iter().all(|got| got.headers.len() == 1 && got.headers["retry-after"] == "7"));
}

#[tokio::test(start_paused = true)]
async fn error_goes_to_the_leader_and_its_followers_are_refused() {
    let site = Site::new(merging(), |_, _| Err("connection reset".into()));
    let got = site.crowd(5, &[]).await;
    assert_eq!(got[0].headers["x-error"], "connection reset");
    assert!(got[1..].iter().all(|got| got.status == 503 && got.body.contains("merged_call_failed")), "{got:?}");
    assert_eq!((site.calls(), site.layer.stats().refused_for(Reason::NotReady)), (1, 4));
}

#[tokio::test(start_paused = true)]
async fn each_follower_of_a_failure_gets_its_own_fallback() {
    let by_name = merging().fallback(|head, cause| {
        let name = head.headers().get("x-name")?.to_str().unwrap();
        Some(Response::new(format!("{name}: {cause:?}").into()))
    });
    let site = Site::new(by_name, |_, _| Ok(reply(500, &[], "down")));
    let [ann, bob] = ["ann", "bob"].map(|name| site.crowd(3, &[("x-name", name)]));
    let declined = site.crowd(3, &[]);
    assert_all(&ann.await, 200, "ann: Failure", CALL);
    assert_all(&bob.await, 200, "bob: Failure", CALL);
    // The leader got its fallback, so nobody read the failure's body.
    assert_all(&declined.await, 500, "", CALL);
    assert_eq!((site.calls(), site.layer.stats().degraded, site.layer.stats().merged), (1, 6, 3));
}

#[tokio::test(start_paused = true)]
async fn followers_of_a_failure_get_the_last_good_reply() {
    let site =
        Site::new(merging(), |call, request| if call == 1 { numbered(call, request) } else { Err("down".into()) });
    site.crowd(5, &[]).await;
    let got = site.crowd(5, &[]).await;
    assert_all(&got, 200, "call 1", CALL);
    assert!(got.iter().all(|got| got.headers["x-degraded"] == "stale"));
    assert_eq!(site.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn refusal_of_the_leader_is_its_own_and_a_follower_takes_over() {
    let cases: [(u16, Headers<'static>, Option<Reason>); 4] =
        [(429, &[], None), (429, &[("retry-after", "1")], None), (503, &[], Some(Reason::Shed)), (504, &[], None)];
    for (status, headers, reason) in cases {
        let site = Site::new(merging(), move |call, request| {
            let mut refusal = reply(status, headers, "no");
            reason.map(|reason| refusal.extensions_mut().insert(Rejection::new(reason)));
            if call == 1 { Ok(refusal) } else { numbered(call, request) }
        });
        let mut hurried = get(&[]);
        hurried.extensions_mut().insert(Deadline::after(SECOND));
        let leader = site.send(hurried);
        assert_all(&site.crowd(20, &[]).await, 200, "call 2", 2 * CALL);
        assert_eq!((leader.await.unwrap().status, site.calls()), (status, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_second_refusal_the_followers_call_together() {
    let site = Site::new(merging(), |_, _| Ok(reply(429, &[], "no")));
    assert_eq!((slowest(&site.crowd(50, &[]).await), site.calls()), (3 * CALL, 50));
}

#[tokio::test(start_paused = true)]
async fn dropped_leader_hands_over_to_one_follower_and_a_dropped_follower_frees_its_place() {
    let site = Site::new(merging(), numbered);
    let (leader, follower, crowd) = (site.send(get(&[])), site.send(get(&[])), site.crowd(50, &[]));
    tokio::time::sleep(CALL / 4).await;
    follower.abort();
    tokio::time::sleep(CALL / 4).await;
    assert_eq!(site.layer.stats().waiting, 50);
    leader.abort();
    assert_all(&crowd.await, 200, "call 2", Duration::from_millis(150));
    assert_eq!((site.calls(), site.layer.stats().waiting), (2, 0));
}
