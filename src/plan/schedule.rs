//! When `deploy` runs again, in the syntax of a CronJob.

use std::time::Duration;

use chrono::{DateTime, NaiveDateTime};
use croner::Cron;
use croner::parser::CronParser;

use super::duration;
use crate::clock::{DAY, Time};

/// Every pattern repeats within a year, leap days aside.
const HORIZON: Duration = DAY.saturating_mul(366);
const MOST_SAMPLES: usize = 1000;

#[derive(Clone)]
pub(crate) struct Schedule {
    pub(crate) text: String,
    runs: Runs,
}

#[derive(Clone)]
enum Runs {
    Every(Duration),
    At(Box<Cron>),
}

impl Schedule {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let runs = match text.strip_prefix("@every ") {
            Some(interval) => Runs::Every(duration::positive(interval)?),
            None => {
                let parser = CronParser::builder().sloppy_ranges(true).build();
                let pattern = parser.parse(text);
                Runs::At(Box::new(pattern.map_err(|error| error.to_string())?))
            }
        };
        Ok(Self {
            text: text.to_owned(),
            runs,
        })
    }

    /// None for a fixed interval, which counts from a start that isn't known.
    pub(crate) fn run_after(&self, time: Time) -> Option<Time> {
        let Runs::At(pattern) = &self.runs else {
            return None;
        };
        let time = DateTime::from_timestamp(time.0, 0)?.naive_utc();
        Some(Time(
            pattern
                .find_next_occurrence(&time, false)
                .ok()?
                .and_utc()
                .timestamp(),
        ))
    }

    /// Whether this much time can pass between two runs.
    pub(crate) fn can_pause_for(&self, span: Duration) -> bool {
        let pattern = match &self.runs {
            Runs::Every(interval) => return *interval >= span,
            Runs::At(pattern) => pattern,
        };
        let step = Duration::from_secs(span.min(2 * HORIZON).as_secs().max(1));
        let run_after = |time: NaiveDateTime| pattern.find_next_occurrence(&time, false).ok();
        // A pause as long as the step has one of the samples in it.
        let start = NaiveDateTime::default();
        let samples = std::iter::successors(Some(start), |time| Some(*time + step));
        for sample in samples
            .take(MOST_SAMPLES)
            .take_while(|time| *time <= start + HORIZON)
        {
            let Some(run) = run_after(sample) else {
                return true;
            };
            if run_after(run - step) == Some(run) {
                return true;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::{HOUR, MINUTE};

    #[test]
    fn the_longest_pause_is_found_to_the_minute() {
        for (text, longest) in [
            ("17 * * * *", HOUR),
            ("@daily", DAY),
            ("@midnight", DAY),
            ("@every 90m", 90 * MINUTE),
            ("0/15 * * * ?", 15 * MINUTE),
            ("*/5 9-17 * * MON-FRI", 63 * HOUR + 5 * MINUTE),
            ("0 0 31 * *", 61 * DAY),
            ("@yearly", 365 * DAY),
        ] {
            let schedule = Schedule::parse(text).unwrap();
            assert!(schedule.can_pause_for(longest), "{text}");
            assert!(!schedule.can_pause_for(longest + MINUTE), "{text}");
        }
    }
}
