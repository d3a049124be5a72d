//! Prints results as they come: a table for people, or JSON lines for programs.

use std::io::{self, Write};

use serde::Serialize;

/// What a figure counts, and which way is ahead.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Unit {
    pub(crate) name: &'static str,
    pub(crate) higher_is_better: bool,
}

impl Unit {
    pub(crate) const NANOS: Self = Self { name: "ns", higher_is_better: false };
}

#[derive(Debug, Serialize)]
struct Row<'a> {
    case: &'a str,
    ours: f64,
    peer: f64,
    unit: &'a str,
    /// Above 1, we are ahead. JSON has `null` where the divisor is zero.
    ratio: f64,
}

/// The output of one suite.
#[derive(Debug)]
pub(crate) struct Report<W = io::Stdout> {
    out: W,
    json: bool,
}

impl<W: Write> Report<W> {
    pub(crate) fn new(out: W, json: bool) -> Self {
        Self { out, json }
    }

    /// Starts a table, under a title that names the peer. JSON has no headings.
    pub(crate) fn heading(&mut self, title: &str) -> io::Result<()> {
        if self.json {
            return Ok(());
        }
        writeln!(self.out, "\n{title}\n{:<44} {:>12} {:>12} {:>8}  unit", "case", "ours", "peer", "ratio")
    }

    pub(crate) fn is_json(&self) -> bool {
        self.json
    }

    /// Prints a line for people only.
    pub(crate) fn text(&mut self, line: &str) -> io::Result<()> {
        if self.json { Ok(()) } else { writeln!(self.out, "{line}") }
    }

    /// Prints `fields` for programs, or `line` for people.
    pub(crate) fn record(&mut self, fields: &impl Serialize, line: &str) -> io::Result<()> {
        if self.json {
            serde_json::to_writer(&mut self.out, fields)?;
            writeln!(self.out)
        } else {
            writeln!(self.out, "{line}")
        }
    }

    /// Prints one case.
    pub(crate) fn row(&mut self, case: &str, unit: Unit, ours: f64, peer: f64) -> io::Result<()> {
        let ratio = if unit.higher_is_better { ours / peer } else { peer / ours };
        let line = format!("{case:<44} {ours:>12.2} {peer:>12.2} {ratio:>8.3}  {}", unit.name);
        let [ours, peer, ratio] = [ours, peer, ratio].map(|figure| (figure * 1000.0).round() / 1000.0);
        self.record(&Row { case, ours, peer, unit: unit.name, ratio }, &line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_has_only_rows_and_a_ratio_above_one_means_ahead() {
        let mut report = Report::new(Vec::new(), true);
        report.heading("beside a peer").unwrap();
        report.row("time", Unit::NANOS, 100.0, 450.0).unwrap();
        report.row("rate", Unit { name: "req/s", higher_is_better: true }, 30.0, 10.0).unwrap();
        assert_eq!(
            String::from_utf8(report.out).unwrap().lines().collect::<Vec<_>>(),
            [
                r#"{"case":"time","ours":100.0,"peer":450.0,"unit":"ns","ratio":4.5}"#,
                r#"{"case":"rate","ours":30.0,"peer":10.0,"unit":"req/s","ratio":3.0}"#,
            ]
        );
    }
}
