//! The copies of the CA bundle, beside the leaves and in the trust targets.

use std::collections::BTreeSet;

use crate::engine::ca::authority::Authority;
use crate::engine::ca::retired;
use crate::engine::diff::{Diffs, Reason};
use crate::engine::input::PkiInput;
use crate::engine::keep;
use crate::engine::parsed::bundle_places;
use crate::engine::stored::marks::Marks;
use crate::engine::stored::state::State;
use crate::objects::Address;
use crate::secret::SecretBytes;
use crate::x509::Certificate;

/// Adds the bundles that are missing or out of date, and with each leaf's the record of retired CAs.
pub(crate) fn add(pki: PkiInput<'_>, authority: &Authority, state: &State, diffs: &mut Diffs) {
    let objects = pki.input.objects;
    let text = SecretBytes::from(Certificate::pem(&authority.bundle));
    for (object, key) in bundle_places(pki.spec, objects) {
        let stored = pki.parsed.bundle(object, key);
        let reason = match objects.value(object, key) {
            None => Reason::BundleMissing,
            Some(_)
                if authority.is_bundle(stored)
                    || is_left_to_post_hook(pki, object, stored, authority) =>
            {
                continue;
            }
            Some(_) => Reason::BundleChanged,
        };
        let diff = diffs.entry(object.clone()).or_default();
        diff.edit.put_public(key, text.clone());
        if !diff
            .reasons
            .iter()
            .any(|other| other.name() == reason.name())
        {
            diff.reasons.push(reason);
        }
    }
    for leaf in &pki.spec.leaves {
        if let (Some(key), Some(diff)) = (&leaf.bundle_key, diffs.get_mut(&leaf.secret))
            && diff.edit.data.contains_key(key)
        {
            let before = objects.marks(&leaf.secret).cloned().unwrap_or_default();
            let retired =
                retired::merged(retired::beside(leaf, objects, pki.parsed), authority, state);
            Marks {
                retired,
                ..before.clone()
            }
            .store(&before, &mut diff.edit);
        }
    }
}

/// Whether a leaf's bundle holds other CAs than the authority does, as after an edit of the plan
/// and its revert. The consumers may have loaded those.
pub(crate) fn has_drifted(pki: PkiInput<'_>, authority: &Authority) -> bool {
    pki.spec.leaves.iter().any(|leaf| {
        let stored = leaf
            .bundle_key
            .as_ref()
            .map_or(&[][..], |key| pki.parsed.bundle(&leaf.secret, key));
        !authority.is_bundle(stored)
            && authority.chain().is_trusted_by(stored)
            && key_ids(stored) != key_ids(&authority.bundle)
    })
}

/// Helm has rendered a live `caBundle` before the pre hook, and would meet a change as a conflict.
fn is_left_to_post_hook(
    pki: PkiInput<'_>,
    object: &Address,
    stored: &[Certificate],
    authority: &Authority,
) -> bool {
    let input = pki.input;
    let record = input.objects.record(object);
    let mut valid = stored.to_vec();
    valid.retain(|ca| input.now < ca.not_after);
    input.run.command.is_pre_hook
        && record.is_some_and(|record| record.object.is_some() && keep::is_helms(record))
        && authority.chain().is_trusted_by(&valid)
}

fn key_ids(bundle: &[Certificate]) -> BTreeSet<&String> {
    bundle.iter().map(|ca| &ca.key_id).collect()
}
