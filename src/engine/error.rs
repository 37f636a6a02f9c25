//! Why the engine doesn't go on with a component.

use super::stored::marks::HOMES;
use super::stored::state::Phase;
use super::values::problem::ValueProblems;
use crate::clock::Time;
use crate::error::{Cause, Class, Error};
use crate::objects::Address;
use crate::prose::first_few;
use crate::x509::{self, AltName};

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum EngineError {
    #[error("{}", first_few(.0.iter().map(Conflict::to_string).collect()))]
    NotOurs(Vec<Conflict>),
    #[error("{}. If that plan was a release in this namespace that is gone, this one takes all of it over with `--set {setting}`", first_few(conflicts.iter().map(Conflict::to_string).collect()))]
    OtherRelease {
        conflicts: Vec<Conflict>,
        setting: String,
    },
    #[error(
        "{} must change, but is immutable. Create it again with the same data and without `immutable`",
        first_few(.0.iter().map(Address::located).collect())
    )]
    Immutable(Vec<Address>),
    #[error(
        "the annotation keystrap/state of {} is damaged ({error}). Restore it, or remove it to adopt what is stored afresh, which forgets any rotation under way and any restart that is owed",
        holder.located()
    )]
    DamagedState { holder: Address, error: String },
    #[error(
        "the annotation keystrap/values of {} is damaged. Restore it, or remove it to adopt the values afresh",
        .0.located()
    )]
    DamagedNotes(Address),
    #[error("the state Secret {} has no readable keystrap.json. Restore it; or save what it holds and delete it, to adopt the published values afresh", .0.located())]
    DamagedStateSecret(Address),
    #[error("the state Secret {} would hold {bytes} bytes, past the limit of 1 MiB. Spread the values over plans of different names", secret.located())]
    StateSecretTooLarge { secret: Address, bytes: usize },
    #[error("the CA in {} is being rotated, and `external: true` would leave that unfinished. Take the field off until the rotation has ended or is aborted", secret.located())]
    ExternalInRotation { secret: Address },
    #[error(
        "the next phase would cut off the certificate in {}, which this component has written and this plan lacks. If a newer plan has it, run that. Otherwise delete the Secret once nothing reads it; if this role may not read it, also remove the annotation keystrap/wrote from this component's Secrets",
        first_few(.0.iter().map(Address::located).collect())
    )]
    PassesOver(Vec<Address>),
    #[error(
        "the record of restarts in {} could grow to {} KiB, and Kubernetes allows 256 KiB of annotations. Spread the consumers over several components",
        holder.located(),
        bytes / 1024
    )]
    StateTooLarge { holder: Address, bytes: usize },
    #[error(
        "the CA in {} is not the one that the stored bundles trust, so its leaves would be turned away. Put the earlier CA back; or, to move to this one with an outage, run `keystrap rotate --force`",
        secret.located()
    )]
    CaSwapped { secret: Address },
    #[error(
        "the CA that signed {} is not in {}, so pods that hold such a leaf would be turned away. If the authority was changed, name the earlier one again. To move a certificate here from another component, give it a new secretName, and point its pods at that once their peers trust this CA. Or, to reissue with an outage, run `keystrap rotate --force`",
        first_few(leaves.iter().map(Address::located).collect()),
        secret.located()
    )]
    DropsNeededCa {
        secret: Address,
        leaves: Vec<Address>,
    },
    #[error(
        "{} holds a CA that has been retired, and it would be trusted again. Name the authority that retired it, or restore a newer backup; or, to go back with an outage, run `keystrap rotate --force`",
        secret.located()
    )]
    BringsBackRetiredCa { secret: Address },
    #[error("the CA is gone from {}, while {} still holds a certificate. To move a certificate here from another component, give it a new secretName. Otherwise the CA is needed. {remedy}", secret.located(), leaf.located())]
    CaGone {
        secret: Address,
        leaf: Address,
        remedy: Remedy,
    },
    #[error("the CA in {} can't sign: {damage}. {remedy}", secret.located())]
    CaDamaged {
        secret: Address,
        damage: Damage,
        remedy: Remedy,
    },
    #[error(
        "the CA is gone from {}, while {} is running with {mounted}. A new CA would split the pods as they restart. Restore the Secrets, or run `keystrap rotate --authority --force` to restart all consumers on a new CA",
        secret.located(),
        pod.located()
    )]
    CaGoneUnderPods {
        secret: Address,
        pod: Address,
        mounted: Address,
    },
    #[error("the CA in {} expired on {on}. {}", secret.located(), if *is_external {
        "Its owner must renew it"
    } else {
        "Only its own issuer can renew it; or run `keystrap rotate --authority --force`"
    })]
    CaExpired {
        secret: Address,
        on: Time,
        is_external: bool,
    },
    #[error(
        "the stored material went back, as when a backup is restored: {pod} of {workload} started with later material than {} holds, so the next pod to restart would split trust. Restore a newer backup of all the plan's Secrets and trust targets; or, to go back with a short outage, run `keystrap rotate --force`",
        secret.located()
    )]
    WentBack {
        secret: Address,
        workload: Address,
        pod: String,
    },
    #[error("the CA rotation can't go back: {0}. Finish it with `keystrap rotate --authority`")]
    NoWayBack(NoWayBack),
    #[error("{}: {}{}", held_by(*phase), first_few(readers.clone()), if *is_aborted || *phase == Phase::Retire { "" } else { ". Or go back with `keystrap rotate --abort`" })]
    WouldCutOff {
        phase: Phase,
        is_aborted: bool,
        readers: Vec<String>,
    },
    #[error(
        "no certificate of the plan has the name {name} any more, which a probe of {workload} asks for, and all its pods would lose that name at once. Mend the names, or the probe's serverName"
    )]
    DropsServerName { workload: Address, name: AltName },

    #[error(
        "{leaf} can't be reissued before the switch phase, since the key of the CA in use is not stored. Run this again after `keystrap rotate --authority --until switch --overlap 0s`"
    )]
    NoSignerYet { leaf: String },

    #[error("the external CA is not there yet: {} has no {cert_key} and {key_key}", secret.located())]
    ExternalCaMissing {
        secret: Address,
        cert_key: String,
        key_key: String,
    },
    #[error("the state in {} doesn't fit the CA there, so the rotation can't take its next step", secret.located())]
    StateMismatch { secret: Address },
    #[error("cannot make the CA's certificate: {0}")]
    CaNotSigned(x509::Error),
    #[error("cannot issue {leaf}: {error}")]
    LeafNotIssued { leaf: String, error: x509::Error },
    #[error(transparent)]
    Values(#[from] ValueProblems),
}

impl EngineError {
    pub(super) fn damaged_state(holder: &Address, error: &serde_json::Error) -> Self {
        Self::DamagedState {
            holder: holder.clone(),
            error: error.to_string(),
        }
    }
}

fn held_by(phase: Phase) -> &'static str {
    match phase {
        Phase::Trust => "the switch phase would cut off pods that lack the new CA",
        Phase::Switch => "the retire phase would cut off pods that hold a leaf of the outgoing CA",
        Phase::Retire => "the rotation ends only once no pod trusts the outgoing CA",
    }
}

/// Whose a key is, if not this plan's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Conflict {
    #[error(
        "{} belongs to cert-manager. To take it over, stop cert-manager from managing it and remove its annotation {mark}",
        object.located()
    )]
    CertManager { object: Address, mark: &'static str },
    #[error(
        "{} is owned by {owner}, which may rewrite it and takes it along when it goes. To hand it over, delete that owner with `kubectl delete --cascade=orphan`, or stop it from managing the Secret and remove the Secret's ownerReferences. To only read it, list it under `items` with `external: true`",
        object.located()
    )]
    Owned { object: Address, owner: String },
    #[error(
        "{} is rewritten by a controller, as its label or annotation {mark} shows. To hand it over, stop that controller from managing it and remove that mark. To only read it, list it under `items` with `external: true`",
        object.located()
    )]
    Controlled { object: Address, mark: &'static str },
    #[error(
        "{} belongs to the plan `{theirs}`. Use another name for it, or remove its annotation {mark} to hand it to `{ours}`",
        object.located()
    )]
    OtherPlan {
        object: Address,
        theirs: String,
        ours: String,
        mark: &'static str,
    },
    #[error(
        "{key} of {} belongs to another plan named `{plan}`{}. Use another name or key for it, or remove its annotations {mark} and {HOMES} to hand it to this one",
        object.located(),
        home.as_ref().map_or(", since it has nothing of this one".to_owned(), |home| format!(", in namespace {home}"))
    )]
    Namesake {
        object: Address,
        key: String,
        plan: String,
        home: Option<String>,
        mark: &'static str,
    },
}

/// Why a stored CA can't sign.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Damage {
    #[error("it has no {key}")]
    Lacks { key: String },
    #[error("{key}: {error}")]
    Unreadable { key: String, error: x509::Error },
    #[error("{cert_key} is not a CA's certificate")]
    NoCa { cert_key: String },
    #[error("{key_key} is not the key of {cert_key}")]
    KeyMismatch { key_key: String, cert_key: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Remedy {
    #[error("Its owner must restore it")]
    AskOwner,
    #[error(
        "Restore it, or run `keystrap rotate --authority` to move to a new CA without an outage"
    )]
    Rotate,
    #[error(
        "Restore it, or run `keystrap rotate --authority --force` to replace it with an outage"
    )]
    Force,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NoWayBack {
    #[error("the old CA has been dropped already")]
    Retired,
    #[error(
        "the old CA's key is gone, as it is lost, or as an earlier keystrap switched without keeping it"
    )]
    NoKey,
    #[error("the old CA expired on {0}")]
    Expired(Time),
}

impl Cause for EngineError {
    fn class(&self) -> Class {
        match self {
            Self::NotOurs(_)
            | Self::OtherRelease { .. }
            | Self::Immutable(_)
            | Self::DamagedState { .. }
            | Self::DamagedNotes(_)
            | Self::DamagedStateSecret(_)
            | Self::StateSecretTooLarge { .. }
            | Self::ExternalInRotation { .. }
            | Self::PassesOver(_)
            | Self::StateTooLarge { .. }
            | Self::CaSwapped { .. }
            | Self::DropsNeededCa { .. }
            | Self::BringsBackRetiredCa { .. }
            | Self::CaGone { .. }
            | Self::CaDamaged { .. }
            | Self::CaGoneUnderPods { .. }
            | Self::CaExpired { .. }
            | Self::WentBack { .. }
            | Self::NoWayBack(_)
            | Self::WouldCutOff { .. }
            | Self::NoSignerYet { .. }
            | Self::DropsServerName { .. } => Class::Refused,
            Self::ExternalCaMissing { .. }
            | Self::StateMismatch { .. }
            | Self::CaNotSigned(_)
            | Self::LeafNotIssued { .. } => Class::Failed,
            Self::Values(cause) => cause.class(),
        }
    }

    fn is_confined(&self) -> bool {
        matches!(self, Self::Values(_) | Self::WouldCutOff { .. })
    }

    fn is_hold(&self) -> bool {
        match self {
            Self::Values(cause) => cause.is_hold(),
            other => matches!(other, Self::WouldCutOff { .. }),
        }
    }
}

/// A failure, with what it means for the CA rotation.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RotationStopped {
    #[error("the CA rotation has not started, and nothing was restarted: {0}")]
    BeforeAnyRestart(Error),
    #[error("the CA rotation has not started: {0}")]
    BeforeStart(Error),
    #[error("{cause}. For that reason {standstill}")]
    InPhase { cause: Error, standstill: String },
}

impl RotationStopped {
    fn cause(&self) -> &Error {
        let (Self::BeforeAnyRestart(cause)
        | Self::BeforeStart(cause)
        | Self::InPhase { cause, .. }) = self;
        cause
    }
}

impl Cause for RotationStopped {
    fn class(&self) -> Class {
        self.cause().class
    }

    fn is_confined(&self) -> bool {
        self.cause().is_confined()
    }

    fn is_hold(&self) -> bool {
        self.cause().is_hold()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}", first_few(.0.iter().map(Error::to_string).collect()))]
pub(super) struct ConsumersFailed(pub(super) Vec<Error>);

impl Cause for ConsumersFailed {
    fn class(&self) -> Class {
        self.0.first().map_or(Class::Failed, |cause| cause.class)
    }
}
