//! The check that every write passes: bytes that are there go only if keystrap can make them again, or was asked.

use std::collections::BTreeMap;

use super::ca::authority::Authority;
use super::ca_keys::{has_private_key, is_ca_key};
use super::diff::Diffs;
use super::input::{Input, PkiInput};
use super::leaves::reissue::StoredLeaf;
use super::values::given;
use super::values::problem::{Problem, ValueProblem};
use crate::objects::Address;
use crate::plan::{Content, KeyAddress, LeafSpec, WrittenKey, WrittenKeys};
use crate::secret::SecretBytes;
use crate::x509::Certificate;

/// Charts fill these with a word or two, since a Secret of the type `kubernetes.io/tls` must have them.
const USUAL_KEYS: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];

/// Why the bytes that are there may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Overwrite {
    Empty,
    /// The command line names the key, or has `--force`.
    Requested,
    /// The state Secret holds them.
    Copied,
    /// They follow from other keys.
    Derived,
    /// They are the component's own certificates and keys.
    Reissued,
}

pub(super) struct Check<'a> {
    pub(super) input: Input<'a>,
    /// The CA before and after the write.
    pub(super) authorities: Vec<&'a Authority>,
    /// The derived values that are keystrap's, or that it adopts.
    pub(super) derived: &'a WrittenKeys,
}

impl Check<'_> {
    /// One problem for each key that must stay as it is.
    pub(super) fn objections(&self, diffs: &Diffs) -> Vec<ValueProblem> {
        let input = self.input;
        let planned: BTreeMap<(&Address, &String), &WrittenKey> = input
            .component
            .keys
            .iter()
            .map(|key| ((&key.object, &key.key), key))
            .collect();
        let mut leaves: BTreeMap<(&Address, &String), (&LeafSpec, &StoredLeaf)> = BTreeMap::new();
        for (leaf, stored) in input.pki().iter().flat_map(PkiInput::leaves) {
            leaves.insert((&leaf.secret, &leaf.cert_key), (leaf, stored));
        }

        let mut problems = Vec::new();
        for (object, diff) in diffs {
            for key in diff.touched_keys() {
                let written = planned.get(&(object, &key)).copied();
                let leaf = written
                    .and_then(|written| leaves.get(&(object, written.marked_as.as_ref()?)))
                    .copied();
                if let Err(problem) = self.permit(&KeyAddress::new(object, &key), written, leaf) {
                    // `rotate --key` names a certificate by its key.
                    let key = leaf.map_or(&key, |(leaf, _)| &leaf.key_key);
                    problems.push(ValueProblem::new(object, key, problem));
                    break;
                }
            }
        }
        problems
    }

    fn permit(
        &self,
        place: &KeyAddress,
        written: Option<&WrittenKey>,
        leaf: Option<(&LeafSpec, &StoredLeaf)>,
    ) -> Result<Overwrite, Problem> {
        let input = self.input;
        let KeyAddress { object, key } = place;
        let Some(bytes) = input.objects.value(object, key) else {
            return Ok(Overwrite::Empty);
        };
        // A `caBundle` only ever holds a copy of public certificates.
        if input
            .objects
            .record(object)
            .is_some_and(|record| record.object.is_some())
        {
            return Ok(Overwrite::Derived);
        }
        let named_as = leaf.map_or(key, |(leaf, _)| &leaf.key_key);
        if input.is_named(object, named_as) {
            return Ok(Overwrite::Requested);
        }
        let is_copied = input
            .original(place)
            .is_some_and(|original| original.holds(bytes));
        let Some(written) = written.filter(|_| !input.component.plan.has_original(place)) else {
            return is_copied
                .then_some(Overwrite::Copied)
                .ok_or(Problem::Foreign);
        };
        let is_derived = self
            .derived
            .get(object)
            .is_some_and(|keys| keys.contains(key));
        let was_original = input
            .objects
            .stored_notes(object)
            .is_some_and(|notes| notes.generated.contains_key(key))
            && !given::holds_lone_value(input, place);
        match (written.content, input.pki(), leaf) {
            _ if is_derived => Ok(Overwrite::Derived),
            _ if was_original => Err(Problem::WasOriginal),
            (Content::Previous, ..) => Ok(Overwrite::Requested),
            (Content::CaKey | Content::RotatingCaKey, ..) => Ok(Overwrite::Reissued),
            (Content::CaBundle, Some(pki), _) => self.of_bundle(pki, written, bytes),
            (Content::LeafCertificate | Content::LeafKey, Some(pki), Some((leaf, stored))) => {
                self.of_leaf(pki, leaf, stored, key, bytes)
            }
            _ => Err(Problem::Foreign),
        }
    }

    fn of_leaf(
        &self,
        pki: PkiInput<'_>,
        leaf: &LeafSpec,
        stored: &StoredLeaf,
        key: &str,
        bytes: &SecretBytes,
    ) -> Result<Overwrite, Problem> {
        let input = pki.input;
        let is_marked = input.stored.claims.is_ours(&leaf.secret, &leaf.cert_key);
        let bundle = leaf
            .bundle_key
            .as_ref()
            .filter(|_| is_marked)
            .map_or(&[][..], |key| pki.parsed.bundle(&leaf.secret, key));
        let is_from_our_ca = || {
            let links = self
                .authorities
                .iter()
                .flat_map(|authority| authority.chain().links().chain(&authority.bundle));
            let cas: Vec<&Certificate> = links.chain(bundle).collect();
            let chain = stored
                .certificate()
                .map(|certificate| certificate.chain_in(stored.chain()))
                .unwrap_or_default();
            let has_issued = |link: &Certificate| cas.iter().any(|ca| link.is_issued_by(ca));
            cas.iter().any(|ca| stored.is_issued_by(ca)) || chain.iter().any(has_issued)
        };
        let is_own_intermediate =
            || leaf.is_ca() && (is_from_our_ca() || is_marked && self.is_forced());
        if is_ca_key(input.objects, &leaf.secret, &leaf.key_key) && !is_own_intermediate() {
            return Err(Problem::HoldsCa);
        }
        match stored.certificate() {
            _ if self.is_forced() => Ok(Overwrite::Requested),
            Some(certificate) if input.now >= certificate.not_after || is_from_our_ca() => {
                Ok(Overwrite::Reissued)
            }
            Some(_) if is_marked && !stored.has_its_key() => Ok(Overwrite::Reissued),
            Some(_) => Err(Problem::OtherIssuer),
            None if is_marked => Ok(Overwrite::Reissued),
            None => placeholder(key, bytes),
        }
    }

    fn of_bundle(
        &self,
        pki: PkiInput<'_>,
        written: &WrittenKey,
        bytes: &SecretBytes,
    ) -> Result<Overwrite, Problem> {
        let input = pki.input;
        let WrittenKey { object, key, .. } = written;
        let is_authority =
            *object == pki.spec.authority.secret && *key == pki.spec.authority.cert_key;
        let is_marked = written
            .marked_as
            .as_ref()
            .is_some_and(|mark| input.stored.claims.is_ours(object, mark));
        let bundle = pki.parsed.bundle(object, key);
        let is_known = |ca: &Certificate| {
            input.now >= ca.not_after
                || pki.evidence.retired.contains(ca)
                || self.authorities.iter().any(|one| one.includes(&ca.key_id))
        };
        if has_private_key(bytes) {
            return Err(Problem::Occupied);
        }
        if bundle.is_empty() && !is_marked {
            return placeholder(key, bytes);
        }
        if is_authority || is_marked || self.is_forced() || bundle.iter().all(is_known) {
            return Ok(Overwrite::Reissued);
        }
        Err(Problem::OtherCas(key.clone()))
    }

    fn is_forced(&self) -> bool {
        self.input.request.force || self.input.state.replacing
    }
}

fn placeholder(key: &str, bytes: &SecretBytes) -> Result<Overwrite, Problem> {
    if USUAL_KEYS.contains(&key) && !has_private_key(bytes) && bytes.expose().is_ascii() {
        return Ok(Overwrite::Empty);
    }
    Err(Problem::Occupied)
}
