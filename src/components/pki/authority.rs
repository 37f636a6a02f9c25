//! The CA as it is stored: whether it can sign, and what its bundles must hold.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::error::Damage;
use super::state::State;
use crate::clock::Time;
use crate::lifecycle::Phase;
use crate::material::Snapshot;
use crate::plan::AuthoritySpec;
use crate::store::Edit;
use crate::x509::{self, Certificate, Key, Signer, best_path};

#[derive(Clone)]
pub(super) struct Authority {
    /// The CA that signs.
    pub(super) certificate: Certificate,
    /// Its own issuers, upwards. Empty for a root.
    pub(super) issuers: Vec<Certificate>,
    /// What every party must trust.
    pub(super) bundle: Vec<Certificate>,
    /// None only while a rotation replaces a CA whose key is lost.
    pub(super) key: Option<Rc<Key>>,
    /// The new CA's key, during the trust phase.
    pub(super) next_key: Option<Rc<Key>>,
    /// The old CA's key, during the switch phase.
    pub(super) previous_key: Option<Rc<Key>>,
}

pub(super) enum Stored {
    Missing,
    Damaged(Damage),
    Usable(Authority),
}

/// The CAs' keys by their text. Parsing an RSA key takes milliseconds, and the planner is asked often.
#[derive(Default)]
pub(super) struct ParsedKeys(RefCell<BTreeMap<Vec<u8>, Rc<Key>>>);

impl ParsedKeys {
    fn parse(&self, text: &[u8]) -> Result<Rc<Key>, x509::Error> {
        if let Some(key) = self.0.borrow().get(text) {
            return Ok(key.clone());
        }
        let key = Rc::new(Key::parse(text)?);
        self.0.borrow_mut().insert(text.to_vec(), key.clone());
        Ok(key)
    }
}

impl Stored {
    pub(super) fn load(
        spec: &AuthoritySpec,
        snapshot: &Snapshot,
        keys: &ParsedKeys,
        state: &State,
        now: Time,
    ) -> Self {
        let bytes = |key: &str| snapshot.bytes(&spec.secret, key);
        let mut certificates = match (
            bytes(&spec.cert_key).map(Certificate::parse_all),
            bytes(&spec.key_key),
        ) {
            (None, None) => return Self::Missing,
            (None, Some(_)) => {
                return Self::Damaged(Damage::Lacks {
                    key: spec.cert_key.clone(),
                });
            }
            (Some(Err(error)), _) => {
                return Self::Damaged(Damage::Unreadable {
                    key: spec.cert_key.clone(),
                    error,
                });
            }
            (Some(Ok(certificates)), _) => certificates,
        };
        let key = bytes(&spec.key_key).map(|text| keys.parse(text));
        let (certificate, key) = match signing_pair(spec, &certificates, key) {
            Ok((certificate, key)) => (certificate, Some(key)),
            Err(_) if state.phase() == Some(Phase::Trust) => (certificates[0].clone(), None),
            Err(damage) => return Self::Damaged(damage),
        };
        if spec.external || !certificate.is_root() {
            let roots = spec
                .root_key
                .as_deref()
                .and_then(bytes)
                .and_then(|text| Certificate::parse_all(text).ok())
                .unwrap_or_default();
            certificates = distinct(certificates.into_iter().chain(roots));
        }
        let is_copy = |other: &&Certificate| other.key_id == certificate.key_id && other.may_sign();
        let copies: Vec<&Certificate> = certificates.iter().filter(is_copy).collect();
        let path = best_path(&copies, &certificates, now);
        let mut authority = Authority::new(certificate, Vec::new(), key);
        if let Some([signer, issuers @ ..]) = path.as_deref() {
            authority.certificate = signer.clone();
            authority.issuers = issuers.to_vec();
        }
        authority.bundle = certificates;
        if spec.external {
            let intermediates = authority.intermediates_below_top();
            authority
                .bundle
                .retain(|certificate| !intermediates.contains(certificate));
        } else if let Some(rotation) = &state.rotation {
            let key_in = |name: String| keys.parse(bytes(&name)?).ok();
            authority.next_key =
                key_in(spec.next_key_key()).filter(|key| rotation.next == key.id());
            authority.previous_key = key_in(spec.previous_key_key())
                .filter(|key| rotation.retiring.contains_key(&key.id()));
        }
        Self::Usable(authority)
    }

    pub(super) fn usable(&self) -> Option<&Authority> {
        if let Self::Usable(authority) = self {
            Some(authority)
        } else {
            None
        }
    }
}

/// The key, and the latest of the certificates for it.
fn signing_pair(
    spec: &AuthoritySpec,
    certificates: &[Certificate],
    key: Option<Result<Rc<Key>, x509::Error>>,
) -> Result<(Certificate, Rc<Key>), Damage> {
    let cert_key = spec.cert_key.clone();
    let key_key = spec.key_key.clone();
    let key = match key {
        None => return Err(Damage::Lacks { key: key_key }),
        Some(Err(error)) => {
            return Err(Damage::Unreadable {
                key: key_key,
                error,
            });
        }
        Some(Ok(key)) => key,
    };
    match latest_for(&key, certificates) {
        Some(certificate) if certificate.may_sign() => Ok((certificate.clone(), key)),
        Some(_) => Err(Damage::NoCa { cert_key }),
        None => Err(Damage::KeyMismatch { key_key, cert_key }),
    }
}

pub(super) fn latest_for<'a>(
    key: &Key,
    certificates: &'a [Certificate],
) -> Option<&'a Certificate> {
    let id = key.id();
    certificates
        .iter()
        .filter(|certificate| certificate.key_id == id)
        .max_by_key(|certificate| certificate.not_after)
}

impl Authority {
    pub(super) fn new(
        certificate: Certificate,
        bundle: Vec<Certificate>,
        key: Option<Rc<Key>>,
    ) -> Self {
        Self {
            issuers: certificate.chain_in(&bundle).split_off(1),
            certificate,
            bundle,
            key,
            next_key: None,
            previous_key: None,
        }
    }

    pub(super) fn signer(&self) -> Option<Signer<'_>> {
        Some(Signer {
            certificate: &self.certificate,
            issuers: &self.issuers,
            key: self.key.as_deref()?,
        })
    }

    pub(super) fn chain(&self) -> impl Iterator<Item = &Certificate> {
        std::iter::once(&self.certificate).chain(&self.issuers)
    }

    /// Whether a CA of its chain or its bundle has this key.
    pub(super) fn includes(&self, key_id: &str) -> bool {
        self.chain()
            .chain(&self.bundle)
            .any(|ca| ca.key_id == key_id)
    }

    /// What a leaf carries after its own certificate.
    pub(super) fn intermediates(&self) -> impl Iterator<Item = &Certificate> {
        self.chain().filter(|certificate| !certificate.is_root())
    }

    pub(super) fn intermediates_below_top(&self) -> Vec<Certificate> {
        self.chain().take(self.issuers.len()).cloned().collect()
    }

    /// When it can sign no more.
    pub(super) fn end(&self) -> Time {
        self.chain()
            .map(|certificate| certificate.not_after)
            .fold(self.certificate.not_after, Time::min)
    }

    /// Whether a party with this bundle accepts what this CA signs.
    pub(super) fn is_trusted_by(&self, bundle: &[Certificate]) -> bool {
        bundle.iter().any(|trusted| {
            self.chain()
                .any(|link| link.key_id == trusted.key_id || link.is_issued_by(trusted))
        })
    }

    /// Whether a stored bundle is this CA's, by meaning. Leaves carry the intermediates, so a bundle may do without.
    pub(super) fn is_bundle(&self, stored: &[u8]) -> bool {
        let Ok(stored) = Certificate::parse_all(stored) else {
            return false;
        };
        let optional = self.intermediates_below_top();
        let covers = |whole: &[Certificate], part: &[Certificate]| {
            part.iter()
                .all(|one| whole.contains(one) || optional.contains(one))
        };
        covers(&stored, &self.bundle)
            && covers(&self.bundle, &stored)
            && (stored.first() == self.bundle.first() || !self.certificate.is_root())
    }

    /// Puts this CA into its Secret. A key is never encoded anew, and a lost one is left as it is found.
    pub(super) fn store(&self, spec: &AuthoritySpec, snapshot: &Snapshot, edit: &mut Edit) {
        edit.put_public(&spec.cert_key, Certificate::pem(&self.bundle));
        let lost_key = || {
            snapshot
                .record(&spec.secret)
                .and_then(|record| record.data.get(&spec.key_key))
                .cloned()
                .unwrap_or_default()
        };
        edit.put(
            &spec.key_key,
            self.key
                .as_ref()
                .map_or_else(lost_key, |key| key.pem().to_vec()),
        );
        edit.data.insert(
            spec.next_key_key(),
            self.next_key.as_ref().map(|key| key.pem().to_vec()),
        );
        edit.data.insert(
            spec.previous_key_key(),
            self.previous_key.as_ref().map(|key| key.pem().to_vec()),
        );
    }
}

pub(super) fn distinct(certificates: impl Iterator<Item = Certificate>) -> Vec<Certificate> {
    certificates.fold(Vec::new(), |mut kept, next| {
        if !kept.contains(&next) {
            kept.push(next);
        }
        kept
    })
}
