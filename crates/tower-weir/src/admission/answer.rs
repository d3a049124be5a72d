//! Shapes what the caller gets, in each protocol.

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body::Body;

use super::body::ResponseBody;
use super::exit::Heard;
use super::gate::Gates;
use super::passage::{Passage, Rendered};
use crate::request::protocol::{
    BoxError, Http, HttpClient, HttpServer, Plain, Protocol, Reply, ReplyOutcome, WholeReply,
};
use crate::request::rejection::{Reason, Rejection};

/// A response or an error on its way out through the gates.
pub enum Answer<Res, E> {
    Inner(Res),
    Failed(E),
    Own(Box<WholeReply>),
}

/// A protocol's errors, over a service whose errors are `E`.
pub trait Errors<E>: Protocol {
    type Error: 'static;

    fn convert(error: E) -> Self::Error;

    fn of_rejection<Res>(rejection: Rejection) -> Answer<Res, Self::Error>;

    fn of_refusal<Res>(refusal: Rendered) -> Answer<Res, Self::Error> {
        refusal.map_or_else(Self::of_rejection, |response| Answer::Own(Box::new((response, None))))
    }
}

impl<E: 'static> Errors<E> for HttpServer {
    type Error = E;

    #[inline]
    fn convert(error: E) -> E {
        error
    }

    fn of_rejection<Res>(rejection: Rejection) -> Answer<Res, E> {
        Answer::Own(Box::new((rejection.into_response_to(&HeaderMap::new()), None)))
    }
}

/// The protocols that refuse with an error.
pub trait BoxesErrors: Protocol {}

impl BoxesErrors for HttpClient {}
impl<Req: 'static, Res: 'static> BoxesErrors for Plain<Req, Res> {}

impl<P: BoxesErrors, E: Into<BoxError>> Errors<E> for P {
    type Error = BoxError;

    fn convert(error: E) -> BoxError {
        error.into()
    }

    fn of_rejection<Res>(rejection: Rejection) -> Answer<Res, BoxError> {
        Answer::Failed(rejection.into())
    }
}

/// A protocol in which the layer `L` can answer for a service that gives `Result<Res, E>`.
pub trait Answers<L: Gates, Res, E>: Errors<E> {
    type Response;

    fn heard(response: &mut Res) -> impl Heard<L::Built>;

    fn heard_error(error: &Self::Error) -> impl Heard<L::Built>;

    fn heard_own(reply: &mut WholeReply) -> impl Heard<L::Built>;

    /// The permits that stay for the body move into it.
    fn deliver(response: Res, passage: &mut Passage<L>) -> Self::Response;

    fn deliver_own(reply: WholeReply, passage: &mut Passage<L>) -> Result<Self::Response, Self::Error>;
}

impl<P: Http + Errors<E>, L: Gates<Built = HttpServer>, B: Body, E> Answers<L, Response<B>, E> for P {
    type Response = Response<ResponseBody<L, B>>;

    #[inline(always)]
    fn heard(response: &mut Response<B>) -> impl Heard<HttpServer> {
        HeardResponse(response, |body: &B| !body.is_end_stream())
    }

    fn heard_error(error: &P::Error) -> impl Heard<HttpServer> {
        Reply::failed(error)
    }

    fn heard_own((response, trailers): &mut WholeReply) -> impl Heard<HttpServer> {
        HeardResponse(response, |data: &Bytes| !data.is_empty() || trailers.is_some())
    }

    #[inline(always)]
    fn deliver(response: Response<B>, passage: &mut Passage<L>) -> Self::Response {
        let guard = passage.take_for_body();
        response.map(|body| ResponseBody::inner(body, guard))
    }

    fn deliver_own(reply: WholeReply, passage: &mut Passage<L>) -> Result<Self::Response, P::Error> {
        Ok(ResponseBody::whole(reply, passage.take_for_body()))
    }
}

/// With the test of whether it has a body.
struct HeardResponse<'a, B, F>(&'a mut Response<B>, F);

impl<B, F: Fn(&B) -> bool> Heard<HttpServer> for HeardResponse<'_, B, F> {
    #[inline(always)]
    fn reply(&self) -> Option<Reply<'_>> {
        Some(Reply::head(self.0))
    }

    #[inline(always)]
    fn judge(&self) -> ReplyOutcome {
        Reply::head(self.0).judge()
    }

    #[inline(always)]
    fn headers_mut(&mut self) -> Option<&mut HeaderMap> {
        Some(self.0.headers_mut())
    }

    fn has_body(&self) -> bool {
        self.1(self.0.body())
    }
}

impl Heard<HttpServer> for Reply<'_> {
    fn reply(&self) -> Option<Reply<'_>> {
        Some(*self)
    }

    fn judge(&self) -> ReplyOutcome {
        Reply::judge(self)
    }
}

impl<L: Gates<Built = Self>, Req: 'static, Res: 'static, E: Into<BoxError>> Answers<L, Res, E> for Plain<Req, Res> {
    type Response = Res;

    fn heard(response: &mut Res) -> impl Heard<Self> {
        Some(Ok(&*response))
    }

    fn heard_error(error: &BoxError) -> impl Heard<Self> {
        Some(Err(error))
    }

    fn heard_own(_: &mut WholeReply) -> impl Heard<Self> {
        None
    }

    fn deliver(response: Res, _: &mut Passage<L>) -> Res {
        response
    }

    /// No layer writes a reply for a plain service.
    fn deliver_own(_: WholeReply, _: &mut Passage<L>) -> Result<Res, BoxError> {
        Err(Rejection::new(Reason::Misconfigured).into())
    }
}

impl<Req: 'static, Res: 'static> Heard<Plain<Req, Res>> for Option<Result<&Res, &BoxError>> {
    fn reply(&self) -> Option<Result<&Res, &BoxError>> {
        *self
    }

    fn judge(&self) -> ReplyOutcome {
        self.and_then(Result::err).map_or(ReplyOutcome::Success, |error| ReplyOutcome::of_error(&**error))
    }
}
