//! The kinds that keep pods running, as far as they can be asked alike.

use k8s_openapi::api::apps::v1::{
    DaemonSet, DaemonSetSpec, DaemonSetStatus, Deployment, DeploymentSpec, DeploymentStatus,
    StatefulSet, StatefulSetSpec, StatefulSetStatus,
};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::Value;
use std::time::Duration;

use super::reads::{self, Read};
use super::subject::Subject;
use super::typed::{Malformed, typed};
use crate::clock::Time;
use crate::json::Fields;

pub(crate) struct Workload {
    pub(crate) metadata: ObjectMeta,
    pub(crate) body: Body,
    pub(crate) subject: Subject,
}

/// Each kind's spec and status.
pub(crate) enum Body {
    StatefulSet(Box<StatefulSetSpec>, StatefulSetStatus),
    Deployment(Box<DeploymentSpec>, DeploymentStatus),
    DaemonSet(Box<DaemonSetSpec>, DaemonSetStatus),
    Other(Box<Other>),
}

/// Any other kind that owns pods, as far as it has the usual fields.
pub(crate) struct Other {
    selector: LabelSelector,
    template: PodTemplateSpec,
    /// None if it doesn't say.
    pub(crate) replicas: Option<i32>,
}

impl Other {
    fn of(object: &Value) -> Self {
        let counts = [
            "/spec/replicas",
            "/spec/instances",
            "/status/desiredNumberScheduled",
        ];
        Self {
            selector: typed(object.at("/spec/selector")).unwrap_or_default(),
            template: typed(object.at("/spec/template")).unwrap_or_default(),
            replicas: counts
                .iter()
                .find_map(|field| object.at(field).as_i64()?.try_into().ok()),
        }
    }
}

impl Workload {
    pub(crate) fn parse(kind: &str, object: &Value) -> Result<Self, Malformed> {
        let (metadata, body) = match kind {
            "StatefulSet" => {
                let StatefulSet {
                    metadata,
                    spec,
                    status,
                } = typed(object)?;
                (
                    metadata,
                    Body::StatefulSet(
                        Box::new(spec.unwrap_or_default()),
                        status.unwrap_or_default(),
                    ),
                )
            }
            "Deployment" => {
                let Deployment {
                    metadata,
                    spec,
                    status,
                } = typed(object)?;
                (
                    metadata,
                    Body::Deployment(
                        Box::new(spec.unwrap_or_default()),
                        status.unwrap_or_default(),
                    ),
                )
            }
            "DaemonSet" => {
                let DaemonSet {
                    metadata,
                    spec,
                    status,
                } = typed(object)?;
                (
                    metadata,
                    Body::DaemonSet(
                        Box::new(spec.unwrap_or_default()),
                        status.unwrap_or_default(),
                    ),
                )
            }
            _ => (
                typed(&object["metadata"])?,
                Body::Other(Box::new(Other::of(object))),
            ),
        };
        Ok(Self {
            metadata,
            body,
            subject: Subject::of(object),
        })
    }

    pub(crate) fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn selector(&self) -> &LabelSelector {
        match &self.body {
            Body::StatefulSet(spec, _) => &spec.selector,
            Body::Deployment(spec, _) => &spec.selector,
            Body::DaemonSet(spec, _) => &spec.selector,
            Body::Other(other) => &other.selector,
        }
    }

    pub(crate) fn template(&self) -> &PodTemplateSpec {
        match &self.body {
            Body::StatefulSet(spec, _) => &spec.template,
            Body::Deployment(spec, _) => &spec.template,
            Body::DaemonSet(spec, _) => &spec.template,
            Body::Other(other) => &other.template,
        }
    }

    pub(crate) fn created_at(&self) -> Option<Time> {
        self.metadata.creation_timestamp.as_ref().map(Time::from)
    }

    /// Whether its pods keep data on a claim.
    pub(crate) fn has_claim(&self) -> bool {
        let has_templates = matches!(&self.body, Body::StatefulSet(spec, _) if spec.volume_claim_templates.iter().flatten().next().is_some());
        has_templates || self.template().spec.as_ref().is_some_and(reads::has_claim)
    }

    /// The Secrets and ConfigMaps that its template names.
    pub(crate) fn reads(&self) -> Vec<Read> {
        let namespace = self.metadata.namespace.as_deref().unwrap_or_default();
        let spec = self.template().spec.as_ref();
        spec.map(|spec| reads::of(namespace, spec))
            .unwrap_or_default()
    }

    /// Whether anything holds its pods back from counting as ready the moment that they start.
    pub(crate) fn has_readiness_check(&self) -> bool {
        self.template().spec.as_ref().is_some_and(|spec| {
            spec.readiness_gates.is_some()
                || reads::containers(spec).any(|container| {
                    container.readiness_probe.is_some() || container.startup_probe.is_some()
                })
        })
    }

    pub(crate) fn desired_pods(&self) -> i32 {
        match &self.body {
            Body::StatefulSet(spec, _) => spec.replicas.unwrap_or(1),
            Body::Deployment(spec, _) => spec.replicas.unwrap_or(1),
            Body::DaemonSet(_, status) => status.desired_number_scheduled,
            Body::Other(other) => other.replicas.unwrap_or(0),
        }
    }

    /// How many pods have been ready for `minReadySeconds`.
    pub(crate) fn available_pods(&self) -> i32 {
        let available = match &self.body {
            Body::StatefulSet(_, status) => status.available_replicas,
            Body::Deployment(_, status) => status.available_replicas,
            Body::DaemonSet(_, status) => status.number_available,
            Body::Other(other) => other.replicas,
        };
        available.unwrap_or(0)
    }

    /// How many pods run the latest template.
    pub(crate) fn updated_pods(&self) -> i32 {
        let updated = match &self.body {
            Body::StatefulSet(_, status) => status.updated_replicas,
            Body::Deployment(_, status) => status.updated_replicas,
            Body::DaemonSet(_, status) => status.updated_number_scheduled,
            Body::Other(other) => other.replicas,
        };
        updated.unwrap_or(0)
    }

    pub(crate) fn min_ready_seconds(&self) -> i32 {
        let seconds = match &self.body {
            Body::StatefulSet(spec, _) => spec.min_ready_seconds,
            Body::Deployment(spec, _) => spec.min_ready_seconds,
            Body::DaemonSet(spec, _) => spec.min_ready_seconds,
            Body::Other(_) => None,
        };
        seconds.unwrap_or(0)
    }

    /// How long one of its pods may take to end.
    pub(crate) fn grace_period(&self) -> Duration {
        let seconds = self
            .template()
            .spec
            .as_ref()
            .and_then(|spec| spec.termination_grace_period_seconds);
        Duration::from_secs(seconds.unwrap_or(30).unsigned_abs())
    }

    /// How many of a DaemonSet's pods may be down besides the one that restarts.
    pub(crate) fn spare_pods(&self) -> usize {
        let Body::DaemonSet(spec, _) = &self.body else {
            return 0;
        };
        let rolling_update = spec
            .update_strategy
            .as_ref()
            .and_then(|strategy| strategy.rolling_update.as_ref());
        let most = match rolling_update
            .and_then(|rolling_update| rolling_update.max_unavailable.as_ref())
        {
            Some(IntOrString::Int(count)) => count.unsigned_abs(),
            Some(IntOrString::String(share)) => {
                let percent: u32 = share.trim_end_matches('%').parse().unwrap_or(0);
                percent
                    .saturating_mul(self.desired_pods().unsigned_abs())
                    .div_ceil(100)
            }
            None => 1,
        };
        most.saturating_sub(1) as usize
    }

    /// How many of a StatefulSet's pods keep the old template. It counts from the first ordinal.
    pub(crate) fn partition(&self) -> i32 {
        let Body::StatefulSet(spec, _) = &self.body else {
            return 0;
        };
        let rolling_update = spec
            .update_strategy
            .as_ref()
            .and_then(|strategy| strategy.rolling_update.as_ref());
        rolling_update
            .and_then(|rolling_update| rolling_update.partition)
            .unwrap_or(0)
    }

    pub(crate) fn first_ordinal(&self) -> i32 {
        match &self.body {
            Body::StatefulSet(spec, _) => spec
                .ordinals
                .as_ref()
                .and_then(|ordinals| ordinals.start)
                .unwrap_or(0),
            _ => 0,
        }
    }

    /// The names of a StatefulSet's pods.
    pub(crate) fn ordinal_pods(&self) -> impl Iterator<Item = String> {
        let start = self.first_ordinal();
        (start..start.saturating_add(self.desired_pods()))
            .map(|ordinal| format!("{}-{ordinal}", self.name()))
    }

    /// Whether a pod gets a new template only when someone deletes it.
    pub(crate) fn is_on_delete(&self) -> bool {
        let strategy = match &self.body {
            Body::StatefulSet(spec, _) => spec
                .update_strategy
                .as_ref()
                .and_then(|strategy| strategy.type_.as_deref()),
            Body::DaemonSet(spec, _) => spec
                .update_strategy
                .as_ref()
                .and_then(|strategy| strategy.type_.as_deref()),
            Body::Deployment(..) | Body::Other(_) => None,
        };
        strategy == Some("OnDelete")
    }

    pub(crate) fn is_paused(&self) -> bool {
        matches!(&self.body, Body::Deployment(spec, _) if spec.paused == Some(true))
    }

    /// Whether the status speaks of the latest spec.
    pub(crate) fn is_observed(&self) -> bool {
        let observed = match &self.body {
            Body::StatefulSet(_, status) => status.observed_generation,
            Body::Deployment(_, status) => status.observed_generation,
            Body::DaemonSet(_, status) => status.observed_generation,
            Body::Other(_) => self.metadata.generation,
        };
        observed.unwrap_or(0) >= self.metadata.generation.unwrap_or(0)
    }
}
