//! Reading the CA out of its Secret.

use super::authority::{Authority, Ca, Chain, Outgoing, Signer, distinct};
use crate::clock::Time;
use crate::engine::error::Damage;
use crate::engine::parsed::Parsed;
use crate::engine::stored::state::{Phase, State};
use crate::plan::AuthoritySpec;
use crate::x509::{Certificate, best_paths};

pub(crate) enum StoredCa {
    Missing,
    Damaged(Damage),
    Usable(Authority),
}

impl StoredCa {
    pub(crate) fn load(spec: &AuthoritySpec, parsed: &Parsed, state: &State, now: Time) -> Self {
        let key = spec.cert_key.clone();
        match parsed.certificates(&spec.secret, &spec.cert_key) {
            None if parsed.ca_key(&spec.key_key).is_none() => Self::Missing,
            None => Self::Damaged(Damage::Lacks { key }),
            Some(Err(error)) => Self::Damaged(Damage::Unreadable {
                key,
                error: error.clone(),
            }),
            Some(Ok(own)) => {
                authority(spec, own, parsed, state, now).map_or_else(Self::Damaged, Self::Usable)
            }
        }
    }

    pub(crate) fn usable(&self) -> Option<&Authority> {
        match self {
            Self::Usable(authority) => Some(authority),
            Self::Missing | Self::Damaged(_) => None,
        }
    }

    /// Empty unless it is usable.
    pub(crate) fn key_id(&self) -> &str {
        self.usable()
            .map_or("", |authority| &authority.certificate().key_id)
    }
}

/// `own` is never empty.
fn authority(
    spec: &AuthoritySpec,
    own: &[Certificate],
    parsed: &Parsed,
    state: &State,
    now: Time,
) -> Result<Authority, Damage> {
    let found = signer(spec, own, parsed);
    let certificate = found
        .as_ref()
        .map_or(&own[0], |signer| &signer.chain.certificate);
    let mut bundle = own.to_vec();
    if spec.external || !certificate.is_root() {
        let roots = spec
            .root_key
            .iter()
            .flat_map(|key| parsed.bundle(&spec.secret, key));
        bundle = distinct(own.iter().chain(roots));
    }
    let chain = best_chain(certificate, &bundle, now);
    let signer = found.map(|signer| Signer {
        chain: chain.clone(),
        ..signer
    });

    let other = |name: String| Signer::within(parsed.ca_key(&name)?.as_ref().ok()?, &bundle);
    let ca = match &state.rotation {
        _ if spec.external => Ca::External(signer?),
        None => Ca::Steady(signer?),
        Some(rotation) => match rotation.phase {
            Phase::Trust => Ca::Trust {
                old: signer.map_or_else(|_| Outgoing::Lost(chain.clone()), Outgoing::Signer),
                new: other(spec.next_key_key())
                    .filter(|new| new.chain.certificate.key_id == rotation.next),
            },
            Phase::Switch => Ca::Switch {
                new: signer?,
                old: other(spec.previous_key_key()).filter(|old| {
                    rotation
                        .retiring
                        .contains_key(&old.chain.certificate.key_id)
                }),
            },
            Phase::Retire => Ca::Retire(signer?),
        },
    };
    if spec.external {
        bundle.retain(|certificate| !chain.is_below_top(certificate));
        bundle.sort_by_key(|certificate| Some(certificate) != chain.links().last());
    }
    Ok(Authority { ca, bundle })
}

fn signer(spec: &AuthoritySpec, own: &[Certificate], parsed: &Parsed) -> Result<Signer, Damage> {
    let cert_key = spec.cert_key.clone();
    let key_key = spec.key_key.clone();
    let key = match parsed.ca_key(&key_key) {
        None => return Err(Damage::Lacks { key: key_key }),
        Some(Err(error)) => {
            return Err(Damage::Unreadable {
                key: key_key,
                error: error.clone(),
            });
        }
        Some(Ok(key)) => key,
    };
    match Signer::within(key, own) {
        Some(signer) if signer.chain.certificate.may_sign() => Ok(signer),
        Some(_) => Err(Damage::NoCa { cert_key }),
        None => Err(Damage::KeyMismatch { key_key, cert_key }),
    }
}

/// A key may have several certificates, as when it is cross-signed.
fn best_chain(certificate: &Certificate, bundle: &[Certificate], now: Time) -> Chain {
    let is_copy = |other: &&Certificate| other.key_id == certificate.key_id && other.may_sign();
    let copies: Vec<&Certificate> = bundle.iter().filter(is_copy).collect();
    let paths = best_paths(&copies, bundle, now);
    let Some(([first, issuers @ ..], others)) = paths
        .split_first()
        .map(|(best, others)| (best.as_slice(), others))
    else {
        return Chain::within(certificate, &[]);
    };
    Chain {
        certificate: first.clone(),
        issuers: issuers.to_vec(),
        others: distinct(
            others
                .iter()
                .flatten()
                .filter(|link| !paths[0].contains(link)),
        ),
    }
}
