//! What a plan has set in etcd's authentication, and taking back what has left it. What others have set stays.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::api;
use super::connection::{CallError, Connection};
use super::ledger::{self, Ledger};
use crate::plan::AuthSpec;

pub(super) const ROOT: &str = "root";

/// One line of a plan's ledger. They stand in the order in which they are revoked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Grant {
    /// A user and a role.
    Membership(String, String),
    /// A role and a prefix.
    Permission(String, String),
    User(String),
    Role(String),
}

impl Grant {
    pub(super) fn all_of(auth: &AuthSpec) -> BTreeSet<Self> {
        let mut all = BTreeSet::new();
        for (user, roles) in &auth.users {
            all.insert(Self::User(user.clone()));
            all.extend(
                roles
                    .iter()
                    .map(|role| Self::Membership(user.clone(), role.clone())),
            );
        }
        for (role, grants) in &auth.roles {
            all.insert(Self::Role(role.clone()));
            all.extend(
                grants
                    .iter()
                    .map(|(prefix, _)| Self::Permission(role.clone(), prefix.clone())),
            );
        }
        all
    }

    pub(super) fn all_in(ledger: &Ledger) -> BTreeSet<Self> {
        ledger
            .lines
            .iter()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    pub(super) fn line(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// The object, and what of it has left the plan.
    pub(super) fn describe(&self) -> (String, String) {
        match self {
            Self::Membership(user, role) => (
                format!("user/{user}"),
                format!("the role {role} of the user {user} has left the plan"),
            ),
            Self::Permission(role, prefix) => (
                format!("role/{role}"),
                format!("the permission of the role {role} on {prefix} has left the plan"),
            ),
            Self::User(user) => (
                format!("user/{user}"),
                format!("the user {user} has left the plan"),
            ),
            Self::Role(role) => (
                format!("role/{role}"),
                format!("the role {role} has left the plan"),
            ),
        }
    }

    /// Whether keystrap itself, or etcd, could not do without it.
    pub(super) fn is_vital(&self, own_user: &str) -> bool {
        match self {
            Self::Membership(user, role) => {
                role == ROOT && [ROOT, own_user].contains(&user.as_str())
            }
            Self::User(user) => [ROOT, own_user].contains(&user.as_str()),
            Self::Permission(role, _) | Self::Role(role) => role == ROOT,
        }
    }

    /// Tells whether it went. A user or a role stays while it has something of someone else's.
    pub(super) async fn revoke(&self, connection: &mut Connection) -> Result<bool, CallError> {
        match self {
            Self::Membership(user, role) => {
                connection
                    .change(
                        "Auth/UserRevokeRole",
                        &api::UserGrantRole {
                            user: user.clone(),
                            role: role.clone(),
                        },
                    )
                    .await?
            }
            Self::Permission(role, prefix) => {
                let request = api::RoleRevokePermission {
                    role: role.clone(),
                    key: prefix.clone().into_bytes(),
                    range_end: range_end(prefix),
                };
                connection
                    .change("Auth/RoleRevokePermission", &request)
                    .await?;
            }
            Self::User(name) => {
                if connection
                    .find::<api::User>("Auth/UserGet", name)
                    .await?
                    .is_none_or(|user| !user.roles.is_empty())
                {
                    return Ok(false);
                }
                connection
                    .change("Auth/UserDelete", &api::Named { name: name.clone() })
                    .await?;
            }
            Self::Role(name) => {
                if connection
                    .find::<api::Role>("Auth/RoleGet", name)
                    .await?
                    .is_none_or(|role| !role.permissions.is_empty())
                    || is_held(connection, name).await?
                {
                    return Ok(false);
                }
                connection
                    .change("Auth/RoleDelete", &api::Named { name: name.clone() })
                    .await?;
            }
        }
        Ok(true)
    }
}

async fn is_held(connection: &mut Connection, role: &String) -> Result<bool, CallError> {
    for name in connection
        .call::<api::Names>("Auth/UserList", &api::Empty {})
        .await?
        .names
    {
        if connection
            .find::<api::User>("Auth/UserGet", &name)
            .await?
            .is_some_and(|user| user.roles.contains(role))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What other plans have set too.
pub(super) async fn of_other_plans(
    connection: &mut Connection,
    own: &str,
) -> Result<BTreeSet<Grant>, CallError> {
    let mut all = BTreeSet::new();
    let roles = connection
        .call::<api::Names>("Auth/RoleList", &api::Empty {})
        .await?
        .names;
    for name in roles
        .iter()
        .filter(|name| name.starts_with(ledger::PREFIX) && *name != own)
    {
        all.extend(Grant::all_in(&Ledger::read(connection, name).await?));
    }
    Ok(all)
}

/// The first key past all those with this prefix. UTF-8 has no byte 0xff, so nothing carries over.
pub(super) fn range_end(prefix: &str) -> Vec<u8> {
    let mut end = prefix.as_bytes().to_vec();
    if let Some(last) = end.last_mut() {
        *last += 1;
    }
    end
}
