//! The log on standard error: live on a terminal, and else one line for each change.
//!
//! An event with a `progress` field is the latest word on that subject, until one with `done`.

use std::fmt;
use std::io::IsTerminal;

use serde_json::json;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use super::args::{Cli, LogFormat};
use super::progress;
use crate::clock::Time;
use crate::prose::one_line;
use crate::redact::without_logins;

pub(super) fn start(cli: &Cli) {
    let level = match cli
        .shared
        .log_level
        .as_deref()
        .map(str::to_lowercase)
        .as_deref()
    {
        Some("panic" | "fatal" | "error") => Level::ERROR,
        Some("warn" | "warning") => Level::WARN,
        Some("debug" | "trace") => Level::DEBUG,
        _ if cli.shared.verbose => Level::DEBUG,
        _ if cli.shared.quiet => Level::WARN,
        _ => Level::INFO,
    };
    let is_json = cli
        .shared
        .log_format
        .map_or(cli.command.is_certgen(), |format| format == LogFormat::Json);
    let is_terminal = std::io::stderr().is_terminal()
        && std::env::var("TERM").is_ok_and(|terminal| terminal != "dumb");
    let style = match (is_json, is_terminal) {
        (true, _) => Style::Json,
        (false, true) => Style::Live,
        (false, false) => Style::Lines,
    };
    let output = tracing_subscriber::fmt::layer()
        .event_format(style)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    // No library gets a word in, since one might log a request's body.
    let only_ours = Targets::new().with_target("keystrap", level);
    // Fails only if a program that calls this library has a subscriber of its own.
    let _ = tracing_subscriber::registry()
        .with(only_ours)
        .with(output)
        .try_init();
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Lines,
    Live,
    Json,
}

impl<S, N> FormatEvent<S, N> for Style
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut fields = EventFields::default();
        event.record(&mut fields);
        let message = without_logins(&fields.message);
        let mut board = progress::board();
        let is_news = match &fields.subject {
            // What was ready at first sight is in the report, and needs no line.
            Some(subject) if fields.done => board.remove(subject),
            Some(subject) => board.update(subject, &message),
            None => true,
        };
        if !is_news {
            return Ok(());
        }
        out.write_str(&board.erase())?;
        let is_on_board = *self == Self::Live && fields.subject.is_some() && !fields.done;
        if !message.is_empty() && !is_on_board {
            writeln!(out, "{}", self.line(*event.metadata().level(), &message))?;
        }
        if *self == Self::Live {
            out.write_str(&board.draw())?;
        }
        Ok(())
    }
}

impl Style {
    fn line(self, level: Level, message: &str) -> String {
        match (self, level) {
            (Self::Json, _) => {
                json!({"time": Time::now(), "level": level.as_str().to_lowercase(), "msg": message})
                    .to_string()
            }
            (_, Level::ERROR) => format!("error: {}", one_line(message)),
            (_, Level::WARN) => format!("warning: {}", one_line(message)),
            _ => one_line(message),
        }
    }
}

#[derive(Default)]
struct EventFields {
    message: String,
    subject: Option<String>,
    done: bool,
}

impl Visit for EventFields {
    fn record_debug(&mut self, _: &Field, message: &dyn fmt::Debug) {
        self.message = format!("{message:?}");
    }

    fn record_str(&mut self, _: &Field, subject: &str) {
        self.subject = Some(subject.to_owned());
    }

    fn record_bool(&mut self, _: &Field, done: bool) {
        self.done = done;
    }
}
