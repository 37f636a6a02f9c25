//! The DNS names of a StatefulSet's pods and of Services.

use std::collections::{BTreeMap, BTreeSet};

use super::field::{At, Checked, Text};
use super::format;
use crate::objects::kind::STATEFUL_SET;
use crate::objects::{Address, names};

const MAX_REPLICAS: u32 = 1000;

/// The pods that a component expects of each StatefulSet.
pub(crate) type MemberSets = BTreeMap<Address, BTreeSet<String>>;

pub(super) struct Members {
    set: String,
    pub(super) pods: Vec<String>,
    pub(super) service: String,
}

impl Members {
    pub(super) fn check(members: &format::Members, at: &At) -> Checked<Self> {
        let set = at
            .field("statefulSet")
            .required(&members.stateful_set, names::label)?;
        let service = at
            .field("service")
            .optional(&members.service, names::label)?
            .unwrap_or_else(|| set.clone());
        let replicas = members
            .replicas
            .ok_or_else(|| at.field("replicas").problem("is required"))?;
        if replicas > MAX_REPLICAS {
            return Err(at
                .field("replicas")
                .problem(format!("is past the limit of {MAX_REPLICAS}")));
        }
        let start = u64::from(members.start.unwrap_or(0));
        Ok(Self {
            pods: (start..start + u64::from(replicas))
                .map(|ordinal| format!("{set}-{ordinal}"))
                .collect(),
            set,
            service,
        })
    }

    pub(super) fn add_to(self, sets: &mut MemberSets, namespace: &str) {
        let address = Address::new(STATEFUL_SET, namespace, &self.set);
        sets.entry(address).or_default().extend(self.pods);
    }
}

/// The names by which `host` in `namespace` is reached, from the shortest to the full one.
pub(super) fn dns_forms(host: &str, namespace: &str, domain: &str) -> [String; 4] {
    [
        host.to_owned(),
        format!("{host}.{namespace}"),
        format!("{host}.{namespace}.svc"),
        format!("{host}.{namespace}.svc.{domain}"),
    ]
}

pub(super) fn cluster_domain(stated: &Text, at: &At) -> Checked<String> {
    let domain = at.field("clusterDomain").optional(stated, |text| {
        names::subdomain(text.trim_start_matches('.'))
    })?;
    Ok(domain.unwrap_or_else(|| "cluster.local".to_owned()))
}
