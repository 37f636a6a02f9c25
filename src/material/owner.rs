//! Whose a stored key is. Pure.
//!
//! A plan is told by its name together with its home: the namespace of the Secret that holds its
//! state. The first release marked the name alone.

use std::collections::BTreeMap;

use serde_json::json;

use crate::objects::Address;
use crate::store::{Edit, Record};

/// On a Secret that a plan fills: the plan's name.
pub(crate) const OWNER: &str = "keystrap/owner";
/// On an object that several plans may share: a JSON map from each key to its plan's name.
pub(crate) const BUNDLES: &str = "keystrap/bundles";
/// Beside either: a JSON map from each key to its plan's home.
pub(crate) const NAMESPACES: &str = "keystrap/owner-namespaces";

/// On an object with `data`: which of its keys are generated, and which follow from others.
pub(crate) const VALUES: &str = "keystrap/values";

/// On two of a component's Secrets: all the keys that it has written.
pub(crate) const WROTE: &str = "keystrap/wrote";
/// On a leaf's Secret: the key ids of retired CAs, with commas between them.
pub(crate) const RETIRED: &str = "keystrap/retired";

const CERT_MANAGER_MARKS: [&str; 4] = [
    "cert-manager.io/certificate-name",
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
];

#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub(crate) plan: &'a str,
    pub(crate) home: &'a str,
}

/// A key that a plan writes.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub(crate) object: &'a Address,
    pub(crate) key: &'a str,
    /// Whether other plans may have other keys of the object.
    pub(crate) is_shared: bool,
}

pub(crate) enum Claim {
    Free,
    Ours,
    /// It has the plan's name and no home, so only its content can tell. The conflict holds if that is strange.
    Namesake(Conflict),
    Taken(Conflict),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Conflict {
    #[error(
        "{} belongs to cert-manager. To take it over, stop cert-manager from managing it and remove its annotation {mark}",
        object.located()
    )]
    CertManager { object: Address, mark: &'static str },
    #[error(
        "{} belongs to the plan `{theirs}`. Use another name for it, or remove its annotation {mark} to hand it to `{ours}`",
        object.located()
    )]
    OtherPlan {
        object: Address,
        theirs: String,
        ours: String,
        mark: &'static str,
    },
    #[error(
        "{key} of {} belongs to another plan named `{plan}`{}. Use another name or key for it, or remove its annotations {mark} and {NAMESPACES} to hand it to this one",
        object.located(),
        home.as_ref().map_or(", since it has nothing of this one".to_owned(), |home| format!(", in namespace {home}"))
    )]
    Namesake {
        object: Address,
        key: String,
        plan: String,
        home: Option<String>,
        mark: &'static str,
    },
}

/// The annotation by which cert-manager claims this object.
pub(crate) fn cert_manager_claim(record: &Record) -> Option<&'static str> {
    CERT_MANAGER_MARKS
        .into_iter()
        .find(|mark| record.annotation(mark).is_some())
}

impl Owner<'_> {
    pub(crate) fn claim(self, slot: Slot<'_>, record: Option<&Record>) -> Claim {
        let Some(record) = record else {
            return Claim::Free;
        };
        if let Some(mark) = cert_manager_claim(record) {
            return Claim::Taken(Conflict::CertManager {
                object: slot.object.clone(),
                mark,
            });
        }
        let of_object = record.annotation(OWNER).unwrap_or_default();
        let (mark, name) = if slot.is_shared && ["", self.plan].contains(&of_object) {
            (
                BUNDLES,
                entries(record.annotation(BUNDLES))
                    .remove(slot.key)
                    .unwrap_or_default(),
            )
        } else {
            (OWNER, of_object.to_owned())
        };
        if name.is_empty() {
            return Claim::Free;
        }
        if name != self.plan {
            let object = slot.object.clone();
            let ours = self.plan.to_owned();
            return Claim::Taken(Conflict::OtherPlan {
                object,
                theirs: name,
                ours,
                mark,
            });
        }
        let namesake = |home: Option<String>| Conflict::Namesake {
            object: slot.object.clone(),
            key: slot.key.to_owned(),
            plan: name.clone(),
            home,
            mark,
        };
        match entries(record.annotation(NAMESPACES)).remove(slot.key) {
            Some(home) if home == self.home => Claim::Ours,
            Some(home) => Claim::Taken(namesake(Some(home))),
            None if self.is_at_home(slot) => Claim::Ours,
            None => Claim::Namesake(namesake(None)),
        }
    }

    pub(crate) fn mark(self, slot: Slot<'_>, record: Option<&Record>, edit: &mut Edit) {
        if slot.is_shared {
            set_entry(BUNDLES, slot.key, Some(self.plan), record, edit);
        } else {
            edit.annotate(OWNER, self.plan);
        }
        let home = if self.is_at_home(slot) {
            None
        } else {
            Some(self.home)
        };
        set_entry(NAMESPACES, slot.key, home, record, edit);
    }

    /// A plan's own Secrets at home need no mark of that.
    fn is_at_home(self, slot: Slot<'_>) -> bool {
        !slot.is_shared && slot.object.namespace == self.home
    }
}

/// The name of the plan that has marked this key.
pub(crate) fn plan_of(record: &Record, key: &str) -> Option<String> {
    let of_object = record.annotation(OWNER).map(str::to_owned);
    entries(record.annotation(BUNDLES))
        .remove(key)
        .or(of_object)
}

pub(crate) fn unmark(slot: Slot<'_>, record: &Record, edit: &mut Edit) {
    if slot.is_shared {
        set_entry(BUNDLES, slot.key, None, Some(record), edit);
    }
    set_entry(NAMESPACES, slot.key, None, Some(record), edit);
}

fn set_entry(
    annotation: &str,
    key: &str,
    value: Option<&str>,
    record: Option<&Record>,
    edit: &mut Edit,
) {
    let mut all = match edit.annotations.get(annotation) {
        Some(edited) => entries(edited.as_deref()),
        None => entries(record.and_then(|record| record.annotation(annotation))),
    };
    match value {
        Some(value) => all.insert(key.to_owned(), value.to_owned()),
        None => all.remove(key),
    };
    let text = if all.is_empty() {
        None
    } else {
        Some(json!(all).to_string())
    };
    edit.annotations.insert(annotation.to_owned(), text);
}

fn entries(annotation: Option<&str>) -> BTreeMap<String, String> {
    annotation
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

/// The home of the plan that has marked this key.
pub(crate) fn home_of(object: &Address, record: &Record, key: &str) -> String {
    let stated = entries(record.annotation(NAMESPACES)).remove(key);
    stated.unwrap_or_else(|| object.namespace.clone())
}
