//! Running the commands that take components through their lifecycle.

use std::rc::Rc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::args::{Cli, Command, Output, Shared};
use super::error::{ProcessError, UsageError};
use super::product::Product;
use super::push::Pushgateway;
use super::{assemble, events, renewal, selection};
use crate::cluster::Cluster;
use crate::deploy::rollout::Rollout;
use crate::engine::{Rotate, RotateTarget};
use crate::error::{Error, Result};
use crate::lifecycle::{Component, ComponentReport, Options, Report};
use crate::objects::{Address, ObjectRef};
use crate::plan::{Draft, RolloutSpec};
use crate::run::{Entry, Runner, Verb};
use crate::store::Store;

/// Every wait ends at the deadline by itself, and may then take this long to say why.
const OVERRUN: Duration = Duration::from_secs(5);

/// A command that takes a plan gets that, and the CronJob of the release that stores it.
pub(super) async fn execute(
    cli: &Cli,
    plan: Option<(&Draft, Option<&Address>)>,
) -> Result<Product> {
    let shared = &cli.shared;
    let (draft, cron_job) = plan.unzip();
    let deadline = cli.shared.timeout.map(|timeout| Instant::now() + timeout);
    let (verb, mut options) = intent(cli);
    let config = if shared.dir.is_some() {
        None
    } else {
        Some(shared.access().config())
    };
    let ambient = config
        .as_ref()
        .and_then(|config| config.as_ref().ok())
        .map(|config| config.default_namespace.clone());
    // A mistake in the plan is told before a missing cluster.
    let Selection {
        name,
        namespace,
        entries,
    } = components(cli, draft, &mut options, ambient.as_deref())?;
    options.namespace = namespace.clone();
    let pushgateway = shared
        .pushgateway
        .as_deref()
        .filter(|url| !url.is_empty())
        .map(Pushgateway::parse)
        .transpose()?;
    let store = match config {
        Some(config) => Store::Cluster(Cluster::new(config?)?),
        None => Store::Folder(shared.dir.clone().unwrap_or_default()),
    };
    // Process 1 gets no signal for which it has no handler.
    let mut terminate = signal(SignalKind::terminate()).map_err(ProcessError::Signals)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(ProcessError::Signals)?;

    let runner = Runner::new(verb, &name, entries, &store, options, deadline);
    let stopped = |by: &'static str| Err(Error::from(ProcessError::Stopped { by }));
    let outcome = tokio::select! {
        biased;
        _ = terminate.recv() => stopped("SIGTERM"),
        _ = interrupt.recv() => stopped("SIGINT"),
        () = sleep_until(deadline.unwrap_or_else(Instant::now) + OVERRUN), if deadline.is_some() => stopped("the run's --timeout"),
        outcome = runner.run() => outcome,
    };
    let mut report = runner.into_report(outcome.as_ref().err());
    if let Store::Cluster(cluster) = &store {
        if let Some(address) = cron_job.flatten().filter(|_| verb == Verb::Status) {
            report.renewal = renewal::look(cluster, address).await;
        }
        let sends_events = matches!(verb, Verb::Deploy | Verb::Destroy)
            && !shared.dry_run
            && !cli.command.is_certgen();
        let events = async {
            if sends_events && let Some(namespace) = ambient {
                events::send(cluster, &namespace, &report).await;
            }
        };
        tokio::join!(cluster.release_leases(), events);
    }
    let has_metrics = matches!(
        cli.command,
        Command::Deploy(_) | Command::Rotate(_) | Command::Status
    ) && !shared.dry_run;
    if has_metrics && let Some(pushgateway) = pushgateway {
        tokio::select! {
            () = pushgateway.push(&report, &namespace) => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
    Ok(Product::Report(Box::new(report), outcome.err()))
}

pub(super) fn validate(shared: &Shared, draft: &Draft) -> Result<Product> {
    let plan = draft.resolve(&assemble::namespace(shared, Some(draft), None))?;
    plan.warnings
        .iter()
        .for_each(|warning| tracing::warn!("{warning}"));
    let name = plan.name.clone();
    let (entries, _) = assemble::entries(plan, shared, &Options::default())?;
    if shared.output == Output::Json {
        let components = entries
            .into_iter()
            .map(|entry| ComponentReport {
                name: entry.name,
                kind: entry.kind,
                ..ComponentReport::default()
            })
            .collect();
        return Ok(Product::Report(
            Box::new(Report {
                name,
                healthy: true,
                components,
                ..Report::default()
            }),
            None,
        ));
    }
    let listed: Vec<String> = entries
        .iter()
        .map(|entry| format!("{} ({})", entry.name, entry.kind))
        .collect();
    Ok(Product::Text(format!(
        "the plan {name} is valid: {}\n",
        listed.join(", ")
    )))
}

fn intent(cli: &Cli) -> (Verb, Options) {
    let options = Options {
        dry_run: cli.shared.dry_run,
        is_renewal: cli.shared.renewal,
        chart: cli.shared.chart.clone(),
        release: cli.shared.helm_release.clone(),
        revision: cli.shared.revision,
        is_last_hook: cli.shared.last_hook,
        ..Options::default()
    };
    match &cli.command {
        Command::Deploy(deploy) => (
            Verb::Deploy,
            Options {
                no_wait: deploy.no_wait,
                hook: deploy.hook,
                with_dependents: true,
                ..options
            },
        ),
        Command::Rotate(flags) => {
            let what = if flags.abort && !flags.key.is_empty() {
                RotateTarget::AbortKeys
            } else if flags.abort {
                RotateTarget::Abort
            } else if flags.authority {
                RotateTarget::Authority
            } else if !flags.key.is_empty() {
                RotateTarget::Keys
            } else {
                RotateTarget::Leaves
            };
            let rotate = Rotate {
                what,
                until: flags.until,
                overlap: flags.overlap,
                force: flags.force,
            };
            (
                Verb::Deploy,
                Options {
                    no_wait: flags.no_wait,
                    rotate: Some(rotate),
                    ..options
                },
            )
        }
        Command::Create(_) | Command::Patch(_) => (Verb::Deploy, options),
        Command::Destroy(destroy) => (
            Verb::Destroy,
            Options {
                no_wait: destroy.no_wait,
                ..options
            },
        ),
        Command::Wait(wait) => (
            if wait.deleted {
                Verb::WaitDeleted
            } else {
                Verb::Wait
            },
            options,
        ),
        _ => (Verb::Status, options),
    }
}

struct Selection {
    /// The report's.
    name: String,
    namespace: String,
    entries: Vec<Entry>,
}

/// A plan's components, or the one that the arguments describe.
fn components(
    cli: &Cli,
    draft: Option<&Draft>,
    options: &mut Options,
    ambient: Option<&str>,
) -> Result<Selection> {
    let shared = &cli.shared;
    let namespace = assemble::namespace(shared, None, ambient);
    let (name, kind, component): (&str, &'static str, Rc<dyn Component>) = match &cli.command {
        Command::Create(create) => (
            "create",
            "certgen",
            Rc::new(create.component(shared.namespace.as_deref())?),
        ),
        Command::Patch(patch) => (
            "patch",
            "certgen",
            Rc::new(patch.component(shared.namespace.as_deref())?),
        ),
        Command::Wait(wait) if !wait.objects.is_empty() => {
            let namespace = namespace.clone();
            let objects = wait
                .objects
                .iter()
                .map(|text| ObjectRef::parse(text, &namespace))
                .collect::<Result<_, String>>()
                .map_err(UsageError::WrongObject)?;
            (
                "wait",
                "rollout",
                Rc::new(Rollout {
                    spec: RolloutSpec {
                        objects,
                        selector: None,
                        namespace,
                        replaced: Vec::new(),
                    },
                    replaced: Vec::new(),
                    awaits_deletion: true,
                    condition: match &cli.command {
                        Command::Wait(wait) => wait.condition.clone(),
                        _ => None,
                    },
                }),
            )
        }
        _ => {
            let draft = draft.ok_or(UsageError::NoPlan)?;
            let namespace = assemble::namespace(shared, Some(draft), ambient);
            let plan = draft.resolve(&namespace)?;
            plan.warnings
                .iter()
                .for_each(|warning| tracing::warn!("{warning}"));
            options.strict = plan.strict;
            if let Command::Rotate(flags) = &cli.command {
                for name in &flags.key {
                    options.keys.push(selection::key(&plan, name)?);
                }
            }
            return Ok(Selection {
                name: plan.name.clone(),
                namespace,
                entries: assemble::entries(plan, shared, options)?.0,
            });
        }
    };
    let timeout = shared.timeout.unwrap_or(assemble::DEFAULT_TIMEOUT);
    let entry = Entry {
        name: name.to_owned(),
        kind,
        timeout,
        skip: None,
        is_looked_at: false,
        yields_to: 0,
        issuer: None,
        component,
    };
    Ok(Selection {
        name: name.to_owned(),
        namespace,
        entries: vec![entry],
    })
}
