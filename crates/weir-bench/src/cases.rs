//! The choice of cases, so that one can be run alone under a profiler.

use crate::Outcome;
use crate::report::{Report, Unit};

/// Which cases of a suite to run.
#[derive(Debug, clap::Args)]
pub(crate) struct Choice {
    /// Run only the cases with these names
    cases: Vec<String>,
}

/// Measures and reports the chosen cases.
pub(crate) struct Cases<'a> {
    report: &'a mut Report,
    chosen: &'a [String],
    known: Vec<String>,
    /// Printed only once a case under it runs.
    heading: Option<&'static str>,
}

impl Choice {
    pub(crate) fn run(&self, report: &mut Report, suite: fn(&mut Cases<'_>) -> Outcome) -> Outcome {
        let mut cases = Cases { report, chosen: &self.cases, known: Vec::new(), heading: None };
        suite(&mut cases)?;
        match self.cases.iter().find(|case| !cases.known.contains(case)) {
            Some(case) => Err(format!("there is no case {case:?}; choose from {}", cases.known.join(", ")).into()),
            None => Ok(()),
        }
    }
}

impl Cases<'_> {
    pub(crate) fn heading(&mut self, title: &'static str) {
        self.heading = Some(title);
    }

    /// `measure` gives our figure and the peer's.
    pub(crate) fn case(&mut self, name: &str, unit: Unit, measure: impl FnOnce() -> Outcome<[f64; 2]>) -> Outcome {
        self.known.push(name.into());
        if self.chosen.is_empty() || self.chosen.iter().any(|chosen| chosen == name) {
            self.heading.take().map(|title| self.report.heading(title)).transpose()?;
            let [ours, peer] = measure()?;
            self.report.row(name, unit, ours, peer)?;
        }
        Ok(())
    }
}
