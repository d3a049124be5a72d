//! Tells a permit how its request ended, and shapes what the caller gets.

use bytes::Bytes;
use http::Response;
use http_body::Body;

use super::{BodyEnd, Gate, Permit, ResponseBody, Stay, Watcher, Watches};
use crate::protocol::{BoxError, Ending, Http, HttpClient, HttpServer, Plain, Protocol, Reply, Report};

/// A protocol in which the layer `L` can answer for a service that gives `Result<Res, E>`.
pub trait Answers<L: Gate, Res, E>: Protocol {
    type Response;
    type Error;

    fn reply(result: Result<Res, E>, permit: Option<L::Permit>) -> Result<Self::Response, Self::Error>;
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

            #[inline]
            fn reply(result: Result<Response<B>, E>, permit: Option<L::Permit>) -> Result<Self::Response, Self::Error> {
                match result {
                    Ok(response) => Ok(judge_head(response, permit)),
                    Err(error) => {
                        let error = Self::convert(error);
                        if let Some(mut permit) = permit {
                            permit.hear(&report(Self::inspect(&error)));
                        }
                        Err(error)
                    }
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

    fn reply(result: Result<Res, E>, permit: Option<L::Permit>) -> Result<Res, BoxError> {
        let result = result.map_err(Into::into);
        if let Some(mut permit) = permit {
            let ending = result.as_ref().map_or_else(|error| Ending::of_error(error.as_ref()), |_| Ending::Success);
            permit.hear(&Report { ending, reply: Some(result.as_ref()) });
        }
        result
    }

    fn refuse(refused: Self::Refused) -> Result<Res, BoxError> {
        Err(refused.into())
    }
}

#[inline]
fn report(reply: Reply<'_>) -> Report<'_, HttpServer> {
    Report { ending: reply.ending(), reply: Some(reply) }
}

#[inline]
fn judge_head<L, B>(mut response: Response<B>, permit: Option<L::Permit>) -> Response<ResponseBody<L, B>>
where
    L: Gate<Built = HttpServer>,
    B: Body,
{
    let rider = permit.and_then(|mut permit| {
        let report = report(Reply::head(&response));
        let (stay, awaits_status) = (permit.hear(&report), report.ending == Ending::StatusToCome);
        permit.decorate(response.headers_mut());
        (stay == Stay::ForBody).then(|| Rider { permit, awaits_status })
    });
    response.map(|body| ResponseBody::watched(body, rider))
}

/// A permit that stays for the body.
pub struct Rider<T: Permit<HttpServer>> {
    permit: T,
    awaits_status: bool,
}

impl<L: Gate<Built = HttpServer>> Watches for L {
    type Watcher = Rider<L::Permit>;
}

impl<T: Permit<HttpServer>> Watcher for Rider<T> {
    fn data(&mut self, _: &Bytes) {}

    fn end(mut self, end: BodyEnd<'_>) {
        if std::mem::take(&mut self.awaits_status) {
            self.permit.hear(&match end {
                BodyEnd::Trailers(trailers) => report(Reply::trailers(trailers)),
                BodyEnd::Complete | BodyEnd::Broken => Report::bare(Ending::Failure),
            });
        }
    }
}

impl<T: Permit<HttpServer>> Drop for Rider<T> {
    fn drop(&mut self) {
        // hyper and clients drop good bodies without reading them to the end.
        if self.awaits_status {
            let ending = if std::thread::panicking() { Ending::Failure } else { Ending::Success };
            self.permit.hear(&Report::bare(ending));
        }
    }
}
