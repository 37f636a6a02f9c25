//! etcd's users, roles and the switch for authentication.
//!
//! Each step is checked on its own and nothing is ever revoked, so the next run completes one that
//! died anywhere. Enabling comes last, since it locks out whoever isn't set up by then.

use prost::Message;

use super::api;
use super::connection::{
    CallError, Connection, FAILED_PRECONDITION, PERMISSION_DENIED, UNIMPLEMENTED,
};
use super::error::EtcdError;
use super::tls::Credentials;
use crate::lifecycle::Context;
use crate::plan::{Access, AuthSpec, EtcdSpec};

const ROOT: &str = "root";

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
    let (Some(endpoint), true) = (spec.endpoints.first(), is_planned(auth)) else {
        return Ok(Vec::new());
    };
    let mut session = Session {
        connection: Connection::open(endpoint, credentials).await?,
        context,
        configures,
        missing: Vec::new(),
    };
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
        let found: Option<api::Role> = self.find("Auth/RoleGet", &named).await?;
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
        let found: Option<api::User> = self
            .find(
                "Auth/UserGet",
                &api::Named {
                    name: name.to_owned(),
                },
            )
            .await?;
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

    async fn find<T: Message + Default>(
        &mut self,
        method: &str,
        named: &api::Named,
    ) -> Result<Option<T>, CallError> {
        match self.connection.call(method, named).await {
            Err(error)
                if error.code == FAILED_PRECONDITION && error.message.contains("not found") =>
            {
                Ok(None)
            }
            found => found.map(Some),
        }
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
            match self.connection.call::<api::Empty>(method, request).await {
                Err(error) if error.message.contains("already exists") => return Ok(()),
                done => done?,
            };
        }
        self.context
            .record(action, format!("etcd-{object}"), "", "Missing", finding);
        Ok(())
    }
}

/// The first key past all those with this prefix. UTF-8 has no byte 0xff, so nothing carries over.
fn range_end(prefix: &str) -> Vec<u8> {
    let mut end = prefix.as_bytes().to_vec();
    if let Some(last) = end.last_mut() {
        *last += 1;
    }
    end
}
