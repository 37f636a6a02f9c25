//! The report in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::clock::Time;
use crate::engine::Phase;
use crate::engine::status::Evidence;
use crate::lifecycle::{ComponentReport, Report};
use crate::objects::readiness::State;

/// Each gauge's name, after `keystrap_`, and its help.
const FAMILIES: [(&str, &str); 19] = [
    ("healthy", "Whether the whole plan is healthy."),
    ("status_timestamp_seconds", "When this status was taken."),
    ("component_healthy", "Whether the component is healthy."),
    (
        "component_progressing",
        "Whether the component has something under way.",
    ),
    ("warnings", "How many warnings the component has."),
    (
        "stale_readers",
        "How many running pods lack some of the component's material.",
    ),
    (
        "reader_stale_pods",
        "How many of the reader's pods are stale, for each key that one of them lacks.",
    ),
    (
        "value_age_seconds",
        "How long ago the value was made or adopted.",
    ),
    (
        "replacement_timestamp_seconds",
        "When the maxAge of the value, or of the CA's key, is up.",
    ),
    (
        "certificate_valid",
        "Whether the certificate is usable and as planned.",
    ),
    (
        "certificate_expiration_timestamp_seconds",
        "When the certificate expires.",
    ),
    (
        "certificate_renewal_timestamp_seconds",
        "When the certificate is due for renewal.",
    ),
    (
        "value_valid",
        "Whether the generated value is there, and agrees with its inputs.",
    ),
    (
        "value_expiration_timestamp_seconds",
        "When the token expires.",
    ),
    ("rotation_phase", "Whether a CA rotation is in this phase."),
    (
        "rotation_phase_age_seconds",
        "How long the CA rotation has been in its phase.",
    ),
    (
        "rotation_overdue_seconds",
        "How long the CA rotation has waited for anything but its overlap or --until.",
    ),
    (
        "consumer_evidence",
        "Whether this is how the consumer is known to have its material.",
    ),
    (
        "served_certificate_expiration_timestamp_seconds",
        "When the certificate that a pod's port serves expires.",
    ),
];

pub(super) fn render(report: &Report, now: Time) -> String {
    let mut samples = Samples {
        plan: &report.name,
        lines: BTreeMap::new(),
    };
    samples.add("healthy", &[], report.healthy);
    samples.add("status_timestamp_seconds", &[], now.0);
    for component in &report.components {
        let labels = [
            ("component", component.name.as_str()),
            ("kind", component.kind),
        ];
        samples.add("component_healthy", &labels, component.is_healthy());
        samples.add(
            "component_progressing",
            &labels,
            component.progress().is_some(),
        );
        samples.add("warnings", &labels, component.warnings.len() as i64);
        add_stale_readers(component, &mut samples);
        add_certificates(component, &mut samples);
        add_values(component, now, &mut samples);
        add_rotation(component, now, &mut samples);
        add_consumers(component, &mut samples);
    }
    let mut text = String::new();
    for (name, help) in FAMILIES {
        if let Some(lines) = samples.lines.get(name) {
            let _ = write!(
                text,
                "# HELP keystrap_{name} {help}\n# TYPE keystrap_{name} gauge\n{lines}"
            );
        }
    }
    text
}

fn add_certificates(component: &ComponentReport, samples: &mut Samples<'_>) {
    for row in &component.certificates {
        let labels = [
            ("component", component.name.as_str()),
            ("name", &row.name),
            ("namespace", &row.namespace),
            ("secret", &row.secret),
            ("key", &row.key),
            ("authority", &row.authority.to_string()),
        ];
        samples.add(
            "certificate_valid",
            &labels,
            row.health <= State::Progressing,
        );
        if let Some(due) = row.replace_at {
            samples.add(
                "replacement_timestamp_seconds",
                &[
                    labels[0],
                    labels[2],
                    ("object", &format!("secret/{}", row.secret)),
                    labels[4],
                ],
                due.0,
            );
        }
        if let (Some(not_after), Some(renew_at)) = (row.not_after, row.renew_at) {
            samples.add(
                "certificate_expiration_timestamp_seconds",
                &labels,
                not_after.0,
            );
            samples.add("certificate_renewal_timestamp_seconds", &labels, renew_at.0);
        }
    }
}

fn add_stale_readers(component: &ComponentReport, samples: &mut Samples<'_>) {
    if component.certificates.is_empty() && component.values.is_empty() {
        return;
    }
    let name = ("component", component.name.as_str());
    let pods: usize = component
        .stale_readers
        .iter()
        .map(|row| row.pods.len())
        .sum();
    samples.add("stale_readers", &[name], pods as i64);
    for row in &component.stale_readers {
        for key in &row.lacks {
            let labels = [
                name,
                ("namespace", &row.namespace),
                ("object", &row.object),
                ("lacks", key),
            ];
            samples.add("reader_stale_pods", &labels, row.pods.len() as i64);
        }
    }
}

fn add_values(component: &ComponentReport, now: Time, samples: &mut Samples<'_>) {
    for row in &component.values {
        let labels = [
            ("component", component.name.as_str()),
            ("namespace", &row.namespace),
            ("object", &row.object),
            ("key", &row.key),
            ("generator", row.generator),
        ];
        samples.add("value_valid", &labels, row.health <= State::Progressing);
        if let Some(due) = row.replace_at {
            samples.add("replacement_timestamp_seconds", &labels[..4], due.0);
        }
        if let Some(since) = row.since {
            samples.add("value_age_seconds", &labels, (now.0 - since.0).max(0));
        }
        if let Some(not_after) = row.not_after {
            samples.add("value_expiration_timestamp_seconds", &labels, not_after.0);
        }
    }
}

fn add_rotation(component: &ComponentReport, now: Time, samples: &mut Samples<'_>) {
    if component.certificates.is_empty() {
        return;
    }
    let labels = |phase: Phase| {
        [
            ("component", component.name.as_str()),
            ("phase", phase.name()),
        ]
    };
    for phase in [Phase::Trust, Phase::Switch, Phase::Retire] {
        samples.add(
            "rotation_phase",
            &labels(phase),
            component
                .rotation
                .as_ref()
                .is_some_and(|rotation| rotation.phase == phase),
        );
    }
    if let Some(rotation) = &component.rotation {
        let since = rotation.since;
        samples.add(
            "rotation_phase_age_seconds",
            &labels(rotation.phase),
            (now.0 - since.0).max(0),
        );
        let due_at = if rotation.held {
            now
        } else {
            rotation.next_phase_at.unwrap_or(since)
        };
        samples.add(
            "rotation_overdue_seconds",
            &labels(rotation.phase),
            (now.0 - due_at.0).max(0),
        );
    }
}

fn add_consumers(component: &ComponentReport, samples: &mut Samples<'_>) {
    let name = ("component", component.name.as_str());
    for row in component
        .objects
        .iter()
        .filter(|row| row.evidence.is_some())
    {
        for evidence in [Evidence::Proven, Evidence::Restarted, Evidence::Assumed] {
            let labels = [
                name,
                ("namespace", &row.namespace),
                ("object", &row.object),
                ("evidence", evidence.name()),
            ];
            samples.add("consumer_evidence", &labels, row.evidence == Some(evidence));
        }
    }
    // Two probes of one port, with different names, would repeat a series.
    let mut ports: BTreeMap<(&str, &str, &str, u16), Time> = BTreeMap::new();
    for row in &component.served {
        let end = ports
            .entry((&row.namespace, &row.object, &row.pod, row.port))
            .or_insert(row.not_after);
        *end = row.not_after.min(*end);
    }
    for ((namespace, object, pod, port), end) in ports {
        let labels = [
            name,
            ("namespace", namespace),
            ("object", object),
            ("pod", pod),
            ("port", &port.to_string()),
        ];
        samples.add(
            "served_certificate_expiration_timestamp_seconds",
            &labels,
            end.0,
        );
    }
}

struct Samples<'a> {
    plan: &'a str,
    /// By family.
    lines: BTreeMap<&'static str, String>,
}

impl Samples<'_> {
    fn add(&mut self, family: &'static str, labels: &[(&str, &str)], value: impl Into<i64>) {
        let labels: String = labels
            .iter()
            .map(|(name, value)| format!(",{name}=\"{}\"", escape(value)))
            .collect();
        let lines = self.lines.entry(family).or_default();
        let _ = writeln!(
            lines,
            "keystrap_{family}{{plan=\"{}\"{labels}}} {}",
            escape(self.plan),
            value.into()
        );
    }
}

fn escape(value: &str) -> String {
    value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
}
