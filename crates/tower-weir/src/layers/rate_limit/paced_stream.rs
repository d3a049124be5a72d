//! A stream that gives its items at a limiter's pace.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};

use super::acquire::AcquireFuture;
use super::engine::Engine;
use crate::rate::plan::PlanId;
use crate::request::key::Key;

/// How often a stream that is shut out asks again.
const ASK_AGAIN: Duration = Duration::from_millis(100);

enum Stage {
    Unasked,
    Asked(AcquireFuture),
    ShutOut(Pin<Box<Sleep>>),
}

pin_project! {
    /// The stream that [`pace_stream`](super::RateLimiter::pace_stream) makes.
    ///
    /// It takes quota only after the inner stream has yielded an item, so an idle stream uses none.
    #[must_use = "streams do nothing unless polled"]
    pub struct PacedStream<S: Stream> {
        #[pin]
        stream: S,
        engine: Arc<Engine>,
        key: Key,
        plan: PlanId,
        held: Option<S::Item>,
        turn: Stage,
    }
}

impl<S: Stream> PacedStream<S> {
    pub(super) fn new(stream: S, engine: Arc<Engine>, (key, plan): (Key, PlanId)) -> Self {
        Self { stream, engine, key, plan, held: None, turn: Stage::Unasked }
    }

    /// Stops pacing. Returns the item that was waiting for quota, if any, and the rest of the stream.
    pub fn into_parts(self) -> (Option<S::Item>, S) {
        (self.held, self.stream)
    }
}

impl<S: Stream> Stream for PacedStream<S> {
    type Item = S::Item;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        if this.held.is_none() {
            let Some(item) = ready!(this.stream.poll_next(cx)) else { return Poll::Ready(None) };
            *this.held = Some(item);
        }
        loop {
            *this.turn = match this.turn {
                Stage::Unasked => {
                    Stage::Asked(AcquireFuture::new(this.engine, *this.key, *this.plan, 1, Duration::MAX))
                }
                Stage::ShutOut(pause) => {
                    ready!(pause.as_mut().poll(cx));
                    Stage::Unasked
                }
                Stage::Asked(turn) => match ready!(Pin::new(turn).poll(cx)) {
                    Ok(()) => break,
                    Err(_) => Stage::ShutOut(Box::pin(sleep(ASK_AGAIN))),
                },
            };
        }
        *this.turn = Stage::Unasked;
        Poll::Ready(this.held.take())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let ((least, most), held) = (self.stream.size_hint(), usize::from(self.held.is_some()));
        (least.saturating_add(held), most.and_then(|most| most.checked_add(held)))
    }
}

impl<S: Stream> fmt::Debug for PacedStream<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PacedStream").field("limiter", &self.engine.name).finish_non_exhaustive()
    }
}
