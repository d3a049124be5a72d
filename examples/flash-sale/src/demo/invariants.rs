//! What must hold after the sale, however fast or slow the machine was.

use std::collections::{HashMap, HashSet};

use axum::http::StatusCode;

use super::client::Answer;
use super::crowd::{Attempt, Kind};
use crate::app::TRIES;

/// Whether a promise held, and its words.
type Promise = (bool, String);

pub(super) fn of_the_stock(rush: &[Attempt], repeats: &[Attempt], items: u64, left: u64) -> [Promise; 3] {
    let sales: HashSet<_> =
        rush.iter().chain(repeats).filter_map(|attempt| Some((&attempt.buyer, attempt.ticket()?))).collect();
    let winners: HashSet<_> = sales.iter().map(|(buyer, _)| buyer).collect();
    let tickets: HashSet<_> = sales.iter().map(|(_, ticket)| ticket).collect();
    [
        (
            winners.len() as u64 == items && left == 0,
            format!("exactly the stock was sold: {} of {items}, with {left} left", winners.len()),
        ),
        (tickets.len() == sales.len(), "no ticket went to two buyers".to_owned()),
        (
            winners.len() == sales.len() && repeats.iter().all(|repeat| repeat.ticket().is_some()),
            format!("{} winners asked again, and each got the same ticket", repeats.len()),
        ),
    ]
}

pub(super) fn of_the_limits(rush: &[Attempt]) -> [Promise; 2] {
    let (vips, others) = (share_served(rush, Kind::Vip), share_served(rush, Kind::Ordinary));
    [
        (bots_were_held_back(rush), format!("no bot had more than {} tries in {:?}", TRIES.count(), TRIES.period())),
        (
            vips >= others,
            format!("VIPs came first: {:.0}% reached the shop, against {:.0}%", vips * 100.0, others * 100.0),
        ),
    ]
}

pub(super) fn of_the_room(rush: &[Attempt]) -> [Promise; 2] {
    let answers = |kind| rush.iter().filter(move |attempt| attempt.kind == kind).map(|attempt| &attempt.answer);
    [
        (!answers(Kind::Ordinary).any(is_over_quota), "waiting in line used up nobody's tries".to_owned()),
        (!answers(Kind::Vip).any(Answer::is_wait), "no VIP waited in line".to_owned()),
    ]
}

fn is_over_quota(answer: &Answer) -> bool {
    matches!(answer, Answer::Refused { status: StatusCode::TOO_MANY_REQUESTS, .. })
}

fn share_served(rush: &[Attempt], kind: Kind) -> f64 {
    let attempts = || rush.iter().filter(|attempt| attempt.kind == kind);
    attempts().filter(|attempt| attempt.reached_the_shop()).count() as f64 / attempts().count() as f64
}

fn bots_were_held_back(rush: &[Attempt]) -> bool {
    let mut let_through = HashMap::<_, Vec<_>>::new();
    for attempt in rush.iter().filter(|attempt| attempt.kind == Kind::Bot) {
        if !is_over_quota(&attempt.answer) {
            let_through.entry(&attempt.buyer).or_default().push(attempt);
        }
    }
    // The server saw each try between its sending and its answer, so only those that lie wholly in a period count.
    let_through.values().all(|tries| {
        tries.iter().all(|first| {
            let in_period =
                |next: &&&Attempt| next.sent >= first.sent && next.sent + next.latency < first.sent + TRIES.period();
            tries.iter().filter(in_period).count() as u64 <= TRIES.count()
        })
    })
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    fn attempt(buyer: &str, kind: Kind, answer: Answer) -> Attempt {
        Attempt { buyer: buyer.to_owned(), kind, answer, sent: Instant::now(), latency: Duration::ZERO }
    }

    /// Which promises break when these are added to a sound sale of two items.
    fn broken_by(extra: &[Attempt], repeats: &[Attempt]) -> Vec<usize> {
        let sound = [attempt("vip-1", Kind::Vip, Answer::Ticket(1)), attempt("ada", Kind::Ordinary, Answer::Ticket(2))];
        let rush = &[&sound, extra].concat();
        let checks = [&of_the_stock(rush, repeats, 2, 0)[..], &of_the_limits(rush), &of_the_room(rush)].concat();
        (0..checks.len()).filter(|&index| !checks[index].0).collect()
    }

    #[test]
    fn each_kind_of_fault_breaks_its_promise() {
        let refused = |status, reason: &str| Answer::Refused { status, reason: reason.to_owned() };
        let [shed, wait] = ["shed", "waiting_room"].map(|reason| refused(StatusCode::SERVICE_UNAVAILABLE, reason));
        let over_quota = refused(StatusCode::TOO_MANY_REQUESTS, "rate_exceeded");
        assert_eq!(broken_by(&[], &[]), [0; 0]);
        assert_eq!(broken_by(&[attempt("bo", Kind::Ordinary, Answer::Ticket(3))], &[]), [0]);
        assert_eq!(broken_by(&[attempt("bo", Kind::Ordinary, Answer::Ticket(2))], &[]), [0, 1]);
        assert_eq!(broken_by(&[], &[attempt("ada", Kind::Ordinary, Answer::Ticket(3))]), [2]);
        assert_eq!(broken_by(&[], &[attempt("ada", Kind::Ordinary, Answer::SoldOut)]), [2]);
        assert_eq!(broken_by(&vec![attempt("bot", Kind::Bot, Answer::SoldOut); 3], &[]), [3]);
        assert_eq!(broken_by(&[attempt("vip-2", Kind::Vip, shed)], &[]), [4]);
        assert_eq!(broken_by(&[attempt("bo", Kind::Ordinary, over_quota)], &[]), [5]);
        assert_eq!(broken_by(&[attempt("vip-2", Kind::Vip, wait)], &[]), [4, 6]);
    }
}
