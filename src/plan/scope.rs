//! What checking one component knows of the whole plan.

use std::path::{Path, PathBuf};

use super::budget::Budget;
use super::claims::Claims;
use super::field::{self, At, Checked};
use super::format;
use super::readable::Readable;
use super::schedule::Schedule;
use super::yaml::Source;
use crate::objects::{Address, names};
use crate::values::Reference;

pub(super) struct Scope<'a> {
    pub(super) folder: &'a Path,
    pub(super) namespace: String,
    pub(super) file: &'a format::PlanFile,
    pub(super) schedule: Option<Schedule>,
    pub(super) source: &'a Source,
    pub(super) claims: Claims,
    pub(super) budget: Budget,
    pub(super) readable: Readable,
    pub(super) warnings: Vec<field::Problem>,
    /// What an admin's password reads, and from which Secret. It may stand anywhere in the plan.
    pub(super) late_reads: Vec<(At, Reference, Address)>,
}

impl Scope<'_> {
    /// The `namespace` field below `at`, or else the component's namespace.
    pub(super) fn namespace_or(&self, stated: &field::Text, at: &At) -> Checked<String> {
        Ok(at
            .field("namespace")
            .optional(stated, names::label)?
            .unwrap_or_else(|| self.namespace.clone()))
    }

    /// A file that the plan names. Plans written on Windows part folders by backslashes.
    pub(super) fn path(&self, stated: &str) -> PathBuf {
        let exact = self.folder.join(stated);
        if exact.exists() {
            exact
        } else {
            self.folder.join(stated.replace('\\', "/"))
        }
    }
}
