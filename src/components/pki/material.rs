//! The pieces of material whose change makes a consumer restart. Pure.

use std::collections::BTreeMap;

use super::authority::Authority;
use super::snapshot::Snapshot;
use crate::digest::fingerprint;
use crate::json::Fields;
use crate::objects::Address;
use crate::plan::{ConsumerSpec, PkiSpec, RestartOn};
use crate::restart::ledger::Material;
use crate::restart::workload::secrets_of;

/// The set of trusted certificates, in any order.
pub(super) const TRUST: &str = "trust";
/// The key that signs the leaves, for a server that rereads them and has only to show that it did.
pub(super) const SIGNER: &str = "signer";
/// The CA's key, for a workload that reads it.
const AUTHORITY_KEY: &str = "authorityKey";

pub(super) fn of(consumer: &ConsumerSpec, spec: &PkiSpec, authority: &Authority, snapshot: &Snapshot) -> Material {
    let mut trusted: Vec<&[u8]> = authority.bundle.iter().map(|certificate| certificate.der.as_ref()).collect();
    trusted.sort_unstable();
    let mut material = Material::from([(TRUST.to_owned(), fingerprint(trusted))]);
    if consumer.restart_on == RestartOn::Trust {
        material.insert(SIGNER.to_owned(), authority.certificate.key_id.clone());
        return material;
    }
    let mut contents: BTreeMap<&Address, BTreeMap<&str, &[u8]>> = BTreeMap::new();
    contents.insert(&spec.authority.secret, BTreeMap::new());
    for leaf in &spec.leaves {
        contents
            .entry(&leaf.secret)
            .or_default()
            .extend(snapshot.bytes(&leaf.secret, &leaf.cert_key).map(|bytes| (leaf.cert_key.as_str(), bytes)));
    }
    // A workload that names none of the Secrets and no trust target must read them through the API, so all count.
    let pod_spec = snapshot.workloads.get(&consumer.object).map(|workload| workload.at("/spec/template/spec"));
    let mounted = pod_spec.map(|pod_spec| secrets_of(pod_spec, true)).unwrap_or_default();
    let is_mounted =
        |address: &Address| address.namespace == consumer.object.namespace && mounted.contains(address.name.as_str());
    if contents.keys().copied().chain(spec.trust.iter().map(|target| &target.object)).any(is_mounted)
        || pod_spec.is_some_and(|pod_spec| mounts_bundle(pod_spec, consumer, spec))
    {
        contents.retain(|address, _| is_mounted(address));
    }
    // A piece of its own, so that the first leaves beside the CA's key don't count as a change.
    if contents.contains_key(&spec.authority.secret) {
        material.insert(AUTHORITY_KEY.to_owned(), authority.certificate.key_id.clone());
    }
    material.extend(
        contents
            .into_iter()
            .filter(|(_, parts)| !parts.is_empty())
            .map(|(address, parts)| (address.id(), fingerprint(parts.values()))),
    );
    material
}

fn mounts_bundle(pod_spec: &serde_json::Value, consumer: &ConsumerSpec, spec: &PkiSpec) -> bool {
    let sources = pod_spec
        .items("/volumes")
        .iter()
        .flat_map(|volume| std::iter::once(volume).chain(volume.items("/projected/sources")));
    let mut names = sources.map(|source| source.text("/configMap/name"));
    names.any(|name| {
        spec.trust
            .iter()
            .any(|target| target.object.namespace == consumer.object.namespace && target.object.name == name)
    })
}
