//! A `pki` component, as checked.

use std::collections::BTreeMap;
use std::time::Duration;

use super::consumer_spec::ConsumerSpec;
use super::members::MemberSets;
use super::schedule::Schedule;
use crate::clock::DAY;
use crate::objects::Address;
use crate::x509::{AltName, Identity, KeySpec, Subject};

pub(crate) const DEFAULT_CA_LIFETIME: Duration = DAY.saturating_mul(3650);
pub(crate) const DEFAULT_LEAF_LIFETIME: Duration = DAY.saturating_mul(365);

pub(crate) struct PkiSpec {
    /// Of whatever in it names none itself.
    pub(crate) namespace: String,
    pub(crate) authority: AuthoritySpec,
    pub(crate) leaves: Vec<LeafSpec>,
    pub(crate) trust: Vec<TrustSpec>,
    pub(crate) consumers: Vec<ConsumerSpec>,
    pub(crate) members: MemberSets,
    pub(crate) schedule: Option<Schedule>,
    pub(crate) delete_on_destroy: bool,
}

impl PkiSpec {
    /// Whether some certificate is planned to have this name.
    pub(crate) fn covers(&self, wanted: &AltName) -> bool {
        self.leaves
            .iter()
            .flat_map(|leaf| &leaf.identity.names)
            .any(|name| name.covers(wanted))
    }
}

pub(crate) struct AuthoritySpec {
    pub(crate) secret: Address,
    pub(crate) cert_key: String,
    pub(crate) key_key: String,
    /// Where the root lies if the CA is an intermediate.
    pub(crate) root_key: Option<String>,
    /// As far as the plan states it.
    pub(crate) subject: Subject,
    pub(crate) key: KeySpec,
    pub(crate) lifetime: Lifetime,
    pub(crate) template: Template,
    pub(crate) external: bool,
    pub(crate) generation: u64,
    pub(crate) overlap: Duration,
    /// `ifMissing: rotate`.
    pub(crate) takes_over: bool,
}

impl AuthoritySpec {
    /// Where the next CA's key waits during a rotation's first phase.
    pub(crate) fn next_key_key(&self) -> String {
        format!("{}.next", self.key_key)
    }

    /// Where the outgoing CA's key stays during the second phase, so that the rotation can go back.
    pub(crate) fn previous_key_key(&self) -> String {
        format!("{}.previous", self.key_key)
    }
}

/// One certificate. `perMember` has been spread into several of these.
#[derive(Clone)]
pub(crate) struct LeafSpec {
    pub(crate) name: String,
    pub(crate) secret: Address,
    pub(crate) cert_key: String,
    pub(crate) key_key: String,
    pub(crate) bundle_key: Option<String>,
    pub(crate) identity: Identity,
    pub(crate) key: KeySpec,
    pub(crate) lifetime: Lifetime,
    pub(crate) template: Template,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Lifetime {
    pub(crate) duration: Option<Duration>,
    pub(crate) renew_before: Option<Duration>,
}

#[derive(Clone, Default)]
pub(crate) struct Template {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
}

pub(crate) struct TrustSpec {
    pub(crate) object: Address,
    /// None for an object that takes the bundle in its `caBundle` fields.
    pub(crate) key: Option<String>,
}
