//! A CA in each phase of its life, with the bundle that goes with it.

use std::sync::Arc;

use crate::clock::Time;
use crate::digest::fingerprint;
use crate::objects::{Edit, Record};
use crate::plan::{AuthoritySpec, Lifetime};
use crate::x509::{self, Certificate, Key};

/// A CA's certificate, and those above it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Chain {
    pub(crate) certificate: Certificate,
    /// Upwards. Empty for a root.
    pub(crate) issuers: Vec<Certificate>,
    /// The links of its paths to other roots, if it is cross-signed.
    pub(crate) others: Vec<Certificate>,
}

/// A CA with its key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Signer {
    pub(crate) chain: Chain,
    pub(crate) key: Arc<Key>,
}

#[derive(Clone, Debug)]
pub(crate) struct Authority {
    pub(crate) ca: Ca,
    /// What every party must trust.
    pub(crate) bundle: Vec<Certificate>,
}

#[derive(Clone, Debug)]
pub(crate) enum Ca {
    Steady(Signer),
    /// Someone else writes its Secret.
    External(Signer),
    /// The old CA signs. If the new one's key is lost, the rotation starts over.
    Trust {
        old: Outgoing,
        new: Option<Signer>,
    },
    /// The new CA signs. The old one is kept for an abort.
    Switch {
        new: Signer,
        old: Option<Signer>,
    },
    Retire(Signer),
    /// Its key is gone, and no rotation has started yet.
    Lost(Chain),
}

/// The CA that a rotation replaces.
#[derive(Clone, Debug)]
pub(crate) enum Outgoing {
    Signer(Signer),
    Lost(Chain),
}

impl Chain {
    /// Finds the issuers in `bundle`.
    pub(crate) fn within(certificate: &Certificate, bundle: &[Certificate]) -> Self {
        Self {
            certificate: certificate.clone(),
            issuers: certificate.chain_in(bundle).split_off(1),
            others: Vec::new(),
        }
    }

    pub(crate) fn links(&self) -> impl Iterator<Item = &Certificate> {
        std::iter::once(&self.certificate).chain(&self.issuers)
    }

    pub(crate) fn has_key(&self, key_id: &str) -> bool {
        self.links().any(|link| link.key_id == key_id)
    }

    /// What a leaf carries after its own certificate.
    pub(crate) fn intermediates(&self) -> impl Iterator<Item = &Certificate> {
        self.links()
            .chain(&self.others)
            .filter(|link| !link.is_root())
    }

    /// Whether a bundle may do without this certificate, since it is a link below the top one.
    pub(crate) fn is_below_top(&self, certificate: &Certificate) -> bool {
        self.links()
            .take(self.issuers.len())
            .any(|link| link == certificate)
    }

    /// When it can sign no more.
    pub(crate) fn end(&self) -> Time {
        let ends = self.links().map(|link| link.not_after);
        ends.fold(self.certificate.not_after, Time::min)
    }

    /// As long before the chain's end as its own certificate would be renewed before its own.
    pub(crate) fn due_at(&self, lifetime: &Lifetime) -> Time {
        self.end() - lifetime.margin(&self.certificate)
    }

    /// Whether a party with this bundle accepts what this CA signs.
    pub(crate) fn is_trusted_by(&self, bundle: &[Certificate]) -> bool {
        let has_issued =
            |trusted: &Certificate| self.links().any(|link| link.is_issued_by(trusted));
        bundle.iter().any(|trusted| self.has_key(&trusted.key_id)) || bundle.iter().any(has_issued)
    }
}

impl Signer {
    /// The key with the latest of its certificates in `bundle`.
    pub(crate) fn within(key: &Arc<Key>, bundle: &[Certificate]) -> Option<Self> {
        let id = key.id();
        let copies = bundle.iter().filter(|certificate| certificate.key_id == id);
        let latest = copies.max_by_key(|certificate| certificate.not_after)?;
        Some(Self {
            chain: Chain::within(latest, bundle),
            key: key.clone(),
        })
    }

    pub(crate) fn issuer(&self) -> x509::Signer<'_> {
        x509::Signer {
            certificate: &self.chain.certificate,
            issuers: &self.chain.issuers,
            key: &self.key,
        }
    }
}

impl Authority {
    /// The CA that the leaves come from.
    pub(crate) fn chain(&self) -> &Chain {
        match &self.ca {
            Ca::Steady(signer)
            | Ca::External(signer)
            | Ca::Trust {
                old: Outgoing::Signer(signer),
                ..
            }
            | Ca::Switch { new: signer, .. }
            | Ca::Retire(signer) => &signer.chain,
            Ca::Trust {
                old: Outgoing::Lost(chain),
                ..
            }
            | Ca::Lost(chain) => chain,
        }
    }

    pub(crate) fn certificate(&self) -> &Certificate {
        &self.chain().certificate
    }

    /// That CA with its key. None if the key is lost.
    pub(crate) fn signer(&self) -> Option<&Signer> {
        match &self.ca {
            Ca::Steady(signer)
            | Ca::External(signer)
            | Ca::Trust {
                old: Outgoing::Signer(signer),
                ..
            }
            | Ca::Switch { new: signer, .. }
            | Ca::Retire(signer) => Some(signer),
            Ca::Trust {
                old: Outgoing::Lost(_),
                ..
            }
            | Ca::Lost(_) => None,
        }
    }

    /// The CA that is to sign after the trust phase.
    pub(crate) fn incoming(&self) -> Option<&Signer> {
        match &self.ca {
            Ca::Trust { new, .. } => new.as_ref(),
            _ => None,
        }
    }

    /// Whether keystrap can give it a new certificate for the same key.
    pub(crate) fn can_renew(&self) -> bool {
        !matches!(self.ca, Ca::External(_))
            && self.certificate().is_root()
            && self.signer().is_some()
    }

    /// Whether a CA of its chain or its bundle has this key.
    pub(crate) fn includes(&self, key_id: &str) -> bool {
        self.chain().has_key(key_id) || self.bundle.iter().any(|ca| ca.key_id == key_id)
    }

    /// The digest of one part of each trusted certificate, in any order.
    pub(crate) fn bundle_digest(&self, part: fn(&Certificate) -> &[u8]) -> String {
        let mut parts: Vec<&[u8]> = self.bundle.iter().map(part).collect();
        parts.sort_unstable();
        fingerprint(parts)
    }

    /// Whether a stored bundle means the same as its own.
    pub(crate) fn is_bundle(&self, stored: &[Certificate]) -> bool {
        let covers = |whole: &[Certificate], part: &[Certificate]| {
            part.iter()
                .all(|one| whole.contains(one) || self.chain().is_below_top(one))
        };
        // Some readers take only that.
        let first = |bundle: &[Certificate]| {
            bundle
                .iter()
                .find(|ca| !self.chain().is_below_top(ca))
                .cloned()
        };
        !stored.is_empty()
            && covers(stored, &self.bundle)
            && covers(&self.bundle, stored)
            && first(stored) == first(&self.bundle)
    }

    /// Puts it into its Secret. A key is never encoded anew, and a lost one is left as it is found.
    pub(crate) fn store(&self, spec: &AuthoritySpec, record: Option<&Record>, edit: &mut Edit) {
        let pem = |signer: &Signer| signer.key.pem().clone();
        let found = record.and_then(|record| record.data.get(&spec.key_key));
        let previous = match &self.ca {
            Ca::Switch { old, .. } => old.as_ref(),
            _ => None,
        };
        edit.put_public(&spec.cert_key, Certificate::pem(&self.bundle));
        edit.put(
            &spec.key_key,
            self.signer()
                .map(pem)
                .or(found.cloned())
                .unwrap_or_default(),
        );
        edit.data
            .insert(spec.next_key_key(), self.incoming().map(pem));
        edit.data.insert(spec.previous_key_key(), previous.map(pem));
    }
}

pub(crate) fn distinct<'a>(
    certificates: impl IntoIterator<Item = &'a Certificate>,
) -> Vec<Certificate> {
    let mut kept = Vec::new();
    for certificate in certificates {
        if !kept.contains(certificate) {
            kept.push(certificate.clone());
        }
    }
    kept
}
