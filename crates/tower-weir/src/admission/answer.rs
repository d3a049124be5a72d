//! Tells a permit how its request ended, and shapes what the caller gets.

use std::task::{Poll, ready};

use bytes::Bytes;
use http::Response;
use http_body::Body;

use super::{BodyEnd, Gate, Permit, ResponseBody, Stay, Watcher, Watches};
use crate::request::protocol::{
    Blame, BoxError, Http, HttpClient, HttpServer, Judgement, Plain, Protocol, Reply, ReplyOutcome, Report,
};

/// A protocol in which the layer `L` can answer for a service that gives `Result<Res, E>`.
pub trait Answers<L: Gate, Res, E>: Protocol {
    type Response;
    type Error;

    /// Takes the permit, which is borrowed only so that it need not be moved.
    fn reply(polled: Poll<Result<Res, E>>, permit: &mut Option<L::Permit>)
    -> Poll<Result<Self::Response, Self::Error>>;
    fn refuse(refused: Self::Refused) -> Result<Self::Response, Self::Error>;
}

macro_rules! http_answers {
    ($protocol:ty) => {
        impl<L: Gate<Built = HttpServer>, B: Body, E> Answers<L, Response<B>, E> for $protocol
        where
            Self: Http<E>,
        {
            type Response = Response<ResponseBody<L, B>>;
            type Error = <Self as Http<E>>::Error;

            #[inline(always)]
            fn reply(
                mut polled: Poll<Result<Response<B>, E>>,
                permit: &mut Option<L::Permit>,
            ) -> Poll<Result<Self::Response, Self::Error>> {
                // Judged where it lies, so that a response is moved only once.
                let guard = match &mut polled {
                    Poll::Ready(Ok(response)) => judge_head(response, permit),
                    _ => None,
                };
                match polled {
                    Poll::Ready(Ok(response)) => Poll::Ready(Ok(response.map(|body| ResponseBody::inner(body, guard)))),
                    Poll::Ready(Err(error)) => {
                        let error = Self::convert(error);
                        if let Some(mut permit) = permit.take() {
                            permit.hear(&report(Self::inspect(&error)));
                        }
                        Poll::Ready(Err(error))
                    }
                    Poll::Pending => Poll::Pending,
                }
            }

            fn refuse(refused: Self::Refused) -> Result<Self::Response, Self::Error> {
                Ok(Self::deliver(refused)?.map(|data| ResponseBody::whole(data, None)))
            }
        }
    };
}

http_answers!(HttpServer);
http_answers!(HttpClient);

impl<L: Gate<Built = Self>, Req: 'static, Res: 'static, E: Into<BoxError>> Answers<L, Res, E> for Plain<Req, Res> {
    type Response = Res;
    type Error = BoxError;

    fn reply(polled: Poll<Result<Res, E>>, permit: &mut Option<L::Permit>) -> Poll<Result<Res, BoxError>> {
        let result = ready!(polled).map_err(Into::into);
        if let Some(mut permit) = permit.take() {
            let judgement = result.as_ref().err().map_or(Judgement::SUCCESS, |error| Judgement::of_error(&**error));
            permit.hear(&Report::new(judgement, Some(result.as_ref())));
        }
        Poll::Ready(result)
    }

    fn refuse(refused: Self::Refused) -> Result<Res, BoxError> {
        Err(refused.into())
    }
}

#[inline]
fn report(reply: Reply<'_>) -> Report<'_, HttpServer> {
    Report::new(reply.judge(), Some(reply))
}

#[inline(always)]
fn judge_head<T: Permit<HttpServer>, B: Body>(
    response: &mut Response<B>,
    place: &mut Option<T>,
) -> Option<Box<BodyGuard<T>>> {
    let permit = place.as_mut()?;
    if !permit.listens() {
        *place = None;
        return None;
    }
    let report = report(Reply::head(response));
    let (stay, awaits_status) = (permit.hear(&report), report.outcome == ReplyOutcome::StatusToCome);
    permit.decorate(response.headers_mut());
    if stay == Stay::ForBody {
        return place
            .take()
            .and_then(|permit| Box::new(BodyGuard { permit, awaits_status }).unless_over(response.body()));
    }
    *place = None;
    None
}

/// A permit that stays for the body.
pub struct BodyGuard<T: Permit<HttpServer>> {
    permit: T,
    awaits_status: bool,
}

impl<L: Gate<Built = HttpServer>> Watches for L {
    type Watcher = Box<BodyGuard<L::Permit>>;
}

impl<T: Permit<HttpServer>> Watcher for Box<BodyGuard<T>> {
    fn data(&mut self, _: &Bytes) {}

    fn end(mut self, end: BodyEnd<'_>) {
        if std::mem::take(&mut self.awaits_status) {
            self.permit.hear(&match end {
                BodyEnd::Trailers(trailers) => report(Reply::trailers(trailers)),
                BodyEnd::Complete | BodyEnd::Broken => Report::new(Judgement::failure(Blame::Backend), None),
            });
        } else if matches!(end, BodyEnd::Broken) {
            self.permit.hear_broken_body();
        }
    }
}

impl<T: Permit<HttpServer>> Drop for BodyGuard<T> {
    fn drop(&mut self) {
        // hyper and clients drop good bodies without reading them to the end.
        if self.awaits_status {
            let panics = std::thread::panicking();
            let judgement = if panics { Judgement::failure(Blame::Backend) } else { Judgement::SUCCESS };
            self.permit.hear(&Report::new(judgement, None));
        }
    }
}
