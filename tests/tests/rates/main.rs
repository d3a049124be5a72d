//! Rate limits, keys and the leaky queue.

mod arithmetic;
mod billing;
mod calendar;
mod changes;
mod conversions;
mod forgetting;
mod headers;
mod inspecting;
mod keys;
mod leaky_queue;
mod lockout;
mod models;
mod naming;
mod pacing;
mod peers;
mod plans;
mod precision;
mod proxies;
mod races;
mod ranges;
mod refunds;
mod settings;
mod support;
mod table;
mod waiting;
