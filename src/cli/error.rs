//! What can go wrong with the arguments, and with this process itself.

use std::io;

use crate::error::{Cause, Class};

#[derive(Debug, thiserror::Error)]
pub(super) enum UsageError {
    #[error(
        "name the plan with -f PLAN, or a chart's with --release NAME; `keystrap init etcd` prints one to start from"
    )]
    NoPlan,
    #[error("--release stands in place of -f and KEYSTRAP_FILE; keep one of the two")]
    TwoPlans,
    #[error(
        "-f: these are Kubernetes objects with {0} of keystrap's plans among them, where one is needed"
    )]
    NotOnePlan(usize),
    #[error("--only: the plan has no component `{name}`, only: {}", known.join(", "))]
    UnknownComponent { name: String, known: Vec<String> },
    #[error("there is no pki component to rotate; name a generated value with --key SECRET/KEY")]
    NothingToRotate,
    #[error("say whose CA is meant, with --only and one of: {}", components.join(", "))]
    SeveralAuthorities { components: Vec<String> },
    #[error(
        "the CA of `{component}` is external: its owner adds the new root to its Secret, and replaces the CA once `keystrap deploy` has spread that bundle"
    )]
    ExternalAuthority { component: String },
    #[error(
        "the CA of `{component}` comes from the component `{root}`, so rotate both with `--only {root}`"
    )]
    UnderRoot { component: String, root: String },
    #[error("--key: the plan makes no `{name}`; {hint}")]
    UnknownKey { name: String, hint: String },
    #[error("--key: `{name}` is in several namespaces, so write NAMESPACE/{name}")]
    AmbiguousKey { name: String },
    #[error(
        "--key: `{name}` is a CA's key, which `keystrap rotate --authority` replaces without an outage"
    )]
    AuthorityKey { name: String },
    #[error("--key: `{name}` belongs to the component `{component}`, which --only leaves out")]
    KeyLeftOut { name: String, component: String },
    #[error("-o prometheus is for `status` alone")]
    MetricsOutsideStatus,
    #[error(
        "--pushgateway must be an http:// or https:// URL, such as http://pushgateway.monitoring:9091"
    )]
    WrongPushgateway,
    #[error("{0}")]
    WrongObject(String),
    #[error("--namespace is required")]
    NoNamespace,
    #[error("--host: {0}")]
    WrongHost(String),
    #[error("--host names no host")]
    NoHost,
    #[error("--ca-name, --cert-name and --key-name must differ")]
    SameKeys,
    #[error(
        "nothing to patch: --patch-validating and --patch-mutating are false, and there is no --apiservice-name"
    )]
    NothingToPatch,
    #[error("--patch-failure-policy needs --webhook-name")]
    PolicyWithoutWebhook,
}

impl Cause for UsageError {
    fn class(&self) -> Class {
        match self {
            Self::ExternalAuthority { .. } | Self::UnderRoot { .. } => Class::Refused,
            _ => Class::Invalid,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ProcessError {
    #[error("cannot start: {0}")]
    Runtime(io::Error),
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("stopped by {by}; the next run carries on from here")]
    Stopped { by: &'static str },
    #[error("cannot read what Helm rendered: {0}")]
    Input(io::Error),
    #[error("cannot write to standard output: {0}")]
    Output(io::Error),
}

impl Cause for ProcessError {}
