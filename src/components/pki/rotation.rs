//! Which step a CA takes: to be fit to sign, and from one phase of a rotation to the next. Pure.

use std::time::Duration;

use super::authority::{Authority, Stored};
use super::error::{PkiError, Remedy};
use super::intent::Request;
use super::leaf::renew_at;
use super::remnants::Remnants;
use super::state::{Rotation, State};
use super::step::{self, Step};
use crate::clock::{DAY, Time, brief};
use crate::lifecycle::Phase;
use crate::material::Snapshot;
use crate::plan::AuthoritySpec;

/// What a rotation gets on top of its two overlaps, before the CA that it replaces is renewed after all.
const ROTATION_MARGIN: Duration = DAY.saturating_mul(14);

/// The step that makes the CA fit to sign, with the CA that it starts from; or why a person must decide.
pub(super) fn first_step(
    spec: &AuthoritySpec,
    stored: Stored,
    snapshot: &Snapshot,
    state: &State,
    remnants: &Remnants,
    request: Request,
    now: Time,
) -> Result<(Step, Option<Authority>), PkiError> {
    let secret = spec.secret.clone();
    let lost = || remnants.lost_authority(spec, snapshot);
    let remedy = || match lost() {
        _ if spec.external => Remedy::AskOwner,
        Some(_) => Remedy::Rotate,
        None => Remedy::Force,
    };
    let refusal = match (stored, &remnants.leaf) {
        (Stored::Usable(authority), _) => {
            return Ok((
                step_of_usable(spec, &authority, state, remnants, request, now)?,
                Some(authority),
            ));
        }
        (Stored::Missing, None) if spec.external => {
            return Err(PkiError::ExternalCaMissing {
                secret,
                cert_key: spec.cert_key.clone(),
                key_key: spec.key_key.clone(),
            });
        }
        (Stored::Missing, None) => return Ok((Step::Create, None)),
        (Stored::Missing, Some(leaf)) => PkiError::CaGone {
            secret,
            leaf: leaf.clone(),
            remedy: remedy(),
        },
        (Stored::Damaged(damage), _) => PkiError::CaDamaged {
            secret,
            damage,
            remedy: remedy(),
        },
    };
    match lost() {
        lost if request.rotation && request.force => Ok((Step::Replace, lost)),
        Some(lost) if request.rotation || request.takeover => Ok((Step::Trust, Some(lost))),
        _ => Err(refusal),
    }
}

fn step_of_usable(
    spec: &AuthoritySpec,
    authority: &Authority,
    state: &State,
    remnants: &Remnants,
    request: Request,
    now: Time,
) -> Result<Step, PkiError> {
    if request.force && request.rotation {
        return Ok(Step::Replace);
    }
    if !state.replacing && !request.force && remnants.disown(authority, state) {
        return Err(PkiError::CaSwapped {
            secret: spec.secret.clone(),
        });
    }
    if request.abort {
        return Ok(Step::Abort);
    }
    let is_expired = now >= authority.end();
    if !can_renew(spec, authority) {
        if is_expired && authority.key.is_some() {
            return Err(PkiError::CaExpired {
                secret: spec.secret.clone(),
                on: authority.end(),
                is_external: spec.external,
            });
        }
        return Ok(Step::Keep);
    }
    let is_trusting = state
        .rotation
        .as_ref()
        .is_some_and(|rotation| rotation.phase == Phase::Trust && rotation.until.is_none());
    // Renewing a CA that is on its way out would cost a roll for nothing, unless it might expire first.
    let is_leaving = (request.rotation || is_trusting)
        && now + (2 * spec.overlap + ROTATION_MARGIN) < authority.end();
    let is_due = now >= renew_at(&authority.certificate, &spec.lifetime)
        && now + step::lifetime(spec) > authority.end();
    Ok(if is_expired || is_due && !is_leaving {
        Step::Renew
    } else {
        Step::Keep
    })
}

pub(super) fn can_renew(spec: &AuthoritySpec, authority: &Authority) -> bool {
    !spec.external && authority.certificate.is_root() && authority.key.is_some()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    Take(Step),
    Held,
    NotBefore(Time),
}

/// What follows a phase that has reached every consumer.
pub(super) fn next_phase(rotation: &Rotation, overlap: Duration, now: Time) -> Next {
    let step = match rotation.phase {
        Phase::Trust => Step::Switch,
        Phase::Switch => Step::Retire,
        Phase::Retire => return Next::Take(Step::Finish),
    };
    let start = rotation.reached_at.unwrap_or(now) + overlap;
    match rotation.until {
        Some(until) if until <= rotation.phase => Next::Held,
        _ if !overlap.is_zero() && now < start => Next::NotBefore(start),
        _ => Next::Take(step),
    }
}

/// What a rotation is waiting for, and what comes after.
pub(super) fn describe(rotation: &Rotation, overlap: Duration, now: Time) -> String {
    let rest = if rotation.phase == Phase::Trust {
        "switch, then retire"
    } else {
        "retire"
    };
    let outlook = match next_phase(rotation, overlap, now) {
        Next::Take(Step::Finish) => "it ends once every consumer has dropped it".to_owned(),
        Next::Held => {
            format!("held there by --until; `keystrap rotate --authority` goes on with {rest}")
        }
        Next::NotBefore(start) if rotation.reached_at.is_some() => {
            format!(
                "the first `keystrap deploy` from {start} (overlap {}) goes on with {rest}",
                brief(overlap)
            )
        }
        _ => format!("once it has reached every consumer, `keystrap deploy` goes on with {rest}"),
    };
    format!("{}; {outlook}", position(rotation, "is"))
}

/// What it means that a rotation doesn't go on.
pub(super) fn standstill(rotation: &Rotation) -> String {
    position(rotation, "stays")
}

fn position(rotation: &Rotation, verb: &str) -> String {
    let what = if rotation.aborted {
        "the aborted CA rotation"
    } else {
        "the CA rotation"
    };
    let by_whom = if rotation.phase == Phase::Retire {
        " by any pod that has yet to drop it"
    } else {
        ""
    };
    format!(
        "{what} {verb} in its {} phase, so {} is still trusted{by_whom}",
        rotation.phase.name(),
        rotation.leaving()
    )
}
