//! One request: what it asks for, what the backend will do with it, and how its caller behaves.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::time::Duration;

use futures_util::FutureExt;
use http::{Method, Request};
use http_body_util::BodyExt;
use tokio::time::{Instant, sleep, timeout};
use tower::Service;
use tower_weir::{Deadline, Priority};

use crate::chance::Chance;
use crate::settings::{KEYS, PRIORITIES};
use crate::tap::Stack;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Script {
    pub(crate) id: usize,
    pub(crate) key: Option<u64>,
    pub(crate) priority: Priority,
    pub(crate) cost: u64,
    pub(crate) deadline: Option<Duration>,
    pub(crate) is_grpc: bool,
    pub(crate) takes: Duration,
    /// `None` for a reply without a body.
    pub(crate) body_takes: Option<Duration>,
    pub(crate) fault: Option<Fault>,
    pub(crate) manner: Manner,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    BadStatus,
    Error,
    BrokenBody,
    PanicsInClosure,
    PanicsInCall,
    PanicsInFuture,
    PanicsInBody,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Manner {
    Patient,
    NeverPolls,
    /// Drops whatever it has by then: a waiter, a running call or a body.
    LeavesAfter(Duration),
    DropsBodyUnread,
    /// Stops polling for a while, as a caller on a busy runtime does. With no `after`, even before its first poll.
    Stalls {
        after: Option<Duration>,
        time: Duration,
    },
    StallsInBody(Duration),
}

/// The payload of a panic that the script asked for.
struct Scripted;

impl Script {
    /// A request that all goes well with.
    pub(crate) fn plain(key: u64, takes: Duration) -> Self {
        Self {
            id: 0,
            key: Some(key),
            priority: Priority::BACKGROUND,
            cost: 1,
            deadline: None,
            is_grpc: false,
            takes,
            body_takes: None,
            fault: None,
            manner: Manner::Patient,
        }
    }

    pub(crate) fn random(chance: &mut Chance, id: usize, faults_one_in: u32) -> Self {
        use Fault::*;
        let panics = [PanicsInClosure, PanicsInCall, PanicsInFuture, PanicsInBody];
        Self {
            id,
            key: (!chance.one_in(40)).then(|| chance.0.u8(..KEYS).min(chance.0.u8(..KEYS)).into()),
            priority: chance.pick(&PRIORITIES),
            cost: chance.sometimes(4, |chance| chance.0.u64(0..5)).unwrap_or(1),
            deadline: chance.sometimes(5, Chance::time),
            is_grpc: chance.one_in(4),
            takes: if chance.one_in(5) { Duration::ZERO } else { chance.time().min(chance.time()) },
            body_takes: chance.sometimes(2, Chance::time),
            fault: chance.sometimes(faults_one_in, |chance| match chance.one_in(4) {
                true => chance.pick(&panics),
                false => chance.pick(&[BadStatus, Error, BrokenBody]),
            }),
            manner: match chance.0.u8(..16) {
                0 => Manner::NeverPolls,
                1..=3 => Manner::LeavesAfter(chance.time()),
                4 => Manner::DropsBodyUnread,
                5 => Manner::Stalls { after: chance.sometimes(2, Chance::time), time: chance.time() },
                6 => Manner::StallsInBody(chance.time()),
                _ => Manner::Patient,
            },
        }
    }

    pub(crate) fn panic_at(self, point: Fault) -> Self {
        if self.fault == Some(point) {
            // Unlike `panic!`, this prints nothing.
            resume_unwind(Box::new(Scripted));
        }
        self
    }

    pub(crate) fn request(self) -> Request<()> {
        let mut request = Request::builder().uri(format!("/{}", self.id % 3)).extension(self);
        if self.is_grpc {
            request = request.method(Method::POST).header("content-type", "application/grpc");
        }
        if let Some(time) = self.deadline {
            request = request.extension(Deadline::at(Instant::now() + time));
        }
        request.body(()).expect("a valid request")
    }

    /// Plays the caller's part. Only a panic that is not in the script comes out.
    pub(crate) async fn play(self, stack: Stack) {
        match AssertUnwindSafe(self.call(stack)).catch_unwind().await {
            Err(payload) if !payload.is::<Scripted>() => resume_unwind(payload),
            _ => {}
        }
    }

    async fn call(self, mut stack: Stack) {
        let mut exchange = {
            let reply = stack.call(self.request());
            Box::pin(async move {
                let Ok(response) = reply.await else { return };
                match self.manner {
                    Manner::DropsBodyUnread => return,
                    Manner::StallsInBody(time) => sleep(time).await,
                    _ => {}
                }
                _ = response.into_body().collect().await;
            })
        };
        match self.manner {
            Manner::NeverPolls => {}
            Manner::LeavesAfter(time) => _ = timeout(time, exchange).await,
            Manner::Stalls { after, time } => {
                if let Some(after) = after
                    && timeout(after, &mut exchange).await.is_ok()
                {
                    return;
                }
                sleep(time).await;
                exchange.await;
            }
            _ => exchange.await,
        }
    }
}
