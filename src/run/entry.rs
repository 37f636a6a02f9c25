//! One component of a run: its steps for each verb, and how their end is reported.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::error::RunError;
use super::issuer::Issuer;
use crate::engine::status::{Finding, Status};
use crate::error::{Class, Error, Result};
use crate::lifecycle::{Component, Context, Deployed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verb {
    Deploy,
    Wait,
    WaitDeleted,
    Status,
    Destroy,
}

/// A component, with what the plan and the command line say about running it.
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) kind: &'static str,
    pub(crate) timeout: Duration,
    /// Why this run leaves it out.
    pub(crate) skip: Option<&'static str>,
    /// Whether this run only looks at it, whatever its verb.
    pub(crate) is_looked_at: bool,
    /// How many of the following components may go first, if this one is held up.
    pub(crate) yields_to: usize,
    pub(crate) component: Rc<dyn Component>,
    /// The same component, if it fills Secrets.
    pub(crate) issuer: Option<Rc<Issuer>>,
}

pub(super) struct Step {
    pub(super) entry: Entry,
    pub(super) context: Context,
    pub(super) has_begun: Cell<bool>,
}

impl Step {
    pub(super) async fn take(&self, verb: Verb) -> Result<()> {
        self.begin();
        self.end(self.perform(verb).await)
    }

    /// What the report says if a signal ends the run now.
    pub(super) fn begin(&self) {
        self.has_begun.set(true);
        self.context
            .report()
            .unknown("Interrupted", "the run was stopped here");
    }

    pub(super) fn leave_unreached(&self) {
        self.context
            .report()
            .unknown("NotReached", "the run ended before this component");
    }

    /// Ill health fails the run.
    pub(super) fn end(&self, status: Result<Status>) -> Result<()> {
        let context = &self.context;
        let error: Error = match status {
            Ok(status) => {
                context.publish(&status);
                if status.is_healthy() || context.options.dry_run {
                    return Ok(());
                }
                RunError::Unhealthy {
                    summary: status.summary().to_owned(),
                }
                .into()
            }
            Err(mut error) => {
                // Exit 2 promises that nothing was written.
                if error.class == Class::Invalid && context.has_run_written() {
                    error.class = Class::Failed;
                }
                context
                    .report()
                    .healthy(false, error.class.reason(), error.to_string());
                error
            }
        };
        Err(error.in_component(&self.entry.name))
    }

    async fn perform(&self, verb: Verb) -> Result<Status> {
        let component = &self.entry.component;
        let context = &self.context;
        let only_looks = context.options.dry_run || context.options.no_wait;
        let not_awaited = Status::unknown(Finding::new("NotAwaited", "not waited for"));
        match verb {
            Verb::Status => component.status(context).await,
            Verb::Wait if only_looks => component.status(context).await,
            Verb::Wait => component.wait(context).await,
            Verb::Deploy => {
                let deployed = component.deploy(context).await;
                context
                    .report()
                    .conclude_applied(deployed.as_ref().err(), context.options.dry_run);
                match deployed? {
                    Deployed::Reported(status) => Ok(*status),
                    _ if only_looks => Ok(not_awaited),
                    Deployed::Applied => component.wait(context).await,
                    Deployed::AppliedAndSeen(rest) => rest.wait(context).await,
                }
            }
            Verb::Destroy | Verb::WaitDeleted => {
                if verb == Verb::Destroy {
                    component.destroy(context).await?;
                }
                if only_looks {
                    return Ok(not_awaited);
                }
                component.wait_deleted(context).await?;
                Ok(Status::healthy(Finding::new(
                    "CleanedUp",
                    "nothing is left to remove",
                )))
            }
        }
    }
}
