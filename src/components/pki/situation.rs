//! What the planner's rules all start from. Pure.

use super::authority::Authority;
use super::definition::Definition;
use super::error::PkiError;
use super::intent::{Intent, Request};
use super::observed::Observed;
use super::remnants::Remnants;
use super::retired::Retired;
use super::state::State;
use super::step::Step;
use super::{ownership, rotation, takeover};
use crate::clock::Time;
use crate::components::data::{Basis, Writer};

pub(super) struct Situation<'a, 'b> {
    pub(super) pki: &'a Definition,
    pub(super) seen: &'b Observed,
    pub(super) intent: &'b Intent,
    pub(super) now: Time,
    /// As it is stored.
    pub(super) state: State,
    pub(super) request: Request,
    /// What makes the CA fit to sign.
    pub(super) first_step: Step,
    /// The CA as it is stored, or what is known of a lost one.
    pub(super) authority: Option<Authority>,
    /// Whether any bundle of ours exists outside the authority's own key.
    pub(super) has_bundles: bool,
    pub(super) retired: Retired,
}

impl<'a, 'b> Situation<'a, 'b> {
    pub(super) fn basis(&self) -> Basis<'_> {
        basis(self.pki, self.seen, self.intent, self.now)
    }

    /// Refuses objects that are someone else's, and a CA that is lost or swapped.
    pub(super) fn assess(
        pki: &'a Definition,
        seen: &'b Observed,
        intent: &'b Intent,
        now: Time,
    ) -> Result<Self, PkiError> {
        let spec = &pki.spec;
        let snapshot = &seen.snapshot;
        let state = State::load(spec, snapshot)?;
        ownership::check(pki, snapshot, &state, intent.force || state.replacing)?;
        let stored = seen.authority(spec, &state, now);
        let request = Request {
            takeover: takeover::is_due(pki, seen, &state),
            ..intent.remaining(spec, &stored, &state)
        };
        let remnants = Remnants::find(pki, seen, &state);
        let (mut first_step, authority) = rotation::first_step(
            &spec.authority,
            stored,
            snapshot,
            &state,
            &remnants,
            request,
            now,
        )?;
        if first_step == Step::Renew
            && seen.leaves.iter().any(|leaf| {
                leaf.certificate()
                    .is_some_and(|leaf| leaf.names_issuer_serial)
            })
        {
            first_step = Step::RenewUnderSerial;
        }
        if first_step == Step::Keep
            && authority
                .as_ref()
                .is_some_and(|authority| remnants.retired.is_ahead_of(authority, &state))
        {
            first_step = Step::Retire;
        }
        Ok(Self {
            pki,
            seen,
            intent,
            now,
            state,
            request,
            first_step,
            authority,
            has_bundles: !remnants.bundles.is_empty(),
            retired: remnants.retired,
        })
    }
}

pub(super) fn basis<'a>(
    pki: &'a Definition,
    seen: &'a Observed,
    intent: &'a Intent,
    now: Time,
) -> Basis<'a> {
    Basis {
        writer: Writer::Pki,
        snapshot: &seen.snapshot,
        running: &seen.fleet.running,
        layout: &pki.layout,
        requests: &intent.requests,
        checks: &seen.checks,
        started_at: intent.started_at,
        now,
    }
}
