//! The steps that a CA can take, and what each makes of it and of the state.

use std::collections::BTreeMap;
use std::time::Duration;

use super::authority::{Authority, Ca, Outgoing, Signer};
use super::retired;
use crate::clock::Time;
use crate::digest::fingerprint;
use crate::engine::error::{EngineError, NoWayBack};
use crate::engine::stored::state::{Phase, Rotation, State};
use crate::plan::{AuthoritySpec, DEFAULT_CA_LIFETIME};
use crate::x509::{Certificate, KeyShape, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Keep,
    Create,
    /// A new certificate for the same key and subject. It keeps the serial if a leaf names its issuer by that.
    Renew {
        keeps_serial: bool,
    },
    /// A new CA at once, without phases.
    Replace,
    Trust,
    Switch,
    Retire,
    Finish,
    /// The two CAs of a rotation swap their roles.
    Abort,
}

/// A root certificate that must be signed before a step can be taken.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CaOrder {
    New {
        subject: Subject,
        /// A successor's subject gets a random serial number, since verifiers and probes tell CAs apart by subject.
        is_successor: bool,
        max_path_len: Option<u8>,
        /// The CA whose name constraints it takes on.
        constrained_by: Option<Certificate>,
        shape: KeyShape,
        lifetime: Duration,
    },
    Renew {
        signer: Signer,
        lifetime: Duration,
        keeps_serial: bool,
    },
}

impl Step {
    pub(crate) fn order(self, spec: &AuthoritySpec, before: Option<&Authority>) -> Option<CaOrder> {
        let signer = before.and_then(Authority::signer);
        let old = before.map(Authority::certificate);
        let lifetime = lifetime(spec);
        match self {
            Self::Create | Self::Replace | Self::Trust => Some(CaOrder::New {
                subject: match old {
                    Some(old) => spec.subject.applied_to(&old.subject, &[]),
                    None if spec.subject.is_empty() => Subject::named_after(&spec.secret.name),
                    None => spec.subject.clone(),
                },
                is_successor: old.is_some(),
                constrained_by: before.and_then(|before| {
                    before
                        .chain()
                        .links()
                        .find(|link| link.has_name_constraints)
                        .cloned()
                }),
                max_path_len: spec.max_path_len.or_else(|| old?.path_length()),
                shape: spec.key.resolve(signer.map(|signer| signer.key.shape())),
                lifetime,
            }),
            Self::Renew { keeps_serial } => Some(CaOrder::Renew {
                signer: signer?.clone(),
                lifetime,
                keeps_serial,
            }),
            Self::Keep | Self::Switch | Self::Retire | Self::Finish | Self::Abort => None,
        }
    }

    /// The CA after this step, with `state` moved along. `made` is what its order has brought.
    pub(crate) fn apply(
        self,
        spec: &AuthoritySpec,
        before: Option<&Authority>,
        made: Option<&Signer>,
        state: &mut State,
        now: Time,
    ) -> Result<Authority, EngineError> {
        let after = match (self, before, made.cloned()) {
            (Self::Keep, before, _) => before.cloned(),
            (Self::Create | Self::Replace, _, Some(new)) => Some(create(new, state)),
            (Self::Renew { .. }, Some(before), Some(renewed)) => renew(before, renewed, state, now),
            (Self::Trust, Some(before), Some(new)) => Some(trust(before, new, state, now)),
            (Self::Switch, Some(before), _) => switch(before, state, now),
            (Self::Retire, Some(before), _) => retire(before, state, now),
            (Self::Finish, Some(before), _) => finish(before, state),
            (Self::Abort, Some(before), _) => {
                abort(before, state, now).map_err(EngineError::NoWayBack)?
            }
            _ => None,
        };
        let after = after.ok_or_else(|| EngineError::StateMismatch {
            secret: spec.secret.clone(),
        })?;
        if matches!(self, Self::Create | Self::Replace | Self::Trust) {
            state.generation = state.generation.max(spec.generation);
        }
        state.signer = after.certificate().key_id.clone();
        retired::note(before, &after, state);
        Ok(after)
    }

    /// The `reason` and the message of the change to the authority's Secret, coming from this phase.
    pub(crate) fn describe(
        self,
        phase: Option<Phase>,
        is_aborted: bool,
    ) -> (&'static str, &'static str) {
        match self {
            Self::Keep => ("Kept", "the CA stays as it is"),
            Self::Create => ("Missing", "a new CA"),
            Self::Renew { .. } => (
                "Due",
                "the CA's certificate is renewed, with the same key and subject",
            ),
            Self::Replace => ("Forced", "a new CA replaces the old one at once"),
            Self::Trust => (
                "Trust",
                "rotation phase trust: bundles hold the old CA and a new one",
            ),
            Self::Switch => ("Switch", "rotation phase switch: the new CA signs"),
            Self::Retire if is_aborted => (
                "Retire",
                "rotation phase retire: the abandoned CA is dropped",
            ),
            Self::Retire => ("Retire", "rotation phase retire: the old CA is dropped"),
            Self::Finish if is_aborted => (
                "RolledBack",
                "the rotation is undone, and the old CA remains",
            ),
            Self::Finish => ("Rotated", "the rotation is complete"),
            Self::Abort if phase == Some(Phase::Trust) => (
                "Abort",
                "aborted into rotation phase retire: the new CA, which never signed, is dropped",
            ),
            Self::Abort => (
                "Abort",
                "aborted within rotation phase switch: the old CA signs again",
            ),
        }
    }
}

pub(crate) fn lifetime(spec: &AuthoritySpec) -> Duration {
    spec.lifetime.duration.unwrap_or(DEFAULT_CA_LIFETIME)
}

fn create(new: Signer, state: &mut State) -> Authority {
    state.rotation = None;
    state.earlier_ends.clear();
    Authority {
        bundle: vec![new.chain.certificate.clone()],
        ca: Ca::Steady(new),
    }
}

fn renew(before: &Authority, renewed: Signer, state: &mut State, now: Time) -> Option<Authority> {
    state.earlier_ends.push(before.certificate().not_after);
    state.earlier_ends.retain(|end| *end > now);
    let certificate = renewed.chain.certificate.clone();
    let mut bundle = before.bundle.clone();
    bundle.retain(|other| other.key_id != certificate.key_id);
    bundle.insert(0, certificate);
    let ca = match before.ca.clone() {
        Ca::Steady(_) => Ca::Steady(renewed),
        Ca::Trust { new, .. } => Ca::Trust {
            old: Outgoing::Signer(renewed),
            new,
        },
        Ca::Switch { old, .. } => Ca::Switch { new: renewed, old },
        Ca::Retire(_) => Ca::Retire(renewed),
        Ca::External(_) | Ca::Lost(_) => return None,
    };
    Some(Authority { ca, bundle })
}

fn trust(before: &Authority, new: Signer, state: &mut State, now: Time) -> Authority {
    // A rotation that starts over gives up the CA whose key it lost.
    let earlier = state.rotation.take();
    let is_abandoned = |ca: &Certificate| {
        earlier
            .as_ref()
            .is_some_and(|earlier| earlier.next == ca.key_id)
    };
    // Without its key, there is no telling which of the bundle's CAs was ours.
    let is_retiring = |ca: &&Certificate| {
        before.signer().is_none() || before.chain().has_key(&ca.key_id) || is_abandoned(ca)
    };
    state.rotation = Some(Rotation {
        phase: Phase::Trust,
        next: new.chain.certificate.key_id.clone(),
        retiring: subjects(before.bundle.iter().filter(is_retiring)),
        until: earlier.as_ref().and_then(|earlier| earlier.until),
        reached_at: None,
        since: now,
        aborted: false,
        signed_from: None,
    });
    let mut bundle = led_by(before.certificate(), &before.bundle);
    bundle.push(new.chain.certificate.clone());
    let old = match before.signer() {
        Some(signer) => Outgoing::Signer(signer.clone()),
        None => Outgoing::Lost(before.chain().clone()),
    };
    Authority {
        ca: Ca::Trust {
            old,
            new: Some(new),
        },
        bundle,
    }
}

fn switch(before: &Authority, state: &mut State, now: Time) -> Option<Authority> {
    let new = before.incoming()?.clone();
    enter(Phase::Switch, state.rotation.as_mut()?, now);
    state.earlier_ends.clear();
    Some(Authority {
        bundle: led_by(&new.chain.certificate, &before.bundle),
        ca: Ca::Switch {
            new,
            old: before.signer().cloned(),
        },
    })
}

fn retire(before: &Authority, state: &mut State, now: Time) -> Option<Authority> {
    let rotation = state.rotation.as_mut()?;
    enter(Phase::Retire, rotation, now);
    let mut bundle = before.bundle.clone();
    bundle.retain(|ca| ca == before.certificate() || !rotation.retiring.contains_key(&ca.key_id));
    Some(Authority {
        ca: Ca::Retire(before.signer()?.clone()),
        bundle,
    })
}

fn finish(before: &Authority, state: &mut State) -> Option<Authority> {
    state.rotation = None;
    Some(Authority {
        ca: Ca::Steady(before.signer()?.clone()),
        bundle: before.bundle.clone(),
    })
}

fn abort(before: &Authority, state: &mut State, now: Time) -> Result<Option<Authority>, NoWayBack> {
    let Some(rotation) = &mut state.rotation else {
        return Ok(None);
    };
    let old = match &before.ca {
        Ca::Trust {
            old: Outgoing::Signer(old),
            ..
        }
        | Ca::Switch { old: Some(old), .. } => old,
        Ca::Retire(_) => return Err(NoWayBack::Retired),
        _ => return Err(NoWayBack::NoKey),
    };
    if now >= old.chain.end() {
        return Err(NoWayBack::Expired(old.chain.end()));
    }
    let is_abandoned = |ca: &&Certificate| {
        let is_of_rotation =
            ca.key_id == rotation.next || rotation.retiring.contains_key(&ca.key_id);
        is_of_rotation && !old.chain.has_key(&ca.key_id)
    };
    rotation.retiring = subjects(before.bundle.iter().filter(is_abandoned));
    rotation.next = old.chain.certificate.key_id.clone();
    rotation.until = None;
    rotation.aborted = true;
    state.aborts = Some(state.aborts.unwrap_or(0).saturating_add(1));

    let restored = Authority {
        bundle: led_by(&old.chain.certificate, &before.bundle),
        ca: Ca::Switch {
            new: old.clone(),
            old: None,
        },
    };
    if rotation.phase == Phase::Trust {
        return Ok(retire(&restored, state, now));
    }
    rotation.signed_from = Some(rotation.since);
    enter(Phase::Switch, rotation, now);
    Ok(Some(restored))
}

fn enter(phase: Phase, rotation: &mut Rotation, now: Time) {
    rotation.phase = phase;
    rotation.since = now;
    rotation.reached_at = None;
}

/// The bundle with the signer first, for readers that take that for the CA's own certificate.
fn led_by(signer: &Certificate, bundle: &[Certificate]) -> Vec<Certificate> {
    let others = bundle.iter().filter(|other| *other != signer);
    std::iter::once(signer).chain(others).cloned().collect()
}

fn subjects<'a>(certificates: impl Iterator<Item = &'a Certificate>) -> BTreeMap<String, String> {
    certificates
        .map(|ca| (ca.key_id.clone(), fingerprint([&ca.raw_subject])))
        .collect()
}
