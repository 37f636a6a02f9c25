//! The report in Prometheus's text format.

use std::fmt::Write;

use crate::clock::Time;
use crate::lifecycle::{CertificateRow, ComponentReport, Phase, Report};
use crate::objects::readiness::State;

/// A sample's labels besides `plan`, already escaped, and its value.
type Sample = (String, i64);

pub(super) fn render(report: &Report, now: Time) -> String {
    let of_component =
        |component: &ComponentReport| labels(&[("component", &component.name), ("kind", component.kind)]);
    let components = |value: fn(&ComponentReport) -> bool| -> Vec<Sample> {
        report.components.iter().map(|component| (of_component(component), value(component).into())).collect()
    };
    let certificates = |value: fn(&CertificateRow) -> Option<i64>| -> Vec<Sample> {
        let rows = report
            .components
            .iter()
            .flat_map(|component| component.certificates.iter().map(move |row| (component, row)));
        let sample = |(component, row): (&ComponentReport, &CertificateRow)| {
            let names = [
                ("component", &component.name),
                ("name", &row.name),
                ("namespace", &row.namespace),
                ("secret", &row.secret),
                ("key", &row.key),
                ("authority", &row.authority.to_string()),
            ];
            Some((labels(&names.map(|(label, text)| (label, text.as_str()))), value(row)?))
        };
        rows.filter_map(sample).collect()
    };
    let phases =
        report.components.iter().filter(|component| !component.certificates.is_empty()).flat_map(|component| {
            let is_in = |phase: Phase| component.rotation.as_ref().is_some_and(|rotation| rotation.phase == phase);
            [Phase::Trust, Phase::Switch, Phase::Retire]
                .map(|phase| (labels(&[("component", &component.name), ("phase", phase.name())]), is_in(phase).into()))
        });
    let families: [(&str, &str, Vec<Sample>); 8] = [
        ("healthy", "Whether the whole plan is healthy.", vec![(String::new(), report.healthy.into())]),
        ("status_timestamp_seconds", "When this status was taken.", vec![(String::new(), now.0)]),
        ("component_healthy", "Whether the component is healthy.", components(ComponentReport::is_healthy)),
        (
            "component_progressing",
            "Whether the component has something under way.",
            components(|component| component.progress().is_some()),
        ),
        (
            "certificate_valid",
            "Whether the certificate is usable and as planned.",
            certificates(|row| Some((row.health <= State::Progressing).into())),
        ),
        (
            "certificate_expiration_timestamp_seconds",
            "When the certificate expires.",
            certificates(|row| Some(row.not_after?.0)),
        ),
        (
            "certificate_renewal_timestamp_seconds",
            "When the certificate is due for renewal.",
            certificates(|row| Some(row.renew_at?.0)),
        ),
        ("rotation_phase", "Whether a CA rotation is in this phase.", phases.collect()),
    ];
    let mut text = String::new();
    for (name, help, samples) in families.iter().filter(|(.., samples)| !samples.is_empty()) {
        let _ = writeln!(text, "# HELP keystrap_{name} {help}\n# TYPE keystrap_{name} gauge");
        for (labels, value) in samples {
            let _ = writeln!(text, "keystrap_{name}{{plan=\"{}\"{labels}}} {value}", escape(&report.name));
        }
    }
    text
}

fn labels(pairs: &[(&str, &str)]) -> String {
    pairs.iter().map(|(name, value)| format!(",{name}=\"{}\"", escape(value))).collect()
}

fn escape(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
