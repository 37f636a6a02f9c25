//! The `etcd` component's part of the plan.

use super::field::{At, Checked};
use super::format;
use super::members::{self, MemberSets, Members};
use super::pki::shared;
use super::scope::Scope;
use crate::objects::kind::{CONFIG_MAP, SECRET};
use crate::objects::{Address, names};

const CLIENT_PORT: u16 = 2379;

pub(crate) struct EtcdSpec {
    /// Host and port of each member.
    pub(crate) endpoints: Vec<(String, u16)>,
    /// The members' StatefulSet, if the plan names it.
    pub(crate) members: MemberSets,
    pub(crate) client_secret: Address,
    pub(crate) ca_secret: Address,
    pub(crate) cert_key: String,
    pub(crate) key_key: String,
    pub(crate) bundle_key: String,
    pub(crate) auth: AuthSpec,
    /// The role in which etcd keeps what this component has set.
    pub(crate) ledger: String,
    pub(crate) managed: Option<ManagedSpec>,
}

/// `manageMembers`.
pub(crate) struct ManagedSpec {
    pub(crate) set: Address,
    /// The ConfigMap that says that there has been a cluster.
    pub(crate) record: Address,
    /// What follows a pod's name in its DNS name.
    pub(crate) domain: String,
    pub(crate) port: u16,
    pub(crate) size: u32,
    pub(crate) new_cluster: u64,
}

impl EtcdSpec {
    pub(crate) fn stateful_set(&self) -> Option<&Address> {
        self.members.keys().next()
    }
}

#[derive(Default)]
pub(crate) struct AuthSpec {
    pub(crate) enabled: bool,
    /// Each user with its roles.
    pub(crate) users: Vec<(String, Vec<String>)>,
    /// Each role with its key prefixes.
    pub(crate) roles: Vec<(String, Vec<(String, Access)>)>,
}

/// With the numbers that etcd's API gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read = 0,
    Write = 1,
    ReadWrite = 2,
}

pub(super) fn check(
    entry: &format::Etcd,
    name: &str,
    at: &At,
    scope: &Scope<'_>,
) -> Checked<EtcdSpec> {
    let secret = |name: String| Address::new(SECRET, &scope.namespace, &name);
    let client_secret = secret(
        at.field("clientSecret")
            .required(&entry.client_secret, names::subdomain)?,
    );
    let ca_secret = at
        .field("caSecret")
        .optional(&entry.ca_secret, names::subdomain)?
        .map_or_else(|| client_secret.clone(), secret);
    let (cert_key, key_key, bundle_key) = shared::keys(entry.keys.as_ref(), at)?;
    let endpoints = endpoints(entry, at, scope)?;
    let mut members = MemberSets::new();
    if let Some(stated) = &entry.members {
        Members::check(stated, &at.field("members"))?.add_to(&mut members, &scope.namespace);
    }
    Ok(EtcdSpec {
        managed: managed(entry, &members, &endpoints, at)?,
        ledger: format!(
            "keystrap:{}/{}/{name}",
            scope.namespace,
            scope.file.name.get().unwrap_or_default()
        ),
        endpoints,
        members,
        client_secret,
        ca_secret,
        cert_key,
        key_key,
        bundle_key: bundle_key.unwrap_or_else(|| "ca.crt".to_owned()),
        auth: entry
            .auth
            .as_ref()
            .map(|auth| check_auth(auth, &at.field("auth")))
            .transpose()?
            .unwrap_or_default(),
    })
}

fn managed(
    entry: &format::Etcd,
    members: &MemberSets,
    endpoints: &[(String, u16)],
    at: &At,
) -> Checked<Option<ManagedSpec>> {
    if entry.manage_members != Some(true) {
        return entry.new_cluster.map_or(Ok(None), |_| {
            Err(at
                .field("newCluster")
                .problem("needs `manageMembers: true`"))
        });
    }
    let starts_at_zero = entry
        .members
        .as_ref()
        .is_some_and(|stated| stated.start.unwrap_or(0) == 0);
    let Some((set, (host, port))) = members
        .keys()
        .next()
        .zip(endpoints.first())
        .filter(|_| starts_at_zero)
    else {
        return Err(at
            .field("manageMembers")
            .problem("needs `members` whose ordinals start at 0"));
    };
    Ok(Some(ManagedSpec {
        set: set.clone(),
        record: Address::new(CONFIG_MAP, &set.namespace, &format!("{}-cluster", set.name)),
        domain: host.split_once('.').unwrap_or_default().1.to_owned(),
        port: *port,
        size: endpoints.len() as u32,
        new_cluster: entry.new_cluster.unwrap_or(0),
    }))
}

fn endpoints(entry: &format::Etcd, at: &At, scope: &Scope<'_>) -> Checked<Vec<(String, u16)>> {
    let port = entry.port.unwrap_or(CLIENT_PORT);
    let listed = at.field("endpoints").all(&entry.endpoints, |text| {
        let url = text
            .parse::<http::Uri>()
            .ok()
            .filter(|url| url.scheme_str() == Some("https") && ["", "/"].contains(&url.path()));
        let endpoint = url.and_then(|url| {
            Some((
                url.host()?.trim_matches(['[', ']']).to_lowercase(),
                url.port_u16().unwrap_or(port),
            ))
        });
        endpoint.ok_or_else(|| {
            format!("`{text}` is not an https URL, such as https://etcd-0.etcd:2379")
        })
    })?;
    match (&entry.members, listed.is_empty()) {
        (None, false) => Ok(listed),
        (Some(stated), true) if stated.replicas == Some(0) => Err(at
            .field("members")
            .field("replicas")
            .problem("must be at least 1")),
        (Some(stated), true) => {
            let members = Members::check(stated, &at.field("members"))?;
            let of_pki = scope
                .file
                .components
                .iter()
                .filter_map(|(_, other)| other.pki.0.as_ref())
                .map(|pki| &pki.cluster_domain);
            let stated_domain = std::iter::once(&entry.cluster_domain)
                .chain(of_pki)
                .find(|domain| domain.get().is_some());
            let domain =
                members::cluster_domain(stated_domain.unwrap_or(&entry.cluster_domain), at)?;
            Ok(members
                .pods
                .iter()
                .map(|pod| {
                    (
                        format!("{pod}.{}.{}.svc.{domain}", members.service, scope.namespace),
                        port,
                    )
                })
                .collect())
        }
        _ => Err(at.problem("needs exactly one of `members` and `endpoints`")),
    }
}

fn check_auth(entry: &format::Auth, at: &At) -> Checked<AuthSpec> {
    let verbatim = |text: &str| Ok(text.to_owned());
    let mut auth = AuthSpec {
        enabled: entry.enabled.unwrap_or(false),
        ..AuthSpec::default()
    };
    for (at, role) in at.field("roles").each(&entry.roles) {
        let mut grants: Vec<(String, Access)> = Vec::new();
        for (at, grant) in at.field("permissions").each(&role.permissions) {
            let levels = [
                ("read", Access::Read),
                ("write", Access::Write),
                ("readwrite", Access::ReadWrite),
            ];
            let access = at
                .field("access")
                .choice(&grant.access, &levels)?
                .ok_or_else(|| {
                    at.field("access")
                        .problem("is required: read, write or readwrite")
                })?;
            let prefix = at.field("prefix").required(&grant.prefix, verbatim)?;
            if grants.iter().any(|(other, _)| *other == prefix) {
                return Err(at.field("prefix").problem(
                    "is listed twice, and etcd keeps one access for each; use readwrite",
                ));
            }
            grants.push((prefix, access));
        }
        let name = at.field("name").required(&role.name, verbatim)?;
        if auth.roles.iter().any(|(other, _)| *other == name) {
            return Err(at
                .field("name")
                .problem(format!("two roles are named `{name}`")));
        }
        auth.roles.push((name, grants));
    }
    for (at, user) in at.field("users").each(&entry.users) {
        let roles = at.field("roles").all(&user.roles, |name| {
            if name == "root" || auth.roles.iter().any(|(role, _)| role == name) {
                Ok(name.to_owned())
            } else {
                Err(format!("the role `{name}` is not listed under auth.roles"))
            }
        })?;
        auth.users
            .push((at.field("name").required(&user.name, verbatim)?, roles));
    }
    Ok(auth)
}
