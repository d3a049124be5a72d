//! The gate around a user's decision.

use std::any::Any;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::admit::{Admit, Arrival, Decision, Outcome};
use super::figure::Figure;
use crate::admission::{Common, Gate, Handle, Mode, Verdict, layer};
use crate::base::clock::Now;
use crate::pressure::Pressure;
use crate::request::key::Keying;
use crate::request::protocol::{Protocol, Refusal};
use crate::stats::Stats;

layer!(
    /// A layer that admits the requests that your [`Admit`] does. The [module](crate::custom) has an example.
    CustomLayer, Custom, State
);

#[doc(hidden)]
pub struct State<P: Protocol> {
    pub(super) common: Common,
    pub(super) keying: Keying<P>,
    pub(super) decision: Box<dyn Admit>,
}

/// The headers for the response to an admitted request.
#[doc(hidden)]
pub struct ResponseHeaders(Vec<(HeaderName, HeaderValue)>);

impl<P: Protocol> Handle for State<P> {
    #[inline(always)]
    fn common(&self) -> &Common {
        &self.common
    }
}

impl<P: Protocol> Gate<P> for State<P> {
    type Permit = Box<ResponseHeaders>;

    fn keying(&self) -> Option<&Keying<P>> {
        self.keying.is_keyed().then_some(&self.keying)
    }

    fn admit(&self, head: &P::Head<'_>, mode: Mode, _: &Now) -> Verdict<Self::Permit> {
        let read = self.keying.read(head);
        match (self.keying.key_in(&read, &self.common.name), P::as_http(head)) {
            (Ok(Some(key)), Some(head)) => {
                verdict(self.decision.admit(&Arrival { head, key, is_shadow: mode == Mode::Shadow }))
            }
            (Ok(_), _) => Verdict::Go(None),
            (Err(reason), _) => Verdict::no(reason),
        }
    }

    fn decorate(&self, permit: &mut Self::Permit, headers: &mut HeaderMap) {
        permit.0.drain(..).for_each(|(name, value)| _ = headers.try_append(name, value));
    }
}

fn verdict(Decision { outcome, mut headers }: Decision) -> Verdict<Box<ResponseHeaders>> {
    match outcome {
        Outcome::Admit => Verdict::Go((!headers.is_empty()).then(|| Box::new(ResponseHeaders(headers)))),
        Outcome::Refuse(rejection) => Verdict::No(Refusal { headers, ..rejection.into() }),
        Outcome::Later(decision) => Verdict::Wait(Box::pin(async move {
            let mut decision = decision.await;
            headers.append(&mut decision.headers);
            match verdict(Decision { headers, ..decision }) {
                Verdict::Go(permit) => Ok(permit),
                Verdict::No(refusal) => Err(refusal),
                Verdict::Wait(later) => later.await,
            }
        })),
    }
}

impl<P: Protocol> CustomLayer<P> {
    /// The layer's counts.
    pub fn stats(&self) -> Stats {
        self.state.common.counters.snapshot()
    }

    /// What the layer is, in the words that were given to [`builder`](CustomLayer::builder).
    pub fn kind(&self) -> &'static str {
        self.state.common.subject().kind
    }

    /// The present readings from [`Admit::figures`].
    pub fn figures(&self) -> Vec<Figure> {
        self.state.decision.figures()
    }

    /// The pressure from [`Admit::pressure`].
    pub fn pressure(&self) -> Pressure {
        self.state.decision.pressure()
    }

    /// The decision that the layer was built with, if it is an `A`.
    pub fn decision<A: Admit>(&self) -> Option<&A> {
        <dyn Any>::downcast_ref(&*self.state.decision)
    }
}
