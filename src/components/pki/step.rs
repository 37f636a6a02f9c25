//! The steps that a CA can take, and what each makes of it. No I/O.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::authority::{Authority, latest_for};
use super::error::{NoWayBack, PkiError};
use super::retired;
use super::state::{Rotation, State};
use crate::clock::Time;
use crate::digest::{fingerprint, hex, random};
use crate::lifecycle::Phase;
use crate::plan::{AuthoritySpec, DEFAULT_CA_LIFETIME};
use crate::x509::{self, Attribute, Certificate, Key, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Keep,
    Create,
    /// A new certificate for the same key and subject.
    Renew,
    /// The same with the old serial, which some leaf names its issuer by.
    RenewUnderSerial,
    /// A new CA at once, without phases.
    Replace,
    Trust,
    Switch,
    Retire,
    Finish,
    /// The two CAs of a rotation swap their roles.
    Abort,
}

impl Step {
    pub(super) fn needs_key(self) -> bool {
        matches!(self, Self::Create | Self::Replace | Self::Trust)
    }

    /// The `reason` and the message of the change to the authority's Secret, from this state.
    pub(super) fn explain(self, state: &State) -> Option<(&'static str, &'static str)> {
        let is_aborted = state
            .rotation
            .as_ref()
            .is_some_and(|rotation| rotation.aborted);
        Some(match self {
            Self::Keep => return None,
            Self::Create => ("Missing", "a new CA"),
            Self::Renew | Self::RenewUnderSerial => (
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
            Self::Abort if state.phase() == Some(Phase::Trust) => (
                "Abort",
                "aborted into rotation phase retire: the new CA, which never signed, is dropped",
            ),
            Self::Abort => (
                "Abort",
                "aborted within rotation phase switch: the old CA signs again",
            ),
        })
    }

    /// The CA after this step, with `state` moved along. `key` is the new one, if the step needs one.
    pub(super) fn apply(
        self,
        spec: &AuthoritySpec,
        before: Option<&Authority>,
        key: Option<Rc<Key>>,
        state: &mut State,
        now: Time,
    ) -> Result<Authority, PkiError> {
        let after = match (self, before, key) {
            (Self::Create | Self::Replace, _, Some(key)) => {
                let certificate = new_certificate(spec, before, &key, state, now)?;
                state.rotation = None;
                state.earlier_ends = Vec::new();
                Some(Authority::new(
                    certificate.clone(),
                    vec![certificate],
                    Some(key),
                ))
            }
            (Self::Trust, Some(before), Some(key)) => {
                let certificate = new_certificate(spec, Some(before), &key, state, now)?;
                Some(trust(before, certificate, key, state, now))
            }
            (Self::Renew | Self::RenewUnderSerial, Some(before), _) => {
                renew(spec, before, self == Self::RenewUnderSerial, state, now)?
            }
            (Self::Switch, Some(before), _) => switch(before, state, now),
            (Self::Retire, Some(before), _) => retire(before, state, now),
            (Self::Abort, Some(before), _) => abort(before, state, now)?,
            (Self::Finish, Some(before), _) => {
                state.rotation = None;
                Some(before.clone())
            }
            (Self::Keep, before, _) => before.cloned(),
            _ => None,
        };
        let after = after.ok_or_else(|| PkiError::StateMismatch {
            secret: spec.secret.clone(),
        })?;
        state.signer = after.certificate.key_id.clone();
        retired::note(before, &after, state);
        Ok(after)
    }
}

fn new_certificate(
    spec: &AuthoritySpec,
    before: Option<&Authority>,
    key: &Key,
    state: &mut State,
    now: Time,
) -> Result<Certificate, PkiError> {
    state.generation = state.generation.max(spec.generation);
    let max_path_len = spec
        .max_path_len
        .or_else(|| before?.certificate.path_length());
    x509::self_sign(
        &subject(spec, before),
        max_path_len,
        key,
        lifetime(spec),
        now,
    )
    .map_err(PkiError::CaNotSigned)
}

fn renew(
    spec: &AuthoritySpec,
    before: &Authority,
    keeps_serial: bool,
    state: &mut State,
    now: Time,
) -> Result<Option<Authority>, PkiError> {
    let Some(key) = &before.key else {
        return Ok(None);
    };
    let renewed =
        x509::renew_authority(&before.certificate, key, lifetime(spec), keeps_serial, now)
            .map_err(PkiError::CaNotSigned)?;
    state.earlier_ends.push(before.certificate.not_after);
    state.earlier_ends.retain(|end| *end > now);
    let others = before
        .bundle
        .iter()
        .filter(|other| other.key_id != renewed.key_id);
    let bundle = std::iter::once(&renewed).chain(others).cloned().collect();
    Ok(Some(Authority {
        certificate: renewed,
        bundle,
        ..before.clone()
    }))
}

fn trust(
    before: &Authority,
    certificate: Certificate,
    key: Rc<Key>,
    state: &mut State,
    now: Time,
) -> Authority {
    // Without its key, there is no telling which of the bundle's CAs was ours. A rotation that
    // starts over also gives up the CA whose key it lost.
    let (abandoned, until) = state
        .rotation
        .take()
        .map(|rotation| (rotation.next, rotation.until))
        .unzip();
    let is_retiring = |other: &&Certificate| {
        before.key.is_none()
            || before.chain().any(|link| link.key_id == other.key_id)
            || Some(&other.key_id) == abandoned.as_ref()
    };
    state.rotation = Some(Rotation {
        phase: Phase::Trust,
        next: certificate.key_id.clone(),
        retiring: subjects(before.bundle.iter().filter(is_retiring)),
        until: until.flatten(),
        reached_at: None,
        since: Some(now),
        aborted: false,
        signed_from: None,
    });
    let mut bundle = led_by(&before.certificate, &before.bundle);
    bundle.push(certificate);
    Authority {
        bundle,
        next_key: Some(key),
        ..before.clone()
    }
}

fn switch(before: &Authority, state: &mut State, now: Time) -> Option<Authority> {
    let key = before.next_key.clone()?;
    let next = latest_for(&key, &before.bundle)?;
    enter(Phase::Switch, state.rotation.as_mut()?, now);
    state.earlier_ends.clear();
    let after = Authority::new(next.clone(), led_by(next, &before.bundle), Some(key));
    Some(Authority {
        previous_key: before.key.clone(),
        ..after
    })
}

fn retire(before: &Authority, state: &mut State, now: Time) -> Option<Authority> {
    let rotation = state.rotation.as_mut()?;
    enter(Phase::Retire, rotation, now);
    let mut bundle = before.bundle.clone();
    bundle.retain(|other| {
        *other == before.certificate || !rotation.retiring.contains_key(&other.key_id)
    });
    Some(Authority {
        bundle,
        next_key: None,
        previous_key: None,
        ..before.clone()
    })
}

fn abort(before: &Authority, state: &mut State, now: Time) -> Result<Option<Authority>, PkiError> {
    let Some(rotation) = &mut state.rotation else {
        return Ok(None);
    };
    let key = match rotation.phase {
        Phase::Trust => &before.key,
        Phase::Switch => &before.previous_key,
        Phase::Retire => return Err(PkiError::NoWayBack(NoWayBack::Retired)),
    };
    let Some(old) = key
        .as_deref()
        .and_then(|key| latest_for(key, &before.bundle))
    else {
        return Err(PkiError::NoWayBack(NoWayBack::NoKey));
    };
    let restored = Authority::new(old.clone(), led_by(old, &before.bundle), key.clone());
    if now >= restored.end() {
        return Err(PkiError::NoWayBack(NoWayBack::Expired(restored.end())));
    }
    let is_of_rotation = |other: &Certificate| {
        other.key_id == rotation.next || rotation.retiring.contains_key(&other.key_id)
    };
    let is_abandoned = |other: &&Certificate| {
        is_of_rotation(other) && !restored.chain().any(|link| link.key_id == other.key_id)
    };
    rotation.retiring = subjects(before.bundle.iter().filter(is_abandoned));
    rotation.next = old.key_id.clone();
    rotation.until = None;
    rotation.aborted = true;
    state.aborts = Some(state.aborts.unwrap_or(0).saturating_add(1));
    if rotation.phase == Phase::Trust {
        return Ok(retire(&restored, state, now));
    }
    rotation.signed_from = rotation.since;
    enter(Phase::Switch, rotation, now);
    Ok(Some(restored))
}

fn enter(phase: Phase, rotation: &mut Rotation, now: Time) {
    rotation.phase = phase;
    rotation.since = Some(now);
    rotation.reached_at = None;
}

/// The signer stands first in a bundle, for readers that take it for the CA's own certificate.
fn led_by(signer: &Certificate, bundle: &[Certificate]) -> Vec<Certificate> {
    std::iter::once(signer)
        .chain(bundle.iter().filter(|other| *other != signer))
        .cloned()
        .collect()
}

fn subjects<'a>(certificates: impl Iterator<Item = &'a Certificate>) -> BTreeMap<String, String> {
    certificates
        .map(|certificate| {
            (
                certificate.key_id.clone(),
                fingerprint([&certificate.raw_subject]),
            )
        })
        .collect()
}

/// A successor gets a serial number, since verifiers and the proofs tell CAs apart by subject.
fn subject(spec: &AuthoritySpec, before: Option<&Authority>) -> Subject {
    match before {
        None if spec.subject.is_empty() => Subject::named_after(&spec.secret.name),
        None => spec.subject.clone(),
        Some(before) => {
            let subject = spec.subject.applied_to(&before.certificate.subject, &[]);
            subject.with(Attribute::SerialNumber, &hex(&random::<8>()))
        }
    }
}

pub(super) fn lifetime(spec: &AuthoritySpec) -> Duration {
    spec.lifetime.duration.unwrap_or(DEFAULT_CA_LIFETIME)
}
