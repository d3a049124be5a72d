//! Shows on a terminal how far a long run has come.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS_PER_UPDATE: u64 = 4096;
/// A stage that ends sooner shows nothing.
const QUIET_FOR: Duration = Duration::from_millis(200);

/// One stage of the run. It draws on standard error, and only if that is a terminal.
pub(crate) struct Progress {
    bar: ProgressBar,
    started: Instant,
    steps: u64,
}

impl Progress {
    /// `unit` is what a step is, in the plural.
    pub(crate) fn start(stage: &str, unit: &str, total: Option<u64>) -> Self {
        let (bar, template) = match total {
            Some(total) => {
                (ProgressBar::new(total), format!("{stage} {{bar:30}} {{percent}}% of {{human_len}} {unit}"))
            }
            None => (ProgressBar::no_length(), format!("{stage} {{human_pos}} {unit}")),
        };
        let style = ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
        Self { bar: bar.with_style(style).with_finish(ProgressFinish::AndClear), started: Instant::now(), steps: 0 }
    }

    #[inline]
    pub(crate) fn step(&mut self) {
        self.steps += 1;
        if self.steps.is_multiple_of(STEPS_PER_UPDATE) && self.started.elapsed() > QUIET_FOR {
            self.bar.set_position(self.steps);
        }
    }
}
