//! What a handshake proves about a pod's material.

use std::collections::BTreeSet;
use std::fmt;

use super::probe::{Greeting, Origin, Probe, ProbeFailure};
use crate::clock::Time;
use crate::digest::fingerprint;
use crate::objects::Address;
use crate::x509::{AltName, Certificate};

/// What a pod with the stored material shows.
pub(crate) struct Expected {
    pub(crate) signer: Certificate,
    /// The bundle, and the signer's chain.
    pub(crate) trusted: Vec<Certificate>,
    /// The CAs that a server's list must name.
    pub(crate) required: Vec<Certificate>,
    /// Each with its Secret.
    pub(crate) leaves: Vec<(Address, Certificate)>,
    /// In a rotation: the digests of the subjects of the CAs that are on their way out, or have just gone.
    pub(crate) retiring: BTreeSet<String>,
    /// If it issues only clients' leaves, what a port serves is another component's concern.
    pub(crate) issues_servers: bool,
}

/// What one port of one pod has shown.
#[derive(Clone)]
pub(crate) struct ProbeResult {
    pub(crate) pod: String,
    pub(crate) endpoint: String,
    pub(crate) port: u16,
    pub(crate) origin: Origin,
    pub(crate) served: Option<Certificate>,
    pub(crate) leaf: LeafShown,
    pub(crate) list: CaList,
    /// Whether that list names a CA which the bundle lacks.
    pub(crate) lists_others: bool,
    pub(crate) defects: Vec<Defect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LeafShown {
    Stored,
    /// From a trusted CA, or made for the same names, but not the one that is stored.
    Related,
    Unrelated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CaList {
    /// The port asks for no client certificate.
    NotAsked,
    Empty,
    Unrelated,
    /// It names our CAs. `is_telling` is false if it names others too, and we can't know whether they have left the bundle.
    Ours {
        is_telling: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Defect {
    #[error("{0}")]
    NoAnswer(ProbeFailure),
    #[error("its leaf expired on {0}")]
    Expired(Time),
    #[error(
        "a service mesh's sidecar answers in its place, as {0}. Exclude the port from the mesh, or remove the probe"
    )]
    Sidecar(AltName),
    #[error("the stored bundle does not trust its leaf")]
    Untrusted,
    #[error("its leaf lacks the name {0}")]
    WrongName(AltName),
    #[error("it does not accept the new CA")]
    LacksCa,
    #[error("it still accepts the old CA")]
    AcceptsOldCa,
    #[error("it still serves a leaf of the old CA")]
    OldIssuer,
    #[error("it serves serial {serial} (until {not_after}), not the stored certificate")]
    OldLeaf {
        serial: String,
        not_after: Time,
        /// The Secrets with a leaf that takes its place.
        successors: Vec<Address>,
    },
}

impl Expected {
    pub(crate) fn judge(
        &self,
        probe: &Probe,
        outcome: Result<Greeting, ProbeFailure>,
        now: Time,
    ) -> ProbeResult {
        let greeting = match outcome {
            Ok(greeting) => greeting,
            Err(failure) => return ProbeResult::of(probe, Some(failure)),
        };
        let mut result = ProbeResult::of(probe, None);
        self.judge_leaf(probe, &greeting, now, &mut result);
        self.judge_list(greeting.accepts.as_deref(), &mut result);
        result.served = Some(greeting.leaf);
        result
    }

    fn judge_leaf(&self, probe: &Probe, greeting: &Greeting, now: Time, result: &mut ProbeResult) {
        let leaf = &greeting.leaf;
        let is_stored = self.leaves.iter().any(|(_, stored)| stored == leaf);
        let is_stated = probe.origin == Origin::Stated;
        let chain = leaf.chain_in(&greeting.chain);
        let issuer = self
            .trusted
            .iter()
            .find(|ca| chain.iter().any(|link| link.is_issued_by(ca)));
        let successors = self.successors_of(leaf);
        // At an implied port, another component's CA may issue for the same names.
        let is_replaced = !is_stored && !successors.is_empty() && (is_stated || issuer.is_some());
        result.leaf = if is_stored {
            LeafShown::Stored
        } else if is_replaced || issuer.is_some() {
            LeafShown::Related
        } else {
            LeafShown::Unrelated
        };
        if result.leaf == LeafShown::Unrelated && !(is_stated && self.issues_servers) {
            return;
        }
        if let Some(name) = leaf
            .names
            .iter()
            .find(|name| is_of_a_mesh(name))
            .filter(|_| result.leaf == LeafShown::Unrelated)
        {
            return result.defects.push(Defect::Sidecar(name.clone()));
        }
        if now >= leaf.not_after {
            result.defects.push(Defect::Expired(leaf.not_after));
        }
        match issuer {
            None => result.defects.push(Defect::Untrusted),
            Some(ca)
                if self.is_retiring(&ca.raw_subject)
                    && !self.is_retiring(&self.signer.raw_subject) =>
            {
                result.defects.push(Defect::OldIssuer);
            }
            Some(_) => {}
        }
        if is_stated
            && let Some(wanted) = &probe.server_name
            && !leaf.names.iter().any(|name| name.covers(wanted))
        {
            result.defects.push(Defect::WrongName(wanted.clone()));
        }
        if is_replaced {
            result.defects.push(Defect::OldLeaf {
                serial: leaf.serial.clone(),
                not_after: leaf.not_after,
                successors,
            });
        }
    }

    fn successors_of(&self, leaf: &Certificate) -> Vec<Address> {
        self.leaves
            .iter()
            .filter(|(_, stored)| {
                stored.subject == leaf.subject && !stored.names.is_disjoint(&leaf.names)
            })
            .map(|(secret, _)| secret.clone())
            .collect()
    }

    fn judge_list(&self, accepts: Option<&[Vec<u8>]>, result: &mut ProbeResult) {
        let is_trusted =
            |subject: &Vec<u8>| self.trusted.iter().any(|ca| ca.raw_subject == *subject);
        let subjects = match accepts {
            None => return,
            Some([]) => return result.list = CaList::Empty,
            Some(subjects) => subjects,
        };
        if !subjects
            .iter()
            .any(|subject| is_trusted(subject) || self.is_retiring(subject))
        {
            return result.list = CaList::Unrelated;
        }
        result.lists_others = !subjects.iter().all(is_trusted);
        result.list = CaList::Ours {
            is_telling: !self.retiring.is_empty() || subjects.iter().all(is_trusted),
        };
        if !self
            .required
            .iter()
            .all(|ca| subjects.contains(&ca.raw_subject))
        {
            result.defects.push(Defect::LacksCa);
        }
        if subjects
            .iter()
            .any(|subject| self.is_retiring(subject) && !is_trusted(subject))
        {
            result.defects.push(Defect::AcceptsOldCa);
        }
    }

    fn is_retiring(&self, subject: &[u8]) -> bool {
        self.retiring.contains(&fingerprint([subject]))
    }
}

/// As Istio, Kuma, Consul and Linkerd name a pod.
fn is_of_a_mesh(name: &AltName) -> bool {
    let name = name.to_string();
    name.starts_with("spiffe://") || name.contains(".serviceaccount.identity.")
}

impl ProbeResult {
    /// It says only whether the port has answered.
    pub(crate) fn of(probe: &Probe, failure: Option<ProbeFailure>) -> Self {
        let endpoint = if probe.host.contains(':') {
            format!("[{}]:{}", probe.host, probe.port)
        } else {
            format!("{}:{}", probe.host, probe.port)
        };
        Self {
            defects: Vec::from_iter(failure.map(Defect::NoAnswer)),
            ..Self::blank(&probe.pod, endpoint, probe.port, probe.origin)
        }
    }

    pub(crate) fn blank(pod: &str, endpoint: String, port: u16, origin: Origin) -> Self {
        Self {
            pod: pod.to_owned(),
            endpoint,
            port,
            origin,
            served: None,
            leaf: LeafShown::Unrelated,
            list: CaList::NotAsked,
            lists_others: false,
            defects: Vec::new(),
        }
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.defects.is_empty()
    }

    pub(crate) fn failure(&self) -> Option<&ProbeFailure> {
        match self.defects.first() {
            Some(Defect::NoAnswer(failure)) => Some(failure),
            _ => None,
        }
    }

    /// Whether the port would answer so whatever material the pod had. One that is closed may be about to open.
    pub(crate) fn shows_nothing(&self, has_started: bool) -> bool {
        self.origin == Origin::Stated
            && match self.defects.first() {
                Some(Defect::Sidecar(_)) => true,
                Some(Defect::NoAnswer(
                    ProbeFailure::NoConnection(_)
                    | ProbeFailure::Closed
                    | ProbeFailure::Silent { .. },
                )) => has_started,
                Some(Defect::NoAnswer(_)) => true,
                _ => false,
            }
    }

    /// Whether clients are turned away, or turn away, right now.
    pub(crate) fn is_broken(&self) -> bool {
        self.defects.iter().any(|defect| {
            matches!(
                defect,
                Defect::Expired(_) | Defect::Untrusted | Defect::WrongName(_)
            )
        })
    }

    pub(crate) fn has_old_leaf(&self) -> bool {
        self.defects
            .iter()
            .any(|defect| matches!(defect, Defect::OldLeaf { .. } | Defect::OldIssuer))
    }

    pub(crate) fn has_old_trust(&self) -> bool {
        self.defects
            .iter()
            .any(|defect| matches!(defect, Defect::LacksCa | Defect::AcceptsOldCa))
    }

    /// Whether a reload or a restart would change what it shows.
    pub(crate) fn is_outdated(&self) -> bool {
        self.has_old_leaf() || self.has_old_trust()
    }

    /// Whether a pod that reads these objects would show something else after a restart.
    pub(crate) fn is_cured_by(&self, reads: &BTreeSet<&Address>) -> bool {
        self.defects.iter().any(|defect| match defect {
            Defect::OldLeaf { successors, .. } => {
                successors.iter().any(|secret| reads.contains(secret))
            }
            Defect::OldIssuer | Defect::LacksCa | Defect::AcceptsOldCa => true,
            _ => false,
        })
    }

    pub(crate) fn defects_in_words(&self) -> String {
        self.defects
            .iter()
            .map(Defect::to_string)
            .collect::<Vec<String>>()
            .join(", and ")
    }
}

impl fmt::Display for ProbeResult {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{} failed the proof at {}: {}",
            self.pod,
            self.endpoint,
            self.defects_in_words()
        )
    }
}
