//! What must be written to each object for it to agree with the plan and the CA. Pure.

use std::collections::BTreeMap;

use super::leaf::{Reason, Standard, StoredLeaf};
use super::ownership;
use super::snapshot::Snapshot;
use crate::components::MANAGED_BY;
use crate::error::{Error, Result};
use crate::objects::Address;
use crate::plan::{LeafSpec, PkiSpec, Template};
use crate::store::{Edit, Record};
use crate::x509::{Certificate, Encoding, KeyType};

pub(super) const BUNDLE_CHANGED: &str = "BundleChanged";

/// One write to one object.
#[derive(Default)]
pub(super) struct Work<'a> {
    pub(super) edit: Edit,
    /// The leaves to issue into the edit, and the key that each needs.
    pub(super) issue: Vec<(&'a LeafSpec, KeyType, Encoding)>,
    /// Reason and message, the most telling first. Empty for mere bookkeeping.
    pub(super) reasons: Vec<(&'static str, String)>,
}

impl Work<'_> {
    pub(super) fn is_empty(&self) -> bool {
        self.edit.is_empty() && self.issue.is_empty()
    }

    pub(super) fn changes_data(&self) -> bool {
        !self.edit.data.is_empty() || !self.issue.is_empty()
    }

    /// Marks the Secret as the plan's, and gives it the template's metadata.
    fn claim(&mut self, template: &Template, plan: &str) {
        self.edit.annotate(ownership::OWNER, plan);
        self.edit.labels.extend(template.labels.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
        self.edit
            .annotations
            .extend(template.annotations.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
    }
}

pub(super) type Works<'a> = BTreeMap<&'a Address, Work<'a>>;

/// The work for the leaves and the bundles. Refuses if any object is someone else's.
pub(super) fn gather<'a>(
    spec: &'a PkiSpec,
    plan: &str,
    snapshot: &Snapshot,
    standard: &Standard<'_>,
) -> Result<Works<'a>> {
    let mut works = Works::new();
    if !spec.authority.external {
        ownership::check(&spec.authority.secret, snapshot.record(&spec.authority.secret), plan)?;
        works.entry(&spec.authority.secret).or_default().claim(&spec.authority.template, plan);
    }
    for leaf in &spec.leaves {
        ownership::check(&leaf.secret, snapshot.record(&leaf.secret), plan)?;
        let work = works.entry(&leaf.secret).or_default();
        work.claim(&leaf.template, plan);
        add_leaf(leaf, snapshot, standard, work)?;
    }
    let mut bundles: Vec<(&Address, &str)> =
        spec.leaves.iter().filter_map(|leaf| Some((&leaf.secret, leaf.bundle_key.as_deref()?))).collect();
    for target in &spec.trust {
        let record = snapshot.record(&target.object);
        ownership::check_bundle(target, record, plan)?;
        for key in snapshot.bundle_keys(target) {
            bundles.push((&target.object, key));
            let edit = &mut works.entry(&target.object).or_default().edit;
            let so_far = edit.annotations.remove(ownership::BUNDLES).flatten();
            let owners = ownership::with_bundle_owner(
                so_far.as_deref().or(record.and_then(|record| record.annotation(ownership::BUNDLES))),
                target,
                Some(plan),
            );
            edit.annotations.insert(ownership::BUNDLES.to_owned(), owners);
        }
    }
    let text = Certificate::pem(&standard.authority.bundle);
    // The authority's own key is the source of the bundle, not a copy of it.
    for (object, key) in bundles
        .into_iter()
        .filter(|(object, key)| (*object, *key) != (&spec.authority.secret, &spec.authority.cert_key))
    {
        let (stored, work) = (snapshot.bytes(object, key), works.entry(object).or_default());
        if !stored.is_some_and(|stored| stored == text || standard.authority.is_bundle(stored)) {
            work.edit.put(key, text.clone());
            let reason = if stored.is_some() {
                (BUNDLE_CHANGED, "the CA bundle is out of date")
            } else {
                ("Missing", "the CA bundle is missing")
            };
            if !work.reasons.iter().any(|(name, _)| *name == reason.0) {
                work.reasons.push((reason.0, reason.1.to_owned()));
            }
        }
    }
    for (address, work) in &mut works {
        finish(work, snapshot.record(address));
    }
    Ok(works)
}

fn add_leaf<'a>(leaf: &'a LeafSpec, snapshot: &Snapshot, standard: &Standard<'_>, work: &mut Work<'a>) -> Result<()> {
    let stored = StoredLeaf::load(leaf, snapshot);
    let Some(reason) = stored.reissue(leaf, standard) else {
        return Ok(());
    };
    let (kind, encoding) = leaf.key.resolve(stored.key.as_ref().ok());
    match (&reason, &stored.key) {
        (Reason::EncodingChanged, Ok(key)) => work.edit.put(
            &leaf.key_key,
            key.encoded(encoding).map_err(|error| Error::Failed(format!("{}: {error}", leaf.name)))?,
        ),
        // With the old CA's key lost, it must wait for the switch.
        _ if standard.authority.key.is_none() => return Ok(()),
        _ => work.issue.push((leaf, kind, encoding)),
    }
    let is_alone = leaf.name == leaf.secret.name && leaf.cert_key == "tls.crt";
    work.reasons
        .push((reason.name(), if is_alone { reason.to_string() } else { format!("{}: {reason}", leaf.cert_key) }));
    Ok(())
}

fn finish(work: &mut Work<'_>, record: Option<&Record>) {
    work.edit.reduce(record);
    if record.is_none() {
        work.edit.labels.entry(MANAGED_BY.0.to_owned()).or_insert_with(|| Some(MANAGED_BY.1.to_owned()));
    } else if [ownership::OWNER, ownership::BUNDLES].iter().any(|mark| work.edit.annotations.contains_key(*mark)) {
        if work.reasons.is_empty() {
            work.reasons.push(("Adopted", "its data is valid, and stays as it is".to_owned()));
        }
    } else if !work.edit.labels.is_empty() || !work.edit.annotations.is_empty() {
        work.reasons.push(("TemplateChanged", "its labels or annotations differ from the secretTemplate".to_owned()));
    }
}
