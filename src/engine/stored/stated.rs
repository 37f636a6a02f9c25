//! The annotation `keystrap/stated`: what the plan had said of a Secret, so that taking a field out can be told from never having had it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::objects::Record;
use crate::plan::LeafSpec;
use crate::x509::{Attribute, Role, Usage};

pub(crate) const ANNOTATION: &str = "keystrap/stated";
pub(crate) const DURATION: &str = "duration";
pub(crate) const PATH_LENGTH: &str = "maxPathLen";
pub(crate) const CA_USAGES: &str = "usages";
pub(crate) const KEY: &str = "privateKey";
pub(crate) const LITERAL_SUBJECT: &str = "literalSubject";

/// A damaged one reads as an absent one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stated {
    /// The names in its `secretTemplate`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) labels: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) annotations: BTreeSet<String>,
    /// The fields that its leaves were issued with, by each certificate's key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) leaves: BTreeMap<String, BTreeSet<String>>,
}

impl Stated {
    pub(crate) fn of(record: Option<&Record>) -> Self {
        let text = record.and_then(|record| record.annotation(ANNOTATION));
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    pub(crate) fn text(&self) -> Option<String> {
        (*self != Self::default()).then(|| serde_json::json!(self).to_string())
    }

    /// The fields that the leaf was issued with, and that the plan has no more.
    pub(crate) fn dropped(&self, leaf: &LeafSpec) -> BTreeSet<String> {
        self.leaves
            .get(&leaf.cert_key)
            .map(|fields| fields - &fields_of(leaf))
            .unwrap_or_default()
    }
}

/// The stated fields that a leaf would otherwise inherit from the one before it.
pub(crate) fn fields_of(leaf: &LeafSpec) -> BTreeSet<String> {
    let subject = &leaf.identity.subject;
    let attributes = Attribute::ALL
        .into_iter()
        .filter(|attribute| !Attribute::IDENTIFYING.contains(attribute));
    let others = [
        (DURATION, leaf.lifetime.duration.is_some()),
        (
            PATH_LENGTH,
            matches!(
                leaf.identity.role,
                Role::Intermediate {
                    max_path_len: Some(_)
                }
            ),
        ),
        (
            KEY,
            leaf.key.algorithm.is_some() || leaf.key.encoding.is_some(),
        ),
        (
            CA_USAGES,
            leaf.is_ca() && !leaf.identity.usages.allows(Usage::Any),
        ),
        (LITERAL_SUBJECT, subject.is_literal),
    ];
    let all = attributes
        .map(|attribute| (attribute.label(), !subject.values(attribute).is_empty()))
        .chain(others);
    all.filter(|(_, is_stated)| *is_stated)
        .map(|(name, _)| name.to_owned())
        .collect()
}
