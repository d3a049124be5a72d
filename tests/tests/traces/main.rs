//! Replays what four other limiters answered. `tests/traces/README.md` describes the files.

mod breaker;
mod governor;
mod guava;
mod nginx;
mod scenario;
