//! The pool's count and its `QUEUED` flag, and the wait queue's hand-over.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use tower::{Layer, Service, service_fn};

use super::{ConcurrencyLimitBuilder, ConcurrencyLimitLayer};
use crate::base::sync::model::Outcome::{Refused, Running, Waiting};
use crate::base::sync::model::{HOUR, Request, SECOND, advance, check, check_with_interruptions, count, crowd, race};
use crate::{Enforcement, Plain, Priority, QueueOrder, Reason};

type Limit = ConcurrencyLimitLayer<Plain<u8, ()>>;

fn builder(limit: usize) -> ConcurrencyLimitBuilder<Plain<u8, ()>> {
    ConcurrencyLimitLayer::builder_for().limit(limit).order(QueueOrder::Arrival)
}

/// One slot with a queue, and the request that holds the slot.
fn busy() -> (Limit, Request) {
    let layer = builder(1).queue(4, HOUR).build().unwrap();
    let holder = Request::send(&layer, 0);
    (layer, holder)
}

/// With all requests gone, exactly `limit` run again.
fn assert_all_returned(layer: &Limit, limit: u8) {
    layer.set_enforcement(Enforcement::Enforce);
    let requests: Vec<_> = (0..=limit).map(|request| Request::send(layer, request)).collect();
    assert_eq!(count(&requests, Running), usize::from(limit));
}

#[test]
fn of_three_priorities_that_race_for_the_last_slot_one_runs() {
    check(|| {
        let priorities = [Priority::LOW, Priority::NORMAL, Priority::HIGH];
        let layer = builder(2).priority(move |request| priorities[usize::from(*request)]).build().unwrap();
        let _holder = Request::send(&layer, 0);
        let requests = crowd(3, move |request| Request::send(&layer, request));
        assert_eq!(count(&requests, Running), 1);
    });
}

#[test]
fn a_request_sees_the_work_of_the_one_whose_slot_it_took() {
    check(|| {
        let layer = builder(1).build().unwrap();
        // Loom fails a write that is not ordered after the last one. It does not see this mutex.
        let work = Arc::new(Mutex::new(loom::cell::Cell::new(0)));
        crowd(2, move |number| {
            let request = Request::send(&layer, number);
            if request.outcome == Running {
                work.lock().unwrap().set(number);
            }
        });
    });
}

#[test]
fn a_slot_that_returns_while_a_request_joins_the_queue_reaches_it() {
    check(|| {
        let (layer, holder) = busy();
        let ((), newcomer) = race(|| drop(holder), || Request::send(&layer, 1));
        assert_eq!(newcomer.resume().outcome, Running);
        assert_all_returned(&layer, 1);
    });
}

#[test]
fn a_newcomer_cannot_take_the_slot_that_a_waiter_is_owed() {
    check(|| {
        let (layer, holder) = busy();
        let waiter = Request::send(&layer, 1);
        let ((), newcomer) = race(|| drop(holder), || Request::send(&layer, 2));
        assert_eq!([waiter.resume(), newcomer.resume()].map(|request| request.outcome), [Running, Waiting]);
    });
}

#[test]
fn two_slots_that_return_at_once_start_two_waiters_of_three() {
    check(|| {
        let layer = builder(2).queue(4, HOUR).build().unwrap();
        let [first, second, waiters @ ..] = [0, 1, 2, 3, 4].map(|request| Request::send(&layer, request));
        race(|| drop(first), || drop(second));
        assert_eq!(count(&waiters.map(Request::resume), Running), 2);
        assert_all_returned(&layer, 2);
    });
}

#[test]
fn a_grant_to_a_waiter_that_is_leaving_passes_to_the_next() {
    check(|| {
        let (layer, holder) = busy();
        let [leaver, next] = [1, 2].map(|request| Request::send(&layer, request));
        race(|| drop(holder), || drop(leaver));
        assert_eq!(next.resume().outcome, Running);
        assert_all_returned(&layer, 1);
    });
}

#[test]
fn a_grant_that_meets_a_timeout_starts_that_waiter_or_the_next() {
    check(|| {
        let (layer, holder) = busy();
        layer.set_queue(4, SECOND / 4);
        let hasty = Request::send(&layer, 1);
        layer.set_queue(4, HOUR);
        let next = Request::send(&layer, 2);
        let (hasty, ()) = race(
            || {
                advance(SECOND / 2);
                hasty.poll()
            },
            || drop(holder),
        );
        let outcomes = [hasty, next.resume()].map(|request| request.outcome);
        assert!(matches!(outcomes, [Running, Waiting] | [Refused(Reason::WaitTooLong), Running]), "{outcomes:?}");
        assert_all_returned(&layer, 1);
    });
}

#[test]
fn a_grant_that_is_claimed_as_it_expires_starts_one_waiter() {
    check(|| {
        let (layer, holder) = busy();
        let [slow, next] = [1, 2].map(|request| Request::send(&layer, request));
        drop(holder);
        let (next, slow) = race(
            || {
                advance(SECOND);
                next.poll()
            },
            || slow.poll(),
        );
        let outcomes = [slow, next.resume()].map(|request| request.outcome);
        assert!(matches!(outcomes, [Running, Waiting] | [Refused(Reason::WaitTooLong), Running]), "{outcomes:?}");
        assert_all_returned(&layer, 1);
    });
}

#[test]
fn a_raised_limit_reaches_a_request_that_is_joining_the_queue() {
    check(|| {
        let (layer, _holder) = busy();
        let handle = layer.clone();
        let ((), newcomer) = race(move || handle.set_limit(2), || Request::send(&layer, 1));
        assert_eq!(newcomer.resume().outcome, Running);
    });
}

#[test]
fn a_layer_and_its_rebuilt_successor_share_their_slots() {
    check_with_interruptions(1, || {
        let (old, _holder) = busy();
        let previous = old.clone();
        let (through_new, through_old) = race(
            move || Request::send(&builder(2).queue(4, HOUR).rebuild(&previous).unwrap(), 1),
            || Request::send(&old, 2),
        );
        assert_eq!(count(&[through_new.resume(), through_old.resume()], Running), 1);
    });
}

#[test]
fn switching_off_while_a_slot_returns_frees_every_waiter_and_keeps_the_count() {
    check(|| {
        let (layer, holder) = busy();
        let waiters = [1, 2].map(|request| Request::send(&layer, request));
        race(|| drop(holder), || layer.set_enforcement(Enforcement::Off));
        assert_eq!(count(&waiters.map(Request::resume), Running), 2);
        assert_all_returned(&layer, 1);
    });
}

#[test]
fn a_key_that_races_with_itself_stays_within_its_limit() {
    check(|| {
        let layer = builder(8).key_fn(|_| Some("one")).limit_per_key(2).build().unwrap();
        let [leaver, _holder] = [0, 1].map(|request| Request::send(&layer, request));
        let ((), racer) = race(|| drop(leaver), || Request::send(&layer, 2));
        assert_eq!(count(&[racer, Request::send(&layer, 3)], Running), 1);
    });
}

#[test]
fn a_body_that_is_dropped_as_its_hold_is_reclaimed_returns_one_slot() {
    check(|| {
        let layer = ConcurrencyLimitLayer::builder().limit(1).hold_through_body(SECOND).build().unwrap();
        let mut service =
            layer.layer(service_fn(|_| async { Ok::<_, Infallible>(http::Response::new("body".to_owned())) }));
        let mut send = || service.call(http::Request::new(())).now_or_never().unwrap().unwrap();
        let streaming = send();
        advance(SECOND);
        let ((), racer) = race(|| drop(streaming), &mut send);
        let replies = [racer, send(), send()];
        assert_eq!(replies.iter().filter(|reply| reply.status().is_success()).count(), 1);
    });
}
