//! How to read a request, refuse it and judge a reply, for HTTP, gRPC and plain services.

#![allow(missing_debug_implementations, reason = "only sealed traits can name the types that lack it")]

mod blame;
mod caller;
mod delay;
mod flavor;
pub(crate) mod grpc;
mod head;
mod kinds;
mod refusal;
mod render;
mod reply;
mod upload;

pub(crate) use blame::Blame;
pub(crate) use caller::{Caller, FAIR_TIME};
pub(crate) use delay::Delay;
pub(crate) use flavor::Flavor;
pub use head::Head;
pub(crate) use kinds::{HeadFn, Http, Reads, Report};
pub use kinds::{HttpClient, HttpServer, Plain, Protocol};
pub(crate) use refusal::{Later, Refusal, WholeReply};
pub(crate) use render::Style;
pub use reply::Reply;
pub(crate) use reply::{BoxError, ReplyOutcome};
pub use upload::{Upload, watch_upload};
