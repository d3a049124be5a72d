//! The count of waiters over all keys, and the hand-over of a turn.

use super::{LeakyQueueBuilder, LeakyQueueLayer};
use crate::base::sync::model::Outcome::{Running, Waiting};
use crate::base::sync::model::{HOUR, Request, SECOND, advance, check, count, crowd, race};
use crate::{Enforcement, Plain};

fn one_a_second() -> LeakyQueueBuilder<Plain<u8, ()>> {
    LeakyQueueLayer::builder_for().rate(1, SECOND).max_wait(HOUR)
}

#[test]
fn keys_in_different_shards_share_max_waiting() {
    check(|| {
        let layer = one_a_second().key_fn(|key| Some(u64::from(*key))).max_waiting(1).build().unwrap();
        let _turns = [0, 1].map(|key| Request::send(&layer, key));
        let handle = layer.clone();
        let requests = crowd(2, move |key| Request::send(&handle, key));
        assert_eq!(count(&requests, Waiting), 1);
        drop(requests);
        assert_eq!(Request::send(&layer, 0).outcome, Waiting);
    });
}

#[test]
fn a_newcomer_cannot_take_the_turn_that_a_waiter_is_owed() {
    check(|| {
        let layer = one_a_second().build().unwrap();
        let [_first, waiter] = [0, 1].map(|request| Request::send(&layer, request));
        advance(SECOND);
        let (waiter, newcomer) = race(|| waiter.poll(), || Request::send(&layer, 2));
        assert_eq!([waiter, newcomer.resume()].map(|request| request.outcome), [Running, Waiting]);
    });
}

#[test]
fn switching_off_while_a_waiter_leaves_frees_the_other() {
    check(|| {
        let layer = one_a_second().build().unwrap();
        let [_first, leaver, other] = [0, 1, 2].map(|request| Request::send(&layer, request));
        race(|| drop(leaver), || layer.set_enforcement(Enforcement::Off));
        assert_eq!(other.resume().outcome, Running);
        assert_eq!(layer.pressure().level(), 0.0);
    });
}
