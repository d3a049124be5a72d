//! Waiting until replicas have a write.
//!
//! `WAIT` covers all that its socket has sent before, and blocks that socket. So one runs at a time, for every caller.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use tokio::time::{Instant, timeout_at};

use super::{
    Error,
    error::parse,
    line::{Acknowledged, Line},
};

/// One `WAIT` lasts this long at most, so that the commands behind it get their turn.
const WAIT_MILLISECONDS: u64 = 100;

/// Returns once `replicas` replicas have every write that `line` has answered so far.
pub(super) async fn wait(line: &Arc<Line>, replicas: u32, deadline: Instant) -> Result<(), Error> {
    let first = line.waits.begun.load(SeqCst);
    let is_enough = |answer: &Acknowledged| answer.number >= first && answer.replicas >= replicas;
    let ask = || {
        let (line, number) = (line.clone(), line.waits.begun.fetch_add(1, SeqCst));
        async move {
            let reply = line.send(redis::cmd("WAIT").arg(replicas).arg(WAIT_MILLISECONDS)).await?;
            Ok(Acknowledged { number, replicas: parse(reply)? })
        }
    };
    loop {
        match timeout_at(deadline, line.waits.latest.get(is_enough, ask)).await {
            Ok(Ok(answer)) if is_enough(&answer) => return Ok(()),
            Ok(Ok(_)) if line.status.is_given_up() => return Err(Error::unreplicated(replicas, "the primary changed")),
            Ok(Ok(_)) if Instant::now() < deadline => {}
            Ok(Err(error)) => return Err(Error::unreplicated(replicas, error)),
            _ => return Err(Error::unreplicated(replicas, "the deadline passed")),
        }
    }
}
