//! Which step a CA takes: to be fit to sign, and from one phase of a rotation to the next.

use std::time::Duration;

use super::authority::Authority;
use super::load::StoredCa;
use super::step::{self, Step};
use crate::clock::{DAY, HOUR, Time, brief};
use crate::engine::error::{EngineError, Remedy};
use crate::engine::input::PkiInput;
use crate::engine::leaves::reissue::renew_at;
use crate::engine::ownership::Claim;
use crate::engine::request::Goal;
use crate::engine::stored::state::{Phase, Rotation};

/// What a rotation gets on top of its two overlaps, before the CA that it replaces is renewed after all.
const ROTATION_MARGIN: Duration = DAY.saturating_mul(14);

/// The step that makes the CA fit to sign, with the CA that it starts from; or why a person must decide.
pub(crate) fn first_step(pki: PkiInput<'_>) -> Result<(Step, Option<Authority>), EngineError> {
    let spec = &pki.spec.authority;
    let secret = spec.secret.clone();
    if let StoredCa::Usable(authority) = pki.ca {
        return Ok((step_of_usable(pki, authority)?, Some(authority.clone())));
    }
    let lost = pki.evidence.lost_authority(spec, pki.parsed);
    let remedy = match lost {
        _ if spec.external => Remedy::AskOwner,
        Some(_) => Remedy::Rotate,
        None => Remedy::Force,
    };
    let refusal = match (pki.ca, pki.evidence.leaf.clone()) {
        (StoredCa::Damaged(damage), _) => EngineError::CaDamaged {
            secret,
            damage: damage.clone(),
            remedy,
        },
        (_, Some(leaf)) => EngineError::CaGone {
            secret,
            leaf,
            remedy,
        },
        (_, None) if spec.external => {
            let cert_key = spec.cert_key.clone();
            let key_key = spec.key_key.clone();
            return Err(EngineError::ExternalCaMissing {
                secret,
                cert_key,
                key_key,
            });
        }
        (_, None) => return Ok((Step::Create, None)),
    };
    let wants_new_ca = pki.input.wants_new_ca();
    match lost {
        _ if wants_new_ca && pki.input.request.force => Ok((Step::Replace, lost)),
        Some(_) if wants_new_ca || takes_over(pki) => Ok((Step::Trust, lost)),
        _ => Err(refusal),
    }
}

fn step_of_usable(pki: PkiInput<'_>, authority: &Authority) -> Result<Step, EngineError> {
    let input = pki.input;
    let secret = pki.spec.authority.secret.clone();
    if input.request.force && input.wants_new_ca() {
        return Ok(Step::Replace);
    }
    if !input.state.replacing
        && !input.request.force
        && pki.evidence.contradicts(authority, input.state)
    {
        return Err(EngineError::CaSwapped { secret });
    }
    if matches!(input.request.goal, Goal::Abort) && input.state.is_rotating_forwards() {
        return Ok(Step::Abort);
    }
    if authority.can_renew() && is_renewal_due(pki, authority) {
        let mut leaves = pki
            .parsed
            .leaves
            .iter()
            .filter_map(|leaf| leaf.certificate());
        return Ok(Step::Renew {
            keeps_serial: leaves.any(|leaf| leaf.names_issuer_serial),
        });
    }
    let on = authority.chain().end();
    if input.now >= on && authority.signer().is_some() {
        return Err(EngineError::CaExpired {
            secret,
            on,
            is_external: pki.spec.authority.external,
        });
    }
    if pki.evidence.retired.is_ahead_of(authority, input.state) {
        return Ok(Step::Retire);
    }
    Ok(Step::Keep)
}

/// Renewing a CA that is on its way out would cost a roll for nothing, unless it might expire first.
fn is_renewal_due(pki: PkiInput<'_>, authority: &Authority) -> bool {
    let spec = &pki.spec.authority;
    let now = pki.input.now;
    let end = authority.chain().end();
    let rotation = pki.input.state.rotation.as_ref();
    let is_trusting =
        rotation.is_some_and(|rotation| rotation.phase == Phase::Trust && rotation.until.is_none());
    let is_leaving = (pki.input.wants_new_ca() || is_trusting)
        && now + (2 * spec.overlap + ROTATION_MARGIN) < end;
    let is_due = now >= renew_at(authority.certificate(), &spec.lifetime)
        && now + step::lifetime(spec) > end;
    // A run with a wrong clock has made one that nobody accepts yet.
    let is_premature = authority.certificate().not_before > now + HOUR;
    now >= end || is_premature || is_due && !is_leaving
}

/// Whether `ifMissing: rotate` applies: another tool made the CA, and never stored its key.
/// A CA that keystrap has held has left its marks on the leaves, so its loss is never taken for this.
pub(crate) fn takes_over(pki: PkiInput<'_>) -> bool {
    let input = pki.input;
    let spec = &pki.spec.authority;
    let mut own = input.component.keys.iter().filter(|key| !key.is_shared);
    spec.takes_over
        && input.state.signer.is_empty()
        && input.objects.value(&spec.secret, &spec.key_key).is_none()
        && own.all(|key| *input.stored.claims.on(&key.object, &key.key) == Claim::Free)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NextPhase {
    Take(Step),
    /// By `--until`.
    Held,
    NotBefore(Time),
}

/// What follows a phase that has reached every consumer.
pub(crate) fn next_phase(rotation: &Rotation, overlap: Duration, now: Time) -> NextPhase {
    let step = match rotation.phase {
        Phase::Trust => Step::Switch,
        Phase::Switch => Step::Retire,
        Phase::Retire => return NextPhase::Take(Step::Finish),
    };
    let start = rotation.reached_at.unwrap_or(now) + overlap;
    match rotation.until {
        Some(until) if until <= rotation.phase => NextPhase::Held,
        _ if !overlap.is_zero() && now < start => NextPhase::NotBefore(start),
        _ => NextPhase::Take(step),
    }
}

/// What a rotation is waiting for, and what comes after.
pub(crate) fn describe(rotation: &Rotation, overlap: Duration, now: Time) -> String {
    let rest = if rotation.phase == Phase::Trust {
        "switch, then retire"
    } else {
        "retire"
    };
    let outlook = match next_phase(rotation, overlap, now) {
        NextPhase::Take(Step::Finish) => "it ends once every consumer has dropped it".to_owned(),
        NextPhase::Held => {
            format!("held there by --until; `keystrap rotate --authority` goes on with {rest}")
        }
        NextPhase::NotBefore(start) if rotation.reached_at.is_some() => {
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
pub(crate) fn standstill(rotation: &Rotation) -> String {
    position(rotation, "stays")
}

fn position(rotation: &Rotation, verb: &str) -> String {
    let what = if rotation.aborted {
        "the aborted CA rotation"
    } else {
        "the CA rotation"
    };
    let leaving = if rotation.aborted {
        "the abandoned CA"
    } else {
        "the old CA"
    };
    let by_whom = if rotation.phase == Phase::Retire {
        " by any pod that has yet to drop it"
    } else {
        ""
    };
    let phase = rotation.phase.name();
    format!("{what} {verb} in its {phase} phase, so {leaving} is still trusted{by_whom}")
}
