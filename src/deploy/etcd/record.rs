//! The ConfigMap `<StatefulSet>-cluster`, which outlasts the volumes. By it an empty pod knows that there has been a cluster.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::clock::{SECOND, Time};
use crate::objects::Edit;

pub(super) const KEYS: [&str; 5] = ["formed", "size", "domain", "statefulSetUid", "newCluster"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct ClusterRecord {
    pub(super) is_formed: bool,
    pub(super) size: u32,
    pub(super) domain: String,
    pub(super) set_uid: String,
    /// The `newCluster` that has been met.
    pub(super) new_cluster: u64,
}

/// What Kubernetes knows of the members.
pub(super) struct Surroundings {
    pub(super) set: Option<Set>,
    /// When each of its claims was made.
    pub(super) claims: Vec<Time>,
}

pub(super) struct Set {
    pub(super) uid: String,
    pub(super) created_at: Time,
    pub(super) replicas: u32,
    pub(super) has_ready_pod: bool,
}

impl Surroundings {
    /// A new StatefulSet with no old claims, as after an uninstall, asks for a new cluster.
    pub(super) fn is_fresh(&self, record: &ClusterRecord) -> bool {
        match &self.set {
            None => self.claims.is_empty(),
            Some(set) => {
                record.is_formed
                    && set.uid != record.set_uid
                    && self
                        .claims
                        .iter()
                        .all(|made| *made + SECOND >= set.created_at)
            }
        }
    }
}

impl ClusterRecord {
    /// What is absent or damaged reads as a cluster that has yet to form.
    pub(super) fn parse(texts: &BTreeMap<&str, String>) -> Self {
        fn field<T: FromStr + Default>(texts: &BTreeMap<&str, String>, key: &str) -> T {
            texts
                .get(key)
                .and_then(|text| text.trim().parse().ok())
                .unwrap_or_default()
        }
        let [formed, size, domain, set_uid, new_cluster] = KEYS;
        Self {
            is_formed: field(texts, formed),
            size: field(texts, size),
            domain: field(texts, domain),
            set_uid: field(texts, set_uid),
            new_cluster: field(texts, new_cluster),
        }
    }

    pub(super) fn edit(&self) -> Edit {
        let mut edit = Edit::default();
        let values = [
            self.is_formed.to_string(),
            self.size.to_string(),
            self.domain.clone(),
            self.set_uid.clone(),
            self.new_cluster.to_string(),
        ];
        KEYS.into_iter()
            .zip(values)
            .for_each(|(key, value)| edit.put(key, value));
        edit
    }
}
