//! etcd's users, roles and the switch for authentication.
//!
//! Each step is checked on its own, and noted in the plan's ledger first, so the next run completes one that
//! died anywhere. Enabling comes last, since it locks out whoever isn't set up by then.

use std::collections::BTreeSet;

use prost::Message;

use super::api;
use super::connection::{CallError, Connection, PERMISSION_DENIED, UNIMPLEMENTED};
use super::error::EtcdError;
use super::ledger::Ledger;
use super::revoke::{self, Grant, ROOT, range_end};
use super::tls::Credentials;
use crate::lifecycle::Context;
use crate::plan::{Access, AuthSpec, EtcdSpec};
use crate::prose::first_few;

pub(super) enum Setback {
    Final(EtcdError),
    Passing(String),
}

impl From<CallError> for Setback {
    fn from(error: CallError) -> Self {
        match error.code {
            PERMISSION_DENIED => Self::Final(EtcdError::NotRoot(error)),
            _ => Self::Passing(error.message),
        }
    }
}

pub(super) fn is_planned(auth: &AuthSpec) -> bool {
    auth.enabled || !auth.users.is_empty() || !auth.roles.is_empty()
}

/// Takes the steps that are missing if it `configures`, and else returns what they are.
pub(super) async fn converge(
    spec: &EtcdSpec,
    credentials: &Credentials,
    context: &Context,
    configures: bool,
) -> Result<Vec<String>, Setback> {
    let auth = &spec.auth;
    let user = &credentials.user;
    let Some(endpoint) = spec.endpoints.first() else {
        return Ok(Vec::new());
    };
    let mut session = Session {
        connection: Connection::open(endpoint, credentials).await?,
        context,
        configures,
        missing: Vec::new(),
    };
    let mut ledger = match Ledger::read(&mut session.connection, &spec.ledger).await {
        // A plan that only watches needs no root.
        Err(error) if error.code == PERMISSION_DENIED && !is_planned(auth) => return Ok(Vec::new()),
        found => found?,
    };
    let planned = Grant::all_of(auth);
    let enables = auth.enabled && !session.is_enabled().await?;
    if enables
        && user != ROOT
        && !auth
            .users
            .iter()
            .any(|(name, roles)| name == user && roles.iter().any(|role| role == ROOT))
    {
        return Err(Setback::Final(EtcdError::WouldLockOut {
            secret: spec.client_secret.clone(),
            user: user.clone(),
        }));
    }
    if configures && !context.options.dry_run {
        for grant in &planned {
            ledger.add(&mut session.connection, &grant.line()).await?;
        }
    }
    if auth.enabled
        || auth
            .users
            .iter()
            .any(|(_, roles)| roles.iter().any(|role| role == ROOT))
    {
        session.role(ROOT, &[]).await?;
        session.user(ROOT, &[ROOT.to_owned()]).await?;
    }
    for (name, grants) in &auth.roles {
        session.role(name, grants).await?;
    }
    for (name, roles) in &auth.users {
        session.user(name, roles).await?;
    }
    let left = &Grant::all_in(&ledger) - &planned;
    if !context.options.is_renewal {
        session
            .revoke(left, &mut ledger, &spec.ledger, user)
            .await?;
    } else if !left.is_empty() {
        // A CronJob may have the older plan.
        let what = first_few(left.iter().map(|grant| grant.describe().1).collect());
        context.warn(format!(
            "{what}. A CronJob revokes nothing, so run `helm upgrade`"
        ));
    }
    if enables {
        session
            .step(
                "Auth/AuthEnable",
                &api::Empty {},
                "enabled",
                "auth".to_owned(),
                "authentication is off".to_owned(),
            )
            .await?;
        // It matters most.
        session.missing.reverse();
    }
    Ok(session.missing)
}

struct Session<'a> {
    connection: Connection,
    context: &'a Context,
    configures: bool,
    missing: Vec<String>,
}

impl Session<'_> {
    async fn is_enabled(&mut self) -> Result<bool, CallError> {
        match self
            .connection
            .call::<api::AuthStatus>("Auth/AuthStatus", &api::Empty {})
            .await
        {
            // etcd 3.4 has no such call, but a login as nobody fails in one of two ways.
            Err(error) if error.code == UNIMPLEMENTED => {
                match self
                    .connection
                    .call::<api::Empty>("Auth/Authenticate", &api::Named::default())
                    .await
                {
                    Err(error) if error.message.contains("authentication is not enabled") => {
                        Ok(false)
                    }
                    Err(error) if !error.message.contains("authentication failed") => Err(error),
                    _ => Ok(true),
                }
            }
            status => Ok(status?.enabled),
        }
    }

    async fn role(&mut self, name: &str, grants: &[(String, Access)]) -> Result<(), CallError> {
        let named = api::Named {
            name: name.to_owned(),
        };
        let object = format!("role/{name}");
        let found: Option<api::Role> = self.connection.find("Auth/RoleGet", name).await?;
        if found.is_none() {
            self.step(
                "Auth/RoleAdd",
                &named,
                "created",
                object.clone(),
                format!("the role {name} does not exist"),
            )
            .await?;
        }
        for (prefix, access) in grants {
            let permission = api::Permission {
                access: *access as i32,
                key: prefix.clone().into_bytes(),
                range_end: range_end(prefix),
            };
            if !found
                .as_ref()
                .is_some_and(|role| role.permissions.contains(&permission))
            {
                let grant = api::RoleGrantPermission {
                    name: name.to_owned(),
                    permission,
                };
                self.step(
                    "Auth/RoleGrantPermission",
                    &grant,
                    "updated",
                    object.clone(),
                    format!("the role {name} lacks {access:?} on {prefix}"),
                )
                .await?;
            }
        }
        Ok(())
    }

    async fn user(&mut self, name: &str, roles: &[String]) -> Result<(), CallError> {
        let object = format!("user/{name}");
        let found: Option<api::User> = self.connection.find("Auth/UserGet", name).await?;
        if found.is_none() {
            let add = api::UserAdd {
                name: name.to_owned(),
                options: api::UserOptions { no_password: true },
            };
            self.step(
                "Auth/UserAdd",
                &add,
                "created",
                object.clone(),
                format!("the user {name} does not exist"),
            )
            .await?;
        }
        for role in roles
            .iter()
            .filter(|role| !found.as_ref().is_some_and(|user| user.roles.contains(role)))
        {
            let grant = api::UserGrantRole {
                user: name.to_owned(),
                role: role.clone(),
            };
            self.step(
                "Auth/UserGrantRole",
                &grant,
                "updated",
                object.clone(),
                format!("the user {name} lacks the role {role}"),
            )
            .await?;
        }
        Ok(())
    }

    async fn revoke(
        &mut self,
        left: BTreeSet<Grant>,
        ledger: &mut Ledger,
        own: &str,
        user: &str,
    ) -> Result<(), CallError> {
        if left.is_empty() {
            return Ok(());
        }
        let shared = revoke::of_other_plans(&mut self.connection, own).await?;
        let is_dry_run = self.context.options.dry_run;
        for grant in left {
            let goes = !shared.contains(&grant) && !grant.is_vital(user);
            let (object, finding) = grant.describe();
            if !self.configures {
                self.missing.extend(goes.then_some(finding));
                continue;
            }
            if goes && (is_dry_run || grant.revoke(&mut self.connection).await?) {
                let action = if matches!(grant, Grant::User(_) | Grant::Role(_)) {
                    "deleted"
                } else {
                    "updated"
                };
                self.context
                    .record(action, format!("etcd-{object}"), "", "Revoked", finding);
            }
            if !is_dry_run {
                ledger.strike(&mut self.connection, &grant.line()).await?;
            }
        }
        Ok(())
    }

    async fn step(
        &mut self,
        method: &str,
        request: &impl Message,
        action: &'static str,
        object: String,
        finding: String,
    ) -> Result<(), CallError> {
        if !self.configures {
            self.missing.push(finding);
            return Ok(());
        }
        if !self.context.options.dry_run {
            self.connection.change(method, request).await?;
        }
        self.context
            .record(action, format!("etcd-{object}"), "", "Missing", finding);
        Ok(())
    }
}
