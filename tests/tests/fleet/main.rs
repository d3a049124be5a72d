//! What a rate limit does around any store, in paused time.

mod exhausted;
mod failing;
mod limiter;

mod parity;
mod rebuild;
mod rejections;
mod rig;
