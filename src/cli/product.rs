//! What a command has to show.

use crate::error::Error;
use crate::lifecycle::Report;

pub(super) enum Product {
    Text(String),
    /// With the error, if the run failed.
    Report(Box<Report>, Option<Error>),
}

impl Product {
    /// One for two plans of a rendered chart.
    pub(super) fn and(self, next: Self, between: &str) -> Self {
        match (self, next) {
            (Self::Text(first), Self::Text(second)) => Self::Text(first + between + &second),
            (Self::Report(mut report, error), Self::Report(other, other_error)) => {
                report.healthy &= other.healthy;
                report.error = report.error.or(other.error);
                report.components.extend(other.components);
                report.history.extend(other.history);
                Self::Report(report, error.or(other_error))
            }
            (_, next) => next,
        }
    }
}
