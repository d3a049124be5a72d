//! A request body that can be sent again.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use http_body::{Body, Frame, SizeHint};
use parking_lot::{Mutex, MutexGuard};

use crate::request::protocol::BoxError;

/// Keeping a chunk costs about this much, however short it is.
const SMALLEST_CHARGE: usize = 64;

#[derive(Clone)]
enum Piece {
    Data(Bytes),
    Trailers(HeaderMap),
}

/// What the attempts of one request share.
struct Recording<B> {
    /// `None` while an attempt polls it, since the user's body must not run under the lock.
    source: Option<Pin<Box<B>>>,
    has_ended: bool,
    pieces: VecDeque<Piece>,
    /// The bytes that may still be kept, or `None` once the body has outgrown its limit.
    room: Option<usize>,
    /// False once a piece is gone for good, or the source has failed.
    is_whole: bool,
    /// Only this attempt may read. An earlier one can live on in its connection's task.
    attempt: u32,
    /// Whether this attempt has read from the body or found it empty, as a connection does when it sends a request.
    was_read: bool,
    reader: Option<Waker>,
}

impl<B> Recording<B> {
    fn record(&mut self, piece: Piece) {
        let charge = if let Piece::Data(data) = &piece { data.len().max(SMALLEST_CHARGE) } else { 0 };
        self.room = self.room.and_then(|room| room.checked_sub(charge));
        self.pieces.push_back(piece);
    }

    /// The piece at `position`, which moves on. Past the limit, what has been read is let go.
    fn next(&mut self, position: &mut usize) -> Option<Piece> {
        let piece = self.pieces.get(*position)?.clone();
        *position += 1;
        if self.room.is_none() {
            self.pieces.drain(..std::mem::take(position));
            self.is_whole = false;
        }
        Some(piece)
    }
}

/// A request body that keeps a copy of what it has sent, up to a limit, so that a retry can send it again.
///
/// It streams like the body that it wraps, and does not read ahead. A retry sends the copy and then continues with the
/// rest of the body. A body that exceeds the limit is still sent in full, but its request is not retried.
pub struct ReplayBody<B> {
    recording: Arc<Mutex<Recording<B>>>,
    /// The least and the most bytes of the whole body.
    whole_size: (u64, Option<u64>),
    attempt: u32,
    position: usize,
    bytes_sent: u64,
}

impl<B: Body> ReplayBody<B> {
    /// Wraps `body`, and keeps up to `max_bytes` of it for retries. Each chunk counts as at least 64 bytes.
    ///
    /// You need this only if you pass a [`RetryPolicy`](super::RetryPolicy) to `tower::retry`. When you use the policy
    /// as a layer, it wraps bodies itself.
    pub fn new(body: B, max_bytes: usize) -> Self {
        let whole_size = (body.size_hint().lower(), body.size_hint().upper());
        let recording = Recording {
            has_ended: body.is_end_stream(),
            source: Some(Box::pin(body)),
            pieces: VecDeque::new(),
            room: Some(max_bytes),
            is_whole: true,
            attempt: 0,
            was_read: false,
            reader: None,
        };
        Self { recording: Arc::new(Mutex::new(recording)), whole_size, attempt: 0, position: 0, bytes_sent: 0 }
    }
}

impl<B> ReplayBody<B> {
    /// A body for the next attempt, which must [`take_over`](Self::take_over) before it is read.
    pub(super) fn spare(&self) -> Self {
        let (recording, whole_size) = (self.recording.clone(), self.whole_size);
        Self { recording, whole_size, attempt: self.attempt, position: 0, bytes_sent: 0 }
    }

    pub(super) fn can_replay(&self) -> bool {
        self.recording.lock().is_whole
    }

    /// Whether the latest attempt may have been sent, whatever its error says.
    pub(super) fn may_have_been_sent(&self, headers: &HeaderMap) -> bool {
        // A connection never reads a stream that is declared to be empty, so nothing tells whether that was sent.
        let length = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.trim().parse().ok());
        let recording = self.recording.lock();
        recording.was_read || (length.or(self.whole_size.1) == Some(0) && !recording.has_ended)
    }

    /// Cuts off the earlier attempt, unless the body can no longer be replayed.
    pub(super) fn take_over(&mut self) -> bool {
        let mut recording = self.recording.lock();
        if !recording.is_whole {
            return false;
        }
        recording.attempt += 1;
        recording.was_read = false;
        self.attempt = recording.attempt;
        wake_reader(recording);
        true
    }
}

fn wake_reader<B>(mut recording: MutexGuard<'_, Recording<B>>) {
    let reader = recording.reader.take();
    drop(recording);
    if let Some(reader) = reader {
        reader.wake();
    }
}

fn piece_of(frame: Frame<impl Buf>) -> Option<Piece> {
    match frame.into_data() {
        Ok(mut data) => Some(Piece::Data(data.copy_to_bytes(data.remaining()))),
        Err(frame) => frame.into_trailers().ok().map(Piece::Trailers),
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for ReplayBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        loop {
            let mut recording = this.recording.lock();
            if recording.attempt != this.attempt {
                return Poll::Ready(Some(Err("a retry has taken over this request's body".into())));
            }
            recording.was_read = true;
            match recording.next(&mut this.position) {
                Some(Piece::Data(data)) => {
                    this.bytes_sent += data.len() as u64;
                    return Poll::Ready(Some(Ok(Frame::data(data))));
                }
                Some(Piece::Trailers(trailers)) => return Poll::Ready(Some(Ok(Frame::trailers(trailers)))),
                None if recording.has_ended => return Poll::Ready(None),
                None => recording.reader = Some(cx.waker().clone()),
            }
            let Some(mut source) = recording.source.take() else { return Poll::Pending };
            drop(recording);

            let polled = source.as_mut().poll_frame(cx).map_ok(piece_of).map_err(Into::into);
            let has_ended = matches!(polled, Poll::Ready(None)) || source.is_end_stream();

            let mut recording = this.recording.lock();
            let outcome = match polled {
                Poll::Ready(Some(Err(error))) => {
                    recording.is_whole = false;
                    Some(Poll::Ready(Some(Err(error))))
                }
                Poll::Ready(piece) => {
                    piece.into_iter().flatten().flatten().for_each(|piece| recording.record(piece));
                    recording.has_ended = has_ended;
                    None
                }
                Poll::Pending => Some(Poll::Pending),
            };
            recording.source = Some(source);
            if recording.attempt != this.attempt {
                if matches!(outcome, Some(Poll::Ready(_))) {
                    // The retry that took over meanwhile must fail too, and not send a body that is cut short.
                    recording.attempt += 1;
                }
                wake_reader(recording);
            } else if let Some(outcome) = outcome {
                return outcome;
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        let mut recording = self.recording.lock();
        let is_over =
            recording.attempt == self.attempt && recording.has_ended && self.position >= recording.pieces.len();
        // An empty body is never polled, so this is the only sign that its request went out.
        recording.was_read |= is_over;
        is_over
    }

    fn size_hint(&self) -> SizeHint {
        let ((lower, upper), mut left) = (self.whole_size, SizeHint::new());
        left.set_lower(lower.saturating_sub(self.bytes_sent));
        if let Some(upper) = upper {
            left.set_upper(upper.saturating_sub(self.bytes_sent));
        }
        left
    }
}

impl<B> fmt::Debug for ReplayBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplayBody").field("bytes_sent", &self.bytes_sent).finish_non_exhaustive()
    }
}
