//! A `pki` component, as checked.

use std::time::Duration;

use super::consumer_spec::{ConsumerSpec, SelectorSpec};
use super::data_spec::DataSpec;
use super::members::MemberSets;
use super::schedule::Schedule;
use super::secret_fields::Template;
use crate::clock::DAY;
use crate::objects::Address;
use crate::x509::{AltName, Identity, KeySpec, Role, Subject};

pub(crate) const DEFAULT_CA_LIFETIME: Duration = DAY.saturating_mul(3650);
pub(crate) const DEFAULT_LEAF_LIFETIME: Duration = DAY.saturating_mul(365);

pub(crate) struct PkiSpec {
    /// Of whatever in it names none itself.
    pub(crate) namespace: String,
    pub(crate) authority: AuthoritySpec,
    pub(crate) leaves: Vec<LeafSpec>,
    pub(crate) trust: Vec<TrustSpec>,
    pub(crate) consumers: Vec<ConsumerSpec>,
    pub(crate) selectors: Vec<SelectorSpec>,
    pub(crate) members: MemberSets,
    pub(crate) schedule: Option<Schedule>,
    pub(crate) delete_on_destroy: bool,
    /// Each stands after those that it reads.
    pub(crate) data: Vec<DataSpec>,
    /// Set if its external CA is, or stands below, one that the plan makes.
    pub(crate) lineage: Option<Lineage>,
}

pub(crate) struct Lineage {
    /// The name of the component that makes the root.
    pub(crate) root: String,
    /// How many components stand between the two.
    pub(crate) depth: usize,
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
    pub(crate) max_path_len: Option<u8>,
    pub(crate) key: KeySpec,
    pub(crate) lifetime: Lifetime,
    pub(crate) template: Template,
    pub(crate) external: bool,
    pub(crate) generation: u64,
    pub(crate) overlap: Duration,
    pub(crate) max_age: Option<Duration>,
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
    /// Its pod, with `perMember`.
    pub(crate) member: Option<String>,
    pub(crate) secret: Address,
    pub(crate) cert_key: String,
    pub(crate) key_key: String,
    pub(crate) bundle_key: Option<String>,
    pub(crate) identity: Identity,
    pub(crate) key: KeySpec,
    pub(crate) lifetime: Lifetime,
    pub(crate) template: Template,
}

impl LeafSpec {
    pub(crate) fn is_ca(&self) -> bool {
        self.identity.role != Role::EndEntity
    }

    /// Whether its key outlasts a reissue.
    pub(crate) fn keeps_key(&self) -> bool {
        self.key.is_kept.unwrap_or(self.is_ca())
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Lifetime {
    pub(crate) duration: Option<Duration>,
    pub(crate) renew_before: Option<Duration>,
}

pub(crate) struct TrustSpec {
    pub(crate) object: Address,
    /// None for an object that takes the bundle in its `caBundle` fields.
    pub(crate) key: Option<String>,
}

impl Lifetime {
    /// How long before its end the certificate is renewed.
    pub(crate) fn margin(&self, certificate: &crate::x509::Certificate) -> Duration {
        let actual = certificate.not_after.since(certificate.not_before);
        // The stated duration leaves the backdating out, which matters for lifetimes of minutes.
        self.renew_before
            .unwrap_or(self.duration.map_or(actual, |stated| stated.min(actual)) / 3)
    }
}
