//! A body that gives its bytes at a limiter's pace.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::RateLimiter;
use super::limiter::Engine;
use super::remote::AcquireFuture;
use crate::rate::plan::Plan;
use crate::request::key::Key;
use crate::request::protocol::BoxError;
use crate::request::rejection::Reason;

impl RateLimiter {
    /// Limits bandwidth: each byte of `body` costs `key` 1. Bodies with the same key share its quota.
    ///
    /// A chunk that is more than the quota can hold is split, without copying. If the key is shut out (a count of 0,
    /// denied, or a full table) the body fails with a [`Rejection`](crate::Rejection).
    ///
    /// ```
    /// use std::time::Duration;
    /// use axum::body::Body;
    /// use tower_weir::{Quota, RateLimiter};
    ///
    /// let megabyte_a_second = Quota::token_bucket(1_000_000, Duration::from_secs(1)).burst(64 * 1024);
    /// let downloads = RateLimiter::builder().quota(megabyte_a_second).build()?;
    /// let body = Body::new(downloads.pace_body("alice", Body::from(vec![0; 5_000_000])));
    /// # Ok::<(), tower_weir::ConfigError>(())
    /// ```
    pub fn pace_body<B: Body>(&self, key: impl Into<Key>, body: B) -> PacedBody<B> {
        let (limiter, key) = self.caller(key);
        PacedBody { body, limiter: limiter.into_owned(), key, held: Bytes::new(), turn: None }
    }

    /// Books as much of `length` as is best asked for at once.
    fn book_portion(&self, key: &Key, length: usize) -> (usize, AcquireFuture) {
        let Engine { memory, clock, .. } = &*self.engine;
        let portion = memory.read(key, self.plan, clock.now(), Plan::portion).unwrap_or(1).min(length as u64);
        (portion as usize, self.turn(*key, portion, Duration::MAX))
    }
}

pin_project! {
    /// The body that [`RateLimiter::pace_body`] makes. It holds at most one chunk of the inner body.
    pub struct PacedBody<B> {
        #[pin]
        body: B,
        limiter: RateLimiter,
        key: Key,
        held: Bytes,
        // How many of the held bytes go when the wait ends.
        turn: Option<(usize, AcquireFuture)>,
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for PacedBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.project();
        if this.held.is_empty() {
            let Some(frame) = ready!(this.body.poll_frame(cx)) else { return Poll::Ready(None) };
            let mut frame = frame.map_err(Into::into)?.map_data(|mut data| data.copy_to_bytes(data.remaining()));
            match frame.data_mut() {
                Some(data) if !data.is_empty() => *this.held = std::mem::take(data),
                _ => return Poll::Ready(Some(Ok(frame))),
            }
        }
        loop {
            let (length, turn) = this.turn.get_or_insert_with(|| this.limiter.book_portion(this.key, this.held.len()));
            let (length, waited) = (*length, ready!(Pin::new(turn).poll(cx)));
            *this.turn = None;
            match waited {
                Ok(()) => return Poll::Ready(Some(Ok(Frame::data(this.held.split_to(length))))),
                // The quota was lowered after the portion was chosen.
                Err(refused) if refused.reason() == Reason::CostTooHigh => {}
                Err(refused) => return Poll::Ready(Some(Err(refused.into()))),
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let (inner, held, mut hint) = (self.body.size_hint(), self.held.len() as u64, SizeHint::new());
        hint.set_lower(inner.lower().saturating_add(held));
        if let Some(upper) = inner.upper() {
            hint.set_upper(upper.saturating_add(held));
        }
        hint
    }
}

impl<B> fmt::Debug for PacedBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PacedBody").field("limiter", &self.limiter).finish_non_exhaustive()
    }
}
