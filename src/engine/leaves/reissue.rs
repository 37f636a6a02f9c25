//! Why a leaf must be reissued, if at all.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use crate::clock::{HOUR, Time, brief};
use crate::engine::ca::authority::Chain;
use crate::engine::stored::stated;
use crate::plan::{DEFAULT_LEAF_LIFETIME, LeafSpec, Lifetime};
use crate::prose::first_few;
use crate::secret::SecretBytes;
use crate::x509::{self, Attribute, BACKDATE, Certificate, Key, KeyShape, KeyType, Role, Usage};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LeafReason {
    Missing,
    Unreadable(String),
    KeyMismatch,
    OtherIssuer,
    SpecChanged(String),
    /// The certificate and its key stay.
    EncodingChanged,
    Due {
        not_after: Time,
        expired: bool,
    },
    Requested,
}

impl LeafReason {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Missing => "Missing",
            Self::Unreadable(_) => "Unreadable",
            Self::KeyMismatch => "KeyMismatch",
            Self::OtherIssuer => "OtherIssuer",
            Self::SpecChanged(_) | Self::EncodingChanged => "SpecChanged",
            Self::Due { .. } => "Due",
            Self::Requested => "Requested",
        }
    }
}

impl fmt::Display for LeafReason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => out.write_str("not issued yet"),
            Self::Unreadable(why) | Self::SpecChanged(why) => out.write_str(why),
            Self::KeyMismatch => out.write_str("the key is not the certificate's"),
            Self::OtherIssuer => out.write_str("not signed by the current CA"),
            Self::EncodingChanged => out.write_str("the key is stored in another encoding"),
            Self::Due {
                not_after,
                expired: true,
            } => write!(out, "expired on {not_after}"),
            Self::Due {
                not_after,
                expired: false,
            } => write!(out, "due for renewal, as it expires on {not_after}"),
            Self::Requested => out.write_str("reissue was asked for"),
        }
    }
}

/// A leaf's two keys in its Secret, as far as they can be read.
pub(crate) struct StoredLeaf {
    /// The leaf, and the chain after it. Never empty.
    chain: Result<Vec<Certificate>, LeafReason>,
    /// The key's id and shape.
    key: Result<(String, KeyShape), LeafReason>,
    /// The stored CA that has signed it. Checking signatures is what a rerun spends its time on.
    issuer: Option<Certificate>,
    /// The fields that it was issued with, and that have left the plan.
    pub(crate) dropped: BTreeSet<String>,
}

/// What a leaf is judged against.
pub(crate) struct Standard<'a> {
    pub(crate) ca: &'a Chain,
    pub(crate) earlier_ends: &'a [Time],
    /// The serials whose reissue was asked for.
    pub(crate) requested: &'a BTreeSet<String>,
    pub(crate) now: Time,
}

impl StoredLeaf {
    /// `cas` are all the CAs that the component's objects hold.
    pub(crate) fn parse(
        spec: &LeafSpec,
        chain: Option<&SecretBytes>,
        key: Option<&SecretBytes>,
        cas: &[&Certificate],
    ) -> Self {
        let unreadable =
            |name: &str, error: x509::Error| LeafReason::Unreadable(format!("{name}: {error}"));
        let chain = chain.ok_or(LeafReason::Missing).and_then(|text| {
            Certificate::parse_all(text.expose()).map_err(|error| unreadable(&spec.cert_key, error))
        });
        let key = key.ok_or(LeafReason::Missing).and_then(|text| {
            Key::parse(text.expose()).map_err(|error| unreadable(&spec.key_key, error))
        });
        let leaf = chain.iter().flatten().next();
        let issuer = cas
            .iter()
            .find(|ca| leaf.is_some_and(|leaf| leaf.is_issued_by(ca)));
        Self {
            dropped: BTreeSet::new(),
            issuer: issuer.copied().cloned(),
            key: key.map(|key| (key.id(), key.shape())),
            chain,
        }
    }

    pub(crate) fn certificate(&self) -> Option<&Certificate> {
        self.chain().first()
    }

    pub(crate) fn chain(&self) -> &[Certificate] {
        self.chain.as_deref().unwrap_or_default()
    }

    pub(crate) fn key_shape(&self) -> Option<KeyShape> {
        self.key.as_ref().ok().map(|(_, shape)| *shape)
    }

    pub(crate) fn has_its_key(&self) -> bool {
        let pair = self.certificate().zip(self.key.as_ref().ok());
        pair.is_some_and(|(certificate, (key_id, _))| certificate.key_id == *key_id)
    }

    pub(crate) fn is_issued_by(&self, ca: &Certificate) -> bool {
        let issuer = self.issuer.as_ref();
        issuer.is_some_and(|issuer| {
            issuer.key_id == ca.key_id && issuer.raw_subject == ca.raw_subject
        })
    }

    /// The attributes of its subject that the plan decides, also where it states none.
    pub(super) fn decided(&self) -> Vec<Attribute> {
        let is_decided = |attribute: &Attribute| {
            Attribute::IDENTIFYING.contains(attribute) || self.dropped.contains(attribute.label())
        };
        Attribute::ALL.into_iter().filter(is_decided).collect()
    }

    /// What it still has of a field that has left the plan.
    fn leftover(&self, spec: &LeafSpec, standard: &Standard<'_>) -> Option<String> {
        let certificate = self.certificate().filter(|_| !self.dropped.is_empty())?;
        let has_dropped = |field: &str| self.dropped.contains(field);
        let lifetime = Some(DEFAULT_LEAF_LIFETIME).filter(|lifetime| {
            has_dropped(stated::DURATION) && !was_cut_short(certificate, *lifetime, standard)
        });
        let whole = [
            stated::PATH_LENGTH,
            stated::CA_USAGES,
            stated::LITERAL_SUBJECT,
        ]
        .into_iter()
        .find(|field| has_dropped(field));
        spec.identity
            .subject
            .difference(&certificate.subject, &self.decided())
            .or_else(|| lifetime_difference(certificate, lifetime))
            .or_else(|| Some(format!("{} has left the plan", whole?)))
    }

    /// The first reason that holds is the one that the user is told.
    pub(crate) fn reissue(&self, spec: &LeafSpec, standard: &Standard<'_>) -> Option<LeafReason> {
        let (chain, key_id, (kind, encoding)) = match (&self.chain, &self.key) {
            (Ok(chain), Ok((id, shape))) => (chain, id, *shape),
            (Err(reason), _) | (_, Err(reason)) => return Some(reason.clone()),
        };
        let certificate = chain.first()?;
        let Standard { ca, now, .. } = standard;
        if certificate.key_id != *key_id {
            return Some(LeafReason::KeyMismatch);
        }
        if !self.is_issued_by(&ca.certificate) {
            return Some(LeafReason::OtherIssuer);
        }
        // An hour's grace, so that a clock that runs behind reissues nothing.
        if certificate.not_before > *now + HOUR {
            return Some(LeafReason::Unreadable(format!(
                "not valid before {}",
                certificate.not_before
            )));
        }
        let mut wanted = spec.key.resolve(Some((kind, encoding)));
        if spec.keeps_key() && wanted.0 != kind {
            wanted = (kind, encoding);
        }
        if let Some(difference) = difference(spec, chain, kind, wanted.0, standard)
            .or_else(|| self.leftover(spec, standard))
        {
            return Some(LeafReason::SpecChanged(difference));
        }
        // Renewing a leaf that already ends with its CA would gain nothing, on every run.
        if *now >= renew_at(certificate, &spec.lifetime) && certificate.not_after != ca.end() {
            return Some(LeafReason::Due {
                not_after: certificate.not_after,
                expired: *now >= certificate.not_after,
            });
        }
        if standard.requested.contains(&certificate.serial) {
            return Some(LeafReason::Requested);
        }
        if wanted.1 != encoding {
            return Some(LeafReason::EncodingChanged);
        }
        None
    }
}

pub(crate) fn renew_at(certificate: &Certificate, lifetime: &Lifetime) -> Time {
    certificate.not_after - lifetime.margin(certificate)
}

fn difference(
    spec: &LeafSpec,
    chain: &[Certificate],
    kind: KeyType,
    wanted_kind: KeyType,
    standard: &Standard<'_>,
) -> Option<String> {
    let certificate = chain.first()?;
    let wanted = &spec.identity;
    let lacking = wanted
        .names
        .difference(&certificate.names)
        .map(|name| format!("lacks the name {name}"));
    let surplus = certificate
        .names
        .difference(&wanted.names)
        .map(|name| format!("has the surplus name {name}"));
    let names: Vec<String> = lacking.chain(surplus).collect();
    if !names.is_empty() {
        return Some(first_few(names));
    }
    let difference = wanted
        .subject
        .difference(&certificate.subject, &Attribute::IDENTIFYING);
    if let Some(difference) = difference.or_else(|| role_difference(wanted.role, certificate)) {
        return Some(difference);
    }
    let has_usages = match wanted.role {
        Role::EndEntity => wanted.usages.met_by(&certificate.usages, kind),
        Role::Intermediate { .. } => wanted.usages.met_by_ca(&certificate.usages),
    };
    if !has_usages {
        return Some(format!(
            "its usages are [{}], not [{}]",
            certificate.usages.describe(),
            wanted.usages.describe()
        ));
    }
    if kind != wanted_kind {
        return Some(format!("its key is {kind}, not {wanted_kind}"));
    }
    if !standard.ca.intermediates().all(|link| chain.contains(link)) {
        return Some("it lacks the CA's current chain".to_owned());
    }
    if chain[1..].iter().any(|link| standard.now >= link.not_after)
        && standard.now < standard.ca.end()
    {
        return Some("a CA in its chain has expired".to_owned());
    }
    let lifetime = spec
        .lifetime
        .duration
        .filter(|stated| !was_cut_short(certificate, *stated, standard));
    lifetime_difference(certificate, lifetime)
}

fn was_cut_short(certificate: &Certificate, lifetime: Duration, standard: &Standard<'_>) -> bool {
    let ends_with_a_ca = certificate.not_after == standard.ca.end()
        || standard.earlier_ends.contains(&certificate.not_after);
    ends_with_a_ca && certificate.not_after.since(certificate.not_before) < lifetime + BACKDATE
}

fn role_difference(wanted: Role, certificate: &Certificate) -> Option<String> {
    match (wanted, certificate.may_sign()) {
        (Role::EndEntity, true) if certificate.usages.has(Usage::CertSign) => {
            Some("it is a CA's".to_owned())
        }
        (Role::EndEntity, _) => None,
        (Role::Intermediate { .. }, false) => Some("it is not a CA's".to_owned()),
        (Role::Intermediate { max_path_len }, true) => {
            path_length_difference(certificate, max_path_len)
        }
    }
}

pub(crate) fn path_length_difference(
    certificate: &Certificate,
    stated: Option<u8>,
) -> Option<String> {
    match (stated?, certificate.max_path_len) {
        (wanted, Some(found)) if u32::from(wanted) == found => None,
        (wanted, Some(found)) => Some(format!("its path length is {found}, not {wanted}")),
        (wanted, None) => Some(format!("its path length is unlimited, not {wanted}")),
    }
}

/// Other tools backdate by up to an hour, inside the lifetime or on top of it.
pub(crate) fn lifetime_difference(
    certificate: &Certificate,
    stated: Option<Duration>,
) -> Option<String> {
    let stated = stated?;
    let actual = certificate.not_after.since(certificate.not_before);
    let tolerance = (stated / 100).clamp(Duration::from_secs(1), HOUR);
    let is_met = [stated, stated + BACKDATE]
        .iter()
        .any(|expected| expected.abs_diff(actual) <= tolerance);
    if is_met {
        None
    } else {
        Some(format!(
            "its lifetime is {}, not {}",
            brief(actual),
            brief(stated)
        ))
    }
}
