//! Checking an entry of `pki.certificates`.

use std::collections::BTreeSet;

use super::shared;
use crate::objects::kind::SECRET;
use crate::objects::{Address, names};
use crate::plan::field::{At, Checked};
use crate::plan::members::{Members, dns_forms};
use crate::plan::pki_spec::{DEFAULT_LEAF_LIFETIME, LeafSpec};
use crate::plan::scope::Scope;
use crate::plan::{cfssl, format, secret_fields};
use crate::x509::{AltName, Identity, KeySpec, Role, Subject, Usage, Usages};

const MAX_NAMES: usize = 1000;

/// One leaf, or with `perMember` one for each pod.
pub(super) fn check(
    entry: &format::Certificate,
    default_key: KeySpec,
    domain: &str,
    at: &At,
    scope: &mut Scope<'_>,
) -> Checked<Vec<LeafSpec>> {
    let secret_name = at
        .field("secretName")
        .required(&entry.secret_name, names::subdomain)?;
    let namespace = scope.namespace_or(&entry.namespace, at)?;
    let (cert_key, key_key, bundle_key) = shared::keys(entry.keys.as_ref(), at)?;
    let is_ca = entry.is_ca.unwrap_or(false);
    if entry.max_path_len.is_some() && !is_ca {
        return Err(at.field("maxPathLen").problem("needs `isCA: true`"));
    }
    let stated = shared::Stated {
        common_name: &entry.common_name,
        subject: entry.subject.as_ref(),
        literal_subject: &entry.literal_subject,
        private_key: entry.private_key.as_ref(),
        duration: &entry.duration,
        max_path_len: entry.max_path_len,
    };
    let request = cfssl::leaf(entry.cfssl.as_ref(), &at.field("cfssl"), scope)?;
    let request = stated.with_request(request, at)?;
    let mut subject = request.subject;
    if is_ca && subject.is_empty() {
        subject = Subject::named_after(&secret_name);
    }
    let mut names = stated_names(entry, &namespace, domain, at)?;
    names.extend(request.names);
    let usages = match shared::once("profile", usages(entry, is_ca, at)?, request.usages, at)? {
        Some(usages) => usages,
        None if is_ca => Usages::default(),
        None if entry.cfssl.is_some() => cfssl::default_usages(),
        None => {
            return Err(at
                .field("profile")
                .problem("is required: server, client or peer (or list `usages`)"));
        }
    };
    let role = if is_ca {
        Role::Intermediate {
            max_path_len: request.max_path_len,
        }
    } else {
        Role::EndEntity
    };
    let leaf = LeafSpec {
        member: None,
        name: entry.name.get().unwrap_or(&secret_name).to_owned(),
        secret: Address::new(SECRET, &namespace, &secret_name),
        cert_key,
        key_key,
        bundle_key,
        identity: Identity {
            subject,
            names,
            usages,
            role,
        },
        key: request.key.or(default_key),
        lifetime: shared::lifetime(
            request.duration,
            DEFAULT_LEAF_LIFETIME,
            &entry.renew_before,
            at,
        )?,
        template: secret_fields::template(entry.secret_template.as_ref(), at)?,
    };
    let leaves = with_members(leaf, entry, domain, at)?;
    if let Some(first) = leaves.first() {
        review(&first.identity, at, scope)?;
    }
    Ok(leaves)
}

fn usages(entry: &format::Certificate, is_ca: bool, at: &At) -> Checked<Option<Usages>> {
    use Usage::{ClientAuth, ServerAuth};
    let profiles: [(&str, &[Usage]); 3] = [
        ("server", &[ServerAuth]),
        ("client", &[ClientAuth]),
        ("peer", &[ServerAuth, ClientAuth]),
    ];
    let parse = if is_ca {
        Usage::parse_for_ca
    } else {
        Usage::parse
    };
    let listed = at.field("usages").all(&entry.usages, parse)?;
    match (
        at.field("profile").choice(&entry.profile, &profiles)?,
        listed.is_empty(),
    ) {
        (Some(_), false) => Err(at
            .field("usages")
            .problem("stands in place of `profile`; keep one of the two")),
        (profile, true) => Ok(profile.map(Usages::of)),
        (None, false) => Ok(Some(Usages::of(&listed))),
    }
}

fn stated_names(
    entry: &format::Certificate,
    namespace: &str,
    domain: &str,
    at: &At,
) -> Checked<BTreeSet<AltName>> {
    let fill = |text: &str| {
        text.replace("$(NAMESPACE)", namespace)
            .replace("$(CLUSTER_DOMAIN)", domain)
    };
    let services = at.field("services").all(&entry.services, |text| {
        let text = text.trim_end_matches('.');
        let (service, home) = text.split_once('.').unwrap_or((text, namespace));
        let (Ok(service), Ok(home)) = (names::label(service), names::label(home)) else {
            return Err(format!(
                "`{text}` is not a Service's `name` or `name.namespace`; list other names under dnsNames"
            ));
        };
        dns_forms(&service, &home, domain)
            .iter()
            .map(|name| AltName::dns(name))
            .collect::<Result<Vec<AltName>, String>>()
    })?;
    let lists = [
        at.field("dnsNames")
            .all(&entry.dns_names, |text| AltName::dns(&fill(text)))?,
        at.field("ipAddresses")
            .all(&entry.ip_addresses, AltName::ip)?,
        at.field("uris")
            .all(&entry.uris, |text| AltName::uri(&fill(text)))?,
        at.field("emailAddresses")
            .all(&entry.email_addresses, AltName::email)?,
    ];
    let names: BTreeSet<AltName> = services.into_iter().chain(lists).flatten().collect();
    within_limit(names.len(), at)?;
    Ok(names)
}

fn with_members(
    mut leaf: LeafSpec,
    entry: &format::Certificate,
    domain: &str,
    at: &At,
) -> Checked<Vec<LeafSpec>> {
    let (Some(stated), members_at) = (&entry.members, at.field("members")) else {
        return Ok(vec![leaf]);
    };
    let members = Members::check(stated, &members_at)?;
    let namespace = leaf.secret.namespace.clone();
    let names_of = |pod: &String| -> Checked<Vec<AltName>> {
        let forms = dns_forms(&format!("{pod}.{}", members.service), &namespace, domain);
        members_at.check(
            std::iter::once(pod)
                .chain(&forms)
                .map(|name| AltName::dns(name))
                .collect(),
        )
    };
    if stated.per_member != Some(true) {
        for pod in &members.pods {
            leaf.identity.names.extend(names_of(pod)?);
        }
        return Ok(vec![leaf]);
    }
    if entry
        .keys
        .as_ref()
        .is_some_and(|keys| keys.cert.get().or(keys.key.get()).is_some())
    {
        return Err(at
            .field("keys")
            .problem("with perMember the keys are <pod>.crt and <pod>.key; only `ca` can be set"));
    }
    if leaf.identity.names.len() * members.pods.len() > 100 * MAX_NAMES {
        return Err(members_at.problem(format!(
            "past the limit of {} names in a plan",
            100 * MAX_NAMES
        )));
    }
    let own = |pod: &String| -> Checked<LeafSpec> {
        let mut own = LeafSpec {
            name: format!("{}/{pod}", leaf.name),
            member: Some(pod.clone()),
            cert_key: format!("{pod}.crt"),
            key_key: format!("{pod}.key"),
            ..leaf.clone()
        };
        own.identity.names.extend(names_of(pod)?);
        Ok(own)
    };
    members.pods.iter().map(own).collect()
}

fn review(identity: &Identity, at: &At, scope: &mut Scope<'_>) -> Checked<()> {
    within_limit(identity.names.len(), at)?;
    if identity.subject.is_empty() && identity.names.is_empty() {
        return Err(at.problem("names nobody: give it a commonName, dnsNames, services or members"));
    }
    scope
        .warnings
        .extend(shared::odd_country(&identity.subject, at));
    let is_server = identity.usages.has(Usage::ServerAuth) && identity.role == Role::EndEntity;
    if is_server && identity.names.is_empty() {
        scope.warnings.push(
            at.problem("has no DNS name or address, and clients ignore a server's commonName"),
        );
    } else if is_server
        && identity.usages.has(Usage::ClientAuth)
        && identity
            .names
            .iter()
            .all(|name| matches!(name, AltName::Ip(_)))
    {
        scope.warnings.push(
            at.problem("is a peer certificate with only IP addresses, which change when pods restart; add `members`"),
        );
    }
    Ok(())
}

fn within_limit(names: usize, at: &At) -> Checked<()> {
    if names > MAX_NAMES {
        Err(at.problem(format!(
            "has {names} names, past the limit of {MAX_NAMES} in one certificate; use perMember or a wildcard"
        )))
    } else {
        Ok(())
    }
}
