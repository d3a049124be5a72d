//! What a rate limit does around any store, in paused time.

mod carried;
mod exhausted;
mod failing;
mod limiter;
mod meter;
mod parity;
mod prepaid;
mod rebuild;
mod rejections;
mod rig;
