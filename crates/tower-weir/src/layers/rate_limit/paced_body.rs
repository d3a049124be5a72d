//! A body that gives its bytes at a limiter's pace.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::acquire::AcquireFuture;
use super::engine::Engine;
use crate::rate::plan::{Plan, PlanId};
use crate::request::key::Key;
use crate::request::protocol::BoxError;
use crate::request::rejection::Reason;

pin_project! {
    /// The body that [`pace_body`](super::RateLimiter::pace_body) makes. It holds at most one chunk of the inner body.
    pub struct PacedBody<B> {
        #[pin]
        body: B,
        engine: Arc<Engine>,
        key: Key,
        plan: PlanId,
        held: Bytes,
        // How many of the held bytes go when the wait ends.
        turn: Option<(usize, AcquireFuture)>,
    }
}

impl<B> PacedBody<B> {
    pub(super) fn new(body: B, engine: Arc<Engine>, (key, plan): (Key, PlanId)) -> Self {
        Self { body, engine, key, plan, held: Bytes::new(), turn: None }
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
            let (length, turn) = this.turn.get_or_insert_with(|| {
                let portion = this.engine.memory.read(this.key, *this.plan, this.engine.clock.now(), Plan::portion);
                let portion = portion.unwrap_or(1).min(this.held.len() as u64);
                (portion as usize, AcquireFuture::new(this.engine, *this.key, *this.plan, portion, Duration::MAX))
            });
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
        f.debug_struct("PacedBody").field("limiter", &self.engine.name).finish_non_exhaustive()
    }
}
