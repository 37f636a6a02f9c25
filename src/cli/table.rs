//! The report as a table that a person reads at a glance.

use crate::clock::{Time, brief};
use crate::engine::status::Evidence;
use crate::lifecycle::{Change, ComponentReport, Renewal, Report};
use crate::prose::one_line;

const HEADINGS: [&str; 8] = [
    "COMPONENT",
    "WHAT",
    "STATE",
    "EVIDENCE",
    "AGE",
    "EXPIRES IN",
    "RENEWS IN",
    "NOTE",
];

type Row = [String; HEADINGS.len()];

/// A longer cell pushes the rest of its own row aside.
const WIDEST_COLUMN: usize = 80;

/// `with_history` is for `status`, since any other run has logged its changes.
pub(super) fn render(report: &Report, with_history: bool, now: Time) -> String {
    let mut rows = vec![HEADINGS.map(str::to_owned)];
    report
        .components
        .iter()
        .for_each(|component| rows.extend(component_rows(component, report.dry_run, now)));
    let mut text = align(&rows) + "\n";
    for component in &report.components {
        text.extend(
            component
                .progress()
                .map(|progress| format!("{}: {}\n", component.name, one_line(&progress.message))),
        );
    }
    if with_history {
        text += &history(report, now);
    }
    text.extend(
        report
            .renewal
            .as_ref()
            .map(|renewal| renewal_line(renewal, now)),
    );
    text + &verdict(report) + "\n"
}

fn history(report: &Report, now: Time) -> String {
    const SHOWN: usize = 10;
    let mut text = String::new();
    for row in &report.history[report.history.len().saturating_sub(SHOWN)..] {
        let line = format!(
            "{} ago: {} {} ({}), by {}",
            brief(now.since(row.time)),
            row.action,
            row.object,
            row.reason,
            row.by
        );
        text += &(one_line(&line) + "\n");
    }
    if text.is_empty() { text } else { text + "\n" }
}

fn renewal_line(renewal: &Renewal, now: Time) -> String {
    let last = match renewal.last_run {
        None => "has not run yet".to_owned(),
        Some(time) if renewal.last_success >= Some(time) => {
            format!("last ran {} ago", brief(now.since(time)))
        }
        Some(time) => format!(
            "last started {} ago, and has not succeeded since",
            brief(now.since(time))
        ),
    };
    let next = match renewal.next_run {
        _ if renewal.suspended => "; it is SUSPENDED, so nothing is renewed".to_owned(),
        Some(time) => format!("; the next run is in {}", brief(time.since(now))),
        None => String::new(),
    };
    format!("cronjob/{} {last}{next}\n", renewal.cron_job)
}

/// One line on the whole run.
pub(super) fn verdict(report: &Report) -> String {
    let changes = match report
        .components
        .iter()
        .map(|component| component.changes.len())
        .sum::<usize>()
    {
        0 => "no changes".to_owned(),
        1 => "1 change".to_owned(),
        many => format!("{many} changes"),
    };
    let is_waiting = report.components.iter().any(|component| {
        component
            .health()
            .is_some_and(|health| ["NotAwaited", "NotReached"].contains(&health.reason))
    });
    let outcome = match (report.dry_run, report.healthy) {
        (true, _) => return format!("{}: dry run, {changes} to make", report.name),
        (_, true) if is_waiting => "not waited for",
        (_, true) => "healthy",
        (_, false) => "NOT healthy",
    };
    let unfinished = match report
        .components
        .iter()
        .find_map(|component| component.rotation.as_ref())
    {
        Some(rotation) if rotation.aborted => {
            "; a CA rotation is not yet undone, so both CAs are still trusted"
        }
        Some(_) => "; a CA rotation is unfinished, so the old CA is still trusted",
        None => "",
    };
    format!("{}: {outcome}, {changes}{unfinished}", report.name)
}

fn component_rows(component: &ComponentReport, is_dry: bool, now: Time) -> Vec<Row> {
    let row = |what: &str, state: &str, [evidence, age, expires, renews]: [&str; 4], note: &str| {
        [
            component.name.as_str(),
            what,
            state,
            evidence,
            age,
            expires,
            renews,
            note,
        ]
        .map(one_line)
    };
    let blank = ["-"; 4];
    let age = |since: Option<Time>| since.map_or("-".to_owned(), |since| brief(now.since(since)));
    let left = |time: Option<Time>, past: &str| {
        time.map_or_else(
            || "-".to_owned(),
            |time| {
                if time <= now {
                    past.to_owned()
                } else {
                    brief(time.since(now))
                }
            },
        )
    };
    let mut rows = Vec::new();
    for certificate in &component.certificates {
        let is_in_shared_secret = component
            .certificates
            .iter()
            .filter(|other| {
                other.name == certificate.name && other.namespace == certificate.namespace
            })
            .nth(1)
            .is_some();
        let what = if is_in_shared_secret {
            format!("{}/{}", certificate.name, certificate.key)
        } else {
            certificate.name.clone()
        };
        let what = if certificate.authority {
            format!("{what} (CA)")
        } else {
            what
        };
        rows.push(row(
            &what,
            certificate.state,
            [
                "-",
                &age(certificate.since),
                &left(certificate.not_after, "expired"),
                &left(
                    certificate
                        .renew_at
                        .into_iter()
                        .chain(certificate.replace_at)
                        .min(),
                    "now",
                ),
            ],
            &certificate.message,
        ));
    }
    for value in &component.values {
        let name = value
            .object
            .strip_prefix("secret/")
            .unwrap_or(&value.object);
        rows.push(row(
            &format!("{name}/{}", value.key),
            value.state,
            [
                "-",
                &age(value.since),
                &left(value.not_after, "expired"),
                &left(value.renew_at.or(value.replace_at), "now"),
            ],
            &value.message,
        ));
    }
    for object in &component.objects {
        let served = component.served.iter().filter(|served| {
            (&served.object, &served.namespace) == (&object.object, &object.namespace)
        });
        let expires = left(served.map(|served| served.not_after).min(), "expired");
        rows.push(row(
            &object.object,
            object.state,
            [
                object.evidence.map_or("-", Evidence::name),
                "-",
                &expires,
                "-",
            ],
            &object.message,
        ));
    }
    // A real run has logged each change as it was made.
    let planned = |change: &Change| {
        row(
            &change.subject(),
            &format!("would be {}", change.action),
            blank,
            &format!("{}: {}", change.reason, change.message),
        )
    };
    if is_dry {
        rows.extend(component.changes.iter().map(planned));
    }
    let is_told = component
        .certificates
        .iter()
        .map(|row| row.health)
        .chain(component.values.iter().map(|row| row.health))
        .chain(component.objects.iter().map(|row| row.health))
        .any(|health| health > crate::objects::readiness::State::Progressing);
    if let Some(health) = component.health()
        && (rows.is_empty() || !component.is_healthy() && !is_told)
    {
        rows.push(row(component.kind, health.reason, blank, &health.message));
    }
    rows
}

/// Columns that no row has anything for are left out.
fn align(rows: &[Row]) -> String {
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
            .min(WIDEST_COLUMN)
    };
    let is_used = |column: &usize| {
        rows[1..]
            .iter()
            .any(|row| !["", "-"].contains(&row[*column].as_str()))
    };
    let columns: Vec<(usize, usize)> = (0..HEADINGS.len())
        .filter(is_used)
        .map(|column| {
            (
                column,
                if column + 1 == HEADINGS.len() {
                    0
                } else {
                    width(column)
                },
            )
        })
        .collect();
    let line = |row: &Row| {
        columns
            .iter()
            .map(|(column, width)| format!("{:width$}  ", row[*column]))
            .collect::<String>()
            .trim_end()
            .to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}
