//! A consumer, as checked.

use std::fmt;
use std::time::Duration;

use crate::objects::Address;
use crate::x509::AltName;

#[derive(Clone)]
pub(crate) struct ConsumerSpec {
    pub(crate) object: Address,
    pub(crate) restart_on: RestartOn,
    pub(crate) gate: Option<String>,
    pub(crate) probes: Vec<ProbeSpec>,
    pub(crate) reload_timeout: Duration,
    pub(crate) refresh: bool,
    /// Whether a pod may come back with a staged template.
    pub(crate) replace_outdated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RestartOn {
    Any,
    Trust,
    Stale,
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProbeSpec {
    pub(crate) port: Port,
    pub(crate) protocol: Protocol,
    pub(crate) server_name: Option<AltName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Port {
    Number(u16),
    /// Of one of the pod's containers.
    Named(String),
}

/// What a server wants to hear before TLS starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Tls,
    Postgres,
    Mysql,
    Nats,
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(out),
            Self::Named(name) => name.fmt(out),
        }
    }
}
