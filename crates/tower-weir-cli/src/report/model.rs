//! The report, as `--json` prints it. `docs/replay.md` describes each member. All its text is printable.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) policy: String,
    pub(crate) stack: String,
    pub(crate) formats: Vec<&'static str>,
    pub(crate) requests: u64,
    pub(crate) admitted: u64,
    pub(crate) refused: u64,
    /// Of those admitted, how many a layer in shadow would refuse.
    pub(crate) would_refuse: u64,
    pub(crate) unreadable_lines: u64,
    pub(crate) first_request: Timestamp,
    pub(crate) last_request: Timestamp,
    pub(crate) callers: Option<Callers>,
    pub(crate) layers: Vec<LayerReport>,
    pub(crate) step_seconds: u64,
    pub(crate) steps: Vec<Step>,
    pub(crate) unreadable: Vec<UnreadableLine>,
    pub(crate) notes: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct LayerReport {
    pub(crate) name: String,
    pub(crate) kind: &'static str,
    pub(crate) settings: Vec<String>,
    pub(crate) rehearsed: bool,
    pub(crate) caveat: Option<String>,
    /// Those that no outer layer refused.
    pub(crate) requests: u64,
    pub(crate) refused: u64,
    pub(crate) would_refuse: u64,
    // From here on, a shadow's refusals count too.
    pub(crate) reasons: BTreeMap<&'static str, u64>,
    pub(crate) first_refusal: Option<Timestamp>,
    pub(crate) last_refusal: Option<Timestamp>,
    pub(crate) refused_by_step: Vec<u64>,
    pub(crate) waited: u64,
    pub(crate) mean_wait_seconds: f64,
    pub(crate) callers: Option<Callers>,
    pub(crate) most_refused: Vec<RefusedKey>,
    pub(crate) suggestions: Vec<Suggestion>,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Callers {
    pub(crate) seen: u64,
    /// Those with at least one refusal.
    pub(crate) touched: u64,
}

#[derive(Serialize)]
pub(crate) struct RefusedKey {
    pub(crate) key: String,
    pub(crate) refused: u64,
    pub(crate) requests: u64,
}

#[derive(Serialize)]
pub(crate) struct Suggestion {
    pub(crate) untouched_percent: f64,
    pub(crate) plan: String,
    /// `None` if no count is high enough.
    pub(crate) quotas: Option<Vec<SuggestedQuota>>,
    pub(crate) callers: u64,
    pub(crate) touched: u64,
}

#[derive(Serialize)]
pub(crate) struct SuggestedQuota {
    pub(crate) algorithm: &'static str,
    pub(crate) count: u64,
    pub(crate) period_seconds: f64,
    pub(crate) toml: String,
}

#[derive(Serialize)]
pub(crate) struct Step {
    pub(crate) start: Timestamp,
    pub(crate) requests: u64,
    pub(crate) refused: u64,
    pub(crate) would_refuse: u64,
}

#[derive(Serialize)]
pub(crate) struct UnreadableLine {
    pub(crate) file: String,
    pub(crate) line: u64,
    pub(crate) cause: String,
    /// Its start. It is empty if the policy has a bearer key, since the line may hold a token.
    pub(crate) text: String,
}

impl fmt::Display for UnreadableLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}: {}", self.file, self.line, self.cause)?;
        if self.text.is_empty() { Ok(()) } else { write!(f, ": {}", self.text) }
    }
}
