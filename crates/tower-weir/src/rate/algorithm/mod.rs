//! The rate algorithms, one file each. An algorithm holds a quota's settings, and a type beside it holds what one key
//! has spent. [`Rule`](super::rule::Rule) says what their methods mean.

mod bucket;
mod calendar;
mod fixed;
mod lockout;
mod log;
mod smooth;
mod timer;
mod words;

pub(crate) use bucket::{Bucket, FineMoment, WholeBucket};
pub(crate) use fixed::{Boundary, FixedWindow, Windows};
pub(crate) use lockout::{Locked, Lockout};
pub(crate) use log::{Entries, Log};
pub(crate) use smooth::{Credit, Smooth};
pub(crate) use timer::{AFTER_RELEASE, CATCH_UP};
pub(crate) use words::Words;
