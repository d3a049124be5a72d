//! Shapes what the caller gets, in each protocol.

use std::any::Any;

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

    fn heard(answer: &mut Answer<Res, Self::Error>) -> &mut impl Heard<L::Built>;

    /// The permits that stay for the body move into it.
    fn deliver(answer: Answer<Res, Self::Error>, passage: &mut Passage<L>) -> Result<Self::Response, Self::Error>;
}

impl<P: Http + Errors<E>, L: Gates<Built = HttpServer>, B: Body, E> Answers<L, Response<B>, E> for P {
    type Response = Response<ResponseBody<L, B>>;

    #[inline(always)]
    fn heard(answer: &mut Answer<Response<B>, P::Error>) -> &mut impl Heard<HttpServer> {
        answer
    }

    #[inline(always)]
    fn deliver(answer: Answer<Response<B>, P::Error>, passage: &mut Passage<L>) -> Result<Self::Response, P::Error> {
        match answer {
            Answer::Inner(response) => Ok(response.map(|body| ResponseBody::inner(body, passage))),
            Answer::Failed(error) => Err(error),
            Answer::Own(reply) => Ok(ResponseBody::whole(reply, passage)),
        }
    }
}

impl<B: Body, E: 'static> Heard<HttpServer> for Answer<Response<B>, E> {
    #[inline(always)]
    fn reply(&self) -> Option<Reply<'_>> {
        Some(match self {
            Self::Inner(response) => Reply::head(response),
            Self::Failed(error) => Reply::failed(error as &dyn Any),
            Self::Own(reply) => Reply::head(&reply.0),
        })
    }

    #[inline(always)]
    fn judge(&self) -> ReplyOutcome {
        self.reply().map_or(ReplyOutcome::Success, |reply| reply.judge())
    }

    #[inline(always)]
    fn headers_mut(&mut self) -> Option<&mut HeaderMap> {
        match self {
            Self::Inner(response) => Some(response.headers_mut()),
            Self::Failed(_) => None,
            Self::Own(reply) => Some(reply.0.headers_mut()),
        }
    }

    fn has_body(&self) -> bool {
        match self {
            Self::Inner(response) => !response.body().is_end_stream(),
            Self::Failed(_) => false,
            Self::Own(reply) => !reply.0.body().is_empty() || reply.1.is_some(),
        }
    }
}

impl<L: Gates<Built = Self>, Req: 'static, Res: 'static, E: Into<BoxError>> Answers<L, Res, E> for Plain<Req, Res> {
    type Response = Res;

    fn heard(answer: &mut Answer<Res, BoxError>) -> &mut impl Heard<Self> {
        answer
    }

    fn deliver(answer: Answer<Res, BoxError>, _: &mut Passage<L>) -> Result<Res, BoxError> {
        match answer {
            Answer::Inner(response) => Ok(response),
            Answer::Failed(error) => Err(error),
            // No layer writes a reply for a plain service.
            Answer::Own(_) => Err(Rejection::new(Reason::Misconfigured).into()),
        }
    }
}

impl<Req: 'static, Res: 'static> Heard<Plain<Req, Res>> for Answer<Res, BoxError> {
    fn reply(&self) -> Option<Result<&Res, &BoxError>> {
        match self {
            Self::Inner(response) => Some(Ok(response)),
            Self::Failed(error) => Some(Err(error)),
            Self::Own(_) => None,
        }
    }

    fn judge(&self) -> ReplyOutcome {
        if let Self::Failed(error) = self { ReplyOutcome::of_error(&**error) } else { ReplyOutcome::Success }
    }
}
