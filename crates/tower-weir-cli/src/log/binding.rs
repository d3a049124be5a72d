//! Finds the columns that hold a field.

use std::time::Duration;

use super::value::{UNITS, unit_named};
use crate::field::{Field, Meaning};

// The names under which logs have each field, the surest first. Letter case and punctuation do not count.
#[rustfmt::skip]
const TIMES: &[&str] = &[
    "timestamp", "ts", "date+time", "time", "datetime", "time_iso8601", "time_local", "msec", "start_time", "StartUTC",
    "started_at", "created_at", "event_time", "time_utc", "date",
];
#[rustfmt::skip]
const DURATIONS: &[&str] = &[
    "duration", "request_time", "rt", "latency", "response_time", "elapsed", "time_taken", "httpRequest.latency",
    "request_processing_time+target_processing_time+response_processing_time",
];
#[rustfmt::skip]
const STATUSES: &[&str] = &[
    "status", "status_code", "elb_status_code", "response_code", "http_status", "sc_status", "DownstreamStatus",
    "response.status", "httpRequest.status",
];
#[rustfmt::skip]
const ADDRESSES: &[&str] = &[
    "ip", "client_ip", "request.client_ip", "remote_addr", "remote_ip", "request.remote_ip", "request.remote_addr",
    "client:port", "client_address", "ClientAddr", "ip_address", "remote_address", "source_ip", "c_ip",
    "httpRequest.remoteIp",
];
const ROUTES: &[&str] =
    &["route", "path", "request_path", "uri", "request_uri", "url", "endpoint", "httpRequest.requestUrl", "request"];

/// A column, or several whose values are added up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Source {
    pub(super) columns: Vec<usize>,
    /// For a length of time, if the column's name or `--field` gives it.
    pub(super) unit: Option<Duration>,
}

/// The sources that may hold `field`, the surest first.
pub(super) fn sources(field: &Field, names: &[String]) -> Vec<Source> {
    let columns = Named { names, plain: names.iter().map(|name| plain(name)).collect() };
    let mut sources = match field.column.as_deref() {
        Some("") => Vec::new(),
        Some(given) => columns.given(given),
        None => columns.usual(&field.meaning, &field.name),
    };
    for source in &mut sources {
        source.unit = source.unit.or_else(|| unit_in_name(&names[*source.columns.first()?]));
    }
    sources
}

/// Whether a time column holds the start of a request. Most logs are written at its end.
pub(super) fn is_start(column: &str) -> bool {
    ["start", "begin", "creat", "receiv", "arriv"].iter().any(|word| plain(column).contains(word))
}

fn plain(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// As in `duration_ms`, `Latency (ms)` and `elapsedMs`.
fn unit_in_name(name: &str) -> Option<Duration> {
    let name = name.trim_end_matches(|letter: char| !letter.is_alphanumeric());
    let last_word = name.rsplit(|letter: char| !letter.is_alphanumeric()).next()?;
    unit_named(last_word).or_else(|| unit_named(&last_word[last_word.rfind(char::is_uppercase)?..]))
}

struct Named<'a> {
    names: &'a [String],
    plain: Vec<String>,
}

impl Named<'_> {
    fn find(&self, matches: impl Fn(usize) -> bool) -> Vec<Source> {
        let found = (0..self.names.len()).filter(|column| matches(*column));
        found.map(|column| Source { columns: vec![column], unit: None }).collect()
    }

    fn called(&self, name: &str) -> Vec<Source> {
        let name = plain(name);
        self.find(|column| !name.is_empty() && self.plain[column] == name)
    }

    /// Those in a JSON object whose own name is `name`, but not a response's headers.
    fn nested(&self, name: &str) -> Vec<Source> {
        let name = plain(name);
        self.find(|column| {
            let own_name = self.names[column].rsplit_once('.').map(|(_, own)| plain(own));
            own_name.is_some_and(|own| own == name) && !self.plain[column].starts_with("resp")
        })
    }

    fn sum(&self, parts: &str, find: impl Fn(&str) -> Vec<Source>) -> Vec<Source> {
        let columns = parts.split('+').map(|part| find(part.trim()).first()?.columns.first().copied());
        Vec::from_iter(columns.collect::<Option<_>>().map(|columns| Source { columns, unit: None }))
    }

    fn any_of(&self, names: &[&str]) -> Vec<Source> {
        let find =
            |name: &&str| if name.contains('+') { self.sum(name, |it| self.called(it)) } else { self.called(name) };
        names.iter().flat_map(find).collect()
    }

    fn usual(&self, meaning: &Meaning, name: &str) -> Vec<Source> {
        match meaning {
            Meaning::Time => self.any_of(TIMES),
            Meaning::Duration => {
                let units = || UNITS.iter().flat_map(|(names, unit)| names.iter().map(move |name| (name, *unit)));
                let with_unit =
                    DURATIONS.iter().flat_map(|start| units().map(move |(end, unit)| (format!("{start}{end}"), unit)));
                let with_unit = with_unit.flat_map(|(name, unit)| {
                    self.called(&name).into_iter().map(move |source| Source { unit: Some(unit), ..source })
                });
                // Traefik, which has the column `StartUTC`, counts nanoseconds.
                let unit = self.names.iter().any(|name| name == "StartUTC").then_some(Duration::from_nanos(1));
                self.any_of(DURATIONS).into_iter().map(|source| Source { unit, ..source }).chain(with_unit).collect()
            }
            Meaning::Status => self.any_of(STATUSES),
            Meaning::Address => self.any_of(ADDRESSES),
            Meaning::Route => self.any_of(ROUTES),
            // nginx has a header in the variable `$http_name`.
            Meaning::Header(_) | Meaning::Bearer => {
                [self.called(name), self.called(&format!("http_{name}")), self.nested(name)].concat()
            }
            _ => [self.called(name), self.nested(name)].concat(),
        }
    }

    /// What `--field` means by `column`.
    fn given(&self, column: &str) -> Vec<Source> {
        let one = self.one_given(column);
        match column.rsplit_once(':').and_then(|(column, unit)| Some((column, unit_named(unit)?))) {
            _ if self.names.iter().any(|name| name == column) => one,
            Some((column, unit)) => {
                self.given(column).into_iter().map(|it| Source { unit: Some(unit), ..it }).collect()
            }
            None if column.contains('+') => self.sum(column, |part| self.one_given(part)),
            None => one,
        }
    }

    fn one_given(&self, name: &str) -> Vec<Source> {
        let by_number = || self.find(|column| name.parse() == Ok(column + 1));
        let by_meaning = || match plain(name).as_str() {
            "ip" => self.any_of(ADDRESSES),
            "route" | "path" => self.any_of(ROUTES),
            "user" => self.called("remote_user"),
            other => self.called(other.strip_prefix("http").unwrap_or_default()),
        };
        let exact = self.find(|column| self.names[column] == name);
        let readings = [exact, self.called(name), self.nested(name), by_number(), by_meaning()];
        readings.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
    }
}
