//! Kinds of Kubernetes objects. The built-in ones are listed here, so that they need no discovery.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

/// A kind as the API serves it. Those learnt by discovery are leaked: a run meets only a few.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kind {
    pub(crate) group: &'static str,
    pub(crate) version: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) plural: &'static str,
    pub(crate) short: &'static str,
    pub(crate) namespaced: bool,
}

impl Kind {
    pub(crate) fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.to_owned()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        (self.group, self.kind) == (other.group, other.kind)
    }

    /// Whether kubectl would take `word` for this kind.
    pub(crate) fn is_called(&self, word: &str) -> bool {
        !word.is_empty()
            && [self.kind, self.plural, self.short]
                .iter()
                .any(|name| name.eq_ignore_ascii_case(word))
    }

    /// The kind of a pod's owner, by its name in a manifest or in kubectl. One that isn't built in is known only by
    /// its group and its plural, so that it is the same however it was named.
    pub(crate) fn of_owner(group: &str, word: &str) -> &'static Self {
        thread_local! {
            static KNOWN: RefCell<BTreeMap<(String, String), &'static Kind>> = RefCell::default();
        }
        let make = |(group, plural): &(String, String)| {
            let plural: &'static str = plural.clone().leak();
            &*Box::leak(Box::new(Self {
                group: group.clone().leak(),
                version: "",
                kind: plural,
                plural,
                short: "",
                namespaced: true,
            }))
        };
        let name = (group.to_owned(), plural(word));
        Self::built_in(group, word).unwrap_or_else(|| {
            KNOWN.with_borrow_mut(|known| *known.entry(name).or_insert_with_key(make))
        })
    }

    /// Whether it comes from `of_owner`, and needs discovery before a request.
    pub(crate) fn is_undiscovered(&self) -> bool {
        self.version.is_empty()
    }

    fn built_in(group: &str, kind: &str) -> Option<&'static Self> {
        BUILT_IN
            .iter()
            .copied()
            .find(|known| known.group == group && known.kind.eq_ignore_ascii_case(kind))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Self::built_in(self.group, self.kind) {
            Some(_) => out.write_str(&self.kind.to_lowercase()),
            None if self.group.is_empty() => out.write_str(self.plural),
            None => write!(out, "{}.{}", self.plural, self.group),
        }
    }
}

/// A kind as a user named it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum KindRef {
    BuiltIn(&'static Kind),
    /// For discovery to resolve. An empty `version` means the preferred one.
    Other {
        word: String,
        group: Option<String>,
        version: String,
    },
}

impl KindRef {
    /// As kubectl names it: `sts`, `deployments.apps`, `widgets.v1.example.com`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        if !text.split('.').all(is_word) {
            return Err(format!(
                "`{text}` is not a kind, such as statefulset or widgets.example.com"
            ));
        }
        let (word, group) = text
            .split_once('.')
            .map_or((text.as_str(), None), |(word, group)| (word, Some(group)));
        let (version, group) = match group.and_then(|group| group.split_once('.')) {
            Some((version, group)) if is_version(version) => (version, Some(group)),
            _ => ("", group),
        };
        let matches = |known: &&Kind| {
            known.is_called(word)
                && group.is_none_or(|group| group == known.group)
                && ["", known.version].contains(&version)
        };
        let other = || Self::Other {
            word: word.to_owned(),
            group: group.map(str::to_owned),
            version: version.to_owned(),
        };
        Ok(BUILT_IN
            .iter()
            .copied()
            .find(matches)
            .map_or_else(other, Self::BuiltIn))
    }

    /// As a manifest names it.
    pub(crate) fn typed(api_version: &str, kind: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        match Kind::built_in(group, kind).filter(|known| known.version == version) {
            Some(known) => Self::BuiltIn(known),
            None => Self::Other {
                word: kind.to_owned(),
                group: Some(group.to_owned()),
                version: version.to_owned(),
            },
        }
    }

    /// In whichever version is served.
    pub(crate) fn unversioned(group: &str, kind: &str) -> Self {
        let other = || Self::Other {
            word: kind.to_owned(),
            group: Some(group.to_owned()),
            version: String::new(),
        };
        Kind::built_in(group, kind).map_or_else(other, Self::BuiltIn)
    }

    /// Whether a CRD could bring this kind. A CRD's group has a dot, and `apps` or the core group has none.
    pub(crate) fn may_be_custom(&self) -> bool {
        matches!(self, Self::Other { group, .. } if group.as_ref().is_none_or(|group| group.contains('.')))
    }

    pub(crate) fn is(&self, kind: &Kind) -> bool {
        matches!(self, Self::BuiltIn(known) if known.is(kind))
    }
}

impl fmt::Display for KindRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(kind) => kind.fmt(out),
            Self::Other {
                word,
                group: Some(group),
                ..
            } if !group.is_empty() => {
                write!(out, "{}.{group}", word.to_lowercase())
            }
            Self::Other { word, .. } => out.write_str(&word.to_lowercase()),
        }
    }
}

/// Whether this could be a kind's name, or a part of its group.
pub(crate) fn is_word(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// A manifest's kind is singular and has capitals; what kubectl takes is mostly plural already.
pub(crate) fn plural(word: &str) -> String {
    let lower = word.to_lowercase();
    let is_kind = lower != word;
    match lower.as_bytes() {
        [.., b's'] if !is_kind || lower == "endpoints" => lower,
        [.., b's' | b'x'] | [.., b'c' | b's', b'h'] => format!("{lower}es"),
        [.., before, b'y'] if !b"aeiou".contains(before) => {
            format!("{}ies", &lower[..lower.len() - 1])
        }
        _ => format!("{lower}s"),
    }
}

fn is_version(text: &str) -> bool {
    text.strip_prefix('v')
        .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
}

macro_rules! kinds {
    ($($name:ident: $group:literal $version:literal $kind:literal $plural:literal $short:literal $namespaced:literal,)*) => {
        $(pub(crate) const $name: &Kind =
            &Kind { group: $group, version: $version, kind: $kind, plural: $plural, short: $short, namespaced: $namespaced };)*
        pub(crate) const BUILT_IN: &[&Kind] = &[$($name),*];
    };
}

// Group, version, kind, plural, short name, and whether it is namespaced.
kinds! {
    SECRET: "" "v1" "Secret" "secrets" "" true,
    CONFIG_MAP: "" "v1" "ConfigMap" "configmaps" "cm" true,
    POD: "" "v1" "Pod" "pods" "po" true,
    EVENT: "" "v1" "Event" "events" "ev" true,
    SERVICE: "" "v1" "Service" "services" "svc" true,
    SERVICE_ACCOUNT: "" "v1" "ServiceAccount" "serviceaccounts" "sa" true,
    CLAIM: "" "v1" "PersistentVolumeClaim" "persistentvolumeclaims" "pvc" true,
    VOLUME: "" "v1" "PersistentVolume" "persistentvolumes" "pv" false,
    QUOTA: "" "v1" "ResourceQuota" "resourcequotas" "quota" true,
    LIMIT_RANGE: "" "v1" "LimitRange" "limitranges" "limits" true,
    NAMESPACE: "" "v1" "Namespace" "namespaces" "ns" false,
    NODE: "" "v1" "Node" "nodes" "no" false,
    STATEFUL_SET: "apps" "v1" "StatefulSet" "statefulsets" "sts" true,
    DEPLOYMENT: "apps" "v1" "Deployment" "deployments" "deploy" true,
    DAEMON_SET: "apps" "v1" "DaemonSet" "daemonsets" "ds" true,
    REPLICA_SET: "apps" "v1" "ReplicaSet" "replicasets" "rs" true,
    JOB: "batch" "v1" "Job" "jobs" "" true,
    CRON_JOB: "batch" "v1" "CronJob" "cronjobs" "cj" true,
    AUTOSCALER: "autoscaling" "v2" "HorizontalPodAutoscaler" "horizontalpodautoscalers" "hpa" true,
    BUDGET: "policy" "v1" "PodDisruptionBudget" "poddisruptionbudgets" "pdb" true,
    LEASE: "coordination.k8s.io" "v1" "Lease" "leases" "" true,
    ROLE: "rbac.authorization.k8s.io" "v1" "Role" "roles" "" true,
    ROLE_BINDING: "rbac.authorization.k8s.io" "v1" "RoleBinding" "rolebindings" "" true,
    CLUSTER_ROLE: "rbac.authorization.k8s.io" "v1" "ClusterRole" "clusterroles" "" false,
    CLUSTER_ROLE_BINDING: "rbac.authorization.k8s.io" "v1" "ClusterRoleBinding" "clusterrolebindings" "" false,
    INGRESS: "networking.k8s.io" "v1" "Ingress" "ingresses" "ing" true,
    INGRESS_CLASS: "networking.k8s.io" "v1" "IngressClass" "ingressclasses" "" false,
    NETWORK_POLICY: "networking.k8s.io" "v1" "NetworkPolicy" "networkpolicies" "netpol" true,
    STORAGE_CLASS: "storage.k8s.io" "v1" "StorageClass" "storageclasses" "sc" false,
    CSI_DRIVER: "storage.k8s.io" "v1" "CSIDriver" "csidrivers" "" false,
    PRIORITY_CLASS: "scheduling.k8s.io" "v1" "PriorityClass" "priorityclasses" "pc" false,
    RUNTIME_CLASS: "node.k8s.io" "v1" "RuntimeClass" "runtimeclasses" "" false,
    CRD: "apiextensions.k8s.io" "v1" "CustomResourceDefinition" "customresourcedefinitions" "crd" false,
    API_SERVICE: "apiregistration.k8s.io" "v1" "APIService" "apiservices" "" false,
    VALIDATING_WEBHOOK: "admissionregistration.k8s.io" "v1" "ValidatingWebhookConfiguration" "validatingwebhookconfigurations" "" false,
    MUTATING_WEBHOOK: "admissionregistration.k8s.io" "v1" "MutatingWebhookConfiguration" "mutatingwebhookconfigurations" "" false,
    ADMISSION_POLICY: "admissionregistration.k8s.io" "v1" "ValidatingAdmissionPolicy" "validatingadmissionpolicies" "" false,
    ADMISSION_BINDING: "admissionregistration.k8s.io" "v1" "ValidatingAdmissionPolicyBinding" "validatingadmissionpolicybindings" "" false,
}

pub(crate) const WORKLOADS: [&Kind; 3] = [STATEFUL_SET, DEPLOYMENT, DAEMON_SET];

/// The kinds that take a CA bundle in their `caBundle` fields.
pub(crate) const INJECTABLE: [&Kind; 4] = [VALIDATING_WEBHOOK, MUTATING_WEBHOOK, CRD, API_SERVICE];
