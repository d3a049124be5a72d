//! `RateLimit` and `RateLimit-Policy`, as in draft-ietf-httpapi-ratelimit-headers-10, and the older `X-RateLimit-*`.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};

use crate::base::clock::{Moment, whole_seconds};
use crate::rate::plan::QuotaStatus;

const RATE_LIMIT: HeaderName = HeaderName::from_static("ratelimit");
const POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const LEGACY_LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const LEGACY_REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const LEGACY_RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");
/// A structured field's integer has at most 15 digits (RFC 9651).
const MAX_INTEGER: u64 = 999_999_999_999_999;

pub(super) type Headers = Vec<(HeaderName, HeaderValue)>;

/// The format of the `X-RateLimit-Reset` header. It has no standard, so choose the one that your clients expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LegacyReset {
    /// The number of seconds until more quota is available, as Envoy sends it.
    SecondsLeft,
    /// The Unix time, in seconds, at which more quota is available.
    UnixTime,
}

/// A structured list whose members are named after the quotas.
struct List(Vec<u8>);

impl List {
    /// One quota has the limit's name. Several add their window, and their position if that is not enough.
    fn member(&mut self, name: &str, index: usize, statuses: &[QuotaStatus]) {
        self.0.extend_from_slice(if index == 0 { b"\"" } else { b", \"" });
        self.0.extend_from_slice(name.as_bytes());
        if statuses.len() > 1 {
            let seconds = window(&statuses[index]);
            self.number("-", seconds);
            self.0.push(b's');
            if statuses[..index].iter().any(|earlier| window(earlier) == seconds) {
                self.number("-", index as u64 + 1);
            }
        }
        self.0.push(b'"');
    }

    fn number(&mut self, prefix: &str, number: u64) {
        self.0.extend_from_slice(prefix.as_bytes());
        self.0.extend_from_slice(itoa::Buffer::new().format(number.min(MAX_INTEGER)).as_bytes());
    }
}

fn window(status: &QuotaStatus) -> u64 {
    whole_seconds(status.quota.period())
}

/// The window is whole seconds, so a period that is not gets the count that keeps its rate.
fn count(status: &QuotaStatus) -> u64 {
    let (count, period) = (status.quota.count(), status.quota.period());
    match period.subsec_nanos() {
        0 => count,
        _ => (count as f64 * window(status) as f64 / period.as_secs_f64()) as u64,
    }
}

pub(super) fn render(
    name: &str,
    statuses: &[QuotaStatus],
    retry_after: Option<Duration>,
    legacy: Option<LegacyReset>,
    now: Moment,
) -> Headers {
    let Some(tightest) = statuses.iter().min_by_key(|status| (status.remaining, Duration::MAX - status.more_in)) else {
        return Headers::new();
    };
    let mut list = List(Vec::with_capacity(2 * statuses.len() * (name.len() + 40)));
    for (index, status) in statuses.iter().enumerate() {
        list.member(name, index, statuses);
        list.number(";q=", count(status));
        list.number(";w=", window(status));
    }
    let policy_length = list.0.len();
    for (index, status) in statuses.iter().enumerate() {
        list.member(name, index, statuses);
        list.number(";r=", status.remaining);
        // Retry-After must not be earlier than any `t`, so a quota that is not in the way leaves its out.
        if retry_after.is_none_or(|wait| whole_seconds(status.more_in) <= whole_seconds(wait)) {
            list.number(";t=", whole_seconds(status.more_in));
        }
    }
    let mut both = Bytes::from(list.0);
    let fields = [(POLICY, both.split_to(policy_length)), (RATE_LIMIT, both)];
    let mut headers: Headers = fields
        .into_iter()
        .filter_map(|(name, text)| Some((name, HeaderValue::from_maybe_shared(text).ok()?)))
        .collect();
    if let Some(legacy) = legacy {
        let reset = match legacy {
            LegacyReset::SecondsLeft => tightest.more_in,
            LegacyReset::UnixTime => (now + tightest.more_in.into() - Moment::ZERO).into(),
        };
        headers.push((LEGACY_LIMIT, tightest.quota.count().into()));
        headers.push((LEGACY_REMAINING, tightest.remaining.into()));
        headers.push((LEGACY_RESET, whole_seconds(reset).into()));
    }
    headers
}

/// Adds to the lists of any limit further in. The legacy fields hold one number, so the tighter limit keeps them.
pub(super) fn merge(ours: Headers, response: &mut http::HeaderMap) {
    let number = |value: &HeaderValue| value.to_str().ok()?.parse::<u64>().ok();
    let our_remaining = ours.iter().find(|(name, _)| name == LEGACY_REMAINING).and_then(|(_, value)| number(value));
    let is_tighter = response.get(LEGACY_REMAINING).and_then(number).is_none_or(|theirs| our_remaining < Some(theirs));
    for (name, value) in ours {
        if name == RATE_LIMIT || name == POLICY {
            response.append(name, value);
        } else if is_tighter {
            response.insert(name, value);
        }
    }
}
