//! A `login`, as checked: the server that has stored a password, and how to change it there.

use std::fmt;
use std::time::Duration;

use crate::objects::Address;
use crate::values::{Reference, Text};

pub(crate) struct LoginSpec {
    pub(crate) dialect: Dialect,
    pub(crate) primary: Endpoint,
    pub(crate) replicas: Vec<Endpoint>,
    pub(crate) database: Option<String>,
    pub(crate) user: String,
    /// None with `insecure: true`.
    pub(crate) ca_secret: Option<Address>,
    pub(crate) admin: Option<Admin>,
    pub(crate) alternate: Option<String>,
    pub(crate) user_key: Option<String>,
    pub(crate) overlap: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgres,
    /// MariaDB too.
    Mysql,
}

pub(crate) struct Endpoint {
    pub(crate) host: String,
    pub(crate) port: u16,
}

pub(crate) struct Admin {
    pub(crate) user: String,
    pub(crate) password: Text,
    /// What that reads, and in which Secret.
    pub(crate) reads: Vec<(Reference, Address)>,
}

impl LoginSpec {
    /// The Secrets that it reads.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &Address> {
        let of_admin = self
            .admin
            .iter()
            .flat_map(|admin| &admin.reads)
            .map(|(_, secret)| secret);
        self.ca_secret.iter().chain(of_admin)
    }

    pub(crate) fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        std::iter::once(&self.primary).chain(&self.replicas)
    }

    /// The role that gets the next password.
    pub(crate) fn role_after(&self, role: &str) -> &str {
        self.alternate
            .as_ref()
            .filter(|_| role == self.user)
            .unwrap_or(&self.user)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}
