//! What a command has to show.

use crate::error::Error;
use crate::lifecycle::Report;

pub(super) enum Product {
    Text(String),
    /// With the error, if the run failed.
    Report(Report, Option<Error>),
}
