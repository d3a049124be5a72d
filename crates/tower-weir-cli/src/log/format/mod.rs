//! The formats of logs. Each splits a line into a row, or says why it cannot.

pub(super) mod access;
pub(super) mod balancer;
pub(super) mod json;
pub(super) mod table;
mod tokens;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Access,
    Balancer,
    Json,
    Table,
}

impl Format {
    pub(super) const EXPECTED: &str = "the common or combined format of nginx or Apache, an AWS load balancer's log, \
        JSON lines, or CSV whose header has a column for the time";

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Access => "nginx or Apache",
            Self::Balancer => "AWS load balancer",
            Self::Json => "JSON lines",
            Self::Table => "CSV",
        }
    }
}
