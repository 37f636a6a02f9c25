//! keystrap's notes in etcd: a role that no user has, with a permission for each line.
//!
//! Only root can change one, it stays out of the key space, and a snapshot holds it with what it tells of.

use std::collections::BTreeSet;

use super::api;
use super::connection::{CallError, Connection};

pub(super) const PREFIX: &str = "keystrap:";

pub(super) struct Ledger {
    name: String,
    pub(super) lines: BTreeSet<String>,
}

impl Ledger {
    pub(super) async fn read(connection: &mut Connection, name: &str) -> Result<Self, CallError> {
        let role: Option<api::Role> = connection.find("Auth/RoleGet", name).await?;
        let keys = role
            .into_iter()
            .flat_map(|role| role.permissions)
            .map(|permission| permission.key);
        let lines = keys.filter_map(|key| {
            Some(
                String::from_utf8(key)
                    .ok()?
                    .strip_prefix(PREFIX)?
                    .to_owned(),
            )
        });
        Ok(Self {
            name: name.to_owned(),
            lines: lines.collect(),
        })
    }

    pub(super) async fn add(
        &mut self,
        connection: &mut Connection,
        line: &str,
    ) -> Result<(), CallError> {
        if self.lines.is_empty() {
            connection
                .change(
                    "Auth/RoleAdd",
                    &api::Named {
                        name: self.name.clone(),
                    },
                )
                .await?;
        }
        if self.lines.insert(line.to_owned()) {
            let permission = api::Permission {
                access: 0,
                key: key(line),
                range_end: Vec::new(),
            };
            connection
                .change(
                    "Auth/RoleGrantPermission",
                    &api::RoleGrantPermission {
                        name: self.name.clone(),
                        permission,
                    },
                )
                .await?;
        }
        Ok(())
    }

    pub(super) async fn strike(
        &mut self,
        connection: &mut Connection,
        line: &str,
    ) -> Result<(), CallError> {
        self.lines.remove(line);
        connection
            .change(
                "Auth/RoleRevokePermission",
                &api::RoleRevokePermission {
                    role: self.name.clone(),
                    key: key(line),
                    range_end: Vec::new(),
                },
            )
            .await
    }
}

fn key(line: &str) -> Vec<u8> {
    format!("{PREFIX}{line}").into_bytes()
}
