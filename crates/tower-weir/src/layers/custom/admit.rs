//! What a user's layer is asked, and what it answers.

use std::any::Any;
use std::fmt;
use std::pin::Pin;

use http::{HeaderName, HeaderValue};

use super::figure::Figure;
use crate::pressure::Pressure;
use crate::request::key::Key;
use crate::request::protocol::Head;
use crate::request::rejection::Rejection;

/// The part of a [`CustomLayer`](super::CustomLayer) that you write.
pub trait Admit: Any + Send + Sync {
    /// Decides whether a request goes on. It runs for each request unless the layer is off, so it must not block.
    fn admit(&self, arrival: &Arrival<'_>) -> Decision;

    /// What the console shows on this layer's card. By default there is nothing.
    fn figures(&self) -> Vec<Figure> {
        Vec::new()
    }

    /// The pressure that this layer gives or acts on. By default it is always 0.
    fn pressure(&self) -> Pressure {
        Pressure::default()
    }
}

/// A request that has reached a custom layer.
#[derive(Debug)]
pub struct Arrival<'a> {
    pub(super) head: Head<'a>,
    pub(super) key: &'a Key,
    pub(super) is_shadow: bool,
}

impl<'a> Arrival<'a> {
    /// The request, without its body.
    pub fn head(&self) -> &Head<'a> {
        &self.head
    }

    /// Who sends the request. In a layer without a key, this is `()`.
    pub fn key(&self) -> &'a Key {
        self.key
    }

    /// Whether the layer is in shadow, where a refusal is only counted and the request goes on.
    pub fn is_shadow(&self) -> bool {
        self.is_shadow
    }
}

/// What becomes of a request.
#[must_use]
pub struct Decision {
    pub(super) outcome: Outcome,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
}

pub(super) enum Outcome {
    Admit,
    Refuse(Rejection),
    Later(Pin<Box<dyn Future<Output = Decision> + Send>>),
}

impl Decision {
    /// Lets the request go on.
    pub fn admit() -> Self {
        Self { outcome: Outcome::Admit, headers: Vec::new() }
    }

    /// Refuses the request. The layer puts its own name in the rejection.
    pub fn refuse(rejection: Rejection) -> Self {
        Self { outcome: Outcome::Refuse(rejection), headers: Vec::new() }
    }

    /// Makes the request wait for a decision that takes time, such as a call to a store.
    ///
    /// The layer sets no time limit, so give the future one. The future is dropped if the caller hangs up.
    pub fn later(decision: impl Future<Output = Self> + Send + 'static) -> Self {
        Self { outcome: Outcome::Later(Box::pin(decision)), headers: Vec::new() }
    }

    /// Appends a header to the response: to the refusal, or to the inner service's response if the request is admitted.
    /// A refusal in shadow adds no header.
    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }
}

impl fmt::Debug for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.outcome {
            Outcome::Admit => f.write_str("Admit"),
            Outcome::Refuse(rejection) => f.debug_tuple("Refuse").field(rejection).finish(),
            Outcome::Later(_) => f.write_str("Later"),
        }
    }
}
