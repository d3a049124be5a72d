//! Where layers that come and go are read from.

use serde::Serialize;
use tower_weir::AnyLayer;

pub(crate) trait Source: Send + Sync {
    /// Each with its stack's name.
    fn layers(&self) -> Vec<(String, AnyLayer)>;

    fn policy(&self) -> Option<PolicyStatus> {
        None
    }
}

#[derive(Serialize)]
#[cfg_attr(not(feature = "policy"), allow(dead_code, reason = "only a policy has one"))]
pub(crate) struct PolicyStatus {
    pub(crate) generation: u64,
    pub(crate) applied_unix_seconds: f64,
    error: Option<String>,
    error_line: Option<usize>,
}

pub(crate) struct FromFn<F>(pub(crate) F);

impl<F: Fn() -> Vec<(String, AnyLayer)> + Send + Sync> Source for FromFn<F> {
    fn layers(&self) -> Vec<(String, AnyLayer)> {
        self.0()
    }
}

#[cfg(feature = "policy")]
impl Source for tower_weir_policy::Policy {
    fn layers(&self) -> Vec<(String, AnyLayer)> {
        self.layers()
    }

    fn policy(&self) -> Option<PolicyStatus> {
        let error = self.last_error();
        Some(PolicyStatus {
            generation: self.generation(),
            applied_unix_seconds: crate::words::unix_seconds(self.applied_at()),
            error: error.as_ref().map(ToString::to_string),
            error_line: error.and_then(|error| error.line()),
        })
    }
}
