//! What a `pki` component warns of, and goes on.

use super::authority::{Authority, Stored};
use super::definition::Definition;
use super::observed::Observed;
use super::state::State;
use super::{leaf, rotation};
use crate::clock::Time;
use crate::components::leftovers;
use crate::consumers::{self, bystanders};
use crate::lifecycle::Context;
use crate::plan::AuthoritySpec;
use crate::x509::{Attribute, Subject};

/// What a new CA doesn't keep, and what it does: a key that has leaked would be certified again.
pub(super) fn before_rotation(pki: &Definition, seen: &Observed, context: &Context) {
    let spec = &pki.spec.authority;
    if let Stored::Usable(authority) = seen.authority(&pki.spec, &State::default(), Time::now())
        && authority.chain().any(|link| link.has_name_constraints)
    {
        context.warn(format!(
            "the CA in {} has name constraints, and its successor will have none",
            spec.secret.located()
        ));
    }
    let members = std::iter::once(pki).chain(pki.followers.iter().map(|follower| &**follower));
    for leaf in members
        .flat_map(|member| &member.spec.leaves)
        .filter(|leaf| leaf.keeps_key())
    {
        context.warn(format!(
            "{} of {} is kept, and the new CA certifies it again. If it may have leaked, run `keystrap rotate --key {}/{}` first",
            leaf.key_key, leaf.secret.located(), leaf.secret.name, leaf.key_key
        ));
    }
}

/// What in the plan would let a restart or a rotation do harm.
pub(super) fn of_slips(pki: &Definition, seen: &Observed, context: &Context) {
    leftovers::warn(&seen.leftovers, context);
    let stated = pki.spec.authority.generation;
    if let Ok(state) = State::load(&pki.spec, &seen.snapshot)
        && (1..state.generation).contains(&stated)
    {
        context.warn(format!(
            "the generation {stated} of the CA in {} is ignored, since {} is stored; raise it above that to ask for a rotation",
            pki.spec.authority.secret.located(),
            state.generation
        ));
    }
    let uncovered = bystanders::warnings(
        &pki.consumers,
        &pki.layout,
        &seen.fleet,
        &pki.spec.namespace,
    );
    for warning in uncovered
        .into_iter()
        .chain(consumers::report::unpaced(&pki.consumers, &seen.fleet))
    {
        context.warn(warning);
    }
    for (leaf, stored) in pki
        .spec
        .leaves
        .iter()
        .zip(&seen.leaves)
        .filter(|(leaf, _)| leaf.keeps_key())
    {
        let found = stored.key_shape();
        let (wanted, _) = leaf.key.resolve(stored.key_shape());
        if let Some((kind, _)) = found
            && kind != wanted
        {
            context.warn(format!(
                "the key of {} is {kind}, not {wanted}, and is kept until `keystrap rotate --key {}/{}`",
                leaf.name, leaf.secret.name, leaf.key_key
            ));
        }
    }
    for consumer in &pki.spec.consumers {
        for name in consumer
            .probes
            .iter()
            .flat_map(|probe| &probe.server_name)
            .filter(|name| !pki.spec.covers(name))
        {
            context.warn(format!(
                "a probe of {} asks for the name {name}, which no certificate of this component has",
                consumer.object
            ));
        }
    }
}

pub(super) fn of_authority(
    spec: &AuthoritySpec,
    authority: &Authority,
    state: &State,
    now: Time,
) -> Option<String> {
    let secret = spec.secret.located();
    let certificate = &authority.certificate;
    if authority.key.is_none() && !spec.takes_over {
        return Some(format!(
            "the key of the CA in {secret} is lost, so no leaf can be issued before the switch phase"
        ));
    }
    if state.rotation.is_some() {
        return None;
    }
    if !rotation::can_renew(spec, authority) && now >= leaf::renew_at(certificate, &spec.lifetime) {
        return Some(format!(
            "the CA in {secret} expires on {}, and only its own issuer or owner can renew it",
            authority.end()
        ));
    }
    if spec.external {
        return None;
    }
    // A successor has a serial number of its own.
    let [stated, stored] = [&spec.subject, &certificate.subject]
        .map(|subject: &Subject| subject.clone().with(Attribute::SerialNumber, ""));
    let key = match authority
        .key
        .as_deref()
        .map(|key| (key.kind, spec.key.resolve(Some(key.shape())).0))
    {
        Some((kind, wanted)) if kind != wanted => Some(format!("its key is {kind}, not {wanted}")),
        _ => None,
    };
    let difference = stated
        .difference(&stored, &[])
        .or_else(|| leaf::path_length_difference(certificate, spec.max_path_len))
        .or(key)
        .or_else(|| leaf::lifetime_difference(certificate, spec.lifetime.duration));
    difference.map(|difference| format!("the CA in {secret} differs from the plan ({difference}); that takes effect at the next `keystrap rotate --authority`"))
}
