//! What a component warns of, and goes on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::clock::{DAY, Time, brief};
use crate::engine::ca::authority::Authority;
use crate::engine::component::Spec;
use crate::engine::input::{Input, PkiInput};
use crate::engine::keep;
use crate::engine::leaves::reissue::{lifetime_difference, path_length_difference};
use crate::engine::orphans;
use crate::engine::readers::unlisted;
use crate::engine::removals;
use crate::engine::request::{Goal, Request};
use crate::engine::values::copies;
use crate::engine::world::World;
use crate::plan::{DEFAULT_CA_LIFETIME, DEFAULT_LEAF_LIFETIME, KeyAddress, Lifetime, SecretsSpec};
use crate::prose::first_few;
use crate::values::Recipe;
use crate::x509::{Attribute, Certificate, Subject};

/// For the start of a `deploy` or `rotate`.
pub(crate) fn of_request(world: &World, request: &Request, place: usize, now: Time) -> Vec<String> {
    let Ok(input) = Input::new(world, request, place, now) else {
        return Vec::new();
    };
    let mut warnings = Vec::new();
    for (KeyAddress { object, key }, _) in input
        .component
        .originals()
        .filter(|(place, _)| request.names(place))
    {
        if !request.command.aborts_keys() && world.is_under_way(&KeyAddress::new(&object, &key)) {
            warnings.push(format!("{key} of {} is being replaced already, so this run goes on with that. To replace it once more, run this again when that has finished", object.located()));
        }
    }
    let Some(pki) = input.pki() else {
        return warnings;
    };
    let spec = &pki.spec.authority;
    warnings.extend(of_plan(input));
    if matches!(input.request.goal, Goal::Abort) && input.state.rotation.is_none() {
        warnings.push("no CA rotation is under way, so there is nothing to abort".to_owned());
    }
    let is_raised = input.state.generation < spec.generation && input.objects.exists(&spec.secret);
    if is_raised || matches!(input.request.goal, Goal::Rotate { .. }) {
        warnings.extend(before_rotation(pki));
    }
    warnings
}

/// The orphans that `destroy` must leave, since it may not read them.
pub(crate) fn of_destroy(world: &World, place: usize) -> Vec<String> {
    let orphans = world.components[place]
        .stored
        .iter()
        .flat_map(|stored| &stored.orphans);
    let forbidden = orphans.filter(|(object, _)| world.objects.forbidden.contains(object));
    forbidden
        .map(|(object, keys)| orphans::warning(object, keys, &world.objects))
        .collect()
}

/// What a new CA keeps: a key that has leaked would be certified again.
fn before_rotation(pki: PkiInput<'_>) -> Vec<String> {
    let input = pki.input;
    let mut warnings = Vec::new();
    let followers = input
        .world
        .components
        .iter()
        .filter(|other| other.root == Some(input.place));
    let members = std::iter::once(pki.spec)
        .chain(followers.filter_map(|follower| follower.component.spec.pki()));
    for leaf in members
        .flat_map(|member| &member.leaves)
        .filter(|leaf| leaf.keeps_key())
    {
        let key = &leaf.key_key;
        warnings.push(format!(
            "{key} of {} is kept, and the new CA certifies it again. If it may have leaked, run `keystrap rotate --key {}/{key}` first",
            leaf.secret.located(),
            leaf.secret.name
        ));
    }
    warnings
}

/// What in the plan would let a restart or a rotation do harm.
pub(super) fn of_plan(input: Input<'_>) -> Vec<String> {
    let orphans = input.stored.orphans.iter();
    let mut warnings: Vec<String> = orphans
        .map(|(object, keys)| orphans::warning(object, keys, input.objects))
        .collect();
    warnings.extend(shared_with_template(input));
    warnings.extend(undropped(input));
    match (&input.component.spec, input.pki()) {
        (_, Some(pki)) => warnings.extend(of_pki(pki)),
        (Spec::Secrets(secrets), _) => warnings.extend(other_types(input, secrets)),
        (Spec::Pki(_), None) => {}
    }
    for consumer in input
        .consumers()
        .iter()
        .filter(|consumer| !consumer.is_left_alone() && !consumer.has_probed_pods())
    {
        let object = consumer.object();
        if input.workloads().get(object).is_some_and(|workload| {
            workload.template().spec.is_some() && !workload.has_readiness_check()
        }) {
            warnings.push(format!("{object} has neither a readiness probe nor `probes`, so a restart goes on to the next pod before the last one serves. Add either"));
        }
    }
    warnings
}

/// The passwords whose `login` has left the plan in the middle of a replacement.
fn undropped(input: Input<'_>) -> BTreeSet<String> {
    let component = input.component;
    let entries = input
        .world
        .entries_in(component)
        .chain(input.world.unplanned(component));
    let open = entries.filter(|(place, original)| {
        original.outgoing.is_some()
            && original.moved_to.is_none()
            && !component.plan.has_login(place)
            && copies::is_own(input, place, original)
    });
    open.map(|(place, _)| format!("the old value of {} of {} still logs in, and its `login` has left the plan. Put that back until the replacement has ended", place.key, place.object.located())).collect()
}

/// A Secret of Helm's that has keys of which the plan knows nothing, and has just been adopted or mended.
fn shared_with_template(input: Input<'_>) -> Vec<String> {
    let mut warnings = Vec::new();
    for object in input.component.spec.data().iter().map(|data| &data.object) {
        let Some((record, planned)) = input
            .objects
            .record(object)
            .zip(input.component.plan.keys.get(object))
        else {
            continue;
        };
        let is_unknown = |key: &&String| {
            !planned.contains(*key)
                && input
                    .stored
                    .orphans
                    .get(object)
                    .is_none_or(|keys| !keys.contains(*key))
        };
        let others: Vec<String> = record.data.keys().filter(is_unknown).cloned().collect();
        let mut changes = input.objects.history(object).changes.iter();
        let is_recent = changes.any(|change| {
            input.now < change.time + DAY
                && change.action == "updated"
                && change.by.ends_with("hook")
                && ["Adopted", "Restored"].contains(&change.reason.as_str())
        });
        if keep::is_helms(record) && !others.is_empty() && is_recent {
            warnings.push(format!("{} also holds {}. If a template still renders it, Helm removes the keys that have moved to the plan, until the next run puts them back. Move the Secret whole, with `value` for what comes from the chart's values", object.located(), first_few(others)));
        }
    }
    warnings
}

fn of_pki(pki: PkiInput<'_>) -> Vec<String> {
    let mut warnings = Vec::new();
    let stated = pki.spec.authority.generation;
    let met = pki.input.state.generation;
    if (1..met).contains(&stated) {
        let secret = pki.spec.authority.secret.located();
        warnings.push(format!("the generation {stated} of the CA in {secret} is ignored, since {met} is stored; raise it above that to ask for a rotation"));
    }
    warnings.extend(unlisted::warnings(pki.input));
    warnings.extend(removals::of_inherited_keys(pki));
    for (leaf, stored) in pki.leaves().filter(|(leaf, _)| leaf.keeps_key()) {
        let (wanted, _) = leaf.key.resolve(stored.key_shape());
        if let Some((kind, _)) = stored.key_shape().filter(|(kind, _)| *kind != wanted) {
            warnings.push(format!(
                "the key of {} is {kind}, not {wanted}, and is kept until `keystrap rotate --key {}/{}`",
                leaf.name, leaf.secret.name, leaf.key_key
            ));
        }
    }
    for consumer in &pki.spec.consumers {
        let names = consumer.probes.iter().flat_map(|probe| &probe.server_name);
        for name in names.filter(|name| !pki.spec.covers(name)) {
            warnings.push(format!("a probe of {} asks for the name {name}, which no certificate of this component has", consumer.object));
        }
    }
    warnings
}

fn other_types(input: Input<'_>, secrets: &SecretsSpec) -> Vec<String> {
    let mut warnings = Vec::new();
    for (data, item) in secrets.data.iter().zip(&secrets.items) {
        let found = input
            .objects
            .record(&data.object)
            .and_then(|record| record.secret_type.as_ref());
        if let Some((found, wanted)) = found
            .zip(item.secret_type.as_ref())
            .filter(|(found, wanted)| found != wanted)
        {
            let secret = data.object.located();
            warnings.push(format!("{secret} has the type {found}, not {wanted}. Kubernetes can't change that, so create it again with the same data"));
        }
    }
    warnings
}

pub(super) fn of_authority(pki: PkiInput<'_>, authority: &Authority) -> Vec<String> {
    let all = [of_signer(pki, authority), without_root(pki, authority)];
    all.into_iter().flatten().collect()
}

/// It is no error, since trusting one intermediate alone is a choice that Go and Java allow.
fn without_root(pki: PkiInput<'_>, authority: &Authority) -> Option<String> {
    let has_root = authority.bundle.iter().any(Certificate::is_root);
    (!has_root).then(|| format!("the CA in {} is an intermediate, and its root isn't stored with it. OpenSSL by default refuses its leaves, so add the root after its certificate", pki.spec.authority.secret.located()))
}

fn of_signer(pki: PkiInput<'_>, authority: &Authority) -> Option<String> {
    let spec = &pki.spec.authority;
    let secret = spec.secret.located();
    let certificate = authority.certificate();
    if authority.signer().is_none() && !spec.takes_over {
        return Some(format!(
            "the key of the CA in {secret} is lost, so no leaf can be issued before the switch phase"
        ));
    }
    if pki.input.state.rotation.is_some() {
        return None;
    }
    if !authority.can_renew() && pki.input.now >= authority.chain().due_at(&spec.lifetime) {
        let end = authority.chain().end();
        return Some(format!(
            "the CA in {secret} expires on {end}, and only its own issuer or owner can renew it"
        ));
    }
    // A successor has a serial number of its own.
    let name = |subject: &Subject| subject.clone().with(Attribute::SerialNumber, "");
    let key_difference = || {
        // The component's `privateKey` is for its leaves too.
        let key = &authority.signer().filter(|_| !spec.external)?.key;
        let (wanted, _) = spec.key.resolve(Some(key.shape()));
        (key.kind != wanted).then(|| format!("its key is {}, not {wanted}", key.kind))
    };
    let difference = name(&spec.subject)
        .difference(&name(&certificate.subject), &[])
        .or_else(|| path_length_difference(certificate, spec.max_path_len))
        .or_else(key_difference)
        .or_else(|| lifetime_difference(certificate, spec.lifetime.duration))?;
    let way = if spec.external {
        "only its owner can change that"
    } else {
        "that takes effect at the next `keystrap rotate --authority`"
    };
    Some(format!(
        "the CA in {secret} differs from the plan ({difference}); {way}"
    ))
}

/// The certificates and tokens that can expire between two runs.
pub(crate) fn of_schedule(spec: &Spec) -> Vec<String> {
    let Some(schedule) = spec.schedule() else {
        return Vec::new();
    };
    let warning = |what: String, margin: Duration, fields: &str| {
        format!(
            "{what} can expire between two runs of the schedule `{}`, as renewal starts only {} before the end. Run more often, or raise {fields}",
            schedule.text,
            brief(margin)
        )
    };
    let mut by_margin: BTreeMap<Duration, Vec<String>> = BTreeMap::new();
    let mut add = |name: &str, lifetime: &Lifetime, usual: Duration| {
        let margin = lifetime
            .renew_before
            .unwrap_or(lifetime.duration.unwrap_or(usual) / 3);
        by_margin.entry(margin).or_default().push(name.to_owned());
    };
    if let Some(pki) = spec.pki() {
        if !pki.authority.external {
            add(
                &pki.authority.secret.name,
                &pki.authority.lifetime,
                DEFAULT_CA_LIFETIME,
            );
        }
        for leaf in &pki.leaves {
            add(&leaf.name, &leaf.lifetime, DEFAULT_LEAF_LIFETIME);
        }
    }
    let mut warnings = Vec::new();
    for (margin, names) in by_margin
        .into_iter()
        .filter(|(margin, _)| schedule.can_pause_for(*margin))
    {
        warnings.push(warning(first_few(names), margin, "duration or renewBefore"));
    }
    for data in spec.data() {
        for entry in &data.entries {
            if let Recipe::Jwt(token) = &entry.recipe
                && let Some(margin) = token.duration.map(|duration| duration / 3)
                && schedule.can_pause_for(margin)
            {
                warnings.push(warning(
                    format!("{} of {}", entry.key, data.object),
                    margin,
                    "duration",
                ));
            }
        }
    }
    warnings
}
