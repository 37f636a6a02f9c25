//! A consumer, as checked.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use crate::objects::Address;
use crate::x509::AltName;

#[derive(Clone)]
pub(crate) struct ConsumerSpec {
    pub(crate) object: Address,
    pub(crate) rules: RestartRules,
}

/// Consumers that are found by their pods' labels.
#[derive(Clone)]
pub(crate) struct SelectorSpec {
    pub(crate) labels: String,
    /// None for each namespace that has material.
    pub(crate) namespace: Option<String>,
    pub(crate) rules: RestartRules,
}

/// When and how a workload's pods restart.
#[derive(Clone)]
pub(crate) struct RestartRules {
    pub(crate) reloads: bool,
    pub(crate) evict: bool,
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

impl SelectorSpec {
    pub(crate) fn consumer(&self, workload: &Address) -> ConsumerSpec {
        ConsumerSpec {
            object: workload.clone(),
            rules: self.rules.clone(),
        }
    }
}

impl Deref for ConsumerSpec {
    type Target = RestartRules;

    fn deref(&self) -> &RestartRules {
        &self.rules
    }
}

impl DerefMut for ConsumerSpec {
    fn deref_mut(&mut self) -> &mut RestartRules {
        &mut self.rules
    }
}
