//! The retry policy's settings.

use std::fmt;
use std::time::Duration;

use tower::retry::budget::TpsBudget;

use super::policy::{RetryPolicy, Settings};
use crate::base::config::{ConfigError, Subject};
use crate::request::protocol::Head;

const SUBJECT: Subject<'static> = Subject { kind: "client policy", name: "retry" };
const MOST_ATTEMPTS: u32 = 100;
const BUDGET_WINDOW: Duration = Duration::from_secs(10);
const SMALLEST_SHARE: f64 = 0.001;
const MOST_PER_SECOND: u32 = 100_000;

/// Returns whether HTTP allows this request to run twice: its method is idempotent, or it has an `Idempotency-Key`
/// header.
pub fn is_idempotent(head: &Head<'_>) -> bool {
    let is_blank = |key: &[u8]| matches!(key.trim_ascii(), b"" | b"\"\"");
    head.method().is_idempotent() || head.headers().get("idempotency-key").is_some_and(|key| !is_blank(key.as_bytes()))
}

/// Builds a [`RetryPolicy`]. Every setting has a default.
#[must_use]
pub struct RetryBuilder {
    settings: Settings,
    budget_share: f64,
    budget_per_second: u32,
}

impl RetryPolicy {
    /// Returns a builder for a retry policy.
    pub fn builder() -> RetryBuilder {
        let settings = Settings {
            max_attempts: 3,
            backoff: Duration::from_millis(100),
            max_wait: Duration::from_secs(10),
            max_body_bytes: 64 * 1024,
            trusts_refusals: false,
            is_repeatable: Box::new(is_idempotent),
        };
        RetryBuilder { settings, budget_share: 0.1, budget_per_second: 1 }
    }
}

impl RetryBuilder {
    /// Sets the most times that one request is sent, including the first, from 1 to 100. The default is 3.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.settings.max_attempts = attempts;
        self
    }

    /// Sets the wait before the first retry, which doubles for each further retry. The default is 100 ms.
    ///
    /// Each actual wait is random, between half and all of that value.
    pub fn backoff(mut self, first: Duration) -> Self {
        self.settings.backoff = first;
        self
    }

    /// Sets the longest wait before a retry. The default is 10 s. If the server asks for a longer wait, the request is
    /// not retried.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.settings.max_wait = wait;
        self
    }

    /// Limits retries to `share` of the calls in the last 10 s, plus `per_second` each second so that a quiet client
    /// can retry too. The defaults are 0.1 and 1.
    ///
    /// `share` must be 0, or from 0.001 to 1. It is rounded down to one retry in a whole number of calls, so 0.3
    /// becomes one in four. `per_second` may be at most 100,000.
    pub fn budget(mut self, share: f64, per_second: u32) -> Self {
        (self.budget_share, self.budget_per_second) = (share, per_second);
        self
    }

    /// Sets how many bytes of a request's body are kept for a retry. The default is 64 KiB. A request that has sent
    /// more is not retried.
    pub fn max_body_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_body_bytes = bytes;
        self
    }

    /// Sets a closure that decides which requests are safe to run twice. It replaces the default, [`is_idempotent`].
    pub fn repeatable_if(mut self, rule: impl Fn(&Head<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.settings.is_repeatable = Box::new(rule);
        self
    }

    /// Also retries requests that are not repeatable, when the server refused them and said when to retry. This is off
    /// by default.
    ///
    /// It treats a 429 or 503 with `Retry-After`, or gRPC pushback, as proof that the server did no work. That is true
    /// of this crate's layers. It is not true of a handler that passes on a refusal after doing half of its job. Nor is
    /// it safe if redirects are followed inside this layer, because the refusal may then belong to the second request.
    pub fn trust_refusals(mut self) -> Self {
        self.settings.trusts_refusals = true;
        self
    }

    /// Builds the policy, or returns an error if a setting is invalid. All clones of the policy share one retry budget.
    pub fn build(self) -> Result<RetryPolicy, ConfigError> {
        let attempts = self.settings.max_attempts;
        if !(1..=MOST_ATTEMPTS).contains(&attempts) {
            let problem = format_args!("({attempts}) is out of range; give 1 to {MOST_ATTEMPTS}, counting the first");
            return Err(SUBJECT.error("max_attempts", problem));
        }
        SUBJECT.not_zero("backoff", self.settings.backoff)?;
        SUBJECT.not_zero("max_wait", self.settings.max_wait)?;
        let budget = self.checked_budget()?;
        Ok(RetryPolicy::new(self.settings, budget))
    }

    fn checked_budget(&self) -> Result<TpsBudget, ConfigError> {
        let (share, per_second) = (self.budget_share, self.budget_per_second);
        if !(share == 0.0 || (SMALLEST_SHARE..=1.0).contains(&share)) || per_second > MOST_PER_SECOND {
            let mend = format_args!("a share of 0 or {SMALLEST_SHARE} to 1, and at most {MOST_PER_SECOND} a second");
            return Err(SUBJECT.error("budget", format_args!("({share}, {per_second}) is out of range; give {mend}")));
        }
        // tower truncates the share's inverse, which would allow too much. Aim at the middle of the next whole number.
        let share = 1.0 / ((1.0 / share - 1e-9).ceil() + 0.5);
        Ok(TpsBudget::new(BUDGET_WINDOW, per_second, share as f32))
    }
}

impl fmt::Debug for RetryBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryBuilder").field("max_attempts", &self.settings.max_attempts).finish_non_exhaustive()
    }
}
