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
mod pod;
mod product;
mod progress;
mod prometheus;
mod push;
mod rbac;
mod renewal;
mod selection;
mod stored_plan;
mod table;

use std::io::{Read, Write};
use std::process::ExitCode;

use crate::deploy::release::owner;
use crate::error::Result;
use crate::lifecycle::Report;
use args::{Cli, Command, Output};
use error::{ProcessError, UsageError};
use product::Product;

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
    let stored = match cli.shared.release.clone() {
        Some(_) if cli.shared.file.is_some() => return Err(UsageError::TwoPlans.into()),
        Some(release) if cli.command.takes_plan() => {
            Some(stored_plan::fetch(&release, &mut cli.shared).await?)
        }
        _ => None,
    };
    let shared = &cli.shared;
    Ok(Product::Text(match &cli.command {
        Command::Validate => return execute::validate(shared),
        Command::Backup => backup::print(shared).await?,
        Command::Rbac(account) => rbac::print(shared, account).await?,
        Command::Init {
            example: Some(example),
            ..
        } => init::plan(example, shared.namespace.as_deref()),
        Command::Init { from, .. } => inventory::plan(from, shared).await?,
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
        Command::Deploy(_)
        | Command::Wait(_)
        | Command::Status
        | Command::Rotate(_)
        | Command::Destroy(_)
        | Command::Create(_)
        | Command::Patch(_) => {
            return execute::execute(cli, stored.as_ref().map(|stored| &stored.cron_job)).await;
        }
    }))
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
