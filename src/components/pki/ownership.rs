//! Whose a Secret or a bundle is.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::objects::Address;
use crate::plan::TrustSpec;
use crate::store::Record;

/// On a Secret that holds a CA or leaves: the plan's name.
pub(super) const OWNER: &str = "keystrap/owner";
/// On a trust target: a JSON map from each key to its plan, since several plans may share the object.
pub(super) const BUNDLES: &str = "keystrap/bundles";

const CERT_MANAGER_MARKS: [&str; 4] = [
    "cert-manager.io/certificate-name",
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
];

/// The annotation by which cert-manager claims this object.
pub(crate) fn cert_manager_claim(record: &Record) -> Option<&'static str> {
    CERT_MANAGER_MARKS.into_iter().find(|mark| record.annotation(mark).is_some())
}

/// Refuses an object that cert-manager or another plan would write to as well.
pub(super) fn check(address: &Address, record: Option<&Record>, plan: &str) -> Result<()> {
    if let Some(mark) = record.and_then(cert_manager_claim) {
        return Err(Error::Refused(format!(
            "{} belongs to cert-manager. To take it over, stop cert-manager from managing it and remove its annotation {mark}",
            address.located()
        )));
    }
    refuse_other(address, record.and_then(|record| record.annotation(OWNER)), plan, OWNER)
}

pub(super) fn check_bundle(target: &TrustSpec, record: Option<&Record>, plan: &str) -> Result<()> {
    check(&target.object, record, plan)?;
    refuse_other(&target.object, bundle_owner(record, target).as_deref(), plan, BUNDLES)
}

pub(super) fn bundle_owner(record: Option<&Record>, target: &TrustSpec) -> Option<String> {
    owners(record.and_then(|record| record.annotation(BUNDLES))).remove(slot(target))
}

/// The `BUNDLES` annotation with this target's entry set or removed.
pub(super) fn with_bundle_owner(annotation: Option<&str>, target: &TrustSpec, plan: Option<&str>) -> Option<String> {
    let mut owners = owners(annotation);
    owners.remove(slot(target));
    owners.extend(plan.map(|plan| (slot(target).to_owned(), plan.to_owned())));
    serde_json::to_string(&owners).ok().filter(|_| !owners.is_empty())
}

fn owners(annotation: Option<&str>) -> BTreeMap<String, String> {
    annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn slot(target: &TrustSpec) -> &str {
    target.key.as_deref().unwrap_or("caBundle")
}

fn refuse_other(address: &Address, owner: Option<&str>, plan: &str, annotation: &str) -> Result<()> {
    match owner.filter(|owner| *owner != plan && !owner.is_empty()) {
        Some(owner) => Err(Error::Refused(format!(
            "{} belongs to the plan `{owner}`. Use another name for it, or remove its annotation {annotation} to hand it to `{plan}`",
            address.located()
        ))),
        None => Ok(()),
    }
}
