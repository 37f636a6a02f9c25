//! The command line: arguments in, a report and an exit code out.

mod args;
mod assemble;
mod backup;
mod certgen;
mod error;
mod events;
mod execute;
mod init;
mod inventory;
mod logging;
mod member;
mod pod;
mod product;
mod progress;
mod prometheus;
mod push;
mod rbac;
mod rendered;
mod renewal;
mod selection;
mod source;
mod stored_plan;
mod table;

use std::io::{Read, Write};
use std::process::ExitCode;

use crate::deploy::release::owner;
use crate::error::Result;
use crate::lifecycle::Report;
use crate::plan::Draft;
use args::{Cli, Command, Output, Shared};
use error::{ProcessError, UsageError};
use product::Product;
use rendered::Rendered;
use source::PlanSource;

pub(crate) fn run() -> ExitCode {
    let mut cli = match args::parse() {
        Ok(cli) => cli,
        Err(rejection) => return rejected(&rejection),
    };
    logging::start(&cli);
    let product = runtime().and_then(|runtime| {
        let product = runtime.block_on(dispatch(&mut cli));
        // A key that is still being generated is of no use any more.
        runtime.shutdown_background();
        product
    });
    progress::clear();
    let is_status = matches!(cli.command, Command::Status);
    let (text, error) = match product {
        Ok(Product::Text(text)) => (text, None),
        Ok(Product::Report(report, error)) => {
            pod::write_termination_message(&report);
            (render(&report, cli.shared.output, is_status), error)
        }
        Err(error) => {
            let report = Report {
                error: Some(error.to_string()),
                ..Report::default()
            };
            pod::write_termination_message(&report);
            (
                if cli.shared.output == Output::Table {
                    String::new()
                } else {
                    render(&report, cli.shared.output, is_status)
                },
                Some(error),
            )
        }
    };
    match error.or(print(&text).err()) {
        None => ExitCode::SUCCESS,
        Some(error) => {
            tracing::error!("{error}");
            ExitCode::from(if cli.command.is_certgen() {
                1
            } else {
                error.class.exit_code()
            })
        }
    }
}

async fn dispatch(cli: &mut Cli) -> Result<Product> {
    if cli.shared.output == Output::Prometheus && !matches!(cli.command, Command::Status) {
        return Err(UsageError::MetricsOutsideStatus.into());
    }
    if cli.shared.release.is_some() && cli.shared.file.is_some() {
        return Err(UsageError::TwoPlans.into());
    }
    if cli.command.takes_plan() {
        return on_plans(cli).await;
    }
    let shared = &cli.shared;
    Ok(Product::Text(match &cli.command {
        Command::Init {
            example: Some(example),
            ..
        } => init::plan(example, shared.namespace.as_deref()),
        Command::Init { from, .. } => inventory::plan(from, shared).await?,
        Command::Member(command) => member::run(command).await.map(|()| String::new())?,
        Command::Schema => crate::plan::SCHEMA.to_owned(),
        Command::Completions { shell } => args::completions(*shell),
        Command::Version => format!("keystrap {}\n", env!("CARGO_PKG_VERSION")),
        Command::PostRender => {
            let mut input = String::new();
            std::io::stdin()
                .read_to_string(&mut input)
                .map_err(ProcessError::Input)?;
            owner::post_render(&input).await?
        }
        _ => return execute::execute(cli, None).await,
    }))
}

/// A rendered chart may hold several plans, or none.
async fn on_plans(cli: &mut Cli) -> Result<Product> {
    let sources = plans(&cli.shared).await?;
    let only_looks = cli.shared.dry_run
        || matches!(
            cli.command,
            Command::Validate | Command::Status | Command::Rbac(_)
        );
    if sources.len() != 1 && !only_looks {
        return Err(UsageError::NotOnePlan(sources.len()).into());
    }
    let has_several = sources.len() > 1;
    let is_yaml = matches!(cli.command, Command::Rbac(_)) && cli.shared.output != Output::Json;
    let between = if is_yaml { "---\n" } else { "" };
    let mut all: Option<Product> = None;
    for source in sources {
        let shared = &mut cli.shared;
        let draft = source.draft.or_schedule(shared.schedule.as_deref());
        if let Some(chart) = &source.chart {
            // As in the release's own Jobs, a namespace in the plan comes first.
            shared.namespace = Some(
                draft
                    .namespace()
                    .unwrap_or(&chart.release.namespace)
                    .to_owned(),
            );
            shared.chart = chart.path.clone();
            // A chart that doesn't tell its path is too old to have marked its Secrets for Helm.
            shared.helm_release = chart.path.as_ref().map(|_| chart.release.clone());
        }
        let cron_job = source
            .chart
            .as_ref()
            .map(|chart| &chart.cron_job)
            .filter(|_| cli.shared.release.is_some());
        let product = match &cli.command {
            Command::Validate => execute::validate(&cli.shared, &draft)?,
            Command::Backup => Product::Text(backup::print(&cli.shared, &draft).await?),
            Command::Rbac(account) => {
                Product::Text(rbac::print(&cli.shared, &draft, account, has_several)?)
            }
            _ => execute::execute(cli, Some((&draft, cron_job))).await?,
        };
        all = Some(match all {
            Some(earlier) => earlier.and(product, between),
            None => product,
        });
    }
    Ok(all.unwrap_or_else(|| {
        tracing::warn!("the chart renders no plan with these values");
        match cli.shared.output {
            Output::Table => Product::Text(String::new()),
            _ => Product::Report(
                Box::new(Report {
                    healthy: true,
                    ..Report::default()
                }),
                None,
            ),
        }
    }))
}

async fn plans(shared: &Shared) -> Result<Vec<PlanSource>> {
    if let Some(release) = &shared.release {
        return Ok(vec![stored_plan::fetch(release, shared).await?]);
    }
    let (source, folder) = Draft::source(shared.file.as_deref().ok_or(UsageError::NoPlan)?)?;
    let Some(rendered) = Rendered::parse(source.text())? else {
        return Ok(vec![PlanSource {
            draft: Draft::parse(source, folder)?,
            chart: None,
        }]);
    };
    let plans = rendered.plans(shared.namespace.as_deref())?;
    if plans.is_empty() && !source.text().contains("# Source: ") {
        return Err(UsageError::NotOnePlan(0).into());
    }
    Ok(plans)
}

/// One thread does all but key generation and name look-ups.
fn runtime() -> Result<tokio::runtime::Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(cores + 2)
        .build();
    Ok(runtime.map_err(ProcessError::Runtime)?)
}

fn render(report: &Report, output: Output, is_status: bool) -> String {
    match output {
        Output::Table => table::render(report, is_status, crate::clock::Time::now()),
        Output::Json => serde_json::to_string_pretty(report).unwrap_or_default() + "\n",
        Output::Prometheus => prometheus::render(report, crate::clock::Time::now()),
    }
}

/// A reader that has seen enough, such as `head`, is no failure.
fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(ProcessError::Output(error).into())
        }
        _ => Ok(()),
    }
}

/// Also `--help` and `--version` end here.
fn rejected(rejection: &args::Rejection) -> ExitCode {
    let _ = rejection.error.print();
    if !rejection.error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    let cause = rejection.error.to_string();
    let report = Report {
        error: cause
            .split("\n\n")
            .next()
            .map(|cause| cause.trim_start_matches("error: ").to_owned()),
        ..Report::default()
    };
    pod::write_termination_message(&report);
    if rejection.wants_json {
        let _ = print(&render(&report, Output::Json, false));
    }
    ExitCode::from(if rejection.is_certgen { 1 } else { 2 })
}
