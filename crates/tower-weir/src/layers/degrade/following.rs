//! What a follower of a merged read is answered with. Its time budget and its fallback are its own.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use bytes::Bytes;
use http::Response;
use http::header::RETRY_AFTER;

use super::failover::{CacheUse, Failover, answer_with};
use super::fallbacks::Fallbacks;
use super::merge::{Failure, Follower, Leader, Parting};
use super::substitute::Cause;
use crate::request::protocol::Refusal;
use crate::request::rejection::{Reason, Rejection};

pub(super) async fn follow(
    follower: Follower,
    mut failover: Failover,
    fallbacks: Fallbacks,
) -> Result<Option<Failover>, Refusal> {
    let parting = {
        let mut wait = pin!(follower.wait());
        poll_fn(|cx| match failover.poll_budget(cx, |failover| failover.substitute(&fallbacks, Cause::Slow)) {
            Poll::Ready(covered) => Poll::Ready(Err(covered)),
            Poll::Pending => wait.as_mut().poll(cx).map(Ok),
        })
        .await?
    };
    let (cause, uncovered) = match parting {
        Parting::Reply(response) => return Err(merged(response)),
        Parting::Call(leader) => return Ok(Some(calling(failover, leader))),
        Parting::Failure(failure, whole) => (Cause::Failure, whole.map_or_else(|| outline(failure), merged)),
        Parting::DeadlinePassed => (Cause::Refused(Reason::DeadlinePassed), Reason::DeadlinePassed.into()),
    };
    let Some(substitute) = failover.substitute(&fallbacks, cause) else { return Err(uncovered) };
    Err(substitute.await.map_or(uncovered, answer_with))
}

fn merged(response: Response<Bytes>) -> Refusal {
    Refusal { is_merged: true, ..answer_with((response, None)) }
}

/// Stands for a failure that cannot be copied.
fn outline(failure: Failure) -> Refusal {
    match failure {
        Failure::Response { status, retry_after } => {
            let mut response = Response::new(Bytes::new());
            *response.status_mut() = status;
            response.headers_mut().extend(retry_after.map(|wait| (RETRY_AFTER, wait)));
            merged(response)
        }
        Failure::Error(reason) => {
            let detail = "the call that this request shared with identical ones failed";
            Rejection::new(reason).with_problem("merged_call_failed", detail).into()
        }
    }
}

/// For the cache its read begins now, so the writes that it has waited through do not outdate its reply.
fn calling(mut failover: Failover, leader: Option<Box<Leader>>) -> Failover {
    let read = leader.as_ref().map(|leader| leader.read.clone()).or_else(|| Some(failover.read()?.again()));
    let extras = failover.extras.get_or_insert_default();
    (extras.cache_use, extras.leader) = (read.map(CacheUse::Read), leader);
    failover
}
