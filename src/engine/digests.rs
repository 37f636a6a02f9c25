//! The digests by which a change of the stored material shows.

use std::collections::BTreeMap;

use super::component::Component;
use super::objects::Objects;
use super::stored::restarts::key_id;
use crate::digest::fingerprint;
use crate::objects::Address;
use crate::plan::{Content, DataEntry, KeyAddress};
use crate::secret::SecretBytes;

pub(super) fn of(component: &Component, objects: &Objects) -> BTreeMap<String, String> {
    if component.spec.pki().is_some() {
        of_pki(component, objects)
    } else {
        of_secrets(component, objects)
    }
}

/// These go into an annotation, so a random revision stands for the values.
fn of_pki(component: &Component, objects: &Objects) -> BTreeMap<String, String> {
    let mut contents: BTreeMap<&Address, BTreeMap<&str, SecretBytes>> = BTreeMap::new();
    for key in component
        .keys
        .iter()
        .filter(|key| key.content == Content::LeafCertificate)
    {
        if let Some(text) = objects.value(&key.object, &key.key) {
            contents
                .entry(&key.object)
                .or_default()
                .insert(&key.key, text.clone());
        }
    }
    let mut edits: BTreeMap<Address, u32> = BTreeMap::new();
    for (place, _) in component.originals() {
        let original = objects
            .state_secret(&component.plan.state_secret(&place.object))
            .originals
            .get(&place);
        *edits.entry(place.object).or_default() += original.map_or(0, |original| original.edits);
    }
    for data in component
        .spec
        .data()
        .iter()
        .filter(|data| objects.exists(&data.object))
    {
        let of_object = contents.entry(&data.object).or_default();
        of_object.extend(
            revision(component, objects, &data.object).map(|revision| ("", revision.into())),
        );
        of_object.extend(
            edits
                .get(&data.object)
                .filter(|count| **count > 0)
                .map(|count| (".", count.to_string().into())),
        );
    }
    let digest = |(secret, parts): (&Address, BTreeMap<&str, SecretBytes>)| {
        (
            secret.id(),
            fingerprint(parts.values().map(SecretBytes::expose)),
        )
    };
    let mut digests = of_keys(component, &contents);
    digests.extend(contents.into_iter().map(digest));
    digests
}

/// For the pods that read only some keys of a Secret. A leaf's key goes with its certificate, and all values go together.
fn of_keys(
    component: &Component,
    contents: &BTreeMap<&Address, BTreeMap<&str, SecretBytes>>,
) -> BTreeMap<String, String> {
    let mut digests = BTreeMap::new();
    for key in &component.keys {
        let names = match (key.content, &key.marked_as) {
            (Content::LeafCertificate | Content::LeafKey, Some(certificate)) => {
                vec![certificate.as_str()]
            }
            (Content::Value | Content::Previous, _) => vec!["", "."],
            _ => continue,
        };
        if let Some(parts) = contents.get(&key.object) {
            let parts = names.into_iter().filter_map(|name| parts.get(name));
            digests.insert(
                key_id(&key.object, &key.key),
                fingerprint(parts.map(SecretBytes::expose)),
            );
        }
    }
    digests
}

/// Each Secret's revision, and each key's digest. Only the latter are stored, in the state Secret.
fn of_secrets(component: &Component, objects: &Objects) -> BTreeMap<String, String> {
    let mut digests = BTreeMap::new();
    for data in component
        .spec
        .data()
        .iter()
        .filter(|data| objects.exists(&data.object))
    {
        let object = &data.object;
        digests.insert(
            object.id(),
            revision(component, objects, object).unwrap_or_default(),
        );
        for entry in &data.entries {
            let stored = objects
                .record(object)
                .and_then(|record| record.data.get(&entry.key));
            // An edit of a login's password counts only once it is adopted.
            let adopted = objects
                .state_secret(&component.plan.state_secret(object))
                .originals
                .get(&KeyAddress::new(object, &entry.key))
                .and_then(|original| original.copy.as_ref());
            let value = stored
                .map(|value| adopted.filter(|_| entry.login.is_some()).unwrap_or(value))
                .map(|value| fingerprint([value.expose()]));
            // A pod may start without a key that is pending, and must restart when it comes.
            let value = value.or(
                (entry.is_withdrawn() || is_pending(component, objects, entry)).then(String::new),
            );
            digests.extend(value.map(|digest| (key_id(object, &entry.key), digest)));
            if let Some((key, role)) = entry
                .user_key()
                .and_then(|key| Some((key, objects.value(object, key)?)))
            {
                digests.insert(key_id(object, key), fingerprint([role.expose()]));
            }
        }
    }
    digests
}

fn is_pending(component: &Component, objects: &Objects, entry: &DataEntry) -> bool {
    entry
        .inputs
        .iter()
        .any(|input| component.plan.may_be_pending(input) && objects.input(input).is_none())
}

fn revision(component: &Component, objects: &Objects, object: &Address) -> Option<String> {
    objects
        .stored_notes(object)?
        .revisions
        .get(&component.spec.writer())
        .cloned()
}
